//! The model of a classifier that found nothing to learn.

use stumpwise_model::{Leaf, Model, Node, StopReason, Task, Tree};

use crate::boost::CheckedParams;

/// Whether a classifier's rounds never look at a feature.
pub fn learned_nothing(model: &Model) -> bool {
    model.task() == Task::Classification && model.trees().iter().all(|tree| tree.nodes.len() == 1)
}

/// Whether [`predict_class_frequencies`] is for this model. The rounds of gbm already lead to those,
/// and its users count on finding them all.
pub fn falls_back(model: &Model, params: &CheckedParams) -> bool {
    learned_nothing(model) && (!params.properties.searches_lines || model.trees().is_empty())
}

/// Replaces the rounds by one leaf, of this many rows, whose probabilities are the class
/// frequencies.
pub fn predict_class_frequencies(model: &mut Model, rows: u64) {
    let shares = model.class_shares();
    let leaf = Leaf {
        value: model.log_share_value(shares, 1.0),
        rows,
        cover: 1.0,
        weight: 1.0,
        class_weights: (0..)
            .zip(shares.iter().copied())
            .filter(|&(_, share)| share > 0.0)
            .collect(),
        squared_error: None,
    };
    let error = (1.0 - shares.iter().fold(0.0, |a: f64, &b| a.max(b))).max(0.0);
    model.truncate(0);
    model.set_base_scores(vec![0.0; model.base_scores().len()]);
    let nodes = vec![Node::Leaf(leaf)];
    model.push_tree(Tree { vote: 1.0, rate: 1.0, error, log_normalizer: 0.0, nodes });

    let has_choice = model.present_classes() > 1;
    let record = model.training_mut();
    record.validation_loss.clear();
    if has_choice && record.stop_reason != StopReason::Interrupted {
        record.stop_reason = StopReason::NoBetterThanChance;
    }
}
