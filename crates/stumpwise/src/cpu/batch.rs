//! Rows that are about to be added to cells.

use std::ops::Range;

use crate::rows::Channels;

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

#[inline(always)]
pub fn sum_cells<const WIDTH: usize>(run: &[u64]) -> [u64; WIDTH] {
    let mut sum = [0; WIDTH];
    for cell in run.as_chunks::<WIDTH>().0 {
        add_cell(&mut sum, cell);
    }
    sum
}
