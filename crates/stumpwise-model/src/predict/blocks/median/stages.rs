//! Finds the medians after every round, from the last round back to the first.
//!
//! Each row's trees are sorted by rank and linked in a list. Taking a tree out of that list takes
//! constant time, and moves the median by a place or so. Adding one would take a search.

use std::hint::select_unpredictable;

use super::RankedMedians;
use crate::vectorized;

/// The rows that are sorted together, and whose steps then overlap.
pub const ROWS: usize = 16;

/// For each row, a ring of its trees by rank. One more entry closes the ring.
#[derive(Default)]
pub struct SortedLists {
    network: Vec<[u32; 2]>,
    sorted: Vec<Ranks>,
    entries: Vec<[Entry; ROWS]>,
    /// The trees' weights, and 0 for the closing entry.
    weights: Vec<i64>,
}

#[repr(align(64))]
struct Ranks([i32; ROWS]);

#[derive(Clone, Copy, Default)]
struct Entry {
    previous: u32,
    next: u32,
    rank: u32,
}

impl SortedLists {
    /// Gives `visit` each round, from the last, and the ranks of the medians after it.
    pub fn for_each_round(
        &mut self,
        ranked: &RankedMedians,
        reached: &[[i32; ROWS]],
        mut visit: impl FnMut(usize, &[u32; ROWS]),
    ) {
        self.link(ranked, reached);
        let (entries, weights) = (&mut self.entries[..], &self.weights[..]);
        // Each row's median, and the weight of the trees before that in its list.
        let mut medians = entries[reached.len()].map(|closing| closing.next as usize);
        let (mut below, mut ranks) = ([0; ROWS], [0; ROWS]);
        for (round, &half) in ranked.halves.iter().enumerate().rev() {
            for row in 0..ROWS {
                let (mut median, mut below_median) = (medians[row], below[row]);
                loop {
                    let Entry { previous, next, .. } = entries[median][row];
                    let through_median = below_median + weights[median];
                    let (is_high, is_low) = (below_median >= half, through_median < half);
                    let before_previous = below_median - weights[previous as usize];
                    median = select_unpredictable(is_high, previous as usize, median);
                    median = select_unpredictable(is_low, next as usize, median);
                    below_median = select_unpredictable(is_high, before_previous, below_median);
                    below_median = select_unpredictable(is_low, through_median, below_median);
                    if ((half - 1 - below_median) as u64) < weights[median] as u64 {
                        break;
                    }
                }
                ranks[row] = entries[median][row].rank;
                let Entry { previous, next, rank } = entries[round][row];
                entries[previous as usize][row].next = next;
                entries[next as usize][row].previous = previous;
                below[row] =
                    below_median - select_unpredictable(rank < ranks[row], weights[round], 0);
                medians[row] = select_unpredictable(median == round, next as usize, median);
            }
            visit(round, &ranks);
        }
    }

    fn link(&mut self, ranked: &RankedMedians, reached: &[[i32; ROWS]]) {
        let closing = reached.len();
        if self.weights.is_empty() {
            self.network = sorting_network(closing);
            self.weights = [&ranked.weights[..], &[0]].concat();
            self.entries = vec![[Entry::default(); ROWS]; closing + 1];
        }
        self.sorted.clear();
        self.sorted.extend(reached.iter().copied().map(Ranks));
        sort(&self.network, &mut self.sorted);
        let (entries, mut last) = (&mut self.entries[..], [closing as u32; ROWS]);
        for Ranks(ranks) in &self.sorted {
            for (row, &rank) in ranks.iter().enumerate() {
                let tree = ranked.trees[rank as usize];
                entries[tree as usize][row] =
                    Entry { previous: last[row], next: closing as u32, rank: rank as u32 };
                entries[last[row] as usize][row].next = tree;
                last[row] = tree;
            }
        }
        (0..ROWS).for_each(|row| entries[closing][row].previous = last[row]);
    }
}

/// The pairs of places that Batcher's odd-even merge sort puts in order, one after another.
fn sorting_network(length: usize) -> Vec<[u32; 2]> {
    let mut pairs = Vec::new();
    for run in (0..length.next_power_of_two().ilog2()).map(|level| 1 << level) {
        for gap in (0..=usize::ilog2(run)).rev().map(|level| 1 << level) {
            let lows = (gap % run..length).step_by(2 * gap).flat_map(|first| first..first + gap);
            let is_in_one_merge = |low: &usize| low + gap < length && (low ^ (low + gap)) < 2 * run;
            pairs.extend(lows.filter(is_in_one_merge).map(|low| [low as u32, (low + gap) as u32]));
        }
    }
    pairs
}

vectorized! {
    fn sort(network: &[[u32; 2]], ranks: &mut [Ranks]) {
        for &[low, high] in network {
            let (a, b) = (ranks[low as usize].0, ranks[high as usize].0);
            ranks[low as usize].0 = std::array::from_fn(|row| a[row].min(b[row]));
            ranks[high as usize].0 = std::array::from_fn(|row| a[row].max(b[row]));
        }
    }
}
