//! Sends rows through the trees.

use std::ops::Range;

use ndarray::Array2;

use super::blocks::{BLOCK, Medians, Payout, Router};
use super::{Model, Scores, Tree, Votes, blank};
use crate::{Algorithm, Column, Error, Label, Result, Table, Task, Threads};

/// The most rows that a thread takes at a time.
const ROWS_IN_TASK: usize = 32 * BLOCK;

/// A model's scores on one table, round after round.
#[derive(Clone, Debug)]
pub struct Staged<'a> {
    encoded: Table<'a>,
    votes: Votes,
    rounds: usize,
}

impl Staged<'_> {
    /// Adds the next round of the model that made this, or gives `None` after the last.
    pub fn advance(&mut self, model: &Model) -> Option<&Scores> {
        let tree = model.trees.get(self.rounds)?;
        pack_columns(tree, &mut self.encoded);
        self.votes.add_tree(model, tree, &self.encoded);
        self.rounds += 1;
        Some(self.votes.scores())
    }
}

/// Copies the strided columns that a tree reads. Otherwise each round would draw all of a
/// row-major table through the cache.
pub(crate) fn pack_columns(tree: &Tree, encoded: &mut Table) {
    for split in tree.splits() {
        let column = &mut encoded.columns[split.test.feature as usize];
        match column {
            Column::F32(values) if !values.is_standard_layout() => *column = values.to_vec().into(),
            Column::F64(values) if !values.is_standard_layout() => *column = values.to_vec().into(),
            _ => {}
        }
    }
}

/// Trees that are ready to score the rows of one table.
pub(crate) struct Scorer<'a, 't> {
    router: Router<'a, 't>,
    tally: Tally,
    width: usize,
}

enum Tally {
    Sum(Vec<Payout>),
    Median(Medians),
}

impl<'a, 't> Scorer<'a, 't> {
    /// One that adds what the trees' leaves say, whatever the algorithm.
    pub fn summing(model: &Model, trees: &[Tree], encoded: &'a Table<'t>) -> Self {
        let width = model.base_scores.len();
        let tally = Tally::Sum(trees.iter().map(|tree| Payout::new(tree, width)).collect());
        Self { router: Router::new(&model.schema, trees, encoded), tally, width }
    }

    fn whole(model: &Model, encoded: &'a Table<'t>) -> Self {
        if model.algorithm() != Algorithm::R2 {
            return Self::summing(model, &model.trees, encoded);
        }
        let tally = Tally::Median(Medians::new(model));
        Self { router: Router::new(&model.schema, &model.trees, encoded), tally, width: 1 }
    }

    /// Brings the trees' votes into the scores of `rows`.
    pub fn vote(&self, rows: Range<usize>, scores: &mut [f64]) {
        match &self.tally {
            Tally::Median(medians) => medians.fill(&self.router, rows, scores),
            Tally::Sum(payouts) => self.router.route(rows, |block, round, leaves| {
                let scores = &mut scores[block.start * self.width..block.end * self.width];
                payouts[round].add(leaves, scores);
            }),
        }
    }
}

/// Whether so few rows are quicker to walk through the trees than the trees are to flatten.
pub(super) fn is_worth_flattening(trees: &[Tree], rows: usize) -> bool {
    let nodes = || trees.iter().map(|tree| tree.nodes.len()).sum::<usize>() / trees.len().max(1);
    rows >= 24 && rows * nodes().max(1).ilog2() as usize >= nodes()
}

impl Model {
    /// Each row's label.
    pub fn predict(&self, table: &Table) -> Result<Vec<&Label>> {
        let classes = self.predict_classes(table, Threads::default())?;
        Ok(classes.into_iter().map(|class| &self.schema.labels()[class as usize]).collect())
    }

    /// Each row's probability of each of [`Schema::labels`](crate::Schema::labels).
    pub fn predict_proba(&self, table: &Table) -> Result<Array2<f64>> {
        self.predict_probabilities(table, Threads::default())
    }

    /// A regressor's prediction for each row.
    pub fn predict_values(&self, table: &Table) -> Result<Vec<f64>> {
        self.require(Task::Regression)?;
        Ok(self.scores(table, Threads::default())?.values.into_raw_vec_and_offset().0)
    }

    /// [`Model::classes`] of the [`Model::scores`], in one pass and with no room for the scores.
    pub fn predict_classes(&self, table: &Table, threads: Threads) -> Result<Vec<u32>> {
        self.require(Task::Classification)?;
        let finish = |scores: &[f64], out: &mut [u32]| self.write_classes(scores, out);
        let classes = self.map_scores(&self.encode(table.view())?, threads, 1, finish);
        Ok(classes.into_raw_vec_and_offset().0)
    }

    /// [`Model::probabilities`] of the [`Model::scores`], likewise in one pass.
    pub fn predict_probabilities(&self, table: &Table, threads: Threads) -> Result<Array2<f64>> {
        self.require(Task::Classification)?;
        let factor = self.softmax_factor(self.total_weight());
        let finish = |scores: &[f64], out: &mut [f64]| self.write_softmax(scores, factor, out);
        Ok(self.map_scores(&self.encode(table.view())?, threads, self.class_shares.len(), finish))
    }

    /// The vote of all rounds on each row.
    pub fn scores(&self, table: &Table, threads: Threads) -> Result<Scores> {
        Ok(self.scores_of_encoded(&self.encode(table.view())?, threads))
    }

    /// Starts a round-by-round vote on a table. Its last scores are exactly [`Model::scores`].
    pub fn staged<'a>(&self, table: Table<'a>) -> Result<Staged<'a>> {
        let encoded = self.encode(table)?;
        Ok(Staged { votes: Votes::new(self, encoded.rows), encoded, rounds: 0 })
    }

    /// [`Model::scores`] of a table that is already [encoded](crate::Schema::encode).
    pub(crate) fn scores_of_encoded(&self, encoded: &Table, threads: Threads) -> Scores {
        let keep = |scores: &[f64], out: &mut [f64]| out.copy_from_slice(scores);
        let values = self.map_scores(encoded, threads, self.base_scores.len(), keep);
        Scores { values, total_weight: self.total_weight() }
    }

    /// Gives `finish` the scores of some rows at a time, to write `columns` results for each.
    fn map_scores<T: Copy + Default + Send>(
        &self,
        encoded: &Table,
        threads: Threads,
        columns: usize,
        finish: impl Fn(&[f64], &mut [T]) + Sync,
    ) -> Array2<T> {
        let mut results = blank((encoded.rows, columns));
        let out = results.as_slice_mut().unwrap_or_default();
        if self.trees.is_empty() || !is_worth_flattening(&self.trees, encoded.rows) {
            let mut votes = Votes::new(self, encoded.rows);
            self.trees.iter().for_each(|tree| votes.walk_tree(self, tree, encoded));
            finish(&votes.scores().flat(), out);
            return results;
        }
        let scorer = Scorer::whole(self, encoded);
        let threads = threads.for_work(encoded.rows * (self.trees.len() + 16) / 16);
        let most = ROWS_IN_TASK / scorer.width.div_ceil(16);
        let task_rows =
            (encoded.rows / threads.count() / 2).min(most).max(1).next_multiple_of(BLOCK);
        threads.map(out.chunks_mut(task_rows * columns).enumerate(), |(task, out)| {
            let (first, rows) = (task * task_rows, out.len() / columns);
            let mut scores = self.base_scores.repeat(rows);
            scorer.vote(first..first + rows, &mut scores);
            finish(&scores, out);
        });
        results
    }

    /// The sum of [`Model::round_weight`] over all rounds.
    pub fn total_weight(&self) -> f64 {
        self.trees.iter().fold(0.0, |total, tree| total + self.round_weight(tree))
    }

    /// Encodes a table for the model's own trees.
    pub(crate) fn encode<'a>(&self, table: Table<'a>) -> Result<Table<'a>> {
        self.require_trees()?;
        self.schema.encode(table)
    }

    pub(crate) fn require_trees(&self) -> Result<()> {
        if self.has_outside_learner() {
            let reason = "this needs the built-in trees, but the model boosted another estimator";
            return Err(Error::Unsupported(reason.into()));
        }
        Ok(())
    }

    pub(crate) fn require(&self, task: Task) -> Result<()> {
        if self.task() != task {
            let own = self.task();
            return Err(Error::Unsupported(format!("this model is for {own}, not {task}")));
        }
        Ok(())
    }
}
