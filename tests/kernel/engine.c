/* Plays an engine in the guest: it asks for the headroom, then puts the answer to the kernel.
 *
 *   engine fill RECORD     touches memory until killed, refused (2) or throttled (3), counting in RECORD
 *   engine lock LEAST_MIB  locks the whole headroom, which must be at least so much
 *
 * For `fill`, STEP_KIB is the size of each mapping, LOCK locks them, and HIGH_MIB is memory.high. */
#include "guest.h"

static long setting(const char *name, long otherwise) {
    const char *value = getenv(name);
    return value ? atol(value) : otherwise;
}

static long usage_bytes(void) {
    long bytes = 0;
    FILE *file = fopen("/sys/fs/cgroup/a/leaf/memory.current", "r");
    CHECK(file && fscanf(file, "%ld", &bytes) == 1 && !fclose(file));
    return bytes;
}

static int fill(const char *record) {
    /* The page is charged to another cgroup, and outlives us. */
    volatile uint64_t *reached = mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, open(record, O_RDWR), 0);
    long step = setting("STEP_KIB", 256) * 1024, high = setting("HIGH_MIB", 0) * MIB;
    CHECK(reached != MAP_FAILED);
    put("/proc/self/oom_score_adj", "1000");
    mb_host_info host = read_host();
    printf("membudget=%" PRIu64 " warnings=%" PRIu64 "\n", host.headroom_bytes, host.warnings);
    fflush(stdout);
    for (;;) {
        char *memory = mmap(NULL, step, READ_WRITE, ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED) return 2;
        if (getenv("LOCK")) CHECK(!mlock2(memory, step, MLOCK_ONFAULT));
        for (long at = 0; at < step; at += PAGE) ((volatile char *)memory)[at] = 1, *reached += PAGE;
        /* The kernel throttles a group that reclaim leaves above it. Charges in flight pass it briefly. */
        if (high && usage_bytes() > high + (4 << 20)) return 3;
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
