//! A list of candidate cuts of one node, as the sums on their left.

use std::ops::Range;

use super::Objective;
use super::cost::{SPARE_CUTS, Scorer};
use crate::marks::mark_where;
use crate::math::{ordered, unordered};

/// What each side of a cut must hold.
#[derive(Clone, Copy, Debug)]
pub struct LeastLeaf {
    pub rows: u64,
    pub weight: f64,
}

/// Everything about a node that its cuts are judged by.
pub struct Judge<'a> {
    pub objective: &'a Objective,
    pub scorer: Scorer,
    pub least: LeastLeaf,
    /// Whether the tree is one split whose leaves are weights by class.
    pub is_stump: bool,
}

/// Cuts, with a column for each of the scorer's channels.
#[derive(Default)]
pub struct Cuts {
    pub columns: Vec<Vec<u64>>,
    pub costs: Vec<f64>,
    pub bounds: Vec<f64>,
    /// A bit for each cut whose bound reaches the limit.
    live: Vec<u64>,
}

impl Cuts {
    /// Empties the list, for a node with this many channels that matter.
    pub fn reset(&mut self, channels: usize) {
        self.columns.resize_with(channels, Vec::new);
        self.columns.iter_mut().for_each(Vec::clear);
    }

    pub fn len(&self) -> usize {
        self.columns[0].len()
    }

    /// Adds the cut with the sums `before`, and then one after each of the cells.
    pub fn push_run(
        &mut self,
        judge: &Judge,
        before: impl IntoIterator<Item = u64>,
        cells: &[u64],
    ) {
        let width = judge.objective.channels.width();
        let before = before.into_iter();
        match self.columns.len() {
            2 if width == 2 => return push_sums::<2>(&mut self.columns, before, cells),
            3 if width == 3 => return push_sums::<3>(&mut self.columns, before, cells),
            4 if width == 4 => return push_sums::<4>(&mut self.columns, before, cells),
            _ => {}
        }
        for ((column, &channel), mut sum) in
            self.columns.iter_mut().zip(&judge.scorer.channels).zip(before)
        {
            column.push(sum);
            column.extend(cells.chunks_exact(width).map(move |cell| {
                sum += cell[channel];
                sum
            }));
        }
    }

    /// Works out `costs` and `bounds`. No more cuts may be added after that.
    pub fn score(&mut self, judge: &Judge) {
        self.columns.iter_mut().for_each(|column| column.extend([0; SPARE_CUTS]));
        judge.scorer.score(&self.columns, &mut self.costs, &mut self.bounds);
    }

    /// Sums, in all channels, such that no side that holds at most those makes a cut that costs
    /// `limit` or less. They are the largest of a ladder of boxes whose bound is above it.
    pub fn harmless_sums(&mut self, judge: &Judge, limit: f64) -> Vec<u64> {
        const RUNGS: usize = 24;
        self.reset(judge.scorer.channels.len());
        for (column, channel) in self.columns.iter_mut().zip(0..) {
            let shares = std::iter::successors(Some(0.25), |share| Some(share * 0.7)).take(RUNGS);
            column.extend(shares.flat_map(|share| [0, judge.scorer.sum_of_share(channel, share)]));
        }
        self.score(judge);
        let mut sums = vec![0; judge.objective.channels.width()];
        if let Some(rung) = (0..RUNGS).find(|rung| self.bounds[2 * rung] > limit) {
            judge.widen(self.sums(2 * rung + 1), &mut sums);
        }
        sums
    }

    /// Notes which bounds reach this limit.
    pub fn mark_live(&mut self, limit: f64) {
        mark_at_most(&self.bounds, limit, &mut self.live);
    }

    /// The first cut among these whose mark, flipped by `flip`, is set; or else their end.
    #[inline]
    fn seek(&self, Range { start: mut at, end }: Range<usize>, flip: u64) -> usize {
        while at < end {
            match (self.live[at / 64] ^ flip) >> (at % 64) {
                0 => at = (at / 64 + 1) * 64,
                word => return end.min(at + word.trailing_zeros() as usize),
            }
        }
        end
    }

    /// The first marked cut from this one on, or the number of cuts.
    pub fn next_live(&self, from: usize) -> usize {
        self.seek(from..self.bounds.len(), 0)
    }

    /// The runs of marked cuts among these.
    pub fn live_runs(&self, cuts: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let seek = move |at: usize, flip: u64| self.seek(at..cuts.end, flip);
        let run_from = move |at| {
            Some(seek(at, 0)).filter(|&start| start < cuts.end).map(|start| start..seek(start, !0))
        };
        std::iter::successors(run_from(cuts.start), move |run| run_from(run.end))
    }

    /// A cut's left sums, in the scorer's channels.
    pub fn sums(&self, cut: usize) -> impl Iterator<Item = u64> + Clone {
        self.columns.iter().map(move |column| column[cut])
    }

    /// Whether any row lies between a cut and the next.
    pub fn has_rows_after(&self, cut: usize) -> bool {
        self.columns.iter().any(|column| column[cut] != column[cut + 1])
    }

    /// Whether the left side of one cut and the right side of another could each be a leaf.
    pub fn sides_are_leaves(&self, judge: &Judge, left_of: usize, right_of: usize) -> bool {
        let right = self.sums(right_of).zip(&judge.scorer.totals).map(|(left, total)| total - left);
        judge.is_leaf(self.sums(left_of)) && judge.is_leaf(right)
    }
}

/// [`Cuts::push_run`] for cells of `WIDTH` channels that all matter. Each running sum waits for
/// its last step, so several side by side take no longer than one.
#[inline(always)]
fn push_sums<const WIDTH: usize>(
    columns: &mut [Vec<u64>],
    mut before: impl Iterator<Item = u64>,
    cells: &[u64],
) {
    let (Some(columns), (cells, _)) =
        (columns.first_chunk_mut::<WIDTH>(), cells.as_chunks::<WIDTH>())
    else {
        return;
    };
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

impl Judge<'_> {
    /// The weight of some rows, from their sums in the scorer's channels.
    pub fn weight(&self, sums: impl Iterator<Item = u64>) -> f64 {
        let weighed =
            sums.zip(&self.scorer.channels).filter(|(_, channel)| self.objective.weighs(**channel));
        weighed.map(|(sum, &channel)| sum as f64 * self.objective.scales[channel]).sum()
    }

    fn is_leaf(&self, mut sums: impl Iterator<Item = u64> + Clone) -> bool {
        // Rows are always counted when a leaf needs more than one.
        (self.least.rows <= 1 || sums.clone().last() >= Some(self.least.rows))
            && (self.least.weight <= 0.0 || self.weight(sums.clone()) >= self.least.weight)
            && sums.any(|sum| sum > 0)
    }

    /// Sums in the scorer's channels, spread out over all channels.
    pub fn widen(&self, sums: impl Iterator<Item = u64>, out: &mut Vec<u64>) {
        out.clear();
        out.resize(self.objective.channels.width(), 0);
        sums.zip(&self.scorer.channels).for_each(|(sum, &channel)| out[channel] = sum);
    }
}

vectorized! {
    /// The position and value of the first of the lowest costs, if that is at most `limit`.
    pub fn first_lowest(costs: &[f64], limit: f64) -> Option<(usize, f64)> {
        let lowest = unordered(costs.iter().map(|&cost| ordered(cost)).min()?);
        if lowest > limit {
            return None;
        }
        let holds_it = |eight: &[f64; 8]| eight.iter().fold(false, |any, &cost| any | (cost == lowest));
        let eights = costs.as_chunks::<8>().0;
        let skipped = 8 * eights.iter().position(holds_it).unwrap_or(eights.len());
        Some((skipped + costs[skipped..].iter().position(|&cost| cost == lowest)?, lowest))
    }
}

vectorized! {
    fn mark_at_most(bounds: &[f64], limit: f64, marks: &mut Vec<u64>) {
        marks.resize(bounds.len().div_ceil(64), 0);
        mark_where(bounds, marks, |bound| bound <= limit);
    }
}
