//! Puts together everything that a report or a plot shows of a model on some rows.
//!
//! A diagnosis has one assessment or two. The first is always of the rows given, and the second
//! of the validation rows: those given too, or those that early stopping held out.

use serde::Serialize;
use stumpwise_model::support::pack_columns;
use stumpwise_model::{Dataset, Metrics, Model, Result, Scores, ValueMetrics, Work};

use super::curves::{self, Curves};
use super::findings::{self, Finding};
use super::history::History;
use super::origin::{self, Origin};
use super::reliability::{self, CalibrationBin};
use super::rows::EncodedRows;
use super::weights::BoostedWeights;
use crate::boost::CheckedParams;

/// How a model fares on some rows, and what to try next.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Diagnosis {
    /// What stands out, the most pressing first.
    pub findings: Vec<Finding>,
    /// What the fit kept of each round.
    pub history: History,
    /// How it does on the rows given, and then on any validation rows.
    pub assessments: Vec<Assessment>,
    /// How boosting weights the rows given.
    #[serde(rename = "weighing")]
    pub weights: BoostedWeights,
}

/// How a model does on one set of rows.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Assessment {
    /// Whether it was trained on them.
    pub origin: Origin,
    /// The number of them that have any weight.
    pub rows: usize,
    /// Its metrics after the last round.
    pub metrics: Metrics,
    /// The accuracy of always predicting the commonest class of these rows, or the root mean
    /// squared error of always predicting their mean.
    pub baseline: f64,
    /// Its error and loss after each round.
    pub curves: Curves,
    /// What it predicts against what happens, by rising prediction.
    pub calibration: Vec<CalibrationBin>,
}

impl Diagnosis {
    pub(super) fn new(
        model: &Model,
        data: &Dataset,
        validation: Option<&Dataset>,
        work: Work,
    ) -> Result<Self> {
        let params = CheckedParams::of(model)?;
        let mut rows = EncodedRows::new(model, data)?;
        // A row takes about half a nanosecond in a small tree.
        let work = work.for_work(rows.table.rows() * model.trees().len() / 2);
        pack_columns(model.trees(), &mut rows.table, work.threads());
        let split_off = origin::split_off_validation(model, &params, &mut rows)?;
        let given = validation.map(|data| EncodedRows::new(model, data)).transpose()?;
        let validation = given.or(split_off);

        let origin = Origin::of(model, &params, &rows);
        let validation = validation.as_ref().map(|rows| (rows, Origin::of(model, &params, rows)));
        let held_out = match (validation, origin) {
            (Some((validation, Origin::HeldOut)), _) => Some(validation),
            (_, Origin::HeldOut) => Some(&rows),
            _ => None,
        };
        let inverse_temperatures = curves::inverse_temperatures(model, &params, held_out, work)?;
        let assessor = Assessor { model, inverse_temperatures: &inverse_temperatures, work };

        let scores = model.final_scores(&rows.table, work)?;
        let mut assessments = vec![assessor.assess(&rows, &scores, origin)?];
        if let Some((rows, origin)) = validation {
            let scores = model.final_scores(&rows.table, work)?;
            assessments.push(assessor.assess(rows, &scores, origin)?);
        }
        let mut diagnosis = Self {
            findings: Vec::new(),
            history: History::new(model, &params),
            assessments,
            weights: BoostedWeights::new(model, &rows, &scores, work)?,
        };
        diagnosis.findings = findings::of(model, &params, &diagnosis);
        Ok(diagnosis)
    }

    /// The assessment that best tells how the model will do: on held-out rows, if there is one.
    pub fn headline(&self) -> &Assessment {
        let held_out = self.assessments.iter().rfind(|rows| rows.origin == Origin::HeldOut);
        held_out.unwrap_or(&self.assessments[0])
    }
}

/// What the assessments of one diagnosis share.
struct Assessor<'a> {
    model: &'a Model,
    /// One for each round.
    inverse_temperatures: &'a [f64],
    work: Work<'a>,
}

impl Assessor<'_> {
    fn assess(&self, rows: &EncodedRows, scores: &Scores, origin: Origin) -> Result<Assessment> {
        let mut metrics = self.model.metrics(scores, &rows.target, Some(&rows.weights))?;
        let baseline = match &mut metrics {
            Metrics::Classes(metrics) => {
                let class_weights = metrics.confusion.iter().map(|row| row.iter().sum::<f64>());
                let commonest = class_weights.clone().fold(0.0, f64::max);
                let accuracy = commonest / class_weights.sum::<f64>();
                // The confusion matrix is shown in the caller's own weights.
                metrics.confusion.iter_mut().flatten().for_each(|cell| *cell *= rows.weight_unit);
                accuracy
            }
            Metrics::Values(_) => rmse_of_the_mean(rows)?,
        };
        Ok(Assessment {
            origin,
            rows: rows.present().len(),
            metrics,
            baseline,
            curves: Curves::new(self.model, rows, self.inverse_temperatures, self.work)?,
            calibration: reliability::bins(self.model, rows, scores),
        })
    }
}

fn rmse_of_the_mean(rows: &EncodedRows) -> Result<f64> {
    let (targets, weights) = (rows.target.values(), &rows.weights);
    let total: f64 = weights.iter().sum();
    let mean = targets.iter().zip(weights).map(|(target, weight)| weight / total * target).sum();
    Ok(ValueMetrics::new(targets, &vec![mean; targets.len()], Some(weights))?.rmse)
}
