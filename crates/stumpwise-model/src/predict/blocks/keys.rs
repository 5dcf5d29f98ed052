//! A block's values as integer keys, one feature after another.
//!
//! A number's *key* orders as the number does, and a missing one has the largest key, so it goes
//! right. For a split that sends missing values left, 1 is added to both sides of the comparison
//! with wrapping, which makes that key the smallest. One comparison thus serves both directions.
//!
//! A category's key is its position in the schema plus 1, and a missing one has the key 0.
//!
//! A feature's *slot* is its position among the features that the trees use.

use std::ops::{Add, Range, Shr, Sub};

use ndarray::ArrayView1;

use super::BLOCK;
use crate::{Column, Features, Kind, Schema, SparseRows, Tree, vectorized};

const CACHE_LINE: usize = 64;

/// An integer as wide as the floats that it stands for.
pub(super) trait Key:
    Copy
    + Ord
    + Default
    + Send
    + Sync
    + 'static
    + Add<Output = Self>
    + Sub<Output = Self>
    + Shr<u32, Output = Self>
    + Into<u64>
{
    /// The key of a missing number.
    const MISSING: Self;
    /// The key of the number 0. Other keys lie as far from it as their float's bits are large.
    const ZERO: Self;
    /// The key of a number that a float of this width holds exactly.
    fn of_number(value: f64) -> Self;
    /// The inverse of [`Key::of_number`].
    fn number(self) -> f64;
    /// The key of the largest float of this width that is at most `threshold`.
    fn at_most(threshold: f64) -> Self;
    /// A key that holds a plain integer, such as a category's.
    fn of_code(code: u32) -> Self;
    fn code(self) -> u32;
    /// Adds with wrapping.
    fn plus(self, shift: u32) -> Self;
}

macro_rules! key {
    ($key:ty, $float:ty) => {
        impl Key for $key {
            const MISSING: Self = Self::MAX;
            const ZERO: Self = 1 << (Self::BITS - 1);

            #[inline(always)]
            fn of_number(value: f64) -> Self {
                let value = value as $float;
                let size = value.abs().to_bits();
                let key = if value < 0.0 { Self::ZERO - size } else { Self::ZERO + size };
                if value.is_nan() { Self::MISSING } else { key }
            }

            fn number(self) -> f64 {
                let size = f64::from(<$float>::from_bits(self.abs_diff(Self::ZERO)));
                if self < Self::ZERO { -size } else { size }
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
key!(u32, f32);
key!(u64, f64);

/// The features that some trees read, by slot.
pub(super) struct UsedFeatures {
    /// Ascending, since neighbouring features of a row-major table share cache lines.
    pub features: Vec<u32>,
    pub are_categories: Vec<bool>,
    /// Each feature's slot, or one past the last. Only sparse rows need it.
    slots: std::sync::OnceLock<Vec<u32>>,
}

impl UsedFeatures {
    pub fn new(schema: &Schema, trees: &[Tree]) -> Self {
        let features = Tree::features_of(trees);
        let is_categories = |&at: &u32| matches!(schema.kinds[at as usize], Kind::Categories(_));
        let are_categories = features.iter().map(is_categories).collect();
        Self { features, are_categories, slots: Default::default() }
    }

    /// Where the keys of a feature begin in a block of this many rows.
    pub fn offset_of(&self, feature: u32, block_rows: usize) -> u32 {
        (self.slot_of(feature) * stride(block_rows)) as u32
    }

    pub fn slot_of(&self, feature: u32) -> usize {
        self.features.partition_point(|&other| other < feature)
    }
}

/// How far apart the slots are, for blocks of this many rows. The excess keeps a row's keys from
/// all competing for the same few cache sets.
fn stride(block_rows: usize) -> usize {
    const PADDING: usize = 16;
    block_rows + PADDING
}

/// The keys of one block of rows at a time.
pub(super) struct KeyBlock<K> {
    keys: Vec<K>,
    /// Where in `keys` the first slot begins, which is at the start of a cache line.
    start: usize,
    stride: usize,
    /// A single row needs no block for each slot, so offsets are shifted right by this many bits
    /// to pack its keys together. It is 0 for a real block.
    pub offset_shift: u32,
    /// False only if the block has no missing number.
    pub has_missing: bool,
    /// The keys that sparse values were written to. The rest of a sparse slot stays zero.
    stored: Vec<usize>,
    /// For each slot of a sparse column, a row before which it has no more values.
    next_rows: Vec<u32>,
}

impl<K: Key> KeyBlock<K> {
    /// Room for blocks of `block_rows`, a power of two, or else for a single row.
    pub fn new(used: &UsedFeatures, block_rows: usize, is_one_row: bool) -> Self {
        let (stride, line) = (stride(block_rows), CACHE_LINE / size_of::<K>());
        let offset_shift = if is_one_row { block_rows.ilog2() } else { 0 };
        let keys = vec![K::ZERO; ((used.features.len() * stride) >> offset_shift) + line];
        let start = keys.as_ptr().align_offset(CACHE_LINE).min(line);
        let (stored, next_rows) = Default::default();
        Self { keys, start, stride, offset_shift, has_missing: false, stored, next_rows }
    }

    /// Slot after slot. Keys past the block's last row mean nothing.
    pub fn keys(&self) -> &[K] {
        &self.keys[self.start..]
    }

    fn first_key(&self, slot: usize) -> usize {
        self.start + ((slot * self.stride) >> self.offset_shift)
    }

    /// Reads a block, which must come after those read before.
    pub fn read(&mut self, features: Features, used: &UsedFeatures, rows: Range<usize>) {
        self.stored.drain(..).for_each(|at| self.keys[at] = K::ZERO);
        self.has_missing = false;
        match features {
            Features::Table(table) => {
                for first in rows.clone().step_by(BLOCK) {
                    let part = first..rows.end.min(first + BLOCK);
                    read_columns(self, table.columns(), used, part, first - rows.start);
                }
            }
            Features::SparseRows(matrix) => self.read_sparse_rows(matrix, used, rows),
        }
    }

    fn read_sparse_rows(&mut self, matrix: &SparseRows, used: &UsedFeatures, rows: Range<usize>) {
        let unread = used.features.len() as u32;
        let slots = used.slots.get_or_init(|| {
            let mut slots = vec![unread; matrix.columns()];
            (0..).zip(&used.features).for_each(|(slot, &at)| slots[at as usize] = slot);
            slots
        });
        for (place, row) in rows.enumerate() {
            for (feature, entry) in matrix.row(row) {
                if let Some(&slot) = slots.get(feature as usize).filter(|&&slot| slot != unread) {
                    self.store(slot as usize, place, matrix.value(entry));
                }
            }
        }
    }

    /// Reads `rows` of a sparse column, to the keys of `slot` from `place` on.
    fn read_sparse(
        &mut self,
        slot: usize,
        place: usize,
        stored: &[u32],
        values: &[f64],
        rows: &Range<usize>,
    ) {
        let mut at = stored.partition_point(|&row| (row as usize) < rows.start);
        while let Some(&row) = stored.get(at).filter(|&&row| (row as usize) < rows.end) {
            self.store(slot, place + row as usize - rows.start, values[at]);
            at += 1;
        }
        self.next_rows.resize(self.next_rows.len().max(slot + 1), 0);
        self.next_rows[slot] = stored.get(at).copied().unwrap_or(u32::MAX);
    }

    /// Values that are stored twice add up.
    #[inline]
    fn store(&mut self, slot: usize, place: usize, value: f64) {
        let at = self.first_key(slot) + place;
        self.keys[at] = K::of_number(self.keys[at].number() + value);
        self.has_missing |= self.keys[at] == K::MISSING;
        self.stored.push(at);
    }
}

vectorized! {
    /// Reads up to [`BLOCK`] rows, to the keys from `place` on.
    fn read_columns<K: Key>(
        block: &mut KeyBlock<K>,
        columns: &[Column],
        used: &UsedFeatures,
        rows: Range<usize>,
        place: usize,
    ) {
        let (mut singles, mut doubles) = ([0.0; BLOCK], [0.0; BLOCK]);
        for (slot, &feature) in used.features.iter().enumerate() {
            if block.next_rows.get(slot).is_some_and(|&next| next as usize >= rows.end) {
                continue;
            }
            let (first, is_category) = (block.first_key(slot), used.are_categories[slot]);
            let keys = &mut block.keys[first + place..][..rows.len()];
            block.has_missing |= match &columns[feature as usize] {
                Column::F32(values) => {
                    convert(contiguous(values.view(), &rows, &mut singles), is_category, keys)
                }
                Column::F64(values) | Column::Seconds(_, values) => {
                    convert(contiguous(values.view(), &rows, &mut doubles), is_category, keys)
                }
                Column::Sparse { rows: stored, values } => {
                    block.read_sparse(slot, place, stored, values, &rows);
                    false
                }
                // Encoding leaves categories only where they stand for numbers, and have no values.
                Column::Categories { .. } | Column::LargeIntegers(_) => convert(&[f32::NAN; BLOCK], false, keys),
            };
        }
    }
}

/// The values of `rows` as a slice, which is a copy in `spare` if they are strided.
#[inline(always)]
fn contiguous<'a, T: Copy>(
    values: ArrayView1<'a, T>,
    rows: &Range<usize>,
    spare: &'a mut [T; BLOCK],
) -> &'a [T] {
    if let Some(values) = values.to_slice() {
        return &values[rows.clone()];
    }
    assert!(rows.end <= values.len());
    let spare = &mut spare[..rows.len()];
    for (spare, row) in spare.iter_mut().zip(rows.clone()) {
        // SAFETY: the rows were checked above.
        *spare = unsafe { *values.uget(row) };
    }
    spare
}

/// Writes the key of each value, and tells whether any number is missing.
#[inline(always)]
fn convert<K: Key>(values: &[impl Copy + Into<f64>], is_category: bool, keys: &mut [K]) -> bool {
    /// Added to a small whole number, it leaves that number plus 1 in the low bits. Unlike a cast,
    /// that becomes one vector instruction.
    const TO_LOW_BITS: f64 = (1u64 << 52) as f64 + 1.0;
    let mut largest = K::default();
    if is_category {
        for (key, &value) in keys.iter_mut().zip(values) {
            let value: f64 = value.into();
            let code = if value.is_nan() { 0 } else { (value + TO_LOW_BITS).to_bits() as u32 };
            *key = K::of_code(code);
        }
    } else {
        for (key, &value) in keys.iter_mut().zip(values) {
            *key = K::of_number(value.into());
            largest = largest.max(*key);
        }
    }
    largest == K::MISSING
}
