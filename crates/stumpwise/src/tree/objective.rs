//! What the tree of one round is to minimise.
//!
//! A back end gives integer sums by channel. The objective says what those sums weigh, and by
//! which criterion they are scored. Gradient channels come in threes, one for each output: the
//! Hessian, and the positive and the negative part of the negative gradient.

use crate::backend::Channels;
use crate::params::Criterion;

/// How to read the channels of a round, and how to score them.
#[derive(Clone, Debug)]
pub struct Objective {
    pub channels: Channels,
    pub criterion: Criterion,
    /// What one unit of each channel weighs. The count of rows has no entry.
    pub scales: Vec<f64>,
    /// For gradient channels, the largest step that a leaf may take, before `step_unit` scales it.
    pub max_step: f64,
    /// For gradient channels, what a step of 1 is in the units of the scores.
    pub step_unit: f64,
    /// The least share of the root's weight that a leaf needs, whatever the parameters say.
    pub min_leaf_share: f64,
    /// For gradient channels. With it, features of many categories are smoothed.
    pub noise: Option<GradientNoise>,
}

/// How far a sum of gradients strays by chance.
#[derive(Clone, Copy, Debug)]
pub enum GradientNoise {
    /// Its variance is this many times the sum of the Hessians, in the units of the channels.
    PerHessian(f64),
    /// It has to be estimated from the sums.
    Unknown,
}

impl Objective {
    /// The objective of channels that hold weights by class.
    pub fn of_classes(channels: Channels, criterion: Criterion, scales: Vec<f64>) -> Self {
        // Least squares on a target of ±1 is Gini impurity.
        let criterion =
            if criterion == Criterion::SquaredError { Criterion::Gini } else { criterion };
        Self {
            channels,
            criterion,
            scales,
            max_step: 0.0,
            step_unit: 1.0,
            min_leaf_share: 0.0,
            noise: None,
        }
    }

    /// The objective of gradient channels whose root has these sums. The root then weighs 1.
    pub fn of_newton_steps(
        outputs: usize,
        root_sums: &[u64],
        max_step: f64,
        step_unit: f64,
    ) -> Self {
        let hessians = root_sums[..3 * outputs].iter().step_by(3);
        let total_hessian: f64 = hessians.map(|&sum| sum as f64).sum();
        Self {
            channels: Channels::Gradients { outputs },
            criterion: Criterion::SquaredError,
            scales: vec![1.0 / total_hessian; 3 * outputs],
            max_step,
            step_unit,
            min_leaf_share: 0.0,
            noise: None,
        }
    }

    /// Whether a channel is part of a node's weight, as class weights and Hessians are.
    pub(super) fn is_weight(&self, channel: usize) -> bool {
        let is_gradient =
            matches!(self.channels, Channels::Gradients { .. }) && !channel.is_multiple_of(3);
        channel < self.scales.len() && !is_gradient
    }

    /// The weight of a node with these sums.
    pub fn weight(&self, sums: &[u64]) -> f64 {
        let channels = (0..sums.len()).filter(|&channel| self.is_weight(channel));
        channels.map(|channel| sums[channel] as f64 * self.scales[channel]).sum()
    }

    /// Unless the channels are class weights: an output's negative gradient and Hessian in some
    /// sums, or the weight in a class and on its question.
    #[inline]
    pub(super) fn numerator_and_weight(&self, sums: &[u64], output: usize) -> (f64, f64) {
        let (numerator, weight) = match self.channels {
            Channels::Gradients { .. } => {
                (sums[3 * output + 1].wrapping_sub(sums[3 * output + 2]), sums[3 * output])
            }
            _ => (sums[2 * output + 1], sums[2 * output] + sums[2 * output + 1]),
        };
        // These channels all have one scale.
        (numerator as i64 as f64 * self.scales[0], weight as i64 as f64 * self.scales[0])
    }

    /// For gradient channels, each output's clipped step for a node with these sums.
    pub fn steps<'a>(&'a self, sums: &'a [u64]) -> impl Iterator<Item = f64> + 'a {
        sums.as_chunks::<3>().0.iter().map(|&[hessian, positive, negative]| {
            let negative_gradient = positive.wrapping_sub(negative) as i64;
            let step = negative_gradient as f64 / hessian.max(1) as f64;
            step.clamp(-self.max_step, self.max_step) * self.step_unit
        })
    }
}

impl Criterion {
    /// Whether its cost is a sum of terms of least squares, which have quick bounds.
    pub(crate) fn is_least_squares(self) -> bool {
        matches!(self, Self::Gini | Self::SquaredError)
    }
}
