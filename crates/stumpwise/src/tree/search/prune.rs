//! Scores the collected candidates, lowers the cost to beat, and deals with each interval that is
//! not pruned: it is queued to be refined or, if it holds one value, tried as the best split.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use stumpwise_model::Result;
use stumpwise_model::support::math::{ordered, unordered};
use stumpwise_model::support::{check_interrupt, check_memory};

use super::{
    BestSplit, CellRun, FeatureDirection, PendingRange, RankedCost, RunStart, SearchScratch,
    Segment, SegmentKind, SplitPoint, SplitSearch,
};
use crate::backend::{BinQuery, cell_of};
use crate::tree::candidates::{SplitCandidates, first_cheapest};
use crate::tree::categorical::{CategoryCells, best_categorical_split};
use crate::tree::ordered::best_ordered_split;

/// Candidates are scored once they have about this many sums, 64 KiB, which are then still in the
/// cache. `benchmarks.grid --groups Columns Classes` measures it, and the next value.
const SUMS_PER_SCORING: usize = 8192;

/// With many classes, at least this many are scored together, so that vector code still pays.
const MIN_CANDIDATES_PER_SCORING: usize = 256;

impl CellRun {
    /// The query for some of these cells, which are counted from the first.
    #[inline]
    fn query(self, feature: u32, cells: Range<usize>, shift: Option<u8>) -> BinQuery {
        // Cell c ends with bin c << shift. The run's outer cells may have fewer bins than that.
        let last_bin_of = |cell: usize| (cell_of(self.first_bin, self.shift) + cell) << self.shift;
        let first = last_bin_of(cells.start) + 1 - (1 << self.shift);
        BinQuery {
            feature,
            first: first.max(self.first_bin.into()) as u16,
            last: last_bin_of(cells.end - 1).min(self.last_bin.into()) as u16,
            shift,
        }
    }
}

impl SplitSearch<'_> {
    /// Searches a categorical feature. Its cells are single categories, so none is ever refined.
    pub(super) fn try_categories(
        &mut self,
        feature: usize,
        sums: &[u64],
        candidates: &mut SplitCandidates,
    ) -> Result<()> {
        let evaluator = &self.node.evaluator;
        let first_bin = self.node.binning.features[feature].cells(0).start;
        let categories_of_feature = self.node.binning.features[feature].edges.len();
        let cells =
            CategoryCells { first_bin, sums, width: evaluator.width(), categories_of_feature };
        let split = match self.node.constraints.order(feature as u32) {
            None => best_categorical_split(evaluator, cells, self.to_beat.cost, candidates)?,
            Some(order) => {
                let cells = (first_bin..).zip(sums.chunks_exact(cells.width));
                best_ordered_split(evaluator, order, cells, self.to_beat.cost)
            }
        };
        // Only lower features were tried before this one, so it loses a tie.
        let Some(split) = split.filter(|split| split.cost < self.to_beat.cost) else {
            return Ok(());
        };
        self.to_beat = RankedCost { cost: split.cost, feature: feature as u32 };
        self.best = Some(BestSplit::of_categories(evaluator, feature as u32, split));
        Ok(())
    }

    #[inline]
    pub(super) fn score_and_prune_if_full(&mut self, scratch: &mut SearchScratch) -> Result<()> {
        let capacity = SUMS_PER_SCORING / scratch.candidates.columns.len();
        if scratch.candidates.len() >= capacity.max(MIN_CANDIDATES_PER_SCORING) {
            check_interrupt()?;
            // The saved sums may double.
            check_memory::<u64>("the sums of the split search", &[2, self.saved_sums.len()])?;
            self.score_and_prune(scratch);
        }
        Ok(())
    }

    /// Scores the collected candidates, deals with the intervals that are not pruned, and empties
    /// the list.
    pub(super) fn score_and_prune(&mut self, scratch: &mut SearchScratch) {
        if scratch.segments.is_empty() {
            return;
        }
        if self.node.constraints.is_monotonic() {
            self.direct_candidates(scratch);
        }
        scratch.candidates.score(&self.node.evaluator);
        self.lower_cost_to_beat(scratch);
        self.share_cost_to_beat();
        scratch.candidates.prune_above(self.to_beat.cost);
        let candidates = &scratch.candidates;
        // Most segments are pruned whole, and are skipped without a look at their own bits.
        let mut next_unpruned = candidates.next_unpruned(0);
        for segment in &scratch.segments {
            let intervals = segment.candidates.start..segment.candidates.end - 1;
            if next_unpruned < intervals.start {
                next_unpruned = candidates.next_unpruned(intervals.start);
            }
            if next_unpruned >= intervals.end {
                continue;
            }
            match segment.kind {
                SegmentKind::DistinctValues { first } => {
                    let values = &scratch.values[first..][..intervals.len()];
                    self.try_values(candidates, segment.direction, intervals.start, values);
                }
                SegmentKind::Cells(run) => {
                    self.queue_cells(candidates, intervals, segment.direction, run);
                }
                SegmentKind::SparseTotals { first } => {
                    for interval in candidates.unpruned_runs(intervals.clone()).flatten() {
                        let offset = interval - intervals.start;
                        if offset % 2 == 0 {
                            let feature = scratch.sparse_features[first + offset / 2];
                            self.queue_sparse_feature(candidates, interval, feature);
                        }
                    }
                }
            }
        }
        self.clear(scratch);
    }

    /// Trades costs to beat with the node's other searches. When one arrives changes only how much
    /// is pruned: a cost from elsewhere loses every tie, so it never prunes the best split.
    pub(super) fn share_cost_to_beat(&mut self) {
        let (shared, own) = (&self.shared_cost.0, ordered(self.to_beat.cost));
        let lowest = shared.load(Relaxed);
        if lowest < own {
            self.to_beat = RankedCost::of_any_feature(unordered(lowest));
        } else if lowest > own {
            shared.fetch_min(own, Relaxed);
        }
    }

    /// Takes the cheapest valid candidate of the list as the cost to beat, if it is lower.
    fn lower_cost_to_beat(&mut self, scratch: &SearchScratch) {
        let costs = &scratch.candidates.costs;
        // Segments ascend by feature, so the first of the cheapest candidates wins ties. It is
        // mostly valid, and then no other needs a look.
        let Some(cheapest) = first_cheapest(costs, self.to_beat.cost) else { return };
        let at = scratch.segments.partition_point(|segment| segment.candidates.end <= cheapest);
        if self.lower_if_valid(scratch, &scratch.segments[at], cheapest) {
            return;
        }
        for segment in &scratch.segments {
            let feature = segment.direction.feature;
            let own_costs = &costs[segment.candidates.clone()];
            for (candidate, &cost) in segment.candidates.clone().zip(own_costs) {
                if (RankedCost { cost, feature }) < self.to_beat {
                    self.lower_if_valid(scratch, segment, candidate);
                }
            }
        }
    }

    /// Says whether a candidate is a valid split, and if so lets it lower the cost to beat.
    fn lower_if_valid(
        &mut self,
        scratch: &SearchScratch,
        segment: &Segment,
        candidate: usize,
    ) -> bool {
        let mut feature = segment.direction.feature;
        if let SegmentKind::SparseTotals { first } = segment.kind {
            feature = scratch.sparse_features[first + (candidate - segment.candidates.start) / 2];
            // The stored rows against the zeros is a split only if all stored values are positive.
            // It was scored as if the feature were free.
            let bins = &self.node.binning.features[feature as usize];
            if bins.occupied.map(|(first_bin, _)| first_bin) < bins.default_bin
                || self.node.constraints.direction(feature) != 0
            {
                return false;
            }
        }
        let is_valid = scratch.candidates.is_valid(&self.node.evaluator, candidate);
        let ranked = RankedCost { cost: scratch.candidates.costs[candidate], feature };
        if is_valid && ranked < self.to_beat {
            self.to_beat = ranked;
        }
        is_valid
    }

    /// Whether an interval could hold a valid split that beats the cost, or wins a tie with it.
    fn may_hold_best(&self, candidates: &SplitCandidates, interval: usize, feature: u32) -> bool {
        RankedCost { cost: candidates.bounds[interval], feature } <= self.to_beat
            && candidates.has_rows(interval)
            && candidates.may_hold_valid_split(&self.node.evaluator, interval..interval + 1)
    }

    /// Asks for the cells of a sparse feature whose total, in this interval, was not pruned.
    fn queue_sparse_feature(
        &mut self,
        candidates: &SplitCandidates,
        interval: usize,
        feature: u32,
    ) {
        // With one stored value the total is the only split, and its cost is far above the bound.
        let of_total = RankedCost { cost: candidates.costs[interval + 1], feature };
        if self.node.binning.single_valued()[feature as usize] && of_total > self.to_beat {
            return;
        }
        let bins = &self.node.binning.features[feature as usize];
        if let Some((first_bin, last_bin)) = bins.occupied
            && let Some(zero_bin) = bins.default_bin
            && self.may_hold_best(candidates, interval, feature)
        {
            let query = BinQuery {
                feature,
                first: first_bin.min(zero_bin),
                last: last_bin.max(zero_bin),
                shift: Some(bins.shift(self.node.histogram.coarse_resolution)),
            };
            self.pending.push(PendingRange {
                direction: FeatureDirection::missing_right(feature),
                query,
                bound: candidates.bounds[interval],
                saved_at: None,
            });
        }
    }

    /// Queues the unpruned ones among these intervals, which are the cells of `run`.
    ///
    /// While the back end's own histogram has finer cells, refining is cheap, and neighbours are
    /// asked for together. After that it has to visit rows, so each cell is judged on its own.
    fn queue_cells(
        &mut self,
        candidates: &SplitCandidates,
        intervals: Range<usize>,
        direction: FeatureDirection,
        run: CellRun,
    ) {
        let (node, feature) = (self.node, direction.feature);
        let kept_shift = node.binning.layout(node.histogram.resolution).shifts[feature as usize];
        for unpruned in candidates.unpruned_runs(intervals.clone()) {
            let cells = unpruned.start - intervals.start..unpruned.end - intervals.start;
            if run.shift <= kept_shift || !node.plan.refines_to_kept_cells() {
                for (interval, cell) in unpruned.zip(cells) {
                    let rows_query = run.query(feature, cell..cell + 1, None);
                    self.queue_one_cell(candidates, interval, direction, rows_query, run.shift);
                }
            } else if candidates.may_hold_valid_split(&node.evaluator, unpruned.clone()) {
                let shift = node.plan.finer_shift(run.shift).max(kept_shift);
                self.queue(candidates, unpruned, direction, run.query(feature, cells, Some(shift)));
            }
        }
    }

    /// Deals with one cell of 2^`shift` bins, whose rows `query` would list. If the rows are likely
    /// to be many, finer cells are asked for in their place.
    fn queue_one_cell(
        &mut self,
        candidates: &SplitCandidates,
        interval: usize,
        direction: FeatureDirection,
        mut query: BinQuery,
        shift: u8,
    ) {
        if !self.may_hold_best(candidates, interval, query.feature) {
            return;
        }
        let node = self.node;
        let bins = &node.binning.features[query.feature as usize];
        if query.first == query.last {
            if let Some(value) = bins.only_value(query.first) {
                return self.try_values(candidates, direction, interval, &[value]);
            }
        } else {
            // Rows are not always counted. So the cell's share of them is guessed from its share of
            // the weight or, since boosting leaves many rows light, from its share of the bins.
            let ends = candidates.left_sums(interval + 1).zip(candidates.left_sums(interval));
            let weight = node.evaluator.weight(ends.map(|(end, start)| end - start));
            let share_of_bins = f64::from(query.last - query.first) / bins.bin_count() as f64;
            let rows = (weight / node.weight).max(share_of_bins) * node.rows as f64;
            query.shift = node.plan.prefers_finer_cells(rows).then(|| node.plan.finer_shift(shift));
        }
        self.queue(candidates, interval..interval + 1, direction, query);
    }

    /// Queues a query for the bins of these intervals.
    fn queue(
        &mut self,
        candidates: &SplitCandidates,
        intervals: Range<usize>,
        direction: FeatureDirection,
        query: BinQuery,
    ) {
        let bounds = &candidates.bounds[intervals.clone()];
        let bound = bounds.iter().copied().fold(f64::MAX, crate::tree::impurity::min);
        let sums = candidates.left_sums(intervals.start).chain(candidates.left_sums(intervals.end));
        let saved_at = Some(self.saved_sums.insert(sums));
        self.pending.push(PendingRange { direction, query, bound, saved_at });
    }

    /// Tries the split after each of these distinct values, which are the intervals from
    /// `first_interval` on.
    fn try_values(
        &mut self,
        candidates: &SplitCandidates,
        direction: FeatureDirection,
        first_interval: usize,
        values: &[f64],
    ) {
        let evaluator = &self.node.evaluator;
        if let Some(&value) = values.first() {
            self.run_starts.push(RunStart { feature: direction.feature, value });
        }
        let costs = &candidates.costs[first_interval + 1..];
        for (at, (&value, &cost)) in values.iter().zip(costs).enumerate() {
            let candidate = first_interval + 1 + at;
            if cost > self.to_beat.cost || !candidates.is_valid(evaluator, candidate) {
                continue;
            }
            if self.best.as_ref().is_none_or(|best| best.loses_to(cost, direction, value)) {
                let mut left_sums = self.best.take().map(|best| best.left_sums).unwrap_or_default();
                evaluator.expand_to_channels(candidates.left_sums(candidate), &mut left_sums);
                let point = SplitPoint::Between { value, next: values.get(at + 1).copied() };
                self.best =
                    Some(BestSplit { cost, direction, point, left_sums, has_missing: false });
            }
        }
    }
}
