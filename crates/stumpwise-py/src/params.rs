//! Dictionaries as the core's parameters. Nothing here lists them.

use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};
use pythonize::{depythonize, pythonize};
use serde::de::DeserializeOwned;
use stumpwise::{Params, RunOptions};

use crate::errors::{Result, value_error};

/// Reads `Params` or `RunOptions`, with an error that names the entry at fault.
pub fn settings_of<T: DeserializeOwned>(settings: &Bound<PyDict>) -> Result<T> {
    depythonize(settings).or_else(|whole| {
        for (name, value) in settings {
            if let Err(error) =
                depythonize::<T>([(&name, &value)].into_py_dict(name.py())?.as_any())
            {
                return Err(value_error(format!("{name} cannot be {value:?}: {error}")));
            }
        }
        Err(value_error(whole))
    })
}

/// Refuses parameters that no data could be fitted with.
#[pyfunction]
pub fn check_params(params: Bound<PyDict>, task: Bound<PyAny>) -> Result<()> {
    Ok(settings_of::<Params>(&params)?.validate(depythonize(&task).map_err(PyErr::from)?)?)
}

/// The parameters that suit an algorithm.
#[pyfunction]
pub fn algorithm_defaults<'py>(algorithm: Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    Ok(pythonize(algorithm.py(), &Params::for_algorithm(depythonize(&algorithm)?))?)
}

/// The JSON schemas of `Params` and of `RunOptions`.
#[pyfunction]
pub fn parameter_schemas(py: Python) -> PyResult<Bound<PyAny>> {
    Ok(pythonize(py, &(schemars::schema_for!(Params), schemars::schema_for!(RunOptions)))?)
}
