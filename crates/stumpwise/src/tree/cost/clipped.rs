//! The cost of a split under [monotonic constraints](crate::tree::constraints).
//!
//! Each side takes its best value within the node's limits. If those two go the wrong way, the best
//! pair that does not is the node's own value twice, and the split costs what no split does. Such a
//! split is never made, since here a real gain is required.
//!
//! For any fixed pair of values, the loss is linear in the left sums. The cost is its least over all
//! allowed pairs, so it is concave, and the corners of an interval bound it as they do any other.

use stumpwise_model::support::math;
use stumpwise_model::vectorized;

use super::{
    AT_END, AT_START, CostChunk, CostFormula, CostFunction, IntervalEnds, LONG_CHUNK, PADDING,
    ROUNDING_MARGIN, SHORT_CHUNK, SideSums,
};
use crate::backend::Channels;
use crate::params::Criterion;
use crate::tree::Objective;
use crate::tree::impurity::{TINY, max, min};

/// The range of a node's value: its Newton step, or the first class's share of its weight.
#[derive(Clone, Copy, Debug)]
pub struct ValueLimits {
    pub low: f64,
    pub high: f64,
}

impl Default for ValueLimits {
    fn default() -> Self {
        Self { low: f64::NEG_INFINITY, high: f64::INFINITY }
    }
}

impl ValueLimits {
    #[inline(always)]
    fn clip(self, value: f64) -> f64 {
        max(min(value, self.high), self.low)
    }

    /// The part of them that a value can reach at all.
    fn within_range_of(self, objective: &Objective) -> Self {
        let range = match objective.channels {
            Channels::Gradients { .. } => {
                Self { low: -objective.max_step, high: objective.max_step }
            }
            _ => Self { low: 0.0, high: 1.0 },
        };
        Self { low: range.clip(self.low), high: range.clip(self.high) }
    }

    /// The limits of two children with these sums, which meet halfway between their values.
    pub fn divided(self, objective: &Objective, sums: [&[u64]; 2]) -> [Self; 2] {
        let limits = self.within_range_of(objective);
        let [left, right] = sums.map(|sums| {
            let (numerator, weight) = match objective.channels {
                Channels::Gradients { .. } => objective.numerator_and_weight(sums, 0),
                _ => (sums[0] as f64 * objective.scales[0], objective.weight(sums)),
            };
            limits.clip(numerator / max(weight, TINY))
        });
        let middle = limits.clip(left / 2.0 + right / 2.0);
        let (lower, upper) = (Self { high: middle, ..limits }, Self { low: middle, ..limits });
        if left <= right { [lower, upper] } else { [upper, lower] }
    }
}

impl CostFunction {
    /// The same with values clipped to these limits. The node has two classes or one output.
    pub fn clipped_to(mut self, limits: ValueLimits, objective: &Objective) -> Self {
        let limits = limits.within_range_of(objective);
        self.limits = Some(limits);
        let weight = |column: usize| self.totals[column] as f64 * self.scales[column];
        let (node, magnitude) = if let CostFormula::Newton { .. } = self.formula {
            let gradient = self.totals[1].wrapping_sub(self.totals[2]) as i64 as f64;
            // Limits that leave 0 out force a step, which can raise the loss on one side by this
            // much and lower it on the other.
            let forced = limits.clip(0.0).abs();
            let magnitude = forced * (forced + 2.0 * (weight(1) + weight(2)));
            (Side { first: gradient * self.scales[1], second: weight(0) }, magnitude)
        } else {
            (Side { first: weight(0), second: weight(1) }, 1.0)
        };
        self.unsplit_cost = match self.formula {
            CostFormula::Newton { .. } => Newton::of_one_side(node, limits),
            CostFormula::Binary(Criterion::Entropy) => Entropy::of_one_side(node, limits),
            CostFormula::Binary(Criterion::Error) => Misclassified::of_one_side(node, limits),
            _ => Gini::of_one_side(node, limits),
        };
        self.absolute_margin = ROUNDING_MARGIN * (magnitude + self.unsplit_cost.abs());
        self
    }

    /// The cost of one split of a feature that has this direction, from its left sums by channel.
    #[inline]
    pub fn of_directed_split(&self, left_sums: &[u64], direction: i8) -> f64 {
        let Some(limits) = self.limits else { return self.of_split(left_sums) };
        let columns = |column: usize, _| &left_sums[self.channels[column]..];
        CostChunk::<1, _>::clipped(self, columns, limits, [direction]).costs[0]
    }
}

vectorized! {
    /// [`CostFunction::score`] within limits. Candidates past the end of `directions` are free.
    pub(super) fn score_clipped(
        cost: &CostFunction,
        columns: &[Vec<u64>],
        directions: &[i8],
        costs: &mut Vec<f64>,
        bounds: &mut Vec<f64>,
    ) {
        let len = columns[0].len() - PADDING;
        while costs.len() + LONG_CHUNK < len + PADDING {
            append_chunk::<LONG_CHUNK>(cost, columns, directions, costs, bounds);
        }
        while costs.len() < len {
            append_chunk::<SHORT_CHUNK>(cost, columns, directions, costs, bounds);
        }
    }
}

#[inline(always)]
fn append_chunk<const LEN: usize>(
    cost: &CostFunction,
    columns: &[Vec<u64>],
    directions: &[i8],
    costs: &mut Vec<f64>,
    bounds: &mut Vec<f64>,
) {
    let first = costs.len();
    let directions = directions.get(first..).and_then(<[i8]>::first_chunk).unwrap_or(&[0; LEN]);
    let columns = |column: usize, offset: usize| &columns[column][first + offset..];
    let chunk = CostChunk::clipped(cost, columns, cost.limits.unwrap_or_default(), *directions);
    costs.extend_from_slice(&chunk.costs);
    bounds.extend_from_slice(&chunk.bounds);
}

/// The two sums of one side: each class's weight, or the negative gradient and the Hessian.
#[derive(Clone, Copy)]
struct Side {
    first: f64,
    second: f64,
}

/// A criterion, as the loss of a side that takes a given value.
trait SideLoss {
    /// 1 if the prediction rises with the value. That of classes falls with the first one's share.
    const SLOPE: f64 = -1.0;

    /// What the first sum is divided by to give the best value.
    #[inline(always)]
    fn weight(side: Side) -> f64 {
        side.first + side.second
    }

    fn at(side: Side, value: f64) -> f64;

    fn of_one_side(side: Side, limits: ValueLimits) -> f64 {
        Self::at(side, limits.clip(side.first / max(Self::weight(side), TINY)))
    }
}

struct Newton;
struct Gini;
struct Entropy;
struct Misclassified;

impl SideLoss for Newton {
    const SLOPE: f64 = 1.0;

    #[inline(always)]
    fn weight(side: Side) -> f64 {
        side.second
    }

    #[inline(always)]
    fn at(side: Side, step: f64) -> f64 {
        step * (step * side.second - 2.0 * side.first)
    }
}

impl SideLoss for Gini {
    #[inline(always)]
    fn at(side: Side, share: f64) -> f64 {
        2.0 * (side.first * (1.0 - share) * (1.0 - share) + side.second * share * share)
    }
}

impl SideLoss for Entropy {
    #[inline(always)]
    fn at(side: Side, share: f64) -> f64 {
        // Subtracting from 1 cannot tell smaller shares apart.
        let of_first = side.first * math::ln(max(share, f64::EPSILON));
        let of_second = side.second * math::ln(max(1.0 - share, f64::EPSILON));
        -(of_first + of_second) * std::f64::consts::LOG2_E
    }
}

impl SideLoss for Misclassified {
    #[inline(always)]
    fn at(side: Side, share: f64) -> f64 {
        if share >= 0.5 { side.second } else { side.first }
    }
}

/// What is the same for all corners of a chunk.
#[derive(Clone, Copy)]
struct Clipping<const LEN: usize> {
    limits: ValueLimits,
    unsplit_cost: f64,
    directions: [i8; LEN],
}

impl<const LEN: usize> Clipping<LEN> {
    /// The cost at one corner of the interval at position `at`.
    #[inline(always)]
    fn corner<L: SideLoss>(&self, first: &SideSums<LEN>, second: &SideSums<LEN>, at: usize) -> f64 {
        let left = Side { first: first.left[at], second: second.left[at] };
        let right = Side { first: first.right[at], second: second.right[at] };
        let (left_weight, right_weight) = (max(L::weight(left), TINY), max(L::weight(right), TINY));
        // One division serves both sides.
        let inverse = 1.0 / (left_weight * right_weight);
        let left_value = self.limits.clip(left.first * (right_weight * inverse));
        let right_value = self.limits.clip(right.first * (left_weight * inverse));
        let cost = L::at(left, left_value) + L::at(right, right_value);
        let rise = L::SLOPE * (right_value - left_value);
        let is_pooled = (rise == 0.0) | (f64::from(self.directions[at]) * rise < 0.0);
        if is_pooled { self.unsplit_cost } else { cost }
    }
}

#[allow(clippy::needless_range_loop, reason = "these loops go through several arrays at once")]
impl<'a, const LEN: usize, Columns: Fn(usize, usize) -> &'a [u64]> CostChunk<'a, LEN, Columns> {
    #[inline(always)]
    fn clipped(
        cost: &'a CostFunction,
        columns: Columns,
        limits: ValueLimits,
        directions: [i8; LEN],
    ) -> Self {
        let mut chunk = Self { cost, columns, costs: [0.0; LEN], bounds: [0.0; LEN] };
        let clipping = &Clipping { limits, unsplit_cost: cost.unsplit_cost, directions };
        match cost.formula {
            CostFormula::Newton { .. } => chunk.clipped_newton(clipping),
            CostFormula::Binary(Criterion::Entropy) => chunk.clipped_classes::<Entropy>(clipping),
            CostFormula::Binary(Criterion::Error) => {
                chunk.clipped_classes::<Misclassified>(clipping)
            }
            _ => chunk.clipped_classes::<Gini>(clipping),
        }
        chunk.lower_bounds_for_rounding();
        chunk
    }

    #[inline(always)]
    fn clipped_classes<L: SideLoss>(&mut self, clipping: &Clipping<LEN>) {
        let (first, second) = (self.weights(0), self.weights(1));
        for at in 0..LEN {
            self.costs[at] = clipping.corner::<L>(&first.start, &second.start, at);
            let at_end = clipping.corner::<L>(&first.end, &second.end, at);
            let least_between = min(
                clipping.corner::<L>(&first.end, &second.start, at),
                clipping.corner::<L>(&first.start, &second.end, at),
            );
            self.bounds[at] = min(min(self.costs[at], at_end), least_between);
        }
    }

    #[inline(always)]
    fn clipped_newton(&mut self, clipping: &Clipping<LEN>) {
        let IntervalEnds { start, end } = self.weights(0);
        let at_start = self.gradients(0, AT_START, AT_START);
        let highest = self.gradients(0, AT_END, AT_START);
        let lowest = self.gradients(0, AT_START, AT_END);
        for at in 0..LEN {
            self.costs[at] = clipping.corner::<Newton>(&at_start, &start, at);
            let least_at_highest = min(
                clipping.corner::<Newton>(&highest, &start, at),
                clipping.corner::<Newton>(&highest, &end, at),
            );
            let least_at_lowest = min(
                clipping.corner::<Newton>(&lowest, &start, at),
                clipping.corner::<Newton>(&lowest, &end, at),
            );
            self.bounds[at] = min(least_at_highest, least_at_lowest);
        }
    }
}
