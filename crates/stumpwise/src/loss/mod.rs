//! The losses of gradient boosting and of AdaBoost.R2.
//!
//! A loss for gradient boosting is one file that implements [`DifferentiableLoss`]. Checking
//! parameters, training on the CPU and on a cluster, validation and diagnostics all ask that file.
//! To add one, give it a name in [`Loss`] and an arm in [`Loss::differentiable`]. A GPU cannot call
//! Rust, so it refuses a loss until its kernels repeat [`DifferentiableLoss::evaluate`].
//!
//! # Terms
//!
//! - A row's *scores* are the sums of its leaves' values so far: log odds for classes, and in
//!   regression the prediction or its logarithm. There is one for each *output*.
//! - An *active class* is one that has weight in the fit. They are numbered from 0.
//! - A *residual* is a regression target less its score.
//! - A *Newton step* is a leaf's negative gradients, summed, over its Hessians, summed.
//! - A loss's *parameter* is the one number that shapes it in a round: Huber's δ, the quantile, or
//!   Tweedie's power.

mod block;
mod exponential;
mod huber;
mod log_loss;
mod quantile;
mod r2;
mod squared_error;
mod tweedie;

use stumpwise_model::{Link, Task, ValueMetrics};

pub use block::{BlockColumn, Derivatives, LOSS_BLOCK_ROWS, LossBlock, mean_loss};
pub use r2::R2Loss;
pub use squared_error::mean_squared_error;

words! {
    /// The loss of R2 or of gradient boosting.
    Loss {
        /// R2: a row's error over the largest error.
        Linear = "linear",
        /// R2: the square of the linear loss.
        Square = "square",
        /// Gradient and gbm, for classes.
        LogLoss = "log_loss",
        /// R2: 1 - exp(-linear loss). Gradient and gbm, for classes: AdaBoost's own loss.
        Exponential = "exponential",
        /// Gradient and gbm: predicts the mean.
        SquaredError = "squared_error",
        /// Gradient and gbm, for targets with outliers: squared error for the share alpha of the
        /// rows that are fitted best, and absolute error for the rest.
        Huber = "huber",
        /// Gbm: predicts the median.
        AbsoluteError = "absolute_error",
        /// Gbm: predicts the quantile alpha.
        Quantile = "quantile",
        /// Gradient and gbm, for counts and rates, which are at least 0.
        Poisson = "poisson",
        /// Gradient and gbm, for amounts above 0 whose spread grows with their size.
        Gamma = "gamma",
        /// Gradient and gbm, for amounts that are often 0. It lies between poisson and gamma, by
        /// power.
        Tweedie = "tweedie",
        /// Marks a model that was fitted with a function of your own. Give that function to refit.
        Custom = "custom",
    }
}

impl Loss {
    /// Its definition, if gradient boosting can minimise it. The first one in [`Loss`] for a task
    /// is that task's default.
    pub(crate) fn differentiable(self) -> Option<&'static dyn DifferentiableLoss> {
        match self {
            Self::LogLoss => Some(&log_loss::LogLoss),
            Self::Exponential => Some(&exponential::Exponential),
            Self::SquaredError => Some(&squared_error::SquaredError),
            Self::Huber => Some(&huber::Huber),
            Self::AbsoluteError => Some(&quantile::ABSOLUTE_ERROR),
            Self::Quantile => Some(&quantile::QUANTILE),
            Self::Poisson => Some(&tweedie::POISSON),
            Self::Gamma => Some(&tweedie::GAMMA),
            Self::Tweedie => Some(&tweedie::TWEEDIE),
            Self::Linear | Self::Square | Self::Custom => None,
        }
    }
}

/// The parameters of a fit that shape its loss.
#[derive(Clone, Copy, Debug)]
pub struct LossSettings {
    pub alpha: f64,
    pub power: f64,
}

/// All that gradient boosting needs to know of a loss. The defaults suit squared error.
pub trait DifferentiableLoss: Sync {
    /// Whether it is for classes or for numbers.
    fn task(&self) -> Task {
        match self.link() {
            Link::Identity | Link::Log => Task::Regression,
            Link::Softmax { .. } | Link::ScikitLearn => Task::Classification,
        }
    }

    /// How its scores become predictions, before any calibration.
    fn link(&self) -> Link {
        Link::Identity
    }

    /// The targets for which it is defined.
    fn domain(&self, _: LossSettings) -> Domain {
        Domain::All
    }

    /// The score that all rows have before the first round.
    fn base_score(&self, settings: LossSettings) -> BaseScore;

    /// The quantile of the absolute residuals that it wants in [`ResidualSizes::quantile`], if any.
    fn residual_quantile(&self, _: LossSettings) -> Option<f64> {
        None
    }

    /// Its parameter for the next round.
    fn parameter(&self, _: LossSettings, _: ResidualSizes) -> f64 {
        0.0
    }

    /// Replaces each score by the negative gradient, and writes each row's loss and its
    /// [Hessians](Derivatives::hessian). The losses are not negative, and may be any multiple of the
    /// one whose derivatives are given: where scikit-learn has the loss, it is that of `train_score_`.
    ///
    /// Every machine has to get the same bits, so use only arithmetic, `sqrt`, and the `exp` and
    /// `ln` of `stumpwise_model::support::math`.
    fn evaluate(&self, rows: &mut LossBlock, losses: &mut BlockColumn, parameter: f64);

    /// How gbm finds the value of a leaf.
    fn line_search(&self, parameter: f64) -> LineSearch;

    /// The largest Newton step that a leaf of `gradient` may take, or `None` if that algorithm is
    /// not to take any. It keeps a leaf whose Hessians are near 0 from an infinite value, but is too
    /// loose to make a fit converge.
    fn max_step(&self, residuals: ResidualSizes) -> Option<f64> {
        Some(residuals.largest)
    }

    /// Over [`Domain::NotNegative`], the Hessian of a target of 0 that is predicted to be `mean`.
    /// From this `gradient` finds the least Hessian of a leaf.
    fn hessian_of_zero(&self, _: LossSettings, _mean: f64) -> f64 {
        0.0
    }

    /// The same loss, if its gradients have a bound that is known before they are computed. That
    /// saves `gradient` a pass over the rows.
    fn bounded(&self) -> Option<&dyn BoundedLoss> {
        None
    }

    /// In regression, what early stopping, the history and a search measure on other rows.
    fn validation_loss(&self, settings: LossSettings, rows: ScoredRows) -> f64 {
        mean_loss(self, self.parameter(settings, ResidualSizes::default()), rows)
    }

    /// In regression, the name of [that measure](Self::validation_loss), if diagnostics are to go by
    /// it and not by squared errors.
    fn metric_name(&self) -> Option<&'static str> {
        None
    }

    /// In regression, fills in the metrics that are its own.
    fn add_metrics(&self, _: LossSettings, _: ScoredRows, _: &mut ValueMetrics) {}
}

/// A loss whose derivatives can be scaled for the histograms as they are computed.
pub trait BoundedLoss {
    /// A positive number that no row's gradient exceeds in size, in the next round.
    ///
    /// Histograms sum integers of a fixed range, so [`BoundedLoss::derivatives`] divides the
    /// gradients by this. The tighter it is, the more digits of them are kept.
    fn gradient_scale(&self, residuals: ResidualSizes) -> f64;

    /// Replaces each score by the negative gradient divided by `scale`, which must then be between
    /// -1 and 1, and writes the [Hessian](Derivatives::hessian), which must be between 0 and 1.
    fn derivatives(&self, rows: &mut LossBlock, scale: f64);
}

/// The targets for which a loss is defined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Domain {
    All,
    TwoClasses,
    /// Numbers of at least 0, which are not all 0.
    NotNegative,
    Positive,
}

impl Domain {
    /// The least target in it.
    pub fn least(self) -> f64 {
        match self {
            Self::All | Self::TwoClasses => f64::NEG_INFINITY,
            Self::NotNegative => 0.0,
            Self::Positive => 0f64.next_up(),
        }
    }
}

/// A score with which to begin.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BaseScore {
    /// The log odds of the classes' shares of the weight.
    LogOdds,
    /// The weighted mean of the targets.
    Mean,
    /// Its logarithm.
    LogMean,
    /// Their weighted quantile at this share.
    Quantile(f64),
}

/// How gbm finds the value of a leaf from the rows in it (Friedman, 2001, section 4).
#[derive(Clone, Copy, Debug)]
pub enum LineSearch {
    /// Their mean negative gradient.
    MeanGradient,
    /// This function of the sums of their negative gradients and Hessians, and of the parameter.
    FromDerivatives(fn(Derivatives, f64) -> f64),
    /// The quantile of their residuals at this share.
    Quantile(f64),
    /// The median of their residuals, plus the mean of the differences from it, clipped to this size.
    ClippedMean(f64),
}

impl LineSearch {
    /// One Newton step, or none where the loss has no curvature left.
    const NEWTON_STEP: Self = Self::FromDerivatives(|sums, _| {
        if sums.hessian > 0.0 { sums.negative_gradient / sums.hessian } else { 0.0 }
    });
}

/// How far the training rows' scores are from their targets. Both are 0 for classes.
#[derive(Clone, Copy, Debug, Default)]
pub struct ResidualSizes {
    /// The largest absolute residual.
    pub largest: f64,
    /// The [quantile that the loss asks for](DifferentiableLoss::residual_quantile), or else 0.
    pub quantile: f64,
}

/// Rows on the host, with their scores.
#[derive(Clone, Copy)]
pub struct ScoredRows<'a> {
    /// Each row's active class. Empty in regression.
    pub classes: &'a [u16],
    /// Empty for classes.
    pub targets: &'a [f64],
    /// For each row in turn, a score for each output.
    pub scores: &'a [f64],
    pub weights: &'a [f64],
}
