//! Has a device prune the cells of numeric features, and scores the values that survive.

use stumpwise_model::Result;

use super::{
    FeatureDirection, NodeContext, SearchScratch, Segment, SegmentKind, SplitSearch, with_scratch,
};
use crate::backend::{Channels, PruneCells, PruneRequest, PrunedCost, ValueRun};
use crate::tree::cost::ROUNDING_MARGIN;

impl NodeContext<'_> {
    /// Asks a device to prune those of the node's numeric features that are drawn.
    pub fn prune_request(&self, is_drawn: impl Fn(usize) -> bool) -> PruneRequest {
        let (evaluator, numeric) = (&self.evaluator, self.binning.ordered(0..usize::MAX));
        PruneRequest {
            node: self.histogram.node,
            features: numeric.iter().filter(|&&at| is_drawn(at)).map(|&at| at as u32).collect(),
            scales: evaluator.objective.scales.iter().map(|scale| scale / self.weight).collect(),
            min_leaf_weight: evaluator.constraints.min_weight / self.weight,
            max_cost: evaluator.cost.max_useful_cost(),
            cost_scale: evaluator.cost.absolute_margin / ROUNDING_MARGIN,
        }
    }

    /// The step for some requests of this node's tree.
    pub fn prune_step(&self, requests: Vec<PruneRequest>) -> PruneCells {
        let objective = self.evaluator.objective;
        PruneCells {
            cost: match objective.channels {
                Channels::Gradients { .. } => PrunedCost::Newton { max_step: objective.max_step },
                _ => PrunedCost::Gini,
            },
            min_leaf_rows: self.evaluator.constraints.min_rows,
            // Costs are rounded on the device and again on the host.
            rounding_margin: 2.0 * ROUNDING_MARGIN,
            requests,
        }
    }
}

impl SplitSearch<'_> {
    /// Scores the splits after the values that survived on a device.
    pub fn take_survivors(&mut self, runs: &[ValueRun]) -> Result<()> {
        with_scratch(|scratch| {
            self.clear(scratch);
            for run in runs {
                self.push_run(scratch, run, false);
                if run.missing.iter().any(|&sum| sum > 0) {
                    self.push_run(scratch, run, true);
                    self.features_with_missing.push(run.feature);
                }
                self.score_and_prune_if_full(scratch)?;
            }
            self.score_and_prune(scratch);
            Ok(())
        })
    }

    fn push_run(&self, scratch: &mut SearchScratch, run: &ValueRun, missing_left: bool) {
        let evaluator = &self.node.evaluator;
        let before = evaluator.cost.channels.iter().map(|&channel| {
            run.before[channel] + if missing_left { run.missing[channel] } else { 0 }
        });
        let start = scratch.candidates.len();
        scratch.candidates.push_prefix_sums(evaluator, before, &run.cells);
        scratch.segments.push(Segment {
            direction: FeatureDirection { feature: run.feature, missing_left },
            candidates: start..scratch.candidates.len(),
            kind: SegmentKind::DistinctValues { first: scratch.values.len() },
        });
        scratch.values.extend_from_slice(&run.values);
    }
}
