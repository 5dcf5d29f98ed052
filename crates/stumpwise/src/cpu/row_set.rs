//! The rows of a node: a bit for every row while they are many, and a list once they are few.

use crate::marks::{Among, append_marked};

/// Rows are handed to kernels in runs of at most this many.
pub const RUN: usize = 1024;

#[derive(Clone, Debug)]
pub enum RowSet {
    Bits {
        words: Vec<u64>,
        count: usize,
    },
    /// Ascending.
    List(Vec<u32>),
}

impl Default for RowSet {
    fn default() -> Self {
        Self::List(Vec::new())
    }
}

#[inline(always)]
pub fn has_bit(words: &[u64], row: u32) -> bool {
    words[row as usize / 64] >> (row % 64) & 1 == 1
}

#[inline(always)]
pub fn set_bit(words: &mut [u64], row: u32) {
    words[row as usize / 64] |= 1 << (row % 64);
}

impl RowSet {
    pub fn of_words(words: Vec<u64>) -> Self {
        Self::Bits { count: count_bits(&words), words }
    }

    /// The same rows, as a list if there are few to a word.
    pub fn compacted(self) -> Self {
        match self {
            Self::Bits { words, count } if count <= 4 * words.len() => {
                let mut list = Vec::new();
                append_marked(&mut list, Among::From(0), &words);
                Self::List(list)
            }
            rows => rows,
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Bits { count, .. } => *count,
            Self::List(list) => list.len(),
        }
    }

    /// Visits all rows, ascending, a run at a time.
    pub fn for_each_run(&self, visit: impl FnMut(&[u32])) {
        match self {
            Self::List(list) => list.chunks(RUN).for_each(visit),
            Self::Bits { words, .. } => for_each_run_of(words, visit),
        }
    }

    /// Those of the rows whose bit is set.
    pub fn within(&self, marks: &[u64]) -> Self {
        match self {
            Self::Bits { words, .. } => {
                Self::of_words(words.iter().zip(marks).map(|(own, mark)| own & mark).collect())
            }
            Self::List(rows) => {
                let mut kept = Vec::new();
                extend_where(&mut kept, rows, |row| has_bit(marks, row));
                Self::List(kept)
            }
        }
    }
}

/// Visits the rows whose bit is set, ascending, a run at a time.
fn for_each_run_of(words: &[u64], mut visit: impl FnMut(&[u32])) {
    let (mut rows, mut first) = (Vec::new(), 0);
    while first < words.len() {
        let end = first + words_of_a_run(&words[first..]);
        rows.clear();
        append_marked(&mut rows, Among::From(64 * first as u32), &words[first..end]);
        visit(&rows);
        first = end;
    }
}

vectorized! {
    /// How many of the words have at most [`RUN`] bits set.
    fn words_of_a_run(words: &[u64]) -> usize {
        let mut count = 0;
        for (at, word) in words.iter().enumerate() {
            count += word.count_ones() as usize;
            if count > RUN {
                return at;
            }
        }
        words.len()
    }
}

vectorized! {
    pub fn count_bits(words: &[u64]) -> usize {
        words.iter().map(|word| word.count_ones() as usize).sum()
    }
}

/// Keeps the rows that pass, in order, without a branch for each.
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
