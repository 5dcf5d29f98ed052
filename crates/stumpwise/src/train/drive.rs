//! Runs fits in short spells, and reports to the observer in between.
//!
//! A spell runs inside the thread pool, where sharing work out is cheap. The observer is called
//! outside it, since Python notices Ctrl-C only on the thread that called us.

use std::time::{Duration, Instant};

use super::{Observer, Progress};
use crate::boost::Booster;
use crate::{Result, Threads};

const SPELL: Duration = Duration::from_millis(50);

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
            let (threads, end) = (self.threads, Instant::now() + SPELL);
            let spell = |booster: &mut Booster| {
                while booster.stopped.is_none() {
                    booster.step()?;
                    if Instant::now() >= end {
                        break;
                    }
                }
                Ok(())
            };
            threads
                .enter(|| threads.map(&mut *boosters, spell))
                .into_iter()
                .collect::<Result<()>>()?;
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
