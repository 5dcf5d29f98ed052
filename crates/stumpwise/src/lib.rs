//! Fast, exact AdaBoost and gradient boosting for tables.
//!
//! ```
//! use stumpwise::{Dataset, Model, Params, Table, Target};
//!
//! let values = [1.0, 7.0, 2.0, 3.0, 3.0, f64::NAN, 4.0, 2.0];
//! let table = Table::from_row_major(&values, 2)?;
//! let target = Target::from_labels(["no", "no", "yes", "yes"]);
//! let params = Params { n_estimators: 100, ..Params::default() };
//! let model = stumpwise::fit(Dataset::new(table, target)?, &params)?;
//!
//! let model = Model::from_json(&model.to_json()?)?;
//! let labels = model.predict(&Table::from_row_major(&[3.5, 0.0], 2)?)?;
//! assert_eq!(labels[0].to_string(), "yes");
//! # Ok::<(), stumpwise::Error>(())
//! ```
//!
//! [`Trainer`] bins rows once for many fits, and takes validation rows, an [`Observer`], a
//! [`CustomLoss`] or a [`Learner`]. Other back ends plug in through [`backend`].
//!
//! [`ModelDiagnostics`] adds the methods that judge a model on some rows, and [`tune`] chooses
//! parameters by cross-validation.
//!
//! A [`Table`] borrows slices or [`ndarray`] views. The crate `stumpwise-model` predicts
//! without the trainer, `stumpwise-io` reads a table from a file, `stumpwise-gpu` trains on a GPU,
//! and `stumpwise-report`, `stumpwise-export` and `stumpwise-onnx` write a model up and export it.
//!
//! | Feature | Adds |
//! |---|---|
//! | `clap` | [`Params`] and [`RunOptions`] as command-line flags |
//! | `schemars` | Their JSON schemas |
//! | `conformance` | The test suite for back ends |

#[macro_use]
mod words;

pub mod backend;
mod bitmask;
mod boost;
mod calibration;
#[cfg(any(test, feature = "conformance"))]
pub mod conformance;
mod cpu;
mod diagnostics;
mod holdout;
mod loss;
mod params;
mod plan;
mod prepare;
mod random;
mod temperature;
mod train;
mod tree;
pub mod tune;

pub use ndarray;

// Tables.
pub use stumpwise_model::{
    Column, Dataset, Features, Kind, Label, Reading, Schema, SparseRows, Table, Target, Task, Unit,
};

// Parameters.
pub use loss::{Loss, R2Loss};
pub use params::{
    Algorithm, Calibration, CategoricalFeatures, ClassWeight, ColumnRef, Criterion, Device, Init,
    InteractionConstraints, MaxFeatures, Monotonic, MonotonicConstraints, Params, RowCount,
    RunOptions, Scoring, WeightBounds,
};

// Training.
pub use boost::add_initial_scores;
pub use boost::{
    CustomLoss, InitialEstimator, Learner, Monitor, Observer, Progress, TrainingSample,
};
pub use cpu::CpuBackend;
pub use train::{Fit, FitOptions, Trainer, fit};

// Models and their predictions.
pub use stumpwise_model::{
    Combination, CostMatrix, Leaf, LeafValue, Link, Member, Model, ModelEncoding, Node,
    Predictions, RunningScores, Scores, Split, SplitCondition, SplitRule, Staged, StopReason,
    TrainingLoss, Tree,
};

// Judging and explaining a model.
pub use diagnostics::{
    Advice, Assessment, BesideGuessing, BoostedWeights, CalibrationBin, ClassRanking,
    CostBaselines, Curves, DecisionSurface, Diagnosis, Distribution, Finding, FindingKind,
    HeavyRow, History, ModelDiagnostics, Origin, OwnLoss, Quality, Spelling, describe_member,
    describe_params,
};
pub use stumpwise_model::{
    ClassMetrics, Metrics, OperatingPoint, RankingMetrics, Reason, Scorecard, ScorecardLine,
    ScorecardScale, ScorecardSize, ShapValues, StepFunction, StepFunctions, ValueMetrics, text,
};

// What every call shares.
pub use stumpwise_model::{Error, Result, Threads, Work, interruptible, limits};

/// Property tests that try the same cases in every run.
#[cfg(test)]
fn seeded_cases(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
