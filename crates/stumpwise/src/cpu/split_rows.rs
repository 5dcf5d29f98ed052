//! Divides a node's rows by a split's condition.
//!
//! There are two ways. The bin index gives all the shard's rows on one side, which suits a large
//! node, and stumps most of all since their splits often leave few rows on one side. Otherwise the
//! bin of each of the node's rows is read. Either way, only the rows in the bin that holds the
//! threshold have their values compared with it.

use std::ops::Range;

use stumpwise_model::{SplitCondition, SplitRule, vectorized};

use super::row_set::{CHUNK_ROWS, RowSet};
use super::shard::ShardData;
use crate::backend::FeatureBins;
use crate::bitmask::{MaskedRows, append_selected, fill_mask, set_bit};

/// The index is used while it has at most this many rows on the side for each row of the node.
/// Reading a sparse feature's value takes a binary search, so the index pays for longer there.
/// `benchmarks.grid --groups "Depth and rounds" Columns` measures both.
const MAX_INDEXED_PER_DENSE_ROW: usize = 3;
const MAX_INDEXED_PER_SPARSE_ROW: usize = 16;

/// The rows of a node's two children.
pub struct ChildRows {
    pub left: RowSet,
    pub right: RowSet,
}

impl ChildRows {
    /// Sends the rows whose bit is set to the left, or else to the right, and the rest the other way.
    fn by_mask(rows: &RowSet, mut mask: Vec<u64>, mask_is_left: bool) -> Self {
        let inside = rows.within(&mask).compacted();
        mask.iter_mut().for_each(|word| *word = !*word);
        let outside = rows.within(&mask).compacted();
        match mask_is_left {
            true => Self { left: inside, right: outside },
            false => Self { left: outside, right: inside },
        }
    }
}

pub fn split_rows(data: ShardData, rows: &RowSet, condition: &SplitCondition) -> ChildRows {
    split_by_index(data, rows, condition).unwrap_or_else(|| split_by_reading(data, rows, condition))
}

/// Takes one side's rows from the bin index, if that is the quicker way.
fn split_by_index(data: ShardData, rows: &RowSet, condition: &SplitCondition) -> Option<ChildRows> {
    let feature = condition.feature as usize;
    let is_dense = data.binned.dense_bins(feature).is_some();
    if is_dense && matches!(rows, RowSet::List(_)) {
        return None;
    }
    let sides = BinSides::new(condition, &data.binning.features[feature]);
    let indexed = |is_left: bool| {
        sides.of(is_left).iter().map(|bins| data.binned.rows_in(feature, bins.clone()))
    };
    let size = |is_left: bool| indexed(is_left).map(<[u32]>::len).sum::<usize>();
    // The smaller side is taken. But a sparse feature's zeros are not in the index, so for it the
    // side without them is.
    let takes_left = if is_dense { size(true) < size(false) } else { !condition.goes_left(0.0) };
    let most_per_row =
        if is_dense { MAX_INDEXED_PER_DENSE_ROW } else { MAX_INDEXED_PER_SPARSE_ROW };
    if size(takes_left) > most_per_row * rows.len() {
        return None;
    }
    let mut mask = vec![0; data.rows.div_ceil(64)];
    for side_rows in indexed(takes_left) {
        side_rows.iter().for_each(|&row| set_bit(&mut mask, row));
    }
    if let Some(bin) = sides.undecided {
        for &row in data.binned.rows_in(feature, bin..bin + 1) {
            if condition.goes_left(data.value(feature, row)) == takes_left {
                set_bit(&mut mask, row);
            }
        }
    }
    Some(ChildRows::by_mask(rows, mask, takes_left))
}

fn split_by_reading(data: ShardData, rows: &RowSet, condition: &SplitCondition) -> ChildRows {
    let mut tester = ConditionTester::new(data, condition);
    let (mut left, mut right) = (Vec::new(), Vec::new());
    rows.for_each_chunk(|chunk| {
        let mask = &mut [0; CHUNK_ROWS / 64][..chunk.len().div_ceil(64)];
        tester.mask_left_rows(chunk, mask);
        append_selected(&mut left, MaskedRows::List(chunk), mask);
        // Only the bits that stand for a row are flipped.
        for (word, rows) in mask.iter_mut().zip(chunk.chunks(64)) {
            *word ^= u64::MAX >> (64 - rows.len());
        }
        append_selected(&mut right, MaskedRows::List(chunk), mask);
    });
    let RowSet::Mask { words, .. } = rows else {
        return ChildRows { left: RowSet::List(left), right: RowSet::List(right) };
    };
    // The children of a mask may be large enough to stay masks.
    let left_is_smaller = left.len() < right.len();
    let mut mask = vec![0; words.len()];
    for &row in if left_is_smaller { &left } else { &right } {
        set_bit(&mut mask, row);
    }
    ChildRows::by_mask(rows, mask, left_is_smaller)
}

/// Whether the rows in a bin of a categorical feature go left. Category k has bin k + 1.
fn category_goes_left(condition: &SplitCondition, bin: usize) -> bool {
    condition.goes_left(if bin == 0 { f64::NAN } else { (bin - 1) as f64 })
}

/// The runs of bins that a condition sends to each side.
#[derive(Default)]
struct BinSides {
    left: Vec<Range<usize>>,
    right: Vec<Range<usize>>,
    /// The bin that holds the threshold, if it may have rows of both sides.
    undecided: Option<usize>,
}

impl BinSides {
    fn new(condition: &SplitCondition, feature: &FeatureBins) -> Self {
        let mut sides = Self::default();
        let SplitRule::AtMost(threshold) = condition.rule else {
            for bin in 0..feature.bin_count() {
                sides.push(category_goes_left(condition, bin), bin..bin + 1);
            }
            return sides;
        };
        let threshold_bin = feature.bin_of(threshold);
        let at = usize::from(threshold_bin);
        sides.push(condition.missing_left, 0..1);
        sides.push(true, 1..at);
        sides.push(false, at + 1..feature.bin_count());
        match feature.only_value(threshold_bin) {
            Some(value) => sides.push(value <= threshold, at..at + 1),
            None => sides.undecided = Some(at),
        }
        sides
    }

    fn push(&mut self, is_left: bool, bins: Range<usize>) {
        if is_left { self.left.push(bins) } else { self.right.push(bins) }
    }

    fn of(&self, is_left: bool) -> &[Range<usize>] {
        if is_left { &self.left } else { &self.right }
    }
}

/// Tests rows against a condition by their bins, and by their values where the bins do not tell.
struct ConditionTester<'a> {
    data: ShardData<'a>,
    condition: &'a SplitCondition,
    /// The bins of the rows being tested.
    row_bins: Vec<u16>,
    /// For a subset of categories, whether each bin goes left.
    bin_goes_left: Vec<bool>,
}

impl<'a> ConditionTester<'a> {
    fn new(data: ShardData<'a>, condition: &'a SplitCondition) -> Self {
        let bins = match condition.rule {
            SplitRule::OneOf(_) => data.binning.features[condition.feature as usize].bin_count(),
            SplitRule::AtMost(_) => 0,
        };
        let bin_goes_left = (0..bins).map(|bin| category_goes_left(condition, bin)).collect();
        Self { data, condition, row_bins: Vec::new(), bin_goes_left }
    }

    /// Writes the mask of those rows of a chunk that go left.
    fn mask_left_rows(&mut self, chunk: &[u32], left: &mut [u64]) {
        let (data, condition, feature) =
            (self.data, self.condition, self.condition.feature as usize);
        let goes_left = |row: u32| condition.goes_left(data.value(feature, row));
        let Some(dense) = data.binned.dense_bins(feature) else {
            for (word, rows) in left.iter_mut().zip(chunk.chunks(64)) {
                *word = rows.iter().rfold(0, |word, &row| word << 1 | u64::from(goes_left(row)));
            }
            return;
        };
        dense.read(chunk, &mut self.row_bins);
        let SplitRule::AtMost(threshold) = condition.rule else {
            return fill_mask(&self.row_bins, left, |bin| self.bin_goes_left[usize::from(bin)]);
        };
        let bins = &data.binning.features[feature];
        let threshold_bin = bins.bin_of(threshold);
        let mut undecided = [0; CHUNK_ROWS / 64];
        compare_bins(&self.row_bins, threshold_bin, condition.missing_left, left, &mut undecided);
        for ((left, mut undecided), rows) in left.iter_mut().zip(undecided).zip(chunk.chunks(64)) {
            if let Some(value) = bins.only_value(threshold_bin) {
                *left |= if value <= threshold { undecided } else { 0 };
                continue;
            }
            while undecided != 0 {
                let bit = undecided.trailing_zeros();
                *left |= u64::from(goes_left(rows[bit as usize])) << bit;
                undecided &= undecided - 1;
            }
        }
    }
}

vectorized! {
    /// Writes the mask of the bins that go left for certain, and that of the threshold's own bin.
    fn compare_bins(bins: &[u16], threshold_bin: u16, missing_left: bool, left: &mut [u64], undecided: &mut [u64]) {
        // If missing values go right, their bin 0 wraps to a large number and fails the comparison.
        let first_left = u16::from(!missing_left);
        fill_mask(bins, left, |bin| bin.wrapping_sub(first_left) < threshold_bin - first_left);
        fill_mask(bins, undecided, |bin| bin == threshold_bin);
    }
}
