//! Builds the histograms of nodes, which stay on the device. The host gets only coarse copies.
//!
//! All nodes of a step are built together: one pass partitions their rows into lists, one kernel
//! sums the lists, and one makes the sums cumulative and subtracts them from the parents'.

use std::sync::Arc;

use stumpwise::Result;
use stumpwise::backend::{
    BuildHistograms, CoarseHistograms, HistogramJob, HistogramSpec, NodeId, ROOT,
};

use super::tiles::{self, Tiles};
use super::{DeviceFit, QueuedReply};
use crate::cuda::{Buffer, Grid, Slice, Stream, failure};
use crate::kernels::{
    self, CellRun, FinishHistogramsArgs, HistogramTask, ListNodeRowsArgs, MAX_THREADS,
    ReadCellsArgs, RowLists, SumRowsArgs, THREADS, WARP_SIZE, grid_for, grid_of,
};
use crate::table::Layout;
use crate::validate::require;

/// Lists that are all shorter than this leave the largest blocks mostly idle.
const SHORT_LIST: u64 = 4096;

/// Cumulative sums, as kernels/histograms.cuh describes.
pub(super) struct Histogram {
    pub layout: Arc<Layout>,
    pub sums: Buffer<u64>,
}

/// The lists of rows that a step sums, and what is made of each.
#[derive(Default)]
struct Summing {
    nodes: Vec<NodeId>,
    /// The rows of each node, sampled or not.
    rows: Vec<u64>,
    layouts: Vec<Arc<Layout>>,
    /// Their `cells` are still to be allocated.
    tasks: Vec<HistogramTask>,
    /// Histograms that are read for the last time, and must not be reused before that.
    used_up: Vec<Histogram>,
}

impl Histogram {
    /// A task that sums rows in this layout, and as yet makes nothing of them.
    fn task(layout: &Layout) -> HistogramTask {
        HistogramTask {
            layout: layout.on_device.slice(),
            cells: Slice::default(),
            own: Slice::default(),
            sibling: Slice::default(),
            parent: Slice::default(),
            parent_layout: Slice::default(),
        }
    }

    /// Asks for the cells of a feature that hold the bins `first..=last`, merged to `shift`.
    pub fn run(
        &self,
        feature: usize,
        [first, last]: [u16; 2],
        shift: u8,
        out: Slice<u64>,
    ) -> CellRun {
        let cells = self.layout.features[feature];
        let [first, last] =
            [first, last].map(|bin| stumpwise::backend::cell_of(bin, cells.shift as u8) as u32);
        let more_shift = u64::from(shift) - u64::from(cells.shift);
        CellRun { histogram: self.sums.slice(), out, cells, first, last, more_shift }
    }
}

impl DeviceFit {
    pub(super) fn histogram(&self, node: NodeId) -> Result<&Histogram> {
        self.histograms.get(&node).ok_or_else(|| failure("invalid step: a node has no histogram"))
    }

    pub(super) fn build_histograms(
        &mut self,
        stream: &mut Stream,
        step: &BuildHistograms,
    ) -> Result<QueuedReply> {
        self.nodes.receive_sizes(stream)?;
        for node in step.release.iter().filter(|&&node| node != ROOT) {
            self.histograms.remove(node);
        }
        let mut summing = Summing::default();
        for &job in &step.jobs {
            self.plan_job(stream, job, &mut summing)?;
        }
        if !summing.nodes.is_empty() {
            let args = ListNodeRowsArgs {
                table: self.table.view,
                state: self.state,
                nodes: self.nodes.index(stream, &summing.nodes)?,
                lists: self.empty_lists(stream, &summing.rows)?,
            };
            // SAFETY: each node has a list with room for all its rows.
            unsafe { stream.launch(kernels::list_node_rows, self.row_grid(stream), &args) }?;
            self.sum_lists(stream, args.lists, summing, true)?;
        }
        let specs: Vec<_> = step.jobs.iter().flat_map(|job| job.specs()).collect();
        self.coarse_histograms(stream, &specs)
    }

    /// Gives a node a histogram, with any contents.
    fn allocate_histogram(
        &mut self,
        stream: &Stream,
        node: NodeId,
        layout: &Arc<Layout>,
        summing: &mut Summing,
    ) -> Result<Slice<u64>> {
        let sums = stream.allocate(layout.cells * self.width())?;
        let slice = sums.slice();
        summing
            .used_up
            .extend(self.histograms.insert(node, Histogram { layout: Arc::clone(layout), sums }));
        Ok(slice)
    }

    fn plan_job(
        &mut self,
        stream: &mut Stream,
        job: HistogramJob,
        summing: &mut Summing,
    ) -> Result<()> {
        let (HistogramJob::Direct(spec) | HistogramJob::Subtract { larger: spec, .. }) = job;
        let layout = self.layouts.get(stream, spec.resolution)?;
        let (mut task, mut listed) = (Histogram::task(&layout), spec.node);
        if let HistogramJob::Subtract { parent, smaller, keep, .. } = job {
            let whole = self.histogram(parent)?;
            require(
                spec.resolution <= whole.layout.resolution,
                "a child is finer than its parent",
            )?;
            (task.parent, task.parent_layout) =
                (whole.sums.slice(), whole.layout.on_device.slice());
            if parent != ROOT {
                summing.used_up.extend(self.histograms.remove(&parent));
            }
            task.sibling = self.allocate_histogram(stream, spec.node, &layout, summing)?;
            if keep.is_some() {
                task.own = self.allocate_histogram(stream, smaller, &layout, summing)?;
            }
            listed = smaller;
        } else {
            let carried = self.histograms.get(&ROOT).filter(|_| spec.node == ROOT);
            if carried.is_some_and(|root| root.layout.resolution == spec.resolution) {
                return Ok(());
            }
            task.own = self.allocate_histogram(stream, spec.node, &layout, summing)?;
        }
        summing.push(listed, self.nodes.rows(listed)?, layout, task);
        Ok(())
    }

    /// Lists with room for these numbers of rows.
    pub(super) fn empty_lists(&self, stream: &mut Stream, room: &[u64]) -> Result<RowLists> {
        let entries = self.list_entries.slice();
        require(room.iter().sum::<u64>() <= entries.len() as u64, "the nodes overlap")?;
        let start =
            |next: &mut u32, &rows: &u64| Some(std::mem::replace(next, *next + rows as u32));
        let starts: Vec<u32> = room.iter().scan(0, start).collect();
        Ok(RowLists { entries, starts: stream.stage(&starts)?, lengths: stream.zeros(room.len())? })
    }

    /// Takes the weight that the listed rows have lost out of the root's histogram, if it has one.
    pub(super) fn subtract_from_root(&self, stream: &mut Stream, lists: RowLists) -> Result<()> {
        let Some(Histogram { layout, sums }) = self.histograms.get(&ROOT) else { return Ok(()) };
        let task = HistogramTask {
            sibling: sums.slice(),
            parent: sums.slice(),
            parent_layout: layout.on_device.slice(),
            ..Histogram::task(layout)
        };
        let mut summing = Summing::default();
        summing.push(ROOT, self.nodes.rows(ROOT)?, Arc::clone(layout), task);
        self.sum_lists(stream, lists, summing, false)
    }

    /// Carries out a task for each of the lists.
    fn sum_lists(
        &self,
        stream: &mut Stream,
        lists: RowLists,
        mut summing: Summing,
        counts_rows: bool,
    ) -> Result<()> {
        let Some(finest) = summing.layouts.iter().max_by_key(|layout| layout.resolution) else {
            return Ok(());
        };
        let (gpu, table, width) = (stream.gpu, self.table.view, self.width());
        let mut cells =
            stream.zeros(summing.layouts.iter().map(|layout| layout.cells * width).sum())?;
        for (task, layout) in summing.tasks.iter_mut().zip(&summing.layouts) {
            task.cells = cells.take(layout.cells * width);
        }
        let tasks = stream.stage(&summing.tasks)?;
        let tiles = Tiles::new(
            &finest.features,
            table.padded_features as usize,
            self.channels,
            gpu.shared_bytes,
        );
        let threads =
            if summing.rows.iter().all(|&rows| rows < SHORT_LIST) { THREADS } else { MAX_THREADS };
        let shared_bytes = tiles.in_shared.iter().map(tiles::shared_bytes).max().unwrap_or(0);
        for (kernel, tiles, grid) in [
            (
                kernels::sum_rows,
                tiles.in_shared,
                Grid { blocks: 0, threads: threads as usize, shared_bytes },
            ),
            (kernels::sum_rows_in_global, tiles.in_global, grid_of(0)),
        ] {
            if tiles.is_empty() {
                continue;
            }
            let side_by_side = gpu.processors * MAX_THREADS as usize / grid.threads / tiles.len();
            let parts = stream.stage(&tiles::parts(&summing.rows, side_by_side))?;
            let (tiles, counts_rows) = (stream.stage(&tiles)?, counts_rows.into());
            let args =
                SumRowsArgs { table, state: self.state, lists, tasks, parts, tiles, counts_rows };
            // SAFETY: the lists hold training rows, whose bins all have a cell in any layout. The
            // tiles lie within the padded features, and have room for the finest layout.
            unsafe {
                stream.launch(kernel, Grid { blocks: parts.len() * tiles.len(), ..grid }, &args)
            }?;
        }
        let args = FinishHistogramsArgs { tasks, features: table.features, width: width as u64 };
        let grid = grid_for(gpu, tasks.len() * self.table.features() * width * WARP_SIZE);
        // SAFETY: each histogram has its layout's size, and no parent is coarser than its child.
        unsafe { stream.launch(kernels::finish_histograms, grid, &args) }
    }

    fn coarse_histograms(
        &self,
        stream: &mut Stream,
        specs: &[HistogramSpec],
    ) -> Result<QueuedReply> {
        let layouts = specs.iter().map(|spec| self.layouts.get(stream, spec.coarse_resolution));
        let layouts = layouts.collect::<Result<Vec<_>>>()?;
        let lengths: Vec<_> = layouts.iter().map(|layout| layout.cells * self.width()).collect();
        let out = stream.scratch(lengths.iter().sum())?;
        let (mut runs, mut rest) = (Vec::with_capacity(specs.len() * self.table.features()), out);
        for (spec, coarse) in specs.iter().zip(&layouts) {
            let histogram = self.histogram(spec.node)?;
            require(
                coarse.resolution <= histogram.layout.resolution,
                "a coarse histogram is finer",
            )?;
            for (feature, (cells, found)) in
                coarse.features.iter().zip(&self.table.occupancy).enumerate()
            {
                let out = rest.take(cells.count as usize * self.width());
                runs.push(histogram.run(
                    feature,
                    found.occupied.unwrap_or_default().into(),
                    cells.shift as u8,
                    out,
                ));
            }
        }
        self.read_cells(stream, &runs)?;
        QueuedReply::of(stream, out, move |mut cells| {
            let next = |&length: &usize| cells.split_off(..length).unwrap_or_default().to_vec();
            CoarseHistograms(lengths.iter().map(next).collect())
        })
    }

    pub(super) fn read_cells(&self, stream: &mut Stream, runs: &[CellRun]) -> Result<()> {
        let longest = runs.iter().map(|run| run.out.len()).max().unwrap_or(0);
        let threads = longest.next_multiple_of(WARP_SIZE).min(THREADS as usize);
        let args = ReadCellsArgs { runs: stream.stage(runs)?, width: self.width() as u64 };
        // SAFETY: a run names its own histogram's cells, and the kernel keeps within those.
        unsafe {
            stream.launch(kernels::read_cells, Grid { threads, ..grid_of(runs.len()) }, &args)
        }
    }
}

impl Summing {
    fn push(&mut self, node: NodeId, rows: u64, layout: Arc<Layout>, task: HistogramTask) {
        self.nodes.push(node);
        self.rows.push(rows);
        self.layouts.push(layout);
        self.tasks.push(task);
    }
}
