//! What the other stumpwise crates need from this one, and its users do not. It may change in any
//! release.

pub mod math;
mod memory;
#[cfg(feature = "files")]
mod output;
mod pages;
mod vectorized;

pub use memory::{check_memory, check_spare_memory, memory_capacity, try_reserve, try_zeroed_vec};
#[cfg(feature = "files")]
pub use output::{OutputFile, write_file};
pub use pages::{ask_for_huge_pages, large_copy, large_vec};
pub use vectorized::InstructionSet;

pub use crate::data::classes::LabelCounts;
pub use crate::data::column_title;
pub use crate::data::counts::{CategoryCounts, FeatureChoice, MANY_CATEGORIES};
pub use crate::data::encode::TableEncoder;
pub use crate::data::lookup::CategoryLookup;
pub use crate::data::missing::MissingMarkers;
pub use crate::data::names::{ColumnNames, columns_to_read, normalized_name, saved_index_columns};
pub use crate::data::spelling::has_leading_zero;
pub use crate::data::time::{nanos_of, parse_duration, parse_time_on, seconds_of};
pub use crate::data::used_columns::UsedColumns;
pub use crate::interrupt::check_interrupt;
pub use crate::metrics::{
    Ranking, class_weights, positive_class, rare_classes, row_log_loss, unit_of,
};
pub use crate::predict::blocks::BLOCK;
pub use crate::predict::pack::pack_columns;
pub use crate::predict::rounds::{LeafTotal, RoundScorer, leaf_totals};
pub use crate::predict::scorer::TreeScorer;
