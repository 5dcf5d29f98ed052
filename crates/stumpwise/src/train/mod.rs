//! The way into training: prepare rows once, then fit them.

mod calibrate;
mod drive;
mod edges;
mod evidence;
mod hold_out;
mod hooks;
mod prepare;
mod review;
pub mod tune;

use std::sync::Arc;

pub(crate) use evidence::Evidence;
pub use hooks::{CustomLoss, Learner, Lesson, Observer, Progress};
pub(crate) use prepare::Prepared;

use crate::boost::{Booster, Hooks, Job};
use crate::params::CheckedParams;
use crate::random::Purpose;
use crate::rows::{Rows, forks};
use crate::{Calibration, CpuRows, Dataset, Error, Model, Params, Result, Schema, Task, Threads};
use calibrate::{Folds, Material};
use drive::Driver;
use hold_out::{Candidates, union};

/// Early stopping holds out no more rows than this: they would not change its decision.
const MOST_VALIDATION_ROWS: f64 = 100_000.0;

/// What a fit can be given beside its parameters.
#[derive(Default)]
pub struct FitOptions<'a> {
    /// Rows for early stopping and calibration, in place of rows held out of training.
    pub validation: Option<&'a Dataset<'a>>,
    /// A model to add rounds to, up to `n_estimators` in all.
    pub warm_start: Option<&'a Model>,
    /// Rows to leave out, ascending, as cross-validation does.
    pub held_out: &'a [u32],
    /// Is told of progress, and may stop the fit.
    pub observer: Option<&'a mut dyn Observer>,
    /// Replaces the `loss` parameter.
    pub loss: Option<&'a mut dyn CustomLoss>,
    /// Replaces the built-in trees.
    pub learner: Option<&'a mut dyn Learner>,
}

/// The outcome of a fit.
#[derive(Clone, Debug)]
pub struct Fit {
    /// The model.
    pub model: Model,
    /// What the user should hear about it, a sentence or two each.
    pub warnings: Vec<String>,
}

/// Rows that are binned once, and can then be fitted any number of times.
#[derive(Clone)]
pub struct Trainer<R> {
    rows: R,
    prepared: Arc<Prepared>,
    threads: Threads,
    unfinished: Option<Model>,
}

impl<R: Rows> Trainer<R> {
    /// Finds the schema and bins the rows. Of the parameters, only `categorical_features` is
    /// fixed from here on.
    pub fn new(mut rows: R, params: &Params, threads: Threads) -> Result<Self> {
        let prepared = Arc::new(Prepared::new(&mut rows, params, threads)?);
        Ok(Self { rows, prepared, threads, unfinished: None })
    }

    /// The features and classes.
    pub fn schema(&self) -> &Schema {
        &self.prepared.schema
    }

    /// Fits a model.
    pub fn fit(&mut self, params: &Params, options: FitOptions) -> Result<Fit> {
        fit_rows(
            &mut self.rows,
            (&self.prepared, self.threads),
            params,
            options,
            &mut self.unfinished,
        )
    }

    /// The rounds that the last fit had finished when it failed, uncalibrated. A warm start
    /// can go on from them.
    pub fn take_unfinished(&mut self) -> Option<Model> {
        self.unfinished.take()
    }
}

/// Fits a model on all cores.
pub fn fit(data: Dataset, params: &Params) -> Result<Model> {
    let threads = Threads::default();
    let mut trainer = Trainer::new(CpuRows::new(data, threads), params, threads)?;
    Ok(trainer.fit(params, FitOptions::default())?.model)
}

fn fit_rows(
    rows: &mut dyn Rows,
    (prepared, threads): (&Prepared, Threads),
    params: &Params,
    options: FitOptions,
    unfinished: &mut Option<Model>,
) -> Result<Fit> {
    let params = &params.check(prepared.schema.task())?;
    review::check_options(params, &prepared.schema, &options)?;
    let left_out = numbers_of(options.held_out, rows.kept_rows());
    let own_validation = match options.validation {
        None if params.early_stopping => validation_rows(rows, prepared, params, &left_out)?,
        _ => Vec::new(),
    };
    let held_out = &union(&left_out, &own_validation);
    let warm_start = options.warm_start.filter(|warm| !review::learned_nothing(warm));
    let job = Job { params, prepared, held_out, warm_start, is_twin: false, threads };
    let mut hooks = Hooks { loss: options.loss, learner: options.learner };
    let threads = if hooks.any() || rows.needs_callers_thread() { Threads::ONE } else { threads };
    let mut driver = Driver {
        observer: options.observer,
        threads,
        done: 0,
        total: params.n_estimators,
        was_stopped: false,
    };

    let wants_factor =
        params.calibration == Calibration::Auto && prepared.schema.task() == Task::Classification;
    let validation = (options.validation, own_validation);
    let Boosted { mut model, training_rows, material } =
        boost(rows, job, hooks.reborrow(), (validation, wants_factor), &mut driver)?;
    let finished = material.and_then(|material| {
        if review::learned_nothing(&model) {
            review::fall_back_on_frequencies(&mut model, training_rows);
        } else if wants_factor {
            let fitted = calibrate::Fitted { model: &model, job, training_rows };
            model.probability_factor = fitted.factor(rows, material, hooks, &mut driver)?;
        }
        Ok(())
    });
    match finished {
        Ok(()) => Ok(Fit { warnings: review::warnings(&model, prepared.rows), model }),
        Err(error) => {
            *unfinished = (!model.trees.is_empty()).then_some(model);
            Err(error)
        }
    }
}

/// The rounds of a fit, and what it leaves to calibrate by, or else the error that ended it.
struct Boosted {
    model: Model,
    training_rows: u64,
    material: Result<Material>,
}

/// The caller's validation rows, or else those that are held out for it, if any.
type ValidationRows<'a> = (Option<&'a Dataset<'a>>, Vec<u64>);

/// Runs the rounds, with twins beside them if calibration is likely to need some.
fn boost(
    rows: &mut dyn Rows,
    job: Job,
    mut hooks: Hooks,
    (validation, wants_factor): (ValidationRows, bool),
    driver: &mut Driver,
) -> Result<Boosted> {
    let wants_sample = wants_factor
        && validation.0.is_none()
        && validation.1.is_empty()
        && hooks.learner.is_none();
    let folds = if wants_sample && !hooks.any() { Folds::if_likely(rows, job)? } else { None };
    if let Some(folds) = &folds
        && let Some((mut forks, threads)) = forks(rows, 1 + folds.len(), job.threads)
        && let [own, others @ ..] = &mut forks[..]
    {
        let job = Job { threads, ..job };
        let mut boosters = vec![Booster::new(&mut **own, job, Hooks::default())?];
        for (fold, fork) in others.iter_mut().enumerate() {
            boosters.push(folds.start(fold, &mut **fork, job, Hooks::default())?);
        }
        return Ok(run(boosters, wants_sample, driver));
    }
    let mut booster = Booster::new(rows, job, hooks.reborrow())?;
    booster.validate_on(validation.0, validation.1, true)?;
    Ok(run(vec![booster], wants_sample, driver))
}

/// Runs a fit, which comes first, and its twins.
fn run(mut boosters: Vec<Booster>, wants_sample: bool, driver: &mut Driver) -> Boosted {
    let outcome = driver.run(&mut boosters);
    let mut booster = boosters.remove(0);
    let training_rows = booster.setup.training_rows();
    let count = calibrate::sample_rows(training_rows);
    let sample =
        outcome.and_then(|()| wants_sample.then(|| booster.training_sample(count)).transpose());
    let (model, validation) = booster.finish();
    let twins = boosters.into_iter().map(Booster::finish).collect();
    Boosted {
        model,
        training_rows,
        material: sample.map(|training_sample| Material { validation, training_sample, twins }),
    }
}

/// The back end's numbers of the caller's rows, of which those of weight 0 have none.
fn numbers_of(rows: &[u32], kept: Option<&[u32]>) -> Vec<u64> {
    let number = |row: &u32| kept.map_or(Some(*row as usize), |kept| kept.binary_search(row).ok());
    rows.iter().filter_map(number).map(|number| number as u64).collect()
}

/// The rows that early stopping holds out of `rows` rows of these classes, found without a fit.
pub(crate) fn early_stopping_rows(
    params: &CheckedParams,
    rows: usize,
    class_of: impl Fn(usize) -> u32,
) -> Vec<u64> {
    let (share, key) = (params.validation_fraction, Purpose::Validation.key(params.seed));
    let numbers = crate::random::sample(rows as u64, (MOST_VALIDATION_ROWS / share) as usize, key);
    let classes = numbers.iter().map(|&row| class_of(row as usize)).collect();
    Candidates::order(classes, numbers, key).fold(share, 0)
}

fn validation_rows(
    rows: &mut dyn Rows,
    prepared: &Prepared,
    params: &CheckedParams,
    out: &[u64],
) -> Result<Vec<u64>> {
    let (share, key) = (params.validation_fraction, Purpose::Validation.key(params.seed));
    let held =
        Candidates::draw(rows, prepared.rows, (MOST_VALIDATION_ROWS / share) as usize, out, key)?
            .fold(share, 0);
    if held.is_empty() {
        let problem = format!(
            "validation_fraction={share} of {} rows leaves none for early stopping, as each class keeps one for training",
            prepared.rows
        );
        return Err(Error::Data(problem));
    }
    Ok(held)
}
