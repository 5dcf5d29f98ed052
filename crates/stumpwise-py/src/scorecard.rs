//! Scorecards and reasons. A card passes through Python as plain data, so that it can be pickled.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use pyo3::types::PyString;
use pythonize::{depythonize, pythonize};
use stumpwise::{Reason, Scorecard, ScorecardScale, ScorecardSize};

use crate::errors::Result;
use crate::interrupt::interruptibly;
use crate::model::PyModel;
use crate::table::PyTable;

/// The rows that a small card is made for, with their weights, and its `max_lines` and `min_share`.
type Small<'py> = (PyRef<'py, PyTable>, Option<Vec<f64>>, Option<usize>, f64);

/// The card for this `points`, `odds`, `pdo` and position of the good class.
#[pyfunction]
pub fn scorecard<'py>(
    py: Python<'py>,
    model: &PyModel,
    scale: (f64, f64, f64, usize),
    small: Option<Small>,
) -> Result<Bound<'py, PyAny>> {
    let (points, odds, pdo, good) = scale;
    let scale = ScorecardScale { points, odds, pdo, good };
    let card = match small {
        None => model.0.scorecard(scale)?,
        Some((table, weights, max_lines, min_share)) => {
            let (size, table) = (ScorecardSize { max_lines, min_share }, table.table());
            interruptibly(py, Some(1), |work| {
                model.0.small_scorecard(scale, size, table, weights.as_deref(), work)
            })?
        }
    };
    Ok(pythonize(py, &card).map_err(PyErr::from)?)
}

/// Each row's score by a card from [`scorecard`].
#[pyfunction]
pub fn scorecard_scores<'py>(
    py: Python<'py>,
    model: &PyModel,
    card: Bound<PyAny>,
    table: &PyTable,
) -> Result<Bound<'py, PyArray1<i64>>> {
    let card: Scorecard = depythonize(&card).map_err(PyErr::from)?;
    Ok(py.detach(|| card.scores(&model.0, table.table()))?.into_pyarray(py))
}

type NamedReason<'py> = (Bound<'py, PyString>, f64);

/// Each row's reasons, as pairs of a feature's name and its value.
#[pyfunction]
pub fn reasons<'py>(
    py: Python<'py>,
    model: &PyModel,
    table: &PyTable,
    top: usize,
    towards: Option<usize>,
    n_jobs: Option<i64>,
) -> Result<Vec<Vec<NamedReason<'py>>>> {
    let rows =
        interruptibly(py, n_jobs, |work| model.0.reasons(table.table(), top, towards, work))?;
    let schema = model.0.schema();
    let name = |feature| PyString::new(py, &schema.feature_name(feature));
    let names: Vec<_> = (0..schema.kinds.len()).map(name).collect();
    let named = |reason: Reason| (names[reason.feature].clone(), reason.value);
    Ok(rows.into_iter().map(|row| row.into_iter().map(named).collect()).collect())
}
