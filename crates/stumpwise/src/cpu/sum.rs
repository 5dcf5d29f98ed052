//! Builds the histograms of nodes.

use super::histogram::{Batch, Cells, Frame};
use super::shard::{Source, State};
use crate::rows::{NodeId, ROOT, Reply, SumJob, Wanted};

impl State {
    pub fn sum(&mut self, source: Source, jobs: &[SumJob], release: &[NodeId]) -> Reply {
        let slabs = source.binned.slabs.len();
        let mut work = 0;
        let mut tasks = Vec::with_capacity(jobs.len() * slabs);
        for job in jobs {
            let (from_rows, used_up, wanted) = match *job {
                SumJob::Direct(wanted) => (wanted.node, Some(wanted.node), wanted),
                SumJob::Subtract { parent, larger, smaller, .. } => {
                    (smaller, Some(parent).filter(|&node| node != ROOT), larger)
                }
            };
            let mut cells = used_up
                .map(|node| std::mem::take(&mut self.node_mut(node).histogram))
                .unwrap_or_default()
                .into_iter();
            let rows = if from_rows == ROOT && cells.len() > 0 {
                0
            } else {
                self.nodes[from_rows as usize].rows.len()
            };
            work += (rows * source.grid.features.len()
                + source.grid.layout(wanted.resolution).cells())
                * self.channels.amounts();
            tasks.extend((0..slabs).map(|slab| (job, slab, cells.next())));
        }
        let done = source
            .threads
            .for_work(work)
            .map(tasks, |(job, slab, cells)| self.sum_slab(source, job, slab, cells));
        let mut overviews: Vec<Vec<u64>> = Vec::new();
        for (task, results) in done.into_iter().enumerate() {
            let count = results.len();
            for (at, (node, cells, overview)) in results.into_iter().enumerate() {
                self.nodes[node as usize].histogram.push(cells);
                if task % slabs == 0 {
                    overviews.push(overview);
                } else {
                    let place = overviews.len() - count + at;
                    overviews[place].extend(overview);
                }
            }
        }
        release
            .iter()
            .filter(|&&node| node != ROOT)
            .for_each(|&node| self.node_mut(node).histogram.clear());
        overviews.into()
    }

    /// One slab's share of a job, given the cells that the job uses up or carries over.
    fn sum_slab(
        &self,
        source: Source,
        job: &SumJob,
        slab: usize,
        old: Option<Cells>,
    ) -> Vec<(NodeId, Cells, Vec<u64>)> {
        let frame = source.frame(slab, self.channels);
        let finish = |wanted: Wanted, cells: Cells| {
            let cells = cells.into_coarsened(frame, wanted.resolution);
            let overview = cells.overview(frame, wanted.overview);
            (wanted.node, cells, overview)
        };
        match *job {
            SumJob::Direct(wanted) => {
                let carried = old.filter(|cells| cells.resolution == wanted.resolution);
                vec![finish(
                    wanted,
                    carried.unwrap_or_else(|| {
                        self.cells_from_rows(frame, wanted.node, wanted.resolution)
                    }),
                )]
            }
            SumJob::Subtract { larger, smaller, keep, .. } => {
                let part = self.cells_from_rows(frame, smaller, larger.resolution);
                let mut rest = match old {
                    Some(parent) => parent.into_coarsened(frame, larger.resolution),
                    None => self.nodes[ROOT as usize].histogram[slab]
                        .coarsened(frame, larger.resolution),
                };
                rest.subtract(&part);
                std::iter::once(finish(larger, rest))
                    .chain(keep.map(|keep| finish(keep, part)))
                    .collect()
            }
        }
    }

    fn cells_from_rows(&self, frame: Frame, node: NodeId, resolution: u8) -> Cells {
        let mut cells = Cells::zeroed(frame, resolution);
        let mut batch = Batch::default();
        self.nodes[node as usize].rows.for_each_run(|rows| {
            batch.clear();
            self.gather(rows, &mut batch);
            cells.add(frame, &batch);
        });
        cells
    }
}
