//! Predicts from compressed sparse rows, in time that does not grow with the unused columns.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use stumpwise::{Column, Table};

use crate::borrowed::Borrowed;
use crate::errors::{Result, value_error};
use crate::model::PyModel;
use crate::table::PyTable;

/// A model over only the features that its trees test.
#[pyclass(name = "NarrowModel", module = "stumpwise._engine", frozen)]
pub struct PyNarrowModel {
    #[pyo3(get)]
    model: Py<PyModel>,
    /// For each feature of the whole model, its position in the narrow one or else `u32::MAX`.
    positions: Vec<u32>,
}

#[pymethods]
impl PyNarrowModel {
    #[new]
    fn new(py: Python, whole: &PyModel) -> PyResult<Self> {
        let (used, narrow) = whole.0.narrowed();
        let mut positions = vec![u32::MAX; whole.0.schema().kinds.len()];
        (0..).zip(used).for_each(|(position, feature)| positions[feature as usize] = position);
        Ok(Self { model: Py::new(py, PyModel(narrow))?, positions })
    }

    /// The narrow model's table, from the three arrays of a matrix.
    fn table(
        &self,
        starts: PyReadonlyArray1<i64>,
        features: PyReadonlyArray1<i32>,
        values: PyReadonlyArray1<f64>,
    ) -> Result<PyTable> {
        let damaged = || value_error("the sparse matrix has a damaged indptr or indices");
        let (starts, features) = (starts.as_slice().map_err(PyErr::from)?, features.as_array());
        let values = values.as_array();
        let mut columns = vec![(Vec::new(), Vec::new()); self.model.get().0.schema().kinds.len()];
        for (row, ends) in (0..).zip(starts.windows(2)) {
            for at in ends[0] as usize..ends[1] as usize {
                let position = features.get(at).and_then(|&at| self.positions.get(at as usize));
                if let Some(column) = columns.get_mut(*position.ok_or_else(damaged)? as usize) {
                    add_entry(column, row, *values.get(at).ok_or_else(damaged)?);
                }
            }
        }
        let column = |(rows, values): (Vec<u32>, Vec<f64>)| Column::Sparse {
            rows: rows.into(),
            values: values.into(),
        };
        let rows = starts.len().saturating_sub(1);
        let table = Table::new(rows, columns.into_iter().map(column).collect())?;
        Ok(PyTable(Borrowed::new(table, ())))
    }
}

/// SciPy adds up entries that are stored twice.
fn add_entry((rows, values): &mut (Vec<u32>, Vec<f64>), row: u32, value: f64) {
    match values.last_mut() {
        Some(sum) if rows.last() == Some(&row) => *sum += value,
        _ => {
            rows.push(row);
            values.push(value);
        }
    }
}
