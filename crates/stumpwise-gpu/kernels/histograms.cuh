// Builds histograms from lists of rows, and reads cells out of them.
//
// A stored histogram is cumulative: an entry holds the sums of its cell and of all the feature's
// cells before it. The sums on the left of a split are then one read, and so is a coarser cell.

// The sums up to and including a cell, whose number need not be among the stored ones.
DEVICE u64 sum_through(Slice<u64> histogram, const FeatureCells& cells, u32 width, i64 cell,
                       u32 channel) {
    if (cell < cells.first) return 0;
    return histogram[(cells.start + min((u32)cell - cells.first, cells.count - 1)) * width +
                     channel];
}

extern __shared__ u32 tile_sums[];

// A block's sums for one `HistogramTile`, as one thread sees them.
//
// The feature is the fastest index in shared memory, so with 32 features each has a bank to itself.
// A thread reads eight bins of a row at once. The threads of a warp that hold the same eight
// features each begin at another of them, so no two add to one bank at the same time.
struct TileSums {
    const HistogramTile tile;
    const u32 width;
    // From one channel's low halves to the next one's. The high halves follow all low ones.
    const u32 plane;
    // The count of rows, which is the last channel if there is one, needs no high half.
    const u32 wide_channels;
    const u32 first_own_feature;
    const u32 rotation;
    // In the order in which the thread visits its features: a bin's cell, counted from the first
    // one stored, is (bin + bias) >> shift. A feature that only pads the row adds to its cell 0,
    // which is never read.
    u32 biases[8];
    u32 shifts[8];

    DEVICE TileSums(const HistogramTile& tile, u32 width, Slice<FeatureCells> layout)
        : tile(tile), width(width), plane(tile.cells * tile.features),
          wide_channels(tile.channels - tile.has_count),
          first_own_feature(threadIdx.x * 8 % tile.features),
          rotation(threadIdx.x * 8 / tile.features % 8) {
        UNROLLED
        for (u32 turn = 0; turn < 8; turn++) {
            const u32 feature = tile.first_feature + feature_at(turn);
            const FeatureCells cells = feature < layout.len ? layout[feature] : FeatureCells{};
            biases[turn] = (1u << cells.shift) - 1 - (cells.first << cells.shift);
            shifts[turn] = cells.shift;
        }
    }

    DEVICE u32 feature_at(u32 turn) const { return first_own_feature + (turn + rotation) % 8; }

    // A row's bins, in the order of the thread's turns.
    DEVICE EightBins rotated(EightBins bins) const {
        const u64 low = rotation & 4 ? bins.at[1] : bins.at[0],
                  high = rotation & 4 ? bins.at[0] : bins.at[1];
        const u32 bits = 16 * (rotation % 4);
        return {{low >> bits | high << 1 << (63 - bits), high >> bits | low << 1 << (63 - bits)}};
    }

    // Adds to one of the tile's channels, in the cells of a row's rotated bins.
    DEVICE void add(const EightBins& bins, u32 channel, u64 more) const {
        // Four additions are under way at once, which is as many as the registers allow.
        UNROLLED
        for (u32 first = 0; first < 8; first += 4) {
            u32 places[4], lows[4];
            UNROLLED
            for (u32 at = 0; at < 4; at++) {
                const u32 turn = first + at,
                          cell = (bin_at(bins, turn) + biases[turn]) >> shifts[turn];
                places[at] = channel * plane + cell * tile.features + feature_at(turn);
                lows[at] = atomicAdd(tile_sums + places[at], (u32)more);
            }
            if (channel >= wide_channels) continue;
            UNROLLED
            for (u32 at = 0; at < 4; at++) {
                atomicAdd(tile_sums + tile.channels * plane + places[at],
                          high_part(more, lows[at]));
            }
        }
    }

    // Calls `visit` with each sum's place in shared memory, its channel there, and its place in the
    // histogram. A warp takes four sums of each of eight features: whole sectors of global memory,
    // and few conflicts in shared.
    template <class Visit> DEVICE void for_each_sum(Slice<FeatureCells> layout, Visit visit) const {
        const u32 warp = threadIdx.x / WARP_SIZE, feature = (8 * warp + lane() % 8) % tile.features;
        if (tile.first_feature + feature >= layout.len) return;
        const FeatureCells cells = layout[tile.first_feature + feature];
        const u32 first = 8 * warp / tile.features * 4 + lane() / 8;
        for (u32 sum = first; sum < cells.count * tile.channels;
             sum += blockDim.x / tile.features) {
            const u32 cell = sum / tile.channels, channel = sum % tile.channels;
            visit(channel * plane + cell * tile.features + feature, channel,
                  (cells.start + cell) * width + tile.first_channel + channel);
        }
    }
};

// Calls `add` with each of the tile's channels that a listed row adds to, counted from its first.
template <class Add>
DEVICE void for_each_in_tile(const SumRowsArgs& args, const HistogramTile& tile,
                             const ListEntry& entry, Add add) {
    const RowState& state = args.state;
    if (state.contributions.len == 0) {
        const u32 channel = entry.active_class - tile.first_channel;
        if (channel < tile.channels) add(channel, entry.weight);
        if (tile.has_count && args.counts_rows) add(tile.channels - 1, 1);
        return;
    }
    const u64* own =
        state.contributions.range((u64)entry.row * state.width + tile.first_channel, tile.channels);
    for (u32 channel = 0; channel < tile.channels; channel++) {
        // Of two neighbouring channels one is mostly 0. Skipping it here keeps the lanes together.
        if (own[channel] == 0 && channel + 1 < tile.channels) channel++;
        add(channel, own[channel] * entry.weight);
    }
}

// A block sums one part of a list, for one tile.
KERNEL __launch_bounds__(MAX_THREADS) sum_rows(SumRowsArgs args) {
    const BinnedTable& table = args.table;
    const HistogramTile tile = args.tiles[blockIdx.x % args.tiles.len];
    const ListPart part = args.parts[blockIdx.x / args.tiles.len];
    const HistogramTask task = args.tasks[part.list];
    const u64 length = args.lists.lengths[part.list];
    const ListEntry* entries = args.lists.entries.range(args.lists.starts[part.list], length);
    const u32 end = length * (part.number + 1) / part.count, step = blockDim.x * 8 / tile.features;
    u32 at = length * part.number / part.count + threadIdx.x * 8 / tile.features;
    const TileSums sums(tile, args.state.width, task.layout);
    auto bins_of = [&](const ListEntry& entry) {
        const u64 first =
            entry.row * table.padded_features + tile.first_feature + sums.first_own_feature;
        return *(const EightBins*)table.bins_by_row.range(first, 8);
    };
    sums.for_each_sum(task.layout, [&](u32 place, u32 channel, u64) {
        tile_sums[place] = 0;
        if (channel < sums.wide_channels) tile_sums[tile.channels * sums.plane + place] = 0;
    });
    __syncthreads();
    if (at < end) {
        // The next row's bins and the entry after it are on their way while a row is added.
        ListEntry entry = entries[at], next_entry = entries[min(at + step, end - 1)];
        EightBins next_bins = bins_of(entry);
        for (; at < end; at += step) {
            const EightBins bins = sums.rotated(next_bins);
            next_bins = bins_of(next_entry);
            const ListEntry later_entry = entries[min(at + 2 * step, end - 1)];
            for_each_in_tile(args, tile, entry,
                             [&](u32 channel, u64 more) { sums.add(bins, channel, more); });
            entry = next_entry;
            next_entry = later_entry;
        }
    }
    __syncthreads();
    sums.for_each_sum(task.layout, [&](u32 place, u32 channel, u64 out) {
        const u64 high =
            channel < sums.wide_channels ? tile_sums[tile.channels * sums.plane + place] : 0;
        if (const u64 sum = high << 32 | tile_sums[place]) atomicAdd(&task.cells[out], sum);
    });
}

// The same for tiles whose cells do not fit in shared memory, such as thousands of categories.
KERNEL sum_rows_in_global(SumRowsArgs args) {
    const BinnedTable& table = args.table;
    const HistogramTile tile = args.tiles[blockIdx.x % args.tiles.len];
    const ListPart part = args.parts[blockIdx.x / args.tiles.len];
    const HistogramTask task = args.tasks[part.list];
    const u64 feature = tile.first_feature + threadIdx.x % tile.features;
    if (feature >= table.features) return;
    const FeatureCells cells = task.layout[feature];
    const u64 length = args.lists.lengths[part.list], end = length * (part.number + 1) / part.count;
    u64 at = length * part.number / part.count + threadIdx.x / tile.features;
    for (; at < end; at += blockDim.x / tile.features) {
        const ListEntry entry = args.lists.entries[args.lists.starts[part.list] + at];
        const u32 bin = table.bins_by_row[entry.row * table.padded_features + feature];
        const u64 cell = cells.start + cell_of(bin, cells.shift) - cells.first;
        for_each_in_tile(args, tile, entry, [&](u32 channel, u64 more) {
            if (more)
                atomicAdd(&task.cells[cell * args.state.width + tile.first_channel + channel],
                          more);
        });
    }
}

// Makes the sums cumulative, and subtracts them from the parent's. A warp takes one channel of one
// feature of one task.
KERNEL finish_histograms(FinishHistogramsArgs args) {
    const u32 width = args.width;
    FOR_EACH(thread, args.tasks.len * args.features * width * WARP_SIZE) {
        const u64 warp = thread / WARP_SIZE;
        const u32 channel = warp % width, feature = warp / width % args.features;
        const HistogramTask task = args.tasks[warp / width / args.features];
        const FeatureCells cells = task.layout[feature];
        const FeatureCells parent_cells = task.sibling.len ? task.parent_layout[feature] : cells;
        auto place = [&](u32 at) { return (cells.start + at) * width + channel; };
        warp_prefix_sums(
            cells.count, [&](u32 at) { return task.cells[place(at)]; },
            [&](u32 at, u64 sum) {
                if (task.own.len) task.own[place(at)] = sum;
                if (task.sibling.len == 0) return;
                const i64 last_finer = (i64)(cells.first + at)
                                       << (cells.shift - parent_cells.shift);
                task.sibling[place(at)] =
                    sum_through(task.parent, parent_cells, width, last_finer, channel) - sum;
            });
    }
}

// A block writes out one run of cells, no longer cumulative.
KERNEL read_cells(ReadCellsArgs args) {
    const CellRun run = args.runs[blockIdx.x];
    const u32 width = args.width;
    FOR_EACH_IN_BLOCK(at, run.out.len) {
        const i64 last = (i64)(cell_of(run.first, run.more_shift) + at / width) << run.more_shift;
        const i64 from = max(last + 1 - (1ll << run.more_shift), (i64)run.first);
        run.out[at] =
            sum_through(run.histogram, run.cells, width, min(last, (i64)run.last), at % width) -
            sum_through(run.histogram, run.cells, width, from - 1, at % width);
    }
}
