//! The hottest loop: adds rows to the cells of a dense slab.

use super::batch::{Batch, add_cell};
use super::binned::SLAB;
use super::buffer::prefetch;
use crate::rows::Channels;

/// How many rows have their cells found at once.
const BLOCK: usize = 16;

/// How many rows ahead their codes are fetched.
const AHEAD: usize = 48;

/// How each feature of a dense slab turns its code into a cell.
pub struct Lanes {
    pub shifts: [u32; SLAB],
    pub origins: [u32; SLAB],
    pub used: usize,
}

vectorized! {
    pub fn add_dense(sums: &mut [u64], codes: (&[u16], usize), lanes: &Lanes, channels: Channels, batch: &Batch) {
        let width = channels.width();
        let Some(last_cell) = (sums.len() / width).checked_sub(1) else { return };
        assert!(sums.len() <= u32::MAX as usize, "a slab's cells are bounded by the resolution");
        let may_straddle = !codes.1.is_power_of_two();
        let fetch = |row: &u32| {
            let first = codes.0.as_ptr().wrapping_add(*row as usize * codes.1);
            prefetch(first);
            if may_straddle {
                prefetch(first.wrapping_add(lanes.used - 1));
            }
        };
        batch.rows.iter().take(AHEAD).for_each(fetch);
        let mut places = [[0u32; SLAB]; BLOCK];
        for (block, rows) in batch.rows.chunks(BLOCK).enumerate() {
            let first = block * BLOCK;
            batch.rows.get(first + AHEAD..first + AHEAD + BLOCK).unwrap_or_default().iter().for_each(fetch);
            match lanes.used {
                0..=8 => lanes.find::<8>(codes, rows, (last_cell as u32, width as u32), &mut places),
                9..=16 => lanes.find::<16>(codes, rows, (last_cell as u32, width as u32), &mut places),
                17..=24 => lanes.find::<24>(codes, rows, (last_cell as u32, width as u32), &mut places),
                _ => lanes.find::<SLAB>(codes, rows, (last_cell as u32, width as u32), &mut places),
            }
            // SAFETY: each place is the start of a cell no later than the last.
            unsafe { add_rows(sums, (&places[..rows.len()], lanes.used), channels, batch, first) };
        }
    }
}

impl Lanes {
    /// Finds where the cells of each row begin, for the first `LANES` features.
    #[inline(always)]
    fn find<const LANES: usize>(
        &self,
        (codes, stride): (&[u16], usize),
        rows: &[u32],
        (last_cell, width): (u32, u32),
        places: &mut [[u32; SLAB]],
    ) {
        // Copies, so that the compiler knows that writing a place changes none of them.
        let (shifts, origins) = (self.shifts, self.origins);
        for (&row, places) in rows.iter().zip(places) {
            let Some(&row) = codes[row as usize * stride..].first_chunk::<LANES>() else {
                continue;
            };
            let mut found = [0; LANES];
            for lane in 0..LANES {
                let shift = shifts[lane] & 31;
                let cell = (u32::from(row[lane]) + ((1 << shift) - 1)) >> shift;
                found[lane] = cell.wrapping_add(origins[lane]).min(last_cell).wrapping_mul(width);
            }
            places[..LANES].copy_from_slice(&found);
        }
    }
}

/// Adds the batch's rows from `first` on, each to the cells that begin at its places.
///
/// # Safety
/// A whole cell must lie in `sums` from each place on.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "iterator adapters are not reliably inlined here")]
unsafe fn add_rows(
    sums: &mut [u64],
    (places, used): (&[[u32; SLAB]], usize),
    channels: Channels,
    batch: &Batch,
    first: usize,
) {
    let width = channels.width();
    // SAFETY: each offset, with its amounts, ends within a cell.
    unsafe {
        match channels {
            Channels::Groups { groups, counted } => {
                let (row_groups, amounts) = (
                    &batch.groups[first..][..places.len()],
                    &batch.amounts[first..][..places.len()],
                );
                for at in 0..places.len() {
                    let (group, places) =
                        (usize::from(row_groups[at]).min(width - 1), &places[at][..used]);
                    add_at(sums, places, group, [amounts[at]]);
                    if counted && batch.count != 0 {
                        add_at(sums, places, groups, [batch.count]);
                    }
                }
            }
            Channels::Newton { outputs: 1 } => {
                for at in 0..places.len() {
                    add_at(
                        sums,
                        &places[at][..used],
                        0,
                        batch.amounts.as_chunks::<4>().0[first + at],
                    );
                }
            }
            _ => {
                for at in 0..places.len() {
                    let (eights, rest) =
                        batch.amounts[(first + at) * width..][..width].as_chunks::<8>();
                    let ((fours, rest), places) = (rest.as_chunks::<4>(), &places[at][..used]);
                    let (pairs, last) = rest.as_chunks::<2>();
                    for eight in 0..eights.len() {
                        add_at(sums, places, 8 * eight, eights[eight]);
                    }
                    if let &[four] = fours {
                        add_at(sums, places, 8 * eights.len(), four);
                    }
                    if let &[pair] = pairs {
                        add_at(sums, places, width - rest.len(), pair);
                    }
                    if let &[amount] = last {
                        add_at(sums, places, width - 1, [amount]);
                    }
                }
            }
        }
    }
}

/// Adds the amounts to the sums that begin `offset` after each place.
///
/// # Safety
/// All those sums must lie in `sums`.
#[inline(always)]
unsafe fn add_at<const N: usize>(
    sums: &mut [u64],
    places: &[u32],
    offset: usize,
    amounts: [u64; N],
) {
    let first = sums.as_mut_ptr().wrapping_add(offset);
    let (fours, rest) = places.as_chunks::<4>();
    for four in fours {
        for &place in four {
            // SAFETY: the caller vouches for every place.
            add_cell(unsafe { &mut *first.add(place as usize).cast::<[u64; N]>() }, &amounts);
        }
    }
    for &place in rest {
        // SAFETY: as above.
        add_cell(unsafe { &mut *first.add(place as usize).cast::<[u64; N]>() }, &amounts);
    }
}
