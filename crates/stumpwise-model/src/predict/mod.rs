//! A model's predictions.
//!
//! A table is first [encoded](crate::Schema::encode). The [`scorer`] then shares its rows among the
//! threads, [`blocks`] finds each row's leaves and adds their values, and [`link`] turns the scores
//! into classes or probabilities while they are still in the cache.
//!
//! [`staged`], [`running_scores`] and [`rounds`] give the scores after every round.
//!
//! # Invariant
//!
//! Every way of predicting gives the same bits as walking each tree with [`Tree::leaf`](crate::Tree)
//! and adding the values in the order of the rounds, on any processor and any number of threads.

pub(crate) mod blocks;
mod link;
pub(crate) mod median;
pub(crate) mod pack;
pub(crate) mod rounds;
mod running_scores;
pub(crate) mod scorer;
mod staged;

use bytemuck::Zeroable;
use ndarray::Array2;

use crate::{Error, Features, Label, Model, Result, Table, Task, Threads, Work};
use blocks::{BLOCK, KeyWidth};
pub use link::Scores;
pub(crate) use link::try_zeros;
pub use running_scores::{Predictions, RunningScores};
use scorer::{FinishScores, TreeScorer};
pub use staged::Staged;

fn copy_scores(scores: &[f64], out: &mut [f64]) {
    out.copy_from_slice(scores);
}

impl Model {
    /// Each row's label.
    pub fn predict<'a>(&self, rows: impl Into<Features<'a>>) -> Result<Vec<&Label>> {
        let classes = self.predict_classes(rows, Threads::default())?;
        Ok(classes.into_iter().map(|class| &self.schema.labels()[class as usize]).collect())
    }

    /// Each row's probability of each of [`Schema::labels`](crate::Schema::labels).
    pub fn predict_proba<'a>(&self, rows: impl Into<Features<'a>>) -> Result<Array2<f64>> {
        self.predict_probabilities(rows, Threads::default())
    }

    /// A regressor's prediction for each row.
    pub fn predict_values<'a>(&self, rows: impl Into<Features<'a>>) -> Result<Vec<f64>> {
        self.predict_values_with(rows, Threads::default())
    }

    /// [`Model::values`] of the [`Model::scores`], in one pass.
    pub fn predict_values_with<'a>(
        &self,
        rows: impl Into<Features<'a>>,
        work: impl Into<Work<'a>>,
    ) -> Result<Vec<f64>> {
        self.require(Task::Regression)?;
        let finish = |scores: &[f64], out: &mut [f64]| {
            out.iter_mut().zip(scores).for_each(|(out, &score)| *out = self.value_of(score));
        };
        Ok(self.map_scores(rows.into(), work.into(), 1, &finish)?.into_raw_vec_and_offset().0)
    }

    /// [`Model::classes`] of the [`Model::scores`], in one pass that never stores all scores.
    pub fn predict_classes<'a>(
        &self,
        rows: impl Into<Features<'a>>,
        work: impl Into<Work<'a>>,
    ) -> Result<Vec<u32>> {
        self.require(Task::Classification)?;
        let factor = self.softmax_factor(self.properties().total_weight);
        let finish = |scores: &[f64], out: &mut [u32]| self.write_classes(scores, factor, out);
        Ok(self.map_scores(rows.into(), work.into(), 1, &finish)?.into_raw_vec_and_offset().0)
    }

    /// [`Model::probabilities`] of the [`Model::scores`], likewise in one pass.
    pub fn predict_probabilities<'a>(
        &self,
        rows: impl Into<Features<'a>>,
        work: impl Into<Work<'a>>,
    ) -> Result<Array2<f64>> {
        self.require(Task::Classification)?;
        let factor = self.softmax_factor(self.properties().total_weight);
        let finish = |scores: &[f64], out: &mut [f64]| self.write_softmax(scores, factor, out);
        self.map_scores(rows.into(), work.into(), self.class_shares.len(), &finish)
    }

    /// Each row's scores after all rounds.
    pub fn scores<'a>(
        &self,
        rows: impl Into<Features<'a>>,
        work: impl Into<Work<'a>>,
    ) -> Result<Scores> {
        let values =
            self.map_scores(rows.into(), work.into(), self.base_scores.len(), &copy_scores)?;
        Ok(Scores { values, total_weight: self.properties().total_weight })
    }

    /// For each row and tree, the position in [`Tree::nodes`](crate::Tree::nodes) of the row's leaf.
    pub fn leaf_positions<'a>(
        &self,
        table: &Table,
        work: impl Into<Work<'a>>,
    ) -> Result<Array2<u32>> {
        let (encoded, trees) = (self.encode(table.view())?, self.trees.len().max(1));
        let mut positions = try_zeros("the leaves of all rows", (encoded.rows, self.trees.len()))?;
        let blocks = positions.as_slice_mut().unwrap_or_default().chunks_mut(BLOCK * trees);
        work.into().for_work(encoded.rows * trees).map(blocks.enumerate(), |(block, out)| {
            for (out, row) in out.chunks_mut(trees).zip(block * BLOCK..) {
                let value_of = |feature: usize| encoded.columns[feature].get(row);
                for (out, tree) in out.iter_mut().zip(&self.trees) {
                    *out = tree.leaf_with_position(value_of).0 as u32;
                }
            }
        })?;
        Ok(positions)
    }

    /// Whether all its features are numbers, so that it takes [`SparseRows`](crate::SparseRows).
    pub fn has_only_numbers(&self) -> bool {
        self.properties().has_only_numbers
    }

    /// [`Model::scores`] of an [encoded](crate::Schema::encode) table, for a model that may still
    /// change. The flattened trees are not kept for the next call.
    pub fn scores_of_encoded(&self, encoded: &Table, threads: Threads) -> Result<Scores> {
        let scorer = TreeScorer::flat(self, KeyWidth::of(encoded.into()));
        let values = scorer.map_scores(
            encoded.into(),
            threads.into(),
            self.base_scores.len(),
            &copy_scores,
        )?;
        Ok(Scores { values, total_weight: self.total_weight() })
    }

    /// As [`Model::scores_of_encoded`], for a finished model, which keeps them.
    pub fn final_scores(&self, encoded: &Table, work: Work) -> Result<Scores> {
        let scorer = self.scorer(encoded.into());
        let values =
            scorer.map_scores(encoded.into(), work, self.base_scores.len(), &copy_scores)?;
        Ok(Scores { values, total_weight: self.properties().total_weight })
    }

    fn map_scores<T: Zeroable + Send>(
        &self,
        rows: Features,
        work: Work,
        columns: usize,
        finish: &FinishScores<T>,
    ) -> Result<Array2<T>> {
        if !self.properties().has_trees {
            self.require_trees()?;
        }
        let table;
        let encoded = match rows {
            Features::Table(given) if self.schema.is_encoded(given) => rows,
            Features::Table(given) => {
                table = self.properties().encoder.encode(&self.schema, given.view())?;
                Features::Table(&table)
            }
            Features::SparseRows(matrix) if self.has_only_numbers() => {
                self.schema.check_width(matrix.columns())?;
                if self.schema.reading.missing.is_empty() {
                    rows
                } else {
                    table = self.schema.encode(matrix.to_table())?;
                    Features::Table(&table)
                }
            }
            Features::SparseRows(_) => {
                let reason = "sparse rows hold only numbers, but the model has other features";
                return Err(Error::Unsupported(reason.into()));
            }
        };
        self.scorer(encoded).map_scores(encoded, work, columns, finish)
    }

    /// The sum of [`Model::round_weight`] over all rounds.
    pub fn total_weight(&self) -> f64 {
        self.trees.iter().fold(0.0, |total, tree| total + self.round_weight(tree))
    }

    /// Encodes a table for the model's own trees.
    pub fn encode<'a>(&self, table: Table<'a>) -> Result<Table<'a>> {
        self.require_trees()?;
        self.schema.encode(table)
    }

    /// What the user should hear before trusting the predictions for a table: each column in which
    /// the model knows no category.
    pub fn table_warnings(&self, table: &Table) -> Vec<String> {
        self.properties().encoder.warnings(&self.schema, table)
    }
}
