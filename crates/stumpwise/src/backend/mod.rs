//! The interface between training and the place where the rows are: CPU, GPU or cluster.
//!
//! The *host* is the code that runs the boosting loop and makes every decision. A [`Backend`] owns
//! everything that has one entry for each row. It executes the host's [`Step`]s, and answers each
//! with that step's own kind of [`Reply`].
//!
//! # Terms
//!
//! - A *shard* is a run of rows with histograms of its own. A back end has one or more.
//! - A *row number* counts the rows of all shards, skipping those whose sample weight is 0.
//! - An *active class* is a class that has weight in this fit. Active classes are numbered from 0,
//!   and regression has one. Back ends know no other classes once a fit has started.
//! - A row's *sample weight* is the one that the user gave it, over the largest. Its *weight* is
//!   what boosting has made of that. A node's *cover* is the sum of its rows' sample weights, and
//!   not of their Hessians as in XGBoost.
//! - A *bin* is a range of one feature's values ([`Binning`]). Bin 0 holds the missing values.
//! - A *channel* is one of the sums that a histogram keeps, such as a class's weight
//!   ([`Channels`]). A row's *contribution* is the integer that it adds to a channel.
//! - A *cell* is one entry of a histogram: all channels, summed over a node's rows in a run of
//!   neighbouring bins.
//!
//! # Invariants
//!
//! - A back end decides nothing, and its state follows from the steps so far alone.
//! - A reply is integer sums, a maximum, or rows keyed by their number. So the replies of any
//!   shards [merge](Reply::merge) to the same result in any order, and every back end gives the
//!   same model.

mod binning;
mod channels;
mod client;
mod local;
mod loss_steps;
mod packed;
mod prune;
pub mod quantize;
mod replay;
mod reply;
mod reply_shape;
pub mod sampling;
mod sharded;
mod step;
mod store;
mod summary;

use std::ops::Range;

use stumpwise_model::{Error, Result, Task, Threads};

pub use binning::{Binning, FeatureBins, HistogramLayout, cell_of};
pub use channels::Channels;
pub(crate) use channels::add_cell;
pub(crate) use client::Client;
pub use local::{ContributionPair, LeafRows, LocalRows, NodeRows, RowCopy};
pub use loss_steps::{AddRowScores, AddToOneScore, EvaluateLoss, LeafTerm, SumLeafTerms};
pub use prune::{PruneCells, PruneRequest, PrunedCost, Survivors, ValueRun};
pub use replay::steps_to_replay;
pub use reply::{
    BinOccupancy, CoarseHistograms, Done, FetchedRows, LeafSums, LeftChildCounts, ListedRows,
    LossSums, Maximum, NodeCounts, R2LossSums, Refinement, Refinements, Reply, ResidualBucket,
    ResidualBuckets, RootCounts, RootSums, RowValues, ShardCount, ShardPiece, WeightTotals,
};
pub use sharded::ShardedBackend;
pub use step::{
    AddScores, BinFeatures, BinQuery, BucketResiduals, BuildHistograms, ClipWeights,
    ComputeGradients, ComputeOneVsRestWeights, CountShards, DescribeTable, EncodeTable, FetchRows,
    GradientSource, HistogramJob, HistogramSpec, INACTIVE, IsolateRows, MaxAbsError,
    MultiplyWeights, NodeId, NodePartition, PartitionNodes, ROOT, ReadRows, Refine, RefineRequest,
    ResidualQuery, RowField, SampleRows, SetBinning, StartFit, Step, SumLeaves, SumR2Loss,
    UpdateR2Weights,
};
pub use store::{RowStore, rows_within};
pub(crate) use summary::ChosenSchema;
pub use summary::TableSummary;

/// Some rows, and the arithmetic on them.
pub trait Backend: Send {
    /// Carries out a step.
    fn execute(&mut self, step: &Step) -> Result<Reply>;

    /// Carries out steps in order, and gives a reply for each. A back end for which every call is
    /// a round trip overrides this, so as to wait only once.
    fn execute_batch(&mut self, steps: &[Step]) -> Result<Vec<Reply>> {
        steps.iter().map(|step| self.execute(step)).collect()
    }

    /// Where the rows are.
    fn location(&self) -> Location {
        Location::Host
    }

    /// Is told, before [`CountShards`] and [`BinFeatures`], what kind of fit will follow, so that
    /// it can divide its rows to suit. No model depends on it.
    fn expect_workload(&mut self, _workload: Workload) {}

    /// Whether [`Backend::execute`] must be called on the thread that began the fit.
    fn needs_callers_thread(&self) -> bool {
        false
    }

    /// The parts that can each be searched on a thread of its own, if it has any.
    fn feature_blocks(&mut self) -> Vec<FeatureBlock<'_>> {
        Vec::new()
    }

    /// Its rows, if the host may read them directly.
    fn local_rows(&mut self) -> Option<&mut dyn LocalRows> {
        None
    }

    /// The same binned rows with a state of their own, for a fit on these threads beside others.
    fn fork(&self, _threads: Threads) -> Option<Box<dyn Backend + '_>> {
        None
    }

    /// For each row number, the row's position in the caller's table. It is `None` if the two are
    /// the same, because no row was skipped for having a sample weight of 0.
    fn kept_rows(&self) -> Option<&[u32]> {
        None
    }
}

/// Where a back end keeps its rows, which decides what a step costs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    /// In this process's memory, where a step is a function call.
    Host,
    /// On a GPU, which sums rows far faster than the host sorts them, but has to be waited for.
    Device,
    /// On other machines, where a step is a round trip over the network.
    Cluster,
}

/// What a fit will ask of its rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Workload {
    /// Whether every round works on every row, as gradients and sampling do. Otherwise a round
    /// touches only the rows whose weight it changes.
    pub touches_every_row: bool,
    /// The most leaves that a tree may have.
    pub max_leaves: f64,
}

impl Workload {
    /// What a back end assumes until it is told: stumps that reweight rows for classes, and trees
    /// of depth 3 on a fresh sample for regression.
    pub fn usual(task: Task) -> Self {
        match task {
            Task::Classification => Self { touches_every_row: false, max_leaves: 2.0 },
            Task::Regression => Self { touches_every_row: true, max_leaves: 8.0 },
        }
    }
}

/// A back end for [`BuildHistograms`] and [`Refine`] on a range of the features. Its coarse
/// histograms begin with the first of those.
pub struct FeatureBlock<'a> {
    /// The features. The blocks of a back end cover them all, in order.
    pub features: Range<usize>,
    /// What answers for them.
    pub backend: &'a mut dyn Backend,
}

impl Backend for Box<dyn Backend + '_> {
    fn execute(&mut self, step: &Step) -> Result<Reply> {
        (**self).execute(step)
    }

    fn execute_batch(&mut self, steps: &[Step]) -> Result<Vec<Reply>> {
        (**self).execute_batch(steps)
    }

    fn location(&self) -> Location {
        (**self).location()
    }

    fn expect_workload(&mut self, workload: Workload) {
        (**self).expect_workload(workload);
    }

    fn needs_callers_thread(&self) -> bool {
        (**self).needs_callers_thread()
    }

    fn feature_blocks(&mut self) -> Vec<FeatureBlock<'_>> {
        (**self).feature_blocks()
    }

    fn local_rows(&mut self) -> Option<&mut dyn LocalRows> {
        (**self).local_rows()
    }

    fn fork(&self, threads: Threads) -> Option<Box<dyn Backend + '_>> {
        (**self).fork(threads)
    }

    fn kept_rows(&self) -> Option<&[u32]> {
        (**self).kept_rows()
    }
}

/// The error of a back end that gets a step before the ones that it depends on.
pub fn out_of_order() -> Error {
    Error::Backend("a step came out of order".into())
}

/// Copies of a back end, for fits that run side by side.
pub(crate) struct Forks<'a> {
    pub backends: Vec<Box<dyn Backend + 'a>>,
    /// The threads that each fit may use.
    pub threads: Threads,
}

impl<'a> Forks<'a> {
    /// Gives `None` if the back end cannot be forked.
    pub fn new(backend: &'a dyn Backend, count: usize, threads: Threads) -> Option<Self> {
        // Once the fits alone keep half of the threads busy, sharing a fit gains nothing.
        let threads = if 2 * count > threads.count() { Threads::ONE } else { threads };
        let backends = (0..count).map(|_| backend.fork(threads)).collect::<Option<_>>()?;
        Some(Self { backends, threads })
    }
}
