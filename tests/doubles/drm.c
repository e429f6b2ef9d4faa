/* A double of the kernel's graphics devices, to preload. It moves /sys/class and /dev/dri under DOUBLE_ROOT,
 * and answers Intel's two queries for a card with 8 GiB, of which 1 is used. -DVENDOR_HEADER takes the
 * numbers and layouts from the kernel's headers. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef VENDOR_HEADER
#include <drm/i915_drm.h>
#include <drm/xe_drm.h>
#else
#define DRM_IOCTL_XE_DEVICE_QUERY 0xc0286440
#define DRM_IOCTL_I915_QUERY 0xc0106479
#define DRM_XE_DEVICE_QUERY_MEM_REGIONS 1
#define DRM_I915_QUERY_MEMORY_REGIONS 4
#define DRM_XE_MEM_REGION_CLASS_VRAM 1
#define I915_MEMORY_CLASS_DEVICE 1
struct drm_xe_device_query {
    uint64_t extensions;
    uint32_t query, size;
    uint64_t data, reserved[2];
};
struct drm_xe_query_mem_regions {
    uint32_t num_mem_regions, pad;
    struct drm_xe_mem_region {
        uint16_t mem_class;
        uint64_t total_size, used, rest[8];
    } mem_regions[];
};
struct drm_i915_query {
    uint32_t num_items, flags;
    uint64_t items_ptr;
};
struct drm_i915_query_item {
    uint64_t query_id;
    int32_t length, flags;
    uint64_t data_ptr;
};
struct drm_i915_query_memory_regions {
    uint32_t num_regions, rsvd[3];
    struct drm_i915_memory_region_info {
        struct {
            uint16_t memory_class;
        } region;
        uint64_t probed_size, unallocated_size, rest[8];
    } regions[];
};
#endif

#define GIB (1ULL << 30)
#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
#define MOVED(path) moved(path, (char[4096]){0})

static const char *moved(const char *path, char *buffer) {
    if (!path || (strncmp(path, "/sys/class/", 11) && strncmp(path, "/dev/dri", 8))) return path;
    snprintf(buffer, 4096, "%s%s", getenv("DOUBLE_ROOT"), path);
    return buffer;
}

int open(const char *path, int flags, int mode) { return REAL(open)(MOVED(path), flags, mode); }
int open64(const char *path, int flags, int mode) { return REAL(open64)(MOVED(path), flags, mode); }
int access(const char *path, int mode) { return REAL(access)(MOVED(path), mode); }

static int query_xe(struct drm_xe_device_query *query) {
    struct drm_xe_query_mem_regions *answer = (void *)query->data;
    uint32_t size = sizeof *answer + 2 * sizeof *answer->mem_regions;
    if (query->query != DRM_XE_DEVICE_QUERY_MEM_REGIONS || (query->size && query->size != size)) return errno = EINVAL, -1;
    if (query->size) {
        answer->num_mem_regions = 2;
        answer->mem_regions[1] =
            (struct drm_xe_mem_region){.mem_class = DRM_XE_MEM_REGION_CLASS_VRAM, .total_size = 8 * GIB, .used = GIB};
    }
    query->size = size;
    return 0;
}

static int query_i915(struct drm_i915_query *query) {
    struct drm_i915_query_item *item = (void *)query->items_ptr;
    struct drm_i915_query_memory_regions *answer = (void *)item->data_ptr;
    int32_t size = sizeof *answer + 2 * sizeof *answer->regions;
    if (query->num_items != 1 || item->query_id != DRM_I915_QUERY_MEMORY_REGIONS) return item->length = -EINVAL, 0;
    if (item->length >= size) {
        answer->num_regions = 2;
        answer->regions[1] = (struct drm_i915_memory_region_info){
            .region.memory_class = I915_MEMORY_CLASS_DEVICE, .probed_size = 8 * GIB, .unallocated_size = 7 * GIB};
    }
    item->length = size;
    return 0;
}

int ioctl(int file, unsigned long request, ...) {
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    if (request == DRM_IOCTL_XE_DEVICE_QUERY) return query_xe(argument);
    if (request == DRM_IOCTL_I915_QUERY) return query_i915(argument);
    return REAL(ioctl)(file, request, argument);
}
