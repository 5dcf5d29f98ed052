//! Chooses the edges of the bins from a sample of the rows.
//!
//! Any edges give the same model, so they are chosen for speed alone. Two things make a search
//! quick: bins that hold about equally many rows, and bins that hold a single value, whose rows
//! never have to be listed. `benchmarks.grid --groups Values` measures the values in this file.

use stumpwise_model::support::check_interrupt;
use stumpwise_model::support::math::{ordered, unordered};
use stumpwise_model::{Column, Kind, Result, Schema, Table, Threads};

use crate::backend::{FeatureBins, TableSummary};

/// The rough time to sort one value of the sample, by which [`Threads::for_work`] decides.
const NANOSECONDS_PER_VALUE: usize = 10;

/// A feature has ties if more than one sampled value in this many repeats another. Only then is it
/// worth comparing every value with its bin's edge.
const VALUES_PER_REPEAT: usize = 16;

/// Whole numbers get a bin each if the sample has at least one in this many of their range.
const MAX_RANGE_PER_DISTINCT: usize = 4;

/// A value gets a bin to itself if it would fill this many bins, and is sampled at least
/// [`MIN_COMMON_REPEATS`] times, which is seldom chance.
const COMMON_VALUE_BINS: usize = 2;
const MIN_COMMON_REPEATS: usize = 4;

/// Quantiles are interpolated over this many gaps between sampled values, which evens out the
/// chance sizes of single gaps.
const INTERPOLATED_GAPS: usize = 8;

/// Those values count as evenly spread if their middle one lies within this part of their range.
/// Otherwise an outlier would pull most of the edges away from the rest.
const EVEN_MIDDLE: std::ops::Range<f64> = 0.1..0.9;

/// The edges of every feature, with up to about `bins` bins each.
pub fn choose_bins(
    sample: &Table,
    schema: &Schema,
    summary: &TableSummary,
    bins: usize,
    threads: Threads,
) -> Result<Vec<FeatureBins>> {
    let is_whole_table = sample.rows() as u64 == summary.rows;
    // The quantiles lie closer together in the tails, where boosted trees mostly split.
    let quantile =
        |edge: usize| (std::f64::consts::FRAC_PI_2 * edge as f64 / bins as f64).sin().powi(2);
    let quantiles: Vec<f64> = (0..=bins).map(quantile).collect();
    let columns = sample.columns();
    let threads = threads.for_work(NANOSECONDS_PER_VALUE * sample.rows() * columns.len());
    let bins_of = |feature: usize| match &schema.kinds[feature] {
        Kind::Categories(names) => FeatureBins {
            edges: (0..names.len()).map(|category| category as f64).collect(),
            is_categorical: true,
            has_ties: true,
            ..FeatureBins::default()
        },
        _ => {
            let values = sorted_values(&columns[feature], sample.rows());
            let is_sparse = summary.is_sparse[feature];
            FeatureSample { values, is_whole_table, is_sparse }.bins(&quantiles)
        }
    };
    let checked = |feature| check_interrupt().map(|()| bins_of(feature));
    threads.map(0..columns.len(), checked).into_iter().collect()
}

/// A column's values that are not missing, ascending. A sparse column gives its stored ones.
fn sorted_values(column: &Column, rows: usize) -> Vec<f64> {
    let mut values = match column {
        Column::Sparse { values, .. } => values.to_vec(),
        _ => (0..rows).map(|row| column.get(row)).collect(),
    };
    values.retain(|value| !value.is_nan());
    // Integers sort faster than floats.
    let mut keys: Vec<u64> = values.into_iter().map(ordered).collect();
    keys.sort_unstable();
    keys.into_iter().map(unordered).collect()
}

/// The sampled values of a numeric feature.
struct FeatureSample {
    /// Ascending.
    values: Vec<f64>,
    /// Whether every row of the table is in the sample.
    is_whole_table: bool,
    is_sparse: bool,
}

impl FeatureSample {
    fn bins(&self, quantiles: &[f64]) -> FeatureBins {
        let Self { values, is_whole_table, is_sparse } = self;
        let bins = quantiles.len() - 1;
        let distinct = self.runs().count();
        let are_integers = values.iter().all(|value| value.fract() == 0.0);
        let mut edges = self.spread_edges(quantiles, distinct, are_integers);

        // A second edge just below a common value keeps unsampled values out of its bin.
        let has_seen_all_values = distinct <= bins && (*is_whole_table || are_integers);
        let min_repeats = (COMMON_VALUE_BINS * values.len() / bins).max(MIN_COMMON_REPEATS);
        for common in self.runs().filter(|run| run.len() >= min_repeats).map(|run| run[0]) {
            edges.extend([if has_seen_all_values { common } else { common.next_down() }, common]);
        }
        if *is_sparse {
            // Zero needs a bin to itself. So does 1, since most sparse columns hold counts or flags.
            edges.extend([0.0_f64.next_down(), 0.0, 1.0]);
        }
        edges.sort_by(f64::total_cmp);
        edges.dedup();

        let has_repeats = VALUES_PER_REPEAT * (values.len() - distinct) > values.len();
        let has_ties = *is_sparse || has_repeats || (*is_whole_table && distinct <= bins);
        let mut feature =
            FeatureBins { edges, has_ties, is_sparse: *is_sparse, ..FeatureBins::default() };
        feature.default_bin = is_sparse.then(|| feature.bin_of(0.0));
        feature
    }

    /// The runs of equal values.
    fn runs(&self) -> impl Iterator<Item = &[f64]> {
        self.values.chunk_by(|a, b| a == b)
    }

    /// An edge at every value if the feature seems to have few, and otherwise at the quantiles.
    fn spread_edges(&self, quantiles: &[f64], distinct: usize, are_integers: bool) -> Vec<f64> {
        let Self { values, is_whole_table, is_sparse } = self;
        let bins = quantiles.len() - 1;
        // Whole numbers that the sample missed get bins too, if there are not too many.
        if let [low, .., high] = values[..]
            && are_integers
            && !is_whole_table
            && !is_sparse
            && high - low < bins.min(MAX_RANGE_PER_DISTINCT * distinct) as f64
        {
            return (0..=(high - low) as usize).map(|step| low + step as f64).collect();
        }
        // If the sampled values mostly repeat, few others are left in the table.
        let mostly_repeats = 2 * distinct < values.len();
        if distinct <= bins && (*is_whole_table || *is_sparse || mostly_repeats) {
            self.runs().map(|run| run[0]).collect()
        } else if values.is_empty() {
            Vec::new()
        } else {
            quantiles.iter().map(|&quantile| value_at_quantile(values, quantile)).collect()
        }
    }
}

/// The value at a quantile of some ascending values. There may be more bins than sampled values,
/// so it is interpolated, except beside a value that repeats.
fn value_at_quantile(values: &[f64], quantile: f64) -> f64 {
    let position = quantile * (values.len() - 1) as f64;
    let first = position as usize / INTERPOLATED_GAPS * INTERPOLATED_GAPS;
    let around = &values[first..values.len().min(first + INTERPOLATED_GAPS + 1)];
    let (low, middle, high) = (around[0], around[around.len() / 2], around[around.len() - 1]);
    if around.is_sorted_by(|a, b| a < b) && EVEN_MIDDLE.contains(&((middle - low) / (high - low))) {
        return low + (high - low) * (position - first as f64) / (around.len() - 1) as f64;
    }
    match values[position as usize..] {
        [low, high, next, ..] if low < high && high < next && (high - low).is_finite() => {
            low + (high - low) * position.fract()
        }
        _ => values[position as usize],
    }
}
