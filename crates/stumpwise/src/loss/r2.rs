//! The three losses of AdaBoost.R2 (Drucker, 1997).

use serde::{Deserialize, Serialize};
use stumpwise_model::support::math;

use super::Loss;

/// How AdaBoost.R2 turns a row's relative error into a loss between 0 and 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum R2Loss {
    /// The relative error itself.
    Linear,
    /// Its square.
    Square,
    /// 1 - exp(-relative error).
    Exponential,
}

impl R2Loss {
    /// The one that a value of the `loss` parameter names, if any.
    pub fn named(loss: Loss) -> Option<Self> {
        match loss {
            Loss::Linear => Some(Self::Linear),
            Loss::Square => Some(Self::Square),
            Loss::Exponential => Some(Self::Exponential),
            _ => None,
        }
    }

    /// The loss of a row whose absolute error is this share of the largest.
    #[inline(always)]
    pub fn of(self, relative_error: f64) -> f64 {
        match self {
            Self::Linear => relative_error,
            Self::Square => relative_error * relative_error,
            Self::Exponential => 1.0 - math::exp(-relative_error),
        }
    }
}
