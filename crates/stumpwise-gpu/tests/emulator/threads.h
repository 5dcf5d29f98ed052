// The part of CUDA C++ that the kernels use, for a host compiler.
//
// Blocks run one after another. A block's threads take turns on one host thread: each runs until
// it ends or has to wait for others, at `__syncthreads` or at an exchange within its warp. So
// atomics are plain arithmetic, and a race shows only if one of two orders of threads exposes it.

#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <vector>

#define EMULATED
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
// Unlike `static`, this may follow `extern`.
#define __shared__ thread_local

using std::max;
using std::min;

struct Dim {
    unsigned x;
};
static Dim threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

constexpr unsigned WARP_SIZE = 32, MAX_THREADS = 1024, STACK_BYTES = 64 << 10;

[[noreturn]] static void fail(const char* problem) {
    std::fprintf(stderr, "emulated GPU: %s\n", problem);
    std::abort();
}

// A stack on which threads of the GPU run. It takes the next thread when its own has ended.
struct Fiber {
    jmp_buf registers;
    bool has_begun = false;
};

// The threads that wait for each other: a warp or a block.
struct Group {
    unsigned living = 0;
    unsigned releases = 0;
    std::vector<Fiber*> waiting;
    // What each lane offers in an exchange. Two take turns, since a lane may be one exchange ahead.
    unsigned long long offers[2][WARP_SIZE];
};

static Fiber host{{}, true};
static Fiber* current = &host;
static std::vector<Fiber*> ready, idle;
static Group block, warps[MAX_THREADS / WARP_SIZE];
static const std::function<void()>* kernel;
static unsigned begun;
static bool is_backwards;

static void run_threads();

// `swapcontext` asks the operating system for the signal mask, which `_longjmp` does not.
[[gnu::noinline]] static void switch_to(Fiber* next) {
    Fiber* own = current;
    current = next;
    if (next == own || _setjmp(own->registers)) return;
    if (next->has_begun) _longjmp(next->registers, 1);
    next->has_begun = true;
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = std::malloc(STACK_BYTES);
    context.uc_stack.ss_size = STACK_BYTES;
    makecontext(&context, run_threads, 0);
    setcontext(&context);
}

static void yield() {
    if (ready.empty() && begun == blockDim.x) {
        if (block.living > 0) fail("threads wait for others that will never come");
        return switch_to(&host);
    }
    std::vector<Fiber*>& candidates = ready.empty() ? idle : ready;
    if (candidates.empty()) return switch_to(new Fiber);
    Fiber* next = candidates.back();
    candidates.pop_back();
    switch_to(next);
}

static void release(Group& group) {
    group.releases++;
    ready.insert(ready.end(), group.waiting.rbegin(), group.waiting.rend());
    group.waiting.clear();
}

static void wait_for(Group& group) {
    if (group.waiting.size() + 1 == group.living) return release(group);
    const Dim own = threadIdx;
    group.waiting.push_back(current);
    yield();
    threadIdx = own;
}

static void run_threads() {
    for (;;) {
        while (ready.empty() && begun < blockDim.x) {
            threadIdx.x = is_backwards ? blockDim.x - 1 - begun : begun;
            begun++;
            (*kernel)();
            for (Group* group : {&block, &warps[threadIdx.x / WARP_SIZE]}) {
                if (--group->living == group->waiting.size()) release(*group);
            }
        }
        idle.push_back(current);
        yield();
    }
}

static void run_block(const std::function<void()>& body) {
    kernel = &body;
    begun = 0;
    block.living = blockDim.x;
    for (unsigned warp = 0; warp < blockDim.x / WARP_SIZE; warp++) warps[warp].living = WARP_SIZE;
    yield();
}

// Every lane's value, once all lanes of the warp have given theirs.
static const unsigned long long* exchange(unsigned long long value) {
    Group& warp = warps[threadIdx.x / WARP_SIZE];
    if (warp.living != WARP_SIZE) fail("an exchange names lanes that have ended");
    unsigned long long* offers = warp.offers[warp.releases % 2];
    offers[threadIdx.x % WARP_SIZE] = value;
    wait_for(warp);
    return offers;
}

}  // namespace emulator

static void __syncthreads() { emulator::wait_for(emulator::block); }

// The kernels exchange values only among all lanes of a warp.
template <class T> static T __shfl_sync(unsigned, T value, unsigned from) {
    return (T)emulator::exchange(value)[from];
}

static unsigned __match_any_sync(unsigned, unsigned value) {
    const unsigned long long* offers = emulator::exchange(value);
    unsigned alike = 0;
    for (unsigned lane = 0; lane < 32; lane++) alike |= unsigned(offers[lane] == value) << lane;
    return alike;
}

static unsigned __ballot_sync(unsigned lanes, bool holds) {
    const unsigned alike = __match_any_sync(lanes, holds);
    return holds ? alike : ~alike;
}

template <class T, class U> static T atomicAdd(T* sum, U more) {
    const T before = *sum;
    *sum += more;
    return before;
}

template <class T> static T atomicMax(T* largest, T value) {
    const T before = *largest;
    *largest = max(before, value);
    return before;
}

static void atomicOr(unsigned* bits, unsigned more) { *bits |= more; }
static int __popc(unsigned bits) { return __builtin_popcount(bits); }
static int __ffs(unsigned bits) { return __builtin_ffs(bits); }
static long long __double_as_longlong(double value) { return __builtin_bit_cast(long long, value); }
static double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
