//! The running vote on a set of rows, one round at a time.

use ndarray::Array2;

use super::median::RunningMedian;
use super::scorer::TreeScorer;
use crate::support::math;
use crate::{Combination, Error, LeafValue, Model, Result, Scores, Table, Tree};

/// What a custom learner predicts for some rows.
#[derive(Clone, Debug)]
pub enum Predictions {
    /// For SAMME: each row's position in [`Schema::labels`](crate::Schema::labels).
    Classes(Vec<u32>),
    /// For SAMME.R: each row's probability of every class in the schema.
    Probabilities(Array2<f64>),
    /// For R2.
    Values(Vec<f64>),
}

impl Predictions {
    /// What each of `rows` rows gets from these predictions in a round with this learning rate.
    pub fn leaf_values(&self, model: &Model, rate: f64, rows: usize) -> Result<Vec<LeafValue>> {
        let classes = model.class_shares.len();
        let outputs: Vec<_> = match (self, model.combination) {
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
        if outputs.len() != rows {
            return Err(Error::Data(format!(
                "the estimator made {} predictions for {rows} rows",
                outputs.len()
            )));
        }
        Ok(outputs)
    }
}

impl Model {
    /// The scores of `rows` rows before the first round.
    pub(super) fn scores_at_start(&self, rows: usize) -> Scores {
        let base = &self.base_scores;
        let values = Array2::from_shape_fn((rows, base.len()), |(_, output)| base[output]);
        Scores { values, total_weight: 0.0 }
    }

    /// SAMME.R's vote for these class shares: their logarithms, centred.
    pub fn log_share_value(&self, shares: &[f64], rate: f64) -> LeafValue {
        let present = |class: &usize| self.class_shares[*class] > 0.0;
        let log = |class: usize| math::ln(shares[class].max(f64::EPSILON));
        let logs: Vec<f64> = (0..shares.len()).filter(present).map(log).collect();
        let mean = logs.iter().sum::<f64>() / logs.len() as f64;
        self.leaf_value_of(logs.iter().map(|log| rate * (log - mean)))
    }

    /// The output that gives each present class, in order, its score.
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

/// The vote of the rounds so far on a fixed set of rows.
#[derive(Clone, Debug)]
pub struct RunningScores {
    scores: Scores,
    /// One for each row with R2, and otherwise none.
    medians: Vec<RunningMedian>,
}

impl RunningScores {
    /// The vote on `rows` rows before the first round.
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
        let outputs = predictions.leaf_values(model, tree.rate, self.scores.values.nrows())?;
        self.add_leaf_values(model, tree, outputs.iter());
        Ok(())
    }

    /// Adds a tree's vote on an [encoded](crate::Schema::encode) table.
    pub fn add_tree(&mut self, model: &Model, tree: &Tree, encoded: &Table) {
        // So few rows are quicker to walk through the tree than the tree is to flatten.
        let (rows, nodes) = (encoded.rows, tree.nodes.len());
        if rows < 48 || rows * (nodes.max(1).ilog2() as usize) < 2 * nodes {
            return self.walk_tree(model, tree, encoded);
        }
        self.scores.total_weight += model.round_weight(tree);
        let scores = self.scores.values.as_slice_mut().unwrap_or_default();
        let scorer = TreeScorer::new(model, std::slice::from_ref(tree), encoded);
        let add = |scores: &mut [f64]| scorer.add_to(encoded, 0..rows, scores);
        RunningMedian::add_round(&mut self.medians, tree.vote, scores, add);
    }

    /// The plain twin of [`RunningScores::add_tree`].
    pub(super) fn walk_tree(&mut self, model: &Model, tree: &Tree, encoded: &Table) {
        let output = |row| &tree.leaf(|feature| encoded.columns[feature].get(row)).value;
        self.add_leaf_values(model, tree, (0..encoded.rows).map(output));
    }

    /// Adds a round, given the value of each row's leaf.
    pub fn add_leaf_values<'a>(
        &mut self,
        model: &Model,
        tree: &Tree,
        outputs: impl Iterator<Item = &'a LeafValue>,
    ) {
        self.scores.total_weight += model.round_weight(tree);
        let width = self.scores.values.ncols();
        let rows = self.scores.values.as_slice_mut().unwrap_or_default().chunks_exact_mut(width);
        for (row, (scores, output)) in rows.zip(outputs).enumerate() {
            match (self.medians.get_mut(row), output) {
                (Some(median), LeafValue::Values(value)) => {
                    scores[0] = median.add(value[0], tree.vote)
                }
                _ => output.add_to(tree.vote, scores),
            }
        }
    }
}
