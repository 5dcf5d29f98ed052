//! Finds the bins of many values at once. [`FeatureBins::bin_of`], a binary search, is its
//! reference implementation.
//!
//! A binary search over thousands of edges mispredicts half of its branches. Here a little
//! arithmetic maps a value to a *slot* of a table, and the table gives the first edge that could
//! lie above the value. There are about two slots for each edge, so two comparisons nearly always
//! settle the bin. The result is exact for any edges, because the slot never falls as the value
//! rises.

use stumpwise_model::vectorized;

use crate::backend::FeatureBins;

/// Slots beyond two for each edge, so that even a handful of edges get slots of their own.
const EXTRA_HALF_SLOTS: usize = 16;

/// Maps the values of one feature to their bins.
pub struct BinMapper {
    slots: SlotFunction,
    /// For each slot, the number of edges in lower slots.
    edges_below: Vec<u16>,
    /// The edges, and then one that no value is above.
    edges: Vec<f64>,
}

/// A sigmoid from values onto slots, centred and scaled to spread most distributions evenly.
#[derive(Clone, Copy)]
struct SlotFunction {
    median: f64,
    /// One over half the distance between the quartiles.
    inverse_spread: f64,
    half_slots: f64,
}

impl SlotFunction {
    /// Every operation here is monotonic under rounding too. NaN goes to slot 0.
    #[inline(always)]
    fn slot_of(self, value: f64) -> u32 {
        let distance = (value - self.median) * self.inverse_spread;
        let sigmoid = (1.0 - 1.0 / (1.0 + distance.abs())).copysign(distance);
        let slot = ((sigmoid + 1.0) * self.half_slots).max(0.0);
        // SAFETY: `sigmoid` is in [-1, 1] or NaN, which `max` discards, and `half_slots` is small.
        unsafe { slot.to_int_unchecked::<i32>() as u32 }
    }
}

impl BinMapper {
    pub fn new(feature: &FeatureBins) -> Self {
        let edges = &feature.edges;
        let quartile = |quarters: usize| {
            edges.get(edges.len() * quarters / 4).copied().filter(|edge| edge.is_finite())
        };
        let inverse_spread = quartile(1).zip(quartile(3)).map(|(low, high)| 2.0 / (high - low));
        let half_slots = edges.len() + EXTRA_HALF_SLOTS;
        let slots = SlotFunction {
            median: quartile(2).unwrap_or(0.0),
            inverse_spread: inverse_spread.filter(|inverse| inverse.is_normal()).unwrap_or(1.0),
            half_slots: half_slots as f64,
        };
        let mut edges_below = vec![0u16; 2 * half_slots + 2];
        for &edge in edges {
            edges_below[slots.slot_of(edge) as usize + 1] += 1;
        }
        for slot in 1..edges_below.len() {
            edges_below[slot] += edges_below[slot - 1];
        }
        Self { slots, edges_below, edges: edges.iter().copied().chain([f64::INFINITY]).collect() }
    }

    /// Writes the bin of each value.
    pub fn find_bins(&self, values: &[f64], bins: &mut [u32]) {
        find_bins(self, values, bins);
    }
}

vectorized! {
    fn find_bins(mapper: &BinMapper, values: &[f64], bins: &mut [u32]) {
        let (slots, edges_below, edges) = (mapper.slots, &mapper.edges_below[..], &mapper.edges[..]);
        // The slots get a loop of their own, which becomes vector code.
        bins.iter_mut().zip(values).for_each(|(bin, &value)| *bin = slots.slot_of(value));
        for (bin, &value) in bins.iter_mut().zip(values) {
            let slot = *bin as usize;
            let mut below = usize::from(edges_below[slot]);
            below += usize::from(edges[below] < value);
            below += usize::from(edges[below] < value);
            if edges[below] < value {
                let rest_of_slot = &edges[below..usize::from(edges_below[slot + 1])];
                below += rest_of_slot.partition_point(|&edge| edge < value);
            }
            *bin = if value.is_nan() { 0 } else { below as u32 + 1 };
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
            let feature = FeatureBins { edges, ..FeatureBins::default() };
            let mut bins = vec![0; values.len()];
            BinMapper::new(&feature).find_bins(&values, &mut bins);
            let expected: Vec<u32> = values.iter().map(|&value| feature.bin_of(value).into()).collect();
            prop_assert_eq!(bins, expected);
        }
    }
}
