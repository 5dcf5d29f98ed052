//! The weights that boosting gives to rows, rebuilt from the trees.

use std::ops::Range;

use ndarray::aview1;

use super::labelled::Labelled;
use crate::boost::class_factors;
use crate::model::blocks::{BLOCK, Width};
use crate::model::pack::pack_columns;
use crate::model::scorer::Scorer;
use crate::rows::formula::drucker_loss;
use crate::{
    Algorithm, ClassWeight, Dataset, Error, Loss, Model, Result, Threads, Tree, WeightBounds, Work,
    math,
};

/// Enough to share the reading of the rows, and few enough to be interrupted soon.
const ROUNDS_AT_ONCE: usize = 256;

/// How an algorithm stresses the rows that it has not yet got right.
#[derive(Clone, Copy, PartialEq)]
enum Stress {
    /// By the exponential loss. A row's state is the logarithm of its factor.
    Exponential,
    /// AdaBoost.MH: the same, with a factor for each class.
    OneVsRest,
    /// R2. A row's state is the logarithm of its factor.
    Drucker(Loss),
    /// Other gradient losses have no weights, so a row counts by how far off it is: its
    /// residual, or the probability of the wrong classes. Its state is its scores.
    Shortfall,
}

/// A summary of the weights.
#[derive(Clone, Copy, Default)]
pub(super) struct Mass {
    pub total: f64,
    pub squares: f64,
    pub largest: f64,
}

/// The rows' weights, taken through the rounds.
pub(super) struct Replay<'a, 't> {
    model: &'a Model,
    rows: &'a Labelled<'t>,
    threads: Threads,
    stress: Stress,
    /// The starting weights, which sum to 1.
    pub starts: Vec<f64>,
    parts: Vec<Part>,
    /// The largest logarithm of a factor, which is taken from all so that none overflows.
    top: f64,
}

/// The rows that one thread takes at a time.
struct Part {
    rows: Range<usize>,
    /// The same number of entries for each row.
    states: Vec<f64>,
    /// In proportion to the rows' weights, as of the last [`Replay::measure`].
    weights: Vec<f64>,
}

impl Model {
    /// The weight that each row would hold after the last round, had these been the training
    /// rows. The weights sum to 1. The heaviest rows are often outliers or wrongly labelled.
    ///
    /// Gradient losses other than the exponential do not reweight rows, so there a row's share
    /// goes by its residual, or by the probability given to the wrong classes.
    pub fn boosted_weights<'w>(
        &self,
        data: &Dataset,
        work: impl Into<Work<'w>>,
    ) -> Result<Vec<f64>> {
        let (work, mut rows) = (work.into(), Labelled::new(self, data)?);
        // The weights follow from the last scores, unless a round depends on all rows at once.
        let by_round = self.params.weight_bounds.is_some() || self.algorithm() == Algorithm::R2;
        if by_round {
            pack_columns(&self.trees, &mut rows.encoded, work.threads);
        }
        let mut replay = Replay::new(self, &rows, work.threads)?;
        for trees in self.trees.chunks(if by_round { 1 } else { ROUNDS_AT_ONCE }) {
            work.check()?;
            replay.advance(trees);
        }
        Ok(replay.weights())
    }

    /// The rows' weights times their classes' factors, summing to 1.
    fn starting_weights(&self, rows: &Labelled) -> Result<Vec<f64>> {
        let mut totals = vec![0.0; self.class_shares.len()];
        rows.codes().iter().zip(&rows.weights).for_each(|(&class, w)| totals[class as usize] += w);
        let named = class_factors(self.params.class_weight.as_ref(), self.schema.labels())?;
        let factor = |class: usize| match self.params.class_weight {
            _ if self.class_shares[class] == 0.0 || totals[class] == 0.0 => 0.0,
            Some(ClassWeight::Balanced) => 1.0 / totals[class],
            _ => named[class],
        };
        let factors: Vec<f64> = (0..totals.len()).map(factor).collect();
        let unit = crate::metrics::unit_of(&factors);
        let mut starts = rows.weights.clone();
        for (start, &class) in starts.iter_mut().zip(rows.codes()) {
            *start *= factors[class as usize] / unit;
        }
        let total: f64 = starts.iter().sum();
        if total == 0.0 {
            return Err(Error::Data(
                "every row is of a class that had no weight in training".into(),
            ));
        }
        Ok(starts.iter().map(|start| start / total).collect())
    }

    /// Whether its rounds reweight rows, as opposed to following a gradient.
    pub(super) fn reweights(&self) -> bool {
        self.stress() != Stress::Shortfall
    }

    fn stress(&self) -> Stress {
        let exponential =
            if self.present_classes() > 2 { Stress::OneVsRest } else { Stress::Exponential };
        match (self.algorithm(), self.params.loss) {
            (Algorithm::R2, loss) => Stress::Drucker(loss.unwrap_or(Loss::Linear)),
            (Algorithm::Samme | Algorithm::SammeR, _) => Stress::Exponential,
            (Algorithm::Real | Algorithm::Gentle, _) | (_, Some(Loss::Exponential)) => exponential,
            (Algorithm::Gradient | Algorithm::Logit, _) => Stress::Shortfall,
        }
    }
}

impl<'a, 't> Replay<'a, 't> {
    pub fn new(model: &'a Model, rows: &'a Labelled<'t>, threads: Threads) -> Result<Self> {
        let (stress, width, count) = (model.stress(), model.base_scores.len(), rows.encoded.rows);
        let fresh = match stress {
            Stress::Exponential | Stress::Drucker(_) => vec![0.0],
            Stress::Shortfall => vec![0.0; width],
            Stress::OneVsRest => model.handicaps(),
        };
        let size = 16 * BLOCK / width.div_ceil(4).min(16);
        let part = |first: usize| {
            let rows = first..count.min(first + size);
            Part { states: fresh.repeat(rows.len()), weights: vec![0.0; rows.len()], rows }
        };
        let parts = (0..count).step_by(size).map(part).collect();
        let starts = model.starting_weights(rows)?;
        let mut replay = Self { model, rows, threads, stress, starts, parts, top: 0.0 };
        if !matches!(stress, Stress::Drucker(_)) {
            replay.absorb(|rows| model.base_scores.repeat(rows.len()));
        }
        Ok(replay)
    }

    /// Takes the weights through some rounds: only one for R2, or if the weights have bounds.
    pub fn advance(&mut self, trees: &[Tree]) {
        let (encoded, width) = ((&self.rows.encoded).into(), self.model.base_scores.len());
        let scorer = Scorer::summing(self.model, trees, Width::of(encoded));
        let votes = |rows: Range<usize>| {
            let mut votes = vec![0.0; rows.len() * width];
            scorer.vote(encoded, rows, &mut votes);
            votes
        };
        match self.stress {
            Stress::Drucker(loss) => self.penalize(votes, loss, trees[0].vote),
            _ => self.absorb(votes),
        }
        if let Some(WeightBounds(low, high)) = self.model.params.weight_bounds {
            let mean = self.measure().total.ln() + self.top;
            let (low, high) = (mean + low.ln(), mean + high.ln());
            self.update(|_, part| {
                let present = part.states.iter_mut().filter(|state| state.is_finite());
                present.for_each(|state| *state = state.min(high).max(low));
            });
        }
    }

    fn absorb(&mut self, votes: impl Fn(Range<usize>) -> Vec<f64> + Sync) {
        self.update(|replay, part| {
            let votes = votes(part.rows.clone());
            let codes = replay.rows.codes().get(part.rows.clone()).unwrap_or_default();
            let (states, width) = (&mut part.states[..], replay.model.base_scores.len());
            match replay.stress {
                Stress::Exponential if width == 1 => {
                    for ((state, vote), &class) in states.iter_mut().zip(votes).zip(codes) {
                        *state += vote * (0.5 - f64::from(class));
                    }
                }
                Stress::Exponential => {
                    for (row, (state, &class)) in states.iter_mut().zip(codes).enumerate() {
                        *state -= votes[row * width + class as usize];
                    }
                }
                Stress::OneVsRest => {
                    states.iter_mut().zip(&votes).for_each(|(state, vote)| *state += vote / 2.0);
                    for own in codes.iter().enumerate().map(|(row, &at)| row * width + at as usize)
                    {
                        states[own] -= votes[own];
                    }
                }
                _ => states.iter_mut().zip(votes).for_each(|(state, vote)| *state += vote),
            }
        });
    }

    fn penalize(&mut self, votes: impl Fn(Range<usize>) -> Vec<f64> + Sync, loss: Loss, vote: f64) {
        let (values, starts) = (self.rows.values(), &self.starts);
        let misses = self.threads.map(&mut self.parts, |part| {
            for ((miss, vote), row) in
                part.weights.iter_mut().zip(votes(part.rows.clone())).zip(part.rows.clone())
            {
                *miss = if starts[row] > 0.0 { (values[row] - vote).abs() } else { 0.0 };
            }
            largest(&part.weights)
        });
        let worst = largest(&misses).max(f64::MIN_POSITIVE);
        self.update(|_, part| {
            for (state, miss) in part.states.iter_mut().zip(&part.weights) {
                *state += vote * drucker_loss(loss, miss / worst);
            }
        });
    }

    /// Changes every part's states, and finds the new top.
    fn update(&mut self, change: impl Fn(&Self, &mut Part) + Sync) {
        let mut parts = std::mem::take(&mut self.parts);
        let tops = self.threads.map(&mut parts, |part| {
            change(self, part);
            let starts = &self.starts[part.rows.clone()];
            if starts.iter().fold(true, |all, &start| all & (start > 0.0)) {
                return largest(&part.states);
            }
            let by_row = part.states.chunks_exact(part.states.len() / starts.len()).zip(starts);
            by_row.filter(|row| *row.1 > 0.0).map(|row| largest(row.0)).fold(f64::MIN, f64::max)
        });
        (self.parts, self.top) = (parts, largest(&tops));
    }

    /// Works out the weights as they now stand.
    pub fn measure(&mut self) -> Mass {
        let mut parts = std::mem::take(&mut self.parts);
        let masses = self.threads.map(&mut parts, |part| {
            self.write_factors(part);
            let starts = &self.starts[part.rows.clone()];
            part.weights.iter_mut().zip(starts).for_each(|(weight, start)| *weight *= start);
            let weights = aview1(&part.weights);
            Mass {
                total: weights.sum(),
                squares: weights.dot(&weights),
                largest: largest(&part.weights),
            }
        });
        self.parts = parts;
        masses.iter().fold(Mass::default(), |all, part| Mass {
            total: all.total + part.total,
            squares: all.squares + part.squares,
            largest: all.largest.max(part.largest),
        })
    }

    /// Writes each row's factor on its starting weight, which is never 0, in place of its weight.
    fn write_factors(&self, Part { rows, states, weights }: &mut Part) {
        let classes = self.model.class_shares.len();
        match self.stress {
            Stress::Exponential | Stress::Drucker(_) => exponentials(states, self.top, weights),
            Stress::OneVsRest => {
                let mut factors = vec![0.0; states.len()];
                exponentials(states, self.top, &mut factors);
                let present = self.model.present_classes() as f64;
                for (weight, factors) in weights.iter_mut().zip(factors.chunks_exact(classes)) {
                    *weight = aview1(factors).sum() / present;
                }
            }
            Stress::Shortfall if classes == 0 => {
                let misses = self.rows.values()[rows.clone()].iter().zip(&*states);
                for (weight, (value, score)) in weights.iter_mut().zip(misses) {
                    *weight = (value - score).abs().clamp(1e-140, 1e140);
                }
            }
            Stress::Shortfall => {
                let mut shares = vec![0.0; rows.len() * classes];
                self.model.write_softmax(states, 1.0, &mut shares);
                let rows = shares.chunks_exact_mut(classes).zip(&self.rows.codes()[rows.clone()]);
                for (weight, (shares, &class)) in weights.iter_mut().zip(rows) {
                    shares[class as usize] = 1e-140;
                    *weight = shares.iter().sum();
                }
            }
        }
    }

    /// The weights as they now stand, summing to 1.
    pub fn weights(&mut self) -> Vec<f64> {
        let total = self.measure().total;
        self.parts.iter().flat_map(|part| &part.weights).map(|weight| weight / total).collect()
    }
}

vectorized! {
    /// Factors below e^-300 of the top count as that, which keeps their squares normal numbers.
    fn exponentials(logarithms: &[f64], top: f64, out: &mut [f64]) {
        for (out, logarithm) in out.iter_mut().zip(logarithms) {
            *out = math::exp((logarithm - top).clamp(-300.0, 0.0));
        }
    }
}

/// In eight lanes, which the compiler may not do by itself.
fn largest(values: &[f64]) -> f64 {
    let larger = |a: f64, b: f64| if b > a { b } else { a };
    let (eights, rest) = values.as_chunks::<8>();
    let lanes = eights
        .iter()
        .fold([f64::MIN; 8], |tops, eight| std::array::from_fn(|at| larger(tops[at], eight[at])));
    lanes.iter().chain(rest).copied().fold(f64::MIN, larger)
}
