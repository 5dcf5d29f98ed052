//! The one error type of the crate.

use std::path::PathBuf;

/// The result of anything in this crate that can fail.
pub type Result<T> = std::result::Result<T, Error>;

/// What went wrong, and where. Rows and columns are counted from 0.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields hold")]
pub enum Error {
    /// A parameter is out of range.
    #[error("{name} must be {expected}, but is {value}")]
    Parameter { name: &'static str, expected: String, value: String },
    /// Two settings make no sense together.
    #[error("{first} cannot be combined with {second}: {reason}")]
    Conflict { first: String, second: String, reason: String },
    /// A column cannot be used.
    #[error("column {column} {problem}")]
    Column { column: String, problem: String },
    /// A row's label or weight cannot be used.
    #[error("row {row} {problem}")]
    Row { row: usize, problem: String },
    /// The data as a whole cannot be used.
    #[error("{0}")]
    Data(String),
    /// The input is past one of the [`limits`](crate::limits).
    #[error("{found} {what} is past the limit of {limit}")]
    Limit { what: &'static str, found: u64, limit: u64 },
    /// An array is too large for the memory that this process can have.
    #[error("there is not enough memory for {what}, which would take {:.1} GB", *bytes as f64 / 1e9)]
    OutOfMemory { what: &'static str, bytes: u64 },
    /// The check that was given to [`interruptible`](crate::interruptible) has failed.
    #[error("the work was interrupted")]
    Interrupted,
    /// A model file is damaged, or is not a model.
    #[error("not a valid stumpwise model: {0}")]
    InvalidModel(String),
    /// This model or back end cannot do what was asked.
    #[error("{0}")]
    Unsupported(String),
    /// A GPU or a cluster failed.
    #[error("{0}")]
    Backend(String),
    /// A file could not be read or written.
    #[error("{}: {source}", path.display())]
    Io { path: PathBuf, source: std::io::Error },
    /// The caller's own observer, loss or learner failed.
    #[error(transparent)]
    Callback(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// An [`Error::OutOfMemory`].
    pub fn out_of_memory(what: &'static str, bytes: usize) -> Self {
        Self::OutOfMemory { what, bytes: bytes as u64 }
    }

    /// An [`Error::Conflict`] between two settings.
    pub fn conflict(first: impl ToString, second: impl ToString, reason: &str) -> Self {
        let (first, second) = (first.to_string(), second.to_string());
        Self::Conflict { first, second, reason: reason.into() }
    }
}
