//! Which nodes are searched by sorted scans, and which from histograms.
//!
//! A scan's time grows with a node's rows, and a histogram's mostly does not. The rows at which the
//! two take equally long are the *limit*. Like all of the plan, it changes no model. The groups
//! `Public data` and `Depth and rounds` of `python -m benchmarks.grid` measure the values here.

use super::TableShape;
use crate::backend::Channels;
use crate::params::Criterion;

/// An entry of a sorted list has this many bits for a row of its subtree, and the rest of 32 for the
/// rank of a value in the table. That limits the rows of both.
pub const ROW_BITS: u32 = 14;
const MAX_SUBTREE_ROWS: u64 = 1 << ROW_BITS;
const MAX_TABLE_ROWS: u64 = 1 << (u32::BITS - ROW_BITS);

/// The sorted table takes 8 bytes for each value. This keeps it to 256 MiB.
const MAX_SORTED_VALUES: u64 = 1 << 25;

/// A scan's memory and time grow with rows times channels, even where a row has one weight.
const MAX_SCANNED_CHANNELS: usize = 256;

/// The limit for features of many values. Gradients have wider cells and looser bounds than class
/// weights, and several outputs are scanned side by side in one vector.
const LIMIT_FOR_CLASS_WEIGHTS: f64 = 300.0;
const LIMIT_FOR_ONE_OUTPUT: f64 = 900.0;
const LIMIT_FOR_SEVERAL_OUTPUTS: f64 = 1800.0;

/// Features that are left out of most rows' lists raise the limit by at most this factor.
const MAX_SPARSE_FACTOR: f64 = 4.0;

/// Turning to a feature takes as long as scanning this many entries, which shows in sparse tables.
const ENTRIES_PER_FEATURE: u64 = 15;

/// A node on the last level has to pay for its lists with one scan, so its limit is this share.
const LAST_LEVEL_SHARE: f64 = 0.6;

/// The root's lists serve every round, which raises its limit by this share for each further level.
/// That is less where the time goes into turning to features, since splits on such rare ones leave
/// nearly all rows in one child.
const ROOT_SHARE_PER_LEVEL: f64 = 0.4;

/// Making the lists of any subtrees takes a pass over the sorted table. A node that is scanned saves
/// about as much time as that takes for this many times the limit in rows.
const PASSED_ROWS_PER_SAVED_NODE: f64 = 1.0;

/// A subtree that has room for all its levels has about one split for this many rows.
const ROWS_PER_SPLIT: u64 = 8;

/// What the choice depends on for one node.
#[derive(Clone, Copy, Debug)]
pub struct NodeSize {
    pub rows: u64,
    pub sampled_rows: u64,
    /// How many levels of splits may still begin at it.
    pub levels: usize,
    /// Whether it counts as the root, whose lists serve every round.
    pub is_root: bool,
}

/// The choice for one table.
#[derive(Clone, Copy, Debug)]
pub struct ScanPlan {
    table_rows: u64,
    /// What the table's features multiply the limit by. It is 0 if nothing may be scanned.
    table_factor: f64,
    root_share_per_level: f64,
    limit: f64,
}

impl ScanPlan {
    /// The plan for a table. It scans nothing until [`Self::for_trees`].
    pub fn new(table: &TableShape) -> Self {
        let entries = table.uncommon_values + ENTRIES_PER_FEATURE * table.features;
        let factor =
            (table.histogram_cost * table.rows as f64 / entries as f64).min(MAX_SPARSE_FACTOR);
        let fits = table.rows <= MAX_TABLE_ROWS && table.stored_values <= MAX_SORTED_VALUES;
        Self {
            table_rows: table.rows,
            table_factor: if fits { factor } else { 0.0 },
            root_share_per_level: ROOT_SHARE_PER_LEVEL * table.uncommon_values as f64
                / entries as f64,
            limit: 0.0,
        }
    }

    /// The plan for trees of this depth that split these channels by this criterion.
    pub fn for_trees(self, max_depth: usize, criterion: Criterion, channels: Channels) -> Self {
        let usual = match channels {
            _ if !criterion.is_least_squares() || channels.width() > MAX_SCANNED_CHANNELS => 0.0,
            Channels::ClassWeights { .. } => LIMIT_FOR_CLASS_WEIGHTS,
            Channels::Gradients { outputs: 1 } => LIMIT_FOR_ONE_OUTPUT,
            _ => LIMIT_FOR_SEVERAL_OUTPUTS,
        };
        let plan = Self { limit: usual * self.table_factor, ..self };
        // A shallow tree on a large table could never pay for the pass.
        let (rows, levels) = (self.table_rows, max_depth);
        let whole = NodeSize { rows, sampled_rows: rows, levels, is_root: false };
        if plan.are_worth_listing(std::iter::once(whole)) { plan } else { self }
    }

    /// The plan with this limit under any criterion that can be scanned, and in which lists cost nothing.
    #[cfg(test)]
    pub fn with_limit(self, rows: f64, criterion: Criterion) -> Self {
        Self { limit: if criterion.is_least_squares() { rows } else { 0.0 }, table_rows: 0, ..self }
    }

    /// Whether a node and all below it are searched sooner by scans.
    pub fn is_quicker_to_scan(&self, node: NodeSize) -> bool {
        let share = match (node.is_root, node.levels) {
            (true, levels) => 1.0 + self.root_share_per_level * (levels - 1) as f64,
            (false, 1) => LAST_LEVEL_SHARE,
            (false, _) => 1.0,
        };
        node.rows <= MAX_SUBTREE_ROWS && node.sampled_rows as f64 <= share * self.limit
    }

    /// Whether scanning all these nodes saves more time than making their lists takes.
    pub fn are_worth_listing(&self, nodes: impl Iterator<Item = NodeSize>) -> bool {
        let splits = |node: NodeSize| {
            let by_levels = 2f64.powi(node.levels.min(64) as i32) - 1.0;
            let splits = by_levels.min(node.sampled_rows.div_ceil(ROWS_PER_SPLIT) as f64);
            if node.is_root { f64::INFINITY } else { splits }
        };
        let splits: f64 = nodes.map(splits).sum();
        PASSED_ROWS_PER_SAVED_NODE * self.limit * splits > self.table_rows as f64
    }
}
