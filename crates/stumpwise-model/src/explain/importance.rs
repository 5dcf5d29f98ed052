//! How much a model relies on each feature.

use crate::{ImportanceRule, Model, Tree};

impl Model {
    /// Each feature's share of the fall in impurity, as scikit-learn defines it. The model's
    /// [`ImportanceRule`] says how the trees are weighed.
    pub fn feature_importances(&self) -> Vec<f64> {
        let mut importances = vec![0.0; self.schema.kinds.len()];
        let mut total = 0.0;
        for tree in &self.trees {
            let gain = total_gain(tree);
            let weight = self.importance_of(tree);
            total += weight;
            for split in tree.splits().filter(|split| split.gain > 0.0) {
                importances[split.condition.feature as usize] += weight * (split.gain / gain);
            }
        }
        if total > 0.0 {
            importances.iter_mut().for_each(|importance| *importance /= total);
        }
        importances
    }

    /// What a tree counts for in the feature importances.
    pub(crate) fn importance_of(&self, tree: &Tree) -> f64 {
        match self.importance_rule {
            ImportanceRule::TotalGain => total_gain(tree),
            ImportanceRule::MeanOverTrees => tree.vote,
        }
    }

    /// How many splits test each feature.
    pub fn feature_counts(&self) -> Vec<u64> {
        let mut counts = vec![0; self.schema.kinds.len()];
        for split in self.trees.iter().flat_map(Tree::splits) {
            counts[split.condition.feature as usize] += 1;
        }
        counts
    }
}

pub(crate) fn total_gain(tree: &Tree) -> f64 {
    tree.splits().map(|split| split.gain.max(0.0)).sum()
}
