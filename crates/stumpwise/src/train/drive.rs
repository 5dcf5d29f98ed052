//! Runs fits in short spells, and reports to the observer in between.
//!
//! A spell runs inside the thread pool, where sharing work out is cheap. The observer is called
//! outside it, since Python notices Ctrl-C only on the thread that called us.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::{Observer, Progress};
use crate::boost::Booster;
use crate::{Result, Threads};

const SPELL: Duration = Duration::from_millis(50);

/// Where fits outnumber threads they take turns of this length, so that all end together.
const TURN: Duration = Duration::from_micros(400);

pub struct Driver<'a> {
    pub observer: Option<&'a mut dyn Observer>,
    /// The threads on which the loop itself may run.
    pub threads: Threads,
    /// The rounds of the model that were reported, and the most there may be.
    pub done: usize,
    pub total: usize,
    /// Whether the observer has asked to stop.
    pub was_stopped: bool,
}

impl Driver<'_> {
    /// Runs these fits side by side until all have ended or the observer says stop.
    pub fn run(&mut self, boosters: &mut [Booster]) -> Result<()> {
        // Twins of a model that ended early would have too many rounds, and are not used.
        let ended_early = |first: &Booster| {
            !first.setup.job.is_twin
                && first.stopped.is_some()
                && first.model.trees.len() < first.setup.job.params.n_estimators
        };
        while !self.was_stopped
            && !ended_early(&boosters[0])
            && boosters.iter().any(|booster| booster.stopped.is_none())
        {
            let threads = match boosters {
                [alone] if alone.setup.job.threads == Threads::ONE => Threads::ONE,
                _ => self.threads,
            };
            threads.enter(|| spell(boosters, threads))?;
            let new_rounds = if boosters[0].setup.job.is_twin {
                &[]
            } else {
                &boosters[0].model.trees[self.done..]
            };
            self.done += new_rounds.len();

            if let Some(observer) = &mut self.observer {
                self.was_stopped = observer
                    .observe(Progress { new_rounds, done: self.done, total: self.total })?
                    .is_break();
            }
        }
        Ok(())
    }
}

fn spell(boosters: &mut [Booster], threads: Threads) -> Result<()> {
    let (end, workers) = (Instant::now() + SPELL, threads.count().min(boosters.len()));
    let queue = Mutex::new(boosters.iter_mut().collect::<VecDeque<_>>());
    let waiting = || queue.lock().unwrap_or_else(PoisonError::into_inner);
    let work = |_| {
        let mut next = waiting().pop_front();
        while let Some(booster) = next {
            let (mut now, begun) = (Instant::now(), Instant::now());
            while booster.stopped.is_none() && now - begun < TURN {
                booster.step()?;
                now = Instant::now();
            }
            let mut waiting = waiting();
            waiting.extend((booster.stopped.is_none() && now < end).then_some(booster));
            next = waiting.pop_front();
        }
        Ok(())
    };
    threads.map(0..workers, work).into_iter().collect()
}
