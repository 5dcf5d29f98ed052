//! Adding rounds to an earlier model, on rows that need not have the same classes and categories.
//!
//! The rows are encoded by a schema that holds the model's classes and categories and their own,
//! and the model is rewritten for that schema. A class that the rows lack takes no part in the new
//! rounds, and is put back afterwards.
//!
//! # Invariant
//!
//! Every round of the earlier model is in the result.

use std::borrow::Cow;

use stumpwise_model::{Error, Link, Model, Result, Schema, StopReason};

use crate::boost::CheckedParams;
use crate::params::{Calibration, Init};
use crate::tree::Constraints;

/// The earlier model, rewritten for `schema`, if rounds can be added to it with these parameters.
pub fn prepare<'a>(
    earlier: &'a Model,
    params: &CheckedParams,
    schema: &Schema,
    has_custom_learner: bool,
) -> Result<Cow<'a, Model>> {
    let refuse = |what: &str, reason: &str| Err(Error::conflict("warm_start", what, reason));
    let old = CheckedParams::of(earlier)?;
    // A model of format 1 does not say that its loss was a custom one.
    let may_have_been_custom = params.has_custom_loss() && (*old).loss.is_none();
    let is_same_kind = old.properties.name == params.properties.name
        && (old.loss == params.loss || may_have_been_custom)
        && (old.init == Some(Init::Custom)) == (params.init == Some(Init::Custom))
        && earlier.has_custom_learner() == has_custom_learner;
    if !is_same_kind {
        let reason = "rounds can only be added to a model of the same kind";
        return refuse("another algorithm, loss or estimator", reason);
    }
    if params.n_estimators < earlier.round_count() {
        return refuse("a smaller n_estimators", "the model already has more rounds than that");
    }
    let constraints = Constraints::new(params, schema)?;
    if let Some(name) = constraints.not_kept_by(&Constraints::new(&old, earlier.schema())?) {
        return refuse(name, "the model was fitted without that constraint, and so may break it");
    }
    match earlier.for_wider_schema(schema) {
        // Under gbm, the one tree of two classes cannot become a tree for each of three.
        Some(model)
            if !params.properties.searches_lines
                || model.base_scores().len() == earlier.base_scores().len() =>
        {
            Ok(model)
        }
        _ => refuse("this data", "its columns, categories or classes differ from the model's"),
    }
}

/// Gives `model` the temperature of `earlier` if no round was asked for, since the same trees
/// should then give the same probabilities. A model that was never calibrated, as after a failed
/// fit, has none to keep.
pub fn keep_calibration(model: &mut Model, earlier: &Model, params: &CheckedParams) {
    let uncalibrated = params.link(earlier.schema().task());
    let was_calibrated = matches!(
        (uncalibrated, earlier.link()),
        (Link::Softmax { inverse_temperature: usual }, Link::Softmax { inverse_temperature: own })
            if own != usual
    );
    let has_no_new_round = params.n_estimators == earlier.round_count();
    if has_no_new_round && was_calibrated && params.calibration == Calibration::Auto {
        model.set_inverse_temperature(earlier.inverse_temperature());
    }
}

/// A warning if no round was asked for. A fit that was interrupted may only lack its calibration.
pub fn no_new_round_warning(earlier: &Model, params: &CheckedParams) -> Option<String> {
    let rounds = earlier.round_count();
    (params.n_estimators == rounds && earlier.stop_reason() != StopReason::Interrupted).then(|| {
        format!(
            "The warm start added no round, since the model already has n_estimators={rounds}. \
             That counts the old rounds too, so raise it."
        )
    })
}

/// Lets `model` predict the classes that `earlier` could, but that had no weight in the new rounds.
/// It gives a warning that names them, if there are any.
pub fn restore_classes(model: &mut Model, earlier: &Model) -> Option<String> {
    let (old, new) = (earlier.class_shares(), model.class_shares());
    let lacking: Vec<usize> =
        (0..new.len()).filter(|&at| new[at] == 0.0 && old[at] > 0.0).collect();
    if lacking.is_empty() {
        return None;
    }
    // Each keeps its old share, and the others divide the rest.
    let rest = 1.0 - lacking.iter().map(|&class| old[class]).sum::<f64>();
    let share = |(&new, &old): (&f64, &f64)| {
        if new > 0.0 { (new * rest).max(f64::MIN_POSITIVE) } else { old }
    };
    model.set_class_shares(new.iter().zip(old).map(share).collect());
    let labels = lacking.iter().map(|&class| &model.schema().labels()[class]);
    Some(format!(
        "These rows give no weight to {}, which the model knows. It can still be predicted, but no \
         new round can favour it, so train on rows of every class now and then.",
        stumpwise_model::text::some_of(labels)
    ))
}
