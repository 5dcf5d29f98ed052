//! Flattened trees that score many rows, and the cache in which a model keeps them.
//!
//! Rows are scored in *tasks* of whole blocks, which the threads take from a queue.

use std::fmt;
use std::ops::Range;
use std::sync::OnceLock;

use bytemuck::Zeroable;
use ndarray::Array2;

use super::blocks::{
    BLOCK, KeyWidth, LeafFinder, LeafTable, NumberedLeaves, RankedMedians, SLICED_BLOCK,
    leaves_by_number,
};
use super::try_zeros;
use crate::data::encode::TableEncoder;
use crate::{Combination, Features, Model, Result, Table, Tree, Work};

/// The most rows in a task, and the scores of a row up to which that holds. Together they keep a
/// task's scores within a megabyte of cache. `benchmarks/calls.py predict` times the values here.
const MAX_ROWS_IN_TASK: usize = 32 * BLOCK;
const SCORES_IN_FULL_TASK: usize = 16;
/// A large model gets fewer rows, so that it can be interrupted soon.
const MAX_NANOSECONDS_IN_TASK: usize = 50_000_000;
/// More tasks than threads let a thread that started late take fewer.
const MIN_TASKS_PER_THREAD: usize = 2;

/// Turns the scores of some rows into their results.
pub(super) type FinishScores<'a, T> = dyn Fn(&[f64], &mut [T]) + Sync + 'a;

/// Some trees, flattened to score many rows.
pub struct TreeScorer {
    finder: LeafFinder,
    combiner: Combiner,
    base_scores: Vec<f64>,
    /// Roughly what a row takes.
    row_nanoseconds: usize,
}

/// Turns the leaves that rows reach into their scores.
pub(super) enum Combiner {
    Sum(Vec<LeafTable>),
    Median(RankedMedians),
}

impl Combiner {
    /// For a whole model, whose leaves have these numbers.
    pub fn new(model: &Model, leaves: &[NumberedLeaves]) -> Self {
        if model.combination == Combination::WeightedMedian && !leaves.is_empty() {
            return Self::Median(RankedMedians::new(model, leaves));
        }
        let table = |(tree, leaves): (_, &NumberedLeaves)| {
            LeafTable::of_leaves(tree, leaves, model.base_scores.len())
        };
        Self::Sum(model.trees.iter().zip(leaves).map(table).collect())
    }
}

impl TreeScorer {
    /// One that adds the values of the trees' leaves, whatever the model's combination. It can
    /// only score tables whose columns have the types of `encoded`'s.
    pub fn new(model: &Model, trees: &[Tree], encoded: &Table) -> Self {
        let finder = LeafFinder::new(&model.schema, trees, KeyWidth::of(encoded.into()));
        let leaf_tables = trees.iter().map(|tree| LeafTable::new(tree, model.base_scores.len()));
        Self::with(model, trees, finder, Combiner::Sum(leaf_tables.collect()))
    }

    /// Adds to the scores of `rows`, which lie in `scores` one row after another.
    pub fn add_to(&self, encoded: &Table, rows: Range<usize>, scores: &mut [f64]) {
        self.write_scores(encoded.into(), rows, scores);
    }

    /// One for the whole model, with flattened trees.
    pub(super) fn flat(model: &Model, key_width: KeyWidth) -> Self {
        let leaves: Vec<_> = model.trees.iter().map(leaves_by_number).collect();
        let finder = LeafFinder::new(&model.schema, &model.trees, key_width);
        Self::with(model, &model.trees, finder, Combiner::new(model, &leaves))
    }

    /// One for the whole model, if slicing its trees is quicker.
    pub(super) fn sliced(model: &Model, key_width: KeyWidth) -> Option<Self> {
        let (finder, leaves) = LeafFinder::sliced(&model.schema, &model.trees, key_width)?;
        Some(Self::with(model, &model.trees, finder, Combiner::new(model, &leaves)))
    }

    fn with(model: &Model, trees: &[Tree], finder: LeafFinder, combiner: Combiner) -> Self {
        let row_nanoseconds = estimate_row_nanoseconds(trees, model.base_scores.len());
        Self { finder, combiner, base_scores: model.base_scores.clone(), row_nanoseconds }
    }

    /// Its parts, if it takes a median.
    pub(super) fn medians(&self) -> Option<(&LeafFinder, &RankedMedians)> {
        match &self.combiner {
            Combiner::Median(medians) => Some((&self.finder, medians)),
            Combiner::Sum(_) => None,
        }
    }

    /// Adds the trees' values to the scores of `rows`, or replaces those by the medians.
    fn write_scores(&self, encoded: Features, rows: Range<usize>, scores: &mut [f64]) {
        let score_count = self.base_scores.len();
        match &self.combiner {
            Combiner::Median(medians) => medians.fill(&self.finder, encoded, rows, scores),
            Combiner::Sum(leaf_tables) => {
                self.finder.for_each_tree(encoded, rows, |block, round, leaves| {
                    leaf_tables[round].add(
                        leaves,
                        &mut scores[block.start * score_count..block.end * score_count],
                    );
                })
            }
        }
    }

    /// Gives `finish` the scores of some rows at a time, to write `columns` results for each.
    pub(super) fn map_scores<T: Zeroable + Send>(
        &self,
        encoded: Features,
        work: Work,
        columns: usize,
        finish: &FinishScores<T>,
    ) -> Result<Array2<T>> {
        let rows = encoded.rows();
        let mut results = try_zeros("the predictions for all rows", (rows, columns))?;
        let out = results.as_slice_mut().unwrap_or_default();
        let work = work.for_work(rows * self.row_nanoseconds);
        let task_rows = self.rows_in_task(rows, work.threads.count());
        work.map(out.chunks_mut(task_rows * columns).enumerate(), |(task, out)| {
            let (first, rows) = (task * task_rows, out.len() / columns);
            let mut scores = self.base_scores.repeat(rows);
            self.write_scores(encoded, first..first + rows, &mut scores);
            finish(&scores, out);
        })?;
        Ok(results)
    }

    fn rows_in_task(&self, rows: usize, threads: usize) -> usize {
        let within_cache = MAX_ROWS_IN_TASK / self.base_scores.len().div_ceil(SCORES_IN_FULL_TASK);
        let within_time = MAX_NANOSECONDS_IN_TASK / self.row_nanoseconds;
        let evenly = rows / threads / MIN_TASKS_PER_THREAD;
        evenly
            .min(within_cache)
            .min(within_time)
            .max(1)
            .next_multiple_of(self.finder.block_rows().clamp(BLOCK, SLICED_BLOCK))
    }
}

/// Roughly what scoring a row takes. It only decides how the rows are shared out.
fn estimate_row_nanoseconds(trees: &[Tree], score_count: usize) -> usize {
    const NANOSECONDS_PER_ROW_OR_SCORE: usize = 4;
    const NODES_PER_NANOSECOND: usize = 100;
    /// Starting on a tree costs as much as this many nodes.
    const NODES_TO_START_TREE: usize = 6;
    /// In a larger tree, the time grows with the depth and no longer with the nodes.
    const MAX_NODES_COUNTED: usize = 400;
    let counted = |tree: &Tree| NODES_TO_START_TREE + tree.nodes.len().min(MAX_NODES_COUNTED);
    let nodes: usize = trees.iter().map(counted).sum();
    NANOSECONDS_PER_ROW_OR_SCORE * (1 + score_count) + nodes / NODES_PER_NANOSECOND
}

/// What a model works out on its first prediction, and keeps for the next.
///
/// Every method that changes the trees or the base scores empties it, and a clone starts empty.
/// It takes no part in comparing models.
#[derive(Default)]
pub(crate) struct PredictorCache {
    properties: OnceLock<ModelProperties>,
    /// By [`KeyWidth`].
    flat_scorers: [OnceLock<TreeScorer>; 2],
    sliced_scorers: [OnceLock<Option<TreeScorer>>; 2],
}

/// What would take a pass over all trees or all features.
pub(super) struct ModelProperties {
    pub has_trees: bool,
    pub has_only_numbers: bool,
    pub total_weight: f64,
    pub encoder: TableEncoder,
}

impl Model {
    pub(super) fn properties(&self) -> &ModelProperties {
        self.cache.properties.get_or_init(|| ModelProperties {
            has_trees: !self.has_custom_learner(),
            has_only_numbers: self.schema.kinds.iter().all(|kind| *kind == crate::Kind::Number),
            total_weight: self.total_weight(),
            encoder: TableEncoder::new(&self.schema),
        })
    }

    /// The quickest scorer for these rows.
    pub(super) fn scorer(&self, encoded: Features) -> &TreeScorer {
        let (cache, key_width) = (&self.cache, KeyWidth::of(encoded));
        let at = key_width as usize;
        let sliced = || TreeScorer::sliced(self, key_width);
        if encoded.rows() >= SLICED_BLOCK
            && let Some(scorer) = kept_or_built(&cache.sliced_scorers[at], sliced)
        {
            return scorer;
        }
        kept_or_built(&cache.flat_scorers[at], || TreeScorer::flat(self, key_width))
    }
}

/// Builds outside the lock, which a fork could otherwise leave held for good.
fn kept_or_built<T>(kept: &OnceLock<T>, build: impl FnOnce() -> T) -> &T {
    kept.get().unwrap_or_else(|| {
        let built = build();
        kept.get_or_init(|| built)
    })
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
