//! The search for one node's best split among some features, by branch and bound.
//!
//! # Outline
//!
//! 1. The back end gives a coarse histogram. Each border between two of its cells is a candidate,
//!    and each cell is the interval between two candidates ([`collect`]).
//! 2. The candidates are scored, and the cheapest valid one so far sets the *cost to beat*. Each
//!    interval gets a lower bound on the cost of any split inside it ([`cost`](super::cost)). If
//!    that is above the cost to beat, the interval is *pruned*. Most are ([`prune`]).
//! 3. The others are *refined*: the back end is asked for the same bins as finer cells or, once
//!    they hold few rows, for those rows, which are then sorted. Both give new candidates, and
//!    step 2 is repeated on them.
//! 4. The search ends when every interval is either pruned or holds a single *distinct value* of
//!    its feature, so that no split lies inside it.
//!
//! A device does steps 1 to 3 itself for the commonest costs, with looser bounds, and the search
//! then begins with the distinct values that are left ([`survivors`]).
//!
//! A sparse feature starts as one interval that holds all its stored rows. Any split of it has a
//! side without the zeros, which holds some of those rows, and a split costs the same mirrored. So
//! the bound of that one interval covers the whole feature.
//!
//! # Invariants
//!
//! - Only the candidate just after a distinct value is ever chosen, so the choice does not depend
//!   on the bins. The best split is an end of the intervals on both its sides, so neither is
//!   pruned, and refining them yields the two values that the threshold lies between.
//! - Equal costs go to the lowest feature, then to missing values on the right, then to the lowest
//!   threshold.

mod collect;
mod monotonic;
mod prune;
mod saved_sums;
mod survivors;

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use stumpwise_model::Result;

use super::Constraints;
use super::candidates::SplitCandidates;
use super::categorical::{BinSubsets, CategoricalSplit};
use super::evaluator::SplitEvaluator;
use crate::backend::{BinQuery, Binning, HistogramSpec, RefineRequest, Refinement};
use crate::plan::Plan;
use saved_sums::SavedSums;

/// With many classes a request has fewer queries than the plan allows, so that queries times
/// channels stay below this. A query is answered by some tens of cells or rows, which keeps a reply
/// to some tens of megabytes.
const MAX_QUERIED_CHANNELS: usize = 1 << 17;

/// What all searches of one node share.
pub struct NodeContext<'a> {
    pub evaluator: SplitEvaluator<'a>,
    pub constraints: &'a Constraints,
    /// The features that it may split on, ascending, or `None` for all.
    pub allowed_features: Option<Arc<[u32]>>,
    pub binning: &'a Binning,
    pub plan: &'a Plan,
    pub histogram: HistogramSpec,
    /// The number of its sampled rows.
    pub rows: u64,
    /// Their weight.
    pub weight: f64,
    /// The random key from which its features are drawn.
    pub key: u64,
}

/// The lowest cost to beat in any search of a node, as an integer that sorts like the cost. It has
/// a cache line to itself, since several threads write it.
#[repr(align(128))]
pub struct SharedCost(AtomicU64);

impl Default for SharedCost {
    fn default() -> Self {
        Self(u64::MAX.into())
    }
}

/// A node's coarse histogram, or a feature block's part of it.
#[derive(Clone, Copy)]
pub struct CoarseCells<'a> {
    pub sums: &'a [u64],
    /// The feature whose cells come first.
    pub first_feature: usize,
}

/// The best split that a search has found.
#[derive(Clone, Debug)]
pub struct BestSplit {
    pub cost: f64,
    pub direction: FeatureDirection,
    pub point: SplitPoint,
    /// By channel.
    pub left_sums: Vec<u64>,
    /// Whether any sampled row of the node lacks a value of this numeric feature. It is filled in
    /// when the search finishes.
    pub has_missing: bool,
}

impl BestSplit {
    pub fn of_categories(
        evaluator: &SplitEvaluator,
        feature: u32,
        split: CategoricalSplit,
    ) -> Self {
        let mut left_sums = Vec::new();
        evaluator.expand_to_channels(split.left_sums.into_iter(), &mut left_sums);
        Self {
            cost: split.cost,
            direction: FeatureDirection::missing_right(feature),
            point: SplitPoint::Categories(split.bins),
            left_sums,
            has_missing: false,
        }
    }

    /// The rule for ties, against the split after `value`.
    pub fn loses_to(&self, cost: f64, direction: FeatureDirection, value: f64) -> bool {
        // A categorical split is of another feature, so its value never decides.
        let own_value =
            if let SplitPoint::Between { value, .. } = self.point { value } else { 0.0 };
        (cost, direction, value) < (self.cost, self.direction, own_value)
    }
}

/// Where a feature's values are divided.
#[derive(Clone, Debug)]
pub enum SplitPoint {
    /// After `value`, and before the node's `next` value if it has one.
    Between { value: f64, next: Option<f64> },
    /// Between two subsets of the categories.
    Categories(BinSubsets),
}

/// A feature, and the side to which its missing values go. A feature with missing values is
/// searched once for each side.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct FeatureDirection {
    pub feature: u32,
    pub missing_left: bool,
}

impl FeatureDirection {
    fn missing_right(feature: u32) -> Self {
        Self { feature, missing_left: false }
    }
}

/// A cost and a feature, ordered as splits are ranked: by cost, and then by feature.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
struct RankedCost {
    cost: f64,
    feature: u32,
}

impl RankedCost {
    /// A cost of no known feature, which loses every tie.
    fn of_any_feature(cost: f64) -> Self {
        Self { cost, feature: u32::MAX }
    }
}

/// Bins of one feature that were not pruned, and wait to be refined.
#[derive(Clone, Copy, Debug)]
struct PendingRange {
    direction: FeatureDirection,
    query: BinQuery,
    /// No split within these bins costs less.
    bound: f64,
    /// The position of its [`SavedSums`], or `None` if the range is a whole feature.
    saved_at: Option<usize>,
}

/// Neighbouring candidates of the list that were added together.
struct Segment {
    /// For [`SegmentKind::SparseTotals`], that of its first feature.
    direction: FeatureDirection,
    candidates: Range<usize>,
    kind: SegmentKind,
}

/// What the intervals of a segment are.
enum SegmentKind {
    /// Cells of a histogram.
    Cells(CellRun),
    /// Distinct values, which begin at this position in [`SearchScratch::values`].
    DistinctValues { first: usize },
    /// Every other interval is all stored rows of a sparse feature, and those between mean nothing.
    /// The features begin at this position in [`SearchScratch::sparse_features`].
    SparseTotals { first: usize },
}

/// A run of bins, summed into cells of 2^`shift` bins.
#[derive(Clone, Copy)]
struct CellRun {
    first_bin: u16,
    last_bin: u16,
    shift: u8,
}

/// Memory that a thread reuses from search to search.
#[derive(Default)]
struct SearchScratch {
    /// The candidates that are not scored yet, and where they came from.
    candidates: SplitCandidates,
    segments: Vec<Segment>,
    values: Vec<f64>,
    sparse_features: Vec<u32>,
    /// The listed rows of one query, and their sums by distinct value.
    sorted_rows: Vec<collect::SortedRow>,
    value_cells: Vec<u64>,
}

/// Lends `work` this thread's scratch memory. It is taken and not borrowed, because a check for
/// interrupts runs the caller's code, which may start another search.
#[inline]
fn with_scratch<R>(work: impl FnOnce(&mut SearchScratch) -> R) -> R {
    thread_local!(static SCRATCH: Cell<Option<Box<SearchScratch>>> = const { Cell::new(None) });
    let mut scratch = SCRATCH.take().unwrap_or_default();
    let result = work(&mut scratch);
    SCRATCH.set(Some(scratch));
    result
}

/// The lowest of some distinct values of a feature that were scored together.
struct RunStart {
    feature: u32,
    value: f64,
}

/// One search. Call [`Self::next_request`] and [`Self::take_answer`] in turn until the request has
/// no queries, and then [`Self::finish`].
pub struct SplitSearch<'a> {
    node: &'a NodeContext<'a>,
    shared_cost: &'a SharedCost,
    /// The lowest cost of any valid candidate seen, and the lowest feature that has it.
    to_beat: RankedCost,
    /// The best of the splits whose point is known. Until the end it may cost more than `to_beat`.
    best: Option<BestSplit>,
    pending: Vec<PendingRange>,
    /// The ranges of the last request.
    requested: Vec<PendingRange>,
    saved_sums: SavedSums,
    /// The first value of each run of distinct values seen. If the best split follows the last
    /// value of a run, the value after it is found among these.
    run_starts: Vec<RunStart>,
    features_with_missing: Vec<u32>,
}

impl<'a> SplitSearch<'a> {
    /// Begins the search of those `features` that are drawn, by scoring their coarse cells.
    pub fn new(
        node: &'a NodeContext,
        shared_cost: &'a SharedCost,
        coarse: CoarseCells,
        features: Range<usize>,
        is_drawn: impl Fn(usize) -> bool,
    ) -> Result<Self> {
        let mut search = Self {
            node,
            shared_cost,
            to_beat: RankedCost::of_any_feature(node.evaluator.cost.max_useful_cost()),
            best: None,
            pending: Vec::with_capacity(16),
            requested: Vec::new(),
            saved_sums: SavedSums::new(node.evaluator.cost.channels.len()),
            run_starts: Vec::with_capacity(16),
            features_with_missing: Vec::new(),
        };
        with_scratch(|scratch| search.score_coarse_cells(scratch, coarse, features, is_drawn))?;
        Ok(search)
    }

    /// What to refine next. It has no queries once the search is over.
    pub fn next_request(&mut self) -> RefineRequest {
        self.share_cost_to_beat();
        let to_beat = self.to_beat;
        self.pending.retain(|range| {
            let is_kept =
                RankedCost { cost: range.bound, feature: range.direction.feature } <= to_beat;
            if !is_kept {
                self.saved_sums.release(range.saved_at);
            }
            is_kept
        });
        let usual_max = self.node.plan.max_queries();
        let max_queries = usual_max.min(MAX_QUERIED_CHANNELS / self.node.evaluator.width());
        if self.pending.len() > max_queries {
            // With many classes the finest ranges go first, which keeps few sums waiting.
            let fineness =
                |range: &PendingRange| range.query.shift.filter(|_| max_queries < usual_max);
            self.pending.select_nth_unstable_by(max_queries, |a, b| {
                fineness(a).cmp(&fineness(b)).then(a.bound.total_cmp(&b.bound))
            });
        }
        self.requested = self.pending.drain(..self.pending.len().min(max_queries)).collect();
        self.requested.sort_unstable_by_key(|range| range.direction.feature);
        RefineRequest {
            node: self.node.histogram.node,
            queries: self.requested.iter().map(|range| range.query).collect(),
        }
    }

    /// Scores the candidates in the answer to the last request.
    pub fn take_answer(&mut self, mut answer: Refinement) -> Result<()> {
        let width = self.node.evaluator.width();
        let (mut next_sum, mut next_list) = (0, 0);
        with_scratch(|scratch| {
            self.clear(scratch);
            for range in std::mem::take(&mut self.requested) {
                if let Some(shift) = range.query.shift {
                    let cells = &mut answer.cells[next_sum..][..range.query.cells() * width];
                    next_sum += cells.len();
                    self.push_finer_cells(scratch, &range, shift, cells);
                } else {
                    self.push_listed_rows(scratch, &range, &answer.listed, next_list)?;
                    next_list += 1;
                }
                self.saved_sums.release(range.saved_at);
                self.score_and_prune_if_full(scratch)?;
            }
            self.score_and_prune(scratch);
            Ok(())
        })
    }

    /// The best valid split, if there is any.
    pub fn finish(self) -> Option<BestSplit> {
        let mut best = self.best?;
        let feature = best.direction.feature;
        if let SplitPoint::Between { value, next: next @ None } = &mut best.point {
            let own = self.run_starts.iter().filter(|start| start.feature == feature);
            *next = own.map(|start| start.value).filter(|start| start > value).reduce(f64::min);
        }
        best.has_missing = self.features_with_missing.contains(&feature);
        Some(best)
    }
}
