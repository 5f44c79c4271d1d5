// A program with no use for CUDA. With -DLAYER, a library that wraps `layers` by RTLD_NEXT.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int layers(void);

#ifdef LAYER
int layers(void) {
    int (*next)(void) = dlsym(RTLD_NEXT, "layers");
    return next == NULL ? 1 : 1 + next();
}
#else
int main(void) {
    printf("layers: %d\n", layers());
    printf("cuda: %s\n", dlsym(RTLD_DEFAULT, "cuMemAlloc_v2") || !dlerror() ? "found" : "missing");
    fflush(stdout);
    const char *look = "ls /proc/$PPID/fd; grep Threads /proc/$PPID/status;"
                       "! grep ledger /proc/$PPID/maps";
    return system(look) != 0;
}
#endif
