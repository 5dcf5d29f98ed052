//! The steps that sum, multiply and clip the rows' weights.
//!
//! A new weight changes the root's histogram by the difference of the two quantized weights, and
//! integers add exactly. So that histogram is carried from round to round, and only the rows whose
//! weight changes are visited. This is why AdaBoost's stumps cost so little.

use stumpwise_model::{Result, vectorized};

use super::batch::RowBatch;
use super::gather::BATCH_ROWS;
use super::row_set::RowSet;
use super::shard::ShardData;
use super::state::{FitState, rows_of};
use crate::backend::quantize::{MIN_WEIGHT, quantize_weight};
use crate::backend::{
    Channels, ClipWeights, LeafSums, MultiplyWeights, NodeId, ROOT, SumLeaves, WeightTotals,
};
use crate::bitmask::extend_where;
use crate::bitmask::has_bit;

/// A set that holds all rows of a leaf whose weight changes.
struct ChangingRows {
    rows: RowSet,
    /// Whether it may hold other rows too.
    needs_filter: bool,
}

impl FitState {
    pub fn sum_leaves(&self, step: &SumLeaves, batch: &mut RowBatch) -> Result<LeafSums> {
        let without_count = self.channels.width_without_count();
        let mut all = Vec::with_capacity(step.leaves.len() * without_count);
        let mut sums = vec![0; self.channels.width()];
        for &leaf in &step.leaves {
            sums.fill(0);
            rows_of(&self.nodes, leaf)
                .try_for_each_chunk(|rows| self.add_rows_to(rows, &[], batch, &mut sums))?;
            all.extend_from_slice(&sums[..without_count]);
        }
        Ok(LeafSums(all))
    }

    pub fn multiply_weights(
        &mut self,
        data: ShardData,
        step: &MultiplyWeights,
        changes: &mut RowBatch,
    ) -> Result<WeightTotals> {
        changes.reset_for_changes();
        let mut filtered = Vec::new();
        for (&leaf, factors) in
            step.leaves.iter().zip(step.factors.chunks_exact(self.active_classes))
        {
            if factors.iter().all(|&factor| factor == 1.0) {
                continue;
            }
            let ChangingRows { rows, needs_filter } = self.changing_rows(leaf, factors);
            rows.try_for_each_chunk(|chunk| {
                if needs_filter {
                    let class_of = |row: u32| usize::from(self.classes[row as usize]);
                    filtered.clear();
                    extend_where(&mut filtered, chunk, |row| factors[class_of(row)] != 1.0);
                }
                let rows = if needs_filter { &filtered } else { chunk };
                self.set_weights(rows, changes, |_, class, weight| weight * factors[class]);
                self.apply_changes_if_full(data, changes)
            })?;
        }
        self.apply_changes(data, changes)?;
        Ok(WeightTotals(self.weight_totals.clone()))
    }

    /// The rows of a leaf whose class's factor is not 1, as far as masks can tell.
    fn changing_rows(&self, leaf: NodeId, factors: &[f64]) -> ChangingRows {
        let mut rows = rows_of(&self.nodes, leaf).clone();
        let RowSet::Mask { words, .. } = &mut rows else {
            return ChangingRows { rows, needs_filter: factors.contains(&1.0) };
        };
        // The set's count goes stale here, which walking it does not mind.
        for (mask, _) in self.class_masks.iter().zip(factors).filter(|(_, factor)| **factor == 1.0)
        {
            words.iter_mut().zip(mask).for_each(|(word, of_class)| *word &= !of_class);
        }
        ChangingRows { rows, needs_filter: self.class_masks.is_empty() }
    }

    pub fn clip_weights(
        &mut self,
        data: ShardData,
        ClipWeights { low, high }: &ClipWeights,
        changes: &mut RowBatch,
    ) -> Result<WeightTotals> {
        changes.reset_for_changes();
        let sample_weights = data.sample_weights();
        let clipped = |row: usize, class: usize, weight: f64| {
            let sample_weight = sample_weights.map_or(1.0, |weights| weights[row]);
            weight.min(sample_weight * high[class]).max(sample_weight * low[class])
        };
        let mut outside = Vec::new();
        self.nodes[ROOT as usize].rows.clone().try_for_each_chunk(|rows| {
            outside.clear();
            extend_where(&mut outside, rows, |row| {
                let weight = self.weights[row as usize];
                clipped(row as usize, self.classes[row as usize].into(), weight) != weight
            });
            self.set_weights(&outside, changes, clipped);
            self.apply_changes_if_full(data, changes)
        })?;
        self.apply_changes(data, changes)?;
        Ok(WeightTotals(self.weight_totals.clone()))
    }

    /// Gives rows the weights that `new_weight` finds from their row, class and weight, and appends
    /// the changes in their quantized weights. Each stage is a loop of its own, so that the cache
    /// misses overlap and the quantizing becomes vector code.
    #[inline(always)]
    fn set_weights(
        &mut self,
        rows: &[u32],
        changes: &mut RowBatch,
        new_weight: impl Fn(usize, usize, f64) -> f64,
    ) {
        let first = changes.rows.len();
        changes.rows.extend_from_slice(rows);
        self.append_classes(rows, &mut changes.classes);
        let weights = &mut *self.weights;
        changes.contributions.extend(rows.iter().map(|&row| weights[row as usize].to_bits()));
        let classes = &changes.classes[first..][..rows.len()];
        let old_bits = &mut changes.contributions[first..][..rows.len()];
        changes.new_weights.clear();
        changes.new_weights.extend(rows.iter().enumerate().map(|(at, &row)| {
            let new = new_weight(row as usize, classes[at].into(), f64::from_bits(old_bits[at]));
            weights[row as usize] = if new > MIN_WEIGHT { new } else { MIN_WEIGHT };
            weights[row as usize]
        }));
        write_quantized_changes(old_bits, &changes.new_weights);
    }

    #[inline]
    fn apply_changes_if_full(&mut self, data: ShardData, changes: &mut RowBatch) -> Result<()> {
        if changes.rows.len() >= BATCH_ROWS {
            self.apply_changes(data, changes)?;
        }
        Ok(())
    }

    /// Adds the changes to the totals and to the root's histogram, and empties the batch.
    fn apply_changes(&mut self, data: ShardData, changes: &mut RowBatch) -> Result<()> {
        let by_class = Channels::ClassWeights { classes: self.active_classes, counted: false };
        changes.add_all_to(by_class, &mut self.weight_totals);
        let sums_weights = self.sums_weights();
        let histogram = &mut self.nodes[ROOT as usize].histogram;
        if !sums_weights {
            histogram.release(data.pool);
        }
        if histogram.resolution().is_some() && !self.sample_mask.is_empty() {
            changes.retain(|row| has_bit(&self.sample_mask, row));
        }
        histogram.add(data, self.channels, changes)?;
        changes.clear();
        Ok(())
    }
}

vectorized! {
    /// Replaces the bits of each old weight by the change in its quantized weight, which wraps.
    fn write_quantized_changes(old_bits: &mut [u64], new_weights: &[f64]) {
        for at in 0..old_bits.len().min(new_weights.len()) {
            let old = quantize_weight(f64::from_bits(old_bits[at]));
            old_bits[at] = quantize_weight(new_weights[at]).wrapping_sub(old);
        }
    }
}
