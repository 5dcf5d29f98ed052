//! Grows a tree: its large nodes from the back end's histograms, and then its small ones as subtrees,
//! from [rounded sums](super::rounded) or by [sorted scans](super::scan) as the plan prefers.
//!
//! The loop takes a batch of nodes from the queue of the [`GrowingTree`], has the back end partition
//! their rows, and searches their children. With `max_leaf_nodes` a batch is one node.
//!
//! On a cluster, the children's histograms are asked for in the same round trip as the partition.
//! Unless rows are counted in a channel, they are then planned from a guess of the children's sizes.
//! There and on a device, the tree's last partition is [postponed](super::uncounted).
//!
//! # Invariants
//!
//! - A node's number is also the back end's name for it.
//! - A histogram is kept only while it may serve for subtraction, and is then released.

use stumpwise_model::{Result, Threads};

use super::growing_tree::{Children, GrowingTree, TreeStructure};
use super::rounded::{self, RoundedMemory};
use super::scan::{self, ScanMemory};
use super::search::NodeContext;
use super::splitter::{BatchHistograms, NodeBatch, find_best_splits};
use super::{Constraints, NodeStats, Objective, TreeParams};
use crate::backend::{
    BuildHistograms, Client, HistogramJob, HistogramSpec, LeftChildCounts, Location, NodeId,
    NodePartition, PartitionNodes, ROOT,
};
use crate::plan::{NodeSize, Plan, RoundedPlan, ScanPlan};
use crate::prepare::PreparedData;

/// Once the histograms that are kept for subtraction have this many sums, 256 MiB, no more are
/// kept. The children of other nodes are then both summed from their rows.
const MAX_KEPT_SUMS: usize = 1 << 25;

/// Small nodes that get histograms after all are searched this many at a time, which bounds the memory.
const SMALL_NODES_PER_BATCH: usize = 16;

/// Memory that a fit reuses from tree to tree.
#[derive(Default)]
pub struct SubtreeMemory {
    pub(super) rounded: RoundedMemory,
    pub(super) scans: ScanMemory,
}

/// Grows the tree of one round.
pub struct TreeGrower<'a> {
    pub params: &'a TreeParams,
    pub constraints: &'a Constraints,
    pub prepared: &'a PreparedData,
    pub plan: Plan,
    pub rounded_plan: Option<RoundedPlan>,
    pub scan_plan: ScanPlan,
    pub objective: &'a Objective,
    /// Whether the tree is fitted to every training row, and not to a sample.
    pub has_all_rows: bool,
    pub threads: Threads,
    /// It must serve one fit only.
    pub memory: &'a SubtreeMemory,
}

impl TreeGrower<'_> {
    /// Grows a tree whose features are drawn from this random key. The back end's rows are left
    /// partitioned into its leaves.
    pub fn grow(&self, client: &mut Client, root: NodeStats, key: u64) -> Result<TreeStructure> {
        let tree = GrowingTree::new(self, root, key);
        let mut growth = HistogramGrowth {
            tree,
            kept: Vec::new(),
            kept_sums: 0,
            to_release: Vec::new(),
            small_nodes: client.local_rows().map(|_| Vec::new()),
        };
        let all_rows = growth.tree.node(ROOT).stats.counts.rows();
        if let Some(root) = growth.context_if_large(ROOT, all_rows) {
            match client.take_early_root() {
                Some(cells) => growth.search(client, BatchHistograms::Built(cells.0), &[root])?,
                None => growth.search_from_rows(client, &[root])?,
            }
        }
        growth.split_queued_nodes(client)?;

        let small_nodes = growth.small_nodes.take().unwrap_or_default();
        let sizes = small_nodes.iter().map(|&node| growth.size_of(node));
        let rounded_plan = self.rounded_plan.filter(|_| !small_nodes.is_empty());
        if let (Some(plan), Some(rows)) = (rounded_plan, client.local_rows()) {
            rounded::grow_subtrees(&mut growth.tree, &small_nodes, plan, rows)?;
        } else if let Some(rows) =
            client.local_rows().filter(|_| self.scan_plan.are_worth_listing(sizes))
        {
            scan::grow_subtrees(&mut growth.tree, &small_nodes, rows)?;
        } else {
            for nodes in small_nodes.chunks(SMALL_NODES_PER_BATCH) {
                let context =
                    |&node: &NodeId| growth.context_if_large(node, growth.tree.sampled_rows(node));
                let contexts: Vec<_> = nodes.iter().filter_map(context).collect();
                growth.search_from_rows(client, &contexts)?;
                growth.split_queued_nodes(client)?;
            }
        }
        Ok(growth.tree.into_structure())
    }

    fn is_quicker_as_subtree(&self, node: NodeSize) -> bool {
        match self.rounded_plan {
            Some(plan) => plan.takes(node, self.memory.rounded.mean_listed_rows()),
            None => self.scan_plan.is_quicker_to_scan(node),
        }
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
}

/// The part of a tree's growth that goes by histograms.
struct HistogramGrowth<'a> {
    tree: GrowingTree<'a>,
    /// By node, the histogram that the back end keeps for subtraction.
    kept: Vec<Option<HistogramSpec>>,
    /// The number of sums in those of the queued nodes.
    kept_sums: usize,
    /// Nodes whose histograms the next step releases.
    to_release: Vec<NodeId>,
    /// The nodes that are left for subtrees, or `None` if none may be.
    small_nodes: Option<Vec<NodeId>>,
}

impl<'a> HistogramGrowth<'a> {
    fn split_queued_nodes(&mut self, client: &mut Client) -> Result<()> {
        loop {
            let parents = self.next_batch();
            if parents.is_empty() {
                return Ok(());
            }
            let add_children = |&node: &NodeId| {
                let (left, condition) = self.tree.add_children(node);
                NodePartition { node, left, condition: condition.clone() }
            };
            let partition =
                PartitionNodes { partitions: parents.iter().map(add_children).collect() };
            if self.postpones_partition(client, &parents) {
                client.postpone_partition(partition);
            } else if !self.tree.is_full() && self.tree.grower.builds_histograms_early(client) {
                self.partition_and_search(client, &parents, partition)?;
            } else {
                self.count_children(&parents, client.send(partition)?);
                self.search_children(client, &parents)?;
            }
        }
    }

    /// Whether the partition of these nodes travels with the first step after the tree.
    fn postpones_partition(&self, client: &Client, parents: &[NodeId]) -> bool {
        client.location() != Location::Host
            && self.small_nodes.is_none()
            && self.tree.is_settled_after(parents)
    }

    /// The number of sums in a histogram.
    fn sums_in(&self, histogram: HistogramSpec) -> usize {
        let TreeGrower { prepared, objective, .. } = *self.tree.grower;
        prepared.binning.layout(histogram.resolution).cells() * objective.channels.width()
    }

    fn kept_histogram(&self, node: NodeId) -> Option<HistogramSpec> {
        self.kept.get(node as usize).copied().flatten()
    }

    fn size_of(&self, node: NodeId) -> NodeSize {
        NodeSize {
            rows: self.tree.node(node).stats.counts.rows(),
            sampled_rows: self.tree.sampled_rows(node),
            levels: self.tree.levels_below(node),
            // One subtree has one thread, which outweighs what the root saves on its lists.
            is_root: node == ROOT && self.tree.grower.threads == Threads::ONE,
        }
    }

    /// What a node's search needs, with a histogram to suit this many rows. It is `None` if the node
    /// cannot be split, or is left for a subtree.
    fn context_if_large(&mut self, node: NodeId, histogram_rows: u64) -> Option<NodeContext<'a>> {
        let TreeGrower { params, ref plan, objective, .. } = *self.tree.grower;
        let (context, size) = (self.tree.context_if_splittable(node)?, self.size_of(node));
        // Subtrees cannot share a limit on their leaves.
        if let Some(small_nodes) = &mut self.small_nodes
            && (node == ROOT || params.max_leaf_nodes.is_none())
            && self.tree.grower.is_quicker_as_subtree(size)
        {
            small_nodes.push(node);
            return None;
        }
        let histogram = plan.histogram(node, histogram_rows, objective.channels);
        Some(NodeContext { histogram, ..context })
    }

    /// Takes the nodes to split next from the queue.
    fn next_batch(&mut self) -> Vec<NodeId> {
        let TreeGrower { params, ref plan, objective, threads, .. } = *self.tree.grower;
        let (mut batch, mut batch_sums) = (Vec::new(), 0);
        while let Some(id) = self.tree.next_to_split() {
            batch.push(id);
            let rows = self.tree.node(id).stats.counts.rows();
            batch_sums += self.sums_in(plan.histogram(id, rows, objective.channels));
            self.kept_sums -= self.kept_histogram(id).map_or(0, |kept| self.sums_in(kept));
            if params.max_leaf_nodes.is_some() || batch_sums > plan.sums_per_batch(threads) {
                break;
            }
        }
        batch
    }

    fn count_children(&mut self, parents: &[NodeId], first_counts: LeftChildCounts) {
        for (&parent, first) in parents.iter().zip(first_counts.0) {
            self.tree.count_children(parent, first);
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
            self.tree.guess_rows(own.node, own.left);
            self.tree.guess_rows(own.node, own.left + 1);
        }
        let (jobs, planned) = self.plan_histograms(parents);
        let (first_counts, histograms) = client.send_batch((partition, self.build_step(jobs)))?;
        self.count_children(parents, first_counts);
        let (mut children, mut cells) = (Vec::new(), Vec::new());
        for (NodeContext { histogram, .. }, own) in planned.into_iter().zip(histograms.0) {
            if let Some(child) = self.tree.context_if_splittable(histogram.node) {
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

    /// Searches nodes whose parents' histograms are not at hand.
    fn search_from_rows(&mut self, client: &mut Client, nodes: &[NodeContext]) -> Result<()> {
        let jobs = nodes.iter().map(|node| HistogramJob::Direct(node.histogram)).collect();
        let histograms = BatchHistograms::ToBuild(self.build_step(jobs).into());
        self.search(client, histograms, nodes)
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
            let Some(Children { left, right }) = self.tree.node(parent).children else { continue };
            let left_is_smaller = self.tree.sampled_rows(left) <= self.tree.sampled_rows(right);
            let (smaller_id, larger_id) =
                if left_is_smaller { (left, right) } else { (right, left) };
            let larger = self.context_if_large(larger_id, self.tree.sampled_rows(larger_id));
            let mut smaller = self.context_if_large(smaller_id, self.tree.sampled_rows(smaller_id));
            let kept = self.kept_histogram(parent);
            if let (Some(kept), Some(larger)) = (kept, &larger)
                && larger.histogram.resolution <= kept.resolution
            {
                let larger = larger.histogram;
                if let Some(smaller) = &mut smaller
                    && self.tree.grower.plan.subtracts_cells(smaller.rows, larger.resolution)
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

    /// Finds these nodes' splits, and queues those that are worth making. Their histograms are kept
    /// if their children can use them.
    fn search(
        &mut self,
        client: &mut Client,
        histograms: BatchHistograms,
        nodes: &[NodeContext],
    ) -> Result<()> {
        let batch = NodeBatch { nodes, max_features: self.tree.max_features() };
        let splits = find_best_splits(client, &batch, histograms, self.tree.grower.threads)?;
        for (&NodeContext { histogram, .. }, split) in nodes.iter().zip(splits) {
            let id = histogram.node;
            if self.tree.enqueue(id, split)
                && self.kept_sums < MAX_KEPT_SUMS
                && self.tree.levels_below(id) > 1
            {
                self.kept_sums += self.sums_in(histogram);
                self.kept.resize(self.kept.len().max(id as usize + 1), None);
                self.kept[id as usize] = Some(histogram);
            } else {
                self.to_release.push(id);
            }
        }
        Ok(())
    }
}
