//! Sorts a node's residuals into buckets, from which the host finds their quantiles.

use super::shard::ShardData;
use super::state::{FitState, rows_of};
use crate::backend::quantize::quantize_weight;
use crate::backend::{BucketResiduals, ResidualBucket, ResidualBuckets, ResidualQuery};

impl FitState {
    pub fn bucket_residuals(&self, data: ShardData, step: &BucketResiduals) -> ResidualBuckets {
        let of_query = |query| self.buckets_of(data, query, step);
        ResidualBuckets(step.queries.iter().map(of_query).collect())
    }

    fn buckets_of(
        &self,
        data: ShardData,
        query: &ResidualQuery,
        step: &BucketResiduals,
    ) -> Vec<ResidualBucket> {
        let mut buckets = vec![ResidualBucket::EMPTY; query.buckets as usize];
        let (targets, sample_weights) = (data.targets(), data.sample_weights());
        let scores = &*self.scores;
        let (scale, unit_cover) = (query.scale(), quantize_weight(self.weight_unit));
        let BucketResiduals { is_absolute, only_sampled, .. } = *step;
        let rows = if only_sampled {
            self.sampled_rows(query.node)
        } else {
            rows_of(&self.nodes, query.node)
        };
        rows.for_each_chunk(|rows| {
            for row in rows.iter().map(|&row| row as usize) {
                let signed = targets[row] - scores[row];
                let residual = if is_absolute { signed.abs() } else { signed + 0.0 };
                // One comparison of both ends is predictable, where that of either end is not.
                if (query.low <= residual) & (residual <= query.high) {
                    let cover = sample_weights
                        .map_or(unit_cover, |all| quantize_weight(all[row] * self.weight_unit));
                    let row = ResidualBucket { cover, min: residual, max: residual };
                    buckets[query.bucket_of(residual, scale)].add(row);
                }
            }
        });
        buckets
    }
}
