//! Reads CSV, Parquet, LibSVM and Arrow data into the tables of `stumpwise`.

mod arrow;
mod categories;

pub use arrow::{table_from_arrow, table_from_batches};
