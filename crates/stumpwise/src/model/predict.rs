//! Sends rows through the trees.

use ndarray::Array2;

use super::{Model, Scores, Votes};
use crate::{Error, Label, Result, Table, Task, Threads};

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
        self.votes.add_tree(model, model.trees.get(self.rounds)?, &self.encoded);
        self.rounds += 1;
        Some(self.votes.scores())
    }
}

impl Model {
    /// Each row's label.
    pub fn predict(&self, table: &Table) -> Result<Vec<&Label>> {
        let classes = self.classes(&self.scores_for(Task::Classification, table)?);
        Ok(classes.into_iter().map(|class| &self.schema.labels()[class as usize]).collect())
    }

    /// Each row's probability of each of [`Schema::labels`](crate::Schema::labels).
    pub fn predict_proba(&self, table: &Table) -> Result<Array2<f64>> {
        Ok(self.probabilities(&self.scores_for(Task::Classification, table)?))
    }

    /// A regressor's prediction for each row.
    pub fn predict_values(&self, table: &Table) -> Result<Vec<f64>> {
        Ok(self.scores_for(Task::Regression, table)?.values.into_iter().collect())
    }

    /// The vote of all rounds on each row.
    pub fn scores(&self, table: &Table, threads: Threads) -> Result<Scores> {
        Ok(self.scores_of_encoded(&self.staged(table.view())?.encoded, threads))
    }

    /// Starts a round-by-round vote on a table.
    pub fn staged<'a>(&self, table: Table<'a>) -> Result<Staged<'a>> {
        if self.has_outside_learner() {
            return Err(Error::Unsupported(
                "this model predicts through the estimator that it boosted".into(),
            ));
        }
        let votes = Votes::new(self, table.rows());
        Ok(Staged { encoded: self.schema.encode(table)?, votes, rounds: 0 })
    }

    /// [`Model::scores`] of a table that is already [encoded](crate::Schema::encode).
    pub(crate) fn scores_of_encoded(&self, encoded: &Table, _threads: Threads) -> Scores {
        let mut votes = Votes::new(self, encoded.rows);
        self.trees.iter().for_each(|tree| votes.add_tree(self, tree, encoded));
        votes.scores().clone()
    }

    fn scores_for(&self, task: Task, table: &Table) -> Result<Scores> {
        if self.task() != task {
            return Err(Error::Unsupported(format!(
                "this model is for {}, not {task}",
                self.task()
            )));
        }
        self.scores(table, Threads::default())
    }
}
