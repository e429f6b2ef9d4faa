/* Shared by the programs that run in the QEMU guest. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "../c/check.h"
#include "membudget.h"

#define PAGE 4096
#define MIB (1UL << 20)
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

/* These programs exhaust memory and change cgroups, so they refuse to run anywhere else. */
static inline int in_guest(void) { return !access("/in-test-guest", F_OK); }

static inline void put(const char *path, const char *text) {
    int file = open(path, O_WRONLY);
    CHECK(write(file, text, strlen(text)) > 0);
    close(file);
}

static inline mb_host_info read_host(void) {
    mb_host_info host = {.struct_size = sizeof host};
    mb_error error;
    if (mb_host_headroom(NULL, &host, &error) == MB_OK) return host;
    fprintf(stderr, "%s\n", error.message);
    exit(1);
}
