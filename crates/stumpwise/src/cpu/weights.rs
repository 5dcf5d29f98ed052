//! The steps on weights and draws. A changed weight changes the root's histogram by the
//! difference of its images, so that histogram is carried from round to round.

use super::batch::{Batch, add_cell};
use super::buffer::prefetch;
use super::row_set::{LONGEST_RUN, RUN, RowSet, extend_where};
use super::shard::{Source, State};
use crate::random::{mix, uniform};
use crate::rows::formula::{LIGHTEST, SMALL_COUNTS, image, poisson, small_poisson};
use crate::rows::{Channels, Draw, Figure, NO_GROUP, NodeId, ROOT, Reply, rows_within};

/// Changes are applied to the root's histogram once this many have gathered.
const PENDING: usize = 1 << 13;

impl State {
    pub fn tally(&self, leaves: &[NodeId]) -> Reply {
        let (each, width) = (self.channels.uncounted(), self.channels.width());
        let mut sums = vec![0; leaves.len() * each];
        for (&leaf, sums) in leaves.iter().zip(sums.chunks_exact_mut(each)) {
            Self::rows_of(&self.nodes, leaf).for_each_run(|rows| {
                for row in rows.iter().map(|&row| row as usize) {
                    match self.channels {
                        Channels::Groups { .. } => {
                            sums[usize::from(self.groups[row])] += image(self.weights[row])
                        }
                        _ => add_cell(sums, &self.amounts[row * width..]),
                    }
                }
            });
        }
        vec![sums].into()
    }

    pub fn reweight(
        &mut self,
        source: Source,
        leaves: &[NodeId],
        factors: &[f64],
        changes: &mut Batch,
    ) -> Reply {
        changes.reset(0);
        let mut touched = Vec::with_capacity(2 * RUN);
        for (&leaf, factors) in leaves.iter().zip(factors.chunks_exact(self.group_count)) {
            if factors.iter().all(|&factor| factor == 1.0) {
                continue;
            }
            let (rows, is_exact) = self.touched_rows(leaf, factors);
            rows.for_each_run(|rows| {
                if !is_exact {
                    touched.clear();
                    extend_where(&mut touched, rows, |_, row| {
                        factors[usize::from(self.groups[row as usize])] != 1.0
                    });
                }
                self.change(if is_exact { rows } else { &touched }, changes, |_, group, weight| {
                    weight * factors[group]
                });
                if changes.rows.len() >= PENDING {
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
        let mut touched = Vec::with_capacity(2 * RUN);
        self.nodes[ROOT as usize].rows.clone().for_each_run(|rows| {
            touched.clear();
            extend_where(&mut touched, rows, |_, row| {
                let weight = self.weights[row as usize];
                clipped(row as usize, self.groups[row as usize].into(), weight) != weight
            });
            self.change(&touched, changes, clipped);
            if changes.rows.len() >= PENDING {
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
        let (weights, first) = (&mut *self.weights, changes.rows.len());
        changes.rows.extend_from_slice(rows);
        changes.groups.extend(rows.iter().map(|&row| {
            prefetch(weights.as_ptr().wrapping_add(row as usize));
            self.groups[row as usize]
        }));
        changes.amounts.resize(first + rows.len(), 0);
        let (groups, amounts) =
            (&changes.groups[first..][..rows.len()], &mut changes.amounts[first..][..rows.len()]);
        let mut changed = [0.0; LONGEST_RUN];
        let changed = &mut changed[..rows.len()];
        for (at, &row) in rows.iter().enumerate() {
            let weight = &mut weights[row as usize];
            let new = new(row as usize, groups[at].into(), *weight);
            changed[at] = if new > LIGHTEST { new } else { LIGHTEST };
            amounts[at] = std::mem::replace(weight, changed[at]).to_bits();
        }
        into_differences(amounts, changed);
    }

    /// Adds changes to the totals and, if it is made of these weights, to the root's histogram.
    fn apply(&mut self, source: Source, changes: &mut Batch) {
        changes.add_all_to(
            Channels::Groups { groups: self.group_count, counted: false },
            &mut self.totals,
        );
        let channels = self.channels;
        let histogram = &mut self.nodes[ROOT as usize].histogram;
        if matches!(channels, Channels::Groups { .. }) && self.times.is_empty() {
            histogram
                .iter_mut()
                .enumerate()
                .for_each(|(slab, cells)| cells.add(source.frame(slab, channels), changes));
        } else {
            self.nodes[ROOT as usize].forget_histogram(source);
        }
        changes.clear();
    }

    pub fn draw(&mut self, source: Source, draw: &Draw) -> Reply {
        self.times.resize(self.groups.len(), 0);
        let mut rates = [0.0; RUN];
        for (run, times) in self.times.chunks_mut(RUN).enumerate() {
            let rows = self.groups[run * RUN..].iter().zip(&self.weights[run * RUN..]);
            for (rate, (&group, &weight)) in rates.iter_mut().zip(rows) {
                let counts = group != NO_GROUP && weight >= draw.lightest[usize::from(group)];
                let factor = if draw.by_weight { weight } else { 1.0 };
                *rate = if counts { draw.rates[usize::from(group)] * factor } else { 0.0 };
            }
            draw_times(draw, source.first_row + (run * RUN) as u64, &rates[..times.len()], times);
        }
        self.root_changed(source)
    }

    /// Forgets the root's histogram, and replies with the root's channels.
    pub fn root_changed(&mut self, source: Source) -> Reply {
        self.nodes[ROOT as usize].forget_histogram(source);
        let (mut sums, mut batch) = (vec![0; self.channels.width()], Batch::default());
        self.nodes[ROOT as usize].rows.for_each_run(|rows| {
            batch.clear();
            self.gather(rows, &mut batch);
            batch.add_all_to(self.channels, &mut sums);
        });
        vec![sums].into()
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
    /// Draws how many times each row from `first_row` on counts, given its chance or mean.
    fn draw_times(draw: &Draw, first_row: u64, rates: &[f64], times: &mut [u32]) {
        let (key, times) = (draw.key, &mut times[..rates.len()]);
        if !draw.by_weight {
            for at in 0..rates.len() {
                times[at] = u32::from(uniform(mix(key, first_row + at as u64)) < rates[at]);
            }
            return;
        }
        for at in 0..rates.len() {
            times[at] = small_poisson(rates[at], mix(key, first_row + at as u64));
        }
        for at in 0..rates.len() {
            if times[at] == SMALL_COUNTS {
                times[at] = poisson(rates[at], mix(key, first_row + at as u64));
            }
        }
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
