/* A double of Windows' performance counters, held to MinGW's pdh.h: see double.h. */
#include <windows.h>

#include <pdh.h>
#include <pdhmsg.h>
#include <wchar.h>

#include "double.h"

#define NAME_LENGTH 40

PDH_FUNCTION PdhOpenQueryW(LPCWSTR source, DWORD_PTR user, PDH_HQUERY *query) {
    (void)source, (void)user;
    ENTER(PdhOpenQueryW);
    *query = "query";
    return 0;
}

/* A counter's handle is its key. */
PDH_FUNCTION PdhAddEnglishCounterW(PDH_HQUERY query, LPCWSTR path, DWORD_PTR user, PDH_HCOUNTER *counter) {
    (void)query, (void)user;
    ENTER(PdhAddEnglishCounterW);
    if (!wcscmp(path, L"\\GPU Adapter Memory(*)\\Dedicated Usage")) *counter = "used";
    else if (!wcscmp(path, L"\\GPU Adapter Memory(*)\\Shared Usage")) *counter = "shared_used";
    else return PDH_CSTATUS_NO_COUNTER;
    return 0;
}

PDH_FUNCTION PdhCollectQueryData(PDH_HQUERY query) {
    (void)query;
    ENTER(PdhCollectQueryData);
    return 0;
}

PDH_FUNCTION PdhCloseQuery(PDH_HQUERY query) {
    (void)query;
    ENTER(PdhCloseQuery);
    return 0;
}

PDH_FUNCTION PdhGetFormattedCounterArrayW(PDH_HCOUNTER counter, DWORD format, LPDWORD bytes, LPDWORD count,
                                          PPDH_FMT_COUNTERVALUE_ITEM_W items) {
    DWORD given = *bytes;
    ENTER(PdhGetFormattedCounterArrayW);
    *bytes = MOST_GPUS * (sizeof *items + NAME_LENGTH * sizeof(WCHAR));
    if (given < *bytes) return PDH_MORE_DATA;
    *count = 0;
    for (int gpu = 0; gpu < MOST_GPUS; gpu++) {
        if (!gpu_text(gpu, "used")) continue;
        WCHAR *name = (WCHAR *)(items + MOST_GPUS) + gpu * NAME_LENGTH;
        swprintf(name, NAME_LENGTH, L"luid_0x00000000_0x%08X_phys_0", (unsigned)gpu_number(gpu, "luid", 0));
        items[(*count)++] = (PDH_FMT_COUNTERVALUE_ITEM_W){name, {.largeValue = gpu_number(gpu, counter, 0) * MIB}};
    }
    return format == PDH_FMT_LARGE ? 0 : PDH_INVALID_ARGUMENT;
}
