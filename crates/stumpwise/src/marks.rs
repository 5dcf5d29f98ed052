//! Lists the rows that a string of bits marks: sixteen at a time where AVX-512 can compress them.

/// The rows that the marks stand for.
#[derive(Clone, Copy)]
pub enum Among<'a> {
    List(&'a [u32]),
    /// Every row from this one on.
    From(u32),
}

/// Appends the marked rows, in order.
///
/// # Panics
/// If a mark lies past the end of a list.
pub fn append_marked(kept: &mut Vec<u32>, among: Among, marks: &[u64]) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("popcnt") {
        // SAFETY: the processor has these instructions.
        return unsafe { append_compressed(kept, among, marks) };
    }
    append_one_by_one(kept, among, marks);
}

vectorized! {
    fn append_one_by_one(kept: &mut Vec<u32>, among: Among, marks: &[u64]) {
        for (&word, first) in marks.iter().zip((0..).step_by(64)) {
            let mut rest = word;
            let positions = (0..word.count_ones()).map(move |_| {
                let at = first + rest.trailing_zeros();
                rest &= rest - 1;
                at
            });
            match among {
                Among::List(rows) => kept.extend(positions.map(|at| rows[at as usize])),
                Among::From(row) => kept.extend(positions.map(|at| row + at)),
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,popcnt")]
fn append_compressed(kept: &mut Vec<u32>, among: Among, marks: &[u64]) {
    use std::arch::x86_64::*;
    if let (Among::List(rows), Some(last)) = (among, marks.iter().rposition(|&word| word != 0)) {
        assert!(64 * last + (marks[last].ilog2() as usize) < rows.len(), "a mark has no row");
    }
    kept.reserve(marks.iter().map(|word| word.count_ones() as usize).sum::<usize>() + 16);
    let (start, mut len) = (kept.as_mut_ptr(), kept.len());
    let lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    for (at, &word) in marks.iter().enumerate() {
        for quarter in 0..4 {
            let (mask, first) = ((word >> (16 * quarter)) as u16, 64 * at + 16 * quarter);
            let rows = match among {
                // SAFETY: only marked lanes are read, and those lie in the list.
                Among::List(rows) => unsafe {
                    _mm512_maskz_loadu_epi32(mask, rows.as_ptr().wrapping_add(first).cast())
                },
                Among::From(row) => {
                    _mm512_add_epi32(lanes, _mm512_set1_epi32((row as usize + first) as i32))
                }
            };
            // Merging, since the zeroing form waits for its target on AMD's processors.
            let packed = _mm512_mask_compress_epi32(rows, mask, rows);
            // SAFETY: room for sixteen rows past the last marked one was reserved.
            unsafe { _mm512_storeu_si512(start.add(len).cast(), packed) };
            len += mask.count_ones() as usize;
        }
    }
    // SAFETY: all rows up to there were written.
    unsafe { kept.set_len(len) };
}

/// Sets a mark for each item that passes, with the words' spare bits clear. The test may also
/// be put to the default item.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "iterator adapters are not reliably inlined here")]
pub fn mark_where<T: Copy + Default>(items: &[T], marks: &mut [u64], passes: impl Fn(T) -> bool) {
    let word_of = |block: &[T; 64]| {
        let mut word = 0;
        for at in 0..64 {
            word |= u64::from(passes(block[at])) << at;
        }
        word
    };
    let (blocks, rest) = items.as_chunks::<64>();
    for at in 0..blocks.len() {
        marks[at] = word_of(&blocks[at]);
    }
    if !rest.is_empty() {
        let mut padded = [T::default(); 64];
        padded[..rest.len()].copy_from_slice(rest);
        marks[blocks.len()] = word_of(&padded) & ((1 << rest.len()) - 1);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases(100))]

        #[test]
        fn both_routes_keep_what_a_filter_keeps(rows in prop::collection::vec(0..40u32, 0..300), limit in 0..41u32) {
            let mut marks = vec![0; rows.len().div_ceil(64)];
            mark_where(&rows, &mut marks, |row| row < limit);
            let passing = || rows.iter().zip(1000..).filter(|(row, _)| **row < limit);
            for (among, expected) in [
                (Among::List(&rows), passing().map(|(&row, _)| row).collect::<Vec<_>>()),
                (Among::From(1000), passing().map(|(_, number)| number).collect()),
            ] {
                for append in [append_marked, append_one_by_one] {
                    let mut kept = vec![7];
                    append(&mut kept, among, &marks);
                    prop_assert_eq!(kept.split_first(), Some((&7, &expected[..])));
                }
            }
        }
    }
}
