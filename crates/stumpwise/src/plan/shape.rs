//! What a table's features hold, as far as that decides how its trees are best grown.

use crate::backend::{BinOccupancy, Binning};

/// A feature's commonest value is left out of its sorted lists if more than one row in this many has it.
pub const ROWS_PER_COMMON_ROW: usize = 8;

/// The exact histogram of a feature with up to this many occupied bins costs less, down to this
/// share of the usual, since it has few cells and is never refined.
const FEW_BINS: f64 = 64.0;
const LEAST_HISTOGRAM_COST: f64 = 0.3;

#[derive(Clone, Copy, Debug)]
pub struct TableShape {
    pub rows: u64,
    pub features: u64,
    /// The values that are stored, and those of them that are not their feature's common value.
    pub stored_values: u64,
    pub uncommon_values: u64,
    /// The time of an exact histogram, in that of one feature of many values.
    pub histogram_cost: f64,
}

impl TableShape {
    pub fn new(binning: &Binning, occupancy: &BinOccupancy, rows: u64) -> Self {
        let features = binning.features.len() as u64;
        let mut shape =
            Self { rows, features, stored_values: 0, uncommon_values: 0, histogram_cost: 0.0 };
        let mut rest = &occupancy.rows[..];
        for feature in &binning.features {
            let by_bin;
            (by_bin, rest) = rest.split_at(feature.bin_count());
            let stored: u64 = by_bin.iter().sum();
            let common = feature.default_bin.filter(|_| !feature.is_sparse);
            let common = common.map_or(0, |bin| by_bin[usize::from(bin)]);
            let left_out = if ROWS_PER_COMMON_ROW as u64 * common > rows { common } else { 0 };
            shape.stored_values += stored;
            shape.uncommon_values += stored - left_out;
            if !feature.is_rare {
                let occupied = by_bin.iter().filter(|&&rows| rows > 0).count() as f64;
                shape.histogram_cost += (LEAST_HISTOGRAM_COST + occupied / FEW_BINS).min(1.0);
            }
        }
        shape
    }
}
