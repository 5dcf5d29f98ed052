//! Exact SHAP values of a sum of trees (TreeSHAP: Lundberg and others, 2020).
//!
//! A feature that is left out of a coalition is averaged over both sides of its splits, by their
//! *cover*: their share of the training rows' starting weight. [`explainer`] has the algorithm.

mod explainer;

use ndarray::{Array2, Array3};

use crate::predict::try_zeros;
use crate::{Combination, Error, LeafValue, Model, Node, Result, Scores, Table, Tree, Work};
use explainer::TreeExplainer;

/// Trees are taken about this many nodes at a time, so that a block of rows is soon done and the
/// call can be interrupted. `benchmarks/calls.py shap` times the tuning values of this module.
const NODES_AT_ONCE: usize = 1 << 16;

/// What each feature adds to a model's output on each row.
#[derive(Clone, Debug, PartialEq)]
pub struct ShapValues {
    /// By row, feature and score. Summed over the features and added to the baseline, they are
    /// the [decisions](Model::decisions), which for a regressor are its predictions, or their
    /// logarithms under [`Link::Log`](crate::Link::Log).
    pub values: Array3<f64>,
    /// For each score, the mean decision over the training rows under their starting weights.
    pub baseline: Vec<f64>,
}

impl Model {
    /// The Shapley value of each feature for each row. A feature that is left out is averaged
    /// over the branches by the training rows' starting weights, not their boosted ones.
    pub fn shap_values<'w>(&self, table: &Table, work: impl Into<Work<'w>>) -> Result<ShapValues> {
        self.require_sum("SHAP values")?;
        self.shap_values_of_encoded(&self.encode(table.view())?, work.into())
    }

    pub(super) fn shap_values_of_encoded(&self, encoded: &Table, work: Work) -> Result<ShapValues> {
        let shape = (encoded.rows, self.schema.kinds.len(), self.base_scores.len());
        let mut values = try_zeros("the SHAP values of all rows", shape)?;
        let nodes = self.trees.iter().map(|tree| tree.nodes.len()).max().unwrap_or(1);
        let out = values.as_slice_mut().unwrap_or_default();
        touch_pages(out, work)?;
        for trees in self.trees.chunks(NODES_AT_ONCE.div_ceil(nodes)) {
            TreeExplainer::new(self, trees).explain_all(encoded, work, out)?;
        }
        let mut mean = self.base_scores.clone();
        self.trees.iter().for_each(|tree| tree.add_mean(&mut mean));
        let mean = Array2::from_shape_fn((1, shape.2), |(_, score)| mean[score]);
        let baseline = self.decisions(&Scores { values: mean, total_weight: self.total_weight() });
        Ok(ShapValues { values, baseline: baseline.into_iter().collect() })
    }

    /// [`Model::shap_values`] on the scale of the probabilities: with the baseline, a classifier's
    /// add up to their log odds, or with more than two classes to the input of their softmax.
    pub fn calibrated_shap_values<'w>(
        &self,
        table: &Table,
        work: impl Into<Work<'w>>,
    ) -> Result<ShapValues> {
        Ok(self.calibrated(self.shap_values(table, work)?))
    }

    pub(super) fn calibrated(&self, mut shap: ShapValues) -> ShapValues {
        let (scale, offset) = self.decision_map(self.total_weight());
        let factor = self.softmax_factor(self.total_weight()) / scale;
        shap.values *= factor;
        shap.baseline.iter_mut().for_each(|mean| *mean = (*mean - offset) * factor);
        shap
    }

    /// Refuses to give `what` for a model that is not the sum of its trees.
    pub(super) fn require_sum(&self, what: &str) -> Result<()> {
        if self.combination == Combination::WeightedMedian {
            return Err(Error::Unsupported(format!(
                "R2 takes a median of its trees, which is not additive and so has no {what}; \
                 fit with algorithm=\"gradient\" to get them"
            )));
        }
        self.require_trees()
    }
}

/// Writes to every page of fresh zeros. A page that is read first, as adding to it does, has to be
/// faulted in twice.
fn touch_pages(zeros: &mut [f64], work: Work) -> Result<()> {
    const VALUES_IN_PAGE: usize = 4096 / size_of::<f64>();
    const VALUES_IN_HUGE_PAGE: usize = 512 * VALUES_IN_PAGE;
    let touch = |pages: &mut [f64]| {
        for value in pages.iter_mut().step_by(VALUES_IN_PAGE) {
            *value = std::hint::black_box(0.0);
        }
    };
    work.for_work(zeros.len()).map(zeros.chunks_mut(VALUES_IN_HUGE_PAGE), touch).map(drop)
}

impl Tree {
    /// For each split, the share of its rows' starting weight that goes left.
    fn left_shares(&self) -> Vec<f64> {
        let (mut covers, mut shares) = (vec![0.0; self.nodes.len()], vec![0.5; self.nodes.len()]);
        for (at, node) in self.nodes.iter().enumerate().rev() {
            covers[at] = match node {
                Node::Leaf(leaf) => leaf.cover,
                Node::Split(split) => covers[at + 1] + covers[split.right as usize],
            };
            if matches!(node, Node::Split(_)) && covers[at] > 0.0 {
                shares[at] = covers[at + 1] / covers[at];
            }
        }
        shares
    }

    /// Adds the tree's mean value under the starting weights.
    pub(super) fn add_mean(&self, scores: &mut [f64]) {
        // The share of the starting weight that reaches each node.
        let mut reach = vec![1.0; self.nodes.len()];
        for (at, (node, left)) in self.nodes.iter().zip(self.left_shares()).enumerate() {
            match node {
                Node::Split(split) => {
                    reach[at + 1] = reach[at] * left;
                    reach[split.right as usize] = reach[at] * (1.0 - left);
                }
                Node::Leaf(leaf) => {
                    for_each_score(&leaf.value, self.vote, scores.len(), |score, value| {
                        scores[score] += reach[at] * value
                    })
                }
            }
        }
    }
}

/// Gives `visit` each score that a leaf adds to, and what it adds.
#[inline(always)]
fn for_each_score(
    value: &LeafValue,
    vote: f64,
    score_count: usize,
    mut visit: impl FnMut(usize, f64),
) {
    match value {
        LeafValue::Class(class) if score_count > 1 => visit(*class as usize, vote),
        LeafValue::Class(class) => visit(0, if *class == 0 { -vote } else { vote }),
        LeafValue::ClassScore { class, score } => visit(*class as usize, *score),
        LeafValue::Values(values) => {
            for (score, &value) in values.iter().enumerate() {
                visit(score, value);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Threads;
    use crate::samples::ModelGenerator;

    /// Adds the mean output below a node, when only the features in the bits of `known` are.
    fn expect(tree: &Tree, at: usize, reach: f64, known: usize, row: &[f64], sums: &mut [f64]) {
        fn cover(tree: &Tree, at: usize) -> f64 {
            match &tree.nodes[at] {
                Node::Leaf(leaf) => leaf.cover,
                Node::Split(split) => cover(tree, at + 1) + cover(tree, split.right as usize),
            }
        }
        match &tree.nodes[at] {
            Node::Leaf(leaf) => {
                let mut votes = vec![0.0; sums.len()];
                leaf.value.add_to(tree.vote, &mut votes);
                sums.iter_mut().zip(votes).for_each(|(sum, vote)| *sum += reach * vote);
            }
            Node::Split(split) => {
                let left = match known >> split.condition.feature & 1 {
                    1 => {
                        f64::from(split.condition.goes_left(row[split.condition.feature as usize]))
                    }
                    _ => cover(tree, at + 1) / cover(tree, at),
                };
                expect(tree, at + 1, reach * left, known, row, sums);
                expect(tree, split.right as usize, reach * (1.0 - left), known, row, sums);
            }
        }
    }

    /// Shapley's formula over every subset of the features.
    fn brute_force(model: &Model, row: &[f64]) -> Array2<f64> {
        let (features, score_count) = (row.len(), model.base_scores.len());
        let worth = |known| {
            let mut sums = vec![0.0; score_count];
            model.trees.iter().for_each(|tree| expect(tree, 0, 1.0, known, row, &mut sums));
            sums
        };
        let worths: Vec<_> = (0..1 << features).map(worth).collect();
        let factorial = |n: usize| (1..=n).product::<usize>() as f64;
        Array2::from_shape_fn((features, score_count), |(feature, score)| {
            let term = |known: usize| {
                let size = known.count_ones() as usize;
                let weight = factorial(size) * factorial(features - size - 1) / factorial(features);
                weight * (worths[known | 1 << feature][score] - worths[known][score])
            };
            let sum: f64 = (0..1 << features).filter(|set| set >> feature & 1 == 0).map(term).sum();
            sum * model.decision_map(model.total_weight()).0
        })
    }

    #[test]
    fn values_are_shapleys_and_add_up_to_the_decisions() {
        for seed in 0..120 {
            let mut generator = ModelGenerator::new(seed);
            let (features, depth) = generator.pick(&[(1, 3), (3, 1), (4, 3), (6, 7), (60, 12)]);
            let model = generator.model(features, 3, depth);
            let rows = generator.pick(&[0, 1, 7, 150]);
            let table = generator.table(&model, rows);
            let shap = model.shap_values(&table, Threads::exactly(3));
            if model.combination == Combination::WeightedMedian {
                assert!(shap.unwrap_err().to_string().contains("algorithm=\"gradient\""));
                continue;
            }
            let ShapValues { values, baseline } = shap.unwrap();
            let decisions = model.decisions(&model.scores(&table, Threads::ONE).unwrap());
            let gaps = values.sum_axis(ndarray::Axis(1)) + ndarray::aview1(&baseline) - decisions;
            assert!(gaps.iter().all(|gap| gap.abs() < 1e-12), "seed {seed}");

            let encoded = model.encode(table.view()).unwrap();
            for row in (0..rows).step_by(70).filter(|_| features <= 6) {
                let cells: Vec<_> = encoded.columns.iter().map(|column| column.get(row)).collect();
                let gaps = brute_force(&model, &cells) - values.index_axis(ndarray::Axis(0), row);
                assert!(gaps.iter().all(|gap| gap.abs() < 1e-12), "seed {seed}");
            }
        }
    }
}
