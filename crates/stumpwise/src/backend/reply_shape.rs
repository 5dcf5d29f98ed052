//! The lengths that each step's reply must have. Code that gets a reply from a
//! [`Client`](super::Client) may index it on the strength of these checks.

use std::ops::Range;

use super::step::Request;
use super::*;

/// What the lengths of replies depend on, once a fit has started.
#[derive(Clone)]
pub(super) struct FitShape<'a> {
    pub binning: &'a Binning,
    /// The features that the back end answers for.
    pub features: Range<usize>,
    pub channels: Channels,
    pub active_classes: usize,
    pub scores_per_row: usize,
}

pub(super) trait CheckReply: Request {
    /// Whether the reply has the right lengths. `fit` is `None` until a fit has started.
    fn accepts(&self, reply: &Self::Reply, fit: Option<&FitShape>) -> bool;
}

/// Implements [`CheckReply`] with a closure's syntax. A check that takes `fit` fails without one.
macro_rules! checks {
    ($($($step:ident)|+ => |$own:pat_param, $reply:pat_param $(, $fit:ident)?| $check:expr;)+) => {
        $(checks!(@each [$($step)+] [$own, $reply, $($fit)?] $check);)+
    };
    (@each [$($step:ident)+] $names:tt $check:expr) => {
        $(checks!(@one $step $names $check);)+
    };
    (@one $step:ident [$own:pat_param, $reply:pat_param, $($fit:ident)?] $check:expr) => {
        impl CheckReply for $step {
            fn accepts(&self, $reply: &Self::Reply, _fit: Option<&FitShape>) -> bool {
                let $own = self;
                $(let Some($fit) = _fit else { return false };)?
                $check
            }
        }
    };
}

checks! {
    EncodeTable | SetBinning | IsolateRows | AddScores | MaxAbsError => |_, _| true;
    EvaluateLoss | AddToOneScore | AddRowScores => |_, _| true;
    SumLeafTerms => |step, sums| sums.0.len() == step.leaves.len();
    DescribeTable => |_, summary| summary.kinds.len() == summary.is_sparse.len();
    CountShards => |_, shards| shards.0 > 0;
    FetchRows => |step, pieces| {
        let rows: usize = pieces.0.iter().map(|piece| piece.content.table().rows()).sum();
        !pieces.0.is_empty() && rows == step.rows.len()
    };
    BinFeatures => |step, occupancy| {
        let bins: usize = step.binning.features.iter().map(FeatureBins::bin_count).sum();
        occupancy.rows.len() == bins && occupancy.is_mixed.len() == bins
    };
    StartFit => |step, root| {
        let classes = step.active_classes();
        root.rows_by_class.len() == classes && root.cover_by_class.len() == classes
    };
    BuildHistograms => |step, histograms, fit| {
        let specs = step.jobs.iter().flat_map(|job| job.specs());
        specs.map(|spec| fit.coarse_histogram_len(spec)).eq(histograms.0.iter().map(Vec::len))
    };
    Refine => |step, answers, fit| {
        let mut pairs = step.requests.iter().zip(&answers.0);
        answers.0.len() == step.requests.len()
            && pairs.all(|(request, answer)| fit.accepts_refinement(request, answer))
    };
    PruneCells => |step, survivors, fit| {
        let mut runs = survivors.0.iter().flatten().flatten();
        survivors.0.len() == step.requests.len() && runs.all(|run| fit.accepts_run(run))
    };
    PartitionNodes => |step, children, fit| {
        children.0.len() == step.partitions.len()
            && children.0.iter().all(|child| child.rows_by_class.len() == fit.active_classes)
    };
    SumLeaves => |step, sums, fit| {
        sums.0.len() == step.leaves.len() * fit.channels.width_without_count()
    };
    MultiplyWeights | ClipWeights | UpdateR2Weights => |_, totals, fit| {
        totals.0.len() == fit.active_classes
    };
    SampleRows | ComputeGradients | ComputeOneVsRestWeights => |_, sums, fit| {
        sums.0.len() == fit.channels.width()
    };
    ReadRows => |step, pieces, fit| {
        let per_row = match step.field {
            RowField::Weight | RowField::SampleCount => 1,
            RowField::Scores => fit.scores_per_row,
        };
        let values: usize = pieces.0.iter().map(|piece| piece.content.len()).sum();
        values == step.rows.len() * per_row
    };
    BucketResiduals => |step, buckets| {
        step.queries.iter().map(|query| query.buckets as usize).eq(buckets.0.iter().map(Vec::len))
    };
    SumR2Loss => |step, sums| sums.squared_errors.len() == step.leaves.len();
}

impl FitShape<'_> {
    fn coarse_histogram_len(&self, spec: HistogramSpec) -> usize {
        let starts = &self.binning.coarse_layout(spec.coarse_resolution).starts;
        (starts[self.features.end] - starts[self.features.start]) * self.channels.width()
    }

    fn accepts_run(&self, run: &ValueRun) -> bool {
        let width = self.channels.width();
        self.features.contains(&(run.feature as usize))
            && run.before.len() == width
            && run.missing.len() == width
            && run.cells.len() == run.values.len() * width
    }

    fn accepts_refinement(&self, request: &RefineRequest, answer: &Refinement) -> bool {
        let cells: usize = request.queries.iter().map(BinQuery::cells).sum();
        let lists = request.queries.iter().filter(|query| query.shift.is_none()).count();
        let is_whole = |listed: &ListedRows| {
            let rows = listed.values.len();
            listed.ends.len() == lists
                && listed.ends.is_sorted()
                && listed.ends.last().copied().unwrap_or(0) == rows
                && listed.classes.len() == rows
                && listed.contributions.len() == rows * self.channels.contributions_per_row()
        };
        answer.cells.len() == cells * self.channels.width()
            && (lists == 0 || !answer.listed.is_empty())
            && answer.listed.iter().all(is_whole)
    }
}
