//! Bounds the splits of a tiny node, whose rows are fewer than a histogram's cells.
//!
//! Each row stands for the split after its own value. The sums on the left of that are found by
//! comparing its rank with every other row's, in a group's features at once. That takes no sorting
//! and no branch, and the bounds are close at once.

#![allow(clippy::needless_range_loop, reason = "these loops go through several arrays at once")]

use stumpwise_model::vectorized;

use super::bounds::{Lanes, NO_SPLIT, NodeBounds, highest_by_lane};
use super::histogram::LaneSums;
use super::rounding::{RoundedSums, TermChunk, TermRounding};
use super::rows::TreeRows;
use crate::prepare::byte_bins::{GroupKind, LANES};

/// The most rows that a node may have, each of which has a bit in a word.
pub const MAX_PAIRWISE_ROWS: usize = 64;

/// This many rows are compared with each other row together, which keeps their sums in registers.
const TOGETHER: usize = 4;

/// The bounds of one node's splits. It is memory that a thread reuses.
#[derive(Default)]
pub struct PairwiseBounds {
    pub rounding: Vec<TermRounding>,
    /// By term and row.
    rounded: Vec<RoundedSums>,
    /// The node's rows, rounded up to whole runs of [`TOGETHER`].
    stride: usize,
    /// By segment and row. A missing value that goes right has the highest rank.
    ranks: Vec<LaneSums>,
    bounds: Vec<Lanes>,
    /// For each segment. A categorical feature has one bound for all subsets.
    pub highest: Vec<Lanes>,
    /// For each row, two sums over the rows that it was compared with.
    sums: [Vec<LaneSums>; 2],
}

impl PairwiseBounds {
    /// Rounds the node's rows by the rounding that it was given.
    pub fn round(&mut self, tree: &TreeRows, rows: &[u32], chunk: &mut TermChunk) {
        self.rounded.resize(self.rounding.len() * rows.len(), RoundedSums::default());
        for (rounding, out) in self.rounding.iter().zip(self.rounded.chunks_exact_mut(rows.len())) {
            rounding.round(tree, rows, chunk, out);
        }
    }

    /// A term's sums over the node's rows, which are this many.
    pub fn totals(&self, term: usize, rows: usize) -> [i32; 4] {
        let own: &[[i32; 4]] = bytemuck::cast_slice(&self.rounded[term * rows..][..rows]);
        own.iter().fold([0; 4], |all, row| std::array::from_fn(|sum| all[sum] + row[sum]))
    }

    /// The ranks of the node's rows in a segment, and the bounds of the splits after them.
    #[inline]
    pub fn of_segment(&self, segment: usize, rows: usize) -> (&[LaneSums], &[Lanes]) {
        let own = segment * self.stride..segment * self.stride + rows;
        (&self.ranks[own.clone()], &self.bounds[own])
    }
}

vectorized! {
    pub fn bound_pairwise(tree: &TreeRows, node: &NodeBounds, rows: &[u32], out: &mut PairwiseBounds) {
        let (ranked, stride) = (tree.ranked, rows.len().next_multiple_of(TOGETHER));
        let segments = &ranked.layouts[0].segments;
        let PairwiseBounds { rounded, ranks, bounds, highest, sums: [first_sums, second_sums], .. } = out;
        out.stride = stride;
        if ranks.len() < segments.len() * stride {
            ranks.resize(segments.len() * stride, LaneSums::default());
            bounds.resize(ranks.len(), [0.0; LANES]);
        }
        first_sums.resize(MAX_PAIRWISE_ROWS, LaneSums::default());
        second_sums.resize(MAX_PAIRWISE_ROWS, LaneSums::default());
        // All ranks are read first, so that their cache misses overlap.
        for (segment, ranks) in segments.iter().zip(ranks.chunks_exact_mut(stride)) {
            for (lane, &feature) in ranked.groups[segment.group].features.iter().take(LANES).enumerate() {
                let all = &ranked.features[feature as usize].ranks[..];
                ranks.iter_mut().zip(rows).for_each(|(own, &row)| own.0[lane] = all[row as usize] as i32);
            }
        }
        highest.clear();
        for ((segment, ranks), bounds) in segments.iter().zip(ranks.chunks_exact_mut(stride)).zip(bounds.chunks_exact_mut(stride)) {
            let (group, count) = (&ranked.groups[segment.group], rows.len() * LANES);
            let by_term = node.terms.iter().zip(rounded.chunks_exact(rows.len()));
            if group.kind == GroupKind::Categories {
                let mut total = [0.0; LANES];
                let gains = &mut bounds.as_flattened_mut()[..count];
                gains.fill(0.0);
                for (&term, rounded) in by_term {
                    sum_where::<true, 0>(ranks, rounded, first_sums, second_sums);
                    let (residuals, weights) = (flat(second_sums, count), flat(first_sums, count));
                    (0..count).for_each(|at| gains[at] += term.category_gain(residuals[at], weights[at]));
                }
                // Each of a category's rows has its whole gain.
                sum_where::<true, 1>(ranks, &rounded[..rows.len()], first_sums, second_sums);
                for (gains, alike) in bounds[..rows.len()].iter().zip(&*first_sums) {
                    (0..LANES).for_each(|lane| total[lane] += gains[lane] / alike.0[lane] as f32);
                    std::hint::black_box(());
                }
                highest.push(total);
                continue;
            }
            let missing_of = |lane: usize| group.features.get(lane).map_or(0, |&at| ranked.features[at as usize].missing as i32);
            let missing = LaneSums(if group.has_missing { std::array::from_fn(missing_of) } else { [0; LANES] });
            let mut last = LaneSums::default();
            for own in &mut ranks[..rows.len()] {
                if !segment.missing_left {
                    *own = own.combined(missing, |rank, missing| rank | ((rank - missing - 1) >> 31) & i32::MAX);
                }
                last = last.combined(*own, i32::max);
                std::hint::black_box(());
            }
            for (bounds, own) in bounds.iter_mut().zip(&ranks[..rows.len()]) {
                let has_value = own.combined(missing, |rank, missing| missing - rank);
                let is_split = has_value.combined(own.combined(last, i32::wrapping_sub), |a, b| !(a & b) >> 31 & NO_SPLIT.to_bits() as i32);
                *bounds = bytemuck::cast(is_split);
                std::hint::black_box(());
            }
            for (&term, rounded) in by_term {
                sum_where::<false, 0>(ranks, rounded, first_sums, second_sums);
                let (residuals, weights) = (flat(second_sums, count), flat(first_sums, count));
                let gains = &mut bounds.as_flattened_mut()[..count];
                for at in 0..count {
                    gains[at] += term.gain_at(residuals[at], weights[at]);
                }
            }
            highest.push(highest_by_lane(&bounds[..rows.len()]));
        }
    }
}

#[inline(always)]
fn flat(sums: &[LaneSums], count: usize) -> &[i32] {
    &bytemuck::cast_slice(sums)[..count]
}

/// For each of the `ranks`, sums the low and the high halves of one `WORD` of the rounded rows whose
/// rank is no higher or, if `IS_EQUAL`, the same.
#[inline(always)]
fn sum_where<const IS_EQUAL: bool, const WORD: usize>(
    ranks: &[LaneSums],
    rounded: &[RoundedSums],
    lows: &mut [LaneSums],
    highs: &mut [LaneSums],
) {
    let rounded: &[[i32; 4]] = bytemuck::cast_slice(rounded);
    let outputs =
        lows.as_chunks_mut::<TOGETHER>().0.iter_mut().zip(highs.as_chunks_mut::<TOGETHER>().0);
    for (&own, (lows, highs)) in ranks.as_chunks::<TOGETHER>().0.iter().zip(outputs) {
        let (mut low, mut high) =
            ([LaneSums::default(); TOGETHER], [LaneSums::default(); TOGETHER]);
        for (&other, row) in ranks.iter().zip(rounded) {
            let (row_low, row_high) = (
                row[2 * WORD + super::rounding::WEIGHT],
                row[2 * WORD + super::rounding::RESIDUAL],
            );
            for at in 0..TOGETHER {
                let counts = own[at].combined(other, |own, other| {
                    -i32::from(if IS_EQUAL { other == own } else { other <= own })
                });
                low[at] =
                    low[at].combined(counts, |sum, counts| sum.wrapping_add(row_low & counts));
                high[at] =
                    high[at].combined(counts, |sum, counts| sum.wrapping_add(row_high & counts));
            }
            // Without this the compiler makes vectors across the rows, by slow shuffles.
            std::hint::black_box(());
        }
        (*lows, *highs) = (low, high);
    }
}
