//! Two passes over labelled rows that diagnostics need: the scores after every round, and what
//! falls into every leaf.

use std::ops::Range;

use super::blocks::{BLOCK, KeyWidth, LeafFinder, leaves_by_number};
use super::scorer::Combiner;
use crate::{Leaf, Model, Table, Tree};

/// Takes one block of rows at a time through all rounds of a model, while it is in the cache.
pub struct RoundScorer<'a> {
    model: &'a Model,
    finder: LeafFinder,
    combiner: Combiner,
}

impl<'a> RoundScorer<'a> {
    /// One for tables whose columns have the types of `encoded`'s.
    pub fn new(model: &'a Model, encoded: &Table) -> Self {
        let leaves: Vec<_> = model.trees.iter().map(leaves_by_number).collect();
        Self {
            model,
            finder: LeafFinder::new(&model.schema, &model.trees, KeyWidth::of(encoded.into())),
            combiner: Combiner::new(model, &leaves),
        }
    }

    /// The most rows that [`RoundScorer::for_each_round`] takes, which is at most [`BLOCK`].
    pub fn block_rows(&self) -> usize {
        self.finder.block_rows().min(BLOCK)
    }

    /// Gives `visit` each round's position and the scores of all `rows` after it, row after row.
    ///
    /// # Panics
    /// If there are more than [`RoundScorer::block_rows`] rows.
    pub fn for_each_round(
        &self,
        encoded: &Table,
        rows: Range<usize>,
        mut visit: impl FnMut(usize, &[f64]),
    ) {
        assert!(rows.len() <= self.block_rows(), "the rows must fit one block");
        let mut scores = self.model.base_scores.repeat(rows.len());
        let leaf_tables = match &self.combiner {
            Combiner::Sum(leaf_tables) => leaf_tables,
            Combiner::Median(medians) => {
                let stages = medians.stages(&self.finder, encoded.into(), rows.clone());
                for (round, ranks) in stages.chunks(rows.len().max(1)).enumerate() {
                    medians.write_values(ranks, &mut scores);
                    visit(round, &scores);
                }
                return;
            }
        };
        let per_round = self.model.trees_per_round();
        self.finder.for_each_tree_in_blocks(encoded.into(), rows, |_, tree, leaves| {
            leaf_tables[tree].add(leaves, &mut scores);
            if (tree + 1).is_multiple_of(per_round) {
                visit(tree / per_round, &scores);
            }
        });
    }
}

/// The rows of some table that fall into one leaf.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LeafTotal {
    /// How many of them have any weight.
    pub rows: u64,
    /// The sum of their weights.
    pub weight: f64,
}

/// Each leaf of some trees of a model, with the rows of `encoded` that fall into it. `weights` has
/// one weight for each row.
pub fn leaf_totals<'a>(
    model: &Model,
    trees: &'a [Tree],
    encoded: &Table,
    weights: &[f64],
) -> Vec<(&'a Leaf, LeafTotal)> {
    let numbered: Vec<_> = trees.iter().map(leaves_by_number).collect();
    let mut totals: Vec<_> =
        numbered.iter().map(|leaves| vec![LeafTotal::default(); leaves.len()]).collect();
    let finder = LeafFinder::new(&model.schema, trees, KeyWidth::of(encoded.into()));
    finder.for_each_tree(encoded.into(), 0..weights.len(), |block, round, leaves| {
        for (&leaf, &weight) in leaves.iter().zip(&weights[block]) {
            let total = &mut totals[round][leaf as usize];
            total.rows += u64::from(weight > 0.0);
            total.weight += weight;
        }
    });
    let pairs = numbered.into_iter().flatten().zip(totals.into_iter().flatten());
    pairs.filter_map(|(leaf, total)| Some((leaf?, total))).collect()
}
