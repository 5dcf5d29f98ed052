//! A finished model's scores on one table after each round, for scikit-learn's `staged_predict`.

use ndarray::Array2;

use super::blocks::{BLOCK, KeyWidth, LeafFinder, LeafTable};
use super::link::large_zeros;
use super::median::RunningMedian;
use super::pack::pack_columns;
use super::scorer::TreeScorer;
use crate::{Combination, Model, Result, Scores, Table, Threads, Tree, Work};

/// The rows that a thread takes at a time: enough to outweigh the cost of handing them over.
/// `benchmarks/calls.py staged` times this and the two below.
const ROWS_IN_TASK: usize = 8 * BLOCK;
/// Medians are found for this many rounds at once, while a row's heaps are in the cache.
const ROUNDS_AHEAD: usize = 32;
/// About what one row's median takes for those rounds. A row's sum takes about one nanosecond.
const NANOSECONDS_PER_MEDIAN: usize = 1_000;

/// A model's scores on one table, round after round.
#[derive(Clone, Debug)]
pub struct Staged<'a> {
    encoded: Table<'a>,
    threads: Threads,
    scores: Scores,
    rounds: usize,
    /// One for each row if the model takes a median, and otherwise none.
    medians: Vec<RunningMedian>,
    /// For each task, then each of the rounds ahead, the medians of its rows.
    ahead: Vec<Vec<f64>>,
}

impl Model {
    /// Starts scoring a table round by round. Its last scores are exactly [`Model::scores`].
    pub fn staged<'a>(&self, table: Table<'a>, threads: Threads) -> Result<Staged<'a>> {
        let mut encoded = self.encode(table)?;
        self.check_memory_for_rounds(encoded.rows)?;
        let medians =
            if self.combination == Combination::WeightedMedian { encoded.rows } else { 0 };
        let threads =
            Work::from(threads).for_work(encoded.rows + NANOSECONDS_PER_MEDIAN * medians).threads;
        if medians == 0 {
            pack_columns(&self.trees, &mut encoded, threads);
        }
        Ok(Staged {
            threads,
            scores: self.scores_at_start(encoded.rows),
            rounds: 0,
            medians: vec![RunningMedian::default(); medians],
            ahead: vec![Vec::new(); medians.div_ceil(ROWS_IN_TASK)],
            encoded,
        })
    }
}

impl Staged<'_> {
    /// Adds the next round of the model that made this, or gives `None` after the last.
    pub fn advance(&mut self, model: &Model) -> Option<&Scores> {
        let round = model.rounds().nth(self.rounds)?;
        round.iter().for_each(|tree| self.scores.total_weight += model.round_weight(tree));
        if self.medians.is_empty() {
            self.add(model, round);
        } else {
            let (trees, step) = (&model.trees[self.rounds..], self.rounds % ROUNDS_AHEAD);
            if step == 0 {
                self.look_ahead(model, &trees[..trees.len().min(ROUNDS_AHEAD)]);
            }
            let scores = self.scores.values.as_slice_mut().unwrap_or_default();
            for (scores, ahead) in scores.chunks_mut(ROWS_IN_TASK).zip(&self.ahead) {
                scores.copy_from_slice(&ahead[step * scores.len()..][..scores.len()]);
            }
        }
        self.rounds += 1;
        Some(&self.scores)
    }

    /// [`Model::probabilities`] of the scores so far.
    pub fn probabilities(&self, model: &Model) -> Array2<f64> {
        let (scores, classes) = (self.scores.flat(), model.class_shares.len());
        let factor = model.softmax_factor(self.scores.total_weight);
        let mut out = large_zeros(self.encoded.rows, classes);
        let tasks =
            out.as_slice_mut().unwrap_or_default().chunks_mut(ROWS_IN_TASK * classes.max(1));
        let tasks = tasks.zip(scores.chunks(ROWS_IN_TASK * model.base_scores.len()));
        self.threads.map(tasks, |(out, scores)| model.write_softmax(scores, factor, out));
        out
    }

    fn add(&mut self, model: &Model, trees: &[Tree]) {
        let (encoded, width) = (&self.encoded, model.base_scores.len());
        let scorer = TreeScorer::new(model, trees, encoded);
        let scores = self.scores.values.as_slice_mut().unwrap_or_default();
        self.threads.map(scores.chunks_mut(ROWS_IN_TASK * width).enumerate(), |(task, scores)| {
            let first = task * ROWS_IN_TASK;
            scorer.add_to(encoded, first..first + scores.len() / width, scores);
        });
    }

    /// Fills `ahead` with the medians after each of these trees.
    fn look_ahead(&mut self, model: &Model, trees: &[Tree]) {
        let encoded = (&self.encoded).into();
        let finder = LeafFinder::new(&model.schema, trees, KeyWidth::of(encoded));
        let leaf_tables: Vec<_> = trees.iter().map(|tree| LeafTable::new(tree, 1)).collect();
        let tasks = self.medians.chunks_mut(ROWS_IN_TASK).zip(&mut self.ahead).enumerate();
        self.threads.map(tasks, |(task, (medians, ahead))| {
            let (first, rows) = (task * ROWS_IN_TASK, medians.len());
            ahead.clear();
            ahead.resize(trees.len() * rows, 0.0);
            finder.for_each_tree(encoded, first..first + rows, |block, round, leaves| {
                leaf_tables[round].add(leaves, &mut ahead[round * rows..][block]);
            });
            for (row, median) in medians.iter_mut().enumerate() {
                for (value, tree) in ahead[row..].iter_mut().step_by(rows).zip(trees) {
                    *value = median.add(*value, tree.vote);
                }
            }
        });
    }
}
