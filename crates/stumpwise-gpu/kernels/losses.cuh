// The steps of a loss whose derivatives are kept, and of gbm's line searches.

// The largest size of the threads' numbers, by its bits, which are in its order.
struct WarpLargestSize : WarpMaximum {
    DEVICE void add(f64 value) { key = max(key, (u64)__double_as_longlong(fabs(value))); }
};

// Calls `keep` with each of a row's outputs and its derivatives, and gives the row's loss.
template <class Keep> DEVICE f64 evaluate_row(const EvaluateLossArgs& args, u64 row, Keep keep) {
    const RowState& state = args.state;
    const u32 own_class = state.classes[row];
    const f64* scores = state.scores.range(row * state.outputs, state.outputs);
    if (args.loss != LossKind::LogLoss && args.loss != LossKind::Exponential) {
        const RowLoss own = loss_of_target(args.loss, state.targets[row], scores[0], args.parameter);
        keep(0, own.derivatives);
        return own.loss;
    }
    if (state.outputs == 1) {
        const f64 sign = own_class == 1 ? 1.0 : -1.0;
        const RowLoss own = loss_of_margin(args.loss, sign * scores[0]);
        keep(0, Derivatives{sign * own.derivatives.negative_gradient, own.derivatives.hessian});
        return own.loss;
    }
    f64 largest = scores[0], total = 0.0;
    for (u32 output = 1; output < state.outputs; output++) largest = fmax(largest, scores[output]);
    for (u32 output = 0; output < state.outputs; output++)
        total += exact_exp(scores[output] - largest);
    for (u32 output = 0; output < state.outputs; output++)
        keep(output, log_loss(exact_exp(scores[output] - largest) / total, output == own_class));
    return exact_ln(total) + (largest - scores[own_class]);
}

KERNEL evaluate_loss(EvaluateLossArgs args) {
    const RowState& state = args.state;
    BlockSums sums(args.sums);
    WarpLargestSize losses, gradients, hessians, residuals;
    u64 all = 0, in_bag = 0;
    FOR_EACH(row, state.classes.len) {
        const u32 own_class = state.classes[row];
        if (own_class == INACTIVE) continue;
        const f64 loss = evaluate_row(args, row, [&](u64 output, Derivatives derivatives) {
            const u64 at = output * state.classes.len + row;
            gradients.add(args.negative_gradients[at] = derivatives.negative_gradient);
            if (args.hessians.len) hessians.add(args.hessians[at] = derivatives.hessian);
        });
        losses.add(loss);
        if (state.targets.len) residuals.add(state.targets[row] - state.scores[row]);
        const f64 weight = args.class_factors[own_class] * sample_weight_of(state, row);
        const u64 term = round_to_integer(weight * (loss * args.loss_factor));
        all += term;
        in_bag += sample_count_of(state, row) ? term : 0;
    }
    losses.finish(args.sizes[0]);
    gradients.finish(args.sizes[1]);
    hessians.finish(args.sizes[2]);
    residuals.finish(args.sizes[3]);
    sums.add(0, all);
    sums.add(1, in_bag);
    sums.finish();
}

KERNEL sum_leaf_terms(SumLeafTermsArgs args) {
    const RowState& state = args.state;
    BlockSums sums(args.sums);
    FOR_EACH(row, state.nodes.len) {
        const u32 leaf = position_of(args.leaves, state.nodes[row]);
        if (leaf == NONE || !sample_count_of(state, row)) continue;
        f64 term;
        if (args.terms.len) {
            term = args.terms[row];
        } else {
            const f64 difference = state.targets[row] - state.scores[row] - args.centres[leaf];
            term = fmin(fmax(difference, -args.limit), args.limit);
        }
        const f64 weight = args.class_factors[state.classes[row]] * sample_weight_of(state, row);
        const f64 weighted = weight * (term * args.factor);
        sums.add(leaf, round_to_integer(weighted) - round_to_integer(-weighted));
    }
    sums.finish();
}

KERNEL add_to_one_score(AddToOneScoreArgs args) {
    const RowState& state = args.state;
    FOR_EACH(row, state.nodes.len) {
        const u32 leaf = position_of(args.leaves, state.nodes[row]);
        if (leaf != NONE) state.scores[row * state.outputs + args.output] += args.values[leaf];
    }
}

KERNEL add_row_scores(AddRowScoresArgs args) {
    FOR_EACH(at, args.values.len) args.scores[at] += args.values[at];
}
