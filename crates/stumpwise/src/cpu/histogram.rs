//! The cells of one slab for one node: adding rows to them, and merging them into coarser ones.

use std::ops::Range;

use super::binned::{Codes, SLAB, Slab};
use super::buffer::{Buffer, Spares, prefetch};
use crate::rows::{Channels, Grid, Layout, Probe, cell_of};

/// How many rows have their cells found at once.
const BLOCK: usize = 16;

/// How many rows ahead their codes are fetched.
const AHEAD: usize = 48;

/// Rows to add, with what each adds. Amounts wrap, so a difference can be added too.
pub struct Batch {
    pub rows: Vec<u32>,
    pub groups: Vec<u16>,
    pub amounts: Vec<u64>,
    /// What each adds to the count of [`Channels::Groups`]: 0 for rows that are counted already.
    pub count: u64,
}

impl Default for Batch {
    fn default() -> Self {
        Self { rows: Vec::new(), groups: Vec::new(), amounts: Vec::new(), count: 1 }
    }
}

impl Batch {
    /// Empties it, for rows that each add this to the count.
    pub fn reset(&mut self, count: u64) {
        self.clear();
        self.count = count;
    }

    /// Makes adding the rows take them out.
    pub fn negate(&mut self) {
        self.amounts.iter_mut().for_each(|amount| *amount = amount.wrapping_neg());
        self.count = self.count.wrapping_neg();
    }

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
            if counted {
                cell[groups] = cell[groups].wrapping_add(self.count);
            }
        } else {
            add_cell(cell, &self.amounts[at * cell.len()..]);
        }
    }

    /// Adds every row to one cell.
    pub fn add_all_to(&self, channels: Channels, cell: &mut [u64]) {
        self.add_run_to(0..self.rows.len(), channels, cell);
    }

    /// Adds the rows at these positions to one cell.
    #[inline]
    pub fn add_run_to(&self, run: Range<usize>, channels: Channels, cell: &mut [u64]) {
        match channels {
            Channels::Groups { groups: 2, .. } => {
                // In registers, since adding to the same memory again and again waits on itself.
                let (mut all, mut second) = (0u64, 0u64);
                for (&amount, &group) in
                    self.amounts[run.clone()].iter().zip(&self.groups[run.clone()])
                {
                    all = all.wrapping_add(amount);
                    second = second.wrapping_add(amount & u64::from(group).wrapping_neg());
                }
                add_cell(
                    cell,
                    &[all.wrapping_sub(second), second, self.count.wrapping_mul(run.len() as u64)],
                );
            }
            Channels::Newton { outputs: 1 } => {
                add_cell(cell, &sum_cells::<4>(&self.amounts[4 * run.start..4 * run.end]))
            }
            _ => run.for_each(|at| self.add_to(at, channels, cell)),
        }
    }
}

#[inline(always)]
pub fn add_cell(cell: &mut [u64], more: &[u64]) {
    for (sum, more) in cell.iter_mut().zip(more) {
        *sum = sum.wrapping_add(*more);
    }
}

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
    fn start(&self, layout: &Layout, feature: usize) -> usize {
        self.totals() + layout.starts[feature] - layout.starts[self.slab.features.start]
    }

    /// Where a feature's sums lie among the slab's.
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
                let sums = &mut *self.sums;
                for (at, &row) in batch.rows.iter().enumerate() {
                    for &(feature, code) in
                        &entries[row_starts[row as usize]..row_starts[row as usize + 1]]
                    {
                        let (total, feature) = (feature as usize, first + feature as usize);
                        let binned = origin(feature).wrapping_add(cell_of(code, layout.shifts[feature]));
                        let is_rare = layout.starts[feature] == layout.starts[feature + 1];
                        let cell = std::hint::select_unpredictable(is_rare, total, binned);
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
                sum_run(cells, &mut overview[start + (feature - own.start) * width..][..width]);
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
        out[..totals].copy_from_slice(&sums[..totals]);
        for &feature in
            frame.grid.ordered(own.clone()).iter().chain(frame.grid.categorical(own.clone()))
        {
            let first = frame.grid.features[feature].cells(fine.shifts[feature]).start;
            let (sums, out) =
                (&sums[frame.range(fine, feature)], &mut out[frame.range(coarse, feature)]);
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
        sum_run(head, first_cell);
        // Short runs of narrow cells are the common case, and need their lengths known.
        let done = match (width, shift) {
            (2, 1) => sum_whole_runs::<2, 4>(rest, out),
            (2, 2) => sum_whole_runs::<2, 8>(rest, out),
            (2, 3) => sum_whole_runs::<2, 16>(rest, out),
            (4, 1) => sum_whole_runs::<4, 8>(rest, out),
            (4, 2) => sum_whole_runs::<4, 16>(rest, out),
            _ => 0,
        };
        for (run, cell) in rest[(done * width) << shift..].chunks(width << shift).zip(out[done * width..].chunks_exact_mut(width)) {
            sum_run(run, cell);
        }
    }
}

/// Sums each whole run of `RUN` numbers into a cell, and returns how many there were.
/// It is kept out of line: with wider vectors the compiler turns it into slow gathers.
#[inline(never)]
fn sum_whole_runs<const WIDTH: usize, const RUN: usize>(fine: &[u64], out: &mut [u64]) -> usize {
    let runs = fine.as_chunks::<RUN>().0;
    for (run, cell) in runs.iter().zip(out.as_chunks_mut::<WIDTH>().0) {
        *cell = sum_cells(run);
    }
    runs.len()
}

#[inline(always)]
fn sum_run(run: &[u64], cell: &mut [u64]) {
    match cell.len() {
        2 => cell.copy_from_slice(&sum_cells::<2>(run)),
        3 => cell.copy_from_slice(&sum_cells::<3>(run)),
        4 => cell.copy_from_slice(&sum_cells::<4>(run)),
        width => {
            cell.copy_from_slice(&run[..width]);
            for more in run[width..].chunks_exact(width) {
                add_cell(cell, more);
            }
        }
    }
}

#[inline(always)]
fn sum_cells<const WIDTH: usize>(run: &[u64]) -> [u64; WIDTH] {
    let mut sum = [0; WIDTH];
    for cell in run.as_chunks::<WIDTH>().0 {
        add_cell(&mut sum, cell);
    }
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
        let Some(last_cell) = (sums.len() / width).checked_sub(1) else { return };
        assert!(sums.len() <= u32::MAX as usize, "a slab's cells are bounded by the resolution");
        let fetch = |row: &u32| prefetch(codes.0.as_ptr().wrapping_add(*row as usize * codes.1));
        batch.rows.iter().take(AHEAD).for_each(fetch);
        let mut places = [[0u32; SLAB]; BLOCK];
        for (block, rows) in batch.rows.chunks(BLOCK).enumerate() {
            let first = block * BLOCK;
            batch.rows.get(first + AHEAD..first + AHEAD + BLOCK).unwrap_or_default().iter().for_each(fetch);
            match lanes.used {
                0..=16 => lanes.find::<16>(codes, rows, (last_cell as u32, width as u32), &mut places),
                _ => lanes.find::<SLAB>(codes, rows, (last_cell as u32, width as u32), &mut places),
            }
            let places = places[..rows.len()].iter().map(|places| &places[..lanes.used]);
            // SAFETY: each place is the start of a cell no later than the last.
            unsafe { add_rows(sums, places, channels, batch, first) };
        }
    }
}

impl Lanes {
    /// Finds where the cells of each row begin, for the first `LANES` features.
    #[inline(always)]
    fn find<const LANES: usize>(
        &self,
        (codes, stride): (&[u16], usize),
        rows: &[u32],
        (last_cell, width): (u32, u32),
        places: &mut [[u32; SLAB]],
    ) {
        // Copies, so that the compiler knows that writing a place changes none of them.
        let (shifts, origins) = (self.shifts, self.origins);
        for (&row, places) in rows.iter().zip(places) {
            let Some(&row) = codes[row as usize * stride..].first_chunk::<LANES>() else {
                continue;
            };
            let mut found = [0; LANES];
            for lane in 0..LANES {
                let shift = shifts[lane] & 31;
                let cell = (u32::from(row[lane]) + ((1 << shift) - 1)) >> shift;
                found[lane] = cell.wrapping_add(origins[lane]).min(last_cell).wrapping_mul(width);
            }
            places[..LANES].copy_from_slice(&found);
        }
    }
}

/// Adds the batch's rows from `first` on, each to the cells that begin at its places.
///
/// # Safety
/// A whole cell must lie in `sums` from each place on.
#[inline(always)]
unsafe fn add_rows<'a>(
    sums: &mut [u64],
    places: impl Iterator<Item = &'a [u32]> + Clone,
    channels: Channels,
    batch: &Batch,
    first: usize,
) {
    let width = channels.width();
    // SAFETY: each offset, with its amounts, ends within a cell.
    unsafe {
        match channels {
            Channels::Groups { groups, counted } => {
                let (row_groups, amounts) = (&batch.groups[first..], &batch.amounts[first..]);
                for (at, places) in places.clone().enumerate() {
                    add_at(sums, places, usize::from(row_groups[at]).min(width - 1), [amounts[at]]);
                }
                if counted && batch.count != 0 {
                    places.for_each(|places| add_at(sums, places, groups, [batch.count]));
                }
            }
            Channels::Newton { outputs: 1 } => {
                for (places, &amounts) in places.zip(&batch.amounts.as_chunks::<4>().0[first..]) {
                    add_at(sums, places, 0, amounts);
                }
            }
            _ => {
                for (places, amounts) in
                    places.zip(batch.amounts[first * width..].chunks_exact(width))
                {
                    let (eights, rest) = amounts.as_chunks::<8>();
                    let (pairs, last) = rest.as_chunks::<2>();
                    for (at, &amounts) in eights.iter().enumerate() {
                        add_at(sums, places, 8 * at, amounts);
                    }
                    for (at, &amounts) in pairs.iter().enumerate() {
                        add_at(sums, places, 8 * eights.len() + 2 * at, amounts);
                    }
                    if let &[amount] = last {
                        add_at(sums, places, width - 1, [amount]);
                    }
                }
            }
        }
    }
}

/// Adds the amounts to the sums that begin `offset` after each place.
///
/// # Safety
/// All those sums must lie in `sums`.
#[inline(always)]
unsafe fn add_at<const N: usize>(
    sums: &mut [u64],
    places: &[u32],
    offset: usize,
    amounts: [u64; N],
) {
    let first = sums.as_mut_ptr().wrapping_add(offset);
    let (fours, rest) = places.as_chunks::<4>();
    for four in fours {
        for &place in four {
            // SAFETY: the caller vouches for every place.
            add_cell(unsafe { &mut *first.add(place as usize).cast::<[u64; N]>() }, &amounts);
        }
    }
    for &place in rest {
        // SAFETY: as above.
        add_cell(unsafe { &mut *first.add(place as usize).cast::<[u64; N]>() }, &amounts);
    }
}
