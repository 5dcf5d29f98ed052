//! How finely to look at a node. These choices change the speed of a fit, never its model.

use crate::rows::{Channels, NodeId, Summary, Wanted};

/// The sizes of bins, histograms and probes for one back end. A resolution is the base-2
/// logarithm of a number of cells for each feature.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    rows: f64,
    /// How many histograms a node has, each over a part of its rows.
    parts: f64,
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
        let local = Self {
            rows,
            parts,
            bins: 8.0 * rows.sqrt(),
            finest: 11.0,
            finest_of_several: if rows > 2e6 { 11.0 } else { 10.0 },
            overview: 0.5,
            held: 2.5,
            step: 3,
            listed: 32.0,
            common: rows / 16.0,
        };
        // Where every wave of probes is a round trip, larger steps take fewer of them.
        if summary.on_device {
            Self {
                bins: rows / 16.0,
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
        Self { finest: if depth > 1 { self.finest_of_several } else { self.finest }, ..self }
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
        let for_width = (channels.width() as f64 / 2.0).max(1.0).log2() * 0.5;
        let most = (log_rows - self.parts.log2() - 1.0).min(self.finest + 0.5) - for_width;
        let overview = (log_rows / 2.0 + self.overview - for_width).min(most);
        Wanted {
            node,
            resolution: (overview + self.held).min(most) as u8,
            overview: overview as u8,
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
