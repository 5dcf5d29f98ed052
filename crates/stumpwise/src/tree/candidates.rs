//! A list of one node's candidate splits, each given by its left sums.
//!
//! The list is stored by column, so that it is scored by vector code. It is filled, scored once,
//! read, and reset. *Interval* `i` is the rows that lie between candidates `i` and `i + 1`, and
//! `bounds[i]` is a lower bound on the cost of any split within it. Candidates of many features
//! share one list, so the interval after the last candidate of a feature means nothing.

use std::ops::Range;

use stumpwise_model::support::math::{ordered, unordered};
use stumpwise_model::vectorized;

use super::cost::PADDING;
use super::evaluator::SplitEvaluator;
use crate::bitmask::fill_mask;

/// Candidate splits of one node.
#[derive(Default)]
pub struct SplitCandidates {
    /// For each column of the node's cost function, every candidate's left sum.
    pub columns: Vec<Vec<u64>>,
    /// Under monotonic constraints, the direction of each candidate's feature. If it is empty, all
    /// are free.
    directions: Vec<i8>,
    /// Each candidate's cost, once scored.
    pub costs: Vec<f64>,
    /// Each interval's lower bound, once scored.
    pub bounds: Vec<f64>,
    /// A bit for each interval that is not pruned.
    unpruned: Vec<u64>,
}

impl SplitCandidates {
    /// Empties the list, and readies it for this node.
    pub fn reset(&mut self, evaluator: &SplitEvaluator) {
        self.columns.resize_with(evaluator.cost.channels.len(), Vec::new);
        self.columns.iter_mut().for_each(Vec::clear);
        self.directions.clear();
    }

    /// Gives this direction to the candidates before `end` that have none yet.
    pub fn direct_up_to(&mut self, end: usize, direction: i8) {
        self.directions.resize(end, direction);
    }

    /// The number of candidates, until the list is scored.
    pub fn len(&self) -> usize {
        self.columns[0].len()
    }

    /// Adds the candidate whose left sums are `before`, and then one after each of the cells.
    pub fn push_prefix_sums(
        &mut self,
        evaluator: &SplitEvaluator,
        before: impl Iterator<Item = u64>,
        cells: &[u64],
    ) {
        let width = evaluator.width();
        match self.columns.len() {
            2 if width == 2 => return push_narrow_cells::<2>(&mut self.columns, before, cells),
            3 if width == 3 => return push_narrow_cells::<3>(&mut self.columns, before, cells),
            4 if width == 4 => return push_narrow_cells::<4>(&mut self.columns, before, cells),
            _ => {}
        }
        let columns = self.columns.iter_mut().zip(&evaluator.cost.channels);
        for ((column, &channel), mut sum) in columns.zip(before) {
            column.push(sum);
            column.extend(cells.chunks_exact(width).map(move |cell| {
                sum += cell[channel];
                sum
            }));
        }
    }

    /// Computes `costs` and `bounds`. No more candidates may be added after that.
    pub fn score(&mut self, evaluator: &SplitEvaluator) {
        self.columns.iter_mut().for_each(|column| column.extend([0; PADDING]));
        if !self.directions.is_empty() {
            self.directions.extend([0; PADDING]);
        }
        evaluator.cost.score(&self.columns, &self.directions, &mut self.costs, &mut self.bounds);
    }

    /// Sums by channel so small that a split costs more than `max_cost` if one of its sides
    /// exceeds none of them. They are all 0 if none were found. This overwrites the list.
    ///
    /// Shrinking shares of the node's weight are tried, each as the interval from nothing to that
    /// share in every column, and the first whose bound is above `max_cost` is taken.
    pub fn prunable_sums(&mut self, evaluator: &SplitEvaluator, max_cost: f64) -> Vec<u64> {
        // The shares run from a quarter down to under a ten-thousandth. They change only how many
        // features are pruned early (`benchmarks.grid --groups Columns`, the sparse table).
        const MAX_SHARE: f64 = 0.25;
        const SHARE_RATIO: f64 = 0.7;
        const SHARES: usize = 24;
        self.reset(evaluator);
        for (column, sums) in self.columns.iter_mut().enumerate() {
            let shares = std::iter::successors(Some(MAX_SHARE), |share| Some(share * SHARE_RATIO));
            let interval = |share| [0, evaluator.cost.sum_of_share(column, share)];
            sums.extend(shares.take(SHARES).flat_map(interval));
        }
        self.score(evaluator);
        let mut sums = vec![0; evaluator.width()];
        if let Some(share) = (0..SHARES).find(|share| self.bounds[2 * share] > max_cost) {
            evaluator.expand_to_channels(self.left_sums(2 * share + 1), &mut sums);
        }
        sums
    }

    /// Prunes the intervals whose bound is above this cost.
    pub fn prune_above(&mut self, max_cost: f64) {
        mask_at_most(&self.bounds, max_cost, &mut self.unpruned);
    }

    /// The first of these intervals that is pruned, or not, as asked; or else their end.
    #[inline]
    fn find_interval(&self, intervals: Range<usize>, is_pruned: bool) -> usize {
        let flip = if is_pruned { u64::MAX } else { 0 };
        let mut at = intervals.start;
        while at < intervals.end {
            match (self.unpruned[at / 64] ^ flip) >> (at % 64) {
                0 => at = (at / 64 + 1) * 64,
                word => return intervals.end.min(at + word.trailing_zeros() as usize),
            }
        }
        intervals.end
    }

    /// The first unpruned interval from this one on, or else the number of candidates.
    pub fn next_unpruned(&self, from: usize) -> usize {
        self.find_interval(from..self.bounds.len(), false)
    }

    /// The runs of neighbouring unpruned intervals among these.
    pub fn unpruned_runs(&self, intervals: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let end = intervals.end;
        let run_from = move |at: usize| {
            let start = self.find_interval(at..end, false);
            (start < end).then(|| start..self.find_interval(start..end, true))
        };
        std::iter::successors(run_from(intervals.start), move |run| run_from(run.end))
    }

    /// A candidate's left sums, by column.
    pub fn left_sums(&self, candidate: usize) -> impl Iterator<Item = u64> + Clone {
        self.columns.iter().map(move |column| column[candidate])
    }

    /// Whether any row lies in an interval.
    pub fn has_rows(&self, interval: usize) -> bool {
        self.columns.iter().any(|column| column[interval] != column[interval + 1])
    }

    /// Whether both sides of a candidate are large enough to be leaves.
    #[inline]
    pub fn is_valid(&self, evaluator: &SplitEvaluator, candidate: usize) -> bool {
        self.may_hold_valid_split(evaluator, candidate..candidate)
    }

    /// Whether a split within these intervals, or at either end, could be valid. Its left side is
    /// largest at the end, and its right side at the start.
    pub fn may_hold_valid_split(
        &self,
        evaluator: &SplitEvaluator,
        intervals: Range<usize>,
    ) -> bool {
        let left_at_start = self.left_sums(intervals.start);
        let right = left_at_start.zip(&evaluator.cost.totals).map(|(left, total)| total - left);
        evaluator.is_valid_leaf(self.left_sums(intervals.end)) && evaluator.is_valid_leaf(right)
    }
}

/// [`SplitCandidates::push_prefix_sums`] for cells of `WIDTH` channels that all have a column.
/// Each addition to a prefix sum waits for the one before, so the processor can advance several
/// columns side by side in the time that one takes.
#[inline(always)]
fn push_narrow_cells<const WIDTH: usize>(
    columns: &mut [Vec<u64>],
    mut before: impl Iterator<Item = u64>,
    cells: &[u64],
) {
    let Some(columns) = columns.first_chunk_mut::<WIDTH>() else { return };
    let cells = cells.as_chunks::<WIDTH>().0;
    let mut sums = [0; WIDTH].map(|_| before.next().unwrap_or(0));
    let spare = columns.each_mut().map(|column| {
        column.reserve(cells.len() + 1);
        &mut column.spare_capacity_mut()[..cells.len() + 1]
    });
    for (at, cell) in cells.iter().enumerate() {
        for channel in 0..WIDTH {
            spare[channel][at].write(sums[channel]);
            sums[channel] = sums[channel].wrapping_add(cell[channel]);
        }
    }
    for (spare, sum) in spare.into_iter().zip(sums) {
        spare[cells.len()].write(sum);
    }
    for column in columns {
        // SAFETY: that many sums were just written.
        unsafe { column.set_len(column.len() + cells.len() + 1) };
    }
}

vectorized! {
    /// The position of the first of the lowest costs, if that cost is at most `max_cost`.
    pub fn first_cheapest(costs: &[f64], max_cost: f64) -> Option<usize> {
        // Integer keys and tests of eight at a time, because both become vector code.
        let lowest = unordered(costs.iter().map(|&cost| ordered(cost)).min()?);
        if lowest > max_cost {
            return None;
        }
        let holds_lowest =
            |eight: &[f64; 8]| eight.iter().fold(false, |any, &cost| any | (cost == lowest));
        let eights = costs.as_chunks::<8>().0;
        let skipped = 8 * eights.iter().position(holds_lowest).unwrap_or(eights.len());
        Some(skipped + costs[skipped..].iter().position(|&cost| cost == lowest)?)
    }
}

vectorized! {
    fn mask_at_most(bounds: &[f64], max_cost: f64, mask: &mut Vec<u64>) {
        mask.resize(bounds.len().div_ceil(64), 0);
        fill_mask(bounds, mask, |bound| bound <= max_cost);
    }
}
