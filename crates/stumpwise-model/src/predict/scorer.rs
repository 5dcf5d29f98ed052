//! Trees that are ready to score many rows.

use std::fmt;
use std::ops::Range;
use std::sync::OnceLock;

use ndarray::Array2;

use super::blank;
use super::blocks::{BLOCK, LeafFinder, LeafTable, Medians, Precision};
use crate::{Combination, Features, Model, Result, Table, Tree, Work};

/// The most rows that a thread takes at a time.
const ROWS_IN_TASK: usize = 32 * BLOCK;
/// A large model gets fewer, so that it can be interrupted soon.
const NANOSECONDS_IN_TASK: usize = 50_000_000;

/// Turns the scores of some rows into their results.
pub(super) type Finish<'a, T> = dyn Fn(&[f64], &mut [T]) + Sync + 'a;

/// Some trees, flattened to score many rows.
pub struct TreeScorer {
    finder: LeafFinder,
    tally: Tally,
    base_scores: Vec<f64>,
    /// Roughly what a row takes.
    row_nanoseconds: usize,
}

enum Tally {
    Sum(Vec<LeafTable>),
    Median(Medians),
}

impl TreeScorer {
    /// One that adds the values of the trees' leaves, whatever the model's combination. It can
    /// only score tables whose columns have the types of `encoded`'s.
    pub fn new(model: &Model, trees: &[Tree], encoded: &Table) -> Self {
        Self::summing(model, trees, Precision::of(encoded.into()))
    }

    /// Adds to the scores of `rows`, which lie in `scores` one row after another.
    pub fn add_to(&self, encoded: &Table, rows: Range<usize>, scores: &mut [f64]) {
        self.vote(encoded.into(), rows, scores);
    }

    fn summing(model: &Model, trees: &[Tree], width: Precision) -> Self {
        let leaf_tables = trees.iter().map(|tree| LeafTable::new(tree, model.base_scores.len()));
        Self::with(model, trees, width, Tally::Sum(leaf_tables.collect()))
    }

    /// One for the whole model.
    pub(super) fn of_model(model: &Model, width: Precision) -> Self {
        if model.combination != Combination::WeightedMedian || model.trees.is_empty() {
            return Self::summing(model, &model.trees, width);
        }
        Self::with(model, &model.trees, width, Tally::Median(Medians::new(model)))
    }

    fn with(model: &Model, trees: &[Tree], width: Precision, tally: Tally) -> Self {
        let finder = LeafFinder::new(&model.schema, trees, width);
        let hundredths = trees.iter().map(|tree| 6 + tree.nodes.len().min(400)).sum::<usize>();
        let row_nanoseconds = 4 + 4 * model.base_scores.len() + hundredths / 100;
        Self { finder, tally, base_scores: model.base_scores.clone(), row_nanoseconds }
    }

    /// Brings the trees' votes into the scores of `rows`.
    fn vote(&self, encoded: Features, rows: Range<usize>, scores: &mut [f64]) {
        let width = self.base_scores.len();
        match &self.tally {
            Tally::Median(medians) => medians.fill(&self.finder, encoded, rows, scores),
            Tally::Sum(leaf_tables) => {
                self.finder.for_each_tree(encoded, rows, |block, round, leaves| {
                    leaf_tables[round]
                        .add(leaves, &mut scores[block.start * width..block.end * width]);
                })
            }
        }
    }

    /// Gives `finish` the scores of some rows at a time, to write `columns` results for each.
    pub(super) fn map_scores<T: Copy + Default + Send>(
        &self,
        encoded: Features,
        work: Work,
        columns: usize,
        finish: &Finish<T>,
    ) -> Result<Array2<T>> {
        let rows = encoded.rows();
        let mut results = blank((rows, columns));
        let out = results.as_slice_mut().unwrap_or_default();
        let work = work.for_work(rows * self.row_nanoseconds);
        let most = (ROWS_IN_TASK / self.base_scores.len().div_ceil(16))
            .min(NANOSECONDS_IN_TASK / self.row_nanoseconds);
        let task_rows =
            (rows / work.threads.count() / 2).clamp(1, most.max(1)).next_multiple_of(BLOCK);
        work.map(out.chunks_mut(task_rows * columns).enumerate(), |(task, out)| {
            let (first, rows) = (task * task_rows, out.len() / columns);
            let mut scores = self.base_scores.repeat(rows);
            self.vote(encoded, first..first + rows, &mut scores);
            finish(&scores, out);
        })?;
        Ok(results)
    }
}

/// What a model works out on its first prediction, and keeps for the next.
///
/// Only the public methods fill it, and they are only given finished models. Code that changes a
/// finished model works on a clone, which starts empty.
#[derive(Default)]
pub(crate) struct PredictorCache {
    facts: OnceLock<Facts>,
    scorers: [OnceLock<TreeScorer>; 2],
}

/// What would take a pass over all trees or all features.
pub(super) struct Facts {
    pub has_trees: bool,
    pub has_only_numbers: bool,
    pub total_weight: f64,
}

impl Model {
    pub(super) fn facts(&self) -> &Facts {
        self.cache.facts.get_or_init(|| Facts {
            has_trees: !self.has_custom_learner(),
            has_only_numbers: self.schema.kinds.iter().all(|kind| *kind == crate::Kind::Number),
            total_weight: self.total_weight(),
        })
    }

    pub(super) fn scorer(&self, width: Precision) -> &TreeScorer {
        let kept = &self.cache.scorers[width as usize];
        // Built outside the lock, which a fork could otherwise leave held for good.
        kept.get().unwrap_or_else(|| {
            let scorer = TreeScorer::of_model(self, width);
            kept.get_or_init(|| scorer)
        })
    }
}

impl Clone for PredictorCache {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl PartialEq for PredictorCache {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Debug for PredictorCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}
