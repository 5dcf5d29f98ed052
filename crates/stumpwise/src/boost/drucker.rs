//! AdaBoost.R2 (Drucker, 1997). Each tree is fitted, without weights, to a resample.

use super::class_weights::ClassWeights;
use super::gradient::centre_on_median;
use super::variant::{Fate, Fitted, Problem, Round, Variant, Verdict};
use super::{Panel, Setup};
use crate::rows::{Formula, Rows, Step};
use crate::tree::Objective;
use crate::{Loss, Output, Result, math};

pub struct Drucker {
    weights: ClassWeights,
    /// The targets are summed as their distance from this, over the largest such distance.
    centre: f64,
    objective: Objective,
    root: Vec<u64>,
}

impl Drucker {
    pub fn new(rows: &mut dyn Rows, setup: &Setup) -> Result<Self> {
        let (centre, largest) = centre_on_median(rows, setup)?;
        let scale = largest.max(f64::MIN_POSITIVE);
        let root = rows
            .execute(&Step::Load {
                formula: Formula::Resampled { scale },
                factors: vec![setup.unit],
            })?
            .into_sums();
        Ok(Self {
            weights: ClassWeights::new(rows, setup)?,
            centre,
            objective: Objective::of_steps(1, &root, 1.0, scale),
            root,
        })
    }
}

impl Variant for Drucker {
    fn pose(&mut self, _: &mut dyn Rows, _: Option<&Panel>) -> Result<Problem> {
        Ok(Problem {
            objective: self.objective.clone(),
            root: self.root.clone(),
            row_scales: self.weights.scales.clone(),
        })
    }

    fn output(&self, _: Round, problem: &Problem, sums: &[u64]) -> Output {
        Output::Values(problem.objective.steps(sums).map(|step| self.centre + step).collect())
    }

    fn judge(&mut self, rows: &mut dyn Rows, round: Round, fitted: &mut Fitted) -> Result<Verdict> {
        let value =
            |output: &Output| if let Output::Values(value) = output { value[0] } else { 0.0 };
        let values = fitted.outputs.iter().map(value).collect();
        let largest =
            rows.execute(&Step::Miss { leaves: fitted.nodes(), values })?.largest.unwrap_or(0.0);
        let (spread, unit) = (self.objective.step_unit, round.setup.unit);
        let rounding = 2.0 * (spread / unit + f64::EPSILON * (spread + self.centre.abs()));
        let loss = round.setup.job.params.loss.unwrap_or(Loss::Linear);
        let sums = rows
            .execute(&Step::Charge {
                leaves: fitted.nodes(),
                loss,
                largest: largest.max(f64::MIN_POSITIVE),
            })?
            .sums;
        let mean_square = |(&squares, leaf): (&u64, &crate::tree::Twig)| {
            squares as f64 / unit / leaf.sums.last().map_or(1.0, |&drawn| drawn.max(1) as f64)
                * largest
                * largest
        };
        fitted.squared_errors = sums[1].iter().zip(&fitted.leaves).map(mean_square).collect();
        Ok(match sums[0][0] as f64 * self.weights.scales[0] {
            error if largest <= rounding || error == 0.0 => {
                // With over half of all votes it is the median, which earlier trees would spoil.
                Verdict { vote: 1.0 + round.model.total_weight(), error: 0.0, fate: Fate::Perfect }
            }
            error if error < 0.5 => Verdict {
                vote: round.rate * math::ln((1.0 - error) / error),
                error,
                fate: Fate::Useful,
            },
            error => {
                let fate =
                    if round.model.trees.is_empty() { Fate::LastResort } else { Fate::Useless };
                Verdict { vote: 1.0, error: error.min(1.0), fate }
            }
        })
    }

    fn update(&mut self, rows: &mut dyn Rows, _: Round, _: &Fitted, vote: f64) -> Result<f64> {
        let totals = rows.execute(&Step::Penalize { vote })?.into_sums();
        self.weights.settle(rows, totals)?;
        Ok(0.0)
    }

    fn follows_training_rows(&self) -> bool {
        true
    }
}
