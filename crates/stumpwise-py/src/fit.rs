//! Runs a fit with the GIL released.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use stumpwise::{Device, Error, Fit, FitOptions, Model, Params, RunOptions, Threads, Trainer};
use stumpwise_gpu::{DeviceMatrix, GpuBackend};

use crate::dataset::PyDataset;
use crate::errors::Result;
use crate::hooks::{PyLearner, PyLoss, PyMonitor, PyObserver};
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
}

impl FitRequest<'_> {
    /// Hands the request to a back end, on this thread, and gives the model and its warnings.
    pub fn run(
        mut self,
        back_end: impl Send + FnOnce(&Params, &RunOptions, FitOptions) -> stumpwise::Result<Fit>,
    ) -> Result<(PyModel, Vec<String>)> {
        let (params, run_options) = (settings_of(&self.params)?, settings_of(&self.run_options)?);
        let (mut observer, mut loss) = (PyObserver(self.on_progress), self.loss.map(PyLoss));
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

/// Fits a model to rows in this process.
#[pyfunction]
pub fn fit(data: &PyDataset, request: FitRequest) -> Result<(PyModel, Vec<String>)> {
    request.run(|params, run, options| {
        let known = options.warm_start.map(Model::schema);
        let mut trainer = match options.monitor {
            None => Trainer::for_plain_fit(data.dataset(), params, run, known, GpuBackend::new),
            _ => Trainer::on_device(data.dataset().view(), params, run, known, GpuBackend::new),
        }?;
        trainer.fit(params, options)
    })
}

/// Fits a model to an array on a GPU, given as its address, shape, strides and whether it holds
/// float64. `data` has the target and weights, and no columns.
#[pyfunction]
pub fn fit_device_array(
    array: (u64, [usize; 2], [i64; 2], bool),
    data: &PyDataset,
    request: FitRequest,
) -> Result<(PyModel, Vec<String>)> {
    let (address, shape, strides, is_double) = array;
    request.run(|params, run, options| {
        let Device::Cuda(gpu) = run.device()? else {
            let problem = "X is on a GPU: set device=\"cuda\", or copy it to the host";
            return Err(Error::Data(problem.into()));
        };
        let threads = Threads::new(run.n_jobs);
        let matrix = DeviceMatrix { address, shape, strides, is_double };
        // SAFETY: the caller holds the array that it describes until this returns.
        let backend =
            unsafe { GpuBackend::on_device(matrix, data.dataset().view(), gpu, threads) }?;
        let known = options.warm_start.map(Model::schema);
        Trainer::with_known_schema(backend, params, threads, known)?.fit(params, options)
    })
}
