//! Fast, exact AdaBoost for tables.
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
//! [`CustomLoss`] or a [`Learner`]. Other back ends plug in through [`rows`].
//!
//! A [`Table`] borrows slices or [`ndarray`] views. The crate `stumpwise-io` reads one from a
//! file, `stumpwise-gpu` trains on a GPU, and `stumpwise-report` and `stumpwise-onnx` write a
//! model up and export it.
//!
//! | Feature | Adds |
//! |---|---|
//! | `clap` | [`Params`] and [`RunOptions`] as command-line flags |
//! | `schemars` | Their JSON schemas |
//! | `conformance` | The test suite for back ends |

#[macro_use]
mod vectorized;

mod boost;
mod cpu;
mod data;
mod error;
mod explain;
pub mod limits;
mod marks;
mod math;
mod metrics;
mod model;
mod output;
mod pages;
mod params;
mod random;
pub mod rows;
mod threads;
mod train;
mod tree;
mod work;

pub use ndarray;

pub use cpu::CpuRows;
pub use data::*;
pub use error::{Error, Result};
pub use explain::*;
pub use metrics::{ClassMetrics, Metrics, ValueMetrics};
pub use model::*;
pub use output::{OutputFile, write_file};
pub use pages::{large_copy, large_vec};
pub use params::*;
pub use threads::Threads;
pub use train::*;
pub use work::Work;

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
