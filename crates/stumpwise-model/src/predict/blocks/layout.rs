//! Decides how rows will cross one tree, and numbers its nodes to suit.
//!
//! # Terms
//!
//! - **Top**: as many levels from the root as have 32 exits or fewer.
//! - **Exit**: a leaf within the top, or a node just below it.
//! - **Number**: exits are numbered from the left, and the nodes below them breadth first, so that
//!   a right child's number follows its sibling's. A *position* is a place in [`Tree::nodes`].
//!
//! # Invariant
//!
//! Every exit and every child has a number below the length of [`TreeLayout::numbered`]. The
//! unchecked loads of [`flat_tree`](super::flat_tree) rest on that, so the shape of the tree is
//! checked here, even if the model was never validated.

use std::ops::Range;

use super::NumberedLeaves;
use crate::validate::check_shape;
use crate::{Node, Tree};

/// A row keeps one bit of a `u32` for each exit.
pub(super) const MAX_EXITS: usize = u32::BITS as usize;
/// All rows descend a level together while at least this share of them is expected to be above
/// their leaves. The others only repeat their leaf, which costs less than a mispredicted branch.
/// `benchmarks/calls.py predict` times it on deep trees.
const MIN_SHARE_IN_LOCKSTEP: f64 = 0.1;

pub(super) struct TreeLayout {
    pub top: Vec<TopSplit>,
    /// The exits and all nodes below them, by number.
    pub numbered: Vec<NumberedNode>,
    /// The levels below the top that all rows descend together.
    pub lockstep_levels: usize,
    /// Whether some leaves lie deeper still.
    pub has_deeper_leaves: bool,
}

pub(super) struct TopSplit {
    pub position: usize,
    /// The exits on its left side.
    pub left_exits: Range<u32>,
}

#[derive(Clone, Copy)]
pub(super) struct NumberedNode {
    pub position: usize,
    /// The number of its left child. A leaf has its own number here.
    pub left_child: u32,
}

/// What one level of a tree holds.
#[derive(Clone, Copy, Default)]
struct LevelTotals {
    splits: usize,
    /// The share of the training rows whose leaves are on this level.
    cover: f64,
}

impl TreeLayout {
    /// # Panics
    /// If the nodes are not one whole tree, depth first.
    pub fn new(tree: &Tree) -> Self {
        if let Err(problem) = check_shape(&tree.nodes) {
            panic!("a tree is malformed: {problem}");
        }
        let (level_of_node, totals) = levels_of(tree);
        // The last level has only leaves.
        let with_splits = &totals[..totals.len() - 1];
        let top_levels = levels_in_top(with_splits);
        let shared_levels = levels_reached_by_most(with_splits).max(top_levels);
        let mut layout = Self {
            top: Vec::new(),
            numbered: Vec::with_capacity(tree.nodes.len()),
            lockstep_levels: shared_levels - top_levels,
            has_deeper_leaves: shared_levels < with_splits.len(),
        };
        layout.number_exits(tree, &level_of_node, top_levels);
        layout.number_lower_nodes(tree);
        layout
    }

    fn number_exits(&mut self, tree: &Tree, level_of_node: &[usize], top_levels: usize) {
        // The splits whose left side is not yet done, each with the first exit of that side.
        let mut open_splits = Vec::new();
        for (position, (node, &level)) in tree.nodes.iter().zip(level_of_node).enumerate() {
            let next_exit = self.numbered.len() as u32;
            if level < top_levels && matches!(node, Node::Split(_)) {
                open_splits.push((position, next_exit));
            } else if level <= top_levels {
                self.numbered.push(NumberedNode { position, left_child: 0 });
                if let Some((position, first_exit)) = open_splits.pop() {
                    self.top.push(TopSplit { position, left_exits: first_exit..next_exit + 1 });
                }
            }
        }
    }

    /// `numbered` is its own queue: visiting a split appends its two children.
    fn number_lower_nodes(&mut self, tree: &Tree) {
        let mut number = 0;
        while let Some(&NumberedNode { position, .. }) = self.numbered.get(number) {
            self.numbered[number].left_child = number as u32;
            if let Node::Split(split) = &tree.nodes[position] {
                self.numbered[number].left_child = self.numbered.len() as u32;
                let children = [position + 1, split.right as usize];
                self.numbered
                    .extend(children.map(|position| NumberedNode { position, left_child: 0 }));
            }
            number += 1;
        }
    }
}

/// Each node's level, and the totals of each level.
fn levels_of(tree: &Tree) -> (Vec<usize>, Vec<LevelTotals>) {
    let (mut level_of_node, mut totals) = (vec![0; tree.nodes.len()], Vec::new());
    for (position, node) in tree.nodes.iter().enumerate() {
        let level = level_of_node[position];
        totals.resize(totals.len().max(level + 1), LevelTotals::default());
        match node {
            Node::Leaf(leaf) => totals[level].cover += leaf.cover,
            Node::Split(split) => {
                totals[level].splits += 1;
                level_of_node[position + 1] = level + 1;
                level_of_node[split.right as usize] = level + 1;
            }
        }
    }
    (level_of_node, totals)
}

/// The root alone is one exit, and each split turns one exit into two.
fn levels_in_top(levels: &[LevelTotals]) -> usize {
    let mut exits = 1;
    let fits = |level: &&LevelTotals| {
        exits += level.splits;
        exits <= MAX_EXITS
    };
    levels.iter().take_while(fits).count()
}

/// The levels below which at least [`MIN_SHARE_IN_LOCKSTEP`] of the rows go on.
fn levels_reached_by_most(levels: &[LevelTotals]) -> usize {
    let mut share_going_on = 1.0;
    let is_busy = |level: &&LevelTotals| {
        share_going_on -= level.cover;
        share_going_on >= MIN_SHARE_IN_LOCKSTEP
    };
    levels.iter().take_while(is_busy).count()
}

/// A flattened tree's leaves.
pub(crate) fn leaves_by_number(tree: &Tree) -> NumberedLeaves<'_> {
    // The top is the whole of a small tree, so its exits are its leaves.
    if tree.nodes.len() < 2 * MAX_EXITS {
        return tree.leaves().map(Some).collect();
    }
    let numbered = TreeLayout::new(tree).numbered.into_iter();
    numbered.map(|node| tree.nodes[node.position].as_leaf()).collect()
}
