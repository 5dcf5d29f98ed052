//! The rows of a node: a bit for every row while they are many, and a list once they are few.

/// Rows are handed to kernels in runs of about this many.
pub const RUN: usize = 1024;
pub const LONGEST_RUN: usize = RUN + 72;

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
    /// The rows whose bit is set, as a list if there is under one to a word.
    pub fn from_words(words: Vec<u64>) -> Self {
        let count = count_bits(&words);
        let is_dense = count > words.len();
        let bits = Self::Bits { words, count };
        if is_dense {
            return bits;
        }
        let mut list = Vec::with_capacity(count);
        bits.for_each_run(|run| list.extend_from_slice(run));
        Self::List(list)
    }

    /// These of `rows` rows, as bits if there is over one to a word.
    pub fn from_list(list: Vec<u32>, rows: usize) -> Self {
        if list.len() <= rows.div_ceil(64) {
            return Self::List(list);
        }
        let mut words = vec![0; rows.div_ceil(64)];
        list.iter().for_each(|&row| set_bit(&mut words, row));
        Self::Bits { words, count: list.len() }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Bits { count, .. } => *count,
            Self::List(list) => list.len(),
        }
    }

    /// Visits all rows, ascending, a run at a time.
    pub fn for_each_run(&self, mut visit: impl FnMut(&[u32])) {
        match self {
            Self::List(list) => list.chunks(RUN).for_each(visit),
            Self::Bits { words, .. } => {
                let mut run = [0; LONGEST_RUN];
                let mut next_word = 0;
                while next_word < words.len() {
                    let filled = list_bits(words, &mut next_word, &mut run);
                    visit(&run[..filled]);
                }
            }
        }
    }
}

vectorized! {
    fn count_bits(words: &[u64]) -> usize {
        words.iter().map(|word| word.count_ones() as usize).sum()
    }
}

vectorized! {
    /// Lists set bits from `next_word` on until the run is full, and returns how many.
    fn list_bits(words: &[u64], next_word: &mut usize, run: &mut [u32; LONGEST_RUN]) -> usize {
        let mut filled = 0;
        while filled < RUN && *next_word < words.len() {
            let mut word = words[*next_word];
            let first = *next_word as u32 * 64;
            let end = filled + word.count_ones() as usize;
            // Eight at a time, past the end if need be: stopping exactly would be mispredicted.
            loop {
                for row in &mut run[filled..filled + 8] {
                    *row = first + word.trailing_zeros();
                    word &= word.wrapping_sub(1);
                }
                filled += 8;
                if filled >= end {
                    break;
                }
            }
            filled = end;
            *next_word += 1;
        }
        filled
    }
}

/// Keeps the rows that pass, in order, without a branch for each.
#[inline(always)]
pub fn extend_where(kept: &mut Vec<u32>, rows: &[u32], mut passes: impl FnMut(usize, u32) -> bool) {
    let mut filled = kept.len();
    kept.resize(filled + rows.len(), 0);
    for (at, &row) in rows.iter().enumerate() {
        kept[filled] = row;
        filled += usize::from(passes(at, row));
    }
    kept.truncate(filled);
}
