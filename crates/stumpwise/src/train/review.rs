//! What is checked before a fit, and what the user is told after it.

use super::FitOptions;
use crate::params::CheckedParams;
use crate::{
    Algorithm, Error, Label, Leaf, Model, Node, Params, Result, Schema, StopReason, Task, Tree,
};

/// Refuses options that do not go with the parameters or the table.
pub fn check_options(params: &CheckedParams, schema: &Schema, options: &FitOptions) -> Result<()> {
    let algorithm = format!("algorithm={}", params.algorithm_for(schema.task()));
    if options.loss.is_some()
        && (params.algorithm_for(schema.task()) != Algorithm::Gradient
            || (**params).loss.is_some_and(|loss| loss != crate::Loss::Linear))
    {
        return Err(Error::conflict(
            "a loss of your own",
            algorithm,
            "it needs algorithm=gradient and no other loss",
        ));
    }
    if options.learner.is_some()
        && !matches!(params.algorithm, Algorithm::Samme | Algorithm::SammeR | Algorithm::R2)
    {
        return Err(Error::conflict(
            "estimator",
            algorithm,
            "only SAMME, SAMME.R and R2 boost other estimators",
        ));
    }
    if options.learner.is_some() && params.algorithm == Algorithm::SammeR && params.draws_rows() {
        let reason = "its probabilities would vote against the rows left out; SAMME allows this";
        return Err(Error::conflict(
            "estimator under SAMME.R",
            "subsample, undersample or weight_trimming",
            reason,
        ));
    }
    if options.learner.is_none() && schema.kinds.is_empty() {
        return Err(Error::Data("the table has no feature columns".into()));
    }
    if options.validation.is_some_and(|data| {
        data.table.rows == 0
            || data.weights().is_some_and(|weights| weights.iter().all(|&weight| weight == 0.0))
    }) {
        return Err(Error::Data("the validation data has no rows of positive weight".into()));
    }
    let Some(warm) = options.warm_start else { return Ok(()) };
    let before = warm.params.check(warm.task())?;
    let reason = if (&warm.schema.names, &warm.schema.kinds, &warm.schema.classes)
        != (&schema.names, &schema.kinds, &schema.classes)
    {
        ("this data", "its columns, categories or classes differ from the model's")
    } else if (before.algorithm, before.loss, warm.has_outside_learner())
        != (params.algorithm, params.loss, options.learner.is_some())
    {
        (
            "another algorithm, loss or estimator",
            "rounds can only be added to a model of the same kind",
        )
    } else if params.n_estimators < warm.trees.len() {
        ("a smaller n_estimators", "the model already has more rounds than that")
    } else {
        return Ok(());
    };
    Err(Error::conflict("warm_start", reason.0, reason.1))
}

/// Whether a classifier's rounds never look at a feature.
pub fn learned_nothing(model: &Model) -> bool {
    model.task() == Task::Classification && model.trees.iter().all(|tree| tree.nodes.len() == 1)
}

/// Replaces the rounds by one leaf that gives the class frequencies.
pub fn fall_back_on_frequencies(model: &mut Model, rows: u64) {
    let class_weights =
        (0..).zip(model.class_shares.iter().copied()).filter(|(_, share)| *share > 0.0).collect();
    let output = model.log_share_output(&model.class_shares, 1.0);
    let leaf = Leaf { output, rows, cover: 1.0, weight: 1.0, class_weights, squared_error: None };
    let error = 1.0 - model.class_shares.iter().fold(0.0, |a: f64, &b| a.max(b));
    model.trees = vec![Tree {
        vote: 1.0,
        rate: 1.0,
        error: error.max(0.0),
        log_normalizer: 0.0,
        nodes: vec![Node::Leaf(leaf)],
    }];
    model.base_scores.fill(0.0);
    model.validation_loss.clear();
    if model.present_classes() > 1 && model.stop_reason != StopReason::Interrupted {
        model.stop_reason = StopReason::NoBetterThanChance;
    }
}

pub fn warnings(model: &Model, rows: u64) -> Vec<String> {
    let (params, labels) = (&model.params, model.schema.labels());
    let mut warnings = Vec::new();
    if model.stop_reason == StopReason::NoBetterThanChance && learned_nothing(model) {
        warnings.push(
            "No tree was better than chance, so the model only gives the class frequencies. \
             If the features matter only together, try deeper trees (max_depth). \
             If you set a min_* parameter, it may rule out every split."
                .into(),
        );
    }
    let has_no_split = model.trees.iter().all(|tree| tree.nodes.len() == 1);
    if model.task() == Task::Regression
        && has_no_split
        && model.stop_reason != StopReason::PerfectFit
    {
        warnings.push("No tree found a split, so the model is a constant. Check the features and the min_* parameters.".into());
    }
    if params.learning_rate >= 2.0 && model.algorithm() != Algorithm::R2 {
        warnings.push(format!(
            "With learning_rate={}, each step overshoots so far that it cannot lower the loss. Use 1 or less.",
            params.learning_rate
        ));
    }
    if labels.len() > 20 && labels.len() as u64 * 20 > rows && !matches!(labels[0], Label::Text(_))
    {
        warnings.push(format!(
            "The target has {} distinct numbers in {rows} rows, and each is taken as a class. \
             If it is a quantity, use the regressor (AdaBoostRegressor, or --task regression).",
            labels.len()
        ));
    }
    // scikit-learn's estimator checks set this one alone, so it cannot be an error.
    if !params.early_stopping && params.n_iter_no_change != Params::default().n_iter_no_change {
        warnings.push("n_iter_no_change has no effect with early_stopping=False.".into());
    }
    warnings
}
