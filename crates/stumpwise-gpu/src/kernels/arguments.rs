//! What the kernels take. A flag is a number that is 0 or 1, and "by class" means an entry for each
//! active class. After a change here, run `python scripts/compile_kernels.py`.

use super::mirror::mirrored;
use crate::cuda::Slice;

mirrored! {
    constants:

    /// In place of a node, a position or a number that there is not.
    const NONE: u32 = u32::MAX;
    /// The threads of a block, unless a kernel says otherwise.
    const THREADS: u32 = 256;
    /// The most threads that a block can have.
    const MAX_THREADS: u32 = 1024;
    /// Arrays with an entry for each row are padded to a multiple of this.
    const ROW_PADDING: u32 = 2048;
    /// The class of a row that takes no part in the fit.
    const INACTIVE: u16 = stumpwise::backend::INACTIVE;

    enums:

    /// Where derivatives come from.
    enum LossKind { LogLoss, SquaredError, Huber, Exponential, AbsoluteError, Quantile, Tweedie, Given, }

    /// The loss of AdaBoost.R2.
    enum R2LossKind { Linear, Square, Exponential, }

    /// What a split costs. A pair is two neighbouring channels that make a problem of two classes.
    enum CostKind { GiniOfPairs, GiniOfClasses, NewtonSteps, }

    structs:

    /// A feature's values, which may lie in an array of the caller's, and its edges.
    struct DeviceColumn {
        address: u64,
        /// The bytes from one row's value to the next.
        stride: i64,
        /// Where its edges begin among those of all features.
        first_edge: u64,
        edge_count: u32,
        is_double: u32,
    }

    /// The features.
    struct BinnedTable {
        rows: u64,
        padded_rows: u64,
        features: u64,
        /// A multiple of 8.
        padded_features: u64,
        columns: Slice<DeviceColumn>,
        /// Each row's position in the columns. It is empty if that is the row's number.
        positions: Slice<u32>,
        edges: Slice<f64>,
        /// The bins of one feature after another, for the kernels that need few features.
        bins_by_feature: Slice<u16>,
        /// The bins of one row after another, for building histograms.
        bins_by_row: Slice<u16>,
    }

    /// What a fit knows of each row.
    struct RowState {
        /// Its active class, or INACTIVE.
        classes: Slice<u16>,
        /// The leaf that it is in, or NONE if it takes no part.
        nodes: Slice<u32>,
        weights: Slice<f64>,
        /// `outputs` for each row.
        scores: Slice<f64>,
        /// `width` for each row. It is empty if a row adds only its weight, to its class's channel.
        contributions: Slice<u64>,
        /// Empty if every row counts once.
        sample_counts: Slice<u32>,
        /// Empty for classes.
        targets: Slice<f64>,
        /// Empty if all are 1.
        sample_weights: Slice<f64>,
        weight_unit: f64,
        active_classes: u32,
        /// The number of channels.
        width: u32,
        outputs: u32,
        is_one_vs_rest: u32,
    }

    /// Finds a row's node in a step's list of nodes.
    struct NodeIndex {
        /// For each node, its position or NONE. The last entry is NONE, and stands for all beyond.
        positions: Slice<u32>,
        /// The bits of a node's number that count. The root holds every training row, whatever its
        /// leaf, so for the root only the top bit does, which tells NONE from any node.
        mask: u32,
        unused: u32,
    }

    /// A row that is to be added to a histogram.
    struct ListEntry {
        row: u32,
        active_class: u32,
        /// What it adds to its class. If it has contributions, how many times it counts.
        weight: u64,
    }

    /// Lists of rows, one after another.
    struct RowLists {
        entries: Slice<ListEntry>,
        /// Where each list begins. It has room for all rows of its node.
        starts: Slice<u32>,
        /// They begin as 0.
        lengths: Slice<u32>,
    }

    /// A feature's cells in a histogram.
    struct FeatureCells {
        /// The position of the first among the cells of all features.
        start: u64,
        /// The number of the first, as `cell_of` counts. Empty cells at the ends are not stored.
        first: u32,
        count: u32,
        /// A cell holds 2 to this power of bins.
        shift: u32,
        unused: u32,
    }

    /// The features and channels whose sums one block keeps in shared memory.
    struct HistogramTile {
        first_feature: u32,
        /// 8, 16 or 32.
        features: u32,
        first_channel: u32,
        channels: u32,
        /// The most cells of any of its features.
        cells: u32,
        /// Whether its last channel is the count of rows.
        has_count: u32,
    }

    /// One of `count` equal parts of a list.
    struct ListPart {
        list: u32,
        number: u32,
        count: u32,
    }

    /// The histograms that come from one list of rows.
    struct HistogramTask {
        layout: Slice<FeatureCells>,
        /// Where the rows are summed. It begins as zeros.
        cells: Slice<u64>,
        /// The histogram of those rows, if it is wanted.
        own: Slice<u64>,
        /// The histogram of `parent` without those rows, if it is wanted. It may be `parent` itself.
        sibling: Slice<u64>,
        parent: Slice<u64>,
        /// It is at least as fine as `layout`.
        parent_layout: Slice<FeatureCells>,
    }

    /// Asks for the cells `first..=last` of a feature, merged as `cell_of` says for `more_shift`.
    struct CellRun {
        histogram: Slice<u64>,
        out: Slice<u64>,
        cells: FeatureCells,
        first: u32,
        last: u32,
        more_shift: u64,
    }

    /// A run of bins. Zeros make an empty one, and a maximum widens either end.
    struct BinRange {
        inverted_first: u32,
        last: u32,
    }

    /// The bins that a scan of the rows looks for.
    struct BinFilter {
        nodes: u64,
        /// For each 32 features, for each node: a bit for each feature that has a range.
        feature_masks: Slice<u32>,
        /// For each feature, for each node.
        ranges: Slice<BinRange>,
    }

    /// A bin query that is answered from rows.
    struct RowQuery {
        /// Where its cells begin or, if it lists rows, its number among those that do.
        out: u64,
        first: u32,
        last: u32,
        /// The highest `last` of this query and those before it, in the same node and feature.
        furthest_last: u32,
        /// NONE lists the rows.
        shift: u32,
    }

    /// Which rows of a node go left.
    struct SplitTest {
        threshold: f64,
        threshold_bin: u32,
        /// Where its bits for the categories that go left begin, or NONE for a threshold.
        first_category_word: u32,
        feature: u32,
        missing_left: u32,
        left: u32,
        unused: u32,
    }

    struct BinValuesArgs {
        table: BinnedTable,
        /// A multiple of ROW_PADDING. There is a block for each feature and that many rows.
        first_row: u64,
        /// For each feature and bin.
        rows_in_bin: Slice<u32>,
        /// Likewise, or empty if no feature has ties.
        is_mixed: Slice<u32>,
    }

    struct FetchValuesArgs {
        table: BinnedTable,
        rows: Slice<u64>,
        /// One feature after another.
        values: Slice<f64>,
    }

    struct StartFitArgs {
        state: RowState,
        rows: u64,
        /// Each row's class in the schema. It is empty in regression.
        labels: Slice<u32>,
        active_class_of: Slice<u16>,
        held_out: Slice<u64>,
        /// The rows by class, then the cover by class.
        root_counts: Slice<u64>,
    }

    struct ListNodeRowsArgs {
        table: BinnedTable,
        state: RowState,
        nodes: NodeIndex,
        lists: RowLists,
    }

    struct SumRowsArgs {
        table: BinnedTable,
        state: RowState,
        lists: RowLists,
        /// One for each list.
        tasks: Slice<HistogramTask>,
        /// There is a block for each part and tile.
        parts: Slice<ListPart>,
        tiles: Slice<HistogramTile>,
        /// It is 0 if the lists hold changes of weight, of rows that are counted already.
        counts_rows: u64,
    }

    struct FinishHistogramsArgs {
        tasks: Slice<HistogramTask>,
        features: u64,
        width: u64,
    }

    struct ReadCellsArgs {
        runs: Slice<CellRun>,
        width: u64,
    }

    struct RefineArgs {
        table: BinnedTable,
        state: RowState,
        nodes: NodeIndex,
        filter: BinFilter,
        /// Sorted by feature, node and first bin.
        queries: Slice<RowQuery>,
        /// For each feature, for each node: where its queries begin. Then the number of all.
        query_starts: Slice<u32>,
        cells: Slice<u64>,
        record_count: Slice<u64>,
        records: Slice<u64>,
    }

    struct PartitionArgs {
        table: BinnedTable,
        state: RowState,
        nodes: NodeIndex,
        tests: Slice<SplitTest>,
        category_words: Slice<u32>,
        /// For each left child, its rows by class and then its cover.
        left_counts: Slice<u64>,
    }

    struct SumLeavesArgs {
        state: RowState,
        leaves: NodeIndex,
        channels: u64,
        /// `channels` for each leaf.
        sums: Slice<u64>,
    }

    /// What the kernels that change weights have in common.
    struct WeightChanges {
        table: BinnedTable,
        state: RowState,
        /// The sums of the quantized weights, by class.
        totals: Slice<u64>,
        /// One list for the rows that change, or none.
        lists: RowLists,
    }

    struct MultiplyWeightsArgs {
        changes: WeightChanges,
        leaves: NodeIndex,
        factors: Slice<f64>,
    }

    struct ClipWeightsArgs {
        changes: WeightChanges,
        low: Slice<f64>,
        high: Slice<f64>,
    }

    struct SampleRowsArgs {
        state: RowState,
        key: u64,
        by_weight: u64,
        rates: Slice<f64>,
        min_weights: Slice<f64>,
        root_sums: Slice<u64>,
    }

    struct ReadRowsArgs {
        state: RowState,
        rows: Slice<u64>,
        /// `per_row` numbers for each row. If it is empty, the sample counts are read.
        source: Slice<f64>,
        per_row: u64,
        values: Slice<f64>,
    }

    struct LeafValuesArgs {
        state: RowState,
        leaves: NodeIndex,
        values: Slice<f64>,
        /// One key of a `WarpMaximum`.
        maximum: Slice<u64>,
    }

    struct GradientsArgs {
        state: RowState,
        loss: LossKind,
        uses_sample_weights: u32,
        scale: f64,
        class_factors: Slice<f64>,
        /// These two are empty unless the derivatives are given.
        negative_gradients: Slice<f64>,
        /// It is empty too if they are all 1.
        hessians: Slice<f64>,
        /// What the given derivatives are multiplied by.
        gradient_factor: f64,
        hessian_factor: f64,
        root_sums: Slice<u64>,
    }

    struct EvaluateLossArgs {
        state: RowState,
        loss: LossKind,
        unused: u32,
        parameter: f64,
        loss_factor: f64,
        class_factors: Slice<f64>,
        /// Those of all rows, output after output.
        negative_gradients: Slice<f64>,
        /// Empty if they are not kept.
        hessians: Slice<f64>,
        /// The losses of all rows, and of those in the sample.
        sums: Slice<u64>,
        /// The bits of the largest size of a loss, a gradient, a Hessian and a residual.
        sizes: Slice<u64>,
    }

    struct SumLeafTermsArgs {
        state: RowState,
        leaves: NodeIndex,
        /// Each row's term. If it is empty, that is the residual less its leaf's centre, clipped.
        terms: Slice<f64>,
        centres: Slice<f64>,
        limit: f64,
        factor: f64,
        class_factors: Slice<f64>,
        sums: Slice<u64>,
    }

    struct AddToOneScoreArgs {
        state: RowState,
        leaves: NodeIndex,
        values: Slice<f64>,
        output: u64,
    }

    struct AddRowScoresArgs {
        scores: Slice<f64>,
        values: Slice<f64>,
    }

    struct OneVsRestArgs {
        state: RowState,
        min_score: f64,
        max_score: f64,
        offset: f64,
        class_factors: Slice<f64>,
        root_sums: Slice<u64>,
    }

    struct SumR2LossArgs {
        state: RowState,
        leaves: NodeIndex,
        max_error: f64,
        loss: R2LossKind,
        unused: u32,
        /// The weighted loss, then each leaf's squared errors.
        sums: Slice<u64>,
    }

    struct UpdateR2WeightsArgs {
        state: RowState,
        vote: f64,
        totals: Slice<u64>,
    }

    /// Buckets of equal width over a range of one node's residuals.
    struct BucketRange {
        low: f64,
        high: f64,
        /// The buckets for each unit of the residuals.
        scale: f64,
        first_bucket: u32,
        buckets: u32,
    }

    struct BucketResidualsArgs {
        state: RowState,
        nodes: NodeIndex,
        ranges: Slice<BucketRange>,
        is_absolute: u32,
        only_sampled: u32,
        covers: Slice<u64>,
        /// For each bucket, the keys of its highest residual and of minus its lowest.
        extremes: Slice<u64>,
    }

    /// What holds for all nodes that are pruned together. The core's `PruneCells` explains it.
    struct SplitLimits {
        min_leaf_rows: u64,
        max_step: f64,
        rounding_margin: f64,
        cost: CostKind,
        unused: u32,
    }

    /// The core's `PruneRequest`, with the node's histogram.
    struct PrunedNode {
        histogram: Slice<u64>,
        layout: Slice<FeatureCells>,
        scales: Slice<f64>,
        /// Where its cells begin among those of all nodes.
        first_link: u64,
        min_leaf_weight: f64,
        max_cost: f64,
        cost_scale: f64,
    }

    /// A cell that survived, and is divided into finer ones.
    struct Window {
        /// Its node's position in the step.
        node: u32,
        feature: u32,
        first_bin: u32,
        last_bin: u32,
        /// If it is divided by value, a value's cell is the whole part of `(value - low) * scale`.
        low: f64,
        scale: f64,
    }

    /// The windows of one look.
    struct WindowList {
        /// A window has 2 to this power of cells.
        cell_bits: u64,
        /// For each cell of the look before, the window that it became, or NONE.
        links: Slice<u32>,
        /// One number: how many windows were asked for, which may be more than there is room for.
        count: Slice<u64>,
        windows: Slice<Window>,
        /// For each window, the cumulative sums before it and after it.
        ends: Slice<u64>,
        cells: Slice<u64>,
        /// It lets through the rows of all windows.
        filter: BinFilter,
    }

    /// A row in a window that is divided by value.
    struct WindowRow {
        row: u32,
        /// The position of its cell among those of all windows.
        cell: u32,
    }

    struct PruneArgs {
        table: BinnedTable,
        state: RowState,
        index: NodeIndex,
        limits: SplitLimits,
        nodes: Slice<PrunedNode>,
        /// For each node and feature.
        is_searched: Slice<u8>,
        /// For each feature and bin, whether all its rows have the value of its upper edge.
        has_one_value: Slice<u8>,
        /// For each feature, a bin with so many rows that they are found by subtraction, or NONE.
        commonest_bins: Slice<u32>,
        /// One for each channel.
        zeros: Slice<u64>,
        /// For each node, the key of minus the lowest cost of a valid split so far.
        negated_best_costs: Slice<u64>,
        by_bin: WindowList,
        by_value: WindowList,
        window_row_count: Slice<u64>,
        window_rows: Slice<WindowRow>,
        record_count: Slice<u64>,
        /// For each node.
        has_given_up: Slice<u64>,
        records: Slice<u64>,
    }

    kernels:

    fn bin_values(BinValuesArgs);
    fn transpose_bins(BinnedTable);
    fn fetch_values(FetchValuesArgs);
    fn assign_classes(StartFitArgs);
    fn hold_out_rows(StartFitArgs);
    fn start_rows(StartFitArgs);
    fn list_node_rows(ListNodeRowsArgs);
    fn sum_rows(SumRowsArgs);
    fn sum_rows_in_global(SumRowsArgs);
    fn finish_histograms(FinishHistogramsArgs);
    fn read_cells(ReadCellsArgs);
    fn refine_from_rows(RefineArgs);
    fn score_histograms(PruneArgs);
    fn open_bin_windows(PruneArgs);
    fn clear_bin_windows(PruneArgs);
    fn sum_bin_windows(PruneArgs);
    fn score_bin_windows(PruneArgs);
    fn open_value_windows(PruneArgs);
    fn clear_value_windows(PruneArgs);
    fn sum_value_windows(PruneArgs);
    fn score_value_windows(PruneArgs);
    fn list_surviving_rows(PruneArgs);
    fn partition_rows(PartitionArgs);
    fn sum_leaves(SumLeavesArgs);
    fn multiply_weights(MultiplyWeightsArgs);
    fn clip_weights(ClipWeightsArgs);
    fn sample_rows(SampleRowsArgs);
    fn read_rows(ReadRowsArgs);
    fn add_scores(LeafValuesArgs);
    fn compute_gradients(GradientsArgs);
    fn compute_class_gradients(GradientsArgs);
    fn compute_one_vs_rest_weights(OneVsRestArgs);
    fn bucket_residuals(BucketResidualsArgs);
    fn evaluate_loss(EvaluateLossArgs);
    fn sum_leaf_terms(SumLeafTermsArgs);
    fn add_to_one_score(AddToOneScoreArgs);
    fn add_row_scores(AddRowScoresArgs);
    fn max_abs_error(LeafValuesArgs);
    fn sum_r2_loss(SumR2LossArgs);
    fn update_r2_weights(UpdateR2WeightsArgs);
}

#[test]
fn the_cuda_header_declares_the_same() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/arguments.cuh");
    let first_line = "// Generated from src/kernels/arguments.rs by scripts/compile_kernels.py.";
    let header = format!("{first_line}\n{}\n", cuda_declarations().join("\n"));
    if std::env::var_os("STUMPWISE_WRITE_KERNEL_HEADER").is_some() {
        std::fs::write(path, &header).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == header, "run scripts/compile_kernels.py");
}
