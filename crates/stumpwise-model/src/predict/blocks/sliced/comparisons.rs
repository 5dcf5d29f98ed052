//! Compares all rows of a block with any threshold of the model, in three loads.
//!
//! [Ranks](super::ranks) are written with two digits, and for each value of a digit a table holds the
//! mask of the rows whose digit is at least that. A row is above a threshold if its high digit is
//! larger, or if that is at least as large and its low digit is larger. So a block needs about 2√n
//! masks for n thresholds.

use super::mask::{Mask, ROWS, planes_of};
use crate::predict::blocks::keys::Key;
use crate::vectorized;

/// Where one feature's masks lie: those of the high digit, those of the low one, and then the mask of
/// the rows that have a value.
#[derive(Clone, Copy)]
pub struct MaskTable {
    first_high: usize,
    first_low: usize,
    low_bits: u32,
}

/// The positions of the masks that tell which rows go right at a split.
#[derive(Clone, Copy)]
pub struct Comparison {
    /// The rows whose high digit is at least the threshold's. Those above it are the next mask.
    high: u16,
    /// The rows whose low digit is above the threshold's.
    low: u16,
    /// The rows that may go right: all, or those whose value is not missing.
    allowed: u16,
}

/// A block's first masks stay empty, for [`Comparison::NEVER`].
pub const EMPTY_MASKS: usize = 2;

impl Comparison {
    /// Sends every row left.
    pub const NEVER: Self = Self { high: 0, low: 0, allowed: 0 };

    /// The rows that go right.
    ///
    /// # Safety
    /// `masks` must reach past [the last one](Self::last_mask).
    #[inline(always)]
    pub unsafe fn rows_above(self, masks: &[Mask], has_missing: bool) -> Mask {
        let (high, low) = (usize::from(self.high), usize::from(self.low));
        // SAFETY: as the caller promises.
        unsafe {
            let above = *masks.get_unchecked(high + 1)
                | *masks.get_unchecked(high) & *masks.get_unchecked(low);
            if has_missing {
                above & *masks.get_unchecked(usize::from(self.allowed))
            } else {
                above
            }
        }
    }

    pub fn last_mask(self) -> usize {
        (usize::from(self.high) + 1).max(self.low.max(self.allowed).into())
    }
}

impl MaskTable {
    /// For a feature with this many thresholds, from the mask at `first` on. `None` if 16 bits cannot
    /// count that far.
    pub fn new(thresholds: usize, first: usize) -> Option<Self> {
        let low_bits = thresholds.ilog2() / 2 + 1;
        let first_low = first + (thresholds >> low_bits) + 2;
        Some(Self { first_high: first, first_low, low_bits })
            .filter(|new| new.end() <= u16::MAX.into())
    }

    /// The position after its last mask.
    pub fn end(self) -> usize {
        self.first_low + (1 << self.low_bits) + 2
    }

    /// The comparison with the threshold at this position among the sorted ones.
    pub fn comparison(self, position: u16, missing_left: bool) -> Comparison {
        Comparison {
            high: self.first_high as u16 + (position >> self.low_bits),
            low: self.first_low as u16 + position % (1 << self.low_bits) + 1,
            allowed: if missing_left { self.end() - 1 } else { self.first_high } as u16,
        }
    }
}

vectorized! {
    /// Writes a feature's masks for a block. The keys are given if some may be missing.
    pub fn write_masks<K: Key>(
        table: MaskTable,
        ranks: &[u16; ROWS],
        keys: Option<&[K; ROWS]>,
        masks: &mut [Mask],
    ) {
        let planes = planes_of(ranks);
        let (low_planes, high_planes) = planes.as_flattened().split_at(table.low_bits as usize);
        write_at_least(high_planes, &mut masks[table.first_high..table.first_low]);
        write_at_least(low_planes, &mut masks[table.first_low..table.end() - 1]);
        if let Some(keys) = keys {
            masks[table.end() - 1] = Mask::of(|row| keys[row] != K::MISSING);
        }
    }
}

/// Makes `table[v]` the rows whose digit is at least `v`. No digit reaches the last entry.
#[inline(always)]
fn write_at_least(planes: &[Mask], table: &mut [Mask]) {
    let end = table.len() - 1;
    (table[0], table[end]) = (Mask::ALL, Mask::NONE);
    for bit in (0..end.next_power_of_two().ilog2()).rev() {
        let (step, plane) = (1 << bit, planes[bit as usize]);
        let mut middle = step;
        while middle < end {
            table[middle] = table[end.min(middle + step)] | table[middle - step] & plane;
            middle += 2 * step;
        }
    }
}
