//! Reads CSV, Excel, Parquet, Feather, ARFF and LibSVM files into the tables of `stumpwise`.
//!
//! | To | Call |
//! |---|---|
//! | Read a file to train on, and infer the type of each column | [`read_training`] |
//! | Read a model's features and its target, to evaluate it | [`read_labelled`] |
//! | Stream a model's features, to predict | [`Batches`] |
//! | Convert Arrow record batches that are in memory | [`table_from_batches`] |
//!
//! A file that is read for a model takes its column types from the model's schema, so they are
//! never inferred a second time.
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

// A file passes through these modules in order:
//
// 1. `input` opens it.
// 2. `detect` unpacks it, recognises its format, and opens the reader for it: `csv`, `columnar`
//    or `libsvm`. `excel` and `arff` turn their formats into text for `csv`.
// 3. `select` decides from the `header` which columns are read, and as what.
// 4. The reader, whose interface is in `reader`, gives chunks of rows.
// 5. `load` makes a data set of them, through `features` and `target`.
mod archive;
mod arff;
mod arrow;
mod blocks;
mod categories;
mod columnar;
mod csv;
mod damage;
mod detect;
mod encoding;
mod error;
mod excel;
mod features;
mod groups;
mod header;
mod input;
mod libsvm;
mod load;
mod options;
mod period;
mod reader;
mod select;
mod stream;
mod target;

pub use arrow::{features_from_batches, table_from_batches};
pub use blocks::MAX_LINE_BYTES;
pub use error::{Error, Place, Result};
pub use input::Input;
pub use load::{Batch, Batches, Loaded, Training, read_labelled, read_training};
pub use options::{DecimalMark, Format, ReadOptions, Roles};
