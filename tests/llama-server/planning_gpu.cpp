// ggml does not install the header for back ends, so the structs below repeat the layouts of the pinned build.
#include "planning_gpu.h"

#include <ggml-cpu.h>

struct ggml_backend_buffer_type {
    const char *(*name)(ggml_backend_buffer_type_t);
    ggml_backend_buffer_t (*allocate)(ggml_backend_buffer_type_t, size_t);
    size_t (*alignment)(ggml_backend_buffer_type_t);
    void *optional[3];
    ggml_backend_dev_t device;
    void *context;
};

struct ggml_backend_device {
    const char *(*name)(ggml_backend_dev_t);
    const char *(*description)(ggml_backend_dev_t);
    void (*memory)(ggml_backend_dev_t, size_t *free, size_t *total);
    enum ggml_backend_dev_type (*type)(ggml_backend_dev_t);
    void (*properties)(ggml_backend_dev_t, ggml_backend_dev_props *);
    ggml_backend_t (*start)(ggml_backend_dev_t, const char *);
    ggml_backend_buffer_type_t (*buffer_type)(ggml_backend_dev_t);
    void *host_buffers[2];
    bool (*supports_operation)(ggml_backend_dev_t, const ggml_tensor *);
    bool (*supports_buffer_type)(ggml_backend_dev_t, ggml_backend_buffer_type_t);
    void *optional[4];
    ggml_backend_reg_t registry;
    void *context;
};

struct ggml_backend_buffer_i {
    void *release;
    void *(*base)(ggml_backend_buffer_t);
    void *tensors[7];
    void (*clear)(ggml_backend_buffer_t, uint8_t);
    void *reset;
};

extern "C" ggml_backend_buffer_t ggml_backend_buffer_init(ggml_backend_buffer_type_t, ggml_backend_buffer_i, void *, size_t);

// CUDA's.
constexpr size_t ALIGNMENT = 128;

static ggml_backend_buffer_type buffer_type;
static ggml_backend_device device;

// A recurrent state is allocated and cleared even in a plan, so a buffer has an address and no memory.
static ggml_backend_buffer_t allocate_nothing(ggml_backend_buffer_type_t type, size_t bytes) {
    ggml_backend_buffer_i buffer = {};
    buffer.base = [](ggml_backend_buffer_t) { return reinterpret_cast<void *>(ALIGNMENT); };
    buffer.clear = [](ggml_backend_buffer_t, uint8_t) {};
    return ggml_backend_buffer_init(type, buffer, nullptr, bytes);
}

// The back end is the CPU's, with the pointer to its device changed.
static ggml_backend_t start_backend(ggml_backend_dev_t self, const char *) {
    ggml_backend_t backend = ggml_backend_cpu_init();
    auto *field = reinterpret_cast<ggml_backend_dev_t *>(backend);
    while (*field != ggml_backend_get_device(backend)) field++;
    *field = self;
    return backend;
}

ggml_backend_dev_t planning_gpu() {
    buffer_type.device = &device;
    buffer_type.name = [](ggml_backend_buffer_type_t) { return "GPU"; };
    buffer_type.alignment = [](ggml_backend_buffer_type_t) { return ALIGNMENT; };
    buffer_type.allocate = allocate_nothing;

    device.name = device.description = [](ggml_backend_dev_t) { return "GPU"; };
    device.memory = [](ggml_backend_dev_t, size_t *free, size_t *total) { *free = *total = size_t{1} << 50; };
    device.type = [](ggml_backend_dev_t) { return GGML_BACKEND_DEVICE_TYPE_GPU; };
    device.properties = [](ggml_backend_dev_t self, ggml_backend_dev_props *properties) {
        properties->name = properties->description = self->name(self);
        properties->type = self->type(self);
        self->memory(self, &properties->memory_free, &properties->memory_total);
    };
    device.start = start_backend;
    device.buffer_type = [](ggml_backend_dev_t) { return &buffer_type; };
    device.supports_operation = [](ggml_backend_dev_t, const ggml_tensor *) { return true; };
    device.supports_buffer_type = [](ggml_backend_dev_t, ggml_backend_buffer_type_t type) { return type == &buffer_type; };
    return &device;
}
