//! Rebuilds, from a model's trees, the weights that boosting gives to some rows.
//!
//! A model stores no rows, so diagnostics take the rows through its rounds again. Each row has a
//! *state* of a few numbers, from which the *factor* on its starting weight follows. How rounds
//! change the state is the algorithm's [`WeightRule`], which stands beside its training code.

use std::ops::Range;

use ndarray::aview1;
use stumpwise_model::support::check_memory;
use stumpwise_model::support::{BLOCK, TreeScorer, math, unit_of};
use stumpwise_model::{Error, Model, Result, Table, Target, Threads, Tree, vectorized};

use super::CheckedParams;
use super::context::named_class_factors;
use crate::params::{ClassWeight, WeightBounds};

/// Factors below e to this power, against the largest, count as that. It keeps their squares normal
/// numbers.
const MIN_LOG_FACTOR: f64 = -300.0;

/// A thread takes this many blocks of rows at a time. If a row has more states than
/// [`STATES_AT_FULL_CHUNK`] it takes fewer, so that they stay in the cache.
/// `python -m benchmarks.calls report` times both.
const MAX_CHUNK_BLOCKS: usize = 16;
const STATES_AT_FULL_CHUNK: usize = 4;

/// How an algorithm's rounds change the weights. The defaults are for a state that is the
/// logarithm of the factor.
pub trait WeightRule: Send + Sync {
    /// The state of a row before any score.
    fn initial_state(&self, _model: &Model) -> Vec<f64> {
        vec![0.0]
    }

    /// Whether a round's effect depends on its tree's largest error over all rows. The rule then
    /// gets one tree at a time, and no base scores.
    fn needs_max_error(&self) -> bool {
        false
    }

    /// Takes what some trees add to the rows' scores into their states.
    fn add_scores(&self, model: &Model, rows: ReplayedRows, scores: &[f64], states: &mut [f64]);

    /// Writes each row's factor, which is never 0, times any constant.
    fn write_factors(&self, _model: &Model, rows: ReplayedRows, states: &[f64], out: &mut [f64]) {
        exponentials(states, rows.largest_state, out);
    }
}

/// What a [`WeightRule`] is told of a run of rows, and of all rows together.
#[derive(Clone, Copy)]
pub struct ReplayedRows<'a> {
    /// Empty in regression.
    pub classes: &'a [u32],
    /// Empty in classification.
    pub targets: &'a [f64],
    /// The largest state of any row with weight.
    pub largest_state: f64,
    /// If the rule [needs it](WeightRule::needs_max_error), the tree's largest error, and its vote.
    pub max_error: f64,
    pub vote: f64,
}

/// The rows whose weights are wanted, encoded by the model's schema.
#[derive(Clone, Copy)]
pub struct WeightReplayRows<'a> {
    pub encoded: &'a Table<'a>,
    pub target: &'a Target,
    pub weights: &'a [f64],
}

/// Figures of weights that need not sum to 1.
#[derive(Clone, Copy, Default)]
pub struct WeightSummary {
    pub total: f64,
    pub sum_of_squares: f64,
    pub largest: f64,
}

/// The rows' weights, part of the way through a model's rounds.
pub struct WeightReplay<'a> {
    model: &'a Model,
    rows: WeightReplayRows<'a>,
    threads: Threads,
    rule: Box<dyn WeightRule>,
    bounds: Option<WeightBounds>,
    starting_weights: Vec<f64>,
    chunks: Vec<RowChunk>,
    largest_state: f64,
}

/// The rows that one thread takes at a time.
struct RowChunk {
    rows: Range<usize>,
    /// The same number of entries for each row.
    states: Vec<f64>,
    /// In proportion to the rows' weights, as of the last [`WeightReplay::measure`].
    weights: Vec<f64>,
}

impl<'a> WeightReplay<'a> {
    /// Begins before the first round.
    pub fn new(model: &'a Model, rows: WeightReplayRows<'a>, threads: Threads) -> Result<Self> {
        let params = CheckedParams::of(model)?;
        let rule = params.algorithm.weight_rule(&params, model);
        let (initial, count) = (rule.initial_state(model), rows.encoded.rows());
        check_memory::<f64>("the scores of all rows", &[count, initial.len()])?;
        let chunk_rows = MAX_CHUNK_BLOCKS * BLOCK
            / model.base_scores().len().div_ceil(STATES_AT_FULL_CHUNK).min(MAX_CHUNK_BLOCKS);
        let chunk = |first: usize| {
            let rows = first..count.min(first + chunk_rows);
            RowChunk { states: initial.repeat(rows.len()), weights: vec![0.0; rows.len()], rows }
        };
        let mut replay = Self {
            model,
            rows,
            threads,
            bounds: params.weight_bounds,
            starting_weights: starting_weights(model, &params, rows)?,
            chunks: (0..count).step_by(chunk_rows).map(chunk).collect(),
            largest_state: 0.0,
            rule,
        };
        if !replay.rule.needs_max_error() {
            replay.add_scores(|rows| model.base_scores().repeat(rows.len()));
        }
        Ok(replay)
    }

    /// The rows' sample weights times their class weights, summing to 1.
    pub fn starting_weights(&self) -> &[f64] {
        &self.starting_weights
    }

    /// Whether [`WeightReplay::advance`] takes only one tree at a time, because a round depends on
    /// all rows at once. Otherwise the weights follow from the sum of the scores.
    pub fn needs_single_rounds(&self) -> bool {
        self.bounds.is_some() || self.rule.needs_max_error()
    }

    /// Takes the weights through the next rounds.
    pub fn advance(&mut self, trees: &[Tree]) {
        let (encoded, width) = (self.rows.encoded, self.model.base_scores().len());
        let scorer = TreeScorer::new(self.model, trees, encoded);
        let scores_of = |rows: Range<usize>| {
            let mut scores = vec![0.0; rows.len() * width];
            scorer.add_to(encoded, rows, &mut scores);
            scores
        };
        if self.rule.needs_max_error() {
            self.add_scores_with_max_error(scores_of, trees[0].vote);
        } else {
            self.add_scores(scores_of);
        }
        if let Some(WeightBounds(low, high)) = self.bounds {
            let log_mean = self.measure().total.ln() + self.largest_state;
            let (low, high) = (log_mean + low.ln(), log_mean + high.ln());
            self.update(|_, chunk| {
                let present = chunk.states.iter_mut().filter(|state| state.is_finite());
                present.for_each(|state| *state = state.min(high).max(low));
            });
        }
    }

    fn add_scores(&mut self, scores_of: impl Fn(Range<usize>) -> Vec<f64> + Sync) {
        self.update(|replay, chunk| {
            let (rows, scores) = (replay.rows_of(chunk), scores_of(chunk.rows.clone()));
            replay.rule.add_scores(replay.model, rows, &scores, &mut chunk.states);
        });
    }

    /// The scores wait in the chunks' weights until the largest error is known.
    fn add_scores_with_max_error(
        &mut self,
        scores_of: impl Fn(Range<usize>) -> Vec<f64> + Sync,
        vote: f64,
    ) {
        let (targets, starts) = (self.rows.target.values(), &self.starting_weights);
        let max_errors = self.threads.map(&mut self.chunks, |chunk| {
            let rows = chunk.rows.clone();
            let scores = scores_of(rows.clone());
            let own = scores.iter().zip(&targets[rows.clone()]).zip(&starts[rows]);
            for (error, ((score, target), &start)) in chunk.weights.iter_mut().zip(own) {
                *error = if start > 0.0 { (target - score).abs() } else { 0.0 };
            }
            largest(&std::mem::replace(&mut chunk.weights, scores))
        });
        let max_error = largest(&max_errors).max(f64::MIN_POSITIVE);
        self.update(|replay, chunk| {
            let rows = ReplayedRows { max_error, vote, ..replay.rows_of(chunk) };
            replay.rule.add_scores(replay.model, rows, &chunk.weights, &mut chunk.states);
        });
    }

    fn rows_of(&self, chunk: &RowChunk) -> ReplayedRows<'a> {
        ReplayedRows {
            classes: self.rows.target.codes().get(chunk.rows.clone()).unwrap_or_default(),
            targets: self.rows.target.values().get(chunk.rows.clone()).unwrap_or_default(),
            largest_state: self.largest_state,
            max_error: 0.0,
            vote: 0.0,
        }
    }

    /// Changes every chunk's states, and finds the largest again.
    fn update(&mut self, change: impl Fn(&Self, &mut RowChunk) + Sync) {
        let mut chunks = std::mem::take(&mut self.chunks);
        let largest_states = self.threads.map(&mut chunks, |chunk| {
            change(self, chunk);
            let starts = &self.starting_weights[chunk.rows.clone()];
            // A fold without an early exit becomes vector code.
            if starts.iter().fold(true, |all, &start| all & (start > 0.0)) {
                return largest(&chunk.states);
            }
            let by_row = chunk.states.chunks_exact(chunk.states.len() / starts.len()).zip(starts);
            let with_weight = by_row.filter(|(_, start)| **start > 0.0);
            with_weight.map(|(state, _)| largest(state)).fold(f64::MIN, f64::max)
        });
        (self.chunks, self.largest_state) = (chunks, largest(&largest_states));
    }

    /// Works out the weights as they now stand.
    pub fn measure(&mut self) -> WeightSummary {
        let mut chunks = std::mem::take(&mut self.chunks);
        let summaries = self.threads.map(&mut chunks, |chunk| {
            let rows = self.rows_of(chunk);
            self.rule.write_factors(self.model, rows, &chunk.states, &mut chunk.weights);
            let starts = &self.starting_weights[chunk.rows.clone()];
            chunk.weights.iter_mut().zip(starts).for_each(|(weight, start)| *weight *= start);
            let weights = aview1(&chunk.weights);
            WeightSummary {
                total: weights.sum(),
                sum_of_squares: weights.dot(&weights),
                largest: largest(&chunk.weights),
            }
        });
        self.chunks = chunks;
        summaries.iter().fold(WeightSummary::default(), |all, chunk| WeightSummary {
            total: all.total + chunk.total,
            sum_of_squares: all.sum_of_squares + chunk.sum_of_squares,
            largest: all.largest.max(chunk.largest),
        })
    }

    /// The weights as they now stand, summing to 1.
    pub fn weights(&mut self) -> Vec<f64> {
        let total = self.measure().total;
        self.chunks.iter().flat_map(|chunk| &chunk.weights).map(|weight| weight / total).collect()
    }
}

fn starting_weights(
    model: &Model,
    params: &CheckedParams,
    rows: WeightReplayRows,
) -> Result<Vec<f64>> {
    let (classes, mut totals) = (rows.target.codes(), vec![0.0; model.class_shares().len()]);
    for (&class, weight) in classes.iter().zip(rows.weights) {
        totals[class as usize] += weight;
    }
    let named = named_class_factors(params.class_weight.as_ref(), model.schema().labels())?;
    let factor = |class: usize| match params.class_weight {
        _ if model.class_shares()[class] == 0.0 || totals[class] == 0.0 => 0.0,
        Some(ClassWeight::Balanced) => 1.0 / totals[class],
        _ => named[class],
    };
    let factors: Vec<f64> = (0..totals.len()).map(factor).collect();
    let unit = unit_of(&factors);
    let mut weights = rows.weights.to_vec();
    for (weight, &class) in weights.iter_mut().zip(classes) {
        *weight *= factors[class as usize] / unit;
    }
    let total: f64 = weights.iter().sum();
    if total == 0.0 {
        return Err(Error::Data("every row is of a class that had no weight in training".into()));
    }
    Ok(weights.iter().map(|weight| weight / total).collect())
}

vectorized! {
    /// Writes `exp(logarithm - largest)`, so that none overflows.
    pub fn exponentials(logarithms: &[f64], largest: f64, out: &mut [f64]) {
        for (out, logarithm) in out.iter_mut().zip(logarithms) {
            *out = math::exp((logarithm - largest).clamp(MIN_LOG_FACTOR, 0.0));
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
