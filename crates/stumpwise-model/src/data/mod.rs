//! Tables, targets, and the schema that maps a table onto a model's features.

mod column;
mod concatenate;
mod dataset;
mod features;
mod schema;
mod table;
mod whole;

pub use column::{Column, Unit};
pub use dataset::{Dataset, Label, Target, Task};
pub use features::{Features, SparseRows};
pub use schema::{Kind, Reading, Schema};
pub use table::Table;
pub use table::column_title;
