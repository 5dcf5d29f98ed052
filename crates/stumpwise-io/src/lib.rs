//! Reads CSV, Parquet, LibSVM and Arrow data into the tables of `stumpwise`.
//!
//! [`read_training`] works out what a file holds. [`read_labelled`] and [`Batches`] read a file
//! as a model's schema says, so nothing about its columns is guessed a second time.
//!
//! ```
//! use stumpwise::{Params, Threads};
//! use stumpwise_io::{Input, ReadOptions, Roles, Training, read_training};
//!
//! // `Input::open` takes a path.
//! let file = Input::from_reader("pets", &b"kilos;pet\n4,5;cat\n3;cat\n21,5;dog\n30;dog\n"[..]);
//! let roles = Roles { target: Some("pet".into()), ..Roles::default() };
//! let (options, training) = (ReadOptions::default(), Training::default());
//! let loaded = read_training(file, &options, &roles, &training, Threads::default())?;
//! assert_eq!(loaded.data.table().columns()[0].get(0), 4.5);
//! let model = stumpwise::fit(loaded.data, &Params::default())?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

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

pub use arrow::table_from_batches;
pub use blocks::LINE_BYTES;
pub use error::{Error, Place, Result};
pub use input::Input;
pub use load::{Batch, Batches, Loaded, Training, read_labelled, read_training};
pub use options::{Decimal, Format, ReadOptions, Roles};
