//! Builds the histograms of nodes, from their rows or by subtraction.
//!
//! The root's histogram is never released or used up here. Steps that change weights keep it up to
//! date, so the next round finds it ready.

use stumpwise_model::Result;

use super::batch::RowBatch;
use super::histogram::NodeHistogram;
use super::shard::ShardData;
use super::state::FitState;
use crate::backend::{BuildHistograms, CoarseHistograms, HistogramJob, NodeId, ROOT};

impl FitState {
    pub fn build_histograms(
        &mut self,
        data: ShardData,
        step: &BuildHistograms,
        batch: &mut RowBatch,
    ) -> Result<CoarseHistograms> {
        for &node in step.release.iter().filter(|&&node| node != ROOT) {
            self.node_mut(node).histogram.release(data.pool);
        }
        let mut coarse = Vec::with_capacity(2 * step.jobs.len());
        for &job in &step.jobs {
            self.run_job(data, job, batch)?;
            // At once, while the cells are still in the cache.
            for spec in job.specs() {
                let histogram = &self.nodes[spec.node as usize].histogram;
                coarse.push(histogram.coarse_cells(data, self.channels, spec.coarse_resolution)?);
            }
        }
        Ok(CoarseHistograms(coarse))
    }

    /// Gives the job's nodes their histograms.
    fn run_job(&mut self, data: ShardData, job: HistogramJob, batch: &mut RowBatch) -> Result<()> {
        match job {
            HistogramJob::Direct(spec) => {
                // A root that was carried over from the last round has its histogram already.
                if self.nodes[spec.node as usize].histogram.resolution() != Some(spec.resolution) {
                    self.nodes[spec.node as usize].histogram =
                        self.histogram_of_rows(data, spec.node, spec.resolution, batch)?;
                }
            }
            HistogramJob::Subtract { parent, larger, smaller, keep } => {
                let mut of_larger = self.parent_histogram(data, parent, larger.resolution)?;
                let of_smaller = if keep.is_some_and(|keep| keep.resolution >= larger.resolution) {
                    // The host may have had to guess which child has fewer rows.
                    let rows = |node| self.sampled_rows(node).len();
                    let is_wrong = rows(larger.node) < rows(smaller);
                    let summed = if is_wrong { larger.node } else { smaller };
                    let of_summed =
                        self.histogram_of_rows(data, summed, larger.resolution, batch)?;
                    of_larger.subtract(&of_summed);
                    if is_wrong { std::mem::replace(&mut of_larger, of_summed) } else { of_summed }
                } else {
                    let resolution = keep.map(|keep| keep.resolution);
                    self.move_rows_out(data, &mut of_larger, smaller, resolution, batch)?
                };
                self.nodes[larger.node as usize].histogram = of_larger;
                self.nodes[smaller as usize].histogram = of_smaller;
            }
        }
        Ok(())
    }

    /// Takes a parent's histogram, or a copy of the root's, at a resolution that is no finer.
    fn parent_histogram(
        &mut self,
        data: ShardData,
        parent: NodeId,
        resolution: u8,
    ) -> Result<NodeHistogram> {
        let histogram = &mut self.nodes[parent as usize].histogram;
        match parent {
            ROOT => histogram.coarsened(data, self.channels, resolution),
            _ => std::mem::take(histogram).into_coarsened(data, self.channels, resolution),
        }
    }

    /// Takes a child's rows out of its parent's histogram one by one, which for a few rows is
    /// quicker than a pass over all cells. Returns the child's own, if a resolution is given.
    fn move_rows_out(
        &self,
        data: ShardData,
        of_parent: &mut NodeHistogram,
        child: NodeId,
        resolution: Option<u8>,
        batch: &mut RowBatch,
    ) -> Result<NodeHistogram> {
        let zeroed = |resolution| NodeHistogram::zeroed(data, self.channels, resolution);
        let mut of_child = resolution.map(zeroed).transpose()?.unwrap_or_default();
        self.for_each_batch(data, self.sampled_rows(child), batch, |batch| {
            of_child.add(data, self.channels, batch)?;
            batch.negate();
            of_parent.add(data, self.channels, batch)
        })?;
        Ok(of_child)
    }

    fn histogram_of_rows(
        &self,
        data: ShardData,
        node: NodeId,
        resolution: u8,
        batch: &mut RowBatch,
    ) -> Result<NodeHistogram> {
        let mut histogram = NodeHistogram::zeroed(data, self.channels, resolution)?;
        self.for_each_batch(data, self.sampled_rows(node), batch, |batch| {
            histogram.add(data, self.channels, batch)
        })?;
        Ok(histogram)
    }
}
