//! How rows will cross a tree, and the numbers by which its leaves are then known.
//!
//! A tree's *top* is as many levels as have 32 *exits* or fewer, an exit being a leaf within the
//! top or a node just below it. The exits are numbered from the left, and the nodes below them
//! breadth first, so that siblings are neighbours.

use crate::{Leaf, Node, Tree};

/// The top has a bit for each of its exits.
const MOST_EXITS: usize = u32::BITS as usize;
/// All rows descend together while this share of them is still on its way.
const WORTH_DESCENDING: f64 = 0.1;

pub(super) struct Plan {
    /// The splits of the top: each one's position in the tree, and the exits on its left.
    pub top: Vec<(usize, std::ops::Range<u32>)>,
    /// By number, each node's position in the tree and its left child's number. A leaf has its
    /// own number there.
    pub numbered: Vec<(usize, u32)>,
    /// The levels below the top that all rows descend together.
    pub levels_descended: usize,
    /// Whether some leaves lie deeper still.
    pub is_ragged: bool,
}

impl Plan {
    pub fn new(tree: &Tree) -> Self {
        let (levels, sums) = levels_of(tree);
        let (depth, mut exits, mut on_the_way) = (sums.len() - 1, 1, 1.0);
        let fitting = sums[..depth].iter().take_while(|(splits, _)| {
            exits += splits;
            exits <= MOST_EXITS
        });
        let busy = sums[..depth].iter().take_while(|(_, cover)| {
            on_the_way -= cover;
            on_the_way >= WORTH_DESCENDING
        });
        let top_levels = fitting.count();
        let descended = busy.count().max(top_levels);
        let mut plan = Self {
            top: Vec::new(),
            numbered: Vec::with_capacity(tree.nodes.len()),
            levels_descended: descended - top_levels,
            is_ragged: descended < depth,
        };
        plan.number_exits(tree, &levels, top_levels);
        let mut number = 0;
        while let Some(&(at, _)) = plan.numbered.get(number) {
            plan.numbered[number].1 = number as u32;
            if let Node::Split(split) = &tree.nodes[at] {
                plan.numbered[number].1 = plan.numbered.len() as u32;
                plan.numbered.extend([(at + 1, 0), (split.right as usize, 0)]);
            }
            number += 1;
        }
        plan
    }

    fn number_exits(&mut self, tree: &Tree, levels: &[usize], top_levels: usize) {
        // The splits whose right child is still to come. It follows the last exit on their left.
        let mut open = Vec::new();
        for (at, node) in tree.nodes.iter().enumerate().filter(|node| levels[node.0] <= top_levels)
        {
            let exits = self.numbered.len() as u32;
            if levels[at] < top_levels && matches!(node, Node::Split(_)) {
                open.push((at, exits));
            } else {
                self.numbered.push((at, 0));
                self.top.extend(open.pop().map(|(split, first)| (split, first..exits + 1)));
            }
        }
    }
}

/// Each node's level, and each level's number of splits and the cover of its leaves.
fn levels_of(tree: &Tree) -> (Vec<usize>, Vec<(usize, f64)>) {
    let (mut levels, mut sums) = (vec![0; tree.nodes.len()], Vec::new());
    for (at, node) in tree.nodes.iter().enumerate() {
        let level = levels[at];
        sums.resize(sums.len().max(level + 1), (0, 0.0));
        match node {
            Node::Leaf(leaf) => sums[level].1 += leaf.cover,
            Node::Split(split) => {
                sums[level].0 += 1;
                (levels[at + 1], levels[split.right as usize]) = (level + 1, level + 1);
            }
        }
    }
    (levels, sums)
}

/// A tree's leaves, by the numbers that a [`LeafFinder`](super::LeafFinder) gives. Splits leave gaps.
pub fn leaves_by_number(tree: &Tree) -> Vec<Option<&Leaf>> {
    if tree.nodes.len() < 2 * MOST_EXITS {
        return tree.leaves().map(Some).collect();
    }
    let leaf = |(at, _)| if let Node::Leaf(leaf) = &tree.nodes[at] { Some(leaf) } else { None };
    Plan::new(tree).numbered.into_iter().map(leaf).collect()
}
