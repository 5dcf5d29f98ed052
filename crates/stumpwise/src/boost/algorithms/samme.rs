//! SAMME (Zhu, Zou, Rosset and Hastie, 2009), which with two classes is discrete AdaBoost.
//!
//! Each leaf votes for its heaviest class, and the tree's vote follows from its weighted error.

use stumpwise_model::support::math;
use stumpwise_model::{Combination, Dataset, LeafValue, Model, Result, Scores, Tree};

use crate::backend::{Channels, Client};
use crate::boost::algorithm::{
    BoostingAlgorithm, CustomLearners, ErrorBound, FittedLeaves, Properties, Round, RoundOutcome,
    RoundStatus, RoundTarget, Strategy, StrategyStart,
};
use crate::boost::leaf_reweighting::{
    ExponentialWeights, LeafReweighting, RELATIVE_ROUNDING, first_largest,
};
use crate::boost::weight_replay::WeightRule;
use crate::boost::{CheckedParams, EvalSet};
use crate::params::Algorithm;

/// How many values are copied to the host at a time to find the largest deficit, which bounds the
/// memory that it takes.
const VALUES_PER_FETCH: usize = 1 << 22;

pub struct Samme;

impl BoostingAlgorithm for Samme {
    fn properties(&self) -> Properties {
        Properties {
            combination: Combination::WeightedVote,
            // A leaf only names a class. The vote, which weighs all rows, says how sure it is.
            sets_leaves_from_all_rows: false,
            custom_learners: CustomLearners::Accepted,
            has_scikit_learn_link: true,
            ..Properties::of_adaboost(Algorithm::Samme)
        }
    }

    fn channels(&self, params: &CheckedParams, classes: usize) -> Channels {
        LeafReweighting::channels(params, classes)
    }

    fn start<'a>(&self, start: StrategyStart<'_, '_, 'a>) -> Result<Box<dyn Strategy + 'a>> {
        let StrategyStart { client, context, model, has_custom_learner, .. } = start;
        let reweighting = LeafReweighting::new(client, context)?;
        let all_rows = || context.spec.sample_training_rows(usize::MAX);
        let training_rows =
            has_custom_learner.then(|| EvalSet::fetch(client, context, model, all_rows()));
        Ok(Box::new(SammeFit { reweighting, training_rows: training_rows.transpose()? }))
    }

    fn weight_rule(&self, _: &CheckedParams, _: &Model) -> Box<dyn WeightRule> {
        Box::new(ExponentialWeights)
    }

    fn chance_error(&self, classes: usize) -> Option<f64> {
        Some(1.0 - 1.0 / classes as f64)
    }

    /// A wrong row's class has at most half of the votes, where the mean class has 1/K of them.
    fn multiclass_error_bound(&self, classes: usize) -> Option<ErrorBound> {
        Some(ErrorBound { log_factor: 0.0, per_vote: 0.5 - 1.0 / classes as f64 })
    }
}

struct SammeFit {
    reweighting: LeafReweighting,
    /// All training rows, if the learner is a custom one, whose votes cannot be asked for later.
    training_rows: Option<EvalSet>,
}

impl Strategy for SammeFit {
    fn prepare_round(&mut self, _: &mut Client) -> Result<RoundTarget> {
        Ok(self.reweighting.target())
    }

    fn leaf_value(&self, round: Round, _: &RoundTarget, sums: &[u64]) -> LeafValue {
        let heaviest = first_largest(&self.reweighting.class_weights(sums));
        LeafValue::Class(round.context.classes[heaviest] as u32)
    }

    fn evaluate(
        &mut self,
        client: &mut Client,
        round: Round,
        leaves: &mut FittedLeaves,
    ) -> Result<RoundOutcome> {
        let error = self.reweighting.weighted_error(client, round, leaves)?;
        let other_classes = round.context.classes.len() as f64 - 1.0;
        let chance = other_classes / (other_classes + 1.0);
        let (vote, status) = if error == 0.0 {
            (1.0, RoundStatus::Perfect)
        } else if error >= chance - RELATIVE_ROUNDING {
            (0.0, RoundStatus::Useless)
        } else {
            (round.rate * math::ln((1.0 - error) / error * other_classes), RoundStatus::Useful)
        };
        Ok(RoundOutcome { vote, error, status })
    }

    /// The most by which any training row's own class trails. It is needed at most once in a fit,
    /// so the rows come to the host a few at a time, and back ends need no step for it.
    fn extra_vote_if_perfect(&self, client: &mut Client, round: Round) -> Result<f64> {
        let Round { context, model, .. } = round;
        if round.index() == 0 {
            return Ok(0.0);
        } else if let Some(rows) = &self.training_rows {
            return Ok(largest_deficit(model, rows.scores(), &rows.data));
        }
        let (spec, mut largest) = (context.spec, 0.0_f64);
        let rows_per_fetch =
            (VALUES_PER_FETCH / model.schema().kinds.len().max(1)).max(EvalSet::SAMPLE_ROWS);
        for first in (0..spec.prepared.rows).step_by(rows_per_fetch) {
            let numbers = first..spec.prepared.rows.min(first + rows_per_fetch as u64);
            let data = client.fetch_rows(numbers.filter(|&row| spec.trains_on(row)).collect())?;
            let scores = model.scores_of_encoded(data.table(), spec.threads)?;
            largest = largest.max(largest_deficit(model, &scores, &data));
        }
        Ok(largest)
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

    fn observe_tree(&mut self, model: &Model, tree: &Tree, custom_values: &[LeafValue]) {
        if let Some(rows) = &mut self.training_rows {
            rows.add_tree(model, tree, custom_values);
        }
    }
}

/// The most by which another class's score exceeds that of a row's own class.
fn largest_deficit(model: &Model, scores: &Scores, data: &Dataset) -> f64 {
    let rows = scores.values.rows().into_iter().zip(data.target().codes());
    let deficits = rows.filter_map(|(row, &class)| {
        let (_, own) = model.class_scores(row).find(|&(other, _)| other == class as usize)?;
        model.class_scores(row).map(|(_, score)| score - own).reduce(f64::max)
    });
    deficits.fold(0.0, f64::max)
}
