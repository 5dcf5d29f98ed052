//! Splits a tree's nodes in turn, and hands large children to other threads.
//!
//! A subtree is a [`GrowingTree`] of its own, so its nodes are split by the same rules. Where both
//! children of a node have enough work below them, each becomes a subtree that any thread may take.
//! The back end hears of nothing but the leaves.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::ThreadId;

use stumpwise_model::support::check_interrupt;
use stumpwise_model::{Result, Threads};

use super::histogram::{HistogramPool, RoundedHistogram};
use super::rounding::TermRounding;
use super::rows::{NodeRows, TreeRows};
use super::search::{SearchedNode, Searcher};
use crate::backend::{LeafRows, LocalRows, NodeId, ROOT, RowCopy};
use crate::bitmask::extend_where;
use crate::plan::RoundedPlan;
use crate::prepare::byte_bins::BorderLayout;
use crate::prepare::ranks::RankedTable;
use crate::tree::growing_tree::GrowingTree;
use crate::tree::search::NodeContext;

/// Interrupts are checked for once nodes with this many values have been split.
const VALUES_BETWEEN_CHECKS: usize = 1 << 14;

/// Once a subtree keeps this many bytes of histograms for subtraction, it keeps no more.
const MAX_KEPT_BYTES: usize = 1 << 27;

/// About this many trees count in the mean of the rows that large nodes list.
const RECENT_TREES: u64 = 4;

/// Subtrees lie at most this deep inside each other, which bounds the stack.
const MAX_NESTING: usize = 12;

/// Memory that a fit reuses from tree to tree.
#[derive(Default)]
pub struct RoundedMemory {
    copy: Mutex<RowCopy>,
    /// The rows of each subtree's root in turn, and those of them that are sampled.
    rows: Mutex<[Vec<u32>; 2]>,
    /// Those that are not in use. Each stays with one thread, in whose cache it is.
    workspaces: Mutex<Vec<(ThreadId, Box<Workspace>)>>,
    /// The rows that large nodes have listed, with those of earlier trees counting for less and less.
    listed_rows: AtomicU64,
}

impl RoundedMemory {
    /// How many rows the large nodes of a recent tree listed, of the trees that had any.
    pub fn mean_listed_rows(&self) -> u64 {
        self.listed_rows.load(Relaxed) / RECENT_TREES
    }

    fn with_workspace<R>(&self, work: impl FnOnce(&mut Workspace) -> R) -> R {
        let (thread, mut unused) = (std::thread::current().id(), lock(&self.workspaces));
        let own =
            unused.iter().rposition(|(owner, _)| *owner == thread).map(|at| unused.remove(at).1);
        drop(unused);
        let mut workspace = own.unwrap_or_default();
        let result = work(&mut workspace);
        lock(&self.workspaces).push((thread, workspace));
        result
    }
}

#[derive(Default)]
struct Workspace {
    searcher: Searcher,
    pool: HistogramPool,
    unchecked_values: usize,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A node that is not split yet, with its histogram if it has one.
struct OpenNode<'r> {
    id: NodeId,
    rows: NodeRows<'r>,
    histogram: Option<RoundedHistogram<'r>>,
    /// Those of its [`FoundSplit`](super::search::FoundSplit), once it is queued.
    cuts_around: (u32, u32),
}

impl<'r> OpenNode<'r> {
    fn new(id: NodeId, rows: NodeRows<'r>) -> Self {
        Self { id, rows, histogram: None, cuts_around: (0, 0) }
    }
}

/// Grows all that lies below these nodes, which have not been searched, and partitions the back
/// end's rows into the leaves.
pub fn grow_subtrees(
    tree: &mut GrowingTree,
    roots: &[NodeId],
    plan: RoundedPlan,
    local: &mut dyn LocalRows,
) -> Result<()> {
    let grower = tree.grower;
    let memory = &grower.memory.rounded;
    if roots.iter().any(|&root| plan.is_large(tree.sampled_rows(root))) {
        memory.listed_rows.fetch_sub(memory.mean_listed_rows(), Relaxed);
    }
    let mut copy = lock(&memory.copy);
    local.copy_rows(&mut copy)?;
    let ranked = grower.prepared.ranked(local.table(), grower.threads)?;
    let counts = &copy.sample_counts[..];
    let rows = TreeRows {
        copy: &copy,
        objective: grower.objective,
        table: local.table(),
        ranked,
        plan,
        has_repeats: counts.iter().fold(0, |most, &count| most.max(count)) > 1,
    };
    let [all, sampled] = &mut *lock(&memory.rows);
    all.clear();
    roots.iter().for_each(|&root| local.append_rows(root, all));
    sampled.clear();
    let mut lengths = Vec::with_capacity(roots.len());
    let mut rest = &all[..];
    for &root in roots {
        let rows = tree.node(root).stats.counts.rows() as usize;
        let (own, before) = (rest.split_off(..rows).unwrap_or_default(), sampled.len());
        if !counts.is_empty() {
            extend_where(sampled, own, |row| counts[row as usize] > 0);
        }
        lengths.push((own.len(), sampled.len() - before));
    }
    let (mut all, mut sampled) = (&mut all[..], &mut sampled[..]);
    let open = |(&root, (rows, sampled_rows)): (&NodeId, (usize, usize))| {
        let all = all.split_off_mut(..rows).unwrap_or_default();
        let sampled = sampled.split_off_mut(..sampled_rows).unwrap_or_default();
        let rows = match counts.is_empty() {
            true => NodeRows { sampled: all, all: None },
            false => NodeRows { sampled, all: Some(all) },
        };
        OpenNode::new(root, rows)
    };
    let open = roots.iter().zip(lengths).map(open).collect();
    let mut leaves = grow_and_graft(tree, &rows, ranked, open, 0)?;
    // The tree's root always keeps its rows.
    leaves.retain(|leaf| leaf.node != ROOT);
    local.set_leaves(&leaves, roots == [ROOT])
}

/// Grows a subtree below each of these nodes, on any threads, and returns all their leaves.
fn grow_and_graft<'r>(
    tree: &mut GrowingTree,
    rows: &TreeRows,
    ranked: &'r RankedTable,
    roots: Vec<OpenNode<'r>>,
    nesting: usize,
) -> Result<Vec<LeafRows<'r>>> {
    let (grower, mut all_leaves) = (tree.grower, Vec::new());
    let grown = grower.threads.map(roots, |root| {
        grower.memory.rounded.with_workspace(|workspace| {
            let (id, own) = (root.id, tree.subtree_of(root.id));
            let mut subtree = Subtree {
                tree: own,
                rows,
                ranked,
                workspace,
                nesting,
                queued: Vec::new(),
                kept_bytes: 0,
                leaves: Vec::new(),
            };
            subtree.grow(OpenNode { id: ROOT, ..root })?;
            Ok((id, subtree.tree, subtree.leaves))
        })
    });
    for (root, subtree, mut leaves) in grown.into_iter().collect::<Result<Vec<_>>>()? {
        let offset = tree.graft(root, subtree);
        for LeafRows { node, .. } in &mut leaves {
            *node = if *node == ROOT { root } else { *node + offset };
        }
        all_leaves.append(&mut leaves);
    }
    Ok(all_leaves)
}

/// A subtree while it grows.
struct Subtree<'a, 'w, 'r> {
    tree: GrowingTree<'a>,
    rows: &'w TreeRows<'w>,
    ranked: &'r RankedTable,
    workspace: &'w mut Workspace,
    nesting: usize,
    /// The nodes in the tree's queue, by number, and the bytes of their histograms.
    queued: Vec<Option<OpenNode<'r>>>,
    kept_bytes: usize,
    leaves: Vec<LeafRows<'r>>,
}

impl<'a, 'r> Subtree<'a, '_, 'r> {
    fn grow(&mut self, root: OpenNode<'r>) -> Result<()> {
        self.search(root, self.tree.context_if_splittable(ROOT))?;
        while let Some(parent) = self.tree.next_to_split() {
            let parent = self.queued[parent as usize].take().expect("it was queued");
            self.kept_bytes -= parent.histogram.as_ref().map_or(0, RoundedHistogram::bytes);
            self.split(parent)?;
        }
        // With `max_leaf_nodes`, some splits are never made.
        std::mem::take(&mut self.queued).into_iter().flatten().for_each(|node| self.add_leaf(node));
        Ok(())
    }

    fn threads(&self) -> Threads {
        self.tree.grower.threads
    }

    fn split(&mut self, parent: OpenNode<'r>) -> Result<()> {
        let unchecked = &mut self.workspace.unchecked_values;
        *unchecked += parent.rows.sampled.len() * self.rows.ranked.features.len();
        if *unchecked >= VALUES_BETWEEN_CHECKS {
            *unchecked = 0;
            check_interrupt()?;
        }
        let (first, condition) = self.tree.add_children(parent.id);
        let [left, right] = self.workspace.searcher.finder.divide(
            self.rows,
            parent.rows,
            condition,
            parent.cuts_around,
        );
        // Only the smaller child is counted.
        let all = &self.tree.node(parent.id).stats.counts;
        let first_counts = match left.all().len() <= right.all().len() {
            true => self.rows.count(left.all(), all),
            false => all.without(&self.rows.count(right.all(), all)),
        };
        self.tree.count_children(parent.id, first_counts);

        let mut children =
            [(first, left), (first + 1, right)].map(|(id, rows)| OpenNode::new(id, rows));
        if children[0].rows.sampled.len() < children[1].rows.sampled.len() {
            children.reverse();
        }
        let contexts = children.each_ref().map(|child| self.tree.context_if_splittable(child.id));
        if let Some(histogram) = parent.histogram {
            match contexts[0] {
                Some(_) => self.pass_on(histogram, &mut children)?,
                None => self.workspace.pool.give_back(histogram),
            }
        }
        if contexts.iter().all(Option::is_some) && self.is_worth_a_thread(&children[1]) {
            let leaves = grow_and_graft(
                &mut self.tree,
                self.rows,
                self.ranked,
                children.into(),
                self.nesting + 1,
            )?;
            self.leaves.extend(leaves);
            return Ok(());
        }
        children
            .into_iter()
            .zip(contexts)
            .try_for_each(|(child, context)| self.search(child, context))
    }

    /// Gives the smaller child its histogram from its rows, and the larger the rest of the parent's.
    fn pass_on(
        &mut self,
        mut of_parent: RoundedHistogram<'r>,
        [larger, smaller]: &mut [OpenNode<'r>; 2],
    ) -> Result<()> {
        let (threads, rounding) = (self.threads(), of_parent.rounding.clone());
        let (layout, own_layout) = (self.layout(larger), self.layout(smaller));
        let pool = &mut self.workspace.pool;
        let Some(layout) = layout else {
            pool.give_back(of_parent);
            return Ok(());
        };
        let mut of_smaller = RoundedHistogram::of_rows(
            self.rows,
            rounding,
            layout,
            smaller.rows.sampled,
            pool,
            threads,
        )?;
        of_parent.subtract(&of_smaller);
        larger.histogram = Some(of_parent);
        if let Some(layout) = own_layout {
            of_smaller.coarsen(layout);
            smaller.histogram = Some(of_smaller);
        } else {
            pool.give_back(of_smaller);
        }
        Ok(())
    }

    /// That of a node's histogram, or `None` if it is searched without one.
    fn layout(&self, node: &OpenNode) -> Option<&'r BorderLayout> {
        let shift = self.rows.plan.shift(node.rows.sampled.len())?;
        Some(&self.ranked.layouts[usize::from(shift)]).filter(|layout| layout.borders > 0)
    }

    fn is_worth_a_thread(&self, node: &OpenNode) -> bool {
        let grower = self.tree.grower;
        // Subtrees cannot share a limit on their leaves.
        self.threads() != Threads::ONE
            && grower.params.max_leaf_nodes.is_none()
            && self.nesting < MAX_NESTING
            && self
                .rows
                .plan
                .is_worth_a_thread(node.rows.sampled.len(), self.tree.levels_below(node.id))
    }

    /// Queues a node if it has a split that is worth making, and otherwise makes it a leaf.
    fn search(&mut self, mut node: OpenNode<'r>, context: Option<NodeContext<'a>>) -> Result<()> {
        let context = match context {
            Some(context) if self.start_bounds(&mut node, &context)? => context,
            _ => {
                self.add_leaf(node);
                return Ok(());
            }
        };
        let (sums, histogram) = (&self.tree.node(node.id).stats.sums, node.histogram.as_ref());
        let searched = SearchedNode { context: &context, rows: node.rows.sampled, sums, histogram };
        let found = self.workspace.searcher.find_best_split(
            self.rows,
            searched,
            self.tree.max_features(),
        )?;
        let listed_rows = std::mem::take(&mut self.workspace.searcher.listed_rows);
        if self.rows.plan.is_large(context.rows) {
            self.tree.grower.memory.rounded.listed_rows.fetch_add(listed_rows, Relaxed);
        }
        node.cuts_around = found.as_ref().map_or((0, 0), |found| found.cuts_around);
        let is_queued = self.tree.enqueue(node.id, found.map(|found| found.info));
        if is_queued && self.tree.levels_below(node.id) > 1 && self.kept_bytes < MAX_KEPT_BYTES {
            self.kept_bytes += node.histogram.as_ref().map_or(0, RoundedHistogram::bytes);
        } else if let Some(histogram) = node.histogram.take() {
            self.workspace.pool.give_back(histogram);
        }
        if is_queued {
            let id = node.id as usize;
            self.queued.resize_with(self.queued.len().max(id + 1), || None);
            self.queued[id] = Some(node);
        } else {
            self.add_leaf(node);
        }
        Ok(())
    }

    /// Starts a node's bounds, and says whether any split may be worth making. If the node needs a
    /// histogram and has none that suits it, it gets a new one.
    fn start_bounds(&mut self, node: &mut OpenNode<'r>, context: &NodeContext) -> Result<bool> {
        let (threads, layout, evaluator) = (self.threads(), self.layout(node), &context.evaluator);
        let (tree, sums, rows) =
            (self.rows, &self.tree.node(node.id).stats.sums, &*node.rows.sampled);
        let Workspace { searcher: Searcher { bounds, pairwise, chunk, .. }, pool, .. } =
            &mut *self.workspace;
        let mut start = |own: &RoundedHistogram| {
            bounds.start_node(tree, context, sums, &own.rounding, |term| own.totals(term))
        };
        if node.histogram.as_ref().is_some_and(&mut start) {
            return Ok(true);
        }
        node.histogram.take().into_iter().for_each(|unsuited| pool.give_back(unsuited));
        let (cost, rounding) = (&evaluator.cost, &mut pairwise.rounding);
        let terms = cost.least_squares_terms(evaluator.objective, sums);
        rounding.clear();
        rounding.extend(terms.map(|term| TermRounding::new(tree, term, rows, chunk, threads)));
        let max_gain = rounding.iter().map(TermRounding::max_gain).sum::<f64>() / context.weight;
        if max_gain < cost.least_gain_to_reach(cost.max_useful_cost()) {
            return Ok(false);
        }
        if let Some(layout) = layout {
            start(node.histogram.insert(RoundedHistogram::of_rows(
                tree,
                rounding[..].into(),
                layout,
                rows,
                pool,
                threads,
            )?));
        } else {
            pairwise.round(tree, rows, chunk);
            bounds.start_node(tree, context, sums, &pairwise.rounding, |term| {
                pairwise.totals(term, rows.len())
            });
        }
        Ok(true)
    }

    fn add_leaf(&mut self, node: OpenNode<'r>) {
        node.histogram.into_iter().for_each(|histogram| self.workspace.pool.give_back(histogram));
        self.leaves.push(LeafRows { node: node.id, rows: node.rows.into_all() });
    }
}
