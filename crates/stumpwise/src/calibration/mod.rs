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
//! A fold is *short*: it has about a third of the model's rounds. Later rounds mostly widen the
//! margins, on training rows and new rows alike. So its held-out scores are multiplied by the ratio
//! of the model's mean margin to its own, each on its own training rows.
//!
//! Calibration changes no tree, and so no predicted label.

mod folds;
mod margins;

use stumpwise_model::support::math;
use stumpwise_model::{Combination, Dataset, Result, Scores, Task};

use crate::backend::{Backend, Client};
use crate::boost::{
    EvalSet, FinishedFit, FitSpec, Hooks, Runner, ValidationRows, with_class_weights,
};
use crate::params::Calibration;
use crate::temperature::TemperatureScaler;
pub use folds::CalibrationFolds;
use margins::MarginSummary;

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

/// A fold's margins are measured on this many of its training rows, which gives their mean to about
/// two percent.
const MARGIN_SAMPLE_ROWS: usize = 1024;

/// A short fold is somewhat worse than the model, so its inverse temperature is raised by the ratio of
/// their rounds to this power: by a tenth, as a rule. `python -m benchmarks.calibration` sets it.
const SHORT_FOLD_EXPONENT: f64 = 0.09;

/// SAMME learns a few of many classes at a time, so a short fold may not yet know some of them. It is
/// fitted again in full if its training error exceeds the model's by this share of its held-out error.
const MAX_EXCESS_ERROR: f64 = 0.3;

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

/// The folds, if they are likely to be needed, and the model is too small to use the threads itself.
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
    let mut client = Client::new(backend);
    if !is_likely || spec.threads.count() == 1 || spec.shares_steps(&mut client) {
        return Ok(None);
    }
    CalibrationFolds::choose(&mut client, spec).map(Some)
}

/// What calibration needs beside the fit itself.
pub struct Calibrator<'a, 'r> {
    pub backend: &'a mut dyn Backend,
    pub runner: &'a mut Runner<'r>,
    pub spec: FitSpec<'a>,
    pub hooks: Hooks<'a>,
    /// The fits of [`folds_to_start_early`], which are short folds for all of `n_estimators`.
    pub early_folds: Vec<FinishedFit>,
}

impl Calibrator<'_, '_> {
    pub fn inverse_temperature(mut self, fit: &FinishedFit) -> Result<f64> {
        let rounds = fit.model.round_count();
        if let Some(validation) = &fit.validation {
            return Ok(validation.inverse_temperatures[rounds - 1]);
        }
        // A custom learner cannot be asked for its scores on a sample.
        let estimate = self.hooks.learner.is_none().then(|| self.estimate_on_training_rows(fit));
        let estimate = estimate.transpose()?;
        let on_training_rows = estimate.as_ref().map_or(1.0, |own| own.inverse_temperature);
        if estimate.as_ref().is_some_and(|own| own.is_reliable)
            || fit.training_rows < MIN_ROWS_FOR_FOLDS
            || self.runner.was_stopped
        {
            return Ok(on_training_rows);
        }
        let folds = CalibrationFolds::choose(&mut Client::new(self.backend), self.spec)?;
        let margins = estimate.map(|own| own.margins);
        let short_rounds = if margins.is_some() { folds.short_rounds(rounds) } else { rounds };
        let mut fits = std::mem::take(&mut self.early_folds);
        if fits.is_empty() || rounds < self.spec.params.n_estimators {
            fits = self.fit_folds(&folds, short_rounds)?;
        }
        let mut found = self.estimate_on_folds(fit, margins, &folds, &fits, short_rounds)?;
        if found.is_too_short && !self.runner.was_stopped {
            fits = self.fit_folds(&folds, rounds)?;
            found = self.estimate_on_folds(fit, margins, &folds, &fits, rounds)?;
        }
        Ok(found.inverse_temperature.unwrap_or(on_training_rows))
    }

    /// About this many training rows of a fit, with its weights, and their scores.
    fn score_sample(
        &mut self,
        fit: &FinishedFit,
        spec: FitSpec,
        count: usize,
    ) -> Result<(Dataset<'static>, Scores)> {
        let sample = Client::new(self.backend).fetch_rows(spec.sample_training_rows(count))?;
        TemperatureScaler::check_memory(&fit.model, sample.table().rows())?;
        let scores = fit.model.scores_of_encoded(sample.table(), spec.threads)?;
        Ok((with_class_weights(sample, &fit.class_factors), scores))
    }

    fn estimate_on_training_rows(&mut self, fit: &FinishedFit) -> Result<TrainingEstimate> {
        let count = (fit.training_rows as usize / ROWS_PER_SAMPLED_ROW)
            .clamp(EvalSet::SAMPLE_ROWS, MAX_SAMPLE_ROWS);
        let (model, (sample, scores)) = (&fit.model, self.score_sample(fit, self.spec, count)?);
        let mut scaler = TemperatureScaler::new(model);
        scaler.add(model, &scores, &sample, 1.0);
        let inverse_temperature = scaler.fit(TemperatureScaler::TRAINING_SMOOTHING, None);

        let splits: usize = model.trees().iter().map(|tree| tree.nodes.len() / 2).sum();
        let mean_loss = scaler.log_loss(inverse_temperature);
        let allowed_splits = MAX_SPLITS_PER_UNIT_OF_LOSS
            * mean_loss
            * independent_rows(self.spec, fit.training_rows);
        Ok(TrainingEstimate {
            inverse_temperature,
            is_reliable: splits as f64 <= allowed_splits,
            margins: MarginSummary::of(model, &scores, &sample),
        })
    }

    /// What the held-out scores of folds that were asked for `rounds` say. Without the model's
    /// `margins`, which a custom learner lacks, the scores are scaled to its total vote.
    fn estimate_on_folds(
        &mut self,
        FinishedFit { model, .. }: &FinishedFit,
        margins: Option<MarginSummary>,
        folds: &CalibrationFolds,
        fits: &[FinishedFit],
        rounds: usize,
    ) -> Result<FoldEstimate> {
        // A fold that met a perfect tree long before its last round is a far weaker model. Such folds
        // are used only if there is no other.
        let is_like_model = |fold: &FinishedFit| 2 * fold.model.round_count() >= rounds;
        let any_is_like_model = fits.iter().any(is_like_model);
        let (mut scaler, mut excess_error) = (TemperatureScaler::new(model), 0.0);
        for (fold, spec) in fits.iter().zip(folds.specs(self.spec)) {
            let is_used =
                is_like_model(fold) == any_is_like_model && !fold.model.trees().is_empty();
            let Some(validation) = fold.validation.as_ref().filter(|_| is_used) else { continue };
            let (scores, held_out) = (validation.rows.scores(), &validation.rows.data);
            let mut scale = model.total_weight() / scores.total_weight;
            if let Some(margins) = margins {
                let (sample, own_scores) = self.score_sample(fold, spec, MARGIN_SAMPLE_ROWS)?;
                let own = MarginSummary::of(&fold.model, &own_scores, &sample);
                scale = Some(margins.mean_size / own.mean_size)
                    .filter(|own| own.is_normal())
                    .unwrap_or(scale);
                let held_out_error = MarginSummary::of(&fold.model, scores, held_out).error;
                excess_error += own.error - margins.error - MAX_EXCESS_ERROR * held_out_error;
            }
            scaler.add(&fold.model, scores, held_out, scale);
        }
        let for_rounds =
            math::exp(SHORT_FOLD_EXPONENT * math::ln(model.round_count() as f64 / rounds as f64));
        let fit = || for_rounds * scaler.fit(TemperatureScaler::HELD_OUT_SMOOTHING, None);
        Ok(FoldEstimate {
            inverse_temperature: (!scaler.is_empty()).then(fit),
            is_too_short: rounds < model.round_count()
                && model.present_classes() > 2
                && model.combination() != Combination::Sum
                && excess_error > 0.0,
        })
    }

    fn fit_folds(&mut self, folds: &CalibrationFolds, rounds: usize) -> Result<Vec<FinishedFit>> {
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
    margins: MarginSummary,
}

struct FoldEstimate {
    /// `None` if no fold has any scores.
    inverse_temperature: Option<f64>,
    /// Whether the folds are too weak to stand for the model.
    is_too_short: bool,
}
