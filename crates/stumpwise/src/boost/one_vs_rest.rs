//! AdaBoost.MH (Schapire and Singer, 1999): real and gentle AdaBoost for three or more classes.
//!
//! Every row has a weight for each class, on the question whether it is of that class. One tree
//! answers all the questions. The back end keeps the logarithms of the factors on those weights as
//! its scores.

use ndarray::aview1;
use stumpwise_model::support::math;
use stumpwise_model::{LeafValue, Model, Result};

use super::FitContext;
use super::algorithm::{FittedLeaves, Round, RoundOutcome, RoundTarget, Strategy};
use super::confidence_rated::{LeafWeights, LogOddsFormula};
use super::weight_replay::{ReplayedRows, WeightRule, exponentials};
use crate::backend::{AddScores, Client, ComputeOneVsRestWeights};
use crate::params::WeightBounds;
use crate::tree::Objective;

pub struct OneVsRestFit {
    log_odds: LogOddsFormula,
    weights: CurrentWeights,
}

/// What the host knows of the weights as they now stand.
struct CurrentWeights {
    target: RoundTarget,
    /// The logarithm of the mean factor on the starting weights.
    log_mean_factor: f64,
}

/// The range to which the scores are clamped.
#[derive(Clone, Copy)]
struct ScoreBounds {
    min: f64,
    max: f64,
}

impl ScoreBounds {
    const NONE: Self = Self { min: f64::MIN, max: f64::MAX };
}

impl CurrentWeights {
    /// Has the rows work out their weights from their scores, of which this is the largest.
    fn compute(
        client: &mut Client,
        context: &FitContext,
        bounds: ScoreBounds,
        largest_score: f64,
    ) -> Result<Self> {
        let classes = context.classes.len();
        let offset = largest_score.min(bounds.max).max(bounds.min);
        let step = ComputeOneVsRestWeights {
            min_score: bounds.min,
            max_score: bounds.max,
            offset,
            class_factors: context.class_factors_in_units(),
        };
        let contribution_step = context.spec.params.undersample.then(|| step.clone().into());
        let root_sums = client.send(step)?.0;
        let total: f64 = root_sums[..2 * classes].iter().map(|&sum| sum as f64).sum();
        let (criterion, scales) = (context.spec.params.criterion, vec![1.0 / total; 2 * classes]);
        Ok(Self {
            target: RoundTarget {
                objective: Objective::of_classes(context.channels, criterion, scales),
                root_sums,
                contribution_step,
                // A row's single weight is the mean of its weights for all classes.
                weight_scales: vec![classes as f64 / total; classes],
            },
            log_mean_factor: offset
                + math::ln(total / (context.starting_weight() * classes as f64)),
        })
    }
}

impl OneVsRestFit {
    pub fn new(
        client: &mut Client,
        context: &FitContext,
        log_odds: LogOddsFormula,
    ) -> Result<Self> {
        let weights = CurrentWeights::compute(client, context, ScoreBounds::NONE, 0.0)?;
        Ok(Self { log_odds, weights })
    }
}

impl Strategy for OneVsRestFit {
    fn prepare_round(&mut self, _: &mut Client) -> Result<RoundTarget> {
        Ok(self.weights.target.clone())
    }

    fn leaf_value(&self, round: Round, target: &RoundTarget, sums: &[u64]) -> LeafValue {
        let scale = target.objective.scales[0];
        let smoothing = round.context.smoothing() / round.context.classes.len() as f64;
        let log_odds = |&[against, in_favour]: &[u64; 2]| {
            let (against, in_favour) = (against as f64 * scale, in_favour as f64 * scale);
            round.rate * (self.log_odds)(LeafWeights { against, in_favour, smoothing })
        };
        round.leaf_value_of(sums.as_chunks::<2>().0.iter().map(log_odds))
    }

    /// The error is the weighted Hamming loss on the rows that the leaves were set from.
    fn evaluate(
        &mut self,
        _: &mut Client,
        round: Round,
        leaves: &mut FittedLeaves,
    ) -> Result<RoundOutcome> {
        let (mut wrong, mut all) = (0.0, 0.0);
        for &[against, in_favour] in leaves.stats.iter().flat_map(|leaf| leaf.sums.as_chunks().0) {
            wrong += against.min(in_favour) as f64;
            all = all + against as f64 + in_favour as f64;
        }
        Ok(RoundOutcome::of_real_valued_tree(round, leaves, wrong / all.max(1.0)))
    }

    fn update_rows(
        &mut self,
        client: &mut Client,
        round: Round,
        leaves: &FittedLeaves,
        _: f64,
    ) -> Result<f64> {
        let mut values = Vec::new();
        leaves.values.iter().for_each(|value| round.append_class_scores(value, 1.0, &mut values));
        // The exponential loss is in half log odds.
        values.iter_mut().for_each(|log_odds| *log_odds /= 2.0);
        let largest = client.send(AddScores { leaves: leaves.nodes(), values })?.0.unwrap_or(0.0);
        let before = self.weights.log_mean_factor;
        self.weights = CurrentWeights::compute(client, round.context, ScoreBounds::NONE, largest)?;
        let log_mean = self.weights.log_mean_factor;
        if let Some(WeightBounds(low, high)) = round.context.spec.params.weight_bounds {
            let lowest = log_mean + math::ln(low.max(f64::MIN_POSITIVE));
            let bounds = ScoreBounds {
                min: if low > 0.0 { lowest } else { f64::MIN },
                max: log_mean + math::ln(high),
            };
            self.weights = CurrentWeights::compute(client, round.context, bounds, largest)?;
        }
        Ok(log_mean - before)
    }
}

/// The same rule for diagnostics. A row's state is the logarithm of its factor for each class.
pub struct OneVsRestWeights;

impl WeightRule for OneVsRestWeights {
    /// A class that had no weight in training gets minus infinity, and so a factor of 0.
    fn initial_state(&self, model: &Model) -> Vec<f64> {
        model.class_masks()
    }

    fn add_scores(&self, model: &Model, rows: ReplayedRows, scores: &[f64], states: &mut [f64]) {
        states.iter_mut().zip(scores).for_each(|(state, score)| *state += score / 2.0);
        let width = model.base_scores().len();
        for (row, &class) in rows.classes.iter().enumerate() {
            let own = row * width + class as usize;
            states[own] -= scores[own];
        }
    }

    fn write_factors(&self, model: &Model, rows: ReplayedRows, states: &[f64], out: &mut [f64]) {
        let mut by_class = vec![0.0; states.len()];
        exponentials(states, rows.largest_state, &mut by_class);
        let present = model.present_classes() as f64;
        for (out, factors) in out.iter_mut().zip(by_class.chunks_exact(model.class_shares().len()))
        {
            *out = aview1(factors).sum() / present;
        }
    }
}
