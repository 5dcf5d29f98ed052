//! Runs a fit with the GIL released.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use stumpwise::{Fit, FitOptions, Model, Params, RunOptions, Trainer};

use crate::dataset::PyDataset;
use crate::device::{DeviceFeatures, gpu_opener};
use crate::errors::Result;
use crate::hooks::{PyInit, PyLearner, PyLoss, PyMonitor, PyObserver};
use crate::interrupt::train_interruptibly;
use crate::model::PyModel;
use crate::params::settings_of;

/// A `stumpwise._request.FitRequest`: all that a fit needs but its training rows.
#[derive(FromPyObject)]
pub struct FitRequest<'py> {
    params: Bound<'py, PyDict>,
    run_options: Bound<'py, PyDict>,
    target_name: Option<String>,
    label_type: Option<String>,
    validation: Option<Py<PyDataset>>,
    groups: Option<PyReadonlyArray1<'py, u64>>,
    warm_start: Option<Py<PyModel>>,
    after_round: Option<Py<PyAny>>,
    on_progress: Option<Py<PyAny>>,
    loss: Option<Py<PyAny>>,
    learner: Option<PyLearner>,
    fit_init: Option<Py<PyAny>>,
}

impl FitRequest<'_> {
    /// Hands the request to a back end, on this thread, and gives the model and its warnings.
    pub fn run(
        mut self,
        back_end: impl Send + FnOnce(&Params, &RunOptions, FitOptions) -> stumpwise::Result<Fit>,
    ) -> Result<(PyModel, Vec<String>)> {
        let (params, run_options) = (settings_of(&self.params)?, settings_of(&self.run_options)?);
        let (mut observer, mut loss) = (PyObserver(self.on_progress), self.loss.map(PyLoss));
        let mut init = self.fit_init.map(PyInit);
        let groups = self.groups.map(|groups| groups.as_array().to_vec());
        let mut monitor =
            self.after_round.map(|call| PyMonitor::new(call, self.label_type.clone()));
        let Fit { mut model, mut warnings } = train_interruptibly(self.params.py(), || {
            let options = FitOptions {
                validation: self.validation.as_ref().map(|data| data.get().dataset()),
                warm_start: self.warm_start.as_ref().map(|model| &model.get().0),
                groups: groups.as_deref(),
                monitor: monitor.as_mut().map(|monitor| monitor as _),
                observer: Some(&mut observer),
                loss: loss.as_mut().map(|loss| loss as _),
                learner: self.learner.as_mut().map(|learner| learner as _),
                init: init.as_mut().map(|init| init as _),
                ..FitOptions::default()
            };
            back_end(&params, &run_options, options)
        })?;
        if let Some(validation) = &self.validation {
            let found = model.table_warnings(validation.get().dataset().table());
            warnings.extend(found.iter().map(|warning| format!("eval_set: {warning}")));
        }
        model.describe_target(self.target_name, self.label_type);
        Ok((PyModel(model), warnings))
    }
}

/// Fits a model to rows in this process, whose features may be on a GPU.
#[pyfunction]
pub fn fit(
    data: &PyDataset,
    features: Option<DeviceFeatures>,
    request: FitRequest,
) -> Result<(PyModel, Vec<String>)> {
    request.run(|params, run, options| {
        let known = options.warm_start.map(Model::schema);
        let open_gpu = gpu_opener(features, run)?;
        let mut trainer = match options.monitor {
            None => Trainer::for_plain_fit(data.dataset(), params, run, known, open_gpu),
            _ => Trainer::on_device(data.dataset().view(), params, run, known, open_gpu),
        }?;
        trainer.fit(params, options)
    })
}
