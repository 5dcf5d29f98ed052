//! The three steps with which AdaBoost.R2 judges a tree and reweights the rows.
//!
//! R2 sums no scores, so each row's score is reused: first for its absolute error, and then for its
//! loss. Inactive rows have the weight 0.

use stumpwise_model::support::math;
use stumpwise_model::vectorized;

use super::row_set::CHUNK_ROWS;
use super::shard::ShardData;
use super::state::{FitState, rows_of};
use crate::backend::quantize::{MIN_WEIGHT, quantize_weight, round};
use crate::backend::{
    INACTIVE, MaxAbsError, Maximum, R2LossSums, SumR2Loss, UpdateR2Weights, WeightTotals,
};
use crate::loss::R2Loss;

impl FitState {
    pub fn max_abs_error(&mut self, data: ShardData, step: &MaxAbsError) -> Maximum {
        let (targets, errors) = (data.targets(), &mut *self.scores);
        for (&leaf, value) in step.leaves.iter().zip(&step.values) {
            rows_of(&self.nodes, leaf).for_each_chunk(|rows| {
                for &row in rows {
                    errors[row as usize] = (targets[row as usize] - value).abs();
                }
            });
        }
        self.max_abs_residual(None)
    }

    pub fn sum_r2_loss(&mut self, step: &SumR2Loss) -> R2LossSums {
        let mut squared_errors = vec![0; step.leaves.len()];
        for (&leaf, sum) in step.leaves.iter().zip(&mut squared_errors) {
            self.sampled_rows(leaf).for_each_chunk(|rows| {
                *sum += sum_squared_errors(self, rows, step.max_error);
            });
        }
        let weighted_loss =
            errors_to_losses(&mut self.scores, &self.weights, step.loss, step.max_error);
        R2LossSums { weighted_loss, squared_errors }
    }

    pub fn update_r2_weights(&mut self, step: &UpdateR2Weights) -> WeightTotals {
        let total = update_weights(&mut self.weights, &self.scores, &self.classes, step.vote);
        self.weight_totals = vec![total];
        WeightTotals(vec![total])
    }
}

vectorized! {
    /// The squared relative errors of a chunk of rows, in weight units, for each time that they count.
    fn sum_squared_errors(state: &FitState, rows: &[u32], max_error: f64) -> u64 {
        let (all_errors, all_counts) = (&state.scores[..], &state.sample_counts[..]);
        let (unit, len) = (state.weight_unit, rows.len().min(CHUNK_ROWS));
        // They are gathered first, so that the arithmetic becomes vector code.
        let (mut errors, mut counts) = ([0.0; CHUNK_ROWS], [1; CHUNK_ROWS]);
        for at in 0..len {
            errors[at] = all_errors[rows[at] as usize];
            counts[at] = all_counts.get(rows[at] as usize).copied().unwrap_or(1);
        }
        let mut sum = 0u64;
        for at in 0..len {
            let relative = errors[at] / max_error;
            sum = sum.wrapping_add(round(relative * relative * unit).wrapping_mul(counts[at].into()));
        }
        sum
    }
}

vectorized! {
    /// Turns absolute errors into losses, and sums those by weight.
    fn errors_to_losses(scores: &mut [f64], weights: &[f64], loss: R2Loss, max_error: f64) -> u64 {
        let (mut sum, weights) = (0u64, &weights[..scores.len()]);
        for at in 0..scores.len() {
            scores[at] = loss.of(scores[at] / max_error);
            sum = sum.wrapping_add(round(weights[at] * scores[at]));
        }
        sum
    }
}

vectorized! {
    /// Returns the sum of the new quantized weights.
    fn update_weights(weights: &mut [f64], losses: &[f64], classes: &[u16], vote: f64) -> u64 {
        let mut total = 0u64;
        for ((weight, loss), &class) in weights.iter_mut().zip(losses).zip(classes) {
            let is_active = class != INACTIVE;
            *weight = if is_active { (*weight * math::exp(vote * (loss - 1.0))).max(MIN_WEIGHT) } else { 0.0 };
            total = total.wrapping_add(if is_active { quantize_weight(*weight) } else { 0 });
        }
        total
    }
}
