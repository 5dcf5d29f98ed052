//! The steps of the algorithms that keep scores for rows: gradient boosting, AdaBoost.MH and R2.

use stumpwise::backend::{
    AddScores, BucketResiduals, ComputeGradients, ComputeOneVsRestWeights, GradientSource,
    MaxAbsError, Maximum, NodeId, R2LossSums, ROOT, ResidualBucket, ResidualBuckets, ResidualQuery,
    RootSums, SumR2Loss, UpdateR2Weights,
};
use stumpwise::{Loss, R2Loss, Result};
use stumpwise_model::support::math::unordered;

use super::{DeviceFit, QueuedReply};
use crate::backend::unsupported;
use crate::cuda::{Slice, Stream};
use crate::kernels::{
    self, BucketRange, BucketResidualsArgs, GradientsArgs, LeafValuesArgs, LossKind, OneVsRestArgs,
    R2LossKind, SumR2LossArgs, UpdateR2WeightsArgs,
};

/// The kernels repeat each loss, so one that they lack is refused.
pub fn loss_kind(loss: Loss) -> Result<LossKind> {
    match loss {
        Loss::LogLoss => Ok(LossKind::LogLoss),
        Loss::SquaredError => Ok(LossKind::SquaredError),
        Loss::Huber => Ok(LossKind::Huber),
        Loss::Exponential => Ok(LossKind::Exponential),
        Loss::AbsoluteError => Ok(LossKind::AbsoluteError),
        Loss::Quantile => Ok(LossKind::Quantile),
        Loss::Poisson | Loss::Gamma | Loss::Tweedie => Ok(LossKind::Tweedie),
        _ => Err(unsupported(&format!("loss={loss}"))),
    }
}

/// Kernels find the largest of some numbers by a key that orders as they do, and is 0 for none.
fn value_of_key(key: u64) -> Option<f64> {
    (key != 0).then(|| unordered(key))
}

fn maximum(key: &[u64]) -> Maximum {
    Maximum(value_of_key(key[0]))
}

impl DeviceFit {
    fn leaf_values(
        &self,
        stream: &mut Stream,
        leaves: &[NodeId],
        values: &[f64],
    ) -> Result<LeafValuesArgs> {
        Ok(LeafValuesArgs {
            state: self.state,
            leaves: self.nodes.index(stream, leaves)?,
            values: stream.stage(values)?,
            maximum: stream.zeros(1)?,
        })
    }

    pub(super) fn add_scores(&self, stream: &mut Stream, step: &AddScores) -> Result<QueuedReply> {
        let args = self.leaf_values(stream, &step.leaves, &step.values)?;
        // SAFETY: there is a value for each leaf and output.
        unsafe { stream.launch(kernels::add_scores, self.row_grid(stream), &args) }?;
        QueuedReply::of(stream, args.maximum, maximum)
    }

    /// New contributions make the sample and the root's histogram stale.
    fn discard_sample(&mut self) {
        self.state.sample_counts = Slice::default();
        self.histograms.remove(&ROOT);
    }

    pub(super) fn compute_gradients(
        &mut self,
        stream: &mut Stream,
        step: &ComputeGradients,
    ) -> Result<QueuedReply> {
        self.discard_sample();
        let mut args = GradientsArgs {
            state: self.state,
            loss: LossKind::Given,
            uses_sample_weights: step.uses_sample_weights.into(),
            scale: 1.0,
            class_factors: stream.stage(&step.class_factors)?,
            negative_gradients: Slice::default(),
            hessians: Slice::default(),
            gradient_factor: 1.0,
            hessian_factor: 1.0,
            root_sums: stream.zeros(self.width())?,
        };
        match &step.source {
            &GradientSource::Loss { loss, scale } => {
                (args.loss, args.scale) = (loss_kind(loss)?, scale)
            }
            &GradientSource::Kept { output, gradient_factor, hessian_factor } => {
                (args.negative_gradients, args.gradient_factor) =
                    (self.kept_gradients(output)?, gradient_factor);
                if let Some(factor) = hessian_factor {
                    (args.hessians, args.hessian_factor) = (self.kept_hessians(output)?, factor);
                }
            }
            GradientSource::Given { negative_gradients, hessians } => {
                args.negative_gradients = stream.stage(negative_gradients)?;
                args.hessians = stream.stage(hessians)?;
            }
        }
        let kernel = match self.channels.scores_per_row() {
            1 => kernels::compute_gradients,
            _ => kernels::compute_class_gradients,
        };
        // SAFETY: the channels are gradients, there is a factor for each class, and whichever of
        // targets and given derivatives the loss reads are there for every row.
        unsafe { stream.launch(kernel, self.row_grid(stream), &args) }?;
        QueuedReply::of(stream, args.root_sums, |sums| RootSums(sums.to_vec()))
    }

    pub(super) fn compute_one_vs_rest_weights(
        &mut self,
        stream: &mut Stream,
        step: &ComputeOneVsRestWeights,
    ) -> Result<QueuedReply> {
        self.discard_sample();
        let args = OneVsRestArgs {
            state: self.state,
            min_score: step.min_score,
            max_score: step.max_score,
            offset: step.offset,
            class_factors: stream.stage(&step.class_factors)?,
            root_sums: stream.zeros(self.width())?,
        };
        // SAFETY: the channels are one against the rest, and there is a factor for each class.
        unsafe {
            stream.launch(kernels::compute_one_vs_rest_weights, self.row_grid(stream), &args)
        }?;
        QueuedReply::of(stream, args.root_sums, |sums| RootSums(sums.to_vec()))
    }

    pub(super) fn bucket_residuals(
        &self,
        stream: &mut Stream,
        step: &BucketResiduals,
    ) -> Result<QueuedReply> {
        let mut buckets = 0;
        let range_of = |query: &ResidualQuery| {
            buckets += query.buckets;
            let ResidualQuery { low, high, .. } = *query;
            let first_bucket = buckets - query.buckets;
            BucketRange { low, high, scale: query.scale(), first_bucket, buckets: query.buckets }
        };
        let ranges: Vec<_> = step.queries.iter().map(range_of).collect();
        let nodes: Vec<_> = step.queries.iter().map(|query| query.node).collect();
        let (out, buckets) = (stream.zeros(3 * buckets as usize)?, buckets as usize);
        let args = BucketResidualsArgs {
            state: self.state,
            nodes: self.nodes.index(stream, &nodes)?,
            ranges: stream.stage(&ranges)?,
            is_absolute: step.is_absolute.into(),
            only_sampled: step.only_sampled.into(),
            covers: out.range(0..buckets),
            extremes: out.range(buckets..3 * buckets),
        };
        // SAFETY: each row has a target and a score, and each node at least one bucket.
        unsafe { stream.launch(kernels::bucket_residuals, self.row_grid(stream), &args) }?;
        QueuedReply::of(stream, out, move |out| {
            let (covers, extremes) = out.split_at(buckets);
            let mut all =
                covers.iter().zip(extremes.chunks(2)).map(|(&cover, keys)| ResidualBucket {
                    cover,
                    min: -value_of_key(keys[1]).unwrap_or(f64::NEG_INFINITY),
                    max: value_of_key(keys[0]).unwrap_or(f64::NEG_INFINITY),
                });
            let of_range =
                |range: &BucketRange| all.by_ref().take(range.buckets as usize).collect();
            ResidualBuckets(ranges.iter().map(of_range).collect())
        })
    }

    pub(super) fn max_abs_error(
        &self,
        stream: &mut Stream,
        step: &MaxAbsError,
    ) -> Result<QueuedReply> {
        let args = self.leaf_values(stream, &step.leaves, &step.values)?;
        // SAFETY: each row has a target and a score, and each leaf a value.
        unsafe { stream.launch(kernels::max_abs_error, self.row_grid(stream), &args) }?;
        QueuedReply::of(stream, args.maximum, maximum)
    }

    pub(super) fn sum_r2_loss(&self, stream: &mut Stream, step: &SumR2Loss) -> Result<QueuedReply> {
        let args = SumR2LossArgs {
            state: self.state,
            leaves: self.nodes.index(stream, &step.leaves)?,
            max_error: step.max_error,
            loss: match step.loss {
                R2Loss::Linear => R2LossKind::Linear,
                R2Loss::Square => R2LossKind::Square,
                R2Loss::Exponential => R2LossKind::Exponential,
            },
            unused: 0,
            sums: stream.zeros(1 + step.leaves.len())?,
        };
        // SAFETY: each row has a score, and each leaf a sum.
        unsafe { stream.launch(kernels::sum_r2_loss, self.row_grid(stream), &args) }?;
        let decode = |sums: &[u64]| R2LossSums {
            weighted_loss: sums[0],
            squared_errors: sums[1..].to_vec(),
        };
        QueuedReply::of(stream, args.sums, decode)
    }

    pub(super) fn update_r2_weights(
        &self,
        stream: &mut Stream,
        step: &UpdateR2Weights,
    ) -> Result<QueuedReply> {
        let totals = self.weight_totals.slice();
        stream.fill_zero(totals)?;
        let args = UpdateR2WeightsArgs { state: self.state, vote: step.vote, totals };
        // SAFETY: each row has a score, and each class a total.
        unsafe { stream.launch(kernels::update_r2_weights, self.row_grid(stream), &args) }?;
        self.weight_totals(stream)
    }
}
