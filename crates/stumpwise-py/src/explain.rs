//! Diagnostics, SHAP values, charts and the report.

use std::path::PathBuf;

use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use pythonize::pythonize;
use stumpwise::{Diagnosis, Kind, ModelDiagnostics, Spelling, Target};
use stumpwise_model::support::write_file;
use stumpwise_report::{Picture, ReportOptions, charts};

use crate::dataset::PyDataset;
use crate::errors::{Result, value_error};
use crate::interrupt::interruptibly;
use crate::model::PyModel;
use crate::table::PyTable;

type Object<'py> = Bound<'py, PyAny>;

fn to_python<'py>(py: Python<'py>, value: &impl serde::Serialize) -> Result<Object<'py>> {
    Ok(pythonize(py, value).map_err(PyErr::from)?)
}

/// The model's own columns of figures by round.
#[pyfunction]
pub fn history<'py>(py: Python<'py>, model: &PyModel) -> Result<Object<'py>> {
    to_python(py, &model.0.history()?)
}

/// The model as it was after some rounds.
#[pyfunction]
pub fn truncated(model: &PyModel, rounds: usize) -> Result<PyModel> {
    Ok(PyModel(model.0.truncated(rounds)?))
}

/// By how much each row's class leads the vote.
#[pyfunction]
pub fn margins<'py>(
    py: Python<'py>,
    model: &PyModel,
    data: &PyDataset,
    n_jobs: Option<i64>,
) -> Result<Object<'py>> {
    let margins = interruptibly(py, n_jobs, |work| model.0.margins(data.dataset(), work))?;
    Ok(margins.into_pyarray(py).into_any())
}

/// Each row's share of the weight after the last round.
#[pyfunction]
pub fn boosted_weights<'py>(
    py: Python<'py>,
    model: &PyModel,
    data: &PyDataset,
    n_jobs: Option<i64>,
) -> Result<Object<'py>> {
    let weights = interruptibly(py, n_jobs, |work| model.0.boosted_weights(data.dataset(), work))?;
    Ok(weights.into_pyarray(py).into_any())
}

/// The values by row, feature and score, and each score's baseline.
#[pyfunction]
pub fn shap_values<'py>(
    py: Python<'py>,
    model: &PyModel,
    table: &PyTable,
    n_jobs: Option<i64>,
) -> Result<(Object<'py>, Object<'py>)> {
    let shap = interruptibly(py, n_jobs, |work| model.0.shap_values(table.table(), work))?;
    Ok((shap.values.into_pyarray(py).into_any(), shap.baseline.into_pyarray(py).into_any()))
}

/// A model of stumps as its step functions and intercept.
#[pyfunction]
pub fn step_functions<'py>(
    py: Python<'py>,
    model: &PyModel,
) -> Result<(Vec<Object<'py>>, Vec<f64>)> {
    let functions = model.0.step_functions()?;
    let convert = |function: &stumpwise::StepFunction| {
        let object = to_python(py, function)?;
        if let Kind::Categories(names) = &model.0.schema().kinds[function.feature] {
            object.set_item("categories", names)?;
        }
        Ok(object)
    };
    Ok((functions.features.iter().map(convert).collect::<Result<_>>()?, functions.intercept))
}

/// A grid's two axes, the probabilities or predictions on it, and the rows' places and target.
#[pyfunction]
pub fn decision_surface<'py>(
    py: Python<'py>,
    model: &PyModel,
    data: &PyDataset,
    features: [usize; 2],
    n_jobs: Option<i64>,
) -> Result<Bound<'py, PyTuple>> {
    let surface =
        interruptibly(py, n_jobs, |work| model.0.decision_surface(data.dataset(), features, work))?;
    let (grid, target) = match surface.target {
        Target::Values(values) => {
            (surface.scores.values.mapv(|score| model.0.value_of(score)), values)
        }
        Target::Classes { codes, .. } => {
            (model.0.probabilities(&surface.scores), codes.into_iter().map(f64::from).collect())
        }
    };
    let [axes, points] =
        [surface.axes, surface.points].map(|pair| pair.map(|side| side.into_pyarray(py)));
    Ok((axes, grid.into_pyarray(py), points, target.into_pyarray(py)).into_pyobject(py)?)
}

/// The rules of one round's tree.
#[pyfunction]
pub fn tree_rules(model: &PyModel, round: usize) -> PyResult<String> {
    Ok(model.0.tree_rules(model.tree(round)?))
}

/// The rules of the first rounds.
#[pyfunction]
pub fn rules(model: &PyModel, rounds: usize) -> String {
    model.0.rules(rounds)
}

/// A few lines of HTML for a notebook.
#[pyfunction]
pub fn summary(model: &PyModel) -> Result<String> {
    Ok(stumpwise_report::summary(&model.0)?)
}

/// The charts of this name that need no rows, with at most `most` features.
#[pyfunction]
pub fn model_charts<'py>(
    py: Python<'py>,
    model: &PyModel,
    name: &str,
    most: usize,
) -> Result<Object<'py>> {
    let model = &model.0;
    let described = match name {
        "impurity" => vec![Picture::Bars(charts::importances(model, most))],
        "count" => vec![Picture::Bars(charts::counts(model, most))],
        "steps" => charts::strongest_steps(model, &model.step_functions()?, most),
        "rounds" => {
            let history = model.history()?;
            let errors = std::iter::once(charts::tree_errors(&history));
            errors.chain(charts::votes(model, &history)).map(Picture::Chart).collect()
        }
        _ => return Err(value_error(format!("there is no chart {name:?}"))),
    };
    to_python(py, &described)
}

/// The chart of one feature's step function.
#[pyfunction]
pub fn step_chart<'py>(py: Python<'py>, model: &PyModel, feature: usize) -> Result<Object<'py>> {
    let functions = model.0.step_functions()?.features;
    let function = functions.iter().find(|function| function.feature == feature);
    let untested =
        || value_error(format!("no stump tests {:?}", model.0.schema().feature_name(feature)));
    to_python(py, &charts::step_function(&model.0, function.ok_or_else(untested)?))
}

/// A model with its diagnosis on some rows.
#[pyclass(name = "Diagnosis", module = "stumpwise._engine", frozen)]
pub struct PyDiagnosis {
    model: Py<PyModel>,
    diagnosis: Diagnosis,
}

#[pymethods]
impl PyDiagnosis {
    #[new]
    fn new(
        py: Python,
        model: Py<PyModel>,
        data: &PyDataset,
        validation: Option<&PyDataset>,
        n_jobs: Option<i64>,
        has_estimator: bool,
        warm_start: bool,
    ) -> Result<Self> {
        let (data, validation) = (data.dataset(), validation.map(PyDataset::dataset));
        let mut diagnosis =
            interruptibly(py, n_jobs, |work| model.get().0.diagnose(data, validation, work))?;
        // Two parameters that only Python has would stand in the way of the advice.
        for settings in diagnosis.findings.iter_mut().map(|finding| &mut finding.advice.settings) {
            if has_estimator && settings.contains_key("max_depth") {
                settings.insert("estimator".into(), None::<()>.into());
            }
            if warm_start && !settings.is_empty() {
                settings.insert("warm_start".into(), false.into());
            }
        }
        Ok(Self { model, diagnosis })
    }

    /// All of it and its headline assessment, as dictionaries and lists.
    fn contents<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        to_python(py, &(&self.diagnosis, self.diagnosis.headline()))
    }

    /// Each finding's advice, with its settings written as keywords.
    fn advice(&self) -> Vec<String> {
        let findings = self.diagnosis.findings.iter();
        findings.map(|finding| finding.advice.in_full(Spelling::Keywords)).collect()
    }

    /// The chart of this name.
    fn chart<'py>(&self, py: Python<'py>, name: &str) -> Result<Object<'py>> {
        let (model, diagnosis) = (&self.model.get().0, &self.diagnosis);
        let unranked = || value_error("this plot needs rows of two classes or more".to_owned());
        let chart = match name {
            "roc" => charts::roc(model, diagnosis).ok_or_else(unranked)?,
            "precision_recall" => {
                charts::precision_recall(model, diagnosis).ok_or_else(unranked)?
            }
            "loss" => charts::loss(model, diagnosis),
            "error" => charts::error(model, diagnosis),
            "margins" => charts::margins(model, diagnosis.headline()),
            "reliability" => charts::reliability(model, diagnosis),
            "concentration" => charts::concentration(diagnosis),
            _ => return Err(value_error(format!("there is no chart {name:?}"))),
        };
        to_python(py, &chart)
    }

    /// Writes the HTML report.
    fn write_report(&self, py: Python, path: PathBuf) -> Result<()> {
        let page = stumpwise_report::report(
            &self.model.get().0,
            &self.diagnosis,
            ReportOptions::default(),
        )?;
        Ok(py.detach(|| write_file(&path, page.as_bytes()))?)
    }
}
