//! What real and gentle AdaBoost share. They differ only in the formula for a leaf's log odds.
//!
//! Two classes are reweighted by leaf. More are boosted as AdaBoost.MH, in `one_vs_rest`.

use stumpwise_model::{LeafValue, Model, Result};

use super::CheckedParams;
use super::algorithm::{
    BoostingAlgorithm, ErrorBound, FittedLeaves, Properties, Round, RoundOutcome, RoundTarget,
    Strategy, StrategyStart,
};
use super::leaf_reweighting::{ExponentialWeights, LeafReweighting};
use super::one_vs_rest::{OneVsRestFit, OneVsRestWeights};
use super::weight_replay::WeightRule;
use crate::backend::{Channels, Client};

/// A leaf's weights on one yes-or-no question, as shares of all weight.
pub struct LeafWeights {
    pub against: f64,
    pub in_favour: f64,
    /// A small weight that a formula may add to both.
    pub smoothing: f64,
}

/// A leaf's log odds, before the learning rate.
pub type LogOddsFormula = fn(LeafWeights) -> f64;

/// An algorithm whose leaves say how sure they are.
pub struct ConfidenceRated {
    pub properties: Properties,
    pub log_odds: LogOddsFormula,
    /// Whether the history gives a bound on the training error with three or more classes.
    pub bounds_multiclass_error: bool,
}

impl BoostingAlgorithm for ConfidenceRated {
    fn properties(&self) -> Properties {
        self.properties
    }

    fn channels(&self, params: &CheckedParams, classes: usize) -> Channels {
        match classes {
            ..=2 => LeafReweighting::channels(params, classes),
            _ => Channels::OneVsRest { classes },
        }
    }

    fn start<'a>(&self, start: StrategyStart<'_, '_, 'a>) -> Result<Box<dyn Strategy + 'a>> {
        let (client, context, log_odds) = (start.client, start.context, self.log_odds);
        if context.classes.len() > 2 {
            return Ok(Box::new(OneVsRestFit::new(client, context, log_odds)?));
        }
        Ok(Box::new(TwoClassFit { reweighting: LeafReweighting::new(client, context)?, log_odds }))
    }

    fn weight_rule(&self, _: &CheckedParams, model: &Model) -> Box<dyn WeightRule> {
        match model.present_classes() {
            ..=2 => Box::new(ExponentialWeights),
            _ => Box::new(OneVsRestWeights),
        }
    }

    /// Of a wrong row's K weights, those for its own class and for the one predicted have grown
    /// by factors that sum to at least 2.
    fn multiclass_error_bound(&self, classes: usize) -> Option<ErrorBound> {
        let bound = ErrorBound { log_factor: (classes as f64 / 2.0).ln(), per_vote: 0.0 };
        self.bounds_multiclass_error.then_some(bound)
    }
}

struct TwoClassFit {
    reweighting: LeafReweighting,
    log_odds: LogOddsFormula,
}

impl Strategy for TwoClassFit {
    fn prepare_round(&mut self, _: &mut Client) -> Result<RoundTarget> {
        Ok(self.reweighting.target())
    }

    fn leaf_value(&self, round: Round, _: &RoundTarget, sums: &[u64]) -> LeafValue {
        let (weights, smoothing) =
            (self.reweighting.class_weights(sums), round.context.smoothing());
        let leaf = LeafWeights { against: weights[0], in_favour: weights[1], smoothing };
        round.leaf_value_of(std::iter::once(round.rate * (self.log_odds)(leaf)))
    }

    fn evaluate(
        &mut self,
        client: &mut Client,
        round: Round,
        leaves: &mut FittedLeaves,
    ) -> Result<RoundOutcome> {
        let error = self.reweighting.weighted_error(client, round, leaves)?;
        Ok(RoundOutcome::of_real_valued_tree(round, leaves, error))
    }

    fn update_rows(
        &mut self,
        client: &mut Client,
        round: Round,
        leaves: &FittedLeaves,
        vote: f64,
    ) -> Result<f64> {
        self.reweighting.update_rows(client, round, leaves, vote)
    }
}
