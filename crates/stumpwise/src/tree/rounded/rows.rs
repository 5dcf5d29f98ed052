//! The rows of the tree that is being grown: their exact sums and counts.

use stumpwise_model::{Table, vectorized};

use crate::backend::{Channels, NodeCounts, RowCopy, add_cell};
use crate::plan::RoundedPlan;
use crate::prepare::ranks::RankedTable;
use crate::tree::Objective;

/// Additions to one cell wait for each other, and most rows of a category column share a few. So
/// rows take turns among this many copies of the cells, if they are this many for each sum.
/// `benchmarks.grid --groups "Public data"` measures both.
const CELL_COPIES: usize = 4;
const MIN_ROWS_PER_SUM_FOR_COPIES: usize = 4;

/// All rows of the table, as they are for one tree.
#[derive(Clone, Copy)]
pub struct TreeRows<'a> {
    pub copy: &'a RowCopy,
    pub objective: &'a Objective,
    pub table: &'a Table<'a>,
    pub ranked: &'a RankedTable,
    pub plan: RoundedPlan,
    /// Whether any row counts more than once.
    pub has_repeats: bool,
}

/// The rows of a node, ascending. Its children's take their place.
pub struct NodeRows<'r> {
    pub sampled: &'r mut [u32],
    /// With those that are not in the sample, if the tree is fitted to one.
    pub all: Option<&'r mut [u32]>,
}

impl<'r> NodeRows<'r> {
    pub fn all(&self) -> &[u32] {
        self.all.as_deref().unwrap_or(self.sampled)
    }

    pub fn into_all(self) -> &'r [u32] {
        self.all.unwrap_or(self.sampled)
    }
}

impl TreeRows<'_> {
    #[inline(always)]
    pub fn pairs_per_row(&self) -> usize {
        self.objective.channels.scores_per_row().max(1)
    }

    /// Adds some sampled rows to sums by channel.
    pub fn add(&self, rows: &[u32], sums: &mut [u64]) {
        add_rows(self, rows, sums);
    }

    /// Overwrites `cells` with `count` cells, and adds each of some sampled rows to the one at its
    /// entry in `positions`.
    pub fn sum_by_cell(&self, rows: &[u32], positions: &[u32], count: usize, cells: &mut Vec<u64>) {
        let len = count * self.objective.channels.width();
        let copies = if rows.len() >= MIN_ROWS_PER_SUM_FOR_COPIES * len { CELL_COPIES } else { 1 };
        cells.clear();
        cells.resize(copies * len, 0);
        let in_copy =
            |(at, &position): (usize, &u32)| (at & (copies - 1)) * count + position as usize;
        self.add_to_cells(rows.iter().zip(positions.iter().enumerate().map(in_copy)), cells);
        let (first, others) = cells.split_at_mut(len);
        others.chunks_exact(len).for_each(|copy| add_cell(first, copy));
        cells.truncate(len);
    }

    fn add_to_cells<'r>(&self, places: impl Iterator<Item = (&'r u32, usize)>, cells: &mut [u64]) {
        let (pairs, width) = (&self.copy.pairs[..], self.objective.channels.width());
        match self.objective.channels {
            Channels::ClassWeights { counted: false, .. } => {
                for (&row, at) in places {
                    let pair = pairs[row as usize];
                    cells[at * width + pair.numerator.to_bits() as usize] += pair.whole_weight();
                }
            }
            Channels::Gradients { outputs: 1 } if !self.has_repeats => {
                let cells = cells.as_chunks_mut::<4>().0;
                for (&row, at) in places {
                    let [hessian, positive, negative] = pairs[row as usize].gradient_channels();
                    add_cell(&mut cells[at], &[hessian, positive, negative, 1]);
                }
            }
            _ => places.for_each(|(&row, at)| {
                self.add_row(row as usize, &mut cells[at * width..][..width])
            }),
        }
    }

    #[inline(always)]
    fn add_row(&self, row: usize, sums: &mut [u64]) {
        let channels = self.objective.channels;
        let pairs = &self.copy.pairs[row * self.pairs_per_row()..][..self.pairs_per_row()];
        let times = if self.has_repeats { self.copy.sample_counts[row].into() } else { 1 };
        match channels {
            Channels::ClassWeights { .. } => {
                sums[pairs[0].numerator.to_bits() as usize] += pairs[0].whole_weight();
            }
            Channels::OneVsRest { .. } => {
                for (own, pair) in sums.as_chunks_mut::<2>().0.iter_mut().zip(pairs) {
                    add_cell(own, &pair.one_vs_rest_channels().map(|sum| times * sum));
                }
            }
            Channels::Gradients { .. } => {
                for (own, pair) in sums.as_chunks_mut::<3>().0.iter_mut().zip(pairs) {
                    add_cell(own, &pair.gradient_channels().map(|sum| times * sum));
                }
            }
        }
        if let Some(count) = channels.count_channel() {
            sums[count] += times;
        }
    }

    /// What these rows hold, which are some of a node that holds `all`.
    pub fn count(&self, rows: &[u32], all: &NodeCounts) -> NodeCounts {
        all.of_some_rows(rows, &self.copy.classes, &self.copy.covers)
    }
}

vectorized! {
    fn add_rows(tree: &TreeRows, rows: &[u32], sums: &mut [u64]) {
        let (channels, pairs) = (tree.objective.channels, &tree.copy.pairs[..]);
        // The two common cases are summed in registers, since additions to memory wait for each other.
        match channels {
            Channels::ClassWeights { classes: 2, .. } => {
                let (mut both, mut second) = (0, 0);
                for &row in rows {
                    let (weight, class) = (pairs[row as usize].whole_weight(), pairs[row as usize].numerator);
                    (both, second) = (both + weight, second + weight * class.to_bits());
                }
                add_cell(sums, &[both - second, second, rows.len() as u64]);
            }
            Channels::Gradients { outputs: 1 } if !tree.has_repeats => {
                let mut total = [0; 3];
                for &row in rows {
                    add_cell(&mut total, &pairs[row as usize].gradient_channels());
                    // Without this the compiler makes vectors by gathers, which are slower.
                    std::hint::black_box(());
                }
                add_cell(sums, &[total[0], total[1], total[2], rows.len() as u64]);
            }
            _ => rows.iter().for_each(|&row| tree.add_row(row as usize, sums)),
        }
    }
}
