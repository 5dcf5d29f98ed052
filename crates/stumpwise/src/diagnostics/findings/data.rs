//! The checks that point at the data: a leaking feature, and rows that may be mislabelled.

use stumpwise_model::text::{counted, percent};
use stumpwise_model::{Kind, Link, Metrics, Task};

use super::{Advice, Evidence, Finding, FindingKind};

/// With fewer rows than this, chance alone makes columns look perfect and rows look heavy.
const MIN_ROWS: usize = 20;
/// A feature with this share of the importance is all that the model uses.
const SOLE_IMPORTANCE: f64 = 0.9;
/// A model that leaves only this share of a constant's error, or of its variance, is near perfect.
const NEAR_PERFECT: f64 = 0.02;
/// Distinct whole numbers that fill one in this many places of their range were handed out as
/// identifiers. Measurements that dense would repeat.
const IDENTIFIER_SPARSITY: f64 = 10.0;

/// A weaker classifier gets so many rows wrong that its heaviest ones are nothing special.
const MIN_ACCURACY_FOR_SUSPECTS: f64 = 0.7;
/// The share of the weight that a classifier's suspects must hold. With 5% of the labels flipped
/// in classes that do not overlap they hold more, as the tests check.
const HEAVY_CLASS_SUSPECTS: f64 = 0.25;
/// The same for a regressor, whose weights grow more slowly.
const HEAVY_VALUE_SUSPECTS: f64 = 0.2;
/// Their weight must have grown this many times, or they are only heavy by `sample_weight`.
const HEAVY_GROWTH: f64 = 4.0;
/// Fewer suspects than this are worth a look, but are too little evidence to fit in another way.
const MIN_SUSPECTS_FOR_SETTINGS: usize = 15;

pub(super) fn target_leakage(evidence: &Evidence) -> Option<Finding> {
    let (model, rows) = (evidence.model, &evidence.diagnosis.assessments[0]);
    let importances = model.feature_importances();
    if importances.len() < 2 || rows.rows < MIN_ROWS {
        return None;
    }
    let feature =
        (0..importances.len()).max_by(|&a, &b| importances[a].total_cmp(&importances[b]))?;
    // Later rounds split on an identifier only to fit noise. A leak is the best first split there
    // is, though a tree that may choose from only some features can miss it.
    let first_split = model.trees()[0].splits().next()?;
    if first_split.condition.feature as usize != feature && evidence.params.max_features.is_none() {
        return None;
    }
    let name = model.schema().feature_name(feature);
    let (is_near_perfect, result) = match &rows.metrics {
        Metrics::Classes(metrics) => (
            1.0 - metrics.accuracy < NEAR_PERFECT * (1.0 - rows.baseline),
            format!("is right on {} of the rows", percent(metrics.accuracy)),
        ),
        Metrics::Values(metrics) => {
            (1.0 - metrics.r2 < NEAR_PERFECT, format!("has an R² of {:.3}", metrics.r2))
        }
    };
    let importance = percent(importances[feature]);
    let (message, text) = if is_identifier(evidence, feature) {
        let message = format!(
            "The model relies most on {name:?} ({importance} of the importance), which looks like \
             an identifier: a different whole number in every row."
        );
        (message, "If the rows were numbered after their target was known, leave that column out.")
    } else if is_near_perfect && importances[feature] >= SOLE_IMPORTANCE {
        let message =
            format!("The model {result}, and {name:?} alone has {importance} of the importance.");
        (message, "If that column is not known before the target is, leave it out.")
    } else {
        return None;
    };
    Some(Finding::new(FindingKind::TargetLeakage, message, Advice::without_settings(text)))
}

/// Whether a feature is a different whole number in every row, and those numbers are in the order
/// of the rows or close together.
fn is_identifier(evidence: &Evidence, feature: usize) -> bool {
    let column = &evidence.rows.table.columns()[feature];
    let mut values: Vec<f64> =
        evidence.rows.present().into_iter().map(|row| column.get(row as usize)).collect();
    if evidence.model.schema().kinds[feature] != Kind::Number
        || !values.iter().all(|value| value.fract() == 0.0)
    {
        return false;
    }
    let is_in_order = values.is_sorted() || values.iter().rev().is_sorted();
    values.sort_unstable_by(f64::total_cmp);
    let are_distinct = values.windows(2).all(|pair| pair[0] < pair[1]);
    let is_dense = values[values.len() - 1] - values[0] < IDENTIFIER_SPARSITY * values.len() as f64;
    are_distinct && (is_in_order || is_dense)
}

pub(super) fn heavy_rows(evidence: &Evidence) -> Option<Finding> {
    let (weights, rows) = (&evidence.diagnosis.weights, &evidence.diagnosis.assessments[0]);
    let (least_weight, how, causes) = match &rows.metrics {
        Metrics::Classes(metrics) if metrics.accuracy < MIN_ACCURACY_FOR_SUSPECTS => return None,
        Metrics::Classes(_) => {
            (HEAVY_CLASS_SUSPECTS, "gets wrong", "wrong labels, outliers or classes that overlap")
        }
        // These losses expect a residual to grow with the prediction, so a large one is no outlier.
        Metrics::Values(_) if evidence.model.link() == Link::Log => return None,
        Metrics::Values(_) => (HEAVY_VALUE_SUSPECTS, "misses by far", "outliers or wrong targets"),
    };
    let least_weight = least_weight.max(HEAVY_GROWTH * weights.suspect_starting_weight);
    if weights.suspect_weight < least_weight || rows.rows < MIN_ROWS {
        return None;
    }
    let suspects = weights.suspects.len();
    let message = format!(
        "{} that the model still {how} ({} of all) {} {} of the weight. That is the mark of \
         {causes}.",
        counted(suspects, "row", "rows"),
        percent(suspects as f64 / rows.rows as f64),
        if suspects == 1 { "holds" } else { "hold" },
        percent(weights.suspect_weight),
    );
    let target = if evidence.model.task() == Task::Regression { "targets" } else { "labels" };
    let check = format!(
        "Check the heaviest rows' {target} against their source, and keep the rows that are right."
    );
    let advice = match evidence.against_noise().filter(|_| suspects >= MIN_SUSPECTS_FOR_SETTINGS) {
        Some(settings) => Advice::new(
            format!("{check} Gradient boosting in small steps is led astray less by the others."),
            settings,
        ),
        None => Advice::without_settings(check),
    };
    Some(Finding::new(FindingKind::HeavyRows, message, advice))
}
