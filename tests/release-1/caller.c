/* A program written against release 1, with that release's header beside it. Never edit either.
 * It runs in this folder, against one GPU double with 21,286 MiB free, and prints nothing. */
#include <stdio.h>
#include <string.h>

#include "membudget.h"

#define MIB (1ULL << 20)
#define EXPECT(claim) \
    if (!(claim)) return fprintf(stderr, "caller.c:%d: %s\n", __LINE__, #claim), 1

int main(void) {
    mb_error error;
    EXPECT(mb_abi_version() >= 1 && mb_version()[0] && !strcmp(mb_status_name(MB_OK), "MB_OK"));

    mb_host_query replay = {.struct_size = sizeof replay, .ranks = 2, .reserve_bytes = 20 * MIB, .root = "capture"};
    mb_host_info host = {.struct_size = sizeof host};
    EXPECT(mb_host_headroom(NULL, &host, NULL) == MB_OK && host.headroom_bytes <= host.total_bytes);
    EXPECT(mb_host_headroom(&replay, &host, &error) == MB_OK && host.limited_by == MB_LIMIT_CGROUP);
    EXPECT(host.known & MB_HOST_KNOWN_CGROUP_LIMIT_BYTES && host.cgroup_limit_bytes == 256 * MIB);
    EXPECT(host.headroom_bytes > 120 * MIB && host.headroom_bytes < 128 * MIB);
    EXPECT(host.share_bytes == (host.headroom_bytes - 20 * MIB) / 2);

    uint32_t count = 0;
    mb_gpu_query by_id = {.struct_size = sizeof by_id, .select_by = MB_SELECT_ID, .id = "GPU-a1a1"};
    mb_gpu_query second = {.struct_size = sizeof second, .select_by = MB_SELECT_ORDINAL, .ordinal = 1};
    mb_gpu_info gpu = {.struct_size = sizeof gpu};
    EXPECT(mb_gpu_count(NULL, &count, &error) == MB_OK && count == 1);
    EXPECT(mb_gpu_free(&by_id, &gpu, &error) == MB_OK && gpu.free_bytes == 21286 * MIB);
    EXPECT(gpu.source == MB_SOURCE_NVML && gpu.warnings & MB_WARN_NO_CONTEXT && !gpu.unified);
    EXPECT(!strcmp(gpu.pci_address, "0000:01:00.0") && !strncmp(gpu.uuid, "GPU-a1a1", 8));
    EXPECT(mb_gpu_free(&second, &gpu, &error) == MB_ERR_NO_DEVICE && error.message[0]);

    mb_layer_run runs[6];
    mb_model_query file = {.struct_size = sizeof file, .path = "config.json", .runs = runs, .run_capacity = 6,
                           .run_stride = sizeof runs[0]};
    mb_model_info model = {.struct_size = sizeof model};
    EXPECT(mb_model_read(&file, &model, &error) == MB_OK && model.layers == 6 && model.context_tokens == 32768);
    EXPECT(runs[0].kind == MB_LAYER_WINDOW && runs[0].window_tokens == 512 && !strcmp(model.family, "gemma3_text"));

    mb_kv_query query = {
        .struct_size = sizeof query, .flags = MB_KV_GRAPHS_MEASURED, .free_bytes = 1000 * MIB,
        .weights_bytes = 1000 * MIB, .resident = MB_COST_WEIGHTS, .graphs_estimate_bytes = 999 * MIB,
        .graphs_measured_bytes = 300 * MIB, .fraction_ppm = 900000, .layout = MB_LAYOUT_LLAMA_CPP,
        .runs = runs, .run_count = model.run_count, .run_stride = sizeof runs[0], .sequence_tokens = 8192,
    };
    mb_kv_plan plan = {.struct_size = sizeof plan};
    EXPECT(mb_kv_budget(&query, &plan, &error) == MB_OK && plan.fits && plan.kv_bytes == 500 * MIB);
    EXPECT(plan.known & MB_KV_KNOWN_NEEDED_BYTES && plan.needed_bytes == 13 * MIB && plan.max_sequences == 38);
    query.fraction_ppm = 1000001;
    EXPECT(mb_kv_budget(&query, &plan, &error) == MB_ERR_INVALID_ARGUMENT && plan.kv_bytes == 500 * MIB);
    return 0;
}
