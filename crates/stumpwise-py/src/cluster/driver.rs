//! The driver's end: the ordinary fit, on rows that a Python function reaches.

use pyo3::exceptions::PyBaseException;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;
use stumpwise::rows::{Reply, Rows, Step};
use stumpwise::{Fit, Threads, Trainer};

use super::{decode, encode};
use crate::errors::{Exception, Result, call_python};
use crate::fit::Request;
use crate::model::PyModel;

/// Calls `exchange(step, changes_state, in_round)` for the replies of all shards.
struct RemoteRows(Py<PyAny>);

impl Rows for RemoteRows {
    fn execute(&mut self, step: &Step) -> stumpwise::Result<Reply> {
        use Step::*;
        let in_round = !matches!(
            step,
            Describe { .. } | Adopt { .. } | Fetch { .. } | Bin(_) | Arrange(_) | Start(_)
        );
        let message = encode(step)?;
        let replies: Vec<PyBackedBytes> = call_python(|py| {
            let arguments = (PyBytes::new(py, &message), !step.only_reads(), in_round);
            self.0.bind(py).call1(arguments)?.extract()
        })?;
        let mut reply = Reply::merge_all(replies.iter().map(|bytes| decode(bytes)))?;
        if let Some(summary) = &mut reply.summary {
            summary.is_remote = true;
        }
        Ok(reply)
    }

    fn needs_callers_thread(&self) -> bool {
        true
    }
}

/// Fits a model. If that fails after some rounds, it gives those, and the exception to raise.
#[pyfunction]
pub fn fit_on_cluster(
    py: Python,
    exchange: Py<PyAny>,
    request: Request,
) -> Result<(PyModel, Vec<String>, Option<Py<PyBaseException>>)> {
    let mut failure = None;
    let (model, warnings) = request.run(|params, run, options| {
        let mut trainer = Trainer::new(RemoteRows(exchange), params, Threads::new(run.n_jobs))?;
        trainer.fit(params, options).or_else(|error| {
            let Some(model) = trainer.take_unfinished() else { return Err(error) };
            failure = Some(error);
            Ok(Fit { model, warnings: Vec::new() })
        })
    })?;
    Ok((model, warnings, failure.map(|error| PyErr::from(Exception::from(error)).into_value(py))))
}
