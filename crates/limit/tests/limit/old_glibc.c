// Allocates until refused. With -DDRIVER, a driver that never refuses.

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <stdio.h>

#ifdef DRIVER
int cuCtxGetDevice(int *device) { return *device = 0; }
int cuDeviceGetUuid(void *uuid, int device) { return 0; }
int cuMemAlloc_v2(size_t *address, size_t bytes) { return ++*address == 0; }
#else
int main(void) {
    int (*allocate)(size_t *, size_t) = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemAlloc_v2");
    size_t mib = 0, address = 0;
    while (mib < 9999 && allocate(&address, 1 << 20) == 0) mib++;
    printf("glibc %s: %zu MiB\n", gnu_get_libc_version(), mib);
}
#endif
