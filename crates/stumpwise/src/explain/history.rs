//! The figures that a fit keeps of each round.

use serde::Serialize;

use crate::{Algorithm, Model, Tree};

/// A column for each figure, with an entry for each round that the model kept.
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
    /// The product of the Zs so far, where that bounds the training error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_bound: Option<Vec<f64>>,
    /// The loss that early stopping watched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validation_loss: Option<Vec<f64>>,
}

impl Model {
    /// The figures of each round that need no rows. [`Model::diagnose`] has those that do.
    pub fn history(&self) -> History {
        let column = |figure: fn(&Tree) -> f64| self.trees.iter().map(figure).collect::<Vec<_>>();
        let has_normalizer = self.trees.iter().any(|tree| tree.log_normalizer != 0.0);
        let product = |log: &mut f64, tree: &Tree| {
            *log += tree.log_normalizer;
            Some(log.exp().min(f64::MAX))
        };
        // Clipping changes the weights' total behind Z's back.
        let is_bound = has_normalizer && self.params.weight_bounds.is_none();
        History {
            round: (1..=self.trees.len()).collect(),
            error: column(|tree| tree.error),
            vote: column(|tree| tree.vote),
            learning_rate: column(|tree| tree.rate),
            normalizer: has_normalizer
                .then(|| column(|tree| tree.log_normalizer.exp().min(f64::MAX))),
            error_bound: is_bound.then(|| self.trees.iter().scan(0.0, product).collect()),
            validation_loss: self.validation_loss.get(..self.trees.len()).map(<[f64]>::to_vec),
        }
    }

    /// The [error](Tree::error) of a tree that has learned nothing.
    pub fn chance_error(&self) -> f64 {
        match self.algorithm() {
            Algorithm::Gradient | Algorithm::Logit => 1.0,
            Algorithm::Samme | Algorithm::SammeR => {
                1.0 - 1.0 / self.present_classes().max(2) as f64
            }
            Algorithm::Real | Algorithm::Gentle | Algorithm::R2 => 0.5,
        }
    }

    /// The model as it was after `rounds` rounds, with the final calibration.
    pub fn truncated(&self, rounds: usize) -> crate::Result<Self> {
        if !(1..=self.trees.len()).contains(&rounds) {
            let expected = format!("from 1 to the model's {}", self.trees.len());
            return Err(crate::Error::Parameter {
                name: "round",
                expected,
                value: rounds.to_string(),
            });
        }
        let mut model = self.clone();
        model.trees.truncate(rounds);
        Ok(model)
    }
}
