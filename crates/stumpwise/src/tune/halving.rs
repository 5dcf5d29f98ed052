//! Fits and scores the trials in stages, each with twice the rounds of the one before. After each
//! stage, the trials that could not catch up with the best are dropped.
//!
//! `python -m benchmarks.accuracy` sets the values here.

use stumpwise_model::{Model, Result, Task};

use super::scheduler::{self, FitJob, ProgressReporter};
use super::scoring::FoldScorer;
use super::trial::{self, Trial};
use super::{CustomScorer, Outcome};
use crate::backend::Backend;
use crate::params::{Params, Scoring};
use crate::train::Trainer;

/// The rounds of the first stage, and of the last.
const FIRST_ROUNDS: usize = 50;
pub const MAX_ROUNDS: usize = 1600;

/// On tables of this many rows, deep trees go on gaining a little for minutes on end.
const MANY_ROWS: u64 = 100_000;
const MAX_ROUNDS_ON_MANY_ROWS: usize = 400;

/// A trial goes on if this many times its gain from the last doubling would reach the best score.
const EXTRAPOLATED_GAINS: f64 = 2.0;

/// That doubling must also have cut its loss, or its distance from a perfect score, by this share.
const MIN_RELATIVE_GAIN: f64 = 0.01;

/// Trials are taken so many at a time that each thread has about this many fits. Fewer would
/// leave threads idle, and more would keep more models in memory.
const FITS_PER_THREAD: usize = 16;

pub struct SuccessiveHalving<'r, 'a> {
    pub fold_scorer: FoldScorer<'r>,
    pub scorer: Option<&'a mut CustomScorer<'a>>,
    pub reporter: &'r mut ProgressReporter<'a>,
}

impl SuccessiveHalving<'_, '_> {
    pub fn run<B: Backend>(mut self, trainer: &mut Trainer<B>, trials: &mut [Trial]) -> Result<()> {
        let width =
            (FITS_PER_THREAD * trainer.threads.count()).div_ceil(self.fold_scorer.folds.len());
        let mut running: Vec<&mut Trial> = trials.iter_mut().collect();
        let (mut stage, mut best_score) = (FIRST_ROUNDS, f64::NEG_INFINITY);
        let has_many_rows = trainer.prepared.rows >= MANY_ROWS;
        let most = if has_many_rows { MAX_ROUNDS_ON_MANY_ROWS } else { MAX_ROUNDS };
        while !running.is_empty() {
            for batch in running.chunks_mut(width) {
                self.fit(trainer, batch, stage)?;
                self.score(trainer, batch, stage)?;
            }
            best_score = running
                .iter()
                .map(|trial| trial.best_within(usize::MAX))
                .fold(best_score, f64::max);
            running.retain_mut(|trial| {
                let goes_on =
                    stage < most && could_win(trial, stage, best_score, self.fold_scorer.scoring);
                if !goes_on {
                    trial.models = Vec::new();
                }
                goes_on
            });
            stage *= 2;
        }
        Ok(())
    }

    fn fit<B: Backend>(
        &mut self,
        trainer: &mut Trainer<B>,
        batch: &mut [&mut Trial],
        stage: usize,
    ) -> Result<()> {
        let folds = self.fold_scorer.folds;
        let take_models = |trial: &mut &mut Trial| {
            let mut models = std::mem::take(&mut trial.models).into_iter();
            folds.iter().map(|_| models.next()).collect()
        };
        let mut models: Vec<Vec<Option<Model>>> = batch.iter_mut().map(take_models).collect();
        let mut jobs = Vec::new();
        for (trial, models) in batch.iter().zip(&mut models) {
            let mut params = Params { n_estimators: trial.rounds(stage), ..trial.params.clone() };
            if trainer.schema().task() == Task::Classification {
                params = trial::uncalibrated(&params);
            }
            for (fold, model) in folds.iter().zip(models) {
                if model.as_ref().is_none_or(trial::can_go_on) {
                    jobs.push(FitJob { params: params.clone(), held_out: &fold.held_out, model });
                }
            }
        }
        self.reporter.during(|shared| scheduler::fit_all(trainer, jobs, shared))??;
        for (trial, models) in batch.iter_mut().zip(models) {
            trial.models = models.into_iter().flatten().collect();
        }
        Ok(())
    }

    fn score<B: Backend>(
        &mut self,
        trainer: &Trainer<B>,
        batch: &mut [&mut Trial],
        stage: usize,
    ) -> Result<()> {
        let (fold_scorer, threads) = (self.fold_scorer, trainer.threads);
        let scored = self.reporter.during(|shared| {
            threads
                .map(&mut *batch, |trial| fold_scorer.score(trial, trial.unscored(stage), shared))
        })?;
        for (trial, scored) in batch.iter_mut().zip(scored) {
            let first = trial.outcomes.len();
            for (mut outcome, inverse_temperature) in scored? {
                self.ask_scorer(trial, &mut outcome, inverse_temperature)?;
                trial.outcomes.push(outcome);
            }
            self.reporter.report(&trial.outcomes[first..])?;
            if !trial.can_go_on() {
                trial.models = Vec::new();
            }
        }
        Ok(())
    }

    fn ask_scorer(
        &mut self,
        trial: &Trial,
        outcome: &mut Outcome,
        inverse_temperature: f64,
    ) -> Result<()> {
        let Some(scorer) = &mut self.scorer else { return Ok(()) };
        let params = Params { n_estimators: outcome.rounds, ..trial.params.clone() };
        let scores = trial.models.iter().zip(self.fold_scorer.folds).map(|(model, fold)| {
            let mut model = model.clone();
            model.training_mut().params = params.to_record();
            model.truncate(outcome.rounds);
            super::scoring::set_inverse_temperature(&mut model, inverse_temperature);
            scorer(model, &fold.tested)
        });
        outcome.set_scores(scores.collect::<Result<_>>()?);
        Ok(())
    }
}

fn could_win(trial: &Trial, stage: usize, best_score: f64, scoring: Option<Scoring>) -> bool {
    let (now, before) = (trial.best_within(stage), trial.best_within(stage / 2));
    // A scorer of the caller's is taken for a negated loss if it is below 0, and otherwise for a
    // score that is perfect at 1.
    let guessed = if now <= 0.0 { -now } else { (1.0 - now).abs() };
    let distance = scoring.map_or(guessed, |scoring| scoring.distance_from_perfect(now));
    let gain = now - before;
    trial.can_go_on()
        && gain > MIN_RELATIVE_GAIN * distance
        && now + EXTRAPOLATED_GAINS * gain >= best_score
}
