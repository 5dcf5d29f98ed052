//! The largest inputs that stumpwise accepts.

use crate::{Error, Result};

/// Classes of a classifier.
pub const CLASSES: usize = 10_000;
/// Columns of a table.
pub const COLUMNS: usize = 10_000_000;
/// Rows of a table in one process. A cluster may hold more.
pub const ROWS: usize = i32::MAX as usize;
/// Levels of a tree.
pub const DEPTH: usize = 1_000;
/// Boosting rounds.
pub const ROUNDS: usize = 1_000_000;
/// Categories kept for a column. Rarer ones are pooled with its missing values.
pub const CATEGORIES: usize = 16_384;
/// Candidates of a cross-validated search.
pub const CANDIDATES: usize = 100_000;
/// Bytes of a model file: 8 GiB, which holds 5,000 full trees of depth 12.
pub const MODEL_BYTES: usize = (1_usize << 30).saturating_mul(8);

/// Refuses a count that is past its limit.
pub fn check(what: &'static str, found: usize, limit: usize) -> Result<()> {
    if found > limit {
        return Err(Error::Limit { what, found: found as u64, limit: limit as u64 });
    }
    Ok(())
}
