//! The histograms of nodes, which stay on the device. The host gets only their overviews.

use std::ops::Range;

use stumpwise::Result;
use stumpwise::rows::{Channels, Grid, Layout, NodeId, ROOT, Reply, SumJob, Wanted};

use crate::driver::Address;
use crate::queue::{Queue, Shape};
use crate::state::{Fixed, State, node_table};

/// A node gets passes of its own from this many rows, and from this share of all rows.
const LARGE_NODE: (u64, usize) = (4096, 128);

/// The most features that one block sums.
const SLAB: usize = 32;

#[derive(Clone, Copy)]
pub struct Histogram {
    pub address: Address,
    pub resolution: u8,
    words: usize,
}

impl Histogram {
    pub fn release(self, queue: &mut Queue) {
        queue.release(self.address, self.words);
    }
}

/// The kernels' `Merge`: some cells of a feature, summed at a shift that is no finer.
pub fn merge(
    fine: Address,
    cells: Range<usize>,
    more_shift: u8,
    minus: Address,
    out: Address,
) -> [u64; 6] {
    [fine, cells.start as u64, cells.end as u64, more_shift.into(), minus, out]
}

impl Fixed {
    fn places(&mut self, queue: &mut Queue, resolution: u8) -> Result<Address> {
        if let Some(&places) = self.places.get(&resolution) {
            return Ok(places);
        }
        let layout = self.grid.layout(resolution);
        let places: Vec<_> = layout
            .origins
            .iter()
            .zip(&layout.shifts)
            .map(|(&origin, &shift)| [origin as u64, shift.into()])
            .collect();
        Ok(*self.places.entry(resolution).or_insert(queue.upload(&places)?))
    }
}

/// The kernels' `Slab`s: runs of features whose sums fit shared memory, or single ones that do not.
fn slabs(layout: &Layout, width: usize, shared_sums: usize) -> Vec<[u64; 4]> {
    let (mut slabs, mut first) = (Vec::new(), 0);
    while first < layout.shifts.len() {
        let sums =
            |features: usize| (layout.starts[first + features] - layout.starts[first]) * width;
        let left = layout.shifts.len() - first;
        let most = (2..=left.min(SLAB))
            .take_while(|&features| sums(features) <= shared_sums)
            .last()
            .unwrap_or(1);
        // Slabs run side by side, so they should be about equally wide.
        let features = left.div_ceil(left.div_ceil(most));
        let shared = if sums(features) <= shared_sums { sums(features) } else { 0 };
        slabs.push([first, features, layout.starts[first] * width, shared].map(|word| word as u64));
        first += features;
    }
    slabs
}

impl State {
    pub fn forget(&mut self, queue: &mut Queue, node: NodeId) {
        self.histograms.remove(&node).into_iter().for_each(|histogram| histogram.release(queue));
    }

    /// The address of a feature's first cell in sums that are laid out so.
    pub fn cells_of(&self, sums: Address, layout: &Layout, feature: usize) -> Address {
        sums + 8 * (layout.starts[feature] * self.channels.width()) as u64
    }

    pub fn sum(
        &mut self,
        queue: &mut Queue,
        fixed: &mut Fixed,
        jobs: &[SumJob],
        release: &[NodeId],
    ) -> Result<Reply> {
        release.iter().filter(|&&node| node != ROOT).for_each(|&node| self.forget(queue, node));
        let grid = fixed.grid.clone();
        let (mut from_rows, mut differences, mut shown, mut used_up) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for job in jobs {
            match *job {
                SumJob::Direct(wanted) => {
                    if self
                        .histograms
                        .get(&wanted.node)
                        .is_none_or(|carried| carried.resolution != wanted.resolution)
                    {
                        from_rows.push((
                            wanted.node,
                            self.make(queue, &grid, wanted.node, wanted.resolution)?,
                        ));
                    }
                    shown.push(wanted);
                }
                SumJob::Subtract { parent, larger, smaller, keep } => {
                    let part = self.make(queue, &grid, smaller, larger.resolution)?;
                    let rest = self.make(queue, &grid, larger.node, larger.resolution)?;
                    differences.extend(self.merges(
                        &grid,
                        self.histograms[&parent],
                        (rest.address, rest.resolution),
                        part.address,
                    ));
                    from_rows.push((smaller, part));
                    shown.extend([Some(larger), keep].into_iter().flatten());
                    used_up.extend(
                        [(parent != ROOT).then_some(parent), keep.is_none().then_some(smaller)]
                            .into_iter()
                            .flatten(),
                    );
                }
            }
        }
        self.add_nodes(queue, fixed, &from_rows)?;
        self.run_merges(queue, &differences)?;
        used_up.into_iter().for_each(|node| self.forget(queue, node));
        self.overviews(queue, &grid, &shown)
    }

    /// Gives a node a histogram, with any contents.
    fn make(
        &mut self,
        queue: &mut Queue,
        grid: &Grid,
        node: NodeId,
        resolution: u8,
    ) -> Result<Histogram> {
        self.forget(queue, node);
        let words = grid.layout(resolution).cells() * self.channels.width();
        Ok(*self.histograms.entry(node).or_insert(Histogram {
            address: queue.allocate(words)?,
            resolution,
            words,
        }))
    }

    /// The merges that turn a histogram, less the sums at `minus` if any, into coarser sums.
    fn merges(
        &self,
        grid: &Grid,
        from: Histogram,
        (out, resolution): (Address, u8),
        minus: Address,
    ) -> Vec<[u64; 6]> {
        let (fine, coarse) = (grid.layout(from.resolution), grid.layout(resolution));
        let of_feature = |feature: usize| {
            let (shift, minus) = (
                fine.shifts[feature],
                if minus == 0 { 0 } else { self.cells_of(minus, coarse, feature) },
            );
            let (cells, out) =
                (grid.features[feature].cells(shift), self.cells_of(out, coarse, feature));
            merge(
                self.cells_of(from.address, fine, feature),
                cells,
                coarse.shifts[feature] - shift,
                minus,
                out,
            )
        };
        (0..grid.features.len()).map(of_feature).collect()
    }

    pub fn run_merges(&self, queue: &mut Queue, merges: &[[u64; 6]]) -> Result<()> {
        let posted = queue.post(merges)?;
        // A few merges are mostly long ones.
        let threads = if merges.len() <= queue.gpu.processors { 1024 } else { 128 };
        queue.launch(
            "merge_cells",
            Shape { threads, ..Shape::blocks(merges.len(), 1) },
            &[&self.shard, &[posted]],
        )
    }

    fn overviews(&self, queue: &mut Queue, grid: &Grid, shown: &[Wanted]) -> Result<Reply> {
        let lengths: Vec<_> = shown
            .iter()
            .map(|wanted| grid.layout(wanted.overview).cells() * self.channels.width())
            .collect();
        let out = queue.temporary(lengths.iter().sum())?;
        let (mut merges, mut next) = (Vec::new(), out);
        for (wanted, &words) in shown.iter().zip(&lengths) {
            merges.extend(self.merges(
                grid,
                self.histograms[&wanted.node],
                (next, wanted.overview),
                0,
            ));
            next += 8 * words as u64;
        }
        self.run_merges(queue, &merges)?;
        Ok(queue.download_lists(out, &lengths)?.into())
    }

    /// Sums nodes from their rows: large ones in shared memory, and all others in one pass.
    fn add_nodes(
        &self,
        queue: &mut Queue,
        fixed: &mut Fixed,
        nodes: &[(NodeId, Histogram)],
    ) -> Result<()> {
        let (mut small, mut words) = (Vec::new(), Vec::new());
        for (node, histogram) in nodes {
            queue.fill_zero(histogram.address, histogram.words)?;
            if self.sizes[node] < LARGE_NODE.0.max((self.rows / LARGE_NODE.1) as u64) {
                small.push(*node);
                words.push([histogram.address, fixed.places(queue, histogram.resolution)?]);
                continue;
            }
            let count = queue.zeros(1)?;
            queue.launch(
                "list_node",
                queue.covering(self.rows / 8),
                &[&self.shard, &[(*node).into()], &[self.list], &[count]],
            )?;
            self.add_listed(
                queue,
                fixed,
                (histogram, count),
                matches!(self.channels, Channels::Groups { counted: true, .. }),
            )?;
        }
        if small.is_empty() {
            return Ok(());
        }
        let (table, words) =
            (node_table(queue, small.iter().copied().zip(0..))?, queue.post(&words)?);
        queue.launch("add_small_nodes", queue.covering(self.rows), &[&self.shard, &table, &[words]])
    }

    /// Adds the listed rows, whose number is at `count`, to a histogram.
    pub fn add_listed(
        &self,
        queue: &mut Queue,
        fixed: &mut Fixed,
        (histogram, count): (&Histogram, Address),
        counts_rows: bool,
    ) -> Result<()> {
        let slabs = slabs(
            fixed.grid.layout(histogram.resolution),
            self.channels.width(),
            queue.gpu.shared_bytes / 8,
        );
        let shared_bytes = 8 * slabs.iter().map(|slab| slab[3] as usize).max().unwrap_or(0);
        let copies = (queue.gpu.processors / slabs.len()).clamp(1, self.rows.div_ceil(4096));
        let shape = Shape { blocks: (slabs.len(), copies), threads: 1024, shared_bytes };
        let (slabs, places) = (queue.post(&slabs)?, fixed.places(queue, histogram.resolution)?);
        queue.launch(
            "add_listed",
            shape,
            &[
                &self.shard,
                &[self.list],
                &[count],
                &[slabs],
                &[places],
                &[histogram.address],
                &[counts_rows.into()],
            ],
        )
    }
}
