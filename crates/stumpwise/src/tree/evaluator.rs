//! Everything by which the candidate splits of one node are judged: their cost, and whether both
//! sides are large enough to be leaves. A split that passes that check is *valid*.
//!
//! Sums are given here by column, in the order of [`CostFunction::channels`].

use super::Objective;
use super::cost::CostFunction;

/// What each side of a split must hold.
#[derive(Clone, Copy, Debug)]
pub struct LeafConstraints {
    /// From `min_samples_leaf`.
    pub min_rows: u64,
    /// From `min_weight_fraction_leaf`, in the units of [`Objective::weight`].
    pub min_weight: f64,
}

impl LeafConstraints {
    /// Whether any side with a row on it will do.
    pub fn are_trivial(self) -> bool {
        self.min_rows <= 1 && self.min_weight <= 0.0
    }
}

/// Judges the candidate splits of one node.
pub struct SplitEvaluator<'a> {
    pub objective: &'a Objective,
    pub cost: CostFunction,
    pub constraints: LeafConstraints,
    /// Whether the tree is a stump that is fitted to class weights, not to gradients.
    pub is_class_stump: bool,
    /// A feature with more categories than this has no valid subset.
    pub max_categories: usize,
}

impl SplitEvaluator<'_> {
    /// The number of channels in a cell of a histogram.
    #[inline]
    pub fn width(&self) -> usize {
        self.objective.channels.width()
    }

    /// The weight of some rows.
    pub fn weight(&self, sums: impl Iterator<Item = u64>) -> f64 {
        sums.zip(&self.cost.channels)
            .filter(|(_, channel)| self.objective.is_weight(**channel))
            .map(|(sum, &channel)| sum as f64 * self.objective.scales[channel])
            .sum()
    }

    /// Whether rows with these sums are enough for a leaf.
    #[inline]
    pub fn is_valid_leaf(&self, mut sums: impl Iterator<Item = u64> + Clone) -> bool {
        let LeafConstraints { min_rows, min_weight } = self.constraints;
        // Rows are always counted, in the last column, when a leaf needs more than one.
        (min_rows <= 1 || sums.clone().last() >= Some(min_rows))
            && (min_weight <= 0.0 || self.weight(sums.clone()) >= min_weight)
            && sums.any(|sum| sum > 0)
    }

    /// Whether a split with these left sums, which are by channel, is valid.
    #[inline]
    pub fn is_valid_split(&self, left_sums: &[u64]) -> bool {
        let left = self.cost.channels.iter().map(|&channel| left_sums[channel]);
        let right = left.clone().zip(&self.cost.totals).map(|(left, total)| total - left);
        self.is_valid_leaf(left) && self.is_valid_leaf(right)
    }

    /// Writes the same sums by channel, with 0 in the channels that have no column.
    pub fn expand_to_channels(&self, sums: impl Iterator<Item = u64>, out: &mut Vec<u64>) {
        out.clear();
        out.resize(self.width(), 0);
        for (sum, &channel) in sums.zip(&self.cost.channels) {
            out[channel] = sum;
        }
    }
}
