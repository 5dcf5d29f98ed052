//! AdaBoost.R2 (Drucker, 1997), for regression.
//!
//! Each tree is fitted, without weights, to a sample that is drawn by weight. A row's loss is a
//! function of its error over the largest error. The model predicts the weighted median of its
//! trees.

use stumpwise_model::support::math;
use stumpwise_model::{Combination, LeafValue, Model, Result, Task, Tree};

use crate::backend::{
    Channels, Client, ComputeGradients, GradientSource, MaxAbsError, SumR2Loss, UpdateR2Weights,
};
use crate::boost::algorithm::{
    BoostingAlgorithm, CustomLearners, FittedLeaves, LossChoice, Properties, Round, RoundOutcome,
    RoundStatus, RoundTarget, Strategy, StrategyStart,
};
use crate::boost::base_score::Centre;
use crate::boost::row_weights::RowWeights;
use crate::boost::weight_replay::{ReplayedRows, WeightRule};
use crate::boost::{CheckedParams, EvalSet, FitContext};
use crate::loss::{Loss, R2Loss};
use crate::params::Algorithm;
use crate::tree::{NodeStats, Objective};

/// A model goes back to its best round if its training loss has since risen by this factor. A
/// smaller rise may be the chance of the sample that it is measured on.
const ROLL_BACK_RATIO: f64 = 1.1;

/// Each round count that is compared is an eighth above the one before, which bounds the memory for
/// their medians. Up to 16 rounds, that is every one.
const ROLL_BACK_SPACING: usize = 8;

pub fn loss_choices(task: Task) -> Vec<LossChoice> {
    let own = Loss::ALL.iter().filter(|&&loss| R2Loss::named(loss).is_some());
    let choices = own.map(|&loss| LossChoice { loss: Some(loss), algorithm: &R2 });
    choices.filter(|_| task == Task::Regression).collect()
}

fn loss_of(params: &CheckedParams) -> R2Loss {
    params.loss.and_then(R2Loss::named).unwrap_or(R2Loss::Linear)
}

struct R2;

impl BoostingAlgorithm for R2 {
    fn properties(&self) -> Properties {
        Properties {
            combination: Combination::WeightedMedian,
            splits_by_squared_error: true,
            resamples_by_weight: true,
            // The sample is the only way in which the weights reach a tree.
            sets_leaves_from_all_rows: false,
            custom_learners: CustomLearners::Accepted,
            overshooting_rate: f64::INFINITY,
            ..Properties::of_adaboost(Algorithm::R2)
        }
    }

    fn channels(&self, _: &CheckedParams, _: usize) -> Channels {
        Channels::Gradients { outputs: 1 }
    }

    /// The mean target of a leaf is one Newton step on squared error from any fixed score. So the
    /// rows' gradients are computed once, at the median, and only their sample changes.
    fn start<'a>(&self, start: StrategyStart<'_, '_, 'a>) -> Result<Box<dyn Strategy + 'a>> {
        let StrategyStart { client, context, model, .. } = start;
        let centre = Centre::on_median(client, context)?;
        let scale = centre.largest_residual.max(f64::MIN_POSITIVE);
        let step = ComputeGradients {
            source: GradientSource::Loss { loss: Loss::SquaredError, scale },
            class_factors: vec![context.weight_unit],
            uses_sample_weights: false,
        };
        let root_sums = client.send(step)?.0;
        Ok(Box::new(R2Fit {
            weights: RowWeights::new(client, context)?,
            median: centre.median,
            objective: Objective::of_newton_steps(1, &root_sums, 1.0, scale),
            root_sums,
            training_sample: EvalSet::training_sample(client, context, model)?,
            custom_learner_losses: Vec::new(),
        }))
    }

    fn weight_rule(&self, params: &CheckedParams, _: &Model) -> Box<dyn WeightRule> {
        Box::new(R2Weights(loss_of(params)))
    }
}

struct R2Fit {
    weights: RowWeights,
    /// The targets are summed as their distance from this.
    median: f64,
    objective: Objective,
    root_sums: Vec<u64>,
    /// The rows on which the training loss is measured.
    training_sample: EvalSet,
    /// That loss after each round of a custom learner. Trees can be asked again at the end, for
    /// far less than a running median costs.
    custom_learner_losses: Vec<f64>,
}

impl R2Fit {
    /// The largest error that rounding alone can cause: that of a quantized target, and that of
    /// adding the median back.
    fn rounding_error(&self, weight_unit: f64) -> f64 {
        let spread = self.objective.step_unit;
        2.0 * (spread / weight_unit + f64::EPSILON * (spread + self.median.abs()))
    }
}

impl Strategy for R2Fit {
    fn prepare_round(&mut self, _: &mut Client) -> Result<RoundTarget> {
        Ok(RoundTarget {
            objective: self.objective.clone(),
            root_sums: self.root_sums.clone(),
            weight_scales: self.weights.scales.clone(),
            contribution_step: None,
        })
    }

    fn leaf_value(&self, _: Round, target: &RoundTarget, sums: &[u64]) -> LeafValue {
        LeafValue::Values(target.objective.steps(sums).map(|step| self.median + step).collect())
    }

    fn evaluate(
        &mut self,
        client: &mut Client,
        round: Round,
        leaves: &mut FittedLeaves,
    ) -> Result<RoundOutcome> {
        let prediction =
            |value: &LeafValue| if let LeafValue::Values(value) = value { value[0] } else { 0.0 };
        let values = leaves.values.iter().map(prediction).collect();
        let max_error =
            client.send(MaxAbsError { leaves: leaves.nodes(), values })?.0.unwrap_or(0.0);
        let sums = client.send(SumR2Loss {
            leaves: leaves.nodes(),
            loss: loss_of(round.context.spec.params),
            max_error: max_error.max(f64::MIN_POSITIVE),
        })?;

        let unit = round.context.weight_unit;
        let mean_square = |(&squares, leaf): (&u64, &NodeStats)| {
            let sampled_rows = leaf.sums.last().map_or(1.0, |&rows| rows.max(1) as f64);
            squares as f64 / unit / sampled_rows * max_error * max_error
        };
        leaves.squared_errors =
            sums.squared_errors.iter().zip(&leaves.stats).map(mean_square).collect();

        let error = sums.weighted_loss as f64 * self.weights.scales[0];
        Ok(if max_error <= self.rounding_error(unit) || error == 0.0 {
            RoundOutcome { vote: 1.0, error: 0.0, status: RoundStatus::Perfect }
        } else if error < 0.5 {
            let vote = round.rate * math::ln((1.0 - error) / error);
            RoundOutcome { vote, error, status: RoundStatus::Useful }
        } else {
            RoundOutcome { vote: 1.0, error: error.min(1.0), status: round.useless_unless_first() }
        })
    }

    /// A tree with over half of all votes is the median.
    fn extra_vote_if_perfect(&self, _: &mut Client, round: Round) -> Result<f64> {
        Ok(round.model.total_weight())
    }

    fn update_rows(
        &mut self,
        client: &mut Client,
        _: Round,
        _: &FittedLeaves,
        vote: f64,
    ) -> Result<f64> {
        let totals = client.send(UpdateR2Weights { vote })?;
        self.weights.renormalize(client, totals)?;
        Ok(0.0)
    }

    fn observe_tree(&mut self, model: &Model, tree: &Tree, custom_values: &[LeafValue]) {
        if tree.nodes.is_empty() {
            let rows = &mut self.training_sample;
            rows.add_tree(model, tree, custom_values);
            self.custom_learner_losses.push(rows.mean_squared_error(&rows.scores().flat()));
        }
    }

    /// R2 does not minimise any loss, and on noisy targets it can get steadily worse.
    fn rounds_to_keep(&self, context: &FitContext, model: &Model) -> Option<usize> {
        let (rows, all) = (&self.training_sample, model.trees().len());
        if all < 2 {
            return None;
        }
        let next = |rounds: &usize| Some(rounds + (rounds / ROLL_BACK_SPACING).max(1));
        let fewer = std::iter::successors(Some(1), next).take_while(|&rounds| rounds < all);
        let compared: Vec<usize> = fewer.chain([all]).collect();
        let mut losses: Vec<f64> = if self.custom_learner_losses.is_empty() {
            let medians =
                model.medians_after(rows.data.table(), &compared, context.spec.threads)?;
            medians.iter().map(|medians| rows.mean_squared_error(medians)).collect()
        } else {
            let loss = |rounds: &usize| self.custom_learner_losses.get(rounds - 1).copied();
            compared.iter().map(loss).collect::<Option<_>>()?
        };
        let last_loss = losses.pop()?;
        let (least_loss, rounds) =
            losses.into_iter().zip(compared).min_by(|a, b| a.0.total_cmp(&b.0))?;
        (last_loss > ROLL_BACK_RATIO * least_loss).then_some(rounds)
    }
}

/// The same rule for diagnostics. A row's state is the logarithm of its factor.
struct R2Weights(R2Loss);

impl WeightRule for R2Weights {
    fn needs_max_error(&self) -> bool {
        true
    }

    fn add_scores(&self, _: &Model, rows: ReplayedRows, scores: &[f64], states: &mut [f64]) {
        for ((state, score), target) in states.iter_mut().zip(scores).zip(rows.targets) {
            // A row without weight has no say in the largest error, and so may exceed it.
            let relative_error = ((target - score).abs() / rows.max_error).min(1.0);
            *state += rows.vote * self.0.of(relative_error);
        }
    }
}
