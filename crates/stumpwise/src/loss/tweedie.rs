//! The deviance of a target whose variance is its mean to some power: 1 for Poisson's counts, 2 for
//! the gamma distribution, and in between for Tweedie's sums of a random number of amounts.
//!
//! A score f is the logarithm of the mean. With the target y and the power p, write
//! `observed = y * exp((1 - p) * f)` and `expected = exp((2 - p) * f)`. Half the deviance then has
//! the negative gradient `observed - expected` and the Hessian
//! `(p - 1) * observed + (2 - p) * expected`.

use stumpwise_model::support::math;
use stumpwise_model::{Link, ValueMetrics, vectorized};

use super::{
    BaseScore, BlockColumn, Derivatives, DifferentiableLoss, Domain, LineSearch, LossBlock,
    LossSettings, ResidualSizes, ScoredRows,
};

pub const POISSON: Tweedie = Tweedie { fixed_power: Some(1.0) };
pub const GAMMA: Tweedie = Tweedie { fixed_power: Some(2.0) };
pub const TWEEDIE: Tweedie = Tweedie { fixed_power: None };

/// The largest step in the logarithm. A leaf whose targets are all 0 would go to minus infinity.
const MAX_LOG_STEP: f64 = 2.0;

pub struct Tweedie {
    /// The power, unless `power` gives it.
    fixed_power: Option<f64>,
}

impl DifferentiableLoss for Tweedie {
    fn link(&self) -> Link {
        Link::Log
    }

    fn domain(&self, settings: LossSettings) -> Domain {
        let power = self.parameter(settings, ResidualSizes::default());
        if power < 2.0 { Domain::NotNegative } else { Domain::Positive }
    }

    fn base_score(&self, _: LossSettings) -> BaseScore {
        BaseScore::LogMean
    }

    fn parameter(&self, settings: LossSettings, _: ResidualSizes) -> f64 {
        self.fixed_power.unwrap_or(settings.power)
    }

    fn evaluate(&self, rows: &mut LossBlock, losses: &mut BlockColumn, power: f64) {
        match power {
            1.0 => poisson(rows, losses),
            2.0 => gamma(rows, losses),
            _ => tweedie(rows, losses, power),
        }
    }

    /// The deviance is least at the logarithm of all that is observed over all that is expected.
    fn line_search(&self, _: f64) -> LineSearch {
        LineSearch::FromDerivatives(|Derivatives { negative_gradient, hessian }, power| {
            let expected = (hessian - (power - 1.0) * negative_gradient).max(f64::MIN_POSITIVE);
            let ratio = (1.0 + negative_gradient / expected).clamp(f64::MIN_POSITIVE, f64::MAX);
            math::ln(ratio).clamp(-MAX_LOG_STEP, MAX_LOG_STEP)
        })
    }

    fn max_step(&self, _: ResidualSizes) -> Option<f64> {
        Some(MAX_LOG_STEP)
    }

    fn hessian_of_zero(&self, settings: LossSettings, mean: f64) -> f64 {
        let below_2 = 2.0 - self.parameter(settings, ResidualSizes::default());
        below_2 * math::exp(below_2 * log_of(mean))
    }

    fn metric_name(&self) -> Option<&'static str> {
        Some("deviance")
    }

    fn add_metrics(&self, settings: LossSettings, rows: ScoredRows, metrics: &mut ValueMetrics) {
        let (least, mut all) =
            (self.domain(settings).least(), rows.targets.iter().zip(rows.weights));
        let is_defined = all.all(|(&target, &weight)| target >= least || weight == 0.0);
        metrics.deviance = is_defined.then(|| self.validation_loss(settings, rows));
    }
}

/// The logarithm of a target. For 0 it is finite, so that its product with the target is 0.
#[inline(always)]
fn log_of(target: f64) -> f64 {
    math::ln(if target > f64::MIN_POSITIVE { target } else { f64::MIN_POSITIVE })
}

vectorized! {
    fn poisson(rows: &mut LossBlock, losses: &mut BlockColumn) {
        rows.map_targets(losses, #[inline(always)] |target, score| {
            let mean = math::exp(score);
            let deviance = 2.0 * (target * (log_of(target) - score) - (target - mean));
            (deviance, Derivatives { negative_gradient: target - mean, hessian: mean })
        });
    }
}

vectorized! {
    fn gamma(rows: &mut LossBlock, losses: &mut BlockColumn) {
        rows.map_targets(losses, #[inline(always)] |target, score| {
            let ratio = target * math::exp(-score);
            let deviance = 2.0 * ((ratio - 1.0) - log_of(ratio));
            (deviance, Derivatives { negative_gradient: ratio - 1.0, hessian: ratio })
        });
    }
}

vectorized! {
    fn tweedie(rows: &mut LossBlock, losses: &mut BlockColumn, power: f64) {
        let (above_1, below_2) = (power - 1.0, 2.0 - power);
        let factor = 2.0 / (above_1 * below_2);
        rows.map_targets(losses, #[inline(always)] |target, score| {
            let (observed, expected) = (target * math::exp(-above_1 * score), math::exp(below_2 * score));
            let at_best = target * math::exp(-above_1 * log_of(target));
            let deviance = factor * (below_2 * observed + above_1 * expected - at_best);
            let hessian = above_1 * observed + below_2 * expected;
            (deviance, Derivatives { negative_gradient: observed - expected, hessian })
        });
    }
}
