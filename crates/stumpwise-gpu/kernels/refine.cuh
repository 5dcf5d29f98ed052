// Answers the bin queries that a node's histogram is too coarse for, from its rows.

// A record is the query's number with the row's class, then the row's value and contributions.
DEVICE void list_row(const RefineArgs& args, const RowQuery& query, u64 row, u32 feature) {
    const RowState& state = args.state;
    const u64 contributions = state.contributions.len ? state.width : 1, words = 2 + contributions;
    const u64 first = atomicAdd(&args.record_count[0], 1ull) * words;
    // The host sees from the count that there was too little room, and asks again.
    if (first + words > args.records.len) return;
    u64* record = args.records.range(first, words);
    record[0] = query.out << 16 | state.classes[row];
    record[1] = __double_as_longlong(value_of(args.table, row, feature));
    for (u64 channel = 0; channel < contributions; channel++) {
        record[2 + channel] =
            state.contributions.len
                ? state.contributions[row * state.width + channel] * sample_count_of(state, row)
                : quantize_weight(state.weights[row]);
    }
}

SCAN_KERNEL refine_from_rows(RefineArgs args) {
    scan_rows(
        args.table, args.state, args.nodes, args.filter,
        [&](u64 row, u32 node, u32 feature, u32 bin) {
            const u64 pair = feature * args.filter.nodes + node;
            const u32 first = args.query_starts[pair];
            u32 low = first, high = args.query_starts[pair + 1];
            while (low < high) {
                const u32 middle = low + (high - low) / 2;
                if (args.queries[middle].first <= bin) low = middle + 1;
                else high = middle;
            }
            // Queries overlap where missing values are tried on both sides.
            for (; low > first && bin <= args.queries[low - 1].furthest_last; low--) {
                const RowQuery query = args.queries[low - 1];
                if (bin > query.last) continue;
                if (query.shift == NONE) {
                    list_row(args, query, row, feature);
                    continue;
                }
                const u64 cell = cell_of(bin, query.shift) - cell_of(query.first, query.shift);
                add_row_to(args.state, row,
                           args.cells.range(query.out + cell * args.state.width, args.state.width));
            }
        });
}
