//! Exact TreeSHAP (Lundberg and others, 2020), for a block of rows at a time.
//!
//! Take a leaf and the distinct features on its path. For feature j, let z be the share of the
//! original weight that passes j's tests, and let o be 1 if the row passes them and otherwise 0.
//! Shapley's weights are Beta integrals, so the leaf credits feature i with its value times
//!
//! ```text
//! (o_i - z_i) * integral from 0 to 1 of the product over j != i of (z_j * (1 - t) + o_j * t) dt
//! ```
//!
//! That is a polynomial, which Gauss-Legendre quadrature integrates exactly. Every row then takes
//! the same steps, so they share vector instructions.

use std::collections::BTreeMap;

use ndarray::{Array2, Array3};

use crate::{Algorithm, Error, Model, Node, Output, Result, Rule, Scores, Table, Tree, Work};

/// Trees are taken about this many nodes at a time, so that a block of rows is soon done.
const NODES_AT_ONCE: usize = 1 << 16;

/// What each feature adds to a model's output on each row.
#[derive(Clone, Debug, PartialEq)]
pub struct ShapValues {
    /// By row, feature and score. Summed over the features and added to the baseline, they are
    /// the [decisions](Model::decisions), which for a regressor are its predictions.
    pub values: Array3<f64>,
    /// For each score, the mean decision over the training rows under their starting weights.
    pub baseline: Vec<f64>,
}

impl Model {
    /// The Shapley value of each feature for each row. A feature that is left out is averaged
    /// over the branches by the training rows' starting weights, not their boosted ones.
    pub fn shap_values<'w>(&self, table: &Table, work: impl Into<Work<'w>>) -> Result<ShapValues> {
        self.require_sum("SHAP values")?;
        let encoded = self.encode(table.view())?;
        let shape = (encoded.rows, self.schema.kinds.len(), self.base_scores.len());
        let (work, mut values) = (work.into(), zeros(shape)?);
        let nodes = self.trees.iter().map(|tree| tree.nodes.len()).max().unwrap_or(1);
        for trees in self.trees.chunks(NODES_AT_ONCE.div_ceil(nodes)) {
            let out = values.as_slice_mut().unwrap_or_default();
            Explainer::new(self, trees).explain_all(&encoded, work, out)?;
        }
        let mut mean = self.base_scores.clone();
        self.trees.iter().for_each(|tree| tree.add_mean(&mut mean));
        let mean = Array2::from_shape_fn((1, shape.2), |(_, score)| mean[score]);
        let baseline = self.decisions(&Scores { values: mean, total_weight: self.total_weight() });
        Ok(ShapValues { values, baseline: baseline.into_iter().collect() })
    }

    /// Refuses to give `what` for a model that is not the sum of its trees.
    pub(super) fn require_sum(&self, what: &str) -> Result<()> {
        if self.algorithm() == Algorithm::R2 {
            return Err(Error::Unsupported(format!(
                "R2 takes a median of its trees, which is not additive and so has no {what}; \
                 fit with algorithm=\"gradient\" to get them"
            )));
        }
        self.require_trees()
    }
}

/// A wide, sparse table can ask for more values than there is memory.
fn zeros((rows, features, scores): (usize, usize, usize)) -> Result<Array3<f64>> {
    let count = rows.saturating_mul(features).saturating_mul(scores);
    if Vec::<f64>::new().try_reserve_exact(count).is_err() {
        return Err(Error::Data(format!(
            "{rows} x {features} x {scores} SHAP values do not fit in memory; \
             explain fewer rows at a time"
        )));
    }
    Ok(crate::model::blank((rows, features, scores)))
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

    /// Adds the tree's mean vote under the starting weights.
    pub(super) fn add_mean(&self, scores: &mut [f64]) {
        let mut reach = vec![1.0; self.nodes.len()];
        for (at, (node, left)) in self.nodes.iter().zip(self.left_shares()).enumerate() {
            match node {
                Node::Split(split) => {
                    reach[at + 1] = reach[at] * left;
                    reach[split.right as usize] = reach[at] * (1.0 - left);
                }
                Node::Leaf(leaf) => {
                    for_each_vote(&leaf.output, self.vote, scores.len(), |to, vote| {
                        scores[to] += reach[at] * vote
                    })
                }
            }
        }
    }
}

/// Gives `visit` each of `width` scores that a leaf adds to, and what it adds.
#[inline(always)]
fn for_each_vote(output: &Output, vote: f64, width: usize, mut visit: impl FnMut(usize, f64)) {
    match output {
        Output::Class(class) if width > 1 => visit(*class as usize, vote),
        Output::Class(class) => visit(0, if *class == 0 { -vote } else { vote }),
        Output::Values(values) => {
            for (score, &value) in values.iter().enumerate() {
                visit(score, value);
            }
        }
    }
}

/// The points and weights of the Gauss-Legendre rule with `count` points on (0, 1).
fn gauss_legendre(count: usize) -> Vec<(f64, f64)> {
    let n = count as f64;
    let point = |root: usize| {
        let mut x = libm::cos(std::f64::consts::PI * (root as f64 + 0.75) / (n + 0.5));
        let mut slope = 0.0;
        // Newton's method, on Legendre's polynomial by its recurrence.
        for _ in 0..6 {
            let (mut value, mut lower) = (x, 1.0);
            for k in (1..count).map(|k| k as f64) {
                (value, lower) = (((2.0 * k + 1.0) * x * value - k * lower) / (k + 1.0), value);
            }
            slope = n * (x * value - lower) / (x * x - 1.0);
            x -= value / slope;
        }
        ((1.0 + x) / 2.0, 1.0 / ((1.0 - x * x) * slope * slope))
    };
    (0..count).map(point).collect()
}

struct Explainer<'a> {
    trees: &'a [Tree],
    /// The number of scores.
    width: usize,
    /// The features that the trees test, each with its place among them.
    slots: BTreeMap<u32, usize>,
    /// For each split of each tree, its feature's slot and the share that goes left.
    splits: Vec<Vec<(usize, f64)>>,
    /// The quadrature rules, by their number of points.
    rules: Vec<std::sync::OnceLock<Vec<(f64, f64)>>>,
    /// The factor from scores to decisions.
    scale: f64,
}

/// A number for each row of a block.
#[derive(Clone, Copy)]
#[repr(align(32))]
struct Lanes<const N: usize>([f64; N]);

/// One feature's tests on the path to a node.
#[derive(Clone)]
struct Gate<const N: usize> {
    passes: Lanes<N>,
    share: f64,
    slot: usize,
}

/// The room for one block of rows.
struct Block<const N: usize> {
    /// By slot.
    cells: Vec<Lanes<N>>,
    /// By slot, then score.
    credits: Vec<Lanes<N>>,
    /// A gate for each split on the path. A later one on a feature takes in the earlier.
    gates: Vec<Gate<N>>,
    /// The last of the gates for each feature on the path.
    live: Vec<usize>,
    /// The weighted product over the live gates at each point of the quadrature.
    products: Vec<Lanes<N>>,
}

impl<'a> Explainer<'a> {
    fn new(model: &Model, trees: &'a [Tree]) -> Self {
        let mut slots = BTreeMap::new();
        let mut describe = |(node, share): (&Node, f64)| {
            let (Node::Split(split), next) = (node, slots.len()) else { return (0, share) };
            (*slots.entry(split.test.feature).or_insert(next), share)
        };
        let of_tree =
            |tree: &Tree| tree.nodes.iter().zip(tree.left_shares()).map(&mut describe).collect();
        let splits = trees.iter().map(of_tree).collect();
        let rules = vec![Default::default(); slots.len().div_ceil(2) + 1];
        let (width, scale) = (model.base_scores.len(), model.decision_map(model.total_weight()).0);
        Self { trees, width, slots, splits, rules, scale }
    }

    /// Adds the trees' share to the values of all rows.
    fn explain_all(&self, encoded: &Table, work: Work, out: &mut [f64]) -> Result<()> {
        let row_size = encoded.columns.len() * self.width;
        let nodes: usize = self.splits.iter().map(Vec::len).sum();
        let work = work.for_work(encoded.rows * nodes);
        let most = (64 * NODES_AT_ONCE / nodes).clamp(1, 4096);
        let task_rows =
            (encoded.rows / work.threads.count() / 2).clamp(1, most).next_multiple_of(64);
        work.map(out.chunks_mut(task_rows * row_size.max(1)).enumerate(), |(task, out)| {
            if out.len() < 24 * row_size {
                self.explain::<4>(encoded, task * task_rows, out)
            } else {
                self.explain::<64>(encoded, task * task_rows, out)
            }
        })?;
        Ok(())
    }

    /// Adds to the values of the rows from `first` on, `N` rows at a time.
    fn explain<const N: usize>(&self, encoded: &Table, first: usize, out: &mut [f64]) {
        let width = self.width;
        let row_size = encoded.columns.len() * width;
        let mut block = Block::<N> {
            cells: vec![Lanes([0.0; N]); self.slots.len()],
            credits: vec![Lanes([0.0; N]); self.slots.len() * width],
            gates: Vec::new(),
            live: Vec::new(),
            products: Vec::new(),
        };
        for (first, out) in (first..).step_by(N).zip(out.chunks_mut(N * row_size)) {
            let rows = out.len() / row_size;
            for (&feature, &slot) in &self.slots {
                encoded.columns[feature as usize].read(first, &mut block.cells[slot].0[..rows]);
            }
            (0..self.splits.len()).for_each(|round| self.descend(round, 0, 0, &mut block));
            for (&feature, &slot) in &self.slots {
                for (score, credits) in block.credits[slot * width..][..width].iter().enumerate() {
                    for (out, credit) in out.chunks_exact_mut(row_size).zip(&credits.0) {
                        out[feature as usize * width + score] += credit * self.scale;
                    }
                }
            }
            block.credits.fill(Lanes([0.0; N]));
        }
    }

    fn descend<const N: usize>(&self, round: usize, at: usize, depth: usize, block: &mut Block<N>) {
        let tree = &self.trees[round];
        let split = match &tree.nodes[at] {
            Node::Split(split) => split,
            Node::Leaf(leaf) => {
                let points = block.live.len().div_ceil(2);
                let rule = self.rules[points].get_or_init(|| gauss_legendre(points));
                return credit(block, rule, &leaf.output, tree.vote, self.width);
            }
        };
        let (slot, left_share) = self.splits[round][at];
        if block.gates.len() == depth {
            block.gates.push(Gate { passes: Lanes([0.0; N]), share: 0.0, slot });
        }
        let place = block.live.iter().position(|&gate| block.gates[gate].slot == slot);
        let earlier = place.map(|place| block.live.swap_remove(place));
        let before = earlier.map_or(1.0, |gate| block.gates[gate].share);
        block.live.push(depth);
        for (child, is_left) in [(at + 1, true), (split.right as usize, false)] {
            let (above, gates) = block.gates.split_at_mut(depth);
            let share = before * if is_left { left_share } else { 1.0 - left_share };
            (gates[0].slot, gates[0].share) = (slot, share);
            let earlier = earlier.map(|gate| &above[gate].passes);
            turn(&split.test, is_left, &block.cells[slot], earlier, &mut gates[0].passes);
            self.descend(round, child, depth + 1, block);
        }
        block.live.retain(|&gate| gate != depth);
        block.live.extend(earlier);
    }
}

vectorized! {
    /// Marks the rows that pass the earlier tests on a feature and go left here, or, on the
    /// second visit, those that go right instead.
    fn turn<const N: usize>(
        test: &crate::Test,
        is_left: bool,
        cells: &Lanes<N>,
        earlier: Option<&Lanes<N>>,
        passes: &mut Lanes<N>,
    ) {
        let all = const { &Lanes([1.0; N]) };
        let rows = passes.0.iter_mut().zip(&earlier.unwrap_or(all).0).zip(&cells.0);
        match test.left {
            _ if !is_left => rows.for_each(|((passes, earlier), _)| *passes = earlier - *passes),
            Rule::AtMost(threshold) => {
                for ((passes, &earlier), &cell) in rows {
                    let goes_left = (cell <= threshold) | (cell.is_nan() & test.missing_left);
                    *passes = if goes_left { earlier } else { 0.0 };
                }
            }
            Rule::OneOf(_) => {
                for ((passes, earlier), &cell) in rows {
                    *passes = earlier * f64::from(test.goes_left(cell));
                }
            }
        }
    }
}

vectorized! {
    /// Shares out one leaf's output among the features on its path.
    fn credit<const N: usize>(
        block: &mut Block<N>,
        rule: &[(f64, f64)],
        output: &Output,
        vote: f64,
        width: usize,
    ) {
        let Block { credits, gates, live, products, .. } = block;
        products.clear();
        // For a row that fails a feature's tests, z cancels: every such feature gets the same.
        let mut if_failed = [0.0; N];
        for &(t, weight) in rule {
            let mut product = [weight; N];
            for gate in live.iter().map(|&gate| &gates[gate]) {
                let absent = gate.share * (1.0 - t);
                product.iter_mut().zip(&gate.passes.0).for_each(|(to, o)| *to *= absent + o * t);
            }
            let factor = 1.0 / (t - 1.0);
            if_failed.iter_mut().zip(&product).for_each(|(to, product)| *to += product * factor);
            products.push(Lanes(product));
        }
        for gate in live.iter().map(|&gate| &gates[gate]) {
            let mut gain = [0.0; N];
            for (&(t, _), product) in rule.iter().zip(products.iter()) {
                let factor = (1.0 - gate.share) / (gate.share * (1.0 - t) + t);
                gain.iter_mut().zip(&product.0).for_each(|(to, product)| *to += product * factor);
            }
            // An `if` here would be compiled to a branch for each row.
            for ((gain, o), failed) in gain.iter_mut().zip(&gate.passes.0).zip(&if_failed) {
                *gain = o * *gain + (1.0 - o) * failed;
            }
            for_each_vote(output, vote, width, #[inline(always)] |score, value| {
                let credits = &mut credits[gate.slot * width + score].0;
                credits.iter_mut().zip(&gain).for_each(|(to, gain)| *to += gain * value);
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Threads;
    use crate::model::samples::Sampler;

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
                leaf.output.add_to(tree.vote, &mut votes);
                sums.iter_mut().zip(votes).for_each(|(sum, vote)| *sum += reach * vote);
            }
            Node::Split(split) => {
                let left = match known >> split.test.feature & 1 {
                    1 => f64::from(split.test.goes_left(row[split.test.feature as usize])),
                    _ => cover(tree, at + 1) / cover(tree, at),
                };
                expect(tree, at + 1, reach * left, known, row, sums);
                expect(tree, split.right as usize, reach * (1.0 - left), known, row, sums);
            }
        }
    }

    /// Shapley's formula over every subset of the features.
    fn brute_force(model: &Model, row: &[f64]) -> Array2<f64> {
        let (features, width) = (row.len(), model.base_scores.len());
        let worth = |known| {
            let mut sums = vec![0.0; width];
            model.trees.iter().for_each(|tree| expect(tree, 0, 1.0, known, row, &mut sums));
            sums
        };
        let worths: Vec<_> = (0..1 << features).map(worth).collect();
        let factorial = |n: usize| (1..=n).product::<usize>() as f64;
        Array2::from_shape_fn((features, width), |(feature, score)| {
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
            let mut sampler = Sampler::new(seed);
            let (features, depth) = sampler.pick(&[(1, 3), (3, 1), (4, 3), (6, 7), (60, 12)]);
            let model = sampler.model(features, 3, depth);
            let rows = sampler.pick(&[0, 1, 7, 150]);
            let table = sampler.table(&model, rows);
            let shap = model.shap_values(&table, Threads::new(Some(2)));
            if model.algorithm() == Algorithm::R2 {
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

    #[test]
    fn quadrature_is_exact_up_to_the_deepest_tree() {
        for count in [1, 2, 3, 10, 77, crate::limits::DEPTH / 2] {
            let power = 2 * count as i32 - 1;
            let rule = gauss_legendre(count);
            let integral: f64 = rule.iter().map(|(t, weight)| weight * t.powi(power)).sum();
            assert!((integral * f64::from(power + 1) - 1.0).abs() < 1e-11, "{count} points");
        }
    }
}
