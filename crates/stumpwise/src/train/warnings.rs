//! What the user is told after a fit.

use stumpwise_model::{Label, Model, StopReason, Task};

use super::learned_nothing;
use crate::boost::CheckedParams;
use crate::loss::Loss;
use crate::params::{Calibration, Params, Scoring};

/// A target of numbers looks like a quantity if it has more classes than this, and fewer rows than
/// this for each.
const MANY_CLASSES: usize = 20;
const FEW_ROWS_PER_CLASS: u64 = 20;

/// The warnings for a model that was fitted to a table of this many rows.
pub fn of(model: &Model, params: &CheckedParams, rows: u64) -> Vec<String> {
    let (labels, mut warnings) = (model.schema().labels(), Vec::new());
    let goes_on_regardless = params.properties.searches_lines;
    if (model.stop_reason() == StopReason::NoBetterThanChance || goes_on_regardless)
        && learned_nothing(model)
    {
        warnings.push(
            "No tree was better than chance, so the model only gives the class frequencies. \
             If the features matter only together, try deeper trees (max_depth). \
             If you set a min_* parameter, it may rule out every split."
                .into(),
        );
    }
    let has_no_split = model.trees().iter().all(|tree| tree.nodes.len() == 1);
    if model.task() == Task::Regression
        && has_no_split
        && model.stop_reason() != StopReason::PerfectFit
    {
        warnings.push(
            "No tree found a split, so the model is a constant. \
             Check the features and the min_* parameters."
                .into(),
        );
    }
    if params.learning_rate >= params.properties.overshooting_rate {
        warnings.push(format!(
            "With learning_rate={}, each step overshoots so far that it cannot lower the loss. \
             Use 1 or less.",
            params.learning_rate
        ));
    }
    let is_text = matches!(labels.first(), Some(Label::Text(_)));
    if is_text && labels.len() > MANY_CLASSES && labels.len() as u64 * 2 > rows {
        warnings.push(format!(
            "The target has {} distinct labels in {rows} rows, so it looks like ids or free text, \
             and not like classes. Check that it is the right column.",
            labels.len()
        ));
    }
    if labels.len() > MANY_CLASSES && labels.len() as u64 * FEW_ROWS_PER_CLASS > rows && !is_text {
        warnings.push(format!(
            "The target has {} distinct numbers in {rows} rows, and each is taken as a class. \
             If it is a quantity, use the regressor (AdaBoostRegressor, or --task regression).",
            labels.len()
        ));
    }
    if let Some(warning) = model.raw_scores_warning().filter(|_| params.scoring != Scoring::Loss) {
        warnings.push(format!("{warning} Use scoring=\"loss\" in place of {}.", params.scoring));
    }
    // scikit-learn's estimator checks set this one alone, so it cannot be an error.
    if !params.stops_early() && params.patience() != Params::default().patience() {
        warnings.push("n_iter_no_change has no effect with early_stopping=False.".into());
    }
    // A grid of losses may hold these for some of them, so they cannot be errors either.
    if params.alpha != Params::default().alpha
        && !matches!(params.loss, Some(Loss::Quantile | Loss::Huber))
    {
        warnings.push("alpha has no effect unless the loss is quantile or huber.".into());
    }
    if params.power != Params::default().power && params.loss != Some(Loss::Tweedie) {
        warnings.push("power has no effect unless the loss is tweedie.".into());
    }
    warnings.extend(of_costs(params));
    warnings
}

/// The class of least expected cost is only as good as the probabilities.
fn of_costs(params: &Params) -> Option<String> {
    params.cost_matrix.as_ref()?;
    let settings = [
        ("class_weight", params.class_weight.is_some()),
        ("undersample", params.undersample),
        ("calibration=sklearn", params.calibration == Calibration::Sklearn),
    ];
    let (name, _) = settings.into_iter().find(|(_, is_used)| *is_used)?;
    Some(format!(
        "cost_matrix takes the probabilities for the true rates, but {name} moves them away from \
         those of the training rows. Leave it out, unless you mean it to."
    ))
}
