//! Adds the values of a tree's leaves to the scores of a block.

use std::hint::select_unpredictable;

use super::leaves_by_number;
#[cfg(target_arch = "x86_64")]
use crate::support::InstructionSet;
use crate::{Leaf, LeafValue, Tree, vectorized};

/// What each leaf of a tree adds to a row's scores, by the leaves' numbers.
pub(crate) enum LeafTable {
    /// To the only score. The values are padded to two or to a multiple of eight, which are the
    /// sizes that the vector code chooses among.
    Single(Vec<f64>),
    /// This vote, to one class of several.
    Class(f64, Vec<u32>),
    /// To the score of this class.
    ClassScore(usize, Vec<f64>),
    /// To every score, leaf after leaf.
    All(Vec<f64>),
}

impl LeafTable {
    /// For a flattened tree, and rows of `score_count` scores.
    pub fn new(tree: &Tree, score_count: usize) -> Self {
        Self::of_leaves(tree, &leaves_by_number(tree), score_count)
    }

    /// For a tree whose leaves have these numbers.
    pub fn of_leaves(tree: &Tree, leaves: &[Option<&Leaf>], score_count: usize) -> Self {
        if let Some(class) = tree.class() {
            let score = |leaf: &Option<&Leaf>| match leaf.map(|leaf| &leaf.value) {
                Some(LeafValue::ClassScore { score, .. }) => *score,
                _ => 0.0,
            };
            return Self::ClassScore(class as usize, leaves.iter().map(score).collect());
        }
        let class = |leaf: &Option<&Leaf>| match leaf.map(|leaf| &leaf.value) {
            Some(LeafValue::Class(class)) => Some(*class),
            Some(_) => None,
            None => Some(0),
        };
        if score_count > 1
            && let Some(classes) = leaves.iter().map(class).collect()
        {
            return Self::Class(tree.vote, classes);
        }
        let mut values = vec![0.0; leaves.len() * score_count];
        for (leaf, values) in leaves.iter().zip(values.chunks_exact_mut(score_count)) {
            leaf.inspect(|leaf| leaf.value.add_to(tree.vote, values));
        }
        if score_count > 1 {
            return Self::All(values);
        }
        let padded = if values.len() <= 2 { 2 } else { values.len().next_multiple_of(8) };
        values.resize(padded, 0.0);
        Self::Single(values)
    }

    /// Adds to the scores, row after row, of the rows that are in these leaves.
    #[inline]
    pub fn add(&self, leaves: &[u32], scores: &mut [f64]) {
        let score_count = || scores.len() / leaves.len();
        match self {
            Self::Single(values) if leaves.len() == 1 => scores[0] += values[leaves[0] as usize],
            Self::Single(values) => add_single(values, leaves, scores),
            Self::Class(vote, classes) => {
                for (row, &leaf) in scores.chunks_exact_mut(score_count()).zip(leaves) {
                    row[classes[leaf as usize] as usize] += vote;
                }
            }
            Self::ClassScore(class, values) => {
                for (row, &leaf) in scores.chunks_exact_mut(score_count()).zip(leaves) {
                    row[*class] += values[leaf as usize];
                }
            }
            Self::All(values) => add_all(values, score_count(), leaves, scores),
        }
    }
}

fn add_single(values: &[f64], leaves: &[u32], scores: &mut [f64]) {
    #[cfg(target_arch = "x86_64")]
    if (8..=32).contains(&values.len()) && InstructionSet::current() == InstructionSet::Avx512 {
        // SAFETY: the processor has the feature.
        return unsafe { add_from_registers(values, leaves, scores) };
    }
    add_plainly(values, leaves, scores);
}

fn add_plainly(values: &[f64], leaves: &[u32], scores: &mut [f64]) {
    if values.len() <= 8 {
        add_few(values, leaves, scores);
    } else {
        look_up(values, leaves, scores, |score, value| *score += value);
    }
}

/// Looks up 8, 16, 24 or 32 values with a permutation, which the compiler never does by itself.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f")]
fn add_from_registers(values: &[f64], leaves: &[u32], scores: &mut [f64]) {
    use std::arch::x86_64::*;

    let parts = values.as_chunks::<8>().0;
    let part = |at: usize| parts[at.min(parts.len() - 1)].as_ptr();
    // SAFETY: each part is as long as its vector.
    let table = [0, 1, 2, 3].map(|at| unsafe { _mm512_loadu_pd(part(at)) });
    let (eights, rest) = leaves.as_chunks::<8>();
    let (score_eights, score_rest) = scores[..leaves.len()].as_chunks_mut::<8>();
    for (scores, leaves) in score_eights.iter_mut().zip(eights) {
        // SAFETY: each chunk is as long as its vector.
        unsafe {
            let leaves = _mm512_cvtepu32_epi64(_mm256_loadu_si256(leaves.as_ptr().cast()));
            let mut added = _mm512_permutex2var_pd(table[0], leaves, table[1]);
            if values.len() > 16 {
                let is_high = _mm512_test_epi64_mask(leaves, _mm512_set1_epi64(16));
                let high = _mm512_permutex2var_pd(table[2], leaves, table[3]);
                added = _mm512_mask_blend_pd(is_high, added, high);
            }
            let sums = _mm512_add_pd(_mm512_loadu_pd(scores.as_ptr()), added);
            _mm512_storeu_pd(scores.as_mut_ptr(), sums);
        }
    }
    score_rest.iter_mut().zip(rest).for_each(|(score, &leaf)| *score += values[leaf as usize]);
}

/// Gives `put` each row's place and the value of its leaf.
#[inline(always)]
pub(super) fn look_up<T: Copy>(
    values: &[T],
    leaves: &[u32],
    out: &mut [T],
    put: impl Fn(&mut T, T),
) {
    let ((eights, rest), (out_eights, out_rest)) =
        (leaves.as_chunks::<8>(), out[..leaves.len()].as_chunks_mut::<8>());
    assert!(eights.is_empty() || (largest(leaves) as usize) < values.len());
    for (out, leaves) in out_eights.iter_mut().zip(eights) {
        for (out, &leaf) in out.iter_mut().zip(leaves) {
            // SAFETY: the largest leaf was checked above, which takes far less than checking each.
            put(out, unsafe { *values.get_unchecked(leaf as usize) });
        }
    }
    out_rest.iter_mut().zip(rest).for_each(|(out, &leaf)| put(out, values[leaf as usize]));
}

vectorized! {
    pub(super) fn largest(numbers: &[u32]) -> u32 {
        numbers.iter().fold(0, |largest, &number| largest.max(number))
    }
}

vectorized! {
    /// Chooses among two or eight values by the bits of the leaf's number, which is quicker than looking it up.
    fn add_few(values: &[f64], leaves: &[u32], scores: &mut [f64]) {
        let rows = scores.iter_mut().zip(leaves);
        let choose = |bit: u32, clear: f64, set: f64| select_unpredictable(bit == 0, clear, set);
        match *values {
            [a, b] => rows.for_each(|(score, &leaf)| *score += choose(leaf, a, b)),
            [a, b, c, d, e, f, g, h] => {
                for (score, leaf) in rows {
                    let low = choose(leaf & 2, choose(leaf & 1, a, b), choose(leaf & 1, c, d));
                    let high = choose(leaf & 2, choose(leaf & 1, e, f), choose(leaf & 1, g, h));
                    *score += choose(leaf & 4, low, high);
                }
            }
            _ => unreachable!("there are 2 or 8 values"),
        }
    }
}

vectorized! {
    fn add_all(values: &[f64], score_count: usize, leaves: &[u32], scores: &mut [f64]) {
        match score_count {
            3 => add_rows::<3>(values, score_count, leaves, scores),
            4 => add_rows::<4>(values, score_count, leaves, scores),
            5 => add_rows::<5>(values, score_count, leaves, scores),
            6 => add_rows::<6>(values, score_count, leaves, scores),
            7 => add_rows::<7>(values, score_count, leaves, scores),
            _ => add_rows::<8>(values, score_count, leaves, scores),
        }
    }
}

/// Adds `CHUNK` scores at a time: a loop of unknown length costs more than a short row's sums.
#[inline(always)]
fn add_rows<const CHUNK: usize>(
    values: &[f64],
    score_count: usize,
    leaves: &[u32],
    scores: &mut [f64],
) {
    let score_count = if CHUNK < 8 { CHUNK } else { score_count };
    for (row, &leaf) in scores.chunks_exact_mut(score_count).zip(leaves) {
        let (chunks, rest) = row.as_chunks_mut::<CHUNK>();
        let (added, rest_added) =
            values[leaf as usize * score_count..][..score_count].as_chunks::<CHUNK>();
        for (chunk, added) in chunks.iter_mut().zip(added) {
            *chunk = std::array::from_fn(|at| chunk[at] + added[at]);
            // Stops the compiler from vectorising across chunks, with gathers.
            std::hint::black_box(());
        }
        rest.iter_mut().zip(rest_added).for_each(|(score, value)| *score += value);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_way_to_look_up_agrees_with_indexing() {
        for count in [2, 8, 16, 24, 32, 40] {
            let values: Vec<f64> = (0..count).map(|leaf| f64::from(leaf).sqrt()).collect();
            let leaves: Vec<u32> = (0..101).map(|row| row * 7 % count).collect();
            let expected: Vec<f64> = leaves.iter().map(|&at| 0.5 + values[at as usize]).collect();
            for add in [super::add_single, super::add_plainly] {
                let mut scores = vec![0.5; leaves.len()];
                add(&values, &leaves, &mut scores);
                assert_eq!(scores, expected);
            }
        }
    }
}
