//! The algorithms that reweight by leaf and class: SAMME, SAMME.R, and real and gentle AdaBoost
//! with two classes.
//!
//! They differ only in what a leaf says. All multiply a row's weight by the exponential of minus
//! its own class's score, with the scores centred (Zhu, Zou, Rosset and Hastie, 2009).

use super::class_weights::{Block, ClassWeights};
use super::variant::{Fate, Fitted, Problem, Round, Variant, Verdict};
use super::{Panel, Setup};
use crate::rows::{Channels, Rows, Step};
use crate::tree::Objective;
use crate::{Algorithm, Criterion, Output, Result, math};

/// Weights that differ by less than this share are equal but for rounding.
const ROUNDING: f64 = 1e-12;

pub struct ByClass {
    weights: ClassWeights,
    channels: Channels,
    criterion: Criterion,
    training_rows: u64,
    /// By leaf and group, the weights of all training rows under the learner last judged.
    sums: Vec<u64>,
}

impl ByClass {
    pub fn new(rows: &mut dyn Rows, setup: &Setup) -> Result<Self> {
        let (weights, training_rows) = (ClassWeights::new(rows, setup)?, setup.training_rows());
        Ok(Self {
            weights,
            channels: setup.channels,
            criterion: setup.job.params.criterion,
            training_rows,
            sums: Vec::new(),
        })
    }
}

/// The position of the first of the largest.
fn first_largest(values: &[f64]) -> usize {
    let top = values.iter().fold(f64::MIN, |a, &b| a.max(b));
    values.iter().position(|&value| value >= top - ROUNDING * top.abs()).unwrap_or(0)
}

impl Variant for ByClass {
    fn pose(&mut self, _: &mut dyn Rows, _: Option<&Panel>) -> Result<Problem> {
        let ClassWeights { totals, scales, .. } = &self.weights;
        let root = totals
            .iter()
            .copied()
            .chain(self.channels.count().map(|_| self.training_rows))
            .collect();
        let objective = Objective::of_classes(self.channels, self.criterion, scales.clone());
        Ok(Problem { objective, root, row_scales: scales.clone() })
    }

    fn output(&self, round: Round, _: &Problem, sums: &[u64]) -> Output {
        let weights: Vec<f64> =
            sums.iter().zip(&self.weights.scales).map(|(&sum, scale)| sum as f64 * scale).collect();
        match round.setup.job.params.algorithm {
            Algorithm::Samme => Output::Class(round.setup.classes[first_largest(&weights)] as u32),
            Algorithm::SammeR => {
                let (total, mut shares) =
                    (weights.iter().sum::<f64>(), vec![0.0; round.setup.groups.len()]);
                round
                    .setup
                    .classes
                    .iter()
                    .zip(&weights)
                    .for_each(|(&class, weight)| shares[class] = weight / total);
                round.model.log_share_output(&shares, round.rate)
            }
            _ => round.output_of(
                [round.log_odds(weights[0], weights[1], round.setup.smoothing())].into_iter(),
            ),
        }
    }

    fn judge(&mut self, rows: &mut dyn Rows, round: Round, fitted: &mut Fitted) -> Result<Verdict> {
        let groups = self.weights.scales.len();
        self.sums = match fitted.sums_are_whole {
            true => fitted.leaves.iter().flat_map(|leaf| &leaf.sums[..groups]).copied().collect(),
            false => rows.execute(&Step::Tally(fitted.nodes()))?.into_sums(),
        };
        let (mut wrong, mut scores) = (vec![0; groups], Vec::new());
        for (sums, output) in self.sums.chunks_exact(groups).zip(&fitted.outputs) {
            scores.clear();
            round.group_scores(output, 1.0, &mut scores);
            let chosen = first_largest(&scores);
            (0..groups)
                .filter(|&group| group != chosen)
                .for_each(|group| wrong[group] += sums[group]);
        }
        let error: f64 =
            wrong.iter().zip(&self.weights.scales).map(|(&sum, scale)| sum as f64 * scale).sum();
        let (error, rivals) = (error.min(1.0), groups as f64 - 1.0);
        let (vote, fate) = match round.setup.job.params.algorithm {
            Algorithm::Samme | Algorithm::SammeR if error == 0.0 => (1.0, Fate::Perfect),
            Algorithm::Samme if error >= rivals / (rivals + 1.0) - ROUNDING => (0.0, Fate::Useless),
            Algorithm::Samme => {
                (round.rate * math::ln((1.0 - error) / error * rivals), Fate::Useful)
            }
            _ if round.says_nothing(fitted, 1.0) => (0.0, Fate::Useless),
            _ => (1.0, Fate::Useful),
        };
        Ok(Verdict { vote, error, fate })
    }

    fn update(
        &mut self,
        rows: &mut dyn Rows,
        round: Round,
        fitted: &Fitted,
        vote: f64,
    ) -> Result<f64> {
        let groups = self.weights.scales.len();
        let (mut blocks, mut scores) = (Vec::with_capacity(self.sums.len()), Vec::new());
        for ((leaf, sums), output) in
            fitted.leaves.iter().zip(self.sums.chunks_exact(groups)).zip(&fitted.outputs)
        {
            scores.clear();
            round.group_scores(output, vote, &mut scores);
            let mean = scores.iter().sum::<f64>() / groups as f64;
            blocks.extend((0..groups).map(|group| {
                let rows = leaf.tally.get(group).copied().unwrap_or(sums[group].min(1));
                Block { rows, sum: sums[group], exponent: mean - scores[group] }
            }));
        }
        self.weights.multiply(rows, fitted.nodes(), &blocks)
    }
}
