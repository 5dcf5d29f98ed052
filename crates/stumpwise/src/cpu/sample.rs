//! Decides how many times each row counts in the next tree.

use stumpwise_model::{Result, vectorized};

use super::batch::RowBatch;
use super::gradients::look_up_by_class;
use super::row_set::{CHUNK_ROWS, RowSet};
use super::shard::ShardData;
use super::state::FitState;
use crate::backend::sampling::{SMALL_POISSON_LIMIT, poisson, small_poisson};
use crate::backend::{ROOT, RootSums, SampleRows};
use crate::bitmask::{count_bits, fill_mask};
use crate::random::{mix, uniform};

/// The root's histogram is updated, and not built anew, if the rows that join or leave the sample
/// are at most this share of its size. `benchmarks.grid --groups Controls` measures it.
const MAX_UPDATED_SHARE: f64 = 0.75;

/// Up to [`CHUNK_ROWS`] neighbouring rows that are being sampled.
struct SampledChunk<'a> {
    first_row_number: u64,
    classes: &'a [u16],
    weights: &'a [f64],
}

impl FitState {
    pub fn sample_rows(
        &mut self,
        data: ShardData,
        step: &SampleRows,
        batch: &mut RowBatch,
    ) -> Result<RootSums> {
        self.sample_counts.resize(data.rows, 0);
        let mut mask = vec![0; data.rows.div_ceil(64)];
        let chunks =
            self.sample_counts.chunks_mut(CHUNK_ROWS).zip(mask.chunks_mut(CHUNK_ROWS / 64));
        for ((counts, mask), first) in chunks.zip((0..).step_by(CHUNK_ROWS)) {
            let rows = SampledChunk {
                first_row_number: data.first_row_number + first as u64,
                classes: &self.classes[first..][..counts.len()],
                weights: &self.weights[first..][..counts.len()],
            };
            sample_chunk(step, rows, counts, mask);
        }
        let last_mask = self.replace_sample_mask(mask);
        self.update_root_histogram(data, &last_mask, batch)?;
        let mut sums = vec![0; self.channels.width()];
        self.for_each_batch(data, self.sampled_rows(ROOT), batch, |batch| {
            batch.add_all_to(self.channels, &mut sums);
            Ok(())
        })?;
        Ok(RootSums(sums))
    }

    /// Carries the root's histogram over from the last sample if most rows stay, and otherwise
    /// releases it.
    fn update_root_histogram(
        &mut self,
        data: ShardData,
        last_mask: &[u64],
        batch: &mut RowBatch,
    ) -> Result<()> {
        let mut histogram = std::mem::take(&mut self.nodes[ROOT as usize].histogram);
        if last_mask.is_empty() || !self.sums_weights() {
            histogram.release(data.pool);
            return Ok(());
        }
        let only_in = |own: &[u64], other: &[u64]| {
            RowSet::of_mask(own.iter().zip(other).map(|(own, other)| own & !other).collect())
        };
        let joining = only_in(&self.sample_mask, last_mask);
        let leaving = only_in(last_mask, &self.sample_mask);
        let changed = (joining.len() + leaving.len()) as f64;
        if changed > MAX_UPDATED_SHARE * count_bits(&self.sample_mask) as f64 {
            histogram.release(data.pool);
            return Ok(());
        }
        self.for_each_batch(data, &joining, batch, |batch| {
            histogram.add(data, self.channels, batch)
        })?;
        self.for_each_batch(data, &leaving, batch, |batch| {
            batch.negate();
            histogram.add(data, self.channels, batch)
        })?;
        self.nodes[ROOT as usize].histogram = histogram;
        Ok(())
    }
}

vectorized! {
    /// Writes how many times each row counts, and the mask of those that count at all.
    fn sample_chunk(step: &SampleRows, rows: SampledChunk, counts: &mut [u32], mask: &mut [u64]) {
        let (key, by_weight, len) = (step.key, step.by_weight, counts.len().min(CHUNK_ROWS));
        let (first, weights) = (rows.first_row_number, &rows.weights[..len]);
        let (mut rates, mut min_weights) = ([0.0; CHUNK_ROWS], [0.0; CHUNK_ROWS]);
        look_up_by_class(&step.rates, rows.classes, &mut rates);
        look_up_by_class(&step.min_weights, rows.classes, &mut min_weights);
        for at in 0..len {
            let rate = if by_weight { rates[at] * weights[at] } else { rates[at] };
            rates[at] = if weights[at] >= min_weights[at] { rate } else { 0.0 };
        }
        if by_weight {
            // Vector code finds the small counts. The few rows that reach its limit are then redone
            // one by one, and meanwhile the mask marks those.
            for at in 0..len {
                counts[at] = small_poisson(rates[at], mix(key, first + at as u64));
            }
            fill_mask(counts, mask, |count| count == SMALL_POISSON_LIMIT);
            for (word, first_of_word) in mask.iter_mut().zip((0..).step_by(64)) {
                while *word != 0 {
                    let at = first_of_word + word.trailing_zeros() as usize;
                    counts[at] = poisson(rates[at], mix(key, first + at as u64));
                    *word &= *word - 1;
                }
            }
        } else {
            for at in 0..len {
                counts[at] = u32::from(uniform(mix(key, first + at as u64)) < rates[at]);
            }
        }
        fill_mask(counts, mask, |count| count > 0);
    }
}
