// Generated from src/kernels/arguments.rs by scripts/compile_kernels.py.

// In place of a node, a position or a number that there is not.
constexpr u32 NONE = 4294967295;

// The threads of a block, unless a kernel says otherwise.
constexpr u32 THREADS = 256;

// The most threads that a block can have.
constexpr u32 MAX_THREADS = 1024;

// Arrays with an entry for each row are padded to a multiple of this.
constexpr u32 ROW_PADDING = 2048;

// The class of a row that takes no part in the fit.
constexpr u16 INACTIVE = 65535;

// Where derivatives come from.
enum class LossKind : u32 { LogLoss, SquaredError, Huber, Exponential, AbsoluteError, Quantile, Tweedie, Given };

// The loss of AdaBoost.R2.
enum class R2LossKind : u32 { Linear, Square, Exponential };

// What a split costs. A pair is two neighbouring channels that make a problem of two classes.
enum class CostKind : u32 { GiniOfPairs, GiniOfClasses, NewtonSteps };

// A feature's values, which may lie in an array of the caller's, and its edges.
struct DeviceColumn {
    u64 address;
    // The bytes from one row's value to the next.
    i64 stride;
    // Where its edges begin among those of all features.
    u64 first_edge;
    u32 edge_count;
    u32 is_double;
};
static_assert(sizeof(DeviceColumn) == 32 && AT(DeviceColumn, address, 0) && AT(DeviceColumn, stride, 8) && AT(DeviceColumn, first_edge, 16) && AT(DeviceColumn, edge_count, 24) && AT(DeviceColumn, is_double, 28));

// The features.
struct BinnedTable {
    u64 rows;
    u64 padded_rows;
    u64 features;
    // A multiple of 8.
    u64 padded_features;
    Slice<DeviceColumn> columns;
    // Each row's position in the columns. It is empty if that is the row's number.
    Slice<u32> positions;
    Slice<f64> edges;
    // The bins of one feature after another, for the kernels that need few features.
    Slice<u16> bins_by_feature;
    // The bins of one row after another, for building histograms.
    Slice<u16> bins_by_row;
};
static_assert(sizeof(BinnedTable) == 112 && AT(BinnedTable, rows, 0) && AT(BinnedTable, padded_rows, 8) && AT(BinnedTable, features, 16) && AT(BinnedTable, padded_features, 24) && AT(BinnedTable, columns, 32) && AT(BinnedTable, positions, 48) && AT(BinnedTable, edges, 64) && AT(BinnedTable, bins_by_feature, 80) && AT(BinnedTable, bins_by_row, 96));

// What a fit knows of each row.
struct RowState {
    // Its active class, or INACTIVE.
    Slice<u16> classes;
    // The leaf that it is in, or NONE if it takes no part.
    Slice<u32> nodes;
    Slice<f64> weights;
    // `outputs` for each row.
    Slice<f64> scores;
    // `width` for each row. It is empty if a row adds only its weight, to its class's channel.
    Slice<u64> contributions;
    // Empty if every row counts once.
    Slice<u32> sample_counts;
    // Empty for classes.
    Slice<f64> targets;
    // Empty if all are 1.
    Slice<f64> sample_weights;
    f64 weight_unit;
    u32 active_classes;
    // The number of channels.
    u32 width;
    u32 outputs;
    u32 is_one_vs_rest;
};
static_assert(sizeof(RowState) == 152 && AT(RowState, classes, 0) && AT(RowState, nodes, 16) && AT(RowState, weights, 32) && AT(RowState, scores, 48) && AT(RowState, contributions, 64) && AT(RowState, sample_counts, 80) && AT(RowState, targets, 96) && AT(RowState, sample_weights, 112) && AT(RowState, weight_unit, 128) && AT(RowState, active_classes, 136) && AT(RowState, width, 140) && AT(RowState, outputs, 144) && AT(RowState, is_one_vs_rest, 148));

// Finds a row's node in a step's list of nodes.
struct NodeIndex {
    // For each node, its position or NONE. The last entry is NONE, and stands for all beyond.
    Slice<u32> positions;
    // The bits of a node's number that count. The root holds every training row, whatever its
    // leaf, so for the root only the top bit does, which tells NONE from any node.
    u32 mask;
    u32 unused;
};
static_assert(sizeof(NodeIndex) == 24 && AT(NodeIndex, positions, 0) && AT(NodeIndex, mask, 16) && AT(NodeIndex, unused, 20));

// A row that is to be added to a histogram.
struct ListEntry {
    u32 row;
    u32 active_class;
    // What it adds to its class. If it has contributions, how many times it counts.
    u64 weight;
};
static_assert(sizeof(ListEntry) == 16 && AT(ListEntry, row, 0) && AT(ListEntry, active_class, 4) && AT(ListEntry, weight, 8));

// Lists of rows, one after another.
struct RowLists {
    Slice<ListEntry> entries;
    // Where each list begins. It has room for all rows of its node.
    Slice<u32> starts;
    // They begin as 0.
    Slice<u32> lengths;
};
static_assert(sizeof(RowLists) == 48 && AT(RowLists, entries, 0) && AT(RowLists, starts, 16) && AT(RowLists, lengths, 32));

// A feature's cells in a histogram.
struct FeatureCells {
    // The position of the first among the cells of all features.
    u64 start;
    // The number of the first, as `cell_of` counts. Empty cells at the ends are not stored.
    u32 first;
    u32 count;
    // A cell holds 2 to this power of bins.
    u32 shift;
    u32 unused;
};
static_assert(sizeof(FeatureCells) == 24 && AT(FeatureCells, start, 0) && AT(FeatureCells, first, 8) && AT(FeatureCells, count, 12) && AT(FeatureCells, shift, 16) && AT(FeatureCells, unused, 20));

// The features and channels whose sums one block keeps in shared memory.
struct HistogramTile {
    u32 first_feature;
    // 8, 16 or 32.
    u32 features;
    u32 first_channel;
    u32 channels;
    // The most cells of any of its features.
    u32 cells;
    // Whether its last channel is the count of rows.
    u32 has_count;
};
static_assert(sizeof(HistogramTile) == 24 && AT(HistogramTile, first_feature, 0) && AT(HistogramTile, features, 4) && AT(HistogramTile, first_channel, 8) && AT(HistogramTile, channels, 12) && AT(HistogramTile, cells, 16) && AT(HistogramTile, has_count, 20));

// One of `count` equal parts of a list.
struct ListPart {
    u32 list;
    u32 number;
    u32 count;
};
static_assert(sizeof(ListPart) == 12 && AT(ListPart, list, 0) && AT(ListPart, number, 4) && AT(ListPart, count, 8));

// The histograms that come from one list of rows.
struct HistogramTask {
    Slice<FeatureCells> layout;
    // Where the rows are summed. It begins as zeros.
    Slice<u64> cells;
    // The histogram of those rows, if it is wanted.
    Slice<u64> own;
    // The histogram of `parent` without those rows, if it is wanted. It may be `parent` itself.
    Slice<u64> sibling;
    Slice<u64> parent;
    // It is at least as fine as `layout`.
    Slice<FeatureCells> parent_layout;
};
static_assert(sizeof(HistogramTask) == 96 && AT(HistogramTask, layout, 0) && AT(HistogramTask, cells, 16) && AT(HistogramTask, own, 32) && AT(HistogramTask, sibling, 48) && AT(HistogramTask, parent, 64) && AT(HistogramTask, parent_layout, 80));

// Asks for the cells `first..=last` of a feature, merged as `cell_of` says for `more_shift`.
struct CellRun {
    Slice<u64> histogram;
    Slice<u64> out;
    FeatureCells cells;
    u32 first;
    u32 last;
    u64 more_shift;
};
static_assert(sizeof(CellRun) == 72 && AT(CellRun, histogram, 0) && AT(CellRun, out, 16) && AT(CellRun, cells, 32) && AT(CellRun, first, 56) && AT(CellRun, last, 60) && AT(CellRun, more_shift, 64));

// A run of bins. Zeros make an empty one, and a maximum widens either end.
struct BinRange {
    u32 inverted_first;
    u32 last;
};
static_assert(sizeof(BinRange) == 8 && AT(BinRange, inverted_first, 0) && AT(BinRange, last, 4));

// The bins that a scan of the rows looks for.
struct BinFilter {
    u64 nodes;
    // For each 32 features, for each node: a bit for each feature that has a range.
    Slice<u32> feature_masks;
    // For each feature, for each node.
    Slice<BinRange> ranges;
};
static_assert(sizeof(BinFilter) == 40 && AT(BinFilter, nodes, 0) && AT(BinFilter, feature_masks, 8) && AT(BinFilter, ranges, 24));

// A bin query that is answered from rows.
struct RowQuery {
    // Where its cells begin or, if it lists rows, its number among those that do.
    u64 out;
    u32 first;
    u32 last;
    // The highest `last` of this query and those before it, in the same node and feature.
    u32 furthest_last;
    // NONE lists the rows.
    u32 shift;
};
static_assert(sizeof(RowQuery) == 24 && AT(RowQuery, out, 0) && AT(RowQuery, first, 8) && AT(RowQuery, last, 12) && AT(RowQuery, furthest_last, 16) && AT(RowQuery, shift, 20));

// Which rows of a node go left.
struct SplitTest {
    f64 threshold;
    u32 threshold_bin;
    // Where its bits for the categories that go left begin, or NONE for a threshold.
    u32 first_category_word;
    u32 feature;
    u32 missing_left;
    u32 left;
    u32 unused;
};
static_assert(sizeof(SplitTest) == 32 && AT(SplitTest, threshold, 0) && AT(SplitTest, threshold_bin, 8) && AT(SplitTest, first_category_word, 12) && AT(SplitTest, feature, 16) && AT(SplitTest, missing_left, 20) && AT(SplitTest, left, 24) && AT(SplitTest, unused, 28));

struct BinValuesArgs {
    BinnedTable table;
    // A multiple of ROW_PADDING. There is a block for each feature and that many rows.
    u64 first_row;
    // For each feature and bin.
    Slice<u32> rows_in_bin;
    // Likewise, or empty if no feature has ties.
    Slice<u32> is_mixed;
};
static_assert(sizeof(BinValuesArgs) == 152 && AT(BinValuesArgs, table, 0) && AT(BinValuesArgs, first_row, 112) && AT(BinValuesArgs, rows_in_bin, 120) && AT(BinValuesArgs, is_mixed, 136));

struct FetchValuesArgs {
    BinnedTable table;
    Slice<u64> rows;
    // One feature after another.
    Slice<f64> values;
};
static_assert(sizeof(FetchValuesArgs) == 144 && AT(FetchValuesArgs, table, 0) && AT(FetchValuesArgs, rows, 112) && AT(FetchValuesArgs, values, 128));

struct StartFitArgs {
    RowState state;
    u64 rows;
    // Each row's class in the schema. It is empty in regression.
    Slice<u32> labels;
    Slice<u16> active_class_of;
    Slice<u64> held_out;
    // The rows by class, then the cover by class.
    Slice<u64> root_counts;
};
static_assert(sizeof(StartFitArgs) == 224 && AT(StartFitArgs, state, 0) && AT(StartFitArgs, rows, 152) && AT(StartFitArgs, labels, 160) && AT(StartFitArgs, active_class_of, 176) && AT(StartFitArgs, held_out, 192) && AT(StartFitArgs, root_counts, 208));

struct ListNodeRowsArgs {
    BinnedTable table;
    RowState state;
    NodeIndex nodes;
    RowLists lists;
};
static_assert(sizeof(ListNodeRowsArgs) == 336 && AT(ListNodeRowsArgs, table, 0) && AT(ListNodeRowsArgs, state, 112) && AT(ListNodeRowsArgs, nodes, 264) && AT(ListNodeRowsArgs, lists, 288));

struct SumRowsArgs {
    BinnedTable table;
    RowState state;
    RowLists lists;
    // One for each list.
    Slice<HistogramTask> tasks;
    // There is a block for each part and tile.
    Slice<ListPart> parts;
    Slice<HistogramTile> tiles;
    // It is 0 if the lists hold changes of weight, of rows that are counted already.
    u64 counts_rows;
};
static_assert(sizeof(SumRowsArgs) == 368 && AT(SumRowsArgs, table, 0) && AT(SumRowsArgs, state, 112) && AT(SumRowsArgs, lists, 264) && AT(SumRowsArgs, tasks, 312) && AT(SumRowsArgs, parts, 328) && AT(SumRowsArgs, tiles, 344) && AT(SumRowsArgs, counts_rows, 360));

struct FinishHistogramsArgs {
    Slice<HistogramTask> tasks;
    u64 features;
    u64 width;
};
static_assert(sizeof(FinishHistogramsArgs) == 32 && AT(FinishHistogramsArgs, tasks, 0) && AT(FinishHistogramsArgs, features, 16) && AT(FinishHistogramsArgs, width, 24));

struct ReadCellsArgs {
    Slice<CellRun> runs;
    u64 width;
};
static_assert(sizeof(ReadCellsArgs) == 24 && AT(ReadCellsArgs, runs, 0) && AT(ReadCellsArgs, width, 16));

struct RefineArgs {
    BinnedTable table;
    RowState state;
    NodeIndex nodes;
    BinFilter filter;
    // Sorted by feature, node and first bin.
    Slice<RowQuery> queries;
    // For each feature, for each node: where its queries begin. Then the number of all.
    Slice<u32> query_starts;
    Slice<u64> cells;
    Slice<u64> record_count;
    Slice<u64> records;
};
static_assert(sizeof(RefineArgs) == 408 && AT(RefineArgs, table, 0) && AT(RefineArgs, state, 112) && AT(RefineArgs, nodes, 264) && AT(RefineArgs, filter, 288) && AT(RefineArgs, queries, 328) && AT(RefineArgs, query_starts, 344) && AT(RefineArgs, cells, 360) && AT(RefineArgs, record_count, 376) && AT(RefineArgs, records, 392));

struct PartitionArgs {
    BinnedTable table;
    RowState state;
    NodeIndex nodes;
    Slice<SplitTest> tests;
    Slice<u32> category_words;
    // For each left child, its rows by class and then its cover.
    Slice<u64> left_counts;
};
static_assert(sizeof(PartitionArgs) == 336 && AT(PartitionArgs, table, 0) && AT(PartitionArgs, state, 112) && AT(PartitionArgs, nodes, 264) && AT(PartitionArgs, tests, 288) && AT(PartitionArgs, category_words, 304) && AT(PartitionArgs, left_counts, 320));

struct SumLeavesArgs {
    RowState state;
    NodeIndex leaves;
    u64 channels;
    // `channels` for each leaf.
    Slice<u64> sums;
};
static_assert(sizeof(SumLeavesArgs) == 200 && AT(SumLeavesArgs, state, 0) && AT(SumLeavesArgs, leaves, 152) && AT(SumLeavesArgs, channels, 176) && AT(SumLeavesArgs, sums, 184));

// What the kernels that change weights have in common.
struct WeightChanges {
    BinnedTable table;
    RowState state;
    // The sums of the quantized weights, by class.
    Slice<u64> totals;
    // One list for the rows that change, or none.
    RowLists lists;
};
static_assert(sizeof(WeightChanges) == 328 && AT(WeightChanges, table, 0) && AT(WeightChanges, state, 112) && AT(WeightChanges, totals, 264) && AT(WeightChanges, lists, 280));

struct MultiplyWeightsArgs {
    WeightChanges changes;
    NodeIndex leaves;
    Slice<f64> factors;
};
static_assert(sizeof(MultiplyWeightsArgs) == 368 && AT(MultiplyWeightsArgs, changes, 0) && AT(MultiplyWeightsArgs, leaves, 328) && AT(MultiplyWeightsArgs, factors, 352));

struct ClipWeightsArgs {
    WeightChanges changes;
    Slice<f64> low;
    Slice<f64> high;
};
static_assert(sizeof(ClipWeightsArgs) == 360 && AT(ClipWeightsArgs, changes, 0) && AT(ClipWeightsArgs, low, 328) && AT(ClipWeightsArgs, high, 344));

struct SampleRowsArgs {
    RowState state;
    u64 key;
    u64 by_weight;
    Slice<f64> rates;
    Slice<f64> min_weights;
    Slice<u64> root_sums;
};
static_assert(sizeof(SampleRowsArgs) == 216 && AT(SampleRowsArgs, state, 0) && AT(SampleRowsArgs, key, 152) && AT(SampleRowsArgs, by_weight, 160) && AT(SampleRowsArgs, rates, 168) && AT(SampleRowsArgs, min_weights, 184) && AT(SampleRowsArgs, root_sums, 200));

struct ReadRowsArgs {
    RowState state;
    Slice<u64> rows;
    // `per_row` numbers for each row. If it is empty, the sample counts are read.
    Slice<f64> source;
    u64 per_row;
    Slice<f64> values;
};
static_assert(sizeof(ReadRowsArgs) == 208 && AT(ReadRowsArgs, state, 0) && AT(ReadRowsArgs, rows, 152) && AT(ReadRowsArgs, source, 168) && AT(ReadRowsArgs, per_row, 184) && AT(ReadRowsArgs, values, 192));

struct LeafValuesArgs {
    RowState state;
    NodeIndex leaves;
    Slice<f64> values;
    // One key of a `WarpMaximum`.
    Slice<u64> maximum;
};
static_assert(sizeof(LeafValuesArgs) == 208 && AT(LeafValuesArgs, state, 0) && AT(LeafValuesArgs, leaves, 152) && AT(LeafValuesArgs, values, 176) && AT(LeafValuesArgs, maximum, 192));

struct GradientsArgs {
    RowState state;
    LossKind loss;
    u32 uses_sample_weights;
    f64 scale;
    Slice<f64> class_factors;
    // These two are empty unless the derivatives are given.
    Slice<f64> negative_gradients;
    // It is empty too if they are all 1.
    Slice<f64> hessians;
    // What the given derivatives are multiplied by.
    f64 gradient_factor;
    f64 hessian_factor;
    Slice<u64> root_sums;
};
static_assert(sizeof(GradientsArgs) == 248 && AT(GradientsArgs, state, 0) && AT(GradientsArgs, loss, 152) && AT(GradientsArgs, uses_sample_weights, 156) && AT(GradientsArgs, scale, 160) && AT(GradientsArgs, class_factors, 168) && AT(GradientsArgs, negative_gradients, 184) && AT(GradientsArgs, hessians, 200) && AT(GradientsArgs, gradient_factor, 216) && AT(GradientsArgs, hessian_factor, 224) && AT(GradientsArgs, root_sums, 232));

struct EvaluateLossArgs {
    RowState state;
    LossKind loss;
    u32 unused;
    f64 parameter;
    f64 loss_factor;
    Slice<f64> class_factors;
    // Those of all rows, output after output.
    Slice<f64> negative_gradients;
    // Empty if they are not kept.
    Slice<f64> hessians;
    // The losses of all rows, and of those in the sample.
    Slice<u64> sums;
    // The bits of the largest size of a loss, a gradient, a Hessian and a residual.
    Slice<u64> sizes;
};
static_assert(sizeof(EvaluateLossArgs) == 256 && AT(EvaluateLossArgs, state, 0) && AT(EvaluateLossArgs, loss, 152) && AT(EvaluateLossArgs, unused, 156) && AT(EvaluateLossArgs, parameter, 160) && AT(EvaluateLossArgs, loss_factor, 168) && AT(EvaluateLossArgs, class_factors, 176) && AT(EvaluateLossArgs, negative_gradients, 192) && AT(EvaluateLossArgs, hessians, 208) && AT(EvaluateLossArgs, sums, 224) && AT(EvaluateLossArgs, sizes, 240));

struct SumLeafTermsArgs {
    RowState state;
    NodeIndex leaves;
    // Each row's term. If it is empty, that is the residual less its leaf's centre, clipped.
    Slice<f64> terms;
    Slice<f64> centres;
    f64 limit;
    f64 factor;
    Slice<f64> class_factors;
    Slice<u64> sums;
};
static_assert(sizeof(SumLeafTermsArgs) == 256 && AT(SumLeafTermsArgs, state, 0) && AT(SumLeafTermsArgs, leaves, 152) && AT(SumLeafTermsArgs, terms, 176) && AT(SumLeafTermsArgs, centres, 192) && AT(SumLeafTermsArgs, limit, 208) && AT(SumLeafTermsArgs, factor, 216) && AT(SumLeafTermsArgs, class_factors, 224) && AT(SumLeafTermsArgs, sums, 240));

struct AddToOneScoreArgs {
    RowState state;
    NodeIndex leaves;
    Slice<f64> values;
    u64 output;
};
static_assert(sizeof(AddToOneScoreArgs) == 200 && AT(AddToOneScoreArgs, state, 0) && AT(AddToOneScoreArgs, leaves, 152) && AT(AddToOneScoreArgs, values, 176) && AT(AddToOneScoreArgs, output, 192));

struct AddRowScoresArgs {
    Slice<f64> scores;
    Slice<f64> values;
};
static_assert(sizeof(AddRowScoresArgs) == 32 && AT(AddRowScoresArgs, scores, 0) && AT(AddRowScoresArgs, values, 16));

struct OneVsRestArgs {
    RowState state;
    f64 min_score;
    f64 max_score;
    f64 offset;
    Slice<f64> class_factors;
    Slice<u64> root_sums;
};
static_assert(sizeof(OneVsRestArgs) == 208 && AT(OneVsRestArgs, state, 0) && AT(OneVsRestArgs, min_score, 152) && AT(OneVsRestArgs, max_score, 160) && AT(OneVsRestArgs, offset, 168) && AT(OneVsRestArgs, class_factors, 176) && AT(OneVsRestArgs, root_sums, 192));

struct SumR2LossArgs {
    RowState state;
    NodeIndex leaves;
    f64 max_error;
    R2LossKind loss;
    u32 unused;
    // The weighted loss, then each leaf's squared errors.
    Slice<u64> sums;
};
static_assert(sizeof(SumR2LossArgs) == 208 && AT(SumR2LossArgs, state, 0) && AT(SumR2LossArgs, leaves, 152) && AT(SumR2LossArgs, max_error, 176) && AT(SumR2LossArgs, loss, 184) && AT(SumR2LossArgs, unused, 188) && AT(SumR2LossArgs, sums, 192));

struct UpdateR2WeightsArgs {
    RowState state;
    f64 vote;
    Slice<u64> totals;
};
static_assert(sizeof(UpdateR2WeightsArgs) == 176 && AT(UpdateR2WeightsArgs, state, 0) && AT(UpdateR2WeightsArgs, vote, 152) && AT(UpdateR2WeightsArgs, totals, 160));

// Buckets of equal width over a range of one node's residuals.
struct BucketRange {
    f64 low;
    f64 high;
    // The buckets for each unit of the residuals.
    f64 scale;
    u32 first_bucket;
    u32 buckets;
};
static_assert(sizeof(BucketRange) == 32 && AT(BucketRange, low, 0) && AT(BucketRange, high, 8) && AT(BucketRange, scale, 16) && AT(BucketRange, first_bucket, 24) && AT(BucketRange, buckets, 28));

struct BucketResidualsArgs {
    RowState state;
    NodeIndex nodes;
    Slice<BucketRange> ranges;
    u32 is_absolute;
    u32 only_sampled;
    Slice<u64> covers;
    // For each bucket, the keys of its highest residual and of minus its lowest.
    Slice<u64> extremes;
};
static_assert(sizeof(BucketResidualsArgs) == 232 && AT(BucketResidualsArgs, state, 0) && AT(BucketResidualsArgs, nodes, 152) && AT(BucketResidualsArgs, ranges, 176) && AT(BucketResidualsArgs, is_absolute, 192) && AT(BucketResidualsArgs, only_sampled, 196) && AT(BucketResidualsArgs, covers, 200) && AT(BucketResidualsArgs, extremes, 216));

// What holds for all nodes that are pruned together. The core's `PruneCells` explains it.
struct SplitLimits {
    u64 min_leaf_rows;
    f64 max_step;
    f64 rounding_margin;
    CostKind cost;
    u32 unused;
};
static_assert(sizeof(SplitLimits) == 32 && AT(SplitLimits, min_leaf_rows, 0) && AT(SplitLimits, max_step, 8) && AT(SplitLimits, rounding_margin, 16) && AT(SplitLimits, cost, 24) && AT(SplitLimits, unused, 28));

// The core's `PruneRequest`, with the node's histogram.
struct PrunedNode {
    Slice<u64> histogram;
    Slice<FeatureCells> layout;
    Slice<f64> scales;
    // Where its cells begin among those of all nodes.
    u64 first_link;
    f64 min_leaf_weight;
    f64 max_cost;
    f64 cost_scale;
};
static_assert(sizeof(PrunedNode) == 80 && AT(PrunedNode, histogram, 0) && AT(PrunedNode, layout, 16) && AT(PrunedNode, scales, 32) && AT(PrunedNode, first_link, 48) && AT(PrunedNode, min_leaf_weight, 56) && AT(PrunedNode, max_cost, 64) && AT(PrunedNode, cost_scale, 72));

// A cell that survived, and is divided into finer ones.
struct Window {
    // Its node's position in the step.
    u32 node;
    u32 feature;
    u32 first_bin;
    u32 last_bin;
    // If it is divided by value, a value's cell is the whole part of `(value - low) * scale`.
    f64 low;
    f64 scale;
};
static_assert(sizeof(Window) == 32 && AT(Window, node, 0) && AT(Window, feature, 4) && AT(Window, first_bin, 8) && AT(Window, last_bin, 12) && AT(Window, low, 16) && AT(Window, scale, 24));

// The windows of one look.
struct WindowList {
    // A window has 2 to this power of cells.
    u64 cell_bits;
    // For each cell of the look before, the window that it became, or NONE.
    Slice<u32> links;
    // One number: how many windows were asked for, which may be more than there is room for.
    Slice<u64> count;
    Slice<Window> windows;
    // For each window, the cumulative sums before it and after it.
    Slice<u64> ends;
    Slice<u64> cells;
    // It lets through the rows of all windows.
    BinFilter filter;
};
static_assert(sizeof(WindowList) == 128 && AT(WindowList, cell_bits, 0) && AT(WindowList, links, 8) && AT(WindowList, count, 24) && AT(WindowList, windows, 40) && AT(WindowList, ends, 56) && AT(WindowList, cells, 72) && AT(WindowList, filter, 88));

// A row in a window that is divided by value.
struct WindowRow {
    u32 row;
    // The position of its cell among those of all windows.
    u32 cell;
};
static_assert(sizeof(WindowRow) == 8 && AT(WindowRow, row, 0) && AT(WindowRow, cell, 4));

struct PruneArgs {
    BinnedTable table;
    RowState state;
    NodeIndex index;
    SplitLimits limits;
    Slice<PrunedNode> nodes;
    // For each node and feature.
    Slice<u8> is_searched;
    // For each feature and bin, whether all its rows have the value of its upper edge.
    Slice<u8> has_one_value;
    // For each feature, a bin with so many rows that they are found by subtraction, or NONE.
    Slice<u32> commonest_bins;
    // One for each channel.
    Slice<u64> zeros;
    // For each node, the key of minus the lowest cost of a valid split so far.
    Slice<u64> negated_best_costs;
    WindowList by_bin;
    WindowList by_value;
    Slice<u64> window_row_count;
    Slice<WindowRow> window_rows;
    Slice<u64> record_count;
    // For each node.
    Slice<u64> has_given_up;
    Slice<u64> records;
};
static_assert(sizeof(PruneArgs) == 752 && AT(PruneArgs, table, 0) && AT(PruneArgs, state, 112) && AT(PruneArgs, index, 264) && AT(PruneArgs, limits, 288) && AT(PruneArgs, nodes, 320) && AT(PruneArgs, is_searched, 336) && AT(PruneArgs, has_one_value, 352) && AT(PruneArgs, commonest_bins, 368) && AT(PruneArgs, zeros, 384) && AT(PruneArgs, negated_best_costs, 400) && AT(PruneArgs, by_bin, 416) && AT(PruneArgs, by_value, 544) && AT(PruneArgs, window_row_count, 672) && AT(PruneArgs, window_rows, 688) && AT(PruneArgs, record_count, 704) && AT(PruneArgs, has_given_up, 720) && AT(PruneArgs, records, 736));

KERNEL bin_values(BinValuesArgs);
KERNEL transpose_bins(BinnedTable);
KERNEL fetch_values(FetchValuesArgs);
KERNEL assign_classes(StartFitArgs);
KERNEL hold_out_rows(StartFitArgs);
KERNEL start_rows(StartFitArgs);
KERNEL list_node_rows(ListNodeRowsArgs);
KERNEL sum_rows(SumRowsArgs);
KERNEL sum_rows_in_global(SumRowsArgs);
KERNEL finish_histograms(FinishHistogramsArgs);
KERNEL read_cells(ReadCellsArgs);
KERNEL refine_from_rows(RefineArgs);
KERNEL score_histograms(PruneArgs);
KERNEL open_bin_windows(PruneArgs);
KERNEL clear_bin_windows(PruneArgs);
KERNEL sum_bin_windows(PruneArgs);
KERNEL score_bin_windows(PruneArgs);
KERNEL open_value_windows(PruneArgs);
KERNEL clear_value_windows(PruneArgs);
KERNEL sum_value_windows(PruneArgs);
KERNEL score_value_windows(PruneArgs);
KERNEL list_surviving_rows(PruneArgs);
KERNEL partition_rows(PartitionArgs);
KERNEL sum_leaves(SumLeavesArgs);
KERNEL multiply_weights(MultiplyWeightsArgs);
KERNEL clip_weights(ClipWeightsArgs);
KERNEL sample_rows(SampleRowsArgs);
KERNEL read_rows(ReadRowsArgs);
KERNEL add_scores(LeafValuesArgs);
KERNEL compute_gradients(GradientsArgs);
KERNEL compute_class_gradients(GradientsArgs);
KERNEL compute_one_vs_rest_weights(OneVsRestArgs);
KERNEL bucket_residuals(BucketResidualsArgs);
KERNEL evaluate_loss(EvaluateLossArgs);
KERNEL sum_leaf_terms(SumLeafTermsArgs);
KERNEL add_to_one_score(AddToOneScoreArgs);
KERNEL add_row_scores(AddRowScoresArgs);
KERNEL max_abs_error(LeafValuesArgs);
KERNEL sum_r2_loss(SumR2LossArgs);
KERNEL update_r2_weights(UpdateR2WeightsArgs);
