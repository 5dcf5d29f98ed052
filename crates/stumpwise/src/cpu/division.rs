//! How threads share a table. Both ways keep each thread's data in its own cache, since moving a
//! histogram between cores costs more than building it.
//!
//! - A *shard* is a run of rows with histograms of its own. Shards divide the work on rows, and
//!   each repeats the work on cells. That suits a tall table.
//! - A *feature block* is a run of features with its own copy of the rows' weights and nodes.
//!   Blocks divide the work on cells, and each repeats the work on rows. That suits a wide table.
//!
//! As many shards are taken as pay, and the threads that are left go to blocks. No model depends
//! on the division. `python -m benchmarks.scaling` measures two threads against one for the values
//! of [`Thresholds::REWEIGHTING`]. The others name their group of `python -m benchmarks.grid`.

use std::ops::Range;

use stumpwise_model::{Column, Dataset, Table, Target, Threads};

use crate::backend::Workload;
use crate::plan::RoundedPlan;

/// The sizes from which shards and blocks pay, for one kind of workload.
struct Thresholds {
    /// A shard's rows have to outweigh its cells, which takes this many for each numeric feature.
    /// Categorical features have too few cells to count.
    shard_rows_per_feature: f64,
    /// Each leaf has a histogram in every shard, which takes this many more rows to outweigh. Group
    /// `Depth and rounds`.
    shard_rows_per_leaf: f64,
    /// No shard pays with fewer rows than this, even where the features are too few for blocks.
    min_shard_rows: f64,
    /// Up to this many rows, their weights and nodes are in the cache, and blocks repeat the work
    /// on them cheaply enough to beat shards.
    cached_rows: f64,
    /// How much work a value of the table is, against that when only weights change.
    work_per_value: usize,
}

impl Thresholds {
    /// For rounds that touch only the rows whose weight changes, as AdaBoost's do.
    const REWEIGHTING: Self = Self {
        shard_rows_per_feature: 4_000.0,
        shard_rows_per_leaf: 1_000.0,
        min_shard_rows: 20_000.0,
        cached_rows: 125_000.0,
        work_per_value: 1,
    };

    /// For rounds that work on every row. Each block would repeat all that, so shards pay far
    /// sooner. Groups `Algorithms`, `Regression` and `Controls`.
    const EVERY_ROW: Self = Self {
        shard_rows_per_feature: 800.0,
        shard_rows_per_leaf: 1_000.0,
        min_shard_rows: 6_000.0,
        cached_rows: 0.0,
        work_per_value: 4,
    };

    /// For such rounds with many classes, where the work on a row grows with those. Group `Public data`.
    const EVERY_ROW_AND_CLASS: Self =
        Self { shard_rows_per_feature: 300.0, shard_rows_per_leaf: 0.0, ..Self::EVERY_ROW };
}

/// With fewer features than this, a block's own work is less than the work on rows that it repeats.
/// Group `Columns`.
const MIN_BLOCK_FEATURES: usize = 6;

/// With less work than this many values of two classes, a block saves less than it costs to wait
/// for at every step. `benchmarks.scaling`, in its small tables.
const MIN_BLOCK_VALUES: usize = 120_000;

/// Screening a sparse feature's total costs as much as this many stored rows. Group `Columns`.
const STORED_ROWS_PER_SPARSE_FEATURE: usize = 8;

/// The numbers of shards and of feature blocks. Their product is the threads that are used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Division {
    pub shards: usize,
    pub feature_blocks: usize,
}

impl Division {
    /// The quickest for this workload.
    pub fn new(data: &Dataset, workload: Workload, threads: Threads) -> Self {
        let has_many_classes =
            matches!(data.target(), Target::Classes { labels, .. } if labels.len() > 2);
        let thresholds = match workload.touches_every_row {
            true if has_many_classes => Thresholds::EVERY_ROW_AND_CLASS,
            true => Thresholds::EVERY_ROW,
            false => Thresholds::REWEIGHTING,
        };
        let (rows, threads) = (data.table().rows() as f64, threads.count());
        let features = data.table().columns().len() as u64;
        let is_dense =
            !data.table().columns().iter().any(|own| matches!(own, Column::Sparse { .. }));
        let is_rounded = is_dense
            && !has_many_classes
            && RoundedPlan::may_take_whole_trees(rows as u64, features, workload);
        // A tree that is grown from rounded sums needs none of our histograms.
        if is_rounded {
            let shards = (rows / Thresholds::EVERY_ROW.min_shard_rows) as usize;
            return Self { shards: shards.clamp(1, threads), feature_blocks: 1 };
        }
        let useful_blocks = thresholds.useful_blocks(data);
        let shards_that_pay = (rows / thresholds.rows_per_shard(data.table(), workload)) as usize;
        // Threads that blocks cannot use go to smaller shards than would otherwise pay.
        let shards_for_idle_threads =
            (threads / useful_blocks).min((rows / thresholds.min_shard_rows) as usize);
        let shards = shards_that_pay.max(shards_for_idle_threads).clamp(1, threads);
        Self { shards, feature_blocks: (threads / shards).min(useful_blocks) }
    }

    /// Each shard's rows.
    pub fn row_ranges(self, table: &Table) -> impl Iterator<Item = Range<usize>> + use<> {
        let (rows, shards) = (table.rows(), self.shards);
        (0..shards).map(move |shard| rows * shard / shards..rows * (shard + 1) / shards)
    }

    /// Each block's features, which are about equal work. Blocks that get none are left out, unless
    /// there is only one.
    pub fn feature_ranges(self, table: &Table) -> Vec<Range<usize>> {
        let mut total_work = 0;
        let mut work_before = Vec::with_capacity(table.columns().len());
        for column in table.columns() {
            work_before.push(total_work);
            total_work += match column {
                Column::Sparse { rows, .. } => rows.len() + STORED_ROWS_PER_SPARSE_FEATURE,
                // The 1 keeps the features of a table without rows apart.
                _ => table.rows() + 1,
            };
        }
        let blocks = self.feature_blocks;
        let start_of =
            |block: usize| work_before.partition_point(|&work| work < total_work * block / blocks);
        let ranges = (0..blocks).map(|block| start_of(block)..start_of(block + 1));
        ranges.filter(|features| !features.is_empty() || blocks == 1).collect()
    }
}

impl Thresholds {
    /// The most feature blocks that each have enough work.
    fn useful_blocks(&self, data: &Dataset) -> usize {
        let (rows, features) = (data.table().rows(), data.table().columns().len());
        let class_pairs = match data.target() {
            Target::Classes { labels, .. } => labels.len().div_ceil(2),
            Target::Values(_) => 1,
        };
        let values = (rows * features).saturating_mul(class_pairs * self.work_per_value);
        (features / MIN_BLOCK_FEATURES).min(values / MIN_BLOCK_VALUES).max(1)
    }

    /// The rows from which one more shard is quicker than one more block.
    fn rows_per_shard(&self, table: &Table, workload: Workload) -> f64 {
        let is_numeric = |column: &&Column| !matches!(column, Column::Categories { .. });
        let numeric_features = table.columns().iter().filter(is_numeric).count() as f64;
        // With few numeric features a shard has few cells, and wins even while rows are cached.
        let while_cached = self.cached_rows.min(self.min_shard_rows * numeric_features);
        let for_cells = self.shard_rows_per_feature * numeric_features;
        for_cells.max(while_cached).max(self.min_shard_rows)
            + self.shard_rows_per_leaf * workload.max_leaves.min(table.rows() as f64)
    }
}
