// Number types, views of device memory, and loops over threads.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;
typedef double f64;

#define KERNEL extern "C" __global__ void
#define DEVICE __device__ __forceinline__
#define UNROLLED _Pragma("unroll")

// Whether a field lies at the offset that it has in Rust. NVRTC has no `offsetof`, but the same
// declarations are compiled for the tests' emulator, and sizes are checked by both.
#ifdef EMULATED
#define AT(type, field, offset) (__builtin_offsetof(type, field) == offset)
#else
#define AT(type, field, offset) true
#endif

constexpr u32 WARP_SIZE = 32;
constexpr u32 ALL_LANES = 0xffffffff;

// An array in global memory. An empty one stands for an array that a fit does not need.
template <class T> struct Slice {
    T* data;
    u64 len;

    // The first of `count` entries from `first` on.
    DEVICE T* range(u64 first, u64 count) const {
#ifdef EMULATED
        if (first > len || count > len - first) emulator::fail("an index is out of bounds");
#else
        // For an address that was read from memory, the compiler would use slower instructions.
        __builtin_assume(__isGlobal(data));
#endif
        return data + first;
    }

    DEVICE T& operator[](u64 at) const { return *range(at, 1); }
};

// Neighbouring entries that are read or written 16 bytes at a time.
template <class T, u32 COUNT> struct alignas(16) Packed {
    T at[COUNT];
};

// Shares the numbers below `count` out among all threads of the grid.
#define FOR_EACH(index, count)                                                                     \
    for (u64 index = blockIdx.x * (u64)blockDim.x + threadIdx.x; index < (count);                  \
         index += gridDim.x * (u64)blockDim.x)

// Shares them out among the threads of a block.
#define FOR_EACH_IN_BLOCK(index, count)                                                            \
    for (u32 index = threadIdx.x; index < (count); index += blockDim.x)

DEVICE u32 lane() { return threadIdx.x % WARP_SIZE; }
