//! Boosts a loss of the caller's own, of which only the derivatives are known.
//!
//! The caller's function always sees the model's scores: one column, or one for each class of the
//! schema if there are more than two. The back end keeps scores for the active classes alone.

use ndarray::{Array2, ArrayView2, Axis};
use stumpwise_model::support::check_memory;
use stumpwise_model::{Dataset, Error, Result, Target};

use super::{CustomLoss, EvalSet, FitContext};
use crate::backend::{Client, GradientSource, ReadRows, RowField};

/// The score that the caller's function sees for a class that has no weight. Its probability is 0.
const INACTIVE_SCORE: f64 = -1e3;

/// The base scores are good enough once the mean gradient is this share of the mean size of one.
const BASE_TOLERANCE: f64 = 1e-9;

/// The most Newton steps towards the base scores, and the most calls of the loss to find the length
/// of one. A length can double or halve this often, which covers any scale that a loss may have.
const MAX_BASE_STEPS: usize = 10;
const MAX_LINE_SEARCH_CALLS: usize = 64;

/// A step's length is good enough once the slope along it has fallen to this share.
const LINE_SEARCH_TOLERANCE: f64 = 0.01;

/// Within this share of a target, rounding in a loss that works in float32 may decide its gradient.
const ROUNDING_OF_TARGET: f64 = 1e-5;

/// Derivatives of at most 1 in size, and what they were divided by to be so.
pub struct ScaledGradients {
    pub source: GradientSource,
    pub gradient_scale: f64,
    pub hessian_scale: f64,
}

/// The derivatives of every row with respect to each of its scores.
struct RowDerivatives {
    gradients: Array2<f64>,
    hessians: Array2<f64>,
}

impl RowDerivatives {
    /// The first row that has a derivative which cannot be used.
    fn first_bad_row(&self) -> Option<usize> {
        let is_usable = |(gradient, hessian): (&f64, &f64)| {
            gradient.is_finite() && hessian.is_finite() && *hessian >= 0.0
        };
        let position = self.gradients.iter().zip(&self.hessians).position(|pair| !is_usable(pair));
        position.map(|at| at / self.gradients.ncols())
    }
}

/// A custom loss, with the targets of all rows.
pub struct CustomLossRows<'a> {
    loss: &'a mut dyn CustomLoss,
    targets: Vec<f64>,
    /// Each row's starting weight, which is 0 for one that is not trained on.
    weights: Vec<f64>,
    /// The positions of the active classes in the schema, if the model has a score for each class.
    active_classes: Option<Vec<usize>>,
    model_outputs: usize,
    /// The validation rows' scores when their loss was last measured, and that loss.
    validation: Option<MeasuredScores>,
}

struct MeasuredScores {
    scores: Array2<f64>,
    loss: f64,
}

impl<'a> CustomLossRows<'a> {
    pub fn new(
        loss: &'a mut dyn CustomLoss,
        client: &mut Client,
        context: &FitContext,
    ) -> Result<Self> {
        let spec = context.spec;
        let data = client.fetch_targets((0..spec.prepared.rows).collect())?;
        let data = super::with_class_weights(data, &context.factor_of_each_class());
        let mut weights = data.weights().unwrap_or_default().to_vec();
        spec.held_out.iter().for_each(|&row| weights[row as usize] = 0.0);
        let model_outputs = spec.prepared.schema.score_count();
        // The scores, gradients and Hessians, here and in the caller's own arrays.
        check_memory::<f64>("the arrays of the loss", &[6, weights.len(), model_outputs])?;
        Ok(Self {
            loss,
            targets: targets_of(&data),
            weights,
            active_classes: (model_outputs > 1).then(|| context.classes.clone()),
            model_outputs,
            validation: None,
        })
    }

    /// Calls the loss on the rows' current scores, of which the back end has `outputs` for each.
    pub fn gradients(&mut self, client: &mut Client, outputs: usize) -> Result<ScaledGradients> {
        let rows = (0..self.targets.len() as u64).collect();
        let scores = client.send(ReadRows { rows, field: RowField::Scores })?.into_values();
        let scores = ArrayView2::from_shape((self.targets.len(), outputs), &scores)
            .map_err(|error| Error::Backend(error.to_string()))?;
        let derivatives = self.derivatives(scores)?;
        if let Some(row) = derivatives.first_bad_row() {
            let problem = "gets a gradient or Hessian from the loss that is not finite, or a \
                           negative Hessian";
            return Err(Error::Row {
                row: client.position_of(row as u64),
                problem: problem.into(),
            });
        }
        let RowDerivatives { gradients, hessians } = derivatives;
        let (gradient_scale, hessian_scale) = (largest_size(&gradients), largest_size(&hessians));
        if hessian_scale == f64::MIN_POSITIVE && gradient_scale > hessian_scale {
            let problem = "the loss gave a Hessian of 0 for every row; give 1 for plain gradient \
                           steps";
            return Err(Error::Data(problem.into()));
        }
        let source = GradientSource::Given {
            negative_gradients: gradients.iter().map(|value| -value / gradient_scale).collect(),
            hessians: hessians.iter().map(|value| value / hessian_scale).collect(),
        };
        Ok(ScaledGradients { source, gradient_scale, hessian_scale })
    }

    /// The derivatives with respect to the back end's scores.
    fn derivatives(&mut self, scores: ArrayView2<f64>) -> Result<RowDerivatives> {
        let Some(active) =
            self.active_classes.as_ref().filter(|own| own.len() < self.model_outputs)
        else {
            return call(self.loss, &self.targets, scores);
        };
        let mut all = Array2::from_elem((scores.nrows(), self.model_outputs), INACTIVE_SCORE);
        if let [first, second] = active[..] {
            // The back end keeps only the second class's lead, of which each class has half.
            all.column_mut(first).assign(&scores.column(0).mapv(|lead| -lead / 2.0));
            all.column_mut(second).assign(&scores.column(0).mapv(|lead| lead / 2.0));
            let RowDerivatives { gradients, hessians } =
                call(self.loss, &self.targets, all.view())?;
            let gradients = (&gradients.column(second) - &gradients.column(first)) / 2.0;
            let hessians = (&hessians.column(second) + &hessians.column(first)) / 2.0;
            let (gradients, hessians) =
                (gradients.insert_axis(Axis(1)), hessians.insert_axis(Axis(1)));
            return Ok(RowDerivatives { gradients, hessians });
        }
        for (&class, own) in active.iter().zip(scores.columns()) {
            all.column_mut(class).assign(&own);
        }
        let RowDerivatives { gradients, hessians } = call(self.loss, &self.targets, all.view())?;
        let of_active = |all: Array2<f64>| all.select(Axis(1), active);
        Ok(RowDerivatives { gradients: of_active(gradients), hessians: of_active(hessians) })
    }

    /// The back end's scores that, given to all rows, minimise the loss. The search begins at
    /// `usual`, which are those of the task's default loss, and keeps them if there is no minimum.
    pub fn base_scores(&mut self, usual: Vec<f64>) -> Result<Vec<f64>> {
        // A loss of log counts overflows at the mean count, and one of ratios divides by 0.
        let mut current = None;
        for start in [usual.clone(), vec![0.0; usual.len()]] {
            current = current.map_or_else(|| self.totals_at(start), |found| Ok(Some(found)))?;
        }
        let Some(mut current) = current else { return Ok(usual) };
        for _ in 0..MAX_BASE_STEPS {
            if current.is_stationary() {
                break;
            }
            match self.line_search(&current)? {
                Some(better) => current = better,
                None => break,
            }
        }
        Ok(current.scores)
    }

    /// Whether a regressor's loss is least somewhere else than at the target, as one with a link is.
    /// It then pushes some row's score away from its target: at the mean target, or at the base
    /// score. Either alone can miss a logarithm, if the counts are 0 and one other number.
    pub fn has_link(&mut self, mean_target: f64, base_score: f64) -> Result<bool> {
        for score in [mean_target, base_score] {
            let scores = Array2::from_elem((self.targets.len(), 1), score);
            let gradients = self.derivatives(scores.view())?.gradients;
            let points_away = |(&target, &gradient): (&f64, &f64)| {
                let miss = score - target;
                miss * gradient < 0.0 && miss.abs() > ROUNDING_OF_TARGET * target.abs()
            };
            if self.targets.iter().zip(&gradients).any(points_away) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The weighted totals of the derivatives if all rows had these scores, or `None` if some are
    /// not finite.
    fn totals_at(&mut self, scores: Vec<f64>) -> Result<Option<DerivativeTotals>> {
        let all = Array2::from_shape_fn((self.targets.len(), scores.len()), |(_, at)| scores[at]);
        let derivatives = self.derivatives(all.view())?;
        let weights = ndarray::aview1(&self.weights);
        let totals = DerivativeTotals {
            scores,
            gradients: weights.dot(&derivatives.gradients).to_vec(),
            gradient_sizes: weights.dot(&derivatives.gradients.mapv(f64::abs)).to_vec(),
            hessians: weights.dot(&derivatives.hessians).to_vec(),
        };
        let is_finite =
            totals.gradient_sizes.iter().chain(&totals.hessians).all(|sum| sum.is_finite());
        Ok((is_finite && derivatives.first_bad_row().is_none()).then_some(totals))
    }

    /// Goes along the Newton step to where the slope of the loss is 0. The Hessian may be a mere
    /// stand-in, so the length is doubled until the slope turns, and then bisected. It gives `None`
    /// if the slope never turns.
    fn line_search(&mut self, from: &DerivativeTotals) -> Result<Option<DerivativeTotals>> {
        let direction = from.newton_step();
        let first_slope = from.slope_along(&direction);
        let (mut too_short, mut too_long) = (0.0, None);
        let (mut length, mut last_descending) = (1.0, None);
        for _ in 0..MAX_LINE_SEARCH_CALLS {
            let scores = from.scores.iter().zip(&direction).map(|(at, step)| at + length * step);
            let totals = self.totals_at(scores.collect())?;
            match totals.as_ref().map(|totals| totals.slope_along(&direction) / first_slope) {
                // A slope that only fades away, as it does where the loss has no minimum, does not
                // count as turned.
                Some(left)
                    if left.abs() <= LINE_SEARCH_TOLERANCE
                        && (length <= 1.0 || too_long.is_some()) =>
                {
                    return Ok(totals);
                }
                Some(left) if left >= 0.0 => (too_short, last_descending) = (length, totals),
                _ => too_long = Some(length),
            }
            length = too_long.map_or(2.0 * length, |too_long| (too_short + too_long) / 2.0);
        }
        // The slope jumps at a kink, such as a quantile loss has at its minimum.
        Ok(too_long.and(last_descending))
    }

    /// How much the mean loss of these rows has changed since they had their base scores. It must be
    /// called after every round: it integrates the gradient along each, by Simpson's rule.
    pub fn validation_loss(&mut self, rows: &EvalSet, base_scores: &[f64]) -> Result<f64> {
        let (targets, now) = (targets_of(&rows.data), &rows.scores().values);
        let MeasuredScores { scores: before, mut loss } =
            self.validation.take().unwrap_or_else(|| {
                let scores = Array2::from_shape_fn(now.dim(), |(_, output)| base_scores[output]);
                MeasuredScores { scores, loss: 0.0 }
            });
        let (step, weights) = (now - &before, ndarray::aview1(rows.weights()));
        for (position, share) in [(0.0, 1.0 / 6.0), (0.5, 4.0 / 6.0), (1.0, 1.0 / 6.0)] {
            let mut scores = &before + &(&step * position);
            for (class, mut column) in scores.columns_mut().into_iter().enumerate() {
                if self.active_classes.as_ref().is_some_and(|own| !own.contains(&class)) {
                    column.fill(INACTIVE_SCORE);
                }
            }
            let slopes =
                (call(self.loss, &targets, scores.view())?.gradients * &step).sum_axis(Axis(1));
            loss += share * weights.dot(&slopes) / weights.sum();
        }
        if !loss.is_finite() {
            return Err(Error::Data(
                "the loss gave a validation row a gradient that is not finite".into(),
            ));
        }
        self.validation = Some(MeasuredScores { scores: now.clone(), loss });
        Ok(loss)
    }
}

/// The derivatives for each output, summed over rows that all have the same scores.
struct DerivativeTotals {
    scores: Vec<f64>,
    gradients: Vec<f64>,
    gradient_sizes: Vec<f64>,
    hessians: Vec<f64>,
}

impl DerivativeTotals {
    fn is_stationary(&self) -> bool {
        let mut outputs = self.gradients.iter().zip(&self.gradient_sizes);
        outputs.all(|(gradient, size)| gradient.abs() <= BASE_TOLERANCE * size)
    }

    fn newton_step(&self) -> Vec<f64> {
        let step = |(gradient, &hessian): (&f64, &f64)| {
            if hessian > 0.0 { -gradient / hessian } else { -gradient.signum() }
        };
        self.gradients.iter().zip(&self.hessians).map(step).collect()
    }

    fn slope_along(&self, direction: &[f64]) -> f64 {
        self.gradients.iter().zip(direction).map(|(gradient, step)| gradient * step).sum()
    }
}

/// Each row's target value, or its class's position in the schema.
fn targets_of(data: &Dataset) -> Vec<f64> {
    match data.target() {
        Target::Values(values) => values.clone(),
        Target::Classes { codes, .. } => codes.iter().copied().map(f64::from).collect(),
    }
}

fn call(
    loss: &mut dyn CustomLoss,
    targets: &[f64],
    scores: ArrayView2<f64>,
) -> Result<RowDerivatives> {
    let (mut gradients, mut hessians) = (Array2::zeros(scores.dim()), Array2::zeros(scores.dim()));
    loss.derivatives(targets, scores, gradients.view_mut(), hessians.view_mut())?;
    Ok(RowDerivatives { gradients, hessians })
}

/// The largest absolute value, but at least the smallest normal number, so that it can divide.
fn largest_size(values: &Array2<f64>) -> f64 {
    values.iter().fold(f64::MIN_POSITIVE, |largest, value| largest.max(value.abs()))
}
