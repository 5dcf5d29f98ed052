//! Labelled rows, as a model's trees see them.

use crate::metrics::unit_of;
use crate::{Dataset, Error, Model, Result, Table, Target};

/// A [`Dataset`] that is encoded by a model's schema.
pub(super) struct Labelled<'a> {
    pub encoded: Table<'a>,
    pub target: Target,
    /// The weights that the rows came with, or ones, divided by `unit`.
    pub weights: Vec<f64>,
    pub unit: f64,
}

impl<'a> Labelled<'a> {
    pub fn new(model: &Model, data: &'a Dataset) -> Result<Self> {
        let encoded = model.encode(data.table.view())?;
        let target = model.schema.encode_target(data.target.clone())?;
        let mut weights = data.weights.clone().unwrap_or_else(|| vec![1.0; encoded.rows]);
        let unit = unit_of(&weights);
        weights.iter_mut().for_each(|weight| *weight /= unit);
        if !weights.iter().any(|&weight| weight > 0.0) {
            return Err(Error::Data("there are no rows with any weight to look at".into()));
        }
        Ok(Self { encoded, target, weights, unit })
    }

    /// A copy of these rows, which ascend.
    pub fn take(&self, rows: &[u32]) -> Dataset<'static> {
        let (target, weights) = (self.target.clone(), Some(self.weights.clone()));
        Dataset { table: self.encoded.view(), target, weights }.take(rows)
    }

    /// Each row's class. Empty in regression.
    pub fn codes(&self) -> &[u32] {
        if let Target::Classes { codes, .. } = &self.target { codes } else { &[] }
    }

    /// Each row's number. Empty in classification.
    pub fn values(&self) -> &[f64] {
        if let Target::Values(values) = &self.target { values } else { &[] }
    }

    /// The rows with any weight.
    pub fn present(&self) -> Vec<u32> {
        (0..).zip(&self.weights).filter(|row| *row.1 > 0.0).map(|row| row.0).collect()
    }
}

/// The values at which the weights reach each of the ascending `shares` of their total.
pub(super) fn quantiles(weighed: &mut [(f64, f64)], shares: impl Iterator<Item = f64>) -> Vec<f64> {
    weighed.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let total: f64 = weighed.iter().map(|pair| pair.1).sum();
    let (mut at, mut before) = (0, 0.0);
    let reach = |share: f64| {
        while at + 1 < weighed.len() && before + weighed[at].1 < share * total {
            before += weighed[at].1;
            at += 1;
        }
        weighed.get(at).map(|pair| pair.0)
    };
    shares.filter_map(reach).collect()
}
