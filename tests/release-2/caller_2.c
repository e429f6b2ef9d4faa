/* A program written against release 2, with that release's header beside it. Never edit either.
 * It runs in this folder, against one GPU double with 21,286 MiB free, and prints nothing. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "membudget.h"

#define MIB (1ULL << 20)
#define GIB (1ULL << 30)
#define EXPECT(claim) \
    if (!(claim)) fprintf(stderr, "caller_2.c:%d: %s (%s)\n", __LINE__, #claim, error.message), exit(1)

static mb_error error;

static int32_t keep_progress(void *last, uint64_t filled_bytes) {
    *(uint64_t *)last = filled_bytes;
    return 0;
}

static void host(void) {
    mb_host_query replay = {.struct_size = sizeof replay, .root = "capture"};
    mb_host_info info = {.struct_size = sizeof info};
    mb_host_watch *watch;
    EXPECT(mb_host_watch_open(&replay, &watch, &error) == MB_OK && mb_host_watch_read(watch, &info, &error) == MB_OK);
    mb_host_watch_close(watch);
    EXPECT(info.limited_by == MB_LIMIT_CGROUP && info.headroom_bytes > 240 * MIB && info.headroom_bytes < 256 * MIB);
    EXPECT(info.known & MB_HOST_KNOWN_HUGE_PAGE_HEADROOM_BYTES && info.huge_page_headroom_bytes == 16 * MIB);

    char *block = malloc(2 * MIB);
    uint64_t last = 0;
    mb_fill_query range = {.struct_size = sizeof range, .address = block + (MIB - (uintptr_t)block % MIB),
                           .bytes = MIB, .reserve_bytes = MIB, .progress = keep_progress, .context = &last};
    mb_fill_info fill = {.struct_size = sizeof fill};
    EXPECT(block && mb_host_fill(&range, &fill, &error) == MB_OK && fill.stopped_by == MB_FILL_STOP_COMPLETE);
    EXPECT(fill.filled_bytes == MIB && last == MIB);
    free(block);
}

static void gpu(void) {
    mb_gpu_query query = {.struct_size = sizeof query, .root = "capture"};
    mb_gpu_device devices[8];
    mb_gpu_info info = {.struct_size = sizeof info};
    uint32_t count = 0;
    EXPECT(mb_gpu_list(&query, devices, 8, sizeof *devices, &count, &error) == MB_OK && count >= 3);
    EXPECT(devices[0].known & MB_GPU_DEVICE_KNOWN_ORDINAL && devices[0].ordinal == 0 && devices[0].vendor_id == 0x10de);
    query.select_by = MB_SELECT_ID, query.id = devices[0].id;
    EXPECT(mb_gpu_free(&query, &info, &error) == MB_OK && info.vendor_id == 0x10de && info.free_bytes <= 21286 * MIB);
    query.id = "0000:04:00.0";
    EXPECT(mb_gpu_free(&query, &info, &error) == MB_OK && info.source == MB_SOURCE_INTEL && info.vendor_id == 0x8086);
    EXPECT(info.free_bytes <= 7 * GIB && info.limited_by != 0);
}

static void stage(void) {
    mb_layer_run runs[2];
    mb_layer_weights layers[2];
    mb_inventory inventory = {.struct_size = sizeof inventory};
    mb_model_query file = {
        .struct_size = sizeof file, .flags = MB_MODEL_HEADER_ONLY, .path = "model.gguf", .projector = "projector.gguf",
        .runs = runs, .run_capacity = 2, .run_stride = sizeof *runs, .inventory = &inventory,
        .layer_weights = layers, .layer_weights_capacity = 2, .layer_weights_stride = sizeof *layers};
    mb_model_info model = {.struct_size = sizeof model};
    EXPECT(mb_model_read(&file, &model, &error) == MB_OK && model.weights_bytes == 832 && layers[1].layer_bytes == 192);
    EXPECT(!strcmp(model.path, "model.gguf") && !strcmp(model.projector_path, "projector.gguf"));
    EXPECT(inventory.embedding_bytes == 256 && inventory.projector_bytes == 64 && inventory.vocabulary_size == 32000);

    mb_kv_query query = {
        .struct_size = sizeof query, .free_bytes = GIB, .layer_end = 1, .inventory = &inventory,
        .runs = runs, .run_count = model.run_count, .run_stride = sizeof *runs,
        .layer_weights = layers, .layer_weights_count = model.layer_weights_count, .layer_weights_stride = sizeof *layers};
    mb_kv_plan plan = {.struct_size = sizeof plan};
    EXPECT(mb_type_from_ggml(8, &query.k_type, &error) == MB_OK && query.k_type == MB_TYPE_Q8_0);
    EXPECT(mb_kv_budget(&query, &plan, &error) == MB_OK && plan.weights_bytes == 512 && plan.k_type == MB_TYPE_Q8_0);
    EXPECT(plan.warnings & MB_WARN_ACTIVATIONS_UNCOUNTED && !plan.engine_flags[0]);
}

static void engines(void) {
    mb_layer_run runs[8], prediction[1];
    mb_inventory inventory = {.struct_size = sizeof inventory};
    mb_model_query file = {
        .struct_size = sizeof file, .path = "config.json", .inventory = &inventory,
        .runs = runs, .run_capacity = 8, .run_stride = sizeof *runs,
        .prediction_runs = prediction, .prediction_run_capacity = 1, .prediction_run_stride = sizeof *runs};
    mb_model_info model = {.struct_size = sizeof model};
    EXPECT(mb_model_read(&file, &model, &error) == MB_OK && model.prediction_run_count == 1);

    mb_kv_query query = {
        .struct_size = sizeof query, .engine = MB_ENGINE_VLLM, .gpu_name = "H100", .free_bytes = 20 * GIB,
        .given = MB_GIVEN_RUNTIME | MB_GIVEN_RESERVE, .weights_bytes = 4 * GIB, .sequence_tokens = 8192,
        .runs = runs, .run_count = model.run_count, .run_stride = sizeof *runs, .inventory = &inventory,
        .draft = MB_DRAFT_MTP, .draft_runs = prediction, .draft_run_count = 1, .speculative_tokens = 2};
    mb_kv_plan plan = {.struct_size = sizeof plan};
    EXPECT(mb_kv_budget(&query, &plan, &error) == MB_OK && plan.fits && plan.kv_bytes == 16 * GIB);
    EXPECT(plan.known & MB_KV_KNOWN_CONCURRENCY_PPM && plan.engine_version[0] && strstr(plan.engine_flags, "8192"));

    query.engine = MB_ENGINE_SGLANG;
    EXPECT(mb_kv_budget(&query, &plan, &error) == MB_OK && plan.known & MB_KV_KNOWN_STATE_SLOTS && plan.state_slots);

    query.engine = MB_ENGINE_LLAMA_SERVER, query.host_free_bytes = 16 * GIB;
    query.prompt_cache_bytes = GIB, query.context_checkpoints = 2;
    EXPECT(mb_kv_budget(&query, &plan, &error) == MB_OK && plan.fits && plan.warnings & MB_WARN_ACTIVATIONS_ESTIMATED);
    EXPECT(plan.prompt_cache_bytes == GIB && plan.context_checkpoints == 2 && plan.max_prompt_cache_bytes > GIB);
    EXPECT(plan.host_bytes > GIB && plan.host_bytes < 16 * GIB && plan.sequence_tokens == 8192);
}

int main(void) {
    EXPECT(mb_abi_version() >= 2 && !strcmp(mb_status_name(MB_ERR_NO_MEMORY), "MB_ERR_NO_MEMORY"));
    host();
    gpu();
    stage();
    engines();
    return 0;
}
