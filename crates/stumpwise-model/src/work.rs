//! Long calls on a fitted model, which the caller can interrupt.

use std::time::{Duration, Instant};

use crate::{Result, Threads};

/// How long threads go on before the caller is asked again.
const WAVE: Duration = Duration::from_millis(100);
/// Unlike the steps of a fit, these calls find the other threads asleep.
const WORTH_WAKING: usize = 100_000;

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
            threads: if nanoseconds < WORTH_WAKING { Threads::ONE } else { self.threads },
            ..self
        }
    }

    /// As [`Threads::map`], in waves with a check before each.
    pub fn map<T: Send, R: Send>(
        self,
        items: impl IntoIterator<Item = T>,
        work: impl Fn(T) -> R + Send + Sync,
    ) -> Result<Vec<R>> {
        if self.check.is_none() {
            return Ok(self.threads.map(items, work));
        }
        let (mut items, mut results, mut each) = (items.into_iter().peekable(), Vec::new(), 2);
        while items.peek().is_some() {
            self.check()?;
            let (wave, start) = (items.by_ref().take(each * self.threads.count()), Instant::now());
            results.extend(self.threads.map(wave, &work));
            let growth = WAVE.div_duration_f64(start.elapsed()).min(1e3);
            each = ((each as f64 * growth) as usize).clamp(1, 1 << 20);
        }
        Ok(results)
    }
}
