//! Scores the folds' models on the rows that they did not see.

use std::borrow::Borrow;

use stumpwise_model::support::{class_weights, positive_class};
use stumpwise_model::{Dataset, Model, Result, RunningScores, Scores, Table, Task};

use super::Outcome;
use super::folds::Fold;
use super::scheduler::SharedProgress;
use super::trial::Trial;
use crate::diagnostics::{Origin, Quality, ScoredPart};
use crate::loss::Loss;
use crate::params::{Calibration, Scoring};
use crate::temperature::TemperatureScaler;
use crate::train::learned_nothing;

/// On n rows, two losses that differ by less than this over √n, as a share, may well change places
/// on other rows. `python -m benchmarks.accuracy` sets it.
const NOISE_OF_ONE_ROW: f64 = 2.0;

#[derive(Clone, Copy)]
pub struct FoldScorer<'a> {
    pub folds: &'a [Fold],
    /// `None` leaves the scores to the caller's scorer.
    pub scoring: Option<Scoring>,
    /// Whether the scores count each row with its class weight.
    pub weighs_classes: bool,
    /// Of two classes, the one that every fold's ranking is for.
    pub positive_class: Option<usize>,
}

/// How some out-of-fold scores fare.
pub struct Judgement {
    /// The one that suits all folds together, or 1 without calibration.
    pub inverse_temperature: f64,
    /// Empty if they are left to the caller's scorer.
    pub fold_scores: Vec<f64>,
}

impl Judgement {
    pub fn mean_score(&self) -> f64 {
        self.fold_scores.iter().sum::<f64>() / self.fold_scores.len() as f64
    }
}

impl FoldScorer<'_> {
    /// Scores outcomes of ascending rounds.
    pub fn score(
        self,
        trial: &mut Trial,
        outcomes: Vec<Outcome>,
        shared: &SharedProgress,
    ) -> Result<Vec<Outcome>> {
        let Some(first) = trial.models.first() else { return Ok(Vec::new()) };
        TemperatureScaler::check_memory(first, self.tested_rows())?;
        let start = |(model, fold): (&Model, &Fold)| RunningScores::new(model, fold.tested.len());
        let mut running = Vec::from_iter(trial.models.iter().zip(self.folds).map(start));
        let (mut done, mut leaves, mut scored) = (0, 0, Vec::new());
        for mut outcome in outcomes.into_iter().take_while(|_| !shared.is_abandoned()) {
            for ((model, fold), running) in trial.models.iter().zip(self.folds).zip(&mut running) {
                for tree in model.rounds().take(outcome.rounds).skip(done).flatten() {
                    running.add_tree(model, tree, fold.data.table());
                    leaves += tree.nodes.len().div_ceil(2);
                }
            }
            (done, outcome.leaves) = (outcome.rounds, leaves);
            let scores = Vec::from_iter(running.iter().map(RunningScores::scores));
            let Judgement { inverse_temperature, fold_scores } = self.judge(trial, &scores)?;
            let has_all_rounds =
                |model: &Model| model.round_count() >= done && !learned_nothing(model);
            let weights = scores.iter().map(|scores| scores.total_weight);
            let scaled = inverse_temperature * weights.sum::<f64>() / scores.len() as f64;
            outcome.inverse_temperature = inverse_temperature;
            outcome.scaled_inverse_temperature =
                (is_calibrated(trial) && trial.models.iter().all(has_all_rounds)).then_some(scaled);
            outcome.set_scores(fold_scores);
            scored.push(outcome);
        }
        Ok(scored)
    }

    /// Calibrates and scores each fold's scores, as if the trial's model of that fold gave them.
    pub fn judge(self, trial: &mut Trial, scores: &[impl Borrow<Scores>]) -> Result<Judgement> {
        let scores = Vec::from_iter(scores.iter().map(Borrow::borrow));
        let has_class_weight = trial.params.class_weight.is_some() || trial.params.undersample;
        let by_fold = trial.models.iter().zip(self.folds);
        let weighted =
            Vec::from_iter(by_fold.map(|(model, fold)| weighted(model, fold, has_class_weight)));
        let inverse_temperature = match is_calibrated(trial) {
            true => pooled_inverse_temperature(&trial.models, &scores, &weighted),
            false => 1.0,
        };
        let mut fold_scores = Vec::new();
        for (at, model) in trial.models.iter_mut().enumerate() {
            let Some(scoring) = self.scoring else { break };
            set_inverse_temperature(model, inverse_temperature);
            let truth = if self.weighs_classes { &weighted[at] } else { &self.folds[at].data };
            fold_scores.push(scoring.of(model, scores[at], truth, self.positive_class)?);
        }
        Ok(Judgement { inverse_temperature, fold_scores })
    }

    /// How good such scores are on all folds' rows together.
    pub fn quality(
        self,
        trial: &mut Trial,
        scores: &[Scores],
        inverse_temperature: f64,
    ) -> Result<Quality> {
        let models = &mut trial.models;
        models.iter_mut().for_each(|model| set_inverse_temperature(model, inverse_temperature));
        let parts = models.iter().zip(scores).zip(self.folds).map(|((model, scores), fold)| {
            let (target, weights) = (fold.data.target(), fold.data.weights());
            ScoredPart { model, scores, classes: target.codes(), targets: target.values(), weights }
        });
        Quality::of_parts(&Vec::from_iter(parts), Origin::HeldOut)
    }

    fn tested_rows(self) -> usize {
        self.folds.iter().map(|fold| fold.tested.len()).sum()
    }

    /// How far below this score another may lie by the luck of the folds' rows.
    pub fn noise(self, score: f64) -> f64 {
        NOISE_OF_ONE_ROW * self.distance_from_perfect(score) / (self.tested_rows() as f64).sqrt()
    }

    /// A scorer of the caller's is taken for a negated loss if it is below 0, and otherwise for a
    /// score that is perfect at 1.
    pub fn distance_from_perfect(self, score: f64) -> f64 {
        let guessed = if score <= 0.0 { -score } else { (1.0 - score).abs() };
        self.scoring.map_or(guessed, |scoring| scoring.distance_from_perfect(score))
    }
}

fn is_calibrated(trial: &Trial) -> bool {
    trial.params.calibration == Calibration::Auto && trial.models[0].task() == Task::Classification
}

/// Of two classes, the positive one in all folds' scored rows together.
pub fn pooled_positive_class(folds: &[Fold], classes: usize) -> Option<usize> {
    let mut pooled = vec![0.0; classes];
    for Fold { data, .. } in folds {
        let own = class_weights(data.target().codes(), data.weights(), classes);
        let total: f64 = own.iter().sum();
        pooled.iter_mut().zip(own).for_each(|(pooled, weight)| *pooled += weight / total);
    }
    positive_class(&pooled)
}

/// What a search goes by unless it is told. Squared error would misjudge a quantile or a count, so
/// such a loss serves if all trials have the same.
pub fn usual(task: Task, trials: &[Trial]) -> Scoring {
    use Loss::{AbsoluteError, Gamma, Poisson, Quantile, Tweedie};
    let losses = || trials.iter().map(|own| (own.params.loss, own.params.alpha, own.params.power));
    let shared = losses().next().filter(|&first| losses().all(|own| own == first));
    match (task, shared.and_then(|(loss, ..)| loss)) {
        (Task::Classification, _) => Scoring::NegLogLoss,
        (_, Some(AbsoluteError)) => Scoring::NegMeanAbsoluteError,
        (_, Some(Quantile | Poisson | Gamma | Tweedie)) => Scoring::Loss,
        _ => Scoring::NegRootMeanSquaredError,
    }
}

/// The class frequencies of a model that learned nothing need no calibration.
pub fn set_inverse_temperature(model: &mut Model, inverse_temperature: f64) {
    if !learned_nothing(model) {
        model.set_inverse_temperature(inverse_temperature);
    }
}

fn pooled_inverse_temperature(models: &[Model], scores: &[&Scores], truths: &[Dataset]) -> f64 {
    let fullest = models.iter().max_by_key(|model| model.present_classes()).unwrap_or(&models[0]);
    let mut scaler = TemperatureScaler::new(fullest);
    for ((model, scores), truth) in models.iter().zip(scores).zip(truths) {
        if !learned_nothing(model) {
            scaler.add(model, scores, truth, 1.0);
        }
    }
    scaler.fit(TemperatureScaler::HELD_OUT_SMOOTHING, None)
}

/// A fold's target, with each class weighing what it did in the model's fit.
fn weighted(model: &Model, fold: &Fold, has_class_weight: bool) -> Dataset<'static> {
    let all: Vec<u32> = (0..fold.tested.len() as u32).collect();
    let (data, classes) = (&fold.data, fold.data.target().codes());
    let mut totals = vec![0.0; model.class_shares().len()];
    for (row, &class) in classes.iter().enumerate() {
        totals[class as usize] += data.weights().map_or(1.0, |weights| weights[row]);
    }
    let factor = |&class: &u32| match (model.class_shares()[class as usize], has_class_weight) {
        (share, true) => share / totals[class as usize],
        (share, false) => f64::from(share > 0.0),
    };
    let without_features = data.take_with(Table::featureless(all.len()), &all);
    without_features.map_weights(|row, weight| weight * classes.get(row).map_or(1.0, factor))
}
