//! Gathers the contributions of some rows into a batch.
//!
//! Reading a node's rows misses the cache, and adding them to cells does not. Keeping the two in
//! separate loops lets the misses overlap, and all feature groups then share one gathering.

use std::mem::MaybeUninit;

use stumpwise_model::support::check_interrupt;
use stumpwise_model::{Result, vectorized};

use super::batch::RowBatch;
use super::buffer::prefetch;
use super::row_set::RowSet;
use super::shard::ShardData;
use super::state::FitState;
use crate::backend::Channels;
use crate::backend::quantize::quantize_weight;

/// Rows are added to histograms this many at a time, which pays for bringing each feature's cells
/// into the cache. `benchmarks.grid --groups Rows Columns Algorithms` measures it, and the next.
pub const BATCH_ROWS: usize = 12_000;

/// Rows of several outputs are wide, so only this many contributions go into a batch for each feature
/// group, 256 KiB. They are then still in the cache when they are added.
const BATCH_CONTRIBUTIONS: usize = 1 << 15;

/// About the most contributions in a batch, 16 MiB. Only rows of very many classes reach it.
const MAX_BATCH_CONTRIBUTIONS: usize = 1 << 21;

/// How many rows ahead their contributions are prefetched, which covers the wait for main memory.
const PREFETCH_ROWS: usize = 128;

impl FitState {
    /// The most rows that are gathered at once.
    pub fn max_gathered_rows(&self) -> usize {
        MAX_BATCH_CONTRIBUTIONS / self.channels.contributions_per_row()
    }

    /// Visits the rows with their contributions, a batch at a time.
    pub fn for_each_batch(
        &self,
        data: ShardData,
        rows: &RowSet,
        batch: &mut RowBatch,
        mut visit: impl FnMut(&mut RowBatch) -> Result<()>,
    ) -> Result<()> {
        let batch_rows = match self.channels.contributions_per_row() {
            ..=4 => BATCH_ROWS,
            width => (BATCH_CONTRIBUTIONS * data.groups.len() / width).clamp(1, BATCH_ROWS),
        };
        let batch_rows = batch_rows.min(self.max_gathered_rows());
        batch.reset_for_rows();
        rows.try_for_each_chunk(|chunk| -> Result<()> {
            for rows in chunk.chunks(batch_rows) {
                if batch.rows.len() >= batch_rows {
                    check_interrupt()?;
                    visit(batch)?;
                    batch.reset_for_rows();
                }
                self.gather(rows, batch);
            }
            Ok(())
        })?;
        visit(batch)
    }

    /// Adds rows to one cell, each as many times as `counts` says, or once if that is empty.
    pub fn add_rows_to(
        &self,
        rows: &[u32],
        counts: &[u32],
        batch: &mut RowBatch,
        cell: &mut [u64],
    ) -> Result<()> {
        for rows in rows.chunks(self.max_gathered_rows()) {
            batch.reset_for_rows();
            self.gather_with_counts(rows, counts, batch);
            batch.check_interrupt_if_long()?;
            batch.add_all_to(self.channels, cell);
        }
        Ok(())
    }

    /// Appends these sampled rows, with their contributions for as many times as they count.
    pub fn gather(&self, rows: &[u32], batch: &mut RowBatch) {
        self.gather_with_counts(rows, &self.sample_counts, batch);
    }

    fn gather_with_counts(&self, rows: &[u32], counts: &[u32], batch: &mut RowBatch) {
        batch.rows.extend_from_slice(rows);
        if self.sums_weights() {
            self.append_classes(rows, &mut batch.classes);
        }
        self.append_contributions(rows, counts, &mut batch.contributions);
    }

    /// Appends these rows' contributions. Unless those are class weights, under which no row counts
    /// more than once, they are multiplied by any `counts`.
    pub fn append_contributions(&self, rows: &[u32], counts: &[u32], out: &mut Vec<u64>) {
        if self.sums_weights() {
            let (weights, first) = (&*self.weights, out.len());
            out.extend(rows.iter().map(|&row| weights[row as usize].to_bits()));
            quantize_in_place(&mut out[first..]);
        } else {
            append_channels(self, rows, counts, out);
        }
    }

    /// Appends these rows' classes. Their weights, which are mostly read next, start to load.
    #[inline]
    pub fn append_classes(&self, rows: &[u32], classes: &mut Vec<u16>) {
        let weights = self.weights.as_ptr();
        classes.extend(rows.iter().map(|&row| {
            prefetch(weights.wrapping_add(row as usize));
            self.classes[row as usize]
        }));
    }
}

vectorized! {
    /// Turns the bits of weights into the quantized weights.
    fn quantize_in_place(weights: &mut [u64]) {
        for weight in weights {
            *weight = quantize_weight(f64::from_bits(*weight));
        }
    }
}

vectorized! {
    /// Appends what these rows add to each channel, times their counts if there are any.
    fn append_channels(state: &FitState, rows: &[u32], counts: &[u32], out: &mut Vec<u64>) {
        let (outputs, width, first) = (state.channels.scores_per_row(), state.channels.width(), out.len());
        let all = &*state.contributions;
        out.reserve(width * rows.len());
        let spare = &mut out.spare_capacity_mut()[..width * rows.len()];
        if width == 4 {
            let load = |&row: &u32| prefetch(all.as_ptr().wrapping_add(row as usize));
            rows.iter().take(PREFETCH_ROWS).for_each(load);
            for (at, (own, &row)) in spare.as_chunks_mut::<4>().0.iter_mut().zip(rows).enumerate() {
                rows.get(at + PREFETCH_ROWS).into_iter().for_each(load);
                let [hessian, positive, negative] = all[row as usize].gradient_channels();
                *own = [hessian, positive, negative, 1].map(MaybeUninit::new);
            }
        } else {
            for (own, &row) in spare.chunks_exact_mut(width).zip(rows) {
                let pairs = &all[row as usize * outputs..][..outputs];
                if let Channels::Gradients { .. } = state.channels {
                    for (own, pair) in own.as_chunks_mut().0.iter_mut().zip(pairs) {
                        *own = pair.gradient_channels().map(MaybeUninit::new);
                    }
                } else {
                    for (own, pair) in own.as_chunks_mut().0.iter_mut().zip(pairs) {
                        *own = pair.one_vs_rest_channels().map(MaybeUninit::new);
                    }
                }
                own[width - 1].write(1);
            }
        }
        // SAFETY: that many were just written.
        unsafe { out.set_len(first + width * rows.len()) };
        if !counts.is_empty() {
            for (own, &row) in out[first..].chunks_exact_mut(width).zip(rows) {
                if let count @ (0 | 2..) = counts[row as usize] {
                    own.iter_mut().for_each(|sum| *sum *= u64::from(count));
                }
            }
        }
    }
}
