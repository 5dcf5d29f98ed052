//! Huber's loss: squared error for residuals up to a size δ, and absolute error beyond it.
//!
//! δ is set anew in each round, from the residuals (Friedman, 2001, section 4.4). No gradient is
//! larger than δ, so δ is also the gradient scale.

use stumpwise_model::{Task, vectorized};

use super::{BaseScore, Derivatives, DifferentiableLoss, LossBlock, ResidualSizes};

/// The share of the weight for which the loss is squared error, as in scikit-learn.
const INLIER_SHARE: f64 = 0.9;

/// A δ below this share of the largest residual is taken as 0. Most rows are then fitted exactly,
/// and the rest get squared error.
const MIN_RELATIVE_DELTA: f64 = 1e-100;

pub struct Huber;

impl DifferentiableLoss for Huber {
    fn task(&self) -> Task {
        Task::Regression
    }

    fn base_score(&self) -> BaseScore {
        BaseScore::Median
    }

    fn residual_quantile(&self) -> Option<f64> {
        Some(INLIER_SHARE)
    }

    fn gradient_scale(&self, residuals: ResidualSizes) -> f64 {
        let largest = residuals.largest.max(f64::MIN_POSITIVE);
        if residuals.quantile > MIN_RELATIVE_DELTA * largest {
            residuals.quantile.min(largest)
        } else {
            largest
        }
    }

    fn derivatives(&self, rows: &mut LossBlock, delta: f64) {
        derivatives(rows, delta);
    }
}

vectorized! {
    /// The true Hessian is 0 beyond δ, which would give no step. So the Hessian is that of the
    /// parabola that touches the loss from above, as in iteratively reweighted least squares.
    fn derivatives(rows: &mut LossBlock, delta: f64) {
        rows.map_residuals(|residual| {
            let hessian = if residual.abs() > delta { delta / residual.abs() } else { 1.0 };
            Derivatives { negative_gradient: hessian * residual / delta, hessian }
        });
    }
}
