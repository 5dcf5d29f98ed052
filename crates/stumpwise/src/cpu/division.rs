//! How threads share a table, in two ways that both keep data from moving between their caches.
//!
//! A tall table is cut into *shards* of rows, each with histograms of its own. Otherwise the
//! features are cut into *bands*. Each band keeps its own copy of the rows' state, and the
//! histograms of its features.

use std::ops::Range;

use crate::{Algorithm, Column, Dataset, Params, Table, Target, Threads};

/// A shard repeats the work on every cell, which pays only with this many rows for each feature
/// and for each leaf. Far fewer suffice where a round works on every row, as bands would repeat.
const ROWS_FOR_A_FEATURE: f64 = 4_000.0;
const BUSY_ROWS_FOR_A_FEATURE: f64 = 800.0;
const ROWS_FOR_A_LEAF: f64 = 1_000.0;

/// No shard pays with fewer rows than this, even where features are too few for bands.
const FEWEST_ROWS: f64 = 20_000.0;
const BUSY_FEWEST_ROWS: f64 = 6_000.0;

/// Up to this many rows for each thread their state is in the cache, and bands repeat it cheaply.
const CACHED_ROWS: f64 = 125_000.0;

/// A band repeats the work on every row, and has to be waited for, which pays only with this
/// many features and values. Many classes, or work on every row, make each value count for more.
const FEATURES_FOR_A_BAND: usize = 6;
const VALUES_FOR_A_BAND: usize = 120_000;

#[derive(Clone, Copy)]
pub struct Division {
    pub shards: usize,
    bands: usize,
}

impl Division {
    pub const WHOLE: Self = Self { shards: 1, bands: 1 };

    /// The quickest for fits like this one.
    pub fn new(data: &Dataset, params: &Params, threads: Threads) -> Self {
        let Ok(params) = params.check(data.target().task()) else { return Self::WHOLE };
        let (rows, features) = (data.table().rows(), data.table().columns().len());
        let is_busy =
            !params.reweights() || params.algorithm == Algorithm::R2 || params.draws_rows();
        let pairs = match data.target() {
            Target::Classes { labels, .. } => labels.len().div_ceil(2),
            Target::Values(_) => 1,
        };
        let values = (rows * features).saturating_mul(pairs * if is_busy { 4 } else { 1 });
        let most_bands = (features / FEATURES_FOR_A_BAND).min(values / VALUES_FOR_A_BAND).max(1);
        let (for_a_feature, fewest) = if is_busy {
            (BUSY_ROWS_FOR_A_FEATURE, BUSY_FEWEST_ROWS)
        } else {
            (ROWS_FOR_A_FEATURE, FEWEST_ROWS)
        };
        // Categories have few cells.
        let ordered = data
            .table()
            .columns()
            .iter()
            .filter(|column| !matches!(column, Column::Categories { .. }));
        let ordered = ordered.count() as f64;
        let cached = if is_busy { 0.0 } else { CACHED_ROWS.min(FEWEST_ROWS * ordered) };
        let for_cells = (for_a_feature * ordered).max(cached).max(fewest);
        let for_a_shard = for_cells + ROWS_FOR_A_LEAF * params.most_leaves();
        let for_lack_of_bands = (threads.count() / most_bands).min((rows as f64 / fewest) as usize);
        let shards =
            ((rows as f64 / for_a_shard) as usize).max(for_lack_of_bands).clamp(1, threads.count());
        Self { shards, bands: (threads.count() / shards).min(most_bands) }
    }

    /// Each band's features, which are about equal work.
    pub fn bands(self, table: &Table) -> Vec<Range<usize>> {
        let mut total = 0;
        let work_before = |column: &Column| {
            let work = match column {
                // Looking at its total costs as much as a few stored rows.
                Column::Sparse { rows, .. } => rows.len() + 8,
                _ => table.rows() + 1,
            };
            total += work;
            total - work
        };
        let before: Vec<usize> = table.columns().iter().map(work_before).collect();
        let border = |band: usize| before.partition_point(|&work| work < total * band / self.bands);
        let bands = (0..self.bands).map(|band| border(band)..border(band + 1));
        bands.filter(|features| !features.is_empty() || self.bands == 1).collect()
    }
}
