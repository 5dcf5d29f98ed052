//! Labelled rows in the form that a model's trees read.
//!
//! Every row has a weight, and at least one weight is above 0. A row is *present* if its weight is.

use stumpwise_model::support::unit_of;
use stumpwise_model::{Dataset, Error, Model, Result, Table, Target};

use super::quantiles::{WeightedValue, quantiles};

/// A [`Dataset`] that is encoded by a model's schema.
pub(super) struct EncodedRows<'a> {
    pub table: Table<'a>,
    pub target: Target,
    /// The weights that the rows came with, or ones, divided by `weight_unit`.
    pub weights: Vec<f64>,
    /// A power of two near the largest weight. Dividing by it keeps sums of weights finite.
    pub weight_unit: f64,
}

impl<'a> EncodedRows<'a> {
    pub fn new(model: &Model, data: &'a Dataset) -> Result<Self> {
        let table = model.encode(data.table().view())?;
        let target = model.schema().encode_target(data.target().clone())?;
        let mut weights = data.weights().map_or_else(|| vec![1.0; table.rows()], <[f64]>::to_vec);
        let weight_unit = unit_of(&weights);
        weights.iter_mut().for_each(|weight| *weight /= weight_unit);
        if !weights.iter().any(|&weight| weight > 0.0) {
            return Err(Error::Data("there are no rows with any weight to look at".into()));
        }
        Ok(Self { table, target, weights, weight_unit })
    }

    /// A copy of the rows at these positions, which ascend.
    pub fn take(&self, positions: &[u32]) -> Result<Dataset<'static>> {
        let all = Dataset::new(self.table.view(), self.target.clone())?;
        Ok(all.with_weights(self.weights.clone())?.take(positions))
    }

    /// In regression, the weighted mean of the targets.
    pub fn mean_target(&self) -> f64 {
        let total: f64 = self.weights.iter().sum();
        let weighted = self.target.values().iter().zip(&self.weights);
        weighted.map(|(target, weight)| weight / total * target).sum()
    }

    /// In regression, their weighted quantile at this share.
    pub fn target_quantile(&self, share: f64) -> f64 {
        let weighted = self.target.values().iter().zip(&self.weights);
        let weighted = weighted.map(|(&value, &weight)| WeightedValue { value, weight });
        quantiles(&mut weighted.collect::<Vec<_>>(), [share]).pop().unwrap_or_default()
    }

    /// The positions of the rows with any weight.
    pub fn present(&self) -> Vec<u32> {
        (0..).zip(&self.weights).filter(|&(_, &weight)| weight > 0.0).map(|(row, _)| row).collect()
    }
}
