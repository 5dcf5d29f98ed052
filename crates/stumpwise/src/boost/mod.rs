//! Boosting: the one loop over rounds, and the algorithms that plug into it.
//!
//! Start with `booster`, which is the loop, and `algorithm`, which is what it asks of an algorithm.
//! Each algorithm is one file in `algorithms`.
//!
//! # Terms
//!
//! - A *round* adds one *weak learner* to the model: a tree, or a custom learner of the caller's.
//!   Under gbm it may add a tree for each class.
//! - A learner's *vote* is its weight in the model, scikit-learn's `estimator_weights_`.
//! - With two classes there is one score, the *lead*: the second class's score less the first's.
//! - A round's *normalizer* is the factor by which it changed the sum of the rows' weights.
//! - A *calibration fold* is a further fit that leaves some rows out, to calibrate the model's
//!   probabilities on them.
//!
//! # Invariants
//!
//! The rows are reached only through a [`Client`](crate::backend::Client), and every random choice
//! is a function of the seed, the round and the row's number. So a model depends on neither the
//! back end nor the threads, and a warm start equals one longer fit.

mod algorithm;
mod algorithms;
mod base_score;
mod batches;
mod booster;
mod checked_params;
mod confidence_rated;
mod context;
mod custom_loss;
mod domain;
mod eval_set;
mod hooks;
mod initial_scores;
mod kept_derivatives;
mod leaf_reweighting;
mod line_search;
mod one_vs_rest;
mod quantile;
mod row_weights;
mod runner;
mod sampler;
mod stopping;
mod weak_learner;
mod weight_replay;

pub use algorithm::CustomLearners;
pub use batches::COVER_TOLERANCE;
pub use booster::FinishedFit;
pub use checked_params::CheckedParams;
use context::FitContext;
pub use context::{FitSpec, ValidationRows};
pub use eval_set::{EvalSet, with_class_weights};
pub use hooks::{
    CustomLoss, Hooks, InitialEstimator, Learner, Monitor, Observer, Progress, TrainingSample,
};
pub use initial_scores::add_initial_scores;
pub use runner::Runner;
pub use weight_replay::{WeightReplay, WeightReplayRows};
