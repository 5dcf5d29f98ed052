//! A tree while it grows, and the rules for which of its nodes are split and in what order.
//!
//! A node is first *searched* for its best split. If that is worth making, the node waits in a
//! queue. With `max_leaf_nodes` the node of the highest gain goes first, as in LightGBM. Otherwise
//! the order changes nothing, and the newest goes first because its rows are still in the cache.
//!
//! # Invariants
//!
//! - A node's number is its position among the nodes. Siblings have neighbouring numbers.
//! - A node's random key follows from its path, not from the order of growth.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use stumpwise_model::{Split, SplitCondition};

use super::constraints::NodeConstraints;
use super::cost::CostFunction;
use super::evaluator::{LeafConstraints, SplitEvaluator};
use super::search::NodeContext;
use super::splitter::SplitInfo;
use super::unseen::{Sides, UnseenValues};
use super::{NodeStats, TreeGrower, UncountedSplit};
use crate::backend::{HistogramSpec, NodeCounts, NodeId, ROOT};
use crate::params::{MaxFeatures, RowCount};
use crate::random::mix;

/// A gain is capped at this, so that huge targets cannot make it infinite in a model file.
const MAX_GAIN: f64 = 1e300;

/// The limits on a tree, each as in scikit-learn. With gradients, a node's weight is its Hessian.
#[derive(Clone, Copy, Debug)]
pub struct TreeParams {
    pub max_depth: usize,
    pub max_leaf_nodes: Option<usize>,
    pub min_samples_split: RowCount,
    pub min_samples_leaf: RowCount,
    pub min_weight_fraction_leaf: f64,
    pub min_impurity_decrease: f64,
    pub max_features: Option<MaxFeatures>,
    pub max_categories: usize,
}

/// A grown tree, before its leaves have values.
pub struct TreeStructure {
    /// The nodes, depth first, with `None` for each leaf.
    pub splits: Vec<Option<Split>>,
    /// From left to right.
    pub leaves: Vec<NodeStats>,
    /// Those that await [`count_leaves`](super::count_leaves).
    pub uncounted: Vec<UncountedSplit>,
}

/// A node of the growing tree.
pub struct GrowingNode {
    pub stats: NodeStats,
    depth: usize,
    /// The random key from which its features are drawn.
    key: u64,
    /// `None` if it is as free as the root.
    constraints: Option<Box<NodeConstraints>>,
    /// Its best split, if that is worth making.
    split: Option<SplitInfo>,
    /// Its children, once the split is made.
    pub children: Option<Children>,
}

#[derive(Clone, Copy)]
pub struct Children {
    pub left: NodeId,
    pub right: NodeId,
}

impl GrowingNode {
    fn new(stats: NodeStats, depth: usize, key: u64) -> Self {
        Self { stats, depth, key, constraints: None, split: None, children: None }
    }
}

/// A node whose split waits to be made. The greatest goes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct QueuedNode {
    priority: u64,
    /// Of equal gains, that of the older node is taken.
    node: Reverse<NodeId>,
}

pub struct GrowingTree<'a> {
    pub grower: &'a TreeGrower<'a>,
    constraints: LeafConstraints,
    /// The fewest sampled rows with which a node is searched.
    min_rows_to_split: u64,
    /// That of the whole tree's root, even in a subtree.
    root_weight: f64,
    nodes: Vec<GrowingNode>,
    queue: BinaryHeap<QueuedNode>,
}

impl<'a> GrowingTree<'a> {
    pub fn new(grower: &'a TreeGrower<'a>, root: NodeStats, key: u64) -> Self {
        let (params, all_rows) = (grower.params, root.counts.rows());
        let root_weight = grower.objective.weight(&root.sums);
        let constraints = LeafConstraints {
            min_rows: params.min_samples_leaf.of(all_rows),
            min_weight: params.min_weight_fraction_leaf.max(grower.objective.min_leaf_share)
                * root_weight,
        };
        let rows_of_two_leaves = constraints.min_rows.saturating_mul(2);
        Self {
            grower,
            constraints,
            min_rows_to_split: params.min_samples_split.of(all_rows).max(rows_of_two_leaves),
            root_weight,
            nodes: vec![GrowingNode::new(root, 0, key)],
            queue: BinaryHeap::new(),
        }
    }

    /// A tree of its own for what lies below a node that has not been searched.
    pub fn subtree_of(&self, root: NodeId) -> Self {
        let GrowingNode { ref stats, depth, key, .. } = *self.node(root);
        let constraints = self.node(root).constraints.clone();
        let nodes =
            vec![GrowingNode { constraints, ..GrowingNode::new(stats.clone(), depth, key) }];
        Self { nodes, queue: BinaryHeap::new(), ..*self }
    }

    /// Puts a grown subtree in the place of its root, and returns what was added to the numbers of
    /// its other nodes.
    pub fn graft(&mut self, root: NodeId, subtree: Self) -> NodeId {
        let offset = self.nodes.len() as NodeId - 1;
        self.nodes.reserve(subtree.nodes.len());
        for (mut node, own_id) in subtree.nodes.into_iter().zip(0..) {
            if let Some(Children { left, right }) = &mut node.children {
                (*left, *right) = (*left + offset, *right + offset);
            }
            if own_id == ROOT {
                self.nodes[root as usize] = node;
            } else {
                node.stats.node += offset;
                self.nodes.push(node);
            }
        }
        offset
    }

    pub fn node(&self, node: NodeId) -> &GrowingNode {
        &self.nodes[node as usize]
    }

    pub fn sampled_rows(&self, node: NodeId) -> u64 {
        self.node(node).stats.sampled_rows(self.grower.objective)
    }

    /// How many levels of splits may still begin at a node.
    pub fn levels_below(&self, node: NodeId) -> usize {
        // No tree has more levels than a node's number has values.
        (self.grower.params.max_depth - self.node(node).depth).min(NodeId::MAX as usize)
    }

    /// How many features are drawn for a node.
    pub fn max_features(&self) -> usize {
        let features = self.grower.prepared.binning.features.len();
        self.grower.params.max_features.map_or(features, |most| most.of(features))
    }

    /// Whether it has as many leaves as it may.
    pub fn is_full(&self) -> bool {
        self.grower.params.max_leaf_nodes.is_some_and(|leaves| self.nodes.len() / 2 + 1 >= leaves)
    }

    /// A split's decrease in impurity for weights that sum to 1, in the units of the scores.
    fn gain(&self, split: &SplitInfo) -> f64 {
        let unit = self.grower.objective.step_unit;
        (split.impurity_decrease / self.root_weight * unit * unit).min(MAX_GAIN)
    }

    /// What a node's search needs, with a histogram of one cell. It is `None` if the node is too
    /// deep, too small or too pure to be split.
    pub fn context_if_splittable(&self, id: NodeId) -> Option<NodeContext<'a>> {
        let TreeGrower { params, constraints, prepared, ref plan, objective, .. } = *self.grower;
        let (node, rows) = (self.node(id), self.sampled_rows(id));
        if node.depth >= params.max_depth || rows < self.min_rows_to_split || self.is_full() {
            return None;
        }
        let weight = objective.weight(&node.stats.sums);
        let cost = CostFunction::new(objective, &node.stats.sums);
        let is_splittable = weight >= 2.0 * self.constraints.min_weight && !cost.is_pure();
        let is_stump = params.max_depth == 1 || params.max_leaf_nodes == Some(2);
        let is_class_stump = is_stump && objective.channels.contributions_per_row() == 1;
        let own = node.constraints.as_deref();
        is_splittable.then(|| NodeContext {
            evaluator: SplitEvaluator {
                objective,
                cost: match constraints.is_monotonic() {
                    true => {
                        cost.clipped_to(own.map(|own| own.limits).unwrap_or_default(), objective)
                    }
                    false => cost,
                },
                constraints: self.constraints,
                is_class_stump,
                max_categories: params.max_categories,
            },
            constraints,
            allowed_features: own.and_then(|own| own.allowed_features.clone()),
            binning: &prepared.binning,
            plan,
            histogram: HistogramSpec { node: id, resolution: 0, coarse_resolution: 0 },
            rows,
            weight,
            key: node.key,
        })
    }

    /// Queues a node that was searched, and says whether it did: if its split is worth making.
    pub fn enqueue(&mut self, id: NodeId, split: Option<SplitInfo>) -> bool {
        let params = self.grower.params;
        // The epsilon is scikit-learn's, which lets a gain equal the minimum despite rounding.
        let is_worth_making =
            |split: &SplitInfo| self.gain(split) + f64::EPSILON >= params.min_impurity_decrease;
        let Some(split) = split.filter(is_worth_making) else { return false };
        let priority = match params.max_leaf_nodes {
            // The bits of floats that are not negative sort as the floats do.
            Some(_) => split.impurity_decrease.to_bits(),
            None => id.into(),
        };
        self.queue.push(QueuedNode { priority, node: Reverse(id) });
        self.nodes[id as usize].split = Some(split);
        true
    }

    /// Takes the node to split next from the queue.
    pub fn next_to_split(&mut self) -> Option<NodeId> {
        self.queue.pop().filter(|_| !self.is_full()).map(|queued| queued.node.0)
    }

    /// Adds the children of a queued node. Returns the first, and the condition that sends rows to
    /// it. The children lack their counts and keys until [`Self::count_children`].
    pub fn add_children(&mut self, id: NodeId) -> (NodeId, &SplitCondition) {
        let left = self.nodes.len() as NodeId;
        let parent = &mut self.nodes[id as usize];
        let mut split = parent.split.take().expect("a queued node has a split");
        if !self.grower.has_all_rows {
            self.grower.place_unseen_values_early(&mut split, &parent.stats);
        }
        let left_sums = std::mem::take(&mut split.left_sums);
        let (right_sums, depth) = (parent.stats.sums_without(&left_sums), parent.depth + 1);
        parent.children = Some(Children { left, right: left + 1 });
        let [of_left, of_right] = self.grower.constraints.of_children(
            parent.constraints.as_deref(),
            &split.condition,
            self.grower.objective,
            [&left_sums, &right_sums],
        );
        for (node, sums, constraints) in
            [(left, left_sums, of_left), (left + 1, right_sums, of_right)]
        {
            let stats = NodeStats { node, sums, counts: NodeCounts::default() };
            self.nodes.push(GrowingNode { constraints, ..GrowingNode::new(stats, depth, 0) });
        }
        (left, &self.nodes[id as usize].split.insert(split).condition)
    }

    /// Gives a child that is not counted yet about the rows that it has. It is not taken as too
    /// small to split meanwhile.
    pub fn guess_rows(&mut self, parent: NodeId, child: NodeId) {
        let rows = self.node(parent).stats.guess_rows(&self.node(child).stats.sums);
        let rows_by_class = vec![rows.max(self.min_rows_to_split)];
        self.nodes[child as usize].stats.counts = NodeCounts { rows_by_class, cover: 0 };
    }

    /// Completes the children of a node, given the counts of the first.
    pub fn count_children(&mut self, node: NodeId, first: NodeCounts) {
        let parent = &mut self.nodes[node as usize];
        let (Some(split), Some(children)) = (&mut parent.split, &mut parent.children) else {
            return;
        };
        let (first_id, second) = (children.left, parent.stats.counts.without(&first));
        let sides = split.unseen.take().map_or(Sides::Kept, |unseen| {
            unseen.send_to_heavier(&mut split.condition, first.cover as f64, second.cover as f64)
        });
        if sides == Sides::Swapped {
            std::mem::swap(&mut children.left, &mut children.right);
        }
        // The key is inverted, because `mix(key, 0)` and `mix(key, 1)` draw features 0 and 1.
        let (key, right) = (!parent.key, children.right);
        for (id, counts) in [(first_id, first), (first_id + 1, second)] {
            let child = &mut self.nodes[id as usize];
            (child.stats.counts, child.key) = (counts, mix(key, u64::from(id == right)));
        }
    }

    /// Whether the children of these nodes are the tree's last, and their counts cannot change their order.
    pub fn is_settled_after(&self, parents: &[NodeId]) -> bool {
        let keeps_sides = |&node: &NodeId| {
            let unseen = self.node(node).split.as_ref().and_then(|split| split.unseen.as_ref());
            !matches!(unseen, Some(UnseenValues::Categories { .. }))
        };
        let is_last_level = parents.iter().all(|&node| self.levels_below(node) == 1);
        (self.is_full() || (self.queue.is_empty() && is_last_level))
            && parents.iter().all(keeps_sides)
    }

    /// Lists the nodes depth first. A node whose split was found but never made is a leaf.
    pub fn into_structure(mut self) -> TreeStructure {
        let mut splits: Vec<Option<Split>> = Vec::with_capacity(self.nodes.len());
        let (mut leaves, mut uncounted) = (Vec::new(), Vec::new());
        // A right child comes with its parent's position, so that the parent can point to it.
        let mut stack: Vec<(NodeId, Option<usize>)> = vec![(ROOT, None)];
        while let Some((id, parent_position)) = stack.pop() {
            let position = splits.len();
            if let Some(parent) = parent_position.and_then(|at| splits[at].as_mut()) {
                parent.right = position as u32;
            }
            let node = &mut self.nodes[id as usize];
            if let (Some(children), Some(split)) = (node.children, node.split.take()) {
                let gain = self.gain(&split);
                let SplitInfo { condition, needs_f64, unseen, .. } = split;
                if self.node(children.left).stats.counts.rows_by_class.is_empty() {
                    let (left_leaf, counts) = (leaves.len(), self.node(id).stats.counts.clone());
                    uncounted.push(UncountedSplit { position, left_leaf, counts, unseen });
                }
                splits.push(Some(Split { condition, right: 0, gain, needs_f64 }));
                stack.extend([(children.right, Some(position)), (children.left, None)]);
            } else {
                splits.push(None);
                leaves.push(std::mem::take(&mut node.stats));
            }
        }
        TreeStructure { splits, leaves, uncounted }
    }
}

impl TreeGrower<'_> {
    /// If a row outside the sample may hold a value that the node never saw, chooses its side now,
    /// by the weights of the sampled rows.
    fn place_unseen_values_early(&self, split: &mut SplitInfo, node: &NodeStats) {
        let SplitInfo { condition, unseen, left_sums, .. } = split;
        let bins = &self.prepared.binning.features[condition.feature as usize];
        let Some(unseen) = unseen.take_if(|unseen| unseen.occur_in_table(condition, bins)) else {
            return;
        };
        let right_sums = node.sums_without(left_sums);
        let (left, right) = (self.objective.weight(left_sums), self.objective.weight(&right_sums));
        if unseen.send_to_heavier(condition, left, right) == Sides::Swapped {
            *left_sums = right_sums;
        }
    }
}
