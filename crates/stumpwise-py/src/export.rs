//! The exports, and what shap and skl2onnx need of a model.

use std::path::PathBuf;

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use stumpwise::Kind;
use stumpwise_model::support::write_file;
use stumpwise_onnx::{MlOperators, Precision};

use crate::errors::Result;
use crate::interrupt::interruptibly;
use crate::model::PyModel;
use crate::table::PyTable;

fn precision(single: bool) -> Precision {
    if single { Precision::Single } else { Precision::Double }
}

/// Writes an ONNX file.
#[pyfunction]
pub fn write_onnx(py: Python, model: &PyModel, path: PathBuf, single: bool) -> Result<()> {
    Ok(py.detach(|| write_file(&path, &stumpwise_onnx::export(&model.0, precision(single))?))?)
}

/// An ONNX file with only those operators that skl2onnx takes.
#[pyfunction]
pub fn onnx_for_pipeline(py: Python, model: &PyModel, single: bool) -> Result<Vec<u8>> {
    Ok(py.detach(|| stumpwise_onnx::export_with(&model.0, precision(single), MlOperators::Set3))?)
}

/// The text of a query.
#[pyfunction]
pub fn to_sql(
    py: Python,
    model: &PyModel,
    table: &str,
    dialect: &str,
    ids: Vec<String>,
) -> Result<String> {
    Ok(py.detach(|| stumpwise_export::to_sql(&model.0, table, dialect.parse()?, &ids))?)
}

/// Writes a C header.
#[pyfunction]
pub fn write_c(py: Python, model: &PyModel, path: PathBuf, prefix: &str) -> Result<()> {
    Ok(py.detach(|| write_file(&path, stumpwise_export::to_c(&model.0, prefix)?.as_bytes()))?)
}

/// Writes a file in LightGBM's format, and gives any warning.
#[pyfunction]
pub fn write_lightgbm(py: Python, model: &PyModel, path: PathBuf) -> Result<Option<&'static str>> {
    py.detach(|| write_file(&path, stumpwise_export::to_lightgbm(&model.0)?.as_bytes()))?;
    Ok(stumpwise_export::lightgbm_warning(&model.0))
}

/// The calibrated SHAP `values` and `baseline`, and the `features` as the trees see them: each
/// one's name, kind, categories and encoded column.
#[pyfunction]
pub fn explanation<'py>(
    py: Python<'py>,
    model: &PyModel,
    table: &PyTable,
    n_jobs: Option<i64>,
) -> Result<Bound<'py, PyDict>> {
    let (model, table) = (&model.0, table.table());
    let (shap, encoded) = interruptibly(py, n_jobs, |work| {
        Ok((model.calibrated_shap_values(table, work)?, model.encode(table.view())?))
    })?;
    let feature = |(at, kind): (usize, &Kind)| {
        let categories =
            if let Kind::Categories(names) = kind { names.clone() } else { Vec::new() };
        let values = (0..encoded.rows()).map(|row| encoded.columns()[at].get(row));
        (
            model.schema().feature_name(at),
            kind.plural(),
            categories,
            PyArray1::from_iter(py, values),
        )
    };
    let parts = PyDict::new(py);
    parts.set_item("values", shap.values.into_pyarray(py))?;
    parts.set_item("baseline", shap.baseline.into_pyarray(py))?;
    parts.set_item(
        "features",
        model.schema().kinds.iter().enumerate().map(feature).collect::<Vec<_>>(),
    )?;
    Ok(parts)
}
