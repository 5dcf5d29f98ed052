//! A block's values as integer keys, one feature after another.
//!
//! A number's key orders as the number does, and a missing one has the largest key. Adding 1 with
//! wrapping makes that the smallest, so one comparison serves both directions of missing values.
//! A category's key is its position plus 1, and a missing one has the key 0.

use std::ops::Range;

use ndarray::{ArrayView1, s};

use super::BLOCK;
use crate::{Column, Table};

/// An integer as wide as the floats that it stands for.
pub(super) trait Key: Copy + Ord + Default + Send + Sync + 'static {
    /// The key of a number that a float of this width holds exactly.
    fn of_number(value: f64) -> Self;
    /// The key of the largest float of this width that is at most `threshold`.
    fn at_most(threshold: f64) -> Self;
    fn of_code(code: u32) -> Self;
    fn code(self) -> u32;
    fn plus(self, shift: u32) -> Self;
}

macro_rules! key {
    ($key:ty, $float:ty) => {
        impl Key for $key {
            #[inline(always)]
            fn of_number(value: f64) -> Self {
                let value = value as $float;
                let size = value.abs().to_bits() as Self;
                let key = if value < 0.0 { -size } else { size };
                if value.is_nan() { Self::MAX } else { key }
            }

            fn at_most(threshold: f64) -> Self {
                let nearest = f64::from(threshold as $float);
                Self::of_number(nearest) - Self::from(nearest > threshold)
            }

            #[inline(always)]
            fn of_code(code: u32) -> Self {
                code as Self
            }

            #[inline(always)]
            fn code(self) -> u32 {
                self as u32
            }

            #[inline(always)]
            fn plus(self, shift: u32) -> Self {
                self.wrapping_add(shift as Self)
            }
        }
    };
}
key!(i32, f32);
key!(i64, f64);

/// A feature that some trees read, and where its cells go.
pub(super) struct Input {
    pub feature: usize,
    pub slot: usize,
    pub is_category: bool,
}

/// One feature's keys for a block. Those past the block's last row mean nothing.
#[derive(Clone)]
#[repr(C, align(64))]
pub(super) struct Cells<K> {
    pub keys: [K; BLOCK],
    /// Keeps a row's cells from all competing for the same few cache sets.
    stagger: u8,
}

impl<K: Key> Default for Cells<K> {
    fn default() -> Self {
        Self { keys: [K::default(); BLOCK], stagger: 0 }
    }
}

vectorized! {
    pub(super) fn gather<K: Key>(
        table: &Table,
        inputs: &[Input],
        rows: Range<usize>,
        cells: &mut [Cells<K>],
    ) {
        let (mut narrow, mut wide) = ([0.0; BLOCK], [0.0; BLOCK]);
        for input in inputs {
            let keys = &mut cells[input.slot].keys;
            match &table.columns[input.feature] {
                Column::F32(values) => {
                    let values = contiguous(values.slice(s![rows.clone()]), &mut narrow);
                    convert(values, input, keys);
                }
                Column::F64(values) => {
                    let values = contiguous(values.slice(s![rows.clone()]), &mut wide);
                    convert(values, input, keys);
                }
                column => {
                    column.read(rows.start, &mut wide[..rows.len()]);
                    convert(&wide, input, keys);
                }
            }
        }
    }
}

#[inline(always)]
fn contiguous<'a, T: Copy>(values: ArrayView1<'a, T>, spare: &'a mut [T; BLOCK]) -> &'a [T] {
    values.to_slice().unwrap_or_else(|| {
        let spare = &mut spare[..values.len()];
        (0..values.len()).for_each(|row| spare[row] = values[row]);
        spare
    })
}

#[inline(always)]
fn convert<K: Key>(values: &[impl Copy + Into<f64>], input: &Input, keys: &mut [K; BLOCK]) {
    /// Added to a small whole number, it leaves that number plus 1 in the low bits.
    const TO_LOW_BITS: f64 = (1u64 << 52) as f64 + 1.0;
    if input.is_category {
        for (key, &value) in keys.iter_mut().zip(values) {
            let value: f64 = value.into();
            let code = if value.is_nan() { 0 } else { (value + TO_LOW_BITS).to_bits() as u32 };
            *key = K::of_code(code);
        }
    } else {
        for (key, &value) in keys.iter_mut().zip(values) {
            *key = K::of_number(value.into());
        }
    }
}
