//! Long calls that let other threads run, and that Ctrl-C stops.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use stumpwise::{Threads, Work};

use crate::errors::{Result, call_python};

/// Attaching can take milliseconds while another thread runs Python.
const BETWEEN_CHECKS: Duration = Duration::from_millis(50);

/// Runs a fit or a search detached from Python. It ends early if a signal's handler raises an
/// exception.
pub fn train_interruptibly<T: Send>(
    py: Python,
    train: impl Send + FnOnce() -> stumpwise::Result<T>,
) -> Result<T> {
    let check = || call_python(|py| py.check_signals());
    Ok(py.detach(|| stumpwise::interruptible(check, train))?)
}

/// Runs `call` detached from Python. It ends early if a signal's handler raises an exception.
pub fn interruptibly<T: Send>(
    py: Python,
    n_jobs: Option<i64>,
    call: impl Send + FnOnce(Work) -> stumpwise::Result<T>,
) -> Result<T> {
    let checked = Mutex::new(Instant::now());
    let check = || {
        let mut checked = checked.lock().unwrap_or_else(PoisonError::into_inner);
        if checked.elapsed() >= BETWEEN_CHECKS {
            call_python(|py| py.check_signals())?;
            *checked = Instant::now();
        }
        Ok(())
    };
    Ok(py.detach(|| call(Work::checked(Threads::new(n_jobs), &check)))?)
}
