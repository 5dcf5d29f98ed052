//! Sends large batches through deep trees of numeric splits, with no descent row by row.
//!
//! For each block of [`ROWS`] rows, the values become [`ranks`], and [`comparisons`] makes tables of
//! [masks](mask) from those, which have one bit for each row. That is called *bit slicing*. A split in
//! the [`top`] of a tree then takes a few logical operations for the whole block, so hundreds of them
//! cost less than a few steps of each row. Larger trees leave their last levels to [`subtrees`].

mod comparisons;
mod layout;
mod mask;
mod ranks;
mod subtrees;
#[cfg(test)]
mod tests;
mod top;

use super::keys::{Key, KeyBlock, UsedFeatures};
use crate::support::InstructionSet;
use crate::{Split, SplitRule, Tree};
use comparisons::{EMPTY_MASKS, MaskTable, write_masks};
use layout::{Parts, SlicedLayout};
pub(crate) use mask::ROWS;
use mask::{Mask, RowNumbers};
use ranks::{MAX_THRESHOLDS, Thresholds};
use subtrees::{Kernel, RankSplit, RowRanks, Subtrees};
use top::Top;

// What a row takes besides the splits. `benchmarks/calls.py predict` times these.
const NANOSECONDS_PER_FEATURE: f64 = 1.3;
const NANOSECONDS_PER_TREE: f64 = 0.08;

pub(super) struct SlicedTrees<K> {
    columns: Vec<RankColumn<K>>,
    trees: Vec<(Top, Option<Subtrees>)>,
    /// `None` if no tree has subtrees.
    kernel: Option<Kernel>,
}

/// A feature's ranks. One with too many thresholds has a column for each range of them.
struct RankColumn<K> {
    /// Where the feature's keys begin in a block.
    offset: usize,
    thresholds: Thresholds<K>,
    masks: MaskTable,
}

/// What is worked out for one block at a time.
#[derive(Default)]
pub(super) struct SlicedBlock {
    masks: Vec<Mask>,
    ranks: RowRanks,
    from_end: Vec<Mask>,
}

/// The quickest layouts of the trees, if with those a row takes less than this many nanoseconds.
pub(super) fn layouts_within<'a>(
    nanoseconds: f64,
    trees: &'a [Tree],
    used: &UsedFeatures,
) -> Option<Vec<SlicedLayout<'a>>> {
    if used.are_categories.contains(&true) {
        return None;
    }
    let kernel = Kernel::new(InstructionSet::current(), used.features.len());
    let subtree_nanoseconds = kernel.map_or(f64::INFINITY, Kernel::nanoseconds);
    let quickest = trees.iter().map(|tree| Parts::quickest(tree, subtree_nanoseconds));
    let (parts, times): (Vec<_>, Vec<f64>) = quickest.collect::<Option<_>>()?;
    let fixed = NANOSECONDS_PER_FEATURE * used.features.len() as f64
        + NANOSECONDS_PER_TREE * trees.len() as f64;
    let layouts = trees.iter().zip(parts).map(|(tree, parts)| SlicedLayout::new(tree, parts));
    (fixed + times.iter().sum::<f64>() < nanoseconds).then(|| layouts.collect())
}

impl<K: Key> SlicedTrees<K> {
    /// `None` if there are more masks or columns than can be counted.
    pub fn new(
        layouts: &[SlicedLayout],
        used: &UsedFeatures,
        instructions: InstructionSet,
    ) -> Option<Self> {
        let mut splits = Vec::new();
        for layout in layouts {
            splits.extend(layout.stem.iter().map(|stem| stem.split));
            splits.extend(
                layout.in_groups.iter().chain(&layout.in_subtrees).map(|placed| placed.split),
            );
        }
        let (columns, rank_splits) = rank_splits(&splits, used)?;
        let kernel = match layouts.iter().any(|layout| layout.parts.has_subtrees) {
            true => Some(Kernel::new(instructions, columns.len())?),
            false => None,
        };
        let mut rank_splits = rank_splits.into_iter();
        let slice = |layout: &SlicedLayout| {
            let comparison = |split: RankSplit| {
                columns[split.column as usize].masks.comparison(split.bound, split.missing_left)
            };
            let top = Top::new(layout, rank_splits.by_ref().map(comparison));
            let subtrees = kernel.filter(|_| layout.parts.has_subtrees).map(|kernel| {
                let mut subtrees = kernel.subtrees_without_splits(layout.exits());
                for (placed, split) in layout.in_subtrees.iter().zip(&mut rank_splits) {
                    kernel.add_split(&mut subtrees, placed.part, placed.place, split);
                }
                subtrees
            });
            (top, subtrees)
        };
        let trees = layouts.iter().map(slice).collect();
        Some(Self { columns, trees, kernel })
    }

    /// Gives `visit` each tree's position, and the number of each row's leaf.
    pub fn for_each_tree(
        &self,
        keys: &KeyBlock<K>,
        block: &mut SlicedBlock,
        mut visit: impl FnMut(usize, &[u32; ROWS]),
    ) {
        self.read(keys, block);
        let mut numbers = RowNumbers([0; ROWS]);
        for (position, (top, subtrees)) in self.trees.iter().enumerate() {
            top.find_exits(&block.masks, keys.has_missing, &mut block.from_end, &mut numbers);
            if let (Some(kernel), Some(subtrees)) = (self.kernel, subtrees) {
                kernel.cross(subtrees, &block.ranks, keys.has_missing, &mut numbers);
            }
            visit(position, &numbers.0);
        }
    }

    fn read(&self, keys: &KeyBlock<K>, block: &mut SlicedBlock) {
        let masks = self.columns.last().map_or(EMPTY_MASKS, |last| last.masks.end());
        block.masks.resize(masks, Mask::NONE);
        let (has_missing, mut ranks) = (keys.has_missing, [0; ROWS]);
        for (position, column) in self.columns.iter().enumerate() {
            let keys =
                keys.keys()[column.offset..].first_chunk().expect("a block has all its rows");
            column.thresholds.rank(keys, &mut ranks);
            write_masks(column.masks, &ranks, has_missing.then_some(keys), &mut block.masks);
            let Some(kernel) = self.kernel else { continue };
            if has_missing {
                for (rank, &key) in ranks.iter_mut().zip(keys) {
                    *rank |= if key == K::MISSING { ranks::MISSING } else { 0 };
                }
            }
            kernel.write_ranks(&mut block.ranks, position, &ranks);
        }
    }
}

/// The columns of ranks that these splits need, and the splits in terms of those.
fn rank_splits<K: Key>(
    splits: &[&Split],
    used: &UsedFeatures,
) -> Option<(Vec<RankColumn<K>>, Vec<RankSplit>)> {
    let mut by_slot = vec![Vec::new(); used.features.len()];
    let mut rank_splits = Vec::with_capacity(splits.len());
    for (at, Split { condition, .. }) in (0u32..).zip(splits) {
        let SplitRule::AtMost(threshold) = condition.rule else { return None };
        by_slot[used.slot_of(condition.feature)].push((K::at_most(threshold), at));
        rank_splits.push(RankSplit { column: 0, bound: 0, missing_left: condition.missing_left });
    }
    let (mut columns, mut first_mask) = (Vec::new(), EMPTY_MASKS);
    for (mut bounds, &feature) in by_slot.into_iter().zip(&used.features) {
        bounds.sort_unstable_by_key(|&(bound, _)| bound);
        let by_bound: Vec<_> = bounds.chunk_by(|a, b| a.0 == b.0).collect();
        for of_column in by_bound.chunks(MAX_THRESHOLDS) {
            for (equal, bound) in of_column.iter().zip(0..) {
                for &(_, at) in *equal {
                    let split = &mut rank_splits[at as usize];
                    (split.column, split.bound) = (columns.len() as u32, bound);
                }
            }
            let masks = MaskTable::new(of_column.len(), first_mask)?;
            let thresholds = Thresholds::new(of_column.iter().map(|equal| equal[0].0).collect());
            let offset = used.offset_of(feature, ROWS) as usize;
            columns.push(RankColumn { offset, thresholds, masks });
            first_mask = masks.end();
        }
    }
    Some((columns, rank_splits))
}
