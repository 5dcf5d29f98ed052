//! The pinball loss, which is least at a quantile, and absolute error, which is twice that of the
//! median.
//!
//! Their gradients take only two values and they have no curvature. So a tree only learns which
//! rows are above their scores, and the line search alone sets how far they move.

use stumpwise_model::{ValueMetrics, vectorized};

use super::{
    BaseScore, BlockColumn, Derivatives, DifferentiableLoss, LineSearch, LossBlock, LossSettings,
    ResidualSizes, ScoredRows,
};

pub const QUANTILE: Pinball = Pinball { fixed_share: None, factor: 1.0 };
pub const ABSOLUTE_ERROR: Pinball = Pinball { fixed_share: Some(0.5), factor: 2.0 };

pub struct Pinball {
    /// The quantile, unless `alpha` gives it.
    fixed_share: Option<f64>,
    factor: f64,
}

impl DifferentiableLoss for Pinball {
    fn base_score(&self, settings: LossSettings) -> BaseScore {
        BaseScore::Quantile(self.parameter(settings, ResidualSizes::default()))
    }

    fn parameter(&self, settings: LossSettings, _: ResidualSizes) -> f64 {
        self.fixed_share.unwrap_or(settings.alpha)
    }

    fn evaluate(&self, rows: &mut LossBlock, losses: &mut BlockColumn, share: f64) {
        evaluate(rows, losses, self.factor * share, self.factor * (share - 1.0));
    }

    fn line_search(&self, share: f64) -> LineSearch {
        LineSearch::Quantile(share)
    }

    fn max_step(&self, _: ResidualSizes) -> Option<f64> {
        None
    }

    fn metric_name(&self) -> Option<&'static str> {
        Some(if self.fixed_share.is_some() { "mean absolute error" } else { "pinball loss" })
    }

    /// Absolute error is among the usual metrics.
    fn add_metrics(&self, settings: LossSettings, rows: ScoredRows, metrics: &mut ValueMetrics) {
        if self.fixed_share.is_none() {
            let all = rows.targets.iter().zip(rows.scores).zip(rows.weights);
            let covered =
                all.filter(|((target, score), _)| target <= score).map(|(_, weight)| weight);
            metrics.coverage =
                Some(covered.fold(0.0, |sum, own| sum + own) / rows.weights.iter().sum::<f64>());
            metrics.pinball_loss = Some(self.validation_loss(settings, rows));
        }
    }
}

vectorized! {
    /// As in scikit-learn, a row that is fitted exactly counts as above its score.
    fn evaluate(rows: &mut LossBlock, losses: &mut BlockColumn, slope_above: f64, slope_below: f64) {
        rows.map_targets(losses, |target, score| {
            let slope = if target >= score { slope_above } else { slope_below };
            (slope * (target - score), Derivatives { negative_gradient: slope, hessian: 0.0 })
        });
    }
}
