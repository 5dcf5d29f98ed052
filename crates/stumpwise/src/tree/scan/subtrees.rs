//! Grows whole subtrees by sorted scans, and grafts them onto their tree.
//!
//! A subtree is a [`GrowingTree`] of its own, so its nodes are split by the same rules. Subtrees are
//! divided among the threads, and the back end hears of nothing but their leaves.

use std::sync::{Mutex, PoisonError};

use stumpwise_model::Result;
use stumpwise_model::support::check_interrupt;

use super::exact::Scanner;
use super::lists::{ListPool, NodeLists, SubtreeRows};
use super::roots::lists_of_roots;
use crate::backend::{LeafRows, LocalRows, NodeId, NodeRows, ROOT};
use crate::prepare::presort::PresortedTable;
use crate::tree::growing_tree::GrowingTree;

/// The rough time to scan and partition one entry, by which
/// [`Threads::for_work`](stumpwise_model::Threads::for_work) decides.
const NANOSECONDS_PER_ENTRY: usize = 2;

/// Interrupts are checked for at nodes with this many entries, which take far longer than that.
const ENTRIES_WORTH_A_CHECK: usize = 1 << 12;

/// Memory that a fit reuses from tree to tree: a workspace for each thread that has needed one.
#[derive(Default)]
pub struct ScanMemory(Mutex<Vec<Workspace>>);

#[derive(Default)]
struct Workspace {
    scanner: Scanner,
    pool: ListPool,
    /// The rows of its thread's subtrees.
    rows: Vec<NodeRows>,
    /// The lists of all training rows, which are the same in every round that samples none.
    all_rows: Option<NodeLists>,
}

/// A subtree that is grown, and not yet grafted.
struct Subtree<'a> {
    /// The node of the whole tree that is its root.
    root: NodeId,
    tree: GrowingTree<'a>,
    /// Its leaves, each with the end of its rows in `leaf_rows`.
    leaves: Vec<(NodeId, usize)>,
    leaf_rows: Vec<u32>,
}

/// Grows all that lies below these nodes, which can be split and have not been searched.
pub fn grow_subtrees(
    tree: &mut GrowingTree,
    roots: &[NodeId],
    rows: &mut dyn LocalRows,
) -> Result<()> {
    let grower = tree.grower;
    let presorted = grower.prepared.presorted(rows.table(), grower.threads)?;
    let rows_of = |&root: &NodeId| tree.node(root).stats.counts.rows() as usize;
    let entries_per_row = presorted.rows.len().div_ceil(presorted.entries_of_row.len());
    let work = NANOSECONDS_PER_ENTRY * entries_per_row * roots.iter().map(rows_of).sum::<usize>();
    let threads = grower.threads.for_work(work);

    // The subtrees with the most work go first, each to the thread that has the least so far.
    let work_of = |root: &NodeId| rows_of(root) * tree.levels_below(*root);
    let mut shares = vec![(0, Vec::new()); threads.count().min(roots.len())];
    let mut roots = roots.to_vec();
    roots.sort_by_key(|root| std::cmp::Reverse(work_of(root)));
    for root in &roots {
        if let Some((work, share)) = shares.iter_mut().min_by_key(|(work, _)| *work) {
            *work += work_of(root);
            share.push(*root);
        }
    }
    let unused = || grower.memory.scans.0.lock().unwrap_or_else(PoisonError::into_inner);
    let grown = threads.map(shares, |(_, share)| {
        let mut workspace = unused().pop().unwrap_or_default();
        let grown = workspace.grow_all(tree, &share, rows, presorted);
        unused().push(workspace);
        grown
    });

    let mut grafted = Vec::with_capacity(roots.len());
    for subtrees in grown {
        for Subtree { root, tree: subtree, mut leaves, leaf_rows } in subtrees? {
            // A root that is not split keeps the rows that it has.
            if leaves.len() > 1 {
                let offset = tree.graft(root, subtree);
                leaves.iter_mut().for_each(|(leaf, _)| *leaf += offset);
                grafted.push((leaves, leaf_rows));
            }
        }
    }
    let mut all_leaves = Vec::new();
    for (leaves, leaf_rows) in &grafted {
        let mut start = 0;
        all_leaves.extend(leaves.iter().map(|&(node, end)| LeafRows {
            node,
            rows: &leaf_rows[std::mem::replace(&mut start, end)..end],
        }));
    }
    rows.set_leaves(&all_leaves, roots == [ROOT])
}

impl Workspace {
    fn grow_all<'a>(
        &mut self,
        tree: &GrowingTree<'a>,
        roots: &[NodeId],
        local: &dyn LocalRows,
        presorted: &PresortedTable,
    ) -> Result<Vec<Subtree<'a>>> {
        let Self { scanner, pool, rows, all_rows } = self;
        if rows.len() < roots.len() {
            rows.resize_with(roots.len(), NodeRows::default);
        }
        let rows = &mut rows[..roots.len()];
        roots.iter().zip(&mut *rows).for_each(|(&root, rows)| local.copy_node(root, rows));
        let has_all_rows = roots == [ROOT] && tree.grower.has_all_rows;
        let all_lists = match all_rows.take_if(|_| has_all_rows) {
            Some(lists) => vec![lists],
            None => lists_of_roots(presorted, rows, pool),
        };
        let (table, channels) = (local.table(), tree.grower.objective.channels);
        let mut grown = Vec::with_capacity(roots.len());
        for ((&root, rows), lists) in roots.iter().zip(&*rows).zip(all_lists) {
            let mut subtree = Subtree {
                root,
                tree: tree.subtree_of(root),
                leaves: Vec::new(),
                leaf_rows: Vec::with_capacity(rows.numbers.len()),
            };
            subtree.grow(
                SubtreeRows { rows, channels, table, presorted },
                &lists,
                scanner,
                pool,
            )?;
            grown.push(subtree);
            match has_all_rows {
                true => *all_rows = Some(lists),
                false => pool.give_back(lists),
            }
        }
        Ok(grown)
    }
}

impl Subtree<'_> {
    fn grow(
        &mut self,
        rows: SubtreeRows,
        root_lists: &NodeLists,
        scanner: &mut Scanner,
        pool: &mut ListPool,
    ) -> Result<()> {
        let Some(root) = self.tree.context_if_splittable(ROOT) else { return Ok(()) };
        let max_features = self.tree.max_features();
        scanner.start_subtree(rows, &root);
        self.tree.enqueue(ROOT, scanner.find_best_split(rows, &root, root_lists, max_features)?);
        // The lists of the queued nodes but for the root, by node.
        let mut queued: Vec<Option<NodeLists>> = vec![None];
        while let Some(parent) = self.tree.next_to_split() {
            let own_lists = queued[parent as usize].take();
            let lists = own_lists.as_ref().unwrap_or(root_lists);
            if lists.sampled * lists.runs.len() >= ENTRIES_WORTH_A_CHECK {
                check_interrupt()?;
            }
            let (first, condition) = self.tree.add_children(parent);
            let mut children = pool.partition_rows(rows, lists, condition);
            let all = &self.tree.node(ROOT).stats.counts;
            // Only the smaller child is counted.
            let first_counts = match children[0].rows.len() <= children[1].rows.len() {
                true => rows.count(&children[0].rows, all),
                false => {
                    let second = rows.count(&children[1].rows, all);
                    self.tree.node(parent).stats.counts.without(&second)
                }
            };
            self.tree.count_children(parent, first_counts);
            let contexts = [first, first + 1].map(|child| self.tree.context_if_splittable(child));
            if contexts.iter().any(Option::is_some) {
                pool.partition_runs(lists, &mut children);
            }
            own_lists.into_iter().for_each(|lists| pool.give_back(lists));
            for ((child, lists), context) in (first..).zip(children).zip(contexts) {
                let search = |node| scanner.find_best_split(rows, &node, &lists, max_features);
                if self.tree.enqueue(child, context.map_or(Ok(None), search)?) {
                    queued.push(Some(lists));
                } else {
                    queued.push(None);
                    self.add_leaf(rows, child, lists, pool);
                }
            }
        }
        // With `max_leaf_nodes`, some splits are never made.
        for (node, lists) in (0..).zip(queued) {
            lists.into_iter().for_each(|lists| self.add_leaf(rows, node, lists, pool));
        }
        Ok(())
    }

    fn add_leaf(&mut self, rows: SubtreeRows, node: NodeId, lists: NodeLists, pool: &mut ListPool) {
        self.leaf_rows.extend(lists.rows.iter().map(|&row| rows.rows.numbers[row as usize]));
        self.leaves.push((node, self.leaf_rows.len()));
        pool.give_back(lists);
    }
}
