//! The average of several models as one model. Each of them is a *member* of it.
//!
//! A weighted sum of sums of trees is itself a sum of trees. So an average predicts, explains, saves
//! and exports as any other model does.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::explain::total_gain;
use crate::{Combination, ImportanceRule, LeafValue, Model, Node, StopReason, Tree};

/// One of the fits that a model averages.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Member {
    /// Its share of the average. The shares sum to 1.
    pub weight: f64,
    /// Its training parameters by name.
    pub params: Map<String, Value>,
}

impl Model {
    /// Whether it can be a member of an [average](Model::average).
    pub fn can_be_averaged(&self) -> bool {
        self.combination == Combination::Sum && self.trees_per_round() == 1
    }

    /// The model whose scores are the weighted mean of the members' calibrated scores, and whose
    /// feature importances are that of theirs. Its temperature is 1, and all else is the first's.
    ///
    /// The members' trees take turns, so that its first rounds hold the first rounds of each.
    ///
    /// # Panics
    /// If there is no member, if one [cannot be averaged](Model::can_be_averaged), or if their
    /// schemas differ.
    pub fn average(mut members: Vec<(Model, f64)>) -> Model {
        let schema = &members[0].0.schema;
        let suits = |(model, _): &(Model, f64)| model.can_be_averaged() && model.schema == *schema;
        assert!(members.iter().all(suits), "members must be sums of trees on one schema");
        let mut base_scores = vec![0.0; members[0].0.base_scores.len()];
        let (mut placed, mut records) = (Vec::new(), Vec::new());
        for (model, weight) in &mut members {
            let factor = *weight * model.inverse_temperature();
            let own_base = base_scores.iter_mut().zip(&model.base_scores);
            own_base.for_each(|(sum, own)| *sum += factor * own);
            let (gain_factors, count) = (model.importance_of_gains(), model.trees.len() as f64);
            for (at, mut tree) in std::mem::take(&mut model.trees).into_iter().enumerate() {
                tree.scale(factor, *weight * gain_factors[at]);
                placed.push((at as f64 / count, tree));
            }
            records.push(Member { weight: *weight, params: model.training.params.clone() });
        }
        placed.sort_by(|(a, _), (b, _)| a.total_cmp(b));

        let (mut average, _) = members.swap_remove(0);
        average.trees = placed.into_iter().map(|(_, tree)| tree).collect();
        average.importance_rule = ImportanceRule::TotalGain;
        average.set_base_scores(base_scores);
        average.set_inverse_temperature(1.0);
        average.training.members = records;
        average.training.stop_reason = StopReason::Averaged;
        average.training.training_loss = Default::default();
        average
    }

    /// For each tree, the share of the feature importances that a gain of 1 in it makes.
    fn importance_of_gains(&self) -> Vec<f64> {
        let total: f64 = self.trees.iter().map(|tree| self.importance_of(tree)).sum();
        let of_tree = |tree| self.importance_of(tree) / total / total_gain(tree);
        self.trees.iter().map(of_tree).map(|own| if own.is_finite() { own } else { 0.0 }).collect()
    }
}

impl Tree {
    /// Multiplies its values and its gains. The weights of its round then describe no boosting, so
    /// they are dropped where a model may lack them.
    fn scale(&mut self, value_factor: f64, gain_factor: f64) {
        self.rate *= value_factor;
        self.log_normalizer = 0.0;
        for node in &mut self.nodes {
            match node {
                Node::Split(split) => split.gain *= gain_factor,
                Node::Leaf(leaf) => {
                    leaf.class_weights = Vec::new();
                    if let LeafValue::Values(values) = &mut leaf.value {
                        values.iter_mut().for_each(|value| *value *= value_factor);
                    }
                }
            }
        }
    }
}
