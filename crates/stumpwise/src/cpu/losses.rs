//! Evaluates a loss on every row, a block at a time, and keeps its derivatives.

use stumpwise_model::support::check_interrupt;
use stumpwise_model::{Error, Result, vectorized};

use super::buffer::AlignedBuffer;
use super::gradients::{look_up_by_class, transpose};
use super::shard::ShardData;
use super::state::FitState;
use crate::backend::quantize::round;
use crate::backend::{EvaluateLoss, INACTIVE, LossSums};
use crate::loss::{BlockColumn, LOSS_BLOCK_ROWS, LossBlock};

/// Interrupts are checked for after this many scores, which take a few milliseconds.
const SCORES_BETWEEN_CHECKS: usize = 1 << 20;

/// The derivatives of all rows, output after output.
pub struct KeptDerivatives {
    rows: usize,
    negative_gradients: AlignedBuffer<f64>,
    /// Empty if they are not kept.
    hessians: AlignedBuffer<f64>,
}

impl KeptDerivatives {
    fn new(rows: usize, outputs: usize, keeps_hessians: bool) -> Result<Self> {
        let zeroed = |len| AlignedBuffer::zeroed("the gradients of all rows and classes", len);
        Ok(Self {
            rows,
            negative_gradients: zeroed(rows * outputs)?,
            hessians: zeroed(if keeps_hessians { rows * outputs } else { 0 })?,
        })
    }

    pub fn negative_gradients(&self, output: usize) -> &[f64] {
        &self.negative_gradients[output * self.rows..][..self.rows]
    }

    pub fn hessians(&self, output: usize) -> &[f64] {
        &self.hessians[output * self.rows..][..self.rows]
    }
}

/// The rows of one block.
#[derive(Clone, Copy)]
struct BlockRows<'a> {
    classes: &'a [u16],
    /// Empty if all are 1.
    sample_weights: &'a [f64],
    /// Empty if all are in the sample.
    sample_counts: &'a [u32],
}

impl FitState {
    pub fn evaluate_loss(&mut self, data: ShardData, step: &EvaluateLoss) -> Result<LossSums> {
        let no_gradient = || Error::Backend(format!("the loss {} has no gradient", step.loss));
        let (loss, outputs) =
            (step.loss.differentiable().ok_or_else(no_gradient)?, self.scores_per_row);
        let suits = |kept: &KeptDerivatives| kept.hessians.is_empty() != step.keeps_hessians;
        let kept = match self.derivatives.take().filter(suits) {
            Some(kept) => kept,
            None => KeptDerivatives::new(data.rows, outputs, step.keeps_hessians)?,
        };
        let kept = self.derivatives.insert(kept);
        let mut scores = vec![[0.0; LOSS_BLOCK_ROWS]; outputs];
        let (mut hessians, mut losses) = (scores.clone(), [0.0; LOSS_BLOCK_ROWS]);
        let (mut classes, mut sums) = ([INACTIVE; LOSS_BLOCK_ROWS], LossSums::default());
        let blocks_between_checks = SCORES_BETWEEN_CHECKS.div_ceil(outputs * LOSS_BLOCK_ROWS);
        for start in (0..data.rows).step_by(LOSS_BLOCK_ROWS) {
            if (start / LOSS_BLOCK_ROWS + 1).is_multiple_of(blocks_between_checks) {
                check_interrupt()?;
            }
            let own = start..data.rows.min(start + LOSS_BLOCK_ROWS);
            let rows = BlockRows {
                classes: &self.classes[own.clone()],
                sample_weights: data.sample_weights().map_or(&[], |all| &all[own.clone()]),
                sample_counts: self.sample_counts.get(own.clone()).unwrap_or_default(),
            };
            let targets = data.targets().get(own.clone()).unwrap_or_default();
            classes[..own.len()].copy_from_slice(rows.classes);
            transpose(&self.scores[start * outputs..own.end * outputs], &mut scores);
            raise_to_residuals(&mut sums.max_residual, targets, &scores[0], rows.classes);
            let mut block = LossBlock {
                classes: &classes,
                targets,
                scores: &mut scores,
                hessians: &mut hessians,
            };
            loss.evaluate(&mut block, &mut losses, step.parameter);
            add_losses(&mut sums, &losses, rows, step);
            for output in 0..outputs {
                let first = output * data.rows + start;
                let out = &mut kept.negative_gradients[first..];
                keep(&scores[output], rows.classes, out, &mut sums.max_gradient);
                if step.keeps_hessians {
                    let out = &mut kept.hessians[first..];
                    keep(&hessians[output], rows.classes, out, &mut sums.max_hessian);
                }
            }
        }
        Ok(sums)
    }
}

/// The bits of an active row's size, which are in its order and whose maximum becomes vector code.
#[inline(always)]
fn size_bits(value: f64, class: u16) -> u64 {
    if class == INACTIVE { 0 } else { value.abs().to_bits() }
}

vectorized! {
    fn raise_to_residuals(largest: &mut f64, targets: &[f64], scores: &BlockColumn, classes: &[u16]) {
        let rows = targets.iter().zip(scores).zip(classes);
        let sizes = rows.map(|((target, score), &class)| size_bits(target - score, class));
        *largest = f64::from_bits(sizes.fold(largest.to_bits(), u64::max));
    }
}

vectorized! {
    /// Copies the values of these rows, and raises `largest` to their sizes.
    fn keep(values: &BlockColumn, classes: &[u16], out: &mut [f64], largest: &mut f64) {
        let mut bits = largest.to_bits();
        for ((out, &value), &class) in out.iter_mut().zip(values).zip(classes) {
            *out = value;
            bits = bits.max(size_bits(value, class));
        }
        *largest = f64::from_bits(bits);
    }
}

vectorized! {
    fn add_losses(sums: &mut LossSums, losses: &BlockColumn, rows: BlockRows, step: &EvaluateLoss) {
        let (mut factors, mut terms) = ([0.0; LOSS_BLOCK_ROWS], [0; LOSS_BLOCK_ROWS]);
        look_up_by_class(&step.class_factors, rows.classes, &mut factors);
        factors.iter_mut().zip(rows.sample_weights).for_each(|(factor, weight)| *factor *= weight);
        let (mut all, mut largest, loss_factor) = (0u64, sums.max_loss.to_bits(), step.loss_factor);
        // An inactive row has the factor 0, so its term is 0 whatever its loss.
        for at in 0..rows.classes.len().min(LOSS_BLOCK_ROWS) {
            terms[at] = round(factors[at] * (losses[at] * loss_factor));
            all = all.wrapping_add(terms[at]);
            largest = largest.max(size_bits(losses[at], rows.classes[at]));
        }
        let left_out = terms.iter().zip(rows.sample_counts);
        let out_of_bag = left_out.map(|(&term, &count)| if count == 0 { term } else { 0 });
        let in_bag = out_of_bag.fold(all, u64::wrapping_sub);
        (sums.all, sums.in_bag) = (sums.all.wrapping_add(all), sums.in_bag.wrapping_add(in_bag));
        sums.max_loss = f64::from_bits(largest);
    }
}
