//! Which nodes are grown from histograms of rounded sums, and how finely those look at their rows.
//!
//! Rounded sums win where nodes are small or middling. Large nodes are quicker from the back end's
//! finer histograms, whose root is carried from round to round while only weights change. Like all
//! of the plan, this changes no model. The groups `Public data` and `Depth and rounds` of
//! `python -m benchmarks.grid` measure the values here.

use super::{NodeSize, TableShape};
use crate::backend::{Channels, Workload};
use crate::params::Criterion;

/// The ranks and bins take 9 bytes for each value. This keeps them to 288 MiB.
const MAX_VALUES: u64 = 1 << 25;

/// The rows' contributions are copied in every round, which past this many no longer pays.
const MAX_TABLE_ROWS: u64 = 1 << 21;

/// A rounded histogram has at most 256 cells. In a *large* node, of more rows than this, they are too
/// full to be pruned once the best split hardly stands out from chance.
const MAX_NODE_ROWS: u64 = 40_000;

/// So large nodes are given up once those of a tree list this share of the table's values.
const MAX_LISTED_SHARE: f64 = 0.1;

/// The most rows for each leaf of a full tree, if all features have many values.
const MAX_LEAF_ROWS_IF_REWEIGHTING: f64 = 600.0;
const MAX_LEAF_ROWS: f64 = 4000.0;

/// A scan takes several outputs in one vector, so with those it wins below this many rows for a leaf.
const MIN_LEAF_ROWS_FOR_SEVERAL_OUTPUTS: f64 = 400.0;

/// The other ways skip a feature's common value, and rounded histograms do not. So this share of
/// the values must be uncommon.
const MIN_UNCOMMON_SHARE: f64 = 0.3;
const MIN_UNCOMMON_SHARE_FOR_SEVERAL_OUTPUTS: f64 = 0.9;

/// Each histogram has this many outputs at most, which bounds its memory.
const MAX_OUTPUTS: usize = 16;

/// A node with fewer rows than each of these has half as many cells.
const ROWS_FOR_FINER_CELLS: [usize; 3] = [1500, 300, 80];

/// Up to this many rows are quicker to compare pairwise than to add to cells.
const MAX_PAIRWISE_ROWS: usize = 32;

/// A tree or subtree that takes less time than this loses more by moving its rows between cores than it gains.
const MIN_SHARED_NANOSECONDS: usize = 400_000;
const MIN_SUBTREE_NANOSECONDS: usize = 75_000;

/// For trees that are grown from rounded sums.
#[derive(Clone, Copy, Debug)]
pub struct RoundedPlan {
    /// The features times the terms of the cost.
    sums_per_row: usize,
    /// The most rows of a node that is not large.
    max_node_rows: u64,
    /// How many rows the large nodes of a tree may list.
    max_listed_rows: u64,
    /// The most rows of a node for each leaf that it may get.
    max_leaf_rows: f64,
}

impl RoundedPlan {
    /// The plan for trees that split these channels by this criterion, if it is the quickest.
    pub fn if_quickest(
        table: &TableShape,
        workload: Workload,
        criterion: Criterion,
        channels: Channels,
    ) -> Option<Self> {
        let (values, leaf_rows) =
            (table.rows.saturating_mul(table.features), table.rows as f64 / workload.max_leaves);
        let uncommon_share = table.uncommon_values as f64 / values as f64;
        let many_valued_share = table.histogram_cost / table.features as f64;
        let suits_channels = match channels {
            Channels::ClassWeights { classes, .. } => classes <= 2,
            _ if channels.scores_per_row() == 1 => true,
            _ => {
                channels.scores_per_row() <= MAX_OUTPUTS
                    && leaf_rows >= MIN_LEAF_ROWS_FOR_SEVERAL_OUTPUTS
                    && uncommon_share.min(many_valued_share)
                        >= MIN_UNCOMMON_SHARE_FOR_SEVERAL_OUTPUTS
            }
        };
        let max_leaf_rows = many_valued_share * max_leaf_rows(workload);
        let is_quickest = suits_channels
            && uncommon_share >= MIN_UNCOMMON_SHARE
            && leaf_rows <= max_leaf_rows
            && Self::may_be_quickest(table.rows, table.features, workload);
        let plan = Self::new(table, criterion, channels, MAX_NODE_ROWS).filter(|_| is_quickest)?;
        let max_listed_rows = (MAX_LISTED_SHARE * values as f64) as u64;
        Some(Self { max_listed_rows, max_leaf_rows, ..plan })
    }

    /// Whether it may be, for all that is known before a table is binned.
    fn may_be_quickest(rows: u64, features: u64, workload: Workload) -> bool {
        rows <= MAX_TABLE_ROWS
            && rows.saturating_mul(features) <= MAX_VALUES
            && rows as f64 <= workload.max_leaves * max_leaf_rows(workload)
    }

    /// Whether it may be for every node of every tree.
    pub fn may_take_whole_trees(rows: u64, features: u64, workload: Workload) -> bool {
        rows <= MAX_NODE_ROWS && Self::may_be_quickest(rows, features, workload)
    }

    /// The plan for nodes of up to this many rows, or `None` if rounded sums cannot bound the criterion.
    pub fn new(
        table: &TableShape,
        criterion: Criterion,
        channels: Channels,
        max_node_rows: u64,
    ) -> Option<Self> {
        let sums_per_row = table.features as usize * channels.scores_per_row().max(1);
        let plan =
            Self { sums_per_row, max_node_rows, max_listed_rows: 0, max_leaf_rows: f64::INFINITY };
        criterion.is_least_squares().then_some(plan)
    }

    pub fn is_large(&self, rows: u64) -> bool {
        rows > self.max_node_rows
    }

    /// Whether it takes a node and all below it, if the large nodes of recent trees listed this many
    /// rows on average.
    pub fn takes(&self, node: NodeSize, listed_rows: u64) -> bool {
        let leaves = 2f64.powi(node.levels.min(64) as i32);
        node.sampled_rows as f64 <= leaves * self.max_leaf_rows
            && (!self.is_large(node.sampled_rows) || listed_rows < self.max_listed_rows)
    }

    /// The shift of a histogram of this many rows, or `None` if they are searched pairwise.
    pub fn shift(&self, rows: usize) -> Option<u8> {
        let coarser = ROWS_FOR_FINER_CELLS.into_iter().filter(|&least| rows < least);
        (rows > MAX_PAIRWISE_ROWS).then(|| coarser.count() as u8)
    }

    /// Whether a tree of this many rows and levels gains from other threads.
    pub fn is_worth_sharing(&self, rows: usize, levels: usize) -> bool {
        self.nanoseconds(rows, levels) >= MIN_SHARED_NANOSECONDS
    }

    /// Whether a subtree of such a tree is worth offering to another thread.
    pub fn is_worth_a_thread(&self, rows: usize, levels: usize) -> bool {
        self.nanoseconds(rows, levels) >= MIN_SUBTREE_NANOSECONDS
    }

    /// The rough time to grow a subtree of this many rows and levels.
    fn nanoseconds(&self, rows: usize, levels: usize) -> usize {
        let levels = levels.min(rows.max(1).ilog2() as usize + 1);
        let nodes = ((1usize << levels) - 1).min(rows / 4);
        rows * levels * (2 + self.sums_per_row / 4) + nodes * (2000 + 80 * self.sums_per_row)
    }
}

fn max_leaf_rows(workload: Workload) -> f64 {
    if workload.touches_every_row { MAX_LEAF_ROWS } else { MAX_LEAF_ROWS_IF_REWEIGHTING }
}
