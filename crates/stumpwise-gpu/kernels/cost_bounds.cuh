// Bounds on the cost of splits, by which cells are pruned.
//
// The costs are those of the core's tree/impurity.rs, and the bound is that of its tree/cost.rs:
// each part of a cost is concave in two sums, which a cell confines to a rectangle, so the part is
// least at a corner. Nothing here has to match the host's bits. Every comparison leaves a margin
// for rounding, on the side of keeping a cell.

constexpr f64 TINY = 1e-150;

// The share by which a comparison of weights errs on the side of keeping a cell.
constexpr f64 WEIGHT_MARGIN = 1e-11;

// The cumulative sums around a cell. They take in the feature's missing values.
struct CellSums {
    const u64* before;
    const u64* after;
    const u64* missing;
    const u64* totals;
};

// A number for each side of a split.
struct Sides {
    f64 left;
    f64 right;
};

struct CostBounds {
    // The cost of the split after the cell.
    f64 after = 0.0;
    // No split from the one before the cell to that one costs less.
    f64 least = 0.0;
};

DEVICE f64 gini(Sides own, Sides rest) {
    const f64 left = fmax(own.left + rest.left, TINY), right = fmax(own.right + rest.right, TINY);
    return (own.left * rest.left * right + own.right * rest.right * left) / (left * right);
}

DEVICE f64 newton_cost(Sides gradients, Sides hessians, f64 max_step) {
    hessians = {fmax(hessians.left, TINY), fmax(hessians.right, TINY)};
    const f64 inverse = 1.0 / (hessians.left * hessians.right);
    const f64 left = fmax(fmin(gradients.left * (hessians.right * inverse), max_step), -max_step);
    const f64 right = fmax(fmin(gradients.right * (hessians.left * inverse), max_step), -max_step);
    return left * (left * hessians.left - 2.0 * gradients.left) +
           right * (right * hessians.right - 2.0 * gradients.right);
}

// One cell of a node, with the missing values on one side.
struct CellEvaluator {
    const SplitLimits& limits;
    const PrunedNode& node;
    const CellSums cell;
    const u32 width;
    const bool missing_left;

    DEVICE u64 left_sum(const u64* sums, u32 channel) const {
        return sums[channel] - (missing_left ? 0 : cell.missing[channel]);
    }

    DEVICE Sides scaled(u64 left, u64 total, u32 channel) const {
        return {(f64)(i64)left * node.scales[channel],
                (f64)(i64)(total - left) * node.scales[channel]};
    }

    DEVICE Sides weights(const u64* sums, u32 channel) const {
        return scaled(left_sum(sums, channel), cell.totals[channel], channel);
    }

    // The negative gradients of the output whose Hessian is this channel.
    DEVICE Sides gradients(const u64* positive, const u64* negative, u32 channel) const {
        return scaled(left_sum(positive, channel + 1) - left_sum(negative, channel + 2),
                      cell.totals[channel + 1] - cell.totals[channel + 2], channel + 1);
    }

    static DEVICE void add_gini(CostBounds& bounds, f64 factor, const Sides (&own)[2],
                                const Sides (&rest)[2]) {
        const f64 after = gini(own[1], rest[1]);
        bounds.after += factor * after;
        bounds.least += factor * fmin(fmin(gini(own[0], rest[0]), after),
                                      fmin(gini(own[0], rest[1]), gini(own[1], rest[0])));
    }

    DEVICE CostBounds gini_of_pairs() const {
        CostBounds bounds;
        for (u32 channel = 0; channel + 1 < node.scales.len; channel += 2) {
            add_gini(bounds, 2.0, {weights(cell.before, channel), weights(cell.after, channel)},
                     {weights(cell.before, channel + 1), weights(cell.after, channel + 1)});
        }
        return bounds;
    }

    DEVICE CostBounds gini_of_classes() const {
        Sides all[2] = {};
        for (u32 channel = 0; channel < node.scales.len; channel++) {
            UNROLLED
            for (u32 end = 0; end < 2; end++) {
                const Sides own = weights(end ? cell.after : cell.before, channel);
                all[end] = {all[end].left + own.left, all[end].right + own.right};
            }
        }
        CostBounds bounds;
        for (u32 channel = 0; channel < node.scales.len; channel++) {
            const Sides own[2] = {weights(cell.before, channel), weights(cell.after, channel)};
            add_gini(bounds, 1.0, own,
                     {{all[0].left - own[0].left, all[0].right - own[0].right},
                      {all[1].left - own[1].left, all[1].right - own[1].right}});
        }
        return bounds;
    }

    DEVICE CostBounds newton_steps() const {
        CostBounds bounds;
        for (u32 channel = 0; channel + 2 < node.scales.len; channel += 3) {
            const Sides before = weights(cell.before, channel),
                        after = weights(cell.after, channel);
            const Sides highest = gradients(cell.after, cell.before, channel);
            const Sides lowest = gradients(cell.before, cell.after, channel);
            auto cost = [&](Sides gradients, Sides hessians) {
                return newton_cost(gradients, hessians, limits.max_step);
            };
            bounds.after += cost(gradients(cell.after, cell.after, channel), after);
            bounds.least += fmin(fmin(cost(highest, before), cost(highest, after)),
                                 fmin(cost(lowest, before), cost(lowest, after)));
        }
        return bounds;
    }

    DEVICE CostBounds bounds() const {
        switch (limits.cost) {
        case CostKind::GiniOfPairs: return gini_of_pairs();
        case CostKind::GiniOfClasses: return gini_of_classes();
        default: return newton_steps();
        }
    }

    // Whether the left side of one split and the right side of another could each be a leaf, if a
    // leaf needs `factor` times the weight that it does.
    DEVICE bool are_leaves(const u64* left_of, const u64* right_of, f64 factor) const {
        Sides weight = {};
        u64 left = 0, right = 0, any_left = 0, any_right = 0;
        for (u32 channel = 0; channel < width; channel++) {
            any_left |= left = left_sum(left_of, channel);
            any_right |= right = cell.totals[channel] - left_sum(right_of, channel);
            if (channel >= node.scales.len || (limits.cost == CostKind::NewtonSteps && channel % 3))
                continue;
            weight = {weight.left + (f64)left * node.scales[channel],
                      weight.right + (f64)right * node.scales[channel]};
        }
        // Rows are counted, in the last channel, whenever a leaf needs more than one.
        return any_left && any_right &&
               (limits.min_leaf_rows <= 1 || min(left, right) >= limits.min_leaf_rows) &&
               fmin(weight.left, weight.right) >= node.min_leaf_weight * factor;
    }
};

// Calls `visit` with the cell for each side that the feature's missing values can go to, unless the
// cell has no rows.
template <class Visit>
DEVICE void for_each_missing_side(const PruneArgs& args, const PrunedNode& node,
                                  const CellSums& cell, Visit visit) {
    bool has_rows = false, has_missing = false;
    for (u32 channel = 0; channel < args.state.width; channel++) {
        has_rows |= cell.before[channel] != cell.after[channel];
        has_missing |= cell.missing[channel] != 0;
    }
    for (u32 side = 0; has_rows && side <= has_missing; side++) {
        visit(CellEvaluator{args.limits, node, cell, args.state.width, side == 1});
    }
}

// Offers minus the cost of the split after a cell, if that split is surely allowed.
DEVICE void offer_split(const PruneArgs& args, const PrunedNode& node, const CellSums& cell,
                        WarpMaximum& best) {
    for_each_missing_side(args, node, cell, [&](const CellEvaluator& side) {
        if (side.are_leaves(cell.after, cell.after, 1.0 + WEIGHT_MARGIN))
            best.add(-side.bounds().after);
    });
}

// Whether the node's best split may lie in a cell, or at either end of it.
DEVICE bool may_hold_best(const PruneArgs& args, u32 node_number, const CellSums& cell) {
    const PrunedNode& node = args.nodes[node_number];
    const u64 key = args.negated_best_costs[node_number];
    const f64 best = key ? fmin(-value_of_key(key), node.max_cost) : node.max_cost;
    bool may = false;
    for_each_missing_side(args, node, cell, [&](const CellEvaluator& side) {
        const f64 least = side.bounds().least;
        const bool is_ruled_out =
            least - args.limits.rounding_margin * (fabs(least) + node.cost_scale) > best;
        may |= !is_ruled_out && side.are_leaves(cell.after, cell.before, 1.0 - WEIGHT_MARGIN);
    });
    return may;
}
