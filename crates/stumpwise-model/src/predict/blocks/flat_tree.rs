//! Finds the leaf of each row of a block, in up to three stages.
//!
//! 1. In the [top](super::layout) of the tree, vector comparisons test every row against every
//!    split. A row that goes right loses the exits on that split's left, and the first exit that
//!    remains is its own. This is the QuickScorer algorithm (Lucchese and others, 2015).
//! 2. Below the top, a few rows at a time descend in *lockstep*: level by level and without
//!    branches, so that their loads overlap. A row that has reached its leaf stays there.
//! 3. The few rows that lie deeper still are finished one by one.
//!
//! Two constant parameters leave out work that a block does not need. `SHIFTS` is false if it has
//! no missing number, and `SETS` is false if the tree has no split on categories.

use std::hint::select_unpredictable;

use super::keys::{Key, KeyBlock};
use super::layout::{MAX_EXITS, NumberedNode, TopSplit, TreeLayout};
use super::{KeyWidth, LANES};
use crate::support::InstructionSet;
use crate::{Kind, Node, Schema, SplitRule, Tree, vectorized};

/// The [`FlatSplit::shift`] of a split on categories.
const BY_SET: u32 = 2;
/// The rows that descend in lockstep, each in a register.
const LOCKSTEP_ROWS: usize = 8;

/// A flattened tree.
#[derive(Default)]
pub(super) struct FlatTree<K> {
    /// The splits of the top, each with the exits that a row keeps if it goes right.
    top: Vec<(FlatSplit<K>, u32)>,
    /// `None` if the top is the whole tree.
    below: Option<Box<LowerLevels<K>>>,
    /// For each split on categories, a bit for each key that goes right.
    sets: Vec<u64>,
}

#[derive(Clone, Copy)]
struct FlatSplit<K> {
    /// The largest key that goes left, or where the split's bits begin in `sets`.
    bound: K,
    /// Where the feature's keys begin in a block.
    offset: u32,
    /// 1 if missing numbers go left and 0 if not. From [`BY_SET`] on, the split is on
    /// categories, and the excess counts its words in `sets` after the first.
    shift: u32,
}

/// For each numbered node, the parts of its [`FlatSplit`] and its left child. The right one is
/// the next. A leaf sends every row left, to itself.
#[derive(Default)]
struct LowerLevels<K> {
    bounds: Vec<K>,
    offsets: Vec<u32>,
    shifts: Vec<u32>,
    lefts: Vec<u32>,
    largest_offset: usize,
    lockstep_levels: usize,
    has_deeper_leaves: bool,
}

/// Roughly what finding a row's leaf takes, if the tree is balanced.
pub(super) fn nanoseconds(tree: &Tree, key_width: KeyWidth) -> f64 {
    const PER_LOWER_LEVEL: f64 = 0.45;
    let per_top_split = match InstructionSet::current() {
        InstructionSet::Avx512 => 0.016,
        InstructionSet::Avx2 => 0.04,
        InstructionSet::Baseline => 0.08,
    };
    let vectors = if key_width == KeyWidth::Single { 1.0 } else { 2.0 };
    let leaves = tree.nodes.len().div_ceil(2);
    let lower_levels = leaves.div_ceil(MAX_EXITS).next_power_of_two().ilog2();
    let top_splits = leaves.clamp(1, MAX_EXITS) - 1;
    top_splits as f64 * vectors * per_top_split + f64::from(lower_levels) * PER_LOWER_LEVEL
}

impl<K: Key> FlatTree<K> {
    pub fn new(tree: &Tree, schema: &Schema, offset_of: impl Fn(u32) -> u32) -> Self {
        let TreeLayout { top, numbered, lockstep_levels, has_deeper_leaves } =
            TreeLayout::new(tree);
        let mut flat = Self::default();
        for TopSplit { position, left_exits } in top {
            let split = flat.flatten_node(&tree.nodes[position], schema, &offset_of);
            // Exit 0 is the highest bit, so that counting leading zeros finds the first one left.
            let left_bits = (u32::MAX >> left_exits.start) ^ (u32::MAX >> left_exits.end);
            flat.top.push((split, !left_bits));
        }
        if lockstep_levels > 0 || has_deeper_leaves {
            let flatten = |node: &NumberedNode| {
                flat.flatten_node(&tree.nodes[node.position], schema, &offset_of)
            };
            let splits: Vec<_> = numbered.iter().map(flatten).collect();
            let offsets: Vec<u32> = splits.iter().map(|split| split.offset).collect();
            flat.below = Some(Box::new(LowerLevels {
                bounds: splits.iter().map(|split| split.bound).collect(),
                shifts: splits.iter().map(|split| split.shift).collect(),
                lefts: numbered.iter().map(|node| node.left_child).collect(),
                largest_offset: offsets.iter().copied().max().unwrap_or(0) as usize,
                offsets,
                lockstep_levels,
                has_deeper_leaves,
            }));
        }
        flat
    }

    /// A leaf becomes a split that sends every key left.
    fn flatten_node(
        &mut self,
        node: &Node,
        schema: &Schema,
        offset_of: impl Fn(u32) -> u32,
    ) -> FlatSplit<K> {
        let Node::Split(crate::Split { condition, .. }) = node else {
            return FlatSplit { bound: K::MISSING, offset: 0, shift: 0 };
        };
        let (bound, shift) = match (&condition.rule, &schema.kinds[condition.feature as usize]) {
            (SplitRule::AtMost(threshold), Kind::Number | Kind::Date | Kind::Duration) => {
                (K::at_most(*threshold), u32::from(condition.missing_left))
            }
            (SplitRule::OneOf(left), Kind::Categories(names)) => {
                let (first, more_words) = (self.sets.len(), names.len() / 64);
                self.sets.resize(first + 1 + more_words, u64::MAX);
                let keys = left.iter().map(|&category| category as usize + 1);
                for key in keys.chain(condition.missing_left.then_some(0)) {
                    self.sets[first + key / 64] &= !(1 << (key % 64));
                }
                (K::of_code(first as u32), BY_SET + more_words as u32)
            }
            _ => unreachable!("each feature has rules of its own kind"),
        };
        FlatSplit { bound, offset: offset_of(condition.feature), shift }
    }

    /// Writes the leaf's number for the first rows of a block.
    #[inline]
    pub fn find_leaves(&self, block: &KeyBlock<K>, leaves: &mut [[u32; LANES]]) {
        match (block.has_missing, self.sets.is_empty()) {
            (false, true) => find_leaves::<K, false, false>(self, block, leaves),
            (true, true) => find_leaves::<K, true, false>(self, block, leaves),
            (_, false) => find_leaves::<K, true, true>(self, block, leaves),
        }
    }

    /// The leaf's number for the keys of a single row.
    #[inline]
    pub fn find_leaf(&self, block: &KeyBlock<K>) -> u32 {
        let (keys, offset_shift) = (block.keys(), block.offset_shift);
        let key_at = |offset: u32| keys[(offset >> offset_shift) as usize];
        match (block.has_missing, self.sets.is_empty()) {
            (false, true) => self.leaf::<false, false>(key_at),
            (true, true) => self.leaf::<true, false>(key_at),
            (_, false) => self.leaf::<true, true>(key_at),
        }
    }

    #[inline]
    fn leaf<const SHIFTS: bool, const SETS: bool>(&self, key_at: impl Fn(u32) -> K) -> u32 {
        let exits = self.top.iter().fold(u32::MAX, |exits, &(split, kept)| {
            let goes_right = self.goes_right::<SHIFTS, SETS>(split, key_at(split.offset));
            select_unpredictable(goes_right, exits & kept, exits)
        });
        let exit = exits.leading_zeros();
        self.below.as_ref().map_or(exit, |below| self.finish::<SHIFTS, SETS>(below, exit, key_at))
    }

    /// Takes rows from their exits to their leaves.
    #[inline(never)]
    fn descend<const SHIFTS: bool, const SETS: bool>(
        &self,
        below: &LowerLevels<K>,
        keys: &[K],
        reached: &mut [u32; LANES],
    ) {
        assert!(below.largest_offset + LANES <= keys.len());
        let (bounds, offsets) = (&below.bounds[..], &below.offsets[..]);
        let (shifts, lefts) = (&below.shifts[..], &below.lefts[..]);
        for (group, reached) in reached.as_chunks_mut::<LOCKSTEP_ROWS>().0.iter_mut().enumerate() {
            let (keys, mut nodes) =
                (&keys[group * LOCKSTEP_ROWS..], reached.map(|node| node as usize));
            for _ in 0..below.lockstep_levels {
                for (row, node) in nodes.iter_mut().enumerate() {
                    // SAFETY: `TreeLayout` has checked the tree's shape, so every exit and child
                    // is a numbered node. No key is above a leaf's bound, so a row never leaves
                    // its leaf. The rows and offsets were checked above.
                    let (split, left, key) = unsafe {
                        let (bound, shift) =
                            (*bounds.get_unchecked(*node), *shifts.get_unchecked(*node));
                        let offset = *offsets.get_unchecked(*node);
                        let key = *keys.get_unchecked(offset as usize + row);
                        (FlatSplit { bound, offset, shift }, *lefts.get_unchecked(*node), key)
                    };
                    *node =
                        left as usize + usize::from(self.goes_right::<SHIFTS, SETS>(split, key));
                }
            }
            *reached = nodes.map(|node| node as u32);
        }
        if below.has_deeper_leaves {
            for (row, node) in reached.iter_mut().enumerate() {
                *node = self.finish::<SHIFTS, SETS>(below, *node, |at| keys[at as usize + row]);
            }
        }
    }

    /// Takes one row from a node to its leaf.
    #[inline(always)]
    fn finish<const SHIFTS: bool, const SETS: bool>(
        &self,
        below: &LowerLevels<K>,
        mut node: u32,
        key_at: impl Fn(u32) -> K,
    ) -> u32 {
        while let Some(&left) = below.lefts.get(node as usize).filter(|&&left| left != node) {
            let at = node as usize;
            let (bound, offset, shift) = (below.bounds[at], below.offsets[at], below.shifts[at]);
            let split = FlatSplit { bound, offset, shift };
            node = left + u32::from(self.goes_right::<SHIFTS, SETS>(split, key_at(offset)));
        }
        node
    }

    #[inline(always)]
    fn goes_right<const SHIFTS: bool, const SETS: bool>(
        &self,
        split: FlatSplit<K>,
        key: K,
    ) -> bool {
        let shift = if SHIFTS { split.shift } else { 0 };
        let by_number = key.plus(shift) > split.bound.plus(shift);
        if !SETS {
            return by_number;
        }
        // Both answers are worked out, to avoid a branch. The key of a number, or one past the
        // block's last row, would point anywhere in `sets`, so the position is clamped.
        let word = split.bound.code().wrapping_add(key.code() / 64) as usize;
        let word = self.sets[word.min(self.sets.len() - 1)];
        select_unpredictable(shift >= BY_SET, has_bit(word, key), by_number)
    }
}

vectorized! {
    fn find_leaves<K: Key, const SHIFTS: bool, const SETS: bool>(
        tree: &FlatTree<K>,
        block: &KeyBlock<K>,
        leaves: &mut [[u32; LANES]],
    ) {
        for (group, leaves) in leaves.iter_mut().enumerate() {
            let keys = block.keys().get(group * LANES..).unwrap_or_default();
            let mut exits = [u32::MAX; LANES];
            for &(FlatSplit { bound, offset, shift }, kept) in &tree.top {
                let keys = &keys[offset as usize..][..LANES];
                macro_rules! go_right_if {
                    (|$key:ident| $goes_right:expr) => {
                        for (exits, &$key) in exits.iter_mut().zip(keys) {
                            *exits = select_unpredictable($goes_right, *exits & kept, *exits);
                        }
                    };
                }
                if !SHIFTS {
                    go_right_if!(|key| key > bound);
                } else if !SETS || shift < BY_SET {
                    go_right_if!(|key| key.plus(shift) > bound.plus(shift));
                } else if shift == BY_SET {
                    let word = tree.sets[bound.code() as usize];
                    go_right_if!(|key| has_bit(word, key));
                } else {
                    let (words, last) = (&tree.sets[bound.code() as usize..], shift - BY_SET);
                    go_right_if!(|key| has_bit(words[(key.code() / 64).min(last) as usize], key));
                }
            }
            leaves.iter_mut().zip(exits).for_each(|(leaf, exits)| *leaf = exits.leading_zeros());
            if let Some(below) = &tree.below {
                tree.descend::<SHIFTS, SETS>(below, keys, leaves);
            }
        }
    }
}

#[inline(always)]
fn has_bit(word: u64, key: impl Key) -> bool {
    word >> (key.code() % 64) & 1 == 1
}
