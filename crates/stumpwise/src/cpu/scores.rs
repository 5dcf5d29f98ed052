//! The steps of the algorithms that work out something for every row in every round.

use super::buffer::Buffer;
use super::shard::{Source, State};
use crate::rows::formula::{
    LIGHTEST, drucker_loss, huber, image, log_loss, newton, round, sigmoid,
};
use crate::rows::{Channels, Formula, NO_GROUP, NodeId, Reply};
use crate::{Loss, Target, math};

/// Rows are loaded in blocks, so that each stage is a loop of its own that vectorises.
const BLOCK: usize = 256;

fn targets<'s>(source: Source<'s>) -> &'s [f64] {
    match &source.data.target {
        Target::Values(values) => &values[source.offset..],
        Target::Classes { .. } => &[],
    }
}

impl State {
    fn outputs(&self) -> usize {
        match self.channels {
            Channels::OneVsRest { groups } => groups,
            Channels::Newton { outputs } => outputs,
            Channels::Groups { .. } => 1,
        }
    }

    /// The largest `figure` of any training row.
    fn largest(&self, figure: impl Fn(usize) -> f64) -> Reply {
        let rows = (0..self.groups.len()).filter(|&row| self.groups[row] != NO_GROUP);
        let largest = rows.map(figure).reduce(|a, b| if b > a { b } else { a });
        Reply { largest, ..Reply::default() }
    }

    pub fn shift(&mut self, source: Source, leaves: &[NodeId], values: &[f64]) -> Reply {
        let outputs = self.outputs();
        let is_signed = matches!(self.channels, Channels::OneVsRest { .. });
        for (&leaf, values) in leaves.iter().zip(values.chunks_exact(outputs)) {
            Self::rows_of(&self.nodes, leaf).for_each_run(|rows| match values {
                &[value] => rows.iter().for_each(|&row| self.scores[row as usize] += value),
                _ => rows.iter().for_each(|&row| {
                    let own = if is_signed { self.groups[row as usize].into() } else { usize::MAX };
                    let scores =
                        self.scores[row as usize * outputs..].iter_mut().zip(values).enumerate();
                    scores.for_each(|(output, (score, &value))| {
                        *score += if output == own { -value } else { value }
                    });
                }),
            });
        }
        match targets(source) {
            _ if is_signed => self.largest(|row| {
                self.scores[row * outputs..][..outputs].iter().fold(f64::MIN, |a, &b| a.max(b))
            }),
            [] => Reply::default(),
            targets => self.largest(|row| (targets[row] - self.scores[row]).abs()),
        }
    }

    pub fn load(&mut self, source: Source, formula: &Formula, factors: &[f64]) -> Reply {
        let (rows, outputs, width) = (self.groups.len(), self.outputs(), self.channels.width());
        if self.amounts.is_empty() {
            self.amounts = Buffer::zeroed(rows * width);
        }
        self.times.clear();
        let (is_weighted, mut weights) =
            (!matches!(formula, Formula::Resampled { .. }), [0.0; BLOCK]);
        let (mut first, mut second) = (vec![0.0; BLOCK * outputs], vec![0.0; BLOCK * outputs]);
        for start in (0..rows).step_by(BLOCK) {
            let block = start..rows.min(start + BLOCK);
            let groups = &self.groups[block.clone()];
            for ((weight, &group), row) in weights.iter_mut().zip(groups).zip(block.clone()) {
                *weight = factors.get(usize::from(group)).map_or(0.0, |factor| {
                    if is_weighted { source.original_weight(row) * factor } else { *factor }
                });
            }
            let scores = &mut self.scores[block.start * outputs..block.end * outputs];
            let amounts = &mut self.amounts[block.start * width..block.end * width];
            let (first, second) = (&mut first[..scores.len()], &mut second[..scores.len()]);
            if let Formula::OneVsRest { low, high, top } = *formula {
                clamped_exponentials(scores, (low, high, top), first);
                pack_one_vs_rest(first, groups, &weights, amounts, &mut self.weights[block]);
                continue;
            }
            if let Formula::Given { directions, hessians } = formula {
                let from = (source.first_row as usize + start) * outputs;
                first.copy_from_slice(&directions[from..][..scores.len()]);
                second.copy_from_slice(&hessians[from..][..scores.len()]);
            }
            derivatives(
                formula,
                scores,
                (groups, targets(source).get(start..).unwrap_or_default()),
                first,
                second,
            );
            pack_newton(first, second, &weights[..groups.len()], amounts);
        }
        self.root_changed(source)
    }

    /// Leaves each row's distance from its leaf's value in its score.
    pub fn miss(&mut self, source: Source, leaves: &[NodeId], values: &[f64]) -> Reply {
        let targets = targets(source);
        for (&leaf, value) in leaves.iter().zip(values) {
            Self::rows_of(&self.nodes, leaf).for_each_run(|rows| {
                rows.iter().for_each(|&row| {
                    self.scores[row as usize] = (targets[row as usize] - value).abs()
                });
            });
        }
        self.largest(|row| self.scores[row])
    }

    /// Leaves each row's loss in its score.
    pub fn charge(&mut self, leaves: &[NodeId], loss: Loss, largest: f64) -> Reply {
        let (mut charged, mut squares) = (0, vec![0; leaves.len()]);
        for (&leaf, squares) in leaves.iter().zip(&mut squares) {
            Self::rows_of(&self.nodes, leaf).for_each_run(|rows| {
                for row in rows.iter().map(|&row| row as usize) {
                    let share = self.scores[row] / largest;
                    self.scores[row] = drucker_loss(loss, share);
                    charged += round(self.weights[row] * self.scores[row]);
                    *squares += round(share * share * self.unit)
                        * self.times.get(row).map_or(1, |&times| u64::from(times));
                }
            });
        }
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
    /// Fills in the descent directions and Hessians of the built-in losses.
    fn derivatives(formula: &Formula, scores: &[f64], (groups, targets): (&[u16], &[f64]), directions: &mut [f64], hessians: &mut [f64]) {
        match *formula {
            Formula::Logistic => {
                for (((direction, hessian), &score), &group) in directions.iter_mut().zip(hessians).zip(scores).zip(groups) {
                    (*direction, *hessian) = log_loss(sigmoid(score), group == 1);
                }
            }
            Formula::Residual { delta, scale } | Formula::Resampled { scale: scale @ delta } => {
                for (((direction, hessian), score), target) in directions.iter_mut().zip(hessians).zip(scores).zip(targets) {
                    (*direction, *hessian) = huber(target - score, delta, scale);
                }
            }
            Formula::Softmax => {
                let outputs = scores.len() / groups.len();
                for (scores, shifted) in scores.chunks_exact(outputs).zip(directions.chunks_exact_mut(outputs)) {
                    let top = scores.iter().fold(f64::MIN, |a, &b| a.max(b));
                    shifted.iter_mut().zip(scores).for_each(|(shifted, score)| *shifted = score - top);
                }
                directions.iter_mut().for_each(|shifted| *shifted = math::exp(*shifted));
                let rows = directions.chunks_exact_mut(outputs).zip(hessians.chunks_exact_mut(outputs));
                for ((directions, hessians), &group) in rows.zip(groups) {
                    let total = directions.iter().fold(0.0, |total, odds| total + odds);
                    for (output, (direction, hessian)) in directions.iter_mut().zip(hessians).enumerate() {
                        (*direction, *hessian) = log_loss(*direction / total, output == usize::from(group));
                    }
                }
            }
            Formula::OneVsRest { .. } | Formula::Given { .. } => {}
        }
    }
}

vectorized! {
    fn pack_newton(directions: &[f64], hessians: &[f64], weights: &[f64], amounts: &mut [u64]) {
        let outputs = directions.len() / weights.len();
        if outputs == 1 {
            for (((amounts, &weight), &direction), &hessian) in amounts.as_chunks_mut::<4>().0.iter_mut().zip(weights).zip(directions).zip(hessians) {
                let [curvature, up, down] = newton(weight, direction, hessian);
                *amounts = [curvature, up, down, 1];
            }
            return;
        }
        for (row, (amounts, &weight)) in amounts.chunks_exact_mut(3 * outputs + 1).zip(weights).enumerate() {
            let (triples, count) = amounts.as_chunks_mut::<3>();
            for ((triple, &direction), &hessian) in triples.iter_mut().zip(&directions[row * outputs..]).zip(&hessians[row * outputs..]) {
                *triple = newton(weight, direction, hessian);
            }
            count[0] = 1;
        }
    }
}

vectorized! {
    fn clamped_exponentials(scores: &mut [f64], (low, high, top): (f64, f64, f64), out: &mut [f64]) {
        for (score, out) in scores.iter_mut().zip(out) {
            *score = score.min(high).max(low);
            *out = math::exp(*score - top);
        }
    }
}

vectorized! {
    fn pack_one_vs_rest(factors: &[f64], groups: &[u16], weights: &[f64], amounts: &mut [u64], row_weights: &mut [f64]) {
        let outputs = factors.len() / groups.len();
        for (row, (amounts, factors)) in amounts.chunks_exact_mut(2 * outputs + 1).zip(factors.chunks_exact(outputs)).enumerate() {
            let (pairs, count) = amounts.as_chunks_mut::<2>();
            pairs.iter_mut().zip(factors).for_each(|(pair, factor)| *pair = [image(weights[row] * factor), 0]);
            pairs.get_mut(usize::from(groups[row])).into_iter().for_each(|own| own.reverse());
            count[0] = 1;
            row_weights[row] = weights[row] * factors.iter().fold(0.0, |total, factor| total + factor) / outputs as f64;
        }
    }
}
