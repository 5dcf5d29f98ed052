//! The bins of every feature, and how histograms are laid out over them.
//!
//! Bins only speed the search up. The best split is the same for any edges.

use std::ops::Range;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

const RESOLUTIONS: usize = 17;

/// The cell that holds `code` when cells are runs of 2^`shift` codes. Code 0, which means
/// missing, has cell 0 to itself.
#[inline(always)]
pub fn cell_of(code: u16, shift: u8) -> usize {
    (usize::from(code) + (1 << shift) - 1) >> shift
}

/// The bins of one feature.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Feature {
    /// Ascending upper edges. Code c holds the values above `edges[c - 2]`, up to and including
    /// `edges[c - 1]`, and the code after the last edge's holds the rest.
    pub edges: Vec<f64>,
    /// Whether its values are categories. Category k then has code k + 1.
    pub categorical: bool,
    /// For a sparse feature, the code of zero. No row is stored under it: its sums come by
    /// subtraction.
    pub zero: Option<u16>,
    /// Whether it is worth finding out which bins hold a single value.
    pub has_ties: bool,
    /// By code, whether the bin may hold a value other than its upper edge.
    pub mixed: Vec<bool>,
    /// The lowest and highest codes under which any row is stored.
    pub stored: Option<(u16, u16)>,
}

impl Feature {
    /// The code of a value.
    pub fn code(&self, value: f64) -> u16 {
        if value.is_nan() { 0 } else { 1 + self.edges.partition_point(|&edge| edge < value) as u16 }
    }

    /// The number of codes, used or not.
    pub fn codes(&self) -> usize {
        self.edges.len() + 2
    }

    /// The value of all rows with this code, if they are known to share one.
    pub fn only_value(&self, code: u16) -> Option<f64> {
        let edge = self.edges.get(usize::from(code).checked_sub(1)?)?;
        (!self.mixed[usize::from(code)]).then_some(*edge)
    }

    /// The shift that leaves about 2^`resolution` cells. Categories are never merged.
    pub fn shift(&self, resolution: u8) -> u8 {
        match self.stored {
            Some((first, last)) if !self.categorical => {
                let codes = usize::from(last - first) * 3 / 4;
                (codes.next_power_of_two().ilog2() as u8).saturating_sub(resolution)
            }
            _ => 0,
        }
    }

    /// The cells, at this shift, in which any row is stored.
    pub fn cells(&self, shift: u8) -> Range<usize> {
        self.stored.map_or(0..0, |(first, last)| cell_of(first, shift)..cell_of(last, shift) + 1)
    }
}

/// Where each feature's cells lie in a histogram.
#[derive(Clone, Debug)]
pub struct Layout {
    /// Each feature's shift.
    pub shifts: Vec<u8>,
    /// Each feature's first cell, and then the number of all cells.
    pub starts: Vec<usize>,
}

impl Layout {
    /// The number of cells.
    pub fn cells(&self) -> usize {
        self.starts[self.shifts.len()]
    }
}

/// The bins of all features.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Grid {
    /// In the schema's order.
    pub features: Vec<Feature>,
    sparse: Vec<bool>,
    categorical: Vec<bool>,
    #[serde(skip)]
    layouts: [OnceLock<Layout>; RESOLUTIONS],
    #[serde(skip)]
    overviews: [OnceLock<Layout>; RESOLUTIONS],
}

impl Grid {
    /// A grid over these features.
    pub fn new(features: Vec<Feature>) -> Self {
        let sparse = features.iter().map(|feature| feature.zero.is_some()).collect();
        let categorical = features.iter().map(|feature| feature.categorical).collect();
        Self { features, sparse, categorical, ..Self::default() }
    }

    /// Whether each feature is sparse, packed for tables of very many.
    pub fn sparse(&self) -> &[bool] {
        &self.sparse
    }

    /// Whether each feature is categorical, packed likewise.
    pub fn categorical(&self) -> &[bool] {
        &self.categorical
    }

    /// The layout with about 2^`resolution` cells for each feature.
    pub fn layout(&self, resolution: u8) -> &Layout {
        let cells = |feature: &Feature, shift| feature.cells(shift).len();
        self.layouts[usize::from(resolution)].get_or_init(|| self.lay_out(resolution, cells))
    }

    /// The same, except that a sparse feature has one cell for all its stored rows, missing
    /// ones too. Most such features are ruled out by that cell alone.
    pub fn overview(&self, resolution: u8) -> &Layout {
        let cells = |feature: &Feature, shift| {
            if feature.zero.is_some() { 1 } else { feature.cells(shift).len() }
        };
        self.overviews[usize::from(resolution)].get_or_init(|| self.lay_out(resolution, cells))
    }

    fn lay_out(&self, resolution: u8, cells: impl Fn(&Feature, u8) -> usize) -> Layout {
        let shifts: Vec<u8> =
            self.features.iter().map(|feature| feature.shift(resolution)).collect();
        let mut starts = vec![0];
        for (feature, &shift) in self.features.iter().zip(&shifts) {
            starts.push(starts[starts.len() - 1] + cells(feature, shift));
        }
        Layout { shifts, starts }
    }
}
