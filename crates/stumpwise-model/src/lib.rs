//! A fitted stumpwise model: load it, predict with it and explain it, without the trainer.
//!
//! ```
//! use stumpwise_model::{Model, Table};
//!
//! # let bytes = br#"{"format_version": 2, "schema": {"kinds": ["number"], "classes": ["no", "yes"]},
//! #   "link": {"softmax": {"inverse_temperature": 1}}, "combination": "weighted_vote",
//! #   "importance_rule": "mean_over_trees", "class_shares": [0.5, 0.5], "base_scores": [0],
//! #   "trees": {"node_count": [3], "vote": [1], "rate": [1], "error": [0], "log_normalizer": [0]},
//! #   "nodes": {"kind": [2, 1, 1]},
//! #   "splits": {"feature": [0], "missing_left": [1], "gain": [0.5], "threshold": [2.5]},
//! #   "leaves": {"class": [0, 1], "rows": [2, 2], "cover": [0.5, 0.5], "weight": [0.5, 0.5]}}"#;
//! let model = Model::from_bytes(bytes)?; // or Model::load("model.bin")
//! let rows = Table::from_row_major(&[1.0, 4.0], 1)?;
//! assert_eq!(model.predict(&rows)?, [&"no".into(), &"yes".into()]);
//! # Ok::<(), stumpwise_model::Error>(())
//! ```
//!
//! The crate `stumpwise` trains models, and re-exports the types of this one.
//!
//! # Terms
//!
//! - **Round**: one step of boosting, which adds one [`Tree`], or one for each class.
//! - **Vote**: a tree's weight in the ensemble, which is scikit-learn's `estimator_weights_`.
//! - **Scores**: what the trees together give a row. The model's [`Combination`] says how they are
//!   combined, and its [`Link`] how scores become probabilities.
//! - **Encoded**: a [`Table`] after [`Schema::encode`], which has the model's features in the
//!   model's order, all as numbers.
//!
//! # Features
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `files` | yes | `Model::save` and `Model::load` |
//! | `threads` | yes | A thread pool. Without it, all work runs on the caller's thread |
//! | `clap` | no | [`Task`] as a command-line value |

#[doc(hidden)]
pub mod support;
pub mod text;

mod average;
mod cost_matrix;
mod data;
mod error;
mod explain;
mod file;
mod interrupt;
pub mod limits;
mod metrics;
mod model;
mod predict;
#[cfg(test)]
mod samples;
mod threads;
mod tree;
mod validate;
mod widen;
mod work;

pub use ndarray;

pub use average::Member;
pub use cost_matrix::CostMatrix;
pub use data::{
    Column, Dataset, Features, Kind, Label, Reading, Schema, SparseRows, Table, Target, Task, Unit,
};
pub use error::{Error, Result};
pub use explain::{
    Reason, Scorecard, ScorecardLine, ScorecardScale, ScorecardSize, ShapValues, StepFunction,
    StepFunctions,
};
pub use file::ModelEncoding;
pub use interrupt::interruptible;
pub use metrics::{ClassMetrics, Metrics, OperatingPoint, RankingMetrics, ValueMetrics};
pub use model::{
    Combination, EarlierBatch, ImportanceRule, Link, Model, ModelSpec, StopReason, TrainingLoss,
    TrainingRecord,
};
pub use predict::{Predictions, RunningScores, Scores, Staged};
pub use threads::Threads;
pub use tree::{Leaf, LeafValue, Node, Split, SplitCondition, SplitRule, Tree};
pub use work::Work;
