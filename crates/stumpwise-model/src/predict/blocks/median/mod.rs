//! Weighted medians of many rows.
//!
//! The leaves of all trees are sorted by value once, which gives each a *rank*. For a block of rows,
//! the rank of the leaf that each row reaches in each tree is noted. From those, [`bisection`] finds
//! the medians of all trees, and [`stages`] the medians after every round.

mod bisection;
mod stages;

use std::ops::Range;

use super::leaf_table::look_up;
use super::{FEW_ROWS, LeafFinder, NumberedLeaves};
use crate::predict::median::HALF;
use crate::{Features, Leaf, Model};
use bisection::RoughWeights;

/// The trees' weights are scaled to this total and made integers, which add up exactly.
const TOTAL_WEIGHT: f64 = (1u64 << 62) as f64;

pub(crate) struct RankedMedians {
    /// The values of all leaves, ascending.
    values: Vec<f64>,
    /// The tree of each of those leaves.
    trees: Vec<u32>,
    /// For each tree, each numbered leaf's position in `values`.
    ranks: Vec<Vec<i32>>,
    weights: Vec<i64>,
    /// After each tree, the sum of weights at which the median lies.
    halves: Vec<i64>,
    rough: RoughWeights,
}

struct LeafToRank {
    value: f64,
    round: u32,
    number: u32,
}

impl RankedMedians {
    /// For a model that has some trees, whose leaves have these numbers.
    pub fn new(model: &Model, numbered: &[NumberedLeaves]) -> Self {
        let mut leaves = Vec::new();
        let mut ranks = Vec::new();
        for (round, numbered) in (0u32..).zip(numbered) {
            let entry = |(number, leaf): (u32, &Option<&Leaf>)| {
                Some(LeafToRank { value: leaf.as_ref()?.value.only_score(0.0), round, number })
            };
            leaves.extend((0..).zip(numbered).filter_map(entry));
            ranks.push(vec![0; numbered.len()]);
        }
        leaves.sort_unstable_by(|a, b| a.value.total_cmp(&b.value));
        for (rank, leaf) in (0..).zip(&leaves) {
            ranks[leaf.round as usize][leaf.number as usize] = rank;
        }
        let (votes, _) = model.median_votes();
        let total: f64 = votes.iter().sum();
        let to_integer = |vote: &f64| ((vote / total * TOTAL_WEIGHT) as i64).max(1);
        let weights: Vec<i64> = votes.iter().map(to_integer).collect();
        let add = |sum: &mut i64, weight: &i64| {
            *sum += weight;
            Some((HALF * *sum as f64).ceil() as i64)
        };
        let halves: Vec<i64> = weights.iter().scan(0, add).collect();
        Self {
            values: leaves.iter().map(|leaf| leaf.value).collect(),
            trees: leaves.iter().map(|leaf| leaf.round).collect(),
            ranks,
            rough: RoughWeights::new(&weights, halves[halves.len() - 1]),
            weights,
            halves,
        }
    }

    /// Writes the values of the leaves that have these ranks.
    pub fn write_values(&self, ranks: &[u32], out: &mut [f64]) {
        look_up(&self.values, ranks, out, |out, value| *out = value);
    }

    /// Writes the median of each of `rows`.
    pub fn fill(
        &self,
        finder: &LeafFinder,
        features: Features,
        rows: Range<usize>,
        out: &mut [f64],
    ) {
        if rows.len() < FEW_ROWS {
            return self.for_each_group::<1>(finder, features, rows, |place, reached| {
                out[place.start] = self.values[bisection::exactly(self, reached.as_flattened())];
            });
        }
        let mut digits = Vec::new();
        self.for_each_group(finder, features, rows, |place, reached| {
            bisection::write_medians(self, reached, &mut digits, &mut out[place]);
        });
    }

    /// The rank of the median of each of `rows`, round after round.
    pub fn stages(&self, finder: &LeafFinder, features: Features, rows: Range<usize>) -> Vec<u32> {
        let mut out = vec![0; rows.len() * self.weights.len()];
        let (mut lists, row_count) = (stages::SortedLists::default(), rows.len());
        self.for_each_group(finder, features, rows, |place, reached| {
            lists.for_each_round(self, reached, |round, medians| {
                let out = &mut out[round * row_count..][place.clone()];
                match out.first_chunk_mut() {
                    Some(all) => *all = *medians,
                    None => out.copy_from_slice(&medians[..place.len()]),
                }
            });
        });
        out
    }

    /// For up to `N` rows at a time, gives `visit` their place within `rows` and the ranks that they
    /// reach in each tree. Ranks past the last row are of that tree too, and mean nothing.
    fn for_each_group<const N: usize>(
        &self,
        finder: &LeafFinder,
        features: Features,
        rows: Range<usize>,
        mut visit: impl FnMut(Range<usize>, &[[i32; N]]),
    ) {
        let trees = self.ranks.len();
        let groups = rows.len().min(finder.block_rows()).div_ceil(N);
        let mut reached = vec![[0; N]; groups * trees];
        finder.for_each_tree(features, rows, |block, round, leaves| {
            let ranks = &self.ranks[round][..];
            for (group, leaves) in leaves.chunks(N).enumerate() {
                let reached = &mut reached[group * trees + round];
                look_up(ranks, leaves, reached, |to, rank| *to = rank);
                let first = reached[0];
                reached[leaves.len()..].fill(first);
            }
            if round + 1 == trees {
                for (first, reached) in block.clone().step_by(N).zip(reached.chunks(trees)) {
                    visit(first..block.end.min(first + N), reached);
                }
            }
        });
    }
}
