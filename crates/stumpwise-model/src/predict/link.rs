//! From scores to classes, decision values, probabilities and a regressor's predictions.
//!
//! With two classes a row has one score: the second class's lead over the first. A class that had no
//! weight in training is *absent*: it has probability 0 and is never predicted.

use std::borrow::Cow;

use bytemuck::Zeroable;
use ndarray::{Array, Array2, ArrayView1, Dimension, IntoDimension};

use super::blocks::BLOCK;
use crate::support::{ask_for_huge_pages, math, try_zeroed_vec};
use crate::{Combination, Error, Link, Model, Result, Tree, vectorized};

/// The scores of some rows after some rounds of a model.
#[derive(Clone, Debug, PartialEq)]
pub struct Scores {
    /// A row for each row and a column for each of [`Model::base_scores`]: log odds before
    /// calibration, or a regressor's prediction before its [`Link`].
    pub values: Array2<f64>,
    /// The sum of [`Model::round_weight`] over those rounds.
    pub total_weight: f64,
}

/// Zeros to write results into, on huge pages: faulting in small ones would take longer than the
/// writing.
pub(super) fn large_zeros(rows: usize, columns: usize) -> Array2<f64> {
    let array = Array2::zeros((rows, columns));
    ask_for_huge_pages(array.as_slice().unwrap_or_default());
    array
}

/// The same in any shape, or an error that names `what` if they do not fit in memory.
pub(crate) fn try_zeros<T: Zeroable, D: Dimension>(
    what: &'static str,
    shape: impl IntoDimension<Dim = D>,
) -> Result<Array<T, D>> {
    let shape = shape.into_dimension();
    let zeros = try_zeroed_vec(what, shape.slice())?;
    Array::from_shape_vec(shape, zeros).map_err(|error| Error::Data(error.to_string()))
}

impl Scores {
    /// The values, row after row.
    pub fn flat(&self) -> Cow<'_, [f64]> {
        self.values.as_slice().map_or_else(|| self.values.iter().copied().collect(), Cow::from)
    }
}

impl Model {
    /// What a round counts for when scikit-learn averages the rounds.
    pub fn round_weight(&self, tree: &Tree) -> f64 {
        if self.combination == Combination::MeanLogProbability { tree.rate } else { tree.vote }
    }

    /// The number of classes that had any weight in training.
    pub fn present_classes(&self) -> usize {
        self.class_shares.iter().filter(|&&share| share > 0.0).count()
    }

    /// The scale and offset that turn scores into scikit-learn's `decision_function`.
    pub fn decision_map(&self, total_weight: f64) -> (f64, f64) {
        let other_classes = self.present_classes().max(2) as f64 - 1.0;
        match self.combination {
            Combination::WeightedVote if self.base_scores.len() == 1 => (2.0 / total_weight, 0.0),
            Combination::WeightedVote => {
                ((other_classes + 1.0) / other_classes / total_weight, -1.0 / other_classes)
            }
            Combination::MeanLogProbability => (other_classes / total_weight, 0.0),
            Combination::Sum | Combination::WeightedMedian => (1.0, 0.0),
        }
    }

    /// The factor on the scores inside the softmax, under the model's calibration.
    pub fn softmax_factor(&self, total_weight: f64) -> f64 {
        match self.link {
            Link::ScikitLearn => {
                self.decision_map(total_weight).0 / (self.present_classes().max(2) as f64 - 1.0)
            }
            Link::Softmax { .. } | Link::Identity | Link::Log => self.inverse_temperature(),
        }
    }

    /// scikit-learn's `decision_function`, in the shape of the scores.
    pub fn decisions(&self, scores: &Scores) -> Array2<f64> {
        let is_mean =
            matches!(self.combination, Combination::WeightedVote | Combination::MeanLogProbability);
        let total = if is_mean { scores.total_weight } else { 1.0 };
        // Dividing first makes a unanimous vote exactly 1.
        let (scale, offset) = self.decision_map(1.0);
        scores.values.mapv(|score| score / total * scale + offset)
    }

    /// A regressor's prediction for a row of this score.
    #[inline]
    pub fn value_of(&self, score: f64) -> f64 {
        if self.link == Link::Log { math::exp(score) } else { score }
    }

    /// A regressor's prediction for each row.
    pub fn values(&self, scores: &Scores) -> Vec<f64> {
        scores.values.column(0).iter().map(|&score| self.value_of(score)).collect()
    }

    /// Each row's class, as a position in [`Schema::labels`](crate::Schema::labels): the likeliest,
    /// or under a [cost matrix](Model::cost_matrix) the cheapest. A tie goes to the first.
    pub fn classes(&self, scores: &Scores) -> Vec<u32> {
        let mut classes = vec![0; scores.values.nrows()];
        self.write_classes(&scores.flat(), self.softmax_factor(scores.total_weight), &mut classes);
        classes
    }

    /// Each row's likeliest class, whatever the costs.
    pub fn likeliest_classes(&self, scores: &Scores) -> Vec<u32> {
        let mut classes = vec![0; scores.values.nrows()];
        self.write_likeliest(&scores.flat(), &mut classes);
        classes
    }

    /// Each row's probability of each class.
    pub fn probabilities(&self, scores: &Scores) -> Array2<f64> {
        let factor = self.softmax_factor(scores.total_weight);
        let mut out = large_zeros(scores.values.nrows(), self.class_shares.len());
        self.write_softmax(&scores.flat(), factor, out.as_slice_mut().unwrap_or_default());
        out
    }

    /// Each present class, with its score in one row of scores.
    #[inline]
    pub fn class_scores(&self, row: ArrayView1<f64>) -> impl Iterator<Item = (usize, f64)> {
        let present = (0..self.class_shares.len()).filter(|&class| self.class_shares[class] > 0.0);
        // A lone score gives class 0 a score of zero, and class 1 the score itself.
        let score_of = move |class| if row.len() == 1 { row[0] * class as f64 } else { row[class] };
        present.map(move |class| (class, score_of(class)))
    }

    /// Writes the class of each row of scores, whose probabilities are `softmax(factor * scores)`.
    pub fn write_classes(&self, scores: &[f64], factor: f64, out: &mut [u32]) {
        let Some(costs) = &self.cost_matrix else { return self.write_likeliest(scores, out) };
        let classes = self.class_shares.len();
        let mut probabilities = vec![0.0; out.len().min(BLOCK) * classes];
        let blocks = scores.chunks(BLOCK * self.base_scores.len()).zip(out.chunks_mut(BLOCK));
        for (scores, out) in blocks {
            self.write_softmax(scores, factor, &mut probabilities[..out.len() * classes]);
            for (out, row) in out.iter_mut().zip(probabilities.chunks_exact(classes)) {
                *out = costs.cheapest(row, &self.class_shares);
            }
        }
    }

    fn write_likeliest(&self, scores: &[f64], out: &mut [u32]) {
        match self.class_shares[..] {
            [first, second] if first > 0.0 && second > 0.0 => {
                out.iter_mut().zip(scores).for_each(|(out, &lead)| *out = u32::from(lead > 0.0))
            }
            // Only one class is present: the second, if the first is absent.
            [] | [_] | [_, _] => out.fill(u32::from(self.class_shares.first() == Some(&0.0))),
            _ => {
                let class_masks = self.class_masks();
                for (out, row) in out.iter_mut().zip(scores.chunks_exact(class_masks.len())) {
                    *out = best_of(row, &class_masks).0;
                }
            }
        }
    }

    /// Writes `softmax(factor * scores)` for each row of scores.
    pub fn write_softmax(&self, scores: &[f64], factor: f64, out: &mut [f64]) {
        match self.class_shares[..] {
            [first, second] if first > 0.0 && second > 0.0 => sigmoids(scores, factor, out),
            // Only one class is present, and it is certain.
            [] | [_] | [_, _] => {
                let certain = self.class_shares.iter().cycle().map(|&share| f64::from(share > 0.0));
                out.iter_mut().zip(certain).for_each(|(out, certain)| *out = certain);
            }
            _ => softmaxes(scores, &self.class_masks(), factor, out),
        }
    }

    /// For each class, 0 if it is present and otherwise minus infinity. Adding that to its score
    /// rules an absent class out without a branch.
    pub fn class_masks(&self) -> Vec<f64> {
        let mask = |&share: &f64| if share > 0.0 { 0.0 } else { f64::NEG_INFINITY };
        self.class_shares.iter().map(mask).collect()
    }
}

/// The first class with the highest score, and that score.
#[inline(always)]
fn best_of(scores: &[f64], class_masks: &[f64]) -> (u32, f64) {
    let (mut best, mut top) = (0, f64::NEG_INFINITY);
    for (class, (score, mask)) in scores.iter().zip(class_masks).enumerate() {
        let score = score + mask;
        best = std::hint::select_unpredictable(score > top, class as u32, best);
        top = if score > top { score } else { top };
    }
    (best, top)
}

vectorized! {
    fn sigmoids(leads: &[f64], factor: f64, out: &mut [f64]) {
        for (out, &lead) in out.as_chunks_mut::<2>().0.iter_mut().zip(leads) {
            let odds = math::exp(-factor * lead.abs());
            let (likely, unlikely) = (1.0 / (1.0 + odds), odds / (1.0 + odds));
            out[0] = if lead > 0.0 { unlikely } else { likely };
            out[1] = if lead > 0.0 { likely } else { unlikely };
        }
    }
}

vectorized! {
    fn softmaxes(scores: &[f64], class_masks: &[f64], factor: f64, out: &mut [f64]) {
        let classes = class_masks.len();
        for (scores, out) in scores.chunks(BLOCK * classes).zip(out.chunks_mut(BLOCK * classes)) {
            for (row, out) in scores.chunks_exact(classes).zip(out.chunks_exact_mut(classes)) {
                let top = best_of(row, class_masks).1;
                out.iter_mut().zip(row).for_each(|(out, score)| *out = factor * (score - top));
            }
            // One loop over the block fills the vectors, however few the classes.
            for out in out.iter_mut() {
                *out = math::exp(*out);
            }
            for row in out.chunks_exact_mut(classes) {
                let mut total = 0.0;
                for (odds, &mask) in row.iter_mut().zip(class_masks) {
                    *odds = if mask == 0.0 { *odds } else { 0.0 };
                    total += *odds;
                }
                row.iter_mut().for_each(|odds| *odds /= total);
            }
        }
    }
}
