//! The way into training.

mod hooks;

pub use hooks::{CustomLoss, Learner, Lesson, Observer, Progress};

use crate::{Dataset, Error, Model, Params, Result, Schema, Threads};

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
pub struct Trainer<R>(R, Schema);

/// Rows in this process.
#[derive(Clone)]
pub struct CpuRows<'a>(Dataset<'a>);

impl<'a> CpuRows<'a> {
    /// Holds a data set.
    pub fn new(data: Dataset<'a>, _threads: Threads) -> Self {
        Self(data)
    }
}

impl<R> Trainer<R> {
    /// Finds the schema and bins the rows.
    pub fn new(rows: R, _params: &Params, _threads: Threads) -> Result<Self> {
        Ok(Self(rows, Schema::default()))
    }

    /// The features and classes.
    pub fn schema(&self) -> &Schema {
        &self.1
    }

    /// Fits a model.
    pub fn fit(&mut self, _params: &Params, _options: FitOptions) -> Result<Fit> {
        Err(Error::Unsupported("training is not built yet".into()))
    }
}

/// Fits a model on all cores.
pub fn fit(data: Dataset, params: &Params) -> Result<Model> {
    let threads = Threads::default();
    let mut trainer = Trainer::new(CpuRows::new(data, threads), params, threads)?;
    Ok(trainer.fit(params, FitOptions::default())?.model)
}
