//! The rows of a node: a mask over the shard while they are many, and a list once they are few.

use std::convert::Infallible;

use stumpwise_model::vectorized;

use crate::bitmask::{MaskedRows, append_selected, count_bits, extend_where, has_bit};

/// Rows are visited in chunks of at most this many, so that work on them fits arrays on the stack.
pub const CHUNK_ROWS: usize = 1024;

/// A mask with up to this many rows for each word becomes a list, which is then quicker to walk
/// and at most twice as large. `benchmarks.grid --groups "Depth and rounds"` measures it.
const MAX_LISTED_ROWS_PER_WORD: usize = 4;

#[derive(Clone, Debug)]
pub enum RowSet {
    Mask {
        words: Vec<u64>,
        /// The number of bits that are set.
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

impl RowSet {
    pub fn of_mask(words: Vec<u64>) -> Self {
        Self::Mask { count: count_bits(&words), words }
    }

    /// The same rows, as a list if they are few.
    pub fn compacted(self) -> Self {
        match self {
            Self::Mask { words, count } if count <= MAX_LISTED_ROWS_PER_WORD * words.len() => {
                let mut list = Vec::new();
                append_selected(&mut list, MaskedRows::StartingAt(0), &words);
                Self::List(list)
            }
            rows => rows,
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Mask { count, .. } => *count,
            Self::List(list) => list.len(),
        }
    }

    /// Visits all rows, ascending, a chunk at a time.
    pub fn for_each_chunk(&self, mut visit: impl FnMut(&[u32])) {
        let Ok(()) = self.try_for_each_chunk(|chunk| {
            visit(chunk);
            Ok::<(), Infallible>(())
        });
    }

    /// The same, until a visit fails.
    pub fn try_for_each_chunk<E>(
        &self,
        mut visit: impl FnMut(&[u32]) -> Result<(), E>,
    ) -> Result<(), E> {
        let words = match self {
            Self::List(list) => return list.chunks(CHUNK_ROWS).try_for_each(visit),
            Self::Mask { words, .. } => words,
        };
        let (mut rows, mut first) = (Vec::new(), 0);
        while first < words.len() {
            let end = first + words_in_chunk(&words[first..]);
            rows.clear();
            append_selected(
                &mut rows,
                MaskedRows::StartingAt(64 * first as u32),
                &words[first..end],
            );
            visit(&rows)?;
            first = end;
        }
        Ok(())
    }

    /// Those of the rows whose bit is set in `mask`.
    pub fn within(&self, mask: &[u64]) -> Self {
        match self {
            Self::Mask { words, .. } => {
                Self::of_mask(words.iter().zip(mask).map(|(own, other)| own & other).collect())
            }
            Self::List(rows) => {
                let mut kept = Vec::new();
                extend_where(&mut kept, rows, |row| has_bit(mask, row));
                Self::List(kept)
            }
        }
    }
}

vectorized! {
    /// The most leading words that have at most [`CHUNK_ROWS`] bits set together.
    fn words_in_chunk(words: &[u64]) -> usize {
        let mut count = 0;
        for (at, word) in words.iter().enumerate() {
            count += word.count_ones() as usize;
            if count > CHUNK_ROWS {
                return at;
            }
        }
        words.len()
    }
}
