//! Gradient boosting (Friedman, 2001) by Newton steps, which for log loss is LogitBoost.
//!
//! It serves every [`DifferentiableLoss`], and a [`CustomLoss`](crate::boost::CustomLoss). With more
//! than two classes a round is still one tree, whose leaves hold a step for every class.

use stumpwise_model::support::math;
use stumpwise_model::{ImportanceRule, LeafValue, Model, Result, Task, Tree};

use super::gentle::EXPONENTIAL_GRADIENT;
use crate::backend::{AddScores, Channels, Client, ComputeGradients, GradientSource};
use crate::boost::algorithm::{
    BoostingAlgorithm, FittedLeaves, LossChoice, Properties, Round, RoundOutcome, RoundStatus,
    RoundTarget, Strategy, StrategyStart,
};
use crate::boost::base_score::{Centre, add_to_all_scores};
use crate::boost::custom_loss::{CustomLossRows, ScaledGradients};
use crate::boost::weight_replay::{ReplayedRows, WeightRule};
use crate::boost::{CheckedParams, EvalSet, FitContext};
use crate::loss::{BaseScore, DifferentiableLoss, Loss, ResidualSizes};
use crate::params::Algorithm;
use crate::tree::Objective;

/// A classifier whose mean gradient is at most this has nothing left to learn.
const FITTED_GRADIENT: f64 = 1e-9;

/// A fit ends once its largest residual has grown by this factor, well before it overflows. Too
/// high a learning rate does that.
const DIVERGED_GROWTH: f64 = 1e30;

/// No limit on a step is above this, so that the square of one stays finite.
const MAX_STEP_LIMIT: f64 = 1e100;

/// A custom regression loss may be on any scale, so it may always take steps of this many times
/// its largest gradient over its largest Hessian.
const CUSTOM_STEP_LIMIT: f64 = 4.0;

pub fn loss_choices(task: Task) -> Vec<LossChoice> {
    let is_for_task = |loss: &&Loss| loss.differentiable().is_some_and(|loss| loss.task() == task);
    let by_newton_steps = Loss::ALL.iter().filter(is_for_task);
    let mut choices: Vec<_> = by_newton_steps
        .map(|&loss| LossChoice { loss: Some(loss), algorithm: &Gradient })
        .collect();
    if task == Task::Classification {
        choices
            .push(LossChoice { loss: Some(Loss::Exponential), algorithm: &EXPONENTIAL_GRADIENT });
    }
    choices
}

/// LogitBoost is another name for this algorithm with log loss.
pub fn logit_choices(task: Task) -> Vec<LossChoice> {
    loss_choices(task).into_iter().filter(|choice| choice.loss == Some(Loss::LogLoss)).collect()
}

struct Gradient;

impl BoostingAlgorithm for Gradient {
    fn properties(&self) -> Properties {
        Properties {
            importance_rule: ImportanceRule::TotalGain,
            splits_by_squared_error: true,
            reweights: false,
            takes_custom_loss: true,
            ..Properties::of_adaboost(Algorithm::Gradient)
        }
    }

    fn channels(&self, _: &CheckedParams, classes: usize) -> Channels {
        Channels::Gradients { outputs: if classes > 2 { classes } else { 1 } }
    }

    fn start<'a>(&self, start: StrategyStart<'_, '_, 'a>) -> Result<Box<dyn Strategy + 'a>> {
        let StrategyStart { client, context, model, custom_loss, .. } = start;
        let named = context.spec.params.loss.and_then(|name| Some((name, name.differentiable()?)));
        let (loss_name, loss) = named.expect("only differentiable losses choose this algorithm");

        let base = match context.spec.warm_start {
            Some(earlier) => LeafValue::Values(earlier.base_scores().to_vec()),
            None => base_value(client, context, model, loss.base_score())?,
        };
        let round = Round { context, model, rate: 1.0 };
        let largest_residual =
            add_to_all_scores(client, backend_scores(round, std::slice::from_ref(&base)))?;
        let mut base_scores = model.base_scores().to_vec();
        base.add_to(1.0, &mut base_scores);
        model.set_base_scores(base_scores);

        let custom = custom_loss.map(|custom| CustomLossRows::new(custom, client, context));
        let custom = custom.transpose()?;
        let quantile_rows =
            loss.residual_quantile().map(|_| EvalSet::training_sample(client, context, model));
        Ok(Box::new(GradientFit {
            loss_name,
            loss,
            custom,
            quantile_rows: quantile_rows.transpose()?,
            outputs: context.channels.scores_per_row(),
            class_factors: context.class_factors_in_units(),
            starting_weight: context.starting_weight(),
            largest_residual,
            first_largest_residual: largest_residual,
            mean_gradient: 1.0,
        }))
    }

    fn weight_rule(&self, _: &CheckedParams, _: &Model) -> Box<dyn WeightRule> {
        Box::new(ResidualWeights)
    }

    fn chance_error(&self, _: usize) -> Option<f64> {
        None
    }
}

/// The model's base scores, as the value of a leaf. The rows' scores are left at 0.
fn base_value(
    client: &mut Client,
    context: &FitContext,
    model: &Model,
    kind: BaseScore,
) -> Result<LeafValue> {
    if kind == BaseScore::LogOdds {
        return Ok(model.leaf_value_of(context.class_shares().into_iter().map(math::ln)));
    }
    let centre = Centre::on_median(client, context)?;
    let score = if kind == BaseScore::Mean { centre.mean(client, context)? } else { centre.median };
    centre.undo(client)?;
    Ok(LeafValue::Values(vec![score]))
}

/// What these leaves add to the back end's scores, which are for the active classes alone.
fn backend_scores(round: Round, leaves: &[LeafValue]) -> Vec<f64> {
    let (classes, mut scores) = (&round.context.classes, Vec::new());
    for value in leaves {
        match value {
            LeafValue::Values(single) if single.len() == 1 => scores.push(single[0]),
            // Only two of the schema's classes are active, so the back end keeps one lead.
            LeafValue::Values(by_class) if classes.len() <= 2 => {
                scores.push(by_class[classes[classes.len() - 1]] - by_class[classes[0]]);
            }
            _ => round.append_class_scores(value, 1.0, &mut scores),
        }
    }
    scores
}

struct GradientFit<'a> {
    loss_name: Loss,
    loss: &'static dyn DifferentiableLoss,
    /// Gives the derivatives in place of `loss`.
    custom: Option<CustomLossRows<'a>>,
    /// The rows on which the loss's quantile of the residuals is measured, if it wants one.
    quantile_rows: Option<EvalSet>,
    outputs: usize,
    class_factors: Vec<f64>,
    starting_weight: f64,
    /// In regression, the largest absolute residual now and before the first round.
    largest_residual: f64,
    first_largest_residual: f64,
    /// The mean size of the gradient in this round.
    mean_gradient: f64,
}

impl GradientFit<'_> {
    fn residual_sizes(&self) -> ResidualSizes {
        let wanted = self.quantile_rows.as_ref().zip(self.loss.residual_quantile());
        let quantile = wanted.map_or(0.0, |(rows, share)| rows.residual_quantile(share));
        ResidualSizes { largest: self.largest_residual, quantile }
    }

    fn is_regression(&self) -> bool {
        self.loss.task() == Task::Regression
    }
}

impl Strategy for GradientFit<'_> {
    fn prepare_round(&mut self, client: &mut Client) -> Result<RoundTarget> {
        let residuals = self.residual_sizes();
        let ScaledGradients { source, gradient_scale, hessian_scale } = match &mut self.custom {
            Some(custom) => custom.gradients(client, self.outputs)?,
            None => {
                let scale = self.loss.gradient_scale(residuals);
                let source = GradientSource::Loss { loss: self.loss_name, scale };
                ScaledGradients { source, gradient_scale: scale, hessian_scale: 1.0 }
            }
        };
        let class_factors = self.class_factors.clone();
        let root_sums =
            client.send(ComputeGradients { source, class_factors, uses_sample_weights: true })?.0;

        let by_output = root_sums.as_chunks::<3>().0.iter();
        let sizes: f64 = by_output.map(|&[_, up, down]| up as f64 + down as f64).sum();
        // With an output for each class, what one class lacks the others have, and counts twice.
        let counted = self.outputs.min(2) as f64;
        self.mean_gradient = sizes * gradient_scale / self.starting_weight / counted;

        let step_unit = gradient_scale / hessian_scale;
        let mut max_step = self.loss.max_step(residuals) / step_unit;
        if self.custom.is_some() && self.is_regression() {
            max_step = max_step.max(CUSTOM_STEP_LIMIT);
        }
        let max_step = max_step.min(MAX_STEP_LIMIT);
        Ok(RoundTarget {
            objective: Objective::of_newton_steps(self.outputs, &root_sums, max_step, step_unit),
            root_sums,
            weight_scales: vec![0.0; self.class_factors.len()],
        })
    }

    fn leaf_value(&self, round: Round, target: &RoundTarget, sums: &[u64]) -> LeafValue {
        // The classes' steps are taken together, so each is shortened (Friedman, 2001, eq. 32).
        let share = if self.outputs > 1 { 1.0 - 1.0 / self.outputs as f64 } else { 1.0 };
        round.leaf_value_of(target.objective.steps(sums).map(|step| round.rate * share * step))
    }

    fn evaluate(
        &mut self,
        _: &mut Client,
        round: Round,
        leaves: &mut FittedLeaves,
    ) -> Result<RoundOutcome> {
        let score_size = if self.is_regression() { self.mean_gradient } else { 1.0 };
        let has_no_signal = round.has_no_signal(leaves, score_size);
        let is_fitted = match self.is_regression() {
            true => self.largest_residual <= f64::EPSILON * self.first_largest_residual,
            false => has_no_signal && self.mean_gradient <= FITTED_GRADIENT,
        };
        let has_diverged = self.largest_residual > DIVERGED_GROWTH * self.first_largest_residual;
        let status = if is_fitted {
            RoundStatus::Perfect
        } else if has_diverged || has_no_signal {
            round.useless_unless_first()
        } else {
            RoundStatus::Useful
        };
        Ok(RoundOutcome { vote: 1.0, error: self.mean_gradient, status })
    }

    fn update_rows(
        &mut self,
        client: &mut Client,
        round: Round,
        leaves: &FittedLeaves,
        _: f64,
    ) -> Result<f64> {
        let values = backend_scores(round, &leaves.values);
        let largest = client.send(AddScores { leaves: leaves.nodes(), values })?;
        self.largest_residual = largest.0.unwrap_or(0.0);
        Ok(0.0)
    }

    fn observe_tree(&mut self, model: &Model, tree: &Tree, _: &[LeafValue]) {
        if let Some(rows) = &mut self.quantile_rows {
            rows.add_tree(model, tree, &[]);
        }
    }
}

/// Factors stay between these, which keeps their squares normal numbers.
const MIN_FACTOR: f64 = 1e-140;
const MAX_FACTOR: f64 = 1e140;

/// Gradient boosting has no weights, so for diagnostics a row counts by how far off it is: its
/// absolute residual, or the probability given to the wrong classes. Its state is its scores.
struct ResidualWeights;

impl WeightRule for ResidualWeights {
    fn initial_state(&self, model: &Model) -> Vec<f64> {
        vec![0.0; model.base_scores().len()]
    }

    fn add_scores(&self, _: &Model, _: ReplayedRows, scores: &[f64], states: &mut [f64]) {
        states.iter_mut().zip(scores).for_each(|(state, score)| *state += score);
    }

    fn write_factors(&self, model: &Model, rows: ReplayedRows, states: &[f64], out: &mut [f64]) {
        if model.task() == Task::Regression {
            for (out, (target, score)) in out.iter_mut().zip(rows.targets.iter().zip(states)) {
                *out = (target - score).abs().clamp(MIN_FACTOR, MAX_FACTOR);
            }
            return;
        }
        let classes = model.class_shares().len();
        let mut probabilities = vec![0.0; out.len() * classes];
        model.write_softmax(states, 1.0, &mut probabilities);
        let by_row = probabilities.chunks_exact_mut(classes).zip(rows.classes);
        for (out, (probabilities, &class)) in out.iter_mut().zip(by_row) {
            // Summing the others keeps the digits that subtracting from 1 would lose.
            probabilities[class as usize] = MIN_FACTOR;
            *out = probabilities.iter().sum();
        }
    }
}
