//! Rows that are about to be added to cells.

use crate::rows::Channels;

/// Rows to add, with what each adds. Amounts wrap, so a difference can be added too.
#[derive(Default)]
pub struct Batch {
    pub rows: Vec<u32>,
    pub groups: Vec<u16>,
    pub amounts: Vec<u64>,
    /// What each adds to the count of [`Channels::Groups`]: 0 for rows that are counted already.
    pub count: u64,
    /// Space for new weights.
    pub weights: Vec<f64>,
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

    /// Keeps those of some weighted rows that pass.
    pub fn retain(&mut self, passes: impl Fn(u32) -> bool) {
        let mut kept = 0;
        for at in 0..self.rows.len() {
            let row = self.rows[at];
            (self.rows[kept], self.groups[kept], self.amounts[kept]) =
                (row, self.groups[at], self.amounts[at]);
            kept += usize::from(passes(row));
        }
        self.rows.truncate(kept);
        self.groups.truncate(kept);
        self.amounts.truncate(kept);
    }

    /// Adds the row at this position to one cell: the plain twin of the dense kernel.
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
        sum_runs(self, &[(self.rows.len(), 0)], channels, cell);
    }
}

vectorized! {
    /// Adds runs of rows to cells. Each is given by where it ends, and the number of its cell.
    pub fn sum_runs(batch: &Batch, runs: &[(usize, usize)], channels: Channels, cells: &mut [u64]) {
        let (width, mut start) = (channels.width(), 0);
        for &(end, at) in runs {
            let cell = &mut cells[at * width..][..width];
            match channels {
                Channels::Groups { groups: 2, .. } => {
                    // In registers, since adding to the same memory again and again waits on itself.
                    let (mut all, mut second) = (0u64, 0u64);
                    for (&amount, &group) in batch.amounts[start..end].iter().zip(&batch.groups[start..end]) {
                        all = all.wrapping_add(amount);
                        second = second.wrapping_add(amount & u64::from(group).wrapping_neg());
                    }
                    add_cell(cell, &[all.wrapping_sub(second), second, batch.count.wrapping_mul((end - start) as u64)]);
                }
                Channels::Groups { .. } => (start..end).for_each(|at| batch.add_to(at, channels, cell)),
                _ => sum_run::<true>(&batch.amounts[start * width..end * width], cell),
            }
            start = end;
        }
    }
}

#[inline(always)]
pub fn add_cell(cell: &mut [u64], more: &[u64]) {
    for (sum, more) in cell.iter_mut().zip(more) {
        *sum = sum.wrapping_add(*more);
    }
}

/// Sums the `LANES` channels that begin every `width` numbers.
#[inline(always)]
pub fn sum_cells<const LANES: usize>(mut run: &[u64], width: usize) -> [u64; LANES] {
    let mut sum = [0; LANES];
    while let Some(lanes) = run.first_chunk::<LANES>() {
        add_cell(&mut sum, lanes);
        run = run.get(width..).unwrap_or_default();
    }
    sum
}

/// Sums a run of cells into one, or if `ADDS` adds them to it. Its channels go in blocks of
/// fixed sizes, which stay in registers.
#[inline(always)]
pub fn sum_run<const ADDS: bool>(run: &[u64], cell: &mut [u64]) {
    #[inline(always)]
    fn block<const ADDS: bool, const LANES: usize>(
        run: &[u64],
        cell: &mut [u64],
        first: &mut usize,
    ) {
        let width = cell.len();
        while let Some(lanes) = cell[*first..].first_chunk_mut::<LANES>() {
            let sum = sum_cells::<LANES>(run.get(*first..).unwrap_or_default(), width);
            if ADDS {
                add_cell(lanes, &sum)
            } else {
                *lanes = sum
            }
            *first += LANES;
        }
    }
    match cell.len() {
        2 => block::<ADDS, 2>(run, &mut cell[..2], &mut 0),
        4 => block::<ADDS, 4>(run, &mut cell[..4], &mut 0),
        _ => {
            let first = &mut 0;
            block::<ADDS, 8>(run, cell, first);
            block::<ADDS, 4>(run, cell, first);
            block::<ADDS, 2>(run, cell, first);
            block::<ADDS, 1>(run, cell, first);
        }
    }
}
