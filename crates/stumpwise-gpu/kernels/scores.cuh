// The steps of the algorithms that work out something for every row in every round.

KERNEL shift(Shard s, NodeTable leaves, const double* values, u64 is_signed, u64* out) {
    Largest largest;
    FOR_EACH(row, s.rows) {
        u64 leaf = look_up(s, leaves, row);
        if (leaf == NONE) continue;
        for (u64 output = 0; output < s.outputs; output++) {
            double value = values[leaf * s.outputs + output];
            double score = s.scores[row * s.outputs + output] += is_signed && output == s.groups[row] ? -value : value;
            if (is_signed) largest.add(score);
            if (s.targets) largest.add(fabs(s.targets[row] - score));
        }
    }
    largest.finish(out);
}

enum Kind : u64 { ONE_VS_REST, LOGISTIC, SOFTMAX, RESIDUAL, RESAMPLED, GIVEN };

// A `Formula` of the core, with the fields of all its variants.
struct Formula {
    Kind kind;
    double low;
    double high;
    double top;
    double delta;
    double scale;
    const double* directions;
    const double* hessians;
};

DEVICE void one_vs_rest(const Shard& s, const Formula& formula, u64 row, double weight, u64* amounts) {
    double* scores = s.scores + row * s.outputs;
    double total = 0.0;
    for (u64 output = 0; output < s.outputs; output++) {
        scores[output] = fmax(fmin(scores[output], formula.high), formula.low);
        double factor = exact_exp(scores[output] - formula.top);
        bool is_own = output == s.groups[row];
        amounts[2 * output + is_own] = image(weight * factor);
        amounts[2 * output + !is_own] = 0;
        total += factor;
    }
    s.weights[row] = weight * total / s.outputs;
}

DEVICE void softmax(const Shard& s, u64 row, double weight, u64* amounts) {
    const double* scores = s.scores + row * s.outputs;
    double top = scores[0], total = 0.0;
    for (u64 output = 1; output < s.outputs; output++) top = fmax(top, scores[output]);
    for (u64 output = 0; output < s.outputs; output++) total += exact_exp(scores[output] - top);
    for (u64 output = 0; output < s.outputs; output++) {
        log_loss(weight, exact_exp(scores[output] - top) / total, output == s.groups[row], amounts + 3 * output);
    }
}

// `out` gets the root's channels.
KERNEL load(Shard s, Formula formula, const double* factors, u64* out) {
    Sums sums(out, s.width);
    FOR_EACH(row, s.rows) {
        u16 group = s.groups[row];
        if (group == NO_GROUP) continue;
        double weight = formula.kind == RESAMPLED ? factors[group] : original_of(s, row) * factors[group];
        u64* amounts = s.amounts + row * s.width;
        switch (formula.kind) {
        case ONE_VS_REST: one_vs_rest(s, formula, row, weight, amounts); break;
        case LOGISTIC: log_loss(weight, 1.0 / (1.0 + exact_exp(-s.scores[row])), group == 1, amounts); break;
        case SOFTMAX: softmax(s, row, weight, amounts); break;
        case RESIDUAL:
        case RESAMPLED: huber(weight, s.targets[row] - s.scores[row], formula.delta, formula.scale, amounts); break;
        case GIVEN:
            for (u64 output = 0, at = row * s.outputs; output < s.outputs; output++, at++) {
                newton(weight, formula.directions[at], formula.hessians[at], amounts + 3 * output);
            }
        }
        amounts[s.width - 1] = 1;
        each_amount(s, row, [&](u64 channel, u64 amount) { sums.add(channel, amount); });
    }
    sums.finish();
}

// Leaves each row's distance from its leaf's value in its score.
KERNEL miss(Shard s, NodeTable leaves, const double* values, u64* out) {
    Largest largest;
    FOR_EACH(row, s.rows) {
        u64 leaf = look_up(s, leaves, row);
        if (leaf != NONE) largest.add(s.scores[row] = fabs(s.targets[row] - values[leaf]));
    }
    largest.finish(out);
}

// Leaves each row's loss in its score. `out` gets the charge, then each leaf's squares.
KERNEL charge(Shard s, NodeTable leaves, u64 count, DruckerLoss loss, double largest, u64* out) {
    Sums sums(out, 1 + count);
    u64 charged = 0;
    FOR_EACH(row, s.rows) {
        u64 leaf = look_up(s, leaves, row);
        if (leaf == NONE) continue;
        double share = s.scores[row] / largest;
        s.scores[row] = drucker_loss(loss, share);
        charged += round_amount(s.weights[row] * s.scores[row]);
        sums.add(1 + leaf, round_amount(share * share * s.unit) * times_of(s, row));
    }
    sums.add(0, charged);
    sums.finish();
}

KERNEL penalize(Shard s, double vote, u64* out) {
    Sums sums(out, 1);
    FOR_EACH(row, s.rows) {
        if (s.groups[row] == NO_GROUP) continue;
        s.weights[row] = fmax(s.weights[row] * exact_exp(vote * (s.scores[row] - 1.0)), LIGHTEST);
        sums.add(0, image(s.weights[row]));
    }
    sums.finish();
}
