//! Finds the value of each leaf of a gbm tree, from the sampled rows in it.

use stumpwise_model::Result;

use super::FitContext;
use super::kept_derivatives::{KeptDerivatives, scale_above};
use super::quantile::{QuantileRows, Residuals};
use crate::backend::{Client, LeafTerm, SumLeafTerms};
use crate::loss::{Derivatives, LineSearch};
use crate::tree::{LeafOrder, NodeStats, Objective};

/// The leaves of a tree that was fitted to the kept gradients of one output.
pub struct GradientLeaves<'a> {
    pub context: &'a FitContext<'a>,
    pub objective: &'a Objective,
    pub derivatives: &'a KeptDerivatives,
    pub output: usize,
    pub leaves: &'a [NodeStats],
    pub order: &'a LeafOrder,
}

impl GradientLeaves<'_> {
    /// Each leaf's step, before the learning rate.
    pub fn steps(&self, client: &mut Client, search: LineSearch) -> Result<Vec<f64>> {
        let mean_gradients = self.leaves.iter().flat_map(|leaf| self.objective.steps(&leaf.sums));
        let mut hessians = Vec::new();
        let mut steps: Vec<f64> = match search {
            LineSearch::MeanGradient => mean_gradients.collect(),
            LineSearch::FromDerivatives(step_of) => {
                let term = LeafTerm::Hessian { output: self.output };
                hessians = self.means(client, term, self.derivatives.hessian_scale())?;
                let step = |(negative_gradient, hessian)| {
                    step_of(
                        Derivatives { negative_gradient, hessian },
                        self.derivatives.parameter(),
                    )
                };
                mean_gradients.zip(hessians.iter().copied()).map(step).collect()
            }
            LineSearch::Quantile(share) => self.quantiles(client, share)?,
            LineSearch::ClippedMean(limit) => {
                let medians = self.quantiles(client, 0.5)?;
                let term = LeafTerm::ClippedResidual { centres: medians.clone(), limit };
                let shifts = self.means(client, term, scale_above(limit))?;
                medians.iter().zip(shifts).map(|(median, shift)| median + shift).collect()
            }
        };
        // A leaf of little curvature may take a huge step, which must count for little in a pool.
        let weight =
            |at: usize| weight_of(&self.leaves[at]) as f64 * hessians.get(at).unwrap_or(&1.0);
        self.order.enforce_on_steps(&mut steps, weight);
        Ok(steps)
    }

    /// Each leaf's weighted mean of a term that is at most `scale` in size.
    fn means(&self, client: &mut Client, term: LeafTerm, scale: f64) -> Result<Vec<f64>> {
        let sums = client.send(SumLeafTerms {
            leaves: self.leaves.iter().map(|leaf| leaf.node).collect(),
            term,
            factor: 1.0 / scale,
            class_factors: self.context.class_factors_in_units(),
        })?;
        let mean =
            |(leaf, sum): (&NodeStats, u64)| sum as i64 as f64 / weight_of(leaf) as f64 * scale;
        Ok(self.leaves.iter().zip(sums.0).map(mean).collect())
    }

    fn quantiles(&self, client: &mut Client, share: f64) -> Result<Vec<f64>> {
        let rank = |leaf: &NodeStats| {
            let (rows, cover) = (leaf.sampled_rows(self.objective), weight_of(leaf));
            QuantileRows { node: leaf.node, rows, cover, ..self.context.all_rows() }.at_share(share)
        };
        let residuals = Residuals::signed(self.derivatives.sums.max_residual);
        let ranks: Vec<_> = self.leaves.iter().map(rank).collect();
        Residuals { only_sampled: true, ..residuals }.at_each(client, &ranks)
    }
}

/// The weight of a node's sampled rows, in weight units. It stands in the place of their Hessians.
pub fn weight_of(node: &NodeStats) -> u64 {
    node.sums[0]
}
