//! The bins of every feature, and how histograms are laid out over them.
//!
//! Features have many more bins than in other boosters, up to 32,768. A histogram merges runs of
//! 2^`shift` neighbouring bins into each of its cells, and its *resolution* is the base-2 logarithm
//! of about how many cells a feature then has.
//!
//! Bins only speed the search up. The best split is the same for any edges.

use std::ops::Range;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

/// Bins are numbered by 16 bits, so resolutions run from 0 to 16.
const RESOLUTIONS: usize = 17;

/// The cell that holds `bin` when cells are runs of 2^`shift` bins. Bin 0, which means
/// missing, has cell 0 to itself.
#[inline(always)]
pub fn cell_of(bin: u16, shift: u8) -> usize {
    (usize::from(bin) + (1 << shift) - 1) >> shift
}

/// The bins of one feature.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FeatureBins {
    /// Ascending upper edges. Bin b holds the values above `edges[b - 2]`, up to and including
    /// `edges[b - 1]`, and the bin after the last edge's holds the rest.
    pub edges: Vec<f64>,
    /// Whether its values are categories. Category k then has bin k + 1.
    pub is_categorical: bool,
    /// Whether it is sparse. Its zeros are then stored nowhere.
    pub is_sparse: bool,
    /// The bin of a common value, whose rows a back end may leave out of its answer to a query:
    /// they are found by subtraction. For a sparse feature it is that of zero.
    pub default_bin: Option<u16>,
    /// Whether it is sparse and has so few stored rows that histograms keep only their total.
    pub is_rare: bool,
    /// Whether it is worth finding out which bins hold a single value.
    pub has_ties: bool,
    /// By bin, whether the bin may hold a value other than its upper edge.
    pub is_mixed: Vec<bool>,
    /// The lowest and highest bins in which any row is stored.
    pub occupied: Option<(u16, u16)>,
}

impl FeatureBins {
    /// The bin of a value.
    #[inline]
    pub fn bin_of(&self, value: f64) -> u16 {
        if value.is_nan() { 0 } else { 1 + self.edges.partition_point(|&edge| edge < value) as u16 }
    }

    /// The number of bins, used or not.
    pub fn bin_count(&self) -> usize {
        self.edges.len() + 2
    }

    /// The value of all rows with this bin, if they are known to share one.
    pub fn only_value(&self, bin: u16) -> Option<f64> {
        let edge = self.edges.get(usize::from(bin).checked_sub(1)?)?;
        (!self.is_mixed[usize::from(bin)]).then_some(*edge)
    }

    /// Whether all stored rows are known to share one value.
    fn is_single_valued(&self) -> bool {
        self.occupied.is_some_and(|(first, last)| first == last && self.only_value(first).is_some())
    }

    /// The shift that leaves about 2^`resolution` cells. Categories are never merged.
    pub fn shift(&self, resolution: u8) -> u8 {
        match self.occupied {
            Some((first, last)) if !self.is_categorical && !self.is_rare => {
                // Taking three quarters first rounds to the nearer power of two.
                let bins = usize::from(last - first) * 3 / 4;
                (bins.next_power_of_two().ilog2() as u8).saturating_sub(resolution)
            }
            _ => 0,
        }
    }

    /// The cells, at this shift, that a histogram keeps.
    pub fn cells(&self, shift: u8) -> Range<usize> {
        self.occupied
            .filter(|_| !self.is_rare)
            .map_or(0..0, |(first, last)| cell_of(first, shift)..cell_of(last, shift) + 1)
    }
}

/// Where each feature's cells lie in a histogram.
#[derive(Clone, Debug)]
pub struct HistogramLayout {
    /// Each feature's shift.
    pub shifts: Vec<u8>,
    /// Each feature's first cell, and then the number of all cells.
    pub starts: Vec<usize>,
    /// Where each feature's cell 0 would be, whether or not it is kept. It may wrap below 0.
    pub origins: Vec<usize>,
}

impl HistogramLayout {
    /// The number of cells.
    pub fn cells(&self) -> usize {
        self.starts[self.shifts.len()]
    }
}

/// The bins of all features.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Binning {
    /// In the schema's order.
    pub features: Vec<FeatureBins>,
    /// The categorical features.
    categorical: Vec<usize>,
    /// The numeric features that are not rare.
    ordered: Vec<usize>,
    /// The runs of neighbouring sparse features.
    sparse_runs: Vec<Range<usize>>,
    rare: Vec<bool>,
    single_valued: Vec<bool>,
    #[serde(skip)]
    layouts: [OnceLock<HistogramLayout>; RESOLUTIONS],
    #[serde(skip)]
    coarse_layouts: [OnceLock<HistogramLayout>; RESOLUTIONS],
}

impl Binning {
    /// The binning of these features.
    pub fn new(features: Vec<FeatureBins>) -> Self {
        let those = |holds: fn(&FeatureBins) -> bool| {
            (0..features.len()).filter(|&at| holds(&features[at])).collect::<Vec<_>>()
        };
        let categorical = those(|feature| feature.is_categorical);
        let ordered = those(|feature| !feature.is_categorical && !feature.is_rare);
        let sparse = those(|feature| feature.is_sparse);
        let sparse_runs =
            sparse.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len()).collect();
        let rare = features.iter().map(|feature| feature.is_rare).collect();
        let single_valued = features.iter().map(FeatureBins::is_single_valued).collect();
        Self { features, categorical, ordered, sparse_runs, rare, single_valued, ..Self::default() }
    }

    /// The categorical ones among some features. These lists spare a wide table's searches a
    /// look at every feature.
    pub fn categorical(&self, among: Range<usize>) -> &[usize] {
        within(&self.categorical, among)
    }

    /// The numeric features among them that are not rare.
    pub fn ordered(&self, among: Range<usize>) -> &[usize] {
        within(&self.ordered, among)
    }

    /// Whether each feature is rare, packed.
    pub fn rare(&self) -> &[bool] {
        &self.rare
    }

    /// Whether all stored rows of each feature have one value, packed.
    pub fn single_valued(&self) -> &[bool] {
        &self.single_valued
    }

    /// The runs of sparse features among them, rare or not.
    pub fn sparse_runs(&self, among: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let runs = self
            .sparse_runs
            .iter()
            .map(move |run| run.start.max(among.start)..run.end.min(among.end));
        runs.filter(|run| !run.is_empty())
    }

    /// The layout with about 2^`resolution` cells for each feature.
    pub fn layout(&self, resolution: u8) -> &HistogramLayout {
        let cells = |feature: &FeatureBins, shift| feature.cells(shift).len();
        self.layouts[usize::from(resolution)].get_or_init(|| self.lay_out(resolution, cells))
    }

    /// The layout in which the host gets a histogram. Here a sparse feature has one cell for all its stored rows, missing
    /// ones too. Most such features are ruled out by that cell alone.
    pub fn coarse_layout(&self, resolution: u8) -> &HistogramLayout {
        let cells = |feature: &FeatureBins, shift| {
            if feature.is_sparse { 1 } else { feature.cells(shift).len() }
        };
        self.coarse_layouts[usize::from(resolution)].get_or_init(|| self.lay_out(resolution, cells))
    }

    fn lay_out(
        &self,
        resolution: u8,
        cells: impl Fn(&FeatureBins, u8) -> usize,
    ) -> HistogramLayout {
        let shifts: Vec<u8> =
            self.features.iter().map(|feature| feature.shift(resolution)).collect();
        let (mut starts, mut origins) = (vec![0usize], Vec::with_capacity(shifts.len()));
        for (feature, &shift) in self.features.iter().zip(&shifts) {
            origins.push(starts[starts.len() - 1].wrapping_sub(feature.cells(shift).start));
            starts.push(starts[starts.len() - 1] + cells(feature, shift));
        }
        HistogramLayout { shifts, starts, origins }
    }
}

fn within(ascending: &[usize], range: Range<usize>) -> &[usize] {
    &ascending[ascending.partition_point(|&at| at < range.start)
        ..ascending.partition_point(|&at| at < range.end)]
}
