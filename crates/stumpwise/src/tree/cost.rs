//! The cost of cuts, and a bound on the cost of any cut between two of them.
//!
//! A cut's cost is the weighted impurity of its two sides, and is a function of the integer sums
//! on its left alone. Between two cuts those sums lie in a box, since no amount is negative.
//! Every cost here is a sum of parts that are each concave in two numbers which the box
//! confines to a rectangle. A concave function is least at a corner, so the sum of each part's
//! least corner is a lower bound, and takes 4 evaluations for each class instead of 2^K.

use super::Objective;
use crate::rows::Channels;
use crate::{Criterion, math};

/// Cuts are scored this many at a time.
const CHUNK: usize = 128;

/// Keeps 0/0 at 0. Every real weight is far larger.
const TINY: f64 = 1e-300;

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

/// Scores the cuts of one node.
#[derive(Clone, Debug)]
pub struct Scorer {
    /// The channels that matter in this node, which the columns of cuts follow.
    pub channels: Vec<usize>,
    /// Their sums over the node.
    pub totals: Vec<u64>,
    /// What one unit of each weighs. The count, if any, comes last and has no scale.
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
        let scales: Vec<f64> =
            channels.iter().filter_map(|&channel| objective.scales.get(channel).copied()).collect();
        let form = match (objective.channels, objective.criterion) {
            (Channels::Newton { .. }, _) => Form::Steps(objective.largest_step),
            (_, criterion) if !by_group || scales.len() <= 2 => Form::Pairs(criterion),
            (_, Criterion::Error) => Form::Misclassified,
            (_, criterion) => Form::AgainstRest(criterion),
        };
        let totals = channels.iter().map(|&channel| sums[channel]).collect();
        let mut scorer = Self { channels, totals, scales, form, uncut: 0.0, slack: 0.0 };
        let (mut cost, mut bound) = ([0.0], [0.0]);
        scorer.score(&vec![vec![0; 2]; scorer.totals.len()], &mut cost, &mut bound);
        scorer.uncut = cost[0];
        // Only these two forms never subtract, and so stay accurate in a nearly pure node.
        let never_subtracts = matches!(form, Form::Pairs(Criterion::Gini) | Form::Steps(_));
        scorer.slack =
            ROUNDING * if never_subtracts { cost[0].abs() } else { objective.weight(sums) };
        scorer
    }

    /// The highest cost at which a cut is made. Gini and entropy cut even for no gain, as
    /// scikit-learn does. The others are flat wherever they gain nothing, so they do not.
    pub fn highest_useful_cost(&self) -> f64 {
        match self.form {
            Form::Pairs(Criterion::Error) | Form::Misclassified | Form::Steps(_) => {
                self.uncut - 8.0 * self.slack - TINY
            }
            Form::Pairs(_) | Form::AgainstRest(_) => f64::INFINITY,
        }
    }

    /// Whether the node is too pure to be worth cutting, given its weight.
    pub fn is_pure(&self, weight: f64) -> bool {
        !matches!(self.form, Form::Steps(_)) && self.uncut <= f64::EPSILON * weight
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

    /// Scores the cuts whose left sums `columns` hold, with one spare cut at the end. `bounds`
    /// gets a cost that no cut from each up to the next can undercut.
    pub fn score(&self, columns: &[Vec<u64>], costs: &mut [f64], bounds: &mut [f64]) {
        score(self, columns, costs, bounds);
    }

    /// A channel's weight on both sides of each cut from `first` on.
    #[inline(always)]
    fn sides(&self, columns: &[Vec<u64>], column: usize, first: usize, out: &mut Sides) {
        let (total, scale) = (self.totals[column], self.scales[column]);
        for ((left, right), &sum) in
            out.left.iter_mut().zip(&mut out.right).zip(&columns[column][first..])
        {
            *left = sum as i64 as f64 * scale;
            *right = total.wrapping_sub(sum) as i64 as f64 * scale;
        }
    }
}

/// One number for each side of each cut of a chunk, and of the cut after it.
struct Sides {
    left: [f64; CHUNK + 1],
    right: [f64; CHUNK + 1],
}

impl Sides {
    const ZERO: Self = Self { left: [0.0; CHUNK + 1], right: [0.0; CHUNK + 1] };

    /// Updates the first `len` numbers on each side from the other's.
    #[inline(always)]
    fn combine(&mut self, other: &Self, len: usize, update: impl Fn(f64, f64) -> f64) {
        for (own, other) in [(&mut self.left, &other.left), (&mut self.right, &other.right)] {
            own[..len].iter_mut().zip(other).for_each(|(own, &other)| *own = update(*own, other));
        }
    }
}

/// The smaller of two numbers, neither of which is NaN, in one instruction.
#[inline(always)]
fn min(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

#[inline(always)]
fn max(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

#[inline(always)]
fn gini(class: f64, rest: f64) -> f64 {
    class * rest / max(class + rest, TINY)
}

#[inline(always)]
fn entropy(class: f64, rest: f64) -> f64 {
    class * math::ln(max(class + rest, TINY) / max(class, TINY)) * std::f64::consts::LOG2_E
}

/// Minus the fall in the loss from the best step within the limit: a minimum of linear
/// functions of the sums, and so concave.
#[inline(always)]
fn step_cost(direction: f64, hessian: f64, largest_step: f64) -> f64 {
    let step = max(min(direction / max(hessian, TINY), largest_step), -largest_step);
    step * (step * hessian - 2.0 * direction)
}

vectorized! {
    fn score(scorer: &Scorer, columns: &[Vec<u64>], costs: &mut [f64], bounds: &mut [f64]) {
        let mut space = [Sides::ZERO; 3];
        for (chunk, (costs, bounds)) in costs.chunks_mut(CHUNK).zip(bounds.chunks_mut(CHUNK)).enumerate() {
            costs.fill(0.0);
            bounds.fill(0.0);
            let mut chunk = Chunk { scorer, columns, first: chunk * CHUNK, costs, bounds };
            match scorer.form {
                Form::Pairs(Criterion::Entropy) => chunk.pairs(&mut space, #[inline(always)] |a, b| entropy(a, b) + entropy(b, a)),
                Form::Pairs(Criterion::Error) => chunk.pairs(&mut space, min),
                Form::Pairs(_) => chunk.pairs(&mut space, #[inline(always)] |a, b| 2.0 * gini(a, b)),
                Form::AgainstRest(Criterion::Entropy) => chunk.against_rest(&mut space, entropy),
                Form::AgainstRest(_) => chunk.against_rest(&mut space, gini),
                Form::Misclassified => chunk.misclassified(&mut space),
                Form::Steps(largest) => chunk.steps(&mut space, largest),
            }
            let floor = if let Form::Steps(_) = scorer.form { f64::MIN } else { 0.0 };
            bounds.iter_mut().for_each(|bound| *bound = max(*bound - ROUNDING * bound.abs() - scorer.slack, floor));
        }
    }
}

struct Chunk<'a> {
    scorer: &'a Scorer,
    columns: &'a [Vec<u64>],
    first: usize,
    costs: &'a mut [f64],
    bounds: &'a mut [f64],
}

impl Chunk<'_> {
    #[inline(always)]
    fn load(&self, column: usize, out: &mut Sides) {
        self.scorer.sides(self.columns, column, self.first, out);
    }

    /// Adds a part whose cost on a side is `term` of two growing sums.
    #[inline(always)]
    fn add_part(&mut self, a: &Sides, b: &Sides, term: impl Fn(f64, f64) -> f64) {
        let len = self.costs.len().min(CHUNK);
        let (costs, bounds) = (&mut self.costs[..len], &mut self.bounds[..len]);
        let mut on_cuts = [0.0; CHUNK + 1];
        for (at, cost) in on_cuts[..len + 1].iter_mut().enumerate() {
            *cost = term(a.left[at], b.left[at]) + term(a.right[at], b.right[at]);
        }
        for at in 0..len {
            let a_first = term(a.left[at + 1], b.left[at]) + term(a.right[at + 1], b.right[at]);
            let b_first = term(a.left[at], b.left[at + 1]) + term(a.right[at], b.right[at + 1]);
            costs[at] += on_cuts[at];
            bounds[at] += min(min(on_cuts[at], on_cuts[at + 1]), min(a_first, b_first));
        }
    }

    #[inline(always)]
    fn pairs(&mut self, [a, b, _]: &mut [Sides; 3], term: impl Fn(f64, f64) -> f64 + Copy) {
        for part in 0..self.scorer.parts() {
            self.load(2 * part, a);
            self.load(2 * part + 1, b);
            self.add_part(a, b, term);
        }
    }

    #[inline(always)]
    fn against_rest(
        &mut self,
        [class, rest, all]: &mut [Sides; 3],
        term: impl Fn(f64, f64) -> f64 + Copy,
    ) {
        let len = self.costs.len() + 1;
        self.load(0, all);
        for part in 1..self.scorer.parts() {
            self.load(part, class);
            all.combine(class, len, |all, class| all + class);
        }
        for part in 0..self.scorer.parts() {
            self.load(part, class);
            rest.combine(all, len, |_, all| all);
            rest.combine(class, len, |all, class| all - class);
            self.add_part(class, rest, term);
        }
    }

    /// The weight of the node less the most that one class on the left and another on the right
    /// hold. Between two cuts neither holds more than at the cut that favours it.
    #[inline(always)]
    fn misclassified(&mut self, [class, heaviest, _]: &mut [Sides; 3]) {
        let len = self.costs.len().min(CHUNK);
        let (mut whole, scorer) = (0.0, self.scorer);
        *heaviest = Sides::ZERO;
        for part in 0..scorer.parts() {
            self.load(part, class);
            whole += scorer.totals[part] as f64 * scorer.scales[part];
            let best = |left: usize, right: usize| {
                max(
                    class.left[left] + heaviest.right[right],
                    heaviest.left[left] + class.right[right],
                )
            };
            for at in 0..len {
                self.costs[at] = max(self.costs[at], best(at, at));
                self.bounds[at] = max(self.bounds[at], best(at + 1, at));
            }
            heaviest.combine(class, len + 1, max);
        }
        self.costs.iter_mut().chain(&mut *self.bounds).for_each(|right| *right = whole - *right);
    }

    /// The sum of the directions on both sides, taking the positive ones from `ahead.0` cuts
    /// further on and the negative ones from `ahead.1`. They are subtracted as integers, exactly.
    #[inline(always)]
    fn load_directions(&self, part: usize, ahead: (usize, usize), out: &mut Sides) {
        let (scorer, up, down) = (self.scorer, 3 * part + 1, 3 * part + 2);
        let (total, scale) =
            (scorer.totals[up].wrapping_sub(scorer.totals[down]), scorer.scales[up]);
        let sums = self.columns[up][self.first + ahead.0..]
            .iter()
            .zip(&self.columns[down][self.first + ahead.1..]);
        for ((left, right), (up, down)) in out.left.iter_mut().zip(&mut out.right).zip(sums) {
            let sum = up.wrapping_sub(*down);
            *left = sum as i64 as f64 * scale;
            *right = total.wrapping_sub(sum) as i64 as f64 * scale;
        }
    }

    #[inline(always)]
    fn steps(&mut self, [hessian, highest, lowest]: &mut [Sides; 3], largest: f64) {
        let len = self.costs.len().min(CHUNK);
        let cost = |direction: &Sides, at: usize, hessian: &Sides, hessian_at: usize| {
            step_cost(direction.left[at], hessian.left[hessian_at], largest)
                + step_cost(direction.right[at], hessian.right[hessian_at], largest)
        };
        for part in 0..self.scorer.parts() {
            self.load(3 * part, hessian);
            self.load_directions(part, (0, 0), highest);
            for (at, total) in self.costs[..len].iter_mut().enumerate() {
                *total += cost(highest, at, hessian, at);
            }
            self.load_directions(part, (1, 0), highest);
            self.load_directions(part, (0, 1), lowest);
            for (at, total) in self.bounds[..len].iter_mut().enumerate() {
                let high = min(cost(highest, at, hessian, at), cost(highest, at, hessian, at + 1));
                *total += min(
                    high,
                    min(cost(lowest, at, hessian, at), cost(lowest, at, hessian, at + 1)),
                );
            }
        }
    }
}
