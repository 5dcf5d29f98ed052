//! The host's half of the derivatives that a back end keeps as floats: it has them computed, and
//! chooses the factors that bring them into the range of the integer sums.
//!
//! The factors are powers of two, so multiplying by them rounds nothing.

use stumpwise_model::Result;

use super::FitContext;
use crate::backend::{Client, EvaluateLoss, GradientSource, LossSums};
use crate::loss::Loss;

/// The losses are scaled before their size is known, by that of the last ones times this. They are
/// summed again if that is too little, or more than [`MAX_LOSS_HEADROOM`] and so costs digits.
const LOSS_HEADROOM: f64 = 2.0;
const MAX_LOSS_HEADROOM: f64 = 1024.0;

/// The least power of two that is above a size. It and its inverse are normal numbers.
pub fn scale_above(size: f64) -> f64 {
    f64::from_bits(((size.to_bits() >> 52) + 1).clamp(23, 2023) << 52)
}

/// What is known of the derivatives that a back end keeps.
pub struct KeptDerivatives {
    step: EvaluateLoss,
    /// The reply to that step.
    pub sums: LossSums,
}

impl KeptDerivatives {
    /// There are none until [`KeptDerivatives::evaluate`].
    pub fn new(context: &FitContext, loss: Loss, keeps_hessians: bool) -> Self {
        let class_factors = context.class_factors_in_units();
        let step =
            EvaluateLoss { loss, parameter: 0.0, keeps_hessians, loss_factor: 0.0, class_factors };
        Self { step, sums: LossSums::default() }
    }

    /// The loss's parameter at which they were last computed.
    pub fn parameter(&self) -> f64 {
        self.step.parameter
    }

    /// Has them computed from the rows' present scores. It sums no loss.
    pub fn evaluate(&mut self, client: &mut Client, parameter: f64) -> Result<()> {
        (self.step.parameter, self.step.loss_factor) = (parameter, 0.0);
        self.sums = client.send(self.step.clone())?;
        Ok(())
    }

    /// The same with the last parameter, and gives the summed losses in weight units: those of the
    /// rows in the sample, and of the others.
    pub fn evaluate_with_losses(&mut self, client: &mut Client) -> Result<[f64; 2]> {
        let mut scale = scale_above(LOSS_HEADROOM * self.sums.max_loss);
        loop {
            self.step.loss_factor = 1.0 / scale;
            self.sums = client.send(self.step.clone())?;
            let needed = scale_above(self.sums.max_loss);
            if (needed..=needed * MAX_LOSS_HEADROOM).contains(&scale) {
                let LossSums { all, in_bag, .. } = self.sums;
                return Ok([in_bag, all.wrapping_sub(in_bag)].map(|sum| sum as f64 * scale));
            }
            scale = needed;
        }
    }

    /// What the gradients are divided by for the histograms.
    pub fn gradient_scale(&self) -> f64 {
        scale_above(self.sums.max_gradient)
    }

    /// What the Hessians are divided by.
    pub fn hessian_scale(&self) -> f64 {
        scale_above(self.sums.max_hessian)
    }

    /// Those of a model's only output, for a tree that takes Newton steps.
    pub fn for_newton_steps(&self) -> GradientSource {
        GradientSource::Kept {
            output: 0,
            gradient_factor: 1.0 / self.gradient_scale(),
            hessian_factor: Some(1.0 / self.hessian_scale()),
        }
    }
}
