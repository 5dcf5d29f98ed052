//! The reliability diagram, or calibration curve: what the model predicts against what happens.
//!
//! Rows are put in bins by their prediction. A classifier's bins are equally wide, and a
//! regressor's hold equal weight. With a rare class of two, nearly all rows would fall in one bin,
//! so there each bin is expected to hold equally many rows of that class. Empty bins are left out.

use serde::Serialize;
use stumpwise_model::{Model, Scores, Task};

use super::classes::ClassRanking;
use super::quantiles::{WeightedValue, quantiles};
use super::rows::EncodedRows;

/// A classifier's bins: the customary tenths of the probability.
const PROBABILITY_BINS: usize = 10;
/// The bins of a rare class, whose few rows must give each a frequency worth drawing.
const RARE_CLASS_BINS: usize = 6;
/// The most bins of a regressor, whose dots still stand apart on a phone.
const MAX_VALUE_BINS: usize = 20;
/// The fewest rows in a regressor's bin, which its deciles need.
const MIN_ROWS_IN_VALUE_BIN: usize = 10;
/// The standard normal quantile of a two-sided 95% interval.
const Z_95: f64 = 1.96;

/// Rows for which a model predicts about the same.
///
/// With two classes, the prediction is the probability of the
/// [positive one](super::Diagnosis::positive_class); with more, that of the predicted class;
/// and for a regressor, its value.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CalibrationBin {
    /// These rows' share of the weight.
    pub share: f64,
    /// Their mean prediction.
    pub predicted: f64,
    /// How often that class is the true one, or the mean target.
    pub observed: f64,
    /// The lower end of a 95% interval for that frequency, or the targets' first decile.
    pub low: f64,
    /// The upper end, or their last decile.
    pub high: f64,
}

/// One row's prediction and what happened: its target, or 1 if it is of the class and 0 if not.
#[derive(Clone, Copy)]
struct Observation {
    predicted: f64,
    observed: f64,
    weight: f64,
}

pub(super) fn bins(
    model: &Model,
    rows: &EncodedRows,
    scores: &Scores,
    classes: &[ClassRanking],
) -> Vec<CalibrationBin> {
    let is_binary = model.class_shares().len() == 2;
    let rare_class = classes.iter().find(|ranking| is_binary && ranking.is_rare);
    let positive = is_binary.then(|| rare_class.map_or(1, |ranking| ranking.class as u32));
    let mut observations = observations(model, rows, scores, positive);
    observations.retain(|row| row.weight > 0.0);
    let edges = match model.task() {
        Task::Classification if rare_class.is_some() => {
            let mut expected = weighted(&observations, |row| row.predicted);
            expected.iter_mut().for_each(|row| row.weight *= row.value);
            quantiles(&mut expected, inner_edges(RARE_CLASS_BINS))
        }
        Task::Classification => inner_edges(PROBABILITY_BINS).collect(),
        Task::Regression => {
            let count = (observations.len() / MIN_ROWS_IN_VALUE_BIN).clamp(1, MAX_VALUE_BINS);
            quantiles(&mut weighted(&observations, |row| row.predicted), inner_edges(count))
        }
    };
    let mut bins = vec![Vec::new(); edges.len() + 1];
    for row in observations {
        bins[edges.partition_point(|&edge| edge < row.predicted)].push(row);
    }
    let total_weight: f64 = rows.weights.iter().sum();
    let filled = bins.iter().filter(|bin| !bin.is_empty());
    filled.map(|bin| summarize(bin, total_weight, model.task())).collect()
}

/// The points that part the range from 0 to 1 into equal bins.
fn inner_edges(bins: usize) -> impl Iterator<Item = f64> {
    (1..bins).map(move |edge| edge as f64 / bins as f64)
}

fn weighted(rows: &[Observation], value_of: fn(&Observation) -> f64) -> Vec<WeightedValue> {
    rows.iter().map(|row| WeightedValue { value: value_of(row), weight: row.weight }).collect()
}

/// `positive` is the class whose probability is wanted, if it is the same for all rows.
fn observations(
    model: &Model,
    rows: &EncodedRows,
    scores: &Scores,
    positive: Option<u32>,
) -> Vec<Observation> {
    let weights = rows.weights.iter().enumerate();
    if model.task() == Task::Regression {
        let observe = |(row, &weight): (usize, &f64)| Observation {
            predicted: model.value_of(scores.values[[row, 0]]),
            observed: rows.target.values()[row],
            weight,
        };
        return weights.map(observe).collect();
    }
    let probabilities = model.probabilities(scores);
    let classes = positive
        .map_or_else(|| model.likeliest_classes(scores), |class| vec![class; rows.weights.len()]);
    let observe = |(row, &weight): (usize, &f64)| Observation {
        predicted: probabilities[[row, classes[row] as usize]],
        observed: f64::from(rows.target.codes()[row] == classes[row]),
        weight,
    };
    weights.map(observe).collect()
}

fn summarize(bin: &[Observation], total_weight: f64, task: Task) -> CalibrationBin {
    let weight: f64 = bin.iter().map(|row| row.weight).sum();
    let mean = |value_of: &dyn Fn(&Observation) -> f64| -> f64 {
        bin.iter().map(|row| row.weight / weight * value_of(row)).sum()
    };
    let observed = mean(&|row| row.observed);
    let [low, high] = match task {
        // Σ(w/Σw)² is one over the effective number of rows.
        Task::Classification => wilson_interval(observed, mean(&|row| row.weight / weight)),
        Task::Regression => {
            let deciles = quantiles(&mut weighted(bin, |row| row.observed), [0.1, 0.9]);
            [deciles[0], deciles[1]]
        }
    };
    let predicted = mean(&|row| row.predicted);
    CalibrationBin { share: weight / total_weight, predicted, observed, low, high }
}

/// Wilson's 95% interval for a frequency that was observed in `1 / inverse_rows` rows.
fn wilson_interval(frequency: f64, inverse_rows: f64) -> [f64; 2] {
    let z2_over_n = Z_95 * Z_95 * inverse_rows;
    let variance = (frequency * (1.0 - frequency)).max(0.0);
    let radius = (z2_over_n * variance + z2_over_n * z2_over_n / 4.0).sqrt();
    [-radius, radius].map(|offset| (frequency + z2_over_n / 2.0 + offset) / (1.0 + z2_over_n))
}
