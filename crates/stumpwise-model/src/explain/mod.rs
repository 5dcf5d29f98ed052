//! What a model has learned, as far as its trees alone can tell: feature importances, rules, step
//! functions and SHAP values.
//!
//! Whatever needs the training parameters or labelled rows is in the diagnostics of the crate
//! `stumpwise`.

mod importance;
mod rules;
mod shap;
mod steps;

pub(crate) use importance::total_gain;
pub use shap::ShapValues;
pub use steps::{StepFunction, StepFunctions};
