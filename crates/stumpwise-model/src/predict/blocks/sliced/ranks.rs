//! A value's *rank*: the number of its feature's thresholds that lie below it.
//!
//! Ranks fit 16 bits whatever the type of the values, and compare with the thresholds' positions as
//! the values do with the thresholds. A table of *buckets*, which are equal ranges of keys, tells
//! where the search for a rank begins, so that it takes few steps.

use std::hint::select_unpredictable;

use super::mask::ROWS;
use crate::predict::blocks::keys::Key;
use crate::vectorized;

/// The rank of a missing value. No other has its high byte.
pub const MISSING: u16 = u16::MAX;
/// The most thresholds that one column of ranks can tell apart.
pub const MAX_THRESHOLDS: usize = 0xfeff;
/// The rows that search together, each in a register, so that their loads overlap.
const SEARCHING_ROWS: usize = 8;
/// More buckets save steps, and take more of the cache. `benchmarks/calls.py predict` times it.
const BUCKETS_PER_THRESHOLD: usize = 2;

/// The thresholds of one feature.
pub struct Thresholds<K> {
    /// Ascending, and then as many keys that nothing is above as a search may look at.
    sorted: Vec<K>,
    buckets: Buckets<K>,
    /// For each bucket, the thresholds in earlier ones.
    starts: Vec<u16>,
    /// The steps that the fullest bucket needs.
    steps: u32,
}

/// Most keys are those of floats near 0, so the widest gap between two thresholds is left out.
#[derive(Clone, Copy)]
struct Buckets<K> {
    /// The least and the greatest threshold, before that gap and after it.
    before: (K, K),
    after: (K, K),
    shift: u32,
}

impl<K: Key> Buckets<K> {
    fn new(sorted: &[K]) -> Self {
        let (first, last) = (sorted[0], sorted[sorted.len() - 1]);
        let pairs = sorted.windows(2).map(|pair| (pair[0], pair[1]));
        let gap = pairs.max_by_key(|&(low, high)| high - low).unwrap_or((first, first));
        let span: u64 = ((gap.0 - first) + (last - gap.1)).into();
        let most = (BUCKETS_PER_THRESHOLD * sorted.len()) as u64;
        let shift = (span / most).checked_ilog2().map_or(0, |bit| bit + 1);
        Self { before: (first, gap.0), after: (gap.1, last), shift }
    }

    /// A larger key never has an earlier bucket.
    #[inline(always)]
    fn of(self, key: K) -> u32 {
        let before = key.max(self.before.0).min(self.before.1) - self.before.0;
        let after = key.max(self.after.0).min(self.after.1) - self.after.0;
        ((before + after) >> self.shift).code()
    }
}

impl<K: Key> Thresholds<K> {
    /// Takes from one to [`MAX_THRESHOLDS`] keys, ascending and without repeats.
    pub fn new(mut sorted: Vec<K>) -> Self {
        let buckets = Buckets::new(&sorted);
        let mut counts = vec![0u16; buckets.of(K::MISSING) as usize + 1];
        sorted.iter().for_each(|&key| counts[buckets.of(key) as usize] += 1);
        let steps = counts.iter().max().map_or(0, |most| most.ilog2() + 1);
        let start = |sum: &mut u16, count: &u16| Some(std::mem::replace(sum, *sum + count));
        sorted.resize(sorted.len() + (1 << steps), K::MISSING);
        Self { sorted, buckets, starts: counts.iter().scan(0, start).collect(), steps }
    }

    /// Writes the rank of each key. A missing value gets the number of thresholds.
    pub fn rank(&self, keys: &[K; ROWS], ranks: &mut [u16; ROWS]) {
        let mut buckets = [0; ROWS];
        write_buckets(self.buckets, keys, &mut buckets);
        for first in (0..ROWS).step_by(SEARCHING_ROWS) {
            let mut found: [usize; SEARCHING_ROWS] =
                std::array::from_fn(|row| self.starts[buckets[first + row] as usize].into());
            for step in (0..self.steps).rev() {
                let (stride, ahead) = (1 << step, &self.sorted[(1 << step) - 1..]);
                for (row, found) in found.iter_mut().enumerate() {
                    // SAFETY: the strides add up to less than the keys that follow the thresholds.
                    let is_above = keys[first + row] > unsafe { *ahead.get_unchecked(*found) };
                    *found = select_unpredictable(is_above, *found + stride, *found);
                }
            }
            (0..SEARCHING_ROWS).for_each(|row| ranks[first + row] = found[row] as u16);
        }
    }
}

vectorized! {
    fn write_buckets<K: Key>(buckets: Buckets<K>, keys: &[K; ROWS], out: &mut [u32; ROWS]) {
        for row in 0..ROWS {
            out[row] = buckets.of(keys[row]);
        }
    }
}
