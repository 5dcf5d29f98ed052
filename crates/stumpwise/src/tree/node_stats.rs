//! What the host knows of the rows in a node, and how that passes from a parent to its children.
//!
//! A back end reports only the left child's figures. The right child has the rest.

use stumpwise_model::{Node, Result, Tree};

use super::Objective;
use crate::backend::{Client, NodeCounts, NodeId, NodePartition, PartitionNodes, ROOT};

/// What is known of a node's rows.
#[derive(Clone, Debug, Default)]
pub struct NodeStats {
    /// The back end's number for the node.
    pub node: NodeId,
    /// The channels, summed over the sampled rows.
    pub sums: Vec<u64>,
    /// The counts and cover of all its rows, sampled or not.
    pub counts: NodeCounts,
}

impl NodeStats {
    /// The number of rows that the tree is fitted to. Rows are always counted if they are sampled.
    pub fn sampled_rows(&self, objective: &Objective) -> u64 {
        match objective.channels.count_channel() {
            Some(count) => self.sums[count],
            None => self.counts.rows(),
        }
    }

    /// The sums that are left without those of some of its rows.
    pub(super) fn sums_without(&self, part: &[u64]) -> Vec<u64> {
        self.sums.iter().zip(part).map(|(all, part)| all.saturating_sub(*part)).collect()
    }

    /// About how many rows a child with these sums has, if the channels are the classes' weights:
    /// of each class, the same share as of its weight.
    pub(super) fn guess_rows(&self, child_sums: &[u64]) -> u64 {
        let shares =
            child_sums.iter().zip(&self.sums).map(|(&own, &all)| own as f64 / all.max(1) as f64);
        let by_class = shares.zip(&self.counts.rows_by_class);
        by_class.map(|(share, &rows)| share * rows as f64).sum::<f64>() as u64
    }

    /// The right child, given the left one.
    pub(super) fn right_child(&self, left: &Self) -> Self {
        Self {
            node: left.node + 1,
            sums: self.sums_without(&left.sums),
            counts: self.counts.without(&left.counts),
        }
    }
}

/// A node of a finished tree, with the rows that reach it.
struct ReachedNode {
    /// Its position among the tree's nodes.
    position: usize,
    stats: NodeStats,
}

/// Sends the rows through a finished tree, a level at a time. Returns its leaves from left to
/// right, without their sums.
pub fn partition_by_tree(
    client: &mut Client,
    tree: &Tree,
    root: NodeStats,
) -> Result<Vec<NodeStats>> {
    let mut level = vec![ReachedNode { position: 0, stats: root }];
    let mut leaves = Vec::new();
    let mut next_node = ROOT + 1;
    loop {
        let (mut partitions, mut parents) = (Vec::new(), Vec::new());
        for reached in level.drain(..) {
            let Node::Split(split) = &tree.nodes[reached.position] else {
                leaves.push(reached);
                continue;
            };
            let (node, left) = (reached.stats.node, next_node + 2 * parents.len() as NodeId);
            partitions.push(NodePartition { node, left, condition: split.condition.clone() });
            parents.push((reached, split));
        }
        if partitions.is_empty() {
            leaves.sort_by_key(|leaf| leaf.position);
            return Ok(leaves.into_iter().map(|leaf| leaf.stats).collect());
        }
        let left_counts = client.send(PartitionNodes { partitions })?.0;
        for ((parent, split), counts) in parents.into_iter().zip(left_counts) {
            let left = NodeStats { node: next_node, sums: Vec::new(), counts };
            let right = parent.stats.right_child(&left);
            level.push(ReachedNode { position: parent.position + 1, stats: left });
            level.push(ReachedNode { position: split.right as usize, stats: right });
            next_node += 2;
        }
    }
}
