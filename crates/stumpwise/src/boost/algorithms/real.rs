//! Real AdaBoost (Schapire and Singer, 1999): a leaf's value is the log odds of its weights.

use stumpwise_model::support::math;

use crate::boost::algorithm::Properties;
use crate::boost::confidence_rated::{ConfidenceRated, LeafWeights};
use crate::params::Algorithm;

pub static REAL: ConfidenceRated = ConfidenceRated {
    properties: Properties::of_adaboost(Algorithm::Real),
    log_odds,
    bounds_multiclass_error: true,
};

/// This minimises the leaf's exponential loss. The smoothing keeps it finite in a pure leaf.
fn log_odds(LeafWeights { against, in_favour, smoothing }: LeafWeights) -> f64 {
    math::ln((in_favour + smoothing) / (against + smoothing))
}
