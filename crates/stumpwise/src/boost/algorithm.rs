//! What sets one boosting algorithm apart from another.
//!
//! A [`BoostingAlgorithm`] is all that is known of an algorithm without rows: what it can be
//! combined with, and how diagnostics read its models. It starts a [`Strategy`], which holds the
//! state of one fit and is called by the boosting loop in every round.

use stumpwise_model::{Combination, ImportanceRule, LeafValue, Model, Result, Tree};

use super::weight_replay::WeightRule;
use super::{CheckedParams, CustomLoss, EvalSet, FitContext};
use crate::backend::{Channels, Client, NodeId, Step};
use crate::loss::Loss;
use crate::params::Algorithm;
use crate::tree::{LeafOrder, NodeStats, Objective};

pub trait BoostingAlgorithm: Sync {
    fn properties(&self) -> Properties;

    /// What histograms sum in a fit with this many active classes.
    fn channels(&self, params: &CheckedParams, classes: usize) -> Channels;

    /// Begins a fit on rows that are in their starting state, and sets the model's base scores.
    fn start<'a>(&self, start: StrategyStart<'_, '_, 'a>) -> Result<Box<dyn Strategy + 'a>>;

    /// How diagnostics rebuild the rows' weights from the trees of this model.
    fn weight_rule(&self, params: &CheckedParams, model: &Model) -> Box<dyn WeightRule>;

    /// The [error](Tree::error) of a tree that has learned nothing, if there is such a figure.
    fn chance_error(&self, _classes: usize) -> Option<f64> {
        Some(0.5)
    }

    /// With three or more classes, how the exponential loss bounds the training error, if it does.
    fn multiclass_error_bound(&self, _classes: usize) -> Option<ErrorBound> {
        None
    }
}

/// What the rest of the crate asks about an algorithm, in place of matching on its name.
#[derive(Clone, Copy)]
pub struct Properties {
    /// Its name as a parameter.
    pub name: Algorithm,
    /// How a model puts its trees together.
    pub combination: Combination,
    pub importance_rule: ImportanceRule,
    /// Whether its criterion is squared error, as opposed to an impurity of classes.
    pub splits_by_squared_error: bool,
    /// Whether each row carries a weight that rounds multiply, as opposed to a gradient.
    pub reweights: bool,
    /// Whether each tree is fitted, without weights, to a sample that is drawn by weight.
    pub resamples_by_weight: bool,
    /// Whether all rows set the leaves' values when only a sample chose the splits. Otherwise a
    /// leaf that is pure in the sample would vote hard against the rows left out.
    pub sets_leaves_from_all_rows: bool,
    /// Whether it is Friedman's machine: each class has a tree of its own, a line search sets the
    /// leaves' values, the training loss is recorded, and `init` applies.
    pub searches_lines: bool,
    pub custom_learners: CustomLearners,
    /// Whether scikit-learn has a formula for its probabilities.
    pub has_scikit_learn_link: bool,
    /// The learning rate from which every step overshoots so far that the loss cannot fall.
    pub overshooting_rate: f64,
}

impl Properties {
    /// Those of an algorithm that reweights rows and adds up its trees' real-valued leaves.
    pub const fn of_adaboost(name: Algorithm) -> Self {
        Self {
            name,
            combination: Combination::Sum,
            importance_rule: ImportanceRule::MeanOverTrees,
            splits_by_squared_error: false,
            reweights: true,
            resamples_by_weight: false,
            sets_leaves_from_all_rows: true,
            searches_lines: false,
            custom_learners: CustomLearners::Refused,
            has_scikit_learn_link: false,
            overshooting_rate: 2.0,
        }
    }
}

/// Whether an algorithm can boost a [`Learner`](super::Learner) of the caller's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CustomLearners {
    Refused,
    /// Only if the learner is fitted to all rows.
    WithoutSampling,
    Accepted,
}

/// One value that the `loss` parameter may have, and the algorithm that then runs.
#[derive(Clone, Copy)]
pub struct LossChoice {
    /// `None` for an algorithm that offers no choice.
    pub loss: Option<Loss>,
    pub algorithm: &'static dyn BoostingAlgorithm,
}

/// The training error is at most `exp(log_factor + per_vote * total vote)` times the product of
/// the rounds' normalizers.
#[derive(Clone, Copy, Default)]
pub struct ErrorBound {
    pub log_factor: f64,
    pub per_vote: f64,
}

/// What [`BoostingAlgorithm::start`] is given.
pub struct StrategyStart<'s, 'c, 'a> {
    pub client: &'s mut Client<'c>,
    pub context: &'s FitContext<'s>,
    /// It has no trees yet.
    pub model: &'s mut Model,
    pub custom_loss: Option<&'a mut dyn CustomLoss>,
    pub has_custom_learner: bool,
}

/// One algorithm's part in one fit. The methods are called in this order: those up to
/// `observe_tree` for every tree, and the others for every round.
pub trait Strategy: Send {
    /// What the next tree is to be fitted to.
    fn prepare_round(&mut self, client: &mut Client) -> Result<RoundTarget>;

    /// The value of a leaf whose channels have these sums.
    fn leaf_value(&self, round: Round, target: &RoundTarget, sums: &[u64]) -> LeafValue;

    /// The weak learner's error and vote. A warm start calls this for its old trees too.
    fn evaluate(
        &mut self,
        client: &mut Client,
        round: Round,
        leaves: &mut FittedLeaves,
    ) -> Result<RoundOutcome>;

    /// What must be added to the vote of a new tree that makes no error, so that the trees before
    /// it cannot outvote it on any training row.
    fn extra_vote_if_perfect(&self, _client: &mut Client, _round: Round) -> Result<f64> {
        Ok(0.0)
    }

    /// Brings the rows' weights or scores up to date with the learner just evaluated, and returns
    /// the round's [`Tree::log_normalizer`].
    fn update_rows(
        &mut self,
        client: &mut Client,
        round: Round,
        leaves: &FittedLeaves,
        vote: f64,
    ) -> Result<f64>;

    /// Is shown each round that is about to join the model, with a custom learner's value for
    /// every row if it has no nodes.
    fn observe_tree(&mut self, _model: &Model, _tree: &Tree, _custom_values: &[LeafValue]) {}

    /// Is called once all trees of a new round have joined the model.
    fn finish_round(
        &mut self,
        _client: &mut Client,
        _context: &FitContext,
        _model: &mut Model,
    ) -> Result<()> {
        Ok(())
    }

    /// The algorithm's own loss on the validation rows, after each round. With `None`, they are
    /// measured by their calibrated log loss or their squared error.
    fn validation_loss(&mut self, _model: &Model, _rows: &EvalSet) -> Result<Option<f64>> {
        Ok(None)
    }

    /// Once the fit has ended: the number of rounds to keep, if the later ones made it worse.
    fn rounds_to_keep(&self, _context: &FitContext, _model: &Model) -> Option<usize> {
        None
    }
}

/// What a round's tree is fitted to.
#[derive(Clone, Debug)]
pub struct RoundTarget {
    pub objective: Objective,
    /// The channels' sums over all training rows.
    pub root_sums: Vec<u64>,
    /// By active class, what a row's weight in the back end is multiplied by to give its share of
    /// all weight.
    pub weight_scales: Vec<f64>,
    /// With `undersample`, the step that gave the rows their contributions, if one did.
    pub contribution_step: Option<Step>,
}

/// A weak learner's leaves, and their values.
pub struct FittedLeaves {
    pub stats: Vec<NodeStats>,
    pub values: Vec<LeafValue>,
    /// The order that monotonic constraints ask of the values.
    pub order: LeafOrder,
    /// Whether the leaves' sums are over all training rows, as opposed to a sample or none.
    pub sums_cover_all_rows: bool,
    /// Each leaf's mean squared error, where the strategy finds it.
    pub squared_errors: Vec<f64>,
}

impl FittedLeaves {
    pub fn nodes(&self) -> Vec<NodeId> {
        self.stats.iter().map(|leaf| leaf.node).collect()
    }
}

/// How a weak learner did.
#[derive(Clone, Copy, Debug)]
pub struct RoundOutcome {
    pub vote: f64,
    pub error: f64,
    pub status: RoundStatus,
}

impl RoundOutcome {
    /// That of a classifier's tree whose leaves hold log odds. The learning rate is in those
    /// already, so its vote is 1.
    pub fn of_real_valued_tree(round: Round, leaves: &FittedLeaves, error: f64) -> Self {
        match round.has_no_signal(leaves, 1.0) {
            true => Self { vote: 0.0, error, status: RoundStatus::Useless },
            false => Self { vote: 1.0, error, status: RoundStatus::Useful },
        }
    }
}

/// What becomes of a weak learner, and of the fit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RoundStatus {
    /// It is kept, and the fit goes on.
    Useful,
    /// It makes no error. It is kept, and ends the fit.
    Perfect,
    /// It is no better than chance. It is dropped, and ends the fit unless the rows can be sampled
    /// again.
    Useless,
    /// It is useless and ends the fit, but is kept, since a model needs at least one round.
    UselessButFirst,
    /// The rounds before it have overshot without end. It is dropped, and ends the fit.
    Diverged,
}

/// Leaf values smaller than this, before the learning rate, are rounding and not signal.
const MIN_SIGNAL: f64 = 1e-11;

/// The round being fitted.
#[derive(Clone, Copy)]
pub struct Round<'a> {
    pub context: &'a FitContext<'a>,
    /// The rounds before it.
    pub model: &'a Model,
    /// Its learning rate, after decay.
    pub rate: f64,
}

impl Round<'_> {
    /// Its position in the model.
    pub fn index(&self) -> usize {
        self.model.round_count()
    }

    /// Whether it is one of the old rounds of a warm start.
    pub fn is_replayed(&self) -> bool {
        self.index() < self.context.spec.old_rounds()
    }

    /// The status of a learner that is no better than chance, in an algorithm whose models cannot
    /// fall back on the class frequencies.
    pub fn useless_unless_first(&self) -> RoundStatus {
        if self.index() == 0 { RoundStatus::UselessButFirst } else { RoundStatus::Useless }
    }

    /// The leaf value that adds these scores: one for each active class, or a single one, which is
    /// a prediction or the lead of the second active class over the first.
    pub fn leaf_value_of(&self, scores: impl Iterator<Item = f64>) -> LeafValue {
        let mut scores: Vec<f64> = scores.collect();
        match scores[..] {
            [_] if self.model.base_scores().len() == 1 => return LeafValue::Values(scores),
            // The schema has more classes than the two that are active.
            [lead] => scores = vec![-lead / 2.0, lead / 2.0],
            _ => {}
        }
        self.model.leaf_value_of(scores.into_iter())
    }

    /// Appends what a leaf adds to each active class's score. A lead is split into two halves of
    /// opposite sign.
    pub fn append_class_scores(&self, value: &LeafValue, vote: f64, out: &mut Vec<f64>) {
        let classes = self.context.classes.iter();
        match value {
            LeafValue::Class(chosen) => {
                out.extend(classes.map(|&class| if class == *chosen as usize { vote } else { 0.0 }))
            }
            LeafValue::Values(lead) if lead.len() == 1 => {
                out.extend(classes.map(|&class| lead[0] * (class as f64 - 0.5)))
            }
            LeafValue::Values(values) => out.extend(classes.map(|&class| values[class])),
            LeafValue::ClassScore { class: own, score } => {
                out.extend(classes.map(|&class| if class == *own as usize { *score } else { 0.0 }))
            }
        }
    }

    /// Whether every leaf value is 0 but for rounding, where scores are of about this size.
    pub fn has_no_signal(&self, leaves: &FittedLeaves, size: f64) -> bool {
        let is_zero = |value: &f64| value.abs() <= MIN_SIGNAL * self.rate * size;
        let all_zero =
            |leaf: &LeafValue| matches!(leaf, LeafValue::Values(all) if all.iter().all(is_zero));
        leaves.values.iter().all(all_zero)
    }
}
