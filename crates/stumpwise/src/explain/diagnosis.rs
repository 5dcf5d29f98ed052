//! Everything that a report or a plot shows of a model on some rows.

use serde::Serialize;

use super::labelled::{Labelled, quantiles};
use super::weights::Replay;
use super::{
    CalibrationBin, Curves, Finding, History, Origin, calibration, curves, findings, origin,
};
use crate::model::pack::pack_columns;
use crate::{Dataset, Label, Metrics, Model, Result, Scores, Work};

/// How many of the heaviest rows are listed.
const ROWS_LISTED: usize = 20;
/// The share of the rows that counts as a few.
const FEW: f64 = 0.05;

/// How a model fares on some rows, and what to try next.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Diagnosis {
    /// What stands out, the most pressing first.
    pub findings: Vec<Finding>,
    /// The model's own figures of each round.
    pub history: History,
    /// How it does on the rows given, and then on any validation rows.
    pub assessments: Vec<Assessment>,
    /// How boosting weighs the rows given.
    pub weighing: Weighing,
}

/// How a model does on one set of rows.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Assessment {
    /// Whether it was trained on them.
    pub origin: Origin,
    /// The number of them that have any weight.
    pub rows: usize,
    /// Its figures after the last round.
    pub metrics: Metrics,
    /// The accuracy of always naming the commonest class of these rows, or the root mean squared
    /// error of always giving their mean.
    pub baseline: f64,
    /// Its figures after each round.
    pub curves: Curves,
    /// What it says against what happens, by rising prediction.
    pub calibration: Vec<CalibrationBin>,
}

/// The [boosted weights](Model::boosted_weights) of some rows.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Weighing {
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
    /// times its median miss. Heaviest first, and counted from 0.
    pub suspects: Vec<usize>,
    /// The suspects' share of the weight after the last round.
    pub suspect_weight: f64,
    /// Their share before the first.
    pub suspect_start: f64,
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

impl Model {
    /// Looks at how the model fares on `data`, which may be its training rows or others, and on
    /// `validation`. Rows that early stopping held out of `data` stand in for the latter.
    pub fn diagnose<'w>(
        &self,
        data: &Dataset,
        validation: Option<&Dataset>,
        work: impl Into<Work<'w>>,
    ) -> Result<Diagnosis> {
        let mut rows = Labelled::new(self, data)?;
        let work = work.into().for_work(rows.encoded.rows * self.trees.len() / 2);
        pack_columns(&self.trees, &mut rows.encoded, work.threads);
        let own = origin::split_validation(self, &mut rows)?;
        let given = validation.map(|data| Labelled::new(self, data)).transpose()?;
        let mut origins = vec![Origin::of(self, &rows)?];
        let scores = self.final_scores(&rows.encoded, work)?;
        let second = given.or(own);
        origins.extend(second.as_ref().map(|rows| Origin::of(self, rows)).transpose()?);
        let held_out = match (&second, &origins[..]) {
            (Some(second), [_, Origin::HeldOut]) => Some(second),
            (_, [Origin::HeldOut, ..]) => Some(&rows),
            _ => None,
        };
        let factors = curves::factors(self, held_out, work)?;
        let mut assessments = vec![self.assess(&rows, &scores, (origins[0], &factors), work)?];
        if let Some(rows) = &second {
            let scores = self.final_scores(&rows.encoded, work)?;
            assessments.push(self.assess(rows, &scores, (origins[1], &factors), work)?);
        }
        let weighing = self.weigh(&rows, &scores, work)?;
        let mut diagnosis =
            Diagnosis { findings: Vec::new(), history: self.history(), assessments, weighing };
        diagnosis.findings = findings::of(self, &diagnosis);
        Ok(diagnosis)
    }

    fn assess(
        &self,
        rows: &Labelled,
        scores: &Scores,
        (origin, factors): (Origin, &[f64]),
        work: Work,
    ) -> Result<Assessment> {
        let mut metrics = self.metrics(scores, &rows.target, Some(&rows.weights))?;
        let baseline = match &mut metrics {
            Metrics::Classes(metrics) => {
                let totals = metrics.confusion.iter().map(|row| row.iter().sum::<f64>());
                let commonest = totals.clone().fold(0.0, f64::max) / totals.sum::<f64>();
                metrics.confusion.iter_mut().flatten().for_each(|cell| *cell *= rows.unit);
                commonest
            }
            Metrics::Values(_) => {
                let total: f64 = rows.weights.iter().sum();
                let mean =
                    rows.values().iter().zip(&rows.weights).map(|(y, w)| w / total * y).sum();
                let means = vec![mean; rows.weights.len()];
                crate::ValueMetrics::new(rows.values(), &means, Some(&rows.weights))?.rmse
            }
        };
        Ok(Assessment {
            origin,
            rows: rows.present().len(),
            metrics,
            baseline,
            curves: Curves::new(self, rows, factors, work)?,
            calibration: calibration::bins(self, rows, scores),
        })
    }

    fn weigh(&self, rows: &Labelled, scores: &Scores, work: Work) -> Result<Weighing> {
        let mut replay = Replay::new(self, rows, work.threads)?;
        let after = |tree| {
            work.check()?;
            replay.advance(std::slice::from_ref(tree));
            let mass = replay.measure();
            Ok((mass.total * mass.total / mass.squares, mass.largest / mass.total))
        };
        let (effective_rows, largest_weight) =
            self.trees.iter().map(after).collect::<Result<_>>()?;
        let weights = replay.weights().into_iter().zip(0..);
        let mut ranked: Vec<(f64, usize)> =
            weights.filter(|row| replay.starts[row.1] > 0.0).collect();
        ranked.sort_unstable_by_key(|&(weight, row)| (!weight.to_bits(), row));

        let classes = if rows.codes().is_empty() { Vec::new() } else { self.classes(scores) };
        let label = |class: u32| self.schema.labels()[class as usize].clone();
        let describe = |&(weight, row): &(f64, usize)| {
            let (target, prediction) = match rows.codes().get(row) {
                Some(&class) => (label(class), label(classes[row])),
                None => (rows.values()[row].into(), scores.values[[row, 0]].into()),
            };
            HeavyRow { row, weight, growth: weight / replay.starts[row], target, prediction }
        };
        let few = &ranked[..(FEW * ranked.len() as f64).ceil() as usize];
        let far = far_miss(rows, scores);
        let is_suspect = |row: usize| match classes.get(row) {
            Some(&said) => said != rows.codes()[row],
            None => (rows.values()[row] - scores.values[[row, 0]]).abs() > far,
        };
        let suspects = || few.iter().filter(|pair| is_suspect(pair.1));
        Ok(Weighing {
            effective_rows,
            largest_weight,
            concentration: concentration(&ranked),
            heaviest: ranked.iter().take(ROWS_LISTED).map(describe).collect(),
            suspects: suspects().map(|pair| pair.1).collect(),
            suspect_weight: suspects().map(|pair| pair.0).sum(),
            suspect_start: suspects().map(|pair| replay.starts[pair.1]).sum(),
        })
    }
}

/// Six times a regressor's median miss, which is four standard deviations of normal errors.
fn far_miss(rows: &Labelled, scores: &Scores) -> f64 {
    let misses = rows.values().iter().zip(&scores.values).map(|(value, said)| (value - said).abs());
    let mut misses: Vec<_> = misses.zip(rows.weights.iter().copied()).collect();
    6.0 * quantiles(&mut misses, [0.5].into_iter()).pop().unwrap_or(0.0)
}

/// The running share of the weight, at points that lie closer among the heaviest rows.
fn concentration(ranked: &[(f64, usize)]) -> Vec<(f64, f64)> {
    let mut counts: Vec<usize> =
        (0..=100).map(|step: usize| (ranked.len() * step * step).div_ceil(10_000)).collect();
    counts.dedup();
    let mut held = 0.0;
    let point = |span: &[usize]| {
        held += ranked[span[0]..span[1]].iter().map(|pair| pair.0).sum::<f64>();
        (span[1] as f64 / ranked.len() as f64, held.min(1.0))
    };
    std::iter::once((0.0, 0.0)).chain(counts.windows(2).map(point)).collect()
}

impl Diagnosis {
    /// The assessment that best tells how the model will do: on held-out rows, if there is one.
    pub fn headline(&self) -> &Assessment {
        let held_out = self.assessments.iter().rfind(|rows| rows.origin == Origin::HeldOut);
        held_out.unwrap_or(&self.assessments[0])
    }
}
