//! Lets a caller stop a long fit from inside its rounds, as Ctrl-C does in Python.
//!
//! The caller's *check* may be tied to its thread, as Python's test for signals is. So only that
//! thread runs it: in [`check_interrupt`] while it does the work itself, and while it waits for the
//! thread pool. A check that fails raises a *flag*, which [`Threads`](crate::Threads) hands on with
//! the work, and which the long loops look at on every thread.
//!
//! # Invariant
//!
//! A raised flag stays raised, so nothing goes on from the half-done work of a loop that saw it.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::{Error, Result};

/// How often the caller's check runs: too soon for a person to notice the wait, and seldom enough
/// that a check of a millisecond costs little.
pub(crate) const CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// Whether the work is to stop. Work that nothing can interrupt has `None`.
pub(crate) type Flag = Option<Arc<AtomicBool>>;

/// What a thread knows of the work that it is doing.
#[derive(Default)]
struct InterruptScope {
    flag: Flag,
    /// Only the thread that called [`interruptible`] has this.
    watcher: Option<Watcher>,
}

struct Watcher {
    check: Box<dyn FnMut() -> Result<()>>,
    next_check: Instant,
    /// The error with which the check failed.
    error: Option<Error>,
}

thread_local!(static SCOPE: RefCell<InterruptScope> = RefCell::default());

/// Gives a thread its earlier scope back, after a panic too.
struct ScopeGuard(InterruptScope);

impl ScopeGuard {
    fn enter(scope: InterruptScope) -> Self {
        Self(SCOPE.replace(scope))
    }
}

impl Drop for ScopeGuard {
    fn drop(&mut self) {
        SCOPE.set(std::mem::take(&mut self.0));
    }
}

/// Runs `work`, and while that bins rows or fits trees calls `check` on this thread about twenty
/// times a second. If a check fails, the work stops within moments and this returns its error.
///
/// ```
/// # use std::time::{Duration, Instant};
/// # use stumpwise_model::{Error, interruptible};
/// # let fit = || Ok(());
/// let deadline = Instant::now() + Duration::from_secs(60);
/// let in_time = move || if Instant::now() < deadline { Ok(()) } else { Err(Error::Interrupted) };
/// let model = interruptible(in_time, fit)?;
/// # Ok::<(), Error>(())
/// ```
pub fn interruptible<T>(
    check: impl FnMut() -> Result<()> + 'static,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let next_check = Instant::now() + CHECK_INTERVAL;
    let watcher = Some(Watcher { check: Box::new(check), next_check, error: None });
    let _guard = ScopeGuard::enter(InterruptScope { flag: Some(Arc::default()), watcher });
    let result = work();
    match SCOPE.take().watcher.and_then(|watcher| watcher.error) {
        Some(error) => Err(error),
        None => result,
    }
}

/// Fails with [`Error::Interrupted`] if the work that this thread is doing is to stop. It takes
/// some tens of nanoseconds.
pub fn check_interrupt() -> Result<()> {
    run_check_if_due();
    let is_raised = |flag: &Arc<AtomicBool>| flag.load(Relaxed);
    match SCOPE.with_borrow(|scope| scope.flag.as_ref().is_some_and(is_raised)) {
        true => Err(Error::Interrupted),
        false => Ok(()),
    }
}

/// Runs the caller's check, if this is the caller's thread and the time has come.
pub(crate) fn run_check_if_due() {
    let is_due =
        |watcher: &mut Watcher| watcher.error.is_none() && Instant::now() >= watcher.next_check;
    // The watcher is taken out meanwhile, since a check may itself call this library.
    let Some(mut watcher) = SCOPE.with_borrow_mut(|scope| scope.watcher.take_if(is_due)) else {
        return;
    };
    watcher.error = (watcher.check)().err();
    watcher.next_check = Instant::now() + CHECK_INTERVAL;
    SCOPE.with_borrow_mut(|scope| {
        if let (Some(flag), Some(_)) = (&scope.flag, &watcher.error) {
            flag.store(true, Relaxed);
        }
        scope.watcher = Some(watcher);
    });
}

/// Whether this thread has a check to run, and so must not sleep for long.
#[cfg(feature = "threads")]
pub(crate) fn has_check() -> bool {
    SCOPE.with_borrow(|scope| scope.watcher.is_some())
}

/// The flag of the work that this thread is doing, to hand on with a part of it.
#[cfg(feature = "threads")]
pub(crate) fn current_flag() -> Flag {
    SCOPE.with_borrow(|scope| scope.flag.clone())
}

/// Does a part of another thread's work, under that work's flag.
#[cfg(feature = "threads")]
pub(crate) fn with_flag<R>(flag: Flag, work: impl FnOnce() -> R) -> R {
    let _guard = ScopeGuard::enter(InterruptScope { flag, watcher: None });
    work()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Threads;

    /// Ends without an error only if no interrupt comes for far longer than any should take.
    fn wait_for_interrupt() -> Result<()> {
        for _ in 0..10_000 {
            check_interrupt()?;
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    #[test]
    fn a_failed_check_runs_on_the_callers_thread_and_stops_every_other() {
        let caller = std::thread::current().id();
        for threads in [1, 3].map(Threads::exactly) {
            let check =
                move || Err(Error::Data((std::thread::current().id() == caller).to_string()));
            let result = interruptible(check, || {
                let nested = |_| threads.map(0..3, |_| wait_for_interrupt().is_err());
                assert_eq!(threads.enter(|| threads.map(0..3, nested)).concat(), [true; 9]);
                Ok(())
            });
            assert_eq!(result.unwrap_err().to_string(), "true");
            // The flag ends with its work, on this thread and in the pool.
            assert!(threads.map(0..9, |_| check_interrupt()).iter().all(Result::is_ok));
        }
    }

    #[test]
    fn a_panic_in_the_pool_reaches_a_caller_that_is_checking() {
        let work = || Threads::exactly(2).enter(|| -> Result<()> { panic!("planted") });
        let panic = std::panic::catch_unwind(|| interruptible(|| Ok(()), work)).unwrap_err();
        assert_eq!(panic.downcast_ref(), Some(&"planted"));
    }
}
