// The steps of the algorithms that work something out for every row in every round.

KERNEL add_scores(LeafValuesArgs args) {
    const RowState& state = args.state;
    WarpMaximum largest;
    FOR_EACH(row, state.nodes.len) {
        const u64 leaf = position_of(args.leaves, state.nodes[row]);
        if (leaf == NONE) continue;
        for (u64 output = 0; output < state.outputs; output++) {
            const f64 value = args.values[leaf * state.outputs + output];
            const bool subtracts = state.is_one_vs_rest && output == state.classes[row];
            const f64 score = state.scores[row * state.outputs + output] +=
                subtracts ? -value : value;
            if (state.is_one_vs_rest) largest.add(score);
            if (state.targets.len) largest.add(fabs(state.targets[row] - score));
        }
    }
    largest.finish(args.maximum[0]);
}

// Calls `write(row, class, contributions)` for each training row, and sums the root.
template <class Write>
DEVICE void write_contributions(const RowState& state, Slice<u64> root_sums, Write write) {
    BlockSums sums(root_sums);
    FOR_EACH(row, state.classes.len) {
        const u32 own_class = state.classes[row];
        if (own_class == INACTIVE) continue;
        u64* contributions = state.contributions.range(row * state.width, state.width);
        write(row, own_class, contributions);
        contributions[state.width - 1] = 1;
        for_each_contribution(state, row, [&](u32 channel, u64 more) { sums.add(channel, more); });
    }
    sums.finish();
}

DEVICE f64 gradient_weight(const GradientsArgs& args, u64 row, u32 own_class) {
    const f64 factor = args.class_factors[own_class];
    return args.uses_sample_weights ? sample_weight_of(args.state, row) * factor : factor;
}

// For channels of one output. A row's four contributions stay in registers, and are stored together.
KERNEL compute_gradients(GradientsArgs args) {
    const RowState& state = args.state;
    BlockSums sums(args.root_sums);
    u64 totals[4] = {};
    FOR_EACH(row, state.classes.len) {
        const u32 own_class = state.classes[row];
        const f64 score = state.scores[row * state.outputs];
        if (own_class == INACTIVE) continue;
        Derivatives derivatives;
        switch (args.loss) {
        case LossKind::LogLoss:
            derivatives = log_loss(1.0 / (1.0 + exact_exp(-score)), own_class == 1);
            break;
        case LossKind::SquaredError:
            derivatives = squared_error(state.targets[row] - score, args.scale);
            break;
        case LossKind::Huber: derivatives = huber(state.targets[row] - score, args.scale); break;
        default:
            derivatives = {args.negative_gradients[row] * args.gradient_factor,
                           args.hessians.len ? args.hessians[row] * args.hessian_factor : 1.0};
            break;
        }
        Packed<u64, 4> contributions = {{0, 0, 0, 1}};
        quantize_derivatives(gradient_weight(args, row, own_class), derivatives, contributions.at);
        *(Packed<u64, 4>*)state.contributions.range(4 * row, 4) = contributions;
        UNROLLED
        for (u32 channel = 0; channel < 4; channel++) totals[channel] += contributions.at[channel];
    }
    UNROLLED
    for (u32 channel = 0; channel < 4; channel++) sums.add(channel, totals[channel]);
    sums.finish();
}

// For a score for each class: log loss on their softmax, or given derivatives.
KERNEL compute_class_gradients(GradientsArgs args) {
    const u64 outputs = args.state.outputs;
    write_contributions(
        args.state, args.root_sums, [&](u64 row, u32 own_class, u64* contributions) {
            const f64* scores = args.state.scores.range(row * outputs, outputs);
            f64 largest = scores[0], total = 0.0;
            for (u64 output = 1; output < outputs; output++)
                largest = fmax(largest, scores[output]);
            for (u64 output = 0; output < outputs; output++)
                total += exact_exp(scores[output] - largest);
            for (u64 output = 0, at = row * outputs; output < outputs; output++, at++) {
                const Derivatives derivatives =
                    args.loss == LossKind::Given
                        ? Derivatives{args.negative_gradients[at], args.hessians[at]}
                        : log_loss(exact_exp(scores[output] - largest) / total,
                                   output == own_class);
                quantize_derivatives(gradient_weight(args, row, own_class), derivatives,
                                     contributions + 3 * output);
            }
        });
}

KERNEL compute_one_vs_rest_weights(OneVsRestArgs args) {
    const RowState& state = args.state;
    write_contributions(state, args.root_sums, [&](u64 row, u32 own_class, u64* contributions) {
        const f64 weight = sample_weight_of(state, row) * args.class_factors[own_class];
        f64* scores = state.scores.range(row * state.outputs, state.outputs);
        f64 total = 0.0;
        for (u64 output = 0; output < state.outputs; output++) {
            scores[output] = fmax(fmin(scores[output], args.max_score), args.min_score);
            const f64 factor = exact_exp(scores[output] - args.offset);
            const bool is_own = output == own_class;
            contributions[2 * output + is_own] = quantize_weight(weight * factor);
            contributions[2 * output + !is_own] = 0;
            total += factor;
        }
        state.weights[row] = weight * total / state.outputs;
    });
}

// Few rows are a bucket's extreme so far, so a look spares most of them the atomic.
DEVICE void raise_key(u64& largest, f64 value) {
    if (key_of(value) > largest) atomicMax(&largest, key_of(value));
}

KERNEL bucket_residuals(BucketResidualsArgs args) {
    const RowState& state = args.state;
    BlockSums covers(args.covers);
    FOR_EACH(row, state.nodes.len) {
        const u32 node = position_of(args.nodes, state.nodes[row]);
        if (node == NONE || (args.only_sampled && !sample_count_of(state, row))) continue;
        const BucketRange range = args.ranges[node];
        const f64 difference = state.targets[row] - state.scores[row];
        const f64 residual = args.is_absolute ? fabs(difference) : difference + 0.0;
        if (!(range.low <= residual && residual <= range.high)) continue;
        const u64 bucket =
            range.first_bucket + bucket_at((residual - range.low) * range.scale, range.buckets);
        covers.add(bucket, quantize_weight(sample_weight_of(state, row) * state.weight_unit));
        raise_key(args.extremes[2 * bucket], residual);
        raise_key(args.extremes[2 * bucket + 1], -residual);
    }
    covers.finish();
}

KERNEL max_abs_error(LeafValuesArgs args) {
    const RowState& state = args.state;
    WarpMaximum largest;
    FOR_EACH(row, state.nodes.len) {
        const u32 leaf = position_of(args.leaves, state.nodes[row]);
        if (leaf != NONE)
            largest.add(state.scores[row] = fabs(state.targets[row] - args.values[leaf]));
    }
    largest.finish(args.maximum[0]);
}

KERNEL sum_r2_loss(SumR2LossArgs args) {
    const RowState& state = args.state;
    BlockSums sums(args.sums);
    u64 weighted_loss = 0;
    FOR_EACH(row, state.nodes.len) {
        const u64 leaf = position_of(args.leaves, state.nodes[row]);
        if (leaf == NONE) continue;
        const f64 relative_error = state.scores[row] / args.max_error;
        state.scores[row] = r2_loss(args.loss, relative_error);
        weighted_loss += round_to_integer(state.weights[row] * state.scores[row]);
        const u64 squared = round_to_integer(relative_error * relative_error * state.weight_unit);
        sums.add(1 + leaf, squared * sample_count_of(state, row));
    }
    sums.add(0, weighted_loss);
    sums.finish();
}

KERNEL update_r2_weights(UpdateR2WeightsArgs args) {
    const RowState& state = args.state;
    BlockSums totals(args.totals);
    FOR_EACH(row, state.classes.len) {
        if (state.classes[row] == INACTIVE) continue;
        const f64 factor = exact_exp(args.vote * (state.scores[row] - 1.0));
        state.weights[row] = fmax(state.weights[row] * factor, MIN_WEIGHT);
        totals.add(state.classes[row], quantize_weight(state.weights[row]));
    }
    totals.finish();
}
