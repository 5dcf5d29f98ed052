//! A fitted model, and its file.

use std::path::PathBuf;

use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use pythonize::pythonize;
use stumpwise::{Kind, Model, ModelDiagnostics, ModelEncoding, Params, Tree, limits};

use crate::errors::Result;

/// A fitted classifier or regressor.
#[pyclass(name = "Model", module = "stumpwise._engine", frozen)]
pub struct PyModel(pub Model);

impl PyModel {
    /// One of its trees.
    pub fn tree(&self, number: usize) -> PyResult<&Tree> {
        let absent = || pyo3::exceptions::PyIndexError::new_err(format!("no tree {number}"));
        self.0.trees().get(number).ok_or_else(absent)
    }

    fn by_round<'py>(
        &self,
        py: Python<'py>,
        figure: fn(&Tree) -> f64,
    ) -> Bound<'py, PyArray1<f64>> {
        PyArray1::from_vec(py, self.0.mean_by_round(figure))
    }
}

#[pymethods]
impl PyModel {
    /// Reads the bytes of a model file. Pickles of every release come through here.
    #[new]
    fn new(py: Python, bytes: &[u8]) -> Result<Self> {
        Ok(Self(py.detach(|| Model::from_bytes(bytes))?))
    }

    /// The binary model file.
    fn to_bytes<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &py.detach(|| self.0.to_bytes(ModelEncoding::Binary))?))
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> Result<(Bound<'py, PyBytes>,)> {
        Ok((self.to_bytes(py)?,))
    }

    /// Reads a model file.
    #[staticmethod]
    fn load(py: Python, path: PathBuf) -> Result<Self> {
        Ok(Self(py.detach(|| Model::load(path))?))
    }

    /// Writes the model file, in binary if the path ends in `.bin`.
    fn save(&self, py: Python, path: PathBuf) -> Result<()> {
        Ok(py.detach(|| self.0.save(path))?)
    }

    /// What to tell whoever compares its predictions with the target, if anything.
    #[getter]
    fn raw_scores_warning(&self) -> Option<&'static str> {
        self.0.raw_scores_warning()
    }

    fn feature_importances<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        PyArray1::from_vec(py, self.0.feature_importances())
    }

    fn feature_counts<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<i64>> {
        PyArray1::from_iter(py, self.0.feature_counts().into_iter().map(u64::cast_signed))
    }

    /// The training parameters as the file has them, which may include those of a later release.
    /// Any that the file lacks have their defaults.
    #[getter]
    fn params<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let params = pythonize(py, &Params::default())?;
        params.call_method1("update", (pythonize(py, &self.0.training().params)?,))?;
        Ok(params)
    }

    /// By how many rounds the fit fell short of `n_estimators`. Loading does not check the
    /// parameters, so a value that no fit could have had counts as none.
    #[getter]
    fn n_unused_rounds(&self) -> usize {
        let asked = self.0.training().params.get("n_estimators").and_then(|value| value.as_u64());
        let asked = asked.filter(|&rounds| rounds <= limits::ROUNDS as u64).unwrap_or(0);
        (asked as usize).saturating_sub(self.0.round_count())
    }

    #[getter]
    fn algorithm(&self) -> Result<String> {
        Ok(self.0.algorithm()?.to_string())
    }

    #[getter]
    fn stop_reason<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.0.stop_reason())?)
    }

    #[getter]
    fn has_custom_learner(&self) -> bool {
        self.0.has_custom_learner()
    }

    #[getter]
    fn has_only_numbers(&self) -> bool {
        self.0.has_only_numbers()
    }

    #[getter]
    fn n_features(&self) -> usize {
        self.0.schema().kinds.len()
    }

    #[getter]
    fn feature_names(&self) -> Option<&[String]> {
        self.0.schema().names.as_deref()
    }

    /// The positions of the features that are split by category.
    #[getter]
    fn categorical_features(&self) -> Vec<usize> {
        let kinds = &self.0.schema().kinds;
        (0..kinds.len()).filter(|&at| matches!(kinds[at], Kind::Categories(_))).collect()
    }

    /// The sorted labels, or `None` for regression.
    #[getter]
    fn classes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.0.schema().classes)?)
    }

    #[getter]
    fn label_type(&self) -> Option<&str> {
        self.0.schema().label_type.as_deref()
    }

    #[getter]
    fn n_rounds(&self) -> usize {
        self.0.round_count()
    }

    #[getter]
    fn trees_per_round(&self) -> usize {
        self.0.trees_per_round()
    }

    /// How many features each split could choose from.
    #[getter]
    fn max_features(&self) -> Result<usize> {
        let all = self.n_features();
        Ok(Params::of(&self.0)?.max_features.map_or(all, |most| most.of(all)))
    }

    /// A regressor's prediction before the first round.
    #[getter]
    fn base_value(&self) -> f64 {
        self.0.value_of(self.0.base_scores()[0])
    }

    #[getter]
    fn class_shares(&self) -> &[f64] {
        self.0.class_shares()
    }

    /// Those of the lists `in_bag`, `out_of_bag` and `out_of_bag_improvement` that it has.
    #[getter]
    fn training_loss<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.0.training().training_loss)?)
    }

    #[getter]
    fn rates<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        PyArray1::from_iter(py, self.0.rounds().map(|trees| trees[0].rate))
    }

    #[getter]
    fn votes<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        self.by_round(py, |tree| tree.vote)
    }

    #[getter]
    fn errors<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        self.by_round(py, |tree| tree.error)
    }
}
