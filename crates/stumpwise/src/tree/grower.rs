//! Grows a tree: decides which nodes are split, in what order, and which histograms are built.
//!
//! A node is first *searched* for its best split. If that is worth making, the node waits in a
//! queue. The loop takes a batch from the queue, has the back end partition those nodes' rows, and
//! searches their children. With `max_leaf_nodes` a batch is the one node of the highest gain, as
//! in LightGBM. Otherwise the order changes nothing, and the newest nodes go first because their
//! rows are still in the cache.
//!
//! On a cluster, the children's histograms are asked for in the same round trip as the partition.
//! Unless rows are counted in a channel, they are then planned from a guess of the children's sizes.
//!
//! # Invariants
//!
//! - A node's number is its position in [`GrowingTree::nodes`], and the back end's name for it.
//!   Siblings have neighbouring numbers.
//! - A node's random key follows from its path, not from the order of growth.
//! - A histogram is kept only while it may serve for subtraction, and is then released.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use stumpwise_model::{Result, Split, Threads};

use super::cost::CostFunction;
use super::evaluator::{LeafConstraints, SplitEvaluator};
use super::search::{NodeContext, SharedCost};
use super::splitter::{BatchHistograms, NodeBatch, SplitInfo, find_best_splits};
use super::unseen::Sides;
use super::{NodeStats, Objective};
use crate::backend::{
    Binning, BuildHistograms, Client, HistogramJob, HistogramSpec, NodeCounts, NodeId,
    NodePartition, PartitionNodes, ROOT,
};
use crate::params::{MaxFeatures, RowCount};
use crate::plan::Plan;
use crate::random::mix;

/// Once the histograms that are kept for subtraction have this many sums, 256 MiB, no more are
/// kept. The children of other nodes are then both summed from their rows.
const MAX_KEPT_SUMS: usize = 1 << 25;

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
}

/// A grown tree, before its leaves have values.
pub struct TreeStructure {
    /// The nodes, depth first, with `None` for each leaf.
    pub splits: Vec<Option<Split>>,
    /// From left to right.
    pub leaves: Vec<NodeStats>,
}

/// Grows the tree of one round.
pub struct TreeGrower<'a> {
    pub params: &'a TreeParams,
    pub binning: &'a Binning,
    pub plan: Plan,
    pub objective: &'a Objective,
    /// Whether the tree is fitted to every training row, and not to a sample.
    pub has_all_rows: bool,
    pub threads: Threads,
}

impl TreeGrower<'_> {
    /// Grows a tree whose features are drawn from this random key. The back end's rows are left
    /// partitioned into its leaves.
    pub fn grow(&self, client: &mut Client, root: NodeStats, key: u64) -> Result<TreeStructure> {
        let mut tree = GrowingTree::new(self, root, key);
        let all_rows = tree.node(ROOT).stats.counts.rows();
        if let Some(root) = tree.context_if_splittable(ROOT, all_rows) {
            let histograms = match client.take_early_root() {
                Some(cells) => BatchHistograms::Built(cells.0),
                None => BatchHistograms::ToBuild(
                    tree.build_step(vec![HistogramJob::Direct(root.histogram)]).into(),
                ),
            };
            tree.search(client, histograms, &[root])?;
        }
        let max_nodes =
            self.params.max_leaf_nodes.map_or(usize::MAX, |leaves| leaves.saturating_mul(2) - 1);
        while !tree.queue.is_empty() && tree.nodes.len() < max_nodes {
            let parents = tree.next_batch();
            let partition = tree.add_children(&parents);
            let may_grow = tree.nodes.len() < max_nodes;
            if may_grow && self.builds_histograms_early(client) {
                tree.partition_and_search(client, &parents, partition)?;
                continue;
            }
            tree.count_children(&parents, client.send(partition)?.0);
            if may_grow {
                tree.search_children(client, &parents)?;
            }
        }
        Ok(tree.into_structure())
    }

    /// The root's histogram in a fit of this many training rows. It ignores the sample, so that it
    /// stays the same from round to round and the back end can carry it over.
    pub fn root_histogram(&self, rows: u64) -> HistogramSpec {
        self.plan.histogram(ROOT, rows, self.objective.channels)
    }

    /// Whether histograms travel with the step before them. Those of feature blocks cannot, since
    /// each block builds its own on its own thread.
    pub fn builds_histograms_early(&self, client: &mut Client) -> bool {
        self.plan.builds_histograms_early() && client.feature_block_count() <= 1
    }

    /// If a row outside the sample may hold a value that the node never saw, chooses its side now,
    /// by the weights of the sampled rows.
    fn place_unseen_values_early(&self, split: &mut SplitInfo, node: &NodeStats) {
        let SplitInfo { condition, unseen, left_sums, .. } = split;
        let bins = &self.binning.features[condition.feature as usize];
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

/// A node of the growing tree.
struct GrowingNode {
    stats: NodeStats,
    depth: usize,
    /// The random key from which its features are drawn.
    key: u64,
    /// Its histogram, if the back end keeps that for subtraction.
    histogram: Option<HistogramSpec>,
    /// Its best split, if that is worth making.
    split: Option<SplitInfo>,
    /// Its children, once the split is made.
    children: Option<Children>,
}

#[derive(Clone, Copy)]
struct Children {
    left: NodeId,
    right: NodeId,
}

impl GrowingNode {
    fn new(stats: NodeStats, depth: usize, key: u64) -> Self {
        Self { stats, depth, key, histogram: None, split: None, children: None }
    }
}

/// A node whose split waits to be made. The greatest goes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct QueuedNode {
    priority: u64,
    /// Of equal gains, that of the older node is taken.
    node: Reverse<NodeId>,
}

struct GrowingTree<'a> {
    grower: &'a TreeGrower<'a>,
    constraints: LeafConstraints,
    /// The fewest sampled rows with which a node is searched.
    min_rows_to_split: u64,
    root_weight: f64,
    nodes: Vec<GrowingNode>,
    queue: BinaryHeap<QueuedNode>,
    /// Nodes whose histograms the next step releases.
    to_release: Vec<NodeId>,
    /// The number of sums in the histograms of the queued nodes.
    kept_sums: usize,
}

impl<'a> GrowingTree<'a> {
    fn new(grower: &'a TreeGrower<'a>, root: NodeStats, key: u64) -> Self {
        let (params, all_rows) = (grower.params, root.counts.rows());
        let root_weight = grower.objective.weight(&root.sums);
        let constraints = LeafConstraints {
            min_rows: params.min_samples_leaf.of(all_rows),
            min_weight: params.min_weight_fraction_leaf * root_weight,
        };
        let rows_of_two_leaves = constraints.min_rows.saturating_mul(2);
        Self {
            grower,
            constraints,
            min_rows_to_split: params.min_samples_split.of(all_rows).max(rows_of_two_leaves),
            root_weight,
            nodes: vec![GrowingNode::new(root, 0, key)],
            queue: BinaryHeap::new(),
            to_release: Vec::new(),
            kept_sums: 0,
        }
    }

    fn node(&self, node: NodeId) -> &GrowingNode {
        &self.nodes[node as usize]
    }

    fn sampled_rows(&self, node: NodeId) -> u64 {
        self.node(node).stats.sampled_rows(self.grower.objective)
    }

    /// The number of sums in a histogram.
    fn sums_in(&self, histogram: HistogramSpec) -> usize {
        let cells = self.grower.binning.layout(histogram.resolution).cells();
        cells * self.grower.objective.channels.width()
    }

    /// A split's decrease in impurity for weights that sum to 1, in the units of the scores.
    fn gain(&self, split: &SplitInfo) -> f64 {
        let unit = self.grower.objective.step_unit;
        (split.impurity_decrease / self.root_weight * unit * unit).min(MAX_GAIN)
    }

    /// What a node's search needs, with a histogram to suit this many rows. It is `None` if the
    /// node is too deep, too small or too pure to be split.
    fn context_if_splittable(&self, id: NodeId, histogram_rows: u64) -> Option<NodeContext<'a>> {
        let TreeGrower { params, binning, ref plan, objective, .. } = *self.grower;
        let (node, rows) = (self.node(id), self.sampled_rows(id));
        if node.depth >= params.max_depth || rows < self.min_rows_to_split {
            return None;
        }
        let weight = objective.weight(&node.stats.sums);
        let cost = CostFunction::new(objective, &node.stats.sums);
        let is_splittable = weight >= 2.0 * self.constraints.min_weight && !cost.is_pure();
        let is_stump = params.max_depth == 1 || params.max_leaf_nodes == Some(2);
        let is_class_stump = is_stump && objective.channels.contributions_per_row() == 1;
        is_splittable.then(|| NodeContext {
            evaluator: SplitEvaluator {
                objective,
                cost,
                constraints: self.constraints,
                is_class_stump,
            },
            binning,
            plan,
            histogram: plan.histogram(id, histogram_rows, objective.channels),
            rows,
            weight,
            key: node.key,
            lowest_cost: SharedCost::default(),
        })
    }

    /// Takes the nodes to split next from the queue.
    fn next_batch(&mut self) -> Vec<NodeId> {
        let TreeGrower { params, ref plan, objective, threads, .. } = *self.grower;
        let (mut batch, mut batch_sums) = (Vec::new(), 0);
        while let Some(QueuedNode { node: Reverse(id), .. }) = self.queue.pop() {
            batch.push(id);
            let node = self.node(id);
            let histogram = plan.histogram(id, node.stats.counts.rows(), objective.channels);
            batch_sums += self.sums_in(histogram);
            self.kept_sums -= node.histogram.map_or(0, |kept| self.sums_in(kept));
            if params.max_leaf_nodes.is_some() || batch_sums > plan.sums_per_batch(threads) {
                break;
            }
        }
        batch
    }

    /// Adds the children of these queued nodes, and gives the step that sends the rows to them.
    /// The children lack their counts and keys until [`Self::count_children`].
    fn add_children(&mut self, parents: &[NodeId]) -> PartitionNodes {
        let mut partitions = Vec::with_capacity(parents.len());
        for &node in parents {
            let left = self.nodes.len() as NodeId;
            let parent = &mut self.nodes[node as usize];
            let Some(split) = &mut parent.split else { continue };
            if !self.grower.has_all_rows {
                self.grower.place_unseen_values_early(split, &parent.stats);
            }
            partitions.push(NodePartition { node, left, condition: split.condition.clone() });
            let left_sums = std::mem::take(&mut split.left_sums);
            let (right_sums, depth) = (parent.stats.sums_without(&left_sums), parent.depth + 1);
            parent.children = Some(Children { left, right: left + 1 });
            for (node, sums) in [(left, left_sums), (left + 1, right_sums)] {
                let stats = NodeStats { node, sums, counts: NodeCounts::default() };
                self.nodes.push(GrowingNode::new(stats, depth, 0));
            }
        }
        PartitionNodes { partitions }
    }

    /// Completes the children of these nodes, given the counts of each first child.
    fn count_children(&mut self, parents: &[NodeId], first_counts: Vec<NodeCounts>) {
        for (&node, first) in parents.iter().zip(first_counts) {
            let parent = &mut self.nodes[node as usize];
            let (Some(split), Some(children)) = (&mut parent.split, &mut parent.children) else {
                continue;
            };
            let (first_id, second) = (children.left, parent.stats.counts.without(&first));
            let sides = split.unseen.take().map_or(Sides::Kept, |unseen| {
                unseen.send_to_heavier(
                    &mut split.condition,
                    first.cover as f64,
                    second.cover as f64,
                )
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
    }

    /// Partitions these nodes, and builds their children's histograms in the same round trip.
    fn partition_and_search(
        &mut self,
        client: &mut Client,
        parents: &[NodeId],
        partition: PartitionNodes,
    ) -> Result<()> {
        for own in &partition.partitions {
            for child in [own.left, own.left + 1] {
                // No child may be taken as too small to split before its rows are counted.
                let rows = self.node(own.node).stats.guess_rows(&self.node(child).stats.sums);
                let rows_by_class = vec![rows.max(self.min_rows_to_split)];
                self.nodes[child as usize].stats.counts = NodeCounts { rows_by_class, cover: 0 };
            }
        }
        let (jobs, planned) = self.plan_histograms(parents);
        let (first_counts, histograms) = client.send_batch((partition, self.build_step(jobs)))?;
        self.count_children(parents, first_counts.0);
        let (mut children, mut cells) = (Vec::new(), Vec::new());
        for (NodeContext { histogram, .. }, own) in planned.into_iter().zip(histograms.0) {
            if let Some(child) = self.context_if_splittable(histogram.node, 0) {
                children.push(NodeContext { histogram, ..child });
                cells.push(own);
            } else {
                self.to_release.push(histogram.node);
            }
        }
        self.search(client, BatchHistograms::Built(cells), &children)
    }

    /// Searches those children of these nodes that can be split.
    fn search_children(&mut self, client: &mut Client, parents: &[NodeId]) -> Result<()> {
        let (jobs, children) = self.plan_histograms(parents);
        if jobs.is_empty() {
            return Ok(());
        }
        let histograms = BatchHistograms::ToBuild(self.build_step(jobs).into());
        self.search(client, histograms, &children)
    }

    /// The step for these jobs, which also releases the histograms that are no longer needed.
    fn build_step(&mut self, jobs: Vec<HistogramJob>) -> BuildHistograms {
        BuildHistograms { jobs, release: std::mem::take(&mut self.to_release) }
    }

    /// The jobs for those children of these nodes that can be split, and the children in the order
    /// of their histograms.
    fn plan_histograms(&mut self, parents: &[NodeId]) -> (Vec<HistogramJob>, Vec<NodeContext<'a>>) {
        let (mut jobs, mut children) = (Vec::new(), Vec::new());
        for &parent in parents {
            let Some(Children { left, right }) = self.node(parent).children else { continue };
            let left_is_smaller = self.sampled_rows(left) <= self.sampled_rows(right);
            let (smaller_id, larger_id) =
                if left_is_smaller { (left, right) } else { (right, left) };
            let larger = self.context_if_splittable(larger_id, self.sampled_rows(larger_id));
            let mut smaller = self.context_if_splittable(smaller_id, self.sampled_rows(smaller_id));
            let kept = self.node(parent).histogram;
            if let (Some(kept), Some(larger)) = (kept, &larger)
                && larger.histogram.resolution <= kept.resolution
            {
                let larger = larger.histogram;
                if let Some(smaller) = &mut smaller
                    && self.grower.plan.subtracts_cells(smaller.rows, larger.resolution)
                {
                    smaller.histogram.resolution = larger.resolution;
                }
                let keep = smaller.as_ref().map(|smaller| smaller.histogram);
                jobs.push(HistogramJob::Subtract { parent, larger, smaller: smaller_id, keep });
            } else {
                let splittable = larger.iter().chain(&smaller);
                jobs.extend(splittable.map(|child| HistogramJob::Direct(child.histogram)));
                self.to_release.extend(kept.map(|_| parent));
            }
            children.extend(larger.into_iter().chain(smaller));
        }
        (jobs, children)
    }

    /// Finds these nodes' splits, and queues those that are worth making.
    fn search(
        &mut self,
        client: &mut Client,
        histograms: BatchHistograms,
        nodes: &[NodeContext],
    ) -> Result<()> {
        let TreeGrower { params, binning, threads, .. } = *self.grower;
        let features = binning.features.len();
        let batch = NodeBatch {
            nodes,
            max_features: params.max_features.map_or(features, |most| most.of(features)),
        };
        for (node, split) in
            nodes.iter().zip(find_best_splits(client, &batch, histograms, threads)?)
        {
            // The epsilon is scikit-learn's, which lets a gain equal the minimum despite rounding.
            match split
                .filter(|split| self.gain(split) + f64::EPSILON >= params.min_impurity_decrease)
            {
                Some(split) => self.enqueue(node.histogram, split),
                None => self.to_release.push(node.histogram.node),
            }
        }
        Ok(())
    }

    /// Queues the node of this histogram, and keeps the histogram if its children can use it.
    fn enqueue(&mut self, histogram: HistogramSpec, split: SplitInfo) {
        let (params, id) = (self.grower.params, histogram.node);
        let priority = match params.max_leaf_nodes {
            // The bits of floats that are not negative sort as the floats do.
            Some(_) => split.impurity_decrease.to_bits(),
            None => id.into(),
        };
        self.queue.push(QueuedNode { priority, node: Reverse(id) });
        self.nodes[id as usize].split = Some(split);
        if self.kept_sums < MAX_KEPT_SUMS && self.node(id).depth + 1 < params.max_depth {
            self.kept_sums += self.sums_in(histogram);
            self.nodes[id as usize].histogram = Some(histogram);
        } else {
            self.to_release.push(id);
        }
    }

    /// Lists the nodes depth first. A node whose split was found but never made is a leaf.
    fn into_structure(mut self) -> TreeStructure {
        let mut splits: Vec<Option<Split>> = Vec::with_capacity(self.nodes.len());
        let mut leaves = Vec::new();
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
                let SplitInfo { condition, needs_f64, .. } = split;
                splits.push(Some(Split { condition, right: 0, gain, needs_f64 }));
                stack.extend([(children.right, Some(position)), (children.left, None)]);
            } else {
                splits.push(None);
                leaves.push(std::mem::take(&mut node.stats));
            }
        }
        TreeStructure { splits, leaves }
    }
}
