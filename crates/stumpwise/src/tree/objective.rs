//! What a round's tree is to minimise.

use crate::Criterion;
use crate::rows::Channels;

/// How to read the channels of a round, and how to score them.
#[derive(Clone, Debug)]
pub struct Objective {
    pub channels: Channels,
    pub criterion: Criterion,
    /// What one unit of each channel weighs.
    pub scales: Vec<f64>,
    /// For Newton channels, the largest step that a leaf may take.
    pub largest_step: f64,
    /// For Newton channels, what a step of 1 is in the units of the scores.
    pub step_unit: f64,
}

impl Objective {
    /// The objective of channels that hold weights by class.
    pub fn of_classes(channels: Channels, criterion: Criterion, scales: Vec<f64>) -> Self {
        // Least squares on a target of ±1 is Gini impurity.
        let criterion =
            if criterion == Criterion::SquaredError { Criterion::Gini } else { criterion };
        Self { channels, criterion, scales, largest_step: 0.0, step_unit: 1.0 }
    }

    /// The objective of Newton channels whose root has these sums.
    pub fn of_steps(outputs: usize, root: &[u64], largest_step: f64, step_unit: f64) -> Self {
        let hessian: f64 = root[..3 * outputs].iter().step_by(3).map(|&sum| sum as f64).sum();
        let (channels, criterion) = (Channels::Newton { outputs }, Criterion::SquaredError);
        Self {
            channels,
            criterion,
            scales: vec![1.0 / hessian; 3 * outputs],
            largest_step,
            step_unit,
        }
    }

    /// Whether a channel is part of a node's weight.
    pub fn weighs(&self, channel: usize) -> bool {
        let is_direction =
            matches!(self.channels, Channels::Newton { .. }) && !channel.is_multiple_of(3);
        channel < self.scales.len() && !is_direction
    }

    /// The weight of a node with these sums.
    pub fn weight(&self, sums: &[u64]) -> f64 {
        let channels = (0..sums.len()).filter(|&channel| self.weighs(channel));
        channels.map(|channel| sums[channel] as f64 * self.scales[channel]).sum()
    }

    /// For Newton channels, each output's best step for a node with these sums.
    pub fn steps<'a>(&'a self, sums: &'a [u64]) -> impl Iterator<Item = f64> + 'a {
        sums.as_chunks::<3>().0.iter().map(|&[hessian, up, down]| {
            let step = up.wrapping_sub(down) as i64 as f64 / hessian.max(1) as f64;
            step.clamp(-self.largest_step, self.largest_step) * self.step_unit
        })
    }
}
