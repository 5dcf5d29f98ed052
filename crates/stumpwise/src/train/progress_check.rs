//! Finds out whether a fit has ended worse than it began.
//!
//! Boosting lowers its own loss in every round unless its steps overshoot. But they can, and that
//! loss is not always the error that the user will see. So the finished model is compared with a
//! constant prediction, the largest class or the mean, on a sample of its own training rows.

use stumpwise_model::text::number;
use stumpwise_model::{Dataset, Model, Result, StopReason, Task, TrainingLoss};

use crate::backend::Client;
use crate::boost::{FinishedFit, FitSpec, with_class_weights};

/// Enough rows to show a loss of two points of accuracy, and few enough to add next to nothing to
/// the time of a fit.
const SAMPLE_ROWS: usize = 1024;

/// The model counts as worse only if it is so by this many standard errors.
const STANDARD_ERRORS: f64 = 2.0;

/// A weak model may trade a few rows for a better loss, so its error must be this share higher.
const MIN_EXCESS: f64 = 0.1;

/// The mean gradient of a sound fit falls, or for a loss with a kink wavers a little.
const GRADIENT_GROWTH: f64 = 1.5;

/// A warning, if the model fits its own training rows worse than a constant does.
pub fn warning(client: &mut Client, spec: FitSpec, fit: &FinishedFit) -> Result<Option<String>> {
    let (model, params) = (&fit.model, spec.params);
    let advice = "Lower learning_rate, or raise min_samples_leaf.";
    if params.properties.searches_lines {
        return Ok(rise_of_loss(model, spec.old_rounds()).map(|[first, last]| {
            format!(
                "The fit diverged: its training loss grew from {} to {}. {advice}",
                number(first, 4),
                number(last, 4)
            )
        }));
    }
    let own_rounds = &model.trees()[spec.old_rounds()..];
    if let [first, .., last] = own_rounds
        && !params.reweights()
        && (last.error > GRADIENT_GROWTH * first.error
            || model.stop_reason() == StopReason::Diverged)
    {
        return Ok(Some(format!(
            "The fit diverged: its mean gradient grew from {} to {}. {advice}",
            number(first.error, 4),
            number(last.error, 4)
        )));
    }
    // A custom learner cannot be asked again, and a custom loss's scores may be on any scale.
    if model.has_custom_learner() || params.has_custom_loss() {
        return Ok(None);
    }
    let sample = client.fetch_rows(spec.sample_training_rows(SAMPLE_ROWS))?;
    let sample = with_class_weights(sample, &fit.class_factors);
    // The mean is no best constant for absolute error, but a sound fit to squared error stays near
    // it, and so would lose to the median on a skewed target.
    let Errors { of_model, of_constant } = row_errors(model, &sample, spec)?;
    let weights = sample.weights().unwrap_or_default();
    let total: f64 = weights.iter().sum();
    let mean = |errors: &[f64]| errors.iter().zip(weights).map(|(e, w)| e * w / total).sum::<f64>();
    let (model_error, constant_error) = (mean(&of_model), mean(&of_constant));
    let excess = model_error - constant_error;
    let deviations = of_model.iter().zip(&of_constant).zip(weights);
    let squares =
        deviations.map(|((own, other), weight)| ((own - other - excess) * weight / total).powi(2));
    // If the sample is all of the rows, there is no chance in the comparison.
    let unsampled = (1.0 - sample.table().rows() as f64 / fit.training_rows as f64).max(0.0);
    let standard_error = (squares.sum::<f64>() * unsampled).sqrt();
    if excess <= STANDARD_ERRORS * standard_error + MIN_EXCESS * constant_error || excess.is_nan() {
        return Ok(None);
    }
    let comparison = match model.task() {
        Task::Classification => format!(
            "it gets {:.1}% of its training rows wrong, and always predicting the largest class gets \
             {:.1}% wrong",
            100.0 * model_error,
            100.0 * constant_error
        ),
        Task::Regression => format!(
            "its mean absolute error on its training rows is {}, and that of a \
             constant is {}",
            number(model_error, 4),
            number(constant_error, 4)
        ),
    };
    Ok(Some(format!("The fit ended worse than it began: {comparison}. {advice}")))
}

/// The training loss after the first new round and after the last, if it grew far.
fn rise_of_loss(model: &Model, old_rounds: usize) -> Option<[f64; 2]> {
    let TrainingLoss { in_bag, out_of_bag, .. } = &model.training().training_loss;
    // The first sample may have left the worst rows out.
    let first = in_bag.get(old_rounds)?.max(out_of_bag.get(old_rounds).copied().unwrap_or(0.0));
    let last = *in_bag.last()?;
    (last > GRADIENT_GROWTH * first || model.stop_reason() == StopReason::Diverged)
        .then_some([first, last])
}

/// Each row's error: 0 or 1 for classes, and the absolute error for numbers.
struct Errors {
    of_model: Vec<f64>,
    of_constant: Vec<f64>,
}

fn row_errors(model: &Model, sample: &Dataset, spec: FitSpec) -> Result<Errors> {
    let scores = model.scores_of_encoded(sample.table(), spec.threads)?;
    if model.task() == Task::Regression {
        let (targets, weights) = (sample.target().values(), sample.weights().unwrap_or_default());
        let total: f64 = weights.iter().sum();
        let mean: f64 = targets.iter().zip(weights).map(|(target, w)| target * (w / total)).sum();
        let pairs = targets.iter().zip(model.values(&scores));
        return Ok(Errors {
            of_model: pairs.map(|(target, prediction)| (target - prediction).abs()).collect(),
            of_constant: targets.iter().map(|target| (target - mean).abs()).collect(),
        });
    }
    let (classes, shares) = (sample.target().codes(), model.class_shares());
    let largest = (0..shares.len()).max_by(|&a, &b| shares[a].total_cmp(&shares[b])).unwrap_or(0);
    let pairs = classes.iter().zip(model.classes(&scores));
    Ok(Errors {
        of_model: pairs.map(|(&class, predicted)| f64::from(class != predicted)).collect(),
        of_constant: classes.iter().map(|&class| f64::from(class as usize != largest)).collect(),
    })
}
