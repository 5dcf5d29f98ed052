//! Fits and scores the trials in stages, each with twice the rounds of the one before.

use super::crew::{self, Errand, Watch};
use super::scoring::Judge;
use super::trial::{self, Trial};
use super::{Outcome, Scorer};
use crate::rows::Rows;
use crate::{Model, Params, Result, Task, Trainer};

const FIRST_ROUNDS: usize = 50;
pub const MOST_ROUNDS: usize = 1600;

/// On tables of this many rows, deep trees go on gaining a little for minutes on end.
const MANY_ROWS: u64 = 100_000;
const MOST_ROUNDS_ON_MANY_ROWS: usize = 400;

/// A trial goes on if this many times its gain from the last doubling would put it in the lead.
const HOPE: f64 = 2.0;

/// It also needs to have gained this share of what it lacked to a perfect score.
const LEAST_GAIN: f64 = 0.01;

/// Trials are taken so many at a time that each thread has about this many fits. Fewer would
/// leave threads idle, and more would keep more models in memory.
const FITS_FOR_A_THREAD: usize = 16;

pub struct Race<'r, 'a> {
    pub judge: Judge<'r>,
    pub scorer: Option<&'a mut Scorer<'a>>,
    pub watch: &'r mut Watch<'a>,
}

impl Race<'_, '_> {
    pub fn run<R: Rows>(mut self, trainer: &mut Trainer<R>, trials: &mut [Trial]) -> Result<()> {
        let width = (FITS_FOR_A_THREAD * trainer.threads.count()).div_ceil(self.judge.folds.len());
        let mut running: Vec<&mut Trial> = trials.iter_mut().collect();
        let (mut stage, mut lead) = (FIRST_ROUNDS, f64::NEG_INFINITY);
        let has_many_rows = trainer.prepared.rows >= MANY_ROWS;
        let most = if has_many_rows { MOST_ROUNDS_ON_MANY_ROWS } else { MOST_ROUNDS };
        while !running.is_empty() {
            for batch in running.chunks_mut(width) {
                self.fit(trainer, batch, stage)?;
                self.score(trainer, batch, stage)?;
            }
            lead = running.iter().map(|trial| trial.best_within(usize::MAX)).fold(lead, f64::max);
            running.retain_mut(|trial| {
                let goes_on = stage < most && could_win(trial, stage, lead);
                if !goes_on {
                    trial.models = Vec::new();
                }
                goes_on
            });
            stage *= 2;
        }
        Ok(())
    }

    fn fit<R: Rows>(
        &mut self,
        trainer: &mut Trainer<R>,
        batch: &mut [&mut Trial],
        stage: usize,
    ) -> Result<()> {
        let folds = self.judge.folds;
        let take_models = |trial: &mut &mut Trial| {
            let mut models = std::mem::take(&mut trial.models).into_iter();
            folds.iter().map(|_| models.next()).collect()
        };
        let mut models: Vec<Vec<Option<Model>>> = batch.iter_mut().map(take_models).collect();
        let mut errands = Vec::new();
        for (trial, models) in batch.iter().zip(&mut models) {
            let mut params = Params { n_estimators: trial.rounds(stage), ..trial.params.clone() };
            if trainer.schema().task() == Task::Classification {
                params = trial::uncalibrated(&params);
            }
            for (fold, model) in folds.iter().zip(models) {
                if model.as_ref().is_none_or(trial::can_go_on) {
                    errands.push(Errand {
                        params: params.clone(),
                        held_out: &fold.held_out,
                        model,
                    });
                }
            }
        }
        self.watch.during(|signals| crew::fit_all(trainer, errands, signals))??;
        for (trial, models) in batch.iter_mut().zip(models) {
            trial.models = models.into_iter().flatten().collect();
        }
        Ok(())
    }

    fn score<R: Rows>(
        &mut self,
        trainer: &Trainer<R>,
        batch: &mut [&mut Trial],
        stage: usize,
    ) -> Result<()> {
        let (judge, threads) = (self.judge, trainer.threads);
        let scored = self.watch.during(|signals| {
            threads.map(&mut *batch, |trial| judge.score(trial, trial.unscored(stage), signals))
        })?;
        for (trial, scored) in batch.iter_mut().zip(scored) {
            let first = trial.outcomes.len();
            for (mut outcome, factor) in scored? {
                self.ask_scorer(trial, &mut outcome, factor)?;
                trial.outcomes.push(outcome);
            }
            self.watch.report(&trial.outcomes[first..])?;
            if !trial.can_go_on() {
                trial.models = Vec::new();
            }
        }
        Ok(())
    }

    fn ask_scorer(&mut self, trial: &Trial, outcome: &mut Outcome, factor: f64) -> Result<()> {
        let Some(scorer) = &mut self.scorer else { return Ok(()) };
        let params = Params { n_estimators: outcome.rounds, ..trial.params.clone() };
        let scores = trial.models.iter().zip(self.judge.folds).map(|(model, fold)| {
            let mut model = Model { params: params.clone(), ..model.clone() };
            model.trees.truncate(outcome.rounds);
            super::scoring::set_factor(&mut model, factor);
            scorer(model, &fold.tested)
        });
        outcome.set_scores(scores.collect::<Result<_>>()?);
        Ok(())
    }
}

fn could_win(trial: &Trial, stage: usize, lead: f64) -> bool {
    let (now, before) = (trial.best_within(stage), trial.best_within(stage / 2));
    // Losses are negated and are perfect at 0. Other scores are perfect at 1.
    let lacking = if now <= 0.0 { -now } else { (1.0 - now).abs() };
    let gain = now - before;
    trial.can_go_on() && gain > LEAST_GAIN * lacking && now + HOPE * gain >= lead
}
