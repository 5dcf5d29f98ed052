//! The checks on how good the finished model is.

use stumpwise_model::text::{self, percent};
use stumpwise_model::{ClassMetrics, Metrics};

use super::{Advice, Evidence, Finding, FindingKind, skill};
use crate::diagnostics::diagnosis::Assessment;
use crate::diagnostics::origin::Origin;
use crate::diagnostics::quality::UNDERFIT_ACCURACY;

/// A ROC AUC below this ranks the rows too poorly to act on.
const GUESSING_AUC: f64 = 0.55;
/// A model whose R² is below this explains next to nothing.
const GUESSING_R2: f64 = 0.05;
/// Accuracy or R² this far below a constant's, beyond the noise of the rows, is no mere weakness.
const CLEARLY_WORSE: f64 = 0.05;
/// So is making this share more mistakes, where one class is so common that a constant makes few.
const CLEARLY_MORE_MISTAKES: f64 = 0.25;
/// A class whose share in the fit was further than this from its share of the rows was reweighted,
/// perhaps by sample weights that the diagnosis is not given.
const REWEIGHTED_SHARE: f64 = 0.1;
/// A class with no higher a recall is as good as never predicted, whatever a stray row is given.
const IGNORED_RECALL: f64 = 0.05;

/// A classifier's accuracy beside that of the best constant, with each class counted as the fit
/// counted it. Class weights trade plain accuracy away on purpose. So do costs, which are left out.
struct Accuracy {
    of_model: f64,
    of_constant: f64,
    is_reweighted: bool,
    has_costs: bool,
}

impl Accuracy {
    fn new(evidence: &Evidence, rows: &Assessment, metrics: &ClassMetrics) -> Self {
        let params = evidence.params;
        let fit_shares = evidence.model.class_shares();
        let is_reweighted = params.class_weight.is_some()
            || params.undersample
            || (rows.classes.iter()).any(|ranking| {
                (fit_shares[ranking.class] - ranking.share).abs() > REWEIGHTED_SHARE
            });
        let without_costs = rows.cost_baselines.as_ref().map(|own| &own.confusion_of_likeliest);
        let (mut right, mut total, mut largest) = (0.0, 0.0, 0.0_f64);
        for ranking in &rows.classes {
            let cells = &without_costs.unwrap_or(&metrics.confusion)[ranking.class];
            let share = match is_reweighted {
                false => ranking.share,
                true if params.undersample => 1.0,
                true => fit_shares[ranking.class],
            };
            right += share * (cells[ranking.class] / cells.iter().sum::<f64>());
            total += share;
            largest = largest.max(share);
        }
        // Rows of one class have no rankings. Both are then NaN, which passes no comparison.
        Self {
            of_model: right / total,
            of_constant: largest / total,
            is_reweighted,
            has_costs: without_costs.is_some(),
        }
    }

    fn note(&self) -> &'static str {
        match (self.is_reweighted, self.has_costs) {
            (true, true) => ", without its costs and with the classes weighted as in the fit",
            (true, false) => ", with the classes weighted as in the fit",
            (false, true) => ", without its costs",
            (false, false) => "",
        }
    }
}

/// A sentence that sets a regressor beside a constant, by its own loss or else by R².
fn against_constant(rows: &Assessment, place: &str, r2: String) -> String {
    match rows.own_loss {
        Some(own) => format!(
            "Its {}{place} is {}, and that of the best constant is {}.",
            own.name,
            text::grouped(own.of_model, 3),
            text::grouped(own.of_constant, 3)
        ),
        None => format!("Its R²{place} is {r2}, and always predicting the mean scores 0."),
    }
}

pub(super) fn raw_scores(evidence: &Evidence) -> Option<Finding> {
    let message = evidence.model.raw_scores_warning()?.into();
    let advice =
        "Undo the link yourself, as with the exponential of the predictions, and judge those.";
    Some(Finding::new(FindingKind::RawScores, message, Advice::without_settings(advice)))
}

pub(super) fn worse_than_guessing(evidence: &Evidence) -> Option<Finding> {
    let rows = evidence.training().unwrap_or(evidence.diagnosis.headline());
    let whose = if rows.origin == Origin::Training { "its own training" } else { "the held-out" };
    // Two standard errors of a share among these rows.
    let noise = |share: f64| 2.0 * (share * (1.0 - share) / rows.rows as f64).sqrt();
    let message = match &rows.metrics {
        Metrics::Classes(metrics) => {
            let accuracy = Accuracy::new(evidence, rows, metrics);
            let constant_error = 1.0 - accuracy.of_constant;
            let margin =
                CLEARLY_WORSE.min(CLEARLY_MORE_MISTAKES * constant_error) + noise(constant_error);
            (accuracy.of_model < accuracy.of_constant - margin).then(|| {
                format!(
                    "It is right on {} of {whose} rows{}, and always predicting the commonest \
                     class scores {}.",
                    percent(accuracy.of_model),
                    accuracy.note(),
                    percent(accuracy.of_constant)
                )
            })?
        }
        Metrics::Values(metrics) => (skill(rows)? < -CLEARLY_WORSE - noise(0.5)).then(|| {
            against_constant(rows, &format!(" on {whose} rows"), text::number(metrics.r2, 3))
        })?,
    };
    let advice = match evidence.against_noise() {
        Some(settings) => {
            Advice::new("Its steps overshoot or chase noise. Take smaller ones.", settings)
        }
        None => Advice::without_settings(
            "Check that these rows have the same columns, labels and weights as in the fit.",
        ),
    };
    Some(Finding::new(FindingKind::WorseThanGuessing, message, advice))
}

pub(super) fn no_better_than_guessing(evidence: &Evidence) -> Option<Finding> {
    let rows = evidence.diagnosis.headline();
    let message = match &rows.metrics {
        Metrics::Classes(metrics) => {
            let auc = metrics.ranking.roc_auc.filter(|&auc| auc < GUESSING_AUC)?;
            format!("Its ROC AUC is {auc:.3}, and guessing scores 0.5.")
        }
        Metrics::Values(metrics) => (skill(rows)? < GUESSING_R2)
            .then(|| against_constant(rows, "", format!("{:.3}", metrics.r2)))?,
    };
    let check = "Check that the target and the features belong together.";
    let advice = match evidence.for_more_capacity() {
        Some(settings) => Advice::new(
            format!("{check} If the features matter only in combination, deeper trees find that."),
            settings,
        ),
        None => Advice::without_settings(check),
    };
    Some(Finding::new(FindingKind::NoBetterThanGuessing, message, advice))
}

pub(super) fn underfitting(evidence: &Evidence) -> Option<Finding> {
    let rows = evidence.training()?;
    let Metrics::Classes(metrics) = &rows.metrics else { return None };
    let accuracy = Accuracy::new(evidence, rows, metrics);
    let settings =
        evidence.for_more_capacity().filter(|_| accuracy.of_model < UNDERFIT_ACCURACY)?;
    let message =
        format!("It is right on only {} of them{}.", percent(accuracy.of_model), accuracy.note());
    let advice = Advice::new("Use deeper trees, whose leaves score every class.", settings);
    Some(Finding::new(FindingKind::Underfitting, message, advice))
}

pub(super) fn never_predicted(evidence: &Evidence) -> Option<Finding> {
    let matrices = evidence.diagnosis.assessments.iter().filter_map(|rows| match &rows.metrics {
        Metrics::Classes(metrics) => Some(&metrics.confusion),
        Metrics::Values(_) => None,
    });
    let occurs = |class: usize| matrices.clone().any(|cells| cells[class].iter().any(|&w| w > 0.0));
    let is_found = |class: usize| {
        let mut rows_of_class = matrices.clone().map(|cells| &cells[class]);
        rows_of_class.any(|cells| cells[class] > IGNORED_RECALL * cells.iter().sum::<f64>())
    };
    let labels = evidence.model.schema().labels();
    let ignored: Vec<usize> =
        (0..labels.len()).filter(|&class| occurs(class) && !is_found(class)).collect();
    if ignored.is_empty() {
        return None;
    }
    let is_predicted = |&class: &usize| matrices.clone().flatten().any(|cells| cells[class] > 0.0);
    let how = match ignored.iter().any(is_predicted) {
        true => format!("finds at most {} of the rows of", percent(IGNORED_RECALL)),
        false => "never predicts".into(),
    };
    let message = format!(
        "The model {how} {} of the {} classes: {}.",
        ignored.len(),
        labels.len(),
        text::some_of(ignored.iter().map(|&class| format!("{:?}", labels[class].to_string())))
    );
    Some(Finding::new(FindingKind::NeverPredicted, message, advice_on_ignored(evidence, &ignored)))
}

/// A sound model seldom finds a rare class the likeliest. Class weights would make it predict one,
/// but only by spoiling the probabilities, so a threshold is advised.
fn advice_on_ignored(evidence: &Evidence, ignored: &[usize]) -> Advice {
    if evidence.model.cost_matrix().is_some() {
        return Advice::without_settings(
            "By cost_matrix, another class is nearly always cheaper to predict. Check that its \
             rows are the true classes and its columns the predicted ones, in the labels' order.",
        );
    }
    let rows = evidence.diagnosis.headline();
    let are_rare = ignored.iter().all(|&class| rows.ranking_of(class).is_none_or(|of| of.is_rare));
    if (!are_rare || evidence.has_too_few_leaves())
        && let Some(settings) = evidence.for_more_capacity()
    {
        return Advice::new("Use deeper trees, whose leaves score every class.", settings);
    }
    let mut text =
        "To find such a class, compare its probability with a threshold of your own, or give a cost_matrix.".to_owned();
    if let [class] = *ignored
        && let Some(point) = rows.ranking_of(class).map(|ranking| ranking.best_f1)
        && skill(rows) > Some(2.0 * GUESSING_AUC - 1.0)
    {
        text += &format!(
            " On these rows, a threshold of about {} finds {} of the class, with a precision \
             of {}.",
            text::number(point.threshold, 3),
            percent(point.recall),
            percent(point.precision)
        );
    }
    Advice::without_settings(text)
}
