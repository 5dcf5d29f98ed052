//! A shard's codes, kept twice: row by row for summing, and code by code for finding rows.

use std::ops::Range;

use super::buffer::Buffer;
use super::coder::Coder;
use crate::rows::{Feature, Grid, Reply};
use crate::{Column, Table, Threads};

/// The most features in a dense slab: one cache line of codes for each row.
pub const SLAB: usize = 32;

/// Rows are binned in blocks that stay in the cache while each feature is read from them.
const BLOCK: usize = 2048;

/// A slab of more codes than this is read from main memory.
const CACHED_CODES: usize = 1 << 22;

/// Neighbouring features whose codes are stored and summed together.
pub struct Slab {
    pub features: Range<usize>,
    pub codes: Codes,
    /// For each feature in turn, its stored rows by ascending code.
    order: Buffer<u32>,
    /// For each feature and code in turn, where its rows end among the feature's.
    ends: Vec<u32>,
    /// Each feature's first entry in `ends`, and in `order`; then the end of both.
    first_code: Vec<usize>,
    first_stored: Vec<usize>,
    /// For each feature and code in turn, whether a value differs from the bin's upper edge.
    mixed: Vec<bool>,
}

pub enum Codes {
    /// `stride` codes for each row, and then [`SLAB`] spare ones so that any row can be read whole.
    Dense { codes: Buffer<u16>, stride: usize },
    /// Each row's stored features, counted from the slab's first, with their codes.
    Sparse { entries: Vec<(u32, u16)>, row_starts: Vec<usize> },
}

pub struct Binned {
    pub slabs: Vec<Slab>,
    /// Each feature's slab.
    pub slab_of: Vec<u32>,
}

impl Binned {
    /// Bins these rows of an encoded table.
    pub fn new(
        table: &Table,
        rows: Range<usize>,
        (grid, bands): (&Grid, &[Range<usize>]),
        threads: Threads,
    ) -> Self {
        let runs: Vec<_> = bands.iter().flat_map(|band| slab_ranges(grid, band.clone())).collect();
        let slab_of =
            runs.iter().zip(0..).flat_map(|(run, slab)| run.clone().map(move |_| slab)).collect();
        let slabs = threads.for_work(5 * rows.len() * grid.features.len()).map(runs, |run| {
            let (features, columns) = (&grid.features[run.clone()], &table.columns[run.clone()]);
            let mut slab = Slab::empty(run, features);
            match features[0].sparse {
                true => slab.bin_sparse(features, columns, rows.clone()),
                false => slab.bin_dense(features, columns, rows.clone()),
            }
            slab
        });
        Self { slabs, slab_of }
    }

    /// The reply to [`Step::Bin`](crate::rows::Step::Bin).
    pub fn occupancy(&self) -> Reply {
        let features = self
            .slabs
            .iter()
            .flat_map(|slab| slab.first_code.windows(2).map(|own| &slab.ends[own[0]..own[1]]));
        let used = features.flat_map(|ends| {
            ends.iter().scan(0, |start, &end| Some(u64::from(end - std::mem::replace(start, end))))
        });
        let mixed = self.slabs.iter().flat_map(|slab| &slab.mixed);
        let codes = self.slabs.iter().map(|slab| slab.mixed.len()).sum();
        let mut sums = vec![Vec::with_capacity(codes), Vec::with_capacity(codes)];
        sums[0].extend(used);
        sums[1].extend(mixed.map(|&mixed| u64::from(mixed)));
        sums.into()
    }

    /// The rows that are stored under these codes of a feature.
    #[inline(always)]
    pub fn rows(&self, feature: usize, codes: Range<usize>) -> &[u32] {
        let slab = &self.slabs[self.slab_of[feature] as usize];
        let at = feature - slab.features.start;
        let (ends, order) =
            (&slab.ends[slab.first_code[at]..], &slab.order[slab.first_stored[at]..]);
        let start = |code: usize| code.checked_sub(1).map_or(0, |before| ends[before] as usize);
        &order[start(codes.start)..start(codes.end)]
    }

    /// A dense feature's codes, and the distance between those of two rows.
    #[inline]
    pub fn dense_codes(&self, feature: usize) -> Option<(&[u16], usize)> {
        let slab = &self.slabs[self.slab_of[feature] as usize];
        match &slab.codes {
            Codes::Dense { codes, stride } => {
                Some((&codes[feature - slab.features.start..], *stride))
            }
            Codes::Sparse { .. } => None,
        }
    }
}

/// Reads these rows' codes from [`Binned::dense_codes`]. With nothing else in the loop, many of
/// its cache misses overlap.
pub fn read_codes((codes, stride): (&[u16], usize), rows: &[u32], out: &mut Vec<u16>) {
    out.clear();
    out.extend(rows.iter().map(|&row| codes[row as usize * stride]));
}

/// Cuts a band into runs of sparse features, and even slabs of dense ones.
fn slab_ranges(grid: &Grid, band: Range<usize>) -> Vec<Range<usize>> {
    let mut slabs = Vec::new();
    let mut first = band.start;
    for run in grid.features[band].chunk_by(|a, b| a.sparse == b.sparse) {
        let count = if run[0].sparse { 1 } else { run.len().div_ceil(SLAB) };
        let start = |slab: usize| first + run.len() * slab / count;
        slabs.extend((0..count).map(|slab| start(slab)..start(slab + 1)));
        first += run.len();
    }
    slabs
}

fn differs_from_edge(feature: &Feature, code: usize, value: f64) -> bool {
    feature.edges.get(code.wrapping_sub(1)) != Some(&value)
}

impl Slab {
    fn empty(range: Range<usize>, features: &[Feature]) -> Self {
        let mut codes = 0;
        let mut first_code = vec![0];
        first_code.extend(features.iter().map(|feature| (codes += feature.codes(), codes).1));
        Self {
            features: range,
            codes: Codes::Sparse { entries: Vec::new(), row_starts: Vec::new() },
            order: Buffer::default(),
            ends: vec![0; codes],
            first_code,
            first_stored: vec![0],
            mixed: vec![false; codes],
        }
    }

    fn bin_dense(&mut self, features: &[Feature], columns: &[Column], rows: Range<usize>) {
        let (count, width) = (rows.len(), features.len());
        // A row that straddles two cache lines costs two misses, so some are padded.
        let is_padded = 4 * width > 3 * width.next_power_of_two()
            || (2 * width > SLAB && count * width > CACHED_CODES);
        let stride = if is_padded { width.next_power_of_two() } else { width };
        let mut codes = Buffer::zeroed(count * stride + SLAB);
        // Until a feature's rows are sorted, its part of `order` holds its codes.
        self.order = Buffer::zeroed(count * width);
        let coders: Vec<_> = features.iter().map(Coder::new).collect();
        let mut values = vec![0.0; BLOCK.min(count)];
        for first in (0..count).step_by(BLOCK) {
            let values = &mut values[..BLOCK.min(count - first)];
            for (at, feature) in features.iter().enumerate() {
                let found = &mut self.order[at * count + first..][..values.len()];
                columns[at].read(rows.start + first, values);
                coders[at].code(values, found);
                let block = codes[first * stride + at..].chunks_mut(stride);
                block.zip(&*found).for_each(|(row, &code)| row[0] = code as u16);
                if feature.has_ties {
                    let mixed = &mut self.mixed[self.first_code[at]..];
                    for (&code, &value) in found.iter().zip(&*values) {
                        if differs_from_edge(feature, code as usize, value) {
                            mixed[code as usize] = true;
                        }
                    }
                }
            }
        }
        self.codes = Codes::Dense { codes, stride };
        let mut column_codes = Vec::with_capacity(count);
        for (at, feature) in features.iter().enumerate() {
            column_codes.clear();
            column_codes.extend(self.order[at * count..][..count].iter().map(|&code| code as u16));
            self.sort_rows(at, feature, column_codes.iter().copied().zip(0..));
        }
    }

    fn bin_sparse(&mut self, features: &[Feature], columns: &[Column], rows: Range<usize>) {
        let mut stored: Vec<(u16, u32)> = Vec::new();
        let mut ends = vec![0];
        for (at, (feature, column)) in features.iter().zip(columns).enumerate() {
            if let Column::Sparse { rows: held, values } = column {
                let from = held.partition_point(|&row| (row as usize) < rows.start);
                let here = held[from..].iter().map(|&row| row as usize).zip(&values[from..]);
                for (row, &value) in
                    here.take_while(|(row, _)| rows.contains(row)).filter(|entry| *entry.1 != 0.0)
                {
                    let code = feature.code(value);
                    self.mixed[self.first_code[at] + usize::from(code)] |=
                        differs_from_edge(feature, code.into(), value);
                    stored.push((code, (row - rows.start) as u32));
                }
            }
            ends.push(stored.len());
        }
        let mut row_starts = vec![0; rows.len() + 2];
        stored.iter().for_each(|&(_, row)| row_starts[row as usize + 2] += 1);
        (2..row_starts.len()).for_each(|row| row_starts[row] += row_starts[row - 1]);
        let mut entries = vec![(0, 0); stored.len()];
        self.order = Buffer::zeroed(stored.len());
        for (at, feature) in features.iter().enumerate() {
            let stored = &stored[ends[at]..ends[at + 1]];
            self.sort_rows(at, feature, stored.iter().copied());
            for &(code, row) in stored {
                let next = &mut row_starts[row as usize + 1];
                entries[*next] = (at as u32, code);
                *next += 1;
            }
        }
        self.codes = Codes::Sparse { entries, row_starts };
    }

    /// Counting sort of a feature's `(code, row)` pairs. Features must come in order.
    fn sort_rows(
        &mut self,
        at: usize,
        feature: &Feature,
        stored: impl Iterator<Item = (u16, u32)> + Clone,
    ) {
        let cursors = &mut self.ends[self.first_code[at]..][..feature.codes()];
        stored.clone().for_each(|(code, _)| cursors[usize::from(code)] += 1);
        let count =
            cursors.iter_mut().fold(0, |next, cursor| next + std::mem::replace(cursor, next));
        let order = &mut self.order[self.first_stored[at]..];
        for (code, row) in stored {
            let cursor = &mut cursors[usize::from(code)];
            order[*cursor as usize] = row;
            *cursor += 1;
        }
        self.first_stored.push(self.first_stored[at] + count as usize);
    }
}
