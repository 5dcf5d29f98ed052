//! Reads CSV, Parquet, LibSVM and Arrow data into the tables of `stumpwise`.
//!
//! [`read_training`] works out what a file holds. [`read_labelled`] and [`Batches`] read a file
//! as a model's schema says, so nothing about its columns is guessed a second time.

mod arrow;
mod blocks;
mod categories;
mod csv;
mod error;
mod header;
mod input;
mod libsvm;
mod load;
mod options;
mod parquet;
mod select;
mod source;
mod spelling;
mod target;

pub use arrow::{table_from_arrow, table_from_batches};
pub use blocks::LINE_BYTES;
pub use error::{Error, Place, Result};
pub use input::Input;
pub use load::{Batch, Batches, Loaded, Training, read_labelled, read_training};
pub use options::{Decimal, Format, ReadOptions, Roles};
