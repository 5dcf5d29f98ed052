//! Takes each row from its exit to its leaf, by testing it against all splits of that subtree at once.
//!
//! A row's [ranks](super::ranks) fit one or two vectors. A shuffle picks the rank that each split
//! tests, and one comparison then gives a bit for each split, which is set if the row would go right
//! there. Following those bits down needs no more loads, so it is done for many rows at a time.

#[cfg(target_arch = "x86_64")]
mod x86;

use super::mask::{ROWS, RowNumbers};
use super::ranks::MISSING;
use crate::support::InstructionSet;

/// The most levels of splits in a subtree.
pub const SUBTREE_LEVELS: usize = 5;
/// A subtree has this many leaves if it is full, and one split fewer.
pub const PLACES: usize = 1 << SUBTREE_LEVELS;

/// Ranks or bounds, as the [`Kernel`] wants them.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Lanes([u8; 2 * PLACES]);

/// The column that each place of a subtree tests.
#[derive(Clone, Copy)]
#[repr(align(32))]
struct Columns([u8; PLACES]);

/// The code that crosses subtrees, for rows of a certain number of columns.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    instructions: InstructionSet,
    columns: usize,
}

/// The subtrees at all exits of a tree. Where there is no split, every row goes left.
pub struct Subtrees {
    /// For each exit and place, the largest rank that goes left.
    bounds: Vec<Lanes>,
    columns: Vec<Columns>,
    /// For each exit, a bit for each place that sends missing values left.
    missing_left: Vec<u32>,
}

/// A block's ranks, row after row.
#[derive(Default)]
pub struct RowRanks(Vec<Lanes>);

impl Kernel {
    /// The quickest that these instructions allow, or `None` if a byte cannot name every column.
    ///
    /// # Panics
    /// If the processor lacks them.
    pub fn new(instructions: InstructionSet, columns: usize) -> Option<Self> {
        assert!(instructions <= InstructionSet::current());
        let fits_vectors = columns <= 2 * PLACES;
        let instructions = if fits_vectors { instructions } else { InstructionSet::Baseline };
        (columns <= 1 << u8::BITS).then_some(Self { instructions, columns })
    }

    /// Roughly what a row takes. `benchmarks/calls.py predict` times these.
    pub fn nanoseconds(self) -> f64 {
        match self.instructions {
            InstructionSet::Baseline => 10.0,
            InstructionSet::Avx2 => 0.45 + 0.35 * self.columns.div_ceil(16) as f64,
            InstructionSet::Avx512 => 0.35 + 0.25 * self.lanes_per_row() as f64,
        }
    }

    fn lanes_per_row(self) -> usize {
        self.columns.div_ceil(PLACES).max(1)
    }

    /// AVX2 shuffles and compares only signed bytes, so it gets all low ones and then all high ones.
    #[inline(always)]
    fn write(self, Lanes(bytes): &mut Lanes, lane: usize, value: u16) {
        if self.instructions == InstructionSet::Avx2 {
            [bytes[lane], bytes[PLACES + lane]] = (value ^ 0x8080).to_le_bytes();
        } else {
            bytes.as_chunks_mut().0[lane] = value.to_ne_bytes();
        }
    }

    /// Writes the ranks of one column.
    pub fn write_ranks(self, RowRanks(rows): &mut RowRanks, column: usize, ranks: &[u16; ROWS]) {
        rows.resize(ROWS * self.lanes_per_row(), Lanes([0; _]));
        for (row, &rank) in
            rows[column / PLACES..].iter_mut().step_by(self.lanes_per_row()).zip(ranks)
        {
            self.write(row, column % PLACES, rank);
        }
    }

    pub fn subtrees_without_splits(self, exits: usize) -> Subtrees {
        let mut bounds = Lanes([0; _]);
        (0..PLACES).for_each(|place| self.write(&mut bounds, place, MISSING));
        let columns = vec![Columns([0; PLACES]); exits];
        Subtrees { bounds: vec![bounds; exits], columns, missing_left: vec![0; exits] }
    }

    pub fn add_split(self, subtrees: &mut Subtrees, exit: usize, place: usize, split: RankSplit) {
        self.write(&mut subtrees.bounds[exit], place, split.bound);
        subtrees.columns[exit].0[place] = split.column as u8;
        subtrees.missing_left[exit] |= u32::from(split.missing_left) << place;
    }

    /// Turns the numbers of the rows' exits into those of their leaves.
    pub fn cross(
        self,
        subtrees: &Subtrees,
        ranks: &RowRanks,
        has_missing: bool,
        numbers: &mut RowNumbers,
    ) {
        #[cfg(target_arch = "x86_64")]
        if self.instructions != InstructionSet::Baseline {
            return x86::cross(self, subtrees, ranks, has_missing, numbers);
        }
        walk(subtrees, &ranks.0, has_missing, numbers);
    }
}

/// A split, in terms of ranks.
#[derive(Clone, Copy)]
pub struct RankSplit {
    /// The column of ranks that it tests.
    pub column: u32,
    /// The largest rank that goes left, which is its threshold's position among the sorted ones.
    pub bound: u16,
    pub missing_left: bool,
}

/// The reference implementation, which takes one split at a time.
fn walk(subtrees: &Subtrees, ranks: &[Lanes], has_missing: bool, numbers: &mut RowNumbers) {
    let read =
        |Lanes(bytes): &Lanes, lane: usize| u16::from_ne_bytes(bytes.as_chunks().0[lane % PLACES]);
    for (number, row) in numbers.0.iter_mut().zip(ranks.chunks_exact(ranks.len() / ROWS)) {
        let (exit, mut place) = (*number as usize, 1);
        let missing_left = if has_missing { subtrees.missing_left[exit] } else { 0 };
        while place < PLACES {
            let column = usize::from(subtrees.columns[exit].0[place]);
            let rank = read(&row[column / PLACES], column);
            let stays_left = (rank == MISSING) & (missing_left >> place & 1 == 1);
            place =
                2 * place + usize::from((rank > read(&subtrees.bounds[exit], place)) & !stays_left);
        }
        *number = (exit * PLACES + place - PLACES) as u32;
    }
}
