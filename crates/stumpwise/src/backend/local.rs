//! Direct access to rows that are in this process, for growing subtrees by sorted scans.
//!
//! A small node has too few rows to be worth a step. So the host takes a copy of its rows, grows
//! all that lies below it, and hands back the leaves. Rows are given by their position in
//! [`LocalRows::table`], which is also their row number.

use stumpwise_model::{Result, Table};

use super::NodeId;

/// The rows of a back end that shares the host's memory.
pub trait LocalRows: Sync {
    /// The encoded table.
    fn table(&self) -> &Table<'_>;

    /// Overwrites `out` with all rows of a node, sampled or not.
    fn copy_node(&self, node: NodeId, out: &mut NodeRows);

    /// Makes these the leaves below nodes that were copied, as partitioning would have. With
    /// `replaces_tree`, that node was the root, and the tree before is discarded.
    fn set_leaves(&mut self, leaves: &[LeafRows], replaces_tree: bool) -> Result<()>;
}

/// A copy of what a back end knows of a node's rows.
#[derive(Default)]
pub struct NodeRows {
    /// Ascending.
    pub numbers: Vec<u32>,
    /// Each row's active class.
    pub classes: Vec<u16>,
    /// Each row's cover, or nothing if all have the same.
    pub covers: Vec<u64>,
    /// Whether each row is in the sample, or nothing if all are.
    pub is_sampled: Vec<bool>,
    /// Each row's [contributions](super::Channels::contributions_per_row), multiplied by the
    /// number of times that it counts in the sample, which may be 0.
    pub contributions: Vec<u64>,
}

/// A leaf and its rows.
pub struct LeafRows<'a> {
    /// The leaf.
    pub node: NodeId,
    /// Ascending.
    pub rows: &'a [u32],
}
