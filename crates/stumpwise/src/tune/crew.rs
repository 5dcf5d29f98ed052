//! Runs fits side by side, while the caller's thread keeps the observer informed.

use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use super::{Observer, Outcome, Progress};
use crate::rows::{Rows, forks};
use crate::train::{self, Trainer};
use crate::{FitOptions, Model, Params, Result};

const BETWEEN_REPORTS: Duration = Duration::from_millis(50);

/// Each fit keeps a few numbers for every row and class. Fits run side by side only while they
/// have no more of those than this, and otherwise share the threads within one fit.
const MOST_ROWS_BY_CLASSES: u64 = 1 << 25;

/// What work in the background shares with the caller's thread.
#[derive(Default)]
pub struct Signals {
    rounds: AtomicUsize,
    is_abandoned: AtomicBool,
}

impl Signals {
    pub fn is_abandoned(&self) -> bool {
        self.is_abandoned.load(Relaxed)
    }
}

pub struct Watch<'a> {
    observer: Option<&'a mut Observer<'a>>,
    rounds: usize,
}

impl<'a> Watch<'a> {
    pub fn new(observer: Option<&'a mut Observer<'a>>) -> Self {
        Self { observer, rounds: 0 }
    }

    pub fn report(&mut self, new_outcomes: &[Outcome]) -> Result<()> {
        self.send(Progress { new_outcomes, rounds: self.rounds, is_refitting: false })
    }

    pub fn report_refit(&mut self, new_rounds: usize) -> Result<()> {
        self.rounds += new_rounds;
        self.send(Progress { new_outcomes: &[], rounds: self.rounds, is_refitting: true })
    }

    fn send(&mut self, progress: Progress) -> Result<()> {
        self.observer.as_mut().map_or(Ok(()), |observer| observer(progress))
    }

    /// Runs `work` on another thread, since Python notices Ctrl-C only on this one.
    pub fn during<T: Send>(&mut self, work: impl FnOnce(&Signals) -> T + Send) -> Result<T> {
        let (signals, (alive, ended)) = (&Signals::default(), mpsc::channel::<()>());
        std::thread::scope(|scope| {
            let worker = scope.spawn(move || {
                let _alive = alive;
                work(signals)
            });
            while ended.recv_timeout(BETWEEN_REPORTS) == Err(RecvTimeoutError::Timeout) {
                self.rounds += signals.rounds.swap(0, Relaxed);
                self.report(&[]).inspect_err(|_| signals.is_abandoned.store(true, Relaxed))?;
            }
            self.rounds += signals.rounds.load(Relaxed);
            Ok(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    }
}

/// One fit to one fold.
pub struct Errand<'a> {
    pub params: Params,
    pub held_out: &'a [u32],
    /// The model to add rounds to, if any, and afterwards the new one.
    pub model: &'a mut Option<Model>,
}

type Queue<'a> = Mutex<std::vec::IntoIter<Errand<'a>>>;

pub fn fit_all<R: Rows>(
    trainer: &mut Trainer<R>,
    errands: Vec<Errand>,
    signals: &Signals,
) -> Result<()> {
    let (threads, prepared) = (trainer.threads, trainer.prepared.clone());
    let size = prepared.rows * prepared.schema.labels().len().max(2) as u64;
    let count = threads.count().min(errands.len()).min((MOST_ROWS_BY_CLASSES / size) as usize);
    let queue = Mutex::new(errands.into_iter());
    let Some((forks, each)) = (count > 1).then(|| forks(&trainer.rows, count, threads)).flatten()
    else {
        return work_through(&queue, trainer, signals);
    };
    let work = |rows| {
        let prepared = prepared.clone();
        let mut trainer = Trainer { rows, prepared, threads: each, unfinished: None };
        work_through(&queue, &mut trainer, signals)
    };
    threads.map(forks, work).into_iter().collect()
}

fn work_through<R: Rows>(queue: &Queue, trainer: &mut Trainer<R>, signals: &Signals) -> Result<()> {
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    while let Some(Errand { params, held_out, model }) = next().filter(|_| !signals.is_abandoned())
    {
        let earlier = model.take();
        let mut counted = earlier.as_ref().map_or(0, |model| model.trees.len());
        let mut observer = |progress: train::Progress| {
            signals.rounds.fetch_add(progress.done.saturating_sub(counted), Relaxed);
            counted = counted.max(progress.done);
            Ok(if signals.is_abandoned() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            })
        };
        let options = FitOptions {
            held_out,
            warm_start: earlier.as_ref(),
            observer: Some(&mut observer),
            ..FitOptions::default()
        };
        let fit = trainer.fit(&params, options);
        *model = Some(fit.inspect_err(|_| signals.is_abandoned.store(true, Relaxed))?.model);
    }
    Ok(())
}
