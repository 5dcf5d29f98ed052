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

/// Calls `exchange(steps, changes_state, in_round)` for the replies of all shards.
struct RemoteRows {
    exchange: Py<PyAny>,
    /// Whether the last step was a reweighting, and the sum that followed the one before. The
    /// same sum mostly follows the next, and so travels with it.
    has_reweighted: bool,
    usual_sum: Option<Step>,
    /// That sum, encoded, and its reply.
    ahead: Option<(Vec<u8>, Reply)>,
}

impl RemoteRows {
    fn new(exchange: Py<PyAny>) -> Self {
        Self { exchange, has_reweighted: false, usual_sum: None, ahead: None }
    }

    /// The replies to these steps, from one round trip.
    fn send(&self, steps: &[&Step]) -> stumpwise::Result<Vec<Reply>> {
        use Step::*;
        let in_round = !matches!(
            steps[0],
            Describe { .. } | Adopt { .. } | Fetch { .. } | Bin(_) | Arrange(_) | Start(_)
        );
        let message = encode(&steps)?;
        let answers: Vec<PyBackedBytes> = call_python(|py| {
            let arguments = (PyBytes::new(py, &message), !steps[0].only_reads(), in_round);
            self.exchange.bind(py).call1(arguments)?.extract()
        })?;
        let of_shard = |bytes: &PyBackedBytes| decode::<Vec<Reply>>(bytes).map(Vec::into_iter);
        let mut shards = answers.iter().map(of_shard).collect::<stumpwise::Result<Vec<_>>>()?;
        steps
            .iter()
            .map(|_| Reply::merge_all(shards.iter_mut().filter_map(Iterator::next).map(Ok)))
            .collect()
    }
}

impl Rows for RemoteRows {
    fn execute(&mut self, step: &Step) -> stumpwise::Result<Reply> {
        let is_reweighting = matches!(step, Step::Reweight { .. });
        if std::mem::replace(&mut self.has_reweighted, is_reweighting)
            || matches!(step, Step::Start(_))
        {
            self.usual_sum = matches!(step, Step::Sum { .. }).then(|| step.clone());
        }
        if let Some((asked, reply)) = self.ahead.take()
            && asked == encode(step)?
        {
            return Ok(reply);
        }
        let next = self.usual_sum.as_ref().filter(|_| is_reweighting);
        let mut replies =
            self.send(&[Some(step), next].into_iter().flatten().collect::<Vec<_>>())?;
        self.ahead = next.map(encode).transpose()?.and_then(|asked| Some((asked, replies.pop()?)));
        let mut reply = replies.swap_remove(0);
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
        let mut trainer =
            Trainer::new(RemoteRows::new(exchange), params, Threads::new(run.n_jobs))?;
        trainer.fit(params, options).or_else(|error| {
            let Some(model) = trainer.take_unfinished() else { return Err(error) };
            failure = Some(error);
            Ok(Fit { model, warnings: Vec::new() })
        })
    })?;
    Ok((model, warnings, failure.map(|error| PyErr::from(Exception::from(error)).into_value(py))))
}
