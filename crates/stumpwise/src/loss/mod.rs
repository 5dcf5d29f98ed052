//! The losses of gradient boosting and of AdaBoost.R2.
//!
//! A loss for gradient boosting is one file that implements [`DifferentiableLoss`]. Checking
//! parameters, training on the CPU and on a cluster, validation and diagnostics all ask that file.
//! To add one, give it a name in [`Loss`] and an arm in [`Loss::differentiable`]. A GPU cannot call
//! Rust, so it refuses a loss until its kernels repeat [`DifferentiableLoss::derivatives`].
//!
//! # Terms
//!
//! - A row's *scores* are the sums of its leaves' values so far: log odds for classes, and the
//!   prediction in regression. There is one for each *output*.
//! - An *active class* is one that has weight in the fit. They are numbered from 0.
//! - A *residual* is a regression target less its score.
//! - A *Newton step* is the value that a leaf gets: its rows' negative gradients, summed, over
//!   their Hessians, summed.

mod huber;
mod log_loss;
mod r2;
mod squared_error;

use stumpwise_model::Task;

pub use r2::R2Loss;

words! {
    /// The loss of R2 or of gradient boosting.
    Loss {
        /// R2: a row's error over the largest error.
        Linear = "linear",
        /// R2: the square of the linear loss.
        Square = "square",
        /// R2: 1 - exp(-linear loss). Gradient: AdaBoost's own loss.
        Exponential = "exponential",
        /// Gradient, for classes.
        LogLoss = "log_loss",
        /// Gradient, for regression.
        SquaredError = "squared_error",
        /// Gradient, for regression with outliers.
        Huber = "huber",
        /// Marks a model that was fitted with a function of your own. Give that function to refit.
        Custom = "custom",
    }
}

impl Loss {
    /// Its definition, if gradient boosting minimises it by Newton steps. The first one in
    /// [`Loss`] for a task is that task's default.
    pub(crate) fn differentiable(self) -> Option<&'static dyn DifferentiableLoss> {
        match self {
            Self::LogLoss => Some(&log_loss::LogLoss),
            Self::SquaredError => Some(&squared_error::SquaredError),
            Self::Huber => Some(&huber::Huber),
            Self::Linear | Self::Square | Self::Exponential | Self::Custom => None,
        }
    }
}

/// All that gradient boosting needs to know of a loss. The defaults suit squared error.
pub trait DifferentiableLoss: Sync {
    /// Whether it is for classes or for numbers.
    fn task(&self) -> Task;

    /// The score that all rows have before the first round.
    fn base_score(&self) -> BaseScore;

    /// The quantile of the absolute residuals that it wants in [`ResidualSizes::quantile`], if any.
    fn residual_quantile(&self) -> Option<f64> {
        None
    }

    /// A positive number that no row's gradient exceeds in size, in the next round.
    ///
    /// Histograms sum integers of a fixed range, so [`DifferentiableLoss::derivatives`] divides the
    /// gradients by this. The tighter it is, the more digits of them are kept.
    fn gradient_scale(&self, residuals: ResidualSizes) -> f64;

    /// Replaces each score by the negative gradient divided by `scale`, which must then be between
    /// -1 and 1, and writes the [Hessian](Derivatives::hessian), which must be between 0 and 1.
    ///
    /// Every machine has to get the same bits, so use only arithmetic, `sqrt`, and the `exp` and
    /// `ln` of `stumpwise_model::support::math`.
    fn derivatives(&self, rows: &mut LossBlock, scale: f64);

    /// The largest Newton step that a leaf may take. It keeps a leaf whose Hessians are near 0 from
    /// an infinite value, but is too loose to make a fit converge.
    fn max_step(&self, residuals: ResidualSizes) -> f64 {
        residuals.largest
    }

    /// In regression, what early stopping and the history measure on the validation rows. Any
    /// loss but squared error should give its own mean, or another loss would stop it early.
    /// Classifiers of every algorithm are measured by their calibrated log loss.
    fn validation_loss(&self, targets: &[f64], scores: &[f64], weights: &[f64]) -> f64 {
        mean_squared_error(targets, scores, weights)
    }
}

/// A score with which to begin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BaseScore {
    /// The log odds of the classes' shares of the weight.
    LogOdds,
    /// The weighted mean of the targets.
    Mean,
    /// Their weighted median.
    Median,
}

/// How far the training rows' scores are from their targets. Both are 0 for classes.
#[derive(Clone, Copy, Debug, Default)]
pub struct ResidualSizes {
    /// The largest absolute residual.
    pub largest: f64,
    /// The [quantile that the loss asks for](DifferentiableLoss::residual_quantile), or else 0.
    pub quantile: f64,
}

/// The rows of a [`LossBlock`]. Loops of a fixed length become vector code without a remainder.
pub const LOSS_BLOCK_ROWS: usize = 256;

/// One number for each row of a [`LossBlock`].
pub type BlockColumn<T = f64> = [T; LOSS_BLOCK_ROWS];

/// Some rows whose derivatives are wanted. Places past the last row hold anything, and whatever is
/// written to them is ignored.
pub struct LossBlock<'a> {
    /// Each row's active class.
    pub classes: &'a BlockColumn<u16>,
    /// In regression, each row's target.
    pub targets: &'a [f64],
    /// For each output, the scores on entry and the scaled negative gradients on return.
    pub scores: &'a mut [BlockColumn],
    /// For each output, room for the Hessians.
    pub hessians: &'a mut [BlockColumn],
}

/// The derivatives of a loss at one score.
pub struct Derivatives {
    /// Minus the first derivative, divided by the [scale](DifferentiableLoss::gradient_scale).
    pub negative_gradient: f64,
    /// The curvature that a Newton step divides by. Give the second derivative only if it does not
    /// fade for large residuals, or the steps overshoot and the fit diverges. For a robust loss give
    /// the negative gradient divided by the residual, as `huber.rs` does.
    pub hessian: f64,
}

impl LossBlock<'_> {
    /// For regression: writes the derivatives that `of_residual` gives each row. Call it from a
    /// function inside `vectorized!`, which compiles the loop for each instruction set.
    #[inline(always)]
    pub fn map_residuals(&mut self, of_residual: impl Fn(f64) -> Derivatives) {
        let (scores, hessians) = (&mut self.scores[0], &mut self.hessians[0]);
        for row in 0..self.targets.len().min(LOSS_BLOCK_ROWS) {
            let derivatives = of_residual(self.targets[row] - scores[row]);
            (scores[row], hessians[row]) = (derivatives.negative_gradient, derivatives.hessian);
        }
    }
}

/// The weighted mean of the squared residuals, kept finite so that a model file can hold it.
pub fn mean_squared_error(targets: &[f64], scores: &[f64], weights: &[f64]) -> f64 {
    let residuals = targets.iter().zip(scores).map(|(target, score)| target - score);
    let total: f64 =
        residuals.zip(weights).map(|(residual, weight)| weight * residual * residual).sum();
    (total / weights.iter().sum::<f64>()).min(f64::MAX)
}
