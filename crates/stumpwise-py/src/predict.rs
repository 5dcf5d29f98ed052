//! A model's outputs: at once, round by round, or from a custom learner's predictions.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray2, ToPyArray};
use pyo3::prelude::*;
use stumpwise::{Features, Model, Predictions, RunningScores, Scores, SparseRows, Staged, Threads};

use crate::borrowed::{Borrowed, extend};
use crate::dataset::copy_of;
use crate::errors::{Result, value_error};
use crate::interrupt::interruptibly;
use crate::model::PyModel;
use crate::table::PyTable;

/// Scores as the `classes`, `probabilities`, `decisions`, `values` or `scores` that were asked for.
fn output_of<'py>(
    py: Python<'py>,
    model: &Model,
    scores: &Scores,
    output: &str,
) -> Result<Bound<'py, PyAny>> {
    if output != "classes" {
        model.check_memory_for_predictions(scores.values.nrows())?;
    }
    Ok(match output {
        "classes" => model.classes(scores).into_pyarray(py).into_any(),
        "probabilities" => model.probabilities(scores).into_pyarray(py).into_any(),
        "decisions" => model.decisions(scores).into_pyarray(py).into_any(),
        "values" => model.values(scores).into_pyarray(py).into_any(),
        "scores" => scores.values.to_pyarray(py).into_any(),
        _ => return Err(value_error(format!("there is no output {output:?}"))),
    })
}

/// The output of all rounds.
#[pyfunction]
pub fn predict<'py>(
    py: Python<'py>,
    model: &PyModel,
    table: &PyTable,
    output: &str,
    n_jobs: Option<i64>,
) -> Result<Bound<'py, PyAny>> {
    output_for(py, &model.0, table.table().into(), output, n_jobs)
}

/// The output for these scores of the trees, on top of an init estimator's predictions.
#[pyfunction]
pub fn output_after_init<'py>(
    model: &PyModel,
    scores: PyReadonlyArray2<'py, f64>,
    predictions: PyReadonlyArray2<f64>,
    output: &str,
) -> Result<Bound<'py, PyAny>> {
    let py = scores.py();
    let mut scores = Scores { values: scores.as_array().to_owned(), total_weight: 1.0 };
    stumpwise::add_initial_scores(&model.0, predictions.as_array(), &mut scores)?;
    output_of(py, &model.0, &scores, output)
}

/// [`predict`], from the `indptr`, `indices` and `data` of a matrix with this many columns.
#[pyfunction]
pub fn predict_sparse_rows<'py>(
    py: Python<'py>,
    model: &PyModel,
    matrix: (usize, PyReadonlyArray1<usize>, PyReadonlyArray1<u32>, Floats),
    output: &str,
    n_jobs: Option<i64>,
) -> Result<Bound<'py, PyAny>> {
    let (columns, starts, features, values) = &matrix;
    let (starts, features) = (slice_of(starts)?, slice_of(features)?);
    let matrix = match values {
        Floats::Single(values) => {
            SparseRows::from_f32(*columns, starts, features, slice_of(values)?)
        }
        Floats::Double(values) => {
            SparseRows::from_f64(*columns, starts, features, slice_of(values)?)
        }
    }?;
    output_for(py, &model.0, (&matrix).into(), output, n_jobs)
}

/// An array of float64 or float32.
#[derive(FromPyObject)]
pub enum Floats<'py> {
    Double(PyReadonlyArray1<'py, f64>),
    Single(PyReadonlyArray1<'py, f32>),
}

fn slice_of<'a, T: numpy::Element>(array: &'a PyReadonlyArray1<T>) -> PyResult<&'a [T]> {
    Ok(array.as_slice()?)
}

fn output_for<'py>(
    py: Python<'py>,
    model: &Model,
    rows: Features,
    output: &str,
    n_jobs: Option<i64>,
) -> Result<Bound<'py, PyAny>> {
    Ok(match output {
        "classes" => interruptibly(py, n_jobs, |work| model.predict_classes(rows, work))?
            .into_pyarray(py)
            .into_any(),
        "values" => interruptibly(py, n_jobs, |work| model.predict_values_with(rows, work))?
            .into_pyarray(py)
            .into_any(),
        "probabilities" => {
            interruptibly(py, n_jobs, |work| model.predict_probabilities(rows, work))?
                .into_pyarray(py)
                .into_any()
        }
        _ => {
            let scores = interruptibly(py, n_jobs, |work| model.scores(rows, work))?;
            output_of(py, model, &scores, output)?
        }
    })
}

/// An iterator over the output after each round.
#[pyclass(name = "Staged", module = "stumpwise._engine")]
pub struct PyStaged {
    model: Py<PyModel>,
    staged: Borrowed<Staged<'static>>,
    output: String,
}

#[pymethods]
impl PyStaged {
    #[new]
    fn new(
        model: Py<PyModel>,
        table: Py<PyTable>,
        output: String,
        n_jobs: Option<i64>,
    ) -> Result<Self> {
        // SAFETY: the frozen table becomes the owner.
        let rows = unsafe { extend(table.get()) }.table().view();
        let staged = model.get().0.staged(rows, Threads::new(n_jobs))?;
        Ok(Self { model, staged: Borrowed::new(staged, table), output })
    }

    fn __iter__(this: PyRef<Self>) -> PyRef<Self> {
        this
    }

    fn __next__<'py>(&mut self, py: Python<'py>) -> Result<Option<Bound<'py, PyAny>>> {
        let (model, output) = (&self.model.get().0, self.output.as_str());
        self.staged.with_mut(|staged| {
            if output == "probabilities" {
                let next = py.detach(|| {
                    let Some(scores) = staged.advance(model) else { return Ok(None) };
                    let has_room = model.check_memory_for_predictions(scores.values.nrows());
                    has_room.map(|()| Some(staged.probabilities(model)))
                })?;
                return Ok(next.map(|next| next.into_pyarray(py).into_any()));
            }
            let scores = py.detach(|| staged.advance(model));
            scores.map(|scores| output_of(py, model, scores, output)).transpose()
        })
    }
}

/// The scores so far of a model whose rounds are custom learners.
#[pyclass(name = "RunningScores", module = "stumpwise._engine")]
pub struct PyRunningScores {
    model: Py<PyModel>,
    running: RunningScores,
}

#[pymethods]
impl PyRunningScores {
    #[new]
    fn new(model: Py<PyModel>, rows: usize) -> Result<Self> {
        model.get().0.check_memory_for_rounds(rows)?;
        Ok(Self { running: RunningScores::new(&model.get().0, rows), model })
    }

    /// Adds what the learner of a round predicts.
    fn add(&mut self, round: usize, predictions: Bound<PyAny>) -> Result<()> {
        let model = self.model.get();
        Ok(self.running.add_predictions(
            &model.0,
            model.tree(round)?,
            &predictions_of(&predictions)?,
        )?)
    }

    /// The output of the rounds so far.
    fn read<'py>(&self, py: Python<'py>, output: &str) -> Result<Bound<'py, PyAny>> {
        output_of(py, &self.model.get().0, self.running.scores(), output)
    }
}

/// Classes from uint32, values from float64, and probabilities from a float64 matrix.
pub fn predictions_of(array: &Bound<PyAny>) -> PyResult<Predictions> {
    Ok(if array.is_instance_of::<PyArray1<u32>>() {
        Predictions::Classes(copy_of(array)?)
    } else if array.is_instance_of::<PyArray1<f64>>() {
        Predictions::Values(copy_of(array)?)
    } else {
        Predictions::Probabilities(array.extract::<PyReadonlyArray2<f64>>()?.as_array().to_owned())
    })
}
