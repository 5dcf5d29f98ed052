//! Gets the derivatives of a loss of the caller's own, which only the host can call.

use ndarray::{Array2, ArrayView2};
use stumpwise_model::{Error, Result, Target};

use super::{CustomLoss, FitContext};
use crate::backend::{Client, GradientSource, INACTIVE, ReadRows, RowField};

/// Derivatives of at most 1 in size, and what they were divided by to be so.
pub struct ScaledGradients {
    pub source: GradientSource,
    pub gradient_scale: f64,
    pub hessian_scale: f64,
}

/// A custom loss, with the targets of all rows.
pub struct CustomLossRows<'a> {
    loss: &'a mut dyn CustomLoss,
    rows: Vec<u64>,
    targets: Vec<f64>,
}

impl<'a> CustomLossRows<'a> {
    pub fn new(
        loss: &'a mut dyn CustomLoss,
        client: &mut Client,
        context: &FitContext,
    ) -> Result<Self> {
        let rows: Vec<u64> = (0..context.spec.prepared.rows).collect();
        // A row of an inactive class takes no part, but the loss still needs a valid class for it.
        let as_target = |&class: &u32| match context.active_class_of[class as usize] {
            INACTIVE => 0.0,
            active => f64::from(active),
        };
        let targets = match client.fetch_targets(rows.clone())?.into_parts().1 {
            Target::Values(values) => values,
            Target::Classes { codes, .. } => codes.iter().map(as_target).collect(),
        };
        Ok(Self { loss, rows, targets })
    }

    /// Calls the loss on the rows' current scores.
    pub fn gradients(&mut self, client: &mut Client, outputs: usize) -> Result<ScaledGradients> {
        let read = ReadRows { rows: self.rows.clone(), field: RowField::Scores };
        let scores = client.send(read)?.into_values();
        let shape = (self.rows.len(), outputs);
        let scores = ArrayView2::from_shape(shape, &scores)
            .map_err(|error| Error::Backend(error.to_string()))?;
        let (mut gradients, mut hessians) = (Array2::zeros(shape), Array2::zeros(shape));
        self.loss.derivatives(&self.targets, scores, gradients.view_mut(), hessians.view_mut())?;

        let is_usable = |(gradient, hessian): (&f64, &f64)| {
            gradient.is_finite() && hessian.is_finite() && *hessian >= 0.0
        };
        if let Some(at) = gradients.iter().zip(&hessians).position(|pair| !is_usable(pair)) {
            let problem = "gets a gradient or Hessian from the loss that is not finite, or a \
                           negative Hessian";
            let row = client.position_of((at / outputs) as u64);
            return Err(Error::Row { row, problem: problem.into() });
        }
        let (gradient_scale, hessian_scale) = (largest_size(&gradients), largest_size(&hessians));
        if hessian_scale == f64::MIN_POSITIVE && gradient_scale > hessian_scale {
            let problem = "the loss gave a Hessian of 0 for every row; give 1 for plain gradient \
                           steps";
            return Err(Error::Data(problem.into()));
        }
        let source = GradientSource::Given {
            negative_gradients: gradients.iter().map(|value| -value / gradient_scale).collect(),
            hessians: hessians.iter().map(|value| value / hessian_scale).collect(),
        };
        Ok(ScaledGradients { source, gradient_scale, hessian_scale })
    }
}

/// The largest absolute value, but at least the smallest normal number, so that it can divide.
fn largest_size(values: &Array2<f64>) -> f64 {
    values.iter().fold(f64::MIN_POSITIVE, |largest, value| largest.max(value.abs()))
}
