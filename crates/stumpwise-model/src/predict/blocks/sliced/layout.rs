//! Divides a tree into the parts that are crossed in different ways, and numbers its leaves to suit.
//!
//! # Terms
//!
//! - **Height**: the levels of splits from a node down. A leaf's is 0.
//! - **Stem**: the splits that are too high for the parts below. It may have any shape.
//! - **Group**: the next [`GROUP_LEVELS`] levels under one end of the stem.
//! - **Top**: the stem and the groups, which are applied to all rows of a block at once.
//! - **Exit**: an end of the top. Exits are numbered from the left.
//! - **Subtree**: the last [`SUBTREE_LEVELS`] levels under one exit.
//! - **Place**: in a group or a subtree, the root is at 1, and the children of `i` at `2i` and `2i + 1`.
//! - **Position**: an index of [`Tree::nodes`].
//!
//! A tree has groups and subtrees only where they save time. Both are padded to full trees with
//! splits that send every row left, so a leaf has the first of the numbers that lie under it.

use std::collections::VecDeque;
use std::ops::Range;

use super::subtrees::SUBTREE_LEVELS;
use super::top::GROUP_LEVELS;
use crate::predict::blocks::NumberedLeaves;
use crate::validate::check_shape;
use crate::{Node, Split, Tree};

/// The most exits of a top, whose masks and subtrees should stay close to the processor.
const MAX_EXITS: usize = 1024;
// What a row takes for each. `benchmarks/calls.py predict` times these.
const NANOSECONDS_PER_STEM_SPLIT: f64 = 0.0042;
const NANOSECONDS_PER_GROUP: f64 = 0.015;

/// Which parts a tree has below its stem.
#[derive(Clone, Copy, Debug)]
pub struct Parts {
    pub has_groups: bool,
    pub has_subtrees: bool,
}

pub struct SlicedLayout<'a> {
    pub parts: Parts,
    /// Parents come before their children.
    pub stem: Vec<StemSplit<'a>>,
    pub in_groups: Vec<PlacedSplit<'a>>,
    pub in_subtrees: Vec<PlacedSplit<'a>>,
    pub leaves: NumberedLeaves<'a>,
}

pub struct StemSplit<'a> {
    pub split: &'a Split,
    /// The ends of the stem that lie under it.
    pub ends: Range<usize>,
    /// The first of those on its right side.
    pub middle: usize,
}

pub struct PlacedSplit<'a> {
    pub split: &'a Split,
    /// The number of its group or subtree.
    pub part: usize,
    pub place: usize,
}

impl Parts {
    pub const ALL: [Self; 4] = [
        Self { has_groups: false, has_subtrees: false },
        Self { has_groups: true, has_subtrees: false },
        Self { has_groups: false, has_subtrees: true },
        Self { has_groups: true, has_subtrees: true },
    ];

    pub fn group_levels(self) -> usize {
        if self.has_groups { GROUP_LEVELS } else { 0 }
    }

    fn levels(self) -> usize {
        self.group_levels() + if self.has_subtrees { SUBTREE_LEVELS } else { 0 }
    }

    /// The quickest for a tree and what a row then takes, given what it takes to cross a subtree.
    /// `None` if every top would be too large.
    pub fn quickest(tree: &Tree, subtree_nanoseconds: f64) -> Option<(Self, f64)> {
        let heights = heights_of(tree);
        let timed = |parts: Self| {
            let ends = 1 + heights.iter().filter(|&&height| height > parts.levels()).count();
            let groups = if parts.has_groups { NANOSECONDS_PER_GROUP } else { 0.0 };
            let subtrees = if parts.has_subtrees { subtree_nanoseconds } else { 0.0 };
            let nanoseconds = ends as f64 * (NANOSECONDS_PER_STEM_SPLIT + groups) + subtrees;
            (ends << parts.group_levels() <= MAX_EXITS).then_some((parts, nanoseconds))
        };
        Self::ALL.into_iter().filter_map(timed).min_by(|a, b| a.1.total_cmp(&b.1))
    }
}

impl<'a> SlicedLayout<'a> {
    pub fn new(tree: &'a Tree, parts: Parts) -> Self {
        let (heights, levels) = (heights_of(tree), parts.levels());
        let ends_under =
            from_leaves_up(
                tree,
                1,
                |position, left, right| {
                    if heights[position] > levels { left + right } else { 1 }
                },
            );
        let leaves = vec![None; ends_under[0] << levels];
        let mut layout =
            Self { parts, stem: vec![], in_groups: vec![], in_subtrees: vec![], leaves };
        // Breadth first, so that a split seldom waits for the one before it.
        let mut queue = VecDeque::from([(0, 0)]);
        while let Some((position, first)) = queue.pop_front() {
            match &tree.nodes[position] {
                Node::Split(split) if heights[position] > levels => {
                    let ends = first..first + ends_under[position];
                    let middle = first + ends_under[position + 1];
                    layout.stem.push(StemSplit { split, ends, middle });
                    queue.extend([(position + 1, first), (split.right as usize, middle)]);
                }
                _ => layout.fill_below_stem(tree, position, 0, first),
            }
        }
        layout
    }

    pub fn exits(&self) -> usize {
        (self.stem.len() + 1) << self.parts.group_levels()
    }

    /// The node lies `level` levels below the stem, and is the `number`th there from the left.
    fn fill_below_stem(&mut self, tree: &'a Tree, position: usize, level: usize, number: usize) {
        match &tree.nodes[position] {
            Node::Leaf(leaf) => self.leaves[number << (self.parts.levels() - level)] = Some(leaf),
            Node::Split(split) => {
                let (list, depth) = match level.checked_sub(self.parts.group_levels()) {
                    Some(depth) => (&mut self.in_subtrees, depth),
                    None => (&mut self.in_groups, level),
                };
                let place = (1 << depth) + number % (1 << depth);
                list.push(PlacedSplit { split, part: number >> depth, place });
                self.fill_below_stem(tree, position + 1, level + 1, 2 * number);
                self.fill_below_stem(tree, split.right as usize, level + 1, 2 * number + 1);
            }
        }
    }
}

/// # Panics
/// If the nodes are not one whole tree, depth first.
fn heights_of(tree: &Tree) -> Vec<usize> {
    if let Err(problem) = check_shape(&tree.nodes) {
        panic!("a tree is malformed: {problem}");
    }
    from_leaves_up(tree, 0, |_, left, right| 1 + left.max(right))
}

/// A number for each position. A split's follows from its position and its children's numbers.
fn from_leaves_up(
    tree: &Tree,
    of_leaf: usize,
    of_split: impl Fn(usize, usize, usize) -> usize,
) -> Vec<usize> {
    let mut numbers = vec![of_leaf; tree.nodes.len()];
    for (at, node) in tree.nodes.iter().enumerate().rev() {
        if let Node::Split(split) = node {
            numbers[at] = of_split(at, numbers[at + 1], numbers[split.right as usize]);
        }
    }
    numbers
}
