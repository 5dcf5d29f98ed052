//! R2's prediction: the least of the trees' values at which their votes reach half the total.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::hint::select_unpredictable;
use std::ops::Range;

use super::{BLOCK, Router};
use crate::{Model, Output};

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

fn value_of(output: &Output) -> f64 {
    let mut value = [0.0];
    output.add_to(0.0, &mut value);
    value[0]
}

/// Finds medians with no sort per row: the leaves of all trees are ranked once, and a block's
/// rows bisect the ranks side by side.
pub(crate) struct Medians {
    /// The values of all leaves, ascending.
    values: Vec<f64>,
    /// For each tree, its leaves' positions in `values`.
    ranks: Vec<Vec<i32>>,
    says: Vec<f64>,
    half: f64,
}

impl Medians {
    pub fn new(model: &Model) -> Self {
        let mut leaves = Vec::new();
        let mut ranks = Vec::new();
        for (round, tree) in model.trees.iter().enumerate() {
            let values = tree.leaves().map(|leaf| value_of(&leaf.output));
            leaves.extend(values.enumerate().map(|(leaf, value)| (value, round, leaf)));
            ranks.push(vec![0; tree.nodes.len().div_ceil(2)]);
        }
        leaves.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        for (rank, &(_, round, leaf)) in leaves.iter().enumerate() {
            ranks[round][leaf] = rank as i32;
        }
        let (says, half) = model.median_votes();
        Self { values: leaves.iter().map(|leaf| leaf.0).collect(), ranks, says, half }
    }

    /// Writes the median of each of `rows`.
    pub fn fill(&self, router: &Router, rows: Range<usize>, out: &mut [f64]) {
        let mut reached = vec![[0; BLOCK]; self.ranks.len()];
        router.route(rows, |block, round, leaves| {
            let ranks = &self.ranks[round];
            reached[round].iter_mut().zip(leaves).for_each(|(to, &at)| *to = ranks[at as usize]);
            if round + 1 == self.ranks.len() {
                let medians = bisect(self, &reached);
                for (out, rank) in out[block].iter_mut().zip(medians) {
                    *out = self.values[rank as usize];
                }
            }
        });
    }
}

vectorized! {
    /// For each row, the highest rank that has less than half of the votes below it.
    fn bisect(ranked: &Medians, reached: &[[i32; BLOCK]]) -> [i32; BLOCK] {
        let Medians { values, says, half, .. } = ranked;
        let mut medians = [0; BLOCK];
        for bit in (0..=values.len().ilog2()).rev() {
            let tried = medians.map(|median| median | 1 << bit);
            let mut below = [0.0; BLOCK];
            for (reached, &say) in reached.iter().zip(says) {
                for row in 0..BLOCK {
                    below[row] += select_unpredictable(reached[row] < tried[row], say, 0.0);
                }
            }
            for row in 0..BLOCK {
                medians[row] = select_unpredictable(below[row] < *half, tried[row], medians[row]);
            }
        }
        medians
    }
}

/// One row's median, as the trees' values arrive.
#[derive(Clone, Debug, Default)]
pub(crate) struct RunningMedian {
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
