//! The cost of cuts, and a bound on the cost of any cut between two of them.
//!
//! A cut's cost is the weighted impurity of its two sides, and is a function of the integer sums
//! on its left alone. Between two cuts those sums lie in a box, since no amount is negative.
//! Every cost here is a sum of parts that are each concave in two numbers which the box
//! confines to a rectangle. A concave function is least at a corner, so the sum of each part's
//! least corner is a lower bound, and takes 4 evaluations for each class instead of 2^K.

use super::Objective;
use super::impurity::{
    Pair, TINY, entropy, entropy_of_both, gini, gini_of_both, max, min, minority, steps_cost,
};
use crate::Criterion;
use crate::rows::Channels;

/// How far past the last cut the scorer reads.
pub const SPARE_CUTS: usize = 16;

/// A bound is lowered by this share of the costs involved, which is far more than rounding.
const ROUNDING: f64 = 4e-14;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    /// Each pair of channels is a two-class problem.
    Pairs(Criterion),
    /// Each channel is a class, paired with the rest of them.
    AgainstRest(Criterion),
    /// Each channel is a class, and the two sides name different ones.
    Misclassified,
    /// Each three channels are a Newton step, of at most this size.
    Steps(f64),
}

/// Scores the cuts of one node, as if its weight were 1.
#[derive(Clone, Debug)]
pub struct Scorer {
    /// The channels that matter in this node, which the columns of cuts follow.
    pub channels: Vec<usize>,
    /// Their sums over the node.
    pub totals: Vec<u64>,
    /// The share of the node's weight that one unit of each is. The count, if any, comes last and has no scale.
    scales: Vec<f64>,
    form: Form,
    /// The cost of leaving the node whole.
    pub uncut: f64,
    /// How far rounding could move a cost, beside its share of that cost.
    slack: f64,
}

impl Scorer {
    pub fn new(objective: &Objective, sums: &[u64]) -> Self {
        let by_group = matches!(objective.channels, Channels::Groups { .. });
        let channels: Vec<usize> =
            (0..sums.len()).filter(|&channel| !by_group || sums[channel] > 0).collect();
        let weight = objective.weight(sums);
        let scales: Vec<f64> = channels
            .iter()
            .filter_map(|&channel| Some(objective.scales.get(channel)? / weight))
            .collect();
        let form = match (objective.channels, objective.criterion) {
            (Channels::Newton { .. }, _) => Form::Steps(objective.largest_step),
            (_, criterion) if !by_group || scales.len() <= 2 => Form::Pairs(criterion),
            (_, Criterion::Error) => Form::Misclassified,
            (_, criterion) => Form::AgainstRest(criterion),
        };
        let totals = channels.iter().map(|&channel| sums[channel]).collect();
        let mut scorer = Self { channels, totals, scales, form, uncut: 0.0, slack: 0.0 };
        scorer.uncut = Chunk::<1>::new(&scorer, &[], 0).costs[0];
        // Only these two forms never subtract, and so stay accurate in a nearly pure node.
        let never_subtracts = matches!(form, Form::Pairs(Criterion::Gini) | Form::Steps(_));
        scorer.slack = ROUNDING * if never_subtracts { scorer.uncut.abs() } else { 1.0 };
        scorer
    }

    /// The highest cost at which a cut is made. A cut for no gain can open the way to later
    /// ones, but is not made where the cost is flat: for errors, or in a node that may be pure.
    pub fn highest_useful_cost(&self) -> f64 {
        let pulls_both_ways = |part: &[u64; 3]| part[1] > 0 && part[2] > 0;
        match self.form {
            Form::Steps(_) if self.totals.as_chunks().0.iter().any(pulls_both_ways) => {
                f64::INFINITY
            }
            Form::Pairs(Criterion::Error) | Form::Misclassified | Form::Steps(_) => {
                self.uncut - 8.0 * self.slack - TINY
            }
            Form::Pairs(_) | Form::AgainstRest(_) => f64::INFINITY,
        }
    }

    /// Whether the node is too pure to be worth cutting.
    pub fn is_pure(&self) -> bool {
        !matches!(self.form, Form::Steps(_)) && self.uncut <= f64::EPSILON
    }

    /// The sum in one of the channels that is this share of the node's weight, or all there is.
    pub fn sum_of_share(&self, column: usize, share: f64) -> u64 {
        self.scales
            .get(column)
            .map_or(u64::MAX, |scale| (share / scale) as u64)
            .min(self.totals[column])
    }

    /// The number of parts in the cost.
    pub fn parts(&self) -> usize {
        self.scales.len() / self.part_width()
    }

    fn part_width(&self) -> usize {
        match self.form {
            Form::Pairs(_) => 2,
            Form::AgainstRest(_) | Form::Misclassified => 1,
            Form::Steps(_) => 3,
        }
    }

    /// Where a category with these sums stands when they are ordered for one part of the cost.
    pub fn rank(&self, part: usize, cell: &[u64]) -> f64 {
        let weight = |column: usize| cell[self.channels[column]] as f64 * self.scales[column];
        let first = part * self.part_width();
        match self.form {
            Form::Pairs(_) => weight(first + 1) / (weight(first) + weight(first + 1)),
            Form::AgainstRest(_) | Form::Misclassified => {
                weight(first) / (0..self.scales.len()).map(weight).sum::<f64>()
            }
            Form::Steps(_) => (weight(first + 1) - weight(first + 2)) / weight(first),
        }
    }

    /// The cost of one cut, from its left sums.
    #[cfg(test)]
    pub fn cost(&self, left: impl Iterator<Item = u64>) -> f64 {
        let columns: Vec<_> =
            left.take(self.channels.len()).map(|sum| vec![sum; 1 + SPARE_CUTS]).collect();
        let mut costs = Vec::new();
        self.score(&columns, &mut costs, &mut Vec::new());
        costs[0]
    }

    /// Scores the cuts whose left sums `columns` hold, followed by [`SPARE_CUTS`] of any sums.
    /// `bounds` gets a cost that no cut from each up to the next can undercut.
    pub fn score(&self, columns: &[Vec<u64>], costs: &mut Vec<f64>, bounds: &mut Vec<f64>) {
        let len = columns[0].len() - SPARE_CUTS;
        costs.clear();
        bounds.clear();
        score(self, columns, len, costs, bounds);
        costs.truncate(len);
        bounds.truncate(len);
    }
}

vectorized! {
    fn score(scorer: &Scorer, columns: &[Vec<u64>], len: usize, costs: &mut Vec<f64>, bounds: &mut Vec<f64>) {
        // Loops of a fixed length become vector code without a scalar remainder.
        while costs.len() + 48 < len {
            Chunk::<64>::score(scorer, columns, costs, bounds);
        }
        while costs.len() < len {
            Chunk::<8>::score(scorer, columns, costs, bounds);
        }
    }
}

/// One number for each side of each of `LEN` cuts.
struct Sides<const LEN: usize> {
    left: [f64; LEN],
    right: [f64; LEN],
}

impl<const LEN: usize> Sides<LEN> {
    const ZERO: Self = Self { left: [0.0; LEN], right: [0.0; LEN] };

    #[inline(always)]
    fn at(&self, cut: usize) -> (f64, f64) {
        (self.left[cut], self.right[cut])
    }
}

#[inline(always)]
fn combine<const LEN: usize>(
    a: &[Sides<LEN>; 2],
    b: &[Sides<LEN>; 2],
    combine: impl Fn(f64, f64) -> f64,
) -> [Sides<LEN>; 2] {
    let mut both = [Sides::ZERO; 2];
    for (both, (a, b)) in both.iter_mut().zip(a.iter().zip(b)) {
        for at in 0..LEN {
            both.left[at] = combine(a.left[at], b.left[at]);
            both.right[at] = combine(a.right[at], b.right[at]);
        }
    }
    both
}

/// `LEN` cuts that are being scored.
struct Chunk<'a, const LEN: usize> {
    scorer: &'a Scorer,
    columns: &'a [Vec<u64>],
    first: usize,
    costs: [f64; LEN],
    bounds: [f64; LEN],
}

#[allow(clippy::needless_range_loop, reason = "these loops go through several arrays at once")]
impl<'a, const LEN: usize> Chunk<'a, LEN> {
    /// Appends the figures of the next cuts.
    #[inline(always)]
    fn score(
        scorer: &'a Scorer,
        columns: &'a [Vec<u64>],
        costs: &mut Vec<f64>,
        bounds: &mut Vec<f64>,
    ) {
        let chunk = Self::new(scorer, columns, costs.len());
        costs.extend_from_slice(&chunk.costs);
        bounds.extend_from_slice(&chunk.bounds);
    }

    /// Scores the cuts from `first` on. Without columns, they have nothing on their left.
    #[inline(always)]
    fn new(scorer: &'a Scorer, columns: &'a [Vec<u64>], first: usize) -> Self {
        let mut chunk = Self { scorer, columns, first, costs: [0.0; LEN], bounds: [0.0; LEN] };
        match scorer.form {
            Form::Pairs(Criterion::Entropy) => chunk.pairs(entropy_of_both),
            Form::Pairs(Criterion::Error) => chunk.pairs(minority),
            Form::Pairs(_) => chunk.pairs(gini_of_both),
            Form::AgainstRest(Criterion::Entropy) => chunk.against_rest(entropy),
            Form::AgainstRest(_) => chunk.against_rest(gini),
            Form::Misclassified => chunk.misclassified(),
            Form::Steps(largest) => chunk.steps(largest),
        }
        let floor = if let Form::Steps(_) = scorer.form { f64::MIN } else { 0.0 };
        for bound in &mut chunk.bounds {
            *bound = max(*bound - ROUNDING * bound.abs() - scorer.slack, floor);
        }
        chunk
    }

    /// A column's sums, from `ahead` cuts further on.
    #[inline(always)]
    fn column(&self, column: usize, ahead: usize) -> &'a [u64] {
        &self.columns.get(column).map_or(&[0; 2][..], |sums| sums)[self.first + ahead..][..LEN]
    }

    /// Some sums on the left of each cut, and the rest of `total` on its right, times `scale`.
    #[inline(always)]
    fn sides(sum_at: impl Fn(usize) -> u64, total: u64, scale: f64) -> Sides<LEN> {
        let mut sides = Sides::ZERO;
        for at in 0..LEN {
            sides.left[at] = sum_at(at) as i64 as f64 * scale;
            sides.right[at] = total.wrapping_sub(sum_at(at)) as i64 as f64 * scale;
        }
        sides
    }

    /// A channel's weights at each cut, and at the cut after it.
    #[inline(always)]
    fn weights(&self, column: usize) -> [Sides<LEN>; 2] {
        let (total, scale) = (self.scorer.totals[column], self.scorer.scales[column]);
        let (here, next) = (self.column(column, 0), self.column(column, 1));
        [Self::sides(|at| here[at], total, scale), Self::sides(|at| next[at], total, scale)]
    }

    /// The sum of the directions, taking the positive ones from `ahead.0` cuts further on and
    /// the negative ones from `ahead.1`. They are subtracted as integers, exactly.
    #[inline(always)]
    fn directions(&self, part: usize, ahead: (usize, usize)) -> Sides<LEN> {
        let (scorer, up, down) = (self.scorer, 3 * part + 1, 3 * part + 2);
        let (ups, downs) = (self.column(up, ahead.0), self.column(down, ahead.1));
        Self::sides(
            |at| ups[at].wrapping_sub(downs[at]),
            scorer.totals[up].wrapping_sub(scorer.totals[down]),
            scorer.scales[up],
        )
    }

    /// Adds a part whose cost is `term` of two growing sums.
    #[inline(always)]
    fn add_part(
        &mut self,
        [a, next_a]: &[Sides<LEN>; 2],
        [b, next_b]: &[Sides<LEN>; 2],
        term: impl Fn(Pair, Pair) -> f64,
    ) {
        for at in 0..LEN {
            let here = term((a.left[at], b.left[at]), (a.right[at], b.right[at]));
            let a_first = term((next_a.left[at], b.left[at]), (next_a.right[at], b.right[at]));
            let b_first = term((a.left[at], next_b.left[at]), (a.right[at], next_b.right[at]));
            let next =
                term((next_a.left[at], next_b.left[at]), (next_a.right[at], next_b.right[at]));
            self.costs[at] += here;
            self.bounds[at] += min(min(here, next), min(a_first, b_first));
        }
    }

    #[inline(always)]
    fn pairs(&mut self, term: impl Fn(Pair, Pair) -> f64 + Copy) {
        for part in 0..self.scorer.parts() {
            self.add_part(&self.weights(2 * part), &self.weights(2 * part + 1), term);
        }
    }

    #[inline(always)]
    fn against_rest(&mut self, term: impl Fn(Pair, Pair) -> f64 + Copy) {
        let mut all = self.weights(0);
        for part in 1..self.scorer.parts() {
            all = combine(&all, &self.weights(part), |all, class| all + class);
        }
        for part in 0..self.scorer.parts() {
            let class = self.weights(part);
            self.add_part(&class, &combine(&all, &class, |all, class| all - class), term);
        }
    }

    /// The weight of the node less the most that one class on the left and another on the right
    /// hold. Between two cuts neither holds more than at the cut that favours it.
    #[inline(always)]
    fn misclassified(&mut self) {
        let mut heaviest = self.weights(0);
        for part in 1..self.scorer.parts() {
            let class = self.weights(part);
            for at in 0..LEN {
                let (own, other) = (class[0].right[at], heaviest[0].right[at]);
                self.costs[at] =
                    max(self.costs[at], max(class[0].left[at] + other, heaviest[0].left[at] + own));
                self.bounds[at] = max(
                    self.bounds[at],
                    max(class[1].left[at] + other, heaviest[1].left[at] + own),
                );
            }
            heaviest = combine(&heaviest, &class, max);
        }
        for at in 0..LEN {
            (self.costs[at], self.bounds[at]) = (1.0 - self.costs[at], 1.0 - self.bounds[at]);
        }
    }

    #[inline(always)]
    fn steps(&mut self, largest: f64) {
        for part in 0..self.scorer.parts() {
            let ([here, next], on_cut) = (self.weights(3 * part), self.directions(part, (0, 0)));
            let (highest, lowest) = (self.directions(part, (1, 0)), self.directions(part, (0, 1)));
            for at in 0..LEN {
                let (here, next, high, low) =
                    (here.at(at), next.at(at), highest.at(at), lowest.at(at));
                self.costs[at] += steps_cost(on_cut.at(at), here, largest);
                let least_high =
                    min(steps_cost(high, here, largest), steps_cost(high, next, largest));
                self.bounds[at] += min(
                    least_high,
                    min(steps_cost(low, here, largest), steps_cost(low, next, largest)),
                );
            }
        }
    }
}
