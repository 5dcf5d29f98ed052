//! The blocks of rows in which losses are computed.

use super::{DifferentiableLoss, ScoredRows};

/// The rows of a [`LossBlock`]. Loops of a fixed length become vector code without a remainder.
pub const LOSS_BLOCK_ROWS: usize = 256;

/// One number for each row of a [`LossBlock`].
pub type BlockColumn<T = f64> = [T; LOSS_BLOCK_ROWS];

/// Some rows whose derivatives are wanted. Places past the last row hold anything, and whatever is
/// written to them is ignored.
pub struct LossBlock<'a> {
    /// Each row's active class.
    pub classes: &'a BlockColumn<u16>,
    /// In regression, each row's target.
    pub targets: &'a [f64],
    /// For each output, the scores on entry and the negative gradients on return.
    pub scores: &'a mut [BlockColumn],
    /// For each output, room for the Hessians.
    pub hessians: &'a mut [BlockColumn],
}

/// The derivatives of a loss at one score.
#[derive(Clone, Copy)]
pub struct Derivatives {
    /// Minus the first derivative.
    pub negative_gradient: f64,
    /// The curvature that a Newton step divides by. Give the second derivative only if it does not
    /// fade for large residuals, or the steps overshoot and the fit diverges. For a robust loss give
    /// the negative gradient divided by the residual, as `huber.rs` does.
    pub hessian: f64,
}

/// Call these from a function inside `vectorized!`, which compiles the loop for each instruction set.
impl LossBlock<'_> {
    /// For regression: writes the derivatives that `of_residual` gives each row.
    #[inline(always)]
    pub fn map_residuals(&mut self, of_residual: impl Fn(f64) -> Derivatives) {
        let (scores, hessians) = (&mut self.scores[0], &mut self.hessians[0]);
        for row in 0..self.targets.len().min(LOSS_BLOCK_ROWS) {
            let derivatives = of_residual(self.targets[row] - scores[row]);
            (scores[row], hessians[row]) = (derivatives.negative_gradient, derivatives.hessian);
        }
    }

    /// For regression: writes the loss and the derivatives that `of_row` gives each target and score.
    #[inline(always)]
    pub fn map_targets(
        &mut self,
        losses: &mut BlockColumn,
        of_row: impl Fn(f64, f64) -> (f64, Derivatives),
    ) {
        let (scores, hessians) = (&mut self.scores[0], &mut self.hessians[0]);
        for row in 0..self.targets.len().min(LOSS_BLOCK_ROWS) {
            let (loss, Derivatives { negative_gradient, hessian }) =
                of_row(self.targets[row], scores[row]);
            (losses[row], scores[row], hessians[row]) = (loss, negative_gradient, hessian);
        }
    }

    /// For two classes: the same from each row's position and *margin*, the lead of its own class.
    /// The gradient is with respect to that margin.
    #[inline(always)]
    pub fn map_margins(
        &mut self,
        losses: &mut BlockColumn,
        of_row: impl Fn(usize, f64) -> (f64, Derivatives),
    ) {
        let (scores, hessians) = (&mut self.scores[0], &mut self.hessians[0]);
        for row in 0..LOSS_BLOCK_ROWS {
            let sign = if self.classes[row] == 1 { 1.0 } else { -1.0 };
            let (loss, Derivatives { negative_gradient, hessian }) =
                of_row(row, sign * scores[row]);
            (losses[row], scores[row], hessians[row]) = (loss, sign * negative_gradient, hessian);
        }
    }
}

/// The weighted mean of the rows' losses, kept finite so that a model file can hold it.
pub fn mean_loss(
    loss: &(impl DifferentiableLoss + ?Sized),
    parameter: f64,
    rows: ScoredRows,
) -> f64 {
    let outputs = rows.scores.len() / rows.weights.len().max(1);
    let mut scores = vec![[0.0; LOSS_BLOCK_ROWS]; outputs];
    let (mut hessians, mut losses) = (scores.clone(), [0.0; LOSS_BLOCK_ROWS]);
    let mut total = 0.0;
    for (weights, first) in rows.weights.chunks(LOSS_BLOCK_ROWS).zip((0..).step_by(LOSS_BLOCK_ROWS))
    {
        let own = first..first + weights.len();
        for (at, row) in rows.scores[first * outputs..own.end * outputs].chunks(outputs).enumerate()
        {
            scores.iter_mut().zip(row).for_each(|(column, &score)| column[at] = score);
        }
        let mut block = LossBlock {
            classes: &std::array::from_fn(|at| rows.classes.get(first + at).copied().unwrap_or(0)),
            targets: rows.targets.get(own).unwrap_or_default(),
            scores: &mut scores,
            hessians: &mut hessians,
        };
        loss.evaluate(&mut block, &mut losses, parameter);
        let weighted = weights.iter().zip(losses).filter(|(weight, _)| **weight > 0.0);
        total += weighted.map(|(weight, loss)| weight * loss).sum::<f64>();
    }
    (total / rows.weights.iter().sum::<f64>()).min(f64::MAX)
}
