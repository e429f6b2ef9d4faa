/* A double of NVML: see double.h. -DOLD_DRIVER leaves out newer calls, and -DVENDOR_HEADER checks
 * every prototype against NVIDIA's nvml.h. */
#include <unistd.h>

#include "double.h"

#ifdef VENDOR_HEADER
#include <nvml.h>
#else
typedef int nvmlReturn_t;
typedef struct nvmlDevice_st *nvmlDevice_t;
typedef struct {
    unsigned long long total, free, used;
} nvmlMemory_t;
typedef struct {
    unsigned version;
    unsigned long long total, reserved, free, used;
} nvmlMemory_v2_t;
typedef struct {
    char busIdLegacy[16];
    unsigned domain, bus, device, pciDeviceId, pciSubSystemId;
    char busId[32];
} nvmlPciInfo_t;
enum {
    NVML_ERROR_UNINITIALIZED = 1,
    NVML_ERROR_INVALID_ARGUMENT = 2,
    NVML_ERROR_NOT_SUPPORTED = 3,
    NVML_ERROR_NO_PERMISSION = 4,
    NVML_ERROR_NOT_FOUND = 6,
    NVML_ERROR_GPU_IS_LOST = 15
};
#endif

#define MIG_SLOTS 7
#define GPU(device) ((int)((char *)(device) - handles))
#define READY(call) \
    ENTER(call);    \
    if (initialised_in != getpid()) return NVML_ERROR_UNINITIALIZED

static char handles[MOST_GPUS], lock;
static int initialised_in;

/* As in a real driver, a fork while another thread is in here leaves the lock held for good. */
static void work(void) {
    int delay = atoi(setting("DOUBLE_DELAY"));
    if (!delay) return;
    while (__atomic_test_and_set(&lock, __ATOMIC_ACQUIRE)) usleep(delay);
    usleep(delay);
    __atomic_clear(&lock, __ATOMIC_RELEASE);
}

static void uuid_of(int gpu, char *uuid, size_t size) {
    char text[] = "GPU-xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx", id[17];
    int digit = 0;
    snprintf(id, sizeof id, "%02llx", gpu_number(gpu, "id", 0));
    if (card_of(gpu) != gpu) memcpy(text, "MIG", 3);
    for (char *at = text; (at = strchr(at, 'x'));) *at = id[digit++ % 2];
    snprintf(uuid, size, "%s", text);
}

static nvmlReturn_t handle_of(int gpu, nvmlDevice_t *device) {
    *device = (nvmlDevice_t)&handles[gpu];
    if (gpu_number(gpu, "closed", 0)) return NVML_ERROR_NO_PERMISSION;
    return gpu_number(gpu, "lost", 0) ? NVML_ERROR_GPU_IS_LOST : 0;
}

static nvmlReturn_t memory_status(int gpu) {
    work();
    return gpu_number(gpu, "mig", 0) ? NVML_ERROR_NO_PERMISSION : (int)gpu_number(gpu, "status", 0);
}

nvmlReturn_t nvmlInit_v2(void) {
    ENTER(nvmlInit_v2);
    work();
    initialised_in = getpid();
    return 0;
}

nvmlReturn_t nvmlShutdown(void) {
    ENTER(nvmlShutdown);
    return 0;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) {
    READY(nvmlDeviceGetCount_v2);
    *count = 0;
    for (int gpu = 0; gpu < gpu_count(); gpu++) *count += card_of(gpu) == gpu;
    return 0;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
    READY(nvmlDeviceGetHandleByIndex_v2);
    for (int gpu = 0; gpu < gpu_count(); gpu++)
        if (card_of(gpu) == gpu && !index--) return handle_of(gpu, device);
    return NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device) {
    char own[64];
    READY(nvmlDeviceGetHandleByUUID);
    for (int gpu = 0; gpu < gpu_count(); gpu++) {
        uuid_of(gpu, own, sizeof own);
        if (!strcmp(own, uuid)) return handle_of(gpu, device);
    }
    return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned size) {
    READY(nvmlDeviceGetUUID);
    uuid_of(GPU(device), uuid, size);
    return 0;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned size) {
    READY(nvmlDeviceGetName);
    gpu_name(GPU(device), name, size);
    return 0;
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *pci) {
    READY(nvmlDeviceGetPciInfo_v3);
    pci->bus = gpu_bus(GPU(device));
    snprintf(pci->busId, sizeof pci->busId, "00000000:%02X:00.0", pci->bus);
    return 0;
}

/* The first version counts the driver's reserve as used. */
nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
    READY(nvmlDeviceGetMemoryInfo);
    memory->total = gpu_total(GPU(device));
    memory->free = gpu_free(GPU(device), "nvml");
    memory->used = memory->total - memory->free;
    return memory_status(GPU(device));
}

#ifndef OLD_DRIVER
nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) {
    READY(nvmlDeviceGetMemoryInfo_v2);
    if (memory->version != (sizeof *memory | 2 << 24)) return NVML_ERROR_INVALID_ARGUMENT;
    memory->total = gpu_total(GPU(device));
    memory->reserved = gpu_number(GPU(device), "reserved", 0) * MIB;
    memory->free = gpu_free(GPU(device), "nvml");
    memory->used = memory->total - memory->free - memory->reserved;
    return memory_status(GPU(device));
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *current, unsigned *pending) {
    READY(nvmlDeviceGetMigMode);
    *current = *pending = (unsigned)gpu_number(GPU(device), "mig", 0);
    return *current ? 0 : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t device, unsigned *id) {
    READY(nvmlDeviceGetGpuInstanceId);
    *id = (unsigned)gpu_number(GPU(device), "gi", 0);
    return 0;
}

nvmlReturn_t nvmlDeviceGetComputeInstanceId(nvmlDevice_t device, unsigned *id) {
    (void)device;
    READY(nvmlDeviceGetComputeInstanceId);
    *id = 0;
    return 0;
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned *count) {
    (void)device;
    READY(nvmlDeviceGetMaxMigDeviceCount);
    *count = MIG_SLOTS;
    return 0;
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned slot, nvmlDevice_t *instance) {
    READY(nvmlDeviceGetMigDeviceHandleByIndex);
    for (int gpu = 0; gpu < gpu_count(); gpu++)
        if (gpu_number(gpu, "parent", -1) == GPU(device) && gpu_number(gpu, "slot", 0) == slot)
            return handle_of(gpu, instance);
    return NVML_ERROR_NOT_FOUND;
}
#endif
