//! R2's prediction: the least of the trees' values at which their votes reach half the total.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use crate::Model;

/// Just under a half, so that an exact tie reaches it whatever the order of the sum.
const HALF: f64 = 0.5 - 1e-13;

/// A lone tree has a say even if its vote is 0.
fn say(vote: f64) -> f64 {
    vote.max(1e-300)
}

impl Model {
    /// The trees' weights in R2's median, and the running sum of them that marks it.
    pub fn median_votes(&self) -> (Vec<f64>, f64) {
        let says: Vec<f64> = self.trees.iter().map(|tree| say(tree.vote)).collect();
        let half = HALF * says.iter().sum::<f64>();
        (says, half)
    }
}

/// One row's median, as the trees' values arrive.
#[derive(Clone, Debug, Default)]
pub struct RunningMedian {
    /// The values up to and including the median.
    lower: BinaryHeap<Ballot>,
    upper: BinaryHeap<Reverse<Ballot>>,
    lower_say: f64,
    total_say: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Ballot {
    value: f64,
    say: f64,
}

impl Eq for Ballot {}

impl Ord for Ballot {
    fn cmp(&self, other: &Self) -> Ordering {
        self.value.total_cmp(&other.value)
    }
}

impl PartialOrd for Ballot {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl RunningMedian {
    /// Brings a round into the scores, given `add`, which adds its tree's values to a slice.
    /// With R2 each row has one of `medians`; other algorithms have none, and just sum.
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
        let ballot = Ballot { value, say: say(vote) };
        self.total_say += ballot.say;
        let half = HALF * self.total_say;
        if self.lower.peek().is_some_and(|median| value > median.value) {
            self.upper.push(Reverse(ballot));
            while self.lower_say < half
                && let Some(Reverse(next)) = self.upper.pop()
            {
                self.lower_say += next.say;
                self.lower.push(next);
            }
        } else {
            self.lower_say += ballot.say;
            self.lower.push(ballot);
            while let Some(&top) = self.lower.peek()
                && self.lower_say - top.say >= half
            {
                self.lower_say -= top.say;
                self.upper.extend(self.lower.pop().map(Reverse));
            }
        }
        self.lower.peek().map_or(value, |median| median.value)
    }
}
