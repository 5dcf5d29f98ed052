//! Python callables as the core's hooks. Each attaches to Python only while it is called.

use std::ops::ControlFlow;

use numpy::ndarray::{ArrayView2, ArrayViewMut2};
use numpy::{PyReadonlyArray2, ToPyArray};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use stumpwise::{CustomLoss, Learner, Observer, Predictions, Progress, Result, TrainingSample};

use crate::errors::call_python;
use crate::predict::predictions_of;

/// Raises what Ctrl-C asked for, and calls `on_progress(done, total, [(error, vote), ...])`.
pub struct PyObserver(pub Option<Py<PyAny>>);

impl Observer for PyObserver {
    fn observe(&mut self, progress: Progress) -> Result<ControlFlow<()>> {
        call_python(|py| {
            py.check_signals()?;
            if let Some(on_progress) = &self.0 {
                let rounds = progress.new_rounds.iter().map(|tree| (tree.error, tree.vote));
                on_progress.call1(py, (progress.done, progress.total, Vec::from_iter(rounds)))?;
            }
            Ok(ControlFlow::Continue(()))
        })
    }
}

/// Calls `loss(targets, scores)` for two float64 matrices in the shape of the scores.
pub struct PyLoss(pub Py<PyAny>);

impl CustomLoss for PyLoss {
    fn derivatives(
        &mut self,
        targets: &[f64],
        scores: ArrayView2<f64>,
        mut gradients: ArrayViewMut2<f64>,
        mut hessians: ArrayViewMut2<f64>,
    ) -> Result<()> {
        call_python(|py| {
            let reply = self.0.bind(py).call1((targets.to_pyarray(py), scores.to_pyarray(py)))?;
            let (first, second): (PyReadonlyArray2<f64>, PyReadonlyArray2<f64>) =
                reply.extract()?;
            let (first, second) = (first.as_array(), second.as_array());
            if first.dim() != scores.dim() || second.dim() != scores.dim() {
                return Err(PyValueError::new_err(
                    "loss must return a gradient and a Hessian in the shape of the scores",
                ));
            }
            gradients.assign(&first);
            hessians.assign(&second);
            Ok(())
        })
    }
}

/// A `stumpwise._learner.LearnerFitter`.
#[derive(FromPyObject)]
pub struct PyLearner {
    takes_weights: bool,
    fit_round: Py<PyAny>,
    predict_round: Py<PyAny>,
}

impl Learner for PyLearner {
    fn takes_weights(&self) -> bool {
        self.takes_weights
    }

    fn fit(&mut self, sample: TrainingSample) -> Result<Predictions> {
        call_python(|py| {
            let weights = sample.weights.map(|weights| weights.to_pyarray(py));
            let arguments = (sample.rows.to_pyarray(py), weights, sample.seed, sample.round);
            predictions_of(&self.fit_round.bind(py).call1(arguments)?)
        })
    }

    fn recall(&mut self, round: usize) -> Result<Predictions> {
        call_python(|py| predictions_of(&self.predict_round.bind(py).call1((round,))?))
    }
}
