//! A node's histogram of [rounded](super::rounding) sums.
//!
//! It is cumulative: for each term it holds the four sums up to every border of a [`BorderLayout`].
//! Rows are first added to one group's cells, which fit the first-level cache, and those
//! are then turned into borders, with the group's features side by side.

#![allow(clippy::needless_range_loop, reason = "loops over lanes go through several arrays")]

use std::cell::Cell;
use std::sync::Arc;

#[cfg(target_arch = "x86_64")]
use stumpwise_model::support::InstructionSet;
use stumpwise_model::support::{check_interrupt, check_memory};
use stumpwise_model::{Result, Threads, vectorized};

use super::rounding::{RoundedSums, TermChunk, TermRounding};
use super::rows::TreeRows;
use crate::prepare::byte_bins::{BinGroup, BorderLayout, LANES, MAX_BINS, Segment};

/// Rows are added this many at a time. Their rounded sums then stay in the second-level cache while
/// each group takes them. `benchmarks.grid --groups Rows Algorithms` measures it.
const BATCH_ROWS: usize = 1 << 13;

/// With fewer rows than this, a histogram takes longer to move between cores than it saves to share.
const MIN_ROWS_FOR_THREADS: usize = 6000;

/// A pool keeps about this many bytes of histograms, but always enough for two children.
const MAX_POOLED_BYTES: usize = 1 << 21;
const MIN_POOLED: usize = 2;

/// One sum at one border, for every lane.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(32))]
pub struct LaneSums(pub [i32; LANES]);

/// The sums of a cell lane by lane, as rows are added to them.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct GroupCell([RoundedSums; LANES]);

pub struct RoundedHistogram<'a> {
    pub rounding: Arc<[TermRounding]>,
    pub layout: &'a BorderLayout,
    /// By term, sum and border. It may be longer than that, since its memory is reused.
    sums: Vec<LaneSums>,
}

/// Memory that a thread reuses from histogram to histogram.
struct BuildScratch {
    chunk: TermChunk,
    batch: Vec<RoundedSums>,
    /// Each row's cells in one group.
    row_cells: Vec<[u8; LANES]>,
    /// All 0 between uses.
    cells: [GroupCell; MAX_BINS],
}

/// The memory of histograms that are out of use.
#[derive(Default)]
pub struct HistogramPool(Vec<Vec<LaneSums>>);

impl HistogramPool {
    fn take(&mut self, len: usize) -> Result<Vec<LaneSums>> {
        let mut sums = self.0.pop().unwrap_or_default();
        if sums.len() < len {
            check_memory::<LaneSums>("a node's histogram", &[len])?;
            sums = vec![LaneSums::default(); len];
        }
        Ok(sums)
    }

    pub fn give_back(&mut self, histogram: RoundedHistogram) {
        self.keep(histogram.sums);
    }

    /// A histogram may be given back to another pool than its own, so one pool could grow for ever.
    fn keep(&mut self, sums: Vec<LaneSums>) {
        if self.0.len() < MIN_POOLED.max(MAX_POOLED_BYTES / size_of_val(&sums[..])) {
            self.0.push(sums);
        }
    }
}

impl<'a> RoundedHistogram<'a> {
    /// The table must have a group.
    pub fn of_rows(
        tree: &TreeRows,
        rounding: Arc<[TermRounding]>,
        layout: &'a BorderLayout,
        rows: &[u32],
        pool: &mut HistogramPool,
        threads: Threads,
    ) -> Result<Self> {
        let per_term = 4 * layout.borders;
        let len = per_term * rounding.len();
        let mut sums = pool.take(len)?;
        let threads = if rows.len() < MIN_ROWS_FOR_THREADS { Threads::ONE } else { threads };
        let write =
            |rows, (term, out): (_, &mut [LaneSums])| write_term(tree, term, layout, rows, out);
        let write_all = |(rows, sums): (_, &mut Vec<LaneSums>)| {
            rounding.iter().zip(sums.chunks_mut(per_term)).try_for_each(|term| write(rows, term))
        };
        if threads == Threads::ONE {
            write_all((rows, &mut sums))?;
        } else if rounding.len() >= 2 * threads.count() {
            let terms = rounding.iter().zip(sums.chunks_mut(per_term));
            threads.map(terms, |term| write(rows, term)).into_iter().collect::<Result<()>>()?;
        } else {
            let shares = rows.chunks(rows.len().div_ceil(threads.count()));
            let mut others =
                (1..shares.len()).map(|_| pool.take(len)).collect::<Result<Vec<_>>>()?;
            let parts = shares.zip(std::iter::once(&mut sums).chain(&mut others));
            threads.map(parts, write_all).into_iter().collect::<Result<()>>()?;
            others.iter().for_each(|other| add_sums(&mut sums[..len], other));
            others.into_iter().for_each(|other| pool.keep(other));
        }
        Ok(Self { rounding, layout, sums })
    }

    /// The bytes that it holds.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.sums[..])
    }

    /// One of a term's four sums, at every border.
    #[inline(always)]
    pub fn borders(&self, term: usize, sum: usize) -> &[LaneSums] {
        &self.sums[(4 * term + sum) * self.layout.borders..][..self.layout.borders]
    }

    /// A term's sums over all rows.
    #[inline]
    pub fn totals(&self, term: usize) -> [i32; 4] {
        std::array::from_fn(|sum| self.borders(term, sum)[self.layout.segments[0].cells].0[0])
    }

    /// Merges its cells into those of a layout that is no finer.
    pub fn coarsen(&mut self, layout: &'a BorderLayout) {
        if layout.borders < self.layout.borders {
            coarsen_sums(&mut self.sums, 4 * self.rounding.len(), self.layout, layout);
        }
        self.layout = layout;
    }

    /// Takes out the histogram of some of its rows, which has the same rounding.
    pub fn subtract(&mut self, part: &Self) {
        self.coarsen(part.layout);
        subtract_sums(&mut self.sums[..4 * self.layout.borders * self.rounding.len()], &part.sums);
    }
}

/// Overwrites the borders of one term.
fn write_term(
    tree: &TreeRows,
    rounding: &TermRounding,
    layout: &BorderLayout,
    rows: &[u32],
    sums: &mut [LaneSums],
) -> Result<()> {
    // It is taken and not borrowed, because a check for interrupts may start another fit.
    thread_local!(static SCRATCH: Cell<Option<Box<BuildScratch>>> = const { Cell::new(None) });
    let mut scratch = SCRATCH.take().unwrap_or_else(|| {
        Box::new(BuildScratch {
            chunk: TermChunk::default(),
            batch: vec![RoundedSums::default(); BATCH_ROWS],
            row_cells: vec![[0; LANES]; BATCH_ROWS],
            cells: [GroupCell::default(); MAX_BINS],
        })
    });
    for (at, rows) in rows.chunks(BATCH_ROWS).enumerate() {
        if rows.len() == BATCH_ROWS {
            check_interrupt()?;
        }
        rounding.round(tree, rows, &mut scratch.chunk, &mut scratch.batch);
        add_batch(&tree.ranked.groups, layout, rows, &mut scratch, at > 0, sums);
    }
    SCRATCH.set(Some(scratch));
    Ok(())
}

vectorized! {
    /// Writes the borders of a batch of rows, or if it `adds` adds them to those there.
    fn add_batch(groups: &[BinGroup], layout: &BorderLayout, rows: &[u32], scratch: &mut BuildScratch, adds: bool, sums: &mut [LaneSums]) {
        let BuildScratch { batch, row_cells, cells, .. } = scratch;
        let row_cells = &mut row_cells[..rows.len()];
        let mut by_sum = sums.chunks_exact_mut(layout.borders);
        let mut by_sum: [_; 4] = std::array::from_fn(|_| by_sum.next().unwrap_or_default());
        for &Segment { group, missing_left, first, cells: count } in &layout.segments {
            let (group, own) = (&groups[group], first..first + count + 1);
            if group.has_missing && !missing_left {
                for sums in &mut by_sum {
                    let (with_missing, own) = sums[first - own.len()..own.end].split_at_mut(own.len());
                    let missing = with_missing[1];
                    own.iter_mut().zip(with_missing).for_each(|(own, all)| *own = all.combined(missing, i32::wrapping_sub));
                    own[0] = LaneSums::default();
                }
                continue;
            }
            find_cells(&group.bins, group.shift(layout.shift), rows, row_cells);
            match group.features.len() {
                ..=2 => add_to_cells::<2>(row_cells, batch, cells),
                3..=4 => add_to_cells::<4>(row_cells, batch, cells),
                5..=6 => add_to_cells::<6>(row_cells, batch, cells),
                _ => add_to_cells::<LANES>(row_cells, batch, cells),
            }
            let own = by_sum.each_mut().map(|sums| &mut sums[own.clone()]);
            match adds {
                true => accumulate::<true>(&mut cells[..count], own),
                false => accumulate::<false>(&mut cells[..count], own),
            }
        }
    }
}

/// Writes each row's cells. In a tall table most reads of bins miss the cache, and in a loop of their
/// own the misses overlap.
#[inline(always)]
fn find_cells(bins: &[[u8; LANES]], shift: u8, rows: &[u32], row_cells: &mut [[u8; LANES]]) {
    // All eight bins are shifted at once, and the bits that cross into a neighbour are cleared.
    let mask = u64::from_le_bytes([u8::MAX >> shift; LANES]);
    for (own, &row) in row_cells.iter_mut().zip(rows) {
        *own = (u64::from_le_bytes(bins[row as usize]) >> shift & mask).to_le_bytes();
    }
}

/// The hottest loop. It adds each row to its cell in the first `USED` lanes.
#[inline(always)]
fn add_to_cells<const USED: usize>(
    row_cells: &[[u8; LANES]],
    batch: &[RoundedSums],
    cells: &mut [GroupCell; MAX_BINS],
) {
    for (own_cells, &own) in row_cells.iter().zip(bytemuck::cast_slice::<_, [i32; 4]>(batch)) {
        for lane in 0..USED {
            let cell = &mut cells[usize::from(own_cells[lane])];
            let sums: &mut [i32; 4] = bytemuck::cast_mut(&mut cell.0[lane]);
            *sums = std::array::from_fn(|at| sums[at].wrapping_add(own[at]));
        }
    }
}

/// Writes or adds the prefix sums of some cells, and clears those.
#[inline(always)]
fn accumulate<const ADDS: bool>(cells: &mut [GroupCell], borders: [&mut [LaneSums]; 4]) {
    #[cfg(target_arch = "x86_64")]
    if InstructionSet::current() >= InstructionSet::Avx2 {
        // SAFETY: the processor has these instructions.
        return accumulate_with::<ADDS>(cells, borders, |cell| unsafe { transpose_avx2(cell) });
    }
    accumulate_with::<ADDS>(cells, borders, transpose_portable);
}

#[inline(always)]
fn accumulate_with<const ADDS: bool>(
    cells: &mut [GroupCell],
    borders: [&mut [LaneSums]; 4],
    transpose: impl Fn(GroupCell) -> [LaneSums; 4],
) {
    let mut sums = [LaneSums::default(); 4];
    let borders = borders.map(|borders| {
        borders[0] = LaneSums::default();
        &mut borders[1..][..cells.len()]
    });
    for at in 0..cells.len() {
        let own = transpose(std::mem::take(&mut cells[at]));
        for sum in 0..4 {
            sums[sum] = sums[sum].combined(own[sum], i32::wrapping_add);
            borders[sum][at] = if ADDS {
                borders[sum][at].combined(sums[sum], i32::wrapping_add)
            } else {
                sums[sum]
            };
        }
    }
}

/// The reference implementation of turning lanes of sums into sums of lanes.
#[inline(always)]
fn transpose_portable(cell: GroupCell) -> [LaneSums; 4] {
    let lanes: [[i32; 4]; LANES] = bytemuck::cast(cell);
    std::array::from_fn(|sum| LaneSums(std::array::from_fn(|lane| lanes[lane][sum])))
}

/// # Safety
/// The processor must have AVX2. The code is quick only where it is inlined into code for that.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn transpose_avx2(cell: GroupCell) -> [LaneSums; 4] {
    use std::arch::x86_64::*;
    let lanes: [__m128i; LANES] = bytemuck::cast(cell);
    // SAFETY: the caller vouches for the instructions.
    unsafe {
        let (a, b) = (_mm256_set_m128i(lanes[4], lanes[0]), _mm256_set_m128i(lanes[5], lanes[1]));
        let (c, d) = (_mm256_set_m128i(lanes[6], lanes[2]), _mm256_set_m128i(lanes[7], lanes[3]));
        let (low_ab, high_ab) = (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
        let (low_cd, high_cd) = (_mm256_unpacklo_epi32(c, d), _mm256_unpackhi_epi32(c, d));
        bytemuck::cast([
            _mm256_unpacklo_epi64(low_ab, low_cd),
            _mm256_unpackhi_epi64(low_ab, low_cd),
            _mm256_unpacklo_epi64(high_ab, high_cd),
            _mm256_unpackhi_epi64(high_ab, high_cd),
        ])
    }
}

impl LaneSums {
    #[inline(always)]
    pub fn combined(mut self, other: Self, combine: impl Fn(i32, i32) -> i32) -> Self {
        for lane in 0..LANES {
            self.0[lane] = combine(self.0[lane], other.0[lane]);
        }
        self
    }
}

vectorized! {
    fn add_sums(sums: &mut [LaneSums], more: &[LaneSums]) {
        let sums = bytemuck::cast_slice_mut::<_, i32>(sums).iter_mut();
        sums.zip(bytemuck::cast_slice(more)).for_each(|(sum, &more)| *sum = sum.wrapping_add(more));
    }
}

vectorized! {
    fn subtract_sums(sums: &mut [LaneSums], part: &[LaneSums]) {
        let sums = bytemuck::cast_slice_mut::<_, i32>(sums).iter_mut();
        sums.zip(bytemuck::cast_slice(part)).for_each(|(sum, &part)| *sum = sum.wrapping_sub(part));
    }
}

vectorized! {
    /// Keeps the borders of the `coarse` layout, in each of this many runs of the `fine` one's.
    fn coarsen_sums(sums: &mut [LaneSums], runs: usize, fine: &BorderLayout, coarse: &BorderLayout) {
        for run in 0..runs {
            for (from, to) in fine.segments.iter().zip(&coarse.segments) {
                let step = from.cells / to.cells;
                let (from, cells, to) = (run * fine.borders + from.first, to.cells, run * coarse.borders + to.first);
                (0..cells + 1).for_each(|border| sums[to + border] = sums[from + step * border]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::array::from_fn;

    use super::*;

    #[test]
    fn a_pool_that_is_only_given_histograms_stays_small() {
        let mut pool = HistogramPool::default();
        (0..1000).for_each(|_| pool.keep(vec![LaneSums::default(); 1000]));
        let bytes: usize = pool.0.iter().map(|sums| size_of_val(&sums[..])).sum();
        assert!((1..=MAX_POOLED_BYTES).contains(&bytes));
    }

    #[test]
    fn both_implementations_write_the_prefix_sums_of_each_lane() {
        let own =
            |cell: usize, lane: usize, sum: usize| (100 * cell + 10 * lane + sum) as i32 - 150;
        type Accumulate = fn(&mut [GroupCell], [&mut [LaneSums]; 4]);
        let implementations: [Accumulate; 2] = [accumulate::<false>, |cells, out| {
            accumulate_with::<false>(cells, out, transpose_portable)
        }];
        for accumulate in implementations {
            let lanes =
                |cell| -> [[i32; 4]; LANES] { from_fn(|lane| from_fn(|sum| own(cell, lane, sum))) };
            let mut cells: [GroupCell; 3] = from_fn(|cell| bytemuck::cast(lanes(cell)));
            let mut borders = [[LaneSums([7; LANES]); 4]; 4];
            accumulate(&mut cells, borders.each_mut().map(|own| &mut own[..]));
            let expected =
                |sum, end| from_fn(|lane| (0..end).map(|cell| own(cell, lane, sum)).sum::<i32>());
            assert_eq!(
                borders.map(|own| own.map(|lanes| lanes.0)),
                from_fn(|sum| from_fn(|end| expected(sum, end)))
            );
            assert!(bytemuck::cast_slice::<_, i32>(&cells).iter().all(|&sum| sum == 0));
        }
    }
}
