//! Gradient boosting (Friedman, 2001) by Newton steps, which for log loss is LogitBoost.
//!
//! With more than two classes a round is one tree, whose leaves hold a step for every class.

use ndarray::{Array2, ArrayView2};

use super::variant::{Fate, Fitted, Problem, Round, Variant, Verdict};
use super::{Panel, Setup};
use crate::rows::{Channels, Figure, Formula, ROOT, Rows, Step, fetch_targets};
use crate::tree::Objective;
use crate::{CustomLoss, Error, Loss, Model, Output, Result, Target, Task, math};

/// The largest step in log odds. Friedman, Hastie and Tibshirani (2000) advise 2 to 4.
const LARGEST_LOG_ODDS: f64 = 4.0;

/// Huber's loss is squared error for this share of the rows.
const HUBER_SHARE: f64 = 0.9;

pub struct Gradient<'a> {
    task: Task,
    loss: Option<Loss>,
    outputs: usize,
    factors: Vec<f64>,
    starting_weight: f64,
    /// In regression, the largest residual now and at the start.
    largest: f64,
    first_largest: f64,
    /// The mean size of the gradient in this round.
    error: f64,
    custom: Option<Custom<'a>>,
}

/// A loss of the caller's own, with all rows' numbers and targets.
struct Custom<'a> {
    loss: &'a mut dyn CustomLoss,
    rows: Vec<u64>,
    targets: Vec<f64>,
}

/// Moves every row's only score to a typical target, and returns that and the largest residual.
pub fn centre_on_median(rows: &mut dyn Rows, setup: &Setup) -> Result<(f64, f64)> {
    let sample = fetch_targets(rows, &setup.sample(Panel::SAMPLE))?;
    let values = if let Target::Values(values) = &sample.target { values.as_slice() } else { &[] };
    let median = super::panel::quantile(values.iter().copied(), sample.weights(), 0.5);
    let largest = shift_all(rows, vec![median])?;
    if largest > 1e150 {
        return Err(Error::Data(
            "the targets lie more than 1e150 apart, so their squares overflow".into(),
        ));
    }
    if 0.0 < largest && largest < 1e-150 {
        return Err(Error::Data(
            "the targets lie within 1e-150 of each other, so their squares vanish".into(),
        ));
    }
    Ok((median, largest))
}

fn shift_all(rows: &mut dyn Rows, values: Vec<f64>) -> Result<f64> {
    Ok(rows.execute(&Step::Shift { leaves: vec![ROOT], values })?.largest.unwrap_or(0.0))
}

impl<'a> Gradient<'a> {
    pub fn new(
        rows: &mut dyn Rows,
        setup: &Setup,
        model: &mut Model,
        loss: Option<&'a mut dyn CustomLoss>,
    ) -> Result<Self> {
        let mut variant = Self {
            task: model.task(),
            loss: setup.job.params.loss,
            outputs: if let Channels::Newton { outputs } = setup.channels { outputs } else { 1 },
            factors: setup.factors.iter().map(|factor| factor * setup.unit).collect(),
            starting_weight: setup.starting_weight(),
            largest: 0.0,
            first_largest: 0.0,
            error: 1.0,
            custom: None,
        };
        let base = match setup.job.warm_start {
            Some(warm) => Output::Values(warm.base_scores.clone()),
            None if variant.task == Task::Regression => {
                Output::Values(vec![variant.typical_target(rows, setup)?])
            }
            None => model.output_of(setup.shares().into_iter().map(math::ln)),
        };
        variant.largest = shift_all(
            rows,
            variant.back_end_scores(Round { setup, model, rate: 1.0 }, std::slice::from_ref(&base)),
        )?;
        variant.first_largest = variant.largest;
        base.add_to(1.0, &mut model.base_scores);
        if let Some(loss) = loss {
            let all: Vec<u64> = (0..setup.job.prepared.rows).collect();
            let targets = match fetch_targets(rows, &all)?.target {
                Target::Values(values) => values,
                Target::Classes { codes, .. } => codes
                    .iter()
                    .map(|&class| f64::from(setup.groups[class as usize]) % 65535.0)
                    .collect(),
            };
            variant.custom = Some(Custom { loss, rows: all, targets });
        }
        Ok(variant)
    }

    /// The mean target, or the median for Huber's loss. Every score is left at 0.
    fn typical_target(&self, rows: &mut dyn Rows, setup: &Setup) -> Result<f64> {
        let (median, largest) = centre_on_median(rows, setup)?;
        let mut typical = median;
        if self.loss != Some(Loss::Huber) && largest > 0.0 {
            let formula = Formula::Residual { delta: largest, scale: largest };
            let root =
                rows.execute(&Step::Load { formula, factors: self.factors.clone() })?.into_sums();
            typical += Objective::of_steps(1, &root, 1.0, largest).steps(&root).sum::<f64>();
        }
        shift_all(rows, vec![-median])?;
        Ok(typical)
    }

    /// What these outputs add to the back end's scores.
    fn back_end_scores(&self, round: Round, outputs: &[Output]) -> Vec<f64> {
        let mut scores = Vec::new();
        for output in outputs {
            match output {
                Output::Values(lone) if lone.len() == 1 => scores.push(lone[0]),
                Output::Values(values) if self.outputs == 1 => {
                    let classes = &round.setup.classes;
                    scores.push(values[classes[classes.len() - 1]] - values[classes[0]]);
                }
                _ => round.group_scores(output, 1.0, &mut scores),
            }
        }
        scores
    }

    /// The formula, what its directions were divided by, and what its Hessians were.
    fn formula(
        &mut self,
        rows: &mut dyn Rows,
        training: Option<&Panel>,
    ) -> Result<(Formula, f64, f64)> {
        if let Some(custom) = &mut self.custom {
            return custom.formula(rows, self.outputs);
        }
        Ok(match self.task {
            Task::Classification if self.outputs == 1 => (Formula::Logistic, 1.0, 1.0),
            Task::Classification => (Formula::Softmax, 1.0, 1.0),
            Task::Regression => {
                let largest = self.largest.max(f64::MIN_POSITIVE);
                let delta = training
                    .map(|panel| panel.residual_quantile(HUBER_SHARE))
                    .filter(|&delta| delta > 1e-100 * largest);
                let delta = delta.map_or(largest, |delta| delta.min(largest));
                (Formula::Residual { delta, scale: delta }, delta, 1.0)
            }
        })
    }
}

impl Custom<'_> {
    fn formula(&mut self, rows: &mut dyn Rows, outputs: usize) -> Result<(Formula, f64, f64)> {
        let scores = rows
            .execute(&Step::Read { rows: self.rows.clone(), figure: Figure::Scores })?
            .into_values();
        let shape = (self.rows.len(), outputs);
        let scores = ArrayView2::from_shape(shape, &scores)
            .map_err(|error| Error::Backend(error.to_string()))?;
        let (mut gradients, mut hessians) = (Array2::zeros(shape), Array2::zeros(shape));
        self.loss.derivatives(&self.targets, scores, gradients.view_mut(), hessians.view_mut())?;
        let is_usable = |(gradient, hessian): (&f64, &f64)| {
            gradient.is_finite() && hessian.is_finite() && *hessian >= 0.0
        };
        if let Some(at) = gradients.iter().zip(&hessians).position(|pair| !is_usable(pair)) {
            let problem = "gets a gradient or Hessian from the loss that is not finite, or a negative Hessian";
            return Err(Error::Row {
                row: rows.kept_rows().map_or(at / outputs, |kept| kept[at / outputs] as usize),
                problem: problem.into(),
            });
        }
        let largest = |values: &Array2<f64>| {
            values.iter().fold(f64::MIN_POSITIVE, |largest, value| largest.max(value.abs()))
        };
        let (steepest, most_curved) = (largest(&gradients), largest(&hessians));
        if most_curved == f64::MIN_POSITIVE && steepest > most_curved {
            return Err(Error::Data(
                "the loss gave a Hessian of 0 for every row; give 1 for plain gradient steps"
                    .into(),
            ));
        }
        let directions = gradients.iter().map(|gradient| -gradient / steepest).collect();
        let hessians = hessians.iter().map(|hessian| hessian / most_curved).collect();
        Ok((Formula::Given { directions, hessians }, steepest, most_curved))
    }
}

impl Variant for Gradient<'_> {
    fn pose(&mut self, rows: &mut dyn Rows, training: Option<&Panel>) -> Result<Problem> {
        let (formula, direction_unit, hessian_unit) = self.formula(rows, training)?;
        let root =
            rows.execute(&Step::Load { formula, factors: self.factors.clone() })?.into_sums();
        let directions = root
            .as_chunks::<3>()
            .0
            .iter()
            .map(|&[_, up, down]| up as f64 + down as f64)
            .sum::<f64>();
        self.error =
            directions * direction_unit / self.starting_weight / self.outputs.min(2) as f64;
        let step_unit = direction_unit / hessian_unit;
        let largest_step = match self.task {
            Task::Classification => LARGEST_LOG_ODDS / step_unit,
            // A custom loss may be on any scale, so only the size of its own steps can limit them.
            Task::Regression if self.custom.is_some() => {
                (self.largest / step_unit).max(LARGEST_LOG_ODDS)
            }
            Task::Regression => self.largest / step_unit,
        };
        let objective =
            Objective::of_steps(self.outputs, &root, largest_step.min(1e100), step_unit);
        Ok(Problem { objective, root, row_scales: vec![0.0; self.factors.len()] })
    }

    fn output(&self, round: Round, problem: &Problem, sums: &[u64]) -> Output {
        // The classes' steps are taken together, so each is shortened (Friedman, 2001, eq. 32).
        let share = if self.outputs > 1 { 1.0 - 1.0 / self.outputs as f64 } else { 1.0 };
        round.output_of(problem.objective.steps(sums).map(|step| round.rate * share * step))
    }

    fn judge(&mut self, _: &mut dyn Rows, round: Round, fitted: &mut Fitted) -> Result<Verdict> {
        let is_regression = self.task == Task::Regression;
        let says_nothing = round.says_nothing(fitted, if is_regression { self.error } else { 1.0 });
        let is_fitted = if is_regression {
            self.largest <= f64::EPSILON * self.first_largest
        } else {
            says_nothing && self.error <= 1e-9
        };
        // Too high a learning rate makes the residuals grow without end.
        let has_diverged = self.largest > 1e30 * self.first_largest;
        let fate = match (has_diverged || says_nothing, round.model.trees.is_empty()) {
            _ if is_fitted => Fate::Perfect,
            (false, _) => Fate::Useful,
            (true, true) => Fate::LastResort,
            (true, false) => Fate::Useless,
        };
        Ok(Verdict { vote: 1.0, error: self.error, fate })
    }

    fn update(
        &mut self,
        rows: &mut dyn Rows,
        round: Round,
        fitted: &Fitted,
        _: f64,
    ) -> Result<f64> {
        let values = self.back_end_scores(round, &fitted.outputs);
        self.largest =
            rows.execute(&Step::Shift { leaves: fitted.nodes(), values })?.largest.unwrap_or(0.0);
        Ok(0.0)
    }

    fn follows_training_rows(&self) -> bool {
        self.loss == Some(Loss::Huber)
    }
}
