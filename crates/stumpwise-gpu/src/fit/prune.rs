//! Prunes the cells of some nodes on the device, and brings back only the values that survive.
//!
//! kernels/prune.cuh has the method. All its stages are queued at once, so their memory is sized
//! before anything is known of what will survive. A node that overflows any of it is left to the
//! host, so the limits here change only the speed.
//!
//! A surviving row comes back as a *record*: its node's position and its feature, its value, and
//! three sums by channel, which are those before its cell, of the missing values, and of itself.

use stumpwise::Result;
use stumpwise::backend::{Channels, PruneCells, PruneRequest, PrunedCost, Survivors, ValueRun};

use super::{DeviceFit, QueuedReply};
use crate::cuda::{Grid, Slice, Stream};
use crate::kernels::{
    self, BinFilter, CostKind, PruneArgs, PrunedNode, SplitLimits, THREADS, WARP_SIZE, WindowList,
    grid_for, grid_of,
};

/// A window that is divided by bin has at most 2 to this power of cells, which is a cell for each
/// bin in the largest tables.
const MAX_BIN_CELL_BITS: u32 = 7;

/// One that is divided by value has 2 to this power. With ten million rows a bin has some hundreds,
/// and cells of about ten should leave some hundred rows for the host.
const VALUE_CELL_BITS: u32 = 5;

/// The most sums in all windows of each kind.
const MAX_BIN_WINDOW_SUMS: usize = 1 << 24;
const MAX_VALUE_WINDOW_SUMS: usize = 1 << 22;

/// The most rows in all value windows, and the most words of records. Neither gets room for more
/// than [`ENTRIES_PER_ROW`] for each row of the table, since a row counts once for each feature.
const MAX_WINDOW_ROWS: usize = 1 << 22;
const MAX_RECORD_WORDS: usize = 1 << 21;
const ENTRIES_PER_ROW: usize = 4;

/// This many records, and this many more for each node, come back before their number is known.
const EAGER_RECORDS: usize = 512;
const EAGER_RECORDS_PER_NODE: usize = 32;

/// The blocks for each processor that share the windows out.
const WINDOW_BLOCKS_PER_PROCESSOR: usize = 16;

/// The nodes of a step, and the sizes that follow from their histograms.
#[derive(Default)]
struct PrunedNodes {
    nodes: Vec<PrunedNode>,
    /// The cells of all their histograms.
    cells: usize,
    /// The most cells of one feature.
    max_feature_cells: usize,
    bin_cell_bits: u32,
}

impl DeviceFit {
    /// It waits for its own result, of which it may have to fetch more.
    pub(super) fn prune_cells(
        &self,
        stream: &mut Stream,
        step: &PruneCells,
    ) -> Result<QueuedReply> {
        let (nodes, words) = (step.requests.len(), 2 + 3 * self.width());
        let room = MAX_RECORD_WORDS.min(ENTRIES_PER_ROW * self.table.rows() * words) / words;
        // The number of records, the nodes' flags and the records lie together, for one copy.
        let (header, out) = (1 + nodes, stream.scratch(1 + nodes + room * words)?);
        stream.fill_zero(out.range(0..header))?;
        let pruned = self.pruned_nodes(stream, step)?;
        let args = self.prune_args(stream, step, &pruned, out)?;
        self.launch_pruning(stream, &args, &pruned)?;

        let eager = room.min(EAGER_RECORDS + EAGER_RECORDS_PER_NODE * nodes);
        let mut found = stream.read(out.range(0..header + eager * words))?;
        let end = header + room.min(found[0] as usize) * words;
        found.truncate(end);
        found.extend(stream.read(out.range(found.len()..end))?);
        let survivors = survivors(&found[1..header], found[header..].chunks(words).collect());
        Ok(QueuedReply::Ready(survivors.into()))
    }

    fn pruned_nodes(&self, stream: &mut Stream, step: &PruneCells) -> Result<PrunedNodes> {
        // With more than two classes, the device finds a class's rest by subtracting floats.
        let least_scale =
            if let CostKind::GiniOfClasses = self.cost_kind(step) { 1.0 } else { 0.0 };
        let mut all = PrunedNodes::default();
        for request in &step.requests {
            let histogram = self.histogram(request.node)?;
            let layout = &histogram.layout;
            all.nodes.push(PrunedNode {
                histogram: histogram.sums.slice(),
                layout: layout.on_device.slice(),
                scales: stream.stage(&request.scales)?,
                first_link: all.cells as u64,
                min_leaf_weight: request.min_leaf_weight,
                max_cost: request.max_cost,
                cost_scale: request.cost_scale.max(least_scale),
            });
            all.cells += layout.cells;
            // A window gains nothing from more cells than it has bins, or many more than rows.
            let bits_of_rows =
                (self.nodes.rows(request.node)? >> layout.resolution).max(1).ilog2() + 2;
            for cells in request.features.iter().map(|&feature| layout.features[feature as usize]) {
                all.max_feature_cells = all.max_feature_cells.max(cells.count as usize);
                let bits = cells.shift.min(bits_of_rows).min(MAX_BIN_CELL_BITS);
                all.bin_cell_bits = all.bin_cell_bits.max(bits);
            }
        }
        Ok(all)
    }

    fn cost_kind(&self, step: &PruneCells) -> CostKind {
        match (step.cost, self.channels) {
            (PrunedCost::Newton { .. }, _) => CostKind::NewtonSteps,
            (_, Channels::ClassWeights { classes: 3.., .. }) => CostKind::GiniOfClasses,
            _ => CostKind::GiniOfPairs,
        }
    }

    fn prune_args(
        &self,
        stream: &mut Stream,
        step: &PruneCells,
        pruned: &PrunedNodes,
        mut out: Slice<u64>,
    ) -> Result<PruneArgs> {
        let (nodes, features) = (pruned.nodes.len(), self.table.features());
        let mut is_searched = vec![0u8; nodes * features];
        for (flags, PruneRequest { features, .. }) in
            is_searched.chunks_mut(features).zip(&step.requests)
        {
            features.iter().for_each(|&feature| flags[feature as usize] = 1);
        }
        let by_bin = self.window_list(
            stream,
            nodes,
            pruned.cells,
            pruned.bin_cell_bits,
            MAX_BIN_WINDOW_SUMS,
        )?;
        let bin_cells = by_bin.windows.len() << by_bin.cell_bits;
        let ids: Vec<_> = step.requests.iter().map(|request| request.node).collect();
        Ok(PruneArgs {
            table: self.table.view,
            state: self.state,
            index: self.nodes.index(stream, &ids)?,
            limits: SplitLimits {
                min_leaf_rows: step.min_leaf_rows,
                max_step: if let PrunedCost::Newton { max_step } = step.cost {
                    max_step
                } else {
                    0.0
                },
                rounding_margin: step.rounding_margin,
                cost: self.cost_kind(step),
                unused: 0,
            },
            nodes: stream.stage(&pruned.nodes)?,
            is_searched: stream.stage(&is_searched)?,
            has_one_value: self.layouts.has_one_value.slice(),
            commonest_bins: self.layouts.commonest_bins.slice(),
            zeros: stream.zeros(self.width())?,
            negated_best_costs: stream.zeros(nodes)?,
            by_bin,
            by_value: self.window_list(
                stream,
                nodes,
                bin_cells,
                VALUE_CELL_BITS,
                MAX_VALUE_WINDOW_SUMS,
            )?,
            window_row_count: stream.zeros(1)?,
            window_rows: stream
                .scratch(MAX_WINDOW_ROWS.min(ENTRIES_PER_ROW * self.table.rows()))?,
            record_count: out.take(1),
            has_given_up: out.take(nodes),
            records: out,
        })
    }

    /// Room for the windows that `outer_cells` cells may become.
    fn window_list(
        &self,
        stream: &mut Stream,
        nodes: usize,
        outer_cells: usize,
        cell_bits: u32,
        max_sums: usize,
    ) -> Result<WindowList> {
        let (width, features) = (self.width(), self.table.features());
        // A window holds at least one row of one feature.
        let windows =
            (max_sums / (width << cell_bits)).min(outer_cells).min(features * self.table.rows());
        Ok(WindowList {
            cell_bits: cell_bits.into(),
            links: stream.scratch(outer_cells)?,
            count: stream.zeros(1)?,
            windows: stream.scratch(windows)?,
            ends: stream.scratch(2 * windows * width)?,
            cells: stream.scratch((windows << cell_bits) * width)?,
            filter: BinFilter {
                nodes: nodes as u64,
                feature_masks: stream.zeros(features.div_ceil(32) * nodes)?,
                ranges: stream.zeros(features * nodes)?,
            },
        })
    }

    fn launch_pruning(
        &self,
        stream: &mut Stream,
        args: &PruneArgs,
        pruned: &PrunedNodes,
    ) -> Result<()> {
        let (gpu, scan) = (stream.gpu, self.scan_grid(stream));
        let with_threads = |blocks, threads: usize| Grid {
            threads: threads.max(1).next_multiple_of(WARP_SIZE).min(THREADS as usize),
            ..grid_of(blocks)
        };
        let by_feature = with_threads(args.is_searched.len(), pruned.max_feature_cells);
        let by_window = |list: &WindowList| {
            let blocks = list.windows.len().min(WINDOW_BLOCKS_PER_PROCESSOR * gpu.processors);
            with_threads(blocks, (1 << list.cell_bits).max(WARP_SIZE * self.width()))
        };
        for (kernel, grid) in [
            (kernels::score_histograms, by_feature),
            (kernels::open_bin_windows, by_feature),
            (kernels::clear_bin_windows, grid_for(gpu, args.by_bin.cells.len())),
            (kernels::sum_bin_windows, scan),
            (kernels::score_bin_windows, by_window(&args.by_bin)),
            (kernels::open_value_windows, grid_for(gpu, args.by_value.links.len())),
            (kernels::clear_value_windows, grid_for(gpu, args.by_value.cells.len())),
            (kernels::sum_value_windows, scan),
            (kernels::score_value_windows, by_window(&args.by_value)),
            (kernels::list_surviving_rows, grid_for(gpu, args.window_rows.len())),
        ] {
            // SAFETY: each node has a histogram and a scale for each channel of weight. Every cell
            // has a link, which is written before a scan follows it. Whatever a kernel appends to,
            // it first checks for room.
            unsafe { stream.launch(kernel, grid, args) }?;
        }
        Ok(())
    }
}

/// Sorts records into runs of distinct values, for the nodes that have not given up.
fn survivors(has_given_up: &[u64], mut records: Vec<&[u64]>) -> Survivors {
    // Adding 0 turns -0 into 0.
    let value_of = |record: &[u64]| f64::from_bits(record[1]) + 0.0;
    records.sort_unstable_by(|a, b| a[0].cmp(&b[0]).then(value_of(a).total_cmp(&value_of(b))));
    let mut by_node: Vec<_> = has_given_up.iter().map(|&flag| (flag == 0).then(Vec::new)).collect();
    let width = records.first().map_or(0, |record| (record.len() - 2) / 3);
    let before = 2..2 + width;
    // No two cells with rows have the same sums before them.
    for cell in records.chunk_by(|a, b| a[0] == b[0] && a[before.clone()] == b[before.clone()]) {
        let Some(runs) = &mut by_node[(cell[0][0] >> 32) as usize] else { continue };
        let run = runs.push_mut(ValueRun {
            feature: cell[0][0] as u32,
            before: cell[0][before.clone()].to_vec(),
            missing: cell[0][before.end..][..width].to_vec(),
            values: Vec::new(),
            cells: Vec::new(),
        });
        for equal in cell.chunk_by(|a, b| value_of(a) == value_of(b)) {
            run.values.push(value_of(equal[0]));
            let sum = |word| equal.iter().fold(0u64, |sum, record| sum.wrapping_add(record[word]));
            run.cells.extend((2 + 2 * width..2 + 3 * width).map(sum));
        }
    }
    Survivors(by_node)
}
