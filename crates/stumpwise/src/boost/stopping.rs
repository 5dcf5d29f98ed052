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
            Task::Regression => self.panel.squared_error(self.panel.scores()),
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
/// by R2's training loss, if there is one and it has risen.
pub fn roll_back(
    model: &mut Model,
    validation: Option<&Validation>,
    training_loss: Option<impl FnMut(usize) -> f64>,
) {
    model.validation_loss =
        validation.map(|validation| validation.losses.clone()).unwrap_or_default();
    let (kept, reason) = match validation
        .filter(|validation| model.params.early_stopping && validation.is_watched)
    {
        Some(validation) => (Some(validation.best + 1), StopReason::EarlyStopping),
        None => (
            training_loss.and_then(|loss| best_rounds(model.trees.len(), loss)),
            StopReason::TrainingLossRose,
        ),
    };
    if let Some(kept) = kept.filter(|&kept| kept < model.trees.len()) {
        model.trees.truncate(kept);
        model.stop_reason = reason;
    }
}

/// The number of rounds with the least loss, if that of all has risen from it. Each median takes
/// all rounds so far, so the numbers tried are a ladder: every one up to 16, then an eighth apart.
fn best_rounds(all: usize, mut loss_after: impl FnMut(usize) -> f64) -> Option<usize> {
    let ladder = std::iter::successors(Some(1), |rounds| Some(rounds + (rounds / 8).max(1)));
    let mut rungs: Vec<usize> = ladder.take_while(|&rounds| rounds < all).collect();
    let last = (all > 1).then(|| loss_after(all))?;
    rungs.reverse();
    let losses = rungs.into_iter().map(|rounds| (loss_after(rounds), rounds));
    let (least, rounds) = losses.reduce(|best, next| if next.0 <= best.0 { next } else { best })?;
    (last > RISEN * least).then_some(rounds)
}
