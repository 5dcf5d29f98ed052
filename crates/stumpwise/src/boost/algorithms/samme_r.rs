//! SAMME.R (Zhu, Zou, Rosset and Hastie, 2006), as scikit-learn had it until version 1.5.
//!
//! Each leaf adds the logarithms of its classes' shares of its weight, less their mean.

use stumpwise_model::{Combination, LeafValue, Model, Result};

use crate::backend::{Channels, Client};
use crate::boost::CheckedParams;
use crate::boost::algorithm::{
    BoostingAlgorithm, CustomLearners, FittedLeaves, Properties, Round, RoundOutcome, RoundStatus,
    RoundTarget, Strategy, StrategyStart,
};
use crate::boost::leaf_reweighting::{ExponentialWeights, LeafReweighting};
use crate::boost::weight_replay::WeightRule;
use crate::params::Algorithm;

pub struct SammeR;

impl BoostingAlgorithm for SammeR {
    fn properties(&self) -> Properties {
        Properties {
            combination: Combination::MeanLogProbability,
            // A custom learner's probabilities cannot be set again from the rows left out.
            custom_learners: CustomLearners::WithoutSampling,
            has_scikit_learn_link: true,
            ..Properties::of_adaboost(Algorithm::SammeR)
        }
    }

    fn channels(&self, params: &CheckedParams, classes: usize) -> Channels {
        LeafReweighting::channels(params, classes)
    }

    fn start<'a>(&self, start: StrategyStart<'_, '_, 'a>) -> Result<Box<dyn Strategy + 'a>> {
        Ok(Box::new(SammeRFit(LeafReweighting::new(start.client, start.context)?)))
    }

    fn weight_rule(&self, _: &CheckedParams, _: &Model) -> Box<dyn WeightRule> {
        Box::new(ExponentialWeights)
    }

    fn chance_error(&self, classes: usize) -> Option<f64> {
        Some(1.0 - 1.0 / classes as f64)
    }
}

struct SammeRFit(LeafReweighting);

impl Strategy for SammeRFit {
    fn prepare_round(&mut self, _: &mut Client) -> Result<RoundTarget> {
        Ok(self.0.target())
    }

    fn leaf_value(&self, round: Round, _: &RoundTarget, sums: &[u64]) -> LeafValue {
        let weights = self.0.class_weights(sums);
        let total: f64 = weights.iter().sum();
        let mut shares = vec![0.0; round.model.class_shares().len()];
        for (&class, weight) in round.context.classes.iter().zip(&weights) {
            shares[class] = weight / total;
        }
        round.model.log_share_value(&shares, round.rate)
    }

    fn evaluate(
        &mut self,
        client: &mut Client,
        round: Round,
        leaves: &mut FittedLeaves,
    ) -> Result<RoundOutcome> {
        let error = self.0.weighted_error(client, round, leaves)?;
        Ok(match error {
            0.0 => RoundOutcome { vote: 1.0, error, status: RoundStatus::Perfect },
            _ => RoundOutcome::of_real_valued_tree(round, leaves, error),
        })
    }

    fn update_rows(
        &mut self,
        client: &mut Client,
        round: Round,
        leaves: &FittedLeaves,
        vote: f64,
    ) -> Result<f64> {
        self.0.update_rows(client, round, leaves, vote)
    }
}
