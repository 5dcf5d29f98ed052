//! The hottest loop: adds a batch of rows to the cells of a dense feature group.
//!
//! It works on a few rows at a time, in two stages. Vector code first turns each row's bins into
//! *offsets*: where in the histogram its cell of each feature begins. Scalar code then adds the
//! row's contributions at those offsets. Offsets are clamped to the last cell, so that stage needs
//! no bounds checks.
//!
//! A large histogram does not fit the first-level cache, and a few features' cells do. So for a long
//! batch, all offsets are found first, and all rows are then added to one *quad* of four features
//! after another.
//!
//! `benchmarks.grid --groups Rows Algorithms` measures the values in this file.

use std::cell::Cell;

use stumpwise_model::vectorized;

use super::batch::RowBatch;
use super::binned::{DenseBins, MAX_GROUP_FEATURES};
use super::buffer::prefetch;
use crate::backend::{Channels, add_cell};

/// How many rows have their offsets found at once. Those then fill 2 KiB of the first-level cache.
const ROWS_AT_ONCE: usize = 16;

/// How many rows ahead their bins are prefetched, which covers the wait for main memory.
const PREFETCH_ROWS: usize = 48;

/// The features that take a batch together. Their additions overlap even if rows share a cell.
const QUAD: usize = 4;

/// A batch goes by quads if it has this many rows, and its histogram this many sums, 48 KiB.
const MIN_ROWS_FOR_QUADS: usize = 1000;
const MIN_SUMS_FOR_QUADS: usize = 6 << 10;

/// A row's offset for each feature of a group.
type RowOffsets = [u32; MAX_GROUP_FEATURES];

/// How each feature of a dense group turns a bin into a cell: `cell_of(bin, shift) + origin`.
pub struct CellMapping {
    pub shifts: [u32; MAX_GROUP_FEATURES],
    /// Where the feature's cell 0 would be. It may wrap below 0.
    pub origins: [u32; MAX_GROUP_FEATURES],
    /// How many features the group has.
    pub features: usize,
    /// Whether most rows share a feature's cell. Those cells are in the cache anyway, and within a
    /// quad each addition would wait for the last.
    pub is_mostly_common: bool,
}

/// The extent of a group's histogram.
#[derive(Clone, Copy)]
struct CellBounds {
    last_cell: u32,
    width: u32,
}

thread_local! {
    /// For each quad and row in turn, its offsets. It is memory that a thread reuses.
    static QUAD_OFFSETS: Cell<Vec<[u32; QUAD]>> = const { Cell::new(Vec::new()) };
}

vectorized! {
    pub fn add_dense(sums: &mut [u64], bins: DenseBins, mapping: &CellMapping, channels: Channels, batch: &RowBatch) {
        let width = channels.width();
        let Some(last_cell) = (sums.len() / width).checked_sub(1) else { return };
        assert!(sums.len() <= u32::MAX as usize, "the pool gives out no larger histogram");
        let bounds = CellBounds { last_cell: last_cell as u32, width: width as u32 };
        let may_straddle_lines = !bins.stride.is_power_of_two();
        let prefetch_row = |row: &u32| {
            let first = bins.bins.as_ptr().wrapping_add(*row as usize * bins.stride);
            prefetch(first);
            if may_straddle_lines {
                prefetch(first.wrapping_add(mapping.features - 1));
            }
        };
        batch.rows.iter().take(PREFETCH_ROWS).for_each(prefetch_row);
        let mut offsets = [[0; MAX_GROUP_FEATURES]; ROWS_AT_ONCE];
        let is_narrow = matches!(channels, Channels::ClassWeights { counted: false, .. } | Channels::Gradients { outputs: 1 });
        let is_large = batch.rows.len() >= MIN_ROWS_FOR_QUADS && sums.len() >= MIN_SUMS_FOR_QUADS;
        let by_quads = is_narrow && is_large && !mapping.is_mostly_common;
        let quads = if by_quads { mapping.features.div_ceil(QUAD) } else { 0 };
        let mut by_quad = QUAD_OFFSETS.take();
        // The rows are padded so that the quads do not all compete for the same cache sets.
        let quad_stride = batch.rows.len().next_multiple_of(256) + ROWS_AT_ONCE;
        if by_quad.len() < quads * quad_stride {
            by_quad.resize(quads * quad_stride, [0; QUAD]);
        }
        for (chunk, rows) in batch.rows.chunks(ROWS_AT_ONCE).enumerate() {
            let first = chunk * ROWS_AT_ONCE;
            let ahead = first + PREFETCH_ROWS..first + PREFETCH_ROWS + ROWS_AT_ONCE;
            batch.rows.get(ahead).unwrap_or_default().iter().for_each(prefetch_row);
            match mapping.features {
                0..=8 => mapping.find_offsets::<8>(bins, rows, bounds, &mut offsets),
                9..=16 => mapping.find_offsets::<16>(bins, rows, bounds, &mut offsets),
                17..=24 => mapping.find_offsets::<24>(bins, rows, bounds, &mut offsets),
                _ => mapping.find_offsets::<MAX_GROUP_FEATURES>(bins, rows, bounds, &mut offsets),
            }
            for quad in 0..quads.min(MAX_GROUP_FEATURES / QUAD) {
                let own = &mut by_quad[quad * quad_stride + first..][..ROWS_AT_ONCE];
                for row in 0..ROWS_AT_ONCE {
                    own[row] = offsets[row].as_chunks().0[quad];
                }
            }
            if !by_quads {
                let offsets = ChunkOffsets { by_row: &offsets[..rows.len()], features: mapping.features };
                // SAFETY: each offset is the start of a cell no later than the last.
                unsafe { add_rows(sums, offsets, channels, batch, first) };
            }
        }
        for quad in 0..quads {
            let offsets = &by_quad[quad * quad_stride..][..batch.rows.len()];
            // SAFETY: as above.
            unsafe {
                match mapping.features - QUAD * quad {
                    1 => add_quad::<1>(sums, offsets, channels, batch),
                    2 => add_quad::<2>(sums, offsets, channels, batch),
                    3 => add_quad::<3>(sums, offsets, channels, batch),
                    _ => add_quad::<QUAD>(sums, offsets, channels, batch),
                }
            }
        }
        QUAD_OFFSETS.set(by_quad);
    }
}

impl CellMapping {
    /// Finds each row's offsets for the first `LANES` features, which is the group's number rounded
    /// up to whole vectors.
    #[inline(always)]
    fn find_offsets<const LANES: usize>(
        &self,
        bins: DenseBins,
        rows: &[u32],
        CellBounds { last_cell, width }: CellBounds,
        offsets: &mut [RowOffsets],
    ) {
        // Copies, so that the compiler knows that writing an offset changes none of them.
        let (shifts, origins) = (self.shifts, self.origins);
        for (&row, offsets) in rows.iter().zip(offsets) {
            let Some(&row_bins) = bins.bins[row as usize * bins.stride..].first_chunk::<LANES>()
            else {
                continue;
            };
            let mut found = [0; LANES];
            for lane in 0..LANES {
                // This is `cell_of` in 32 bits.
                let shift = shifts[lane] & 31;
                let cell = (u32::from(row_bins[lane]) + ((1 << shift) - 1)) >> shift;
                found[lane] = cell.wrapping_add(origins[lane]).min(last_cell).wrapping_mul(width);
            }
            offsets[..LANES].copy_from_slice(&found);
        }
    }
}

/// The offsets of a few rows.
#[derive(Clone, Copy)]
struct ChunkOffsets<'a> {
    by_row: &'a [RowOffsets],
    /// How many of each row's are in use.
    features: usize,
}

/// Adds the batch's rows from `first` on, each to the cells that begin at its offsets.
///
/// # Safety
/// A whole cell must lie in `sums` from each offset on.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "iterator adapters are not reliably inlined here")]
unsafe fn add_rows(
    sums: &mut [u64],
    ChunkOffsets { by_row, features }: ChunkOffsets,
    channels: Channels,
    batch: &RowBatch,
    first: usize,
) {
    let (width, rows) = (channels.width(), by_row.len());
    // SAFETY: every run of channels that is added ends within a cell.
    unsafe {
        match channels {
            Channels::ClassWeights { classes, counted } => {
                let row_classes = &batch.classes[first..][..rows];
                let weights = &batch.contributions[first..][..rows];
                for at in 0..rows {
                    let offsets = &by_row[at][..features];
                    let class = usize::from(row_classes[at]).min(width - 1);
                    add_at_offsets(sums, offsets, class, [weights[at]]);
                    if counted && batch.count_per_row != 0 {
                        add_at_offsets(sums, offsets, classes, [batch.count_per_row]);
                    }
                }
            }
            Channels::Gradients { outputs: 1 } => {
                for at in 0..rows {
                    let contributions = batch.contributions.as_chunks::<4>().0[first + at];
                    add_at_offsets(sums, &by_row[at][..features], 0, contributions);
                }
            }
            _ => {
                for at in 0..rows {
                    let contributions = &batch.contributions[(first + at) * width..][..width];
                    add_wide_row(sums, &by_row[at][..features], contributions);
                }
            }
        }
    }
}

/// Adds all of a batch of uncounted class weights or of one gradient to the first `FEATURES` features
/// of a quad.
///
/// # Safety
/// A whole cell must lie in `sums` from each offset on.
#[inline(always)]
unsafe fn add_quad<const FEATURES: usize>(
    sums: &mut [u64],
    offsets: &[[u32; QUAD]],
    channels: Channels,
    batch: &RowBatch,
) {
    // SAFETY: every run of channels that is added ends within a cell.
    unsafe {
        if let Channels::ClassWeights { classes, .. } = channels {
            for ((offsets, &class), &weight) in
                offsets.iter().zip(&batch.classes).zip(&batch.contributions)
            {
                let (offsets, class) = (*offsets, usize::from(class).min(classes - 1));
                add_at_offsets(sums, &offsets[..FEATURES], class, [weight]);
            }
        } else {
            for (&offsets, &contributions) in
                offsets.iter().zip(batch.contributions.as_chunks::<4>().0)
            {
                add_at_offsets(sums, &offsets[..FEATURES], 0, contributions);
            }
        }
    }
}

/// Adds a row of any width, as vectors of 8, 4, 2 and 1 channels.
///
/// # Safety
/// As many sums as there are contributions must lie in `sums` from each offset on.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "iterator adapters are not reliably inlined here")]
unsafe fn add_wide_row(sums: &mut [u64], offsets: &[u32], contributions: &[u64]) {
    let width = contributions.len();
    let (eights, rest) = contributions.as_chunks::<8>();
    let (fours, rest) = rest.as_chunks::<4>();
    let (pairs, last) = rest.as_chunks::<2>();
    // SAFETY: each part is added at the channel that it has in `contributions`.
    unsafe {
        for eight in 0..eights.len() {
            add_at_offsets(sums, offsets, 8 * eight, eights[eight]);
        }
        if let &[four] = fours {
            add_at_offsets(sums, offsets, 8 * eights.len(), four);
        }
        if let &[pair] = pairs {
            add_at_offsets(sums, offsets, width - rest.len(), pair);
        }
        if let &[one] = last {
            add_at_offsets(sums, offsets, width - 1, [one]);
        }
    }
}

/// Adds the contributions to the `N` channels from `channel` on, in the cell at each offset.
///
/// # Safety
/// All those sums must lie in `sums`.
#[inline(always)]
unsafe fn add_at_offsets<const N: usize>(
    sums: &mut [u64],
    offsets: &[u32],
    channel: usize,
    contributions: [u64; N],
) {
    let first = sums.as_mut_ptr().wrapping_add(channel);
    // Four at a time, which unrolls the loop.
    let (fours, rest) = offsets.as_chunks::<4>();
    for four in fours {
        for &offset in four {
            // SAFETY: the caller vouches for every offset.
            add_cell(
                unsafe { &mut *first.add(offset as usize).cast::<[u64; N]>() },
                &contributions,
            );
        }
    }
    for &offset in rest {
        // SAFETY: as above.
        add_cell(unsafe { &mut *first.add(offset as usize).cast::<[u64; N]>() }, &contributions);
    }
}
