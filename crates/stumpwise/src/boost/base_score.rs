//! Finds the scores with which a fit begins.

use stumpwise_model::support::math;
use stumpwise_model::{Error, Model, Result};

use super::FitContext;
use super::quantile::Residuals;
use crate::backend::{AddScores, Client, ComputeGradients, GradientSource, ROOT};
use crate::loss::{BaseScore, Loss};
use crate::tree::Objective;

/// Residuals are squared, so their spread must lie between the inverse of this and this.
const MAX_SPREAD: f64 = 1e150;

/// The state of rows whose only score has been moved from 0 to the median target.
pub struct Centre {
    /// The weighted median of the targets.
    pub median: f64,
    pub largest_residual: f64,
}

impl Centre {
    /// Sums of targets lose digits if the targets lie far from 0, so all sums are of residuals.
    pub fn on_median(client: &mut Client, context: &FitContext) -> Result<Self> {
        let targets = Residuals::signed(add_to_all_scores(client, vec![0.0])?);
        let median = targets.at(client, context.all_rows().at_share(0.5))?;
        let largest_residual = add_to_all_scores(client, vec![median])?;
        let problem = if largest_residual > MAX_SPREAD {
            "the targets lie more than 1e150 apart, so their squares overflow"
        } else if 0.0 < largest_residual && largest_residual < 1.0 / MAX_SPREAD {
            "the targets lie within 1e-150 of each other, so their squares vanish"
        } else {
            return Ok(Self { median, largest_residual });
        };
        Err(Error::Data(problem.into()))
    }

    /// The weighted mean target, which is one Newton step on squared error from the median.
    pub fn mean(&self, client: &mut Client, context: &FitContext) -> Result<f64> {
        let scale = self.largest_residual;
        if scale == 0.0 {
            return Ok(self.median);
        }
        let sums = client.send(ComputeGradients {
            source: GradientSource::Loss { loss: Loss::SquaredError, scale },
            class_factors: context.class_factors_in_units(),
            uses_sample_weights: true,
        })?;
        let objective = Objective::of_newton_steps(1, &sums.0, 1.0, scale);
        Ok(self.median + objective.steps(&sums.0).sum::<f64>())
    }

    /// Moves the scores back to 0.
    pub fn undo(self, client: &mut Client) -> Result<()> {
        add_to_all_scores(client, vec![-self.median]).map(drop)
    }
}

/// How a quantile is taken where it falls between two targets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Between {
    Lower,
    /// As NumPy does. It is only for rows of equal weight.
    Interpolated,
}

/// A regressor's base score. The rows' scores are 0 before, and are left so.
pub fn of_targets(
    client: &mut Client,
    context: &FitContext,
    kind: BaseScore,
    between: Between,
) -> Result<f64> {
    let centre = Centre::on_median(client, context)?;
    let BaseScore::Quantile(share) = kind else {
        let mean = centre.mean(client, context)?;
        centre.undo(client)?;
        let is_log = kind == BaseScore::LogMean;
        return Ok(if is_log { math::ln(mean.max(f64::MIN_POSITIVE)) } else { mean });
    };
    let targets = Residuals::signed(add_to_all_scores(client, vec![-centre.median])?);
    let rows = context.all_rows();
    match between {
        Between::Lower if share == 0.5 => Ok(centre.median),
        Between::Lower => targets.at(client, rows.at_share(share)),
        Between::Interpolated => {
            let position = share * (rows.rows - 1) as f64;
            let below = targets.at(client, rows.at_row(position as u64 + 1))?;
            let above = targets.at(client, rows.at_row(position as u64 + 2))?;
            Ok(below + (above - below) * position.fract())
        }
    }
}

/// The base scores of a warm start. A class that is new to the model starts with the probability
/// that is its share of the new rows.
pub fn continued(earlier: &Model, model: &Model) -> Vec<f64> {
    let (mut scores, shares) = (earlier.base_scores().to_vec(), model.class_shares());
    let is_known = |class: &usize| earlier.class_shares()[*class] > 0.0;
    if scores.len() > 1 {
        let known = || (0..shares.len()).filter(is_known);
        let known_odds: f64 = known().map(|class| math::exp(scores[class])).sum();
        let known_share: f64 = known().map(|class| shares[class]).sum();
        for class in (0..shares.len()).filter(|class| !is_known(class) && shares[*class] > 0.0) {
            scores[class] = math::ln(known_odds * shares[class] / known_share.max(shares[class]));
        }
    }
    scores
}

/// Adds these to every row's scores. In regression it gives the largest absolute residual, and
/// otherwise 0.
pub fn add_to_all_scores(client: &mut Client, values: Vec<f64>) -> Result<f64> {
    Ok(client.send(AddScores { leaves: vec![ROOT], values })?.0.unwrap_or(0.0))
}
