//! AdaBoost's own loss for two classes: e to the power of minus the margin.
//!
//! It is least at half the log odds, so that is what a score is. Under `gradient` it is gentle
//! AdaBoost, which reweights rows and does not use this file.

use stumpwise_model::support::math;
use stumpwise_model::{Link, vectorized};

use super::{
    BaseScore, BlockColumn, Derivatives, DifferentiableLoss, Domain, LineSearch, LossBlock,
    LossSettings, ResidualSizes,
};

pub struct Exponential;

impl DifferentiableLoss for Exponential {
    fn link(&self) -> Link {
        Link::Softmax { inverse_temperature: 2.0 }
    }

    fn domain(&self, _: LossSettings) -> Domain {
        Domain::TwoClasses
    }

    fn base_score(&self, _: LossSettings) -> BaseScore {
        BaseScore::LogOdds
    }

    fn evaluate(&self, rows: &mut LossBlock, losses: &mut BlockColumn, _: f64) {
        evaluate(rows, losses);
    }

    fn line_search(&self, _: f64) -> LineSearch {
        LineSearch::NEWTON_STEP
    }

    fn max_step(&self, _: ResidualSizes) -> Option<f64> {
        None
    }
}

vectorized! {
    fn evaluate(rows: &mut LossBlock, losses: &mut BlockColumn) {
        rows.map_margins(losses, |_, margin| {
            let loss = math::exp(-margin);
            (loss, Derivatives { negative_gradient: loss, hessian: loss })
        });
    }
}
