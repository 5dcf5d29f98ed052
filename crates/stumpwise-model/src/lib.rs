//! A fitted stumpwise model: its schema, trees, predictions, explanations and file.

pub mod support;

mod data;
mod error;
mod explain;
mod file;
pub mod limits;
mod metrics;
mod model;
mod predict;
#[cfg(test)]
mod samples;
mod threads;
mod tree;
mod validate;
mod work;

pub use ndarray;

pub use data::{
    Column, Dataset, Features, Kind, Label, Reading, Schema, SparseRows, Table, Target, Task, Unit,
};
pub use error::{Error, Result};
pub use explain::{ShapValues, StepFunction, StepFunctions};
pub use file::ModelEncoding;
pub use metrics::{ClassMetrics, Metrics, ValueMetrics};
pub use model::{Combination, ImportanceRule, Link, Model, ModelSpec, StopReason, TrainingRecord};
pub use predict::{Predictions, RunningScores, Scores, Staged};
pub use support::text;
pub use threads::Threads;
pub use tree::{Leaf, LeafValue, Node, Split, SplitCondition, SplitRule, Tree};
pub use work::Work;
