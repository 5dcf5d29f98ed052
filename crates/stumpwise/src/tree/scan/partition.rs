//! Copies a node's rows and entries to its two children, in order.
//!
//! The side of a row cannot be predicted, so there is no branch on it: items are written to both
//! children, and only the end of the child that an item belongs to advances past it.

#[cfg(target_arch = "x86_64")]
use stumpwise_model::support::InstructionSet;
use stumpwise_model::vectorized;

use super::lists::{NodeLists, row_of};
use crate::plan::ROW_BITS;

/// Items are taken this many at a time, so this many may be read or written past a list's end.
pub const PADDING: usize = 8;

/// For each row of a subtree, 1 if it goes left and otherwise 0.
pub type Sides = [u8; 1 << ROW_BITS];

vectorized! {
    /// Returns how many of the rows went left.
    pub fn partition_rows(rows: &[u32], sides: &Sides, left: &mut [u32], right: &mut [u32]) -> usize {
        let (whole, rest) = rows.split_at(rows.len() / PADDING * PADDING);
        let padded: [u32; PADDING] = std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0));
        let lefts = partition(whole, whole.len(), sides, [left, right]);
        lefts + partition(&padded, rest.len(), sides, [&mut left[lefts..], &mut right[whole.len() - lefts..]])
    }
}

vectorized! {
    /// Gives two children, which have room for their entries and any one run more, their runs.
    pub fn partition_runs(node: &NodeLists, sides: &Sides, left: &mut NodeLists, right: &mut NodeLists) {
        let (mut left_end, mut right_end) = (0, 0);
        for &run in &node.runs {
            let (entries, count) = (&node.entries[run.start as usize..], (run.end - run.start) as usize);
            let children = [&mut left.entries[left_end..], &mut right.entries[right_end..]];
            let lefts = partition(entries, count, sides, children);
            left_end = left.end_run(run, left_end, left_end + lefts);
            right_end = right.end_run(run, right_end, right_end + count - lefts);
        }
    }
}

#[inline(always)]
fn partition(items: &[u32], count: usize, sides: &Sides, children: [&mut [u32]; 2]) -> usize {
    #[cfg(target_arch = "x86_64")]
    if InstructionSet::current() >= InstructionSet::Avx2 {
        // SAFETY: the processor has these instructions.
        return unsafe { partition_avx2(items, count, sides, children) };
    }
    partition_portable(items, count, sides, children)
}

/// Partitions the first `count` items, and returns how many went left. All three lists must be
/// padded to a multiple of [`PADDING`] past that count. This is the reference implementation.
#[inline(always)]
fn partition_portable(
    items: &[u32],
    count: usize,
    sides: &Sides,
    [left, right]: [&mut [u32]; 2],
) -> usize {
    let mut lefts = 0;
    for (at, &item) in items[..count].iter().enumerate() {
        let side = sides[row_of(item)];
        (left[lefts], right[at - lefts]) = (item, item);
        lefts += usize::from(side);
    }
    lefts
}

/// [`partition_portable`] by permutations. It looks the sides up one by one, since AVX2's gather is
/// slower than that on many processors.
///
/// # Safety
/// The processor must have AVX2. The code is quick only where it is inlined into code for that.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn partition_avx2(
    items: &[u32],
    count: usize,
    sides: &Sides,
    [left, right]: [&mut [u32]; 2],
) -> usize {
    use crate::bitmask::compress_avx2;
    let padded = count.next_multiple_of(PADDING);
    let (left, right) = (left[..padded].as_mut_ptr(), right[..padded].as_mut_ptr());
    let (mut lefts, mut bits) = (0, 0u8);
    for (at, eight) in items[..padded].as_chunks::<PADDING>().0.iter().enumerate() {
        bits = 0;
        for item in eight.iter().rev() {
            // SAFETY: it is a reference. A plain read would be taken out of the vector, slowly.
            let item = unsafe { std::ptr::read_volatile(item) };
            bits = bits.wrapping_add(bits).wrapping_add(sides[row_of(item)]);
        }
        // SAFETY: the processor has AVX2, and neither child has more items than came before these.
        unsafe {
            left.add(lefts).cast::<[u32; PADDING]>().write(compress_avx2(*eight, bits));
            right
                .add(PADDING * at - lefts)
                .cast::<[u32; PADDING]>()
                .write(compress_avx2(*eight, !bits));
        }
        lefts += bits.count_ones() as usize;
    }
    // The padding follows the real items on both sides, and is taken off again.
    lefts - (u32::from(bits) >> (PADDING - (padded - count))).count_ones() as usize
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases(100))]

        #[test]
        fn both_implementations_keep_each_sides_items_in_order(
            items in prop::collection::vec(any::<u32>(), PADDING..60),
            divisor in 1..5usize,
        ) {
            let sides: Sides = std::array::from_fn(|row| u8::from(row % divisor == 0));
            let count = items.len() - PADDING;
            let expected: (Vec<u32>, Vec<u32>) =
                items[..count].iter().partition(|&&item| sides[row_of(item)] == 1);
            for partition in [partition, partition_portable] {
                let (mut left, mut right) = (vec![0; items.len()], vec![0; items.len()]);
                let lefts = partition(&items, count, &sides, [&mut left, &mut right]);
                prop_assert_eq!(&left[..lefts], &expected.0[..]);
                prop_assert_eq!(&right[..count - lefts], &expected.1[..]);
            }
        }
    }
}
