// The little of NVML that speaks of the fake driver's memory. A handle is a card's index plus one.

#include <stdint.h>
#include <string.h>
#include <unistd.h>

enum { NOT_FOUND = 6 };

struct card { char uuid[96]; struct { uint64_t free, total, own; } bytes; };
struct memory { uint64_t total, free, used; };
struct memory_v2 { uint32_t version; uint64_t total, reserved, free, used; };
struct process { uint32_t pid; uint64_t bytes; uint32_t gi, ci; };

int fakeCudaDescribe(size_t index, char *uuid, void *bytes);

static struct card describe(size_t device) {
    struct card card = {0};
    fakeCudaDescribe(device - 1, card.uuid, &card.bytes);
    return card;
}

int nvmlInit_v2(void) { return 0; }
int nvmlShutdown(void) { return 0; }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, size_t *device) {
    *device = index + 1;
    return describe(*device).uuid[0] ? 0 : NOT_FOUND;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, size_t *device) {
    for (unsigned index = 0; nvmlDeviceGetHandleByIndex_v2(index, device) == 0; index++)
        if (strcmp(describe(*device).uuid, uuid) == 0) return 0;
    return NOT_FOUND;
}

int nvmlDeviceGetUUID(size_t device, char *uuid, unsigned capacity) {
    strncpy(uuid, describe(device).uuid, capacity);
    return 0;
}

int nvmlDeviceGetMemoryInfo(size_t device, struct memory *memory) {
    struct card card = describe(device);
    *memory = (struct memory){card.bytes.total, card.bytes.free,
                              card.bytes.total - card.bytes.free};
    return 0;
}

int nvmlDeviceGetMemoryInfo_v2(size_t device, struct memory_v2 *memory) {
    struct card card = describe(device);
    *memory = (struct memory_v2){memory->version, card.bytes.total, 0, card.bytes.free,
                                 card.bytes.total - card.bytes.free};
    return 0;
}

// Lists only the caller.
int nvmlDeviceGetComputeRunningProcesses_v3(size_t device, unsigned *count, struct process *all) {
    all[0] = (struct process){getpid(), describe(device).bytes.own, -1, -1};
    *count = all[0].bytes > 0;
    return 0;
}
