//! When a fit ends: the learning rate's decay, and early stopping on validation rows.

use stumpwise_model::support::math;
use stumpwise_model::{Error, Model, Result, StopReason, Task};

use super::algorithm::Strategy;
use super::{CheckedParams, EvalSet};
use crate::params::{Calibration, Scoring};
use crate::temperature::TemperatureScaler;

/// Once the rate has decayed to this share of the first, all later rounds together weigh that
/// share of the whole, and cannot matter.
const NEGLIGIBLE_DECAY: f64 = 1e-6;

/// The learning rate of a round, counted from 0.
pub fn learning_rate(params: &CheckedParams, round: usize) -> f64 {
    params.learning_rate * decay(params, round)
}

fn decay(params: &CheckedParams, round: usize) -> f64 {
    math::exp(round as f64 * math::ln(params.learning_rate_decay.max(f64::MIN_POSITIVE)))
}

/// Rows kept out of training, and the loss on them after each round.
pub struct Validation {
    pub rows: EvalSet,
    /// Whether the losses are wanted, as opposed to the final scores alone.
    records_losses: bool,
    /// What `scoring` names, as a distance from a perfect score.
    pub losses: Vec<f64>,
    /// For a classifier, the inverse temperature that suits these rows after each round.
    pub inverse_temperatures: Vec<f64>,
    /// The round with the least loss, counted from 0.
    pub best_round: usize,
    /// The last round that lowered the loss by `tol`, against the one that did so before.
    last_improvement: usize,
}

impl Validation {
    pub fn new(rows: EvalSet, records_losses: bool) -> Self {
        Self {
            rows,
            records_losses,
            losses: Vec::new(),
            inverse_temperatures: Vec::new(),
            best_round: 0,
            last_improvement: 0,
        }
    }

    /// Measures the round that was last added to the rows.
    pub fn record_loss(
        &mut self,
        params: &CheckedParams,
        model: &mut Model,
        strategy: &mut dyn Strategy,
    ) -> Result<()> {
        if !self.records_losses {
            return Ok(());
        }
        let is_by_loss = params.scoring == Scoring::Loss;
        let own_loss = if is_by_loss { strategy.validation_loss(model, &self.rows)? } else { None };
        let wants_temperature = own_loss.is_none() || params.calibration == Calibration::Auto;
        let log_loss = (model.task() == Task::Classification && wants_temperature)
            .then(|| self.calibrated_log_loss(model));
        let loss = match own_loss.or(log_loss) {
            _ if !is_by_loss => self.distance_from_perfect(params.scoring, model)?,
            Some(loss) => loss,
            None => self.rows.mean_squared_error(&self.rows.scores().flat()),
        };
        self.losses.push(loss);
        let round = self.losses.len() - 1;
        if loss < self.losses[self.best_round] {
            self.best_round = round;
        }
        // A custom loss is measured from its start, and so may be negative.
        let to_beat = self.losses[self.last_improvement];
        if loss < to_beat * (1.0 - params.tol * to_beat.signum()) {
            self.last_improvement = round;
        }
        Ok(())
    }

    /// The log loss at the best temperature for this round. At a fixed one, the loss would rise
    /// with the size of the scores while their ranking still improves.
    fn calibrated_log_loss(&mut self, model: &Model) -> f64 {
        let mut scaler = TemperatureScaler::new(model);
        scaler.add(model, self.rows.scores(), &self.rows.data, 1.0);
        let guess = self.inverse_temperatures.last().copied();
        let inverse_temperature = scaler.fit(TemperatureScaler::HELD_OUT_SMOOTHING, guess);
        self.inverse_temperatures.push(inverse_temperature);
        scaler.log_loss(inverse_temperature)
    }

    /// The model has this round's temperature only while it is scored.
    fn distance_from_perfect(&self, scoring: Scoring, model: &mut Model) -> Result<f64> {
        let own = model.inverse_temperature();
        model.set_inverse_temperature(self.inverse_temperatures.last().copied().unwrap_or(1.0));
        let score =
            scoring.of(model, self.rows.scores(), &self.rows.data, self.rows.positive_class);
        model.set_inverse_temperature(own);
        match scoring.distance_from_perfect(score?) {
            distance if distance.is_nan() => Err(Error::Data(format!(
                "scoring={scoring} is not defined on the validation rows, which lack a class: \
                 raise validation_fraction, or give validation rows of your own"
            ))),
            distance => Ok(distance.min(f64::MAX)),
        }
    }

    /// Rules out going back before the last round so far, which ends the rounds of a warm start.
    pub fn keep_rounds_so_far(&mut self) {
        let last = self.losses.len().saturating_sub(1);
        if self.best_round != last {
            (self.best_round, self.last_improvement) = (last, last);
        }
    }

    fn has_stopped_improving(&self, params: &CheckedParams) -> bool {
        let Some((&last, earlier)) = self.losses.split_last() else { return false };
        if params.stops_like_scikit_learn() {
            // It goes on as long as the last loss beats any of those just before it.
            let recent =
                earlier.len().checked_sub(params.patience()).map(|first| &earlier[first..]);
            return recent
                .is_some_and(|recent| recent.iter().all(|&loss| last + params.tol >= loss));
        }
        let rounds_since = self.losses.len() - 1 - self.last_improvement;
        let is_far_worse = |ratio: f64| last > ratio * self.losses[self.best_round];
        rounds_since >= params.patience() || params.early_stopping_ratio.is_some_and(is_far_worse)
    }
}

/// Why the fit ends after this many rounds, if it does.
pub fn reason_to_stop(
    params: &CheckedParams,
    rounds: usize,
    validation: Option<&Validation>,
) -> Option<StopReason> {
    let watched = validation.filter(|_| params.stops_early());
    if watched.is_some_and(|validation| validation.has_stopped_improving(params)) {
        Some(StopReason::EarlyStopping)
    } else if rounds >= params.n_estimators {
        Some(StopReason::NEstimators)
    } else {
        (decay(params, rounds) < NEGLIGIBLE_DECAY).then_some(StopReason::LearningRateDecayed)
    }
}
