//! Lists the rows of a feature's unpruned cells in order, and bounds the split after each.

use std::ops::Range;

use stumpwise_model::vectorized;

use super::bounds::{Lanes, NodeBounds, TermBounds};
use super::finder::{NodeFeature, Queries, RowFinder};
use super::histogram::RoundedHistogram;
use super::rounding::{POSITIVE, RESIDUAL, ROWS, RoundedSums, TermChunk, WEIGHT, halves};
use super::rows::TreeRows;
use crate::prepare::byte_bins::{BinGroup, LANES, SEVERAL_VALUES, Segment};

/// One feature's cells in one segment of a node's histogram.
#[derive(Clone, Copy)]
pub struct FeatureCells<'a> {
    pub histogram: &'a RoundedHistogram<'a>,
    pub segment: Segment,
    pub group: &'a BinGroup,
    pub lane: usize,
    /// Under a monotonic constraint, whether a split must have the higher value on its right.
    pub rises: Option<bool>,
}

impl FeatureCells<'_> {
    /// A term's sum over the cells before this one.
    #[inline]
    pub fn before(&self, cell: usize, term: usize, sum: usize) -> i32 {
        self.histogram.borders(term, sum)[self.segment.first + cell].0[self.lane]
    }

    /// Whether the splits in a cell all go against the feature's monotonic constraint.
    fn is_ruled_out(&self, node: &NodeBounds, cell: usize) -> bool {
        let Some(rises) = self.rises else { return false };
        let sums = |border| [RESIDUAL, WEIGHT, POSITIVE].map(|sum| self.before(border, 0, sum));
        !self.is_last(self.before(cell + 1, 0, ROWS))
            && node.terms[0].cell_goes_against(rises, sums(cell), sums(cell + 1))
    }

    /// Whether the split before a cell does.
    #[inline]
    pub fn border_goes_against(&self, node: &NodeBounds, cell: usize) -> bool {
        let Some(rises) = self.rises else { return false };
        let term = &node.terms[0];
        let left = term.centred(self.before(cell, 0, RESIDUAL), self.before(cell, 0, WEIGHT));
        term.goes_against(rises, left, left)
    }

    /// Whether so many rows are all that it has. If others lack a value, the split there is free.
    fn is_last(&self, left_rows: i32) -> bool {
        left_rows == self.before(self.segment.cells, 0, ROWS)
    }

    /// The cut at which a cell starts.
    #[inline]
    pub fn cut(&self, cell: usize) -> u32 {
        self.group.start(self.histogram.layout.shift, cell, self.lane)
    }
}

/// A split that is not pruned.
#[derive(Clone, Copy)]
pub struct Candidate {
    pub cut: u32,
    pub left_rows: i32,
    pub bound: f32,
}

/// Memory that a thread reuses.
#[derive(Default)]
pub struct Listing {
    pieces: Vec<Piece>,
    /// The rows of all pieces, and their rounded sums for one term.
    pub rows: Vec<u32>,
    rounded: Vec<RoundedSums>,
    /// For the split after each row, its residuals and weight on the left in one term, and its bound.
    left_sums: [Vec<i32>; 2],
    bounds: Vec<f32>,
    /// By ascending cut.
    pub candidates: Vec<Candidate>,
}

/// Neighbouring unpruned cells whose rows are listed, or one cell that has no split inside it.
struct Piece {
    cells: Range<usize>,
    /// The number of its rows that are listed, which is 0 for such a cell.
    rows: usize,
}

impl Listing {
    /// Finds the cells whose bound is at least `min_bound`, and their rows.
    pub fn list(
        &mut self,
        node: &NodeBounds,
        cells: FeatureCells,
        of: NodeFeature,
        bounds: &[Lanes],
        min_bound: f32,
        finder: &mut RowFinder,
    ) {
        let Segment { first, cells: count, .. } = cells.segment;
        let (contents, lane) = (&cells.histogram.layout.contents[first..], cells.lane % LANES);
        self.pieces.clear();
        for (some, first_cell) in bounds[first..][..count].chunks(64).zip((0..).step_by(64)) {
            let mut unpruned =
                some.iter().rfold(0u64, |bits, own| 2 * bits + u64::from(own[lane] >= min_bound));
            while unpruned != 0 {
                let cell = first_cell + unpruned.trailing_zeros() as usize;
                unpruned &= unpruned - 1;
                if cells.is_ruled_out(node, cell) {
                    continue;
                }
                let rows = (cells.before(cell + 1, 0, ROWS) - cells.before(cell, 0, ROWS)) as usize;
                let rows =
                    if rows > 1 && contents[cell][lane] == SEVERAL_VALUES { rows } else { 0 };
                match self.pieces.last_mut() {
                    Some(last) if rows > 0 && last.rows > 0 && last.cells.end == cell => {
                        (last.cells.end, last.rows) = (cell + 1, last.rows + rows);
                    }
                    _ => self.pieces.push(Piece { cells: cell..cell + 1, rows }),
                }
            }
        }
        let listed = || self.pieces.iter().filter(|piece| piece.rows > 0);
        let cuts_of = |piece: &Piece| cells.cut(piece.cells.start)..cells.cut(piece.cells.end);
        let mut queries = Queries::default();
        for piece in listed() {
            queries.ranges += 1;
            queries.table_rows += cuts_of(piece).len();
            queries.sorted_rows += piece.rows;
        }
        let tests = finder.prefers_testing(of, queries);
        self.rows.clear();
        listed().for_each(|piece| finder.append_sorted(of, cuts_of(piece), tests, &mut self.rows));
    }

    /// Bounds the split after each listed row.
    pub fn bound(
        &mut self,
        tree: &TreeRows,
        node: &NodeBounds,
        cells: FeatureCells,
        chunk: &mut TermChunk,
    ) {
        let Self { pieces, rows, rounded, left_sums: [residuals, weights], bounds, .. } = self;
        let padded = rows.len().next_multiple_of(LANES);
        if rounded.len() < padded {
            rounded.resize(padded, RoundedSums::default());
            residuals.resize(padded, 0);
            weights.resize(padded, 0);
        }
        bounds.clear();
        bounds.resize(padded, 0.0);
        let terms = cells.histogram.rounding.iter().zip(&node.terms).enumerate();
        for (at, (rounding, term)) in terms.take_while(|_| padded > 0) {
            rounding.round(tree, rows, chunk, rounded);
            let mut places = rounded.iter().zip(residuals.iter_mut().zip(&mut *weights));
            for Piece { cells: own, rows } in &*pieces {
                let [residual, weight] =
                    [RESIDUAL, WEIGHT].map(|sum| cells.before(own.start, at, sum) as u32);
                let mut sums = u64::from(residual) << 32 | u64::from(weight);
                for (row, (residual, weight)) in places.by_ref().take(*rows) {
                    sums = sums.wrapping_add(row.residual_and_weight);
                    (*residual, *weight) = halves(sums);
                }
            }
            add_gains(term, residuals, weights, bounds);
        }
    }

    /// Keeps the splits whose bound is at least `min_bound` as candidates.
    pub fn select(
        &mut self,
        node: &NodeBounds,
        cells: FeatureCells,
        of: NodeFeature,
        cell_bounds: &[Lanes],
        min_bound: f32,
    ) {
        self.candidates.clear();
        let (mut first, rank_at) = (0, |at: usize| of.ranked.ranks[self.rows[at] as usize]);
        for Piece { cells: own, rows } in &self.pieces {
            let (end, rows_to_end) = (first + rows, cells.before(own.end, 0, ROWS));
            if *rows == 0 {
                let bound = cell_bounds[cells.segment.first + own.start][cells.lane];
                self.candidates.push(Candidate {
                    cut: cells.cut(own.end),
                    left_rows: rows_to_end,
                    bound,
                });
            }
            while let Some(at) = next_at_least(&self.bounds[..end], first, min_bound) {
                let (cut, left_rows) = (rank_at(at), rows_to_end - (end - at - 1) as i32);
                // No split lies between two rows of the same value.
                let is_split = at + 1 == end || rank_at(at + 1) != cut;
                let goes_against = |rises| {
                    let own = node.terms[0].centred(self.left_sums[0][at], self.left_sums[1][at]);
                    node.terms[0].goes_against(rises, own, own) && !cells.is_last(left_rows)
                };
                if is_split
                    && left_rows.min(node.rows - left_rows) >= node.min_rows
                    && !cells.rises.is_some_and(goes_against)
                {
                    self.candidates.push(Candidate { cut, left_rows, bound: self.bounds[at] });
                }
                first = at + 1;
            }
            first = end;
        }
    }
}

/// The first position, from `from` on, whose bound is at least `least`.
#[inline]
fn next_at_least(bounds: &[f32], from: usize, least: f32) -> Option<usize> {
    // Tests of eight at a time become vector code.
    let holds_one = |some: &[f32; 8]| some.iter().fold(false, |any, &bound| any | (bound >= least));
    let chunks = bounds[from..].as_chunks::<8>().0;
    let from = from + 8 * chunks.iter().position(holds_one).unwrap_or(chunks.len());
    Some(from + bounds[from..].iter().position(|&bound| bound >= least)?)
}

vectorized! {
    fn add_gains(term: &TermBounds, residuals: &[i32], weights: &[i32], bounds: &mut [f32]) {
        let term = *term;
        for (bound, (&residual, &weight)) in bounds.iter_mut().zip(residuals.iter().zip(weights)) {
            *bound += term.gain_at(residual, weight);
        }
    }
}
