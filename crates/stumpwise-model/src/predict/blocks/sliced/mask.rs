//! Sets of a block's rows, with one bit for each row.
//!
//! A *plane* is the mask of the rows whose number has a certain bit. Row `64 * j + b` is bit `j` of
//! byte `b` of a mask, since in that order shifts alone turn eight planes into a byte for each row.

use std::ops::{BitAnd, BitOr, BitXor};

use bytemuck::{Pod, Zeroable};

/// The rows of a block. A mask is then one cache line, and one AVX-512 vector.
pub const ROWS: usize = 512;
const BYTES: usize = ROWS / 8;
const WORDS: usize = BYTES / 8;

/// The planes of 16-bit numbers, from the lowest bit.
pub type Planes = [[Mask; 8]; 2];

/// A number for each row.
#[repr(align(64))]
pub struct RowNumbers(pub [u32; ROWS]);

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C, align(64))]
pub struct Mask([u64; WORDS]);

// SAFETY: it is an array of integers whose size is its alignment, so it has no padding.
unsafe impl Zeroable for Mask {}
// SAFETY: as above.
unsafe impl Pod for Mask {}

macro_rules! operator {
    ($name:ident, $method:ident) => {
        impl $name for Mask {
            type Output = Self;

            #[inline(always)]
            fn $method(mut self, other: Self) -> Self {
                for word in 0..WORDS {
                    self.0[word] = self.0[word].$method(other.0[word]);
                }
                self
            }
        }
    };
}
operator!(BitAnd, bitand);
operator!(BitOr, bitor);
operator!(BitXor, bitxor);

impl Mask {
    pub const NONE: Self = Self([0; WORDS]);
    pub const ALL: Self = Self([u64::MAX; WORDS]);

    /// `inside` for its own rows, and `outside` for the others.
    #[inline(always)]
    pub fn choose(self, outside: Self, inside: Self) -> Self {
        outside ^ (outside ^ inside) & self
    }

    /// The rows that pass a test.
    #[inline(always)]
    pub fn of(passes: impl Fn(usize) -> bool) -> Self {
        let mut bytes = [0; BYTES];
        for bit in 0..8 {
            for (at, byte) in bytes.iter_mut().enumerate() {
                *byte |= u8::from(passes(bit * BYTES + at)) << bit;
            }
        }
        bytemuck::cast(bytes)
    }
}

/// The planes of the rows' numbers.
#[inline(always)]
pub fn planes_of(numbers: &[u16; ROWS]) -> Planes {
    let mut planes = [[Mask::NONE; 8]; 2];
    let [low, high]: &mut [[u8; ROWS]; 2] = bytemuck::cast_mut(&mut planes);
    for row in 0..ROWS {
        (low[row], high[row]) = (numbers[row] as u8, (numbers[row] >> 8) as u8);
    }
    [transposed(&planes[0]), transposed(&planes[1])]
}

/// The inverse of [`planes_of`].
#[inline(always)]
pub fn write_numbers(planes: &Planes, has_high_bytes: bool, RowNumbers(numbers): &mut RowNumbers) {
    let low: [u8; ROWS] = bytemuck::cast(transposed(&planes[0]));
    if has_high_bytes {
        let high: [u8; ROWS] = bytemuck::cast(transposed(&planes[1]));
        for row in 0..ROWS {
            numbers[row] = u32::from(low[row]) | u32::from(high[row]) << 8;
        }
    } else {
        for row in 0..ROWS {
            numbers[row] = u32::from(low[row]);
        }
    }
}

/// Swaps bit `j` of each byte of mask `i` with bit `i` of that byte of mask `j`.
#[inline(always)]
fn transposed(masks: &[Mask; 8]) -> [Mask; 8] {
    let mut masks = *masks;
    macro_rules! swap {
        ($shift:literal, $low_bits:literal, $($first:literal)+) => {$(
            for word in 0..WORDS {
                let (a, b) = (masks[$first].0[word], masks[$first + $shift].0[word]);
                let differing = (a >> $shift ^ b) & u64::from_ne_bytes([$low_bits; 8]);
                masks[$first].0[word] = a ^ differing << $shift;
                masks[$first + $shift].0[word] = b ^ differing;
            }
        )+};
    }
    swap!(4, 0x0f, 0 1 2 3);
    swap!(2, 0x33, 0 1 4 5);
    swap!(1, 0x55, 0 2 4 6);
    masks
}
