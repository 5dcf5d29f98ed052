//! Finds the score with which a regression begins.

use stumpwise_model::{Error, Result};

use super::FitContext;
use super::quantile::ResidualQuantile;
use crate::backend::{AddScores, Client, ComputeGradients, GradientSource, ROOT};
use crate::loss::Loss;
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
        let (largest, rows) = (add_to_all_scores(client, vec![0.0])?, context.training_rows());
        let median =
            ResidualQuantile { share: 0.5, is_absolute: false, largest, rows }.find(client)?;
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

/// Adds these to every row's scores. In regression it gives the largest absolute residual, and
/// otherwise 0.
pub fn add_to_all_scores(client: &mut Client, values: Vec<f64>) -> Result<f64> {
    Ok(client.send(AddScores { leaves: vec![ROOT], values })?.0.unwrap_or(0.0))
}
