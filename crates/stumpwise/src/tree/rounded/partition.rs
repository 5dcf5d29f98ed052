//! Divides some rows by whether a key of each lies in a range, and keeps their order.
//!
//! The side of a row cannot be predicted, so there is no branch on it: rows are written to both
//! sides, and only the end of the side that a row belongs to advances past it.

use std::mem::MaybeUninit;
use std::ops::Range;

#[cfg(target_arch = "x86_64")]
use stumpwise_model::support::InstructionSet;

/// Rows are taken this many at a time.
#[cfg(target_arch = "x86_64")]
const VECTOR: usize = 8;

/// Appends the rows whose key is above the start of `cuts` and at most their end to the first of
/// the `sides`, and the others to the second. Keys and cuts must be below 2^31.
pub fn partition(rows: &[u32], keys: &[u32], cuts: Range<u32>, sides: [&mut Vec<u32>; 2]) {
    partition_by(rows, keys, cuts, sides, |rows, keys, cuts, sides| {
        #[cfg(target_arch = "x86_64")]
        if InstructionSet::current() >= InstructionSet::Avx2 {
            // SAFETY: the processor has these instructions.
            return unsafe { partition_avx2(rows, keys, cuts, sides) };
        }
        partition_portable(rows, keys, cuts, sides)
    });
}

type Room<'a> = [&'a mut [MaybeUninit<u32>]; 2];

#[inline(always)]
fn partition_by(
    rows: &[u32],
    keys: &[u32],
    cuts: Range<u32>,
    [inside, outside]: [&mut Vec<u32>; 2],
    implementation: impl Fn(&[u32], &[u32], Range<u32>, Room) -> usize,
) {
    inside.reserve(rows.len());
    outside.reserve(rows.len());
    let room = [inside.spare_capacity_mut(), outside.spare_capacity_mut()];
    let count = implementation(rows, &keys[..rows.len()], cuts, room);
    // SAFETY: both implementations write that many rows to each side.
    unsafe {
        inside.set_len(inside.len() + count);
        outside.set_len(outside.len() + rows.len() - count);
    }
}

/// The reference implementation, which returns how many rows are inside.
#[inline(always)]
fn partition_portable(
    rows: &[u32],
    keys: &[u32],
    cuts: Range<u32>,
    [inside, outside]: Room,
) -> usize {
    let mut count = 0;
    for (at, (&row, &key)) in rows.iter().zip(keys).enumerate() {
        inside[count].write(row);
        outside[at - count].write(row);
        count += usize::from((cuts.start < key) & (key <= cuts.end));
    }
    count
}

/// [`partition_portable`] by permutations.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,popcnt")]
fn partition_avx2(rows: &[u32], keys: &[u32], cuts: Range<u32>, [inside, outside]: Room) -> usize {
    use std::arch::x86_64::*;

    use crate::bitmask::compress_avx2;
    let (start, end) = (_mm256_set1_epi32(cuts.start as i32), _mm256_set1_epi32(cuts.end as i32));
    let (inside, outside) = (&mut inside[..rows.len()], &mut outside[..rows.len()]);
    let ((whole, rest), mut count) = (rows.as_chunks::<VECTOR>(), 0);
    for (at, (&eight, &keys)) in whole.iter().zip(keys.as_chunks::<VECTOR>().0).enumerate() {
        let keys: __m256i = bytemuck::cast(keys);
        let is_inside =
            _mm256_andnot_si256(_mm256_cmpgt_epi32(keys, end), _mm256_cmpgt_epi32(keys, start));
        let bits = _mm256_movemask_ps(_mm256_castsi256_ps(is_inside)) as u8;
        // SAFETY: neither side has more rows than came before these.
        unsafe {
            inside
                .as_mut_ptr()
                .add(count)
                .cast::<[u32; VECTOR]>()
                .write(compress_avx2(eight, bits));
            let outside = outside.as_mut_ptr().add(VECTOR * at - count);
            outside.cast::<[u32; VECTOR]>().write(compress_avx2(eight, !bits));
        }
        count += bits.count_ones() as usize;
    }
    let done = rows.len() - rest.len();
    count
        + partition_portable(
            rest,
            &keys[done..],
            cuts,
            [&mut inside[count..], &mut outside[done - count..]],
        )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases(100))]

        #[test]
        fn both_implementations_keep_each_sides_rows_in_order(
            keys in prop::collection::vec(0..20u32, 0..60),
            (start, end) in (0..20u32, 0..20u32),
        ) {
            let rows: Vec<u32> = (0..keys.len() as u32).collect();
            let expected: (Vec<u32>, Vec<u32>) =
                rows.iter().partition(|&&row| (start + 1..=end).contains(&keys[row as usize]));
            let (mut chosen, mut portable) = ((vec![], vec![]), (vec![], vec![]));
            partition(&rows, &keys, start..end, [&mut chosen.0, &mut chosen.1]);
            partition_by(&rows, &keys, start..end, [&mut portable.0, &mut portable.1], partition_portable);
            prop_assert_eq!((&chosen, &portable), (&expected, &expected));
        }
    }
}
