//! A regressor's metrics, with those of the loss that its parameters name.

use stumpwise_model::support::unit_of;
use stumpwise_model::{Model, Result, Scores, ValueMetrics};

use super::Params;
use crate::loss::ScoredRows;

/// A model whose parameters cannot be read gets the usual metrics alone.
pub fn value_metrics(
    model: &Model,
    scores: &Scores,
    targets: &[f64],
    weights: Option<&[f64]>,
) -> Result<ValueMetrics> {
    let mut metrics = ValueMetrics::new(targets, &model.values(scores), weights)?;
    if let Ok(params) = Params::of(model)
        && let Some(loss) = params.loss.and_then(|loss| loss.differentiable())
        && loss.link() == model.link()
    {
        let unit = unit_of(weights.unwrap_or_default());
        let weight_of = |row: usize| weights.map_or(1.0, |all| all[row] / unit);
        let weights = &Vec::from_iter((0..targets.len()).map(weight_of));
        let rows = ScoredRows { classes: &[], targets, scores: &scores.flat(), weights };
        loss.add_metrics(params.loss_settings(), rows, &mut metrics);
    }
    Ok(metrics)
}
