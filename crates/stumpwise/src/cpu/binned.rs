//! The bins of a shard's rows, kept twice: row by row for building histograms, and in the bin
//! index for finding rows. That takes 6 bytes for a dense value, and 12 for a stored sparse one.
//!
//! Features are divided into *feature groups*. A dense group's bins for one row fill at most one
//! cache line, so a row of a small node costs one cache miss for the whole group. A run of sparse
//! features is one group, stored like a CSR matrix.
//!
//! `benchmarks.grid --groups Rows Columns` measures the values in this file.

use std::ops::Range;
use std::sync::OnceLock;

use stumpwise_model::support::{check_interrupt, check_memory};
use stumpwise_model::{Column, Result, Table, Threads};

use super::bin_mapper::BinMapper;
use super::buffer::AlignedBuffer;
use crate::backend::{BinOccupancy, Binning, FeatureBins};

/// The most features in a dense group: their bins, of two bytes each, fill one cache line.
pub const MAX_GROUP_FEATURES: usize = 32;

/// Rows are binned this many at a time, so that they stay in the cache while each feature is read
/// from them.
const ROWS_BINNED_TOGETHER: usize = 2048;

/// A group of more values than this, 8 MiB of bins, is read from main memory.
const MAX_CACHED_VALUES: usize = 1 << 22;

/// The rough time to bin one value, by which [`Threads::for_work`] decides.
const NANOSECONDS_PER_VALUE: usize = 5;

/// A dense group is added in other ways if its uncommon values are at most this share of all.
const MAX_UNCOMMON_SHARE: f64 = 0.3;

/// What the error says if they do not fit in memory.
const BINS: &str = "the bins of all values";

/// The bins of all features, for one shard's rows.
pub struct BinnedRows {
    pub groups: Vec<FeatureGroup>,
    /// Each feature's group.
    pub group_of: Vec<u32>,
}

/// Neighbouring features whose bins are stored and summed together.
pub struct FeatureGroup {
    pub features: Range<usize>,
    pub by_row: BinsByRow,
    /// See the methods of these names.
    uncommon_values: OnceLock<usize>,
    uncommon_bins: OnceLock<Option<SparseBins>>,
    index: BinIndex,
    /// For each feature and bin in turn, whether a value differs from the bin's upper edge.
    is_mixed: Vec<bool>,
}

/// The bins of a group, row by row.
pub enum BinsByRow {
    /// `stride` bins for each row. [`MAX_GROUP_FEATURES`] spare ones follow the last, so that
    /// vector code can read past the end of any row.
    Dense {
        bins: AlignedBuffer<u16>,
        stride: usize,
    },
    Sparse(SparseBins),
}

/// Row r has the entries from `row_starts[r]` up to `row_starts[r + 1]`.
pub struct SparseBins {
    entries: Vec<SparseEntry>,
    row_starts: Vec<usize>,
}

impl SparseBins {
    #[inline(always)]
    pub fn of_row(&self, row: u32) -> &[SparseEntry] {
        &self.entries[self.row_starts[row as usize]..self.row_starts[row as usize + 1]]
    }
}

impl FeatureGroup {
    /// How many of a dense group's values are not in their feature's default bin. Default bins are
    /// chosen after binning, so they are counted on the first call.
    fn uncommon_values(&self, binning: &Binning) -> usize {
        let rows_in_default = |(at, own): (usize, &FeatureBins)| {
            let bins = own.default_bin.map_or(0..0, |bin| bin.into()..usize::from(bin) + 1);
            self.index.rows_in(at, bins).len()
        };
        let features = binning.features[self.features.clone()].iter().enumerate();
        *self
            .uncommon_values
            .get_or_init(|| self.index.rows.len() - features.map(rows_in_default).sum::<usize>())
    }

    /// Whether a dense group's uncommon values are few, as with one-hot columns or images.
    pub fn is_mostly_common(&self, binning: &Binning) -> bool {
        self.uncommon_values(binning) as f64 <= MAX_UNCOMMON_SHARE * self.index.rows.len() as f64
    }

    /// Those values, if they are few. They are listed on the first call.
    pub fn uncommon_bins(&self, binning: &Binning) -> Option<&SparseBins> {
        let BinsByRow::Dense { bins, stride } = &self.by_row else { return None };
        if !self.is_mostly_common(binning) {
            return None;
        }
        let list = || {
            let features = &binning.features[self.features.clone()];
            let defaults: Vec<_> = features.iter().map(|own| own.default_bin).collect();
            let (uncommon, rows) =
                (self.uncommon_values(binning), self.index.rows.len() / features.len());
            // They only save time, so the fit goes on if they do not fit.
            check_memory::<SparseEntry>(BINS, &[uncommon + rows]).ok()?;
            let (mut entries, mut row_starts) = (Vec::with_capacity(uncommon), vec![0]);
            for row in bins.chunks(*stride).take(rows) {
                let all = row.iter().zip(0..).map(|(&bin, feature)| SparseEntry { feature, bin });
                let all =
                    all.zip(&defaults).filter(|(entry, default)| **default != Some(entry.bin));
                entries.extend(all.map(|(entry, _)| entry));
                row_starts.push(entries.len());
            }
            Some(SparseBins { entries, row_starts })
        };
        self.uncommon_bins.get_or_init(list).as_ref()
    }
}

/// A value of a sparse feature that is not zero, or an uncommon one of a dense feature.
#[derive(Clone, Copy, Default)]
pub struct SparseEntry {
    /// Counted from the group's first.
    pub feature: u32,
    pub bin: u16,
}

/// The bins of dense features, from one of them on.
#[derive(Clone, Copy, Default)]
pub struct DenseBins<'a> {
    pub bins: &'a [u16],
    /// The distance between the bins of two neighbouring rows.
    pub stride: usize,
}

impl DenseBins<'_> {
    /// A row's bin of the first feature.
    #[inline(always)]
    pub fn of_row(self, row: u32) -> u16 {
        self.bins[row as usize * self.stride]
    }

    /// Writes those of some rows. With nothing else in the loop, many of its cache misses overlap.
    pub fn read(self, rows: &[u32], out: &mut Vec<u16>) {
        out.clear();
        out.extend(rows.iter().map(|&row| self.of_row(row)));
    }
}

impl BinnedRows {
    /// Fails if the bins of a whole table cannot fit in memory. Otherwise that would show only
    /// after many of its feature groups had been binned.
    pub fn check_memory(table: &Table) -> Result<()> {
        let bytes_of = |column: &Column| match column {
            Column::Sparse { rows, .. } => {
                rows.len() * (size_of::<SparseEntry>() + size_of::<u32>())
            }
            _ => table.rows() * (size_of::<u16>() + size_of::<u32>()),
        };
        check_memory::<u8>(BINS, &[table.columns().iter().map(bytes_of).sum()])
    }

    /// Bins these rows of an encoded table. No group straddles two of the `blocks` of features.
    pub fn new(
        table: &Table,
        rows: Range<usize>,
        binning: &Binning,
        blocks: &[Range<usize>],
        threads: Threads,
    ) -> Result<Self> {
        let ranges: Vec<_> =
            blocks.iter().flat_map(|block| group_ranges(binning, block.clone())).collect();
        let mut group_of = Vec::with_capacity(binning.features.len());
        for (features, group) in ranges.iter().zip(0..) {
            group_of.resize(features.end, group);
        }
        let work = NANOSECONDS_PER_VALUE * rows.len() * binning.features.len();
        let groups = threads.for_work(work).map(ranges, |features| {
            let input = GroupInput {
                bins: &binning.features[features.clone()],
                columns: &table.columns()[features.clone()],
                rows: rows.clone(),
            };
            input.into_group(features)
        });
        Ok(Self { groups: groups.into_iter().collect::<Result<_>>()?, group_of })
    }

    pub fn occupancy(&self) -> BinOccupancy {
        let bins = self.groups.iter().map(|group| group.is_mixed.len()).sum();
        let mut occupancy =
            BinOccupancy { rows: Vec::with_capacity(bins), is_mixed: Vec::with_capacity(bins) };
        for group in &self.groups {
            group.index.append_row_counts(&mut occupancy.rows);
            occupancy.is_mixed.extend_from_slice(&group.is_mixed);
        }
        occupancy
    }

    /// The rows that are stored in these bins of a feature, by ascending bin.
    #[inline(always)]
    pub fn rows_in(&self, feature: usize, bins: Range<usize>) -> &[u32] {
        let group = &self.groups[self.group_of[feature] as usize];
        group.index.rows_in(feature - group.features.start, bins)
    }

    /// A feature's bins, if it is dense.
    #[inline]
    pub fn dense_bins(&self, feature: usize) -> Option<DenseBins<'_>> {
        let group = &self.groups[self.group_of[feature] as usize];
        match &group.by_row {
            BinsByRow::Dense { bins, stride } => {
                Some(DenseBins { bins: &bins[feature - group.features.start..], stride: *stride })
            }
            BinsByRow::Sparse(_) => None,
        }
    }
}

/// Divides a block into runs of sparse features, and groups of dense ones of about equal size.
fn group_ranges(binning: &Binning, block: Range<usize>) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    let mut first = block.start;
    for run in binning.features[block].chunk_by(|a, b| a.is_sparse == b.is_sparse) {
        let groups = if run[0].is_sparse { 1 } else { run.len().div_ceil(MAX_GROUP_FEATURES) };
        let start_of = |group: usize| first + run.len() * group / groups;
        ranges.extend((0..groups).map(|group| start_of(group)..start_of(group + 1)));
        first += run.len();
    }
    ranges
}

/// The stored rows of each feature of a group, sorted by bin. Features are counted from the
/// group's first.
struct BinIndex {
    /// For each feature in turn, its rows by ascending bin, and within a bin ascending too.
    rows: AlignedBuffer<u32>,
    /// For each feature and bin in turn, where the bin's rows end among the feature's.
    bin_ends: Vec<u32>,
    /// Each feature's first entry in `bin_ends`, and then the number of all.
    first_bin: Vec<usize>,
    /// The same for `rows`.
    first_row: Vec<usize>,
}

/// A stored value of one feature.
#[derive(Clone, Copy)]
struct BinnedRow {
    bin: u16,
    row: u32,
}

impl BinIndex {
    /// An index to which no feature is added yet, and which has no room for rows.
    fn new(features: &[FeatureBins]) -> Self {
        let mut first_bin = vec![0];
        for (at, feature) in features.iter().enumerate() {
            first_bin.push(first_bin[at] + feature.bin_count());
        }
        let bin_ends = vec![0; first_bin[features.len()]];
        Self { rows: AlignedBuffer::default(), bin_ends, first_bin, first_row: vec![0] }
    }

    /// Adds the next feature, by a counting sort.
    fn add_feature(&mut self, stored: impl Iterator<Item = BinnedRow> + Clone) {
        let feature = self.first_row.len() - 1;
        // Each bin's entry is first its count, then its start, and once its rows are placed its end.
        let cursors = &mut self.bin_ends[self.first_bin[feature]..self.first_bin[feature + 1]];
        stored.clone().for_each(|BinnedRow { bin, .. }| cursors[usize::from(bin)] += 1);
        let mut total = 0;
        for cursor in cursors.iter_mut() {
            total += std::mem::replace(cursor, total);
        }
        let rows = &mut self.rows[self.first_row[feature]..];
        for BinnedRow { bin, row } in stored {
            let cursor = &mut cursors[usize::from(bin)];
            rows[*cursor as usize] = row;
            *cursor += 1;
        }
        self.first_row.push(self.first_row[feature] + total as usize);
    }

    #[inline(always)]
    fn rows_in(&self, feature: usize, bins: Range<usize>) -> &[u32] {
        let bin_ends = &self.bin_ends[self.first_bin[feature]..];
        let start_of =
            |bin: usize| bin.checked_sub(1).map_or(0, |before| bin_ends[before] as usize);
        &self.rows[self.first_row[feature]..][start_of(bins.start)..start_of(bins.end)]
    }

    /// Appends the number of rows in each bin of each feature.
    fn append_row_counts(&self, counts: &mut Vec<u64>) {
        for own in self.first_bin.windows(2) {
            let mut start = 0;
            counts.extend(
                self.bin_ends[own[0]..own[1]]
                    .iter()
                    .map(|&end| u64::from(end - std::mem::replace(&mut start, end))),
            );
        }
    }
}

/// The values from which one feature group is made.
struct GroupInput<'a> {
    bins: &'a [FeatureBins],
    columns: &'a [Column<'a>],
    /// The shard's rows in those columns.
    rows: Range<usize>,
}

impl GroupInput<'_> {
    fn into_group(self, features: Range<usize>) -> Result<FeatureGroup> {
        let mut index = BinIndex::new(self.bins);
        let mut is_mixed = vec![false; index.bin_ends.len()];
        let by_row = match self.bins[0].is_sparse {
            true => self.bin_sparse(&mut index, &mut is_mixed)?,
            false => self.bin_dense(&mut index, &mut is_mixed)?,
        };
        Ok(FeatureGroup {
            features,
            by_row,
            uncommon_values: OnceLock::new(),
            uncommon_bins: OnceLock::new(),
            index,
            is_mixed,
        })
    }

    /// The bins for each row. A row that straddles two cache lines costs two misses, so rows are
    /// padded to a power of two if that adds under a third, or if most would straddle two lines
    /// that are not in the cache.
    fn dense_stride(&self) -> usize {
        let (features, padded) = (self.bins.len(), self.bins.len().next_power_of_two());
        let is_cheap = 4 * features > 3 * padded;
        let saves_misses =
            2 * features > MAX_GROUP_FEATURES && self.rows.len() * features > MAX_CACHED_VALUES;
        if is_cheap || saves_misses { padded } else { features }
    }

    fn bin_dense(&self, index: &mut BinIndex, is_mixed: &mut [bool]) -> Result<BinsByRow> {
        let (rows, stride) = (self.rows.len(), self.dense_stride());
        let mut by_row = AlignedBuffer::zeroed(BINS, rows * stride + MAX_GROUP_FEATURES)?;
        // Until a feature is added to the index, its part of the index holds its rows' bins.
        index.rows = AlignedBuffer::zeroed(BINS, rows * self.bins.len())?;
        let mappers: Vec<_> = self.bins.iter().map(BinMapper::new).collect();
        let mut values = vec![0.0; ROWS_BINNED_TOGETHER.min(rows)];
        for first in (0..rows).step_by(ROWS_BINNED_TOGETHER) {
            check_interrupt()?;
            let values = &mut values[..ROWS_BINNED_TOGETHER.min(rows - first)];
            for (at, feature) in self.bins.iter().enumerate() {
                let bins = &mut index.rows[at * rows + first..][..values.len()];
                self.columns[at].read(self.rows.start + first, values);
                mappers[at].find_bins(values, bins);
                for (row, &bin) in by_row[first * stride + at..].chunks_mut(stride).zip(&*bins) {
                    row[0] = bin as u16;
                }
                if feature.has_ties {
                    let is_mixed = &mut is_mixed[index.first_bin[at]..];
                    for (&bin, &value) in bins.iter().zip(&*values) {
                        if differs_from_edge(feature, bin as usize, value) {
                            is_mixed[bin as usize] = true;
                        }
                    }
                }
            }
        }
        check_memory::<u16>(BINS, &[rows])?;
        let mut bins = Vec::with_capacity(rows);
        for at in 0..self.bins.len() {
            check_interrupt()?;
            bins.clear();
            bins.extend(index.rows[at * rows..][..rows].iter().map(|&bin| bin as u16));
            index.add_feature(bins.iter().zip(0..).map(|(&bin, row)| BinnedRow { bin, row }));
        }
        Ok(BinsByRow::Dense { bins: by_row, stride })
    }

    fn bin_sparse(&self, index: &mut BinIndex, is_mixed: &mut [bool]) -> Result<BinsByRow> {
        let most_stored = (0..self.bins.len()).map(|at| self.stored_entries(at).0.len()).sum();
        check_memory::<(BinnedRow, SparseEntry, u32)>(BINS, &[most_stored])?;
        let (mut stored, mut feature_starts) = (Vec::with_capacity(most_stored), vec![0]);
        for (at, feature) in self.bins.iter().enumerate() {
            check_interrupt()?;
            for (row, value) in self.stored_values(at) {
                let bin = feature.bin_of(value);
                is_mixed[index.first_bin[at] + usize::from(bin)] |=
                    differs_from_edge(feature, bin.into(), value);
                stored.push(BinnedRow { bin, row });
            }
            feature_starts.push(stored.len());
        }
        // A counting sort by row. Row r's count goes in at r + 2, so that the prefix sums put its
        // start at r + 1. Placing its entries then advances that to the start of row r + 1.
        let mut row_starts = vec![0; self.rows.len() + 2];
        stored.iter().for_each(|entry| row_starts[entry.row as usize + 2] += 1);
        for at in 2..row_starts.len() {
            row_starts[at] += row_starts[at - 1];
        }
        let mut entries = vec![SparseEntry::default(); stored.len()];
        index.rows = AlignedBuffer::zeroed(BINS, stored.len())?;
        for (own, feature) in feature_starts.windows(2).zip(0..) {
            check_interrupt()?;
            let stored = &stored[own[0]..own[1]];
            index.add_feature(stored.iter().copied());
            for &BinnedRow { bin, row } in stored {
                let next = &mut row_starts[row as usize + 1];
                entries[*next] = SparseEntry { feature, bin };
                *next += 1;
            }
        }
        Ok(BinsByRow::Sparse(SparseBins { entries, row_starts }))
    }

    /// The rows and values that a sparse column stores within the shard.
    fn stored_entries(&self, feature: usize) -> (&[u32], &[f64]) {
        let Column::Sparse { rows, values } = &self.columns[feature] else { return (&[], &[]) };
        let position_of = |first: usize| rows.partition_point(|&row| (row as usize) < first);
        let own = position_of(self.rows.start)..position_of(self.rows.end);
        (&rows[own.clone()], &values[own])
    }

    /// The shard's rows in which a sparse feature is not zero, each with its value.
    fn stored_values(&self, feature: usize) -> impl Iterator<Item = (u32, f64)> {
        let (rows, values) = self.stored_entries(feature);
        let rows = rows.iter().map(|row| row - self.rows.start as u32);
        rows.zip(values.iter().copied()).filter(|&(_, value)| value != 0.0)
    }
}

/// Whether a value is not its bin's upper edge. The missing bin and the last bin have none.
#[inline]
fn differs_from_edge(feature: &FeatureBins, bin: usize, value: f64) -> bool {
    feature.edges.get(bin.wrapping_sub(1)) != Some(&value)
}
