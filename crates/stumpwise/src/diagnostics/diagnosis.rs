//! Puts together everything that a report or a plot shows of a model on some rows.
//!
//! A diagnosis has one assessment or two. The first is always of the rows given, and the second
//! of the validation rows: those given too, or those that early stopping held out.

use serde::Serialize;
use stumpwise_model::support::pack_columns;
use stumpwise_model::{ClassMetrics, Dataset, Metrics, Model, Result, Scores, ValueMetrics, Work};

use super::classes::{self, ClassRanking};
use super::curves::{self, Curves};
use super::findings::{Evidence, Finding};
use super::history::History;
use super::origin::{self, Origin};
use super::own_loss::{LossMeasure, OwnLoss};
use super::reliability::{self, CalibrationBin};
use super::rows::EncodedRows;
use super::weights::BoostedWeights;
use crate::boost::CheckedParams;
use crate::params::{Scoring, value_metrics};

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
    /// For a regressor, the mean absolute error of always predicting the rows' median.
    pub baseline_mae: Option<f64>,
    /// For a model with a cost matrix, what its costs are compared with.
    #[serde(skip)]
    pub cost_baselines: Option<CostBaselines>,
    /// The loss that the curves and findings go by, for a regressor that squared errors do not suit.
    #[serde(skip)]
    pub own_loss: Option<OwnLoss>,
    /// Its error and loss after each round.
    pub curves: Curves,
    /// What it predicts against what happens, by rising prediction.
    pub calibration: Vec<CalibrationBin>,
    /// How well it ranks each class that occurs, in order. Empty unless two do.
    #[serde(skip)]
    pub classes: Vec<ClassRanking>,
}

/// How some rows would fare if a model did not predict by its cost matrix.
#[derive(Clone, Debug, PartialEq)]
pub struct CostBaselines {
    /// The mean cost of always predicting the class for which that is least.
    pub of_constant: f64,
    /// The confusion matrix of predicting the likeliest class.
    pub confusion_of_likeliest: Vec<Vec<f64>>,
}

impl CostBaselines {
    fn new(model: &Model, rows: &EncodedRows, scores: &Scores) -> Result<Option<Self>> {
        let Some(costs) = model.cost_matrix() else { return Ok(None) };
        let shares = classes::class_shares(rows, costs.0.len());
        let of_each = (0..shares.len()).map(|class| costs.expected_cost(&shares, class));
        let (likeliest, probabilities) =
            (model.likeliest_classes(scores), model.probabilities(scores));
        let metrics = ClassMetrics::new(
            rows.target.codes(),
            &likeliest,
            probabilities.view(),
            Some(&rows.weights),
        )?;
        Ok(Some(Self {
            of_constant: of_each.fold(f64::INFINITY, f64::min),
            confusion_of_likeliest: metrics.confusion,
        }))
    }
}

impl Assessment {
    /// How well the model ranks the class at this position, if that occurs beside another.
    pub fn ranking_of(&self, class: usize) -> Option<&ClassRanking> {
        self.classes.iter().find(|ranking| ranking.class == class)
    }

    /// Whether a class is so rare in these rows that accuracy says little of it.
    pub fn has_rare_class(&self) -> bool {
        self.classes.iter().any(|ranking| ranking.is_rare)
    }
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
        let row_sets = std::iter::once(&rows).chain(validation.map(|(rows, _)| rows));
        let measure = LossMeasure::new(model, &params, row_sets);
        let assessor =
            Assessor { model, inverse_temperatures: &inverse_temperatures, measure, work };

        let scores = model.final_scores(&rows.table, work)?;
        let mut assessments = vec![assessor.assess(&rows, &scores, origin)?];
        if let Some((rows, origin)) = validation {
            let scores = model.final_scores(&rows.table, work)?;
            assessments.push(assessor.assess(rows, &scores, origin)?);
        }
        let mut history = History::new(model, &params);
        if measure.is_some() && params.scoring == Scoring::Loss {
            history.validation_metric = None;
        }
        let mut diagnosis = Self {
            findings: Vec::new(),
            history,
            assessments,
            weights: BoostedWeights::new(model, &rows, &scores, work)?,
        };
        diagnosis.findings =
            Evidence { model, params: &params, diagnosis: &diagnosis, rows: &rows }.findings();
        Ok(diagnosis)
    }

    /// The assessment that best tells how the model will do: on held-out rows, if there is one.
    pub fn headline(&self) -> &Assessment {
        self.held_out().unwrap_or(&self.assessments[0])
    }

    /// What the curves' loss is called in a sentence.
    pub fn loss_name(&self) -> &'static str {
        match (self.headline().own_loss, &self.headline().metrics) {
            (Some(own), _) => own.name,
            (None, Metrics::Values(_)) => "RMSE",
            (None, Metrics::Classes(_)) => "log loss",
        }
    }

    /// Of two classes, the one that is sought: the rare one, or else the second.
    pub fn positive_class(&self) -> Option<usize> {
        let rows = self.headline();
        let Metrics::Classes(metrics) = &rows.metrics else { return None };
        classes::positive_of(&rows.classes, metrics.confusion.len())
    }

    pub(super) fn held_out(&self) -> Option<&Assessment> {
        self.assessments.iter().rfind(|rows| rows.origin == Origin::HeldOut)
    }
}

/// What the assessments of one diagnosis share.
struct Assessor<'a> {
    model: &'a Model,
    /// One for each round.
    inverse_temperatures: &'a [f64],
    measure: Option<LossMeasure>,
    work: Work<'a>,
}

impl Assessor<'_> {
    fn assess(&self, rows: &EncodedRows, scores: &Scores, origin: Origin) -> Result<Assessment> {
        let mut metrics = self.model.metrics(scores, &rows.target, Some(&rows.weights))?;
        let (mut classes, mut baseline_mae) = (Vec::new(), None);
        let baseline = match &mut metrics {
            Metrics::Classes(metrics) => {
                let probabilities = self.model.probabilities(scores);
                classes = classes::rankings(rows, probabilities.view(), self.work)?;
                metrics.ranking = classes::ranking_metrics(&classes, self.model.schema().labels());
                let class_weights = metrics.confusion.iter().map(|row| row.iter().sum::<f64>());
                let commonest = class_weights.clone().fold(0.0, f64::max);
                let accuracy = commonest / class_weights.sum::<f64>();
                // The confusion matrix is shown in the caller's own weights.
                metrics.confusion.iter_mut().flatten().for_each(|cell| *cell *= rows.weight_unit);
                accuracy
            }
            Metrics::Values(metrics) => {
                *metrics =
                    value_metrics(self.model, scores, rows.target.values(), Some(&rows.weights))?;
                baseline_mae = Some(metrics_of_constant(rows, rows.target_quantile(0.5))?.mae);
                metrics_of_constant(rows, rows.mean_target())?.rmse
            }
        };
        Ok(Assessment {
            origin,
            rows: rows.present().len(),
            metrics,
            baseline,
            baseline_mae,
            cost_baselines: CostBaselines::new(self.model, rows, scores)?,
            own_loss: self.measure.map(|measure| measure.assess(rows, scores)),
            curves: Curves::new(
                self.model,
                rows,
                self.inverse_temperatures,
                self.measure,
                self.work,
            )?,
            calibration: reliability::bins(self.model, rows, scores, &classes),
            classes,
        })
    }
}

pub(super) fn metrics_of_constant(rows: &EncodedRows, constant: f64) -> Result<ValueMetrics> {
    let targets = rows.target.values();
    ValueMetrics::new(targets, &vec![constant; targets.len()], Some(&rows.weights))
}
