// Finds the rows that lie in some ranges of bins, for any number of nodes in one pass.
//
// A thread reads eight neighbouring rows of a feature at once, and only of the features in which
// one of their nodes has a range. Few rows match, so matches are queued and then shared out evenly.

constexpr u32 SCAN_ROWS = 8;
constexpr u32 SCAN_FEATURES_AT_ONCE = 4;
constexpr u32 SCAN_QUEUE = 4096;
static_assert(ROW_PADDING == THREADS * SCAN_ROWS && ROW_PADDING == 1 << 11, "a match is packed");

// A scan mostly waits for memory, so its registers are limited to let four blocks run side by side.
#define SCAN_KERNEL KERNEL __launch_bounds__(THREADS, 4)

// Eight bins, two bytes each.
typedef Packed<u64, 2> EightBins;

DEVICE u32 bin_at(const EightBins& bins, u32 at) {
    return (at < 4 ? bins.at[0] : bins.at[1]) >> 16 * (at % 4) & 0xffff;
}

// Makes the filter let through these bins of a node's feature, and all between them and others.
DEVICE void widen(const BinFilter& filter, u32 node, u32 feature, u32 first, u32 last) {
    BinRange& range = filter.ranges[feature * filter.nodes + node];
    atomicMax(&range.inverted_first, ~first);
    atomicMax(&range.last, last);
    atomicOr(&filter.feature_masks[feature / 32 * filter.nodes + node], 1u << feature % 32);
}

// Calls `found` with each match among a thread's rows, in the 32 features of one mask. A match
// holds the row's place in its tile, the feature's place in the mask, and the bin.
template <class Found>
DEVICE void match_rows(const BinnedTable& table, const BinFilter& filter, u64 first_row,
                       const u32 (&nodes)[SCAN_ROWS], u64 mask_number, Found found) {
    u32 masks[SCAN_ROWS], any = 0;
    UNROLLED
    for (u32 at = 0; at < SCAN_ROWS; at++) {
        masks[at] =
            nodes[at] == NONE ? 0 : filter.feature_masks[mask_number * filter.nodes + nodes[at]];
        any |= masks[at];
    }
    for (u32 first_bit = 0; first_bit < 32 && any >> first_bit;
         first_bit += SCAN_FEATURES_AT_ONCE) {
        EightBins bins[SCAN_FEATURES_AT_ONCE];
        UNROLLED
        for (u32 next = 0; next < SCAN_FEATURES_AT_ONCE; next++) {
            if (!(any >> (first_bit + next) & 1)) continue;
            const u64 column = (32 * mask_number + first_bit + next) * table.padded_rows;
            bins[next] =
                *(const EightBins*)table.bins_by_feature.range(column + first_row, SCAN_ROWS);
        }
        UNROLLED
        for (u32 next = 0; next < SCAN_FEATURES_AT_ONCE; next++) {
            const u32 bit = first_bit + next;
            if (!(any >> bit & 1)) continue;
            const BinRange* ranges =
                filter.ranges.range((32 * mask_number + bit) * filter.nodes, filter.nodes);
            u32 matches = 0;
            UNROLLED
            for (u32 at = 0; at < SCAN_ROWS; at++) {
                const BinRange range = masks[at] >> bit & 1 ? ranges[nodes[at]] : BinRange{};
                const u32 bin = bin_at(bins[next], at);
                matches |= (u32)((~range.inverted_first <= bin) & (bin <= range.last)) << at;
            }
            for (; matches; matches &= matches - 1) {
                const u32 at = __ffs(matches) - 1;
                found((threadIdx.x * SCAN_ROWS + at) << 21 | bit << 16 | bin_at(bins[next], at));
            }
        }
    }
}

// Calls `visit(row, node, feature, bin)` for each sampled row and feature that the filter lets
// through, where `node` is a position in `index`.
template <class Visit>
DEVICE void scan_rows(const BinnedTable& table, const RowState& state, const NodeIndex& index,
                      const BinFilter& filter, Visit visit) {
    __shared__ u32 queue[SCAN_QUEUE], queued;
    for (u64 tile = blockIdx.x * (u64)ROW_PADDING; tile < table.padded_rows;
         tile += gridDim.x * (u64)ROW_PADDING) {
        const u64 first_row = tile + threadIdx.x * SCAN_ROWS;
        auto nodes = *(const Packed<u32, SCAN_ROWS>*)state.nodes.range(first_row, SCAN_ROWS);
        UNROLLED
        for (u32 at = 0; at < SCAN_ROWS; at++) nodes.at[at] = position_of(index, nodes.at[at]);
        for (u64 mask_number = 0; 32 * mask_number < table.features; mask_number++) {
            auto unpack = [&](u32 match) {
                const u64 row = tile + (match >> 21);
                const u32 feature = 32 * mask_number + (match >> 16 & 31);
                if (sample_count_of(state, row) == 0) return;
                visit(row, position_of(index, state.nodes[row]), feature, match & 0xffff);
            };
            if (threadIdx.x == 0) queued = 0;
            __syncthreads();
            match_rows(table, filter, first_row, nodes.at, mask_number, [&](u32 match) {
                const u32 place = atomicAdd(&queued, 1);
                if (place < SCAN_QUEUE) queue[place] = match;
                else unpack(match);
            });
            __syncthreads();
            FOR_EACH_IN_BLOCK(place, min(queued, SCAN_QUEUE)) unpack(queue[place]);
            __syncthreads();
        }
    }
}
