//! The cost of candidate splits, and a lower bound on the cost of any split between two of them.
//!
//! A split's *cost* is the weighted impurity of its two sides, as if the node weighed 1. It is a
//! function of the split's integer left sums alone, so it is the same on every back end.
//!
//! No row's contribution is negative, so each left sum only grows as the threshold moves right.
//! For any split between two candidates, each left sum therefore lies between its values at those
//! two. Every cost here is a sum of *terms*, one for each class or output, and each term is a
//! concave function of two sums: a class's weight and that of the rest, or a gradient and its
//! Hessian. Those two sums lie in a rectangle, and a concave function on a rectangle is least at a
//! corner. Adding up each term's least corner gives a lower bound, for four evaluations a term.

mod clipped;

use stumpwise_model::support::math;
use stumpwise_model::vectorized;

use super::Objective;
use super::impurity::{
    ClassAndRest, GradientSums, TINY, binary_entropy, binary_error, binary_gini, entropy, gini,
    max, min, newton_cost,
};
use crate::backend::Channels;
use crate::params::Criterion;
pub use clipped::ValueLimits;

/// Candidates are scored in chunks of these two lengths, since loops of a fixed length become
/// vector code with no scalar remainder.
const LONG_CHUNK: usize = 64;
const SHORT_CHUNK: usize = 8;

/// How many entries past the last candidate a chunk may read. They may hold any sums. With this
/// many, a long chunk is used once it is three quarters full.
pub const PADDING: usize = 16;

/// A bound is lowered by this share of the costs involved, some 180 times the precision of a
/// float, so that rounding cannot lift it above the computed cost of a split that it covers.
pub const ROUNDING_MARGIN: f64 = 4e-14;

/// How the columns of a node make up the terms of its cost.
#[derive(Clone, Copy, Debug, PartialEq)]
enum CostFormula {
    /// Each two columns are the class weights of a two-class problem.
    Binary(Criterion),
    /// Each column is a class, whose term sets it against all the others.
    Multiclass(Criterion),
    /// Each column is a class, and the cost is the weight that is misclassified when the two
    /// sides predict different classes.
    MulticlassError,
    /// Each three columns are an output's Hessian, and the positive and the negative part of its
    /// negative gradient.
    Newton { max_step: f64 },
}

/// A term of a Gini or Newton cost, as the problem of least squares that it is.
#[derive(Clone, Copy)]
pub struct LeastSquaresTerm {
    pub class_or_output: usize,
    /// The node's weight in the class and in all, or its negative gradient and Hessian.
    pub numerator: f64,
    pub weight: f64,
    /// The node's own share of the class, or its step, and the limits on that of a side.
    pub value: f64,
    pub min_value: f64,
    pub max_value: f64,
    /// How many times its gain counts: twice if it also stands for the other of two classes.
    pub factor: f64,
}

/// The cost of the splits of one node.
#[derive(Clone, Debug)]
pub struct CostFunction {
    /// The channel of each column. Classes that the node lacks have no column, which saves most of
    /// the work in the deep nodes of a problem with many classes.
    pub channels: Vec<usize>,
    /// Each column's sum over the node.
    pub totals: Vec<u64>,
    /// The share of the node's weight that one unit of each column is. The count of rows, if there
    /// is one, is the last column and has no entry here.
    scales: Vec<f64>,
    formula: CostFormula,
    /// Under monotonic constraints, what the values of the two sides are [`clipped`] to.
    pub limits: Option<ValueLimits>,
    /// The cost of not splitting the node.
    pub unsplit_cost: f64,
    /// How far rounding could move a cost, apart from the error in proportion to that cost.
    pub absolute_margin: f64,
}

impl CostFunction {
    /// The cost function of a node with these sums in all channels.
    pub fn new(objective: &Objective, sums: &[u64]) -> Self {
        let by_class = matches!(objective.channels, Channels::ClassWeights { .. });
        let channels: Vec<usize> =
            (0..sums.len()).filter(|&channel| !by_class || sums[channel] > 0).collect();
        let weight = objective.weight(sums);
        let scales: Vec<f64> = channels
            .iter()
            .filter_map(|&channel| Some(objective.scales.get(channel)? / weight))
            .collect();
        let formula = match (objective.channels, objective.criterion) {
            (Channels::Gradients { .. }, _) => CostFormula::Newton { max_step: objective.max_step },
            (_, criterion) if !by_class || scales.len() <= 2 => CostFormula::Binary(criterion),
            (_, Criterion::Error) => CostFormula::MulticlassError,
            (_, criterion) => CostFormula::Multiclass(criterion),
        };
        let totals = channels.iter().map(|&channel| sums[channel]).collect();
        let mut cost = Self {
            channels,
            totals,
            scales,
            formula,
            limits: None,
            unsplit_cost: 0.0,
            absolute_margin: 0.0,
        };
        cost.unsplit_cost = CostChunk::<1, _>::new(&cost, |_, _| &[0]).costs[0];
        // These two formulas never subtract nearly equal floats, so their error shrinks with the
        // cost, even in a nearly pure node. The error of the others is a share of the node's weight.
        let has_relative_error =
            matches!(formula, CostFormula::Binary(Criterion::Gini) | CostFormula::Newton { .. });
        let magnitude = if has_relative_error { cost.unsplit_cost.abs() } else { 1.0 };
        cost.absolute_margin = ROUNDING_MARGIN * magnitude;
        cost
    }

    /// The highest cost at which a split is still made.
    ///
    /// As in scikit-learn, a split of no gain is allowed, since it can open the way to later ones
    /// (think of XOR). A real gain is required only where nearly all splits tie at none: under the
    /// error criterion, where all gradients have one sign, so that the node may be pure, and under
    /// monotonic constraints.
    pub fn max_useful_cost(&self) -> f64 {
        let has_both_signs = |&[_, positive, negative]: &[u64; 3]| positive > 0 && negative > 0;
        // Eight margins below, so that bounds, which are lowered by less, prune those ties.
        let with_real_gain = self.unsplit_cost - 8.0 * self.absolute_margin - TINY;
        match self.formula {
            _ if self.limits.is_some() => with_real_gain,
            CostFormula::Newton { .. } if self.totals.as_chunks().0.iter().any(has_both_signs) => {
                f64::INFINITY
            }
            CostFormula::Binary(Criterion::Error)
            | CostFormula::MulticlassError
            | CostFormula::Newton { .. } => with_real_gain,
            CostFormula::Binary(_) | CostFormula::Multiclass(_) => f64::INFINITY,
        }
    }

    /// Whether the node is too pure to be worth splitting.
    pub fn is_pure(&self) -> bool {
        !matches!(self.formula, CostFormula::Newton { .. }) && self.unsplit_cost <= f64::EPSILON
    }

    /// The sum in a column that makes this share of the node's weight, or the column's total if
    /// that is less. For the count of rows it is the total.
    pub fn sum_of_share(&self, column: usize, share: f64) -> u64 {
        let sum = self.scales.get(column).map_or(u64::MAX, |scale| (share / scale) as u64);
        sum.min(self.totals[column])
    }

    /// The number of terms in the cost.
    pub fn terms(&self) -> usize {
        self.scales.len() / self.columns_per_term()
    }

    fn columns_per_term(&self) -> usize {
        match self.formula {
            CostFormula::Binary(_) => 2,
            CostFormula::Multiclass(_) | CostFormula::MulticlassError => 1,
            CostFormula::Newton { .. } => 3,
        }
    }

    /// For each term, what categories are sorted by: the class's share of the category's weight, or
    /// the category's Newton step. `cell` has the category's sums in all channels.
    pub fn category_sort_keys(&self, cell: &[u64]) -> impl Fn(usize) -> f64 {
        let weight = move |column: usize| cell[self.channels[column]] as f64 * self.scales[column];
        let is_multiclass = self.columns_per_term() == 1;
        let total: f64 = if is_multiclass { (0..self.scales.len()).map(weight).sum() } else { 0.0 };
        move |term| {
            let first = term * self.columns_per_term();
            match self.formula {
                CostFormula::Binary(_) => weight(first + 1) / (weight(first) + weight(first + 1)),
                CostFormula::Multiclass(_) | CostFormula::MulticlassError => weight(first) / total,
                CostFormula::Newton { .. } => {
                    (weight(first + 1) - weight(first + 2)) / weight(first)
                }
            }
        }
    }

    /// The cost of one split of a node without limits, from its left sums in all channels.
    fn of_split(&self, left_sums: &[u64]) -> f64 {
        CostChunk::<1, _>::new(self, |column, _| &left_sums[self.channels[column]..]).costs[0]
    }

    /// The least gain of any split whose computed cost is at most this.
    #[inline]
    pub fn least_gain_to_reach(&self, cost: f64) -> f64 {
        self.unsplit_cost - cost - 2.0 * (self.absolute_margin + ROUNDING_MARGIN * cost.abs())
    }

    /// Whether no split can cost less than this.
    #[inline]
    pub fn is_lowest_possible(&self, cost: f64) -> bool {
        cost == 0.0 && !matches!(self.formula, CostFormula::Newton { .. })
    }

    /// The terms of a Gini or Newton cost, for its node's sums in all channels.
    pub fn least_squares_terms(
        &self,
        objective: &Objective,
        sums: &[u64],
    ) -> impl ExactSizeIterator<Item = LeastSquaresTerm> {
        let by_class = matches!(objective.channels, Channels::ClassWeights { .. });
        let node_weight = objective.weight(sums);
        (0..self.terms()).map(move |term| {
            let class_or_output = if by_class { self.channels[term] } else { term };
            self.least_squares_term(objective, sums, node_weight, class_or_output)
        })
    }

    /// One such term, which may be of a class that the node lacks.
    #[inline]
    pub fn least_squares_term(
        &self,
        objective: &Objective,
        sums: &[u64],
        node_weight: f64,
        class_or_output: usize,
    ) -> LeastSquaresTerm {
        let (factor, min_value, max_value) = match self.formula {
            CostFormula::Binary(_) => (2.0, 0.0, 1.0),
            CostFormula::Newton { max_step } => (1.0, -max_step, max_step),
            CostFormula::Multiclass(_) | CostFormula::MulticlassError => (1.0, 0.0, 1.0),
        };
        let (min_value, max_value) =
            self.limits.map_or((min_value, max_value), |own| (own.low, own.high));
        let (numerator, weight) = match objective.channels {
            Channels::ClassWeights { .. } => {
                (sums[class_or_output] as f64 * objective.scales[class_or_output], node_weight)
            }
            _ => objective.numerator_and_weight(sums, class_or_output),
        };
        let value = (numerator / weight).clamp(min_value, max_value);
        LeastSquaresTerm { class_or_output, numerator, weight, value, min_value, max_value, factor }
    }

    /// Scores the candidates whose left sums `columns` hold, followed by [`PADDING`]. `bounds`
    /// gets, for each candidate, a lower bound on the cost of every split from it up to the next.
    /// `directions` is empty, or has that of each candidate's feature and is padded likewise.
    pub fn score(
        &self,
        columns: &[Vec<u64>],
        directions: &[i8],
        costs: &mut Vec<f64>,
        bounds: &mut Vec<f64>,
    ) {
        let len = columns[0].len() - PADDING;
        costs.clear();
        bounds.clear();
        match self.limits {
            None => score_chunks(self, columns, len, costs, bounds),
            Some(_) => clipped::score_clipped(self, columns, directions, costs, bounds),
        }
        costs.truncate(len);
        bounds.truncate(len);
    }
}

vectorized! {
    fn score_chunks(
        cost: &CostFunction,
        columns: &[Vec<u64>],
        len: usize,
        costs: &mut Vec<f64>,
        bounds: &mut Vec<f64>,
    ) {
        while costs.len() + LONG_CHUNK < len + PADDING {
            append_chunk::<LONG_CHUNK>(cost, columns, costs, bounds);
        }
        while costs.len() < len {
            append_chunk::<SHORT_CHUNK>(cost, columns, costs, bounds);
        }
    }
}

/// Appends the costs and bounds of the next `LEN` candidates.
#[inline(always)]
fn append_chunk<const LEN: usize>(
    cost: &CostFunction,
    columns: &[Vec<u64>],
    costs: &mut Vec<f64>,
    bounds: &mut Vec<f64>,
) {
    let first = costs.len();
    let chunk = CostChunk::<LEN, _>::new(cost, |column, offset| &columns[column][first + offset..]);
    costs.extend_from_slice(&chunk.costs);
    bounds.extend_from_slice(&chunk.bounds);
}

/// A sum on the left and on the right of each of `LEN` splits, as a share of the node's weight.
struct SideSums<const LEN: usize> {
    left: [f64; LEN],
    right: [f64; LEN],
}

impl<const LEN: usize> SideSums<LEN> {
    const ZERO: Self = Self { left: [0.0; LEN], right: [0.0; LEN] };

    /// The right side has the rest of `total`. That is subtracted as an integer, which is exact.
    #[inline(always)]
    fn new(left_sum: impl Fn(usize) -> u64, total: u64, scale: f64) -> Self {
        let mut sums = Self::ZERO;
        for at in 0..LEN {
            sums.left[at] = to_float::<LEN>(left_sum(at)) * scale;
            sums.right[at] = to_float::<LEN>(total.wrapping_sub(left_sum(at))) * scale;
        }
        sums
    }

    #[inline(always)]
    fn combine(&self, other: &Self, combine: impl Fn(f64, f64) -> f64) -> Self {
        let mut sums = Self::ZERO;
        for at in 0..LEN {
            sums.left[at] = combine(self.left[at], other.left[at]);
            sums.right[at] = combine(self.right[at], other.right[at]);
        }
        sums
    }
}

/// The nearest float to a sum that may have wrapped below 0, in a loop of `LEN` turns.
#[inline(always)]
fn to_float<const LEN: usize>(sum: u64) -> f64 {
    if LEN == 1 { sum as i64 as f64 } else { math::to_float(sum as i64) }
}

/// A weight at both ends of `LEN` intervals: at each candidate, and at the one after it.
struct IntervalEnds<const LEN: usize> {
    start: SideSums<LEN>,
    end: SideSums<LEN>,
}

impl<const LEN: usize> IntervalEnds<LEN> {
    #[inline(always)]
    fn combine(&self, other: &Self, combine: impl Fn(f64, f64) -> f64 + Copy) -> Self {
        Self {
            start: self.start.combine(&other.start, combine),
            end: self.end.combine(&other.end, combine),
        }
    }
}

/// Which end of each interval a sum is read at, as an offset into its column.
const AT_START: usize = 0;
const AT_END: usize = 1;

/// `LEN` neighbouring candidates that are being scored.
struct CostChunk<'a, const LEN: usize, Columns> {
    cost: &'a CostFunction,
    /// Given a column and an offset, the left sums of the candidates from that offset on.
    columns: Columns,
    costs: [f64; LEN],
    bounds: [f64; LEN],
}

#[allow(clippy::needless_range_loop, reason = "these loops go through several arrays at once")]
impl<'a, const LEN: usize, Columns: Fn(usize, usize) -> &'a [u64]> CostChunk<'a, LEN, Columns> {
    /// Scores the candidates.
    #[inline(always)]
    fn new(cost: &'a CostFunction, columns: Columns) -> Self {
        let mut chunk = Self { cost, columns, costs: [0.0; LEN], bounds: [0.0; LEN] };
        match cost.formula {
            CostFormula::Binary(Criterion::Entropy) => chunk.binary(binary_entropy),
            CostFormula::Binary(Criterion::Error) => chunk.binary(binary_error),
            CostFormula::Binary(_) => chunk.binary(binary_gini),
            CostFormula::Multiclass(Criterion::Entropy) => chunk.multiclass(entropy),
            CostFormula::Multiclass(_) => chunk.multiclass(gini),
            CostFormula::MulticlassError => chunk.multiclass_error(),
            CostFormula::Newton { max_step } => chunk.newton(max_step),
        }
        chunk.lower_bounds_for_rounding();
        chunk
    }

    #[inline(always)]
    fn lower_bounds_for_rounding(&mut self) {
        let cost = self.cost;
        // An impurity is never negative, but the change in a loss is.
        let floor = if let CostFormula::Newton { .. } = cost.formula { f64::MIN } else { 0.0 };
        for bound in &mut self.bounds {
            *bound = max(*bound - ROUNDING_MARGIN * bound.abs() - cost.absolute_margin, floor);
        }
    }

    /// A column's left sums, at [`AT_START`] or [`AT_END`] of each interval.
    #[inline(always)]
    fn left_sums(&self, column: usize, offset: usize) -> &'a [u64] {
        &(self.columns)(column, offset)[..LEN]
    }

    /// The weights in a column.
    #[inline(always)]
    fn weights(&self, column: usize) -> IntervalEnds<LEN> {
        let (total, scale) = (self.cost.totals[column], self.cost.scales[column]);
        let (start, end) = (self.left_sums(column, AT_START), self.left_sums(column, AT_END));
        IntervalEnds {
            start: SideSums::new(|at| start[at], total, scale),
            end: SideSums::new(|at| end[at], total, scale),
        }
    }

    /// An output's negative gradient: its positive part less its negative part, each read at the
    /// given end of the interval. They are subtracted as integers, which is exact.
    #[inline(always)]
    fn gradients(&self, output: usize, positive_at: usize, negative_at: usize) -> SideSums<LEN> {
        let (positive, negative) = (3 * output + 1, 3 * output + 2);
        let positive_sums = self.left_sums(positive, positive_at);
        let negative_sums = self.left_sums(negative, negative_at);
        SideSums::new(
            |at| positive_sums[at].wrapping_sub(negative_sums[at]),
            self.cost.totals[positive].wrapping_sub(self.cost.totals[negative]),
            self.cost.scales[positive],
        )
    }

    /// Adds one class's term to the costs, and its least corner to the bounds.
    #[inline(always)]
    fn add_term(
        &mut self,
        class: &IntervalEnds<LEN>,
        rest: &IntervalEnds<LEN>,
        term: impl Fn(ClassAndRest, ClassAndRest) -> f64 + Copy,
    ) {
        for at in 0..LEN {
            let at_start = class_corner(&class.start, &rest.start, at, term);
            let class_first = class_corner(&class.end, &rest.start, at, term);
            let rest_first = class_corner(&class.start, &rest.end, at, term);
            let at_end = class_corner(&class.end, &rest.end, at, term);
            self.costs[at] += at_start;
            self.bounds[at] += min(min(at_start, at_end), min(class_first, rest_first));
        }
    }

    #[inline(always)]
    fn binary(&mut self, term: impl Fn(ClassAndRest, ClassAndRest) -> f64 + Copy) {
        for problem in 0..self.cost.terms() {
            self.add_term(&self.weights(2 * problem), &self.weights(2 * problem + 1), term);
        }
    }

    #[inline(always)]
    fn multiclass(&mut self, term: impl Fn(ClassAndRest, ClassAndRest) -> f64 + Copy) {
        let mut all = self.weights(0);
        for column in 1..self.cost.terms() {
            all = all.combine(&self.weights(column), |all, class| all + class);
        }
        for column in 0..self.cost.terms() {
            let class = self.weights(column);
            self.add_term(&class, &all.combine(&class, |all, class| all - class), term);
        }
    }

    /// The cost is 1 less the most weight that is right when the left side predicts one class and
    /// the right side another. Within an interval, a class has the most on the left at the end,
    /// and the most on the right at the start, which gives the bound.
    #[inline(always)]
    fn multiclass_error(&mut self) {
        // Each class is paired with the heaviest of those before it. Until the last loop, `costs`
        // and `bounds` hold the weight that is right.
        let mut heaviest = self.weights(0);
        for column in 1..self.cost.terms() {
            let class = self.weights(column);
            for at in 0..LEN {
                let (own_right, other_right) = (class.start.right[at], heaviest.start.right[at]);
                let at_start =
                    max(class.start.left[at] + other_right, heaviest.start.left[at] + own_right);
                let at_best =
                    max(class.end.left[at] + other_right, heaviest.end.left[at] + own_right);
                self.costs[at] = max(self.costs[at], at_start);
                self.bounds[at] = max(self.bounds[at], at_best);
            }
            heaviest = heaviest.combine(&class, max);
        }
        for at in 0..LEN {
            self.costs[at] = 1.0 - self.costs[at];
            self.bounds[at] = 1.0 - self.bounds[at];
        }
    }

    /// Within an interval, the gradient on the left is highest if all its positive rows come
    /// first, and lowest if all its negative rows do.
    #[inline(always)]
    fn newton(&mut self, max_step: f64) {
        for output in 0..self.cost.terms() {
            let IntervalEnds { start, end } = self.weights(3 * output);
            let at_start = self.gradients(output, AT_START, AT_START);
            let highest = self.gradients(output, AT_END, AT_START);
            let lowest = self.gradients(output, AT_START, AT_END);
            for at in 0..LEN {
                self.costs[at] += newton_corner(&at_start, &start, at, max_step);
                let least_at_highest = min(
                    newton_corner(&highest, &start, at, max_step),
                    newton_corner(&highest, &end, at, max_step),
                );
                let least_at_lowest = min(
                    newton_corner(&lowest, &start, at, max_step),
                    newton_corner(&lowest, &end, at, max_step),
                );
                self.bounds[at] += min(least_at_highest, least_at_lowest);
            }
        }
    }
}

/// A class's term at one corner of the interval at position `at`.
#[inline(always)]
fn class_corner<const LEN: usize>(
    class: &SideSums<LEN>,
    rest: &SideSums<LEN>,
    at: usize,
    term: impl Fn(ClassAndRest, ClassAndRest) -> f64,
) -> f64 {
    term(
        ClassAndRest { class: class.left[at], rest: rest.left[at] },
        ClassAndRest { class: class.right[at], rest: rest.right[at] },
    )
}

/// An output's term at one corner of the interval at position `at`.
#[inline(always)]
fn newton_corner<const LEN: usize>(
    gradients: &SideSums<LEN>,
    hessians: &SideSums<LEN>,
    at: usize,
    max_step: f64,
) -> f64 {
    newton_cost(
        GradientSums { negative_gradient: gradients.left[at], hessian: hessians.left[at] },
        GradientSums { negative_gradient: gradients.right[at], hessian: hessians.right[at] },
        max_step,
    )
}
