//! What a search does differently under [monotonic constraints](crate::tree::constraints).

use super::{
    BestSplit, FeatureDirection, NodeContext, RankedCost, SearchScratch, SegmentKind, SplitPoint,
    SplitSearch,
};
use crate::backend::Channels;

impl NodeContext<'_> {
    /// Whether a constrained feature's splits must have the higher value on their right.
    #[inline]
    pub fn value_rises_with(&self, feature: u32) -> Option<bool> {
        // The one term of two classes is the first's share, with which the prediction falls.
        let is_step = matches!(self.evaluator.objective.channels, Channels::Gradients { .. });
        let direction = self.constraints.direction(feature);
        (direction != 0).then_some((direction > 0) == is_step)
    }
}

impl SplitSearch<'_> {
    /// Gives each collected candidate the direction of its feature.
    pub(super) fn direct_candidates(&self, scratch: &mut SearchScratch) {
        for segment in &scratch.segments {
            // A sparse feature's total bounds its splits and their mirror images, so it stays free.
            let direction = match segment.kind {
                SegmentKind::SparseTotals { .. } => 0,
                _ => self.node.constraints.direction(segment.direction.feature),
            };
            scratch.candidates.direct_up_to(segment.candidates.end, direction);
        }
    }

    /// Tries the split of a constrained feature's missing values, which have these sums, from all
    /// its others. That split is free, unlike its neighbours in the list.
    pub(super) fn try_missing_alone(&mut self, feature: u32, missing: &[u64]) {
        let (evaluator, mut left_sums) = (&self.node.evaluator, Vec::new());
        evaluator.expand_to_channels(evaluator.cost.totals.iter().copied(), &mut left_sums);
        left_sums.iter_mut().zip(missing).for_each(|(sum, missing)| *sum -= missing);
        let cost = evaluator.cost.of_directed_split(&left_sums, 0);
        if cost > self.to_beat.cost || !evaluator.is_valid_split(&left_sums) {
            return;
        }
        if (RankedCost { cost, feature }) < self.to_beat {
            self.to_beat = RankedCost { cost, feature };
        }
        let (direction, value) = (FeatureDirection::missing_right(feature), f64::INFINITY);
        if self.best.as_ref().is_none_or(|best| best.loses_to(cost, direction, value)) {
            let point = SplitPoint::Between { value, next: None };
            self.best = Some(BestSplit { cost, direction, point, left_sums, has_missing: true });
        }
    }
}
