//! Builds the histograms of nodes.

use super::batch::Batch;
use super::histogram::Cells;
use super::shard::{Source, State};
use crate::rows::{Channels, NodeId, ROOT, Reply, SumJob, Wanted};

impl State {
    pub fn sum(
        &mut self,
        source: Source,
        jobs: &[SumJob],
        release: &[NodeId],
        batch: &mut Batch,
    ) -> Reply {
        release
            .iter()
            .filter(|&&node| node != ROOT)
            .for_each(|&node| self.node_mut(node).forget_histogram(source));
        let mut overviews = Vec::with_capacity(2 * jobs.len());
        for job in jobs {
            let built = match *job {
                SumJob::Direct(wanted) => {
                    let mut cells = std::mem::take(&mut self.nodes[wanted.node as usize].histogram);
                    if cells.first().is_none_or(|carried| carried.resolution != wanted.resolution) {
                        cells = self.cells_from_rows(source, wanted.node, wanted.resolution, batch);
                    }
                    [Some((wanted, cells)), None]
                }
                SumJob::Subtract { parent, larger, smaller, keep } => {
                    let [rest, part] =
                        self.subtract(source, (parent, smaller), larger.resolution, keep, batch);
                    [Some((larger, rest)), keep.map(|keep| (keep, part))]
                }
            };
            for (wanted, cells) in built.into_iter().flatten() {
                let starts = &source.grid.overview(wanted.overview).starts;
                let mut overview = Vec::with_capacity(
                    source
                        .slabs
                        .iter()
                        .map(|slab| starts[slab.features.end] - starts[slab.features.start])
                        .sum::<usize>()
                        * self.channels.width(),
                );
                for (slab, cells) in cells.iter().enumerate() {
                    cells.append_overview(
                        source.frame(slab, self.channels),
                        wanted.overview,
                        &mut overview,
                    );
                }
                overviews.push(overview);
                self.nodes[wanted.node as usize].histogram = cells;
            }
        }
        overviews.into()
    }

    /// The cells of a parent's larger child and, if they are to be kept, of its smaller one.
    fn subtract(
        &mut self,
        source: Source,
        (parent, smaller): (NodeId, NodeId),
        resolution: u8,
        keep: Option<Wanted>,
        batch: &mut Batch,
    ) -> [Vec<Cells>; 2] {
        let channels = self.channels;
        let frames = || (0..).map(move |slab| source.frame(slab, channels));
        let whole = &mut self.nodes[parent as usize].histogram;
        let mut rest: Vec<Cells> = match parent {
            ROOT => whole
                .iter()
                .zip(frames())
                .map(|(cells, frame)| cells.coarsened(frame, resolution))
                .collect(),
            _ => whole
                .drain(..)
                .zip(frames())
                .map(|(cells, frame)| cells.into_coarsened(frame, resolution))
                .collect(),
        };
        // Taking a few rows out one by one is quicker than a pass over all cells.
        if keep.is_none_or(|keep| keep.resolution < resolution) {
            let mut part: Vec<_> = keep
                .into_iter()
                .flat_map(|keep| source.zeroed(channels, keep.resolution))
                .collect();
            self.for_each_batch(source, self.drawn_rows(smaller), batch, |batch| {
                source.add(&mut part, channels, batch);
                batch.negate();
                source.add(&mut rest, channels, batch);
            });
            return [rest, part];
        }
        let part = self.cells_from_rows(source, smaller, resolution, batch);
        rest.iter_mut().zip(&part).for_each(|(rest, part)| rest.subtract(part));
        [rest, part]
    }

    fn cells_from_rows(
        &self,
        source: Source,
        node: NodeId,
        resolution: u8,
        batch: &mut Batch,
    ) -> Vec<Cells> {
        let mut cells = source.zeroed(self.channels, resolution);
        self.for_each_batch(source, self.drawn_rows(node), batch, |batch| {
            source.add(&mut cells, self.channels, batch)
        });
        cells
    }
}

impl Source<'_> {
    pub fn add(&self, histogram: &mut [Cells], channels: Channels, batch: &Batch) {
        for (slab, cells) in histogram.iter_mut().enumerate().filter(|_| !batch.rows.is_empty()) {
            cells.add(self.frame(slab, channels), batch);
        }
    }

    fn zeroed(&self, channels: Channels, resolution: u8) -> Vec<Cells> {
        (0..self.slabs.len())
            .map(|slab| Cells::zeroed(self.frame(slab, channels), resolution))
            .collect()
    }
}
