//! The squared residual. The derivatives are those of its half.

use stumpwise_model::vectorized;

use super::{
    BaseScore, BlockColumn, BoundedLoss, Derivatives, DifferentiableLoss, LineSearch, LossBlock,
    LossSettings, ResidualSizes, ScoredRows,
};

pub struct SquaredError;

impl DifferentiableLoss for SquaredError {
    fn base_score(&self, _: LossSettings) -> BaseScore {
        BaseScore::Mean
    }

    fn evaluate(&self, rows: &mut LossBlock, losses: &mut BlockColumn, _: f64) {
        evaluate(rows, losses);
    }

    fn line_search(&self, _: f64) -> LineSearch {
        LineSearch::MeanGradient
    }

    fn bounded(&self) -> Option<&dyn BoundedLoss> {
        Some(self)
    }

    fn validation_loss(&self, _: LossSettings, rows: ScoredRows) -> f64 {
        mean_squared_error(rows.targets, rows.scores, rows.weights)
    }
}

impl BoundedLoss for SquaredError {
    fn gradient_scale(&self, residuals: ResidualSizes) -> f64 {
        residuals.largest.max(f64::MIN_POSITIVE)
    }

    fn derivatives(&self, rows: &mut LossBlock, scale: f64) {
        derivatives(rows, scale);
    }
}

vectorized! {
    fn evaluate(rows: &mut LossBlock, losses: &mut BlockColumn) {
        rows.map_targets(losses, |target, score| {
            let residual = target - score;
            (residual * residual, Derivatives { negative_gradient: residual, hessian: 1.0 })
        });
    }
}

vectorized! {
    fn derivatives(rows: &mut LossBlock, scale: f64) {
        rows.map_residuals(|residual| Derivatives {
            negative_gradient: residual / scale,
            hessian: 1.0,
        });
    }
}

/// The weighted mean of the squared residuals, kept finite so that a model file can hold it.
pub fn mean_squared_error(targets: &[f64], scores: &[f64], weights: &[f64]) -> f64 {
    let residuals = targets.iter().zip(scores).map(|(target, score)| target - score);
    let total: f64 =
        residuals.zip(weights).map(|(residual, weight)| weight * residual * residual).sum();
    (total / weights.iter().sum::<f64>()).min(f64::MAX)
}
