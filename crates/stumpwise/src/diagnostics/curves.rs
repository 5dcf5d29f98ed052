//! Learning curves: the ensemble's error and loss on some rows after each round.
//!
//! The rows are taken a *block* at a time through all rounds, so that a block's scores stay in the
//! cache. At a few rounds, the *checkpoints*, each row's margin or residual is kept as well.
//!
//! Blocks are grouped into tasks by their number alone, and the tasks' sums are added in order, so
//! the curves have the same bits on any number of threads.

use std::ops::Range;

use ndarray::aview1;
use serde::Serialize;
use stumpwise_model::support::{BLOCK, RoundScorer, row_log_loss, unit_of};
use stumpwise_model::{Model, Result, RunningScores, Task, Tree, Work, vectorized};

use super::margins::{largest_lead, lead};
use super::own_loss::LossMeasure;
use super::quantiles::{WeightedValue, quantiles};
use super::rows::EncodedRows;
use crate::params::{Calibration, Params};
use crate::random;
use crate::temperature::TemperatureScaler;

/// Past this many rows, evenly spaced blocks of them are used. The standard error of a share is
/// then about 0.001, which no plot shows.
const MAX_ROWS: usize = 200_000;
/// Enough tasks to keep any usual number of threads busy.
const MAX_TASKS: usize = 128;
/// The checkpoints are the last round divided by each of these: early, midway and at the end, as
/// they look on a logarithmic scale.
const CHECKPOINT_DIVISORS: [usize; 3] = [25, 5, 1];
/// A distribution is given in this many steps, which is a smooth line in a plot.
const QUANTILE_STEPS: u32 = 200;
/// Each round's temperature is fitted to this many scores (rows times classes). It is one number,
/// so it needs few, and it is fitted again for every round.
const SCORES_FOR_TEMPERATURE: usize = 16_384;
/// With many classes it still gets this many rows.
const MIN_ROWS_FOR_TEMPERATURE: usize = 1_000;
/// The least unit of a regressor's errors. Under a tinier one, predictions that are not tiny would
/// have infinite squares.
const MIN_ERROR_UNIT: f64 = 1e-100;

/// The ensemble's error and loss after each round.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Curves {
    /// The number of rows behind them: all, up to about 200,000.
    pub rows: usize,
    /// The share of the rows that it gets wrong, or a regressor's mean absolute error.
    pub error: Vec<f64>,
    /// The log loss, or a regressor's [own loss](super::OwnLoss) or else its root mean squared
    /// error. If there are held-out rows and the model is calibrated, earlier rounds are
    /// calibrated afresh.
    pub loss: Vec<f64>,
    /// The number of the round with the least loss, from 1.
    pub best_round: usize,
    /// At a few rounds up to the last: the margins, or a regressor's residuals.
    pub distributions: Vec<Distribution>,
}

/// How the rows' margins or residuals are spread at one round.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Distribution {
    /// The round's number, from 1.
    pub round: usize,
    /// The weighted quantiles, evenly spaced from the least value to the largest.
    pub quantiles: Vec<f64>,
}

/// For each round, the inverse temperature: the factor on the scores inside the softmax.
///
/// A model's own suits only its last round. Under it every earlier round would look unsure, and the
/// loss would seem to fall while the model overfits. So each round gets the one that is best for
/// the held-out rows, and all are then scaled alike so that the last is the model's own.
pub(super) fn inverse_temperatures(
    model: &Model,
    params: &Params,
    held_out: Option<&EncodedRows>,
    work: Work,
) -> Result<Vec<f64>> {
    let is_calibrated = params.calibration == Calibration::Auto && model.present_classes() > 1;
    let Some(rows) = held_out.filter(|_| is_calibrated) else {
        let after = |total_weight: &mut f64, trees: &[Tree]| {
            *total_weight += trees.iter().map(|tree| model.round_weight(tree)).sum::<f64>();
            Some(model.softmax_factor(*total_weight))
        };
        return Ok(model.rounds().scan(0.0, after).collect());
    };
    let present = rows.present();
    let size = (SCORES_FOR_TEMPERATURE / model.present_classes()).max(MIN_ROWS_FOR_TEMPERATURE);
    let sampled = random::sample(present.len() as u64, size, 0).into_iter();
    let sample = rows.take(&sampled.map(|at| present[at as usize]).collect::<Vec<_>>())?;

    let mut running = RunningScores::new(model, sample.table().rows());
    let mut fitted: Vec<f64> = Vec::new();
    for trees in model.rounds() {
        work.check()?;
        trees.iter().for_each(|tree| running.add_tree(model, tree, sample.table()));
        let mut scaler = TemperatureScaler::new(model);
        scaler.add(model, running.scores(), &sample, 1.0);
        fitted.push(scaler.fit(TemperatureScaler::HELD_OUT_SMOOTHING, fitted.last().copied()));
    }
    let last = fitted[fitted.len() - 1];
    Ok(fitted.iter().map(|fitted| fitted / last * model.inverse_temperature()).collect())
}

impl Curves {
    pub(super) fn new(
        model: &Model,
        rows: &EncodedRows,
        inverse_temperatures: &[f64],
        measure: Option<LossMeasure>,
        work: Work,
    ) -> Result<Self> {
        let evaluator = RoundEvaluator::new(model, rows, inverse_temperatures, measure);
        let blocks = evaluator.blocks();
        let tasks = blocks.chunks(blocks.len().div_ceil(MAX_TASKS));
        let sums = work.map(tasks, |blocks| evaluator.sum(blocks))?;

        let total_weight: f64 = sums.iter().map(|task| task.weight).sum();
        let (mut error, mut loss) = (Vec::new(), Vec::new());
        for round in 0..model.round_count() {
            let mean_error = sums.iter().map(|task| task.errors[round]).sum::<f64>() / total_weight;
            let mean_loss = sums.iter().map(|task| task.losses[round]).sum::<f64>() / total_weight;
            error.push(mean_error * evaluator.error_unit);
            loss.push(match model.task() {
                Task::Classification => mean_loss,
                Task::Regression if measure.is_some() => mean_loss.min(f64::MAX),
                Task::Regression => mean_loss.sqrt() * evaluator.error_unit,
            });
        }
        let checkpoints = evaluator.checkpoints.iter().enumerate();
        let distributions = work.threads().map(checkpoints, |(checkpoint, &round)| {
            let values = sums.iter().flat_map(|task| &task.checkpoints[checkpoint]).copied();
            Distribution::new(model, round, values.collect())
        });
        Ok(Self {
            rows: sums.iter().map(|task| task.checkpoints[0].len()).sum(),
            best_round: best_round(&loss),
            error,
            loss,
            distributions,
        })
    }
}

/// The number, from 1, of the first round with the least of these losses.
pub(super) fn best_round(losses: &[f64]) -> usize {
    1 + (0..losses.len()).min_by(|&a, &b| losses[a].total_cmp(&losses[b])).unwrap_or(0)
}

impl Distribution {
    /// `values` are the rows' leads or residuals after this round.
    fn new(model: &Model, round: usize, mut values: Vec<WeightedValue>) -> Self {
        let scale = match model.task() {
            Task::Classification => largest_lead(model, round),
            Task::Regression => 1.0,
        };
        let shares = (0..=QUANTILE_STEPS).map(|step| f64::from(step) / f64::from(QUANTILE_STEPS));
        let quantiles = quantiles(&mut values, shares).iter().map(|value| value / scale).collect();
        Self { round, quantiles }
    }
}

/// The weighted sums over the rows of one task.
struct CurveSums {
    weight: f64,
    /// By round.
    errors: Vec<f64>,
    /// By round.
    losses: Vec<f64>,
    /// By checkpoint: each present row's lead or residual.
    checkpoints: Vec<Vec<WeightedValue>>,
}

/// The error and the loss of each row of a block at one round.
struct BlockLosses {
    errors: [f64; BLOCK],
    losses: [f64; BLOCK],
    /// Room for each row's probability of each class.
    probabilities: Vec<f64>,
}

/// Takes blocks of rows through the rounds.
struct RoundEvaluator<'a, 't> {
    model: &'a Model,
    rows: &'a EncodedRows<'t>,
    scorer: RoundScorer<'a>,
    /// By round.
    inverse_temperatures: &'a [f64],
    measure: Option<LossMeasure>,
    /// The numbers, from 1, of the rounds that get a distribution.
    checkpoints: Vec<usize>,
    /// A regressor's errors are summed in this unit, so that their squares stay finite.
    error_unit: f64,
}

impl<'a, 't> RoundEvaluator<'a, 't> {
    fn new(
        model: &'a Model,
        rows: &'a EncodedRows<'t>,
        inverse_temperatures: &'a [f64],
        measure: Option<LossMeasure>,
    ) -> Self {
        let rounds = model.round_count();
        let mut checkpoints = CHECKPOINT_DIVISORS.map(|divisor| rounds.div_ceil(divisor)).to_vec();
        checkpoints.dedup();
        let error_unit = match model.task() {
            Task::Classification => 1.0,
            Task::Regression => unit_of(rows.target.values()).max(MIN_ERROR_UNIT),
        };
        let scorer = RoundScorer::new(model, &rows.table);
        Self { model, rows, scorer, inverse_temperatures, measure, checkpoints, error_unit }
    }

    /// The blocks that have any weight, or an evenly spaced choice of them. There is at least one.
    fn blocks(&self) -> Vec<Range<usize>> {
        let (rows, size) = (self.rows.table.rows(), self.scorer.block_rows());
        let all: Vec<_> = (0..rows)
            .step_by(size)
            .map(|first| first..rows.min(first + size))
            .filter(|block| self.rows.weights[block.clone()].iter().any(|&weight| weight > 0.0))
            .collect();
        let kept = all.len().min(MAX_ROWS.div_ceil(size));
        (0..kept).map(|at| all[at * all.len() / kept].clone()).collect()
    }

    fn sum(&self, blocks: &[Range<usize>]) -> CurveSums {
        let rounds = self.model.round_count();
        let mut sums = CurveSums {
            weight: 0.0,
            errors: vec![0.0; rounds],
            losses: vec![0.0; rounds],
            checkpoints: vec![Vec::new(); self.checkpoints.len()],
        };
        let mut by_row = BlockLosses {
            errors: [0.0; BLOCK],
            losses: [0.0; BLOCK],
            probabilities: vec![0.0; BLOCK * self.model.class_shares().len()],
        };
        for block in blocks {
            let block_weights = &self.rows.weights[block.clone()];
            let (weights, block_weight) = (aview1(block_weights), aview1(block_weights).sum());
            sums.weight += block_weight;
            self.scorer.for_each_round(&self.rows.table, block.clone(), |round, scores| {
                match self.model.task() {
                    Task::Classification => self.class_losses(block, round, scores, &mut by_row),
                    Task::Regression => self.value_losses(block, scores, &mut by_row),
                }
                sums.errors[round] += weights.dot(&aview1(&by_row.errors[..block.len()]));
                sums.losses[round] += match self.measure {
                    Some(measure) => {
                        let targets = &self.rows.target.values()[block.clone()];
                        block_weight * measure.mean(targets, scores, block_weights)
                    }
                    None => weights.dot(&aview1(&by_row.losses[..block.len()])),
                };
                if let Some(at) = self.checkpoints.iter().position(|&number| number == round + 1) {
                    sums.checkpoints[at].extend(self.leads_or_residuals(block, scores));
                }
            });
        }
        sums
    }

    /// Writes each row's absolute and squared error.
    fn value_losses(&self, block: &Range<usize>, scores: &[f64], out: &mut BlockLosses) {
        let targets = &self.rows.target.values()[block.clone()];
        for (row, (target, &score)) in targets.iter().zip(scores).enumerate() {
            out.errors[row] = (target - self.model.value_of(score)).abs() / self.error_unit;
            out.losses[row] = out.errors[row] * out.errors[row];
        }
    }

    /// Writes whether each row is wrong, and its log loss.
    fn class_losses(
        &self,
        block: &Range<usize>,
        round: usize,
        scores: &[f64],
        out: &mut BlockLosses,
    ) {
        let classes = self.model.class_shares().len();
        let (mut predicted, factor) = ([0; BLOCK], self.inverse_temperatures[round]);
        self.model.write_classes(scores, factor, &mut predicted[..block.len()]);
        let probabilities = &mut out.probabilities[..block.len() * classes];
        self.model.write_softmax(scores, factor, probabilities);
        for (row, &class) in self.rows.target.codes()[block.clone()].iter().enumerate() {
            out.errors[row] = f64::from(predicted[row] != class);
            out.losses[row] = probabilities[row * classes + class as usize];
        }
        into_log_losses(&mut out.losses[..block.len()]);
    }

    fn leads_or_residuals(
        &self,
        block: &Range<usize>,
        scores: &[f64],
    ) -> impl Iterator<Item = WeightedValue> {
        let by_row = block.clone().zip(scores.chunks_exact(self.model.base_scores().len()));
        by_row.filter(|&(row, _)| self.rows.weights[row] > 0.0).map(|(row, scores)| {
            let value = match self.model.task() {
                Task::Classification => lead(self.model, scores, self.rows.target.codes()[row]),
                Task::Regression => self.rows.target.values()[row] - self.model.value_of(scores[0]),
            };
            WeightedValue { value, weight: self.rows.weights[row] }
        })
    }
}

vectorized! {
    fn into_log_losses(probabilities: &mut [f64]) {
        for probability in probabilities {
            *probability = row_log_loss(*probability);
        }
    }
}
