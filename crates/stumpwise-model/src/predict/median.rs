//! The weighted median of [`Combination::WeightedMedian`](crate::Combination), one round at a time.
//!
//! It is the least of the trees' values at which their weights reach half of the total, as in
//! scikit-learn's `AdaBoostRegressor`.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use crate::Model;

/// Just under a half, so that an exact tie reaches it whatever the order of the sum.
pub(super) const HALF: f64 = 0.5 - 1e-13;

/// A tree's weight is its vote, but above 0, so that a lone tree with no vote is still the median.
fn weight_of(vote: f64) -> f64 {
    vote.max(1e-300)
}

impl Model {
    /// The trees' weights in the median, and the running sum of them at which it lies.
    pub fn median_votes(&self) -> (Vec<f64>, f64) {
        let weights: Vec<f64> = self.trees.iter().map(|tree| weight_of(tree.vote)).collect();
        let half = HALF * weights.iter().sum::<f64>();
        (weights, half)
    }
}

/// One row's median, as the trees' values arrive. The two heaps meet at it.
#[derive(Clone, Debug, Default)]
pub(crate) struct RunningMedian {
    /// The values up to and including the median.
    lower: BinaryHeap<TreeValue>,
    upper: BinaryHeap<Reverse<TreeValue>>,
    lower_weight: f64,
    total_weight: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct TreeValue {
    value: f64,
    weight: f64,
}

impl Eq for TreeValue {}

impl Ord for TreeValue {
    fn cmp(&self, other: &Self) -> Ordering {
        self.value.total_cmp(&other.value)
    }
}

impl PartialOrd for TreeValue {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl RunningMedian {
    /// Brings a round into the scores, given `add`, which adds its tree's values to a slice.
    /// If the model takes a median, each row has one of `medians`. Otherwise there are none, and
    /// the values are just added.
    pub fn add_round(
        medians: &mut [Self],
        vote: f64,
        scores: &mut [f64],
        add: impl FnOnce(&mut [f64]),
    ) {
        scores[..medians.len()].fill(0.0);
        add(scores);
        medians
            .iter_mut()
            .zip(scores)
            .for_each(|(median, score)| *score = median.add(*score, vote));
    }

    /// Adds a tree's value, and gives the new median.
    pub fn add(&mut self, value: f64, vote: f64) -> f64 {
        let added = TreeValue { value, weight: weight_of(vote) };
        self.total_weight += added.weight;
        let half = HALF * self.total_weight;
        if self.lower.peek().is_some_and(|median| value > median.value) {
            self.upper.push(Reverse(added));
            while self.lower_weight < half
                && let Some(Reverse(next)) = self.upper.pop()
            {
                self.lower_weight += next.weight;
                self.lower.push(next);
            }
        } else {
            self.lower_weight += added.weight;
            self.lower.push(added);
            while let Some(&top) = self.lower.peek()
                && self.lower_weight - top.weight >= half
            {
                self.lower_weight -= top.weight;
                self.upper.extend(self.lower.pop().map(Reverse));
            }
        }
        self.lower.peek().map_or(value, |median| median.value)
    }
}
