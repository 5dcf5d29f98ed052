//! Python callables as the core's hooks. Each attaches to Python only while it is called.

use std::ops::ControlFlow;

use numpy::ndarray::{Array2, ArrayView2, ArrayViewMut2};
use numpy::{PyReadonlyArray2, ToPyArray};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use stumpwise::{
    CustomLoss, InitialEstimator, Learner, Model, Monitor, Observer, Predictions, Progress, Result,
    TrainingLoss, TrainingSample, Tree,
};

use crate::errors::call_python;
use crate::model::PyModel;
use crate::predict::predictions_of;

/// Raises what Ctrl-C asked for, and calls `on_progress(done, total, rounds)`. Each new round
/// is its error, its vote, and any training loss and out-of-bag improvement.
pub struct PyObserver(pub Option<Py<PyAny>>);

impl Observer for PyObserver {
    fn observe(&mut self, progress: Progress) -> Result<ControlFlow<()>> {
        call_python(|py| {
            py.check_signals()?;
            if let Some(on_progress) = &self.0 {
                let TrainingLoss { in_bag, out_of_bag_improvement, .. } = progress.training_loss;
                let rounds = progress.numbered_rounds().map(|(number, trees): (_, &[Tree])| {
                    let [loss, improvement] =
                        [in_bag, out_of_bag_improvement].map(|all| all.get(number - 1).copied());
                    (trees[0].error, trees[0].vote, loss, improvement)
                });
                on_progress.call1(py, (progress.done, progress.total, Vec::from_iter(rounds)))?;
            }
            Ok(ControlFlow::Continue(()))
        })
    }
}

/// The rounds of a fit that is still going on. It grows round by round, since a copy of the
/// whole model in every round would take time in the square of their number.
#[pyclass(name = "ModelSoFar", module = "stumpwise._engine")]
pub struct PyModelSoFar(Model);

#[pymethods]
impl PyModelSoFar {
    fn first_rounds(&self, rounds: usize) -> crate::errors::Result<PyModel> {
        Ok(PyModel(self.0.truncated(rounds)?))
    }
}

/// Calls `after_round(index, model_so_far, validation_loss)`, and ends the fit if that is true.
pub struct PyMonitor {
    after_round: Py<PyAny>,
    label_type: Option<String>,
    so_far: Option<Py<PyModelSoFar>>,
}

impl PyMonitor {
    pub fn new(after_round: Py<PyAny>, label_type: Option<String>) -> Self {
        Self { after_round, label_type, so_far: None }
    }
}

impl Monitor for PyMonitor {
    fn after_round(&mut self, model: &Model, loss: Option<f64>) -> Result<ControlFlow<()>> {
        let index = model.round_count() - 1;
        call_python(|py| {
            if let Some(so_far) = &self.so_far {
                let so_far = &mut so_far.try_borrow_mut(py)?.0;
                let new_trees = &model.trees()[so_far.trees().len()..];
                new_trees.iter().for_each(|tree| so_far.push_tree(tree.clone()));
                so_far.training_mut().training_loss.clone_from(&model.training().training_loss);
            } else {
                let mut copy = model.clone();
                copy.describe_target(None, self.label_type.clone());
                self.so_far = Some(Py::new(py, PyModelSoFar(copy))?);
            }
            let stops =
                self.after_round.bind(py).call1((index, &self.so_far, loss))?.is_truthy()?;
            Ok(if stops { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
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

/// Calls `fit_init(rows)` for a float64 matrix of predictions.
pub struct PyInit(pub Py<PyAny>);

impl InitialEstimator for PyInit {
    fn fit(&mut self, rows: &[u32]) -> Result<Array2<f64>> {
        call_python(|py| {
            let reply = self.0.bind(py).call1((rows.to_pyarray(py),))?;
            Ok(reply.extract::<PyReadonlyArray2<f64>>()?.as_array().to_owned())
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
