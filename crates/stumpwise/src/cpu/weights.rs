//! The steps on weights. A changed weight changes the root's histogram by the difference of its
//! images, so that histogram is carried from round to round.

use super::batch::Batch;
use super::row_set::{RowSet, extend_where, has_bit};
use super::shard::{Source, State};
use crate::rows::formula::{LIGHTEST, image};
use crate::rows::{Channels, Figure, NodeId, ROOT, Reply, rows_within};

impl State {
    pub fn tally(&self, leaves: &[NodeId], batch: &mut Batch) -> Reply {
        let mut all = Vec::with_capacity(leaves.len() * self.channels.uncounted());
        let mut sums = vec![0; self.channels.width()];
        for &leaf in leaves {
            sums.fill(0);
            Self::rows_of(&self.nodes, leaf).for_each_run(|rows| {
                batch.reset(1);
                self.gather_times(rows, &[], batch);
                batch.add_all_to(self.channels, &mut sums);
            });
            all.extend_from_slice(&sums[..self.channels.uncounted()]);
        }
        vec![all].into()
    }

    pub fn reweight(
        &mut self,
        source: Source,
        leaves: &[NodeId],
        factors: &[f64],
        changes: &mut Batch,
    ) -> Reply {
        changes.reset(0);
        let mut touched = Vec::new();
        for (&leaf, factors) in leaves.iter().zip(factors.chunks_exact(self.group_count)) {
            if factors.iter().all(|&factor| factor == 1.0) {
                continue;
            }
            let (rows, is_exact) = self.touched_rows(leaf, factors);
            rows.for_each_run(|rows| {
                if !is_exact {
                    touched.clear();
                    extend_where(&mut touched, rows, |row| {
                        factors[usize::from(self.groups[row as usize])] != 1.0
                    });
                }
                self.change(if is_exact { rows } else { &touched }, changes, |_, group, weight| {
                    weight * factors[group]
                });
                if changes.rows.len() >= 2 * source.batch_rows() {
                    self.apply(source, changes);
                }
            });
        }
        self.apply(source, changes);
        vec![self.totals.clone()].into()
    }

    /// A set that holds all of a leaf's rows whose factor is not 1, and whether it holds no others.
    fn touched_rows(&self, leaf: NodeId, factors: &[f64]) -> (RowSet, bool) {
        let mut rows = Self::rows_of(&self.nodes, leaf).clone();
        let RowSet::Bits { words, .. } = &mut rows else { return (rows, !factors.contains(&1.0)) };
        for (mask, _) in self.group_masks.iter().zip(factors).filter(|(_, factor)| **factor == 1.0)
        {
            words.iter_mut().zip(mask).for_each(|(word, mask)| *word &= !mask);
        }
        (rows, !self.group_masks.is_empty())
    }

    pub fn clip(
        &mut self,
        source: Source,
        low: &[f64],
        high: &[f64],
        changes: &mut Batch,
    ) -> Reply {
        changes.reset(0);
        let clipped = |row: usize, group: usize, weight: f64| {
            let original = source.original_weight(row);
            weight.min(original * high[group]).max(original * low[group])
        };
        let mut touched = Vec::new();
        self.nodes[ROOT as usize].rows.clone().for_each_run(|rows| {
            touched.clear();
            extend_where(&mut touched, rows, |row| {
                let weight = self.weights[row as usize];
                clipped(row as usize, self.groups[row as usize].into(), weight) != weight
            });
            self.change(&touched, changes, clipped);
            if changes.rows.len() >= 2 * source.batch_rows() {
                self.apply(source, changes);
            }
        });
        self.apply(source, changes);
        vec![self.totals.clone()].into()
    }

    /// Gives rows the weights that `new` finds from their row, group and weight.
    #[inline(always)]
    fn change(
        &mut self,
        rows: &[u32],
        changes: &mut Batch,
        new: impl Fn(usize, usize, f64) -> f64,
    ) {
        let first = changes.rows.len();
        changes.rows.extend_from_slice(rows);
        self.append_groups(rows, &mut changes.groups);
        let weights = &mut *self.weights;
        changes.amounts.extend(rows.iter().map(|&row| weights[row as usize].to_bits()));
        let (groups, amounts) =
            (&changes.groups[first..][..rows.len()], &mut changes.amounts[first..][..rows.len()]);
        changes.weights.clear();
        changes.weights.extend(rows.iter().enumerate().map(|(at, &row)| {
            let new = new(row as usize, groups[at].into(), f64::from_bits(amounts[at]));
            weights[row as usize] = if new > LIGHTEST { new } else { LIGHTEST };
            weights[row as usize]
        }));
        into_differences(amounts, &changes.weights);
    }

    /// Adds changes to the totals and, if it is made of these weights, to the root's histogram.
    fn apply(&mut self, source: Source, changes: &mut Batch) {
        changes.add_all_to(
            Channels::Groups { groups: self.group_count, counted: false },
            &mut self.totals,
        );
        if !matches!(self.channels, Channels::Groups { .. }) {
            self.nodes[ROOT as usize].forget_histogram(source);
        }
        let mut histogram = std::mem::take(&mut self.nodes[ROOT as usize].histogram);
        if !histogram.is_empty() && !self.drawn.is_empty() {
            changes.retain(|row| has_bit(&self.drawn, row));
        }
        source.add(&mut histogram, self.channels, changes);
        self.nodes[ROOT as usize].histogram = histogram;
        changes.clear();
    }

    pub fn read(&self, source: Source, rows: &[u64], figure: Figure) -> Reply {
        let rows = rows_within(rows, source.first_row..source.first_row + self.groups.len() as u64)
            .map(|row| row as usize);
        let outputs = self.scores.len() / self.groups.len().max(1);
        let values = match figure {
            Figure::Weight => rows.map(|row| self.weights[row]).collect(),
            Figure::Times => {
                rows.map(|row| self.times.get(row).map_or(1.0, |&times| times.into())).collect()
            }
            Figure::Scores => {
                rows.flat_map(|row| &self.scores[row * outputs..][..outputs]).copied().collect()
            }
        };
        Reply { values: vec![(source.first_row, values)], ..Reply::default() }
    }
}

vectorized! {
    /// Turns the bits of old weights into the changes in their images.
    fn into_differences(amounts: &mut [u64], new: &[f64]) {
        for at in 0..amounts.len().min(new.len()) {
            amounts[at] = image(new[at]).wrapping_sub(image(f64::from_bits(amounts[at])));
        }
    }
}
