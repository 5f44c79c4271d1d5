// Follows the commands in its arguments, which src/lib.rs lists.

#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

typedef uint64_t word;
typedef int (*function)();

#define MIB (1UL << 20)
#define MAPPED_AT (1UL << 46)
#define IS(name) (strcmp(command, name) == 0)

// CU(name, suffix) is the driver's function, found in the way that this build is meant to test.
#if defined LINKED
#define CU(name, suffix) ({ extern int name##suffix(); (function)name##suffix; })
#else
#define CU(name, suffix) ({ static function known; known ?: (known = find(#name, #name #suffix)); })
static function find(const char *base, const char *exported) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
#if defined DLSYM
    return dlsym(driver, exported);
#else
    function ask = dlsym(driver, VERSION >= 12000 ? "cuGetProcAddress_v2" : "cuGetProcAddress");
    function found = NULL;
    int missing;
    ask("cuGetProcAddress", &ask, VERSION, (word)FLAGS, &missing);
    // Each later cuCtxCreate has other arguments.
    ask(base, &found, strcmp(base, "cuCtxCreate") ? VERSION : 3020, (word)FLAGS, &missing);
    return found;
#endif
}
#endif

struct properties { int type, handle_types, location, id; word rest[9]; };
struct shape { word width, height, depth; unsigned format, channels, flags; };

static int device;
static word context, mapped_bytes;
static struct held { word handle, bytes; function free; } held[4096], *top = held;

static struct properties located(int on_host) {
    return (struct properties){.type = 1, .location = on_host ? 2 : 1, .id = device};
}

static int instantiate(word graph, word *new) {
    return CU(cuGraphInstantiateWithFlags, )(new, graph, 0UL);
}

// Also notes how to free the allocation.
static int allocate(const char *command, word bytes, struct held *new) {
    struct properties properties = located(strncmp(command, "host-", 5) == 0);
    word *out = &new->handle, other, node;
    *new = (struct held){.bytes = bytes, .free = CU(cuMemFree, _v2)};
    if (IS("alloc")) return CU(cuMemAlloc, _v2)(out, bytes);
    if (IS("managed")) return CU(cuMemAllocManaged, )(out, bytes, 1);
    if (IS("pitched")) return CU(cuMemAllocPitch, _v2)(out, &other, 256UL, bytes / 256, 4);

    new->free = CU(cuArrayDestroy, );
    if (IS("array"))
        return CU(cuArray3DCreate, _v2)(out, &(struct shape){1024, 1024, bytes / MIB, 1, 1});
    struct { word width, height; unsigned format, channels; } flat = {MIB, bytes / MIB, 1, 1};
    if (IS("array-2d")) return CU(cuArrayCreate, _v2)(out, &flat);
    new->free = CU(cuMipmappedArrayDestroy, );
    if (IS("mipmap"))
        return CU(cuMipmappedArrayCreate, )(out, &(struct shape){bytes, 0, 0, 1, 1}, 2);

    new->free = CU(cuMemFreeAsync, );
    if (IS("async")) return CU(cuMemAllocAsync, )(out, bytes, 0UL);
    if (IS("pool") || IS("host-pool"))
        return CU(cuMemPoolCreate, )(&other, &properties)
                   ?: CU(cuMemAllocFromPoolAsync, )(out, bytes, other, 0UL);

    new->free = CU(cuMemRelease, );
    if (IS("vmm") || IS("host-vmm")) return CU(cuMemCreate, )(out, bytes, &properties, 0UL);

    new->free = CU(cuGraphExecDestroy, );
    struct { struct properties pool; word access[2], bytes, address; } wanted =
        {properties, {0}, bytes};
    if (IS("graph"))
        return CU(cuGraphCreate, )(&other, 0)
                   ?: CU(cuGraphAddMemAllocNode, )(&node, other, NULL, 0UL, &wanted)
                   ?: instantiate(other, out);
    if (IS("captured"))
        return CU(cuStreamBeginCapture, _v2)(2UL, 0) ?: CU(cuMemAllocAsync, )(&node, bytes, 2UL)
                   ?: CU(cuStreamEndCapture, )(2UL, &other) ?: instantiate(other, out);

    fprintf(stderr, "unknown command %s\n", command);
    exit(2);
}

static void print_memory(const char *command, word free, word total) {
    printf("%s: %lu of %lu MiB free\n", command, free / MIB, total / MIB);
}

static int ask_nvml(void) {
    void *nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    word handle, first[3], second[5] = {40 | 2 << 24};
    int status = ((function)dlsym(nvml, "nvmlDeviceGetHandleByIndex_v2"))(device, &handle)
                     ?: ((function)dlsym(nvml, "nvmlDeviceGetMemoryInfo"))(handle, first)
                     ?: ((function)dlsym(nvml, "nvmlDeviceGetMemoryInfo_v2"))(handle, second);
    // One figure from each version.
    if (status == 0) print_memory("nvml", first[1], second[1]);
    return status;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

// Up to a thousand allocations are live at once, as in a real program.
static void measure(function allocate, function free, word count) {
    enum { LIVE = 1000 };
    double allocating = 0, freeing = 0;
    for (word done = 0; done < count; done += LIVE) {
        word handles[LIVE];
        double start = now();
        for (int i = 0; i < LIVE; i++)
            if (allocate(&handles[i], 4096UL, 0UL)) exit(1);
        double middle = now();
        for (int i = 0; i < LIVE; i++) free(handles[i], 0UL);
        allocating += middle - start;
        freeing += now() - middle;
    }
    printf("%.1f %.1f\n", allocating / count, freeing / count);
}

static void *juggle(void *failures) {
    for (int round = 0; round < 2000; round++) {
        struct held new;
        int status = allocate((const char *[]){"alloc", "async", "vmm"}[round % 3], MIB, &new);
        if (status || new.free(new.handle, 0UL)) ++*(_Atomic int *)failures;
    }
    return NULL;
}

static int juggle_in_threads(word count) {
    _Atomic int failures = 0;
    pthread_t threads[count];
    for (word i = 0; i < count; i++) pthread_create(&threads[i], NULL, juggle, &failures);
    for (word i = 0; i < count; i++) pthread_join(threads[i], NULL);
    return failures > 0;
}

static void report(const char *command, int status) {
    if (status == 0) printf("%s: ok\n", command);
    else if (status == 2) printf("%s: out of memory\n", command);
    else printf("%s: error %d\n", command, status);
}

int main(int count, char **next) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    int status = CU(cuInit, )(0);
#define NUMBER strtoul(next[1] ? *++next : "0", NULL, 10)
#define CALL(call) report(command, status = (call))
    for (const char *command; (command = *++next);) {
        word first, second;
        if (IS("device")) device = NUMBER;
        else if (IS("context"))
            CALL(CU(cuDevicePrimaryCtxRetain, )(&first, device)
                     ?: CU(cuCtxPushCurrent, _v2)(first));
        else if (IS("release")) CALL(CU(cuDevicePrimaryCtxRelease, _v2)(device));
        else if (IS("reset")) CALL(CU(cuDevicePrimaryCtxReset, _v2)(device));
        else if (IS("create")) CALL(CU(cuCtxCreate, _v2)(&context, 0, device));
        else if (IS("destroy")) CALL(CU(cuCtxDestroy, _v2)(context));
        else if (IS("free")) CALL(top == held ? 1 : (top--, top->free(top->handle, 0UL)));
        else if (IS("threads")) CALL(juggle_in_threads(NUMBER));
        else if (IS("free-unknown")) CALL(CU(cuMemFreeAsync, )(0xbad000UL, 0UL));
        else if (IS("map"))
            CALL(CU(cuMemMap, )(MAPPED_AT, mapped_bytes = top[-1].bytes, 0UL, top[-1].handle, 0UL));
        else if (IS("unmap")) CALL(CU(cuMemUnmap, )(MAPPED_AT, mapped_bytes));
        else if (IS("retain")) {
            top->free = CU(cuMemRelease, );
            CALL(CU(cuMemRetainAllocationHandle, )(&top++->handle, MAPPED_AT));
        } else if (IS("fill")) {
            word step = NUMBER, total = 0;
            while ((status = CU(cuMemAlloc, _v2)(&first, step * MIB)) == 0) total += step;
            if (status == 2) printf("fill: %lu MiB\n", total);
            else report(command, status);
        } else if (IS("info")) {
            if ((status = CU(cuMemGetInfo, _v2)(&first, &second))) report(command, status);
            else print_memory(command, first, second);
        } else if (IS("total")) {
            if ((status = CU(cuDeviceTotalMem, _v2)(&first, device))) report(command, status);
            else printf("total: %lu MiB\n", first / MIB);
        } else if (IS("nvml")) {
            if ((status = ask_nvml())) report(command, status);
        } else if (IS("fork")) {
            if (fork() == 0) continue;
            wait(NULL);
            while (next[1] && strcmp(*++next, "exit")) {}
        } else if (IS("exit")) _exit(0);
        else if (IS("check")) {
            if (status) return 1;
        } else if (IS("hold")) {
            for (puts(command);;) pause();
        } else if (IS("wait")) {
            puts(command);
            for (int byte = 0; byte != '\n' && byte != EOF;) byte = getchar();
        } else if (IS("until")) {
            for (next++; access(*next, F_OK);) usleep(2000);
        } else if (IS("churn")) {
            word bytes = NUMBER * MIB;
            for (puts(command);;)
                if (CU(cuMemAlloc, _v2)(&first, bytes) == 0) CU(cuMemFree, _v2)(first);
        } else if (IS("time")) measure(CU(cuMemAlloc, _v2), CU(cuMemFree, _v2), NUMBER);
        else if (IS("time-async")) measure(CU(cuMemAllocAsync, ), CU(cuMemFreeAsync, ), NUMBER);
        else {
            CALL(allocate(command, NUMBER * MIB, top));
            top += status == 0;
        }
    }
    return 0;
}
