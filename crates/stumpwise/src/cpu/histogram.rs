//! A node's histogram in one shard: adding rows to it, subtracting, and merging its cells into
//! coarser ones.
//!
//! Each feature group has a buffer of its own, in which the features' cells follow one another as
//! in the [`HistogramLayout`] of the resolution. A sparse group's buffer begins with one more cell
//! for each feature. For a rare feature, which has no other cells, that one holds its total.

use std::hint::select_unpredictable;
use std::ops::Range;

use stumpwise_model::support::check_memory;
use stumpwise_model::{Result, vectorized};

use super::batch::{RowBatch, channel_totals, write_total};
use super::binned::{
    BinsByRow, DenseBins, FeatureGroup, MAX_GROUP_FEATURES, SparseBins, SparseEntry,
};
use super::buffer::{AlignedBuffer, BufferPool, prefetch_lines};
use super::dense::{CellMapping, add_dense};
use super::shard::ShardData;
use crate::backend::{BinQuery, Binning, Channels, HistogramLayout, add_cell, cell_of};

/// The entries of the sparse row this far ahead are prefetched, up to so many cache lines of them.
/// The sparse table of `benchmarks.grid --groups Columns` measures both.
const PREFETCH_SPARSE_ROWS: usize = 6;
const PREFETCH_SPARSE_LINES: usize = 8;

/// A dense group's common values are skipped only for rows of this many contributions. Narrower
/// ones are added sooner than a row's list of the others is walked.
const MIN_CONTRIBUTIONS_TO_SKIP: usize = 6;

/// Filling in the default bins then takes a pass over the cells, so a batch must have this many
/// values for each.
const MIN_VALUES_PER_CELL: usize = 4;

/// A node's cells, for each feature group of a shard. By default it is empty: the node has no
/// histogram, and adding rows to it does nothing.
#[derive(Default)]
pub struct NodeHistogram {
    groups: Vec<GroupCells>,
}

impl NodeHistogram {
    pub fn zeroed(data: ShardData, channels: Channels, resolution: u8) -> Result<Self> {
        let mut groups = Vec::with_capacity(data.groups.len());
        for layout in GroupLayout::of_all(data, channels) {
            let sums = data.pool.zeroed(layout.len(data.binning.layout(resolution)))?;
            groups.push(GroupCells { sums, resolution });
        }
        Ok(Self { groups })
    }

    /// Its resolution, or `None` if it is empty.
    pub fn resolution(&self) -> Option<u8> {
        self.groups.first().map(|cells| cells.resolution)
    }

    /// Empties it, and keeps its memory for other nodes.
    pub fn release(&mut self, pool: &BufferPool) {
        self.groups.drain(..).for_each(|cells| pool.give_back(cells.sums));
    }

    pub fn add(&mut self, data: ShardData, channels: Channels, batch: &RowBatch) -> Result<()> {
        if !batch.rows.is_empty() {
            for (cells, layout) in self.groups.iter_mut().zip(GroupLayout::of_all(data, channels)) {
                batch.check_interrupt_if_long()?;
                cells.add(layout, batch);
            }
        }
        Ok(())
    }

    /// Takes out the histogram of some of its rows, which has the same resolution.
    pub fn subtract(&mut self, part: &Self) {
        for (own, part) in self.groups.iter_mut().zip(&part.groups) {
            subtract_sums(&mut own.sums, &part.sums);
        }
    }

    /// A copy at a resolution that is no finer.
    pub fn coarsened(&self, data: ShardData, channels: Channels, resolution: u8) -> Result<Self> {
        let groups = self.groups.iter().zip(GroupLayout::of_all(data, channels));
        let coarsened =
            groups.map(|(cells, layout)| cells.coarsened(layout, resolution, data.pool));
        Ok(Self { groups: coarsened.collect::<Result<_>>()? })
    }

    /// [`NodeHistogram::coarsened`], without a copy if the resolution is its own.
    pub fn into_coarsened(
        mut self,
        data: ShardData,
        channels: Channels,
        resolution: u8,
    ) -> Result<Self> {
        for (cells, layout) in self.groups.iter_mut().zip(GroupLayout::of_all(data, channels)) {
            if cells.resolution != resolution {
                let coarse = cells.coarsened(layout, resolution, data.pool)?;
                data.pool.give_back(std::mem::replace(cells, coarse).sums);
            }
        }
        Ok(self)
    }

    /// The cells for the host, in the [coarse layout](Binning::coarse_layout) of this resolution.
    pub fn coarse_cells(
        &self,
        data: ShardData,
        channels: Channels,
        resolution: u8,
    ) -> Result<Vec<u64>> {
        let starts = &data.binning.coarse_layout(resolution).starts;
        let cells_of =
            |group: &FeatureGroup| starts[group.features.end] - starts[group.features.start];
        let cells: usize = data.groups.iter().map(cells_of).sum();
        check_memory::<u64>("a node's histogram", &[cells, channels.width()])?;
        let mut coarse = Vec::with_capacity(cells * channels.width());
        for (cells, layout) in self.groups.iter().zip(GroupLayout::of_all(data, channels)) {
            match layout.group.by_row {
                BinsByRow::Sparse(_) => cells.append_totals(layout, &mut coarse),
                BinsByRow::Dense { .. } => {
                    let (start, cells_layout) = (coarse.len(), data.binning.layout(resolution));
                    coarse.resize(start + layout.len(cells_layout), 0);
                    cells.merge_into(layout, cells_layout, &mut coarse[start..]);
                }
            }
        }
        Ok(coarse)
    }

    /// Writes a query's cells, and says whether it could. It cannot if the query asks for rows, for
    /// finer cells than these, or about a rare feature.
    #[inline]
    pub fn try_answer(
        &self,
        data: ShardData,
        channels: Channels,
        query: &BinQuery,
        out: &mut [u64],
    ) -> bool {
        let group = data.binned.group_of[query.feature as usize] as usize - data.first_group;
        let layout = GroupLayout { binning: data.binning, group: &data.groups[group], channels };
        self.groups[group].try_answer(layout, query, out)
    }
}

/// Where the cells of one feature group lie in its buffer.
#[derive(Clone, Copy)]
struct GroupLayout<'a> {
    binning: &'a Binning,
    group: &'a FeatureGroup,
    channels: Channels,
}

impl<'a> GroupLayout<'a> {
    fn of_all(data: ShardData<'a>, channels: Channels) -> impl Iterator<Item = Self> {
        data.groups.iter().map(move |group| Self { binning: data.binning, group, channels })
    }

    /// The number of cells for totals, with which the buffer begins.
    fn total_cells(&self) -> usize {
        if let BinsByRow::Sparse(_) = self.group.by_row { self.group.features.len() } else { 0 }
    }

    /// What to add, wrapping, to a cell's position in the whole layout to get that in the buffer.
    #[inline(always)]
    fn cell_offset(&self, layout: &HistogramLayout) -> usize {
        self.total_cells().wrapping_sub(layout.starts[self.group.features.start])
    }

    /// Where a feature's sums begin in the buffer.
    #[inline(always)]
    fn start(&self, layout: &HistogramLayout, feature: usize) -> usize {
        layout.starts[feature].wrapping_add(self.cell_offset(layout)) * self.channels.width()
    }

    /// Where a feature's sums lie in the buffer.
    #[inline(always)]
    fn range(&self, layout: &HistogramLayout, feature: usize) -> Range<usize> {
        self.start(layout, feature)..self.start(layout, feature + 1)
    }

    /// The number of sums in the buffer.
    fn len(&self, layout: &HistogramLayout) -> usize {
        self.start(layout, self.group.features.end)
    }
}

/// One feature group's part of a histogram.
struct GroupCells {
    sums: AlignedBuffer<u64>,
    resolution: u8,
}

impl GroupCells {
    fn add(&mut self, layout: GroupLayout, batch: &RowBatch) {
        let values = batch.rows.len() * layout.group.features.len();
        if layout.channels.contributions_per_row() >= MIN_CONTRIBUTIONS_TO_SKIP
            && values * layout.channels.width() >= MIN_VALUES_PER_CELL * self.sums.len()
            && let Some(uncommon) = layout.group.uncommon_bins(layout.binning)
        {
            return self.add_uncommon(layout, uncommon, batch);
        }
        match &layout.group.by_row {
            BinsByRow::Dense { bins, stride } => {
                let cells = layout.binning.layout(self.resolution);
                let mut mapping = CellMapping {
                    shifts: [0; MAX_GROUP_FEATURES],
                    origins: [0; MAX_GROUP_FEATURES],
                    features: layout.group.features.len(),
                    is_mostly_common: layout.group.is_mostly_common(layout.binning),
                };
                let cell_offset = layout.cell_offset(cells);
                for (at, feature) in layout.group.features.clone().enumerate() {
                    mapping.shifts[at] = cells.shifts[feature].into();
                    mapping.origins[at] = cells.origins[feature].wrapping_add(cell_offset) as u32;
                }
                let bins = DenseBins { bins, stride: *stride };
                add_dense(&mut self.sums, bins, &mapping, layout.channels, batch);
            }
            BinsByRow::Sparse(bins) => {
                add_entries(&mut self.sums, layout, self.resolution, bins, batch)
            }
        }
    }

    /// Adds a dense group's uncommon values. Each default bin then gets what its feature's cells lack.
    fn add_uncommon(&mut self, layout: GroupLayout, uncommon: &SparseBins, batch: &RowBatch) {
        let (cells, width) = (layout.binning.layout(self.resolution), layout.channels.width());
        let (mut total, mut added) = (vec![0; width], vec![0; width]);
        write_total(&self.sums[layout.range(cells, layout.group.features.start)], &mut total);
        batch.add_all_to(layout.channels, &mut total);
        add_entries(&mut self.sums, layout, self.resolution, uncommon, batch);
        for feature in layout.group.features.clone() {
            let bins = &layout.binning.features[feature];
            let Some(default_bin) = bins.default_bin else { continue };
            let (sums, shift) =
                (&mut self.sums[layout.range(cells, feature)], cells.shifts[feature]);
            write_total(sums, &mut added);
            let default_cell =
                &mut sums[(cell_of(default_bin, shift) - bins.cells(shift).start) * width..];
            add_cell(&mut default_cell[..width], &total);
            subtract_sums(&mut default_cell[..width], &added);
        }
    }

    fn coarsened(&self, layout: GroupLayout, resolution: u8, pool: &BufferPool) -> Result<Self> {
        let coarse = layout.binning.layout(resolution);
        let mut sums = pool.for_overwriting(layout.len(coarse))?;
        self.merge_into(layout, coarse, &mut sums);
        Ok(Self { sums, resolution })
    }

    /// Appends the total of each feature of a sparse group.
    fn append_totals(&self, layout: GroupLayout, out: &mut Vec<u64>) {
        let (features, width, start) = (&layout.group.features, layout.channels.width(), out.len());
        out.extend_from_slice(&self.sums[..layout.total_cells() * width]);
        for &feature in layout.binning.ordered(features.clone()) {
            let cells = &self.sums[layout.range(layout.binning.layout(self.resolution), feature)];
            write_total(cells, &mut out[start + (feature - features.start) * width..][..width]);
        }
    }

    fn try_answer(&self, layout: GroupLayout, query: &BinQuery, out: &mut [u64]) -> bool {
        let (feature, cells) = (query.feature as usize, layout.binning.layout(self.resolution));
        let (own_shift, width) = (cells.shifts[feature], layout.channels.width());
        let Some(shift) = query.shift.filter(|&shift| shift >= own_shift) else { return false };
        // A query on a sparse feature may reach past its occupied bins, to that of zero.
        let kept = layout.binning.features[feature].cells(own_shift);
        let first = cell_of(query.first, own_shift).max(kept.start);
        let end = (cell_of(query.last, own_shift) + 1).min(kept.end);
        if first < end {
            let sums = &self.sums[layout.range(cells, feature)];
            let fine = &sums[(first - kept.start) * width..(end - kept.start) * width];
            let skipped = cell_of(first as u16, shift - own_shift) - cell_of(query.first, shift);
            merge_cells(fine, first, shift - own_shift, width, &mut out[skipped * width..]);
        }
        !kept.is_empty()
    }

    /// Overwrites `out` with the same sums in a layout that is no finer.
    fn merge_into(&self, layout: GroupLayout, coarse: &HistogramLayout, out: &mut [u64]) {
        let (binning, sums) = (layout.binning, &*self.sums);
        let (fine, width) = (binning.layout(self.resolution), layout.channels.width());
        if fine.cells() == coarse.cells() {
            return out.copy_from_slice(sums);
        }
        let totals = ..layout.total_cells() * width;
        out[totals].copy_from_slice(&sums[totals]);
        let features = &layout.group.features;
        let ordered = binning.ordered(features.clone());
        for &feature in ordered.iter().chain(binning.categorical(features.clone())) {
            let first_cell = fine.starts[feature].wrapping_sub(fine.origins[feature]);
            let shift = coarse.shifts[feature] - fine.shifts[feature];
            let out = &mut out[layout.range(coarse, feature)];
            merge_cells(&sums[layout.range(fine, feature)], first_cell, shift, width, out);
        }
    }
}

vectorized! {
    fn add_entries(sums: &mut [u64], layout: GroupLayout, resolution: u8, bins: &SparseBins, batch: &RowBatch) {
        let (cells, features) = (layout.binning.layout(resolution), &layout.group.features);
        let (cell_offset, width) = (layout.cell_offset(cells), layout.channels.width());
        let (origins, shifts) = (&cells.origins[features.clone()], &cells.shifts[features.clone()]);
        let is_rare = &layout.binning.rare()[features.clone()];
        let offset_of = |&SparseEntry { feature, bin }: &SparseEntry| {
            let feature = feature as usize;
            // Whether a feature is rare cannot be predicted, so both offsets are computed. For a
            // rare one the needless lookups go to the first feature, whose entries are cached.
            let at = select_unpredictable(is_rare[feature], 0, feature);
            let cell = origins[at].wrapping_add(cell_offset).wrapping_add(cell_of(bin, shifts[at]));
            select_unpredictable(is_rare[feature], feature, cell) * width
        };
        for (at, &row) in batch.rows.iter().enumerate() {
            if let Some(&ahead) = batch.rows.get(at + PREFETCH_SPARSE_ROWS) {
                prefetch_lines(bins.of_row(ahead), PREFETCH_SPARSE_LINES);
            }
            let offsets = bins.of_row(row).iter().map(offset_of);
            if let Channels::ClassWeights { counted: false, .. } = layout.channels {
                let of_class = &mut sums[usize::from(batch.classes[at])..];
                let weight = batch.contributions[at];
                offsets.for_each(|offset| of_class[offset] = of_class[offset].wrapping_add(weight));
            } else if let Channels::Gradients { outputs: 1 } = layout.channels {
                let own = batch.contributions.as_chunks::<4>().0[at];
                offsets.for_each(|offset| add_cell(&mut sums[offset..][..4], &own));
            } else {
                offsets.for_each(|offset| {
                    batch.add_row_to(at, layout.channels, &mut sums[offset..][..width]);
                });
            }
        }
    }
}

vectorized! {
    fn subtract_sums(whole: &mut [u64], part: &[u64]) {
        whole.iter_mut().zip(part).for_each(|(sum, part)| *sum = sum.wrapping_sub(*part));
    }
}

vectorized! {
    /// Merges runs of 2^`shift` cells, as [`cell_of`] merges bins. The first of the `fine` cells is
    /// the feature's cell number `first`, so the first and last runs may be short.
    fn merge_cells(fine: &[u64], first: usize, shift: u8, width: usize, out: &mut [u64]) {
        if shift == 0 {
            return out[..fine.len()].copy_from_slice(fine);
        }
        let first_run_cells = (cell_of(first as u16, shift) << shift) + 1 - first;
        let (first_run, rest) = fine.split_at(fine.len().min(first_run_cells * width));
        let (first_cell, out) = out.split_at_mut(width);
        write_total(first_run, first_cell);
        // Short runs of narrow cells are the common case, and are quick only if their length is known.
        let merged = match (width, shift) {
            (2, 1) => merge_whole_runs::<2, 4>(rest, out),
            (2, 2) => merge_whole_runs::<2, 8>(rest, out),
            (2, 3) => merge_whole_runs::<2, 16>(rest, out),
            (4, 1) => merge_whole_runs::<4, 8>(rest, out),
            (4, 2) => merge_whole_runs::<4, 16>(rest, out),
            _ => 0,
        };
        let (mut rest, mut out) = (&rest[(merged * width) << shift..], &mut out[merged * width..]);
        while !rest.is_empty() {
            let (run, cell);
            (run, rest) = rest.split_at(rest.len().min(width << shift));
            (cell, out) = out.split_at_mut(width);
            write_total(run, cell);
        }
    }
}

/// Merges each whole run of `RUN_SUMS` sums into one cell, and returns how many there were.
/// It is kept out of line: with wider vectors the compiler turns it into slow gathers.
#[inline(never)]
fn merge_whole_runs<const WIDTH: usize, const RUN_SUMS: usize>(
    fine: &[u64],
    out: &mut [u64],
) -> usize {
    let runs = fine.as_chunks::<RUN_SUMS>().0;
    for (run, cell) in runs.iter().zip(out.as_chunks_mut::<WIDTH>().0) {
        *cell = channel_totals(run, WIDTH);
    }
    runs.len()
}
