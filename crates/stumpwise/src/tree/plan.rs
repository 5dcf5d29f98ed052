//! How finely to look at a node. These choices change the speed of a fit, never its model.

use crate::rows::{Channels, NodeId, Summary, Wanted};

pub fn knob(name: &str, default: f64) -> f64 {
    static ALL: std::sync::OnceLock<Vec<(String, f64)>> = std::sync::OnceLock::new();
    let all = ALL.get_or_init(|| {
        std::env::vars()
            .filter(|v| v.0.starts_with("K_"))
            .map(|v| (v.0, v.1.parse().unwrap()))
            .collect()
    });
    all.iter().find(|v| v.0 == name).map_or(default, |v| v.1)
}

/// The sizes of bins, histograms and probes for one back end.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    rows: u64,
    parts: usize,
    on_device: bool,
}

impl Plan {
    pub fn new(summary: &Summary) -> Self {
        Self { rows: summary.rows, parts: summary.parts, on_device: summary.on_device }
    }

    /// The most bins for a feature.
    pub fn bins(&self) -> usize {
        let bins = if self.on_device {
            self.rows as f64 / 16.0
        } else {
            knob("K_BINS", 8.0) * (self.rows as f64).sqrt()
        };
        (bins as usize).clamp(16, 1 << 15).next_power_of_two()
    }

    /// The number of rows from which the bins' edges are taken.
    pub fn sample_rows(&self) -> usize {
        (knob("K_SAMPLE", 8.0) * (self.rows as f64).sqrt()).clamp(1024.0, 8192.0) as usize
    }

    /// The histogram for a node of this many rows. Finer cells cost time for each cell, and
    /// coarser ones for each row that has to be looked at again, which balance near a square root.
    pub fn histogram(&self, node: NodeId, rows: u64, channels: Channels) -> Wanted {
        let log_rows = (rows as f64 / self.parts as f64).max(1.0).log2();
        let log_width = (channels.width() as f64 / 2.0).max(1.0).log2();
        let balanced = log_rows / 2.0 + knob("K_RES", 1.8) - log_width * knob("K_WIDTH", 0.5);
        let resolution = balanced
            .min(log_rows - knob("K_SMALL", 2.0) - log_width / 2.0)
            .clamp(0.0, knob("K_MAX", 12.0)) as u8;
        Wanted { node, resolution, overview: resolution.min(knob("K_TOP", 6.0) as u8) }
    }

    /// The shift at which to look into a cell with this shift and about this many rows, or
    /// `None` to list them. `held` is the shift of the node's histogram.
    pub fn next_shift(&self, shift: u8, held: u8, rows: f64) -> Option<u8> {
        if shift == 0 || (shift <= held && rows <= knob("K_LIST", 24.0)) {
            return None;
        }
        let finer = shift.saturating_sub(knob("K_STEP", 4.0) as u8);
        Some(if shift > held { finer.max(held) } else { finer })
    }
}
