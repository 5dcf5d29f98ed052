//! A fitted model: what it holds, how it predicts, and its file.

pub(crate) mod blocks;
mod file;
#[cfg(test)]
mod file_tests;
mod link;
pub(crate) mod median;
pub(crate) mod pack;
mod predict;
#[cfg(test)]
pub(crate) mod samples;
pub(crate) mod scorer;
mod staged;
mod tree;
mod validate;
mod votes;

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Algorithm, Params, Schema, Task};
pub use link::Scores;
pub(crate) use link::blank;
pub use staged::Staged;
pub use tree::{Leaf, Node, Output, Rule, Split, Test, Tree};
pub use votes::{Predictions, Votes};

/// Why a fit ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    /// All `n_estimators` rounds were fitted.
    NEstimators,
    /// The last tree made no error.
    PerfectFit,
    /// The next tree was no better than chance.
    NoBetterThanChance,
    /// The validation loss stopped falling, and the model went back to its best round.
    EarlyStopping,
    /// The learning rate had decayed so far that the remaining rounds could not matter.
    LearningRateDecayed,
    /// R2's training loss rose, and the model went back to its best round.
    TrainingLossRose,
    /// The observer stopped the fit, or the back end was lost.
    Interrupted,
}

impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NEstimators => "all rounds were fitted",
            Self::PerfectFit => "the last tree made no error",
            Self::NoBetterThanChance => "the next tree was no better than chance",
            Self::EarlyStopping => "the validation loss stopped falling",
            Self::LearningRateDecayed => "the learning rate had decayed too far to matter",
            Self::TrainingLossRose => "the training loss rose in later rounds",
            Self::Interrupted => "the fit was interrupted",
        })
    }
}

/// A fitted classifier or regressor. It holds no training rows.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Model {
    pub(crate) format_version: u32,
    pub(crate) params: Params,
    pub(crate) schema: Schema,
    pub(crate) class_shares: Vec<f64>,
    pub(crate) base_scores: Vec<f64>,
    pub(crate) probability_factor: f64,
    pub(crate) stop_reason: StopReason,
    pub(crate) validation_loss: Vec<f64>,
    pub(crate) trees: Vec<Tree>,
    #[serde(skip)]
    pub(crate) prepared: scorer::Prepared,
}

impl Model {
    /// The version of the model file that this release writes.
    pub const FORMAT_VERSION: u32 = 1;

    /// The parameters it was fitted with.
    pub fn params(&self) -> &Params {
        &self.params
    }

    /// Its features and classes.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// Records the target's column name and NumPy type, which training does not need to know.
    pub fn describe_target(&mut self, name: Option<String>, label_type: Option<String>) {
        (self.schema.target, self.schema.label_type) = (name, label_type);
    }

    /// Whether it predicts classes or numbers.
    pub fn task(&self) -> Task {
        self.schema.task()
    }

    /// The variant of boosting.
    pub fn algorithm(&self) -> Algorithm {
        self.params.algorithm_for(self.task())
    }

    /// The rounds that were kept: at least one. A fit that learned nothing has one leaf, which
    /// gives the class frequencies.
    pub fn trees(&self) -> &[Tree] {
        &self.trees
    }

    /// Each class's share of the starting weight. A class with none is never predicted.
    pub fn class_shares(&self) -> &[f64] {
        &self.class_shares
    }

    /// The scores before the first round: one for regression or up to two classes, and
    /// otherwise one for each class.
    pub fn base_scores(&self) -> &[f64] {
        &self.base_scores
    }

    /// The factor b in `softmax(b * scores)`.
    pub fn probability_factor(&self) -> f64 {
        self.probability_factor
    }

    /// Why the fit ended.
    pub fn stop_reason(&self) -> StopReason {
        self.stop_reason
    }

    /// The validation loss after each round, with those that were rolled back. Empty if the
    /// fit had no validation rows.
    pub fn validation_loss(&self) -> &[f64] {
        &self.validation_loss
    }

    /// Whether its rounds were fitted by a [`Learner`](crate::Learner) of the caller's. Such a
    /// model predicts through [`Votes::add_predictions`], and cannot be saved.
    pub fn has_outside_learner(&self) -> bool {
        self.trees.iter().any(|tree| tree.nodes.is_empty())
    }
}
