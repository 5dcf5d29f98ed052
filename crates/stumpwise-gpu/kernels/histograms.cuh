// Adds rows to histograms, and merges cells.

// Where a feature's cells lie at one resolution: the position of its cell 0, stored or not.
struct Place {
    i64 origin;
    u64 shift;
};

DEVICE i64 cell_at(const Shard& s, const Place& place, u64 row, u64 feature) {
    return place.origin + cell_of(s.codes[row * s.code_stride + feature], place.shift);
}

// A row to add. For a row that has amounts of its own, `amount` is its number of draws.
struct alignas(16) Listed {
    u32 row;
    u32 group;
    u64 amount;
};

constexpr u32 LIST_ITEMS = 8;

// Appends the rows for which `choose` says so. A block claims room for all of its rows at once,
// since claims queue at the one counter.
template <class Choose> DEVICE void list_rows(const Shard& s, Listed* list, u64* count, Choose choose) {
    __shared__ u32 in_block;
    __shared__ u64 block_start;
    u32 lanes_before = (1u << threadIdx.x % 32) - 1;
    u64 tile = blockDim.x * LIST_ITEMS;
    for (u64 first = blockIdx.x * tile; first < s.rows; first += gridDim.x * tile) {
        if (threadIdx.x == 0) in_block = 0;
        Listed found[LIST_ITEMS];
        u32 chosen[LIST_ITEMS], in_warp = 0;
#pragma unroll
        for (u32 item = 0; item < LIST_ITEMS; item++) {
            u64 row = first + item * blockDim.x + threadIdx.x;
            chosen[item] = row < s.rows && choose(row, found[item]);
        }
#pragma unroll
        for (u32 item = 0; item < LIST_ITEMS; item++) {
            chosen[item] = __ballot_sync(WARP, chosen[item]);
            in_warp += __popc(chosen[item]);
        }
        __syncthreads();
        u32 next = threadIdx.x % 32 == 0 ? atomicAdd(&in_block, in_warp) : 0;
        next = __shfl_sync(WARP, next, 0);
        __syncthreads();
        if (threadIdx.x == 0) block_start = atomicAdd(count, (u64)in_block);
        __syncthreads();
#pragma unroll
        for (u32 item = 0; item < LIST_ITEMS; item++) {
            if (chosen[item] >> threadIdx.x % 32 & 1) {
                list[block_start + next + __popc(chosen[item] & lanes_before)] = found[item];
            }
            next += __popc(chosen[item]);
        }
    }
}

KERNEL list_node(Shard s, u64 node, Listed* list, u64* count) {
    list_rows(s, list, count, [&](u64 row, Listed& found) {
        if (node == 0 ? s.groups[row] == NO_GROUP : s.nodes[row] != node) return false;
        u32 times = times_of(s, row);
        found = {(u32)row, s.groups[row], s.amounts ? times : image(s.weights[row])};
        return times > 0;
    });
}

// Neighbouring features whose cells one block sums.
struct Slab {
    u64 first_feature;
    u64 features;
    // Its sums' place in the histogram, and their number: 0 if they do not fit shared memory.
    u64 first_sum;
    u64 sums;
};

constexpr u32 ADD_ITEMS = 8;

// A thread keeps to one feature, and neighbouring threads read one row's codes together.
// `counts_rows` is false for rows that the histogram has counted already.
extern "C" __global__ void __launch_bounds__(1024) add_listed(
    Shard s, const Listed* list, const u64* count, const Slab* slabs, const Place* places,
    u64* histogram, u64 counts_rows) {
    extern __shared__ u32 halves[];
    const Slab slab = slabs[blockIdx.x];
    const u32 sums = slab.sums, width = s.width, listed = *count;
    for (u32 at = threadIdx.x; at < 2 * sums; at += blockDim.x) halves[at] = 0;
    __syncthreads();
    const u32 side_by_side = blockDim.x / (u32)slab.features, lane = threadIdx.x / (u32)slab.features;
    const u64 feature = slab.first_feature + threadIdx.x % (u32)slab.features;
    const u32 shift = places[feature].shift, origin = places[feature].origin * width - slab.first_sum;
    auto add = [&](u32 at, u64 amount) {
        if (sums) add_halves(halves + at, halves + sums + at, amount);
        else atomicAdd(histogram + slab.first_sum + at, amount);
    };
    const u64 tile = side_by_side * ADD_ITEMS;
    for (u64 first = blockIdx.y * tile + lane; lane < side_by_side && first < listed; first += gridDim.y * tile) {
        Listed rows[ADD_ITEMS];
        u32 codes[ADD_ITEMS];
#pragma unroll
        for (u32 item = 0; item < ADD_ITEMS; item++) rows[item] = list[min(first + item * side_by_side, listed - 1ull)];
#pragma unroll
        for (u32 item = 0; item < ADD_ITEMS; item++) codes[item] = s.codes[rows[item].row * s.code_stride + feature];
#pragma unroll
        for (u32 item = 0; item < ADD_ITEMS; item++) {
            if (first + item * side_by_side >= listed) break;
            u32 cell = origin + cell_of(codes[item], shift) * width;
            if (!s.amounts) {
                add(cell + rows[item].group, rows[item].amount);
                if (counts_rows) add(cell + width - 1, 1);
                continue;
            }
#pragma unroll 1
            for (u32 channel = 0; channel < width; channel++) {
                u64 amount = s.amounts[(u64)rows[item].row * width + channel];
                if (amount) add(cell + channel, amount * rows[item].amount);
            }
        }
    }
    __syncthreads();
    for (u32 at = threadIdx.x; at < sums; at += blockDim.x) {
        u64 sum = (u64)halves[sums + at] << 32 | halves[at];
        if (sum) atomicAdd(histogram + slab.first_sum + at, sum);
    }
}

// Calls `visit` with each drawn row whose node is in the table, its word, and a lane. The 32
// lanes of a warp visit a row together.
template <class Visit> DEVICE void each_row_by_warp(const Shard& s, const NodeTable& table, Visit visit) {
    FOR_EACH(row, (s.rows + 31) / 32 * 32) {
        u64 word = row < s.rows ? look_up(s, table, row) : NONE;
        u32 waiting = __ballot_sync(WARP, word != NONE && times_of(s, row) > 0);
        for (; waiting; waiting &= waiting - 1) {
            u32 owner = __ffs(waiting) - 1;
            visit(row / 32 * 32 + owner, __shfl_sync(WARP, word, owner), threadIdx.x % 32);
        }
    }
}

struct SmallNode {
    u64* histogram;
    const Place* places;
};

// Sums any number of small nodes in one pass.
KERNEL add_small_nodes(Shard s, NodeTable table, const SmallNode* nodes) {
    each_row_by_warp(s, table, [&](u64 row, u64 word, u32 lane) {
        const SmallNode node = nodes[word];
        for (u64 feature = lane; feature < s.features; feature += 32) {
            u64* cell = node.histogram + cell_at(s, node.places[feature], row, feature) * s.width;
            each_amount(s, row, [&](u64 channel, u64 amount) { atomicAdd(cell + channel, amount); });
        }
    });
}

// Cells `first..end` of one feature, which begin at `fine`, are summed in the runs that
// `cell_of` gives them at `shift`. The result, less the cells at `minus` if any, goes to `out`.
struct Merge {
    const u64* fine;
    u64 first;
    u64 end;
    u64 shift;
    const u64* minus;
    u64* out;
};

// Without the bound, a driver may give it too many registers for 1024 threads.
KERNEL __launch_bounds__(1024) merge_cells(Shard s, const Merge* merges) {
    const Merge merge = merges[blockIdx.x];
    const u32 width = s.width, shift = merge.shift, first_cell = cell_of(merge.first, shift);
    const u32 sums = (cell_of(merge.end - 1, shift) + 1 - first_cell) * width;
    for (u32 at = threadIdx.x; at < sums; at += blockDim.x) {
        int last = (first_cell + at / width) << shift;
        int from = max(last + 1 - (1 << shift), (int)merge.first), to = min(last + 1, (int)merge.end);
        u64 sum = merge.minus ? -merge.minus[at] : 0;
        for (int cell = from; cell < to; cell++) sum += merge.fine[(cell - merge.first) * width + at % width];
        merge.out[at] = sum;
    }
}
