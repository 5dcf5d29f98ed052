//! Sends blocks of rows through trees, with vector instructions and few branches.
//!
//! For each *block* of a few hundred rows:
//!
//! 1. [`keys`] turns the values of the features in use into integers that compare as they do.
//! 2. For each tree, [`flat_tree`] finds the [number](layout) of each row's leaf. For a whole model
//!    and many rows, [`sliced`] does so where it is quicker.
//! 3. [`leaf_table`] adds those leaves' values to the scores, or [`median`] notes their ranks.
//!
//! Every row still gets its values one tree after another, so the scores have the same bits as
//! those from [`Tree::leaf`], on any processor and any number of threads.
//!
//! `benchmarks/calls.py predict` times the tuning values of this module and those below it.

mod flat_tree;
mod keys;
mod layout;
mod leaf_table;
mod median;
mod sliced;
#[cfg(test)]
mod tests;

use std::ops::Range;

use crate::support::InstructionSet;
use crate::{Column, Features, Leaf, Schema, Tree};
use flat_tree::FlatTree;
use keys::{Key, KeyBlock, UsedFeatures};
pub(crate) use layout::leaves_by_number;
pub(crate) use leaf_table::LeafTable;
pub(crate) use median::RankedMedians;
pub(crate) use sliced::ROWS as SLICED_BLOCK;
use sliced::{SlicedBlock, SlicedTrees};

/// The usual rows in a block. Its keys for a few dozen features fit the first-level cache.
pub const BLOCK: usize = 256;
/// Large trees get longer blocks, since fetching such a tree costs more than fetching the keys.
const LONG_BLOCK: usize = 8 * BLOCK;
/// The mean number of nodes above which trees count as large.
const NODES_IN_LARGE_TREE: usize = 256;
/// The rows whose state a kernel keeps in registers.
const LANES: usize = 128;
/// Fewer rows than this go through a tree one by one.
const FEW_ROWS: usize = 4;
/// Blocks of a wide table are shorter, so that their keys fit the second-level cache.
const BYTES_IN_BLOCK: usize = 1 << 19;

/// The size of a key, which is that of the narrowest float that holds all features exactly.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum KeyWidth {
    /// `f32`, of which twice as many fit a vector.
    Single,
    /// `f64`.
    Double,
}

impl KeyWidth {
    /// The narrowest that holds these features.
    pub fn of(features: Features) -> Self {
        let is_single = |column: &Column| matches!(column, Column::F32(_));
        match features {
            Features::Table(table) if table.columns().iter().all(is_single) => Self::Single,
            _ => Self::Double,
        }
    }
}

/// A tree's leaves, by the numbers that a [`LeafFinder`] gives. The numbers of splits have `None`.
pub(crate) type NumberedLeaves<'a> = Vec<Option<&'a Leaf>>;

/// Trees, flattened or sliced for [encoded](Schema::encode) features of one [`KeyWidth`].
pub(crate) struct LeafFinder {
    used: UsedFeatures,
    trees: TreesByKey,
    block_rows: usize,
}

enum TreesByKey {
    Single(Trees<u32>),
    Double(Trees<u64>),
}

enum Trees<K> {
    Flat(Vec<FlatTree<K>>),
    Sliced(SlicedTrees<K>),
}

/// The leaf numbers of a block, in groups of [`LANES`] rows.
#[repr(align(64))]
struct LeafNumbers([[u32; LANES]; LONG_BLOCK / LANES]);

impl LeafFinder {
    /// Flattens the trees. Their leaves get the numbers of [`leaves_by_number`].
    pub fn new(schema: &Schema, trees: &[Tree], key_width: KeyWidth) -> Self {
        let used = UsedFeatures::new(schema, trees);
        let key_bytes = if key_width == KeyWidth::Single { 4 } else { 8 };
        let rows_within_cache = BYTES_IN_BLOCK / (key_bytes * used.features.len()).max(1);
        let nodes: usize = trees.iter().map(|tree| tree.nodes.len()).sum();
        let most = if nodes > NODES_IN_LARGE_TREE * trees.len() { LONG_BLOCK } else { BLOCK };
        let block_rows = 1 << rows_within_cache.clamp(LANES, most).ilog2();
        let offset_of = |feature| used.offset_of(feature, block_rows);
        let trees = match key_width {
            KeyWidth::Single => TreesByKey::Single(flatten(schema, trees, offset_of)),
            KeyWidth::Double => TreesByKey::Double(flatten(schema, trees, offset_of)),
        };
        Self { used, trees, block_rows }
    }

    /// [Slices](sliced) the trees, if that is quicker for whole blocks, and gives each one's leaves.
    pub fn sliced<'a>(
        schema: &Schema,
        trees: &'a [Tree],
        key_width: KeyWidth,
    ) -> Option<(Self, Vec<NumberedLeaves<'a>>)> {
        let used = UsedFeatures::new(schema, trees);
        let flat = trees.iter().map(|tree| flat_tree::nanoseconds(tree, key_width)).sum();
        let layouts = sliced::layouts_within(flat, trees, &used)?;
        let set = InstructionSet::current();
        let trees = match key_width {
            KeyWidth::Single => {
                TreesByKey::Single(Trees::Sliced(SlicedTrees::new(&layouts, &used, set)?))
            }
            KeyWidth::Double => {
                TreesByKey::Double(Trees::Sliced(SlicedTrees::new(&layouts, &used, set)?))
            }
        };
        let leaves = layouts.into_iter().map(|layout| layout.leaves).collect();
        Some((Self { used, trees, block_rows: SLICED_BLOCK }, leaves))
    }

    /// The rows in each of its blocks but the last.
    pub fn block_rows(&self) -> usize {
        self.block_rows
    }

    /// For each block of `rows` and then each tree, gives `visit` the block's place within
    /// `rows`, the tree's position, and the number of each row's leaf.
    pub fn for_each_tree(
        &self,
        features: Features,
        rows: Range<usize>,
        visit: impl FnMut(Range<usize>, usize, &[u32]),
    ) {
        use {Trees::Flat, TreesByKey::*};
        let is_flat = matches!(self.trees, Single(Flat(_)) | Double(Flat(_)));
        let rows_at_once = if is_flat && rows.len() < FEW_ROWS { 1 } else { self.block_rows };
        self.visit_blocks(features, rows, rows_at_once, visit);
    }

    /// As [`LeafFinder::for_each_tree`], but even a few rows are visited as one block.
    pub fn for_each_tree_in_blocks(
        &self,
        features: Features,
        rows: Range<usize>,
        visit: impl FnMut(Range<usize>, usize, &[u32]),
    ) {
        self.visit_blocks(features, rows, self.block_rows, visit);
    }

    fn visit_blocks(
        &self,
        features: Features,
        rows: Range<usize>,
        rows_at_once: usize,
        visit: impl FnMut(Range<usize>, usize, &[u32]),
    ) {
        match &self.trees {
            TreesByKey::Single(trees) => {
                self.visit_blocks_with(trees, features, rows, rows_at_once, visit)
            }
            TreesByKey::Double(trees) => {
                self.visit_blocks_with(trees, features, rows, rows_at_once, visit)
            }
        }
    }

    fn visit_blocks_with<K: Key>(
        &self,
        trees: &Trees<K>,
        features: Features,
        rows: Range<usize>,
        rows_at_once: usize,
        mut visit: impl FnMut(Range<usize>, usize, &[u32]),
    ) {
        let is_one_row = rows_at_once == 1;
        let mut keys = KeyBlock::new(&self.used, self.block_rows, is_one_row);
        let mut leaves = LeafNumbers([[0; LANES]; LONG_BLOCK / LANES]);
        let mut sliced = SlicedBlock::default();
        for first in rows.clone().step_by(rows_at_once) {
            let block = first..rows.end.min(first + rows_at_once);
            let place = block.start - rows.start..block.end - rows.start;
            keys.read(features, &self.used, block.clone());
            match trees {
                Trees::Flat(trees) => {
                    for (round, tree) in trees.iter().enumerate() {
                        if is_one_row {
                            leaves.0[0][0] = tree.find_leaf(&keys);
                        } else {
                            tree.find_leaves(&keys, &mut leaves.0[..block.len().div_ceil(LANES)]);
                        }
                        visit(place.clone(), round, &leaves.0.as_flattened()[..block.len()]);
                    }
                }
                Trees::Sliced(trees) => trees.for_each_tree(&keys, &mut sliced, |round, leaves| {
                    visit(place.clone(), round, &leaves[..block.len()])
                }),
            }
        }
    }
}

fn flatten<K: Key>(schema: &Schema, trees: &[Tree], offset_of: impl Fn(u32) -> u32) -> Trees<K> {
    Trees::Flat(trees.iter().map(|tree| FlatTree::new(tree, schema, &offset_of)).collect())
}
