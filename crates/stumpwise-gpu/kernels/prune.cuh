// Prunes the cells that cannot hold a node's best split, and lists the rows that are left.
//
// It looks three times, each more closely:
// 1. at the cells of the node's histogram;
// 2. at each cell that survived, divided by bin;
// 3. at each of those that survived, divided evenly by value.
// A surviving cell that is divided is a *window*, and its parts are cells again. Each look first
// finds the lowest cost of a split between cells, and then keeps the cells whose bound reaches it.
// A node whose survivors find no room is marked, and the host prunes its cells itself.

DEVICE void give_up(const PruneArgs& args, u32 node) { atomicMax(&args.has_given_up[node], 1ull); }

// The ends of a cell are filled in by the caller.
DEVICE CellSums sums_of_feature(const PruneArgs& args, const PrunedNode& node, u32 feature) {
    const FeatureCells cells = node.layout[feature];
    const u64 width = args.state.width;
    const u64* first = node.histogram.range(cells.start * width, cells.count * width);
    return {nullptr, nullptr, cells.first == 0 ? first : args.zeros.range(0, width),
            first + (cells.count - 1) * width};
}

DEVICE CellSums histogram_cell(const PruneArgs& args, const PrunedNode& node, u32 feature, u32 at) {
    const u64 width = args.state.width;
    CellSums cell = sums_of_feature(args, node, feature);
    cell.after = node.histogram.range((node.layout[feature].start + at) * width, width);
    cell.before = at ? cell.after - width : args.zeros.range(0, width);
    return cell;
}

DEVICE CellSums window_cell(const PruneArgs& args, const WindowList& list, u64 window, u32 at) {
    const u64 width = args.state.width;
    CellSums cell =
        sums_of_feature(args, args.nodes[list.windows[window].node], list.windows[window].feature);
    cell.after = list.cells.range(((window << list.cell_bits) + at) * width, width);
    cell.before = at ? cell.after - width : list.ends.range(2 * window * width, width);
    return cell;
}

DEVICE u32 window_count(const WindowList& list) { return min(list.count[0], list.windows.len); }

// Appends a record, which holds the node and feature, a value, the sums before the value's cell,
// those of the missing values, and then the value's own. Gives those last, as zeros, or else null.
DEVICE u64* append_record(const PruneArgs& args, u32 node, u32 feature, f64 value,
                          const CellSums& cell) {
    const u64 width = args.state.width, words = 2 + 3 * width;
    const u64 first = atomicAdd(&args.record_count[0], 1ull) * words;
    if (first + words > args.records.len) return give_up(args, node), nullptr;
    u64* record = args.records.range(first, words);
    record[0] = (u64)node << 32 | feature;
    record[1] = __double_as_longlong(value);
    for (u64 channel = 0; channel < width; channel++) {
        record[2 + channel] = cell.before[channel] - cell.missing[channel];
        record[2 + width + channel] = cell.missing[channel];
        record[2 + 2 * width + channel] = 0;
    }
    return record + 2 + 2 * width;
}

// Spreads a window's values evenly over its cells. Any rule that keeps them in order would do.
DEVICE void set_value_scale(const BinnedTable& table, Window& window, u32 cell_bits) {
    const DeviceColumn& column = table.columns[window.feature];
    if (column.edge_count == 0) return;
    const u32 count = column.edge_count;
    const f64* edges = table.edges.range(column.first_edge, count);
    // The outermost bins have no end, but hold the many rows that lie beyond the sample from which
    // the edges came. Most of those are within an eighth of the edges' range.
    const f64 tail = (edges[count - 1] - edges[0]) / 8.0;
    auto upper_edge = [&](u32 bin) {
        return bin == 0 ? edges[0] - tail : bin > count ? edges[count - 1] + tail : edges[bin - 1];
    };
    window.low = upper_edge(window.first_bin - 1);
    const f64 scale = (1 << cell_bits) / (upper_edge(window.last_bin) - window.low);
    window.scale = scale > 0.0 && scale < 1e300 ? scale : 0.0;
}

// If a cell with these bins survives, makes it a window of `list` and gives its number, or else
// NONE.
DEVICE u32 open_window(const PruneArgs& args, const WindowList& list, Window window,
                       const CellSums& cell) {
    if (!may_hold_best(args, window.node, cell)) return NONE;
    const BinnedTable& table = args.table;
    const u64 width = args.state.width;
    if (window.first_bin == window.last_bin &&
        args.has_one_value[first_bin_of(table, window.feature) + window.first_bin]) {
        const f64 value =
            table.edges[table.columns[window.feature].first_edge + window.first_bin - 1];
        u64* own = append_record(args, window.node, window.feature, value, cell);
        for (u64 channel = 0; own && channel < width; channel++)
            own[channel] = cell.after[channel] - cell.before[channel];
        return NONE;
    }
    const u64 number = atomicAdd(&list.count[0], 1ull);
    if (number >= list.windows.len) return give_up(args, window.node), NONE;
    set_value_scale(table, window, list.cell_bits);
    list.windows[number] = window;
    for (u64 channel = 0; channel < width; channel++) {
        list.ends[2 * number * width + channel] = cell.before[channel];
        list.ends[(2 * number + 1) * width + channel] = cell.after[channel];
    }
    widen(list.filter, window.node, window.feature, window.first_bin, window.last_bin);
    return number;
}

// Calls `visit` with the block's node and feature, and its threads' cells but that of missing
// values.
template <class Visit> DEVICE void for_each_histogram_cell(const PruneArgs& args, Visit visit) {
    const u32 node = blockIdx.x / args.table.features, feature = blockIdx.x % args.table.features;
    if (!args.is_searched[blockIdx.x]) return;
    const FeatureCells cells = args.nodes[node].layout[feature];
    FOR_EACH_IN_BLOCK(at, cells.count) {
        if (cells.first + at > 0)
            visit(node, feature, at, histogram_cell(args, args.nodes[node], feature, at));
    }
}

KERNEL score_histograms(PruneArgs args) {
    WarpMaximum best;
    for_each_histogram_cell(args, [&](u32 node, u32, u32, const CellSums& cell) {
        offer_split(args, args.nodes[node], cell, best);
    });
    best.finish(args.negated_best_costs[blockIdx.x / args.table.features]);
}

KERNEL open_bin_windows(PruneArgs args) {
    for_each_histogram_cell(args, [&](u32 node, u32 feature, u32 at, const CellSums& cell) {
        const FeatureCells cells = args.nodes[node].layout[feature];
        const u32 last = (cells.first + at) << cells.shift;
        const Window window = {node, feature, last + 1 - (1u << cells.shift), last, 0.0, 0.0};
        args.by_bin.links[args.nodes[node].first_link + cells.start + at] =
            open_window(args, args.by_bin, window, cell);
    });
}

DEVICE void clear_windows(const PruneArgs& args, const WindowList& list) {
    FOR_EACH(at, ((u64)window_count(list) << list.cell_bits) * args.state.width) list.cells[at] = 0;
}

KERNEL clear_bin_windows(PruneArgs args) { clear_windows(args, args.by_bin); }

KERNEL clear_value_windows(PruneArgs args) { clear_windows(args, args.by_value); }

// A cell of a bin window holds 2 to this power of bins, given the shift of the histogram's cells.
DEVICE u32 window_shift(const PruneArgs& args, u32 shift) {
    return shift - min(shift, (u32)args.by_bin.cell_bits);
}

// The position among all bin windows' cells of the one that holds a bin, or NONE.
DEVICE u32 bin_window_cell(const PruneArgs& args, u32 node_number, u32 feature, u32 bin) {
    const PrunedNode& node = args.nodes[node_number];
    const FeatureCells cells = node.layout[feature];
    const u32 window =
        args.by_bin.links[node.first_link + cells.start + cell_of(bin, cells.shift) - cells.first];
    const u32 offset = (bin - 1) & ((1u << cells.shift) - 1);
    return window == NONE
               ? NONE
               : (window << args.by_bin.cell_bits) + (offset >> window_shift(args, cells.shift));
}

SCAN_KERNEL sum_bin_windows(PruneArgs args) {
    const u64 width = args.state.width;
    scan_rows(args.table, args.state, args.index, args.by_bin.filter,
              [&](u64 row, u32 node, u32 feature, u32 bin) {
                  // Its rows would queue at one cell, so they are found by subtraction.
                  if (bin == args.commonest_bins[feature]) return;
                  const u32 cell = bin_window_cell(args, node, feature, bin);
                  if (cell != NONE)
                      add_row_to(args.state, row, args.by_bin.cells.range(cell * width, width));
              });
}

// Makes each window's cells cumulative, and scores the splits between them. A block takes a window.
// What its cells lack of the window's sums belongs to the cell `left_out(window)`.
template <class LeftOut>
DEVICE void score_windows(const PruneArgs& args, const WindowList& list, LeftOut left_out) {
    const u32 width = args.state.width, count = 1u << list.cell_bits;
    for (u64 number = blockIdx.x; number < window_count(list); number += gridDim.x) {
        const Window window = list.windows[number];
        u64* cells = list.cells.range(number * count * width, count * width);
        const u64* ends = list.ends.range(2 * number * width, 2 * width);
        const u32 incomplete = left_out(window);
        for (u32 channel = threadIdx.x / WARP_SIZE; channel < width;
             channel += blockDim.x / WARP_SIZE) {
            auto read = [&](u32 at) { return cells[at * width + channel]; };
            u64 before = ends[channel], lacking = 0;
            if (incomplete != NONE) {
                u64 stored = 0;
                warp_prefix_sums(count, read, [&](u32, u64 sum) { stored = sum; });
                lacking = ends[width + channel] - before -
                          __shfl_sync(ALL_LANES, stored, min(count, WARP_SIZE) - 1);
            }
            warp_prefix_sums(count, read, [&](u32 at, u64 sum) {
                cells[at * width + channel] = before + sum + (at >= incomplete ? lacking : 0);
            });
        }
        __syncthreads();
        WarpMaximum best;
        FOR_EACH_IN_BLOCK(at, count)
            offer_split(args, args.nodes[window.node], window_cell(args, list, number, at), best);
        best.finish(args.negated_best_costs[window.node]);
    }
}

KERNEL score_bin_windows(PruneArgs args) {
    score_windows(args, args.by_bin, [&](const Window& window) {
        const u32 bin = args.commonest_bins[window.feature];
        const u32 shift = window_shift(args, args.nodes[window.node].layout[window.feature].shift);
        return window.first_bin <= bin && bin <= window.last_bin ? (bin - window.first_bin) >> shift
                                                                 : NONE;
    });
}

KERNEL open_value_windows(PruneArgs args) {
    const WindowList& list = args.by_bin;
    FOR_EACH(cell, (u64)window_count(list) << list.cell_bits) {
        const u32 number = cell >> list.cell_bits, at = cell - ((u64)number << list.cell_bits);
        Window window = list.windows[number];
        const u32 shift = window_shift(args, args.nodes[window.node].layout[window.feature].shift);
        window.first_bin += at << shift;
        window.last_bin = window.first_bin + (1u << shift) - 1;
        args.by_value.links[cell] =
            open_window(args, args.by_value, window, window_cell(args, list, number, at));
    }
}

// It also notes each row with its cell, so that the rows that survive are found without a pass.
SCAN_KERNEL sum_value_windows(PruneArgs args) {
    const WindowList& list = args.by_value;
    const u64 width = args.state.width;
    scan_rows(args.table, args.state, args.index, list.filter,
              [&](u64 row, u32 node, u32 feature, u32 bin) {
                  const u32 outer = bin_window_cell(args, node, feature, bin);
                  const u32 number = outer == NONE ? NONE : list.links[outer];
                  if (number == NONE) return;
                  const Window& window = list.windows[number];
                  const f64 position =
                      (value_of(args.table, row, feature) - window.low) * window.scale;
                  const u32 cell =
                      (number << list.cell_bits) + bucket_at(position, 1u << list.cell_bits);
                  add_row_to(args.state, row, list.cells.range(cell * width, width));
                  const u64 place = atomicAdd(&args.window_row_count[0], 1ull);
                  if (place < args.window_rows.len) args.window_rows[place] = {(u32)row, cell};
                  else give_up(args, node);
              });
}

KERNEL score_value_windows(PruneArgs args) {
    score_windows(args, args.by_value, [](const Window&) { return NONE; });
}

KERNEL list_surviving_rows(PruneArgs args) {
    const WindowList& list = args.by_value;
    FOR_EACH(place, min(args.window_row_count[0], args.window_rows.len)) {
        const WindowRow found = args.window_rows[place];
        const u32 number = found.cell >> list.cell_bits;
        const Window window = list.windows[number];
        const CellSums cell =
            window_cell(args, list, number, found.cell - (number << list.cell_bits));
        if (!may_hold_best(args, window.node, cell)) continue;
        const f64 value = value_of(args.table, found.row, window.feature);
        if (u64* own = append_record(args, window.node, window.feature, value, cell)) {
            for_each_contribution(args.state, found.row,
                                  [&](u32 channel, u64 more) { own[channel] = more; });
        }
    }
}
