//! A table with its target and weights.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use stumpwise::{Dataset, Target};
use stumpwise_model::support::large_copy;

use crate::borrowed::{Borrowed, extend};
use crate::errors::Result;
use crate::labels::label_of;
use crate::table::PyTable;

/// Rows to train on or to evaluate with.
#[pyclass(name = "Dataset", module = "stumpwise._engine", frozen)]
pub struct PyDataset(Borrowed<Dataset<'static>>);

impl PyDataset {
    /// The data set, for as long as this object is borrowed.
    pub fn dataset(&self) -> &Dataset<'_> {
        self.0.get()
    }
}

#[pymethods]
impl PyDataset {
    /// `target` holds float64 numbers, or else uint32 positions in the distinct `labels`.
    #[new]
    fn new(
        table: Py<PyTable>,
        target: Bound<PyAny>,
        labels: Option<Vec<Bound<PyAny>>>,
        weights: Option<PyReadonlyArray1<f64>>,
    ) -> Result<Self> {
        let target = match labels {
            Some(labels) => Target::Classes {
                codes: copy_of(&target)?,
                labels: labels.iter().map(label_of).collect::<PyResult<_>>()?,
            },
            None => Target::Values(copy_of(&target)?),
        };
        // SAFETY: the frozen table becomes the owner.
        let mut dataset = Dataset::new(unsafe { extend(table.get()) }.table().view(), target)?;
        if let Some(weights) = weights {
            dataset = dataset.with_weights(weights.as_array().to_vec())?;
        }
        Ok(Self(Borrowed::new(dataset, table)))
    }
}

/// The cells of a one-dimensional array.
pub fn copy_of<T: numpy::Element + Copy>(array: &Bound<PyAny>) -> PyResult<Vec<T>> {
    let array = array.extract::<PyReadonlyArray1<T>>()?;
    Ok(array.as_slice().map_or_else(|_| array.as_array().to_vec(), large_copy))
}
