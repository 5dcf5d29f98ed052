//! Runs fits in short time slices, and reports to the observer in between.
//!
//! A time slice runs inside the thread pool, where sharing work out is cheap. The observer is
//! called outside it, since Python notices Ctrl-C only on the thread that called us.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use stumpwise_model::{Model, Result, Threads};

use super::booster::{Booster, FinishedFit};
use super::{FitSpec, Hooks, Observer, Progress};
use crate::backend::{Backend, Forks};

/// Short enough for progress and Ctrl-C to feel prompt, and long enough for a report to cost
/// nothing.
const TIME_SLICE: Duration = Duration::from_millis(50);

/// Where fits outnumber threads they take turns of this length, so that all end together. The
/// small tables of `python -m benchmarks.grid` set it.
const TURN: Duration = Duration::from_micros(400);

pub struct Runner<'a> {
    observer: Option<&'a mut dyn Observer>,
    /// The threads on which the boosting loop itself may run.
    threads: Threads,
    /// The rounds of the model that were reported, and the most there may be.
    reported_rounds: usize,
    total_rounds: usize,
    /// Whether the observer has asked to stop.
    pub was_stopped: bool,
    /// If the model's own fit has failed, the rounds that it had finished.
    pub unfinished: Option<Model>,
}

impl<'a> Runner<'a> {
    pub fn new(
        observer: Option<&'a mut dyn Observer>,
        threads: Threads,
        total_rounds: usize,
    ) -> Self {
        Self {
            observer,
            threads,
            reported_rounds: 0,
            total_rounds,
            was_stopped: false,
            unfinished: None,
        }
    }

    /// Runs one fit to its end.
    pub fn fit(
        &mut self,
        backend: &mut dyn Backend,
        spec: FitSpec,
        mut hooks: Hooks,
    ) -> Result<FinishedFit> {
        let booster = Booster::new(backend, spec, hooks.reborrow())?;
        Ok(self.run(vec![booster])?.swap_remove(0))
    }

    /// Runs fits at the same time, each on a fork of the back end. Only the first may be the
    /// model's own. It gives `None` for a single fit, or if the back end cannot be forked.
    pub fn fit_side_by_side(
        &mut self,
        backend: &dyn Backend,
        specs: &[FitSpec],
    ) -> Result<Option<Vec<FinishedFit>>> {
        let [first, _, ..] = specs else { return Ok(None) };
        let Some(Forks { mut backends, threads }) = Forks::new(backend, specs.len(), first.threads)
        else {
            return Ok(None);
        };
        // A thread whose own fit has ended can still take subtrees of the others.
        let threads = if first.shares_subtrees() { first.threads } else { threads };
        let boosters = backends.iter_mut().zip(specs).map(|(backend, &spec)| {
            Booster::new(&mut **backend, FitSpec { threads, ..spec }, Hooks::default())
        });
        self.run(boosters.collect::<Result<_>>()?).map(Some)
    }

    fn run(&mut self, mut boosters: Vec<Booster>) -> Result<Vec<FinishedFit>> {
        let outcome = self.run_to_end(&mut boosters);
        let has_own_model = !boosters[0].context.spec.is_calibration_fold;
        let mut fits = boosters.into_iter().map(Booster::finish);
        if outcome.is_err() && has_own_model {
            self.unfinished = fits.next().map(|fit| fit.model);
        }
        outcome.map(|()| fits.collect())
    }

    fn run_to_end(&mut self, boosters: &mut [Booster]) -> Result<()> {
        while !self.was_stopped && is_worth_running(boosters) {
            let threads = match boosters {
                [alone] if alone.context.spec.threads == Threads::ONE => Threads::ONE,
                _ => self.threads,
            };
            threads.enter(|| run_time_slice(boosters, threads))?;
            self.report(&boosters[0])?;
        }
        Ok(())
    }

    fn report(&mut self, booster: &Booster) -> Result<()> {
        let trees_per_round = booster.context.trees_per_round;
        let new_rounds = match booster.context.spec.is_calibration_fold {
            true => &[],
            false => &booster.model.trees()[self.reported_rounds * trees_per_round..],
        };
        self.reported_rounds += new_rounds.len() / trees_per_round;
        if let Some(observer) = &mut self.observer {
            let progress = Progress {
                new_rounds,
                trees_per_round,
                training_loss: &booster.model.training().training_loss,
                done: self.reported_rounds,
                total: self.total_rounds,
            };
            self.was_stopped = observer.observe(progress)?.is_break();
        }
        Ok(())
    }
}

/// The calibration folds of a model that has ended early would have too many rounds to be used, so
/// they end with it.
fn is_worth_running(boosters: &[Booster]) -> bool {
    let (first, spec) = (&boosters[0], boosters[0].context.spec);
    let model_ended_early = !spec.is_calibration_fold
        && first.stop_reason.is_some()
        && first.model.round_count() < spec.params.n_estimators;
    !model_ended_early && boosters.iter().any(|booster| booster.stop_reason.is_none())
}

fn run_time_slice(boosters: &mut [Booster], threads: Threads) -> Result<()> {
    let (end, workers) = (Instant::now() + TIME_SLICE, threads.count().min(boosters.len()));
    let queue = Mutex::new(boosters.iter_mut().collect::<VecDeque<_>>());
    let waiting = || queue.lock().unwrap_or_else(PoisonError::into_inner);
    let take_turns = |_| {
        let mut next = waiting().pop_front();
        while let Some(booster) = next {
            let turn_began = Instant::now();
            let mut now = turn_began;
            while booster.stop_reason.is_none() && now - turn_began < TURN {
                booster.run_round()?;
                now = Instant::now();
            }
            let mut waiting = waiting();
            if booster.stop_reason.is_none() && now < end {
                waiting.push_back(booster);
            }
            next = waiting.pop_front();
        }
        Ok(())
    };
    threads.map(0..workers, take_turns).into_iter().collect()
}
