//! How finely to look at a node. These choices change the speed of a fit, never its model.

use crate::Threads;
use crate::rows::{Channels, NodeId, Summary, Wanted};

/// The sizes of bins, histograms and probes for one back end. A resolution is the base-2
/// logarithm of a number of cells for each feature.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    rows: f64,
    /// How many histograms a node has, each over a part of its rows.
    parts: f64,
    /// The resolution at which two channels of all features together stay in the cache.
    cached: f64,
    /// Cells that leave the cache pay only if each takes in 2 to this power of rows.
    cold: f64,
    /// Whether a step is a round trip, to a device or over a network.
    is_far: bool,
    bins: f64,
    /// The finest histogram that stays in the back end's fast memory.
    finest: f64,
    /// The same for a deeper tree, whose rows go to several histograms in turn.
    finest_of_several: f64,
    /// The resolution of an overview beyond √rows, and of a histogram beyond its overview.
    overview: f64,
    held: f64,
    /// The resolution that a probe adds, and the most rows that one lists if it need not.
    step: u8,
    listed: f64,
    common: f64,
}

impl Plan {
    pub fn new(summary: &Summary) -> Self {
        let (rows, parts) = (summary.rows as f64, summary.parts as f64);
        let dense_features = summary.sparse.iter().filter(|&&sparse| !sparse).count();
        let is_wide = dense_features > 100 && rows < 5e5;
        let local = Self {
            rows,
            parts,
            cached: 16.0 - (dense_features.max(1) as f64).log2(),
            cold: 3.5,
            is_far: summary.on_device || summary.is_remote,
            bins: 8.0 * rows.sqrt(),
            finest: if is_wide { 10.0 } else { 11.0 },
            finest_of_several: if is_wide {
                9.0
            } else if rows > 2e6 {
                11.0
            } else {
                10.0
            },
            overview: 0.75,
            held: 2.5,
            step: 3,
            listed: 32.0,
            common: rows / 16.0,
        };
        // Where every wave of probes is a round trip, larger steps take fewer of them.
        if summary.on_device {
            Self {
                cached: f64::INFINITY,
                bins: rows / 16.0,
                finest: 11.0,
                finest_of_several: 11.0,
                common: f64::INFINITY,
                overview: -2.0,
                held: 4.0,
                step: 5,
                listed: 64.0,
                ..local
            }
        } else if summary.is_remote {
            Self { overview: 0.0, held: 0.0, step: 8, listed: 300.0, ..local }
        } else {
            local
        }
    }

    /// The plan for trees of this depth.
    pub fn for_depth(self, depth: usize) -> Self {
        if depth > 1 { Self { finest: self.finest_of_several, cold: 5.0, ..self } } else { self }
    }

    /// Whether all rows are in one place in this process's memory.
    pub fn is_in_one_part(&self) -> bool {
        self.parts == 1.0 && !self.is_far
    }

    /// The most bins for a feature.
    pub fn bins(&self) -> usize {
        (self.bins as usize).clamp(16, 1 << 15).next_power_of_two()
    }

    /// The number of rows from which the bins' edges are taken.
    pub fn sample_rows(&self) -> usize {
        (8.0 * self.rows.sqrt()).clamp(1024.0, 8192.0) as usize
    }

    /// Whether a sparse feature with this many stored rows is quicker to search by them alone.
    pub fn is_rare(&self, stored: u64) -> bool {
        stored as f64 <= 48.0
    }

    /// Whether a value with this many rows is quicker to find by subtraction.
    pub fn is_common(&self, rows: u64) -> bool {
        rows as f64 > self.common
    }

    /// The histogram for a node of this many rows.
    ///
    /// A cell of r rows can hide a gain like that of a chance run of r² rows, so cells of about
    /// √n rows are the coarsest that rule many others out. That is the overview. The histogram
    /// is finer, since cells cost the back end less than rows that it has to visit again.
    pub fn histogram(&self, node: NodeId, rows: u64, channels: Channels) -> Wanted {
        let log_rows = (rows as f64).max(1.0).log2();
        let log_width = (channels.width() as f64 / 2.0).max(1.0).log2();
        let (own_rows, for_width) = (log_rows - self.parts.log2(), log_width / 2.0);
        let finest = (self.finest + 0.5).min(own_rows + 2.0);
        let by_rows = log_rows / 2.0 + self.overview;
        // A small node has most of its rows in a few cells, and listing rows costs the most.
        let overview = by_rows.max((log_rows - 2.0).clamp(4.0, 5.5)).min(finest) - for_width;
        let affordable = (self.cached - for_width).max(own_rows - self.cold);
        let held = (by_rows + self.held).min(finest).min(affordable) - for_width;
        Wanted { node, resolution: held.max(overview) as u8, overview: overview as u8 }
    }

    /// Nodes are split together until their histograms hold this many sums. Small batches go
    /// depth first and find their rows in the cache, and large ones wait for fewer steps.
    pub fn batch_sums(&self, threads: Threads) -> usize {
        match (self.is_far, threads.count()) {
            (true, _) => 1 << 21,
            (_, 1) => 1 << 15,
            _ => 1 << 18,
        }
    }

    /// Whether subtracting the cells of a child of this many rows, at its sibling's resolution,
    /// costs less than adding its rows to both histograms.
    pub fn subtracts_cells(&self, rows: u64, resolution: u8) -> bool {
        rows as f64 / self.parts > f64::from(1u32 << resolution)
    }

    /// The shift at which to look into cells of this shift.
    pub fn finer(&self, shift: u8) -> u8 {
        shift.saturating_sub(self.step)
    }

    /// Whether to sum about this many rows into finer cells before sorting any of them.
    pub fn is_worth_summing(&self, rows: f64) -> bool {
        rows > self.listed
    }
}
