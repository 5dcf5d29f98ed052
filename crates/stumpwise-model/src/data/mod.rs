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

mod column;
mod concatenate;
mod dataset;
mod features;
mod from_integers;
mod schema;
mod table;

pub use column::{Column, Unit};
pub use dataset::{Dataset, Label, Target, Task};
pub use features::{Features, SparseRows};
pub use schema::{Kind, Reading, Schema};
pub use table::Table;
pub use table::column_title;
