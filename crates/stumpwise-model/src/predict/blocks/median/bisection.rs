//! Finds a median's rank one bit at a time, with no sort: it is the highest rank that has less than
//! half of the weight below it.
//!
//! Rows search side by side in 16-bit lanes, with rounded weights. The few for which the rounding
//! leaves a step in doubt search again with the exact weights.

use std::hint::select_unpredictable;

use super::RankedMedians;
use crate::vectorized;

/// The rows that search together. Their digits for a few hundred trees fit the first-level cache.
pub const ROWS: usize = 64;
/// The trees whose rough weights are summed in 16 bits. Fewer would allow finer weights.
const TREES_IN_RUN: usize = 16;
/// The bits of the ranks that one set of lanes can tell apart.
const BITS_IN_DIGIT: u32 = 16;

/// The trees' weights, rounded to a coarser unit.
pub struct RoughWeights {
    weights: Vec<u16>,
    /// Any trees whose rough weights sum to less than this have less than half of the weight.
    may_reach_half: u32,
    /// Any whose rough weights sum to this or more have at least half.
    reaches_half: u32,
}

impl RoughWeights {
    pub fn new(exact: &[i64], half: i64) -> Self {
        let heaviest_run = exact.chunks(TREES_IN_RUN).map(|run| run.iter().sum()).max();
        let unit = heaviest_run.unwrap_or(0) / i64::from(u16::MAX - TREES_IN_RUN as u16) + 1;
        let weights: Vec<_> =
            exact.iter().map(|exact| ((exact + unit / 2) / unit) as u16).collect();
        let errors =
            weights.iter().zip(exact).map(|(&rough, exact)| i64::from(rough) * unit - exact);
        let limit = |error: i64| ((half + error).max(0) as u64).div_ceil(unit as u64) as u32;
        Self {
            may_reach_half: limit(errors.clone().filter(|&error| error < 0).sum()),
            reaches_half: limit(errors.filter(|&error| error > 0).sum()),
            weights,
        }
    }
}

/// Writes the medians of the first rows. `digits` is room to work in.
pub fn write_medians(
    ranked: &RankedMedians,
    reached: &[[i32; ROWS]],
    digits: &mut Vec<[i16; ROWS]>,
    out: &mut [f64],
) {
    digits.resize(reached.len(), [0; ROWS]);
    let (ranks, are_in_doubt) = roughly(ranked, reached, digits);
    for (row, out) in out.iter_mut().enumerate() {
        let of_row = || reached.iter().map(|reached| reached[row]).collect::<Vec<_>>();
        let rank = if are_in_doubt[row] { exactly(ranked, &of_row()) } else { ranks[row] as usize };
        *out = ranked.values[rank];
    }
}

vectorized! {
    /// The rank of one row's median.
    pub fn exactly(ranked: &RankedMedians, reached: &[i32]) -> usize {
        let (mut median, half) = (0, ranked.halves[reached.len() - 1]);
        for bit in (0..=ranked.values.len().ilog2()).rev() {
            let (tried, mut below) = (median | 1 << bit, 0);
            for (&rank, &weight) in reached.iter().zip(&ranked.weights) {
                below += select_unpredictable(rank < tried, weight, 0);
            }
            median = select_unpredictable(below < half, tried, median);
        }
        median as usize
    }
}

vectorized! {
    /// The rank of each row's median, and whether it is in doubt.
    fn roughly(
        ranked: &RankedMedians,
        reached: &[[i32; ROWS]],
        digits: &mut [[i16; ROWS]],
    ) -> ([i32; ROWS], [bool; ROWS]) {
        let rough = &ranked.rough;
        let (mut medians, mut are_in_doubt) = ([0; ROWS], [false; ROWS]);
        let mut bits_left = ranked.values.len().ilog2() + 1;
        while bits_left > 0 {
            let shift = bits_left.saturating_sub(BITS_IN_DIGIT);
            // Digits count from `i16::MIN`, since AVX2 compares only signed numbers.
            let origins: [i32; ROWS] = std::array::from_fn(|row| (medians[row] >> shift) + (1 << 15));
            for (digits, reached) in digits.iter_mut().zip(reached) {
                for row in 0..ROWS {
                    let digit = (reached[row] >> shift) - origins[row];
                    digits[row] = digit.clamp(i16::MIN.into(), i16::MAX.into()) as i16;
                }
            }
            let mut found = [i16::MIN; ROWS];
            for bit in (0..bits_left - shift).rev() {
                let tried = std::array::from_fn(|row| found[row].wrapping_add(1 << bit));
                let below = weight_below(&tried, digits, &rough.weights);
                for row in 0..ROWS {
                    let is_short = below[row] < rough.may_reach_half;
                    are_in_doubt[row] |= !is_short & (below[row] < rough.reaches_half);
                    found[row] = select_unpredictable(is_short, tried[row], found[row]);
                }
            }
            medians = std::array::from_fn(|row| (i32::from(found[row]) + origins[row]) << shift);
            bits_left = shift;
        }
        (medians, are_in_doubt)
    }
}

#[inline(always)]
fn weight_below(tried: &[i16; ROWS], digits: &[[i16; ROWS]], weights: &[u16]) -> [u32; ROWS] {
    let mut below = [0; ROWS];
    for (digits, weights) in digits.chunks(TREES_IN_RUN).zip(weights.chunks(TREES_IN_RUN)) {
        let mut in_run = [0u16; ROWS];
        for (digits, &weight) in digits.iter().zip(weights) {
            for row in 0..ROWS {
                let added = select_unpredictable(digits[row] < tried[row], weight, 0);
                in_run[row] = in_run[row].wrapping_add(added);
            }
            // Stops the compiler from vectorising across trees, with gathers.
            std::hint::black_box(());
        }
        (0..ROWS).for_each(|row| below[row] += u32::from(in_run[row]));
    }
    below
}
