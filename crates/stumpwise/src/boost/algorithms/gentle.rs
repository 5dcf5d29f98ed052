//! Gentle AdaBoost (Friedman, Hastie and Tibshirani, 2000): a leaf's value is one Newton step on
//! the exponential loss.

use stumpwise_model::ImportanceRule;

use crate::boost::algorithm::Properties;
use crate::boost::confidence_rated::{ConfidenceRated, LeafWeights};
use crate::params::Algorithm;

pub static GENTLE: ConfidenceRated = ConfidenceRated {
    properties: Properties::of_adaboost(Algorithm::Gentle),
    log_odds,
    bounds_multiclass_error: true,
};

/// Gradient boosting with the exponential loss takes the same steps, so it runs as this algorithm.
/// Only what it is called and how it is reported differ.
pub static EXPONENTIAL_GRADIENT: ConfidenceRated = ConfidenceRated {
    properties: Properties {
        importance_rule: ImportanceRule::TotalGain,
        splits_by_squared_error: true,
        ..Properties::of_adaboost(Algorithm::Gradient)
    },
    log_odds,
    bounds_multiclass_error: false,
};

/// The weighted mean of a target of ±1, doubled, since scores are whole log odds and not halves.
fn log_odds(LeafWeights { against, in_favour, .. }: LeafWeights) -> f64 {
    2.0 * (in_favour - against) / (in_favour + against)
}
