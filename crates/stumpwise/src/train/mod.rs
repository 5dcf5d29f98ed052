//! The way into training: prepare rows once, then fit them any number of times.
//!
//! A fit goes through these stages, each in a module of its own: its options are checked, rows are
//! held out, the rounds are boosted, a classifier is calibrated, and the warnings are written.

mod fallback;
mod options;
mod warnings;

use std::sync::Arc;

use stumpwise_model::{Dataset, Model, Result, Schema, Threads};

use crate::backend::{Backend, Client};
use crate::boost::{CheckedParams, FinishedFit, FitSpec, Hooks, Runner, ValidationRows};
use crate::calibration::{self, Calibrator};
use crate::cpu::CpuBackend;
use crate::holdout;
use crate::params::{Device, Params, RunOptions};
use crate::prepare::PreparedData;
pub(crate) use fallback::learned_nothing;
pub use options::FitOptions;

/// The outcome of a fit.
#[derive(Clone, Debug)]
pub struct Fit {
    /// The model.
    pub model: Model,
    /// What the user should hear about it, a sentence or two each.
    pub warnings: Vec<String>,
}

/// Fits a model on all cores.
pub fn fit(data: Dataset, params: &Params) -> Result<Model> {
    let threads = Threads::default();
    let mut trainer = Trainer::new(CpuBackend::new(data, threads), params, threads)?;
    Ok(trainer.fit(params, FitOptions::default())?.model)
}

/// Rows that are binned once, and can then be fitted any number of times.
#[derive(Clone)]
pub struct Trainer<B> {
    pub(crate) backend: B,
    pub(crate) prepared: Arc<PreparedData>,
    pub(crate) threads: Threads,
    unfinished: Option<Model>,
}

impl<'a> Trainer<Box<dyn Backend + 'a>> {
    /// Bins the rows on the device that `run` names. It never falls back to another.
    ///
    /// This crate has no GPU code, so `open_gpu` makes the back end for the GPU with a given
    /// number. Pass `stumpwise_gpu::GpuBackend::new`.
    pub fn on_device<G: Backend + 'a>(
        data: Dataset<'a>,
        params: &Params,
        run: &RunOptions,
        open_gpu: impl FnOnce(Dataset<'a>, u32, Threads) -> Result<G>,
    ) -> Result<Self> {
        let threads = Threads::new(run.n_jobs);
        let backend: Box<dyn Backend> = match run.device()? {
            Device::Cpu => Box::new(CpuBackend::new(data, threads)),
            Device::Cuda(number) => Box::new(open_gpu(data, number, threads)?),
        };
        Self::new(backend, params, threads)
    }
}

impl<B: Backend> Trainer<B> {
    /// Finds the schema and bins the rows. Of the parameters, only `categorical_features` is
    /// fixed from here on.
    pub fn new(mut backend: B, params: &Params, threads: Threads) -> Result<Self> {
        let workload = |task| Ok(CheckedParams::new(params, task)?.workload());
        let prepared =
            PreparedData::new(&mut backend, &params.categorical_features, threads, workload)?;
        Ok(Self::of_prepared(backend, Arc::new(prepared), threads))
    }

    /// A trainer for rows that are binned already, such as a fork of another trainer's.
    pub(crate) fn of_prepared(backend: B, prepared: Arc<PreparedData>, threads: Threads) -> Self {
        Self { backend, prepared, threads, unfinished: None }
    }

    /// The features and classes.
    pub fn schema(&self) -> &Schema {
        &self.prepared.schema
    }

    /// Fits a model.
    pub fn fit(&mut self, params: &Params, options: FitOptions) -> Result<Fit> {
        let stages = FitStages {
            backend: &mut self.backend,
            prepared: &self.prepared,
            threads: self.threads,
            unfinished: &mut self.unfinished,
        };
        stages.run(params, options)
    }

    /// The rounds that the last fit had finished when it failed, uncalibrated. A warm start
    /// can go on from them.
    pub fn take_unfinished(&mut self) -> Option<Model> {
        self.unfinished.take()
    }
}

/// A trainer without the type of its back end, so that the stages are compiled only once.
struct FitStages<'a> {
    backend: &'a mut dyn Backend,
    prepared: &'a PreparedData,
    threads: Threads,
    unfinished: &'a mut Option<Model>,
}

impl FitStages<'_> {
    fn run(self, params: &Params, options: FitOptions) -> Result<Fit> {
        let Self { backend, prepared, threads, unfinished } = self;
        let params = &CheckedParams::new(params, prepared.schema.task())?;
        options.check(params, &prepared.schema)?;

        let client = &mut Client::new(backend);
        let excluded = options.held_out_numbers(client, prepared.rows)?;
        let validation_rows = match options.validation.is_none() && params.early_stopping {
            true => holdout::choose_early_stopping_rows(client, params, prepared.rows, &excluded)?,
            false => Vec::new(),
        };
        let spec = FitSpec {
            params,
            prepared,
            held_out: &holdout::union(&excluded, &validation_rows),
            validation: match options.validation {
                Some(data) => ValidationRows::Given(data),
                None if params.early_stopping => ValidationRows::HeldOut(&validation_rows),
                None => ValidationRows::None,
            },
            warm_start: options.warm_start.filter(|earlier| !learned_nothing(earlier)),
            is_calibration_fold: false,
            threads,
        };

        let hooks = Hooks { loss: options.loss, learner: options.learner };
        let stays_on_this_thread = hooks.any() || backend.needs_callers_thread();
        let loop_threads = if stays_on_this_thread { Threads::ONE } else { threads };
        let mut runner = Runner::new(options.observer, loop_threads, params.n_estimators);
        match boost_and_calibrate(backend, spec, hooks, &mut runner) {
            Ok(model) => Ok(Fit { warnings: warnings::of(&model, params, prepared.rows), model }),
            Err(error) => {
                *unfinished = runner.unfinished.filter(|model| !model.trees().is_empty());
                Err(error)
            }
        }
    }
}

fn boost_and_calibrate(
    backend: &mut dyn Backend,
    spec: FitSpec,
    mut hooks: Hooks,
    runner: &mut Runner,
) -> Result<Model> {
    let mut fits = boost(backend, spec, hooks.reborrow(), runner)?;
    let mut fit = fits.remove(0);
    if learned_nothing(&fit.model) {
        fallback::predict_class_frequencies(&mut fit.model, fit.training_rows);
    } else if calibration::is_wanted(spec) {
        let hooks = hooks.reborrow();
        let calibrator = Calibrator { backend, runner, spec, hooks, early_folds: fits };
        let found = calibrator.inverse_temperature(&fit);
        let found = found.inspect_err(|_| runner.unfinished = Some(fit.model.clone()))?;
        fit.model.set_inverse_temperature(found);
    }
    Ok(fit.model)
}

/// The model's own fit, and then those of any calibration folds that ran beside it.
fn boost(
    backend: &mut dyn Backend,
    spec: FitSpec,
    hooks: Hooks,
    runner: &mut Runner,
) -> Result<Vec<FinishedFit>> {
    if !hooks.any()
        && let Some(folds) = calibration::folds_to_start_early(backend, spec)?
    {
        let specs: Vec<_> = std::iter::once(spec).chain(folds.specs(spec)).collect();
        if let Some(fits) = runner.fit_side_by_side(backend, &specs)? {
            return Ok(fits);
        }
    }
    Ok(vec![runner.fit(backend, spec, hooks)?])
}
