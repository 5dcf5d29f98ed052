//! Reweighting by the exponential loss, for algorithms in which a row has one weight.
//!
//! A round multiplies a row's weight by the exponential of minus what the tree adds to its own
//! class's score, with the classes' scores centred on 0 (Zhu, Zou, Rosset and Hastie, 2009). So all
//! rows of one leaf and class get the same factor. SAMME, SAMME.R, and real and gentle AdaBoost
//! with two classes all work so.

use stumpwise_model::{Model, Result};

use super::algorithm::{FittedLeaves, Round, RoundTarget};
use super::row_weights::{LeafClassUpdate, RowWeights};
use super::weight_replay::{ReplayedRows, WeightRule};
use super::{CheckedParams, FitContext};
use crate::backend::{Channels, Client, SumLeaves};
use crate::params::{Criterion, RowCount};
use crate::tree::Objective;

/// Weights that differ by less than this share are equal but for rounding.
pub const RELATIVE_ROUNDING: f64 = 1e-12;

pub struct LeafReweighting {
    weights: RowWeights,
    channels: Channels,
    criterion: Criterion,
    training_rows: u64,
    /// With `undersample`, each active class's chance to be sampled.
    chances: Option<Vec<f64>>,
    /// By leaf and active class, the weight of all training rows under the learner last evaluated.
    leaf_sums: Vec<u64>,
}

impl LeafReweighting {
    /// A count costs a channel, so rows are counted only if the split search cannot do without.
    pub fn channels(params: &CheckedParams, classes: usize) -> Channels {
        let counted = params.samples_rows() || params.min_samples_leaf != RowCount::Count(1);
        Channels::ClassWeights { classes, counted }
    }

    pub fn new(client: &mut Client, context: &FitContext) -> Result<Self> {
        Ok(Self {
            weights: RowWeights::new(client, context)?,
            channels: context.channels,
            criterion: context.spec.params.criterion,
            training_rows: context.training_rows(),
            chances: context.spec.params.undersample.then(|| context.undersampling_chances()),
            leaf_sums: Vec::new(),
        })
    }

    /// What the next tree is fitted to: the classes, under the current weights.
    pub fn target(&self) -> RoundTarget {
        let RowWeights { totals, scales, .. } = &self.weights;
        let count = self.channels.count_channel().map(|_| self.training_rows);
        RoundTarget {
            objective: Objective::of_classes(self.channels, self.criterion, scales.clone()),
            root_sums: totals.iter().copied().chain(count).collect(),
            weight_scales: scales.clone(),
            contribution_step: None,
        }
    }

    /// Each active class's weight in a node with these sums, as a share of all weight.
    pub fn class_weights(&self, sums: &[u64]) -> Vec<f64> {
        sums.iter().zip(&self.weights.scales).map(|(&sum, scale)| sum as f64 * scale).collect()
    }

    /// The share of all weight that is in rows whose leaf favours another class.
    pub fn weighted_error(
        &mut self,
        client: &mut Client,
        round: Round,
        leaves: &FittedLeaves,
    ) -> Result<f64> {
        let classes = self.weights.scales.len();
        self.leaf_sums = if leaves.sums_cover_all_rows {
            leaves.stats.iter().flat_map(|leaf| &leaf.sums[..classes]).copied().collect()
        } else {
            client.send(SumLeaves { leaves: leaves.nodes() })?.0
        };
        let (mut wrong, mut scores) = (vec![0; classes], Vec::new());
        for (sums, value) in self.leaf_sums.chunks_exact(classes).zip(&leaves.values) {
            scores.clear();
            round.append_class_scores(value, 1.0, &mut scores);
            let favoured = first_largest(&scores);
            for class in (0..classes).filter(|&class| class != favoured) {
                wrong[class] += sums[class];
            }
        }
        let wrong = self.class_weights(&wrong);
        let Some(chances) = &self.chances else { return Ok(wrong.iter().sum::<f64>().min(1.0)) };
        // The tree was fitted to a sample, so it is judged on the weight that a sample can expect.
        // On the whole weight, a good tree for the rare classes would look worse than chance.
        let expected =
            |weights: &[f64]| weights.iter().zip(chances).map(|(w, c)| w * c).sum::<f64>();
        Ok((expected(&wrong) / expected(&self.class_weights(&self.weights.totals))).min(1.0))
    }

    /// Reweights the rows for the learner last evaluated, and returns the log of the normalizer.
    pub fn update_rows(
        &mut self,
        client: &mut Client,
        round: Round,
        leaves: &FittedLeaves,
        vote: f64,
    ) -> Result<f64> {
        let classes = self.weights.scales.len();
        let (mut updates, mut scores) = (Vec::with_capacity(self.leaf_sums.len()), Vec::new());
        let leaf_sums = self.leaf_sums.chunks_exact(classes);
        for (sums, value) in leaf_sums.zip(&leaves.values) {
            scores.clear();
            round.append_class_scores(value, vote, &mut scores);
            let mean = scores.iter().sum::<f64>() / classes as f64;
            let update = |(&weight, score)| LeafClassUpdate { weight, log_factor: mean - score };
            updates.extend(sums.iter().zip(&scores).map(update));
        }
        self.weights.multiply(client, leaves.nodes(), &updates)
    }
}

/// The position of the first value that is the largest but for rounding.
pub fn first_largest(values: &[f64]) -> usize {
    let largest = values.iter().fold(f64::MIN, |a, &b| a.max(b));
    let least = largest - RELATIVE_ROUNDING * largest.abs();
    values.iter().position(|&value| value >= least).unwrap_or(0)
}

/// The same rule for diagnostics. A row's state is the logarithm of its factor. The scores need no
/// centring here, since their mean is the same for every row.
pub struct ExponentialWeights;

impl WeightRule for ExponentialWeights {
    fn add_scores(&self, model: &Model, rows: ReplayedRows, scores: &[f64], states: &mut [f64]) {
        let width = model.base_scores().len();
        if width == 1 {
            for ((state, lead), &class) in states.iter_mut().zip(scores).zip(rows.classes) {
                *state += lead * (0.5 - f64::from(class));
            }
            return;
        }
        for (row, (state, &class)) in states.iter_mut().zip(rows.classes).enumerate() {
            *state -= scores[row * width + class as usize];
        }
    }
}
