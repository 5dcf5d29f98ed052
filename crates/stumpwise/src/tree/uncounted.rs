//! The last splits of a tree, whose rows are partitioned together with the step that follows.
//!
//! The leaves' values and the rows' new weights follow from sums that the search has found already.
//! Only the model's record of the tree needs the partition's reply, so a round trip can be saved.

use stumpwise_model::{Result, Split};

use super::NodeStats;
use super::unseen::UnseenValues;
use crate::backend::{Client, NodeCounts};

/// A numeric split whose two children are leaves that still lack their counts.
pub struct UncountedSplit {
    /// Its position among the tree's nodes, and that of its left child among the leaves.
    pub position: usize,
    pub left_leaf: usize,
    pub counts: NodeCounts,
    pub unseen: Option<UnseenValues>,
}

/// Gives the leaves of these splits their counts, and the splits' missing values their side.
pub fn count_leaves(
    client: &mut Client,
    mut uncounted: Vec<UncountedSplit>,
    splits: &mut [Option<Split>],
    leaves: &mut [NodeStats],
) -> Result<()> {
    if uncounted.is_empty() {
        return Ok(());
    }
    // Children are numbered in the order of the partitions.
    uncounted.sort_by_key(|own| leaves[own.left_leaf].node);
    for (own, left) in uncounted.into_iter().zip(client.take_postponed_counts()?.0) {
        let right = own.counts.without(&left);
        if let (Some(unseen), Some(split)) = (own.unseen, &mut splits[own.position]) {
            unseen.send_to_heavier(&mut split.condition, left.cover as f64, right.cover as f64);
        }
        (leaves[own.left_leaf].counts, leaves[own.left_leaf + 1].counts) = (left, right);
    }
    Ok(())
}
