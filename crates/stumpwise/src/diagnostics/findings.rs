//! What stands out in a diagnosis, in plain words.

use serde::Serialize;
use stumpwise_model::text::{self, counted, grouped, percent};
use stumpwise_model::{Combination, Metrics, Model, StopReason, Task};

use super::curves::best_round;
use super::diagnosis::Diagnosis;
use super::origin::Origin;
use crate::boost::CheckedParams;

/// Something worth knowing about a model.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    /// Which finding it is.
    pub kind: FindingKind,
    /// The finding in a few words.
    pub title: &'static str,
    /// The evidence.
    pub message: String,
    /// What to try.
    pub advice: String,
}

/// The findings that there are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    /// The model does about as well as a constant.
    NoBetterThanGuessing,
    /// Some classes of the rows are never predicted.
    NeverPredicted,
    /// A few rows hold much of the weight.
    HeavyRows,
    /// The loss on held-out rows was lowest well before the last round.
    ValidationTurned,
    /// R2 got worse on its own training rows, and went back to an early round.
    TrainingLossRose,
    /// Many trees are barely better than chance.
    NearChance,
    /// The last rounds were still lowering the loss.
    StillImproving,
}

pub(super) fn of(model: &Model, params: &CheckedParams, diagnosis: &Diagnosis) -> Vec<Finding> {
    let checks =
        [guessing, never_predicted, heavy_rows, turned, rose, near_chance, still_improving];
    checks.iter().filter_map(|check| check(model, params, diagnosis)).collect()
}

fn finding(kind: FindingKind, message: String, advice: impl Into<String>) -> Option<Finding> {
    let title = match kind {
        FindingKind::NoBetterThanGuessing => "The model is no better than guessing",
        FindingKind::NeverPredicted => "Some classes are never predicted",
        FindingKind::HeavyRows => "A few rows hold much of the weight",
        FindingKind::ValidationTurned => "The validation loss turned",
        FindingKind::TrainingLossRose => "Later rounds made it worse",
        FindingKind::NearChance => "Many rounds are near chance",
        FindingKind::StillImproving => "Still improving at the last round",
    };
    Some(Finding { kind, title, message, advice: advice.into() })
}

fn loss_name(model: &Model) -> &'static str {
    if model.task() == Task::Regression { "RMSE" } else { "log loss" }
}

fn guessing(_: &Model, _: &CheckedParams, diagnosis: &Diagnosis) -> Option<Finding> {
    let rows = diagnosis.headline();
    let message = match &rows.metrics {
        Metrics::Classes(metrics) => {
            let classes = metrics.confusion.iter().filter(|row| row.iter().any(|&cell| cell > 0.0));
            let chance = 1.0 / classes.count() as f64;
            // A model that finds a rare class is useful even if its accuracy is no higher.
            (chance < 1.0
                && metrics.accuracy < rows.baseline + 0.05 * (1.0 - rows.baseline)
                && metrics.balanced_accuracy < chance + 0.1 * (1.0 - chance))
                .then(|| {
                    format!(
                        "Its accuracy is {}, and always naming the commonest class scores {}.",
                        percent(metrics.accuracy),
                        percent(rows.baseline)
                    )
                })?
        }
        Metrics::Values(metrics) => (metrics.r2 < 0.05).then(|| {
            format!("Its R² is {:.3}, and always giving the mean scores 0.", metrics.r2)
        })?,
    };
    let advice = "Check that the target and the features belong together, and try a larger \
        max_depth in case the features matter only in combination.";
    finding(FindingKind::NoBetterThanGuessing, message, advice)
}

fn never_predicted(model: &Model, _: &CheckedParams, diagnosis: &Diagnosis) -> Option<Finding> {
    let weight = |of: &dyn Fn(&[Vec<f64>]) -> f64| {
        let matrices = diagnosis.assessments.iter().filter_map(|rows| match &rows.metrics {
            Metrics::Classes(metrics) => Some(of(&metrics.confusion)),
            Metrics::Values(_) => None,
        });
        matrices.sum::<f64>()
    };
    let labels = model.schema().labels();
    let is_ignored = |&class: &usize| {
        weight(&|cells| cells[class].iter().sum()) > 0.0
            && weight(&|cells| cells.iter().map(|row| row[class]).sum()) == 0.0
    };
    let ignored: Vec<usize> = (0..labels.len()).filter(is_ignored).collect();
    if ignored.is_empty() {
        return None;
    }
    let names = ignored.iter().map(|&class| format!("{:?}", labels[class].to_string()));
    let message = format!(
        "The model never names {} of the {} classes, though the rows have them: {}.",
        ignored.len(),
        labels.len(),
        text::some_of(names)
    );
    let advice = if labels.len() > 2 && model.combination() == Combination::WeightedVote {
        "Use a larger max_depth, or algorithm=\"real\", whose leaves vote on every class. If \
         these classes are rare, set class_weight=\"balanced\"."
    } else {
        "If they are rare, set class_weight=\"balanced\". Otherwise use a larger max_depth or \
         more rounds."
    };
    finding(FindingKind::NeverPredicted, message, advice)
}

fn heavy_rows(model: &Model, params: &CheckedParams, diagnosis: &Diagnosis) -> Option<Finding> {
    let (weights, rows) = (&diagnosis.weights, diagnosis.assessments[0].rows);
    let is_regression = model.task() == Task::Regression;
    let (much, how, cause) = match &diagnosis.assessments[0].metrics {
        // A model that gets so many rows wrong is weak, and its heaviest rows are nothing special.
        Metrics::Classes(metrics) if metrics.accuracy < 0.7 => return None,
        Metrics::Classes(_) => {
            (0.25, "gets wrong", "wrong labels, outliers or classes that overlap")
        }
        Metrics::Values(_) => (0.2, "misses by far", "outliers or wrong targets"),
    };
    if weights.suspect_weight < f64::max(much, 4.0 * weights.suspect_starting_weight) || rows < 20 {
        return None;
    }
    let suspects = weights.suspects.len();
    let message = format!(
        "{} that the model still {how} ({} of all) {} {} of the weight. That is the mark of {cause}.",
        counted(suspects, "row", "rows"),
        percent(suspects as f64 / rows as f64),
        if suspects == 1 { "holds" } else { "hold" },
        percent(weights.suspect_weight),
    );
    let remedy = match (params.reweights(), params.weight_bounds) {
        _ if is_regression => {
            "algorithm=\"gradient\" with loss=\"huber\", or a logarithm of the target, limits their pull"
        }
        (false, _) | (_, Some(_)) => "early_stopping=True keeps later rounds from chasing them",
        _ => "weight_bounds=(0, 4) or algorithm=\"logit\" limits their pull",
    };
    let advice = format!(
        "Look at the heaviest rows, and mend or drop the bad ones. If they must stay, {remedy}."
    );
    finding(FindingKind::HeavyRows, message, advice)
}

fn turned(model: &Model, _: &CheckedParams, diagnosis: &Diagnosis) -> Option<Finding> {
    let (rows, rounds) = (diagnosis.headline(), model.trees().len());
    if model.stop_reason() == StopReason::EarlyStopping {
        let message = format!(
            "On the rows that early stopping watched, it was lowest at round {rounds} of the {} \
             that were tried, so the model of that round was kept.",
            model.validation_loss().len().max(rounds)
        );
        let advice = "More rounds will not help. A smaller learning_rate or another max_depth may.";
        return finding(FindingKind::ValidationTurned, message, advice);
    }
    let (losses, name, count) = match rows.origin {
        Origin::HeldOut => (&rows.curves.loss, loss_name(model), rows.curves.rows),
        Origin::Training => (diagnosis.history.validation_loss.as_ref()?, "loss", rows.rows),
    };
    let best = best_round(losses);
    let (least, last) = (losses[best - 1], losses[rounds - 1]);
    // Fewer rows give a rougher curve.
    let rise = 0.02 + 1.0 / (count as f64).sqrt();
    // A single round's loss jumps about, so means over a tenth of the rounds must rise too.
    let means = || losses.windows(rounds.div_ceil(10)).map(|span| span.iter().sum::<f64>());
    let has_risen = means().next_back()? > means().reduce(f64::min)? * (1.0 + rise);
    if !has_risen || last <= least * (1.0 + rise) {
        return None;
    }
    let message = format!(
        "On held-out rows the {name} was lowest at round {best}, at {}, and had risen to {} by \
         round {rounds}.",
        grouped(least, 3),
        grouped(last, 3),
    );
    let advice = format!(
        "Set early_stopping=True or n_estimators={best}, or lower learning_rate or max_depth."
    );
    finding(FindingKind::ValidationTurned, message, advice)
}

fn rose(model: &Model, _: &CheckedParams, _: &Diagnosis) -> Option<Finding> {
    let rounds = model.trees().len();
    let message =
        format!("The training loss rose after round {rounds}, so the fit went back to it.");
    let advice = "R2 chases the largest errors. Use algorithm=\"gradient\", or a larger max_depth.";
    finding(FindingKind::TrainingLossRose, message, advice)
        .filter(|_| model.stop_reason() == StopReason::TrainingLossRose)
}

fn near_chance(model: &Model, _: &CheckedParams, diagnosis: &Diagnosis) -> Option<Finding> {
    let (chance, rounds) =
        (diagnosis.history.chance_error.unwrap_or(f64::INFINITY), model.trees().len());
    let limit = 0.95 * chance;
    let weak = model.trees().iter().filter(|tree| tree.error > limit).count();
    let message = if model.stop_reason() == StopReason::NoBetterThanChance {
        format!(
            "The fit ended after {}: the next tree was no better than chance.",
            counted(rounds, "round", "rounds")
        )
    } else if weak >= 10 && 2 * weak > rounds {
        format!(
            "In {weak} of the {rounds} rounds the tree's error is above {}, where chance is {}. \
             Such rounds add little.",
            percent(limit),
            percent(chance)
        )
    } else {
        return None;
    };
    let advice = match model.combination() {
        Combination::WeightedMedian => "Use a larger max_depth, or algorithm=\"gradient\".",
        Combination::WeightedVote if model.present_classes() > 2 => {
            "Use a larger max_depth, or algorithm=\"real\", whose leaves vote on every class."
        }
        _ => "Use a larger max_depth, so that a tree can combine features, or add better features.",
    };
    finding(FindingKind::NearChance, message, advice)
}

fn still_improving(
    model: &Model,
    params: &CheckedParams,
    diagnosis: &Diagnosis,
) -> Option<Finding> {
    let (rows, rounds) = (diagnosis.headline(), model.trees().len());
    let span = rounds / 5;
    if model.stop_reason() != StopReason::NEstimators || span == 0 {
        return None;
    }
    // Means over the last two fifths, since a single round's figures jump about.
    let fall = |curve: &[f64]| {
        let sum = |end: usize| curve[end - span..end].iter().sum::<f64>();
        1.0 - sum(rounds) / sum(rounds - span)
    };
    let (loss, error) = (fall(&rows.curves.loss), fall(&rows.curves.error));
    let is_falling = loss >= 0.01 && error >= 0.01 && rows.curves.error[rounds - 1] > 0.0;
    if !is_falling || rounds - rows.curves.best_round > span {
        return None;
    }
    let leaves: usize = model.trees().iter().map(|tree| tree.leaves().count()).sum();
    let (whose, check) = match rows.origin {
        Origin::HeldOut => ("held-out", ""),
        // Trees that can memorise the rows always lower their loss.
        Origin::Training if 10 * leaves > rows.rows => return None,
        Origin::Training => ("training", ", with early_stopping=True to check it on held-out rows"),
    };
    let message = format!(
        "The {whose} {} was {} lower over the last {} than over those before.",
        loss_name(model),
        percent(loss),
        counted(span, "round", "rounds"),
    );
    let rate = if params.learning_rate < 1.0 { ", a higher learning_rate" } else { "" };
    finding(
        FindingKind::StillImproving,
        message,
        format!("Try n_estimators={}{rate} or a larger max_depth{check}.", 4 * rounds),
    )
}
