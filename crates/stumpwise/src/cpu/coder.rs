//! Finds the codes of many values at once. [`Feature::code`] is its plain twin.

use crate::rows::Feature;

/// A table that guesses a value's bin, which two comparisons then nearly always settle.
pub struct Coder {
    squash: Squash,
    /// By slot, the number of edges in lower slots.
    below: Vec<u16>,
    /// The edges, and then one that no value passes.
    edges: Vec<f64>,
}

/// A map from values onto slots that never falls, and spreads most distributions evenly.
#[derive(Clone, Copy)]
struct Squash {
    middle: f64,
    per_spread: f64,
    half_slots: f64,
}

impl Squash {
    /// Every operation is monotonic under rounding too. NaN goes to slot 0.
    #[inline(always)]
    fn slot(self, value: f64) -> u32 {
        let distance = (value - self.middle) * self.per_spread;
        let squashed = (1.0 - 1.0 / (1.0 + distance.abs())).copysign(distance);
        let slot = ((squashed + 1.0) * self.half_slots).max(0.0);
        // SAFETY: `squashed` is in [-1, 1] or NaN, which `max` discards, and `half_slots` is small.
        unsafe { slot.to_int_unchecked::<i32>() as u32 }
    }
}

impl Coder {
    pub fn new(feature: &Feature) -> Self {
        let edges = &feature.edges;
        let at = |eighths: usize| {
            edges.get(edges.len() * eighths / 8).copied().filter(|edge| edge.is_finite())
        };
        let per_spread = at(2)
            .zip(at(6))
            .map(|(low, high)| 2.0 / (high - low))
            .filter(|factor| factor.is_normal());
        let half_slots = edges.len() + 16;
        let squash = Squash {
            middle: at(4).unwrap_or(0.0),
            per_spread: per_spread.unwrap_or(1.0),
            half_slots: half_slots as f64,
        };
        let mut below = vec![0u16; 2 * half_slots + 2];
        edges.iter().for_each(|&edge| below[squash.slot(edge) as usize + 1] += 1);
        (1..below.len()).for_each(|slot| below[slot] += below[slot - 1]);
        Self { squash, below, edges: edges.iter().copied().chain([f64::INFINITY]).collect() }
    }

    /// Writes the code of each value.
    pub fn code(&self, values: &[f64], codes: &mut [u32]) {
        find_codes(self, values, codes);
    }
}

vectorized! {
    fn find_codes(coder: &Coder, values: &[f64], codes: &mut [u32]) {
        let (squash, below, edges) = (coder.squash, &coder.below[..], &coder.edges[..]);
        codes.iter_mut().zip(values).for_each(|(code, &value)| *code = squash.slot(value));
        for (code, &value) in codes.iter_mut().zip(values) {
            let slot = *code as usize;
            let mut passed = usize::from(below[slot]);
            passed += usize::from(edges[passed] < value);
            passed += usize::from(edges[passed] < value);
            if edges[passed] < value {
                passed += edges[passed..usize::from(below[slot + 1])].partition_point(|&edge| edge < value);
            }
            *code = if value.is_nan() { 0 } else { passed as u32 + 1 };
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases(200))]

        #[test]
        fn agrees_with_a_binary_search(
            mut edges in prop::collection::vec(prop_oneof![prop::num::f64::ANY, -3.0..3.0], 0..300),
            mut values in prop::collection::vec(prop_oneof![prop::num::f64::ANY, -3.0..3.0], 0..300),
        ) {
            edges.retain(|edge| !edge.is_nan());
            edges.sort_by(f64::total_cmp);
            edges.dedup();
            values.extend(edges.iter().flat_map(|edge| [edge.next_down(), *edge, edge.next_up()]));
            let feature = Feature { edges, ..Feature::default() };
            let mut codes = vec![0; values.len()];
            Coder::new(&feature).code(&values, &mut codes);
            let expected: Vec<u32> = values.iter().map(|&value| feature.code(value).into()).collect();
            prop_assert_eq!(codes, expected);
        }
    }
}
