// Sends rows to the children of their nodes, and sums the leaves.

// The bin nearly always decides. Only a row in the threshold's own bin needs its value.
DEVICE bool goes_left(const PartitionArgs& args, const SplitTest& test, u64 row, u32 bin) {
    if (bin == 0) return test.missing_left;
    if (test.first_category_word != NONE) {
        const u32 category = bin - 1;
        return args.category_words[test.first_category_word + category / 32] >> category % 32 & 1;
    }
    if (bin != test.threshold_bin) return bin < test.threshold_bin;
    return value_of(args.table, row, test.feature) <= test.threshold;
}

KERNEL partition_rows(PartitionArgs args) {
    const RowState& state = args.state;
    BlockSums sums(args.left_counts);
    FOR_EACH_TILE(first, args.table) {
        u32 nodes[ITEMS], classes[ITEMS], bins[ITEMS];
        FOR_EACH_ITEM(item) {
            nodes[item] = position_of(args.nodes, state.nodes[row_of(first, item)]);
            classes[item] = state.classes[row_of(first, item)];
        }
        FOR_EACH_ITEM(item) {
            // A row that stays where it is reads the first test's bin, which saves a branch.
            const u64 feature = args.tests[nodes[item] == NONE ? 0 : nodes[item]].feature;
            bins[item] =
                args.table.bins_by_feature[feature * args.table.padded_rows + row_of(first, item)];
        }
        FOR_EACH_ITEM(item) {
            if (nodes[item] == NONE) continue;
            const u64 row = row_of(first, item);
            const SplitTest test = args.tests[nodes[item]];
            const bool is_left = goes_left(args, test, row, bins[item]);
            state.nodes[row] = test.left + !is_left;
            if (!is_left) continue;
            const u64 first_sum = (u64)nodes[item] * (state.active_classes + 1);
            sums.add(first_sum + classes[item], 1);
            if (state.sample_weights.len == 0) continue;
            const u64 cover = quantize_weight(state.sample_weights[row] * state.weight_unit);
            sums.add(first_sum + state.active_classes, cover);
        }
    }
    sums.finish();
}

KERNEL sum_leaves(SumLeavesArgs args) {
    const RowState& state = args.state;
    BlockSums sums(args.sums);
    FOR_EACH(row, state.nodes.len) {
        const u64 leaf = position_of(args.leaves, state.nodes[row]);
        if (leaf == NONE) continue;
        if (state.contributions.len == 0) {
            sums.add(leaf * args.channels + state.classes[row],
                     quantize_weight(state.weights[row]));
            continue;
        }
        for (u64 channel = 0; channel < args.channels; channel++) {
            sums.add(leaf * args.channels + channel,
                     state.contributions[row * state.width + channel]);
        }
    }
    sums.finish();
}
