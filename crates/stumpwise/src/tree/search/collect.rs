//! Turns a back end's cells and listed rows into candidates.
//!
//! Candidates of many features are collected in one list, in ascending order of feature, and are
//! scored together. Each [`Segment`] of the list remembers what its candidates were made from.

use std::ops::Range;

use stumpwise_model::support::math::{ordered, unordered};
use stumpwise_model::support::{check_interrupt, check_memory};
use stumpwise_model::{Result, vectorized};

use super::{
    CellRun, CoarseCells, FeatureDirection, PendingRange, SearchScratch, Segment, SegmentKind,
    SplitSearch,
};
use crate::backend::{Channels, ListedRows, cell_of};

/// Rare features are screened this many at a time, which fills one word of a mask.
const SCREENED_TOGETHER: usize = 64;

/// The sums below which a rare feature is pruned are found anew once this many candidates have
/// passed them, since the cost to beat has probably fallen by then. The sparse table of
/// `benchmarks.grid --groups Columns` measures it.
const CANDIDATES_PER_SCREEN: usize = 256;

/// A listed row, as it is sorted.
#[derive(Clone, Copy)]
pub struct SortedRow {
    /// Its value, as an integer that sorts the same.
    key: u64,
    /// Whose [`ListedRows`] it is in, or [`Self::DEFAULT_BIN`].
    shard: u32,
    position: u32,
}

impl SortedRow {
    /// In place of a shard, for the entry that stands for all rows of the default bin.
    const DEFAULT_BIN: u32 = u32::MAX;
}

impl SplitSearch<'_> {
    /// Empties the list of candidates.
    pub(super) fn clear(&self, scratch: &mut SearchScratch) {
        scratch.candidates.reset(&self.node.evaluator);
        scratch.segments.clear();
        scratch.values.clear();
        scratch.sparse_features.clear();
    }

    /// Scores and prunes the coarse cells of the drawn features. The rare features come last, so
    /// that a low cost to beat prunes most of them by their totals alone.
    pub(super) fn score_coarse_cells(
        &mut self,
        scratch: &mut SearchScratch,
        coarse: CoarseCells,
        features: Range<usize>,
        is_drawn: impl Fn(usize) -> bool,
    ) -> Result<()> {
        let (binning, width) = (self.node.binning, self.node.evaluator.width());
        let layout = binning.coarse_layout(self.node.histogram.coarse_resolution);
        let start_of =
            |feature: usize| (layout.starts[feature] - layout.starts[coarse.first_feature]) * width;
        let cells_of = |run: Range<usize>| &coarse.sums[start_of(run.start)..start_of(run.end)];
        for &feature in binning.categorical(features.clone()) {
            if is_drawn(feature) {
                let cells = cells_of(feature..feature + 1);
                self.try_categories(feature, cells, &mut scratch.candidates)?;
            }
        }
        self.clear(scratch);
        for &feature in binning.ordered(features.clone()).iter().filter(|&&at| is_drawn(at)) {
            let (bins, cells) = (&binning.features[feature], cells_of(feature..feature + 1));
            if bins.is_sparse {
                self.push_sparse_total(scratch, feature as u32, cells);
            } else if let Some((first_bin, last_bin)) = bins.occupied {
                let run = CellRun { first_bin, last_bin, shift: layout.shifts[feature] };
                self.push_whole_feature(scratch, feature as u32, run, cells);
            }
            self.score_and_prune_if_full(scratch)?;
        }
        self.score_and_prune(scratch);
        for run in binning.sparse_runs(features) {
            self.screen_rare_features(scratch, run.start, cells_of(run.clone()), &is_drawn)?;
        }
        Ok(())
    }

    /// Scores the rare ones among the sparse features from `first` on, given the total of each.
    /// A table of word counts has thousands, and nearly all are too light to be worth scoring.
    fn screen_rare_features(
        &mut self,
        scratch: &mut SearchScratch,
        first: usize,
        totals: &[u64],
        is_drawn: impl Fn(usize) -> bool,
    ) -> Result<()> {
        let evaluator = &self.node.evaluator;
        let (width, is_rare) = (evaluator.width(), &self.node.binning.rare()[first..]);
        let mut prunable = scratch.candidates.prunable_sums(evaluator, self.to_beat.cost);
        self.clear(scratch);
        for (word, cells) in totals.chunks(SCREENED_TOGETHER * width).enumerate() {
            let offset = word * SCREENED_TOGETHER;
            let mut passed = mask_heavy_features(cells, &prunable, &is_rare[offset..]);
            while passed != 0 {
                let at = offset + passed.trailing_zeros() as usize;
                passed &= passed - 1;
                if is_drawn(first + at) {
                    let total = &totals[at * width..][..width];
                    self.push_sparse_total(scratch, (first + at) as u32, total);
                }
            }
            if scratch.candidates.len() >= CANDIDATES_PER_SCREEN {
                check_interrupt()?;
                self.score_and_prune(scratch);
                prunable = scratch.candidates.prunable_sums(evaluator, self.to_beat.cost);
                self.clear(scratch);
            }
        }
        self.score_and_prune(scratch);
        Ok(())
    }

    /// Adds all stored rows of a sparse feature as one interval, if the node has any.
    #[inline]
    fn push_sparse_total(&self, scratch: &mut SearchScratch, feature: u32, total: &[u64]) {
        if total.iter().all(|&sum| sum == 0) {
            return;
        }
        let start = scratch.candidates.len();
        let channels = &self.node.evaluator.cost.channels;
        for (column, &channel) in scratch.candidates.columns.iter_mut().zip(channels) {
            column.extend([0, total[channel]]);
        }
        match scratch.segments.last_mut() {
            Some(Segment { kind: SegmentKind::SparseTotals { .. }, candidates, .. }) => {
                candidates.end += 2;
            }
            _ => scratch.segments.push(Segment {
                direction: FeatureDirection::missing_right(feature),
                candidates: start..start + 2,
                kind: SegmentKind::SparseTotals { first: scratch.sparse_features.len() },
            }),
        }
        scratch.sparse_features.push(feature);
    }

    /// Adds all cells of a feature. If it has missing values they are added twice, once with those
    /// on each side.
    fn push_whole_feature(
        &mut self,
        scratch: &mut SearchScratch,
        feature: u32,
        run: CellRun,
        cells: &[u64],
    ) {
        let evaluator = &self.node.evaluator;
        // Bin 0, the missing values, has a cell of its own and is no part of the order.
        let (missing, cells) =
            cells.split_at(if run.first_bin == 0 { evaluator.width() } else { 0 });
        let run = CellRun { first_bin: run.first_bin.max(1), ..run };
        let missing_right = FeatureDirection::missing_right(feature);
        self.push_cells(scratch, missing_right, run, std::iter::repeat(0), cells);
        if missing.iter().any(|&sum| sum > 0) {
            let missing_left = FeatureDirection { feature, missing_left: true };
            let before = evaluator.cost.channels.iter().map(|&channel| missing[channel]);
            self.push_cells(scratch, missing_left, run, before, cells);
            self.features_with_missing.push(feature);
            if self.node.constraints.direction(feature) != 0 {
                self.try_missing_alone(feature, missing);
            }
        }
    }

    /// Adds the borders of some cells, which follow rows with the sums `before`.
    fn push_cells(
        &self,
        scratch: &mut SearchScratch,
        direction: FeatureDirection,
        run: CellRun,
        before: impl Iterator<Item = u64>,
        cells: &[u64],
    ) {
        let start = scratch.candidates.len();
        scratch.candidates.push_prefix_sums(&self.node.evaluator, before, cells);
        let candidates = start..scratch.candidates.len();
        scratch.segments.push(Segment { direction, candidates, kind: SegmentKind::Cells(run) });
    }

    /// Adds the cells of 2^`shift` bins with which a range was answered.
    pub(super) fn push_finer_cells(
        &mut self,
        scratch: &mut SearchScratch,
        range: &PendingRange,
        shift: u8,
        cells: &mut [u64],
    ) {
        let run = CellRun { first_bin: range.query.first, last_bin: range.query.last, shift };
        if let Some(default_bin) = self.default_bin_within(range) {
            let default_cell = cell_of(default_bin, shift) - cell_of(run.first_bin, shift);
            self.add_default_rows(range, cells, default_cell);
        }
        match range.saved_at {
            Some(at) => {
                let before = self.saved_sums.at_start(at).iter().copied();
                self.push_cells(scratch, range.direction, run, before, cells);
            }
            None => self.push_whole_feature(scratch, range.direction.feature, run, cells),
        }
    }

    /// Adds the distinct values among the rows with which a range was answered. They are list
    /// number `list` of each shard.
    pub(super) fn push_listed_rows(
        &self,
        scratch: &mut SearchScratch,
        range: &PendingRange,
        shards: &[ListedRows],
        list: usize,
    ) -> Result<()> {
        let SearchScratch { candidates, segments, values, sorted_rows, value_cells, .. } = scratch;
        let evaluator = &self.node.evaluator;
        let (width, first) = (evaluator.width(), values.len());
        let bins = &self.node.binning.features[range.direction.feature as usize];
        let default_value = self.default_bin_within(range).and_then(|bin| bins.only_value(bin));
        sort_listed_rows(shards, list, default_value, sorted_rows);
        // Each row may get a cell, and a candidate.
        check_memory::<u64>(
            "the rows that the split search sorts",
            &[2, sorted_rows.len(), width],
        )?;
        let channels = evaluator.objective.channels;
        if let Some(default) = sum_by_value(sorted_rows, shards, channels, values, value_cells) {
            self.add_default_rows(range, value_cells, default);
            // If the node has no row of the default value, no threshold may be placed beside it.
            let default_cell = default * width..(default + 1) * width;
            if value_cells[default_cell.clone()].iter().all(|&sum| sum == 0) {
                value_cells.drain(default_cell);
                values.remove(first + default);
            }
        }
        let start = candidates.len();
        // Only parts of features are listed, and their sums are always saved.
        let before = self.saved_sums.at_start(range.saved_at.unwrap_or(0)).iter().copied();
        candidates.push_prefix_sums(evaluator, before, value_cells);
        segments.push(Segment {
            direction: range.direction,
            candidates: start..candidates.len(),
            kind: SegmentKind::DistinctValues { first },
        });
        Ok(())
    }

    /// The feature's default bin, if the range holds it.
    fn default_bin_within(&self, range: &PendingRange) -> Option<u16> {
        let default_bin = self.node.binning.features[range.direction.feature as usize].default_bin;
        default_bin.filter(|bin| (range.query.first..=range.query.last).contains(bin))
    }

    /// A back end may leave out the rows of the default bin. They are whatever the cells lack of
    /// the range's known total, and that is added to the cell at this position.
    fn add_default_rows(&self, range: &PendingRange, cells: &mut [u64], default_cell: usize) {
        let (cost, width) = (&self.node.evaluator.cost, self.node.evaluator.width());
        for (column, &channel) in cost.channels.iter().enumerate() {
            let total = match range.saved_at {
                Some(at) => {
                    self.saved_sums.at_end(at)[column] - self.saved_sums.at_start(at)[column]
                }
                None => cost.totals[column],
            };
            let answered: u64 = cells.iter().skip(channel).step_by(width).sum();
            cells[default_cell * width + channel] += total - answered;
        }
    }
}

/// Writes the rows of one list from all shards, by ascending value, with an entry for the default
/// value if there is one.
#[inline]
fn sort_listed_rows(
    shards: &[ListedRows],
    list: usize,
    default_value: Option<f64>,
    sorted: &mut Vec<SortedRow>,
) {
    sorted.clear();
    if let Some(value) = default_value {
        sorted.push(SortedRow { key: ordered(value), shard: SortedRow::DEFAULT_BIN, position: 0 });
    }
    for (listed, shard) in shards.iter().zip(0..) {
        let start = list.checked_sub(1).map_or(0, |before| listed.ends[before]);
        sorted.extend((start..listed.ends[list]).map(|at| SortedRow {
            key: ordered(listed.values[at]),
            shard,
            position: at as u32,
        }));
    }
    sorted.sort_unstable_by_key(|row| row.key);
}

/// Appends the distinct values of the sorted rows to `values`, and writes a cell for each. Returns
/// the position of the default value's cell, if there is one.
#[inline]
fn sum_by_value(
    sorted: &[SortedRow],
    shards: &[ListedRows],
    channels: Channels,
    values: &mut Vec<f64>,
    cells: &mut Vec<u64>,
) -> Option<usize> {
    let width = channels.width();
    cells.clear();
    cells.resize(sorted.len() * width, 0);
    let (mut distinct, mut last_key, mut default_cell) = (0, None, None);
    for row in sorted {
        if last_key.replace(row.key) != Some(row.key) {
            distinct += 1;
            values.push(unordered(row.key));
        }
        let (cell, at) = (&mut cells[(distinct - 1) * width..][..width], row.position as usize);
        match (shards.get(row.shard as usize), channels) {
            (None, _) => default_cell = Some(distinct - 1),
            (Some(listed), Channels::ClassWeights { classes, counted }) => {
                cell[usize::from(listed.classes[at])] += listed.contributions[at];
                // Without a count this adds 0 to the first channel, which saves a branch.
                cell[if counted { classes } else { 0 }] += u64::from(counted);
            }
            (Some(listed), _) => {
                for (sum, contribution) in cell.iter_mut().zip(&listed.contributions[at * width..])
                {
                    *sum += contribution;
                }
            }
        }
    }
    cells.truncate(distinct * width);
    default_cell
}

vectorized! {
    /// A bit for each of up to [`SCREENED_TOGETHER`] features that is rare, and whose total is
    /// above `prunable` in some channel.
    fn mask_heavy_features(totals: &[u64], prunable: &[u64], is_rare: &[bool]) -> u64 {
        // Two classes and one gradient are the common cases.
        if let Some(mask) = mask_full_word::<2>(totals, prunable, is_rare).or_else(|| mask_full_word::<4>(totals, prunable, is_rare)) {
            return mask;
        }
        let mut mask = 0;
        for (at, total) in totals.chunks_exact(prunable.len()).enumerate() {
            let is_heavy = || total.iter().zip(prunable).any(|(sum, most)| sum > most);
            mask |= u64::from(is_rare[at] && is_heavy()) << at;
        }
        mask
    }
}

/// [`mask_heavy_features`] for a full word of totals with `WIDTH` channels, whose known lengths make
/// it vector code. For any others it is `None`.
#[inline(always)]
fn mask_full_word<const WIDTH: usize>(
    totals: &[u64],
    prunable: &[u64],
    is_rare: &[bool],
) -> Option<u64> {
    let prunable = <&[u64; WIDTH]>::try_from(prunable).ok()?;
    let totals = totals.as_chunks::<WIDTH>().0.first_chunk::<SCREENED_TOGETHER>()?;
    let is_rare = is_rare.first_chunk::<SCREENED_TOGETHER>()?;
    let mut mask = 0;
    for at in 0..SCREENED_TOGETHER {
        // Sums are below 2^63, so a difference has its highest bit set if it wraps.
        let wrapped =
            |bits, channel: usize| bits | prunable[channel].wrapping_sub(totals[at][channel]);
        mask |= ((0..WIDTH).fold(0, wrapped) >> 63 & u64::from(is_rare[at])) << at;
    }
    Some(mask)
}
