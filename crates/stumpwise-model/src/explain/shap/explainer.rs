//! Shapley values of some trees, for a block of rows at a time.
//!
//! Take a leaf and the distinct features on its path. For feature j, let z be the share of the
//! original weight that passes j's tests, and let o be 1 if the row passes them and otherwise 0.
//! Shapley's weights are Beta integrals, so the leaf credits feature i with its value times
//!
//! ```text
//! (o_i - z_i) * integral from 0 to 1 of the product over j != i of (z_j * (1 - t) + o_j * t) dt
//! ```
//!
//! That is a polynomial, which Gauss-Legendre quadrature integrates exactly. At each point t, the
//! product over *all* j is built on the way down the tree. Its sum over the leaves, times their
//! values, is carried back up, and each branch takes its own factor out again to credit its
//! feature. A second test of a feature takes back what the first one credits. So a node costs the
//! same however many features lie above it, and all rows share vector instructions.

use std::collections::BTreeMap;
use std::hint::select_unpredictable;

use super::{NODES_AT_ONCE, for_each_score};
use crate::{Model, Node, Result, SplitCondition, SplitRule, Table, Tree, Work, vectorized};

/// The rows that go through a tree together, so that the walk over its nodes is shared.
const ROWS_IN_BLOCK: usize = 128;
/// A task of fewer rows than `FEW_ROWS` uses short blocks, since most of a full one would be idle.
const ROWS_IN_SHORT_BLOCK: usize = 4;
const FEW_ROWS: usize = 16;
/// A task has at most this many rows, and at most this many rows times nodes, so that it ends soon.
const MAX_ROWS_IN_TASK: usize = 4096;
const MAX_NODE_VISITS_IN_TASK: usize = 64 * NODES_AT_ONCE;

/// One point of a quadrature rule.
#[derive(Clone, Copy)]
struct QuadraturePoint {
    t: f64,
    weight: f64,
}

pub(super) struct TreeExplainer<'a> {
    /// The number of scores.
    score_count: usize,
    /// The features that the trees test, each with its place among them.
    slots: BTreeMap<u32, usize>,
    trees: Vec<TreeSummary<'a>>,
    /// The quadrature rules, by their number of points.
    quadratures: BTreeMap<usize, Vec<QuadraturePoint>>,
    /// The factor from scores to decisions.
    scale: f64,
}

/// What is worked out once for a tree.
struct TreeSummary<'a> {
    tree: &'a Tree,
    depth: usize,
    /// The quadrature points that are exact for the most distinct features on one path.
    points: usize,
    /// For each split, its feature's slot and the share that goes left.
    splits: Vec<(usize, f64)>,
    /// For each node, the scores that the leaves below it add to.
    scores_below: Vec<Vec<usize>>,
}

/// A number for each row of a workspace.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Lanes<const N: usize>([f64; N]);

/// One node of the path from the root.
#[derive(Clone)]
struct PathLevel<const N: usize> {
    /// o and z of the feature that was tested last. The root has 1 for both.
    passes: Lanes<N>,
    share: f64,
    /// By point: its weight times the product over the path.
    products: Vec<Lanes<N>>,
    /// By score, then point: the sum over the leaves below.
    sums: Vec<Lanes<N>>,
}

/// The memory for one block of rows.
struct ShapWorkspace<const N: usize> {
    /// By slot.
    feature_values: Vec<Lanes<N>>,
    /// By slot, then score.
    credits: Vec<Lanes<N>>,
    /// By slot: the level below the feature's last test on the path, or else the root's.
    last_levels: Vec<usize>,
    path: Vec<PathLevel<N>>,
}

/// The way from a split to one of its children.
struct Branch<'a> {
    condition: &'a SplitCondition,
    slot: usize,
    is_left: bool,
    /// The child's share of the split's cover.
    share: f64,
    /// The child's level, and the one that has the feature's earlier tests.
    level: usize,
    earlier: usize,
    child: &'a Node,
    vote: f64,
    scores_below: &'a [usize],
    quadrature: &'a [QuadraturePoint],
    score_count: usize,
}

impl<'a> TreeSummary<'a> {
    fn new(tree: &'a Tree, score_count: usize, slots: &mut BTreeMap<u32, usize>) -> Self {
        let count = tree.nodes.len();
        let (mut splits, mut scores_below) = (vec![(0, 0.0); count], vec![Vec::new(); count]);
        let mut heights = vec![0; count];
        for (at, (node, share)) in tree.nodes.iter().zip(tree.left_shares()).enumerate().rev() {
            match node {
                Node::Leaf(leaf) => for_each_score(&leaf.value, 0.0, score_count, |score, _| {
                    scores_below[at].push(score)
                }),
                Node::Split(split) => {
                    let (right, next) = (split.right as usize, slots.len());
                    splits[at] = (*slots.entry(split.condition.feature).or_insert(next), share);
                    heights[at] = 1 + heights[at + 1].max(heights[right]);
                    scores_below[at] = [&scores_below[at + 1][..], &scores_below[right]].concat();
                    scores_below[at].sort_unstable();
                    scores_below[at].dedup();
                }
            }
        }
        let depth: usize = heights[0];
        Self { tree, depth, points: depth.min(slots.len()).div_ceil(2), splits, scores_below }
    }
}

impl<'a> TreeExplainer<'a> {
    pub fn new(model: &Model, trees: &'a [Tree]) -> Self {
        let (score_count, mut slots, mut quadratures) =
            (model.base_scores.len(), BTreeMap::new(), BTreeMap::new());
        let trees: Vec<_> =
            trees.iter().map(|tree| TreeSummary::new(tree, score_count, &mut slots)).collect();
        for tree in &trees {
            quadratures.entry(tree.points).or_insert_with(|| gauss_legendre(tree.points));
        }
        Self {
            score_count,
            slots,
            trees,
            quadratures,
            scale: model.decision_map(model.total_weight()).0,
        }
    }

    /// Adds the trees' share to the values of all rows.
    pub fn explain_all(&self, encoded: &Table, work: Work, out: &mut [f64]) -> Result<()> {
        let row_size = encoded.columns.len() * self.score_count;
        let nodes: usize = self.trees.iter().map(|tree| tree.splits.len()).sum();
        let work = work.for_work(encoded.rows * nodes);
        let most = (MAX_NODE_VISITS_IN_TASK / nodes).clamp(1, MAX_ROWS_IN_TASK);
        let task_rows = (encoded.rows / work.threads.count() / 2)
            .clamp(1, most)
            .next_multiple_of(ROWS_IN_BLOCK);
        work.map(out.chunks_mut(task_rows * row_size.max(1)).enumerate(), |(task, out)| {
            if out.len() < FEW_ROWS * row_size {
                self.explain::<ROWS_IN_SHORT_BLOCK>(encoded, task * task_rows, out)
            } else {
                self.explain::<ROWS_IN_BLOCK>(encoded, task * task_rows, out)
            }
        })?;
        Ok(())
    }

    /// Adds to the values of the rows from `first` on, `N` rows at a time.
    fn explain<const N: usize>(&self, encoded: &Table, first: usize, out: &mut [f64]) {
        let (score_count, mut workspace) = (self.score_count, self.workspace::<N>());
        let row_size = encoded.columns.len() * score_count;
        for (first, out) in (first..).step_by(N).zip(out.chunks_mut(N * row_size)) {
            let rows = out.len() / row_size;
            for (&feature, &slot) in &self.slots {
                encoded.columns[feature as usize]
                    .read(first, &mut workspace.feature_values[slot].0[..rows]);
            }
            for tree in &self.trees {
                let quadrature = &self.quadratures[&tree.points];
                let products = workspace.path[0].products.iter_mut().zip(quadrature);
                products.for_each(|(product, point)| *product = Lanes([point.weight; N]));
                self.descend(tree, quadrature, 0, 0, &mut workspace);
            }
            for (&feature, &slot) in &self.slots {
                for (score, credits) in
                    workspace.credits[slot * score_count..][..score_count].iter().enumerate()
                {
                    for (out, credit) in out.chunks_exact_mut(row_size).zip(&credits.0) {
                        out[feature as usize * score_count + score] += credit * self.scale;
                    }
                }
            }
            workspace.credits.fill(Lanes([0.0; N]));
        }
    }

    fn workspace<const N: usize>(&self) -> ShapWorkspace<N> {
        let zeros = |count| vec![Lanes([0.0; N]); count];
        let depth = self.trees.iter().map(|tree| tree.depth).max().unwrap_or(0);
        let points = self.quadratures.last_key_value().map_or(0, |quadrature| *quadrature.0);
        let (products, sums) = (zeros(points), zeros(self.score_count * points));
        ShapWorkspace {
            feature_values: zeros(self.slots.len()),
            credits: zeros(self.slots.len() * self.score_count),
            last_levels: vec![0; self.slots.len()],
            path: vec![
                PathLevel { passes: Lanes([1.0; N]), share: 1.0, products, sums };
                depth + 1
            ],
        }
    }

    /// Visits both children of the node at `at`, and all below them.
    fn descend<const N: usize>(
        &self,
        tree: &TreeSummary,
        quadrature: &[QuadraturePoint],
        at: usize,
        depth: usize,
        workspace: &mut ShapWorkspace<N>,
    ) {
        let Node::Split(split) = &tree.tree.nodes[at] else { return };
        let (slot, left_share) = tree.splits[at];
        let earlier = std::mem::replace(&mut workspace.last_levels[slot], depth + 1);
        for (child, is_left) in [(at + 1, true), (split.right as usize, false)] {
            let branch = Branch {
                condition: &split.condition,
                slot,
                is_left,
                share: if is_left { left_share } else { 1.0 - left_share },
                level: depth + 1,
                earlier,
                child: &tree.tree.nodes[child],
                vote: tree.tree.vote,
                scores_below: &tree.scores_below[child],
                quadrature,
                score_count: self.score_count,
            };
            enter(&branch, workspace);
            self.descend(tree, quadrature, child, depth + 1, workspace);
            leave(&branch, workspace);
        }
        workspace.last_levels[slot] = earlier;
    }
}

/// A feature's factor at point `t`, for a row that passes its tests.
#[inline(always)]
fn factor(share: f64, t: f64) -> f64 {
    share * (1.0 - t) + t
}

/// One of three numbers: for a row that passes all of a feature's tests, all but the last, or not
/// even those.
#[inline(always)]
fn by_case(passes: f64, passed: f64, [all, earlier, none]: [f64; 3]) -> f64 {
    select_unpredictable(passes > 0.0, all, select_unpredictable(passed > 0.0, earlier, none))
}

vectorized! {
    /// Fills the child's level. A left child must come just before its sibling.
    fn enter<const N: usize>(branch: &Branch, workspace: &mut ShapWorkspace<N>) {
        let (above, [own, ..]) = workspace.path.split_at_mut(branch.level) else { return };
        let (parent, earlier, condition) = (&above[branch.level - 1], &above[branch.earlier], branch.condition);
        let (passed, feature_values) = (&earlier.passes.0, &workspace.feature_values[branch.slot].0);
        own.passes.0 = match condition.rule {
            _ if !branch.is_left => std::array::from_fn(|row| passed[row] - own.passes.0[row]),
            SplitRule::AtMost(threshold) => std::array::from_fn(|row| {
                let goes_left = (feature_values[row] <= threshold) | (feature_values[row].is_nan() & condition.missing_left);
                select_unpredictable(goes_left, passed[row], 0.0)
            }),
            SplitRule::OneOf(_) => std::array::from_fn(|row| passed[row] * f64::from(condition.goes_left(feature_values[row]))),
        };
        own.share = earlier.share * branch.share;
        for ((product, before), &QuadraturePoint { t, .. }) in own.products.iter_mut().zip(&parent.products).zip(branch.quadrature) {
            let undone = 1.0 / factor(earlier.share, t);
            let ratios = [factor(own.share, t) * undone, own.share * (1.0 - t) * undone, branch.share];
            product.0 = std::array::from_fn(|row| before.0[row] * by_case(own.passes.0[row], passed[row], ratios));
        }
        if let Node::Split(_) = branch.child {
            for &score in branch.scores_below {
                own.sums[score * branch.quadrature.len()..][..branch.quadrature.len()].fill(Lanes([0.0; N]));
            }
        }
    }
}

vectorized! {
    /// Credits the branch's feature, and adds the child's sums to its parent's.
    fn leave<const N: usize>(branch: &Branch, workspace: &mut ShapWorkspace<N>) {
        let (above, [own, ..]) = workspace.path.split_at_mut(branch.level) else { return };
        let credits = &mut workspace.credits[branch.slot * branch.score_count..];
        for (point, &QuadraturePoint { t, .. }) in branch.quadrature.iter().enumerate() {
            // (o - z) over the factor, less the same for the earlier tests. If o is 0, z cancels.
            let earlier = &above[branch.earlier];
            let [now, before] = [own.share, earlier.share].map(|z| (1.0 - z) / factor(z, t));
            let gains = [now - before, 1.0 / (t - 1.0) - before, 0.0];
            let gains: [f64; N] = std::array::from_fn(|row| by_case(own.passes.0[row], earlier.passes.0[row], gains));
            let (sums, points) = (&mut above[branch.level - 1].sums, branch.quadrature.len());
            match branch.child {
                Node::Leaf(leaf) => for_each_score(&leaf.value, branch.vote, branch.score_count, #[inline(always)] |score, value| {
                    pass_up(&own.products[point], value, &gains, &mut credits[score], &mut sums[score * points + point]);
                }),
                Node::Split(_) => {
                    for &score in branch.scores_below {
                        let at = score * points + point;
                        pass_up(&own.sums[at], 1.0, &gains, &mut credits[score], &mut sums[at]);
                    }
                }
            }
        }
    }
}

/// Adds a child's sum, times `value`, to its parent's, and credits the feature with `gains` of it.
#[inline(always)]
fn pass_up<const N: usize>(
    below: &Lanes<N>,
    value: f64,
    gains: &[f64; N],
    credits: &mut Lanes<N>,
    sums: &mut Lanes<N>,
) {
    for (row, gain) in gains.iter().enumerate() {
        let below = value * below.0[row];
        credits.0[row] += gain * below;
        sums.0[row] += below;
    }
}

/// The points and weights of the Gauss-Legendre rule with `count` points on (0, 1).
fn gauss_legendre(count: usize) -> Vec<QuadraturePoint> {
    let n = count as f64;
    let point = |root: usize| {
        let mut x = libm::cos(std::f64::consts::PI * (root as f64 + 0.75) / (n + 0.5));
        let mut slope = 0.0;
        // Newton's method on Legendre's polynomial, which is evaluated by its recurrence. From this
        // first guess, six steps reach the last bit.
        for _ in 0..6 {
            let (mut value, mut lower) = (x, 1.0);
            for k in (1..count).map(|k| k as f64) {
                (value, lower) = (((2.0 * k + 1.0) * x * value - k * lower) / (k + 1.0), value);
            }
            slope = n * (x * value - lower) / (x * x - 1.0);
            x -= value / slope;
        }
        QuadraturePoint { t: (1.0 + x) / 2.0, weight: 1.0 / ((1.0 - x * x) * slope * slope) }
    };
    (0..count).map(point).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quadrature_is_exact_up_to_the_deepest_tree() {
        for count in [1, 2, 3, 10, 77, crate::limits::DEPTH / 2] {
            let power = 2 * count as i32 - 1;
            let quadrature = gauss_legendre(count);
            let integral: f64 =
                quadrature.iter().map(|point| point.weight * point.t.powi(power)).sum();
            assert!((integral * f64::from(power + 1) - 1.0).abs() < 1e-11, "{count} points");
        }
    }
}
