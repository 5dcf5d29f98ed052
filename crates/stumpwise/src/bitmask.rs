//! Bit masks over rows: building one from a predicate, and listing the rows that it selects.
//!
//! A mask is a slice of 64-bit words. Item `i` has bit `i % 64` of word `i / 64`, and the bits
//! past the last item are clear. Filtering by a mask needs no branch for each row, which matters
//! because the side of a split that a row falls on cannot be predicted.

#[cfg(target_arch = "x86_64")]
use stumpwise_model::support::InstructionSet;
use stumpwise_model::vectorized;

/// The rows that the bits of a mask stand for.
#[derive(Clone, Copy)]
pub enum MaskedRows<'a> {
    /// Bit `i` stands for the row at position `i` of this list.
    List(&'a [u32]),
    /// Bit `i` stands for this row plus `i`.
    StartingAt(u32),
}

/// Whether the bit of this row is set.
#[inline(always)]
pub fn has_bit(mask: &[u64], row: u32) -> bool {
    mask[row as usize / 64] >> (row % 64) & 1 == 1
}

/// Sets the bit of this row.
#[inline(always)]
pub fn set_bit(mask: &mut [u64], row: u32) {
    mask[row as usize / 64] |= 1 << (row % 64);
}

vectorized! {
    /// The number of bits that are set.
    pub fn count_bits(mask: &[u64]) -> usize {
        mask.iter().map(|word| word.count_ones() as usize).sum()
    }
}

vectorized! {
    /// The number of bits that are set in both masks.
    pub fn count_common_bits(first: &[u64], second: &[u64]) -> u64 {
        first.iter().zip(second).map(|(a, b)| u64::from((a & b).count_ones())).sum()
    }
}

/// Writes the mask of the items that pass. The last word is padded with default items, so
/// `passes` may be called on one of those too.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "iterator adapters are not reliably inlined here")]
pub fn fill_mask<T: Copy + Default>(items: &[T], mask: &mut [u64], passes: impl Fn(T) -> bool) {
    let word_of = |block: &[T; 64]| {
        let mut word = 0;
        for at in 0..64 {
            word |= u64::from(passes(block[at])) << at;
        }
        word
    };
    let (blocks, rest) = items.as_chunks::<64>();
    for at in 0..blocks.len() {
        mask[at] = word_of(&blocks[at]);
    }
    if !rest.is_empty() {
        let mut padded = [T::default(); 64];
        padded[..rest.len()].copy_from_slice(rest);
        mask[blocks.len()] = word_of(&padded) & ((1 << rest.len()) - 1);
    }
}

/// Appends the rows that pass, in order. Every row is written, and the position advances only past
/// those that pass, so there is no branch to mispredict.
#[inline(always)]
pub fn extend_where(kept: &mut Vec<u32>, rows: &[u32], mut passes: impl FnMut(u32) -> bool) {
    kept.reserve(rows.len());
    let (spare, mut filled) = (kept.spare_capacity_mut(), 0);
    for &row in rows {
        spare[filled].write(row);
        filled += usize::from(passes(row));
    }
    // SAFETY: every place before `filled` was written.
    unsafe { kept.set_len(kept.len() + filled) };
}

/// Appends the rows whose bit is set, in order.
///
/// # Panics
/// If a bit is set past the end of a list.
pub fn append_selected(selected: &mut Vec<u32>, rows: MaskedRows, mask: &[u64]) {
    #[cfg(target_arch = "x86_64")]
    match InstructionSet::current() {
        // SAFETY: the processor has these instructions.
        InstructionSet::Avx512 => return unsafe { append_selected_avx512(selected, rows, mask) },
        // SAFETY: as above.
        InstructionSet::Avx2 => return unsafe { append_selected_avx2(selected, rows, mask) },
        InstructionSet::Baseline => {}
    }
    append_selected_portable(selected, rows, mask);
}

vectorized! {
    /// The reference implementation of [`append_selected`], which takes one row at a time.
    fn append_selected_portable(selected: &mut Vec<u32>, rows: MaskedRows, mask: &[u64]) {
        for (&word, first) in mask.iter().zip((0..).step_by(64)) {
            let mut rest = word;
            let positions = (0..word.count_ones()).map(move |_| {
                let at = first + rest.trailing_zeros();
                rest &= rest - 1;
                at
            });
            match rows {
                MaskedRows::List(rows) => selected.extend(positions.map(|at| rows[at as usize])),
                MaskedRows::StartingAt(row) => selected.extend(positions.map(|at| row + at)),
            }
        }
    }
}

/// For each byte, the positions of its set bits, ascending. The other lanes mean nothing.
#[cfg(target_arch = "x86_64")]
static SET_BITS: [[u8; 8]; 256] = {
    let (mut table, mut byte) = ([[0; 8]; 256], 0);
    while byte < 256 {
        let (mut rest, mut lane) = (byte as u8, 0);
        while rest != 0 {
            table[byte][lane] = rest.trailing_zeros() as u8;
            (rest, lane) = (rest & (rest - 1), lane + 1);
        }
        byte += 1;
    }
    table
};

/// Moves the items whose bit is set to the front, in order. The other lanes mean nothing.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
#[inline]
pub fn compress_avx2(items: [u32; 8], bits: u8) -> [u32; 8] {
    use std::arch::x86_64::*;
    let positions = _mm_cvtsi64_si128(i64::from_le_bytes(SET_BITS[usize::from(bits)]));
    let positions = _mm256_cvtepu8_epi32(positions);
    bytemuck::cast(_mm256_permutevar8x32_epi32(bytemuck::cast(items), positions))
}

/// [`append_selected`] by permutations, which take eight rows at a time.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,popcnt")]
fn append_selected_avx2(selected: &mut Vec<u32>, rows: MaskedRows, mask: &[u64]) {
    let count = count_bits(mask);
    // With under one row for each permutation, taking them one by one is quicker.
    if count < 4 * mask.len() {
        return append_selected_portable(selected, rows, mask);
    }
    let bytes: &[u8] = bytemuck::cast_slice(mask);
    selected.reserve(count + 8);
    let (start, mut len) = (selected.as_mut_ptr(), selected.len());
    let mut append = |eight: [u32; 8], bits: u8| {
        // SAFETY: room for eight rows past the last selected one was reserved.
        unsafe { start.add(len).cast::<[u32; 8]>().write(eight) };
        len += bits.count_ones() as usize;
    };
    match rows {
        MaskedRows::StartingAt(row) => {
            for (&bits, first) in bytes.iter().zip((row..).step_by(8)) {
                append(SET_BITS[usize::from(bits)].map(|bit| first + u32::from(bit)), bits);
            }
        }
        MaskedRows::List(rows) => {
            let eights = rows.as_chunks::<8>().0;
            eights
                .iter()
                .zip(bytes)
                .for_each(|(&eight, &bits)| append(compress_avx2(eight, bits), bits));
            for (at, &bits) in bytes.iter().enumerate().skip(eights.len()) {
                let set_bits = &SET_BITS[usize::from(bits)][..bits.count_ones() as usize];
                set_bits.iter().for_each(|&bit| append([rows[8 * at + usize::from(bit)]; 8], 1));
            }
        }
    }
    // SAFETY: all rows up to there were written.
    unsafe { selected.set_len(len) };
}

/// [`append_selected`] with AVX-512's compress instruction, which takes sixteen rows at a time.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,popcnt")]
fn append_selected_avx512(selected: &mut Vec<u32>, rows: MaskedRows, mask: &[u64]) {
    use std::arch::x86_64::*;
    if let (MaskedRows::List(rows), Some(last)) = (rows, mask.iter().rposition(|&word| word != 0)) {
        assert!(64 * last + (mask[last].ilog2() as usize) < rows.len(), "a set bit has no row");
    }
    selected.reserve(mask.iter().map(|word| word.count_ones() as usize).sum::<usize>() + 16);
    let start = selected.as_mut_ptr();
    let mut len = selected.len();
    let lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    for (at, &word) in mask.iter().enumerate() {
        for quarter in 0..4 {
            let bits = (word >> (16 * quarter)) as u16;
            let first = 64 * at + 16 * quarter;
            let sixteen = match rows {
                // SAFETY: only lanes whose bit is set are read, and those lie in the list.
                MaskedRows::List(rows) => unsafe {
                    _mm512_maskz_loadu_epi32(bits, rows.as_ptr().wrapping_add(first).cast())
                },
                MaskedRows::StartingAt(row) => {
                    _mm512_add_epi32(lanes, _mm512_set1_epi32((row as usize + first) as i32))
                }
            };
            // This is the merging form, because on AMD's processors the zeroing form has a false
            // dependency on its destination register.
            let packed = _mm512_mask_compress_epi32(sixteen, bits, sixteen);
            // SAFETY: room for sixteen rows past the last selected one was reserved.
            unsafe { _mm512_storeu_si512(start.add(len).cast(), packed) };
            len += bits.count_ones() as usize;
        }
    }
    // SAFETY: all rows up to there were written.
    unsafe { selected.set_len(len) };
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases(100))]

        #[test]
        fn both_implementations_select_what_a_filter_keeps(
            rows in prop::collection::vec(0..40u32, 0..300),
            limit in 0..41u32,
        ) {
            let mut mask = vec![0; rows.len().div_ceil(64)];
            fill_mask(&rows, &mut mask, |row| row < limit);
            let passing = || rows.iter().zip(1000..).filter(|(row, _)| **row < limit);
            for (masked, expected) in [
                (MaskedRows::List(&rows), passing().map(|(&row, _)| row).collect::<Vec<_>>()),
                (MaskedRows::StartingAt(1000), passing().map(|(_, number)| number).collect()),
            ] {
                for append in [append_selected, append_selected_portable] {
                    let mut selected = vec![7];
                    append(&mut selected, masked, &mask);
                    prop_assert_eq!(selected.split_first(), Some((&7, &expected[..])));
                }
            }
        }
    }
}
