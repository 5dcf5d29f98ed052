//! Bounds the gains of a node's splits from above, from [rounded](super::rounding) sums.
//!
//! A side with the sums R of residuals and H of weights gains d · (2R − d·H) by moving its value by
//! d = R / H, or by as much of that as is allowed. A split's gain is that of both its sides, summed
//! over the terms. A side's gain only grows if its H is lowered or its R is moved away from 0. So
//! weights are rounded down, and R is moved by all that rounding can have cost it.

use super::histogram::LaneSums;
use super::rounding::{POSITIVE, RESIDUAL, RESIDUAL_PRECISION, ROWS, TermRounding, WEIGHT};
use super::rows::TreeRows;
use crate::backend::Channels;
use crate::prepare::byte_bins::LANES;
use crate::tree::cost::LeastSquaresTerm;
use crate::tree::impurity::{max, min};
use crate::tree::search::NodeContext;

/// A bound is raised by this factor, which is far more than the `f32` arithmetic can lose, even in
/// a sum over hundreds of categories or terms.
const ROUNDING_FACTOR: f64 = 1.0001;

/// A few times the precision of an `f32`, which covers the arithmetic on sums of residuals.
const SUM_PRECISION: f64 = 1.0 / (1u32 << 20) as f64;

/// No term counts for less than this share of the node's largest, which keeps `f32`s normal.
const MIN_TERM_FACTOR: f64 = 1e-25;

/// In place of a bound where there is no valid split. Adding bounds leaves it below 0.
pub const NO_SPLIT: f32 = f32::MIN;

/// A rounding suits a node while its residuals sum to this many times their error, and while, for
/// gradients, their net sum is under this share of that. `benchmarks.grid --groups "Public data"`
/// measures both.
const MIN_SIZE_PER_ERROR: f64 = 4096.0;
const MAX_NET_SHARE: f64 = 0.42;

pub type Lanes = [f32; LANES];

/// What bounding needs to know of one term of a node. All is in the units of the rounding.
#[derive(Clone, Copy)]
pub struct TermBounds {
    /// The node's value, less the one that the residuals were taken from.
    offset: f32,
    /// What a cell's positive residuals, all its residuals and its weight are multiplied by to give
    /// at least its positive residuals from the node's own value.
    positive_factors: [f32; 3],
    /// The most by which a sum of residuals is off.
    error: f32,
    /// The node's sums. Its residuals sum to 0 unless its value is clipped.
    residual: f32,
    pub weight: i32,
    /// The least weight of a row, and of a side.
    pub row_weight: f32,
    side_weight: f32,
    /// How far a side's value can move up, and down.
    max_rise: f32,
    max_fall: f32,
    /// What a gain counts for, beside the other terms'.
    factor: f32,
}

/// The bounds of one node. It is memory that a thread reuses.
#[derive(Default)]
pub struct NodeBounds {
    pub terms: Vec<TermBounds>,
    factors: Vec<f64>,
    /// The share of the node's weight that a bound of 1 stands for.
    unit: f64,
    /// The number of its rows, and the fewest that a side may have.
    pub rows: i32,
    pub min_rows: i32,
}

impl NodeBounds {
    /// Readies it for a node with these sums by channel, whose rows have these rounded totals for
    /// each term. It says whether the rounding suits the node.
    pub fn start_node(
        &mut self,
        tree: &TreeRows,
        node: &NodeContext,
        sums: &[u64],
        rounding: &[TermRounding],
        totals_of: impl Fn(usize) -> [i32; 4],
    ) -> bool {
        let evaluator = &node.evaluator;
        let is_binary = rounding.len() == 1;
        let (mut size, mut net, mut error, mut largest) = (0.0, 0.0, 0.0, f64::MIN_POSITIVE);
        let (mut weight, mut weight_error) = (0.0, 0.0);
        self.terms.clear();
        self.factors.clear();
        // Rows that count several times are one row here.
        self.min_rows = if tree.has_repeats {
            1
        } else {
            evaluator.constraints.min_rows.clamp(1, i32::MAX as u64) as i32
        };
        for (at, rounding) in rounding.iter().enumerate() {
            let totals = totals_of(at);
            let term = evaluator.cost.least_squares_term(
                evaluator.objective,
                sums,
                node.weight,
                rounding.term.class_or_output,
            );
            let mut own = TermBounds::new(rounding, &term, totals, self.min_rows);
            if is_binary {
                let min_weight = evaluator.constraints.min_weight * rounding.per_weight;
                own.side_weight = own.side_weight.max(min_weight as f32);
            }
            let [residual, rounded_weight, positive, rows] =
                [RESIDUAL, WEIGHT, POSITIVE, ROWS].map(|sum| totals[sum] as f32);
            size += f64::from(2.0 * own.positive(residual, rounded_weight, positive))
                / rounding.per_residual;
            net += f64::from(own.offset.abs() * rounded_weight) / rounding.per_residual;
            error += f64::from(own.error) / rounding.per_residual;
            (weight, weight_error) =
                (weight + term.weight, weight_error + f64::from(rows) / rounding.per_weight);
            let factor = rounding.term.factor * rounding.per_weight
                / rounding.per_residual.powi(2)
                / node.weight;
            (self.rows, largest) = (totals[ROWS], max(largest, factor));
            self.terms.push(own);
            self.factors.push(factor);
        }
        for (term, factor) in self.terms.iter_mut().zip(&self.factors) {
            term.factor = max(factor / largest, MIN_TERM_FACTOR) as f32;
        }
        self.unit = largest * ROUNDING_FACTOR;
        // With two values to a term, as classes have, the bound on the positive residuals is exact.
        let is_gradient = matches!(evaluator.objective.channels, Channels::Gradients { .. });
        size >= MIN_SIZE_PER_ERROR * error
            && weight >= MIN_SIZE_PER_ERROR * weight_error
            && !(is_gradient && net > MAX_NET_SHARE * size)
    }

    /// A bound below which a split gains less than this share of the node's weight.
    #[inline]
    pub fn bound_of_gain(&self, gain: f64) -> f32 {
        max(gain / self.unit, 0.0) as f32
    }
}

impl TermBounds {
    fn new(
        rounding: &TermRounding,
        term: &LeastSquaresTerm,
        totals: [i32; 4],
        min_rows: i32,
    ) -> Self {
        let TermRounding { per_residual, per_weight, spread, .. } = *rounding;
        let (per_value, centre) = (per_residual / per_weight, rounding.term.value);
        let offset = term.value - centre;
        let value_error = RESIDUAL_PRECISION * (term.value.abs() + centre.abs());
        // No row's own value is farther from the centre than this, so it weighs at least its residual
        // over that. Moving towards it therefore shrinks its residual by at least some share.
        let reach = value_error
            + if offset < 0.0 { centre - spread.lowest } else { spread.highest - centre };
        let kept = 1.0 - min(max(offset.abs() / reach, 0.0), 1.0);
        let offset = offset * per_value;
        let positive_factors =
            if offset < 0.0 { [kept, 1.0 - kept, -offset] } else { [kept, 0.0, 0.0] };
        let [residual, weight, positive, rows] =
            [RESIDUAL, WEIGHT, POSITIVE, ROWS].map(|sum| f64::from(totals[sum]));
        let sizes = 2.0 * positive - residual + offset.abs() * weight;
        let error = (rows + 1.0) * (0.5 + offset.abs())
            + SUM_PRECISION * sizes
            + value_error * term.weight * per_residual;
        let limit = |room: f64| ((max(room, 0.0) + value_error) * per_value) as f32;
        let row_weight = (spread.least_weight * per_weight) as f32;
        Self {
            offset: offset as f32,
            positive_factors: positive_factors.map(|factor| factor as f32),
            error: error as f32,
            residual: ((term.numerator - term.value * term.weight) * per_residual) as f32,
            weight: totals[WEIGHT],
            row_weight,
            side_weight: row_weight * min_rows as f32,
            max_rise: limit(min(spread.highest, term.max_value) - term.value),
            max_fall: limit(term.value - max(spread.lowest, term.min_value)),
            factor: 0.0,
        }
    }

    /// The residuals of some rows, from the node's own value.
    #[inline(always)]
    pub fn centred(&self, residual: i32, weight: i32) -> f32 {
        residual as f32 - self.offset * weight as f32
    }

    /// At least the positive ones among those.
    #[inline(always)]
    pub fn positive(&self, residual: f32, weight: f32, positive: f32) -> f32 {
        let [per_positive, per_residual, per_weight] = self.positive_factors;
        per_positive * positive + per_residual * residual + per_weight * weight
    }

    /// The most that a split gains whose left residuals are within these two, and whose sides weigh
    /// at least so much.
    #[inline(always)]
    pub fn split_gain(&self, lowest: f32, highest: f32, left: f32, right: f32) -> f32 {
        let (lowest, highest) = (lowest - self.error, highest + self.error);
        let (left, right) =
            (Side::new(larger(left, self.side_weight)), Side::new(larger(right, self.side_weight)));
        let falling =
            left.gain(highest, self.max_rise) + right.gain(highest - self.residual, self.max_fall);
        let rising =
            left.gain(-lowest, self.max_fall) + right.gain(self.residual - lowest, self.max_rise);
        self.factor * larger(falling, rising)
    }

    /// Whether left residuals within these two all make the value fall where it `rises`, or the reverse.
    #[inline]
    pub fn goes_against(&self, rises: bool, lowest: f32, highest: f32) -> bool {
        if rises { lowest > self.error } else { highest < -self.error }
    }

    /// The same for all splits in a cell, from the residuals, weight and positive residuals before
    /// it and up to its end.
    pub fn cell_goes_against(&self, rises: bool, start: [i32; 3], end: [i32; 3]) -> bool {
        let positive =
            |sums: [i32; 3]| self.positive(sums[0] as f32, sums[1] as f32, sums[2] as f32);
        let inside = positive(end) - positive(start);
        self.goes_against(
            rises,
            self.centred(end[0], end[1]) - inside,
            self.centred(start[0], start[1]) + inside,
        )
    }

    /// The most that the split gains which has these sums on its left.
    #[inline(always)]
    pub fn gain_at(&self, residual: i32, weight: i32) -> f32 {
        let own = self.centred(residual, weight);
        self.split_gain(own, own, weight as f32, self.weight.wrapping_sub(weight) as f32)
    }

    /// About that gain, in fewer operations, from the left residuals and the weights of both sides.
    #[inline(always)]
    pub fn estimate(&self, residual: f32, left: f32, right: f32) -> f32 {
        let step = residual.abs() * self.weight as f32 / (left * right);
        self.factor * residual.abs() * smaller(step, self.max_rise + self.max_fall)
    }

    /// The most that a leaf of its own gains for a category with these sums. No two subsets gain
    /// more than all their categories would.
    #[inline(always)]
    pub fn category_gain(&self, residual: i32, weight: i32) -> f32 {
        let (residual, side) =
            (self.centred(residual, weight), Side::new(larger(weight as f32, self.row_weight)));
        let (up, down) = (residual + self.error, self.error - residual);
        self.factor * larger(side.gain(up, self.max_rise), side.gain(down, self.max_fall))
    }

    /// The most that any subset of some categories gains.
    ///
    /// With no least weight for a side, the gain is convex in a subset's two sums. So it is highest
    /// for a prefix of the categories in the order of their ratios, or for all but such a prefix.
    pub fn subset_gain(&self, categories: &mut [CategorySums]) -> f32 {
        let relaxed = Self { side_weight: 0.0, ..*self };
        categories.sort_unstable_by(|a, b| a.ratio.total_cmp(&b.ratio));
        let add = |(residual, weight): (i32, i32), own: &CategorySums| {
            (residual.wrapping_add(own.residual), weight + own.weight)
        };
        let (all, mut prefix, mut highest) = (categories.iter().fold((0, 0), add), (0, 0), 0.0);
        for own in &*categories {
            prefix = add(prefix, own);
            let rest = relaxed.gain_at(all.0.wrapping_sub(prefix.0), all.1 - prefix.1);
            highest = larger(highest, larger(relaxed.gain_at(prefix.0, prefix.1), rest));
        }
        highest
    }
}

/// One term's sums over the rows of a category.
pub struct CategorySums {
    residual: i32,
    weight: i32,
    ratio: f64,
}

impl CategorySums {
    pub fn new(residual: i32, weight: i32) -> Self {
        Self { residual, weight, ratio: f64::from(residual) / f64::from(weight) }
    }
}

/// One side of a split.
#[derive(Clone, Copy)]
struct Side {
    weight: f32,
    inverse: f32,
}

impl Side {
    #[inline(always)]
    fn new(weight: f32) -> Self {
        Self { weight, inverse: 1.0 / weight }
    }

    /// What it gains by moving at most so far in the direction in which it has this residual.
    #[inline(always)]
    fn gain(self, residual: f32, limit: f32) -> f32 {
        let residual = larger(residual, 0.0);
        // A side without weight or residual has NaN here, and gets the limit.
        let step = smaller(residual * self.inverse, limit);
        step * (residual + residual - step * self.weight)
    }
}

#[inline(always)]
fn larger(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

#[inline(always)]
fn smaller(a: f32, b: f32) -> f32 {
    if a < b { a } else { b }
}

/// The highest of some bounds in each lane. Those below 0 stand for no split, and the bits of the
/// others sort as they do, so this is a maximum of integers and becomes vector code.
#[inline(always)]
pub fn highest_by_lane(bounds: &[Lanes]) -> Lanes {
    let mut highest = LaneSums([NO_SPLIT.to_bits() as i32; LANES]);
    for &own in bounds {
        highest = highest.combined(bytemuck::cast(own), i32::max);
        // Without this the compiler makes vectors across the bounds, by slow shuffles.
        std::hint::black_box(());
    }
    bytemuck::cast(highest)
}
