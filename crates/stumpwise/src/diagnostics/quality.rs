//! How good a model is on some rows, beside the best constant prediction, which is *guessing*.
//!
//! Unlike a diagnosis it takes one pass over the rows, so every fit of the command can end with it.

use ndarray::{Array1, Array2, Axis};
use serde::Serialize;
use stumpwise_model::support::{class_weights, row_log_loss, unit_of};
use stumpwise_model::{
    ClassMetrics, Dataset, Model, Result, Scores, Table, Target, Task, Threads, ValueMetrics,
};

use super::diagnosis::metrics_of_constant;
use super::origin::{self, Origin};
use super::own_loss::{LossMeasure, OwnLoss};
use super::rows::EncodedRows;
use crate::boost::CheckedParams;

/// A loss of at least this share of guessing's shows that next to nothing was learned.
const GUESSING_LOSS: f64 = 0.98;
/// A classifier that is right on less of its own training set than this is too simple for it, or
/// the labels are mostly noise.
pub(super) const UNDERFIT_ACCURACY: f64 = 0.6;

/// How good a model is on some rows.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Quality {
    /// Whether it was trained on them.
    pub origin: Origin,
    /// The number of them that have any weight.
    pub rows: usize,
    /// Whether the classes count as they did in the fit, under `class_weight` or `undersample`.
    pub weighs_classes: bool,
    /// For a classifier, the share of the rows that it gets right.
    pub accuracy: Option<BesideGuessing>,
    /// `log loss`, `RMSE`, or the name of a regressor's [own loss](OwnLoss).
    pub loss_name: &'static str,
    /// That loss.
    pub loss: BesideGuessing,
}

/// A metric of a model, and of the constant that does best on the same rows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct BesideGuessing {
    /// The model's.
    pub model: f64,
    /// The constant's.
    pub guessing: f64,
}

/// A model's scores of some rows, and their encoded target and weights.
pub(crate) struct ScoredPart<'a> {
    pub model: &'a Model,
    pub scores: &'a Scores,
    pub classes: &'a [u32],
    pub targets: &'a [f64],
    pub weights: Option<&'a [f64]>,
}

impl Quality {
    /// Whether the model has learned next to nothing of these rows.
    pub fn is_like_guessing(&self) -> bool {
        self.loss.guessing > 0.0 && self.loss.model >= GUESSING_LOSS * self.loss.guessing
    }

    /// Whether it is that, or a classifier that is wrong on much of them.
    pub fn is_weak(&self) -> bool {
        self.is_like_guessing() || self.accuracy.is_some_and(|own| own.model < UNDERFIT_ACCURACY)
    }

    pub(super) fn of(
        model: &Model,
        data: &Dataset,
        validation: Option<&Dataset>,
        threads: Threads,
    ) -> Result<Self> {
        let params = CheckedParams::of(model)?;
        let mut rows = EncodedRows::new(model, validation.unwrap_or(data))?;
        let split_off = match validation {
            Some(_) => None,
            None => origin::split_off_validation(model, &params, &mut rows)?,
        };
        let rows = split_off.unwrap_or(rows);
        let part = ScoredPart {
            model,
            scores: &model.scores_of_encoded(&rows.table, threads)?,
            classes: rows.target.codes(),
            targets: rows.target.values(),
            weights: Some(&rows.weights),
        };
        Self::of_parts(&[part], Origin::of(model, &params, &rows))
    }

    /// On the rows of all parts together, whose models have the same parameters.
    pub(crate) fn of_parts(parts: &[ScoredPart], origin: Origin) -> Result<Self> {
        let params = CheckedParams::of(parts[0].model)?;
        let weights_of = |part: &ScoredPart| {
            part.weights.map_or_else(|| vec![1.0; part.scores.values.nrows()], <[f64]>::to_vec)
        };
        let mut weights = Vec::from_iter(parts.iter().flat_map(weights_of));
        let unit = unit_of(&weights);
        weights.iter_mut().for_each(|weight| *weight /= unit);
        let rows = weights.iter().filter(|&&weight| weight > 0.0).count();
        let weighs_classes = params.class_weight.is_some() || params.undersample;
        let (accuracy, (loss_name, loss)) = match parts[0].model.task() {
            Task::Classification => {
                let [accuracy, loss] = of_classes(parts, weights, weighs_classes)?;
                (Some(accuracy), ("log loss", loss))
            }
            Task::Regression => (None, of_values(parts, weights, &params)?),
        };
        Ok(Self { origin, rows, weighs_classes, accuracy, loss_name, loss })
    }
}

/// The accuracy and the log loss.
fn of_classes(
    parts: &[ScoredPart],
    mut weights: Vec<f64>,
    weighs_classes: bool,
) -> Result<[BesideGuessing; 2]> {
    let fit_shares = parts[0].model.class_shares();
    let truth = Vec::from_iter(parts.iter().flat_map(|part| part.classes).copied());
    parts[0].model.check_memory_for_predictions(2 * truth.len())?;
    if weighs_classes && truth.iter().any(|&class| fit_shares[class as usize] > 0.0) {
        let totals = class_weights(&truth, Some(&weights), fit_shares.len());
        for (weight, &class) in weights.iter_mut().zip(&truth).filter(|(own, _)| **own > 0.0) {
            *weight *= fit_shares[class as usize] / totals[class as usize];
        }
    }
    let (mut predicted, mut probabilities) = (Vec::new(), Array2::zeros((0, fit_shares.len())));
    for ScoredPart { model, scores, .. } in parts {
        predicted.extend(model.classes(scores));
        let own = model.probabilities(scores);
        probabilities.append(Axis(0), own.view()).expect("all parts have the same classes");
    }
    let metrics = ClassMetrics::new(&truth, &predicted, probabilities.view(), Some(&weights))?;
    let totals = class_weights(&truth, Some(&weights), fit_shares.len());
    let total: f64 = totals.iter().sum();
    let shares = || totals.iter().map(|own| own / total);
    let entropy: f64 = shares().map(|share| share * row_log_loss(share)).sum();
    Ok([
        BesideGuessing { model: metrics.accuracy, guessing: shares().fold(0.0, f64::max) },
        BesideGuessing { model: metrics.log_loss, guessing: entropy.abs() },
    ])
}

/// The loss that suits what the model aims for, after its name.
fn of_values(
    parts: &[ScoredPart],
    weights: Vec<f64>,
    params: &CheckedParams,
) -> Result<(&'static str, BesideGuessing)> {
    let model = parts[0].model;
    let target = Target::Values(parts.iter().flat_map(|part| part.targets).copied().collect());
    let table = Table::featureless(weights.len());
    let rows = EncodedRows { table, target, weights, weight_unit: 1.0 };
    let values = Array1::from_iter(parts.iter().flat_map(|part| &part.scores.values).copied());
    let scores = Scores { values: values.insert_axis(Axis(1)), total_weight: 1.0 };
    if let Some(measure) = LossMeasure::new(model, params, std::iter::once(&rows)) {
        let OwnLoss { name, of_model, of_constant, .. } = measure.assess(&rows, &scores);
        return Ok((name, BesideGuessing { model: of_model, guessing: of_constant }));
    }
    let metrics =
        ValueMetrics::new(rows.target.values(), &model.values(&scores), Some(&rows.weights))?;
    let guessing = metrics_of_constant(&rows, rows.mean_target())?.rmse;
    Ok(("RMSE", BesideGuessing { model: metrics.rmse, guessing }))
}
