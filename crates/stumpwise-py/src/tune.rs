//! Runs a cross-validated search with the GIL released.

use numpy::{PyReadonlyArray1, ToPyArray};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use pythonize::{depythonize, pythonize};
use stumpwise::tune::{FoldRows, Folds, Scoring, Search, SearchProgress, deadline, trainer_params};
use stumpwise::{Model, Trainer};

use crate::dataset::PyDataset;
use crate::device::{DeviceFeatures, gpu_opener};
use crate::errors::{Result, call_python};
use crate::interrupt::train_interruptibly;
use crate::model::PyModel;
use crate::params::settings_of;

/// A `stumpwise._search.SearchRequest`.
#[derive(FromPyObject)]
pub struct SearchRequest<'py> {
    fixed: Bound<'py, PyDict>,
    grid: Vec<Bound<'py, PyDict>>,
    run_options: Bound<'py, PyDict>,
    folds: Option<GivenFolds<'py>>,
    groups: Option<PyReadonlyArray1<'py, u64>>,
    scoring: Bound<'py, PyAny>,
    scorer: Option<Py<PyAny>>,
    max_time: Option<f64>,
    on_outcomes: Option<Py<PyAny>>,
    target_name: Option<String>,
    label_type: Option<String>,
}

#[derive(FromPyObject)]
enum GivenFolds<'py> {
    Count(usize),
    Splits(Vec<(PyReadonlyArray1<'py, u32>, PyReadonlyArray1<'py, u32>)>),
}

impl From<GivenFolds<'_>> for Folds {
    fn from(given: GivenFolds) -> Self {
        match given {
            GivenFolds::Count(count) => Self::Count(count),
            GivenFolds::Splits(splits) => {
                let splits = splits.iter().map(|(train, test)| FoldRows {
                    train: train.as_array().to_vec(),
                    test: test.as_array().to_vec(),
                });
                Self::Given(splits.collect())
            }
        }
    }
}

/// Whether the core computes the scoring of this name itself.
#[pyfunction]
pub fn is_built_in_scoring(scoring: Bound<PyAny>) -> bool {
    scoring.extract::<String>().is_ok() && depythonize::<Scoring>(&scoring).is_ok()
}

/// Gives the final model, its warnings, and what the search found.
#[pyfunction]
pub fn tune<'py>(
    py: Python<'py>,
    data: &PyDataset,
    features: Option<DeviceFeatures>,
    request: SearchRequest,
) -> Result<(PyModel, Vec<String>, Bound<'py, PyAny>)> {
    let deadline = deadline(request.max_time)?;
    let (shared, run) = (settings_of(&request.fixed)?, settings_of(&request.run_options)?);
    let fixed = settings_of(&request.fixed)?;
    let grid = request.grid.iter().map(settings_of).collect::<Result<_>>()?;
    let shared = if request.grid.is_empty() { trainer_params(&shared) } else { shared };
    let scoring = depythonize(&request.scoring).map_err(PyErr::from)?;
    let folds = request.folds.map(Folds::from).unwrap_or_default();
    let groups = request.groups.map(|groups| groups.as_array().to_vec());
    let SearchRequest { scorer, on_outcomes, target_name, label_type, .. } = request;
    let described = |mut model: Model| {
        model.describe_target(target_name.clone(), label_type.clone());
        PyModel(model)
    };
    let tuned = train_interruptibly(py, || {
        let mut scorer = scorer.as_ref().map(|scorer| {
            move |model, rows: &[u32]| {
                call_python(|py| {
                    scorer.call1(py, (described(model), rows.to_pyarray(py)))?.extract(py)
                })
            }
        });
        let mut observer =
            |progress: SearchProgress| call_python(|py| observe(py, progress, &on_outcomes));
        let scorer = scorer.as_mut().map(|scorer| scorer as _);
        let (groups, observer) = (groups.as_deref(), Some(&mut observer as _));
        let search = Search { fixed, grid, folds, groups, scoring, scorer, deadline, observer };
        let open_gpu = gpu_opener(features, &run)?;
        Trainer::on_device(data.dataset().view(), &shared, &run, None, open_gpu)?.tune(search)
    })?;
    let results = pythonize(py, &tuned).map_err(PyErr::from)?;
    Ok((described(tuned.fit.model), tuned.fit.warnings, results))
}

/// Raises what Ctrl-C asked for, and passes on any new outcomes.
fn observe(py: Python, progress: SearchProgress, on_outcomes: &Option<Py<PyAny>>) -> PyResult<()> {
    py.check_signals()?;
    if let Some(on_outcomes) = on_outcomes {
        on_outcomes.call1(py, (pythonize(py, progress.new_outcomes)?,))?;
    }
    Ok(())
}
