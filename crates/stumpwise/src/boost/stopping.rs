//! When a fit ends, and which of its rounds it keeps.

use super::Panel;
use crate::params::CheckedParams;
use crate::train::Evidence;
use crate::{Model, Output, StopReason, Task, Tree, math};

/// Once the rate has decayed to this share of the first, all later rounds together weigh that
/// share of the whole, and cannot matter.
const SPENT: f64 = 1e-6;

/// R2 goes back to its best round if its last is worse by this factor.
const RISEN: f64 = 1.1;

/// The learning rate of a round.
pub fn rate(params: &CheckedParams, round: usize) -> f64 {
    params.learning_rate * decay(params, round)
}

fn decay(params: &CheckedParams, round: usize) -> f64 {
    math::exp(round as f64 * math::ln(params.learning_rate_decay.max(f64::MIN_POSITIVE)))
}

/// Rows kept out of training, and the loss on them after each round.
pub struct Validation {
    pub panel: Panel,
    /// Whether the losses are wanted, as opposed to the final votes alone.
    is_watched: bool,
    losses: Vec<f64>,
    /// The best factor on the scores after each round.
    pub factors: Vec<f64>,
    best: usize,
    /// The last round whose loss was lower by `tol` than the one before that was.
    last_gain: usize,
}

impl Validation {
    pub fn new(panel: Panel, is_watched: bool) -> Self {
        Self { panel, is_watched, losses: Vec::new(), factors: Vec::new(), best: 0, last_gain: 0 }
    }

    /// A classifier's loss is its log loss under the best factor on its scores. Under a fixed
    /// factor, the loss would rise with the size of the votes while the ranking still improves.
    pub fn add(&mut self, model: &Model, tree: &Tree, outputs: &[Output]) {
        self.panel.add(model, tree, outputs);
        if !self.is_watched {
            return;
        }
        let loss = match model.task() {
            Task::Regression => self.panel.squared_error(),
            Task::Classification => {
                let mut evidence = Evidence::new(model);
                evidence.add(model, self.panel.scores(), &self.panel.data, 1.0);
                let factor = evidence.best_factor(Evidence::HELD_OUT, self.factors.last().copied());
                self.factors.push(factor);
                evidence.log_loss(factor)
            }
        };
        self.losses.push(loss);
        let round = self.losses.len() - 1;
        if loss < self.losses[self.best] {
            self.best = round;
        }
        if loss < self.losses[self.last_gain] * (1.0 - model.params.tol) {
            self.last_gain = round;
        }
    }

    fn has_turned(&self, params: &CheckedParams) -> bool {
        let Some(&last) = self.losses.last() else { return false };
        self.losses.len() - 1 - self.last_gain >= params.n_iter_no_change
            || params
                .early_stopping_ratio
                .is_some_and(|ratio| last > ratio * self.losses[self.best])
    }
}

/// Why the fit ends after this many rounds, if it does.
pub fn after_round(
    params: &CheckedParams,
    rounds: usize,
    validation: Option<&Validation>,
) -> Option<StopReason> {
    if params.early_stopping && validation.is_some_and(|validation| validation.has_turned(params)) {
        Some(StopReason::EarlyStopping)
    } else if rounds >= params.n_estimators {
        Some(StopReason::NEstimators)
    } else {
        (decay(params, rounds) < SPENT).then_some(StopReason::LearningRateDecayed)
    }
}

/// Drops the rounds after the best one: by validation loss with early stopping, and otherwise
/// by R2's training loss if that has risen.
pub fn roll_back(model: &mut Model, validation: Option<&Validation>, training_loss: &[f64]) {
    model.validation_loss =
        validation.map(|validation| validation.losses.clone()).unwrap_or_default();
    let (best, reason) = match validation
        .filter(|validation| model.params.early_stopping && validation.is_watched)
    {
        Some(validation) => (Some(validation.best), StopReason::EarlyStopping),
        None => {
            let best = (0..training_loss.len()).reduce(|best, round| {
                if training_loss[round] < training_loss[best] { round } else { best }
            });
            (
                best.filter(|&best| {
                    training_loss[training_loss.len() - 1] > RISEN * training_loss[best]
                }),
                StopReason::TrainingLossRose,
            )
        }
    };
    if let Some(best) = best.filter(|best| best + 1 < model.trees.len()) {
        model.trees.truncate(best + 1);
        model.stop_reason = reason;
    }
}
