//! The nodes of the tree being grown, and how many rows each holds.
//!
//! Lists of rows are sized by these counts, so a leaf never holds more rows than is said here.

use stumpwise::Result;
use stumpwise::backend::{NodeId, NodePartition, ROOT};

use crate::cuda::{Download, Stream};
use crate::kernels::{NONE, NodeIndex};
use crate::validate::require;

/// Set in [`NONE`], and in no node's number.
const TOP_BIT: u32 = 1 << 31;

#[derive(Clone, Copy)]
struct Node {
    /// Sampled or not.
    rows: u64,
    is_split: bool,
}

/// The last partition, while its counts are still on their way.
struct AwaitedSizes {
    parents: usize,
    /// For each left child, its rows by class and then its cover.
    left_counts: Download<u64>,
}

pub struct Nodes {
    /// By number. Until their sizes arrive, children are taken to be as large as their parent.
    nodes: Vec<Node>,
    awaited: Option<AwaitedSizes>,
}

impl Nodes {
    pub fn new(training_rows: u64) -> Self {
        Self { nodes: vec![Node { rows: training_rows, is_split: false }], awaited: None }
    }

    /// Refuses a node that no row can be found in. The root always holds all training rows.
    fn check(&self, node: NodeId) -> Result<()> {
        let is_leaf = self.nodes.get(node as usize).is_some_and(|node| !node.is_split);
        require(node == ROOT || is_leaf, "a node is not a leaf of the tree")
    }

    /// The rows of a leaf, or of the root.
    pub fn rows(&self, node: NodeId) -> Result<u64> {
        self.check(node).map(|()| self.nodes[node as usize].rows)
    }

    /// Lets a kernel find each row's position among these nodes, which must be different leaves or
    /// else the root alone.
    pub fn index(&self, stream: &mut Stream, nodes: &[NodeId]) -> Result<NodeIndex> {
        nodes.iter().try_for_each(|&node| self.check(node))?;
        let has_root = nodes.contains(&ROOT);
        require(!has_root || nodes.len() == 1, "the root comes with other nodes")?;
        let mut positions = vec![NONE; nodes.iter().max().map_or(1, |&last| last as usize + 2)];
        for (&node, position) in nodes.iter().zip(0..) {
            let before = std::mem::replace(&mut positions[node as usize], position);
            require(before == NONE, "a node comes twice")?;
        }
        let mask = if has_root { TOP_BIT } else { u32::MAX };
        Ok(NodeIndex { positions: stream.stage(&positions)?, mask, unused: 0 })
    }

    /// Adds the children of nodes that have passed [`Nodes::index`]. They take the next numbers.
    pub fn add_children(&mut self, partitions: &[NodePartition]) -> Result<()> {
        for partition in partitions {
            if partition.node == ROOT {
                self.nodes.truncate(1);
            }
            let is_next =
                partition.left as usize == self.nodes.len() && partition.left < TOP_BIT - 1;
            require(is_next, "children do not take the next numbers")?;
            let parent = &mut self.nodes[partition.node as usize];
            parent.is_split = true;
            let child = Node { rows: parent.rows, is_split: false };
            self.nodes.extend([child; 2]);
        }
        Ok(())
    }

    /// Notes where the sizes of the children that were just added will come from.
    pub fn await_sizes(&mut self, parents: usize, left_counts: Download<u64>) {
        self.awaited = Some(AwaitedSizes { parents, left_counts });
    }

    /// Waits for the sizes of the last children, unless they are known.
    pub fn receive_sizes(&mut self, stream: &mut Stream) -> Result<()> {
        let Some(AwaitedSizes { parents, left_counts }) = self.awaited.take() else {
            return Ok(());
        };
        let left_counts = stream.receive(&left_counts)?;
        let first = self.nodes.len() - 2 * parents;
        let children = self.nodes[first..].as_chunks_mut().0;
        for ([left, right], counts) in
            children.iter_mut().zip(left_counts.chunks(left_counts.len() / parents))
        {
            left.rows = counts[..counts.len() - 1].iter().sum();
            right.rows -= left.rows;
        }
        Ok(())
    }
}
