//! The steps that change every row's scores, or for R2 its loss and weight.

use super::row_set::RUN;
use super::shard::{Source, State};
use crate::Loss;
use crate::math::{self, ordered, unordered};
use crate::rows::formula::{LIGHTEST, drucker_loss, image, round};
use crate::rows::{Channels, NO_GROUP, NodeId, Reply};

/// The reply with the largest figure of any training row, from its key, which is 0 for no row.
fn with_largest(key: u64) -> Reply {
    Reply { largest: (key > 0).then(|| unordered(key)), ..Reply::default() }
}

impl State {
    pub fn outputs(&self) -> usize {
        match self.channels {
            Channels::OneVsRest { groups } => groups,
            Channels::Newton { outputs } => outputs,
            Channels::Groups { .. } => 1,
        }
    }

    pub fn shift(&mut self, source: Source, leaves: &[NodeId], values: &[f64]) -> Reply {
        let outputs = self.outputs();
        let is_signed = matches!(self.channels, Channels::OneVsRest { .. });
        for (&leaf, values) in leaves.iter().zip(values.chunks_exact(outputs)) {
            Self::rows_of(&self.nodes, leaf).for_each_run(|rows| match values {
                &[value] => rows.iter().for_each(|&row| self.scores[row as usize] += value),
                _ => shift_rows(
                    &mut self.scores,
                    rows,
                    values,
                    is_signed.then_some(&self.groups[..]),
                ),
            });
        }
        match source.targets() {
            _ if is_signed => {
                let (mut largest, mut rest) = (0, &self.scores[..]);
                for run in self.groups.split(|&group| group == NO_GROUP) {
                    largest = largest.max(largest_key(&rest[..run.len() * outputs]));
                    rest = rest.get((run.len() + 1) * outputs..).unwrap_or_default();
                }
                with_largest(largest)
            }
            [] => Reply::default(),
            targets => with_largest(largest_distance(&self.scores, Some(targets), &self.groups)),
        }
    }

    /// Leaves each row's distance from its leaf's value in its score.
    pub fn miss(&mut self, source: Source, leaves: &[NodeId], values: &[f64]) -> Reply {
        let targets = source.targets();
        for (&leaf, value) in leaves.iter().zip(values) {
            Self::rows_of(&self.nodes, leaf).for_each_run(|rows| {
                rows.iter().for_each(|&row| {
                    self.scores[row as usize] = (targets[row as usize] - value).abs()
                });
            });
        }
        with_largest(largest_distance(&self.scores, None, &self.groups))
    }

    /// Leaves each row's loss in its score.
    pub fn charge(&mut self, leaves: &[NodeId], loss: Loss, largest: f64) -> Reply {
        let mut squares = vec![0; leaves.len()];
        for (&leaf, squares) in leaves.iter().zip(&mut squares) {
            self.drawn_rows(leaf).for_each_run(|rows| {
                *squares += sum_squares(&self.scores, &self.times, rows, largest, self.unit)
            });
        }
        let charged = charge(&mut self.scores, &self.weights, loss, largest);
        vec![vec![charged], squares].into()
    }

    pub fn penalize(&mut self, vote: f64) -> Reply {
        self.totals = vec![penalize(&mut self.weights, &self.scores, &self.groups, vote)];
        vec![self.totals.clone()].into()
    }
}

vectorized! {
    fn penalize(weights: &mut [f64], losses: &[f64], groups: &[u16], vote: f64) -> u64 {
        let mut total = 0u64;
        for ((weight, loss), &group) in weights.iter_mut().zip(losses).zip(groups) {
            let is_training = group != NO_GROUP;
            *weight = if is_training { (*weight * math::exp(vote * (loss - 1.0))).max(LIGHTEST) } else { 0.0 };
            total = total.wrapping_add(if is_training { image(*weight) } else { 0 });
        }
        total
    }
}

vectorized! {
    /// The key of the largest distance from a training row's score to its target, or to 0.
    fn largest_distance(scores: &[f64], targets: Option<&[f64]>, groups: &[u16]) -> u64 {
        let (mut largest, groups) = (0, &groups[..scores.len()]);
        let (has_targets, targets) = (targets.is_some(), &targets.unwrap_or(scores)[..scores.len()]);
        for at in 0..scores.len() {
            let target = if has_targets { targets[at] } else { 0.0 };
            let key = if groups[at] == NO_GROUP { 0 } else { ordered((target - scores[at]).abs()) };
            largest = largest.max(key);
        }
        largest
    }
}

vectorized! {
    fn sum_squares(distances: &[f64], times: &[u32], rows: &[u32], largest: f64, unit: f64) -> u64 {
        let (mut own, mut own_times, count) = ([0.0; RUN], [1; RUN], rows.len().min(RUN));
        for at in 0..count {
            own[at] = distances[rows[at] as usize];
            own_times[at] = times.get(rows[at] as usize).copied().unwrap_or(1);
        }
        let mut sum = 0u64;
        for at in 0..count {
            let share = own[at] / largest;
            sum = sum.wrapping_add(round(share * share * unit).wrapping_mul(own_times[at].into()));
        }
        sum
    }
}

vectorized! {
    /// Turns distances into losses, and sums them by weight. Rows that take no part weigh 0.
    fn charge(scores: &mut [f64], weights: &[f64], loss: Loss, largest: f64) -> u64 {
        let (mut charged, weights) = (0u64, &weights[..scores.len()]);
        for at in 0..scores.len() {
            scores[at] = drucker_loss(loss, scores[at] / largest);
            charged = charged.wrapping_add(round(weights[at] * scores[at]));
        }
        charged
    }
}

vectorized! {
    /// Adds the values to these rows' scores, but subtracts that of a row's own group if given.
    fn shift_rows(scores: &mut [f64], rows: &[u32], values: &[f64], groups: Option<&[u16]>) {
        for &row in rows {
            let scores = &mut scores[row as usize * values.len()..][..values.len()];
            let own = groups.map(|groups| usize::from(groups[row as usize])).map(|own| (own, scores[own] - values[own]));
            scores.iter_mut().zip(values).for_each(|(score, value)| *score += value);
            own.into_iter().for_each(|(own, score)| scores[own] = score);
        }
    }
}

vectorized! {
    fn largest_key(values: &[f64]) -> u64 {
        values.iter().fold(0, |largest, &value| largest.max(ordered(value)))
    }
}
