//! The pictures of a model and of its [`Diagnosis`](stumpwise::Diagnosis).
//!
//! Training rows are blue and held-out rows orange in every chart.

mod features;
mod predictions;
mod ranking;
mod rounds;
mod weights;

pub(crate) use features::strongest_steps_towards;
pub use features::{counts, importances, step_function, strongest_steps};
pub use predictions::{margins, reliability};
pub use ranking::{precision_recall, roc};
pub use rounds::{error, loss, tree_errors, validation_metric, votes};
pub use weights::{concentration, effective_rows};
