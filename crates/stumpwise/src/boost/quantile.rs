//! Exact weighted quantiles of the training rows' residuals, found without moving any row.
//!
//! The back end sorts the residuals in a range into buckets. The host finds the bucket in which the
//! wanted weight is reached, and asks again for that bucket's range, until it holds one value. The
//! weights are integers, so the result depends on neither the order of the rows nor the back end.

use stumpwise_model::Result;

use crate::backend::{BucketResiduals, Client, NodeId, ResidualBucket, ResidualQuery};

/// With this many buckets, two passes settle a million rows that are spread evenly.
const MAX_BUCKETS: u64 = 2048;
const MIN_BUCKETS: u64 = 16;

/// With more buckets than rows, most of those that remain end up alone in theirs.
const BUCKETS_PER_ROW: u64 = 2;

/// A weight that falls short of the wanted one by this share reaches it but for rounding. Without
/// that, a row of weight 3 and three rows of weight 1 could fall on different sides of a tie.
const ROUNDING: f64 = 1e-12;

/// The rows of a node, whose residuals have a quantile.
#[derive(Clone, Copy)]
pub struct QuantileRows {
    pub node: NodeId,
    pub rows: u64,
    pub cover: u64,
    /// The cover of a row of the largest sample weight, and that weight as it was given.
    pub unit: u64,
    pub heaviest_weight: f64,
}

/// The lowest of a node's residuals at which their cover, ascending, reaches an amount.
#[derive(Clone, Copy)]
pub struct Rank {
    rows: QuantileRows,
    cover: u64,
}

impl QuantileRows {
    /// The rank at which this share of the weight is reached.
    pub fn at_share(self, share: f64) -> Rank {
        // With whole weights, scikit-learn's own rounding decides a tie. It takes the share to a
        // percentage and back, and 7% of 100 rows are then just more than 7.
        let weight = self.cover as f64 / self.unit as f64 * self.heaviest_weight;
        let wanted = 100.0 * share / 100.0 * weight.round();
        let is_nearly_whole = |value: f64| (value - value.round()).abs() <= ROUNDING * value;
        let is_just_past =
            is_nearly_whole(weight) && is_nearly_whole(wanted) && wanted > wanted.round();
        let margin = if is_just_past { ROUNDING } else { -ROUNDING };
        let cover = (self.cover as f64 * share * (1.0 + margin)) as u64;
        Rank { rows: self, cover: cover.min(self.cover).max(1) }
    }

    /// The rank of a row, counted from 1, if all weigh the same.
    pub fn at_row(self, row: u64) -> Rank {
        Rank { rows: self, cover: row.min(self.rows).max(1) * self.unit }
    }
}

/// Which residuals are ranked.
#[derive(Clone, Copy)]
pub struct Residuals {
    /// Whether it is their sizes.
    pub is_absolute: bool,
    /// Whether it is only those of the sampled rows.
    pub only_sampled: bool,
    /// The largest absolute residual.
    pub largest: f64,
}

impl Residuals {
    /// The signed residuals of all training rows.
    pub fn signed(largest: f64) -> Self {
        Self { is_absolute: false, only_sampled: false, largest }
    }

    /// The residual at one rank.
    pub fn at(self, client: &mut Client, rank: Rank) -> Result<f64> {
        Ok(self.at_each(client, &[rank])?[0])
    }

    /// The residual at each rank. They are of different nodes, which share each pass.
    pub fn at_each(self, client: &mut Client, ranks: &[Rank]) -> Result<Vec<f64>> {
        let Self { is_absolute, only_sampled, largest } = self;
        let low = if is_absolute { 0.0 } else { -largest };
        let search = |&rank| Search { rank, low, high: largest, rows: rank.rows.rows };
        let mut searches: Vec<Search> = ranks.iter().map(search).collect();
        loop {
            let open: Vec<_> = searches.iter_mut().filter(|own| own.low < own.high).collect();
            if open.is_empty() {
                return Ok(searches.iter().map(|search| search.low + 0.0).collect());
            }
            let queries = open.iter().map(|search| search.query()).collect();
            let buckets = client.send(BucketResiduals { is_absolute, only_sampled, queries })?.0;
            open.into_iter().zip(&buckets).for_each(|(search, buckets)| search.narrow(buckets));
        }
    }
}

/// The range in which a residual is known to lie.
struct Search {
    /// Its cover is what is still to be reached within the range.
    rank: Rank,
    low: f64,
    high: f64,
    /// About how many rows the range holds.
    rows: u64,
}

impl Search {
    fn query(&self) -> ResidualQuery {
        let buckets = (BUCKETS_PER_ROW * self.rows).clamp(MIN_BUCKETS, MAX_BUCKETS) as u32;
        ResidualQuery { node: self.rank.rows.node, low: self.low, high: self.high, buckets }
    }

    fn narrow(&mut self, buckets: &[ResidualBucket]) {
        let Rank { rows: all, cover: rest } = &mut self.rank;
        let reaching = buckets.iter().find(|bucket| {
            let is_reached = bucket.cover >= *rest;
            *rest -= if is_reached { 0 } else { bucket.cover };
            is_reached
        });
        // Only a range too wide to subtract its ends fails to shrink. Such targets are refused.
        match reaching.filter(|bucket| (bucket.min, bucket.max) != (self.low, self.high)) {
            Some(bucket) => {
                (self.low, self.high) = (bucket.min, bucket.max);
                self.rows = (bucket.cover as f64 / all.cover as f64 * all.rows as f64) as u64;
            }
            None => self.high = self.low,
        }
    }
}
