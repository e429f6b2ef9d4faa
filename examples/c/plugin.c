/* A plugin's way in: load the library at run time, and carry on without it if it is not there. */
#include <stdio.h>

#include <membudget.h>

#ifdef _WIN32
#include <windows.h>
#define OPEN() LoadLibraryA("membudget.dll")
#define FIND(library, name) (name##_fn)(void (*)(void)) GetProcAddress(library, #name)
#define CLOSE FreeLibrary
#else
#include <dlfcn.h>
#define OPEN() dlopen("libmembudget.so.1", RTLD_NOW | RTLD_LOCAL)
#define FIND(library, name) (name##_fn) dlsym(library, #name)
#define CLOSE dlclose
#endif

int main(void) {
    void *library = OPEN();
    if (!library) {
        puts("membudget is not installed");
        return 0;
    }
    mb_version_fn version = FIND(library, mb_version);
    mb_host_headroom_fn host_headroom = FIND(library, mb_host_headroom);

    mb_host_info host = {.struct_size = sizeof host};
    mb_error error;
    mb_status status = host_headroom(NULL, &host, &error);
    if (status == MB_OK) printf("membudget %s: %.2f GiB of headroom\n", version(), (double)host.headroom_bytes / (1 << 30));
    else fprintf(stderr, "%s\n", error.message);
    CLOSE(library);
    return status;
}
