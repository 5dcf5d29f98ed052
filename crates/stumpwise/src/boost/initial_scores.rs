//! Starts the rows' scores from the predictions of an estimator of the caller's.
//!
//! A model cannot hold that estimator. Its base scores are 0, and the caller adds the estimator's
//! predictions again whenever it predicts, with [`add_initial_scores`].

use ndarray::{Array2, ArrayView2};
use stumpwise_model::support::math;
use stumpwise_model::{Error, LeafValue, Link, Model, Result, Scores, Task};

use super::{EvalSet, FitContext, InitialEstimator, ValidationRows};
use crate::backend::{AddRowScores, Client};

/// Adds to the scores of some rows those that stand for an [`InitialEstimator`]'s predictions.
pub fn add_initial_scores(
    model: &Model,
    predictions: ArrayView2<f64>,
    scores: &mut Scores,
) -> Result<()> {
    scores.values += &scores_of(model, predictions, scores.values.nrows())?;
    Ok(())
}

/// The inverse of the model's link.
fn scores_of(model: &Model, predictions: ArrayView2<f64>, rows: usize) -> Result<Array2<f64>> {
    let expected = (rows, model.schema().labels().len().max(1));
    if predictions.dim() != expected {
        return Err(Error::Data(format!(
            "the init estimator's predictions have the shape {:?}, but need {expected:?}",
            predictions.dim()
        )));
    }
    let is_log = model.link() == Link::Log;
    let is_invalid = |value: f64| !value.is_finite() || (is_log && value < f64::MIN_POSITIVE);
    if let Some(((row, _), value)) =
        predictions.indexed_iter().find(|(_, value)| is_invalid(**value))
    {
        let needed = if is_log { "a finite number above 0" } else { "a finite number" };
        let problem = format!("gets {value} from the init estimator, but the loss needs {needed}");
        return Err(Error::Row { row, problem });
    }
    if model.task() == Task::Regression {
        return Ok(predictions.mapv(|value| if is_log { math::ln(value) } else { value }));
    }
    // A certain prediction would be a score that no tree could undo.
    let clipped = predictions.mapv(|share| share.clamp(f64::EPSILON, 1.0 - f64::EPSILON));
    let mut scores = Array2::zeros((rows, model.base_scores().len()));
    for (mut scores, shares) in scores.rows_mut().into_iter().zip(clipped.rows()) {
        if scores.len() == 1 {
            let second = shares[shares.len() - 1];
            scores[0] = math::ln(second / (1.0 - second));
        } else {
            scores.assign(&shares.mapv(math::ln));
            scores -= scores.sum() / scores.len() as f64;
        }
    }
    Ok(scores / model.inverse_temperature())
}

/// Has the estimator fitted to the training rows, and adds its scores to theirs and to those of the
/// validation rows.
pub fn start_from(
    estimator: &mut dyn InitialEstimator,
    client: &mut Client,
    context: &FitContext,
    model: &Model,
    validation: Option<&mut EvalSet>,
) -> Result<()> {
    let spec = context.spec;
    let positions: Vec<usize> =
        (0..spec.prepared.rows).map(|row| client.position_of(row)).collect();
    let training = (0..).zip(&positions).filter(|&(row, _)| spec.trains_on(row));
    let predictions = estimator.fit(&Vec::from_iter(training.map(|(_, &at)| at as u32)))?;
    let given = match spec.validation {
        ValidationRows::Given(data) => data.table().rows(),
        ValidationRows::None | ValidationRows::HeldOut(_) => 0,
    };
    // The back end does not know how many rows of weight 0 the table ended with.
    let least_rows = positions.last().map_or(0, |last| last + 1) + given;
    let scores = scores_of(model, predictions.view(), predictions.nrows().max(least_rows))?;
    let columns = if scores.ncols() == 1 { &[0] } else { &context.classes[..] };
    let scores = &scores;
    let values =
        positions.iter().flat_map(|&at| columns.iter().map(move |&column| scores[[at, column]]));
    client.send(AddRowScores { values: values.collect() })?;
    if let Some(rows) = validation {
        let by_row = scores.rows().into_iter().map(|row| LeafValue::Values(row.to_vec()));
        rows.add_initial_scores(model, &Vec::from_iter(by_row));
    }
    Ok(())
}
