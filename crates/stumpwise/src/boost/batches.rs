//! Notes where a warm start went on with other rows, so that the diagnostics can recognise each
//! *batch* of rows by the rounds that were fitted to it.
//!
//! A warm start on the same rows leaves no note, and so equals one longer fit in every byte.

use stumpwise_model::{EarlierBatch, Model, Tree};

use crate::tree::NodeStats;

/// A leaf's recorded share of the weight is a sum of quantized weights, so it is this close.
pub const COVER_TOLERANCE: f64 = 1e-9;

/// Whether a replayed tree shows that the rows are not those of the earlier model's last batch.
/// `found` is what its leaves hold now.
pub fn shows_other_rows(earlier: &Model, round: usize, tree: &Tree, found: &[NodeStats]) -> bool {
    let first_round = earlier.training().earlier_batches.last().map_or(0, |batch| batch.end_round);
    round >= first_round && !has_same_covers(tree, found)
}

fn has_same_covers(tree: &Tree, found: &[NodeStats]) -> bool {
    let covers = || found.iter().map(|leaf| leaf.counts.cover as f64);
    let total: f64 = covers().sum();
    tree.leaves()
        .zip(covers())
        .all(|(leaf, own)| (leaf.cover - own / total).abs() < COVER_TOLERANCE)
}

/// Gives `model` the batches of `earlier`, whose last one has ended if other rows gave new rounds.
pub fn carry_over(model: &mut Model, earlier: &Model, has_other_rows: bool) {
    let (old, end_round) = (earlier.training(), earlier.round_count());
    let has_new_rounds = model.round_count() > end_round;
    let record = model.training_mut();
    record.earlier_batches = old.earlier_batches.clone();
    if has_other_rows && has_new_rounds {
        let rows_before_holdout = old.rows_before_holdout;
        record.earlier_batches.push(EarlierBatch { end_round, rows_before_holdout });
    } else {
        record.rows_before_holdout = old.rows_before_holdout;
    }
}
