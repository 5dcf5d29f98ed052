// What every kernel knows of the rows, and ways to add up across threads.
//
// The kernels bin, route, reweight, sum and list rows, and decide nothing. Every argument and
// every field of a structure is 8 bytes wide, so the host passes them as lists of words.

typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

#define KERNEL extern "C" __global__ void
#define DEVICE __device__ __forceinline__

constexpr u32 WARP = 0xffffffff;
constexpr u16 NO_GROUP = 0xffff;
constexpr u64 NONE = ~0ull;

struct Column {
    const char* first;
    i64 stride;
    u64 is_double;
    // Its codes' place among those of all features, and its edges.
    u64 first_code;
    const double* edges;
    u64 edge_count;
};

// `Shard::words` in state.rs writes this.
struct Shard {
    u64 rows;
    u64 features;
    const Column* columns;
    // Each row's position in the columns, or null if that is its number.
    const u32* positions;
    u16* codes;
    u64 code_stride;
    // For each feature, all rows by ascending code.
    u32* order;
    const u32* classes;
    const double* targets;
    const double* originals;
    u16* groups;
    double* weights;
    double* scores;
    // Null if a row adds only its weight, to the channel of its group.
    u64* amounts;
    // Null if every row counts once.
    u32* times;
    u32* nodes;
    u64 group_count;
    u64 width;
    u64 outputs;
    double unit;
};

// A word for each node of the tree, or NONE.
struct NodeTable {
    const u64* words;
    // 0 if the only word is the root's, which holds every training row.
    u64 nodes;
};

#define FOR_EACH(index, count)                                               \
    for (u64 index = blockIdx.x * (u64)blockDim.x + threadIdx.x; index < (count); \
         index += gridDim.x * (u64)blockDim.x)

DEVICE u64 look_up(const Shard& s, const NodeTable& table, u64 row) {
    if (s.groups[row] == NO_GROUP) return NONE;
    if (table.nodes == 0) return table.words[0];
    u32 node = s.nodes[row];
    return node < table.nodes ? table.words[node] : NONE;
}

DEVICE double value_of(const Shard& s, const Column& column, u64 row) {
    const char* at = column.first + (i64)(s.positions ? s.positions[row] : row) * column.stride;
    return column.is_double ? *(const double*)at : (double)*(const float*)at;
}

DEVICE double original_of(const Shard& s, u64 row) { return s.originals ? s.originals[row] : 1.0; }

DEVICE u32 times_of(const Shard& s, u64 row) { return s.times ? s.times[row] : 1; }

DEVICE u32 cell_of(u32 code, u32 shift) { return (code + (1u << shift) - 1) >> shift; }

// Shared memory adds 32 bits natively but 64 only by retrying, so the carry is passed by hand.
DEVICE void add_halves(u32* low, u32* high, u64 amount) {
    u32 before = atomicAdd(low, (u32)amount);
    u32 upper = (u32)(amount >> 32) + (before + (u32)amount < before);
    if (upper) atomicAdd(high, upper);
}

// Sums that all threads add to. A few are first gathered in shared memory, a copy for each lane.
// Every thread of the block must make one and call `finish`.
struct Sums {
    static constexpr u32 SHARED = 64;
    u64* out;
    u32 count;
    u32* halves;

    DEVICE Sums(u64* out, u64 count) : out(out), count(count <= SHARED ? count : 0) {
        __shared__ u32 space[2 * SHARED * 32];
        halves = space;
        for (u32 at = threadIdx.x; at < 64 * this->count; at += blockDim.x) halves[at] = 0;
        __syncthreads();
    }

    DEVICE void add(u64 slot, u64 amount) {
        if (count == 0) {
            atomicAdd(out + slot, amount);
            return;
        }
        u32* low = halves + 64 * slot + threadIdx.x % 32;
        add_halves(low, low + 32, amount);
    }

    DEVICE void finish() {
        __syncthreads();
        for (u32 slot = threadIdx.x / 32; slot < count; slot += blockDim.x / 32) {
            u32* low = halves + 64 * slot + threadIdx.x % 32;
            u64 sum = (u64)low[32] << 32 | *low;
            for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(WARP, sum, step);
            if (threadIdx.x % 32 == 0 && sum) atomicAdd(out + slot, sum);
        }
    }
};

// The largest number of all threads, as an integer that orders as it does. 0 means none.
struct Largest {
    u64 key = 0;

    DEVICE void add(double value) {
        u64 bits = __double_as_longlong(value);
        key = max(key, bits >> 63 ? ~bits : bits | 1ull << 63);
    }

    DEVICE void finish(u64* out) {
        for (int step = 16; step > 0; step /= 2) key = max(key, __shfl_down_sync(WARP, key, step));
        if (threadIdx.x % 32 == 0 && key) atomicMax(out, key);
    }
};
