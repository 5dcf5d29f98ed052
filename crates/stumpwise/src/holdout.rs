//! Chooses rows to keep out of a fit, in the same proportion from every class.

use crate::Result;
use crate::random::{self, mix};
use crate::rows::{Rows, fetch_classes};

/// Rows that may be held out, by class, and in a keyed order within each class.
pub struct Candidates(Vec<(u32, u64, u64)>);

impl Candidates {
    /// At most `most` of `all` rows, without those that are out already.
    pub fn draw(rows: &mut dyn Rows, all: u64, most: usize, out: &[u64], key: u64) -> Result<Self> {
        let mut numbers = random::sample(all, most, key);
        numbers.retain(|row| out.binary_search(row).is_err());
        Ok(Self::order(fetch_classes(rows, &numbers)?, numbers, key))
    }

    /// The rows of these numbers, which are of these classes.
    pub fn order(classes: Vec<u32>, numbers: Vec<u64>, key: u64) -> Self {
        let mut ordered: Vec<_> = classes
            .into_iter()
            .zip(numbers)
            .map(|(class, row)| (class, mix(!key, row), row))
            .collect();
        ordered.sort_unstable();
        Self(ordered)
    }

    /// This share of the candidates, ascending. For a share of 1/k, the first k folds are
    /// disjoint. Every class keeps a row in training.
    pub fn fold(&self, share: f64, fold: usize) -> Vec<u64> {
        let (mut position, mut held) = (fold, Vec::new());
        for class in self.0.chunk_by(|a, b| a.0 == b.0) {
            let due = |at: usize| (at as f64 * share + 1e-9).floor();
            let chosen = class.iter().zip(position..).filter(|(_, at)| due(at + 1) > due(*at));
            held.extend(chosen.map(|(candidate, _)| candidate.2).take(class.len() - 1));
            position += class.len();
        }
        held.sort_unstable();
        held
    }
}

/// The union of two ascending lists.
pub fn union(first: &[u64], second: &[u64]) -> Vec<u64> {
    let mut both = [first, second].concat();
    both.sort();
    both
}
