//! Finds the leaf of each row of a block.

use std::hint::select_unpredictable;

use super::BLOCK;
use super::cells::{Cells, Key};
use crate::{Kind, Node, Rule, Schema, Test, Tree};

/// In a [`Step`] of a walk, marks a child that is a leaf.
const LEAF: u32 = 1 << 31;
/// The [`Step::shift`] of a split on categories.
const BY_SET: u32 = 2;
/// Asking every row every question beats walking, up to this many bytes of keys a row.
const MOST_SWEPT_BYTES: usize = 512;
/// How many levels of a larger tree are swept.
const LEVELS_SWEPT: usize = 5;

/// Each row's leaf, counted from the left.
#[repr(align(64))]
pub(super) struct Leaves(pub [u32; BLOCK]);

/// A flattened tree. Its top is swept, and any levels below that are walked.
pub(super) struct Route<K> {
    /// The splits of the top, depth first.
    swept: Vec<Step<K>>,
    /// The nodes just below the top, from the left, each as a walked split names its children.
    frontier: Vec<u32>,
    walked: Vec<Step<K>>,
    /// For each split on categories, a bit for each key that goes right.
    sets: Vec<u64>,
}

#[derive(Clone, Copy)]
struct Step<K> {
    /// The largest shifted key that goes left, or where the split's bits begin in `sets`.
    bound: K,
    slot: u32,
    /// 1 if missing numbers go left and 0 if not. From [`BY_SET`] on, the split is on
    /// categories, and the excess counts its words in `sets` after the first.
    shift: u32,
    /// For the left and right child: in a sweep, its first node of the frontier; in a walk, its
    /// step or its leaf.
    children: [u32; 2],
}

impl<K: Key> Route<K> {
    pub fn new(tree: &Tree, schema: &Schema, mut slot_of: impl FnMut(usize) -> u32) -> Self {
        let splits = tree.nodes.len() / 2;
        let is_small = splits * size_of::<K>() <= MOST_SWEPT_BYTES;
        let top = if is_small { usize::MAX } else { LEVELS_SWEPT };
        let mut route =
            Self { swept: Vec::new(), frontier: Vec::new(), walked: Vec::new(), sets: Vec::new() };
        // The splits whose right child is still to come. It follows the last leaf on their left.
        let mut open = Vec::new();
        // The next node's depth, and unless that is 0, its parent's step and its side.
        let (mut depth, mut parent, mut side) = (0, 0, 0);
        let mut leaves = 0;
        for node in &tree.nodes {
            let is_leaf = matches!(node, Node::Leaf(_));
            let name = if is_leaf { leaves | LEAF } else { route.walked.len() as u32 };
            if depth > top {
                route.walked[parent].children[side] = name;
            } else if depth > 0 {
                route.swept[parent].children[side] = route.frontier.len() as u32;
            }
            if depth == top || depth < top && is_leaf {
                route.frontier.push(name);
            }
            if let Node::Split(split) = node {
                let step = route.step(&split.test, schema, slot_of(split.test.feature as usize));
                let steps = if depth < top { &mut route.swept } else { &mut route.walked };
                (depth, parent, side) = (depth + 1, steps.len(), 0);
                steps.push(step);
                open.push((depth, parent, 1));
            } else {
                leaves += 1;
                (depth, parent, side) = open.pop().unwrap_or_default();
            }
        }
        route
    }

    fn step(&mut self, test: &Test, schema: &Schema, slot: u32) -> Step<K> {
        let (bound, shift) = match (&test.left, &schema.kinds[test.feature as usize]) {
            (Rule::AtMost(threshold), Kind::Number | Kind::Date | Kind::Duration) => {
                let shift = u32::from(test.missing_left);
                (K::at_most(*threshold).plus(shift), shift)
            }
            (Rule::OneOf(left), Kind::Categories(names)) => {
                let (first, more_words) = (self.sets.len(), names.len() / 64);
                self.sets.resize(first + 1 + more_words, u64::MAX);
                let keys = left.iter().map(|&category| category as usize + 1);
                for key in keys.chain(test.missing_left.then_some(0)) {
                    self.sets[first + key / 64] &= !(1 << (key % 64));
                }
                (K::of_code(first as u32), BY_SET + more_words as u32)
            }
            _ => unreachable!("training and loading give each feature rules of its own kind"),
        };
        Step { bound, slot, shift, children: [0; 2] }
    }

    pub fn find_leaves(&self, cells: &[Cells<K>], rows: usize, leaves: &mut Leaves) {
        sweep(self, cells, leaves);
        match (self.walked.is_empty(), self.sets.is_empty()) {
            (true, _) => {}
            (false, true) => self.walk::<false>(cells, rows, leaves),
            (false, false) => self.walk::<true>(cells, rows, leaves),
        }
    }

    /// Takes all unfinished rows down one level at a time, so that their loads overlap.
    fn walk<const HAS_SETS: bool>(&self, cells: &[Cells<K>], rows: usize, leaves: &mut Leaves) {
        let (mut walking, mut count) = ([(0, 0); BLOCK], 0);
        for (row, leaf) in (0..).zip(&mut leaves.0[..rows]) {
            let node = self.frontier[*leaf as usize];
            (*leaf, walking[count % BLOCK]) = (node & !LEAF, (row, node));
            count += usize::from(node < LEAF);
        }
        while count > 0 {
            let mut kept = 0;
            for at in 0..count.min(BLOCK) {
                let (row, step): (u32, u32) = walking[at];
                let step = &self.walked[step as usize];
                let key = cells[step.slot as usize].keys[row as usize % BLOCK];
                let mut goes_right = key.plus(step.shift) > step.bound;
                if HAS_SETS {
                    let by_set = step.shift >= BY_SET;
                    let word = step.bound.code().wrapping_add(key.code() / 64);
                    let word = self.sets[select_unpredictable(by_set, word, 0) as usize];
                    goes_right = select_unpredictable(by_set, has_bit(word, key), goes_right);
                }
                let child = step.children[usize::from(goes_right)];
                leaves.0[row as usize % BLOCK] = child & !LEAF;
                walking[kept % BLOCK] = (row, child);
                kept += usize::from(child < LEAF);
            }
            count = kept;
        }
    }
}

vectorized! {
    /// Asks every row every question. A row is held at the first leaf that it can still reach.
    /// In depth-first order, the rows held at a split's first leaf are just those in that split.
    fn sweep<K: Key>(route: &Route<K>, cells: &[Cells<K>], leaves: &mut Leaves) {
        let mut steps = route.swept.iter();
        match steps.next() {
            Some(root) => ask::<K, true>(root, &route.sets, cells, leaves),
            None => leaves.0.fill(0),
        }
        for step in steps {
            ask::<K, false>(step, &route.sets, cells, leaves);
        }
    }
}

#[inline(always)]
fn ask<K: Key, const IS_ROOT: bool>(
    step: &Step<K>,
    sets: &[u64],
    cells: &[Cells<K>],
    leaves: &mut Leaves,
) {
    let Step { bound, slot, shift, children: [left, right] } = *step;
    let keys = &cells[slot as usize].keys;
    macro_rules! move_right_if {
        (|$key:ident| $goes_right:expr) => {
            for (leaf, &$key) in leaves.0.iter_mut().zip(keys) {
                let held = if IS_ROOT { left } else { *leaf };
                *leaf = select_unpredictable((held == left) & $goes_right, right, held);
            }
        };
    }
    if shift < BY_SET {
        move_right_if!(|key| key.plus(shift) > bound);
    } else if shift == BY_SET {
        let word = sets[bound.code() as usize];
        move_right_if!(|key| has_bit(word, key));
    } else {
        let words = &sets[bound.code() as usize..];
        let last = shift - BY_SET;
        move_right_if!(|key| has_bit(words[(key.code() / 64).min(last) as usize], key));
    }
}

#[inline(always)]
fn has_bit(word: u64, key: impl Key) -> bool {
    word >> (key.code() % 64) & 1 == 1
}
