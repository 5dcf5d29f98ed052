//! Fast, exact AdaBoost for tables.

mod data;
mod error;
mod explain;
pub mod limits;
mod math;
mod metrics;
mod model;
mod output;
mod params;
mod threads;
mod train;

pub use ndarray;

pub use data::*;
pub use error::{Error, Result};
pub use explain::*;
pub use metrics::{ClassMetrics, Metrics, ValueMetrics};
pub use model::*;
pub use output::{OutputFile, write_file};
pub use params::*;
pub use threads::Threads;
pub use train::*;
