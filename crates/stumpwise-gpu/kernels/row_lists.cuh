// Partitions rows into lists, one for each node whose histogram is to be summed.

// With more lists than this, each row claims its place in global memory by itself.
constexpr u32 MAX_LISTS_IN_SHARED = 1024;

// A thread's rows of a tile, and the list that each goes to, or NONE.
struct ChosenRows {
    u32 lists[ITEMS];
    ListEntry entries[ITEMS];
};

// The row's place among those that the block adds to its list. Every lane must call this.
DEVICE u32 claim_in_block(u32* counts, u32 list, bool is_only_list) {
    if (!is_only_list) return list == NONE ? 0 : atomicAdd(counts + list, 1);
    const u32 chosen = __ballot_sync(ALL_LANES, list != NONE);
    const u32 first = lane() == 0 ? atomicAdd(counts, __popc(chosen)) : 0;
    return __shfl_sync(ALL_LANES, first, 0) + __popc(chosen & ((1u << lane()) - 1));
}

// Appends a tile's rows to their lists. A block claims room for all its rows of a list at once,
// since claims queue at the list's one counter. Every thread of the block must call this.
DEVICE void append_rows(const RowLists& lists, const ChosenRows& rows) {
    __shared__ u32 counts[MAX_LISTS_IN_SHARED];
    const u32 in_shared = lists.lengths.len <= MAX_LISTS_IN_SHARED ? lists.lengths.len : 0;
    u32 places[ITEMS];
    FOR_EACH_IN_BLOCK(list, in_shared) counts[list] = 0;
    __syncthreads();
    FOR_EACH_ITEM(item) {
        const u32 list = rows.lists[item];
        if (in_shared) places[item] = claim_in_block(counts, list, in_shared == 1);
        else if (list != NONE) places[item] = atomicAdd(&lists.lengths[list], 1);
    }
    __syncthreads();
    FOR_EACH_IN_BLOCK(list, in_shared) {
        if (counts[list]) counts[list] = atomicAdd(&lists.lengths[list], counts[list]);
    }
    __syncthreads();
    FOR_EACH_ITEM(item) {
        const u32 list = rows.lists[item];
        if (list == NONE) continue;
        const u32 place = places[item] + (in_shared ? counts[list] : 0);
        lists.entries[lists.starts[list] + place] = rows.entries[item];
    }
    __syncthreads();
}

KERNEL list_node_rows(ListNodeRowsArgs args) {
    const RowState& state = args.state;
    FOR_EACH_TILE(first, args.table) {
        ChosenRows rows;
        FOR_EACH_ITEM(item) {
            const u64 row = row_of(first, item);
            const u32 count = sample_count_of(state, row);
            const u32 list = position_of(args.nodes, state.nodes[row]);
            const u64 weight =
                state.contributions.len ? count : quantize_weight(state.weights[row]);
            rows.lists[item] = count ? list : NONE;
            rows.entries[item] = {(u32)row, state.classes[row], weight};
        }
        append_rows(args.lists, rows);
    }
}
