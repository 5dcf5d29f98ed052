//! The figures that a fit keeps of each round.

use serde::Serialize;

use crate::{Algorithm, Model, Task, Tree};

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
    /// The bound on the training error that follows from the Zs: with two classes, their product.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_bound: Option<Vec<f64>>,
    /// The loss on the fit's validation rows: log loss, or mean squared error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validation_loss: Option<Vec<f64>>,
}

impl Model {
    /// The figures of each round that need no rows. [`Model::diagnose`] has those that do.
    pub fn history(&self) -> History {
        let column = |figure: fn(&Tree) -> f64| self.trees.iter().map(figure).collect::<Vec<_>>();
        let has_normalizer = self.task() == Task::Classification && self.reweights();
        History {
            round: (1..=self.trees.len()).collect(),
            error: column(|tree| tree.error),
            vote: column(|tree| tree.vote),
            learning_rate: column(|tree| tree.rate),
            normalizer: has_normalizer
                .then(|| column(|tree| tree.log_normalizer.exp().min(f64::MAX))),
            error_bound: self.error_bound().filter(|_| has_normalizer),
            validation_loss: self.validation_loss.get(..self.trees.len()).map(<[f64]>::to_vec),
        }
    }

    /// A wrong row's loss is at least some amount, so the mean loss over that bounds the error.
    fn error_bound(&self) -> Option<Vec<f64>> {
        let classes = self.present_classes().max(2) as f64;
        let (start, per_vote) = match self.algorithm() {
            // Clipping changes the weights' total behind Z's back.
            _ if self.params.weight_bounds.is_some() => return None,
            _ if classes == 2.0 => (0.0, 0.0),
            // Its class has at most half of the votes, and the mean class has 1/K.
            Algorithm::Samme => (0.0, 0.5 - 1.0 / classes),
            // Its own class's weight and its best rival's sum to at least 2.
            Algorithm::Real | Algorithm::Gentle => ((classes / 2.0).ln(), 0.0),
            _ => return None,
        };
        let next = |log: &mut f64, tree: &Tree| {
            *log += tree.log_normalizer + per_vote * tree.vote;
            Some(log.exp().min(1.0))
        };
        Some(self.trees.iter().scan(start, next).collect())
    }

    /// The [error](Tree::error) of a tree that has learned nothing, if there is such a figure.
    pub fn chance_error(&self) -> Option<f64> {
        let classes = self.present_classes().max(2) as f64;
        match self.algorithm() {
            Algorithm::Samme | Algorithm::SammeR => Some(1.0 - 1.0 / classes),
            _ => self.reweights().then_some(0.5),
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
