//! The steps of a loss whose derivatives are kept, and of gbm's line searches.

use stumpwise::Result;
use stumpwise::backend::{
    AddRowScores, AddToOneScore, Done, EvaluateLoss, LeafSums, LeafTerm, LossSums, SumLeafTerms,
    out_of_order,
};

use super::{DeviceFit, QueuedReply, loss_kind};
use crate::cuda::{Buffer, Slice, Stream};
use crate::kernels::{
    self, AddRowScoresArgs, AddToOneScoreArgs, EvaluateLossArgs, SumLeafTermsArgs,
};

/// The derivatives of all rows, output after output.
pub struct KeptDerivatives {
    negative_gradients: Buffer<f64>,
    /// Empty if they are not kept.
    hessians: Buffer<f64>,
}

impl DeviceFit {
    pub(super) fn kept_gradients(&self, output: usize) -> Result<Slice<f64>> {
        self.of_output(self.derivatives.as_ref().map(|kept| &kept.negative_gradients), output)
    }

    pub(super) fn kept_hessians(&self, output: usize) -> Result<Slice<f64>> {
        self.of_output(self.derivatives.as_ref().map(|kept| &kept.hessians), output)
    }

    /// It fails unless there is a number for every row.
    fn of_output(&self, all: Option<&Buffer<f64>>, output: usize) -> Result<Slice<f64>> {
        let rows = self.state.nodes.len();
        let all = all.map(Buffer::slice).filter(|all| output < all.len() / rows);
        Ok(all.ok_or_else(out_of_order)?.range(output * rows..(output + 1) * rows))
    }

    pub(super) fn evaluate_loss(
        &mut self,
        stream: &mut Stream,
        step: &EvaluateLoss,
    ) -> Result<QueuedReply> {
        let scores = self.state.scores.len();
        let hessians = if step.keeps_hessians { scores } else { 0 };
        let kept =
            match self.derivatives.take().filter(|kept| kept.hessians.slice().len() == hessians) {
                Some(kept) => kept,
                None => KeptDerivatives {
                    negative_gradients: stream.allocate(scores)?,
                    hessians: stream.allocate(hessians)?,
                },
            };
        let (kept, out) = (self.derivatives.insert(kept), stream.zeros(6)?);
        let args = EvaluateLossArgs {
            state: self.state,
            loss: loss_kind(step.loss)?,
            unused: 0,
            parameter: step.parameter,
            loss_factor: step.loss_factor,
            class_factors: stream.stage(&step.class_factors)?,
            negative_gradients: kept.negative_gradients.slice(),
            hessians: kept.hessians.slice(),
            sums: out.range(0..2),
            sizes: out.range(2..6),
        };
        // SAFETY: there is a factor for each class and room for each score's derivatives, and a
        // loss that reads targets has them.
        unsafe { stream.launch(kernels::evaluate_loss, self.row_grid(stream), &args) }?;
        QueuedReply::of(stream, out, |out| LossSums {
            all: out[0],
            in_bag: out[1],
            max_loss: f64::from_bits(out[2]),
            max_gradient: f64::from_bits(out[3]),
            max_hessian: f64::from_bits(out[4]),
            max_residual: f64::from_bits(out[5]),
        })
    }

    pub(super) fn sum_leaf_terms(
        &self,
        stream: &mut Stream,
        step: &SumLeafTerms,
    ) -> Result<QueuedReply> {
        let (terms, centres, limit) = match &step.term {
            &LeafTerm::Hessian { output } => (self.kept_hessians(output)?, Slice::default(), 0.0),
            LeafTerm::ClippedResidual { centres, limit } => {
                (Slice::default(), stream.stage(centres)?, *limit)
            }
        };
        let args = SumLeafTermsArgs {
            state: self.state,
            leaves: self.nodes.index(stream, &step.leaves)?,
            terms,
            centres,
            limit,
            factor: step.factor,
            class_factors: stream.stage(&step.class_factors)?,
            sums: stream.zeros(step.leaves.len())?,
        };
        // SAFETY: each class has a factor and each leaf a sum. Either each row has a term, or each
        // has a target and each leaf a centre.
        unsafe { stream.launch(kernels::sum_leaf_terms, self.row_grid(stream), &args) }?;
        QueuedReply::of(stream, args.sums, |sums| LeafSums(sums.to_vec()))
    }

    pub(super) fn add_to_one_score(
        &self,
        stream: &mut Stream,
        step: &AddToOneScore,
    ) -> Result<QueuedReply> {
        let args = AddToOneScoreArgs {
            state: self.state,
            leaves: self.nodes.index(stream, &step.leaves)?,
            values: stream.stage(&step.values)?,
            output: step.output as u64,
        };
        // SAFETY: each leaf has a value, and each row that score.
        unsafe { stream.launch(kernels::add_to_one_score, self.row_grid(stream), &args) }?;
        Ok(QueuedReply::Ready(Done.into()))
    }

    pub(super) fn add_row_scores(
        &self,
        stream: &mut Stream,
        step: &AddRowScores,
    ) -> Result<QueuedReply> {
        let args =
            AddRowScoresArgs { scores: self.state.scores, values: stream.stage(&step.values)? };
        // SAFETY: there are no more values than scores.
        unsafe { stream.launch(kernels::add_row_scores, self.row_grid(stream), &args) }?;
        Ok(QueuedReply::Ready(Done.into()))
    }
}
