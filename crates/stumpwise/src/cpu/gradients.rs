//! Computes every row's contributions from its scores: gradients and Hessians, or one-vs-rest
//! weights.
//!
//! Scores and contributions are stored row by row, which suits gathering them. The arithmetic is
//! quicker output by output, so a block of rows at a time is transposed into columns, and each
//! stage is a loop of its own over those that becomes vector code. The derivatives themselves come
//! from the loss's own file in [`loss`](crate::loss).

use std::ops::Range;

use stumpwise_model::support::{check_interrupt, check_memory, math};
use stumpwise_model::{Error, Result, vectorized};

use super::shard::ShardData;
use super::state::FitState;
use crate::backend::quantize::{whole_signed, whole_weight};
use crate::backend::{
    Channels, ComputeGradients, ComputeOneVsRestWeights, ContributionPair, GradientSource,
    INACTIVE, ROOT, RootSums, add_cell, out_of_order,
};
use crate::loss::{BlockColumn, LOSS_BLOCK_ROWS, LossBlock};

/// Interrupts are checked for after this many contributions, which take about a millisecond.
const CONTRIBUTIONS_BETWEEN_CHECKS: usize = 1 << 20;

/// What each row's contributions are multiplied by.
#[derive(Clone, Copy)]
struct RowFactors<'a> {
    by_class: &'a [f64],
    /// `None` where those are 1 or do not apply.
    sample_weights: Option<&'a [f64]>,
}

impl FitState {
    pub fn compute_gradients(
        &mut self,
        data: ShardData,
        step: &ComputeGradients,
    ) -> Result<RootSums> {
        let factors = RowFactors {
            by_class: &step.class_factors,
            sample_weights: data.sample_weights().filter(|_| step.uses_sample_weights),
        };
        let outputs = self.channels.scores_per_row();
        match &step.source {
            &GradientSource::Loss { loss, scale } => {
                let no_gradient = || Error::Backend(format!("the loss {loss} has no gradient"));
                let loss = loss
                    .differentiable()
                    .and_then(|loss| loss.bounded())
                    .ok_or_else(no_gradient)?;
                self.compute_contributions(data, factors, |state, rows, block| {
                    transpose(
                        &state.scores[rows.start * outputs..rows.end * outputs],
                        &mut block.scores,
                    );
                    let mut loss_block = LossBlock {
                        classes: &block.classes,
                        targets: data.targets().get(rows).unwrap_or_default(),
                        scores: &mut block.scores,
                        hessians: &mut block.hessians,
                    };
                    loss.derivatives(&mut loss_block, scale);
                    quantize_block(block);
                })
            }
            &GradientSource::Kept { output, gradient_factor, hessian_factor } => {
                let kept = self.derivatives.take().ok_or_else(out_of_order)?;
                let sums = self.compute_contributions(data, factors, |_, rows, block| {
                    scale(
                        &kept.negative_gradients(output)[rows.clone()],
                        gradient_factor,
                        &mut block.scores[0],
                    );
                    match hessian_factor {
                        Some(factor) => {
                            scale(&kept.hessians(output)[rows], factor, &mut block.hessians[0])
                        }
                        None => block.hessians[0].fill(1.0),
                    }
                    quantize_block(block);
                });
                self.derivatives = Some(kept);
                sums
            }
            GradientSource::Given { negative_gradients, hessians } => {
                let first_row = data.first_row_number as usize;
                self.compute_contributions(data, factors, |_, rows, block| {
                    let own = (first_row + rows.start) * outputs..(first_row + rows.end) * outputs;
                    transpose(&negative_gradients[own.clone()], &mut block.scores);
                    transpose(&hessians[own], &mut block.hessians);
                    quantize_block(block);
                })
            }
        }
    }

    pub fn compute_one_vs_rest(
        &mut self,
        data: ShardData,
        step: &ComputeOneVsRestWeights,
    ) -> Result<RootSums> {
        let factors =
            RowFactors { by_class: &step.class_factors, sample_weights: data.sample_weights() };
        let outputs = self.channels.scores_per_row();
        let ComputeOneVsRestWeights { min_score, max_score, offset, .. } = *step;
        self.compute_contributions(data, factors, |state, rows, block| {
            let scores = &mut state.scores[rows.start * outputs..rows.end * outputs];
            scores.iter_mut().for_each(|score| *score = score.min(max_score).max(min_score));
            transpose(scores, &mut block.scores);
            one_vs_rest_weights(block, offset, &mut state.weights[rows]);
        })
    }

    /// Replaces all contributions by those that `fill` writes to each block of rows, and discards
    /// the sample.
    fn compute_contributions(
        &mut self,
        data: ShardData,
        factors: RowFactors,
        mut fill: impl FnMut(&mut Self, Range<usize>, &mut ContributionBlock),
    ) -> Result<RootSums> {
        let (outputs, width) = (self.channels.scores_per_row(), self.channels.width());
        self.sample_counts.clear();
        self.replace_sample_mask(Vec::new());
        self.nodes[ROOT as usize].histogram.release(data.pool);
        let mut root_sums = vec![0; width];
        let mut block = ContributionBlock::new(outputs)?;
        let blocks_between_checks = CONTRIBUTIONS_BETWEEN_CHECKS.div_ceil(width * LOSS_BLOCK_ROWS);
        for start in (0..data.rows).step_by(LOSS_BLOCK_ROWS) {
            if (start / LOSS_BLOCK_ROWS + 1).is_multiple_of(blocks_between_checks) {
                check_interrupt()?;
            }
            let rows = start..data.rows.min(start + LOSS_BLOCK_ROWS);
            block.begin(&self.classes, factors, rows.clone());
            fill(self, rows.clone(), &mut block);
            let by_row = &mut self.contributions[rows.start * outputs..rows.end * outputs];
            store_block(&block, self.channels, by_row, &mut root_sums);
        }
        root_sums[width - 1] = self.nodes[ROOT as usize].counts.rows();
        Ok(RootSums(root_sums))
    }
}

/// Some neighbouring rows, by column. Places past the last row have the class [`INACTIVE`].
struct ContributionBlock {
    classes: BlockColumn<u16>,
    /// What each row's contributions are multiplied by.
    factors: BlockColumn,
    /// For each output, the scores. A loss replaces them by the negative gradients, and in the end
    /// these and the Hessians hold the two halves of each [`ContributionPair`].
    scores: Vec<BlockColumn>,
    /// For each output.
    hessians: Vec<BlockColumn>,
}

impl ContributionBlock {
    fn new(outputs: usize) -> Result<Self> {
        check_memory::<BlockColumn>("the gradients of a block of rows", &[2, outputs])?;
        Ok(Self {
            classes: [INACTIVE; LOSS_BLOCK_ROWS],
            factors: [0.0; LOSS_BLOCK_ROWS],
            scores: vec![[0.0; LOSS_BLOCK_ROWS]; outputs],
            hessians: vec![[0.0; LOSS_BLOCK_ROWS]; outputs],
        })
    }

    /// Takes the classes and factors of these rows of the shard.
    fn begin(&mut self, classes: &[u16], factors: RowFactors, rows: Range<usize>) {
        let classes = &classes[rows.clone()];
        self.classes[..classes.len()].copy_from_slice(classes);
        self.classes[classes.len()..].fill(INACTIVE);
        look_up_by_class(factors.by_class, classes, &mut self.factors);
        if let Some(sample_weights) = factors.sample_weights {
            for (factor, sample_weight) in self.factors.iter_mut().zip(&sample_weights[rows]) {
                *factor *= sample_weight;
            }
        }
    }
}

/// Copies numbers that are stored row by row into one column for each output.
pub fn transpose(by_row: &[f64], columns: &mut [BlockColumn]) {
    if let [column] = columns {
        return column[..by_row.len()].copy_from_slice(by_row);
    }
    let outputs = columns.len();
    for (output, column) in columns.iter_mut().enumerate() {
        column
            .iter_mut()
            .zip(by_row.chunks_exact(outputs))
            .for_each(|(own, row)| *own = row[output]);
    }
}

vectorized! {
    fn scale(values: &[f64], factor: f64, out: &mut BlockColumn) {
        out.iter_mut().zip(values).for_each(|(out, value)| *out = value * factor);
    }
}

vectorized! {
    /// Writes the entry of `by_class` for each row's class, or 0 for an inactive row.
    pub fn look_up_by_class(by_class: &[f64], classes: &[u16], out: &mut [f64]) {
        let out = &mut out[..classes.len()];
        // With one or two classes, comparisons are quicker than a gather.
        if let &[first] | &[first, _] = by_class {
            let second = by_class.get(1).copied().unwrap_or(0.0);
            for at in 0..classes.len() {
                out[at] = if classes[at] == 0 { first } else if classes[at] == 1 { second } else { 0.0 };
            }
        } else {
            for at in 0..classes.len() {
                out[at] = by_class.get(usize::from(classes[at])).copied().unwrap_or(0.0);
            }
        }
    }
}

vectorized! {
    /// Weights the negative gradients and Hessians, and rounds them to whole numbers.
    fn quantize_block(block: &mut ContributionBlock) {
        for (gradients, hessians) in block.scores.iter_mut().zip(&mut block.hessians) {
            for at in 0..LOSS_BLOCK_ROWS {
                gradients[at] = whole_signed(block.factors[at] * gradients[at]);
                hessians[at] = whole_weight(block.factors[at] * hessians[at]);
            }
        }
    }
}

vectorized! {
    /// Turns the scores into a row's weight for each class, which is also its numerator for its own
    /// class. Writes each row's mean weight too.
    fn one_vs_rest_weights(block: &mut ContributionBlock, offset: f64, mean_weights: &mut [f64]) {
        let classes = block.scores.len();
        let mut totals = [0.0; LOSS_BLOCK_ROWS];
        for (class, (scores, weights)) in block.scores.iter_mut().zip(&mut block.hessians).enumerate() {
            scores.iter_mut().for_each(|score| *score -= offset);
            math::exp_each(scores);
            for at in 0..LOSS_BLOCK_ROWS {
                totals[at] += scores[at];
                weights[at] = whole_weight(block.factors[at] * scores[at]);
                scores[at] = if block.classes[at] == class as u16 { weights[at] } else { 0.0 };
            }
        }
        for at in 0..mean_weights.len().min(LOSS_BLOCK_ROWS) {
            mean_weights[at] = block.factors[at] * totals[at] / classes as f64;
        }
    }
}

vectorized! {
    /// Adds the active rows to the root's sums, but for its count, and writes all contributions out
    /// row by row.
    fn store_block(block: &ContributionBlock, channels: Channels, by_row: &mut [ContributionPair], root_sums: &mut [u64]) {
        let outputs = block.scores.len();
        for (output, (numerators, weights)) in block.scores.iter().zip(&block.hessians).enumerate() {
            let (mut weight, mut size, mut negative) = (0u64, 0u64, 0u64);
            for at in 0..LOSS_BLOCK_ROWS {
                let is_active = u64::from(block.classes[at] != INACTIVE).wrapping_neg();
                let own = math::to_integer(numerators[at].abs()) & is_active;
                weight += math::to_integer(weights[at]) & is_active;
                (size, negative) = (size + own, negative + if numerators[at] < 0.0 { own } else { 0 });
            }
            match channels {
                Channels::Gradients { .. } => add_cell(&mut root_sums[3 * output..], &[weight, size - negative, negative]),
                _ => add_cell(&mut root_sums[2 * output..], &[weight - size, size]),
            }
            let pairs = numerators.iter().zip(weights).map(|(&numerator, &weight)| ContributionPair { weight, numerator });
            match outputs {
                1 => by_row.iter_mut().zip(pairs).for_each(|(own, pair)| *own = pair),
                _ => by_row.chunks_exact_mut(outputs).zip(pairs).for_each(|(own, pair)| own[output] = pair),
            }
        }
    }
}
