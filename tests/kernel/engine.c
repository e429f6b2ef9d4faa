/* Plays an engine in the guest: it asks for the headroom, then puts the answer to the kernel.
 *
 *   engine fill RECORD     touches memory until killed, refused (2) or stalled (3), counting in RECORD
 *   engine lock LEAST_MIB  locks the whole headroom, which must be at least so much
 *
 * For `fill`, STEP_KIB is the size of each mapping, LOCK locks them, and STALL_MS is how long one may take. */
#include "guest.h"

static long setting(const char *name, long otherwise) {
    const char *value = getenv(name);
    return value ? atol(value) : otherwise;
}

static int fill(const char *record) {
    /* The page is charged to another cgroup, and outlives us. */
    volatile uint64_t *reached = mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, open(record, O_RDWR), 0);
    long step = setting("STEP_KIB", 256) * 1024, stall_ms = setting("STALL_MS", 0);
    CHECK(reached != MAP_FAILED);
    put("/proc/self/oom_score_adj", "1000");
    mb_host_info host = read_host();
    printf("membudget=%" PRIu64 " warnings=%" PRIu64 "\n", host.headroom_bytes, host.warnings);
    fflush(stdout);
    for (;;) {
        double start = seconds();
        char *memory = mmap(NULL, step, READ_WRITE, ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED) return 2;
        if (getenv("LOCK")) CHECK(!mlock2(memory, step, MLOCK_ONFAULT));
        for (long at = 0; at < step; at += PAGE) ((volatile char *)memory)[at] = 1, *reached += PAGE;
        if (stall_ms && seconds() - start > stall_ms / 1e3) return 3;
    }
}

static int lock(uint64_t least_bytes) {
    uint64_t bytes = read_host().headroom_bytes;
    void *memory = mmap(NULL, bytes, READ_WRITE, ANONYMOUS, -1, 0);
    CHECK(bytes >= least_bytes && memory != MAP_FAILED && !mlock(memory, bytes));
    printf("locked=%" PRIu64 "\n", bytes);
    return 0;
}

int main(int argc, char **argv) {
    CHECK(in_guest() && argc == 3);
    return strcmp(argv[1], "fill") ? lock(atol(argv[2]) * MIB) : fill(argv[2]);
}
