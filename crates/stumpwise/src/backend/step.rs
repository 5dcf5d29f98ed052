//! What the host asks of a back end: one struct for each step, with the type of its reply.
//!
//! Lists of row numbers ascend, and a shard ignores the rows that it does not hold. A list "by
//! class" has an entry for each active class.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stumpwise_model::{Schema, SplitCondition};

use super::loss_steps::{AddRowScores, AddToOneScore, EvaluateLoss, SumLeafTerms};
use super::reply::{
    BinOccupancy, CoarseHistograms, Done, FetchedRows, LeafSums, LeftChildCounts, LossSums,
    Maximum, R2LossSums, Refinements, Reply, ResidualBuckets, RootCounts, RootSums, RowValues,
    ShardCount, WeightTotals,
};
use super::reply_shape::{CheckReply, FitShape};
use super::{Binning, Channels, PruneCells, Survivors, TableSummary, cell_of};
use crate::loss::{Loss, R2Loss};
use crate::params::CategoricalFeatures;

/// A node of the tree being grown.
pub type NodeId = u32;

/// The node of all training rows. Partitioning it discards the tree before.
pub const ROOT: NodeId = 0;

/// In place of an active class, for a class or a row that takes no part in a fit.
pub const INACTIVE: u16 = u16::MAX;

/// A step, tied to the type of its reply.
pub(crate) trait Request: Into<Step> {
    type Reply: TryFrom<Reply, Error = stumpwise_model::Error>;
}

/// Declares [`Step`] from the list of steps and their replies.
macro_rules! steps {
    ($($step:ident -> $reply:ident,)+) => {
        /// Any request to a back end.
        #[derive(Clone, Debug, Serialize, Deserialize)]
        pub enum Step {
            $(
                #[doc = concat!("Is answered by [`", stringify!($reply), "`].")]
                $step($step),
            )+
        }

        impl Step {
            /// The name of its kind, for messages.
            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$step(_) => stringify!($step),)+
                }
            }

            /// Whether a reply is of this step's kind, and has the lengths that it asks for.
            pub(super) fn accepts(&self, reply: &Reply, fit: Option<&FitShape>) -> bool {
                match (self, reply) {
                    $((Self::$step(step), Reply::$reply(reply)) => step.accepts(reply, fit),)+
                    _ => false,
                }
            }
        }

        $(
            impl From<$step> for Step {
                fn from(step: $step) -> Self {
                    Self::$step(step)
                }
            }

            impl Request for $step {
                type Reply = $reply;
            }
        )+
    };
}

steps! {
    // Once for a table.
    DescribeTable -> TableSummary,
    CountShards -> ShardCount,
    EncodeTable -> Done,
    FetchRows -> FetchedRows,
    BinFeatures -> BinOccupancy,
    SetBinning -> Done,
    // Once for a fit.
    StartFit -> RootCounts,
    // Growing a tree.
    BuildHistograms -> CoarseHistograms,
    Refine -> Refinements,
    PruneCells -> Survivors,
    PartitionNodes -> LeftChildCounts,
    IsolateRows -> Done,
    SumLeaves -> LeafSums,
    // Weights and samples.
    MultiplyWeights -> WeightTotals,
    ClipWeights -> WeightTotals,
    SampleRows -> RootSums,
    ReadRows -> RowValues,
    // Scores.
    AddScores -> Maximum,
    ComputeGradients -> RootSums,
    ComputeOneVsRestWeights -> RootSums,
    BucketResiduals -> ResidualBuckets,
    // Losses whose derivatives are kept, and line searches.
    EvaluateLoss -> LossSums,
    SumLeafTerms -> LeafSums,
    AddToOneScore -> Done,
    AddRowScores -> Done,
    // AdaBoost.R2.
    MaxAbsError -> Maximum,
    SumR2Loss -> R2LossSums,
    UpdateR2Weights -> WeightTotals,
}

impl Step {
    /// Whether it leaves a back end as it was, so that a log for
    /// [`steps_to_replay`](super::steps_to_replay) can do without it.
    pub fn only_reads(&self) -> bool {
        use Step::*;
        matches!(
            self,
            DescribeTable(_)
                | CountShards(_)
                | FetchRows(_)
                | Refine(_)
                | PruneCells(_)
                | SumLeaves(_)
                | ReadRows(_)
                | BucketResiduals(_)
                | SumLeafTerms(_)
        )
    }

    /// Whether it is part of a boosting round, as opposed to setting up or copying rows.
    pub fn is_in_round(&self) -> bool {
        use Step::*;
        !matches!(
            self,
            DescribeTable(_)
                | CountShards(_)
                | EncodeTable(_)
                | FetchRows(_)
                | BinFeatures(_)
                | SetBinning(_)
                | StartFit(_)
        )
    }
}

/// Asks what the table holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DescribeTable {
    /// The columns of numbers that are to be taken as categories.
    pub categorical: CategoricalFeatures,
    /// The rows to look at, or `None` for all.
    pub rows: Option<Vec<u64>>,
}

/// Asks how many shards there are, and so how many histograms each node has.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CountShards;

/// Encodes the table and the target.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EncodeTable {
    /// The features and classes of all shards together.
    pub schema: Arc<Schema>,
    /// The largest sample weight in any shard, by which all are divided.
    pub heaviest_weight: f64,
}

/// Asks for a copy of some rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FetchRows {
    /// Their numbers.
    pub rows: Vec<u64>,
    /// Whether their features are wanted, beside their targets and sample weights.
    pub with_features: bool,
}

/// Puts each value in its bin.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BinFeatures {
    /// The bins' edges.
    pub binning: Arc<Binning>,
}

/// Hands over the same bins once the host knows which are occupied, for laying out histograms.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SetBinning {
    /// The bins.
    pub binning: Arc<Binning>,
}

/// Begins a fit, and discards the state of any before.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StartFit {
    /// Rows that take no part.
    pub held_out: Vec<u64>,
    /// For each class of the schema, its number among the active ones, or [`INACTIVE`].
    /// Regression has the single entry 0.
    pub active_class_of: Vec<u16>,
    /// The weight with which a row of sample weight 1 starts. It is large, so that rounding
    /// weights to whole numbers loses next to nothing. Cover is summed in the same unit.
    pub weight_unit: f64,
    /// What histograms sum.
    pub channels: Channels,
    /// How many scores each row has. That is [`Channels::scores_per_row`], unless each class has a
    /// tree of its own, whose histograms then sum only that class's gradients.
    pub scores_per_row: usize,
}

impl StartFit {
    /// The number of active classes.
    pub fn active_classes(&self) -> usize {
        self.active_class_of.iter().filter(|&&class| class != INACTIVE).count()
    }
}

/// Builds histograms and keeps them for [`Refine`]. The reply has a coarser copy of each.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BuildHistograms {
    /// The histograms.
    pub jobs: Vec<HistogramJob>,
    /// Nodes whose histograms are not needed any more.
    pub release: Vec<NodeId>,
}

/// A histogram to build. A *resolution* is the base-2 logarithm of its cells for each feature.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct HistogramSpec {
    /// Whose sampled rows it sums.
    pub node: NodeId,
    /// The resolution of the [`Binning::layout`] that the back end keeps.
    pub resolution: u8,
    /// The resolution, no finer, of the [`Binning::coarse_layout`] to reply with.
    pub coarse_resolution: u8,
}

/// One histogram to build from rows, or two for the price of the smaller.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum HistogramJob {
    /// From the node's rows. The root's may be carried over from the last round.
    Direct(HistogramSpec),
    /// By subtracting the smaller child's rows from the histogram of the parent, which is at
    /// least as fine and is used up. The reply has the larger child's histogram first.
    Subtract {
        /// The node that was split.
        parent: NodeId,
        /// Its child with more rows, as far as the host knows.
        larger: HistogramSpec,
        /// Its other child.
        smaller: NodeId,
        /// That child's own histogram, if it is to be split too. It is no finer than the
        /// larger's, and coarser only if adding the rows twice costs less than subtracting cells.
        keep: Option<HistogramSpec>,
    },
}

impl HistogramJob {
    /// The histograms that it builds, in the order of the reply.
    pub fn specs(self) -> impl Iterator<Item = HistogramSpec> {
        let (first, second) = match self {
            Self::Direct(spec) => (spec, None),
            Self::Subtract { larger, keep, .. } => (larger, keep),
        };
        std::iter::once(first).chain(second)
    }
}

/// Looks more closely at the cells that may hold the best split of some nodes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Refine {
    /// The looks. A node may come more than once.
    pub requests: Vec<RefineRequest>,
}

/// Closer looks at one node, which has a histogram.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RefineRequest {
    /// The node.
    pub node: NodeId,
    /// The looks, by ascending feature.
    pub queries: Vec<BinQuery>,
}

/// Asks for a node's sampled rows in a run of bins, as finer cells or one by one. Rows in the
/// feature's [default bin](super::FeatureBins::default_bin) may be left out.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct BinQuery {
    /// The feature.
    pub feature: u32,
    /// The first bin.
    pub first: u16,
    /// The last bin.
    pub last: u16,
    /// Sum the rows into cells of 2^`shift` bins ([`cell_of`]), or if `None` list them.
    pub shift: Option<u8>,
}

impl BinQuery {
    /// The bins that it looks at.
    #[inline]
    pub fn bins(&self) -> Range<usize> {
        self.first.into()..usize::from(self.last) + 1
    }

    /// The number of cells in the reply.
    #[inline]
    pub fn cells(&self) -> usize {
        self.shift.map_or(0, |shift| cell_of(self.last, shift) - cell_of(self.first, shift) + 1)
    }
}

/// Sends all rows of some nodes, sampled or not, to their children.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PartitionNodes {
    /// The nodes and their splits.
    pub partitions: Vec<NodePartition>,
}

/// The split of one node's rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodePartition {
    /// The node.
    pub node: NodeId,
    /// The left child. The right child is the next number.
    pub left: NodeId,
    /// Which rows go left.
    pub condition: SplitCondition,
}

/// Makes row number r the only row of node r + 1. A custom learner has no leaves, so this lets
/// each row stand for one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IsolateRows;

/// Sums the channels of some leaves, but for the count of rows, with every row once, sampled or not.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SumLeaves {
    /// The leaves.
    pub leaves: Vec<NodeId>,
}

/// Multiplies the weights of some leaves' rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MultiplyWeights {
    /// The leaves.
    pub leaves: Vec<NodeId>,
    /// For each leaf in turn, the factor by class.
    pub factors: Vec<f64>,
}

/// Keeps each weight between two multiples of its row's sample weight.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClipWeights {
    /// The lowest multiple, by class.
    pub low: Vec<f64>,
    /// The highest multiple, by class.
    pub high: Vec<f64>,
}

/// Decides how many times each row counts in the next tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SampleRows {
    /// Row number r gets the random bits `mix(key, r)`.
    pub key: u64,
    /// By class: a row's chance to count once or, if `by_weight`, its mean count for each unit of
    /// its weight.
    pub rates: Vec<f64>,
    /// Whether the count is a Poisson number whose mean is in proportion to the row's weight.
    pub by_weight: bool,
    /// By class: rows of less weight than this do not count.
    pub min_weights: Vec<f64>,
}

/// Asks for something that the back end knows of each row.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReadRows {
    /// The rows' numbers.
    pub rows: Vec<u64>,
    /// What to read.
    pub field: RowField,
}

/// Something that a back end knows of each row.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum RowField {
    /// Its current weight.
    Weight,
    /// How many times it counts in the current sample.
    SampleCount,
    /// All its scores.
    Scores,
}

/// Adds each leaf's values to its rows' scores. With [`Channels::OneVsRest`], the value for a
/// row's own class is subtracted instead.
///
/// With [`Channels::OneVsRest`] the reply is the largest score. In regression it is the largest
/// absolute residual, and otherwise nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AddScores {
    /// The leaves.
    pub leaves: Vec<NodeId>,
    /// For each leaf in turn, a value for each score of a row.
    pub values: Vec<f64>,
}

/// Works out every row's contributions to [`Channels::Gradients`], and discards the sample.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ComputeGradients {
    /// Where the derivatives come from. None is above 1 in size, so no sum can overflow.
    pub source: GradientSource,
    /// By class, what the derivatives are multiplied by.
    pub class_factors: Vec<f64>,
    /// Whether they are multiplied by the row's sample weight too.
    pub uses_sample_weights: bool,
}

/// Where the derivatives of a loss come from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum GradientSource {
    /// The back end computes them from each row's target and scores.
    Loss {
        /// One of those that gradient boosting minimises by Newton steps.
        loss: Loss,
        /// What the loss divides its gradients by in this round. For Huber's loss it is also δ.
        scale: f64,
    },
    /// The last [`EvaluateLoss`] kept them. It is for channels of one output.
    Kept {
        /// Which score's derivatives they are.
        output: usize,
        /// What the gradients are multiplied by.
        gradient_factor: f64,
        /// What the Hessians are multiplied by. With `None` they are all taken to be 1.
        hessian_factor: Option<f64>,
    },
    /// The host has computed them, for each row number and output in turn.
    Given {
        /// Minus the first derivatives.
        negative_gradients: Vec<f64>,
        /// The second derivatives.
        hessians: Vec<f64>,
    },
}

/// Works out every row's contributions to [`Channels::OneVsRest`], and discards the sample.
///
/// Here a row's scores are the logarithms of its weights, one for each class. The row's single
/// weight, which sampling looks at, becomes the mean of those.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ComputeOneVsRestWeights {
    /// Lower scores are first raised to this, for good.
    pub min_score: f64,
    /// Higher scores are first lowered to this, for good.
    pub max_score: f64,
    /// A score gives the factor `exp(score - offset)`. With the largest score here, none overflows.
    pub offset: f64,
    /// By class, what a row's sample weight and that factor are multiplied by.
    pub class_factors: Vec<f64>,
}

/// In regression: sorts the residuals of some nodes' rows into buckets. A residual
/// is the target less the score, plus 0.0 so that it is never a negative zero.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BucketResiduals {
    /// Whether their absolute values are taken.
    pub is_absolute: bool,
    /// Whether rows that are not in the sample are left out.
    pub only_sampled: bool,
    /// The nodes, and the range of each.
    pub queries: Vec<ResidualQuery>,
}

/// Buckets of equal width over a range of one node's residuals. Rows outside it are left out.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ResidualQuery {
    /// A leaf, or the root.
    pub node: NodeId,
    /// The lowest residual in the range.
    pub low: f64,
    /// The highest.
    pub high: f64,
    /// The number of buckets, which is at least 1.
    pub buckets: u32,
}

impl ResidualQuery {
    /// The number of buckets for each unit of the residuals.
    pub fn scale(&self) -> f64 {
        f64::from(self.buckets) / (self.high - self.low)
    }

    /// The bucket of a residual in the range. The cast saturates, and gives 0 for NaN.
    #[inline]
    pub fn bucket_of(&self, residual: f64, scale: f64) -> usize {
        (((residual - self.low) * scale) as u32).min(self.buckets - 1) as usize
    }
}

/// Replaces each row's score by its absolute error against its leaf's value. The reply is the
/// largest of those.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MaxAbsError {
    /// The leaves.
    pub leaves: Vec<NodeId>,
    /// Each leaf's prediction.
    pub values: Vec<f64>,
}

/// After [`MaxAbsError`]: replaces each row's score by its loss.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SumR2Loss {
    /// The leaves.
    pub leaves: Vec<NodeId>,
    /// The loss.
    pub loss: R2Loss,
    /// The largest absolute error in any shard, by which all are divided.
    pub max_error: f64,
}

/// After [`SumR2Loss`]: multiplies each row's weight by `exp(vote * (loss - 1))`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UpdateR2Weights {
    /// The tree's vote.
    pub vote: f64,
}
