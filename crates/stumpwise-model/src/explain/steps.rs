//! A model of stumps, as one step function for each feature.
//!
//! Each stump depends on one feature, so the stumps of a feature add up to a function of it alone.
//! This is the model as a generalized additive model, and it is exact.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{Error, Kind, Model, Node, Result, SplitCondition, SplitRule, Task, Tree};

/// A model of stumps, rearranged. The intercept and each feature's step add up to the log odds of
/// the model's probabilities (before the softmax, with many classes), or to its prediction.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct StepFunctions {
    /// For each score, its mean over the training rows.
    pub intercept: Vec<f64>,
    /// The features that the model tests, in the schema's order.
    pub features: Vec<StepFunction>,
}

/// What one feature adds to each score. Its mean over the training rows is 0.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct StepFunction {
    /// The feature's position in the schema.
    pub feature: usize,
    /// Where it steps, ascending. Empty for a feature of categories.
    pub thresholds: Vec<f64>,
    /// What is added for each category; or for numbers up to and including each threshold, and
    /// then for those above the last.
    pub steps: Vec<Vec<f64>>,
    /// What is added where the feature is missing.
    pub missing: Vec<f64>,
}

/// A stump, with what each side adds beyond the stump's mean.
struct Stump<'a> {
    condition: &'a SplitCondition,
    left: Vec<f64>,
    right: Vec<f64>,
}

impl Stump<'_> {
    fn side(&self, value: f64) -> &[f64] {
        if self.condition.goes_left(value) { &self.left } else { &self.right }
    }
}

/// Adds `factor` times the values to the sums.
fn add(sums: &mut [f64], values: &[f64], factor: f64) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value);
}

impl Model {
    /// The model as a sum of step functions, if none of its trees has more than one split.
    pub fn step_functions(&self) -> Result<StepFunctions> {
        self.require_sum("step functions")?;
        let factor = match self.task() {
            Task::Classification => self.softmax_factor(self.total_weight()),
            Task::Regression => 1.0,
        };
        let zeros = || vec![0.0; self.base_scores.len()];
        let mut intercept = zeros();
        add(&mut intercept, &self.base_scores, factor);
        let mut stumps = BTreeMap::<_, Vec<_>>::new();
        for tree in &self.trees {
            let mut mean = zeros();
            tree.add_mean(&mut mean);
            add(&mut intercept, &mean, factor);
            if let Some(stump) = stump_of(tree, &mean, factor)? {
                stumps.entry(stump.condition.feature as usize).or_default().push(stump);
            }
        }
        let merge = |(feature, stumps): (usize, Vec<Stump>)| {
            let at = |value: f64| {
                let mut sums = zeros();
                stumps.iter().for_each(|stump| add(&mut sums, stump.side(value), 1.0));
                sums
            };
            let (thresholds, steps) = match &self.schema.kinds[feature] {
                Kind::Categories(names) => {
                    (Vec::new(), (0..names.len()).map(|code| at(code as f64)).collect())
                }
                _ => cumulative_steps(&stumps, at(f64::NEG_INFINITY)),
            };
            StepFunction { feature, thresholds, steps, missing: at(f64::NAN) }
        };
        Ok(StepFunctions { intercept, features: stumps.into_iter().map(merge).collect() })
    }
}

/// `None` for a tree that is one leaf. `mean` is the tree's mean value for each score.
fn stump_of<'a>(tree: &'a Tree, mean: &[f64], factor: f64) -> Result<Option<Stump<'a>>> {
    match &tree.nodes[..] {
        [Node::Leaf(_)] => Ok(None),
        [Node::Split(split), Node::Leaf(left), Node::Leaf(right)] => {
            let [left, right] = [left, right].map(|leaf| {
                let mut values: Vec<f64> = mean.iter().map(|mean| -mean).collect();
                leaf.value.add_to(tree.vote, &mut values);
                values.iter().map(|value| value * factor).collect()
            });
            Ok(Some(Stump { condition: &split.condition, left, right }))
        }
        _ => Err(Error::Unsupported(
            "only a model of stumps (max_depth=1) is a sum of step functions; \
             SHAP values explain deeper trees"
                .into(),
        )),
    }
}

/// The distinct thresholds of stumps on a number, and the sums between them from `lowest` on.
fn cumulative_steps(stumps: &[Stump], lowest: Vec<f64>) -> (Vec<f64>, Vec<Vec<f64>>) {
    let threshold_of = |stump: &Stump| match stump.condition.rule {
        SplitRule::AtMost(threshold) => threshold,
        SplitRule::OneOf(_) => f64::INFINITY,
    };
    let mut stumps: Vec<_> =
        stumps.iter().filter(|stump| threshold_of(stump) < f64::INFINITY).collect();
    stumps.sort_by(|a, b| threshold_of(a).total_cmp(&threshold_of(b)));
    let (mut thresholds, mut steps) = (Vec::new(), vec![lowest.clone()]);
    let mut sums = lowest;
    for equal in stumps.chunk_by(|a, b| threshold_of(a) == threshold_of(b)) {
        for stump in equal {
            add(&mut sums, &stump.right, 1.0);
            add(&mut sums, &stump.left, -1.0);
        }
        thresholds.push(threshold_of(equal[0]));
        steps.push(sums.clone());
    }
    (thresholds, steps)
}

#[cfg(test)]
mod tests {
    use crate::samples::ModelGenerator;
    use crate::{Combination, Kind, Threads};

    #[test]
    fn the_steps_add_up_to_the_calibrated_scores() {
        for seed in 0..60 {
            let mut generator = ModelGenerator::new(seed);
            let model = generator.model(4, 40, 1);
            if model.combination == Combination::WeightedMedian {
                assert!(model.step_functions().is_err());
                continue;
            }
            let encoded = model.encode(generator.table(&model, 50)).unwrap();
            let functions = model.step_functions().unwrap();
            let scores = model.scores_of_encoded(&encoded, Threads::ONE).unwrap().values;
            for ((row, score), expected) in scores.indexed_iter() {
                let step = |function: &super::StepFunction| {
                    let value = encoded.columns[function.feature].get(row);
                    let level = match model.schema.kinds[function.feature] {
                        _ if value.is_nan() => return function.missing[score],
                        Kind::Categories(_) => value as usize,
                        _ => function.thresholds.partition_point(|&threshold| threshold < value),
                    };
                    function.steps[level][score]
                };
                let sum =
                    functions.intercept[score] + functions.features.iter().map(step).sum::<f64>();
                assert!(
                    (sum - model.inverse_temperature() * expected).abs() < 1e-12,
                    "seed {seed}"
                );
            }
        }
    }
}
