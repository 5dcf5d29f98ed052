//! What a model has learned, as far as its trees alone can tell: feature importances, rules, step
//! functions, scorecards, SHAP values and reasons.
//!
//! Whatever needs the training parameters or labelled rows is in the diagnostics of the crate
//! `stumpwise`.

mod importance;
mod reasons;
mod rules;
mod scorecard;
mod shap;
mod steps;

pub(crate) use importance::total_gain;
pub use reasons::Reason;
pub use scorecard::{Scorecard, ScorecardLine, ScorecardScale, ScorecardSize};
pub use shap::ShapValues;
pub use steps::{StepFunction, StepFunctions};
