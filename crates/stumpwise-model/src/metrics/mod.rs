//! How good predictions are. Every metric is weighted, and defined as in scikit-learn.
//!
//! A row of weight 0 is absent, and only the ratios of the weights matter. Sums are taken in a
//! *unit*, a power of two near the largest term, so that none overflows.

mod ranking;

use ndarray::{Array2, ArrayView2};
use serde::Serialize;

pub use ranking::{
    OperatingPoint, Ranking, RankingMetrics, class_weights, positive_class, rare_classes,
};

use crate::support::check_memory;
use crate::support::math;
use crate::{Dataset, Error, Model, Result, Scores, Target, Threads};

/// How well a model predicts some rows.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Metrics {
    /// For a classifier.
    Classes(ClassMetrics),
    /// For a regressor.
    Values(ValueMetrics),
}

/// How well a classifier predicts some rows.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ClassMetrics {
    /// The share of the rows that it gets right.
    pub accuracy: f64,
    /// The mean of that share over the classes that occur.
    pub balanced_accuracy: f64,
    /// The mean of -ln(probability of the true class), with probabilities of at least 2^-52.
    pub log_loss: f64,
    /// For a model with a [cost matrix](Model::cost_matrix), the mean cost of its predictions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mean_cost: Option<f64>,
    /// How well its probabilities rank the rows. These take a sort for each class, so
    /// [`Model::evaluate`] fills them in, but [`Model::metrics`] and [`ClassMetrics::new`] do not.
    #[serde(flatten)]
    pub ranking: RankingMetrics,
    /// The weight of the rows by true class, then by predicted class.
    pub confusion: Vec<Vec<f64>>,
}

/// How well a regressor predicts some rows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct ValueMetrics {
    /// The share of the variance that it explains. For a constant target, 1 or else 0.
    pub r2: f64,
    /// The root of the mean squared error.
    pub rmse: f64,
    /// The mean absolute error.
    pub mae: f64,
    /// For a model of a quantile, its mean pinball loss. This crate does not know a model's loss,
    /// so it leaves this and the next two for the trainer's crate to fill in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pinball_loss: Option<f64>,
    /// For such a model, the share of the rows whose target is at most their prediction.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub coverage: Option<f64>,
    /// For a model of the Poisson, gamma or Tweedie loss, its mean deviance, if all targets are in
    /// the loss's domain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deviance: Option<f64>,
}

impl Model {
    /// Predicts the rows, and compares that with their target.
    pub fn evaluate(&self, data: &Dataset, threads: Threads) -> Result<Metrics> {
        let target = self.schema.encode_target(data.target.clone())?;
        let scores = self.scores(&data.table, threads)?;
        let mut metrics = self.metrics(&scores, &target, data.weights())?;
        if let Metrics::Classes(metrics) = &mut metrics {
            let probabilities = self.probabilities(&scores);
            metrics.ranking = RankingMetrics::new(
                self.schema.labels(),
                target.codes(),
                probabilities.view(),
                data.weights(),
                threads,
            )?;
        }
        Ok(metrics)
    }

    /// Compares scores with an [encoded](crate::Schema::encode_target) target, in one pass
    /// over the rows, which leaves out [`ClassMetrics::ranking`].
    pub fn metrics(
        &self,
        scores: &Scores,
        target: &Target,
        weights: Option<&[f64]>,
    ) -> Result<Metrics> {
        Ok(match target {
            Target::Classes { codes, .. } => {
                self.check_memory_for_predictions(codes.len())?;
                let probabilities = self.probabilities(scores);
                let predicted = self.classes(scores);
                let mut metrics =
                    ClassMetrics::new(codes, &predicted, probabilities.view(), weights)?;
                metrics.mean_cost = self.cost_matrix().map(|own| own.mean_cost(&metrics.confusion));
                Metrics::Classes(metrics)
            }
            Target::Values(values) => {
                Metrics::Values(ValueMetrics::new(values, &self.values(scores), weights)?)
            }
        })
    }
}

impl ClassMetrics {
    /// Compares classes, which are numbered as the columns of `probabilities`.
    pub fn new(
        truth: &[u32],
        predicted: &[u32],
        probabilities: ArrayView2<f64>,
        weights: Option<&[f64]>,
    ) -> Result<Self> {
        let weights =
            Weights::new(weights, &[truth.len(), predicted.len(), probabilities.nrows()])?;
        let classes = probabilities.ncols();
        if truth.iter().chain(predicted).any(|&class| class as usize >= classes) {
            return Err(Error::Data(format!("a class is not one of the {classes} predicted")));
        }
        check_memory::<f64>("the confusion matrix", &[2, classes, classes])?;
        let mut cells = Array2::<f64>::zeros((classes, classes));
        for (row, (&truth, &predicted)) in truth.iter().zip(predicted).enumerate() {
            cells[[truth as usize, predicted as usize]] += weights.of(row);
        }
        let totals = cells.rows().into_iter().map(|row| row.sum());
        let recall = |(right, total): (&f64, f64)| (total > 0.0).then(|| right / total);
        let recalls: Vec<f64> = cells.diag().into_iter().zip(totals).filter_map(recall).collect();
        let likelihood = |row: usize| probabilities[[row, truth[row] as usize]];
        let unscaled = |cell: &f64| cell * weights.unit;
        Ok(Self {
            accuracy: (cells.diag().sum() / weights.total).min(1.0),
            balanced_accuracy: recalls.iter().sum::<f64>() / recalls.len() as f64,
            log_loss: weights.mean(|row| row_log_loss(likelihood(row))),
            mean_cost: None,
            ranking: RankingMetrics::default(),
            confusion: cells.outer_iter().map(|row| row.iter().map(unscaled).collect()).collect(),
        })
    }
}

impl ValueMetrics {
    /// Compares numbers.
    pub fn new(truth: &[f64], predicted: &[f64], weights: Option<&[f64]>) -> Result<Self> {
        let weights = Weights::new(weights, &[truth.len(), predicted.len()])?;
        let unit = unit_of(truth.iter().chain(predicted));
        let miss = |row: usize| truth[row] / unit - predicted[row] / unit;
        // Measured from one of its values, a constant target has a variance of exactly 0.
        let origin = (0..truth.len()).find(|&row| weights.of(row) > 0.0).unwrap_or_default();
        let offset = |row: usize| truth[row] / unit - truth[origin] / unit;
        let mean = weights.mean(offset);
        let variance = weights.mean(|row| (offset(row) - mean).powi(2));
        let squared = weights.mean(|row| miss(row).powi(2));
        Ok(Self {
            r2: if variance > 0.0 { 1.0 - squared / variance } else { f64::from(squared == 0.0) },
            rmse: squared.sqrt() * unit,
            mae: weights.mean(|row| miss(row).abs()) * unit,
            pinball_loss: None,
            coverage: None,
            deviance: None,
        })
    }
}

/// A row's log loss, from the probability of its class.
#[inline(always)]
pub fn row_log_loss(probability: f64) -> f64 {
    0.0 - math::ln(probability.max(f64::EPSILON))
}

/// A power of two near the largest of these numbers. Dividing by it is exact, and keeps their
/// sums and squares in range.
pub fn unit_of<'a>(values: impl IntoIterator<Item = &'a f64>) -> f64 {
    let largest = values.into_iter().fold(f64::MIN_POSITIVE, |top, value| top.max(value.abs()));
    f64::from_bits(largest.to_bits() & f64::INFINITY.to_bits())
}

/// The weights of some rows, in a unit in which their sum is finite.
struct Weights<'a> {
    given: Option<&'a [f64]>,
    rows: usize,
    unit: f64,
    total: f64,
}

impl<'a> Weights<'a> {
    /// `lengths` are those of the lists that are weighed, which must agree.
    fn new(given: Option<&'a [f64]>, lengths: &[usize]) -> Result<Self> {
        let rows = given.map_or(lengths[0], <[f64]>::len);
        if let Some(other) = lengths.iter().find(|&&length| length != rows) {
            return Err(Error::Data(format!("cannot compare {rows} rows with {other}")));
        }
        let mut weights = Self { given, rows, unit: given.map_or(1.0, unit_of), total: 1.0 };
        weights.total = weights.mean(|_| 1.0);
        if weights.total > 0.0 {
            return Ok(weights);
        }
        Err(Error::Data("there are no rows with any weight to evaluate".into()))
    }

    fn of(&self, row: usize) -> f64 {
        self.given.map_or(1.0, |weights| weights[row] / self.unit)
    }

    fn mean(&self, value: impl Fn(usize) -> f64) -> f64 {
        (0..self.rows).map(|row| self.of(row) * value(row)).sum::<f64>() / self.total
    }
}
