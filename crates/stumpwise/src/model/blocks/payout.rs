//! Adds the votes of a tree's leaves to the scores of a block.

use std::hint::select_unpredictable;

use crate::{Output, Tree};

/// What each leaf of a tree adds to a row's scores, from left to right.
pub(crate) enum Payout {
    /// To the only score.
    Single(Vec<f64>),
    /// This vote, to one class of several.
    Class(f64, Vec<u32>),
    /// To every score, leaf after leaf.
    All(Vec<f64>),
}

impl Payout {
    /// For rows of `width` scores.
    pub fn new(tree: &Tree, width: usize) -> Self {
        let outputs = || tree.leaves().map(|leaf| &leaf.output);
        let class = |output: &Output| if let Output::Class(at) = output { Some(*at) } else { None };
        if width > 1
            && let Some(classes) = outputs().map(class).collect()
        {
            return Self::Class(tree.vote, classes);
        }
        let mut values = vec![0.0; tree.nodes.len().div_ceil(2) * width];
        for (output, values) in outputs().zip(values.chunks_exact_mut(width)) {
            output.add_to(tree.vote, values);
        }
        if width > 1 {
            return Self::All(values);
        }
        if values.len() < 8 {
            values.resize(values.len().next_power_of_two(), 0.0);
        }
        Self::Single(values)
    }

    /// Adds to the scores, row after row, of the rows that are in these leaves.
    pub fn add(&self, leaves: &[u32], scores: &mut [f64]) {
        let width = || scores.len() / leaves.len();
        match self {
            Self::Single(values) if matches!(values.len(), 2 | 4 | 8) => {
                add_few(values, leaves, scores)
            }
            Self::Single(values) => {
                scores.iter_mut().zip(leaves).for_each(|(to, &leaf)| *to += values[leaf as usize])
            }
            Self::Class(vote, classes) => {
                for (row, &leaf) in scores.chunks_exact_mut(width()).zip(leaves) {
                    row[classes[leaf as usize] as usize] += vote;
                }
            }
            Self::All(values) => add_all(values, width(), leaves, scores),
        }
    }
}

vectorized! {
    /// Chooses among a few values by the bits of the leaf, which is quicker than looking it up.
    fn add_few(values: &[f64], leaves: &[u32], scores: &mut [f64]) {
        let rows = scores.iter_mut().zip(leaves);
        let by = |bit: u32, clear: f64, set: f64| select_unpredictable(bit == 0, clear, set);
        match *values {
            [a, b] => rows.for_each(|(score, &leaf)| *score += by(leaf, a, b)),
            [a, b, c, d] => {
                for (score, leaf) in rows {
                    *score += by(leaf & 2, by(leaf & 1, a, b), by(leaf & 1, c, d));
                }
            }
            [a, b, c, d, e, f, g, h] => {
                for (score, leaf) in rows {
                    let low = by(leaf & 2, by(leaf & 1, a, b), by(leaf & 1, c, d));
                    let high = by(leaf & 2, by(leaf & 1, e, f), by(leaf & 1, g, h));
                    *score += by(leaf & 4, low, high);
                }
            }
            _ => unreachable!("there are 2, 4 or 8 values"),
        }
    }
}

vectorized! {
    fn add_all(values: &[f64], width: usize, leaves: &[u32], scores: &mut [f64]) {
        match width {
            3 => add_rows::<3>(values, width, leaves, scores),
            4 => add_rows::<4>(values, width, leaves, scores),
            5 => add_rows::<5>(values, width, leaves, scores),
            6 => add_rows::<6>(values, width, leaves, scores),
            7 => add_rows::<7>(values, width, leaves, scores),
            _ => add_rows::<8>(values, width, leaves, scores),
        }
    }
}

/// Adds `STRIP` scores at a time: a loop of unknown length costs more than a short row's sums.
#[inline(always)]
fn add_rows<const STRIP: usize>(values: &[f64], width: usize, leaves: &[u32], scores: &mut [f64]) {
    let width = if STRIP < 8 { STRIP } else { width };
    for (row, &leaf) in scores.chunks_exact_mut(width).zip(leaves) {
        let (strips, rest) = row.as_chunks_mut::<STRIP>();
        let (added, rest_added) = values[leaf as usize * width..][..width].as_chunks::<STRIP>();
        for (strip, added) in strips.iter_mut().zip(added) {
            *strip = std::array::from_fn(|at| strip[at] + added[at]);
            // Stops the compiler from vectorising across strips, with gathers.
            std::hint::black_box(());
        }
        rest.iter_mut().zip(rest_added).for_each(|(score, value)| *score += value);
    }
}
