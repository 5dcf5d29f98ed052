//! The checks on how the fit went from round to round.
//!
//! A fit *tried* some rounds and *kept* the first of them: all, unless it went back to its best.

use serde_json::json;
use stumpwise_model::text::{counted, grouped, percent};
use stumpwise_model::{Combination, StopReason, Task};

use super::advice::named;
use super::{Advice, Evidence, Finding, FindingKind, skill};
use crate::diagnostics::curves::best_round;
use crate::diagnostics::diagnosis::Assessment;
use crate::diagnostics::origin::Origin;

/// A classifier's log loss comes mostly from the rows that it gets wrong. With fewer than this, the
/// shape of its curve is the luck of those rows, and advice that goes by it often does harm.
const MIN_MISTAKES: f64 = 15.0;
/// A loss has turned if it has risen by this share, beyond the noise of n rows, which is 1/√n.
const MIN_RISE: f64 = 0.02;
/// A single round's loss jumps about, so its mean over one in this many rounds must rise too.
const SMOOTHING_PARTS: usize = 10;
/// A tree whose error is above this share of chance's is near chance.
const NEAR_CHANCE: f64 = 0.95;
/// Fewer such trees than this are no pattern.
const MIN_TREES_NEAR_CHANCE: usize = 10;
/// The late trees of any long fit are near chance, and still add up. They are a complaint only if
/// the model's skill is below this: a ROC AUC of 0.65, or an R² of 0.3.
const WEAK_SKILL: f64 = 0.3;
/// "The last rounds" are one in this many of them.
const LAST_PART: usize = 5;
/// They are still improving if they lowered both the loss and the error by this share. A regressor
/// with a loss of its own need only lower that.
const MIN_FALL: f64 = 0.01;
/// Trees with fewer training rows than this for each leaf lower their loss by memorising.
const ROWS_PER_LEAF: usize = 10;

impl Evidence<'_> {
    fn rounds_kept(&self) -> usize {
        self.model.round_count()
    }

    fn rounds_tried(&self) -> usize {
        self.model.validation_loss().len().max(self.rounds_kept())
    }

    /// Whether the fit ended only because it had no more rounds. Models in format 1 say that early
    /// stopping ended them whenever it went back by even one round, so its patience is checked.
    fn ran_out_of_rounds(&self) -> bool {
        match self.model.stop_reason() {
            StopReason::NEstimators => true,
            StopReason::EarlyStopping => {
                self.rounds_tried() >= self.params.n_estimators
                    && self.rounds_tried() - self.rounds_kept() < self.params.patience()
            }
            _ => false,
        }
    }

    /// Whether the curves of these rows say how the model will do on others.
    fn has_telling_curves(&self, rows: &Assessment) -> bool {
        let mistakes = rows.curves.error[self.rounds_kept() - 1] * rows.curves.rows as f64;
        match self.model.task() {
            Task::Classification => mistakes >= MIN_MISTAKES,
            Task::Regression => self.has_known_loss(),
        }
    }
}

const SMALLER_STEPS: &str = "Smaller steps reach a lower loss before it turns.";

pub(super) fn validation_turned(evidence: &Evidence) -> Option<Finding> {
    let kept = evidence.rounds_kept();
    let went_back =
        evidence.params.early_stopping && evidence.model.stop_reason() == StopReason::EarlyStopping;
    if went_back && !evidence.ran_out_of_rounds() {
        let message = format!(
            "On the rows that early stopping watched, the model was best at round {kept} of the \
             {} that were tried, so that round's model was kept.",
            evidence.rounds_tried()
        );
        let advice = match evidence.against_noise() {
            Some(settings) => Advice::new(SMALLER_STEPS, settings),
            None => {
                Advice::without_settings("Nothing needs to change: early stopping did its job.")
            }
        };
        return Some(Finding::new(FindingKind::ValidationTurned, message, advice));
    }
    let rows = evidence.diagnosis.headline();
    let (losses, name, row_count) = match rows.origin {
        // A custom loss is known only by its changes, of which no share can be taken.
        Origin::Training if evidence.params.has_custom_loss() => return None,
        Origin::HeldOut if !evidence.has_telling_curves(rows) => return None,
        Origin::HeldOut => (&rows.curves.loss, evidence.diagnosis.loss_name(), rows.curves.rows),
        Origin::Training => {
            (evidence.diagnosis.history.validation_loss.as_ref()?, "loss", rows.rows)
        }
    };
    let best = best_round(losses);
    let factor = 1.0 + MIN_RISE + 1.0 / (row_count as f64).sqrt();
    let window = kept.div_ceil(SMOOTHING_PARTS);
    let smoothed = || losses.windows(window).map(|losses| losses.iter().sum::<f64>());
    let has_turned = losses[kept - 1] > factor * losses[best - 1]
        && smoothed().next_back()? > factor * smoothed().reduce(f64::min)?;
    if !has_turned {
        return None;
    }
    let message = format!(
        "On held-out rows the {name} was lowest at round {best}, at {}, and had risen to {} by \
         round {kept}.",
        grouped(losses[best - 1], 3),
        grouped(losses[kept - 1], 3),
    );
    let advice = match evidence.against_noise() {
        Some(settings) => Advice::new(SMALLER_STEPS, settings),
        None => Advice::new("Stop at the best round.", named(json!({ "n_estimators": best }))),
    };
    Some(Finding::new(FindingKind::ValidationTurned, message, advice))
}

pub(super) fn training_loss_rose(evidence: &Evidence) -> Option<Finding> {
    let kept = evidence.rounds_kept();
    let (message, text) = match evidence.model.stop_reason() {
        StopReason::TrainingLossRose => (
            format!("The training loss rose after round {kept}, so the fit went back to it."),
            "The later trees chased the largest errors.",
        ),
        StopReason::Diverged => {
            (format!("The fit diverged, and ended after round {kept}."), "Its steps overshot.")
        }
        _ => return None,
    };
    let advice = match evidence.against_noise() {
        Some(settings) => {
            Advice::new(format!("{text} Gradient boosting in small steps does not."), settings)
        }
        None => Advice::without_settings(format!("{text} Look for outliers in the target.")),
    };
    Some(Finding::new(FindingKind::TrainingLossRose, message, advice))
}

pub(super) fn near_chance(evidence: &Evidence) -> Option<Finding> {
    let (model, kept) = (evidence.model, evidence.rounds_kept());
    let is_weak = skill(&evidence.diagnosis.assessments[0])? < WEAK_SKILL;
    // A classifier can reach chance by converging, but that is not why half its rounds are missing.
    let ended_early = kept < evidence.params.n_estimators / 2;
    let message =
        if model.stop_reason() == StopReason::NoBetterThanChance && (is_weak || ended_early) {
            let rounds = counted(kept, "round", "rounds");
            format!("The fit ended after {rounds}: the next tree was no better than chance.")
        } else {
            let chance = evidence.diagnosis.history.chance_error?;
            let limit = NEAR_CHANCE * chance;
            let near = model.trees().iter().filter(|tree| tree.error > limit).count();
            (is_weak && near >= MIN_TREES_NEAR_CHANCE && 2 * near > kept).then(|| {
            format!(
                "In {near} of the {kept} rounds the tree's error is above {}, where chance is {}, \
                 and together they have learned little.",
                percent(limit),
                percent(chance)
            )
        })?
        };
    let advice = match evidence.for_more_capacity() {
        Some(settings) => Advice::new("Use deeper trees, which can combine features.", settings),
        None => Advice::without_settings("Look for better features."),
    };
    Some(Finding::new(FindingKind::NearChance, message, advice))
}

pub(super) fn still_improving(evidence: &Evidence) -> Option<Finding> {
    if !evidence.ran_out_of_rounds() {
        return None;
    }
    let message = if evidence.params.early_stopping {
        best_round_was_late(evidence)?
    } else {
        curves_still_fall(evidence)?
    };
    let is_unchecked = evidence.diagnosis.held_out().is_none() && !evidence.params.stops_early();
    let would_fit_noise = match evidence.model.combination() {
        // A pure leaf's log probabilities are huge, so each wrong label that it meets costs dearly.
        Combination::MeanLogProbability => true,
        // AdaBoost soon memorises a small table.
        _ if evidence.params.reweights() => !evidence.can_stop_early(),
        // Large gradient steps lower the training loss whether or not they fit noise.
        _ => is_unchecked,
    };
    let advice = match evidence.against_noise() {
        // More such trees soon stop helping.
        Some(settings) if evidence.has_too_few_leaves() => {
            Advice::new("Boost for longer, with trees whose leaves score every class.", settings)
        }
        Some(settings) if would_fit_noise => {
            Advice::new("Boost for longer, in smaller steps.", settings)
        }
        _ => Advice::new("Boost for longer.", evidence.more_rounds()),
    };
    Some(Finding::new(FindingKind::StillImproving, message, advice))
}

fn best_round_was_late(evidence: &Evidence) -> Option<String> {
    let (kept, tried) = (evidence.rounds_kept(), evidence.rounds_tried());
    (tried - kept <= tried / LAST_PART).then(|| {
        format!(
            "The rounds ran out before early stopping ended the fit: the best was round {kept} of \
             {tried}."
        )
    })
}

fn curves_still_fall(evidence: &Evidence) -> Option<String> {
    let (rows, kept) = (evidence.diagnosis.headline(), evidence.rounds_kept());
    let (curves, last) = (&rows.curves, kept / LAST_PART);
    let fall = |curve: &[f64]| {
        let sum_until = |end: usize| curve[end - last..end].iter().sum::<f64>();
        1.0 - sum_until(kept) / sum_until(kept - last)
    };
    let is_falling = evidence.has_telling_curves(rows)
        && last > 0
        && fall(&curves.loss) >= MIN_FALL
        && (rows.own_loss.is_some() || fall(&curves.error) >= MIN_FALL)
        && curves.error[kept - 1] > 0.0
        && kept - curves.best_round <= last;
    let leaves: usize = evidence.model.trees().iter().map(|tree| tree.leaves().count()).sum();
    let whose = match rows.origin {
        Origin::HeldOut => "held-out",
        Origin::Training if rows.rows < ROWS_PER_LEAF * leaves => return None,
        Origin::Training => "training",
    };
    is_falling.then(|| {
        format!(
            "The {whose} {} was {} lower over the last {} than over those before.",
            evidence.diagnosis.loss_name(),
            percent(fall(&curves.loss)),
            counted(last, "round", "rounds"),
        )
    })
}
