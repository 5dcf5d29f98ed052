//! The values that a fit keeps of each round, as the columns of a table.
//!
//! Every column has one entry for each round that the model kept.

use serde::Serialize;
use stumpwise_model::{Model, Task, Tree};

use crate::boost::CheckedParams;
use crate::params::Scoring;

/// A column for each value that a fit keeps of its rounds.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct History {
    /// The round's number, from 1.
    pub round: Vec<usize>,
    /// Its tree's [weighted error](Tree::error).
    pub error: Vec<f64>,
    /// Its tree's [vote](Tree::vote).
    pub vote: Vec<f64>,
    /// The learning rate, after decay.
    pub learning_rate: Vec<f64>,
    /// Z, the factor by which the round changed the exponential loss, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub normalizer: Option<Vec<f64>>,
    /// The bound on the training error that follows from the Zs: with two classes, their product.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_bound: Option<Vec<f64>>,
    /// What the fit measured on its validation rows, where lower is better: log loss or mean
    /// squared error, unless `validation_metric` names another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validation_loss: Option<Vec<f64>>,
    /// What `validation_loss` holds, in a few words, if it is not the usual loss, or in a diagnosis
    /// that of the curves. It is no column.
    #[serde(skip)]
    pub validation_metric: Option<String>,
    /// The error of a tree that has learned nothing, to compare `error` with. It is no column.
    #[serde(skip)]
    pub chance_error: Option<f64>,
}

impl History {
    pub(super) fn new(model: &Model, params: &CheckedParams) -> Self {
        let rounds = model.round_count();
        let column = |value_of: fn(&Tree) -> f64| model.mean_by_round(value_of);
        let has_normalizer = model.task() == Task::Classification && params.reweights();
        Self {
            round: (1..=rounds).collect(),
            error: column(|tree| tree.error),
            vote: column(|tree| tree.vote),
            learning_rate: column(|tree| tree.rate),
            normalizer: has_normalizer
                .then(|| column(|tree| tree.log_normalizer.exp().min(f64::MAX))),
            error_bound: params.error_bound(model).filter(|_| has_normalizer),
            validation_loss: model.validation_loss().get(..rounds).map(<[f64]>::to_vec),
            validation_metric: (!params.watches_usual_loss(model.task()))
                .then(|| validation_metric(params)),
            chance_error: chance_error(model, params),
        }
    }
}

fn validation_metric(params: &CheckedParams) -> String {
    match params.loss {
        _ if params.scoring != Scoring::Loss => {
            format!("Shortfall from a perfect {}", params.scoring)
        }
        Some(loss) if !params.has_custom_loss() => format!("Loss ({loss})"),
        _ => "Change in the custom loss".into(),
    }
}

pub(super) fn chance_error(model: &Model, params: &CheckedParams) -> Option<f64> {
    params.chance_error(model.present_classes().max(2))
}
