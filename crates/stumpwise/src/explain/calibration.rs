//! What the model says against what happens.

use serde::Serialize;

use super::labelled::{Labelled, quantiles};
use crate::{Model, Scores, Task};

const CLASS_BINS: usize = 10;
const VALUE_BINS: usize = 20;

/// Rows of which a model says about the same.
///
/// With two classes, that is the second one's probability; with more, the probability of the
/// class that it predicts; and for a regressor, its prediction.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CalibrationBin {
    /// These rows' share of the weight.
    pub share: f64,
    /// The mean of what it says.
    pub predicted: f64,
    /// How often that class is the true one, or the mean target.
    pub observed: f64,
    /// The lower end of a 95% interval for that frequency, or the targets' first decile.
    pub low: f64,
    /// The upper end, or their last decile.
    pub high: f64,
}

/// What is said of a row, what happened, and the row's weight.
type Outcome = (f64, f64, f64);

pub(super) fn bins(model: &Model, rows: &Labelled, scores: &Scores) -> Vec<CalibrationBin> {
    let outcomes = outcomes(model, rows, scores).into_iter().filter(|outcome| outcome.2 > 0.0);
    let total: f64 = rows.weights.iter().sum();
    let edges: Vec<f64> = if model.task() == Task::Classification {
        (1..CLASS_BINS).map(|edge| edge as f64 / CLASS_BINS as f64).collect()
    } else {
        let count = (rows.present().len() / 10).clamp(1, VALUE_BINS);
        let mut said: Vec<_> = outcomes.clone().map(|(said, _, weight)| (said, weight)).collect();
        quantiles(&mut said, (1..count).map(|edge| edge as f64 / count as f64))
    };
    let mut bins = vec![Vec::new(); edges.len() + 1];
    outcomes.for_each(|row| bins[edges.partition_point(|&edge| edge < row.0)].push(row));
    let filled = bins.iter().filter(|bin| !bin.is_empty());
    filled.map(|bin| summarise(bin, total, model.task())).collect()
}

fn outcomes(model: &Model, rows: &Labelled, scores: &Scores) -> Vec<Outcome> {
    let weights = rows.weights.iter().enumerate();
    if model.task() == Task::Regression {
        return weights.map(|(row, &w)| (scores.values[[row, 0]], rows.values()[row], w)).collect();
    }
    let probabilities = model.probabilities(scores);
    let is_binary = probabilities.ncols() == 2;
    let named = if is_binary { vec![1; rows.weights.len()] } else { model.classes(scores) };
    let outcome = |(row, &weight): (usize, &f64)| {
        let class = named[row];
        (probabilities[[row, class as usize]], f64::from(rows.codes()[row] == class), weight)
    };
    weights.map(outcome).collect()
}

fn summarise(bin: &[Outcome], total: f64, task: Task) -> CalibrationBin {
    let weight: f64 = bin.iter().map(|row| row.2).sum();
    let mean = |of: &dyn Fn(&Outcome) -> f64| bin.iter().map(|row| row.2 / weight * of(row)).sum();
    let observed: f64 = mean(&|row| row.1);
    let (low, high) = if task == Task::Classification {
        // Wilson's interval, for the effective number of rows.
        let slack = 1.96 * 1.96 * mean(&|row| row.2 / weight);
        let radius = (slack * (observed * (1.0 - observed)).max(0.0) + slack * slack / 4.0).sqrt();
        let end = |sign: f64| (observed + slack / 2.0 + sign * radius) / (1.0 + slack);
        (end(-1.0), end(1.0))
    } else {
        let mut targets: Vec<_> = bin.iter().map(|&(_, target, weight)| (target, weight)).collect();
        let deciles = quantiles(&mut targets, [0.1, 0.9].into_iter());
        (deciles[0], deciles[1])
    };
    CalibrationBin { share: weight / total, predicted: mean(&|row| row.0), observed, low, high }
}
