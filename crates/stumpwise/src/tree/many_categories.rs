//! The split of a feature with many categories, for gradient boosting by Newton steps.
//!
//! The exact best subset of k categories gains about 0.64·k times the noise of a row even if the
//! feature is random ids, and so crowds out every real split. Here each category's *residual*, its
//! gradient less its share of the node's, is first smoothed by empirical Bayes: the categories'
//! true steps are taken to vary about the node's with some variance, which is estimated from how far
//! the residuals exceed noise. The categories are sorted by their smoothed steps, and a split is
//! credited only with the gain of its smoothed residuals. Where the residuals are no larger than
//! noise, there is no split.
//!
//! The cost is never below the exact one, so every bound on that holds for it too.
//! `python -m benchmarks.accuracy` with `--movielens` and `--random-ids` sets the values here.

use stumpwise_model::support::MANY_CATEGORIES;

use super::categorical::{BinSubsets, CategoricalSplit, CategoryCells};
use super::evaluator::SplitEvaluator;
use super::objective::GradientNoise;

/// The estimate of the steps' variance is lowered by this many of its standard errors.
const STANDARD_ERRORS: f64 = 1.0;

/// In that estimate, larger categories count for more, up to about this many times the mean size.
/// Without a limit, the pooled rare names would decide it alone.
const LEADING_SIZE: f64 = 5.0;

/// How noisy the gradients are, if this feature's split is to be smoothed.
pub fn noise_to_smooth(evaluator: &SplitEvaluator, cells: CategoryCells) -> Option<GradientNoise> {
    evaluator.objective.noise.filter(|_| cells.categories_of_feature > MANY_CATEGORIES)
}

/// The valid split of the highest smoothed gain, if it costs at most `max_cost`. `present` has the
/// bins in which the node has rows.
pub fn best_smoothed_split(
    evaluator: &SplitEvaluator,
    cells: CategoryCells,
    present: &[usize],
    noise: GradientNoise,
    max_cost: f64,
) -> Option<CategoricalSplit> {
    let sums = Vec::from_iter(present.iter().map(|&bin| cells.of_bin(bin)));
    let (cost, outputs) = (&evaluator.cost, 0..evaluator.cost.terms());
    let smoothed = outputs.clone().map(|at| SmoothedOutput::new(&cost.totals, &sums, at, noise));
    let smoothed = Vec::from_iter(smoothed.flatten());
    let order = smoothed.iter().max_by(|a, b| a.spread.total_cmp(&b.spread))?.order(&sums);
    let (gain, count) = best_prefix(evaluator, &sums, &smoothed, &order)?;

    let mut is_chosen = vec![false; present.len()];
    order[..count].iter().for_each(|&at| is_chosen[at] = true);
    let mut bins = BinSubsets { left: Vec::new(), right: Vec::new() };
    let mut left_sums = vec![0; cells.width];
    for (at, &bin) in present.iter().enumerate() {
        if is_chosen[at] == is_chosen[0] {
            bins.right.push(bin);
        } else {
            bins.left.push(bin);
            add(&mut left_sums, sums[at]);
        }
    }
    let hessian: f64 = outputs.map(|output| OutputSums::of(&cost.totals, output).hessian).sum();
    let cost = (cost.unsplit_cost - gain / hessian).max(cost.of_directed_split(&left_sums, 0));
    (cost <= max_cost).then_some(CategoricalSplit { cost, bins, left_sums })
}

fn add(sums: &mut [u64], cell: &[u64]) {
    sums.iter_mut().zip(cell).for_each(|(sum, more)| *sum += more);
}

/// The highest smoothed gain of a valid prefix of the order, and that prefix's length.
fn best_prefix(
    evaluator: &SplitEvaluator,
    sums: &[&[u64]],
    smoothed: &[SmoothedOutput],
    order: &[usize],
) -> Option<(f64, usize)> {
    let totals = &evaluator.cost.totals;
    let (mut left, mut left_residuals) = (vec![0; totals.len()], vec![0.0; smoothed.len()]);
    let (mut best_gain, mut best_count) = (0.0, None);
    for (&at, count) in order.iter().zip(1..order.len()) {
        add(&mut left, sums[at]);
        let mut gain = 0.0;
        for (own, residual) in smoothed.iter().zip(&mut left_residuals) {
            *residual += own.residuals[at];
            let (on_left, all) = (left[3 * own.output], totals[3 * own.output]);
            let (on_left, on_right) = (on_left.max(1) as f64, (all - on_left).max(1) as f64);
            let excess = *residual - own.total * on_left / (on_left + on_right);
            gain += excess * excess * (1.0 / on_left + 1.0 / on_right);
        }
        if gain > best_gain && evaluator.is_valid_split(&left) {
            (best_gain, best_count) = (gain, Some(count));
        }
    }
    Some((best_gain, best_count?))
}

/// The sums of one output over some rows.
#[derive(Clone, Copy)]
struct OutputSums {
    hessian: f64,
    negative_gradient: f64,
    absolute_gradient: f64,
    rows: f64,
}

impl OutputSums {
    fn of(cell: &[u64], output: usize) -> Self {
        let [hessian, positive, negative] = cell.as_chunks().0[output];
        Self {
            hessian: hessian.max(1) as f64,
            negative_gradient: positive.wrapping_sub(negative) as i64 as f64,
            absolute_gradient: positive as f64 + negative as f64,
            rows: cell[cell.len() - 1].max(1) as f64,
        }
    }
}

/// An output whose residuals exceed noise.
struct SmoothedOutput {
    output: usize,
    /// The smoothed residual of each category, and their sum.
    residuals: Vec<f64>,
    total: f64,
    /// The variance of the categories' true steps, times the node's Hessian.
    spread: f64,
}

impl SmoothedOutput {
    fn new(totals: &[u64], cells: &[&[u64]], output: usize, noise: GradientNoise) -> Option<Self> {
        let node = OutputSums::of(totals, output);
        let categories = || cells.iter().map(|cell| OutputSums::of(cell, output));
        let noise = match noise {
            GradientNoise::PerHessian(noise) => noise,
            GradientNoise::Unknown => estimated_noise(node, categories()),
        };
        let node_step = node.negative_gradient / node.hessian;
        let residual = |own: OutputSums| own.negative_gradient - node_step * own.hessian;

        // A squared residual is expected to be its noise, plus the variance times the squared
        // Hessian. This solves that for the variance by the method of moments.
        let leading_hessian = LEADING_SIZE * node.hessian / cells.len() as f64;
        let (mut excess, mut excess_variance, mut squared_hessians) = (0.0, 0.0, 0.0);
        for own in categories() {
            let weight = 1.0 / square(own.hessian + leading_hessian);
            let own_noise = noise * own.hessian * (1.0 - own.hessian / node.hessian);
            excess += weight * (square(residual(own)) - own_noise);
            excess_variance += 2.0 * square(weight * own_noise);
            squared_hessians += weight * square(own.hessian);
        }
        let variance = (excess - STANDARD_ERRORS * excess_variance.sqrt()) / squared_hessians;
        (variance > 0.0).then(|| {
            let trust = |own: OutputSums| own.hessian * variance / (own.hessian * variance + noise);
            let residuals = Vec::from_iter(categories().map(|own| trust(own) * residual(own)));
            let total = residuals.iter().sum();
            Self { output, residuals, total, spread: variance * node.hessian }
        })
    }

    /// The positions of the categories, by ascending smoothed step.
    fn order(&self, cells: &[&[u64]]) -> Vec<usize> {
        let step = |at: usize| self.residuals[at] / OutputSums::of(cells[at], self.output).hessian;
        let mut keyed = Vec::from_iter((0..cells.len()).map(|at| (step(at), at)));
        keyed.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        keyed.into_iter().map(|(_, at)| at).collect()
    }
}

fn square(value: f64) -> f64 {
    value * value
}

/// The rows' squared gradients, summed and divided by their Hessian. No channel holds squares, but
/// the mean square is the squared mean size plus the variance of the sizes, which shows in how the
/// categories' mean sizes scatter.
fn estimated_noise(node: OutputSums, categories: impl Iterator<Item = OutputSums>) -> f64 {
    let mean_size = node.absolute_gradient / node.rows;
    let (mut scatter, mut inverse_rows) = (0.0, 0.0);
    for own in categories {
        scatter += square(own.absolute_gradient / own.rows - mean_size);
        inverse_rows += 1.0 / own.rows;
    }
    (square(mean_size) + scatter / inverse_rows) * node.rows / node.hessian
}
