//! The left sums at both ends of the ranges that wait to be refined.
//!
//! With many classes these are most of a search's memory, so the room of a range that is done is
//! used again. With few, keeping track of that would cost more than it saves.

/// Up to this many columns, no room is used again.
const MAX_COLUMNS_WITHOUT_REUSE: usize = 16;

/// Entries of two sums for each column, each known by the position at which it begins.
pub struct SavedSums {
    columns: usize,
    sums: Vec<u64>,
    /// The entries that were released.
    free: Vec<usize>,
}

impl SavedSums {
    pub fn new(columns: usize) -> Self {
        Self { columns, sums: Vec::with_capacity(64), free: Vec::new() }
    }

    /// The number of sums that it has room for.
    pub fn len(&self) -> usize {
        self.sums.len()
    }

    /// Saves the sums at a range's start followed by those at its end, and returns their position.
    #[inline]
    pub fn insert(&mut self, sums: impl Iterator<Item = u64>) -> usize {
        let Some(at) = self.free.pop() else {
            self.sums.extend(sums);
            return self.sums.len() - 2 * self.columns;
        };
        self.sums[at..].iter_mut().zip(sums).for_each(|(saved, sum)| *saved = sum);
        at
    }

    /// Gives up the entry of a range, if it has one.
    #[inline]
    pub fn release(&mut self, at: Option<usize>) {
        if self.columns > MAX_COLUMNS_WITHOUT_REUSE {
            self.free.extend(at);
        }
    }

    #[inline]
    pub fn at_start(&self, at: usize) -> &[u64] {
        &self.sums[at..][..self.columns]
    }

    #[inline]
    pub fn at_end(&self, at: usize) -> &[u64] {
        self.at_start(at + self.columns)
    }
}
