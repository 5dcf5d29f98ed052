//! Keeps the final values of a tree's leaves in the order that its monotonic constraints ask for.
//!
//! A leaf's final value is seldom the one that the search worked with: it may come from all rows
//! in place of a sample, from a line search, or from another formula. So the limit between the two
//! sides of each constrained split is set again, from the bottom up. The leaves that overlap are
//! pooled, as in isotonic regression, and each side is clipped at the pool's value.
//!
//! Clipping never reverses two values, so the order within each side survives.

use std::ops::Range;

use stumpwise_model::Split;

use super::Constraints;

/// The pairs of sides that a tree's constrained splits have, with each split after those below it.
#[derive(Clone, Debug, Default)]
pub struct LeafOrder(Vec<OrderedSides>);

/// No leaf of `lower` may have a higher value than any of `upper`.
#[derive(Clone, Debug)]
struct OrderedSides {
    lower: Range<usize>,
    upper: Range<usize>,
}

impl LeafOrder {
    /// That of a tree with these nodes, which are depth first with `None` for each leaf.
    pub fn new(constraints: &Constraints, splits: &[Option<Split>]) -> Self {
        let mut pairs = Vec::new();
        if !constraints.is_monotonic() {
            return Self(pairs);
        }
        // Going backwards, a split comes right after its two sides, whose leaves are on this stack.
        let (mut sides, mut next_leaf) = (Vec::<Range<usize>>::new(), splits.len().div_ceil(2));
        for split in splits.iter().rev() {
            let Some(split) = split else {
                next_leaf -= 1;
                sides.push(next_leaf..next_leaf + 1);
                continue;
            };
            let (left, right) = sides.pop().zip(sides.pop()).expect("a split has two sides");
            sides.push(left.start..right.end);
            match constraints.direction_of_split(&split.condition) {
                0 => {}
                1 => pairs.push(OrderedSides { lower: left, upper: right }),
                _ => pairs.push(OrderedSides { lower: right, upper: left }),
            }
        }
        Self(pairs)
    }

    /// Clips the leaves' values, which `score` puts in order. `new_pool` makes a function that adds
    /// a leaf to a pool, and gives the value that those so far would have as one leaf.
    pub fn enforce<Value: Clone, Pool: FnMut(usize) -> Value>(
        &self,
        values: &mut [Value],
        score: impl Fn(&Value) -> f64,
        new_pool: impl Fn() -> Pool,
    ) {
        for OrderedSides { lower, upper } in &self.0 {
            // With the signs of the upper side turned, both overlap the more the higher they are.
            let sides = [(lower, 1.0), (upper, -1.0)].map(|(leaves, sign)| {
                let mut keyed: Vec<_> =
                    leaves.clone().map(|leaf| (sign * score(&values[leaf]), leaf)).collect();
                keyed.sort_by(|a, b| b.0.total_cmp(&a.0));
                (keyed, sign)
            });
            if sides[0].0[0].0 <= -sides[1].0[0].0 {
                continue;
            }
            // Leaves of equal value may be a pool of a split below, and so join together.
            let mut waiting = sides
                .each_ref()
                .map(|(keyed, sign)| (keyed.chunk_by(|a, b| a.0 == b.0).peekable(), *sign));
            let mut pool = new_pool();
            let mut add = |group: &[(f64, usize)]| group.iter().map(|own| pool(own.1)).last();
            let firsts = waiting.iter_mut().filter_map(|(groups, _)| groups.next());
            let Some(mut limit) = firsts.filter_map(&mut add).last() else { continue };
            while let Some(group) = waiting.iter_mut().find_map(|(groups, sign)| {
                groups.next_if(|group| group[0].0 > *sign * score(&limit))
            }) {
                limit = add(group).unwrap_or(limit);
            }
            for (keyed, sign) in &sides {
                let beyond = keyed.iter().take_while(|(key, _)| *key > sign * score(&limit));
                beyond.for_each(|&(_, leaf)| values[leaf] = limit.clone());
            }
        }
    }

    /// [`Self::enforce`] for steps, whose pool takes their mean under these weights.
    pub fn enforce_on_steps(&self, steps: &mut [f64], weight_of: impl Fn(usize) -> f64) {
        if self.0.is_empty() {
            return;
        }
        let (own_steps, weight_of) = (&steps.to_vec(), &weight_of);
        let new_pool = || {
            let (mut mean, mut total) = (0.0, 0.0);
            move |leaf: usize| {
                let weight = weight_of(leaf).max(f64::MIN_POSITIVE);
                let before = total;
                total += weight;
                mean = mean * (before / total) + own_steps[leaf] * (weight / total);
                mean
            }
        };
        self.enforce(steps, |&step| step, new_pool);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases(300))]

        /// A chain of constrained splits orders all leaves, and the isotonic regression at each is
        /// then the highest, over the starts before it, of the lowest mean up to any end after it.
        #[test]
        fn a_chain_of_splits_gives_the_isotonic_regression(
            leaves in prop::collection::vec((-5.0..5.0, 0.1..3.0), 2..9),
        ) {
            let (mut steps, weights): (Vec<f64>, Vec<f64>) = leaves.iter().copied().unzip();
            let len = steps.len();
            let pair = |at: usize| OrderedSides { lower: at - 1..at, upper: at..len };
            LeafOrder((1..len).rev().map(pair).collect())
                .enforce_on_steps(&mut steps, |leaf| weights[leaf]);
            let mean = |own: &[(f64, f64)]| {
                own.iter().map(|(step, weight)| step * weight).sum::<f64>()
                    / own.iter().map(|(_, weight)| weight).sum::<f64>()
            };
            for (at, step) in steps.iter().enumerate() {
                let lowest =
                    |start| (at..len).map(|end| mean(&leaves[start..=end])).fold(f64::MAX, f64::min);
                prop_assert!((step - (0..=at).map(lowest).fold(f64::MIN, f64::max)).abs() < 1e-12);
            }
            prop_assert!(steps.is_sorted());
        }
    }
}
