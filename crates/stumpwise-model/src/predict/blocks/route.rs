//! Finds the leaf of each row of a block.
//!
//! The [top](super::plan) of a tree is *swept*: vector compares ask every row every question, and
//! a row that goes right loses the exits on that split's left. The first exit that remains is its
//! own, as in the QuickScorer algorithm. Below the top, rows *descend* side by side with no
//! branches, so that their loads overlap. The last few *finish* one by one.

use std::hint::select_unpredictable;

use super::LANES;
use super::cells::{Cells, Key};
use super::plan::Plan;
use crate::{Kind, Node, Schema, SplitRule, Tree, vectorized};

/// The [`Question::shift`] of a split on categories.
const BY_SET: u32 = 2;
/// The rows that descend side by side, each in a register.
const ABREAST: usize = 8;

/// A flattened tree.
#[derive(Default)]
pub(super) struct Route<K> {
    /// The splits of the top, each with the exits that a row keeps if it goes right.
    top: Vec<(Question<K>, u32)>,
    /// `None` if the top is the whole tree.
    below: Option<Box<Below<K>>>,
    /// For each split on categories, a bit for each key that goes right.
    sets: Vec<u64>,
}

#[derive(Clone, Copy)]
struct Question<K> {
    /// The largest key that goes left, or where the split's bits begin in `sets`.
    bound: K,
    /// Where the feature's keys begin among the cells.
    offset: u32,
    /// 1 if missing numbers go left and 0 if not. From [`BY_SET`] on, the split is on
    /// categories, and the excess counts its words in `sets` after the first.
    shift: u32,
}

/// For each numbered node, the parts of its [`Question`] and its left child. The right one is
/// the next. A leaf sends every row left, to itself.
#[derive(Default)]
struct Below<K> {
    bounds: Vec<K>,
    offsets: Vec<u32>,
    shifts: Vec<u32>,
    lefts: Vec<u32>,
    largest_offset: usize,
    levels_descended: usize,
    is_ragged: bool,
}

impl<K: Key> Route<K> {
    pub fn new(tree: &Tree, schema: &Schema, offset_of: impl Fn(u32) -> u32) -> Self {
        let Plan { top, numbered, levels_descended, is_ragged } = Plan::new(tree);
        let mut route = Self::default();
        for (at, lost) in top {
            let question = route.question(&tree.nodes[at], schema, &offset_of);
            route.top.push((question, !((u32::MAX >> lost.start) ^ (u32::MAX >> lost.end))));
        }
        if levels_descended > 0 || is_ragged {
            let question =
                |&(at, _): &(usize, u32)| route.question(&tree.nodes[at], schema, &offset_of);
            let questions: Vec<_> = numbered.iter().map(question).collect();
            let offsets: Vec<u32> = questions.iter().map(|question| question.offset).collect();
            route.below = Some(Box::new(Below {
                bounds: questions.iter().map(|question| question.bound).collect(),
                shifts: questions.iter().map(|question| question.shift).collect(),
                lefts: numbered.iter().map(|node| node.1).collect(),
                largest_offset: offsets.iter().copied().max().unwrap_or(0) as usize,
                offsets,
                levels_descended,
                is_ragged,
            }));
        }
        route
    }

    fn question(
        &mut self,
        node: &Node,
        schema: &Schema,
        offset_of: impl Fn(u32) -> u32,
    ) -> Question<K> {
        let Node::Split(crate::Split { condition, .. }) = node else {
            return Question { bound: K::MISSING, offset: 0, shift: 0 };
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
            _ => unreachable!("training and loading give each feature rules of its own kind"),
        };
        Question { bound, offset: offset_of(condition.feature), shift }
    }

    /// Writes the leaf's number for the first rows of a block.
    #[inline]
    pub fn find_leaves(&self, cells: &Cells<K>, leaves: &mut [[u32; LANES]]) {
        match (cells.has_missing, self.sets.is_empty()) {
            (false, true) => find_leaves::<K, false, false>(self, cells, leaves),
            (true, true) => find_leaves::<K, true, false>(self, cells, leaves),
            (_, false) => find_leaves::<K, true, true>(self, cells, leaves),
        }
    }

    /// The leaf's number for the cells of a single row.
    #[inline]
    pub fn find_leaf(&self, cells: &Cells<K>) -> u32 {
        let (keys, squeeze) = (cells.keys(), cells.squeeze);
        let key_at = |offset: u32| keys[(offset >> squeeze) as usize];
        match (cells.has_missing, self.sets.is_empty()) {
            (false, true) => self.leaf::<false, false>(key_at),
            (true, true) => self.leaf::<true, false>(key_at),
            (_, false) => self.leaf::<true, true>(key_at),
        }
    }

    #[inline]
    fn leaf<const SHIFTS: bool, const SETS: bool>(&self, key_at: impl Fn(u32) -> K) -> u32 {
        let exits = self.top.iter().fold(u32::MAX, |exits, &(question, kept)| {
            let goes_right = self.goes_right::<SHIFTS, SETS>(question, key_at(question.offset));
            select_unpredictable(goes_right, exits & kept, exits)
        });
        let exit = exits.leading_zeros();
        self.below.as_ref().map_or(exit, |below| self.finish::<SHIFTS, SETS>(below, exit, key_at))
    }

    /// Takes rows from their exits to their leaves.
    #[inline(never)]
    fn descend<const SHIFTS: bool, const SETS: bool>(
        &self,
        below: &Below<K>,
        keys: &[K],
        reached: &mut [u32; LANES],
    ) {
        assert!(below.largest_offset + LANES <= keys.len());
        let (bounds, offsets) = (&below.bounds[..], &below.offsets[..]);
        let (shifts, lefts) = (&below.shifts[..], &below.lefts[..]);
        for (group, reached) in reached.as_chunks_mut::<ABREAST>().0.iter_mut().enumerate() {
            let (keys, mut nodes) = (&keys[group * ABREAST..], reached.map(|node| node as usize));
            for _ in 0..below.levels_descended {
                for (row, node) in nodes.iter_mut().enumerate() {
                    // SAFETY: exits and children are numbered nodes, and no key passes a leaf's
                    // bound. The rows and offsets were checked above.
                    let (question, left, key) = unsafe {
                        let (bound, shift) =
                            (*bounds.get_unchecked(*node), *shifts.get_unchecked(*node));
                        let offset = *offsets.get_unchecked(*node);
                        let key = *keys.get_unchecked(offset as usize + row);
                        (Question { bound, offset, shift }, *lefts.get_unchecked(*node), key)
                    };
                    *node =
                        left as usize + usize::from(self.goes_right::<SHIFTS, SETS>(question, key));
                }
            }
            *reached = nodes.map(|node| node as u32);
        }
        if below.is_ragged {
            for (row, node) in reached.iter_mut().enumerate() {
                *node = self.finish::<SHIFTS, SETS>(below, *node, |at| keys[at as usize + row]);
            }
        }
    }

    #[inline(always)]
    fn finish<const SHIFTS: bool, const SETS: bool>(
        &self,
        below: &Below<K>,
        mut node: u32,
        key_at: impl Fn(u32) -> K,
    ) -> u32 {
        while let Some(&left) = below.lefts.get(node as usize).filter(|&&left| left != node) {
            let at = node as usize;
            let (bound, offset, shift) = (below.bounds[at], below.offsets[at], below.shifts[at]);
            let question = Question { bound, offset, shift };
            node = left + u32::from(self.goes_right::<SHIFTS, SETS>(question, key_at(offset)));
        }
        node
    }

    /// `SHIFTS` and `SETS` may be false if no missing number or no category will be met.
    #[inline(always)]
    fn goes_right<const SHIFTS: bool, const SETS: bool>(&self, asked: Question<K>, key: K) -> bool {
        let shift = if SHIFTS { asked.shift } else { 0 };
        let by_number = key.plus(shift) > asked.bound.plus(shift);
        if !SETS {
            return by_number;
        }
        // A number, or a key past the block's last row, would point anywhere.
        let word = asked.bound.code().wrapping_add(key.code() / 64) as usize;
        let word = self.sets[word.min(self.sets.len() - 1)];
        select_unpredictable(shift >= BY_SET, has_bit(word, key), by_number)
    }
}

vectorized! {
    fn find_leaves<K: Key, const SHIFTS: bool, const SETS: bool>(
        route: &Route<K>,
        cells: &Cells<K>,
        leaves: &mut [[u32; LANES]],
    ) {
        for (group, leaves) in leaves.iter_mut().enumerate() {
            let keys = cells.keys().get(group * LANES..).unwrap_or_default();
            let mut exits = [u32::MAX; LANES];
            for &(Question { bound, offset, shift }, kept) in &route.top {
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
                    let word = route.sets[bound.code() as usize];
                    go_right_if!(|key| has_bit(word, key));
                } else {
                    let (words, last) = (&route.sets[bound.code() as usize..], shift - BY_SET);
                    go_right_if!(|key| has_bit(words[(key.code() / 64).min(last) as usize], key));
                }
            }
            leaves.iter_mut().zip(exits).for_each(|(leaf, exits)| *leaf = exits.leading_zeros());
            if let Some(below) = &route.below {
                route.descend::<SHIFTS, SETS>(below, keys, leaves);
            }
        }
    }
}

#[inline(always)]
fn has_bit(word: u64, key: impl Key) -> bool {
    word >> (key.code() % 64) & 1 == 1
}
