//! Scores the folds' models on the rows that they did not see.

use stumpwise_model::support::{class_weights, positive_class};
use stumpwise_model::{Dataset, Model, Result, RunningScores, Table, Task};

use super::Outcome;
use super::folds::Fold;
use super::scheduler::SharedProgress;
use super::trial::Trial;
use crate::loss::Loss;
use crate::params::{Calibration, Scoring};
use crate::temperature::TemperatureScaler;
use crate::train::learned_nothing;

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

impl FoldScorer<'_> {
    /// Scores outcomes of ascending rounds, and pairs each with its inverse temperature.
    pub fn score(
        self,
        trial: &mut Trial,
        outcomes: Vec<Outcome>,
        shared: &SharedProgress,
    ) -> Result<Vec<(Outcome, f64)>> {
        let (models, has_class_weight) =
            (&mut trial.models, trial.params.class_weight.is_some() || trial.params.undersample);
        let is_calibrated = trial.params.calibration == Calibration::Auto
            && models[0].task() == Task::Classification;
        let tested_rows = self.folds.iter().map(|fold| fold.tested.len()).sum();
        TemperatureScaler::check_memory(&models[0], tested_rows)?;
        let (mut running, weighted): (Vec<_>, Vec<_>) = (models.iter().zip(self.folds))
            .map(|(model, fold)| {
                (
                    RunningScores::new(model, fold.tested.len()),
                    weighted(model, fold, has_class_weight),
                )
            })
            .unzip();
        let (mut done, mut scored) = (0, Vec::new());
        for mut outcome in outcomes.into_iter().take_while(|_| !shared.is_abandoned()) {
            for ((model, fold), running) in models.iter().zip(self.folds).zip(&mut running) {
                let trees = model.rounds().take(outcome.rounds).skip(done).flatten();
                trees.for_each(|tree| running.add_tree(model, tree, fold.data.table()));
            }
            done = outcome.rounds;
            let inverse_temperature = if is_calibrated {
                pooled_inverse_temperature(models, &running, &weighted)
            } else {
                1.0
            };
            let has_all_rounds =
                |model: &Model| model.round_count() >= done && !learned_nothing(model);
            let weights = running.iter().map(|running| running.scores().total_weight);
            let scaled = inverse_temperature * weights.sum::<f64>() / running.len() as f64;
            outcome.scaled_inverse_temperature =
                (is_calibrated && models.iter().all(has_all_rounds)).then_some(scaled);
            if let Some(scoring) = self.scoring {
                let scores = models.iter_mut().enumerate().map(|(at, model)| {
                    set_inverse_temperature(model, inverse_temperature);
                    let truth =
                        if self.weighs_classes { &weighted[at] } else { &self.folds[at].data };
                    scoring.of(model, running[at].scores(), truth, self.positive_class)
                });
                outcome.set_scores(scores.collect::<Result<_>>()?);
            }
            scored.push((outcome, inverse_temperature));
        }
        Ok(scored)
    }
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

fn pooled_inverse_temperature(
    models: &[Model],
    running: &[RunningScores],
    truths: &[Dataset],
) -> f64 {
    let fullest = models.iter().max_by_key(|model| model.present_classes()).unwrap_or(&models[0]);
    let mut scaler = TemperatureScaler::new(fullest);
    for ((model, running), truth) in models.iter().zip(running).zip(truths) {
        if !learned_nothing(model) {
            scaler.add(model, running.scores(), truth, 1.0);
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
