//! The driver's end: the ordinary fit, on rows that a Python function reaches.

use pyo3::exceptions::PyBaseException;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;
use stumpwise::backend::{Backend, Location, Reply, Step};
use stumpwise::{Error, Fit, Model, Threads, Trainer};

use super::{decode, encode};
use crate::errors::{Exception, Result, call_python};
use crate::fit::FitRequest;
use crate::model::PyModel;

/// Calls `exchange(steps, changes_state, in_round)` for the replies of all workers.
struct ClusterBackend {
    exchange: Py<PyAny>,
}

impl Backend for ClusterBackend {
    fn execute(&mut self, step: &Step) -> stumpwise::Result<Reply> {
        Ok(self.execute_batch(std::slice::from_ref(step))?.swap_remove(0))
    }

    /// It is one round trip.
    fn execute_batch(&mut self, steps: &[Step]) -> stumpwise::Result<Vec<Reply>> {
        let message = encode(&steps)?;
        let changes_state = !steps.iter().all(Step::only_reads);
        let in_round = steps.iter().any(Step::is_in_round);
        let answers: Vec<PyBackedBytes> = call_python(|py| {
            let arguments = (PyBytes::new(py, &message), changes_state, in_round);
            self.exchange.bind(py).call1(arguments)?.extract()
        })?;
        let mut workers = Vec::new();
        for bytes in &answers {
            let replies: Vec<Reply> = decode(bytes)?;
            if replies.len() != steps.len() {
                return Err(Error::Backend("a worker did not give one reply for each step".into()));
            }
            workers.push(replies.into_iter());
        }
        let merged = |_| Reply::merge_all(workers.iter_mut().filter_map(Iterator::next).map(Ok));
        steps.iter().map(merged).collect()
    }

    fn location(&self) -> Location {
        Location::Cluster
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
    request: FitRequest,
) -> Result<(PyModel, Vec<String>, Option<Py<PyBaseException>>)> {
    let mut failure = None;
    let (model, warnings) = request.run(|params, run, options| {
        let (backend, threads) = (ClusterBackend { exchange }, Threads::new(run.n_jobs));
        let known = options.warm_start.map(Model::schema);
        let mut trainer = Trainer::with_known_schema(backend, params, threads, known)?;
        trainer.fit(params, options).or_else(|error| {
            let Some(model) = trainer.take_unfinished() else { return Err(error) };
            failure = Some(error);
            Ok(Fit { model, warnings: Vec::new() })
        })
    })?;
    Ok((model, warnings, failure.map(|error| PyErr::from(Exception::from(error)).into_value(py))))
}
