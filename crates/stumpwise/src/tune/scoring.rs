//! Scores the folds' models on the rows that they did not see.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Outcome;
use super::crew::Signals;
use super::folds::Fold;
use super::trial::Trial;
use crate::train::{Evidence, review};
use crate::{
    Calibration, Dataset, Error, Metrics, Model, Result, Schema, Scores, Table, Target, Task, Votes,
};

/// What a search maximises, named and defined as in scikit-learn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum), value(rename_all = "snake_case"))]
#[serde(rename_all = "snake_case")]
pub enum Scoring {
    /// Minus the log loss, with the probability factor fitted on all folds together.
    NegLogLoss,
    /// The share of right labels.
    Accuracy,
    /// The mean of that share over the classes.
    BalancedAccuracy,
    /// The area under the ROC curve, for two classes.
    RocAuc,
    /// Minus the root of the mean squared error.
    NegRootMeanSquaredError,
    /// Minus the mean squared error.
    NegMeanSquaredError,
    /// Minus the mean absolute error.
    NegMeanAbsoluteError,
    /// The share of the variance that is explained.
    R2,
}

impl fmt::Display for Scoring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Scoring {
    pub(super) fn default_for(task: Task) -> Self {
        match task {
            Task::Classification => Self::NegLogLoss,
            Task::Regression => Self::NegRootMeanSquaredError,
        }
    }

    /// The task whose models it scores.
    pub fn task(self) -> Task {
        use Scoring::*;
        match self {
            NegLogLoss | Accuracy | BalancedAccuracy | RocAuc => Task::Classification,
            NegRootMeanSquaredError | NegMeanSquaredError | NegMeanAbsoluteError | R2 => {
                Task::Regression
            }
        }
    }

    pub(super) fn check(self, schema: &Schema) -> Result<()> {
        let (name, classes) = (format!("scoring={self}"), schema.labels().len());
        if self.task() != schema.task() {
            return Err(Error::conflict(name, schema.task(), "it is for the other task"));
        }
        if self == Self::RocAuc && classes != 2 {
            return Err(Error::conflict(name, format!("{classes} classes"), "it is for two"));
        }
        Ok(())
    }

    fn of(self, model: &Model, scores: &Scores, truth: &Dataset) -> Result<f64> {
        Ok(match (self, model.metrics(scores, &truth.target, truth.weights())?) {
            (Self::RocAuc, _) => area_under_roc(&scores.flat(), truth),
            (Self::Accuracy, Metrics::Classes(metrics)) => metrics.accuracy,
            (Self::BalancedAccuracy, Metrics::Classes(metrics)) => metrics.balanced_accuracy,
            (_, Metrics::Classes(metrics)) => -metrics.log_loss,
            (Self::R2, Metrics::Values(metrics)) => metrics.r2,
            (Self::NegMeanAbsoluteError, Metrics::Values(metrics)) => -metrics.mae,
            (Self::NegMeanSquaredError, Metrics::Values(metrics)) => -metrics.rmse.powi(2),
            (_, Metrics::Values(metrics)) => -metrics.rmse,
        })
    }
}

/// The chance that a row of the second class outranks one of the first. A tie counts half.
fn area_under_roc(leads: &[f64], truth: &Dataset) -> f64 {
    let Target::Classes { codes, .. } = &truth.target else { return f64::NAN };
    let mut ranked: Vec<usize> = (0..leads.len()).collect();
    ranked.sort_by(|&a, &b| leads[a].total_cmp(&leads[b]));
    let (mut area, mut below) = (0.0, [0.0; 2]);
    for tied in ranked.chunk_by(|&a, &b| leads[a] == leads[b]) {
        let mut here = [0.0; 2];
        for &row in tied {
            here[codes[row] as usize] += truth.weights().map_or(1.0, |weights| weights[row]);
        }
        area += here[1] * (below[0] + here[0] / 2.0);
        below = [below[0] + here[0], below[1] + here[1]];
    }
    area / (below[0] * below[1])
}

#[derive(Clone, Copy)]
pub struct Judge<'a> {
    pub folds: &'a [Fold],
    /// `None` leaves the scores to the caller's scorer.
    pub scoring: Option<Scoring>,
    /// Whether the scores count each row with its class weight.
    pub weighs_classes: bool,
}

impl Judge<'_> {
    /// Scores outcomes of ascending rounds, and pairs each with its probability factor.
    pub fn score(
        self,
        trial: &mut Trial,
        outcomes: Vec<Outcome>,
        signals: &Signals,
    ) -> Result<Vec<(Outcome, f64)>> {
        let models = &mut trial.models;
        let is_calibrated = trial.params.calibration == Calibration::Auto
            && models[0].task() == Task::Classification;
        let (mut votes, weighted): (Vec<_>, Vec<_>) = (models.iter().zip(self.folds))
            .map(|(model, fold)| (Votes::new(model, fold.tested.len()), weighted(model, fold)))
            .unzip();
        let (mut done, mut scored) = (0, Vec::new());
        for mut outcome in outcomes.into_iter().take_while(|_| !signals.is_abandoned()) {
            for ((model, fold), votes) in models.iter().zip(self.folds).zip(&mut votes) {
                let trees = model.trees.iter().take(outcome.rounds).skip(done);
                trees.for_each(|tree| votes.add_tree(model, tree, &fold.data.table));
            }
            done = outcome.rounds;
            let factor = if is_calibrated { pooled_factor(models, &votes, &weighted) } else { 1.0 };
            let is_whole =
                |model: &Model| model.trees.len() >= done && !review::learned_nothing(model);
            let weights = votes.iter().map(|votes| votes.scores().total_weight);
            let whole_vote = factor * weights.sum::<f64>() / votes.len() as f64;
            outcome.factor = (is_calibrated && models.iter().all(is_whole)).then_some(whole_vote);
            if let Some(scoring) = self.scoring {
                let scores = models.iter_mut().enumerate().map(|(at, model)| {
                    set_factor(model, factor);
                    let truth =
                        if self.weighs_classes { &weighted[at] } else { &self.folds[at].data };
                    scoring.of(model, votes[at].scores(), truth)
                });
                outcome.set_scores(scores.collect::<Result<_>>()?);
            }
            scored.push((outcome, factor));
        }
        Ok(scored)
    }
}

/// The class frequencies of a model that learned nothing need no factor.
pub fn set_factor(model: &mut Model, factor: f64) {
    if !review::learned_nothing(model) {
        model.probability_factor = factor;
    }
}

fn pooled_factor(models: &[Model], votes: &[Votes], truths: &[Dataset]) -> f64 {
    let fullest = models.iter().max_by_key(|model| model.present_classes()).unwrap_or(&models[0]);
    let mut evidence = Evidence::new(fullest);
    for ((model, votes), truth) in models.iter().zip(votes).zip(truths) {
        if !review::learned_nothing(model) {
            evidence.add(model, votes.scores(), truth, 1.0);
        }
    }
    evidence.best_factor(Evidence::HELD_OUT, None)
}

/// A fold's target, with each class weighing what it did in the model's fit.
fn weighted(model: &Model, Fold { data, tested, .. }: &Fold) -> Dataset<'static> {
    let mut weights = data.weights.clone().unwrap_or_else(|| vec![1.0; tested.len()]);
    if let Target::Classes { codes, .. } = &data.target {
        let mut totals = vec![0.0; model.class_shares.len()];
        codes.iter().zip(&weights).for_each(|(&class, weight)| totals[class as usize] += weight);
        for (weight, &class) in weights.iter_mut().zip(codes) {
            let share = model.class_shares[class as usize];
            *weight *= match model.params.class_weight {
                Some(_) => share / totals[class as usize],
                None => f64::from(share > 0.0),
            };
        }
    }
    let table = Table::featureless(tested.len());
    Dataset { table, target: data.target.clone(), weights: Some(weights) }
}
