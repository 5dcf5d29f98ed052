//! What a back end answers, and how the answers of shards merge.
//!
//! Merging gives the same result in any order. Replies that differ in kind or in length are an
//! error, and are never cut to fit.

use serde::{Deserialize, Serialize};
use stumpwise_model::{Dataset, Error, Result};

use super::{Survivors, TableSummary, packed};

/// A reply that can take in another shard's reply to the same step.
pub(super) trait Merge {
    fn merge(&mut self, other: Self) -> Result<()>;
}

/// Declares [`Reply`] from the list of its kinds.
macro_rules! replies {
    ($($reply:ident,)+) => {
        /// The answer to any [`Step`](super::Step).
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[allow(missing_docs, reason = "each variant is named after the type that it holds")]
        pub enum Reply {
            $($reply($reply),)+
        }

        impl Reply {
            /// The reply of two shards together.
            pub fn merge(mut self, other: Self) -> Result<Self> {
                match (&mut self, other) {
                    $((Self::$reply(own), Self::$reply(other)) => own.merge(other)?,)+
                    _ => return Err(shards_disagree()),
                }
                Ok(self)
            }
        }

        $(
            impl From<$reply> for Reply {
                #[inline]
                fn from(reply: $reply) -> Self {
                    Self::$reply(reply)
                }
            }

            impl TryFrom<Reply> for $reply {
                type Error = Error;

                #[inline]
                fn try_from(reply: Reply) -> Result<Self> {
                    match reply {
                        Reply::$reply(reply) => Ok(reply),
                        _ => Err(Error::Backend(
                            concat!("a reply is not the ", stringify!($reply), " due").into(),
                        )),
                    }
                }
            }
        )+
    };
}

replies! {
    Done,
    TableSummary,
    ShardCount,
    FetchedRows,
    BinOccupancy,
    RootCounts,
    CoarseHistograms,
    Refinements,
    Survivors,
    LeftChildCounts,
    LeafSums,
    WeightTotals,
    RootSums,
    RowValues,
    Maximum,
    ResidualBuckets,
    LossSums,
    R2LossSums,
}

impl Reply {
    /// The reply of all shards together.
    pub fn merge_all(replies: impl IntoIterator<Item = Result<Self>>) -> Result<Self> {
        let merged = replies.into_iter().reduce(|all, next| all?.merge(next?));
        merged.unwrap_or_else(|| Err(Error::Data("there are no rows to train on".into())))
    }
}

/// The reply to a step that has nothing to report.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Done;

/// The number of shards.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShardCount(pub usize);

/// What one shard has of a list of rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShardPiece<T> {
    /// The number of the shard's first row, by which pieces are put in order.
    pub first_row: u64,
    /// The piece.
    pub content: T,
}

/// Encoded copies of some rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FetchedRows(pub Vec<ShardPiece<Dataset<'static>>>);

impl FetchedRows {
    /// The rows, in the order of their numbers.
    ///
    /// # Panics
    /// If there is no piece at all.
    pub fn into_dataset(mut self) -> Dataset<'static> {
        self.0.sort_by_key(|piece| piece.first_row);
        let mut pieces: Vec<_> = self.0.into_iter().map(|piece| piece.content).collect();
        // An empty piece still tells the columns, so one is kept if there is no other.
        if pieces.iter().any(|piece| piece.table().rows() > 0) {
            pieces.retain(|piece| piece.table().rows() > 0);
        }
        if pieces.len() == 1 { pieces.swap_remove(0) } else { Dataset::concatenate(&pieces) }
    }
}

/// One [`RowField`](super::RowField) of some rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RowValues(pub Vec<ShardPiece<Vec<f64>>>);

impl RowValues {
    /// The values, in the order of their rows' numbers.
    pub fn into_values(mut self) -> Vec<f64> {
        self.0.sort_by_key(|piece| piece.first_row);
        self.0.into_iter().flat_map(|piece| piece.content).collect()
    }
}

/// What lies in the bins. Both lists have an entry for each feature and bin in turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BinOccupancy {
    /// How many rows are stored in the bin. The zeros of a sparse feature are not stored.
    pub rows: Vec<u64>,
    /// Whether any of their values differs from the bin's upper edge. It need only be found out
    /// for a feature that [has ties](super::FeatureBins::has_ties).
    pub is_mixed: Vec<bool>,
}

/// The training rows at the start of a fit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RootCounts {
    /// The number of rows of each active class.
    pub rows_by_class: Vec<u64>,
    /// The cover of each active class, in [weight units](super::StartFit::weight_unit).
    pub cover_by_class: Vec<u64>,
}

/// The cells of each histogram that was built, at its coarse resolution.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CoarseHistograms(#[serde(with = "packed::each")] pub Vec<Vec<u64>>);

/// The answer to each [`RefineRequest`](super::RefineRequest).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refinements(pub Vec<Refinement>);

/// The answer to one [`RefineRequest`](super::RefineRequest).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refinement {
    /// The cells of the queries that ask for sums, one query after another.
    #[serde(with = "packed")]
    pub cells: Vec<u64>,
    /// For each shard, the rows of the queries that ask for a list.
    pub listed: Vec<ListedRows>,
}

/// The rows that some queries listed, query after query, and otherwise in any order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ListedRows {
    /// Where each query's rows end.
    pub ends: Vec<usize>,
    /// Each row's value of the query's feature.
    #[serde(with = "packed")]
    pub values: Vec<f64>,
    /// Each row's active class.
    pub classes: Vec<u16>,
    /// Each row's [contributions](super::Channels::contributions_per_row), multiplied by the
    /// number of times that it counts in the sample.
    #[serde(with = "packed")]
    pub contributions: Vec<u64>,
}

/// What a node holds, sampled or not.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeCounts {
    /// The number of rows of each active class.
    pub rows_by_class: Vec<u64>,
    /// The sum of their sample weights, in [weight units](super::StartFit::weight_unit).
    pub cover: u64,
}

impl NodeCounts {
    /// The number of rows.
    #[inline]
    pub fn rows(&self) -> u64 {
        self.rows_by_class.iter().sum()
    }

    /// What is left of a node without one of its children.
    pub fn without(&self, child: &Self) -> Self {
        let pairs = self.rows_by_class.iter().zip(&child.rows_by_class);
        Self {
            rows_by_class: pairs.map(|(all, part)| all.saturating_sub(*part)).collect(),
            cover: self.cover.saturating_sub(child.cover),
        }
    }
}

/// What the left child of each partitioned node holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LeftChildCounts(pub Vec<NodeCounts>);

/// For each leaf in turn, the sums that the step asks for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LeafSums(pub Vec<u64>);

/// The sum of the quantized weights of each active class.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WeightTotals(pub Vec<u64>);

/// The channels, summed over the sampled rows of the root.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RootSums(pub Vec<u64>);

/// The largest of some number over the training rows, if there is any.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Maximum(pub Option<f64>);

/// The buckets of each [`ResidualQuery`](super::ResidualQuery).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ResidualBuckets(pub Vec<Vec<ResidualBucket>>);

/// The rows whose residuals fall in one bucket.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ResidualBucket {
    /// Their cover, as in [`NodeCounts::cover`].
    pub cover: u64,
    /// Their lowest residual.
    pub min: f64,
    /// Their highest.
    pub max: f64,
}

impl ResidualBucket {
    /// A bucket without rows.
    pub const EMPTY: Self = Self { cover: 0, min: f64::INFINITY, max: f64::NEG_INFINITY };

    /// Takes in the rows of another.
    #[inline]
    pub fn add(&mut self, other: Self) {
        self.cover = self.cover.wrapping_add(other.cover);
        self.min = if other.min < self.min { other.min } else { self.min };
        self.max = if other.max > self.max { other.max } else { self.max };
    }
}

/// What [`EvaluateLoss`](super::EvaluateLoss) finds of the training rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LossSums {
    /// The sum of their losses, each multiplied as the step says and rounded.
    pub all: u64,
    /// The part of it from the rows in the sample.
    pub in_bag: u64,
    /// The largest size of a loss, before it is multiplied.
    pub max_loss: f64,
    /// That of a gradient.
    pub max_gradient: f64,
    /// That of a Hessian, or 0 if they are not kept.
    pub max_hessian: f64,
    /// That of a residual, or 0 for classes.
    pub max_residual: f64,
}

/// How wrong a tree of AdaBoost.R2 is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct R2LossSums {
    /// Weight times loss, summed over all training rows.
    pub weighted_loss: u64,
    /// For each leaf, the square of a row's error over the largest error, in
    /// [weight units](super::StartFit::weight_unit), summed for each time that the row was sampled.
    pub squared_errors: Vec<u64>,
}

fn shards_disagree() -> Error {
    Error::Backend("two shards gave replies of different kinds or lengths".into())
}

/// Sums wrap, since a shard may hold a difference whose total alone is in range.
impl Merge for u64 {
    #[inline]
    fn merge(&mut self, other: Self) -> Result<()> {
        *self = self.wrapping_add(other);
        Ok(())
    }
}

impl Merge for bool {
    #[inline]
    fn merge(&mut self, other: Self) -> Result<()> {
        *self |= other;
        Ok(())
    }
}

impl<T: Merge> Merge for Vec<T> {
    fn merge(&mut self, other: Self) -> Result<()> {
        if self.len() != other.len() {
            return Err(shards_disagree());
        }
        self.iter_mut().zip(other).try_for_each(|(own, other)| own.merge(other))
    }
}

/// Merges the `fields` of a reply entry by entry, and joins the lists in `append`.
macro_rules! merge_fields {
    ($($reply:ident { $($field:tt),* } $(append $list:tt)?;)+) => {$(
        impl Merge for $reply {
            fn merge(&mut self, other: Self) -> Result<()> {
                $(self.$field.merge(other.$field)?;)*
                $(self.$list.extend(other.$list);)?
                Ok(())
            }
        }
    )+};
}

merge_fields! {
    FetchedRows {} append 0;
    RowValues {} append 0;
    BinOccupancy { rows, is_mixed };
    RootCounts { rows_by_class, cover_by_class };
    CoarseHistograms { 0 };
    Refinements { 0 };
    Refinement { cells } append listed;
    NodeCounts { rows_by_class, cover };
    LeftChildCounts { 0 };
    LeafSums { 0 };
    WeightTotals { 0 };
    RootSums { 0 };
    ResidualBuckets { 0 };
    R2LossSums { weighted_loss, squared_errors };
}

impl Merge for ResidualBucket {
    fn merge(&mut self, other: Self) -> Result<()> {
        self.add(other);
        Ok(())
    }
}

impl Merge for LossSums {
    fn merge(&mut self, other: Self) -> Result<()> {
        // A size has no sign, so its bits are in its order, and a NaN is above all and is not lost.
        let raise =
            |own: &mut f64, other: f64| *own = f64::from_bits(own.to_bits().max(other.to_bits()));
        raise(&mut self.max_loss, other.max_loss);
        raise(&mut self.max_gradient, other.max_gradient);
        raise(&mut self.max_hessian, other.max_hessian);
        raise(&mut self.max_residual, other.max_residual);
        self.all.merge(other.all).and(self.in_bag.merge(other.in_bag))
    }
}

impl Merge for Survivors {
    fn merge(&mut self, _: Self) -> Result<()> {
        Err(Error::Backend("a shard pruned cells by its own rows alone".into()))
    }
}

impl Merge for Done {
    fn merge(&mut self, _: Self) -> Result<()> {
        Ok(())
    }
}

impl Merge for ShardCount {
    fn merge(&mut self, other: Self) -> Result<()> {
        self.0 += other.0;
        Ok(())
    }
}

impl Merge for Maximum {
    fn merge(&mut self, other: Self) -> Result<()> {
        self.0 = self.0.into_iter().chain(other.0).reduce(f64::max);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replies_merge_only_if_their_kinds_and_lengths_agree() {
        let sums = |sums: &[u64]| Reply::from(RootSums(sums.to_vec()));
        assert_eq!(sums(&[1, 2]).merge(sums(&[3, 4])).unwrap(), sums(&[4, 6]));
        assert!(sums(&[1, 2]).merge(sums(&[3])).is_err());
        assert!(sums(&[1, 2]).merge(WeightTotals(vec![3, 4]).into()).is_err());
        let histograms = |cells| Reply::from(CoarseHistograms(vec![vec![0; cells]]));
        assert!(histograms(4).merge(histograms(6)).is_err());
    }
}
