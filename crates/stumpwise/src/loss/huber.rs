//! Huber's loss: squared error for residuals up to a size δ, and absolute error beyond it.
//!
//! δ is set anew in each round, from the residuals (Friedman, 2001, section 4.4). No gradient is
//! larger than δ, so δ is also the gradient scale.

use stumpwise_model::support::math::ordered;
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

    /// Twice the loss, so that it is the mean squared error if no row is an outlier. δ comes from
    /// these rows' own residuals, which makes the losses of all rounds comparable.
    fn validation_loss(&self, targets: &[f64], scores: &[f64], weights: &[f64]) -> f64 {
        let rows = targets.iter().zip(scores).zip(weights);
        let mut rows: Vec<_> = rows
            .map(|((target, score), &weight)| Residual { size: (target - score).abs(), weight })
            .collect();
        let total_weight: f64 = weights.iter().sum();
        let largest = rows.iter().fold(0.0, |largest, row| row.size.max(largest));
        let quantile = size_at_weight(&mut rows, INLIER_SHARE * total_weight);
        let delta = self.gradient_scale(ResidualSizes { largest, quantile });
        let loss =
            |size: f64| if size > delta { delta * (2.0 * size - delta) } else { size * size };
        (rows.iter().map(|row| row.weight * loss(row.size)).sum::<f64>() / total_weight)
            .min(f64::MAX)
    }
}

struct Residual {
    size: f64,
    weight: f64,
}

/// The first size at which the weights of the ascending residuals reach `wanted`, by quickselect.
fn size_at_weight(mut rows: &mut [Residual], mut wanted: f64) -> f64 {
    while rows.len() > 1 {
        let middle = rows.len() / 2;
        rows.select_nth_unstable_by_key(middle, |row| ordered(row.size));
        let (lower, upper) = rows.split_at_mut(middle);
        let below: f64 = lower.iter().map(|row| row.weight).sum();
        (rows, wanted) = if below >= wanted { (lower, wanted) } else { (upper, wanted - below) };
    }
    rows.first().map_or(0.0, |row| row.size)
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
