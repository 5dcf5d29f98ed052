//! Fits and scores the trials in stages, each with twice the rounds of the one before. After each
//! stage, the trials that could not catch up with the best are dropped.
//!
//! `python -m benchmarks.accuracy` sets the values here.

use stumpwise_model::{Result, StopReason, Task};

use super::scheduler::{self, FitJob, ProgressReporter};
use super::scoring::FoldScorer;
use super::trial::{self, MAX_ROUNDS, Trial};
use super::{CustomScorer, Outcome};
use crate::backend::Backend;
use crate::params::Params;
use crate::train::{Fit, Trainer};

/// The rounds that a trial has after each stage. A stage first replays the rounds before it, so
/// shorter stages would save no time.
const STAGES: [usize; 7] = [35, 70, 140, 280, 560, 1100, MAX_ROUNDS];

/// A trial goes on if this many times its gain from its last outcome, which is the last 30% of its
/// rounds, would reach the best score. A default candidate need only come within noise of that,
/// since it can then join the average.
const EXTRAPOLATED_GAINS: f64 = 3.0;

/// Those rounds must also have cut its loss, or its distance from a perfect score, by this share.
const MIN_RELATIVE_GAIN: f64 = 0.0005;

/// Trials are taken so many at a time that each thread has about this many fits. Fewer would
/// leave threads idle, and more would keep more models in memory.
const FITS_PER_THREAD: usize = 16;

pub struct SuccessiveHalving<'r, 'a> {
    pub fold_scorer: FoldScorer<'r>,
    pub scorer: Option<&'a mut CustomScorer<'a>>,
    pub reporter: &'r mut ProgressReporter<'a>,
    pub max_rounds: usize,
    /// Whether the trials are the default candidates, all of which keep their models for the selection.
    pub is_default: bool,
}

impl SuccessiveHalving<'_, '_> {
    /// Says whether the deadline cut it short.
    pub fn run<B: Backend>(
        mut self,
        trainer: &mut Trainer<B>,
        trials: &mut [Trial],
    ) -> Result<bool> {
        let width =
            (FITS_PER_THREAD * trainer.threads.count()).div_ceil(self.fold_scorer.folds.len());
        let mut running = Vec::from_iter(0..trials.len());
        // The best outcome so far, and the position of its trial.
        let mut leader: Option<(Outcome, usize)> = None;
        for stage in STAGES.map(|stage| stage.min(self.max_rounds)) {
            for batch in running.chunks(width) {
                let mut own =
                    Vec::from_iter(batch.iter().map(|&at| std::mem::take(&mut trials[at])));
                let is_first = leader.is_none() && batch[0] == 0;
                let is_cut_short = self.fit(trainer, &mut own, stage, is_first)?;
                self.score(trainer, &mut own, stage)?;
                let former = leader.as_ref().map(|&(_, at)| at);
                for (trial, &at) in own.into_iter().zip(batch) {
                    for outcome in trial.outcomes.iter().filter(|own| !own.mean_score.is_nan()) {
                        if leader.as_ref().is_none_or(|(best, _)| outcome.beats(best)) {
                            leader = Some((outcome.clone(), at));
                        }
                    }
                    trials[at] = trial;
                }
                for &at in batch.iter().chain(&former) {
                    let may_go_on = running.binary_search(&at).is_ok() && trials[at].can_go_on();
                    if !may_go_on {
                        self.retire(trials, at, &leader);
                    }
                }
                if is_cut_short {
                    return Ok(true);
                }
            }
            let best_score = leader.as_ref().map_or(f64::NEG_INFINITY, |(best, _)| best.mean_score);
            running.retain(|&at| {
                let goes_on = stage < self.max_rounds && self.could_win(&trials[at], best_score);
                if !goes_on {
                    self.retire(trials, at, &leader);
                }
                goes_on
            });
        }
        Ok(false)
    }

    /// Frees the models of a trial that gets no more rounds, unless the selection needs them.
    fn retire(&self, trials: &mut [Trial], at: usize, leader: &Option<(Outcome, usize)>) {
        if !self.is_default && leader.as_ref().is_none_or(|&(_, best)| best != at) {
            trials[at].models = Vec::new();
        }
    }

    fn could_win(&self, trial: &Trial, best_score: f64) -> bool {
        let (now, gain) = trial.best_and_last_gain();
        let allowance = if self.is_default { self.fold_scorer.noise(best_score) } else { 0.0 };
        trial.can_go_on()
            && gain > MIN_RELATIVE_GAIN * self.fold_scorer.distance_from_perfect(now)
            && now + EXTRAPOLATED_GAINS * gain + allowance >= best_score
    }

    /// Says whether the deadline kept any fit from its rounds. The first trial of all gets a model
    /// for each fold even then, so that there is something to select.
    fn fit<B: Backend>(
        &mut self,
        trainer: &mut Trainer<B>,
        batch: &mut [Trial],
        stage: usize,
        is_first: bool,
    ) -> Result<bool> {
        let folds = self.fold_scorer.folds;
        let take_fits = |trial: &mut Trial| {
            let mut models = std::mem::take(&mut trial.models).into_iter();
            let mut next = || Some(Fit { model: models.next()?, warnings: trial.warnings.clone() });
            folds.iter().map(|_| next()).collect()
        };
        let mut fits: Vec<Vec<Option<Fit>>> = batch.iter_mut().map(take_fits).collect();
        let mut jobs = Vec::new();
        for (at, (trial, fits)) in batch.iter().zip(&mut fits).enumerate() {
            let mut params = Params { n_estimators: trial.rounds(stage), ..trial.params.clone() };
            if trainer.schema().task() == Task::Classification {
                params = trial::uncalibrated(&params);
            }
            for (fold, fit) in folds.iter().zip(fits) {
                if fit.as_ref().is_none_or(|fit| trial::can_go_on(&fit.model)) {
                    let (params, held_out) = (params.clone(), &fold.held_out[..]);
                    let is_needed = is_first && at == 0;
                    jobs.push(FitJob { params, held_out, groups: None, is_needed, fit });
                }
            }
        }
        self.reporter.during(|shared| scheduler::fit_all(trainer, jobs, shared))??;
        let is_cut_short = fits.iter().flatten().any(|fit| {
            fit.as_ref().is_none_or(|fit| fit.model.stop_reason() == StopReason::Interrupted)
        });
        for (trial, fits) in batch.iter_mut().zip(fits) {
            let Some(mut fits) = fits.into_iter().collect::<Option<Vec<_>>>() else { continue };
            trial.warnings = std::mem::take(&mut fits[0].warnings);
            trial.models = fits.into_iter().map(|fit| fit.model).collect();
        }
        Ok(is_cut_short)
    }

    fn score<B: Backend>(
        &mut self,
        trainer: &Trainer<B>,
        batch: &mut [Trial],
        stage: usize,
    ) -> Result<()> {
        let (fold_scorer, threads) = (self.fold_scorer, trainer.threads);
        let scored = self.reporter.during(|shared| {
            threads
                .map(&mut *batch, |trial| fold_scorer.score(trial, trial.unscored(stage), shared))
        })?;
        for (trial, scored) in batch.iter_mut().zip(scored) {
            let first = trial.outcomes.len();
            for mut outcome in scored? {
                self.ask_scorer(trial, &mut outcome)?;
                trial.outcomes.push(outcome);
            }
            self.reporter.report(&trial.outcomes[first..])?;
        }
        Ok(())
    }

    fn ask_scorer(&mut self, trial: &Trial, outcome: &mut Outcome) -> Result<()> {
        let Some(scorer) = &mut self.scorer else { return Ok(()) };
        let params = Params { n_estimators: outcome.rounds, ..trial.params.clone() };
        let scores = trial.models.iter().zip(self.fold_scorer.folds).map(|(model, fold)| {
            let mut model = model.clone();
            model.training_mut().params = params.to_record();
            model.truncate(outcome.rounds);
            super::scoring::set_inverse_temperature(&mut model, outcome.inverse_temperature);
            scorer(model, &fold.tested)
        });
        outcome.set_scores(scores.collect::<Result<_>>()?);
        Ok(())
    }
}
