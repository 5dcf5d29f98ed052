//! Chooses the edges of the bins from a sample of the rows.

use crate::math::{ordered, unordered};
use crate::rows::{Feature, Summary};
use crate::{Column, Kind, Schema, Table, Threads};

/// The bins of every feature, with at most about `bins` each.
pub fn features(
    sample: &Table,
    schema: &Schema,
    summary: &Summary,
    bins: usize,
    threads: Threads,
) -> Vec<Feature> {
    let is_everything = sample.rows as u64 == summary.rows;
    // Quantiles lie closer in the tails, where boosted trees mostly cut.
    let quantile =
        |edge: usize| (std::f64::consts::FRAC_PI_2 * edge as f64 / bins as f64).sin().powi(2);
    let quantiles: Vec<f64> = (0..=bins).map(quantile).collect();
    let columns = sample.columns.iter().zip(&schema.kinds).zip(&summary.sparse);
    threads.for_work(10 * sample.rows * sample.columns.len()).map(
        columns,
        |((column, kind), &is_sparse)| {
            if let Kind::Categories(names) = kind {
                let edges = (0..names.len()).map(|category| category as f64).collect();
                return Feature { edges, categorical: true, has_ties: true, ..Feature::default() };
            }
            let mut values = match column {
                Column::Sparse { values, .. } => values.to_vec(),
                _ => (0..sample.rows).map(|row| column.get(row)).collect(),
            };
            values.retain(|value| !value.is_nan());
            let mut keys: Vec<u64> = values.into_iter().map(ordered).collect();
            keys.sort_unstable();
            let values: Vec<f64> = keys.into_iter().map(unordered).collect();
            let mut feature = numeric(&values, &quantiles, (is_everything, is_sparse));
            if is_sparse {
                // Most sparse columns hold counts or flags, even if the sample missed them.
                feature.edges.extend([0.0_f64.next_down(), 0.0, 1.0]);
            }
            feature.edges.sort_by(f64::total_cmp);
            feature.edges.dedup();
            (feature.sparse, feature.implicit) = (is_sparse, is_sparse.then(|| feature.code(0.0)));
            feature.has_ties |= is_sparse;
            feature
        },
    )
}

/// Unsorted edges for a feature with these sorted values.
fn numeric(values: &[f64], quantiles: &[f64], (is_everything, is_sparse): (bool, bool)) -> Feature {
    let bins = quantiles.len() - 1;
    let runs = || values.chunk_by(|a, b| a == b);
    let (distinct, is_whole) = (runs().count(), values.iter().all(|value| value.fract() == 0.0));
    let has_ties = 16 * distinct < 15 * values.len() || (is_everything && distinct <= bins);
    let mut edges: Vec<f64> = match values {
        // Whole numbers that the sample missed get bins too, if there are not too many.
        [low, .., high]
            if is_whole
                && !is_everything
                && !is_sparse
                && high - low < bins.min(4 * distinct) as f64 =>
        {
            (0..=(high - low) as usize).map(|step| low + step as f64).collect()
        }
        _ if distinct <= bins && (is_everything || is_sparse || 2 * distinct < values.len()) => {
            runs().map(|run| run[0]).collect()
        }
        [] => Vec::new(),
        _ => quantiles.iter().map(|&quantile| interpolate(values, quantile)).collect(),
    };
    // A common value gets a bin to itself, which then never has to be opened.
    let common =
        runs().filter(|run| run.len() >= (2 * values.len() / bins).max(4)).map(|run| run[0]);
    let has_all = distinct <= bins && (is_everything || is_whole);
    edges.extend(common.flat_map(|value| [if has_all { value } else { value.next_down() }, value]));
    Feature { edges, has_ties, ..Feature::default() }
}

/// The value at a quantile. Among values that occur once it is read off a line through several
/// of them, which evens out the chance gaps of a sample.
fn interpolate(values: &[f64], quantile: f64) -> f64 {
    let position = quantile * (values.len() - 1) as f64;
    let from = position as usize / 8 * 8;
    let stretch = &values[from..values.len().min(from + 9)];
    let (low, high) = (stretch[0], stretch[stretch.len() - 1]);
    // An outlier would pull most of a line away from the rest.
    let is_even = || (0.1..0.9).contains(&((stretch[stretch.len() / 2] - low) / (high - low)));
    if stretch.is_sorted_by(|a, b| a < b) && is_even() {
        return low + (high - low) * (position - from as f64) / (stretch.len() - 1) as f64;
    }
    match values[position as usize..] {
        [low, high, next, ..] if low < high && high < next && (high - low).is_finite() => {
            low + (high - low) * position.fract()
        }
        _ => values[position as usize],
    }
}
