//! The way into training: prepare rows once, then fit them any number of times.
//!
//! A fit goes through these stages, each in a module of its own: its options are checked, rows are
//! held out, the rounds are boosted, a classifier is calibrated, and the warnings are written.

mod fallback;
mod options;
mod progress_check;
mod scant_validation;
mod warm_start;
mod warnings;

use std::sync::Arc;

use stumpwise_model::support::UsedColumns;
use stumpwise_model::{Dataset, Error, Model, Result, Schema, Threads};

use crate::backend::{Backend, Client};
use crate::boost::{CheckedParams, FinishedFit, FitSpec, Hooks, Runner, ValidationRows};
use crate::calibration::{self, Calibrator};
use crate::cpu::CpuBackend;
use crate::holdout::{self, Groups, HoldoutPool};
use crate::params::{CategoricalFeatures, Device, Params, RunOptions};
use crate::prepare::PreparedData;
use fallback::falls_back;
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
    /// The columns that the back end holds, if it was not given all.
    used_columns: Option<Arc<UsedColumns>>,
}

impl<'a> Trainer<Box<dyn Backend + 'a>> {
    /// Bins the rows on the device that `run` names. It never falls back to another.
    ///
    /// This crate has no GPU code, so `open_gpu` makes the back end for the GPU with a given
    /// number. Pass `stumpwise_gpu::GpuBackend::new`. `known` is as in
    /// [`Trainer::with_known_schema`].
    pub fn on_device<G: Backend + 'a>(
        data: Dataset<'a>,
        params: &Params,
        run: &RunOptions,
        known: Option<&Schema>,
        open_gpu: impl FnOnce(Dataset<'a>, u32, Threads) -> Result<G>,
    ) -> Result<Self> {
        let threads = Threads::new(run.n_jobs);
        let backend: Box<dyn Backend> = match run.device()? {
            Device::Cpu => Box::new(CpuBackend::new(data, threads)),
            Device::Cuda(number) => Box::new(open_gpu(data, number, threads)?),
        };
        Self::with_known_schema(backend, params, threads, known)
    }

    /// [`Trainer::on_device`] for fits with just these parameters, no monitor, and no warm start
    /// unless `known` is given. The empty columns of a very wide sparse table then cost nothing.
    pub fn for_plain_fit<G: Backend + 'a>(
        data: &'a Dataset,
        params: &Params,
        run: &RunOptions,
        known: Option<&Schema>,
        open_gpu: impl FnOnce(Dataset<'a>, u32, Threads) -> Result<G>,
    ) -> Result<Self> {
        let refers_to_columns = known.is_some()
            || params.max_features.is_some()
            || params.has_constraints()
            || params.categorical_features != CategoricalFeatures::Auto;
        let Some(used) = (!refers_to_columns).then(|| UsedColumns::of(data.table())).flatten()
        else {
            return Self::on_device(data.view(), params, run, known, open_gpu);
        };
        let mut trainer = Self::on_device(used.narrow(data)?, params, run, None, open_gpu)?;
        trainer.used_columns = Some(used.with_classes_of(trainer.schema()));
        Ok(trainer)
    }
}

impl<B: Backend> Trainer<B> {
    /// Finds the schema and bins the rows. Of the parameters, only `categorical_features` and
    /// the categories that `monotonic_cst` lists are fixed from here on.
    pub fn new(backend: B, params: &Params, threads: Threads) -> Result<Self> {
        Self::with_known_schema(backend, params, threads, None)
    }

    /// The same, for a warm start from a model of the `known` schema. Its classes and categories
    /// are kept, whether or not the rows have them.
    pub fn with_known_schema(
        mut backend: B,
        params: &Params,
        threads: Threads,
        known: Option<&Schema>,
    ) -> Result<Self> {
        let workload = |task| Ok(CheckedParams::new(params, task)?.workload());
        let prepared = PreparedData::new(&mut backend, params, known, threads, workload)?;
        Ok(Self::of_prepared(backend, Arc::new(prepared), threads))
    }

    /// A trainer for rows that are binned already, such as a fork of another trainer's.
    pub(crate) fn of_prepared(backend: B, prepared: Arc<PreparedData>, threads: Threads) -> Self {
        Self { backend, prepared, threads, unfinished: None, used_columns: None }
    }

    /// The features and classes.
    pub fn schema(&self) -> &Schema {
        self.used_columns.as_ref().map_or(&self.prepared.schema, |used| used.wide_schema())
    }

    /// Fits a model.
    pub fn fit(&mut self, params: &Params, options: FitOptions) -> Result<Fit> {
        let stages = FitStages {
            backend: &mut self.backend,
            prepared: &self.prepared,
            threads: self.threads,
            unfinished: &mut self.unfinished,
        };
        let Some(used) = &self.used_columns else { return stages.run(params, options) };
        let FitOptions {
            validation,
            groups,
            warm_start: None,
            held_out,
            observer,
            monitor: None,
            loss,
            learner,
            init,
        } = options
        else {
            let reason = "make the trainer with on_device";
            return Err(Error::conflict("for_plain_fit", "a warm start or a monitor", reason));
        };
        let validation = validation.map(|data| used.narrow(data)).transpose()?;
        let options = FitOptions {
            validation: validation.as_ref(),
            groups,
            held_out,
            observer: observer.map(|observer| observer as _),
            loss: loss.map(|loss| loss as _),
            learner: learner.map(|learner| learner as _),
            init: init.map(|init| init as _),
            ..FitOptions::default()
        };
        let mut fit = stages.run(params, options)?;
        used.widen(&mut fit.model);
        Ok(fit)
    }

    /// The rounds that the last fit had finished when it failed, uncalibrated. A warm start
    /// can go on from them.
    pub fn take_unfinished(&mut self) -> Option<Model> {
        let mut model = self.unfinished.take()?;
        self.used_columns.iter().for_each(|used| used.widen(&mut model));
        Some(model)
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
        let schema = &prepared.schema;
        let params = &match options.loss {
            Some(_) => CheckedParams::with_custom_loss(params, schema.task())?,
            None => CheckedParams::new(params, schema.task())?,
        };
        options.check(params, schema)?;
        let earlier = options
            .warm_start
            .map(|earlier| warm_start::prepare(earlier, params, schema, options.learner.is_some()));
        let earlier = earlier.transpose()?;

        let held_out = HeldOut::choose(&mut Client::new(backend), prepared, params, &options)?;
        let spec = FitSpec {
            params,
            prepared,
            held_out: &held_out.all,
            validation: match options.validation {
                Some(data) => ValidationRows::Given(data),
                None if params.stops_early() => ValidationRows::HeldOut(&held_out.validation),
                None => ValidationRows::None,
            },
            groups: held_out.groups.as_ref(),
            // A model that only gives class frequencies has no real trees, so the fit starts afresh.
            warm_start: earlier.as_deref().filter(|earlier| !falls_back(earlier, params)),
            is_calibration_fold: false,
            threads,
        };

        let hooks = Hooks {
            loss: options.loss,
            learner: options.learner,
            monitor: options.monitor,
            init: options.init,
        };
        let stays_on_this_thread = hooks.any() || backend.needs_callers_thread();
        let loop_threads = if stays_on_this_thread { Threads::ONE } else { threads };
        let mut runner = Runner::new(options.observer, loop_threads, params.n_estimators);
        let outcome = boost_and_calibrate(backend, spec, hooks, &mut runner);
        let restore_classes = |model: &mut Model| {
            spec.warm_start.and_then(|earlier| warm_start::restore_classes(model, earlier))
        };
        let mut fit = outcome.inspect_err(|_| {
            *unfinished = runner.unfinished.filter(|model| !model.trees().is_empty());
            unfinished.as_mut().map(restore_classes);
            // The options' check has passed these costs.
            _ = unfinished.as_mut().map(|model| model.set_cost_matrix(params.cost_matrix.clone()));
        })?;
        if let Some(earlier) = spec.warm_start {
            warm_start::keep_calibration(&mut fit.model, earlier, params);
            fit.warnings.extend(warm_start::no_new_round_warning(earlier, params));
        }
        // Costs come last, so that they change neither the trees nor the calibration.
        fit.model.set_cost_matrix(params.cost_matrix.clone())?;
        fit.warnings.splice(..0, prepared.warnings.iter().cloned());
        fit.warnings.extend(restore_classes(&mut fit.model));
        fit.warnings.extend(warnings::of(&fit.model, params, prepared.rows));
        let has_new_rounds = fit.model.round_count() > spec.old_rounds();
        if has_new_rounds && spec.groups.is_some() && !held_out.validation.is_empty() {
            fit.model.training_mut().rows_before_holdout = Some(prepared.rows);
        }
        Ok(fit)
    }
}

/// The rows that a fit does not train on, by ascending number.
struct HeldOut {
    all: Vec<u64>,
    /// Those of them that early stopping watches.
    validation: Vec<u64>,
    groups: Option<Groups>,
}

impl HeldOut {
    fn choose(
        client: &mut Client,
        prepared: &PreparedData,
        params: &Params,
        options: &FitOptions,
    ) -> Result<Self> {
        let groups = options.groups.map(|given| Groups::new(given, client, prepared.rows));
        let groups = groups.transpose()?;
        let excluded = &options.held_out_numbers(client, prepared.rows)?;
        let mut validation = Vec::new();
        if params.stops_early() && options.validation.is_none() {
            let pool = HoldoutPool::for_early_stopping(params, prepared.rows);
            let pool = HoldoutPool { excluded, groups: groups.as_ref(), ..pool };
            validation = pool.early_stopping_rows(client, params.validation_fraction)?;
        }
        Ok(Self { all: holdout::union(excluded, &validation), validation, groups })
    }
}

fn boost_and_calibrate(
    backend: &mut dyn Backend,
    spec: FitSpec,
    mut hooks: Hooks,
    runner: &mut Runner,
) -> Result<Fit> {
    let mut fits = boost(backend, spec, hooks.reborrow(), runner)?;
    let (mut fit, mut warnings) = (fits.remove(0), Vec::new());
    if fit.is_unchanged {
        if !runner.was_stopped {
            warnings.push("These rows are all of one class, so no round was added.".into());
        }
    } else if falls_back(&fit.model, spec.params) {
        fallback::predict_class_frequencies(&mut fit.model, fit.training_rows);
    } else {
        let mut finish = || {
            warnings.extend(progress_check::warning(&mut Client::new(backend), spec, &fit)?);
            warnings.extend(scant_validation::warning(
                &mut Client::new(backend),
                spec,
                &fit.model,
            )?);
            let (hooks, early_folds) = (hooks.reborrow(), std::mem::take(&mut fits));
            let calibrator = Calibrator { backend, runner, spec, hooks, early_folds };
            calibration::is_wanted(spec).then(|| calibrator.inverse_temperature(&fit)).transpose()
        };
        let found = finish().inspect_err(|_| runner.unfinished = Some(fit.model.clone()))?;
        found.into_iter().for_each(|found| fit.model.set_inverse_temperature(found));
    }
    Ok(Fit { model: fit.model, warnings })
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
        let params = &spec.params.with_rounds(folds.short_rounds(spec.params.n_estimators));
        let specs: Vec<_> =
            std::iter::once(spec).chain(folds.specs(FitSpec { params, ..spec })).collect();
        if let Some(fits) = runner.fit_side_by_side(backend, &specs)? {
            return Ok(fits);
        }
    }
    Ok(vec![runner.fit(backend, spec, hooks)?])
}
