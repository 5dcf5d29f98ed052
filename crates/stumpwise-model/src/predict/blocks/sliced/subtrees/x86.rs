//! The shuffles of AVX2 and AVX-512, which the compiler never finds by itself.

use std::arch::x86_64::*;

use super::{Kernel, Lanes, PLACES, RowRanks, SUBTREE_LEVELS, Subtrees};
use crate::predict::blocks::leaf_table::largest;
use crate::predict::blocks::sliced::mask::{ROWS, RowNumbers};
use crate::support::InstructionSet;
use crate::vectorized;

/// The columns that one shuffle of AVX2 chooses among.
const IN_SHUFFLE: usize = 16;

/// Turns the numbers of the rows' exits into those of their leaves.
pub fn cross(
    kernel: Kernel,
    subtrees: &Subtrees,
    RowRanks(ranks): &RowRanks,
    has_missing: bool,
    numbers: &mut RowNumbers,
) {
    let (exits, mut turns) = (&numbers.0, RowNumbers([0; ROWS]));
    assert!((largest(exits) as usize) < subtrees.bounds.len());
    assert!(ranks.len() == ROWS * kernel.lanes_per_row());
    macro_rules! with {
        ($function:ident, $count:literal) => {
            if has_missing { $function::<$count, true> } else { $function::<$count, false> }
        };
    }
    let function = match (kernel.instructions, kernel.columns.div_ceil(IN_SHUFFLE)) {
        (InstructionSet::Avx512, ..=2) => with!(by_words, 1),
        (InstructionSet::Avx512, _) => with!(by_words, 2),
        (_, ..=1) => with!(by_bytes, 1),
        (_, 2) => with!(by_bytes, 2),
        (_, 3) => with!(by_bytes, 3),
        (_, _) => with!(by_bytes, 4),
    };
    // SAFETY: a kernel has only instructions of this processor, and the rest was checked above.
    unsafe { function(subtrees, ranks, exits, &mut turns.0) };
    follow(&turns, numbers);
}

vectorized! {
    /// `turns` has a bit for each place at which a row goes right.
    fn follow(turns: &RowNumbers, numbers: &mut RowNumbers) {
        for row in 0..ROWS {
            let mut place = 1;
            for _ in 0..SUBTREE_LEVELS {
                place = 2 * place + (turns.0[row] >> place & 1);
            }
            numbers.0[row] = (numbers.0[row] << SUBTREE_LEVELS) + place - PLACES as u32;
        }
    }
}

/// # Safety
/// `exits` must be those of the subtrees, and `ranks` must have `LANES` for each row.
#[target_feature(enable = "avx512f,avx512bw")]
unsafe fn by_words<const LANES: usize, const MISSING: bool>(
    subtrees: &Subtrees,
    ranks: &[Lanes],
    exits: &[u32; ROWS],
    turns: &mut [u32; ROWS],
) {
    let Subtrees { bounds, columns, missing_left } = subtrees;
    for row in 0..ROWS {
        // SAFETY: as the caller promises. Each vector is as long and as aligned as what it loads.
        unsafe {
            let exit = exits[row] as usize;
            let ranks = ranks.as_ptr().add(row * LANES).cast::<__m512i>();
            let columns = _mm512_cvtepu8_epi16(*columns.as_ptr().add(exit).cast());
            let tested = match LANES {
                1 => _mm512_permutexvar_epi16(columns, *ranks),
                _ => _mm512_permutex2var_epi16(*ranks, columns, *ranks.add(1)),
            };
            turns[row] = _mm512_cmpgt_epu16_mask(tested, *bounds.as_ptr().add(exit).cast());
            if MISSING {
                let missing = _mm512_cmpeq_epi16_mask(tested, _mm512_set1_epi16(-1));
                turns[row] &= !(missing & missing_left.get_unchecked(exit));
            }
        }
    }
}

/// # Safety
/// `exits` must be those of the subtrees, and `ranks` must have the lanes of `SHUFFLES` for each row.
#[target_feature(enable = "avx2,bmi1")]
unsafe fn by_bytes<const SHUFFLES: usize, const MISSING: bool>(
    subtrees: &Subtrees,
    ranks: &[Lanes],
    exits: &[u32; ROWS],
    turns: &mut [u32; ROWS],
) {
    let Subtrees { bounds, columns, missing_left } = subtrees;
    for row in 0..ROWS {
        // SAFETY: as the caller promises. Each vector is as long and as aligned as what it loads.
        unsafe {
            let exit = exits[row] as usize;
            let ranks = ranks.as_ptr().add(row * (SHUFFLES * IN_SHUFFLE).div_ceil(PLACES));
            let columns: __m256i = *columns.as_ptr().add(exit).cast();
            let (mut low, mut high) = (_mm256_setzero_si256(), _mm256_setzero_si256());
            for shuffle in 0..SHUFFLES {
                // A column outside this shuffle's gets its highest bit set, for which a shuffle gives 0.
                let own = _mm256_sub_epi8(columns, _mm256_set1_epi8((shuffle * IN_SHUFFLE) as i8));
                let is_last = shuffle + 1 == SHUFFLES;
                let own = if is_last { own } else { _mm256_adds_epu8(own, _mm256_set1_epi8(0x70)) };
                let lows = ranks.add(shuffle / 2).cast::<__m128i>().add(shuffle % 2);
                let picked = |bytes| _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(bytes), own);
                low = _mm256_or_si256(low, picked(*lows));
                high = _mm256_or_si256(high, picked(*lows.add(2)));
            }
            // Where the low byte is above the bound's, an equal high byte is enough, so 1 is added to it.
            // Only a missing value's saturates, and that is above every threshold's already.
            let bounds = bounds.as_ptr().add(exit).cast::<__m256i>();
            let carried = _mm256_subs_epi8(high, _mm256_cmpgt_epi8(low, *bounds));
            turns[row] = _mm256_movemask_epi8(_mm256_cmpgt_epi8(carried, *bounds.add(1))) as u32;
            if MISSING {
                let missing = _mm256_cmpeq_epi8(high, _mm256_set1_epi8(i8::MAX));
                turns[row] &=
                    !(_mm256_movemask_epi8(missing) as u32 & missing_left.get_unchecked(exit));
            }
        }
    }
}
