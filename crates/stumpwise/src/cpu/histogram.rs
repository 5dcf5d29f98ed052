//! The cells of one slab for one node: adding rows to them, and merging them into coarser ones.

use std::ops::Range;

use super::binned::{Codes, SLAB, Slab};
use super::buffer::{Buffer, prefetch};
use crate::rows::{Channels, Grid, Layout, Probe, cell_of};

/// How many rows ahead their codes are fetched, and how many have their cells found at once.
const AHEAD: usize = 16;

/// Rows to add, with what each adds. Amounts wrap, so a difference can be added too.
#[derive(Default)]
pub struct Batch {
    pub rows: Vec<u32>,
    pub groups: Vec<u16>,
    pub amounts: Vec<u64>,
    /// Whether the rows are in the cells already, and so must not be counted again.
    pub is_update: bool,
}

impl Batch {
    pub fn clear(&mut self) {
        self.rows.clear();
        self.groups.clear();
        self.amounts.clear();
    }

    /// Adds the row at this position to one cell: the plain twin of [`Cells::add`].
    #[inline(always)]
    pub fn add_to(&self, at: usize, channels: Channels, cell: &mut [u64]) {
        if let Channels::Groups { groups, counted } = channels {
            let sum = &mut cell[usize::from(self.groups[at])];
            *sum = sum.wrapping_add(self.amounts[at]);
            if counted && !self.is_update {
                cell[groups] += 1;
            }
        } else {
            add_cell(cell, &self.amounts[at * cell.len()..]);
        }
    }

    /// Adds every row to one cell.
    pub fn add_all_to(&self, channels: Channels, cell: &mut [u64]) {
        match channels {
            Channels::Newton { outputs: 1 } => add_cell(cell, &sum_cells::<4>(&self.amounts)),
            _ => (0..self.rows.len()).for_each(|at| self.add_to(at, channels, cell)),
        }
    }
}

#[inline(always)]
pub fn add_cell(cell: &mut [u64], more: &[u64]) {
    cell.iter_mut().zip(more).for_each(|(sum, more)| *sum = sum.wrapping_add(*more));
}

/// What all cells of a slab have in common.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub grid: &'a Grid,
    pub slab: &'a Slab,
    pub channels: Channels,
}

impl Frame<'_> {
    /// Where some features' sums lie among the slab's.
    fn range(&self, layout: &Layout, features: Range<usize>) -> Range<usize> {
        let at = |feature: usize| {
            (layout.starts[feature] - layout.starts[self.slab.features.start])
                * self.channels.width()
        };
        at(features.start)..at(features.end)
    }

    fn len(&self, layout: &Layout) -> usize {
        self.range(layout, self.slab.features.clone()).end
    }
}

/// A slab's part of a histogram.
#[derive(Clone, Default)]
pub struct Cells {
    sums: Buffer<u64>,
    pub resolution: u8,
}

impl Cells {
    pub fn zeroed(frame: Frame, resolution: u8) -> Self {
        Self { sums: Buffer::zeroed(frame.len(frame.grid.layout(resolution))), resolution }
    }

    pub fn add(&mut self, frame: Frame, batch: &Batch) {
        let layout = frame.grid.layout(self.resolution);
        let (first, width) = (frame.slab.features.start, frame.channels.width());
        // The position of a feature's cell 0, whether or not that cell is stored.
        let origin = |feature: usize| {
            let unused = frame.grid.features[feature].cells(layout.shifts[feature]).start;
            (layout.starts[feature] - layout.starts[first]).wrapping_sub(unused)
        };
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
                let sums = &mut *self.sums;
                for (at, &row) in batch.rows.iter().enumerate() {
                    for &(feature, code) in
                        &entries[row_starts[row as usize]..row_starts[row as usize + 1]]
                    {
                        let feature = first + feature as usize;
                        let cell =
                            origin(feature).wrapping_add(cell_of(code, layout.shifts[feature]));
                        batch.add_to(at, frame.channels, &mut sums[cell * width..][..width]);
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
        if resolution == self.resolution {
            return self.clone();
        }
        let mut coarse = Self::zeroed(frame, resolution);
        self.merge_into(frame, frame.grid.layout(resolution), &mut coarse.sums);
        coarse
    }

    /// [`Cells::coarsened`], without a copy where nothing changes.
    pub fn into_coarsened(self, frame: Frame, resolution: u8) -> Self {
        if resolution == self.resolution { self } else { self.coarsened(frame, resolution) }
    }

    /// The slab's part of an overview.
    pub fn overview(&self, frame: Frame, resolution: u8) -> Vec<u64> {
        let layout = frame.grid.overview(resolution);
        let mut sums = vec![0; frame.len(layout)];
        self.merge_into(frame, layout, &mut sums);
        sums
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
            let sums = &self.sums[frame.range(layout, feature..feature + 1)];
            let skipped = cell_of(from as u16, shift - held_shift) - cell_of(probe.first, shift);
            let fine = &sums[(from - held.start) * width..(to - held.start) * width];
            merge_runs(fine, from, shift - held_shift, width, &mut out[skipped * width..]);
        }
        true
    }

    fn merge_into(&self, frame: Frame, coarse: &Layout, out: &mut [u64]) {
        let (fine, width) = (frame.grid.layout(self.resolution), frame.channels.width());
        let sums = &*self.sums;
        for feature in frame.slab.features.clone() {
            let sums = &sums[frame.range(fine, feature..feature + 1)];
            let out = &mut out[frame.range(coarse, feature..feature + 1)];
            if out.len() == width {
                sums.chunks_exact(width).for_each(|cell| add_cell(out, cell));
            } else {
                let first = frame.grid.features[feature].cells(fine.shifts[feature]).start;
                merge_runs(sums, first, coarse.shifts[feature] - fine.shifts[feature], width, out);
            }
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
        let runs = std::iter::once(head).chain(rest.chunks(width << shift));
        for (run, cell) in runs.zip(out.chunks_exact_mut(width)) {
            match width {
                2 => cell.copy_from_slice(&sum_cells::<2>(run)),
                3 => cell.copy_from_slice(&sum_cells::<3>(run)),
                4 => cell.copy_from_slice(&sum_cells::<4>(run)),
                _ => run.chunks_exact(width).for_each(|more| add_cell(cell, more)),
            }
        }
    }
}

#[inline(always)]
fn sum_cells<const WIDTH: usize>(run: &[u64]) -> [u64; WIDTH] {
    let mut sum = [0; WIDTH];
    run.as_chunks::<WIDTH>().0.iter().for_each(|cell| add_cell(&mut sum, cell));
    sum
}

/// How each feature of a dense slab turns its code into a cell.
struct Lanes {
    shifts: [u32; SLAB],
    origins: [u32; SLAB],
    used: usize,
}

vectorized! {
    fn add_dense(sums: &mut [u64], codes: (&[u16], usize), lanes: &Lanes, channels: Channels, batch: &Batch) {
        let width = channels.width();
        let Some(cells) = (sums.len() / width).checked_sub(1) else { return };
        assert!(sums.len() <= u32::MAX as usize, "a slab's cells are bounded by the resolution");
        let last_cell = cells as u32;
        let mut places = [[0u32; SLAB]; AHEAD];
        for (block, rows) in batch.rows.chunks(AHEAD).enumerate() {
            for (at, (&row, places)) in rows.iter().zip(&mut places).enumerate() {
                if let Some(&coming) = batch.rows.get((block + 1) * AHEAD + at) {
                    prefetch(codes.0.as_ptr().wrapping_add(coming as usize * codes.1));
                }
                let row = &codes.0[row as usize * codes.1..][..SLAB];
                for lane in 0..SLAB {
                    let shift = lanes.shifts[lane] & 31;
                    let cell = (u32::from(row[lane]) + ((1 << shift) - 1)) >> shift;
                    places[lane] = cell.wrapping_add(lanes.origins[lane]).min(last_cell).wrapping_mul(width as u32);
                }
            }
            for (at, places) in (block * AHEAD..).zip(&places[..rows.len()]) {
                // SAFETY: each place is the start of a cell no later than the last.
                unsafe { add_row(sums, &places[..lanes.used], channels, batch, at) };
            }
        }
    }
}

/// Adds the batch's row `at` to the cells that start at `places`.
///
/// # Safety
/// A whole cell must lie in `sums` from each place on.
#[inline(always)]
unsafe fn add_row(sums: &mut [u64], places: &[u32], channels: Channels, batch: &Batch, at: usize) {
    let mut add = |offset: usize, amounts: &[u64]| {
        assert!(offset + amounts.len() <= channels.width());
        let mut add_at = |place: u32| {
            let start = place as usize + offset;
            // SAFETY: the amounts end within the cell, which the caller vouches for.
            add_cell(unsafe { sums.get_unchecked_mut(start..start + amounts.len()) }, amounts);
        };
        let (fours, rest) = places.as_chunks::<4>();
        fours.iter().for_each(|four| four.iter().for_each(|&place| add_at(place)));
        rest.iter().for_each(|&place| add_at(place));
    };
    match channels {
        Channels::Groups { groups, counted } => {
            add(batch.groups[at].into(), &[batch.amounts[at]]);
            if counted && !batch.is_update {
                add(groups, &[1]);
            }
        }
        Channels::Newton { outputs: 1 } => add(0, &{ batch.amounts.as_chunks::<4>().0[at] }),
        _ => add(0, &batch.amounts[at * channels.width()..][..channels.width()]),
    }
}
