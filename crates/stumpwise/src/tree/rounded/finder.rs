//! Finds those of a node's rows that lie between two cuts of a feature, and divides a node's rows.
//!
//! There are two ways to find them. The table's sorted rows between the cuts are tested for being
//! in the node, which suits near cuts and large nodes. Or the rank of each of the node's rows is
//! read. `benchmarks.grid --groups "Public data" "Depth and rounds"` measures the times that choose.

use std::ops::Range;

use stumpwise_model::{SplitCondition, SplitRule, vectorized};

use super::partition::partition;
use super::rows::{NodeRows, TreeRows};
use crate::bitmask::extend_where;
use crate::prepare::ranks::RankedFeature;

/// The relative times to test a sorted row, to mark a row as the node's, to read a row's rank, to
/// compare a rank that was read with two cuts, and to sort a row that was found that way.
const TIME_TO_TEST: usize = 6;
const TIME_TO_MARK: usize = 2;
const TIME_TO_READ: usize = 4;
const TIME_TO_COMPARE: usize = 2;
const TIME_TO_SORT: usize = 80;

/// Finds rows of one node at a time. It is memory that a thread reuses.
#[derive(Default)]
pub struct RowFinder {
    /// A row is in the node if it has the node's mark, once `is_marked`.
    marks: Vec<u8>,
    mark: u8,
    is_marked: bool,
    /// The ranks of the node's rows in one feature.
    ranks: Vec<u32>,
    feature_read: Option<u32>,
    /// Where rows go that are divided, or not wanted.
    left: Vec<u32>,
    others: Vec<u32>,
    sort_keys: Vec<u64>,
}

/// A feature of the node.
#[derive(Clone, Copy)]
pub struct NodeFeature<'a> {
    pub feature: u32,
    pub ranked: &'a RankedFeature,
    /// The node's sampled rows.
    pub rows: &'a [u32],
}

/// What will be asked of one feature.
#[derive(Clone, Copy, Default)]
pub struct Queries {
    /// The number of ranges of cuts, and of the table's rows in them.
    pub ranges: usize,
    pub table_rows: usize,
    /// The node's rows in them, if those must come in order.
    pub sorted_rows: usize,
}

impl RowFinder {
    /// Forgets the last node.
    pub fn start_node(&mut self) {
        (self.is_marked, self.feature_read) = (false, None);
    }

    /// The ranks of the node's rows.
    pub fn ranks(&mut self, of: NodeFeature) -> &[u32] {
        if self.feature_read.replace(of.feature) != Some(of.feature) {
            read_ranks(of.ranked, of.rows, &mut self.ranks);
        }
        &self.ranks
    }

    pub fn prefers_testing(&self, of: NodeFeature, queries: Queries) -> bool {
        let rows = of.rows.len();
        let to_mark = if self.is_marked { 0 } else { TIME_TO_MARK * rows };
        let to_read = if self.feature_read == Some(of.feature) { 0 } else { TIME_TO_READ * rows };
        let to_compare = TIME_TO_COMPARE * rows * queries.ranges;
        to_mark + TIME_TO_TEST * queries.table_rows
            <= to_read + to_compare + TIME_TO_SORT * queries.sorted_rows
    }

    /// Overwrites `found` with the node's rows between two cuts, in any order.
    pub fn find(&mut self, of: NodeFeature, cuts: Range<u32>, found: &mut Vec<u32>) {
        found.clear();
        let queries = Queries { ranges: 1, table_rows: cuts.len(), sorted_rows: 0 };
        match self.prefers_testing(of, queries) {
            true => self.append_by_testing(of, cuts, found),
            false => self.append_by_reading(of, cuts, found),
        }
    }

    /// Appends the node's rows between two cuts, by ascending rank.
    pub fn append_sorted(
        &mut self,
        of: NodeFeature,
        cuts: Range<u32>,
        tests: bool,
        found: &mut Vec<u32>,
    ) {
        if tests {
            return self.append_by_testing(of, cuts, found);
        }
        let first = found.len();
        self.append_by_reading(of, cuts, found);
        let key = |&row: &u32| u64::from(of.ranked.ranks[row as usize]) << 32 | u64::from(row);
        self.sort_keys.clear();
        self.sort_keys.extend(found[first..].iter().map(key));
        self.sort_keys.sort_unstable();
        found[first..].iter_mut().zip(&self.sort_keys).for_each(|(row, &key)| *row = key as u32);
    }

    fn append_by_testing(&mut self, of: NodeFeature, cuts: Range<u32>, found: &mut Vec<u32>) {
        let between = &of.ranked.rows[cuts.start as usize..cuts.end as usize];
        if of.rows.len() == of.ranked.rows.len() {
            return found.extend_from_slice(between);
        }
        if !std::mem::replace(&mut self.is_marked, true) {
            // The marks of earlier nodes need clearing only once every mark has been used.
            if self.mark == u8::MAX || self.marks.is_empty() {
                self.marks.clear();
                self.marks.resize(of.ranked.rows.len(), 0);
                self.mark = 0;
            }
            self.mark += 1;
            let (marks, mark) = (&mut self.marks[..], self.mark);
            of.rows.iter().for_each(|&row| marks[row as usize] = mark);
        }
        let (marks, mark) = (&self.marks[..], self.mark);
        extend_where(found, between, |row| marks[row as usize] == mark);
    }

    fn append_by_reading(&mut self, of: NodeFeature, cuts: Range<u32>, found: &mut Vec<u32>) {
        self.ranks(of);
        self.others.clear();
        partition(of.rows, &self.ranks, cuts, [found, &mut self.others]);
    }

    /// The highest rank of the node's rows that is at most `cut`, and the lowest above it if any is.
    pub fn ranks_around(&mut self, of: NodeFeature, cut: u32) -> (u32, Option<u32>) {
        let (before, after) = nearest_ranks(self.ranks(of), cut);
        (before, (after < u32::MAX).then_some(after))
    }

    /// The rows of a node's two children. A threshold lies among the sorted rows between the two cuts.
    pub fn divide<'r>(
        &mut self,
        tree: &TreeRows,
        node: NodeRows<'r>,
        condition: &SplitCondition,
        cuts_around: (u32, u32),
    ) -> [NodeRows<'r>; 2] {
        let feature = condition.feature as usize;
        let (ranked, column) = (&tree.ranked.features[feature], &tree.table.columns()[feature]);
        let goes_left = |bin: u32| {
            u32::from(condition.goes_left(if bin == 0 { f64::NAN } else { f64::from(bin - 1) }))
        };
        let mut side_of_bin = Vec::new();
        let cuts = if let SplitRule::AtMost(threshold) = condition.rule {
            let value_at = |position: u32| column.get(ranked.rows[position as usize] as usize);
            // The rows between the two cuts are not in the sample, so mostly either cut will do.
            let (mut low, mut high) = cuts_around;
            while low < high && node.all.is_some() {
                let middle = low.midpoint(high);
                (low, high) =
                    if value_at(middle) <= threshold { (middle + 1, high) } else { (low, middle) };
            }
            (if condition.missing_left { 0 } else { ranked.missing })..low
        } else {
            if ranked.distinct < node.all().len() {
                side_of_bin.extend((0..ranked.distinct as u32).map(goes_left));
            }
            0..1
        };
        self.feature_read = None;
        let mut divide = |rows: &'r mut [u32]| {
            read_ranks(ranked, rows, &mut self.ranks);
            if ranked.is_categorical {
                for bin in &mut self.ranks {
                    *bin =
                        side_of_bin.get(*bin as usize).copied().unwrap_or_else(|| goes_left(*bin));
                }
            }
            self.left.clear();
            self.others.clear();
            partition(rows, &self.ranks, cuts.clone(), [&mut self.left, &mut self.others]);
            let (left, right) = rows.split_at_mut(self.left.len());
            left.copy_from_slice(&self.left);
            right.copy_from_slice(&self.others);
            (left, right)
        };
        let (left, right) = divide(node.sampled);
        let (all_left, all_right) = node.all.map(divide).unzip();
        [NodeRows { sampled: left, all: all_left }, NodeRows { sampled: right, all: all_right }]
    }
}

fn read_ranks(feature: &RankedFeature, rows: &[u32], ranks: &mut Vec<u32>) {
    ranks.clear();
    match &feature.ranks[..] {
        all if all.len() == rows.len() => ranks.extend_from_slice(all),
        all => ranks.extend(rows.iter().map(|&row| all[row as usize])),
    }
}

vectorized! {
    fn nearest_ranks(ranks: &[u32], cut: u32) -> (u32, u32) {
        let (mut before, mut after) = (0, u32::MAX);
        for &rank in ranks {
            before = before.max(if rank <= cut { rank } else { 0 });
            after = after.min(if rank > cut { rank } else { u32::MAX });
        }
        (before, after)
    }
}
