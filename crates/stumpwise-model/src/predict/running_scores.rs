//! The scores of a fixed set of rows, brought up to date one round at a time.
//!
//! Training follows its validation rows this way, while the model still grows. It is also how a
//! model with a custom learner predicts, since only the caller can run that learner.

use ndarray::Array2;

use super::median::RunningMedian;
use super::scorer::TreeScorer;
use crate::support::{check_memory, math};
use crate::{Combination, Error, LeafValue, Model, Result, Scores, Table, Tree};

/// Fewer rows are quicker to walk through a tree than any tree is to flatten.
const MIN_ROWS_TO_FLATTEN: usize = 48;
/// Flattening a node takes about as long as this many steps of a row down a tree.
const STEPS_TO_FLATTEN_NODE: usize = 2;

/// What a custom learner predicts for some rows.
#[derive(Clone, Debug)]
pub enum Predictions {
    /// For [`Combination::WeightedVote`]: each row's position in [`Schema::labels`](crate::Schema::labels).
    Classes(Vec<u32>),
    /// For [`Combination::MeanLogProbability`]: each row's probability of every class in the schema.
    Probabilities(Array2<f64>),
    /// For [`Combination::WeightedMedian`].
    Values(Vec<f64>),
}

impl Predictions {
    /// The leaf value that these predictions stand for in each of `rows` rows, in a round with this
    /// learning rate.
    pub fn leaf_values(&self, model: &Model, rate: f64, rows: usize) -> Result<Vec<LeafValue>> {
        let classes = model.class_shares.len();
        let leaf_values: Vec<_> = match (self, model.combination) {
            (Self::Classes(codes), Combination::WeightedVote)
                if codes.iter().all(|&code| (code as usize) < classes) =>
            {
                codes.iter().map(|&code| LeafValue::Class(code)).collect()
            }
            (Self::Probabilities(shares), Combination::MeanLogProbability)
                if shares.ncols() == classes && shares.iter().all(|share| share.is_finite()) =>
            {
                shares
                    .rows()
                    .into_iter()
                    .map(|row| model.log_share_value(&row.to_vec(), rate))
                    .collect()
            }
            (Self::Values(values), Combination::WeightedMedian)
                if values.iter().all(|value| value.is_finite()) =>
            {
                values.iter().map(|&value| LeafValue::Values(vec![value])).collect()
            }
            (_, combination) => {
                let needed = match combination {
                    Combination::WeightedVote => "classes of the model",
                    Combination::MeanLogProbability => "a probability for each class",
                    Combination::Sum | Combination::WeightedMedian => "numbers",
                };
                return Err(Error::Data(format!(
                    "the estimator's predictions are not finite, or not of the kind needed: {needed}"
                )));
            }
        };
        if leaf_values.len() != rows {
            return Err(Error::Data(format!(
                "the estimator made {} predictions for {rows} rows",
                leaf_values.len()
            )));
        }
        Ok(leaf_values)
    }
}

impl Model {
    /// Fails if there is too little memory to follow this many rows round by round: for their
    /// scores, and for a median each row's value of every tree, with that tree's vote.
    pub fn check_memory_for_rounds(&self, rows: usize) -> Result<()> {
        let per_row = match self.combination {
            Combination::WeightedMedian => 2 * self.trees.len(),
            _ => self.base_scores.len(),
        };
        check_memory::<f64>("the scores of all rows", &[rows, per_row])
    }

    /// Fails if there is too little memory for [`Model::probabilities`] or [`Model::decisions`] of
    /// this many rows.
    pub fn check_memory_for_predictions(&self, rows: usize) -> Result<()> {
        check_memory::<f64>("the predictions for all rows", &[rows, self.class_shares.len().max(1)])
    }

    /// The scores of `rows` rows before the first round.
    pub(super) fn scores_at_start(&self, rows: usize) -> Scores {
        let base = &self.base_scores;
        let values = Array2::from_shape_fn((rows, base.len()), |(_, score)| base[score]);
        Scores { values, total_weight: 0.0 }
    }

    /// The value of a leaf with these class shares under [`Combination::MeanLogProbability`]: their
    /// logarithms, centred and times the learning rate.
    pub fn log_share_value(&self, shares: &[f64], rate: f64) -> LeafValue {
        let present = |class: &usize| self.class_shares[*class] > 0.0;
        let log = |class: usize| math::ln(shares[class].max(f64::EPSILON));
        let logs: Vec<f64> = (0..shares.len()).filter(present).map(log).collect();
        let mean = logs.iter().sum::<f64>() / logs.len() as f64;
        self.leaf_value_of(logs.iter().map(|log| rate * (log - mean)))
    }

    /// The leaf value that gives each present class, in order, its score.
    pub fn leaf_value_of(&self, mut scores: impl Iterator<Item = f64>) -> LeafValue {
        let score = |share: &f64| if *share > 0.0 { scores.next().unwrap_or(0.0) } else { 0.0 };
        let by_class: Vec<f64> = self.class_shares.iter().map(score).collect();
        LeafValue::Values(if let [first, second] = by_class[..] {
            vec![second - first]
        } else {
            by_class
        })
    }
}

/// The scores of the rounds so far on a fixed set of rows.
#[derive(Clone, Debug)]
pub struct RunningScores {
    scores: Scores,
    /// One for each row if the model takes a median, and otherwise none.
    medians: Vec<RunningMedian>,
}

impl RunningScores {
    /// The scores of `rows` rows before the first round.
    pub fn new(model: &Model, rows: usize) -> Self {
        let medians = if model.combination == Combination::WeightedMedian { rows } else { 0 };
        let medians = vec![RunningMedian::default(); medians];
        Self { scores: model.scores_at_start(rows), medians }
    }

    /// The scores so far.
    pub fn scores(&self) -> &Scores {
        &self.scores
    }

    /// Adds a round of a model with a custom learner, given what that learner predicts.
    pub fn add_predictions(
        &mut self,
        model: &Model,
        tree: &Tree,
        predictions: &Predictions,
    ) -> Result<()> {
        let leaf_values = predictions.leaf_values(model, tree.rate, self.scores.values.nrows())?;
        self.add_leaf_values(model, tree, leaf_values.iter());
        Ok(())
    }

    /// Adds a tree's values on an [encoded](crate::Schema::encode) table.
    pub fn add_tree(&mut self, model: &Model, tree: &Tree, encoded: &Table) {
        let (rows, nodes) = (encoded.rows, tree.nodes.len());
        let steps_of_walking = rows * nodes.max(1).ilog2() as usize;
        if rows < MIN_ROWS_TO_FLATTEN || steps_of_walking < STEPS_TO_FLATTEN_NODE * nodes {
            return self.walk_tree(model, tree, encoded);
        }
        self.scores.total_weight += model.round_weight(tree);
        let scores = self.scores.values.as_slice_mut().unwrap_or_default();
        let scorer = TreeScorer::new(model, std::slice::from_ref(tree), encoded);
        let add = |scores: &mut [f64]| scorer.add_to(encoded, 0..rows, scores);
        RunningMedian::add_round(&mut self.medians, tree.vote, scores, add);
    }

    /// The reference implementation of [`RunningScores::add_tree`].
    pub(super) fn walk_tree(&mut self, model: &Model, tree: &Tree, encoded: &Table) {
        let leaf_value = |row| &tree.leaf(|feature| encoded.columns[feature].get(row)).value;
        self.add_leaf_values(model, tree, (0..encoded.rows).map(leaf_value));
    }

    /// Adds a round, given the value of each row's leaf.
    pub fn add_leaf_values<'a>(
        &mut self,
        model: &Model,
        tree: &Tree,
        leaf_values: impl Iterator<Item = &'a LeafValue>,
    ) {
        self.scores.total_weight += model.round_weight(tree);
        let width = self.scores.values.ncols();
        let rows = self.scores.values.as_slice_mut().unwrap_or_default().chunks_exact_mut(width);
        for (row, (scores, leaf_value)) in rows.zip(leaf_values).enumerate() {
            match (self.medians.get_mut(row), leaf_value) {
                (Some(median), LeafValue::Values(value)) => {
                    scores[0] = median.add(value[0], tree.vote)
                }
                _ => leaf_value.add_to(tree.vote, scores),
            }
        }
    }
}
