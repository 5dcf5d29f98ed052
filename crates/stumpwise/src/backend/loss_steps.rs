//! The steps of a loss whose derivatives the back end keeps as floats, and of gbm's line searches.
//!
//! Sums are integers, so each term is first scaled to at most 1. The size of the largest gradient
//! is known only once all are computed, so [`EvaluateLoss`] keeps them and reports it, and
//! [`GradientSource::Kept`](super::GradientSource::Kept) then scales them. That also lets the trees
//! of all classes be fitted to the gradients with which their round began.

use serde::{Deserialize, Serialize};

use super::NodeId;
use crate::loss::Loss;

/// Works out and keeps every training row's negative gradients, and sums its loss.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EvaluateLoss {
    /// One of those that gradient boosting minimises.
    pub loss: Loss,
    /// Huber's δ, the quantile, or Tweedie's power.
    pub parameter: f64,
    /// Whether the Hessians are kept too.
    pub keeps_hessians: bool,
    /// What each row's loss is multiplied by. If that leaves any above 1, the sums mean nothing.
    pub loss_factor: f64,
    /// By class, what it is multiplied by beside the row's sample weight.
    pub class_factors: Vec<f64>,
}

/// Sums a term over the sampled rows of each leaf. The reply has one sum for each, which is a
/// signed number in two's complement.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SumLeafTerms {
    /// The leaves.
    pub leaves: Vec<NodeId>,
    /// What is summed.
    pub term: LeafTerm,
    /// What each term is multiplied by, which leaves it at most 1 in size.
    pub factor: f64,
    /// By class, what it is then multiplied by beside the row's sample weight.
    pub class_factors: Vec<f64>,
}

/// What a line search sums.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum LeafTerm {
    /// A Hessian that the last [`EvaluateLoss`] kept.
    Hessian {
        /// Which score's Hessian it is.
        output: usize,
    },
    /// In regression, the residual less its leaf's centre, clipped.
    ClippedResidual {
        /// A centre for each leaf.
        centres: Vec<f64>,
        /// The size to which it is clipped.
        limit: f64,
    },
}

/// Adds each leaf's value to one of its rows' scores.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AddToOneScore {
    /// The leaves.
    pub leaves: Vec<NodeId>,
    /// A value for each.
    pub values: Vec<f64>,
    /// Which score.
    pub output: usize,
}

/// Adds numbers of its own to each row's scores.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AddRowScores {
    /// For each row number in turn, a value for each score.
    pub values: Vec<f64>,
}
