/* Ranks that each hold a KV pool in host memory. Those on one machine share its headroom, and all
 * agree on one block count.
 *
 *   mpicc ranks.c $(pkg-config --cflags --libs membudget) -o ranks && mpirun -n 4 ./ranks */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <membudget.h>
#include <mpi.h>

static void require(mb_status status, const mb_error *error) {
    if (status == MB_OK) return;
    fprintf(stderr, "%s\n", error->message);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

int main(int argc, char **argv) {
    int rank, ranks, ranks_here;
    MPI_Comm machine;
    mb_error error;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_size(machine, &ranks_here);

    mb_host_query sharing = {.struct_size = sizeof sharing, .ranks = ranks_here, .reserve_bytes = 256 << 20};
    mb_host_info host = {.struct_size = sizeof host};
    require(mb_host_headroom(&sharing, &host, &error), &error);

    mb_layer_run llama = {.layers = 32, .kv_heads = 8, .k_head_size = 128, .v_head_size = 128};
    mb_kv_query query = {.struct_size = sizeof query, .free_bytes = host.share_bytes, .tensor_parallel = ranks,
                         .block_tokens = 16, .runs = &llama, .run_count = 1, .run_stride = sizeof llama};
    mb_kv_plan plan = {.struct_size = sizeof plan};
    require(mb_kv_budget(&query, &plan, &error), &error);

    /* No rank gets past this until all have read, so none counts another's pool as used. */
    uint64_t blocks, block_bytes = plan.block_tokens * plan.bytes_per_token;
    MPI_Allreduce(&plan.blocks, &blocks, 1, MPI_UINT64_T, MPI_MIN, MPI_COMM_WORLD);
    void *pool = calloc(blocks, block_bytes);
    if (!pool) MPI_Abort(MPI_COMM_WORLD, 1);
    printf("rank %d of %d here: could hold %" PRIu64 " blocks, holds %" PRIu64 " of %" PRIu64 " bytes\n", rank,
           ranks_here, plan.blocks, blocks, block_bytes);

    free(pool);
    MPI_Comm_free(&machine);
    return MPI_Finalize();
}
