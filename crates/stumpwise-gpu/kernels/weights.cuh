// The steps on groups, nodes, weights and draws.

KERNEL assign_groups(Shard s, const u64* group_of_class) {
    FOR_EACH(row, s.rows) s.groups[row] = group_of_class[s.classes ? s.classes[row] : 0];
}

KERNEL hold_out(Shard s, const u64* rows, u64 count) {
    FOR_EACH(at, count) s.groups[rows[at]] = NO_GROUP;
}

// `out` gets the row counts by group, then the weights by group.
KERNEL start(Shard s, const double* scores, u64* out) {
    Sums sums(out, 2 * s.group_count);
    FOR_EACH(row, s.rows) {
        u16 group = s.groups[row];
        double weight = group == NO_GROUP ? 0.0 : fmax(original_of(s, row) * s.unit, LIGHTEST);
        s.weights[row] = weight;
        s.nodes[row] = 0;
        for (u64 output = 0; output < s.outputs; output++) s.scores[row * s.outputs + output] = scores[output];
        if (group == NO_GROUP) continue;
        sums.add(group, 1);
        sums.add(s.group_count + group, image(weight));
    }
    sums.finish();
}

struct Route {
    u64 left;
    u64 feature;
    u64 missing_left;
    double threshold;
    // A bit for each category that goes left, or null.
    const u64* categories;
};

// `out` gets, for each route, the left child's row counts by group and then its cover.
KERNEL route(Shard s, NodeTable table, const Route* routes, u64 count, u64* out) {
    Sums sums(out, count * (s.group_count + 1));
    FOR_EACH(row, s.rows) {
        u64 at = look_up(s, table, row);
        if (at == NONE) continue;
        const Route& route = routes[at];
        double value = value_of(s, s.columns[route.feature], row);
        bool goes_left = value != value    ? route.missing_left
                         : route.categories ? route.categories[(u32)value / 64] >> (u32)value % 64 & 1
                                            : value <= route.threshold;
        s.nodes[row] = route.left + !goes_left;
        if (!goes_left) continue;
        sums.add(at * (s.group_count + 1) + s.groups[row], 1);
        if (s.originals) sums.add(at * (s.group_count + 1) + s.group_count, image(s.originals[row] * s.unit));
    }
    sums.finish();
}

// `out` gets `each` sums for each leaf.
KERNEL tally(Shard s, NodeTable leaves, u64 count, u64 each, u64* out) {
    Sums sums(out, count * each);
    FOR_EACH(row, s.rows) {
        u64 leaf = look_up(s, leaves, row);
        if (leaf == NONE) continue;
        if (!s.amounts) sums.add(leaf * each + s.groups[row], image(s.weights[row]));
        for (u64 channel = 0; s.amounts && channel < each; channel++) {
            sums.add(leaf * each + channel, s.amounts[row * s.width + channel]);
        }
    }
    sums.finish();
}

// Lists a row with the change in its image, which `changes` gets by group.
DEVICE bool change(const Shard& s, u64 row, double old, double weight, Sums& changes, Listed& found) {
    s.weights[row] = weight = fmax(weight, LIGHTEST);
    found = {(u32)row, s.groups[row], image(weight) - image(old)};
    changes.add(found.group, found.amount);
    return true;
}

KERNEL reweight(Shard s, NodeTable leaves, const double* factors, Listed* list, u64* count, u64* out) {
    Sums changes(out, s.group_count);
    list_rows(s, list, count, [&](u64 row, Listed& found) {
        u64 leaf = look_up(s, leaves, row);
        double factor = leaf == NONE ? 1.0 : factors[leaf * s.group_count + s.groups[row]];
        return factor != 1.0 && change(s, row, s.weights[row], s.weights[row] * factor, changes, found);
    });
    changes.finish();
}

KERNEL clip(Shard s, const double* low, const double* high, Listed* list, u64* count, u64* out) {
    Sums changes(out, s.group_count);
    list_rows(s, list, count, [&](u64 row, Listed& found) {
        u16 group = s.groups[row];
        if (group == NO_GROUP) return false;
        double old = s.weights[row], original = original_of(s, row);
        double weight = fmax(fmin(old, original * high[group]), original * low[group]);
        return weight != old && change(s, row, old, weight, changes, found);
    });
    changes.finish();
}

// `out` gets the root's channels.
KERNEL draw(Shard s, u64 key, const double* rates, u64 by_weight, const double* lightest, u64* out) {
    Sums sums(out, s.width);
    FOR_EACH(row, s.rows) {
        u16 group = s.groups[row];
        u32 times = 0;
        if (group != NO_GROUP && !(s.weights[row] < lightest[group])) {
            u64 bits = mix(key, row);
            times = by_weight ? poisson(rates[group] * s.weights[row], bits) : uniform(bits) < rates[group];
        }
        s.times[row] = times;
        if (times) each_amount(s, row, [&](u64 channel, u64 amount) { sums.add(channel, amount); });
    }
    sums.finish();
}

// Reads `width` figures of each row, or else its number of draws.
KERNEL read_figures(Shard s, const u64* rows, u64 count, const double* figures, u64 width, double* out) {
    FOR_EACH(at, count * width) {
        u64 row = rows[at / width];
        out[at] = figures ? figures[row * width + at % width] : times_of(s, row);
    }
}
