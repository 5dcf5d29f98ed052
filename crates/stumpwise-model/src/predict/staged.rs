//! A finished model's scores on one table after each round, for scikit-learn's `staged_predict`.

use ndarray::Array2;

use super::blocks::{BLOCK, KeyWidth};
use super::link::large_zeros;
use super::pack::pack_columns;
use super::scorer::TreeScorer;
use crate::support::check_memory;
use crate::{Combination, Model, Result, Scores, Table, Threads, Tree, Work};

/// The rows that a thread takes at a time: enough to outweigh the cost of handing them over.
/// `benchmarks/calls.py staged` times it.
const ROWS_IN_TASK: usize = 8 * BLOCK;
/// About what one row's median takes for a round. A row's sum takes about one nanosecond.
const NANOSECONDS_PER_MEDIAN: usize = 5;

/// A model's scores on one table, round after round.
#[derive(Clone, Debug)]
pub struct Staged<'a> {
    encoded: Table<'a>,
    threads: Threads,
    scores: Scores,
    rounds: usize,
    /// If the model takes a median: for each task, then each round, the ranks of its rows' medians.
    medians: Vec<Vec<u32>>,
}

impl Model {
    /// Starts scoring a table round by round. Its last scores are exactly [`Model::scores`].
    pub fn staged<'a>(&self, table: Table<'a>, threads: Threads) -> Result<Staged<'a>> {
        let mut encoded = self.encode(table)?;
        let is_median = self.combination == Combination::WeightedMedian;
        let medians = if is_median { self.trees.len() } else { 0 };
        let words_per_row = medians + 2 * self.base_scores.len();
        check_memory::<u32>("the scores of all rows", &[encoded.rows, words_per_row])?;
        let nanoseconds = encoded.rows.saturating_mul(1 + NANOSECONDS_PER_MEDIAN * medians);
        let threads = Work::from(threads).for_work(nanoseconds).threads;
        if !is_median {
            pack_columns(&self.trees, &mut encoded, threads);
        }
        let scores = self.scores_at_start(encoded.rows);
        Ok(Staged { encoded, threads, scores, rounds: 0, medians: Vec::new() })
    }

    /// For each of these numbers of rounds, the weighted median that so many give each row of an
    /// [encoded](crate::Schema::encode) table. It is `None` unless the model takes a median.
    pub fn medians_after(
        &self,
        encoded: &Table,
        round_counts: &[usize],
        threads: Threads,
    ) -> Option<Vec<Vec<f64>>> {
        let (rows, features) = (encoded.rows, encoded.into());
        let scorer = TreeScorer::flat(self, KeyWidth::of(features));
        let (finder, medians) = scorer.medians()?;
        let threads = threads.for_work(rows * NANOSECONDS_PER_MEDIAN * self.trees.len());
        // A task holds its rows' medians after every round, so it takes only one block.
        let by_task = threads.map((0..rows).step_by(BLOCK), |first| {
            let own = first..rows.min(first + BLOCK);
            let ranks = medians.stages(finder, features, own.clone());
            let after = |&count: &usize| ranks[(count - 1) * own.len()..][..own.len()].to_vec();
            round_counts.iter().map(after).collect::<Vec<_>>()
        });
        let values_at = |at: usize| {
            let mut values = vec![0.0; rows];
            for (values, ranks) in values.chunks_mut(BLOCK).zip(&by_task) {
                medians.write_values(&ranks[at], values);
            }
            values
        };
        Some((0..round_counts.len()).map(values_at).collect())
    }
}

impl Staged<'_> {
    /// Adds the next round of the model that made this, or gives `None` after the last.
    ///
    /// The medians of all rounds are found together, so for those the first call takes most of the time.
    pub fn advance(&mut self, model: &Model) -> Option<&Scores> {
        let round = model.rounds().nth(self.rounds)?;
        round.iter().for_each(|tree| self.scores.total_weight += model.round_weight(tree));
        if model.combination == Combination::WeightedMedian {
            self.take_medians(model);
        } else {
            self.add(model, round);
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

    fn take_medians(&mut self, model: &Model) {
        let (encoded, rows) = ((&self.encoded).into(), self.encoded.rows);
        let Some((finder, medians)) = model.scorer(encoded).medians() else { return };
        if self.rounds == 0 {
            self.medians = self.threads.map((0..rows).step_by(ROWS_IN_TASK), |first| {
                medians.stages(finder, encoded, first..rows.min(first + ROWS_IN_TASK))
            });
        }
        let scores = self.scores.values.as_slice_mut().unwrap_or_default();
        for (scores, ranks) in scores.chunks_mut(ROWS_IN_TASK).zip(&self.medians) {
            medians.write_values(&ranks[self.rounds * scores.len()..][..scores.len()], scores);
        }
    }
}
