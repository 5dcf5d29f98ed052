//! A node's rows in the order of every feature.
//!
//! # Invariants
//!
//! - The runs hold the node's sampled rows alone, and none is empty.
//! - A feature's sampled rows that are in none of its runs have its common value.
//! - A feature may lose its runs once all sampled rows have one value, since it has no split left.

use stumpwise_model::{Column, SplitCondition, SplitRule, Table};

use super::partition::{PADDING, Sides, partition_rows, partition_runs};
use crate::backend::{Channels, NodeCounts, NodeRows};
use crate::plan::ROW_BITS;
use crate::prepare::presort::{PresortedTable, Run, RunKind};

/// The bits of an entry that hold its row. The rank is above them.
pub const ROW_MASK: u32 = (1 << ROW_BITS) - 1;

#[inline(always)]
pub fn row_of(entry: u32) -> usize {
    (entry & ROW_MASK) as usize
}

/// Whether two entries of a run have different values.
#[inline(always)]
pub fn differ(first: u32, second: u32) -> bool {
    first ^ second > ROW_MASK
}

/// The rows of one subtree, and where their values are.
#[derive(Clone, Copy)]
pub struct SubtreeRows<'a> {
    pub rows: &'a NodeRows,
    pub channels: Channels,
    pub table: &'a Table<'a>,
    pub presorted: &'a PresortedTable,
}

impl SubtreeRows<'_> {
    /// The value of a row.
    #[inline]
    pub fn value(&self, column: &Column, row: usize) -> f64 {
        column.get(self.rows.numbers[row] as usize)
    }

    /// What these rows hold, in a subtree whose root holds `all`.
    pub fn count(&self, rows: &[u32], all: &NodeCounts) -> NodeCounts {
        all.of_some_rows(rows, &self.rows.classes, &self.rows.covers)
    }
}

/// The rows of a node, and its runs.
#[derive(Default)]
pub struct NodeLists {
    /// All its rows, sampled or not, ascending.
    pub rows: Vec<u32>,
    /// How many of them are sampled.
    pub sampled: usize,
    /// By ascending feature.
    pub runs: Vec<Run>,
    /// The runs' entries. At least [`PADDING`] follow the last run's, and mean nothing.
    pub entries: Vec<u32>,
}

impl NodeLists {
    /// The runs of each feature that has any.
    #[inline]
    pub fn features(&self) -> impl Iterator<Item = &[Run]> {
        self.runs.chunk_by(|a, b| a.feature == b.feature)
    }

    /// The number of entries in all runs.
    pub(super) fn len(&self) -> usize {
        self.runs.last().map_or(0, |run| run.end as usize)
    }

    /// Makes a run of the entries from the last run's end up to `end`, and returns where the next
    /// run begins. No run is made of no entries, or of one value that all sampled rows have.
    #[inline(always)]
    pub(super) fn end_run(&mut self, like: Run, start: usize, end: usize) -> usize {
        let is_constant = || !differ(self.entries[start], self.entries[end - 1]);
        if start == end || (end - start == self.sampled && is_constant()) {
            return start;
        }
        self.runs.push(Run { start: start as u32, end: end as u32, ..like });
        end
    }
}

/// Lists have room for a power of two of entries, and at least for 2 to this power.
const MIN_LOG_ENTRIES: usize = 12;

/// Memory that is reused from node to node.
#[derive(Default)]
pub struct ListPool {
    /// By the base-2 logarithm of their room. Otherwise every list would grow to a root's size.
    unused: Vec<Vec<NodeLists>>,
    /// For each row of the node that is being partitioned, 1 if it goes left and otherwise 0.
    goes_left: Vec<u8>,
    child_rows: [Vec<u32>; 2],
}

impl ListPool {
    /// Lists without runs, that have room for this many entries and their padding.
    pub fn take(&mut self, entries: usize) -> NodeLists {
        let log_room =
            MIN_LOG_ENTRIES.max((entries + PADDING).next_power_of_two().ilog2() as usize);
        let unused = self.unused.get_mut(log_room).and_then(Vec::pop);
        unused.unwrap_or_else(|| NodeLists {
            entries: vec![0; 1 << log_room],
            ..NodeLists::default()
        })
    }

    pub fn give_back(&mut self, mut lists: NodeLists) {
        let log_room = lists.entries.len().ilog2() as usize;
        self.unused.resize_with(self.unused.len().max(log_room + 1), Vec::new);
        lists.runs.clear();
        self.unused[log_room].push(lists);
    }

    /// The rows of a node's two children. They have no runs until [`Self::partition_runs`].
    pub fn partition_rows(
        &mut self,
        subtree: SubtreeRows,
        node: &NodeLists,
        condition: &SplitCondition,
    ) -> [NodeLists; 2] {
        self.find_sides(subtree, node, condition);
        let [mut left, mut right] = std::mem::take(&mut self.child_rows);
        left.resize(node.rows.len() + PADDING, 0);
        right.resize(node.rows.len() + PADDING, 0);
        let lefts = partition_rows(&node.rows, self.sides(), &mut left, &mut right);
        left.truncate(lefts);
        right.truncate(node.rows.len() - lefts);
        let is_sampled = &subtree.rows.is_sampled;
        let sampled_left = match is_sampled.is_empty() {
            true => lefts,
            false => left.iter().filter(|&&row| is_sampled[row as usize]).count(),
        };
        let mut child = |side: usize, rows: Vec<u32>, sampled: usize| {
            // Partitioning a run needs room for all of it on both sides.
            let most_entries = sampled * subtree.presorted.most_entries_of_row + node.sampled;
            let mut lists = self.take(most_entries.min(node.len()));
            lists.sampled = sampled;
            self.child_rows[side] = std::mem::replace(&mut lists.rows, rows);
            lists
        };
        [child(0, left, sampled_left), child(1, right, node.sampled - sampled_left)]
    }

    /// Gives the children of the node that was partitioned last their runs.
    pub fn partition_runs(&self, node: &NodeLists, [left, right]: &mut [NodeLists; 2]) {
        partition_runs(node, self.sides(), left, right);
    }

    #[inline(always)]
    fn sides(&self) -> &Sides {
        self.goes_left.first_chunk().expect("`find_sides` makes room for every row")
    }

    /// Notes the side of each of the node's rows. A run is in order, so few values are read.
    fn find_sides(&mut self, subtree: SubtreeRows, node: &NodeLists, condition: &SplitCondition) {
        self.goes_left.resize(1 << ROW_BITS, 0);
        let (sides, feature) = (&mut self.goes_left[..1 << ROW_BITS], condition.feature);
        let column = &subtree.table.columns()[feature as usize];
        let side_of = |row: usize| u8::from(condition.goes_left(subtree.value(column, row)));
        let runs = &node.runs[node.runs.partition_point(|run| run.feature < feature)..];
        let runs = &runs[..runs.iter().take_while(|run| run.feature == feature).count()];
        let listed: usize = runs.iter().map(|run| run.of(&node.entries).len()).sum();
        if listed < node.rows.len() {
            let common_value = subtree.presorted.common_values[feature as usize];
            let common_side = u8::from(condition.goes_left(common_value));
            node.rows.iter().for_each(|&row| sides[row as usize] = common_side);
        }
        if node.sampled < node.rows.len() {
            let rows = node.rows.iter().map(|&row| row as usize);
            for row in rows.filter(|&row| !subtree.rows.is_sampled[row]) {
                sides[row] = side_of(row);
            }
        }
        for run in runs {
            let mut rest = run.of(&node.entries);
            while let Some(&first) = rest.first() {
                let side = side_of(row_of(first));
                let same = match (run.kind, &condition.rule) {
                    (RunKind::Missing, _) => rest.len(),
                    (_, SplitRule::OneOf(_)) => rest.partition_point(|&own| !differ(own, first)),
                    _ => rest.partition_point(|&own| side_of(row_of(own)) == side),
                };
                rest[..same].iter().for_each(|&entry| sides[row_of(entry)] = side);
                rest = &rest[same..];
            }
        }
    }
}
