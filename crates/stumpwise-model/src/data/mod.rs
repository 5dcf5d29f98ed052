//! Tables, targets, and the schema that maps a table onto a model's features.
//!
//! # Terms
//!
//! - **Column**: what the caller gives. **Feature**: a column as the model knows it, at a fixed
//!   position in its [`Schema`].
//! - **Code**: the position of a row's category among a column's names, or of its class among a
//!   target's labels.
//! - **Encoded**: matched to a schema. An encoded table has the schema's features in order, with
//!   categories replaced by their positions in the schema. An encoded target has the schema's labels.
//!
//! For a new model, `counts` and `classes` choose the schema. Every table, the training table
//! included, then goes through `encode`.
//!
//! # Invariants
//!
//! A [`Column`] or a [`Target`] may hold anything. A [`Table`] and a [`Dataset`] are checked however
//! they are made, deserializing included, and training relies on that:
//!
//! - Every dense column has the table's number of rows.
//! - The rows of a sparse column strictly ascend, lie within the table, and each have a value.
//! - Every row has a finite target or a code that is one of the labels', and a weight if any has.
//!
//! NaN is the only missing number. Infinities are ordinary values.

pub(crate) mod classes;
mod column;
mod concatenate;
pub(crate) mod counts;
mod dataset;
pub(crate) mod encode;
mod features;
mod from_integers;
pub(crate) mod lookup;
pub(crate) mod missing;
pub(crate) mod names;
mod schema;
pub(crate) mod spelling;
mod table;
pub(crate) mod time;
pub(crate) mod used_columns;

pub use column::{Column, Unit};
pub use dataset::{Dataset, Label, Target, Task};
pub use features::{Features, SparseRows};
pub use schema::{Kind, Reading, Schema};
pub use table::Table;
pub use table::column_title;
