//! How many bins a table gets, and how finely each node is looked at.
//!
//! The split search is exact for any bins and histograms, so everything here changes the time of a
//! fit and never its model. The trade is always the same. Finer cells prune more, and leave fewer
//! rows to be visited again and sorted. But they cost more to clear, subtract, send and score, and
//! they leave the cache sooner.
//!
//! A *resolution* is the base-2 logarithm of a histogram's cells for each feature, so adding 1
//! doubles them. The back end *keeps* a histogram at one resolution, and sends a *coarse* copy.
//!
//! # Measuring the values again
//!
//! Each value names the benchmark whose fits it decides: a group of `python -m benchmarks.grid
//! --groups`, or for the other back ends `benchmarks.gpu` and `benchmarks.cluster`. Change one at
//! a time, and compare the two builds side by side.

mod rounded;
mod scans;
mod shape;

use stumpwise_model::Threads;

use crate::backend::{Channels, HistogramSpec, Location, NodeId, TableSummary};
use crate::params::Criterion;
pub use rounded::RoundedPlan;
pub use scans::{NodeSize, ROW_BITS, ScanPlan};
pub use shape::{ROWS_PER_COMMON_ROW, TableShape};

/// The fewest bins of a feature, so that even a tiny table prunes something. Group `Rows`.
const MIN_BINS: usize = 16;

/// The most bins of a feature, which is the largest power of two whose numbers fit 16 bits.
const MAX_BINS: usize = 1 << 15;

/// The bins' edges come from a sample of this many times √rows, within the two limits below. That
/// is one row for each of the CPU's bins: uneven bins cost little, and sorting a larger sample
/// would show in short fits. Groups `Rows` and `Depth and rounds`.
const SAMPLE_PER_ROOT_OF_ROWS: f64 = 8.0;
const MIN_SAMPLE_ROWS: f64 = 1024.0;
const MAX_SAMPLE_ROWS: f64 = 8192.0;

/// A sparse feature with up to this many stored rows is *rare*. Visiting those rows when it is not
/// pruned costs less than keeping cells for it in every histogram. Group `Columns`.
const MAX_RARE_ROWS: u64 = 48;

/// A table is *wide* with more dense features and fewer rows than these. The work on cells then
/// outweighs that on rows. Group `Columns`.
const WIDE_FEATURES: usize = 100;
const WIDE_MAX_ROWS: f64 = 5e5;

/// A table is *tall* with more rows than this. Visiting rows again then misses the cache, which
/// finer cells avoid. Group `Rows`.
const TALL_ROWS: f64 = 2e6;

/// No histogram is finer than 2 to this power of cells for each row of a shard, since the others
/// would be empty. Group `Depth and rounds`.
const MAX_LOG_CELLS_PER_ROW: f64 = 2.0;

/// A small node's rows lie in a few of its cells, and listing rows costs the most. So its coarse
/// histogram has a cell for every 2 to this power of rows, within the two resolutions below, if
/// that is finer than the rule for large nodes. Group `Depth and rounds`.
const SMALL_NODE_LOG_ROWS_PER_CELL: f64 = 2.0;
const SMALL_NODE_MIN_RESOLUTION: f64 = 4.0;
const SMALL_NODE_MAX_RESOLUTION: f64 = 5.5;

/// Doubling the channels beyond two lowers a resolution by this. It is less than 1, because wide
/// cells cost more but their bounds are looser too. Groups `Classes` and `Algorithms`.
const RESOLUTION_PER_DOUBLED_WIDTH: f64 = 0.5;

/// A device prunes cells itself only up to this many channels. With more, the bounds of its few
/// cells are so loose that most survive.
const MAX_CHANNELS_PRUNED_ON_DEVICE: usize = 32;

/// A device that prunes keeps a histogram with this many more doublings than √rows cells, within
/// the two resolutions below. At 256 cells, 32 features of two classes or one gradient still fit a
/// recent GPU's shared memory together. These are reasoned and not measured: `benchmarks.gpu` would
/// set them.
const PRUNED_ABOVE_ROOT_OF_ROWS: f64 = 0.0;
const MIN_PRUNED_RESOLUTION: f64 = 5.0;
const MAX_PRUNED_RESOLUTION: f64 = 8.5;

/// How the number of a feature's bins grows with the table's rows.
#[derive(Clone, Copy, Debug)]
enum BinCount {
    /// This many times √rows.
    PerRootOfRows(f64),
    /// One for every this many rows.
    RowsPerBin(f64),
}

/// The values that differ between stumps and deeper trees. A stump has one histogram, which is
/// carried from round to round. A deeper tree fills several in turn, and builds them anew.
#[derive(Clone, Copy, Debug)]
struct DepthTuning {
    /// The finest resolution that stays in the back end's fast memory. Group `Rows`.
    max_resolution: f64,
    /// The same for a [wide](WIDE_FEATURES) table. Group `Columns`.
    max_resolution_if_wide: f64,
    /// The same for a [tall](TALL_ROWS) table. Group `Rows`.
    max_resolution_if_tall: f64,
    /// A histogram may outgrow the cache only if each cell then sums 2 to this power of rows, which
    /// pay for its cache misses. Group `Columns`.
    uncached_log_rows_per_cell: f64,
    /// How much coarser the kept histogram of one gradient is, since no round can carry it over.
    /// Groups `Algorithms` and `Regression`.
    coarser_for_one_gradient: f64,
}

/// The values that differ by kind of back end. The groups named are those for the CPU.
#[derive(Clone, Copy, Debug)]
struct Tuning {
    /// Bins set the finest cells, and so the fewest rows that can be listed. Group `Rows`.
    bins: BinCount,
    stumps: DepthTuning,
    deeper_trees: DepthTuning,
    /// The base-2 logarithm of the two-channel cells, over all features, that stay in the cache.
    /// Group `Columns`.
    log_cached_cells: f64,
    /// How much finer a coarse histogram is than √rows cells. Group `Rows`.
    coarse_above_root_of_rows: f64,
    /// How much finer the kept histogram is than that. Refining from kept cells costs the back end
    /// less than visiting rows again. Groups `Rows` and `Depth and rounds`.
    kept_above_coarse: f64,
    /// How much finer each refinement makes the cells. A larger step sums more cells that are then
    /// pruned, and needs fewer refinements. Group `Rows`.
    refinement_step: u8,
    /// A cell of up to about this many rows is listed and sorted, and a fuller one is divided into
    /// finer cells first. Group `Rows`.
    max_listed_rows: f64,
    /// The most queries in one request, which bounds the size of a reply. Those with the lowest
    /// bounds go first, and what they find often prunes the rest. Group `Values`.
    max_queries: usize,
    /// A value with more than this share of the rows may be its feature's default, whose rows are
    /// found by subtraction and never visited. Group `Values`.
    default_bin_share: f64,
    /// Nodes are split together until their histograms have this many sums. Small batches go depth
    /// first and find their rows in the cache. Group `Depth and rounds`, with `--threads 1`.
    sums_per_batch_on_one_thread: usize,
    /// The same on several threads, which have to meet after every step. Group `Depth and rounds`.
    sums_per_batch: usize,
}

impl Tuning {
    /// For rows in this process, where a step costs next to nothing.
    const HOST: Self = Self {
        bins: BinCount::PerRootOfRows(8.0),
        stumps: DepthTuning {
            max_resolution: 11.5,
            max_resolution_if_wide: 10.5,
            max_resolution_if_tall: 11.5,
            uncached_log_rows_per_cell: 3.5,
            coarser_for_one_gradient: 2.0,
        },
        deeper_trees: DepthTuning {
            max_resolution: 10.5,
            max_resolution_if_wide: 9.5,
            max_resolution_if_tall: 11.5,
            uncached_log_rows_per_cell: 5.0,
            coarser_for_one_gradient: 0.0,
        },
        // Cells of 16 bytes then fill 1 MiB.
        log_cached_cells: 16.0,
        coarse_above_root_of_rows: 0.75,
        kept_above_coarse: 2.5,
        refinement_step: 3,
        max_listed_rows: 32.0,
        max_queries: 1024,
        default_bin_share: 1.0 / 16.0,
        sums_per_batch_on_one_thread: 1 << 15,
        sums_per_batch: 1 << 18,
    };

    /// For a GPU. It sums rows far faster than the host scores cells or sorts rows, so bins are
    /// many and coarse histograms small. Every step is waited for, so refinements and batches are
    /// large. It has no index of rows by bin that a default bin would shorten, and no cache to fit.
    /// These values are reasoned and not measured: `benchmarks.gpu` would set them.
    const DEVICE: Self = Self {
        bins: BinCount::RowsPerBin(16.0),
        stumps: Self::ON_DEVICE_AT_ANY_DEPTH,
        deeper_trees: Self::ON_DEVICE_AT_ANY_DEPTH,
        log_cached_cells: f64::INFINITY,
        coarse_above_root_of_rows: -2.0,
        kept_above_coarse: 4.0,
        refinement_step: 5,
        max_listed_rows: 64.0,
        max_queries: 8192,
        default_bin_share: f64::INFINITY,
        sums_per_batch_on_one_thread: 1 << 21,
        sums_per_batch: 1 << 21,
    };

    const ON_DEVICE_AT_ANY_DEPTH: DepthTuning = DepthTuning {
        max_resolution: 11.5,
        max_resolution_if_wide: 11.5,
        max_resolution_if_tall: 11.5,
        uncached_log_rows_per_cell: 0.0,
        coarser_for_one_gradient: 0.0,
    };

    /// For CPU workers across a network, set by `benchmarks.cluster`. A round trip costs more than
    /// any work in it, so the whole histogram is sent, and one refinement mostly reaches the rows.
    const CLUSTER: Self = Self {
        coarse_above_root_of_rows: 0.0,
        kept_above_coarse: 0.0,
        refinement_step: 8,
        max_listed_rows: 300.0,
        max_queries: 8192,
        sums_per_batch_on_one_thread: 1 << 21,
        sums_per_batch: 1 << 21,
        ..Self::HOST
    };

    fn at(location: Location) -> &'static Self {
        match location {
            Location::Host => &Self::HOST,
            Location::Device => &Self::DEVICE,
            Location::Cluster => &Self::CLUSTER,
        }
    }
}

/// The sizes of bins, histograms, refinements and batches for one table on one back end.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    location: Location,
    tuning: &'static Tuning,
    depth_tuning: &'static DepthTuning,
    rows: f64,
    /// How many histograms a node has, each over a part of its rows.
    shards: f64,
    is_wide: bool,
    prunes_on_device: bool,
    /// The resolution at which two channels of all dense features together stay in the cache.
    cached_resolution: f64,
}

impl Plan {
    /// The plan for stumps.
    pub fn new(summary: &TableSummary, shards: usize, location: Location) -> Self {
        let (tuning, rows) = (Tuning::at(location), summary.rows as f64);
        let dense_features = summary.is_sparse.iter().filter(|&&is_sparse| !is_sparse).count();
        Self {
            location,
            tuning,
            depth_tuning: &tuning.stumps,
            rows,
            shards: shards as f64,
            is_wide: dense_features > WIDE_FEATURES && rows < WIDE_MAX_ROWS,
            prunes_on_device: false,
            cached_resolution: tuning.log_cached_cells - (dense_features.max(1) as f64).log2(),
        }
    }

    /// The plan for trees of this depth.
    pub fn for_depth(self, max_depth: usize) -> Self {
        let tuning = self.tuning;
        Self {
            depth_tuning: if max_depth > 1 { &tuning.deeper_trees } else { &tuning.stumps },
            ..self
        }
    }

    /// The plan for trees that split these channels by this criterion.
    pub fn for_cost(self, criterion: Criterion, channels: Channels) -> Self {
        let prunes_on_device = self.location == Location::Device
            && self.shards == 1.0
            && criterion.is_least_squares()
            && channels.width() <= MAX_CHANNELS_PRUNED_ON_DEVICE;
        Self { prunes_on_device, ..self }
    }

    /// Whether the search begins with [`PruneCells`](crate::backend::PruneCells).
    pub fn prunes_on_device(&self) -> bool {
        self.prunes_on_device
    }

    /// Whether histograms are asked for together with the step that they depend on, before its
    /// reply is known. That costs some of their fit to the nodes, and saves a round trip.
    pub fn builds_histograms_early(&self) -> bool {
        self.location == Location::Cluster
    }

    /// Whether finer cells of a kept histogram are worth a step of their own. A cluster has some
    /// only where a small child shares its sibling's resolution, and goes straight to the rows.
    pub fn refines_to_kept_cells(&self) -> bool {
        self.tuning.kept_above_coarse > 0.0
    }

    /// The most queries in one request.
    pub fn max_queries(&self) -> usize {
        self.tuning.max_queries
    }

    /// Whether all rows are in one shard in this process's memory.
    pub fn is_in_one_part(&self) -> bool {
        self.shards == 1.0 && self.location == Location::Host
    }

    /// How many rows of a table the bins' edges are taken from.
    pub fn sample_rows(rows: u64) -> usize {
        let wanted = SAMPLE_PER_ROOT_OF_ROWS * (rows as f64).sqrt();
        wanted.clamp(MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS) as usize
    }

    /// About the most bins for a feature.
    pub fn bins(&self) -> usize {
        let wanted = match self.tuning.bins {
            BinCount::PerRootOfRows(factor) => factor * self.rows.sqrt(),
            BinCount::RowsPerBin(rows) => self.rows / rows,
        };
        (wanted as usize).clamp(MIN_BINS, MAX_BINS).next_power_of_two()
    }

    /// Whether a sparse feature with this many stored rows is quicker to search without cells.
    pub fn is_rare(&self, stored_rows: u64) -> bool {
        stored_rows <= MAX_RARE_ROWS
    }

    /// Whether a value with this many rows is quicker to find by subtraction.
    pub fn is_worth_a_default_bin(&self, rows: u64) -> bool {
        rows as f64 > self.tuning.default_bin_share * self.rows
    }

    /// The histogram for a node of this many rows.
    ///
    /// A cell's bound assumes that its r rows come in the best possible order, which shifts a
    /// class's left sum by up to r rows. Among n rows, chance alone shifts that sum by about √n,
    /// and late in boosting the best split stands out by little more. So cells of many more than √n
    /// rows are seldom pruned, and the coarse histogram has about √n cells.
    pub fn histogram(&self, node: NodeId, rows: u64, channels: Channels) -> HistogramSpec {
        let log_rows = (rows as f64).max(1.0).log2();
        let log_shard_rows = log_rows - self.shards.log2();
        let doublings_of_width = (channels.width() as f64 / 2.0).max(1.0).log2();
        let for_width = RESOLUTION_PER_DOUBLED_WIDTH * doublings_of_width;
        if self.prunes_on_device {
            let wanted = log_rows / 2.0 + PRUNED_ABOVE_ROOT_OF_ROWS;
            let kept = wanted.clamp(MIN_PRUNED_RESOLUTION, MAX_PRUNED_RESOLUTION) - for_width;
            // The host needs only the categories' cells, which no resolution merges.
            return HistogramSpec { node, resolution: kept as u8, coarse_resolution: 0 };
        }
        let finest = self.max_resolution().min(log_shard_rows + MAX_LOG_CELLS_PER_ROW);

        let for_large_node = log_rows / 2.0 + self.tuning.coarse_above_root_of_rows;
        let for_small_node = (log_rows - SMALL_NODE_LOG_ROWS_PER_CELL)
            .clamp(SMALL_NODE_MIN_RESOLUTION, SMALL_NODE_MAX_RESOLUTION);
        let coarse = for_large_node.max(for_small_node).min(finest) - for_width;

        let worth_cache_misses = log_shard_rows - self.depth_tuning.uncached_log_rows_per_cell;
        let affordable = (self.cached_resolution - for_width).max(worth_cache_misses);
        let mut wanted = for_large_node + self.tuning.kept_above_coarse;
        if let Channels::Gradients { outputs: 1 } = channels {
            wanted -= self.depth_tuning.coarser_for_one_gradient;
        }
        let kept = wanted.min(finest).min(affordable) - for_width;
        // The casts round down, and turn a negative resolution into 0.
        HistogramSpec { node, resolution: kept.max(coarse) as u8, coarse_resolution: coarse as u8 }
    }

    fn max_resolution(&self) -> f64 {
        if self.is_wide {
            self.depth_tuning.max_resolution_if_wide
        } else if self.rows > TALL_ROWS {
            self.depth_tuning.max_resolution_if_tall
        } else {
            self.depth_tuning.max_resolution
        }
    }

    /// Nodes are split together until their histograms have this many sums.
    pub fn sums_per_batch(&self, threads: Threads) -> usize {
        match threads.count() {
            1 => self.tuning.sums_per_batch_on_one_thread,
            _ => self.tuning.sums_per_batch,
        }
    }

    /// Whether a smaller child of this many rows is summed at its sibling's resolution, and then
    /// subtracted cell by cell. With fewer rows than cells, it is quicker to add each row to the
    /// child's own histogram and take it out of the parent's.
    pub fn subtracts_cells(&self, rows: u64, resolution: u8) -> bool {
        rows as f64 / self.shards > f64::from(1u32 << resolution)
    }

    /// The shift at which cells of this shift are refined.
    pub fn finer_shift(&self, shift: u8) -> u8 {
        shift.saturating_sub(self.tuning.refinement_step)
    }

    /// Whether a cell of about this many rows is refined into finer cells, and not into its rows.
    pub fn prefers_finer_cells(&self, rows: f64) -> bool {
        rows > self.tuning.max_listed_rows
    }
}
