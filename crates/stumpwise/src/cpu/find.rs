//! Finds those of a node's sampled rows that lie in certain bins of a feature.
//!
//! There are two ways. The bin index gives all the shard's rows in those bins, and those of other
//! nodes are dropped. Or the bin of each of the node's rows is read, which is quicker for a small
//! node. Both leave out the feature's default bin. `benchmarks.grid --groups "Depth and rounds"`
//! measures the values that choose between them.

use std::ops::Range;

use stumpwise_model::vectorized;

use super::buffer::prefetch_lines;
use super::row_set::RowSet;
use super::shard::ShardData;
use crate::backend::BinQuery;
use crate::bitmask::{MaskedRows, append_selected, extend_where, fill_mask, has_bit, set_bit};

/// Reading the bins of up to this many rows is quicker than finding out whether the index would
/// be, unless they are over [`1 / SMALL_NODE_FRACTION`](SMALL_NODE_FRACTION) of the shard.
const SMALL_NODE_ROWS: usize = 256;
const SMALL_NODE_FRACTION: usize = 4;

/// The relative times to test one row of the index, to read the bin of one row from a list, and to
/// read it from a mask, which has to be listed first. Each query adds 1 to the last two.
const TIME_PER_INDEXED_ROW: usize = 10;
const TIME_PER_LISTED_ROW: usize = 7;
const TIME_PER_MASKED_ROW: usize = 20;

/// This many cache lines of each query's rows in the index are prefetched. The processor notices
/// the rest by itself.
const PREFETCH_INDEX_LINES: usize = 4;

/// Memory that is reused from node to node.
#[derive(Default)]
pub struct FinderScratch {
    /// The node's rows, if they are a mask and had to be listed.
    rows: Vec<u32>,
    /// Their bins of the feature that was read last.
    bins: Vec<u16>,
    /// Which of them match a query.
    matches: Vec<u64>,
    /// The mask of a node that is a list, once it is needed. Between nodes all bits are clear.
    node_mask: Vec<u64>,
}

/// Finds rows of one node.
pub struct RowFinder<'a> {
    data: ShardData<'a>,
    node: &'a RowSet,
    scratch: &'a mut FinderScratch,
    /// The feature whose bins are in the scratch memory.
    feature_read: Option<u32>,
    has_node_mask: bool,
}

impl<'a> RowFinder<'a> {
    pub fn new(data: ShardData<'a>, node: &'a RowSet, scratch: &'a mut FinderScratch) -> Self {
        Self { data, node, scratch, feature_read: None, has_node_mask: false }
    }

    /// Whether the index is the quicker way for some queries on one feature. Their first rows
    /// there start to load, since each would otherwise be waited for alone.
    pub fn prefers_index<'q>(
        &self,
        feature: usize,
        queries: impl Iterator<Item = &'q BinQuery>,
    ) -> bool {
        let (data, node_rows) = (self.data, self.node.len());
        if data.binned.dense_bins(feature).is_none() {
            return true;
        }
        if node_rows <= SMALL_NODE_ROWS && SMALL_NODE_FRACTION * node_rows < data.rows {
            return false;
        }
        let mut time_per_row = match self.node {
            RowSet::List(_) => TIME_PER_LISTED_ROW,
            RowSet::Mask { .. } => TIME_PER_MASKED_ROW,
        };
        let mut indexed = 0;
        for query in queries {
            time_per_row += 1;
            for rows in indexed_rows(data, feature, query.bins()) {
                prefetch_lines(rows, PREFETCH_INDEX_LINES);
                indexed += rows.len();
            }
        }
        TIME_PER_INDEXED_ROW * indexed <= time_per_row * node_rows
    }

    /// Appends the rows in these bins, by ascending bin.
    #[inline]
    pub fn find_by_index(&mut self, feature: usize, bins: Range<usize>, found: &mut Vec<u32>) {
        for rows in indexed_rows(self.data, feature, bins) {
            if rows.is_empty() {
                continue;
            }
            if self.node.len() == self.data.rows {
                found.extend_from_slice(rows);
            } else {
                let mask = self.node_mask();
                extend_where(found, rows, |row| has_bit(mask, row));
            }
        }
    }

    #[inline]
    fn node_mask(&mut self) -> &[u64] {
        match self.node {
            RowSet::Mask { words, .. } => words,
            RowSet::List(rows) => {
                let mask = &mut self.scratch.node_mask;
                if !self.has_node_mask {
                    self.has_node_mask = true;
                    mask.resize(self.data.rows.div_ceil(64), 0);
                    rows.iter().for_each(|&row| set_bit(mask, row));
                }
                mask
            }
        }
    }

    /// Appends the rows in a query's bins, which are of a dense feature.
    pub fn find_by_reading(&mut self, query: &BinQuery, found: &mut Vec<u32>) {
        let FinderScratch { rows, bins, matches, .. } = &mut *self.scratch;
        let rows = match self.node {
            RowSet::List(rows) => rows,
            RowSet::Mask { words, .. } => {
                if self.feature_read.is_none() {
                    rows.clear();
                    append_selected(rows, MaskedRows::StartingAt(0), words);
                }
                rows
            }
        };
        let feature = query.feature as usize;
        if self.feature_read.replace(query.feature) != Some(query.feature) {
            self.data.binned.dense_bins(feature).unwrap_or_default().read(rows, bins);
            matches.resize(rows.len().div_ceil(64), 0);
        }
        mask_matching_bins(bins, query, self.data.binning.features[feature].default_bin, matches);
        append_selected(found, MaskedRows::List(rows), matches);
    }
}

/// Clears only the words that were set, so that a small node costs no pass over the whole mask.
impl Drop for RowFinder<'_> {
    fn drop(&mut self) {
        if let (true, RowSet::List(rows)) = (self.has_node_mask, self.node) {
            rows.iter().for_each(|&row| self.scratch.node_mask[row as usize / 64] = 0);
        }
    }
}

/// All the shard's rows in these bins: those before the default bin, and those after it.
#[inline(always)]
fn indexed_rows<'s>(data: ShardData<'s>, feature: usize, bins: Range<usize>) -> [&'s [u32]; 2] {
    let rows_in = |bins| data.binned.rows_in(feature, bins);
    match data.binning.features[feature].default_bin.map(usize::from) {
        Some(default) if bins.contains(&default) => {
            [rows_in(bins.start..default), rows_in(default + 1..bins.end)]
        }
        _ => [rows_in(bins), &[]],
    }
}

vectorized! {
    fn mask_matching_bins(bins: &[u16], query: &BinQuery, default_bin: Option<u16>, mask: &mut [u64]) {
        let (first, spread) = (query.first, query.last - query.first);
        let default_bin = default_bin.unwrap_or(u16::MAX);
        // A bin below the first wraps to a large number, so one comparison tests both ends.
        fill_mask(bins, mask, |bin| (bin.wrapping_sub(first) <= spread) & (bin != default_bin));
    }
}
