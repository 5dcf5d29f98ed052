//! A model of stumps, as one step function for each feature.
//!
//! Each stump depends on one feature, so the stumps of a feature add up to a function of it alone.
//! This is the model as a generalized additive model, and it is exact. It holds for deeper trees too,
//! if each tests one feature.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{Error, Kind, Model, Result, SplitRule, Task, Tree};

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

/// A tree that tests one feature, as a stump does.
struct Term<'a> {
    tree: &'a Tree,
    /// Its mean value for each score.
    mean: Vec<f64>,
    /// What turns scores into log odds.
    factor: f64,
}

impl Term<'_> {
    /// Adds `sign` times what it gives a row of this value, beyond its mean.
    fn add_at(&self, value: f64, sign: f64, sums: &mut [f64]) {
        let mut values: Vec<f64> = self.mean.iter().map(|mean| -mean).collect();
        self.tree.leaf(|_| value).value.add_to(self.tree.vote, &mut values);
        add(sums, &values, sign * self.factor);
    }
}

/// Adds `factor` times the values to the sums.
fn add(sums: &mut [f64], values: &[f64], factor: f64) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value);
}

impl Model {
    /// The model as a sum of step functions, if none of its trees tests two features.
    pub fn step_functions(&self) -> Result<StepFunctions> {
        self.require_sum("step functions")?;
        let factor = match self.task() {
            Task::Classification => self.softmax_factor(self.total_weight()),
            Task::Regression => 1.0,
        };
        let zeros = || vec![0.0; self.base_scores.len()];
        let mut intercept = zeros();
        add(&mut intercept, &self.base_scores, factor);
        let mut terms = BTreeMap::<_, Vec<_>>::new();
        for tree in &self.trees {
            let mut mean = zeros();
            tree.add_mean(&mut mean);
            add(&mut intercept, &mean, factor);
            if let Some(feature) = only_feature_of(tree)? {
                terms.entry(feature).or_default().push(Term { tree, mean, factor });
            }
        }
        let merge = |(feature, terms): (usize, Vec<Term>)| {
            let at = |value: f64| {
                let mut sums = zeros();
                terms.iter().for_each(|term| term.add_at(value, 1.0, &mut sums));
                sums
            };
            let (thresholds, steps) = match &self.schema.kinds[feature] {
                Kind::Categories(names) => {
                    (Vec::new(), (0..names.len()).map(|code| at(code as f64)).collect())
                }
                _ => cumulative_steps(&terms, at(f64::NEG_INFINITY)),
            };
            StepFunction { feature, thresholds, steps, missing: at(f64::NAN) }
        };
        Ok(StepFunctions { intercept, features: terms.into_iter().map(merge).collect() })
    }
}

/// `None` for a tree that is one leaf.
fn only_feature_of(tree: &Tree) -> Result<Option<usize>> {
    match Tree::features_of(std::slice::from_ref(tree))[..] {
        [] => Ok(None),
        [feature] => Ok(Some(feature as usize)),
        _ => Err(Error::Unsupported(
            "only a model of stumps (max_depth=1), or one with interaction_cst=no_interactions, \
             has step functions and a scorecard; SHAP values and reasons explain other trees"
                .into(),
        )),
    }
}

/// The distinct thresholds of terms on a number, and the sums between them from `lowest` on.
fn cumulative_steps(terms: &[Term], lowest: Vec<f64>) -> (Vec<f64>, Vec<Vec<f64>>) {
    let mut jumps = Vec::new();
    for (at, term) in terms.iter().enumerate() {
        jumps.extend(term.tree.splits().filter_map(|split| match split.condition.rule {
            SplitRule::AtMost(threshold) if threshold < f64::INFINITY => Some((threshold, at)),
            _ => None,
        }));
    }
    // Adding 0 makes the two zeros one threshold.
    jumps.sort_by(|a, b| (a.0 + 0.0).total_cmp(&(b.0 + 0.0)));
    jumps.dedup();
    let (mut thresholds, mut steps) = (Vec::new(), vec![lowest.clone()]);
    let mut sums = lowest;
    for equal in jumps.chunk_by(|a, b| a.0 == b.0) {
        for &(threshold, at) in equal {
            terms[at].add_at(threshold.next_up(), 1.0, &mut sums);
            terms[at].add_at(threshold, -1.0, &mut sums);
        }
        thresholds.push(equal[0].0);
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
            let (features, depth) = generator.pick(&[(4, 1), (1, 4)]);
            let model = generator.model(features, 40, depth);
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
