//! Tells a model's training rows from others.
//!
//! Each leaf records how many training rows reached it, and their share of the weight. The
//! training set fills the leaves in exactly that way again, in any order of its rows. After warm
//! starts on other rows there are several training sets, each known by the rounds fitted to it.
//!
//! Early stopping fits the trees to only a part of the table that it was given. If it chose the
//! rest at random or by time, that choice can be made again from the parameters. If it went by
//! groups it cannot, and the whole table counts as training rows, since most of it was.

use serde::Serialize;
use stumpwise_model::support::leaf_totals;
use stumpwise_model::{EarlierBatch, Model, Result, Tree};

use super::rows::EncodedRows;
use crate::boost::{COVER_TOLERANCE, CheckedParams};
use crate::holdout::early_stopping_rows;

/// Other rows would have to fill every leaf of this many trees alike, which chance does not do.
const TREES_COMPARED: usize = 32;

/// Whether a model was trained on some rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// They are the rows that its fit was given, as far as its leaves can tell.
    Training,
    /// They are not its training set. Whether some of them were in it cannot be told.
    HeldOut,
}

impl Origin {
    pub(super) fn of(model: &Model, params: &CheckedParams, rows: &EncodedRows) -> Self {
        match LeafMatch::of(model, params, rows) {
            LeafMatch::Exact | LeafMatch::WithValidationRows => Self::Training,
            LeafMatch::None => Self::HeldOut,
        }
    }
}

/// How some rows compare with those that the trees were fitted to, the closest match first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum LeafMatch {
    Exact,
    /// They are those and the ones that early stopping held out.
    WithValidationRows,
    None,
}

/// The rounds that were fitted to one set of rows. Only a warm start makes more than one.
struct Batch<'a> {
    trees: &'a [Tree],
    rows_before_holdout: Option<u64>,
    /// Whether the model's parameters are those that it was fitted with.
    is_last: bool,
}

fn batches(model: &Model) -> Vec<Batch<'_>> {
    let (trees, record) = (model.trees(), model.training());
    let (mut batches, mut start) = (Vec::new(), 0);
    for &EarlierBatch { end_round, rows_before_holdout } in &record.earlier_batches {
        // Metadata is not validated.
        let end = end_round.saturating_mul(model.trees_per_round());
        if start < end && end < trees.len() {
            let trees = &trees[start..end];
            batches.push(Batch { trees, rows_before_holdout, is_last: false });
            start = end;
        }
    }
    let rows_before_holdout = record.rows_before_holdout;
    batches.push(Batch { trees: &trees[start..], rows_before_holdout, is_last: true });
    batches
}

impl LeafMatch {
    /// The best match with any batch.
    fn of(model: &Model, params: &CheckedParams, rows: &EncodedRows) -> Self {
        // The fit left out the rows of a class whose class weight was 0.
        let mut weights = rows.weights.clone();
        for (weight, &class) in weights.iter_mut().zip(rows.target.codes()) {
            *weight *= f64::from(model.class_shares()[class as usize] > 0.0);
        }
        let (total_weight, present) = (weights.iter().sum::<f64>(), rows.present().len() as u64);
        let of_batch = |batch: Batch| {
            let trees = &batch.trees[..batch.trees.len().min(TREES_COMPARED)];
            let totals = leaf_totals(model, trees, &rows.table, &weights);
            // Counts are the better test, since they do not depend on being given the weights
            // again. But a tree that was fitted to a sample recorded the counts of that sample.
            let has_same_counts = totals.iter().all(|(leaf, found)| leaf.rows == found.rows);
            let has_same_covers = (totals.iter()).all(|(leaf, found)| {
                (leaf.cover - found.weight / total_weight).abs() < COVER_TOLERANCE
            });
            let is_training = match batch.is_last {
                true if params.samples_rows() || params.resamples_by_weight() => has_same_covers,
                true => has_same_counts,
                false => has_same_counts || has_same_covers,
            };
            // The table from which early stopping took its rows has the recorded size, and puts at
            // least the recorded rows in every leaf. Sampling by weight repeats rows, so its counts
            // are no such bound.
            let holds_the_leaves = params.resamples_by_weight()
                || totals.iter().all(|(leaf, found)| leaf.rows <= found.rows);
            if is_training {
                Self::Exact
            } else if batch.rows_before_holdout == Some(present) && holds_the_leaves {
                Self::WithValidationRows
            } else {
                Self::None
            }
        };
        batches(model).into_iter().map(of_batch).min().unwrap_or(Self::None)
    }
}

/// If `rows` are those that a fit with early stopping was given, gives the ones that it held out,
/// and sets their weights in `rows` to 0.
pub(super) fn split_off_validation<'a>(
    model: &Model,
    params: &CheckedParams,
    rows: &mut EncodedRows,
) -> Result<Option<EncodedRows<'a>>> {
    if !params.stops_early() {
        return Ok(None);
    }
    let present = rows.present();
    let class_of = |at: usize| rows.target.codes().get(present[at] as usize).copied().unwrap_or(0);
    let held_out = early_stopping_rows(params, present.len(), class_of);
    let held_out: Vec<u32> = held_out.into_iter().map(|at| present[at as usize]).collect();
    let (table, target, weights) = rows.take(&held_out)?.into_parts();

    // The guess is right only if the other rows turn out to be the training set.
    let all_weights = rows.weights.clone();
    held_out.iter().for_each(|&row| rows.weights[row as usize] = 0.0);
    if held_out.is_empty() || LeafMatch::of(model, params, rows) != LeafMatch::Exact {
        rows.weights = all_weights;
        return Ok(None);
    }
    let weights = weights.unwrap_or_default();
    Ok(Some(EncodedRows { table, target, weights, weight_unit: rows.weight_unit }))
}
