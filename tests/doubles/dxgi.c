/* A double of DXGI, laid out by MinGW's headers: see double.h. Its objects are never freed. */
#define CINTERFACE
#define INITGUID
#include <dxgi1_4.h>

#include "double.h"

#define GPU(adapter) ((int)((adapter) - adapters))

static IDXGIAdapter3 adapters[MOST_GPUS];

static ULONG WINAPI count_references(void *object) { return object != NULL; }

static HRESULT WINAPI query_interface(IDXGIAdapter3 *adapter, REFIID id, void **out) {
    *out = IsEqualGUID(id, &IID_IDXGIAdapter3) ? adapter : NULL;
    return *out ? S_OK : E_NOINTERFACE;
}

static HRESULT WINAPI describe(IDXGIAdapter3 *adapter, DXGI_ADAPTER_DESC1 *description) {
    int gpu = GPU(adapter);
    char name[64];
    ENTER(GetDesc1);
    *description = (DXGI_ADAPTER_DESC1){
        .VendorId = gpu_number(gpu, "vendor", 0x10de),
        .DedicatedVideoMemory = gpu_total(gpu),
        .SharedSystemMemory = gpu_number(gpu, "shared", 16384) * MIB,
        .AdapterLuid.LowPart = gpu_number(gpu, "luid", 0),
        .Flags = gpu_number(gpu, "software", 0) ? DXGI_ADAPTER_FLAG_SOFTWARE : 0,
    };
    gpu_name(gpu, name, sizeof name);
    mbstowcs(description->Description, name, sizeof name);
    return S_OK;
}

static HRESULT WINAPI query_memory(IDXGIAdapter3 *adapter, UINT node, DXGI_MEMORY_SEGMENT_GROUP group,
                                   DXGI_QUERY_VIDEO_MEMORY_INFO *info) {
    int is_local = group == DXGI_MEMORY_SEGMENT_GROUP_LOCAL;
    ENTER(QueryVideoMemoryInfo);
    info->Budget = gpu_number(GPU(adapter), is_local ? "budget" : "pinnable", 0) * MIB;
    info->CurrentUsage = is_local ? gpu_number(GPU(adapter), "own", 0) * MIB : 0;
    return node ? E_INVALIDARG : S_OK;
}

static IDXGIAdapter3Vtbl adapter_methods = {
    .QueryInterface = query_interface,
    .AddRef = (void *)count_references,
    .Release = (void *)count_references,
    .GetDesc1 = describe,
    .QueryVideoMemoryInfo = query_memory,
};

static HRESULT WINAPI enumerate(IDXGIFactory1 *factory, UINT index, IDXGIAdapter1 **adapter) {
    int gpu = adapter_at(index);
    (void)factory;
    ENTER(EnumAdapters1);
    if (gpu < 0) return DXGI_ERROR_NOT_FOUND;
    adapters[gpu].lpVtbl = &adapter_methods;
    *adapter = (IDXGIAdapter1 *)&adapters[gpu];
    return S_OK;
}

static BOOL WINAPI is_current(IDXGIFactory1 *factory) { return factory != NULL; }

static IDXGIFactory1Vtbl factory_methods = {
    .AddRef = (void *)count_references,
    .Release = (void *)count_references,
    .EnumAdapters1 = enumerate,
    .IsCurrent = is_current,
};

HRESULT WINAPI CreateDXGIFactory1(REFIID id, void **out) {
    static IDXGIFactory1 factory = {&factory_methods};
    ENTER(CreateDXGIFactory1);
    *out = &factory;
    return IsEqualGUID(id, &IID_IDXGIFactory1) ? S_OK : E_NOINTERFACE;
}
