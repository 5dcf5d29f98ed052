//! Makes the final model of a search: it fits the selected members to all rows, and averages them.
//!
//! Where that fit is not worth its time, or `max_time` leaves none for it, the members' models of
//! the fold with the most training rows serve in its place.

use stumpwise_model::{Model, Result, StopReason, Task};

use super::candidates::Settings;
use super::folds::Fold;
use super::scheduler::{self, FitJob, ProgressReporter};
use super::scoring::set_inverse_temperature;
use super::selection::{Finalist, Selection};
use super::trial::uncalibrated;
use crate::backend::Backend;
use crate::boost::CheckedParams;
use crate::params::{Algorithm, Calibration, Params};
use crate::train::{Fit, Trainer, learned_nothing};

/// Whether trials that share these parameters can be averaged. The average is recorded as gradient
/// boosting, so that has to be true to what the user asked for, rounds included.
pub fn may_average(fixed: &Settings, shared: &Params, task: Task) -> bool {
    let algorithm = shared.algorithm.or(Some(Algorithm::Gradient));
    let as_gradient = CheckedParams::new(&Params { algorithm, ..shared.clone() }, task);
    !fixed.contains_key(super::candidates::ROUNDS)
        && as_gradient.is_ok_and(|params| {
            params.properties.name == Algorithm::Gradient && !params.reweights()
        })
}

pub struct Refit<'r, 'a, B> {
    pub trainer: &'r mut Trainer<B>,
    pub reporter: &'r mut ProgressReporter<'a>,
    pub folds: &'r [Fold],
    pub groups: Option<&'r [u64]>,
}

impl<B: Backend> Refit<'_, '_, B> {
    /// The final model, and the number of rows that it was not fitted to.
    pub fn run(mut self, selection: &mut Selection, refits: bool) -> Result<(Fit, u64)> {
        let members = &mut selection.members;
        let refitted = if refits { self.on_all_rows(members)? } else { None };
        let (fits, unfitted_rows) = match refitted {
            Some(fits) => (fits, 0),
            None => self.of_largest_fold(members),
        };
        let mut fit = average(fits, members);
        if members.len() > 1 {
            set_inverse_temperature(&mut fit.model, selection.inverse_temperature);
        }
        Ok((fit, unfitted_rows))
    }

    /// It gives `None` if the time runs out. The folds' temperature is reused, so that no calibration
    /// folds are fitted, unless a single model ends before the folds' models did.
    fn on_all_rows(&mut self, members: &[Finalist]) -> Result<Option<Vec<Fit>>> {
        if let [only] = members {
            let params = only.params();
            if let Some(scaled) = only.outcome.scaled_inverse_temperature {
                let Some(mut fits) = self.fit(vec![uncalibrated(&params)])? else {
                    return Ok(None);
                };
                let model = &mut fits[0].model;
                if model.round_count() == params.n_estimators && !learned_nothing(model) {
                    only.finish(model, scaled / model.total_weight());
                    return Ok(Some(fits));
                }
            }
            return self.fit(vec![params]);
        }
        let params = members.iter().map(|member| member.params());
        let is_classifier = self.trainer.schema().task() == Task::Classification;
        let params = params.map(|own| if is_classifier { uncalibrated(&own) } else { own });
        let mut fits = self.fit(params.collect())?;
        for (fit, member) in fits.iter_mut().flatten().zip(members) {
            member.finish(&mut fit.model, member.outcome.inverse_temperature);
        }
        Ok(fits)
    }

    fn fit(&mut self, params: Vec<Params>) -> Result<Option<Vec<Fit>>> {
        let (mut fits, groups) = (vec![None; params.len()], self.groups);
        let job = |(params, fit)| FitJob { params, held_out: &[], groups, is_needed: false, fit };
        let jobs = params.into_iter().zip(&mut fits).map(job).collect();
        self.reporter.is_refitting = true;
        self.reporter.during(|shared| scheduler::fit_all(self.trainer, jobs, shared))??;
        let is_whole = |fit: &Fit| fit.model.stop_reason() != StopReason::Interrupted;
        Ok(fits.into_iter().map(|fit| fit.filter(is_whole)).collect())
    }

    fn of_largest_fold(&self, members: &mut [Finalist]) -> (Vec<Fit>, u64) {
        let rows = self.trainer.prepared.rows;
        let held_out = |&fold: &usize| self.folds[fold].held_out.len();
        let fold = (0..self.folds.len()).min_by_key(held_out).unwrap_or(0);
        let take = |member: &mut Finalist| {
            let mut model = member.trial.models.swap_remove(fold);
            member.finish(&mut model, member.outcome.inverse_temperature);
            if model.round_count() == member.outcome.rounds && !learned_nothing(&model) {
                model.training_mut().stop_reason = StopReason::NEstimators;
            }
            model.training_mut().rows_before_holdout = Some(rows);
            Fit { model, warnings: std::mem::take(&mut member.trial.warnings) }
        };
        (members.iter_mut().map(take).collect(), held_out(&fold) as u64)
    }
}

impl Finalist {
    fn params(&self) -> Params {
        Params { n_estimators: self.outcome.rounds, ..self.trial.params.clone() }
    }

    /// Gives a model that was fitted without calibration the member's parameters and a temperature.
    fn finish(&self, model: &mut Model, inverse_temperature: f64) {
        if self.trial.params.calibration == Calibration::Auto {
            set_inverse_temperature(model, inverse_temperature);
        }
        model.training_mut().params = self.params().to_record();
    }
}

/// An average is recorded as gradient boosting with the parameters of its heaviest member, since its
/// scores are log odds or predictions to which a warm start can add Newton steps.
fn average(mut fits: Vec<Fit>, members: &[Finalist]) -> Fit {
    if fits.len() == 1 {
        return fits.remove(0);
    }
    let mut warnings = Vec::new();
    for warning in fits.iter_mut().flat_map(|fit| std::mem::take(&mut fit.warnings)) {
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }
    let weights = members.iter().map(|member| member.weight);
    let mut model = Model::average(fits.into_iter().map(|fit| fit.model).zip(weights).collect());
    let params = Params {
        algorithm: Some(Algorithm::Gradient),
        n_estimators: model.round_count(),
        // Diagnostics must know if any tree counted only a sample of the rows.
        subsample: members.iter().map(|member| member.trial.params.subsample).fold(1.0, f64::min),
        ..members[0].params()
    };
    model.training_mut().params = params.to_record();
    Fit { model, warnings }
}
