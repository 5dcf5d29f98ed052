//! Merges the stumps on each feature into one step function.
//!
//! Unlike [`Model::step_functions`](stumpwise_model::Model::step_functions), this neither centres
//! nor scales the values, and never subtracts. So two equal votes still cancel exactly.

use std::collections::BTreeMap;

use super::{Leaf, Node, Split, Test};

/// What one feature adds to the scores.
#[derive(Clone, Debug)]
pub struct StepFunction {
    /// The position of the feature.
    pub feature: usize,
    /// A row takes the first step whose test it passes. No missing value passes any.
    pub steps: Vec<Step>,
    /// What a row gets that passes none.
    pub missing: Leaf,
    /// The stumps' total gain.
    gain: f64,
    /// For each score, the mean over the training rows.
    mean: Vec<f64>,
}

/// One level of a [`StepFunction`].
#[derive(Clone, Debug)]
pub struct Step {
    /// Thresholds ascend from step to step, and no code is in two steps.
    pub test: Test,
    /// What it adds.
    pub leaf: Leaf,
}

struct Stump<'a> {
    split: &'a Split,
    left: &'a Leaf,
    right: &'a Leaf,
}

/// The step functions of some stumps. Lone leaves are added to `base`.
pub(super) fn merge_stumps(trees: &[Node], base: &mut [f64]) -> Vec<StepFunction> {
    let mut by_feature = BTreeMap::<usize, Vec<Stump>>::new();
    for tree in trees {
        match tree {
            Node::Leaf(leaf) => leaf.add_to(base, 1.0),
            Node::Split(split) => {
                let [Node::Leaf(left), Node::Leaf(right)] = &split.children else {
                    unreachable!("only stumps are merged")
                };
                by_feature.entry(split.feature).or_default().push(Stump { split, left, right });
            }
        }
    }
    by_feature.values().map(|stumps| StepFunction::new(stumps, base.len())).collect()
}

/// A leaf for these scores. With two, the first is always zero and is left out.
fn leaf_of(scores: &[f64]) -> Leaf {
    let first_score = usize::from(scores.len() == 2);
    Leaf { first_score, values: scores[first_score..].to_vec(), cover: 1.0 }
}

/// What the stumps give a row with this value.
fn sum_at(stumps: &[Stump], value: f64, scores: usize) -> Leaf {
    let mut sums = vec![0.0; scores];
    for stump in stumps {
        let side = if stump.split.test.passes(value) { stump.left } else { stump.right };
        side.add_to(&mut sums, 1.0);
    }
    leaf_of(&sums)
}

/// A step for each category that any stump sets apart from the missing values.
fn category_steps(stumps: &[Stump], scores: usize) -> Vec<Step> {
    let mut codes: Vec<u32> = Vec::new();
    for stump in stumps {
        if let Test::OneOf(passing) = &stump.split.test {
            codes.extend(passing);
        }
    }
    codes.sort_unstable();
    codes.dedup();
    let step = |code: u32| Step {
        test: Test::OneOf(vec![code]),
        leaf: sum_at(stumps, code.into(), scores),
    };
    let mut steps: Vec<Step> = codes.into_iter().map(step).collect();
    // This puts equal steps side by side, to be joined.
    steps.sort_by(|a, b| a.leaf.values.partial_cmp(&b.leaf.values).expect("sums are finite"));
    steps
}

/// A step up to each threshold, and one for the numbers above them all.
fn threshold_steps(stumps: &[Stump], scores: usize) -> Vec<Step> {
    let threshold_of = |stump: &Stump| match stump.split.test {
        Test::AtMost { threshold, .. } => threshold,
        Test::OneOf(_) => unreachable!("a feature has one kind of test"),
    };
    let mut sorted: Vec<&Stump> = stumps.iter().collect();
    sorted.sort_by(|a, b| threshold_of(a).total_cmp(&threshold_of(b)));
    let groups: Vec<_> = sorted.chunk_by(|a, b| threshold_of(a) == threshold_of(b)).collect();
    // A step gets the left leaves of the stumps from its own on, and the right ones of the others.
    let mut sums = vec![vec![0.0; scores]; groups.len() + 1];
    for (step, group) in groups.iter().enumerate().rev() {
        sums[step] = sums[step + 1].clone();
        group.iter().for_each(|stump| stump.left.add_to(&mut sums[step], 1.0));
    }
    let mut passed = vec![0.0; scores];
    for (group, sums) in groups.iter().zip(&mut sums[1..]) {
        group.iter().for_each(|stump| stump.right.add_to(&mut passed, 1.0));
        sums.iter_mut().zip(&passed).for_each(|(sum, passed)| *sum += passed);
    }
    let mut thresholds: Vec<f64> = groups.iter().map(|group| threshold_of(group[0])).collect();
    if thresholds.last() != Some(&f64::INFINITY) {
        thresholds.push(f64::INFINITY);
    }
    let step = |(threshold, sums): (f64, &Vec<f64>)| Step {
        test: Test::AtMost { threshold, or_missing: false },
        leaf: leaf_of(sums),
    };
    thresholds.into_iter().zip(&sums).map(step).collect()
}

/// The test that passes whatever one of some neighbouring steps does.
fn any_of(steps: &[Step]) -> Test {
    let mut codes = Vec::new();
    for step in steps.iter().rev() {
        match &step.test {
            Test::OneOf(passing) => codes.extend(passing),
            highest => return highest.clone(),
        }
    }
    codes.sort_unstable();
    Test::OneOf(codes)
}

/// Joins neighbours that add the same, and drops the steps that `missing` can stand for.
fn simplified(steps: &[Step], missing: &Leaf) -> Vec<Step> {
    let runs = steps.chunk_by(|a, b| a.leaf.values == b.leaf.values);
    let mut steps: Vec<Step> =
        runs.map(|run| Step { test: any_of(run), leaf: run[0].leaf.clone() }).collect();
    let is_as_missing = |step: &Step| step.leaf.values == missing.values;
    steps.retain(|step| !(is_as_missing(step) && matches!(step.test, Test::OneOf(_))));
    steps.pop_if(|last| is_as_missing(last));
    steps
}

impl StepFunction {
    fn new(stumps: &[Stump], scores: usize) -> Self {
        let Split { feature, ref test, .. } = *stumps[0].split;
        let steps = match test {
            Test::OneOf(_) => category_steps(stumps, scores),
            Test::AtMost { .. } => threshold_steps(stumps, scores),
        };
        let mut mean = vec![0.0; scores];
        for Stump { left, right, .. } in stumps {
            let left_share = left.cover / (left.cover + right.cover).max(f64::MIN_POSITIVE);
            left.add_to(&mut mean, left_share);
            right.add_to(&mut mean, 1.0 - left_share);
        }
        let missing = sum_at(stumps, f64::NAN, scores);
        let gain = stumps.iter().map(|stump| stump.split.gain).sum();
        Self { feature, steps: simplified(&steps, &missing), missing, gain, mean }
    }

    /// The function for one score, with covers under which it has its training mean.
    pub(super) fn of_score(&self, score: usize) -> Self {
        let single = |leaf: &Leaf| Leaf::single(score, leaf.value(score), 1.0);
        let step = |step: &Step| Step { test: step.test.clone(), leaf: single(&step.leaf) };
        let mut missing = single(&self.missing);
        let mut steps = simplified(&self.steps.iter().map(step).collect::<Vec<_>>(), &missing);
        let leaves = steps.iter_mut().map(|step| &mut step.leaf).chain([&mut missing]);
        cover_for_mean(&mut leaves.collect::<Vec<_>>(), self.mean[score]);
        Self { steps, missing, mean: self.mean.clone(), ..*self }
    }

    pub(super) fn to_tree(&self) -> Node {
        self.search(&self.steps, &self.missing)
    }

    /// A balanced tree over some steps, with `rest` for the rows that pass none of them.
    fn search(&self, steps: &[Step], rest: &Leaf) -> Node {
        if steps.is_empty() {
            return Node::Leaf(rest.clone());
        }
        let middle = steps.len() / 2;
        let children = [
            self.search(&steps[..middle], &steps[middle].leaf),
            self.search(&steps[middle + 1..], rest),
        ];
        let (test, gain) = (any_of(&steps[..=middle]), self.gain / self.steps.len() as f64);
        Node::Split(Box::new(Split { feature: self.feature, test, gain, children }))
    }
}

/// The stumps do not record how many rows each step has. But the SHAP values of a function of one
/// feature depend only on its mean, so any covers will do that give this mean. They start equal,
/// and weight is then moved to the highest or the lowest leaf.
fn cover_for_mean(leaves: &mut [&mut Leaf], mean: f64) {
    let count = leaves.len() as f64;
    let equal_mean = leaves.iter().map(|leaf| leaf.values[0] / count).sum::<f64>();
    leaves.sort_by(|a, b| a.values[0].total_cmp(&b.values[0]));
    let end = if mean > equal_mean { leaves.len() - 1 } else { 0 };
    let moved = (mean - equal_mean) / (leaves[end].values[0] - equal_mean);
    let moved = if moved.is_finite() { moved.clamp(0.0, 1.0) } else { 0.0 };
    leaves.iter_mut().for_each(|leaf| leaf.cover = (1.0 - moved) / count);
    leaves[end].cover += moved;
}
