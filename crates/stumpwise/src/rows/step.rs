//! What training asks of a back end.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Grid;
use crate::{CategoricalFeatures, Loss, Schema, Test};

/// A node of the tree being grown.
pub type NodeId = u32;

/// The node of all training rows. Routing it discards the tree before.
pub const ROOT: NodeId = 0;

/// The group of a row that takes no part in a fit.
pub const NO_GROUP: u16 = u16::MAX;

/// One request to a back end. Each names the fields of the [`Reply`](super::Reply) that it fills.
/// Lists of rows ascend, and a shard ignores the rows that it does not hold.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each step explains its fields")]
pub enum Step {
    /// `summary`: what the table holds, or only the given rows of it.
    Describe { categorical: CategoricalFeatures, rows: Option<Vec<u64>> },
    /// Encode the table and target by the schema, and divide the weights by `heaviest`.
    Adopt { schema: Arc<Schema>, heaviest: f64 },
    /// `rows`: a copy of these rows, with or without their features.
    Fetch { rows: Vec<u64>, features: bool },
    /// Give each value its code. `sums`: for each feature and code in turn, first how many
    /// rows are stored under it, and second whether any such row's value differs from the bin's upper edge.
    Bin(Arc<Grid>),
    /// Take the grid that knows which codes occur, for laying out cells.
    Arrange(Arc<Grid>),
    /// Begin a fit. `sums`: the root's row count by group, then its cover by group.
    Start(Start),

    /// Build and keep histograms, then forget those of `release`.
    /// `sums`: the overviews that the jobs ask for, in order.
    Sum { jobs: Vec<SumJob>, release: Vec<NodeId> },
    /// `sums` and `entries`, one of each for each inquiry: its probes' cells, and its probes' rows.
    Inspect(Vec<Inquiry>),
    /// Split nodes. `sums`, for each: the left child's row count by group, then its cover.
    Route(Vec<Route>),
    /// Make row number r the only row of node r + 1.
    Isolate,

    /// `sums`: for each leaf, its channels but the count, with every row once, drawn or not.
    Tally(Vec<NodeId>),
    /// Multiply weights by a factor for each leaf and group. `sums`: the weights by group.
    Reweight { leaves: Vec<NodeId>, factors: Vec<f64> },
    /// Keep each weight between its row's original weight times `low` and times `high`, which
    /// are given by group. `sums`: the weights by group.
    Clip { low: Vec<f64>, high: Vec<f64> },
    /// Decide how many times each row counts in the next tree. `sums`: the root's channels.
    Draw(Draw),
    /// `values`: one figure of each of these rows.
    Read { rows: Vec<u64>, figure: Figure },

    /// Add each leaf's values to its rows' scores; for [`Channels::OneVsRest`], subtract the one
    /// of the row's own group. `largest`: the largest score for those channels, and the largest
    /// distance from target to score in regression.
    Shift { leaves: Vec<NodeId>, values: Vec<f64> },
    /// Work out each row's amounts, for its original weight times its group's factor.
    /// `sums`: the root's channels.
    Load { formula: Formula, factors: Vec<f64> },
    /// R2: compare each leaf's value with its rows' targets. `largest`: the largest distance.
    Miss { leaves: Vec<NodeId>, values: Vec<f64> },
    /// R2, after `Miss`. `sums`: weight times loss over all rows; then for each leaf, the square
    /// of distance over `largest`, in units, for each time that a row was drawn.
    Charge { leaves: Vec<NodeId>, loss: Loss, largest: f64 },
    /// R2, after `Charge`: multiply each weight by exp(vote * (loss - 1)). `sums`: the weights.
    Penalize { vote: f64 },
}

impl Step {
    /// Whether it leaves a back end as it was, so that a log for
    /// [`steps_to_replay`](super::steps_to_replay) can do without it.
    pub fn only_reads(&self) -> bool {
        use Step::*;
        matches!(self, Describe { .. } | Fetch { .. } | Inspect(_) | Tally(_) | Read { .. })
    }
}

/// The state in which a fit begins.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Start {
    /// Rows that take no part.
    pub held_out: Vec<u64>,
    /// Each class's group, or [`NO_GROUP`]. Regression has the single entry 0.
    pub groups: Vec<u16>,
    /// A row's weight starts as its original weight, at most 1, times this. So does its cover,
    /// which never changes.
    pub unit: f64,
    /// What rows add up.
    pub channels: Channels,
    /// The scores with which every row starts, if the channels need any.
    pub scores: Vec<f64>,
}

impl Start {
    /// The number of groups.
    pub fn group_count(&self) -> usize {
        self.groups.iter().filter(|&&group| group != NO_GROUP).count()
    }
}

/// What a cell holds. No amount is negative, so sums only grow along a feature. If there is a
/// count of rows, it is the last channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Channels {
    /// A row adds its weight to its group's channel, and is counted if `counted`.
    Groups { groups: usize, counted: bool },
    /// For each group, the weight of the rows outside it and of those in it; then the count.
    OneVsRest { groups: usize },
    /// For each output, the Hessian and the positive and negative parts of the descent
    /// direction; then the count.
    Newton { outputs: usize },
}

impl Channels {
    /// The number of channels.
    pub fn width(self) -> usize {
        match self {
            Self::Groups { groups, counted } => groups + usize::from(counted),
            Self::OneVsRest { groups } => 2 * groups + 1,
            Self::Newton { outputs } => 3 * outputs + 1,
        }
    }

    /// The channel that counts rows, if one does.
    pub fn count(self) -> Option<usize> {
        (!matches!(self, Self::Groups { counted: false, .. })).then(|| self.width() - 1)
    }

    /// The number of channels, without the count.
    pub fn uncounted(self) -> usize {
        self.count().unwrap_or(self.width())
    }

    /// How many amounts describe a row: its weight alone, or one for each channel.
    pub fn amounts(self) -> usize {
        if let Self::Groups { .. } = self { 1 } else { self.width() }
    }
}

/// A histogram to keep: a cell for each run of codes of each feature.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Wanted {
    /// Whose rows it sums.
    pub node: NodeId,
    /// The resolution of its [`Grid::layout`].
    pub resolution: u8,
    /// The resolution, no finer, of the [`Grid::overview`] to reply with.
    pub overview: u8,
}

/// One histogram to build from rows, or two for the price of the smaller.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum SumJob {
    /// From the node's rows. The root's may be carried over from the last round.
    Direct(Wanted),
    /// By subtracting the smaller child's rows from the histogram of the parent, which is at
    /// least as fine and is used up. The reply has the larger child's overview first.
    Subtract {
        /// The node that was split.
        parent: NodeId,
        /// Its child with more rows.
        larger: Wanted,
        /// Its other child.
        smaller: NodeId,
        /// That child's own histogram, if it is to be split too. It is no finer than the
        /// larger's, and coarser only if adding the rows twice costs less than subtracting cells.
        keep: Option<Wanted>,
    },
}

/// Closer looks at one node, which has a histogram.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inquiry {
    /// The node.
    pub node: NodeId,
    /// The looks, by ascending feature.
    pub probes: Vec<Probe>,
}

/// A closer look at a run of codes. Rows of the feature's [implicit](super::Feature::implicit)
/// code may be left out.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Probe {
    /// The feature.
    pub feature: u32,
    /// The first code.
    pub first: u16,
    /// The last code.
    pub last: u16,
    /// Sum the rows into cells at this shift ([`cell_of`](super::cell_of)), or else list them.
    pub shift: Option<u8>,
}

impl Probe {
    /// The codes that it looks at.
    pub fn codes(&self) -> std::ops::Range<usize> {
        self.first.into()..usize::from(self.last) + 1
    }

    /// The number of cells in the reply.
    pub fn cells(&self) -> usize {
        let cells =
            |shift| super::cell_of(self.last, shift) - super::cell_of(self.first, shift) + 1;
        self.shift.map_or(0, cells)
    }
}

/// A split of a node's rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Route {
    /// The node.
    pub node: NodeId,
    /// The left child. The right child is the next number.
    pub left: NodeId,
    /// Which rows go left.
    pub test: Test,
}

/// How many times each row counts. The bits for row r are `mix(key, r)`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Draw {
    /// The key of this draw.
    pub key: u64,
    /// By group: a row's chance to count once, or the mean count for each unit of its weight.
    pub rates: Vec<f64>,
    /// Whether the count is a Poisson number, in proportion to weight.
    pub by_weight: bool,
    /// By group: rows of less weight than this do not count.
    pub lightest: Vec<f64>,
}

/// Something that a back end knows of each row.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Figure {
    /// Its current weight.
    Weight,
    /// How many times it was drawn.
    Times,
    /// All its scores.
    Scores,
}

/// How a row's amounts follow from its target and scores: the only mathematics that a back end
/// repeats. Every amount is at most the row's weight.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Formula {
    /// AdaBoost.MH. A score is the logarithm of a weight: it is clamped for good to
    /// `low..=high`, and gives exp(score - top). The row's weight becomes the mean of these.
    OneVsRest { low: f64, high: f64, top: f64 },
    /// Log loss on one score.
    Logistic,
    /// Log loss on a score for each group.
    Softmax,
    /// Huber's loss, which is squared error within `delta`. Residuals are divided by `scale`.
    Residual { delta: f64, scale: f64 },
    /// R2's tree: squared error in which every row has the weight of its group's factor alone.
    Resampled { scale: f64 },
    /// The caller's own descent directions and Hessians, at most 1 in size, by row and output.
    Given { directions: Vec<f64>, hessians: Vec<f64> },
}
