//! Bounds the gains within each cell of a node's histogram, and estimates that after it.
//!
//! For the splits inside a cell, each side is given its least weight. The residuals on the left are
//! highest if all the cell's positive ones come first, and lowest if they come last.
//!
//! Each stage is a short loop over all lanes of all numeric segments, which becomes vector code.

#![allow(clippy::needless_range_loop, reason = "these loops go through several arrays at once")]

use std::hint::select_unpredictable;

use stumpwise_model::vectorized;

use super::bounds::{Lanes, NO_SPLIT, NodeBounds, TermBounds, highest_by_lane};
use super::histogram::{LaneSums, RoundedHistogram};
use super::rounding::{POSITIVE, RESIDUAL, ROWS, WEIGHT};
use crate::prepare::byte_bins::{LANES, NO_VALUES, SEVERAL_VALUES};

/// The stages take this many borders in turn, so that what they hand on stays in the first-level cache.
const BORDERS_AT_ONCE: usize = 64;

/// The bounds of one node's cells. It is memory that a thread reuses.
#[derive(Default)]
pub struct CellBounds {
    /// For each border of the numeric segments, the bound of the cell after it.
    pub bounds: Vec<Lanes>,
    /// The estimate of the split after that cell, whose lowest byte is the cell's number.
    estimates: Vec<Lanes>,
    /// For each segment, the highest of those. A categorical feature has one bound for all subsets.
    pub highest: Vec<Lanes>,
    pub highest_estimates: Vec<Lanes>,
    ends: Box<CellEnds>,
}

/// What one stage hands to the next, for the lanes of some borders.
#[repr(align(64))]
struct CellEnds {
    /// The residuals, their positive part, and the weights on the left of each border and on its right.
    residuals: [f32; (BORDERS_AT_ONCE + 1) * LANES],
    positives: [f32; (BORDERS_AT_ONCE + 1) * LANES],
    left: [f32; (BORDERS_AT_ONCE + 1) * LANES],
    right: [f32; (BORDERS_AT_ONCE + 1) * LANES],
    /// -1 if a split may lie inside the cell after it, and otherwise 0.
    has_inner_splits: [i32; BORDERS_AT_ONCE * LANES],
}

impl Default for CellEnds {
    fn default() -> Self {
        let zeros = [0.0; _];
        Self {
            residuals: zeros,
            positives: zeros,
            left: zeros,
            right: zeros,
            has_inner_splits: [0; _],
        }
    }
}

/// The cell that an entry of [`CellBounds::highest_estimates`] is for.
pub fn estimated_cell(estimate: f32) -> usize {
    usize::from(estimate.to_bits() as u8)
}

vectorized! {
    pub fn bound_cells(node: &NodeBounds, histogram: &RoundedHistogram, out: &mut CellBounds) {
        let (layout, CellBounds { bounds, estimates, highest, highest_estimates, ends }) = (histogram.layout, out);
        // The last border has no cell after it.
        let cells = layout.contents.len().saturating_sub(1);
        if bounds.len() < cells {
            bounds.resize(cells, [0.0; LANES]);
            estimates.resize(cells, [0.0; LANES]);
        }
        for first in (0..cells).step_by(BORDERS_AT_ONCE) {
            let own = first..cells.min(first + BORDERS_AT_ONCE);
            let sums = |term: usize, sum: usize| bytemuck::cast_slice(&histogram.borders(term, sum)[first..own.end + 1]);
            let (bounds, estimates) = (bounds[own.clone()].as_flattened_mut(), estimates[own.clone()].as_flattened_mut());
            ends.start(node, layout.contents[own.clone()].as_flattened(), sums(0, ROWS), bounds, estimates);
            for (at, &term) in node.terms.iter().enumerate() {
                ends.read(term, sums(at, RESIDUAL), sums(at, WEIGHT), sums(at, POSITIVE));
                ends.add_estimates(term, estimates);
                ends.add_bounds(term, bounds);
            }
        }
        highest.clear();
        highest_estimates.clear();
        for segment in &layout.segments {
            let own = segment.first..segment.first + segment.cells;
            if own.end > cells {
                highest.push(bound_categories(node, histogram, own));
                continue;
            }
            let mut best = LaneSums([-1; LANES]);
            for (&estimates, cell) in estimates[own.clone()].iter().zip(0..) {
                best = best.combined(bytemuck::cast(estimates), |best, own| best.max(own & !0xff | cell));
                std::hint::black_box(());
            }
            highest.push(highest_by_lane(&bounds[own]));
            highest_estimates.push(bytemuck::cast(best));
        }
    }
}

impl CellEnds {
    /// Starts the bounds and estimates at 0, or at [`NO_SPLIT`] if a side would have too few rows.
    #[inline(always)]
    fn start(
        &mut self,
        node: &NodeBounds,
        contents: &[i32],
        rows: &[i32],
        bounds: &mut [f32],
        estimates: &mut [f32],
    ) {
        let len = contents.len();
        let (starts, ends, bounds, estimates) =
            (&rows[..len], &rows[LANES..][..len], &mut bounds[..len], &mut estimates[..len]);
        let (has_inner_splits, fewest, most) =
            (&mut self.has_inner_splits[..len], node.min_rows, node.rows - node.min_rows);
        for at in 0..len {
            let rows = ends[at].wrapping_sub(starts[at]);
            let is_inner = (contents[at] == SEVERAL_VALUES) & (rows > 1);
            let may_split = (contents[at] != NO_VALUES) & (rows > 0) & (ends[at] >= fewest);
            let splits_after = may_split & (ends[at] <= most);
            let splits_inside = may_split & is_inner & (starts[at] < most);
            has_inner_splits[at] = -i32::from(is_inner);
            bounds[at] = if splits_after | splits_inside { 0.0 } else { NO_SPLIT };
            estimates[at] = if splits_after { 0.0 } else { NO_SPLIT };
        }
    }

    #[inline(always)]
    fn read(&mut self, term: TermBounds, residuals: &[i32], weights: &[i32], positives: &[i32]) {
        let len = residuals.len().min(self.residuals.len());
        let (weights, positives) = (&weights[..len], &positives[..len]);
        for at in 0..len {
            self.residuals[at] = term.centred(residuals[at], weights[at]);
            self.positives[at] =
                term.positive(residuals[at] as f32, weights[at] as f32, positives[at] as f32);
            (self.left[at], self.right[at]) =
                (weights[at] as f32, term.weight.wrapping_sub(weights[at]) as f32);
        }
    }

    #[inline(always)]
    fn add_estimates(&self, term: TermBounds, estimates: &mut [f32]) {
        for at in 0..estimates.len().min(self.has_inner_splits.len()) {
            let end = at + LANES;
            estimates[at] += term.estimate(self.residuals[end], self.left[end], self.right[end]);
        }
    }

    #[inline(always)]
    fn add_bounds(&self, term: TermBounds, bounds: &mut [f32]) {
        for at in 0..bounds.len().min(self.has_inner_splits.len()) {
            let (end, is_inner) = (at + LANES, self.has_inner_splits[at] < 0);
            let (positive, at_end) =
                (self.positives[end] - self.positives[at], self.residuals[end]);
            let inner =
                [at_end - positive, self.residuals[at] + positive, self.left[at] + term.row_weight];
            let lowest = select_unpredictable(is_inner, inner[0], at_end);
            let highest = select_unpredictable(is_inner, inner[1], at_end);
            let left = select_unpredictable(is_inner, inner[2], self.left[end]);
            bounds[at] += term.split_gain(lowest, highest, left, self.right[end]);
        }
    }
}

/// The bounds of the categorical features whose cells begin at these borders.
#[inline(always)]
fn bound_categories(
    node: &NodeBounds,
    histogram: &RoundedHistogram,
    cells: std::ops::Range<usize>,
) -> Lanes {
    let mut total = [0.0; LANES];
    for (at, &term) in node.terms.iter().enumerate() {
        let [residuals, weights, rows] =
            [RESIDUAL, WEIGHT, ROWS].map(|sum| histogram.borders(at, sum));
        for cell in cells.clone() {
            let own = |borders: &[LaneSums]| {
                borders[cell + 1].combined(borders[cell], i32::wrapping_sub).0
            };
            let (residuals, weights, rows) = (own(residuals), own(weights), own(rows));
            for lane in 0..LANES {
                let gain = term.category_gain(residuals[lane], weights[lane]);
                total[lane] += f32::from_bits(gain.to_bits() & (-rows[lane] >> 31) as u32);
            }
            std::hint::black_box(());
        }
    }
    total
}
