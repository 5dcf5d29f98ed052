//! Findings: what stands out in a diagnosis, in plain words and with advice.
//!
//! Each *check* looks at the [`Evidence`] and gives one finding or none. A check judges by held-out
//! rows wherever there are any, and never by accuracy alone, which says nothing of a rare class.
//!
//! `python -m benchmarks.advice` follows each finding's settings on real tables and compares the
//! held-out loss. Run it after any change to a check's limits or to the advice.

mod advice;
mod data;
mod quality;
mod rounds;

use serde::Serialize;
use stumpwise_model::{Metrics, Model, Task};

pub use advice::{Advice, Spelling};

use super::diagnosis::{Assessment, Diagnosis};
use super::origin::Origin;
use super::rows::EncodedRows;
use crate::boost::CheckedParams;
use crate::loss::Loss;

/// Something worth knowing about a model.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    /// Which finding it is.
    pub kind: FindingKind,
    /// The finding in a few words.
    pub title: &'static str,
    /// What was seen.
    pub message: String,
    /// What to do about it.
    pub advice: Advice,
}

/// The findings that there are, the most pressing first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FindingKind {
    /// A custom loss has a link, so the metrics compare the target with scores on another scale.
    RawScores,
    /// One feature predicts the target too well to be true, or is a row identifier.
    TargetLeakage,
    /// The model does clearly worse than a constant.
    WorseThanGuessing,
    /// The model does about as well as a constant.
    NoBetterThanGuessing,
    /// The model gets much of its own training set wrong.
    Underfitting,
    /// Some classes of the rows are never predicted, or hardly ever rightly.
    NeverPredicted,
    /// A few rows hold much of the weight.
    HeavyRows,
    /// The loss on held-out rows was lowest well before the last round.
    ValidationTurned,
    /// The fit got worse on its own training rows, and diverged or went back to an earlier round.
    TrainingLossRose,
    /// The trees are barely better than chance, and add up to little.
    NearChance,
    /// The last rounds were still lowering the loss.
    StillImproving,
}

impl Finding {
    fn new(kind: FindingKind, message: String, advice: Advice) -> Self {
        let title = match kind {
            FindingKind::RawScores => "The metrics do not suit this model",
            FindingKind::TargetLeakage => "A feature may give the target away",
            FindingKind::WorseThanGuessing => "The model is worse than guessing",
            FindingKind::NoBetterThanGuessing => "The model is no better than guessing",
            FindingKind::Underfitting => "The model does not fit its own training rows",
            FindingKind::NeverPredicted => "Some classes are hardly ever found",
            FindingKind::HeavyRows => "A few rows hold much of the weight",
            FindingKind::ValidationTurned => "The validation loss turned",
            FindingKind::TrainingLossRose => "Later rounds made it worse",
            FindingKind::NearChance => "Many rounds are near chance",
            FindingKind::StillImproving => "Still improving at the last round",
        };
        Self { kind, title, message, advice }
    }
}

/// What the checks look at.
pub(super) struct Evidence<'a> {
    pub model: &'a Model,
    pub params: &'a CheckedParams,
    pub diagnosis: &'a Diagnosis,
    /// The rows of the diagnosis's first assessment.
    pub rows: &'a EncodedRows<'a>,
}

impl Evidence<'_> {
    pub fn findings(&self) -> Vec<Finding> {
        // These three are degrees of one complaint, so only the gravest is made.
        let poor_fit = quality::worse_than_guessing(self)
            .or_else(|| quality::no_better_than_guessing(self))
            .or_else(|| quality::underfitting(self))
            .filter(|_| self.has_known_loss());
        let findings = [
            quality::raw_scores(self),
            data::target_leakage(self),
            poor_fit,
            quality::never_predicted(self),
            data::heavy_rows(self).filter(|_| self.predicts_the_target()),
            rounds::validation_turned(self).filter(|_| !self.is_average()),
            rounds::training_loss_rose(self),
            rounds::near_chance(self),
            rounds::still_improving(self),
        ];
        findings.into_iter().flatten().collect()
    }

    /// Whether the model's output can be compared with the target. A regressor with a custom loss
    /// may give a logarithm, a quantile or anything else.
    fn predicts_the_target(&self) -> bool {
        let is_off_centre =
            self.params.has_custom_loss() || self.params.loss == Some(Loss::Quantile);
        self.model.task() == Task::Classification || !is_off_centre
    }

    /// Whether the curves and the skill measure what the model was fitted to predict.
    fn has_known_loss(&self) -> bool {
        self.predicts_the_target() || self.diagnosis.headline().own_loss.is_some()
    }

    /// The assessment of the training rows, if they were given.
    fn training(&self) -> Option<&Assessment> {
        self.diagnosis.assessments.iter().find(|rows| rows.origin == Origin::Training)
    }

    /// The number of rows that the model was fitted to, or about that if they were not given.
    fn training_rows(&self) -> usize {
        let in_first_tree = || self.model.trees()[0].leaves().map(|leaf| leaf.rows).sum::<u64>();
        let estimate = || (in_first_tree() as f64 / self.params.subsample) as usize;
        self.training().map_or_else(estimate, |training| training.rows)
    }

    /// Whether the model is AdaBoost on trees with too few leaves to give each class one.
    fn has_too_few_leaves(&self) -> bool {
        self.params.reweights() && self.params.max_leaves() < self.model.present_classes() as f64
    }
}

/// How far the model has come from guessing, at 0, towards perfection, at 1: a classifier's Gini
/// coefficient (2·AUC − 1), or a regressor's R². Rows of one class have none.
///
/// A few outliers can take R² to 0 however well the other rows are predicted, so a regressor gets
/// the same measure of its absolute errors if that is higher. One with a loss of its own goes by that.
fn skill(rows: &Assessment) -> Option<f64> {
    if let Some(own) = rows.own_loss {
        return Some(own.skill);
    }
    match &rows.metrics {
        Metrics::Classes(metrics) => metrics.ranking.roc_auc.map(|auc| 2.0 * auc - 1.0),
        Metrics::Values(metrics) => {
            Some(metrics.r2.max(1.0 - (metrics.mae / rows.baseline_mae?).powi(2)))
        }
    }
}
