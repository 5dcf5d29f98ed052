//! Huber's loss: squared error for residuals up to a size δ, and absolute error beyond it.
//!
//! δ is set anew in each round, from the residuals (Friedman, 2001, section 4.4). No gradient is
//! larger than δ, so δ is also the gradient scale.

use stumpwise_model::support::math::ordered;
use stumpwise_model::vectorized;

use super::{
    BaseScore, BlockColumn, BoundedLoss, Derivatives, DifferentiableLoss, LineSearch, LossBlock,
    LossSettings, ResidualSizes, ScoredRows,
};

/// A δ below this share of the largest residual is taken as 0. Most rows are then fitted exactly,
/// and the rest get squared error.
const MIN_RELATIVE_DELTA: f64 = 1e-100;

pub struct Huber;

impl BoundedLoss for Huber {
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

impl DifferentiableLoss for Huber {
    fn base_score(&self, _: LossSettings) -> BaseScore {
        BaseScore::Quantile(0.5)
    }

    fn residual_quantile(&self, settings: LossSettings) -> Option<f64> {
        Some(settings.alpha)
    }

    fn parameter(&self, _: LossSettings, residuals: ResidualSizes) -> f64 {
        self.gradient_scale(residuals)
    }

    fn evaluate(&self, rows: &mut LossBlock, losses: &mut BlockColumn, delta: f64) {
        evaluate(rows, losses, delta);
    }

    fn line_search(&self, delta: f64) -> LineSearch {
        LineSearch::ClippedMean(delta)
    }

    fn bounded(&self) -> Option<&dyn BoundedLoss> {
        Some(self)
    }

    /// Twice the loss, so that it is the mean squared error if no row is an outlier. δ comes from
    /// these rows' own residuals, which makes the losses of all rounds comparable.
    fn validation_loss(&self, settings: LossSettings, rows: ScoredRows) -> f64 {
        let ScoredRows { targets, scores, weights, .. } = rows;
        let rows = targets.iter().zip(scores).zip(weights);
        let mut rows: Vec<_> = rows
            .map(|((target, score), &weight)| Residual { size: (target - score).abs(), weight })
            .collect();
        let total_weight: f64 = weights.iter().sum();
        let largest = rows.iter().fold(0.0, |largest, row| row.size.max(largest));
        let quantile = size_at_weight(&mut rows, settings.alpha * total_weight);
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

/// The true Hessian is 0 beyond δ, which would give no step. So the Hessian is that of the parabola
/// that touches the loss from above, as in iteratively reweighted least squares.
#[inline(always)]
fn hessian(residual: f64, delta: f64) -> f64 {
    if residual.abs() > delta { delta / residual.abs() } else { 1.0 }
}

vectorized! {
    fn evaluate(rows: &mut LossBlock, losses: &mut BlockColumn, delta: f64) {
        rows.map_targets(losses, |target, score| {
            let residual = target - score;
            let negative_gradient = residual.max(-delta).min(delta);
            let loss = negative_gradient * (residual - 0.5 * negative_gradient);
            (loss, Derivatives { negative_gradient, hessian: hessian(residual, delta) })
        });
    }
}

vectorized! {
    fn derivatives(rows: &mut LossBlock, delta: f64) {
        rows.map_residuals(|residual| {
            let hessian = hessian(residual, delta);
            Derivatives { negative_gradient: hessian * residual / delta, hessian }
        });
    }
}
