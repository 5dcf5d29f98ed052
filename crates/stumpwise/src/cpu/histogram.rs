//! The cells of one slab for one node: adding rows to them, and merging them into coarser ones.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::batch::{Batch, sum_cells, sum_run};
use super::binned::{Codes, SLAB, Slab};
use super::buffer::{Buffer, Spares, prefetch};
use super::dense::{Lanes, add_dense};
use crate::rows::{Channels, Grid, Layout, Probe, cell_of};

/// What all cells of a slab have in common.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub grid: &'a Grid,
    pub slab: &'a Slab,
    pub channels: Channels,
    pub spares: &'a Spares,
}

impl Frame<'_> {
    /// A sparse slab begins with a cell for each feature, which holds all sums of a rare one.
    fn totals(&self) -> usize {
        if let Codes::Sparse { .. } = self.slab.codes { self.slab.features.len() } else { 0 }
    }

    /// A feature's first cell among the slab's.
    #[inline(always)]
    fn start(&self, layout: &Layout, feature: usize) -> usize {
        self.totals() + layout.starts[feature] - layout.starts[self.slab.features.start]
    }

    /// Where a feature's sums lie among the slab's.
    #[inline(always)]
    fn range(&self, layout: &Layout, feature: usize) -> Range<usize> {
        self.start(layout, feature) * self.channels.width()
            ..self.start(layout, feature + 1) * self.channels.width()
    }

    fn len(&self, layout: &Layout) -> usize {
        self.start(layout, self.slab.features.end) * self.channels.width()
    }
}

/// A slab's part of a histogram.
pub struct Cells {
    sums: Buffer<u64>,
    pub resolution: u8,
}

impl Cells {
    pub fn zeroed(frame: Frame, resolution: u8) -> Self {
        Self { sums: frame.spares.zeroed(frame.len(frame.grid.layout(resolution))), resolution }
    }

    pub fn add(&mut self, frame: Frame, batch: &Batch) {
        let layout = frame.grid.layout(self.resolution);
        let (first, width) = (frame.slab.features.start, frame.channels.width());
        let to_slab = frame.totals().wrapping_sub(layout.starts[first]);
        let origin = |feature: usize| layout.origins[feature].wrapping_add(to_slab);
        match &frame.slab.codes {
            Codes::Dense { codes, stride } => {
                let mut lanes = Lanes {
                    shifts: [0; SLAB],
                    origins: [0; SLAB],
                    used: frame.slab.features.len(),
                };
                for (lane, feature) in frame.slab.features.clone().enumerate() {
                    (lanes.shifts[lane], lanes.origins[lane]) =
                        (layout.shifts[feature].into(), origin(feature) as u32);
                }
                add_dense(&mut self.sums, (codes, *stride), &lanes, frame.channels, batch);
            }
            Codes::Sparse { entries, row_starts } => {
                let own = frame.slab.features.clone();
                let (origins, shifts) = (&layout.origins[own.clone()], &layout.shifts[own.clone()]);
                let is_rare = &frame.grid.rare()[own];
                let place = |&(feature, code): &(u32, u16)| {
                    let feature = feature as usize;
                    // A rare feature looks up the first one's cells, which are in the cache.
                    let at = select_unpredictable(is_rare[feature], 0, feature);
                    let binned =
                        origins[at].wrapping_add(to_slab).wrapping_add(cell_of(code, shifts[at]));
                    select_unpredictable(is_rare[feature], feature, binned) * width
                };
                let sums = &mut *self.sums;
                for (at, &row) in batch.rows.iter().enumerate() {
                    if let Some(&ahead) = batch.rows.get(at + 6) {
                        let stored =
                            &entries[row_starts[ahead as usize]..row_starts[ahead as usize + 1]];
                        stored.chunks(8).take(8).for_each(|line| prefetch(line.as_ptr()));
                    }
                    let places = entries[row_starts[row as usize]..row_starts[row as usize + 1]]
                        .iter()
                        .map(place);
                    if let Channels::Groups { counted: false, .. } = frame.channels {
                        let (sums, amount) =
                            (&mut sums[usize::from(batch.groups[at])..], batch.amounts[at]);
                        places.for_each(|place| sums[place] = sums[place].wrapping_add(amount));
                    } else {
                        places.for_each(|place| {
                            batch.add_to(at, frame.channels, &mut sums[place..][..width])
                        });
                    }
                }
            }
        }
    }

    /// Turns a child's cells into its sibling's, or a parent's into its other child's.
    pub fn subtract(&mut self, part: &Self) {
        subtract(&mut self.sums, &part.sums);
    }

    /// The same sums at a resolution that is no finer.
    pub fn coarsened(&self, frame: Frame, resolution: u8) -> Self {
        let mut coarse =
            Self { sums: frame.spares.any(frame.len(frame.grid.layout(resolution))), resolution };
        self.merge_into(frame, frame.grid.layout(resolution), &mut coarse.sums);
        coarse
    }

    /// [`Cells::coarsened`], without a copy where nothing changes.
    pub fn into_coarsened(self, frame: Frame, resolution: u8) -> Self {
        if resolution == self.resolution {
            return self;
        }
        let coarse = self.coarsened(frame, resolution);
        self.recycle(frame.spares);
        coarse
    }

    pub fn recycle(self, spares: &Spares) {
        spares.keep(self.sums);
    }

    /// Appends the slab's part of an overview.
    pub fn append_overview(&self, frame: Frame, resolution: u8, overview: &mut Vec<u64>) {
        if frame.totals() > 0 {
            let (own, width, start) =
                (&frame.slab.features, frame.channels.width(), overview.len());
            overview.extend_from_slice(&self.sums[..frame.totals() * width]);
            for &feature in frame.grid.ordered(own.clone()) {
                let cells = &self.sums[frame.range(frame.grid.layout(self.resolution), feature)];
                sum_run::<false>(
                    cells,
                    &mut overview[start + (feature - own.start) * width..][..width],
                );
            }
            return;
        }
        let (layout, start) = (frame.grid.layout(resolution), overview.len());
        overview.resize(start + frame.len(layout), 0);
        self.merge_into(frame, layout, &mut overview[start..]);
    }

    /// Adds up a probe's cells, unless it asks for finer ones than these.
    pub fn answer(&self, frame: Frame, probe: &Probe, out: &mut [u64]) -> bool {
        let (feature, layout) = (probe.feature as usize, frame.grid.layout(self.resolution));
        let (held_shift, width) = (layout.shifts[feature], frame.channels.width());
        let Some(shift) = probe.shift.filter(|&shift| shift >= held_shift) else { return false };
        let held = frame.grid.features[feature].cells(held_shift);
        let from = cell_of(probe.first, held_shift).max(held.start);
        let to = (cell_of(probe.last, held_shift) + 1).min(held.end);
        if from < to {
            let sums = &self.sums[frame.range(layout, feature)];
            let skipped = cell_of(from as u16, shift - held_shift) - cell_of(probe.first, shift);
            let fine = &sums[(from - held.start) * width..(to - held.start) * width];
            merge_runs(fine, from, shift - held_shift, width, &mut out[skipped * width..]);
        }
        !held.is_empty()
    }

    fn merge_into(&self, frame: Frame, coarse: &Layout, out: &mut [u64]) {
        let (fine, width) = (frame.grid.layout(self.resolution), frame.channels.width());
        let (sums, totals, own) = (&*self.sums, frame.totals() * width, &frame.slab.features);
        if fine.cells() == coarse.cells() {
            return out.copy_from_slice(sums);
        }
        out[..totals].copy_from_slice(&sums[..totals]);
        let range = |layout, feature| frame.range(layout, feature);
        for &feature in
            frame.grid.ordered(own.clone()).iter().chain(frame.grid.categorical(own.clone()))
        {
            let first = fine.starts[feature].wrapping_sub(fine.origins[feature]);
            let (sums, out) = (&sums[range(fine, feature)], &mut out[range(coarse, feature)]);
            merge_runs(sums, first, coarse.shifts[feature] - fine.shifts[feature], width, out);
        }
    }
}

vectorized! {
    fn subtract(whole: &mut [u64], part: &[u64]) {
        whole.iter_mut().zip(part).for_each(|(sum, part)| *sum = sum.wrapping_sub(*part));
    }
}

vectorized! {
    /// Sums cells, of which the first is number `first`, in the runs that `cell_of` gives them.
    fn merge_runs(fine: &[u64], first: usize, shift: u8, width: usize, out: &mut [u64]) {
        if shift == 0 {
            return out[..fine.len()].copy_from_slice(fine);
        }
        let leading = (cell_of(first as u16, shift) << shift) + 1 - first;
        let (head, rest) = fine.split_at(fine.len().min(leading * width));
        let (first_cell, out) = out.split_at_mut(width);
        sum_run::<false>(head, first_cell);
        // Short runs of narrow cells are the common case, and need their lengths known.
        let done = match (width, shift) {
            (2, 1) => sum_whole_runs::<2, 4>(rest, out),
            (2, 2) => sum_whole_runs::<2, 8>(rest, out),
            (2, 3) => sum_whole_runs::<2, 16>(rest, out),
            (4, 1) => sum_whole_runs::<4, 8>(rest, out),
            (4, 2) => sum_whole_runs::<4, 16>(rest, out),
            _ => 0,
        };
        let (mut rest, mut out) = (&rest[(done * width) << shift..], &mut out[done * width..]);
        while !rest.is_empty() {
            let (run, cell);
            (run, rest) = rest.split_at(rest.len().min(width << shift));
            (cell, out) = out.split_at_mut(width);
            sum_run::<false>(run, cell);
        }
    }
}

/// Sums each whole run of `RUN` numbers into a cell, and returns how many there were.
/// It is kept out of line: with wider vectors the compiler turns it into slow gathers.
#[inline(never)]
fn sum_whole_runs<const WIDTH: usize, const RUN: usize>(fine: &[u64], out: &mut [u64]) -> usize {
    let runs = fine.as_chunks::<RUN>().0;
    for (run, cell) in runs.iter().zip(out.as_chunks_mut::<WIDTH>().0) {
        *cell = sum_cells(run, WIDTH);
    }
    runs.len()
}
