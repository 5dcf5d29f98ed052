// Reads what is known of a row.
//
// Arrays with an entry for each row are padded to whole tiles with rows that take no part, so a
// kernel that goes tile by tile needs no check for the end.

// A thread takes this many rows of a tile, and asks for all their data before it uses any.
constexpr u32 ITEMS = 4;

// Shares tiles out among the blocks. The thread's rows are `row_of(first, item)`.
#define FOR_EACH_TILE(first, table)                                                                \
    for (u64 first = blockIdx.x * (u64)(THREADS * ITEMS); first < (table).padded_rows;             \
         first += gridDim.x * (u64)(THREADS * ITEMS))

#define FOR_EACH_ITEM(item)                                                                        \
    UNROLLED                                                                                       \
    for (u32 item = 0; item < ITEMS; item++)

DEVICE u64 row_of(u64 first, u32 item) { return first + item * THREADS + threadIdx.x; }

// A node's position in the step's list of nodes, or NONE.
DEVICE u32 position_of(const NodeIndex& index, u32 node) {
    return index.positions[min(node & index.mask, (u32)index.positions.len - 1)];
}

DEVICE f64 value_of(const BinnedTable& table, u64 row, u64 feature) {
    const DeviceColumn& column = table.columns[feature];
    const i64 position = table.positions.len ? table.positions[row] : row;
    const u64 address = column.address + position * column.stride;
    return column.is_double ? *(const f64*)address : (f64)(*(const float*)address);
}

// Where a feature's bin 0 is, in a list with an entry for each feature and bin.
DEVICE u64 first_bin_of(const BinnedTable& table, u64 feature) {
    return table.columns[feature].first_edge + 2 * feature;
}

DEVICE u32 cell_of(u32 bin, u32 shift) { return (bin + (1u << shift) - 1) >> shift; }

DEVICE f64 sample_weight_of(const RowState& state, u64 row) {
    return state.sample_weights.len ? state.sample_weights[row] : 1.0;
}

DEVICE u32 sample_count_of(const RowState& state, u64 row) {
    return state.sample_counts.len ? state.sample_counts[row] : 1;
}

// Calls `add` with each channel that a sampled row adds to, and its contribution.
template <class Add> DEVICE void for_each_contribution(const RowState& state, u64 row, Add add) {
    if (state.contributions.len == 0) {
        add(state.classes[row], quantize_weight(state.weights[row]));
        if (state.width > state.active_classes) add(state.active_classes, 1);
        return;
    }
    const u64 count = sample_count_of(state, row);
    for (u32 channel = 0; channel < state.width; channel++) {
        const u64 contribution = state.contributions[row * state.width + channel];
        if (contribution) add(channel, contribution * count);
    }
}

// Adds a sampled row to a cell in global memory.
DEVICE void add_row_to(const RowState& state, u64 row, u64* cell) {
    for_each_contribution(state, row,
                          [&](u32 channel, u64 more) { atomicAdd(cell + channel, more); });
}
