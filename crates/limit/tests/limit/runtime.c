// Starts the CUDA runtime at the given path, then lists the driver functions that it holds.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

static int list(struct dl_phdr_info *object, size_t size, void *runtime) {
    if (strcmp(object->dlpi_name, runtime)) return 0;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W)) continue;
        void **words = (void **)(object->dlpi_addr + segment->p_vaddr);
        for (size_t at = 0; at < segment->p_memsz / sizeof *words; at++) {
            Dl_info target;
            if (!dladdr(words[at], &target) || !target.dli_sname) continue;
            if (target.dli_saddr == words[at] && strncmp(target.dli_sname, "cu", 2) == 0)
                printf("%s %s\n", target.dli_sname, target.dli_fname);
        }
    }
    return 1;
}

int main(int count, char **arguments) {
    // The runtime lets go of a driver that it cannot start.
    dlopen("libcuda.so.1", RTLD_NOW);
    int (*allocate)(void **, size_t) = dlsym(dlopen(arguments[1], RTLD_NOW), "cudaMalloc");
    void *address;
    allocate(&address, 1);
    return !dl_iterate_phdr(list, arguments[1]);
}
