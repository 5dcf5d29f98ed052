//! The loss by which a regressor is judged, where squared errors would mislead.
//!
//! A quantile is not meant to lie near the mean, and a model of counts or amounts is meant to miss
//! the large ones by more. So their curves and findings go by the loss that they were fitted to.

use stumpwise_model::support::math;
use stumpwise_model::{Model, Scores};

use super::rows::EncodedRows;
use crate::boost::CheckedParams;
use crate::loss::{BaseScore, DifferentiableLoss, LossSettings, ScoredRows};

/// A regressor's own loss on some rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OwnLoss {
    /// What it is called, in lower case.
    pub name: &'static str,
    /// Its mean after the last round.
    pub of_model: f64,
    /// Its mean for the constant that suits these rows best.
    pub of_constant: f64,
    /// Like R², 0 for that constant and 1 for a perfect model.
    pub skill: f64,
}

/// Computes a model's [`OwnLoss`].
#[derive(Clone, Copy)]
pub(super) struct LossMeasure {
    name: &'static str,
    loss: &'static dyn DifferentiableLoss,
    settings: LossSettings,
}

impl LossMeasure {
    /// `None` if squared errors suit the model, or its loss is not defined for some of the rows.
    pub fn new<'a>(
        model: &Model,
        params: &CheckedParams,
        mut row_sets: impl Iterator<Item = &'a EncodedRows<'a>>,
    ) -> Option<Self> {
        let (loss, settings) = (params.differentiable_loss()?.1, params.loss_settings());
        let (name, least) = (loss.metric_name()?, loss.domain(settings).least());
        let is_defined = |rows: &EncodedRows| {
            let mut all = rows.target.values().iter().zip(&rows.weights);
            all.all(|(&target, &weight)| target >= least || weight == 0.0)
        };
        let is_usable = loss.link() == model.link() && row_sets.all(is_defined);
        is_usable.then_some(Self { name, loss, settings })
    }

    /// The weighted mean loss of some rows.
    pub fn mean(&self, targets: &[f64], scores: &[f64], weights: &[f64]) -> f64 {
        let rows = ScoredRows { classes: &[], targets, scores, weights };
        self.loss.validation_loss(self.settings, rows)
    }

    pub fn assess(&self, rows: &EncodedRows, scores: &Scores) -> OwnLoss {
        // A loss that grows with the errors themselves is squared, to compare with R².
        let (constant, exponent) = match self.loss.base_score(self.settings) {
            BaseScore::Quantile(share) => (rows.target_quantile(share), 2),
            BaseScore::LogMean => (math::ln(rows.mean_target().max(f64::MIN_POSITIVE)), 1),
            BaseScore::Mean | BaseScore::LogOdds => (rows.mean_target(), 1),
        };
        let (targets, weights) = (rows.target.values(), &rows.weights);
        let of_model = self.mean(targets, &scores.flat(), weights);
        let of_constant = self.mean(targets, &vec![constant; targets.len()], weights);
        // Targets that are all the same leave nothing to explain.
        let skill = 1.0 - (of_model / of_constant).powi(exponent);
        let skill = if skill.is_finite() { skill } else { f64::from(of_model <= of_constant) };
        OwnLoss { name: self.name, of_model, of_constant, skill }
    }
}
