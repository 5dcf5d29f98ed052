//! Rows on the host whose scores are followed round by round: validation rows, or a sample of the
//! training rows.

use stumpwise_model::support::{class_weights, positive_class};
use stumpwise_model::{Dataset, LeafValue, Model, Result, RunningScores, Scores, Tree};

use super::FitContext;
use crate::backend::Client;
use crate::loss::mean_squared_error;
use crate::temperature::TemperatureScaler;

pub struct EvalSet {
    /// Encoded, and weighted by sample weight times class weight.
    pub data: Dataset<'static>,
    /// Of two classes, the one that the metrics of these rows are for.
    pub positive_class: Option<usize>,
    /// Where the rows are in the caller's table, and so among a custom learner's predictions.
    /// `None` for rows that the caller gave apart, whose predictions come last.
    positions: Option<Vec<usize>>,
    scores: RunningScores,
}

impl EvalSet {
    /// Enough rows to know a mean to a few percent.
    pub const SAMPLE_ROWS: usize = 4096;

    /// The back end's rows with these numbers.
    pub fn fetch(
        client: &mut Client,
        context: &FitContext,
        model: &Model,
        numbers: Vec<u64>,
    ) -> Result<Self> {
        let positions = numbers.iter().map(|&row| client.position_of(row)).collect();
        Self::new(client.fetch_rows(numbers)?, Some(positions), context, model)
    }

    /// About [`EvalSet::SAMPLE_ROWS`] of the training rows.
    pub fn training_sample(
        client: &mut Client,
        context: &FitContext,
        model: &Model,
    ) -> Result<Self> {
        Self::fetch(client, context, model, context.spec.sample_training_rows(Self::SAMPLE_ROWS))
    }

    /// Rows that the caller gave.
    pub fn of_dataset(data: &Dataset, context: &FitContext, model: &Model) -> Result<Self> {
        let weights = data.weights().unwrap_or(&[1.0]);
        let heaviest = weights.iter().fold(f64::MIN_POSITIVE, |a, &b| a.max(b));
        // Taking the rows makes each column contiguous, which every round then gains from.
        let all: Vec<u32> = (0..data.table().rows() as u32).collect();
        let data = data.view().encoded(model.schema())?.take(&all);
        Self::new(data.map_weights(|_, weight| weight / heaviest), None, context, model)
    }

    fn new(
        data: Dataset<'static>,
        positions: Option<Vec<usize>>,
        context: &FitContext,
        model: &Model,
    ) -> Result<Self> {
        TemperatureScaler::check_memory(model, data.table().rows())?;
        let classes = model.class_shares().len();
        let positive_class =
            positive_class(&class_weights(data.target().codes(), data.weights(), classes));
        let data = with_class_weights(data, &context.factor_of_each_class());
        Ok(Self {
            scores: RunningScores::new(model, data.table().rows()),
            data,
            positive_class,
            positions,
        })
    }

    /// Adds a round: a tree, or else a custom learner that gave the caller's rows these values.
    pub fn add_tree(&mut self, model: &Model, tree: &Tree, custom_values: &[LeafValue]) {
        if !tree.nodes.is_empty() {
            return self.scores.add_tree(model, tree, self.data.table());
        }
        self.add_row_values(model, tree, custom_values);
    }

    /// Adds the scores from which the caller's rows start, before the first round.
    pub fn add_initial_scores(&mut self, model: &Model, values: &[LeafValue]) {
        let no_round =
            Tree { vote: 0.0, rate: 0.0, error: 0.0, log_normalizer: 0.0, nodes: Vec::new() };
        self.add_row_values(model, &no_round, values);
    }

    fn add_row_values(&mut self, model: &Model, tree: &Tree, custom_values: &[LeafValue]) {
        match &self.positions {
            Some(positions) => {
                let values = positions.iter().map(|&at| &custom_values[at]);
                self.scores.add_leaf_values(model, tree, values)
            }
            None => {
                let first = custom_values.len().saturating_sub(self.data.table().rows());
                self.scores.add_leaf_values(model, tree, custom_values[first..].iter())
            }
        }
    }

    pub fn scores(&self) -> &Scores {
        self.scores.scores()
    }

    pub fn weights(&self) -> &[f64] {
        self.data.weights().unwrap_or_default()
    }

    /// The mean squared error of these predictions for its rows.
    pub fn mean_squared_error(&self, predictions: &[f64]) -> f64 {
        mean_squared_error(self.data.target().values(), predictions, self.weights())
    }
}

/// Multiplies encoded rows' weights by the factor of their class. The result always has weights.
pub fn with_class_weights(data: Dataset<'static>, factors: &[f64]) -> Dataset<'static> {
    let classes = data.target().codes().to_vec();
    data.map_weights(|row, weight| match classes.get(row) {
        Some(&class) => weight * factors[class as usize],
        None => weight,
    })
}
