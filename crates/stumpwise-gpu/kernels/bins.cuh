// Puts values in their bins, and copies values to the host.

// A block takes a tile of one feature, whose edges then stay in its cache. Neighbouring blocks
// take the same rows, so a row-major table is still read only once.
KERNEL bin_values(BinValuesArgs args) {
    const BinnedTable& table = args.table;
    const u64 feature = blockIdx.x % table.features;
    const u64 tile = args.first_row + blockIdx.x / table.features * ROW_PADDING;
    const u32 edge_count = table.columns[feature].edge_count;
    const f64* edges = table.edges.range(table.columns[feature].first_edge, edge_count);
    FOR_EACH_IN_BLOCK(offset, ROW_PADDING) {
        const u64 row = tile + offset;
        const bool is_padding = row >= table.rows;
        const f64 value = is_padding ? 0.0 : value_of(table, row, feature);
        u32 edges_below = 0;
        for (u32 left = edge_count; left > 0;) {
            const u32 half = left / 2;
            const bool is_above = edges[edges_below + half] < value;
            edges_below += is_above ? half + 1 : 0;
            left = is_above ? left - half - 1 : half;
        }
        const u32 bin = value != value ? 0 : edges_below + 1;
        table.bins_by_feature[feature * table.padded_rows + row] = bin;
        // Rows of one value would otherwise queue at one counter.
        const u32 alike = __match_any_sync(ALL_LANES, is_padding ? NONE : bin);
        if (is_padding) continue;
        const u64 at = first_bin_of(table, feature) + bin;
        if (lane() == __ffs(alike) - 1) atomicAdd(&args.rows_in_bin[at], __popc(alike));
        if (args.is_mixed.len == 0) continue;
        const bool differs = bin == 0 || edges_below == edge_count || edges[edges_below] != value;
        if (differs && !args.is_mixed[at]) atomicOr(&args.is_mixed[at], 1u);
    }
}

// Copies the bins from feature order to row order, eight features for each thread.
KERNEL transpose_bins(BinnedTable table) {
    const u64 per_row = table.padded_features / 8;
    FOR_EACH(at, table.rows * per_row) {
        const u64 row = at / per_row, first = at % per_row * 8;
        Packed<u16, 8> bins;
        UNROLLED
        for (u64 next = 0; next < 8; next++) {
            const u64 feature = first + next;
            bins.at[next] = feature < table.features
                                ? table.bins_by_feature[feature * table.padded_rows + row]
                                : 0;
        }
        *(Packed<u16, 8>*)table.bins_by_row.range(8 * at, 8) = bins;
    }
}

KERNEL fetch_values(FetchValuesArgs args) {
    FOR_EACH(at, args.values.len) {
        args.values[at] = value_of(args.table, args.rows[at % args.rows.len], at / args.rows.len);
    }
}
