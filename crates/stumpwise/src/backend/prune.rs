//! The step by which a device spares the host nearly all cells of a histogram.
//!
//! A back end that holds all rows can compute the same lower bounds as the split search, and drop
//! the cells that cannot hold a node's best split. It returns the few values that are left. The
//! host scores those as it does any others, so it still decides alone, and the model does not
//! depend on how much was dropped.

use serde::{Deserialize, Serialize};

use super::NodeId;

/// Asks for the values beside which some nodes' best splits may lie. Only a back end on a
/// [device](super::Location::Device), with all rows in one shard, is sent this.
///
/// The values on both sides of every valid split of the lowest cost must survive.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PruneCells {
    /// What a split costs.
    pub cost: PrunedCost,
    /// The fewest sampled rows on either side of a valid split.
    pub min_leaf_rows: u64,
    /// A bound is lowered by this share of its own size and of [`PruneRequest::cost_scale`] before
    /// it is compared, which covers the rounding of both the device and the host.
    pub rounding_margin: f64,
    /// The nodes, which are all different and have histograms.
    pub requests: Vec<PruneRequest>,
}

/// The costs that a device can bound.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum PrunedCost {
    /// Gini impurity, for channels of weights.
    Gini,
    /// Minus the fall in loss from a Newton step on each side, for channels of gradients.
    Newton {
        /// The largest step.
        max_step: f64,
    },
}

/// One node to prune. Weights and costs are as if it weighed 1.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PruneRequest {
    /// The node.
    pub node: NodeId,
    /// The features to search, none of which is categorical.
    pub features: Vec<u32>,
    /// What one unit of each channel weighs. The count of rows has no entry.
    pub scales: Vec<f64>,
    /// The least weight on either side of a valid split.
    pub min_leaf_weight: f64,
    /// No split that costs more is wanted.
    pub max_cost: f64,
    /// The size of the numbers from which a cost is computed.
    pub cost_scale: f64,
}

/// For each [`PruneRequest`], what survived, by ascending feature. It is `None` if too much did,
/// or if the back end declines, and the host then prunes that node itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Survivors(pub Vec<Option<Vec<ValueRun>>>);

/// Distinct values of a feature, between which the node has no other. All sums are by channel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ValueRun {
    /// The feature.
    pub feature: u32,
    /// The sums of the rows with lower values.
    pub before: Vec<u64>,
    /// The sums of the rows that lack a value.
    pub missing: Vec<u64>,
    /// The values, ascending.
    pub values: Vec<f64>,
    /// The sums of each value's rows in turn.
    pub cells: Vec<u64>,
}
