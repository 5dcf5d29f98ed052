//! The weights that boosting gives to rows, and the rows that end up heaviest.
//!
//! A model stores no weights, so the algorithm replays its rounds on the rows given. A row's
//! *starting weight* is its sample weight times its class weight. The weights of every round sum
//! to 1.

use serde::Serialize;
use stumpwise_model::support::pack_columns;
use stumpwise_model::support::rare_classes;
use stumpwise_model::{Dataset, Label, Model, Result, Scores, Task, Work};

use super::classes::class_shares;
use super::quantiles::{WeightedValue, median};
use super::rows::EncodedRows;
use crate::boost::{WeightReplay, WeightReplayRows};

/// Enough rounds to share the reading of the rows, and few enough to be interrupted soon.
const ROUNDS_AT_ONCE: usize = 256;
/// The heaviest rows that are described: as many as a reader will look up.
const ROWS_LISTED: usize = 20;
/// Suspects are sought in this share of the rows, heaviest first. Wrong labels are seldom commoner.
const SUSPECT_SHARE: f64 = 0.05;
/// The most of one class that can be suspects, so that a small class which is merely hard to learn
/// is not accused as a whole.
const MAX_SUSPECTS_IN_CLASS: f64 = 0.2;
/// A residual of this many times the median one is four standard deviations of normal errors.
const OUTLIER_RESIDUAL: f64 = 6.0;
/// The steps of the concentration curve, which are enough for a smooth line.
const CONCENTRATION_STEPS: usize = 100;

/// A summary of the [boosted weights](super::ModelDiagnostics::boosted_weights) of some rows.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct BoostedWeights {
    /// After each round, the effective sample size: (Σw)² / Σw².
    pub effective_rows: Vec<f64>,
    /// After each round, the heaviest row's share of the weight.
    pub largest_weight: Vec<f64>,
    /// After the last round: shares of the rows, heaviest first, with the share of the weight
    /// that they hold.
    pub concentration: Vec<(f64, f64)>,
    /// The heaviest rows after the last round, heaviest first.
    pub heaviest: Vec<HeavyRow>,
    /// Of the heaviest 5% of the rows, those that the model still gets wrong, or misses by six
    /// times its median residual. Heaviest first, and counted from 0. They are at most a fifth of a
    /// class, and none of a rare one, whose rows boosting makes heavy whatever their labels.
    pub suspects: Vec<usize>,
    /// The suspects' share of the weight after the last round.
    pub suspect_weight: f64,
    /// Their share before the first.
    pub suspect_starting_weight: f64,
}

/// A row that holds much weight.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HeavyRow {
    /// Its position in the rows given, from 0.
    pub row: usize,
    /// Its share of the weight.
    pub weight: f64,
    /// That share over its starting share.
    pub growth: f64,
    /// Its label or number.
    pub target: Label,
    /// What the model predicts for it.
    pub prediction: Label,
}

/// A row with its weight after the last round.
#[derive(Clone, Copy)]
struct RankedRow {
    row: usize,
    weight: f64,
}

fn replay_on<'a>(model: &'a Model, rows: &'a EncodedRows, work: Work) -> Result<WeightReplay<'a>> {
    let rows =
        WeightReplayRows { encoded: &rows.table, target: &rows.target, weights: &rows.weights };
    WeightReplay::new(model, rows, work.threads())
}

pub(super) fn after_last_round(model: &Model, data: &Dataset, work: Work) -> Result<Vec<f64>> {
    let mut rows = EncodedRows::new(model, data)?;
    let needs_single_rounds = replay_on(model, &rows, work)?.needs_single_rounds();
    if needs_single_rounds {
        pack_columns(model.trees(), &mut rows.table, work.threads());
    }
    let mut replay = replay_on(model, &rows, work)?;
    for trees in model.trees().chunks(if needs_single_rounds { 1 } else { ROUNDS_AT_ONCE }) {
        work.check()?;
        replay.advance(trees);
    }
    Ok(replay.weights())
}

impl BoostedWeights {
    /// `scores` are the model's final scores of the rows.
    pub(super) fn new(
        model: &Model,
        rows: &EncodedRows,
        scores: &Scores,
        work: Work,
    ) -> Result<Self> {
        let mut replay = replay_on(model, rows, work)?;
        let (mut effective_rows, mut largest_weight) = (Vec::new(), Vec::new());
        for trees in model.rounds() {
            work.check()?;
            replay.advance(trees);
            let summary = replay.measure();
            effective_rows.push(summary.total * summary.total / summary.sum_of_squares);
            largest_weight.push(summary.largest / summary.total);
        }
        let final_weights = replay.weights();
        let starting_weights = replay.starting_weights();
        let ranked = heaviest_first(&final_weights, starting_weights);

        let is_regression = model.task() == Task::Regression;
        let predicted = if is_regression { Vec::new() } else { model.classes(scores) };
        let label = |class: u32| model.schema().labels()[class as usize].clone();
        let describe = |&RankedRow { row, weight }: &RankedRow| {
            let (target, prediction) = if is_regression {
                (rows.target.values()[row].into(), model.value_of(scores.values[[row, 0]]).into())
            } else {
                (label(rows.target.codes()[row]), label(predicted[row]))
            };
            HeavyRow { row, weight, growth: weight / starting_weights[row], target, prediction }
        };
        let candidates = &ranked[..(SUSPECT_SHARE * ranked.len() as f64).ceil() as usize];
        let suspects = if is_regression {
            outliers(candidates, rows, &model.values(scores))
        } else {
            // Costs make some mistakes on purpose, which says nothing of a row's label.
            misclassified(
                candidates,
                rows,
                &model.likeliest_classes(scores),
                model.class_shares().len(),
            )
        };
        Ok(Self {
            effective_rows,
            largest_weight,
            concentration: concentration(&ranked),
            heaviest: ranked.iter().take(ROWS_LISTED).map(describe).collect(),
            suspects: suspects.iter().map(|suspect| suspect.row).collect(),
            suspect_weight: suspects.iter().map(|suspect| suspect.weight).sum(),
            suspect_starting_weight: (suspects.iter())
                .map(|suspect| starting_weights[suspect.row])
                .sum(),
        })
    }
}

/// The rows that began with any weight. Of equal weights, the earlier row comes first.
fn heaviest_first(final_weights: &[f64], starting_weights: &[f64]) -> Vec<RankedRow> {
    let present = (0..final_weights.len()).filter(|&row| starting_weights[row] > 0.0);
    let mut ranked: Vec<_> =
        present.map(|row| RankedRow { row, weight: final_weights[row] }).collect();
    ranked.sort_unstable_by(|a, b| b.weight.total_cmp(&a.weight).then(a.row.cmp(&b.row)));
    ranked
}

fn misclassified(
    candidates: &[RankedRow],
    rows: &EncodedRows,
    predicted: &[u32],
    classes: usize,
) -> Vec<RankedRow> {
    let (truth, is_rare) = (rows.target.codes(), rare_classes(&class_shares(rows, classes)));
    let mut class_sizes = vec![0.0; classes];
    rows.present().iter().for_each(|&row| class_sizes[truth[row as usize] as usize] += 1.0);
    let (mut suspects, mut taken) = (Vec::new(), vec![0.0; classes]);
    for &heavy in candidates.iter().filter(|heavy| predicted[heavy.row] != truth[heavy.row]) {
        let class = truth[heavy.row] as usize;
        if !is_rare[class] && taken[class] < MAX_SUSPECTS_IN_CLASS * class_sizes[class] {
            taken[class] += 1.0;
            suspects.push(heavy);
        }
    }
    suspects
}

fn outliers(candidates: &[RankedRow], rows: &EncodedRows, predicted: &[f64]) -> Vec<RankedRow> {
    let residual = |row: usize| (rows.target.values()[row] - predicted[row]).abs();
    let residuals = (rows.weights.iter().enumerate())
        .map(|(row, &weight)| WeightedValue { value: residual(row), weight });
    let limit = OUTLIER_RESIDUAL * median(residuals).unwrap_or(0.0);
    candidates.iter().copied().filter(|heavy| residual(heavy.row) > limit).collect()
}

/// The running share of the weight against the share of the rows. The curve is steepest among the
/// heaviest rows, so its points are spaced by the squares of the steps.
fn concentration(ranked: &[RankedRow]) -> Vec<(f64, f64)> {
    let mut points = vec![(0.0, 0.0)];
    let (mut start, mut weight_so_far) = (0, 0.0);
    for step in 1..=CONCENTRATION_STEPS {
        let end = (ranked.len() * step * step).div_ceil(CONCENTRATION_STEPS * CONCENTRATION_STEPS);
        if end > start {
            weight_so_far += ranked[start..end].iter().map(|heavy| heavy.weight).sum::<f64>();
            points.push((end as f64 / ranked.len() as f64, weight_so_far.min(1.0)));
            start = end;
        }
    }
    points
}
