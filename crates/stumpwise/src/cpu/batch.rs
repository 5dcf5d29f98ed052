//! Rows that are about to be added to cells, with their contributions, and the loops that add up
//! runs of rows or of cells.
//!
//! All sums wrap. So adding a negated contribution takes a row out of a cell again, and adding the
//! difference of two contributions updates it.

use stumpwise_model::support::check_interrupt;
use stumpwise_model::{Result, vectorized};

use crate::backend::{Channels, add_cell};

/// Adding this many contributions takes far longer than a check for an interrupt.
const LONG_BATCH: usize = 2048;

/// Rows to add, with what each adds.
#[derive(Default)]
pub struct RowBatch {
    pub rows: Vec<u32>,
    /// Each row's active class, for [`Channels::ClassWeights`].
    pub classes: Vec<u16>,
    /// Each row's [contributions](Channels::contributions_per_row).
    pub contributions: Vec<u64>,
    /// What each row adds to the count of [`Channels::ClassWeights`]: 1, or 0 if only its weight
    /// changes, or -1 if it is taken out.
    pub count_per_row: u64,
    /// Scratch space for the rows' new weights.
    pub new_weights: Vec<f64>,
}

/// Neighbouring rows of a batch that go to the same cell.
#[derive(Clone, Copy)]
pub struct RowRun {
    /// Where it ends in the batch. It starts where the run before it ends.
    pub end: usize,
    pub cell: usize,
}

impl RowBatch {
    /// Empties it, for rows that are not yet in the cells.
    pub fn reset_for_rows(&mut self) {
        self.clear();
        self.count_per_row = 1;
    }

    /// Empties it, for changes to the weights of rows that are in the cells already.
    pub fn reset_for_changes(&mut self) {
        self.clear();
        self.count_per_row = 0;
    }

    pub fn clear(&mut self) {
        self.rows.clear();
        self.classes.clear();
        self.contributions.clear();
    }

    /// Checks for an interrupt, unless adding these rows is too quick to be worth it.
    #[inline]
    pub fn check_interrupt_if_long(&self) -> Result<()> {
        if self.contributions.len() >= LONG_BATCH { check_interrupt() } else { Ok(()) }
    }

    /// Makes adding the rows take them out.
    pub fn negate(&mut self) {
        self.contributions.iter_mut().for_each(|sum| *sum = sum.wrapping_neg());
        self.count_per_row = self.count_per_row.wrapping_neg();
    }

    /// Keeps the rows that pass, in a batch of class weights. It has no branch for each row.
    pub fn retain(&mut self, passes: impl Fn(u32) -> bool) {
        let mut kept = 0;
        for at in 0..self.rows.len() {
            let row = self.rows[at];
            self.rows[kept] = row;
            self.classes[kept] = self.classes[at];
            self.contributions[kept] = self.contributions[at];
            kept += usize::from(passes(row));
        }
        self.rows.truncate(kept);
        self.classes.truncate(kept);
        self.contributions.truncate(kept);
    }

    /// Adds the row at this position to one cell.
    #[inline(always)]
    pub fn add_row_to(&self, at: usize, channels: Channels, cell: &mut [u64]) {
        if let Channels::ClassWeights { classes, counted } = channels {
            let sum = &mut cell[usize::from(self.classes[at])];
            *sum = sum.wrapping_add(self.contributions[at]);
            if counted {
                cell[classes] = cell[classes].wrapping_add(self.count_per_row);
            }
        } else {
            add_cell(cell, &self.contributions[at * cell.len()..]);
        }
    }

    /// Adds every row to one cell.
    pub fn add_all_to(&self, channels: Channels, cell: &mut [u64]) {
        add_row_runs(self, &[RowRun { end: self.rows.len(), cell: 0 }], channels, cell);
    }
}

vectorized! {
    /// Adds each run of rows to its cell.
    pub fn add_row_runs(batch: &RowBatch, runs: &[RowRun], channels: Channels, cells: &mut [u64]) {
        let (width, mut start) = (channels.width(), 0);
        for &RowRun { end, cell } in runs {
            let cell = &mut cells[cell * width..][..width];
            match channels {
                Channels::ClassWeights { classes: 2, .. } => {
                    // In registers, since each addition to the same memory waits for the last.
                    let (mut both, mut second) = (0u64, 0u64);
                    let weights = batch.contributions[start..end].iter();
                    for (&weight, &class) in weights.zip(&batch.classes[start..end]) {
                        // All ones for class 1, and 0 for class 0.
                        let if_second = u64::from(class).wrapping_neg();
                        both = both.wrapping_add(weight);
                        second = second.wrapping_add(weight & if_second);
                    }
                    let count = batch.count_per_row.wrapping_mul((end - start) as u64);
                    add_cell(cell, &[both.wrapping_sub(second), second, count]);
                }
                Channels::ClassWeights { .. } => {
                    (start..end).for_each(|at| batch.add_row_to(at, channels, cell));
                }
                _ => reduce_cells::<true>(&batch.contributions[start * width..end * width], cell),
            }
            start = end;
        }
    }
}

/// Overwrites `total` with the sum of some cells of its own width.
#[inline(always)]
pub fn write_total(cells: &[u64], total: &mut [u64]) {
    reduce_cells::<false>(cells, total);
}

/// The totals of the first `CHANNELS` channels of some cells of this width.
#[inline(always)]
pub fn channel_totals<const CHANNELS: usize>(mut cells: &[u64], width: usize) -> [u64; CHANNELS] {
    let mut totals = [0; CHANNELS];
    while let Some(channels) = cells.first_chunk::<CHANNELS>() {
        add_cell(&mut totals, channels);
        cells = cells.get(width..).unwrap_or_default();
    }
    totals
}

/// Sums some cells, and adds that to `total` if `ADDS` or else overwrites it. The channels are
/// taken 8, 4, 2 or 1 at a time, since totals of a fixed number of them stay in registers.
#[inline(always)]
fn reduce_cells<const ADDS: bool>(cells: &[u64], total: &mut [u64]) {
    match total.len() {
        2 => reduce_channels::<ADDS, 2>(cells, &mut total[..2], &mut 0),
        4 => reduce_channels::<ADDS, 4>(cells, &mut total[..4], &mut 0),
        _ => {
            let next_channel = &mut 0;
            reduce_channels::<ADDS, 8>(cells, total, next_channel);
            reduce_channels::<ADDS, 4>(cells, total, next_channel);
            reduce_channels::<ADDS, 2>(cells, total, next_channel);
            reduce_channels::<ADDS, 1>(cells, total, next_channel);
        }
    }
}

/// Does that for `CHANNELS` channels at a time, while so many are left from `next_channel` on.
#[inline(always)]
fn reduce_channels<const ADDS: bool, const CHANNELS: usize>(
    cells: &[u64],
    total: &mut [u64],
    next_channel: &mut usize,
) {
    let width = total.len();
    while let Some(own) = total[*next_channel..].first_chunk_mut::<CHANNELS>() {
        let sums =
            channel_totals::<CHANNELS>(cells.get(*next_channel..).unwrap_or_default(), width);
        if ADDS {
            add_cell(own, &sums);
        } else {
            *own = sums;
        }
        *next_channel += CHANNELS;
    }
}
