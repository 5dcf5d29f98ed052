// A stand-in for NVIDIA's driver library, which runs the kernels' source on the CPU.
//
// It has the entry points that the crate calls, and one small GPU. Work is put off until somebody
// waits for it, and new memory holds garbage, so a missing wait or a missing zero shows. The build
// defines KERNELS as `X(name)` for each kernel.

#include <map>
#include <mutex>
#include <string>

#include "threads.h"

#include "all.cu"

// The least of any GPU that the crate supports.
constexpr unsigned SHARED_BYTES = 64 << 10;
alignas(16) thread_local unsigned tile_sums[SHARED_BYTES / 4];

namespace {

using emulator::fail;
using Address = unsigned long long;
using Work = std::function<void()>;

constexpr size_t MEMORY_BYTES = size_t(1) << 30;
constexpr int PROCESSORS = 2, GARBAGE = 0xa5;

// The driver's own numbers, from cuda.h.
enum Status { SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_FOUND = 500 };
enum Attribute { MULTIPROCESSOR_COUNT = 16, CAPABILITY_MAJOR = 75, MAX_SHARED_MEMORY_OPTIN = 97 };

std::mutex driver_lock;
std::vector<Work> queued;
thread_local unsigned long long waits;

// Allocations, by their first address.
struct Heap {
    std::map<Address, size_t> sizes;
    size_t used = 0;

    Address allocate(size_t bytes) {
        void* memory = std::aligned_alloc(256, (bytes + 255) / 256 * 256);
        used += sizes[(Address)memory] = bytes;
        return (Address)std::memset(memory, GARBAGE, bytes);
    }

    void free(Address first) {
        used -= sizes.extract(first).mapped();
        std::free((void*)first);
    }

    bool holds(Address first, size_t bytes) const {
        auto after = sizes.upper_bound(first);
        return after != sizes.begin() && (--after, first + bytes <= after->first + after->second);
    }
} device, pinned;

Status run_queued() {
    for (const Work& work : queued) work();
    queued.clear();
    return SUCCESS;
}

// Queues work on a range of device memory.
Status queue(Address first, size_t bytes, Work work) {
    if (bytes > 0 && !device.holds(first, bytes)) fail("a copy reaches outside its allocation");
    queued.push_back(std::move(work));
    return SUCCESS;
}

// A call of a kernel with a copy of its argument.
template <class Argument> Work bound(void (*kernel)(Argument), void** pointers) {
    return [kernel, argument = *(Argument*)pointers[0]] { kernel(argument); };
}

struct Function {
    const char* name;
    Work (*bind)(void** pointers);
    unsigned max_shared_bytes = 48 << 10;
};

#define X(name) {#name, [](void** pointers) { return bound(name, pointers); }},
Function functions[] = {KERNELS};

void run_grid(unsigned blocks, unsigned threads, unsigned shared_bytes, const Work& kernel) {
    gridDim.x = blocks;
    blockDim.x = threads;
    emulator::is_backwards ^= true;
    for (unsigned at = 0; at < blocks; at++) {
        blockIdx.x = emulator::is_backwards ? blocks - 1 - at : at;
        std::memset(tile_sums, GARBAGE, shared_bytes);
        emulator::run_block(kernel);
    }
}

}  // namespace

#define ENTRY extern "C" [[gnu::visibility("default")]] Status
#define LOCKED const std::lock_guard<std::mutex> guard(driver_lock)

extern "C" [[gnu::visibility("default")]] unsigned long long emulatorWaits() { return waits; }

ENTRY cuInit(unsigned) { return SUCCESS; }
ENTRY cuDeviceGetCount(int* count) { return *count = 1, SUCCESS; }
ENTRY cuDeviceGet(int* handle, int number) { return *handle = number, SUCCESS; }
ENTRY cuDevicePrimaryCtxRetain(void** context, int) { return *context = &device, SUCCESS; }
ENTRY cuCtxPushCurrent_v2(void*) { return SUCCESS; }
ENTRY cuCtxPopCurrent_v2(void**) { return SUCCESS; }
ENTRY cuModuleLoadData(void** module, const void*) { return *module = functions, SUCCESS; }
ENTRY cuStreamCreate(void** stream, unsigned) { return *stream = &queued, SUCCESS; }
ENTRY cuStreamDestroy_v2(void*) { return SUCCESS; }
ENTRY cuGetErrorString(int, const char** text) { return *text = "an emulated error", SUCCESS; }

ENTRY cuDeviceGetAttribute(int* value, int attribute, int) {
    switch (attribute) {
    case MULTIPROCESSOR_COUNT: return *value = PROCESSORS, SUCCESS;
    case CAPABILITY_MAJOR: return *value = 7, SUCCESS;
    case MAX_SHARED_MEMORY_OPTIN: return *value = SHARED_BYTES, SUCCESS;
    default: return INVALID_VALUE;
    }
}

ENTRY cuModuleGetFunction(Function** found, void*, const char* name) {
    for (Function& function : functions) {
        if (std::strcmp(function.name, name) == 0) return *found = &function, SUCCESS;
    }
    return NOT_FOUND;
}

ENTRY cuFuncSetAttribute(Function* function, int, int shared_bytes) {
    return function->max_shared_bytes = shared_bytes, SUCCESS;
}

ENTRY cuPointerGetAttribute(int* gpu, int, Address address) {
    LOCKED;
    return *gpu = 0, device.holds(address, 1) ? SUCCESS : INVALID_VALUE;
}

ENTRY cuMemGetInfo_v2(size_t* free, size_t* total) {
    LOCKED;
    return *total = MEMORY_BYTES, *free = MEMORY_BYTES - device.used, SUCCESS;
}

ENTRY cuMemAlloc_v2(Address* address, size_t bytes) {
    LOCKED;
    if (device.used + bytes > MEMORY_BYTES) return OUT_OF_MEMORY;
    return *address = device.allocate(bytes), SUCCESS;
}

ENTRY cuMemHostAlloc(Address* address, size_t bytes, unsigned) {
    LOCKED;
    return *address = pinned.allocate(bytes), SUCCESS;
}

ENTRY cuMemFree_v2(Address address) {
    LOCKED;
    return device.free(address), SUCCESS;
}

ENTRY cuMemFreeHost(Address address) {
    LOCKED;
    return pinned.free(address), SUCCESS;
}

ENTRY cuStreamSynchronize(void*) {
    LOCKED;
    waits++;
    return run_queued();
}

ENTRY cuCtxSynchronize() { return cuStreamSynchronize(nullptr); }

ENTRY cuMemsetD8Async(Address to, unsigned char byte, size_t bytes, void*) {
    LOCKED;
    return queue(to, bytes, [=] { std::memset((void*)to, byte, bytes); });
}

// As in the real driver, pinned memory is read when the copy's turn comes, and other memory now.
ENTRY cuMemcpyHtoDAsync_v2(Address to, const char* from, size_t bytes, void*) {
    LOCKED;
    if (pinned.holds((Address)from, bytes)) {
        return queue(to, bytes, [=] { std::memcpy((void*)to, from, bytes); });
    }
    return queue(to, bytes, [=, copy = std::string(from, bytes)] { copy.copy((char*)to, bytes); });
}

ENTRY cuMemcpyDtoHAsync_v2(void* to, Address from, size_t bytes, void*) {
    LOCKED;
    return queue(from, bytes, [=] { std::memcpy(to, (void*)from, bytes); });
}

ENTRY cuMemcpyDtoH_v2(void* to, Address from, size_t bytes) {
    cuMemcpyDtoHAsync_v2(to, from, bytes, nullptr);
    return cuCtxSynchronize();
}

ENTRY cuLaunchKernel(const Function* function, unsigned blocks, unsigned, unsigned,
                     unsigned threads, unsigned, unsigned, unsigned shared_bytes, void*,
                     void** pointers, void**) {
    LOCKED;
    const bool is_valid = blocks > 0 && threads > 0 && threads % 32 == 0 &&
                          threads <= emulator::MAX_THREADS &&
                          shared_bytes <= function->max_shared_bytes;
    if (!is_valid) return INVALID_VALUE;
    queued.push_back([=, kernel = function->bind(pointers)] {
        run_grid(blocks, threads, shared_bytes, kernel);
    });
    return SUCCESS;
}
