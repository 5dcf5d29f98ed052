//! What a model has learned, as far as its trees alone can tell.

mod importance;
mod rules;
mod shap;
mod steps;

pub use shap::ShapValues;
pub use steps::{StepFunction, StepFunctions};
