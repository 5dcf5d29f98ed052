//! The pictures of a model and of its [`Diagnosis`](stumpwise::Diagnosis).
//!
//! Training rows are blue and held-out rows orange in every chart.

mod features;
mod predictions;
mod rounds;
mod weights;

pub use features::{counts, importances, step_function, strongest_steps};
pub use predictions::{margins, reliability};
pub use rounds::{error, loss, tree_errors, votes};
pub use weights::{concentration, effective_rows};
