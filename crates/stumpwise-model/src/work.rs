//! Long calls on a fitted model, which the caller can interrupt.
//!
//! The caller's check, such as Python's for Ctrl-C, must run on the caller's thread. So the work
//! is handed to the pool in batches, whose size adapts until each takes about [`BATCH_TIME`].

use std::time::{Duration, Instant};

use crate::{Result, Threads};

/// How long threads go on before the caller is asked again: too short for a person to notice.
const BATCH_TIME: Duration = Duration::from_millis(100);
/// The items for each thread in the first batch, before anything is known of their cost.
const FIRST_ITEMS_PER_THREAD: usize = 2;
/// The most by which a batch may outgrow the last, whose time may have been too short to measure.
const MAX_GROWTH: f64 = 1e3;
const MAX_ITEMS_PER_THREAD: usize = 1 << 20;
/// Shorter work stays on one thread, since these calls find the others asleep.
/// `benchmarks/calls.py predict` times calls on both sides of it.
const MIN_NANOSECONDS_TO_SHARE: usize = 100_000;

/// The threads of a call, and a way to stop it. Methods that take it also take plain [`Threads`].
#[derive(Clone, Copy)]
pub struct Work<'a> {
    pub(crate) threads: Threads,
    check: Option<&'a (dyn Fn() -> Result<()> + Sync)>,
}

impl From<Threads> for Work<'_> {
    fn from(threads: Threads) -> Self {
        Self { threads, check: None }
    }
}

impl<'a> Work<'a> {
    /// Work that calls `check` on the caller's thread, about ten times a second or more, and ends
    /// with its first error.
    pub fn checked(threads: Threads, check: &'a (dyn Fn() -> Result<()> + Sync)) -> Self {
        Self { threads, check: Some(check) }
    }

    /// The threads that it may use.
    pub fn threads(self) -> Threads {
        self.threads
    }

    /// Asks the caller whether to go on.
    pub fn check(self) -> Result<()> {
        self.check.map_or(Ok(()), |check| check())
    }

    /// The same, but on one thread if work of about `nanoseconds` is not worth waking others for.
    pub fn for_work(self, nanoseconds: usize) -> Self {
        Self {
            threads: if nanoseconds < MIN_NANOSECONDS_TO_SHARE {
                Threads::ONE
            } else {
                self.threads
            },
            ..self
        }
    }

    /// As [`Threads::map`], in batches with a check before each.
    pub fn map<T: Send, R: Send>(
        self,
        items: impl IntoIterator<Item = T>,
        work: impl Fn(T) -> R + Send + Sync,
    ) -> Result<Vec<R>> {
        if self.check.is_none() {
            return Ok(self.threads.map(items, work));
        }
        let (mut items, mut results) = (items.into_iter().peekable(), Vec::new());
        let mut per_thread = FIRST_ITEMS_PER_THREAD;
        while items.peek().is_some() {
            self.check()?;
            let start = Instant::now();
            let batch = items.by_ref().take(per_thread * self.threads.count());
            results.extend(self.threads.map(batch, &work));
            let growth = BATCH_TIME.div_duration_f64(start.elapsed()).min(MAX_GROWTH);
            per_thread = ((per_thread as f64 * growth) as usize).clamp(1, MAX_ITEMS_PER_THREAD);
        }
        Ok(results)
    }
}
