//! Runs fits side by side, while the caller's thread keeps the observer informed.

use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use stumpwise_model::StopReason::Interrupted;
use stumpwise_model::{Error, Result, interruptible};

use super::{Outcome, SearchObserver, SearchProgress};
use crate::backend::{Backend, Forks};
use crate::boost::Progress;
use crate::params::Params;
use crate::train::{Fit, FitOptions, Trainer};

/// Short enough for progress and Ctrl-C to feel prompt.
const REPORT_INTERVAL: Duration = Duration::from_millis(50);

/// Each fit keeps a few numbers for every row and class. Fits run side by side only while they
/// have no more of those than this, and otherwise share the threads within one fit.
const MAX_ROWS_TIMES_CLASSES: u64 = 1 << 25;

/// What work in the background shares with the caller's thread.
#[derive(Default)]
pub struct SharedProgress {
    rounds: AtomicUsize,
    is_abandoned: AtomicBool,
    deadline: Option<Instant>,
}

impl SharedProgress {
    pub fn is_abandoned(&self) -> bool {
        self.is_abandoned.load(Relaxed)
    }
}

fn has_passed(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| Instant::now() >= deadline)
}

/// Tells the caller's observer how the search goes.
pub struct ProgressReporter<'a> {
    observer: Option<&'a mut SearchObserver<'a>>,
    rounds: usize,
    deadline: Option<Instant>,
    pub is_refitting: bool,
}

impl<'a> ProgressReporter<'a> {
    pub fn new(observer: Option<&'a mut SearchObserver<'a>>, deadline: Option<Instant>) -> Self {
        Self { observer, rounds: 0, deadline, is_refitting: false }
    }

    pub fn report(&mut self, new_outcomes: &[Outcome]) -> Result<()> {
        let progress =
            SearchProgress { new_outcomes, rounds: self.rounds, is_refitting: self.is_refitting };
        self.observer.as_mut().map_or(Ok(()), |observer| observer(progress))
    }

    /// Runs `work` on another thread, since Python notices Ctrl-C only on this one.
    pub fn during<T: Send>(&mut self, work: impl FnOnce(&SharedProgress) -> T + Send) -> Result<T> {
        let shared = &SharedProgress { deadline: self.deadline, ..SharedProgress::default() };
        // This stops the fits in the middle of their rounds, once the observer has failed.
        let observer_failed = Arc::new(AtomicBool::new(false));
        let has_failed = observer_failed.clone();
        let check = move || if has_failed.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) };
        // Nothing is ever sent. The channel closes when the worker ends, even by a panic.
        let (alive, ended) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            let worker = scope.spawn(move || {
                let _alive = alive;
                interruptible(check, || Ok(work(shared)))
            });
            while ended.recv_timeout(REPORT_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                self.rounds += shared.rounds.swap(0, Relaxed);
                self.report(&[]).inspect_err(|_| {
                    shared.is_abandoned.store(true, Relaxed);
                    observer_failed.store(true, Relaxed);
                })?;
            }
            self.rounds += shared.rounds.load(Relaxed);
            worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

/// One fit, to a fold or to all rows.
pub struct FitJob<'a> {
    pub params: Params,
    pub held_out: &'a [u32],
    pub groups: Option<&'a [u64]>,
    /// Whether it gets at least a round even after the deadline.
    pub is_needed: bool,
    /// The fit to add rounds to, if any, and afterwards the new one.
    pub fit: &'a mut Option<Fit>,
}

type Queue<'a> = Mutex<std::vec::IntoIter<FitJob<'a>>>;

/// Runs the jobs, several at a time if the back end can be forked.
pub fn fit_all<B: Backend>(
    trainer: &mut Trainer<B>,
    jobs: Vec<FitJob>,
    shared: &SharedProgress,
) -> Result<()> {
    let (threads, prepared) = (trainer.threads, trainer.prepared.clone());
    let size = prepared.rows * prepared.schema.labels().len().max(2) as u64;
    let count = threads.count().min(jobs.len()).min((MAX_ROWS_TIMES_CLASSES / size) as usize);
    let queue = Mutex::new(jobs.into_iter());
    let Some(Forks { backends, threads: own_threads }) =
        (count > 1).then(|| Forks::new(&trainer.backend, count, threads)).flatten()
    else {
        return work_through(&queue, trainer, shared);
    };
    let work = |backend| {
        let mut trainer = Trainer::of_prepared(backend, prepared.clone(), own_threads);
        work_through(&queue, &mut trainer, shared)
    };
    threads.map(backends, work).into_iter().collect()
}

fn work_through<B: Backend>(
    queue: &Queue,
    trainer: &mut Trainer<B>,
    shared: &SharedProgress,
) -> Result<()> {
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    while let Some(job) = next().filter(|_| !shared.is_abandoned()) {
        let FitJob { params, held_out, groups, is_needed, fit } = job;
        if has_passed(shared.deadline) && !is_needed {
            fit.iter_mut().for_each(|own| own.model.training_mut().stop_reason = Interrupted);
            continue;
        }
        let earlier = fit.take().map(|earlier| earlier.model);
        let mut counted = earlier.as_ref().map_or(0, |model| model.round_count());
        let mut observer = |progress: Progress| {
            shared.rounds.fetch_add(progress.done.saturating_sub(counted), Relaxed);
            counted = counted.max(progress.done);
            let stops = shared.is_abandoned() || (counted > 0 && has_passed(shared.deadline));
            Ok(if stops { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        };
        let options = FitOptions {
            held_out,
            groups,
            warm_start: earlier.as_ref(),
            observer: Some(&mut observer),
            ..FitOptions::default()
        };
        let outcome = trainer.fit(&params, options);
        *fit = Some(outcome.inspect_err(|_| shared.is_abandoned.store(true, Relaxed))?);
    }
    Ok(())
}
