//! How the ensemble fares on some rows, round by round.

use std::ops::Range;

use serde::Serialize;

use super::labelled::{Labelled, quantiles};
use crate::metrics::unit_of;
use crate::model::blocks::{BLOCK, Payout, Router, Width};
use crate::model::median::RunningMedian;
use crate::train::Evidence;
use crate::{Algorithm, Calibration, Model, Result, Task, Votes, Work, random};

/// Past this many rows, evenly spaced blocks of them draw the same curves.
const MOST_ROWS: usize = 200_000;

/// The ensemble's figures after each round.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Curves {
    /// The number of rows behind them: all, up to about 200,000.
    pub rows: usize,
    /// The share of the rows that it gets wrong, or a regressor's mean absolute error.
    pub error: Vec<f64>,
    /// The log loss, or a regressor's root mean squared error. If there are held-out rows and
    /// the model is calibrated, earlier rounds are calibrated afresh.
    pub loss: Vec<f64>,
    /// The number of the round with the least loss, from 1.
    pub best_round: usize,
    /// At a few rounds up to the last: the margins, or a regressor's target less its prediction.
    pub distributions: Vec<Distribution>,
}

/// How a figure of the rows is spread at one round.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Distribution {
    /// The round's number, from 1.
    pub round: usize,
    /// Its weighted quantiles, evenly spaced from the least value to the largest.
    pub quantiles: Vec<f64>,
}

/// The weighted sums of some rows.
struct Sums {
    weight: f64,
    /// By round: error and loss.
    rounds: Vec<(f64, f64)>,
    /// By checkpoint: each row's figure and weight.
    figures: Vec<Vec<(f64, f64)>>,
}

struct Tracer<'a, 't> {
    model: &'a Model,
    rows: &'a Labelled<'t>,
    router: Router,
    payouts: Vec<Payout>,
    /// By round: the factor inside the softmax.
    factors: &'a [f64],
    /// The numbers of the rounds that get a distribution.
    checkpoints: Vec<usize>,
    /// A regressor's errors are summed in this unit, so that their squares stay finite.
    unit: f64,
}

/// For each round, the factor on the scores inside the softmax.
///
/// A model's own factor suits only its last round. Under it every earlier round would look unsure,
/// and the loss would seem to fall while the model overfits. So the factor changes from round to
/// round as the best one for the held-out rows does, and ends at the model's own.
pub(super) fn factors(model: &Model, held_out: Option<&Labelled>, work: Work) -> Result<Vec<f64>> {
    let is_calibrated =
        model.params.calibration == Calibration::Auto && model.present_classes() > 1;
    let Some(rows) = held_out.filter(|_| is_calibrated) else {
        let factor = |total: &mut f64, tree| {
            *total += model.round_weight(tree);
            Some(model.softmax_factor(*total))
        };
        return Ok(model.trees.iter().scan(0.0, factor).collect());
    };
    let (present, most) = (rows.present(), (16_384 / model.present_classes()).max(1_000));
    let drawn = random::sample(present.len() as u64, most, 0).into_iter();
    let sample = rows.take(&drawn.map(|at| present[at as usize]).collect::<Vec<_>>());
    let (mut votes, mut best) = (Votes::new(model, sample.table.rows), Vec::new());
    for tree in &model.trees {
        work.check()?;
        votes.add_tree(model, tree, &sample.table);
        let mut evidence = Evidence::new(model);
        evidence.add(model, votes.scores(), &sample, 1.0);
        best.push(evidence.best_factor(Evidence::HELD_OUT, best.last().copied()));
    }
    Ok(best.iter().map(|factor| factor / best[best.len() - 1] * model.probability_factor).collect())
}

impl Curves {
    pub(super) fn new(model: &Model, rows: &Labelled, factors: &[f64], work: Work) -> Result<Self> {
        let tracer = Tracer::new(model, rows, factors);
        let (count, size) = (rows.encoded.rows, tracer.router.block_rows().min(BLOCK));
        let weighty = |block: &Range<usize>| rows.weights[block.clone()].iter().any(|&w| w > 0.0);
        let all = (0..count).step_by(size).map(|first| first..count.min(first + size));
        let mut blocks: Vec<_> = all.filter(weighty).collect();
        let (found, kept) = (blocks.len(), blocks.len().min(MOST_ROWS.div_ceil(size)));
        blocks = (0..kept).map(|at| blocks[at * found / kept].clone()).collect();
        let parts = work.map(blocks.chunks(kept.div_ceil(128)), |blocks| tracer.sum(blocks))?;

        let weight: f64 = parts.iter().map(|part| part.weight).sum();
        let mean = |figure: fn(&(f64, f64)) -> f64, round: usize| {
            parts.iter().map(|part| figure(&part.rounds[round])).sum::<f64>() / weight
        };
        let root = |loss: f64| if model.task() == Task::Regression { loss.sqrt() } else { loss };
        let rounds = 0..model.trees.len();
        let error = rounds.clone().map(|round| mean(|sums| sums.0, round) * tracer.unit).collect();
        let loss: Vec<f64> =
            rounds.clone().map(|round| root(mean(|sums| sums.1, round)) * tracer.unit).collect();
        let best_round = 1 + rounds.min_by(|&a, &b| loss[a].total_cmp(&loss[b])).unwrap_or(0);
        let distributions =
            work.threads.map(tracer.checkpoints.iter().enumerate(), |(at, &round)| {
                let mut figures: Vec<_> =
                    parts.iter().flat_map(|part| &part.figures[at]).copied().collect();
                let scale = if model.task() == Task::Regression { 1.0 } else { model.reach(round) };
                let quantiles =
                    quantiles(&mut figures, (0..=200).map(|step| f64::from(step) / 200.0));
                Distribution {
                    round,
                    quantiles: quantiles.iter().map(|value| value / scale).collect(),
                }
            });
        let rows = parts.iter().map(|part| part.figures[0].len()).sum();
        Ok(Self { rows, error, loss, best_round, distributions })
    }
}

impl<'a, 't> Tracer<'a, 't> {
    fn new(model: &'a Model, rows: &'a Labelled<'t>, factors: &'a [f64]) -> Self {
        let (trees, width) = (&model.trees, model.base_scores.len());
        let mut checkpoints = [25, 5, 1].map(|part| trees.len().div_ceil(part)).to_vec();
        checkpoints.dedup();
        Self {
            model,
            rows,
            router: Router::new(&model.schema, trees, Width::of((&rows.encoded).into())),
            payouts: trees.iter().map(|tree| Payout::new(tree, width)).collect(),
            factors,
            checkpoints,
            unit: unit_of(rows.values()).max(if rows.values().is_empty() { 1.0 } else { 1e-100 }),
        }
    }

    fn sum(&self, blocks: &[Range<usize>]) -> Sums {
        let model = self.model;
        let mut sums = Sums {
            weight: 0.0,
            rounds: vec![(0.0, 0.0); model.trees.len()],
            figures: vec![Vec::new(); self.checkpoints.len()],
        };
        let mut probabilities = vec![0.0; BLOCK * model.class_shares.len()];
        for block in blocks {
            let weights = ndarray::aview1(&self.rows.weights[block.clone()]);
            sums.weight += weights.sum();
            let mut scores = model.base_scores.repeat(block.len());
            let is_median = model.algorithm() == Algorithm::R2;
            let mut medians =
                vec![RunningMedian::default(); if is_median { block.len() } else { 0 }];
            self.router.route((&self.rows.encoded).into(), block.clone(), |_, round, leaves| {
                let add = |scores: &mut [f64]| self.payouts[round].add(leaves, scores);
                RunningMedian::add_round(&mut medians, model.trees[round].vote, &mut scores, add);
                let [errors, losses] = self.judge(block, round, &scores, &mut probabilities);
                sums.rounds[round].0 += weights.dot(&ndarray::aview1(&errors[..block.len()]));
                sums.rounds[round].1 += weights.dot(&ndarray::aview1(&losses[..block.len()]));
                if let Some(at) = self.checkpoints.iter().position(|&number| number == round + 1) {
                    sums.figures[at].extend(self.figures(block, &scores));
                }
            });
        }
        sums
    }

    /// Each row's error and loss.
    fn judge(
        &self,
        block: &Range<usize>,
        round: usize,
        scores: &[f64],
        probabilities: &mut [f64],
    ) -> [[f64; BLOCK]; 2] {
        let [mut errors, mut losses] = [[0.0; BLOCK]; 2];
        if let Some(values) = self.rows.values().get(block.clone()) {
            for (row, (value, score)) in values.iter().zip(scores).enumerate() {
                errors[row] = (value - score).abs() / self.unit;
                losses[row] = errors[row] * errors[row];
            }
            return [errors, losses];
        }
        let classes = self.model.class_shares.len();
        let mut predicted = [0; BLOCK];
        self.model.write_classes(scores, &mut predicted[..block.len()]);
        self.model.write_softmax(
            scores,
            self.factors[round],
            &mut probabilities[..block.len() * classes],
        );
        for (row, &class) in self.rows.codes()[block.clone()].iter().enumerate() {
            errors[row] = f64::from(predicted[row] != class);
            losses[row] = probabilities[row * classes + class as usize];
        }
        surprisals(&mut losses);
        [errors, losses]
    }

    /// The lead or residual of each row that has any weight, with that weight.
    fn figures(&self, block: &Range<usize>, scores: &[f64]) -> impl Iterator<Item = (f64, f64)> {
        let rows = block.clone().zip(scores.chunks_exact(self.model.base_scores.len()));
        rows.filter(|(row, _)| self.rows.weights[*row] > 0.0).map(|(row, scores)| {
            let figure = match self.rows.codes().get(row) {
                Some(&class) => self.model.lead(scores, class),
                None => self.rows.values()[row] - scores[0],
            };
            (figure, self.rows.weights[row])
        })
    }
}

vectorized! {
    fn surprisals(probabilities: &mut [f64]) {
        for probability in probabilities {
            *probability = crate::metrics::surprisal(*probability);
        }
    }
}
