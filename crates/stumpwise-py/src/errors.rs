//! The core's errors as the exceptions that Python users expect.

use pyo3::exceptions::{PyMemoryError, PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use stumpwise::Error;

/// Lets `?` take the core's errors as well as Python's.
pub type Result<T> = std::result::Result<T, Exception>;

/// An exception on its way to Python.
pub struct Exception(PyErr);

impl From<Exception> for PyErr {
    fn from(exception: Exception) -> Self {
        exception.0
    }
}

impl From<PyErr> for Exception {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<Error> for Exception {
    fn from(error: Error) -> Self {
        Self(match error {
            Error::Callback(source) => match source.downcast::<PyErr>() {
                Ok(raised) => *raised,
                Err(other) => PyRuntimeError::new_err(other.to_string()),
            },
            // Given a number, OSError picks its own subclass, such as FileNotFoundError.
            Error::Io { ref path, ref source } => match source.raw_os_error() {
                Some(code) if cfg!(unix) => PyOSError::new_err((
                    code,
                    source.kind().to_string(),
                    path.as_os_str().to_owned(),
                )),
                _ => std::io::Error::new(source.kind(), error.to_string()).into(),
            },
            Error::OutOfMemory { .. } => PyMemoryError::new_err(error.to_string()),
            Error::Backend(message) => PyRuntimeError::new_err(message),
            other => PyValueError::new_err(other.to_string()),
        })
    }
}

/// A `ValueError`.
pub fn value_error(message: impl ToString) -> Exception {
    Exception(PyValueError::new_err(message.to_string()))
}

/// Runs Python code for the core, which carries any exception back unchanged.
pub fn call_python<T>(call: impl FnOnce(Python) -> PyResult<T>) -> stumpwise::Result<T> {
    Python::attach(call).map_err(|raised| Error::Callback(Box::new(raised)))
}
