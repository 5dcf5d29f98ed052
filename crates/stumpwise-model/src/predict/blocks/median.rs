//! Weighted medians with no sort for each row.
//!
//! The leaves of all trees are sorted by value once, which gives each a *rank*. For a block of rows,
//! the rank of the leaf that each row reaches in each tree is noted. Then all rows search the ranks
//! side by side, one bit at a time, for the one at which the trees' weights reach half their total.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::leaf_table::look_up;
use super::{FEW_ROWS, LANES, LeafFinder, leaves_by_number};
use crate::{Features, Leaf, Model, vectorized};

/// The trees' weights are scaled to this total and made integers, which add up exactly.
const TOTAL_WEIGHT: f64 = (1u64 << 62) as f64;

pub(crate) struct RankedMedians {
    /// The values of all leaves, ascending.
    values: Vec<f64>,
    /// For each tree, each numbered leaf's position in `values`.
    ranks: Vec<Vec<i32>>,
    weights: Vec<i64>,
    half: i64,
}

struct LeafToRank {
    value: f64,
    round: u32,
    number: u32,
}

impl RankedMedians {
    pub fn new(model: &Model) -> Self {
        let mut leaves = Vec::new();
        let mut ranks = Vec::new();
        for (round, tree) in (0u32..).zip(model.trees()) {
            let numbered = leaves_by_number(tree);
            let entry = |(number, leaf): (u32, &Option<&Leaf>)| {
                Some(LeafToRank { value: leaf.as_ref()?.value.only_score(0.0), round, number })
            };
            leaves.extend((0..).zip(&numbered).filter_map(entry));
            ranks.push(vec![0; numbered.len()]);
        }
        leaves.sort_unstable_by(|a, b| a.value.total_cmp(&b.value));
        for (rank, leaf) in (0..).zip(&leaves) {
            ranks[leaf.round as usize][leaf.number as usize] = rank;
        }
        let (weights, half) = model.median_votes();
        let total: f64 = weights.iter().sum();
        let to_integer = |weight: f64| (weight / total * TOTAL_WEIGHT) as i64;
        let values = leaves.iter().map(|leaf| leaf.value).collect();
        Self {
            values,
            ranks,
            weights: weights.into_iter().map(to_integer).collect(),
            half: to_integer(half),
        }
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
            self.fill_by::<1>(finder, features, rows, out)
        } else {
            self.fill_by::<LANES>(finder, features, rows, out)
        }
    }

    fn fill_by<const N: usize>(
        &self,
        finder: &LeafFinder,
        features: Features,
        rows: Range<usize>,
        out: &mut [f64],
    ) {
        let trees = self.ranks.len();
        let groups = rows.len().min(finder.block_rows()).div_ceil(N);
        // The ranks reached, for each group of `N` rows and then each tree.
        let mut reached = vec![[0; N]; groups * trees];
        finder.for_each_tree(features, rows, |block, round, leaves| {
            let ranks = &self.ranks[round][..];
            for (group, leaves) in leaves.chunks(N).enumerate() {
                look_up(ranks, leaves, &mut reached[group * trees + round], |to, rank| *to = rank);
            }
            if round + 1 == trees {
                for (out, reached) in out[block].chunks_mut(N).zip(reached.chunks(trees)) {
                    let medians = out.iter_mut().zip(bisect(self, reached));
                    medians.for_each(|(out, rank)| *out = self.values[rank as usize]);
                }
            }
        });
    }
}

vectorized! {
    /// For each row, the highest rank that has less than half of the weight below it.
    fn bisect<const N: usize>(ranked: &RankedMedians, reached: &[[i32; N]]) -> [i32; N] {
        let RankedMedians { values, weights, half, .. } = ranked;
        let mut medians = [0; N];
        for bit in (0..=values.len().ilog2()).rev() {
            let tried = medians.map(|median| median | 1 << bit);
            let mut below = [0; N];
            for (reached, &weight) in reached.iter().zip(weights) {
                for row in 0..N {
                    below[row] += select_unpredictable(reached[row] < tried[row], weight, 0);
                }
            }
            for row in 0..N {
                medians[row] = select_unpredictable(below[row] < *half, tried[row], medians[row]);
            }
        }
        medians
    }
}
