// Starts a fit, changes weights, samples rows, and reads what is known of them.

KERNEL assign_classes(StartFitArgs args) {
    FOR_EACH(row, args.state.classes.len) {
        const u32 label = row < args.labels.len ? args.labels[row] : 0;
        args.state.classes[row] = row < args.rows ? args.active_class_of[label] : INACTIVE;
    }
}

KERNEL hold_out_rows(StartFitArgs args) {
    FOR_EACH(at, args.held_out.len) args.state.classes[args.held_out[at]] = INACTIVE;
}

KERNEL start_rows(StartFitArgs args) {
    const RowState& state = args.state;
    BlockSums sums(args.root_counts);
    FOR_EACH(row, state.classes.len) {
        const u32 own_class = state.classes[row];
        const bool takes_part = own_class != INACTIVE;
        const f64 weight =
            takes_part ? fmax(sample_weight_of(state, row) * state.weight_unit, MIN_WEIGHT) : 0.0;
        state.weights[row] = weight;
        state.nodes[row] = takes_part ? 0 : NONE;
        if (!takes_part) continue;
        sums.add(own_class, 1);
        sums.add(state.active_classes + own_class, quantize_weight(weight));
    }
    sums.finish();
}

// Gives each row the weight `new_weight(row, class, old weight)`, and keeps the totals up to date.
// If the root's histogram is carried, it lists the rows that changed with what they lost.
template <class NewWeight>
DEVICE void change_weights(const WeightChanges& changes, NewWeight new_weight) {
    const RowState& state = changes.state;
    BlockSums totals(changes.totals);
    FOR_EACH_TILE(first, changes.table) {
        f64 before[ITEMS], after[ITEMS];
        ChosenRows rows;
        FOR_EACH_ITEM(item) {
            const u64 row = row_of(first, item);
            rows.entries[item] = {(u32)row, state.classes[row], 0};
            before[item] = state.weights[row];
            after[item] = new_weight(row, rows.entries[item].active_class, before[item]);
        }
        FOR_EACH_ITEM(item) {
            ListEntry& entry = rows.entries[item];
            if (after[item] != before[item]) {
                state.weights[entry.row] = fmax(after[item], MIN_WEIGHT);
                entry.weight = quantize_weight(before[item]) - quantize_weight(after[item]);
                totals.add(entry.active_class, -entry.weight);
            }
            rows.lists[item] = entry.weight ? 0 : NONE;
        }
        if (changes.lists.lengths.len) append_rows(changes.lists, rows);
    }
    totals.finish();
}

KERNEL multiply_weights(MultiplyWeightsArgs args) {
    const RowState& state = args.changes.state;
    change_weights(args.changes, [&](u64 row, u32 own_class, f64 weight) {
        const u64 leaf = position_of(args.leaves, state.nodes[row]);
        return weight *
               (leaf == NONE ? 1.0 : args.factors[leaf * state.active_classes + own_class]);
    });
}

KERNEL clip_weights(ClipWeightsArgs args) {
    change_weights(args.changes, [&](u64 row, u32 own_class, f64 weight) {
        if (own_class == INACTIVE) return weight;
        const f64 sample_weight = sample_weight_of(args.changes.state, row);
        return fmax(fmin(weight, sample_weight * args.high[own_class]),
                    sample_weight * args.low[own_class]);
    });
}

KERNEL sample_rows(SampleRowsArgs args) {
    const RowState& state = args.state;
    BlockSums sums(args.root_sums);
    FOR_EACH(row, state.classes.len) {
        const u32 own_class = state.classes[row];
        u32 count = 0;
        if (own_class != INACTIVE && !(state.weights[row] < args.min_weights[own_class])) {
            const u64 bits = mix(args.key, row);
            const f64 rate = args.rates[own_class];
            count =
                args.by_weight ? poisson(rate * state.weights[row], bits) : uniform(bits) < rate;
        }
        state.sample_counts[row] = count;
        if (count)
            for_each_contribution(state, row,
                                  [&](u32 channel, u64 more) { sums.add(channel, more); });
    }
    sums.finish();
}

KERNEL read_rows(ReadRowsArgs args) {
    FOR_EACH(at, args.values.len) {
        const u64 row = args.rows[at / args.per_row];
        args.values[at] = args.source.len ? args.source[row * args.per_row + at % args.per_row]
                                          : sample_count_of(args.state, row);
    }
}
