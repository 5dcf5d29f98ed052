// Sums and maxima across threads.

// Shared memory adds 32 bits natively but 64 only by retrying, so a sum is kept as two halves.
// This is what goes to the high half, given what the low half held before `more` was added to it.
DEVICE u32 high_part(u64 more, u32 low_before) {
    return (u32)(more >> 32) + (low_before + (u32)more < low_before);
}

// Sums that every thread adds to. They are first gathered in shared memory, where a few get several
// copies so that the lanes of a warp do not queue. Every thread of the block must make one, and
// call `finish`.
struct BlockSums {
    static constexpr u32 MAX_SUMS = 2048;
    // More copies than fill this would take longer to clear than they save.
    static constexpr u32 ROOM_FOR_COPIES = 1024;

    Slice<u64> out;
    // 0 if there are too many sums, which then go straight to `out`.
    u32 copies;
    u32* low;

    DEVICE BlockSums(Slice<u64> out) : out(out), copies(out.len <= MAX_SUMS ? WARP_SIZE : 0) {
        __shared__ u32 halves[2 * MAX_SUMS];
        low = halves;
        while (copies > 1 && copies * out.len > ROOM_FOR_COPIES) copies /= 2;
        FOR_EACH_IN_BLOCK(at, copies * out.len) low[at] = low[MAX_SUMS + at] = 0;
        __syncthreads();
    }

    DEVICE void add(u64 sum, u64 more) {
        u64* total = &out[sum];
        if (copies == 0) {
            atomicAdd(total, more);
            return;
        }
        u32* own = low + (u32)sum * copies + (threadIdx.x & (copies - 1));
        if (const u32 high = high_part(more, atomicAdd(own, (u32)more)))
            atomicAdd(own + MAX_SUMS, high);
    }

    DEVICE void finish() {
        __syncthreads();
        FOR_EACH_IN_BLOCK(sum, copies ? out.len : 0) {
            u64 total = 0;
            for (u32 copy = 0; copy < copies; copy++) {
                // Neighbouring threads begin at different copies, and so in different banks.
                const u32 at = sum * copies + ((copy + sum) & (copies - 1));
                total += (u64)low[MAX_SUMS + at] << 32 | low[at];
            }
            if (total) atomicAdd(&out[sum], total);
        }
    }
};

// An integer that orders as the number does, for `atomicMax`. No number has the key 0.
DEVICE u64 key_of(f64 value) {
    const u64 bits = __double_as_longlong(value);
    return bits >> 63 ? ~bits : bits | 1ull << 63;
}

DEVICE f64 value_of_key(u64 key) {
    return __longlong_as_double(key >> 63 ? key ^ 1ull << 63 : ~key);
}

// The key of the largest of the threads' numbers. Every thread of a warp must call `finish`.
struct WarpMaximum {
    u64 key = 0;

    DEVICE void add(f64 value) { key = max(key, key_of(value)); }

    DEVICE void finish(u64& out) {
        for (u32 step = WARP_SIZE / 2; step > 0; step /= 2) {
            key = max(key, __shfl_sync(ALL_LANES, key, lane() ^ step));
        }
        if (lane() == 0 && key) atomicMax(&out, key);
    }
};

// Calls `visit` with each position below `count` and the sum of `read` up to and including it.
// Each lane of the warp takes a run of positions.
template <class Read, class Visit> DEVICE void warp_prefix_sums(u32 count, Read read, Visit visit) {
    const u32 per_lane = (count + WARP_SIZE - 1) / WARP_SIZE;
    const u32 first = lane() * per_lane, end = min(first + per_lane, count);
    u64 own = 0;
    for (u32 at = first; at < end; at++) own += read(at);
    u64 sum = own;
    for (u32 step = 1; step < WARP_SIZE; step *= 2) {
        const u64 below = __shfl_sync(ALL_LANES, sum, (lane() - step) % WARP_SIZE);
        if (lane() >= step) sum += below;
    }
    sum -= own;
    for (u32 at = first; at < end; at++) visit(at, sum += read(at));
}
