//! What a model has learned, and how it fares on some rows. A fit computes none of this, and a
//! model stores no rows: everything follows from the trees and the rows given.

mod calibration;
mod curves;
mod diagnosis;
mod findings;
mod history;
mod importance;
mod labelled;
mod margins;
mod origin;
mod plane;
mod rules;
mod shap;
mod steps;
pub mod text;
mod weights;

pub use calibration::CalibrationBin;
pub use curves::{Curves, Distribution};
pub use diagnosis::{Assessment, Diagnosis, HeavyRow, Weighing};
pub use findings::{Finding, FindingKind};
pub use history::History;
pub use origin::Origin;
pub use plane::Plane;
pub use shap::ShapValues;
pub use steps::{StepFunction, StepFunctions};
