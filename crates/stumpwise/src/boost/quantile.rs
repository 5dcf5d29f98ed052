//! Exact weighted quantiles of the training rows' residuals, found without moving any row.
//!
//! The back end sorts the residuals in a range into buckets. The host finds the bucket in which the
//! wanted weight is reached, and asks again for that bucket's range, until it holds one value. The
//! weights are integers, so the result depends on neither the order of the rows nor the back end.

use stumpwise_model::Result;

use crate::backend::{BucketResiduals, Client, ROOT, ResidualQuery};

/// With this many buckets, two passes settle a million rows that are spread evenly.
const MAX_BUCKETS: u64 = 2048;
const MIN_BUCKETS: u64 = 16;

/// A weight that falls short of the wanted one by this share reaches it but for rounding. Without
/// that, a row of weight 3 and three rows of weight 1 could fall on different sides of a tie.
const ROUNDING: f64 = 1e-12;

/// A quantile of the residuals.
#[derive(Clone, Copy)]
pub struct ResidualQuantile {
    /// The share of the sample weight at or below it.
    pub share: f64,
    /// Whether it is of the residuals' sizes.
    pub is_absolute: bool,
    /// The largest absolute residual.
    pub largest: f64,
    /// About how many rows there are.
    pub rows: u64,
}

impl ResidualQuantile {
    /// The lowest residual at which the ascending residuals' weights reach the share.
    pub fn find(self, client: &mut Client) -> Result<f64> {
        let mut query = ResidualQuery {
            node: ROOT,
            low: if self.is_absolute { 0.0 } else { -self.largest },
            high: self.largest,
            buckets: self.rows.clamp(MIN_BUCKETS, MAX_BUCKETS) as u32,
        };
        // The weight still to be reached within the query's range.
        let mut wanted = None;
        while query.low < query.high {
            let step = BucketResiduals { is_absolute: self.is_absolute, queries: vec![query] };
            let buckets = client.send(step)?.0.swap_remove(0);
            let rest = wanted.get_or_insert_with(|| {
                let total: u64 = buckets.iter().map(|bucket| bucket.cover).sum();
                ((total as f64 * self.share * (1.0 - ROUNDING)) as u64).max(1)
            });
            let reaching = buckets.iter().find(|bucket| {
                let is_reached = bucket.cover >= *rest;
                *rest -= if is_reached { 0 } else { bucket.cover };
                is_reached
            });
            // Only a range too wide to subtract its ends fails to shrink. Such targets are refused.
            match reaching.filter(|bucket| (bucket.min, bucket.max) != (query.low, query.high)) {
                Some(bucket) => (query.low, query.high) = (bucket.min, bucket.max),
                None => break,
            }
        }
        Ok(query.low + 0.0)
    }
}
