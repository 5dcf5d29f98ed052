//! Friedman's gradient boosting machine (2001), as scikit-learn computes it.
//!
//! A tree is fitted by squared error to the negative gradient, and a [line search](LineSearch) then
//! gives each leaf its value. With three or more classes a round has a tree for each, all fitted to
//! the gradients with which the round began and to the same sample.
//!
//! One pass over the rows ends a round and begins the next: it sums the loss that the round left,
//! and keeps the gradients for the trees to come. As in scikit-learn, no round is ever dropped for
//! being useless, and no step is clipped but a logarithm's.

use stumpwise_model::{Error, ImportanceRule, LeafValue, Model, Result, Task, limits};

use super::gradient::{DIVERGED_GROWTH, ResidualWeights, residual_sizes};
use crate::backend::{AddToOneScore, Channels, Client, ComputeGradients, GradientSource, INACTIVE};
use crate::boost::algorithm::{
    BoostingAlgorithm, FittedLeaves, LossChoice, Properties, Round, RoundOutcome, RoundStatus,
    RoundTarget, Strategy, StrategyStart,
};
use crate::boost::base_score::{self, Between, add_to_all_scores};
use crate::boost::kept_derivatives::KeptDerivatives;
use crate::boost::line_search::{GradientLeaves, weight_of};
use crate::boost::quantile::QuantileRows;
use crate::boost::weight_replay::WeightRule;
use crate::boost::{CheckedParams, EvalSet, FitContext};
use crate::loss::{
    BaseScore, DifferentiableLoss, LineSearch, Loss, LossSettings, ScoredRows, mean_loss,
};
use crate::params::{Algorithm, Calibration, Params};
use crate::tree::Objective;

/// A step in log odds is at most this, which only keeps the sum of a million of them finite.
const MAX_LOG_ODDS: f64 = 1e50;

pub fn loss_choices(task: Task) -> Vec<LossChoice> {
    let is_for_task = |loss: &&Loss| loss.differentiable().is_some_and(|loss| loss.task() == task);
    let losses = Loss::ALL.iter().filter(is_for_task);
    losses.map(|&loss| LossChoice { loss: Some(loss), algorithm: &Gbm }).collect()
}

/// Those of scikit-learn's classes.
pub fn defaults() -> Params {
    Params { calibration: Calibration::None, ..super::gradient::defaults() }
}

struct Gbm;

impl BoostingAlgorithm for Gbm {
    fn properties(&self) -> Properties {
        Properties {
            importance_rule: ImportanceRule::TotalGain,
            splits_by_squared_error: true,
            reweights: false,
            sets_leaves_from_all_rows: false,
            searches_lines: true,
            ..Properties::of_adaboost(Algorithm::Gbm)
        }
    }

    fn channels(&self, _: &CheckedParams, _: usize) -> Channels {
        Channels::Gradients { outputs: 1 }
    }

    fn start<'a>(&self, start: StrategyStart<'_, '_, 'a>) -> Result<Box<dyn Strategy + 'a>> {
        let StrategyStart { client, context, model, .. } = start;
        let (spec, settings) = (context.spec, context.spec.params.loss_settings());
        let (name, loss) = spec.params.differentiable_loss().expect("all its losses are");
        limits::check("trees", spec.params.n_estimators * context.trees_per_round, limits::ROUNDS)?;
        if model.present_classes() == 1 && spec.warm_start.is_none() && !spec.is_calibration_fold {
            let problem = "gbm needs two classes or more, but only 1 class has rows of any weight";
            return Err(Error::Data(problem.into()));
        }

        let base_scores = match spec.warm_start {
            Some(earlier) => base_score::continued(earlier, model),
            None => base_scores(client, context, model, loss.base_score(settings))?,
        };
        let of_active_classes =
            context.classes.iter().map(|&class| base_scores.get(class).copied());
        let of_outputs = match base_scores.len() {
            1 => base_scores.clone(),
            _ => of_active_classes.flatten().collect(),
        };
        add_to_all_scores(client, of_outputs)?;
        model.set_base_scores(base_scores);
        if let Some(earlier) = spec.warm_start {
            model.training_mut().training_loss = earlier.training().training_loss.clone();
        }

        let keeps_hessians = matches!(loss.line_search(0.0), LineSearch::FromDerivatives(_));
        Ok(Box::new(GbmFit {
            loss,
            settings,
            outputs: match context.trees_per_round {
                1 => vec![0],
                _ => context.active_class_of.clone(),
            },
            class_factors: context.class_factors_in_units(),
            all_rows: context.all_rows(),
            stops_like_scikit_learn: spec.params.stops_like_scikit_learn(),
            derivatives: KeptDerivatives::new(context, name, keeps_hessians),
            are_current: false,
            first_max_gradient: None,
            tree: 0,
            target: None,
            in_bag_weight: 0,
            last_out_of_bag: None,
        }))
    }

    fn weight_rule(&self, _: &CheckedParams, _: &Model) -> Box<dyn WeightRule> {
        Box::new(ResidualWeights)
    }

    fn chance_error(&self, _: usize) -> Option<f64> {
        None
    }
}

/// The base scores of a new model. The rows' scores are left at 0.
fn base_scores(
    client: &mut Client,
    context: &FitContext,
    model: &Model,
    kind: BaseScore,
) -> Result<Vec<f64>> {
    let mut scores = vec![0.0; model.base_scores().len()];
    if kind == BaseScore::LogOdds {
        model
            .log_share_value(model.class_shares(), 1.0 / model.inverse_temperature())
            .add_to(1.0, &mut scores);
    } else {
        // scikit-learn interpolates only if it is given no weights, not even equal ones.
        let between = if context.spec.prepared.heaviest_weight.is_some() {
            Between::Lower
        } else {
            Between::Interpolated
        };
        scores[0] = base_score::of_targets(client, context, kind, between)?;
    }
    // Finding the score also checks the targets' spread, so that is done even if it is not wanted.
    if context.spec.params.init.is_some() {
        scores.fill(0.0);
    }
    Ok(scores)
}

struct GbmFit {
    loss: &'static dyn DifferentiableLoss,
    settings: LossSettings,
    /// For each tree of a round, the back end's score that it adds to, or [`INACTIVE`].
    outputs: Vec<u16>,
    class_factors: Vec<f64>,
    all_rows: QuantileRows,
    stops_like_scikit_learn: bool,
    derivatives: KeptDerivatives,
    /// Whether those belong to the scores with which this round began.
    are_current: bool,
    first_max_gradient: Option<f64>,
    /// The position in its round of the tree being fitted, and what it is fitted to.
    tree: usize,
    target: Option<RoundTarget>,
    /// The weight of the rows in this round's sample.
    in_bag_weight: u64,
    /// The mean loss on the rows that the last sample left out.
    last_out_of_bag: Option<f64>,
}

impl GbmFit {
    /// `None` for the tree of a class that has no rows.
    fn output(&self) -> Option<usize> {
        Some(self.outputs[self.tree]).filter(|&output| output != INACTIVE).map(usize::from)
    }

    /// Brings the kept derivatives up to date with the scores and with the loss's parameter.
    fn begin_round(&mut self, client: &mut Client) -> Result<()> {
        let usual = self.loss.parameter(self.settings, Default::default());
        if !self.are_current {
            self.derivatives.evaluate(client, usual)?;
            self.are_current = true;
        }
        let (share, largest) =
            (self.loss.residual_quantile(self.settings), self.derivatives.sums.max_residual);
        let residuals = residual_sizes(client, self.all_rows, share, largest)?;
        let parameter = self.loss.parameter(self.settings, residuals);
        if parameter != self.derivatives.parameter() {
            self.derivatives.evaluate(client, parameter)?;
        }
        Ok(())
    }

    fn has_diverged(&mut self) -> bool {
        let sums = self.derivatives.sums;
        let largest = sums.max_gradient.max(sums.max_residual);
        let first = *self.first_max_gradient.get_or_insert(largest);
        !sums.max_gradient.is_finite() || largest > DIVERGED_GROWTH * first.max(f64::EPSILON)
    }

    /// The mean losses on the rows in the sample and, if there are any, on the others.
    fn mean_losses(&mut self, client: &mut Client) -> Result<(f64, Option<f64>)> {
        let total_weight = self.target.as_ref().map_or(0, |target| target.root_sums[0]);
        let [in_bag, out_of_bag] = self.derivatives.evaluate_with_losses(client)?;
        let mean = |sum: f64, weight: u64| (sum / weight as f64).min(f64::MAX);
        let left_out = total_weight.checked_sub(self.in_bag_weight).filter(|&weight| weight > 0);
        Ok((mean(in_bag, self.in_bag_weight), left_out.map(|weight| mean(out_of_bag, weight))))
    }

    fn value_of(&self, score: f64) -> LeafValue {
        match self.outputs.len() {
            1 => LeafValue::Values(vec![score]),
            _ => LeafValue::ClassScore { class: self.tree as u32, score },
        }
    }
}

impl Strategy for GbmFit {
    fn prepare_round(&mut self, client: &mut Client) -> Result<RoundTarget> {
        if self.tree == 0 {
            self.begin_round(client)?;
        }
        // A class without rows gets gradients of 0, and so a tree of one leaf.
        let scale = self.derivatives.gradient_scale();
        let (output, gradient_factor) =
            self.output().map_or((0, 0.0), |output| (output, 1.0 / scale));
        let root_sums = client
            .send(ComputeGradients {
                source: GradientSource::Kept { output, gradient_factor, hessian_factor: None },
                class_factors: self.class_factors.clone(),
                uses_sample_weights: true,
            })?
            .0;
        let target = RoundTarget {
            objective: Objective::of_newton_steps(1, &root_sums, 1.0, scale),
            root_sums,
            contribution_step: None,
            weight_scales: vec![0.0; self.class_factors.len()],
        };
        Ok(self.target.insert(target).clone())
    }

    /// The line search needs all leaves at once, so `evaluate` gives them their values.
    fn leaf_value(&self, _: Round, _: &RoundTarget, _: &[u64]) -> LeafValue {
        LeafValue::Class(0)
    }

    fn evaluate(
        &mut self,
        client: &mut Client,
        round: Round,
        leaves: &mut FittedLeaves,
    ) -> Result<RoundOutcome> {
        let mut outcome = RoundOutcome { vote: 1.0, error: 0.0, status: RoundStatus::Useful };
        if round.is_replayed() {
            return Ok(outcome);
        } else if self.tree == 0 && self.has_diverged() {
            return Ok(RoundOutcome { status: RoundStatus::Diverged, ..outcome });
        }
        self.in_bag_weight = leaves.stats.iter().map(weight_of).sum();
        let record = &round.model.training().training_loss;
        if self.tree == 0 && !leaves.sums_cover_all_rows {
            self.last_out_of_bag = match record.out_of_bag.last() {
                Some(&loss) if loss > 0.0 => Some(loss),
                _ => self.mean_losses(client)?.1,
            };
        }

        let RoundTarget { objective, root_sums, .. } =
            self.target.as_ref().expect("it was prepared");
        let fitted = GradientLeaves {
            context: round.context,
            objective,
            derivatives: &self.derivatives,
            output: self.output().unwrap_or(0),
            leaves: &leaves.stats,
            order: &leaves.order,
        };
        let steps = fitted.steps(client, self.loss.line_search(self.derivatives.parameter()))?;
        // The classes' steps are taken together, so each is shortened (Friedman, 2001, eq. 32).
        let share =
            if self.outputs.len() > 1 { 1.0 - 1.0 / self.outputs.len() as f64 } else { 1.0 };
        let limit = if self.loss.task() == Task::Regression { f64::MAX } else { MAX_LOG_ODDS };
        let value = |step: &f64| self.value_of(round.rate * (share * step).clamp(-limit, limit));
        leaves.values = steps.iter().map(value).collect();
        outcome.error =
            (root_sums[1] + root_sums[2]) as f64 / root_sums[0] as f64 * objective.step_unit;
        Ok(outcome)
    }

    fn update_rows(
        &mut self,
        client: &mut Client,
        _: Round,
        leaves: &FittedLeaves,
        _: f64,
    ) -> Result<f64> {
        if let Some(output) = self.output() {
            let score_of = |value: &LeafValue| match *value {
                LeafValue::ClassScore { score, .. } => score,
                _ => value.only_score(1.0),
            };
            let values = leaves.values.iter().map(score_of).collect();
            client.send_with_next(AddToOneScore { leaves: leaves.nodes(), values, output })?;
        }
        self.tree = (self.tree + 1) % self.outputs.len();
        self.are_current = false;
        Ok(0.0)
    }

    fn finish_round(
        &mut self,
        client: &mut Client,
        context: &FitContext,
        model: &mut Model,
    ) -> Result<()> {
        let (in_bag, out_of_bag) = self.mean_losses(client)?;
        self.are_current = true;
        // A model that was loaded for a warm start may lack the figures of its rounds.
        let before = model.round_count() - 1;
        let record = &mut model.training_mut().training_loss;
        let append = |figures: &mut Vec<f64>, figure| {
            figures.resize(before, 0.0);
            figures.push(figure);
        };
        append(&mut record.in_bag, in_bag);
        let is_sampled = context.spec.params.samples_rows();
        if is_sampled || !record.out_of_bag.is_empty() {
            // A sample may leave no row out, and then tells nothing new.
            let last = self.last_out_of_bag.take();
            let now = out_of_bag.or(last).unwrap_or(0.0);
            append(&mut record.out_of_bag, now);
            append(&mut record.out_of_bag_improvement, last.map_or(0.0, |last| last - now));
        }
        Ok(())
    }

    fn validation_loss(&mut self, model: &Model, rows: &EvalSet) -> Result<Option<f64>> {
        let (target, scores) = (rows.data.target(), rows.scores().flat());
        let classes: Vec<u16> = target.codes().iter().map(|&class| class as u16).collect();
        let rows = ScoredRows {
            classes: &classes,
            targets: target.values(),
            scores: &scores,
            weights: rows.weights(),
        };
        Ok(match model.task() {
            Task::Regression => Some(self.loss.validation_loss(self.settings, rows)),
            Task::Classification => {
                self.stops_like_scikit_learn.then(|| mean_loss(self.loss, 0.0, rows))
            }
        })
    }
}
