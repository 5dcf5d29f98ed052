//! Gradient boosting (Friedman, 2001) by Newton steps, which for log loss is LogitBoost.
//!
//! It serves every [`DifferentiableLoss`] that has curvature, and a [`CustomLoss`](crate::boost::CustomLoss). With more
//! than two classes a round is still one tree, whose leaves hold a step for every class.
//!
//! A leaf's value is one Newton step, clipped to the loss's limit. Unlike in LightGBM there is no L2
//! penalty, and unlike in [gbm](super::gbm) no line search. Only counts and amounts with zeros among
//! them have a [least Hessian](zero_hessian_limit) for a leaf.

use stumpwise_model::support::math;
use stumpwise_model::{ImportanceRule, LeafValue, Link, Model, Result, Task};

use super::gentle::EXPONENTIAL_GRADIENT;
use crate::backend::{AddScores, Channels, Client, ComputeGradients, GradientSource};
use crate::boost::algorithm::{
    BoostingAlgorithm, FittedLeaves, LossChoice, Properties, Round, RoundOutcome, RoundStatus,
    RoundTarget, Strategy, StrategyStart,
};
use crate::boost::base_score::{self, Between, add_to_all_scores};
use crate::boost::custom_loss::{CustomLossRows, ScaledGradients};
use crate::boost::domain::targets_from;
use crate::boost::kept_derivatives::KeptDerivatives;
use crate::boost::quantile::{QuantileRows, Residuals};
use crate::boost::weight_replay::{ReplayedRows, WeightRule};
use crate::boost::{CheckedParams, EvalSet, FitContext};
use crate::loss::{
    BaseScore, DifferentiableLoss, Domain, Loss, LossSettings, ResidualSizes, ScoredRows,
};
use crate::params::{Algorithm, Params};
use crate::tree::{GradientNoise, Objective};

/// A classifier whose mean gradient is at most this has nothing left to learn.
const FITTED_GRADIENT: f64 = 1e-9;

/// A fit ends once its mean gradient or its largest residual has grown by this factor, well before it overflows. Too
/// high a learning rate does that.
pub const DIVERGED_GROWTH: f64 = 1e30;

/// No limit on a step is above this, so that the square of one stays finite.
const MAX_STEP_LIMIT: f64 = 1e100;

/// A custom regression loss may be on any scale, so it may always take steps of this many times
/// its largest gradient divided by its largest Hessian. That is the limit of log loss, whose
/// derivatives are of about that size.
const CUSTOM_STEP_LIMIT: f64 = 4.0;

/// No leaf needs more Hessian than this many average rows have. At a power near 2 the Hessians
/// hardly fall with the scores, and [`zero_hessian_limit`] alone would forbid leaves of a useful size.
const MAX_ROWS_OF_HESSIAN: f64 = 20.0;

pub fn loss_choices(task: Task) -> Vec<LossChoice> {
    let suits = |loss: &dyn DifferentiableLoss| {
        loss.task() == task && loss.max_step(ResidualSizes::default()).is_some()
    };
    let by_newton_steps = Loss::ALL.iter().filter(|loss| loss.differentiable().is_some_and(suits));
    let mut choices: Vec<_> = by_newton_steps
        .map(|&loss| LossChoice { loss: Some(loss), algorithm: &Gradient })
        .collect();
    if task == Task::Classification {
        choices
            .push(LossChoice { loss: Some(Loss::Exponential), algorithm: &EXPONENTIAL_GRADIENT });
    }
    choices.push(LossChoice { loss: Some(Loss::Custom), algorithm: &Gradient });
    choices
}

/// LogitBoost is another name for this algorithm with log loss.
pub fn logit_choices(task: Task) -> Vec<LossChoice> {
    loss_choices(task).into_iter().filter(|choice| choice.loss == Some(Loss::LogLoss)).collect()
}

/// Whole steps fit the noise of a heavy tail at once, so these are small, and more. They are
/// scikit-learn's for its gradient boosting.
pub fn defaults() -> Params {
    Params { n_estimators: 100, learning_rate: 0.1, max_depth: Some(3), ..Params::default() }
}

struct Gradient;

impl BoostingAlgorithm for Gradient {
    fn properties(&self) -> Properties {
        Properties {
            importance_rule: ImportanceRule::TotalGain,
            splits_by_squared_error: true,
            reweights: false,
            ..Properties::of_adaboost(Algorithm::Gradient)
        }
    }

    fn channels(&self, _: &CheckedParams, classes: usize) -> Channels {
        Channels::Gradients { outputs: if classes > 2 { classes } else { 1 } }
    }

    fn start<'a>(&self, start: StrategyStart<'_, '_, 'a>) -> Result<Box<dyn Strategy + 'a>> {
        let StrategyStart { client, context, model, custom_loss, .. } = start;
        // A custom loss takes its limit on steps, and its first guess at the base scores, from the
        // task's default.
        let names = context.spec.params.loss.into_iter().chain(loss_choices(model.task())[0].loss);
        let (loss_name, loss) = names
            .filter_map(|name| Some((name, name.differentiable()?)))
            .next()
            .expect("each task's default loss is differentiable");
        let custom = custom_loss.map(|custom| CustomLossRows::new(custom, client, context));
        let mut custom = custom.transpose()?;

        let settings = context.spec.params.loss_settings();
        let zero_hessian_limit = zero_hessian_limit(client, context, loss)?;
        let base = match (context.spec.warm_start, &mut custom) {
            (Some(earlier), _) => {
                model.training_mut().has_raw_scores = earlier.training().has_raw_scores;
                LeafValue::Values(base_score::continued(earlier, model))
            }
            (None, None) => base_value(client, context, model, loss.base_score(settings))?,
            (None, Some(custom)) => {
                let usual = base_value(client, context, model, loss.base_score(settings))?;
                let round = Round { context, model, rate: 1.0 };
                let usual = backend_scores(round, &[usual]);
                let scores = custom.base_scores(usual.clone())?;
                let base = round.leaf_value_of(scores.iter().copied());
                model.training_mut().has_raw_scores =
                    model.task() == Task::Regression && custom.has_link(usual[0], scores[0])?;
                base
            }
        };
        let round = Round { context, model, rate: 1.0 };
        let largest_residual =
            add_to_all_scores(client, backend_scores(round, std::slice::from_ref(&base)))?;
        let mut base_scores = model.base_scores().to_vec();
        base.add_to(1.0, &mut base_scores);
        model.set_base_scores(base_scores);

        Ok(Box::new(GradientFit {
            noise: gradient_noise(context),
            loss_name,
            loss,
            custom,
            undersamples: context.spec.params.undersample,
            settings,
            kept: KeptDerivatives::new(context, loss_name, true),
            all_rows: context.all_rows(),
            outputs: context.channels.scores_per_row(),
            class_factors: context.class_factors_in_units(),
            starting_weight: context.starting_weight(),
            largest_residual,
            first_largest_residual: largest_residual,
            mean_gradient: 1.0,
            first_mean_gradient: None,
            hessian_scale: 1.0,
            zero_hessian_limit,
        }))
    }

    fn weight_rule(&self, _: &CheckedParams, _: &Model) -> Box<dyn WeightRule> {
        Box::new(ResidualWeights)
    }

    fn chance_error(&self, _: usize) -> Option<f64> {
        None
    }
}

/// The least Hessian that a leaf needs, divided by the number of rows. The rows' scores must be 0.
///
/// On a logarithmic scale, the Newton step of a leaf of zeros never shrinks. Its predictions would
/// fall without end, and the next row there with a target above 0 would outweigh all others in the
/// deviance. No table can show a mean below its least positive target spread over all its rows, so
/// a leaf needs the Hessian that the whole table would have at that mean. For counts, that is to
/// expect one event.
fn zero_hessian_limit(
    client: &mut Client,
    context: &FitContext,
    loss: &dyn DifferentiableLoss,
) -> Result<f64> {
    let (all, settings) = (context.all_rows(), context.spec.params.loss_settings());
    if loss.domain(settings) != Domain::NotNegative {
        return Ok(0.0);
    }
    let positive = targets_from(client, f64::MIN_POSITIVE)?;
    let has_both = (1..all.cover).contains(&positive.cover);
    Ok(if has_both { loss.hessian_of_zero(settings, positive.min / all.rows as f64) } else { 0.0 })
}

/// Under log loss a row's gradient has the variance p(1−p), which is its Hessian. That holds for
/// sums too if all rows weigh the same.
fn gradient_noise(context: &FitContext) -> GradientNoise {
    let (params, prepared) = (context.spec.params, context.spec.prepared);
    let weighs_rows = prepared.lightest_weight < 1.0 || params.class_weight.is_some();
    if params.loss != Some(Loss::LogLoss) || weighs_rows || params.undersample {
        return GradientNoise::Unknown;
    }
    GradientNoise::PerHessian(context.starting_weight() / context.training_rows() as f64)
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
    Ok(LeafValue::Values(vec![base_score::of_targets(client, context, kind, Between::Lower)?]))
}

/// The sizes of these rows' residuals, with their quantile at `share` if there is one.
pub fn residual_sizes(
    client: &mut Client,
    rows: QuantileRows,
    share: Option<f64>,
    largest: f64,
) -> Result<ResidualSizes> {
    let sizes = Residuals { is_absolute: true, ..Residuals::signed(largest) };
    let quantile = share.map_or(Ok(0.0), |share| sizes.at(client, rows.at_share(share)))?;
    Ok(ResidualSizes { largest, quantile })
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
    settings: LossSettings,
    noise: GradientNoise,
    /// The derivatives of a loss whose gradients have no known bound.
    kept: KeptDerivatives,
    all_rows: QuantileRows,
    undersamples: bool,
    outputs: usize,
    class_factors: Vec<f64>,
    starting_weight: f64,
    /// In regression, the largest absolute residual now and before the first round.
    largest_residual: f64,
    first_largest_residual: f64,
    /// The mean size of the gradient in this round, and in the first.
    mean_gradient: f64,
    first_mean_gradient: Option<f64>,
    /// What the Hessians of this round were divided by.
    hessian_scale: f64,
    /// See [`zero_hessian_limit`].
    zero_hessian_limit: f64,
}

impl GradientFit<'_> {
    fn gradients(
        &mut self,
        client: &mut Client,
        residuals: ResidualSizes,
    ) -> Result<ScaledGradients> {
        if let Some(custom) = &mut self.custom {
            return custom.gradients(client, self.outputs);
        }
        let Some(bounded) = self.loss.bounded() else {
            self.kept.evaluate(client, self.loss.parameter(self.settings, residuals))?;
            let (gradient_scale, hessian_scale) =
                (self.kept.gradient_scale(), self.kept.hessian_scale());
            return Ok(ScaledGradients {
                source: self.kept.for_newton_steps(),
                gradient_scale,
                hessian_scale,
            });
        };
        let scale = bounded.gradient_scale(residuals);
        let source = GradientSource::Loss { loss: self.loss_name, scale };
        Ok(ScaledGradients { source, gradient_scale: scale, hessian_scale: 1.0 })
    }

    /// The least share that a leaf needs of the root's Hessian, which has this sum.
    fn min_leaf_share(&self, root_hessian: u64) -> f64 {
        let mean_hessian = root_hessian.max(1) as f64 / self.starting_weight * self.hessian_scale;
        let most = MAX_ROWS_OF_HESSIAN / self.all_rows.rows as f64;
        (self.zero_hessian_limit / mean_hessian.max(f64::MIN_POSITIVE)).min(most)
    }

    /// Whether the scores are on the scale of the targets. A custom loss's may be on any.
    fn has_residuals(&self) -> bool {
        self.custom.is_none() && self.loss.link() == Link::Identity
    }

    fn is_regression(&self) -> bool {
        self.loss.task() == Task::Regression
    }
}

impl Strategy for GradientFit<'_> {
    fn prepare_round(&mut self, client: &mut Client) -> Result<RoundTarget> {
        let share = self.loss.residual_quantile(self.settings);
        let residuals = residual_sizes(client, self.all_rows, share, self.largest_residual)?;
        let ScaledGradients { source, gradient_scale, hessian_scale } =
            self.gradients(client, residuals)?;
        let class_factors = self.class_factors.clone();
        let step = ComputeGradients { source, class_factors, uses_sample_weights: true };
        let contribution_step = self.undersamples.then(|| step.clone().into());
        let root_sums = client.send(step)?.0;

        let by_output = root_sums.as_chunks::<3>().0.iter();
        let sizes: f64 = by_output.map(|&[_, up, down]| up as f64 + down as f64).sum();
        // With an output for each class, what one class lacks the others have, and counts twice.
        let counted = self.outputs.min(2) as f64;
        self.mean_gradient = sizes * gradient_scale / self.starting_weight / counted;
        self.first_mean_gradient.get_or_insert(self.mean_gradient);

        self.hessian_scale = hessian_scale;
        let step_unit = gradient_scale / hessian_scale;
        let mut max_step = self.loss.max_step(residuals).unwrap_or(0.0) / step_unit;
        if self.custom.is_some() && self.is_regression() {
            max_step = max_step.max(CUSTOM_STEP_LIMIT);
        }
        let max_step = max_step.min(MAX_STEP_LIMIT);
        let objective = Objective {
            min_leaf_share: self.min_leaf_share(root_sums[0]),
            noise: Some(self.noise),
            ..Objective::of_newton_steps(self.outputs, &root_sums, max_step, step_unit)
        };
        Ok(RoundTarget {
            objective,
            root_sums,
            contribution_step,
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
        let score_size = if self.loss.link() == Link::Identity {
            self.mean_gradient / self.hessian_scale
        } else {
            1.0
        };
        let has_no_signal = round.has_no_signal(leaves, score_size);
        let first_mean_gradient = self.first_mean_gradient.unwrap_or(self.mean_gradient);
        let is_fitted = if self.has_residuals() {
            self.largest_residual <= f64::EPSILON * self.first_largest_residual
        } else if self.custom.is_some() || self.is_regression() {
            self.mean_gradient <= f64::EPSILON * first_mean_gradient
        } else {
            has_no_signal && self.mean_gradient <= FITTED_GRADIENT
        };
        // A robust loss's gradient is bounded, so there only the residuals show it.
        let has_diverged = self.mean_gradient > DIVERGED_GROWTH * first_mean_gradient
            || (self.has_residuals()
                && self.largest_residual > DIVERGED_GROWTH * self.first_largest_residual);
        let status = if is_fitted {
            RoundStatus::Perfect
        } else if has_diverged {
            RoundStatus::Diverged
        } else if has_no_signal {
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
        let step = AddScores { leaves: leaves.nodes(), values };
        if self.is_regression() {
            self.largest_residual = client.send(step)?.0.unwrap_or(0.0);
        } else {
            client.send_with_next(step)?;
        }
        Ok(0.0)
    }

    fn validation_loss(&mut self, model: &Model, rows: &EvalSet) -> Result<Option<f64>> {
        if let Some(custom) = &mut self.custom {
            return custom.validation_loss(rows, model.base_scores()).map(Some);
        }
        let (targets, scores) = (rows.data.target().values(), &rows.scores().flat());
        let rows = ScoredRows { classes: &[], targets, scores, weights: rows.weights() };
        Ok(self.is_regression().then(|| self.loss.validation_loss(self.settings, rows)))
    }
}

/// Factors stay between these, which keeps their squares normal numbers.
const MIN_FACTOR: f64 = 1e-140;
const MAX_FACTOR: f64 = 1e140;

/// Gradient boosting has no weights, so for diagnostics a row counts by how far off it is: its
/// absolute residual, or the probability given to the wrong classes. Its state is its scores.
pub struct ResidualWeights;

impl WeightRule for ResidualWeights {
    fn initial_state(&self, model: &Model) -> Vec<f64> {
        vec![0.0; model.base_scores().len()]
    }

    fn add_scores(&self, _: &Model, _: ReplayedRows, scores: &[f64], states: &mut [f64]) {
        states.iter_mut().zip(scores).for_each(|(state, score)| *state += score);
    }

    fn write_factors(&self, model: &Model, rows: ReplayedRows, states: &[f64], out: &mut [f64]) {
        if model.task() == Task::Regression {
            for (out, (target, &score)) in out.iter_mut().zip(rows.targets.iter().zip(states)) {
                *out = (target - model.value_of(score)).abs().clamp(MIN_FACTOR, MAX_FACTOR);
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
