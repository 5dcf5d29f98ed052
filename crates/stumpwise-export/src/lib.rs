//! Exports a stumpwise model as SQL, as a C header or in LightGBM's model format.
//!
//! ```no_run
//! use stumpwise_export::{Dialect, to_c, to_lightgbm, to_sql};
//!
//! let model = stumpwise_model::Model::load("model.json")?;
//! println!("{}", to_sql(&model, "customers", Dialect::PostgreSql, &["id".into()])?);
//! std::fs::write("model.h", to_c(&model, "stumpwise")?)?;
//! std::fs::write("model.txt", to_lightgbm(&model)?)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Each writer starts from the one [`lowering`] of the model, and so does the crate
//! `stumpwise-onnx`. None of them knows an algorithm.

mod c;
mod lightgbm;
pub mod lowering;
mod sql;

pub use c::to_c;
pub use lightgbm::{lightgbm_warning, to_lightgbm};
pub use sql::{Dialect, to_sql};

/// The items with a separator between them.
fn join<T: ToString>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// The words of a bit set that holds these codes, with `bits` bits in each word.
fn bit_set(codes: &[u32], bits: u32) -> Vec<u32> {
    let mut words = vec![0; codes.iter().max().map_or(0, |last| last / bits + 1) as usize];
    codes.iter().for_each(|code| words[(code / bits) as usize] |= 1 << (code % bits));
    words
}
