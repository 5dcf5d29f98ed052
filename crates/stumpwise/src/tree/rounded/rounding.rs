//! Rounds what a row contributes to 32-bit integers, of which a vector adds four at once.
//!
//! Every term of a Gini or Newton [cost](crate::tree::cost) is one of least squares. Each row has a
//! *numerator* g and a *weight* h: its negative gradient and Hessian, or its weight in one class and
//! in all. A node's *value* is c = G / H, clipped if steps are, and a row's *residual* is g − c·h.
//!
//! A rounding is made for one node. It takes residuals from that node's value, which keeps their
//! digits in a nearly pure node, and its units fill 30 bits. The node's descendants go on using it,
//! so that their histograms can be subtracted, for as long as it suits them.

use stumpwise_model::{Threads, vectorized};

use super::rows::TreeRows;
use crate::backend::{Channels, ContributionPair};
use crate::tree::cost::LeastSquaresTerm;
use crate::tree::impurity::{max, min};

/// A node's weights, and the sizes of its residuals, each sum to at most this many units.
const UNITS: f64 = (1u32 << 30) as f64;

/// A few times the precision of an `f64`, which covers the rounding of a residual.
pub const RESIDUAL_PRECISION: f64 = 1.0 / (1u64 << 49) as f64;

/// Rows are read this many at a time, which then stay in the first-level cache.
const CHUNK_ROWS: usize = 256;

/// The rough time to read one row's term, by which [`Threads::for_work`] decides.
const NANOSECONDS_PER_ROW: usize = 2;

/// The four sums of some rows, two to a word. A row's residual is rounded to the nearest unit, and
/// its weight down. The low halves are never negative, so nothing is carried into the high ones.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(16))]
pub struct RoundedSums {
    pub residual_and_weight: u64,
    /// The residuals that are above 0, and the number of rows.
    pub positive_and_rows: u64,
}

/// The high and the low half of a word of [`RoundedSums`].
#[inline(always)]
pub fn halves(word: u64) -> (i32, i32) {
    ((word >> 32) as i32, word as i32)
}

/// The positions of the four sums, if they are read as 32-bit integers.
pub const WEIGHT: usize = cfg!(target_endian = "big") as usize;
pub const RESIDUAL: usize = 1 - WEIGHT;
pub const ROWS: usize = 2 + WEIGHT;
pub const POSITIVE: usize = 2 + RESIDUAL;

/// How the rows are rounded for one term.
#[derive(Clone, Copy)]
pub struct TermRounding {
    /// The term in the node that the rounding was made for.
    pub term: LeastSquaresTerm,
    /// The units in a residual of 1, and in a weight of 1.
    pub per_residual: f64,
    pub per_weight: f64,
    pub spread: Spread,
}

/// How some rows lie around a value.
#[derive(Clone, Copy)]
pub struct Spread {
    /// The sum of their residuals' sizes.
    size: f64,
    /// The extremes of that value and of the rows' own.
    pub lowest: f64,
    pub highest: f64,
    pub least_weight: f64,
}

impl Spread {
    fn around(value: f64) -> Self {
        Self { size: 0.0, lowest: value, highest: value, least_weight: f64::MAX }
    }

    fn with(self, other: Self) -> Self {
        Self {
            size: self.size + other.size,
            lowest: min(self.lowest, other.lowest),
            highest: max(self.highest, other.highest),
            least_weight: min(self.least_weight, other.least_weight),
        }
    }
}

/// The numerators and weights of a chunk of rows. It is memory that a thread reuses.
pub struct TermChunk {
    numerators: [f64; CHUNK_ROWS],
    weights: [f64; CHUNK_ROWS],
}

impl Default for TermChunk {
    fn default() -> Self {
        Self { numerators: [0.0; CHUNK_ROWS], weights: [0.0; CHUNK_ROWS] }
    }
}

impl TermChunk {
    /// Reads a term of some rows, and returns what both numbers must still be multiplied by.
    #[inline(always)]
    fn read(&mut self, tree: &TreeRows, class_or_output: usize, rows: &[u32]) -> f64 {
        let (pairs, scales) = (&tree.copy.pairs[..], &tree.objective.scales[..]);
        let (numerators, weights) =
            (&mut self.numerators[..rows.len()], &mut self.weights[..rows.len()]);
        let (places, stride) =
            (numerators.iter_mut().zip(weights.iter_mut()), tree.pairs_per_row());
        let write = |((numerator, weight), pair): ((&mut f64, &mut f64), &ContributionPair)| {
            (*numerator, *weight) = (pair.numerator, pair.weight);
        };
        if stride > 1 {
            places
                .zip(rows.iter().map(|&row| &pairs[row as usize * stride + class_or_output]))
                .for_each(write);
        } else if is_run(rows) {
            places.zip(&pairs[rows[0] as usize..]).for_each(write);
        } else {
            places.zip(rows.iter().map(|&row| &pairs[row as usize])).for_each(write);
        }
        if tree.has_repeats {
            for at in 0..rows.len() {
                let times = f64::from(tree.copy.sample_counts[rows[at] as usize]);
                (numerators[at], weights[at]) = (numerators[at] * times, weights[at] * times);
            }
        }
        let Channels::ClassWeights { classes, .. } = tree.objective.channels else {
            // These channels all have one scale.
            return scales[0];
        };
        let weigh = |scale_of: &dyn Fn(u64) -> f64, numerator: &mut f64, weight: &mut f64| {
            let class = numerator.to_bits();
            *weight *= scale_of(class);
            *numerator = f64::from_bits(
                weight.to_bits() & u64::from(class == class_or_output as u64).wrapping_neg(),
            );
        };
        let places = numerators.iter_mut().zip(weights);
        if classes == 2 {
            let (first, second) = (scales[0], scales[1]);
            places.for_each(|(numerator, weight)| {
                weigh(&|class| if class == 0 { first } else { second }, numerator, weight)
            });
        } else {
            places.for_each(|(numerator, weight)| {
                weigh(&|class| scales[class as usize], numerator, weight)
            });
        }
        1.0
    }
}

/// Whether a whole chunk's rows follow one another, as those of a tree's root mostly do.
#[inline(always)]
fn is_run(rows: &[u32]) -> bool {
    let follow = || rows.iter().zip(rows[0]..).fold(true, |all, (&row, next)| all & (row == next));
    rows.len() == CHUNK_ROWS && rows[CHUNK_ROWS - 1] == rows[0] + CHUNK_ROWS as u32 - 1 && follow()
}

impl TermRounding {
    /// The rounding for a term of the node that has these rows.
    pub fn new(
        tree: &TreeRows,
        term: LeastSquaresTerm,
        rows: &[u32],
        chunk: &mut TermChunk,
        threads: Threads,
    ) -> Self {
        let threads = threads.for_work(NANOSECONDS_PER_ROW * rows.len());
        let spread = if threads == Threads::ONE {
            find_spread(tree, &term, rows, chunk)
        } else {
            let shares = rows.chunks(rows.len().div_ceil(threads.count()));
            let of_share = |rows| find_spread(tree, &term, rows, &mut TermChunk::default());
            threads.map(shares, of_share).into_iter().fold(Spread::around(term.value), Spread::with)
        };
        let range = min(spread.highest, term.max_value) - max(spread.lowest, term.min_value);
        // Coarser units do no harm where the residuals are next to nothing, and keep `f32`s finite.
        let least_mean = RESIDUAL_PRECISION * max(range, term.value.abs());
        let size = max(spread.size, max(least_mean, 1e-100) * term.weight);
        Self { term, per_residual: UNITS / size, per_weight: UNITS / term.weight, spread }
    }

    /// No split of the node that it was made for gains more than this in its term, which is the
    /// most that a leaf for every row could.
    pub fn max_gain(&self) -> f64 {
        let (LeastSquaresTerm { value, weight, factor, .. }, spread) = (self.term, self.spread);
        let error = 2.0 * RESIDUAL_PRECISION * value.abs();
        let reach = max(spread.highest - value, value - spread.lowest) + error;
        2.0 * factor * reach * (spread.size + error * weight)
    }

    /// Overwrites the start of `out` with what each of these rows adds to a cell.
    #[inline]
    pub fn round(
        &self,
        tree: &TreeRows,
        rows: &[u32],
        chunk: &mut TermChunk,
        out: &mut [RoundedSums],
    ) {
        round_rows(self, tree, rows, chunk, out);
    }
}

vectorized! {
    /// Only the high halves of the floats are compared, since extremes of integers become vector
    /// code. Each result is therefore moved outward by a unit in that half's last place.
    fn find_spread(tree: &TreeRows, term: &LeastSquaresTerm, rows: &[u32], chunk: &mut TermChunk) -> Spread {
        const LANES: usize = 8;
        let high_half = |value: f64| (value.to_bits() >> 32) as u32;
        let (mut sizes, mut scale, value) = ([0.0; LANES], 1.0, term.value);
        let (mut rise, mut fall, mut least_weight) = (0i32, 1u32 << 31, u32::MAX);
        for rows in rows.chunks(CHUNK_ROWS) {
            scale = chunk.read(tree, term.class_or_output, rows);
            let padded = rows.len().next_multiple_of(LANES);
            let (numerators, weights) = (&mut chunk.numerators[..padded], &mut chunk.weights[..padded]);
            for at in rows.len()..padded {
                (numerators[at], weights[at]) = (value * weights[0], weights[0]);
            }
            for (numerator, &weight) in numerators.iter_mut().zip(&*weights) {
                let residual = *numerator - value * weight;
                let own = high_half(residual / weight);
                (rise, fall) = (rise.max(own as i32), fall.max(own));
                (least_weight, *numerator) = (least_weight.min(high_half(weight)), residual.abs());
            }
            for own in numerators.as_chunks::<LANES>().0 {
                sizes = std::array::from_fn(|lane| sizes[lane] + own[lane]);
            }
        }
        let float = |high_half: u32| f64::from_bits(u64::from(high_half) << 32);
        Spread {
            size: scale * sizes.iter().sum::<f64>(),
            lowest: value + float(fall + 1),
            highest: value + float(rise as u32 + 1),
            least_weight: scale * float(least_weight),
        }
    }
}

vectorized! {
    fn round_rows(rounding: &TermRounding, tree: &TreeRows, rows: &[u32], chunk: &mut TermChunk, out: &mut [RoundedSums]) {
        // Adding this leaves the nearest whole number in the low bits.
        const ROUNDER: f64 = 6_755_399_441_055_744.0;
        let whole = |value: f64| (value + ROUNDER).to_bits();
        let TermRounding { term, per_residual, per_weight, .. } = *rounding;
        for (rows, out) in rows.chunks(CHUNK_ROWS).zip(out[..rows.len()].chunks_mut(CHUNK_ROWS)) {
            let scale = chunk.read(tree, term.class_or_output, rows);
            let (per_residual, per_weight) = (per_residual * scale, per_weight * scale);
            for ((out, numerator), weight) in out.iter_mut().zip(&chunk.numerators).zip(&chunk.weights) {
                let residual = (numerator - term.value * weight) * per_residual;
                let weight = whole(max(weight * per_weight - 0.5, 0.0)) & u64::from(u32::MAX);
                *out = RoundedSums {
                    residual_and_weight: whole(residual) << 32 | weight,
                    positive_and_rows: whole(max(residual, 0.0)) << 32 | 1,
                };
            }
        }
    }
}
