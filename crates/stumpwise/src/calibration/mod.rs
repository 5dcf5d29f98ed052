//! The stage after boosting: finds a classifier's inverse temperature.
//!
//! Temperature scaling needs rows on which the model is as unsure as it will be on new ones. They
//! are, in order of preference:
//!
//! 1. The fit's validation rows, if it had any.
//! 2. A sample of the training rows, if the model is too small to have memorised them.
//! 3. The rows that *calibration folds* leave out. Each fold is one more fit with the model's
//!    parameters, and the temperature that suits the folds' held-out scores goes to the model.
//!
//! Calibration changes no tree, and so no predicted label.

mod folds;

use stumpwise_model::{Model, Result, Task};

use crate::backend::{Backend, Client};
use crate::boost::{
    EvalSet, FinishedFit, FitSpec, Hooks, Runner, ValidationRows, with_class_weights,
};
use crate::params::Calibration;
use crate::temperature::TemperatureScaler;
pub use folds::CalibrationFolds;

/// The training rows are trusted while the model's splits are at most this many times their total
/// log loss. Each split makes that total look better by a few units, so the temperature is then
/// hardly affected. `python -m benchmarks.calibration` sets it.
const MAX_SPLITS_PER_UNIT_OF_LOSS: f64 = 0.7;

/// With fewer training rows than this, a fold's fit is too unlike the model to say anything.
const MIN_ROWS_FOR_FOLDS: u64 = 16;

/// Folds start beside the model if they would be needed at this mean log loss, which most fits beat.
const USUAL_LOG_LOSS: f64 = 0.35;

/// One training row in this many is scored, between [`EvalSet::SAMPLE_ROWS`] and
/// [`MAX_SAMPLE_ROWS`] in all. That keeps the scoring a small part of a fit of stumps.
const ROWS_PER_SAMPLED_ROW: usize = 64;
const MAX_SAMPLE_ROWS: usize = 1 << 15;

/// Whether the model of this fit gets a temperature of its own.
pub fn is_wanted(spec: FitSpec) -> bool {
    spec.params.calibration == Calibration::Auto
        && spec.prepared.schema.task() == Task::Classification
}

/// How many of these rows tell the model something new. A split can memorise a whole group of
/// near-copies at once, so a group counts as one.
fn independent_rows(spec: FitSpec, rows: u64) -> f64 {
    let rows_per_group =
        spec.groups.map_or(1.0, |own| spec.prepared.rows as f64 / own.count as f64);
    rows as f64 / rows_per_group
}

/// The folds, if they are likely to be needed and there are threads to fit them beside the model.
/// Its nodes are then small, and threads gain more from a fit each than from sharing one.
pub fn folds_to_start_early(
    backend: &mut dyn Backend,
    spec: FitSpec,
) -> Result<Option<CalibrationFolds>> {
    let rows = spec.prepared.rows;
    let most_splits = spec.params.n_estimators as f64 * (spec.params.max_leaves() - 1.0);
    let is_likely = is_wanted(spec)
        && matches!(spec.validation, ValidationRows::None)
        && rows >= MIN_ROWS_FOR_FOLDS
        && most_splits
            > MAX_SPLITS_PER_UNIT_OF_LOSS * USUAL_LOG_LOSS * independent_rows(spec, rows);
    if !is_likely || spec.threads.count() == 1 {
        return Ok(None);
    }
    CalibrationFolds::choose(&mut Client::new(backend), spec).map(Some)
}

/// What calibration needs beside the fit itself.
pub struct Calibrator<'a, 'r> {
    pub backend: &'a mut dyn Backend,
    pub runner: &'a mut Runner<'r>,
    pub spec: FitSpec<'a>,
    pub hooks: Hooks<'a>,
    /// The fits of [`folds_to_start_early`], which ran for all of `n_estimators`.
    pub early_folds: Vec<FinishedFit>,
}

impl Calibrator<'_, '_> {
    pub fn inverse_temperature(mut self, fit: &FinishedFit) -> Result<f64> {
        let rounds = fit.model.round_count();
        if let Some(validation) = &fit.validation {
            return Ok(validation.inverse_temperatures[rounds - 1]);
        }
        // A custom learner cannot be asked for its scores on a sample.
        let estimate = match self.hooks.learner {
            Some(_) => TrainingEstimate { inverse_temperature: 1.0, is_reliable: false },
            None => self.estimate_on_training_rows(fit)?,
        };
        if estimate.is_reliable || fit.training_rows < MIN_ROWS_FOR_FOLDS || self.runner.was_stopped
        {
            return Ok(estimate.inverse_temperature);
        }
        if self.early_folds.is_empty() || rounds < self.spec.params.n_estimators {
            self.early_folds = self.fit_folds(rounds)?;
        }
        Ok(from_folds(&fit.model, &self.early_folds).unwrap_or(estimate.inverse_temperature))
    }

    fn estimate_on_training_rows(&mut self, fit: &FinishedFit) -> Result<TrainingEstimate> {
        let count = (fit.training_rows as usize / ROWS_PER_SAMPLED_ROW)
            .clamp(EvalSet::SAMPLE_ROWS, MAX_SAMPLE_ROWS);
        let sample = Client::new(self.backend).fetch_rows(self.spec.sample_training_rows(count))?;
        let (model, sample) = (&fit.model, with_class_weights(sample, &fit.class_factors));
        TemperatureScaler::check_memory(model, sample.table().rows())?;
        let mut scaler = TemperatureScaler::new(model);
        scaler.add(
            model,
            &model.scores_of_encoded(sample.table(), self.spec.threads)?,
            &sample,
            1.0,
        );
        let inverse_temperature = scaler.fit(TemperatureScaler::TRAINING_SMOOTHING, None);

        let splits: usize = model.trees().iter().map(|tree| tree.nodes.len() / 2).sum();
        let mean_loss = scaler.log_loss(inverse_temperature);
        let allowed_splits = MAX_SPLITS_PER_UNIT_OF_LOSS
            * mean_loss
            * independent_rows(self.spec, fit.training_rows);
        Ok(TrainingEstimate { inverse_temperature, is_reliable: splits as f64 <= allowed_splits })
    }

    fn fit_folds(&mut self, rounds: usize) -> Result<Vec<FinishedFit>> {
        let folds = CalibrationFolds::choose(&mut Client::new(self.backend), self.spec)?;
        let params = self.spec.params.with_rounds(rounds);
        let specs: Vec<_> = folds.specs(FitSpec { params: &params, ..self.spec }).collect();
        if !self.hooks.any()
            && let Some(fits) = self.runner.fit_side_by_side(self.backend, &specs)?
        {
            return Ok(fits);
        }
        let fit = |spec| self.runner.fit(self.backend, spec, self.hooks.reborrow());
        specs.into_iter().map(fit).collect()
    }
}

struct TrainingEstimate {
    inverse_temperature: f64,
    /// Whether the model has too few splits to have memorised the rows.
    is_reliable: bool,
}

/// The inverse temperature that suits the folds' held-out scores, if they have any.
fn from_folds(model: &Model, folds: &[FinishedFit]) -> Option<f64> {
    // A fold that met a perfect tree long before the model did is a far weaker model. Such folds
    // are used only if there is no other.
    let is_like_model = |fold: &FinishedFit| 2 * fold.model.round_count() >= model.round_count();
    let any_is_like_model = folds.iter().any(is_like_model);
    let mut scaler = TemperatureScaler::new(model);
    for fold in folds.iter().filter(|fold| is_like_model(fold) == any_is_like_model) {
        if let Some(validation) =
            fold.validation.as_ref().filter(|_| !fold.model.trees().is_empty())
        {
            // Fewer rows are easier to fit and give larger votes, so a fold's scores are scaled to
            // the model's total vote.
            let scores = validation.rows.scores();
            let scale = model.total_weight() / scores.total_weight;
            scaler.add(&fold.model, scores, &validation.rows.data, scale);
        }
    }
    (!scaler.is_empty()).then(|| scaler.fit(TemperatureScaler::HELD_OUT_SMOOTHING, None))
}
