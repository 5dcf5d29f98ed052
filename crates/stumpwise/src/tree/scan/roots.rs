//! Makes the lists of subtrees' roots, by picking their rows out of the table's runs.
//!
//! One pass serves all roots. It only tests each row of each run, and the few rows that pass are
//! then dealt to their roots, which keeps their order.

use stumpwise_model::vectorized;

use super::lists::{ListPool, NodeLists, ROW_MASK};
use crate::backend::NodeRows;
use crate::bitmask::{MaskedRows, append_selected};
use crate::plan::ROW_BITS;
use crate::prepare::presort::PresortedTable;

/// The table's entries are tested this many at a time, so that those that pass stay in the cache.
const TESTED_TOGETHER: usize = 4096;

/// The lists of the nodes that have these rows.
pub fn lists_of_roots(
    presorted: &PresortedTable,
    roots: &[NodeRows],
    pool: &mut ListPool,
) -> Vec<NodeLists> {
    let table_rows = presorted.entries_of_row.len();
    // For each row of the table: whether it is listed, and its root above its row there.
    let mut is_listed = vec![0u8; table_rows.next_power_of_two()];
    let mut places = vec![0u32; table_rows];
    let mut all = Vec::with_capacity(roots.len());
    for (rows, root) in roots.iter().zip(0..) {
        let (mut sampled, mut entries) = (0, 0);
        for (row, &number) in rows.numbers.iter().enumerate() {
            let (number, is_sampled) = (number as usize, rows.is_sampled.get(row) != Some(&false));
            (is_listed[number], places[number]) =
                (is_sampled.into(), root << ROW_BITS | row as u32);
            entries += presorted.entries_of_row[number] * u32::from(is_sampled);
            sampled += usize::from(is_sampled);
        }
        let mut lists = NodeLists { sampled, ..pool.take(entries as usize) };
        lists.rows.clear();
        lists.rows.extend(0..rows.numbers.len() as u32);
        all.push(lists);
    }

    let mut dealer = Dealer { presorted, places, ends: vec![0; all.len()], all, run: 0, dealt: 0 };
    let (mut mask, mut positions) = ([0; TESTED_TOGETHER / 64], Vec::new());
    for (rows, first) in presorted.rows.chunks(TESTED_TOGETHER).zip((0..).step_by(TESTED_TOGETHER))
    {
        let mask = &mut mask[..rows.len().div_ceil(64)];
        mask_listed(rows, &is_listed, mask);
        positions.clear();
        append_selected(&mut positions, MaskedRows::StartingAt(first), mask);
        dealer.deal(&positions);
    }
    dealer.end_run(&[]);
    dealer.all
}

/// Appends entries of the table's runs to their roots' lists.
struct Dealer<'a> {
    presorted: &'a PresortedTable,
    places: Vec<u32>,
    all: Vec<NodeLists>,
    /// Where each root's entries end.
    ends: Vec<usize>,
    /// The table's run that is being dealt, and how many of its entries have been.
    run: usize,
    dealt: usize,
}

impl Dealer<'_> {
    /// Deals the entries at these positions, which ascend from call to call.
    fn deal(&mut self, mut positions: &[u32]) {
        let PresortedTable { runs, rows, ranks, .. } = self.presorted;
        while let Some(&first) = positions.first() {
            if runs[self.run].end <= first {
                self.end_run(&[]);
                self.run += runs[self.run..].iter().take_while(|run| run.end <= first).count();
            }
            let run = runs[self.run];
            let most = positions.len().min((run.end - first) as usize);
            let own;
            (own, positions) =
                positions.split_at(positions[..most].partition_point(|&at| at < run.end));
            let place_of = |at: u32| self.places[rows[at as usize] as usize];
            let entry = |at: u32, place: u32| ranks[at as usize] << ROW_BITS | place & ROW_MASK;
            if let ([lists], [end]) = (&mut self.all[..], &mut self.ends[..]) {
                // The end then stays in a register.
                let entries = lists.entries[*end..].iter_mut().zip(own);
                entries.for_each(|(own, &at)| *own = entry(at, place_of(at)));
                *end += own.len();
            } else {
                for &at in own {
                    let place = place_of(at);
                    let root = (place >> ROW_BITS) as usize;
                    self.all[root].entries[self.ends[root]] = entry(at, place);
                    self.ends[root] += 1;
                }
            }
            self.dealt += own.len();
            if !positions.is_empty() {
                self.end_run(own);
            }
        }
    }

    /// Ends the run in every root that has entries of it. `last` are the positions dealt last.
    fn end_run(&mut self, last: &[u32]) {
        let dealt = std::mem::take(&mut self.dealt);
        if dealt == 0 {
            return;
        }
        let (run, roots) = (self.presorted.runs[self.run], self.all.len());
        let mut end_in = |root: usize| {
            let start = self.all[root].len();
            self.ends[root] = self.all[root].end_run(run, start, self.ends[root]);
        };
        // A rare feature reaches few of the roots.
        if dealt == last.len() && dealt < roots {
            let place_of = |&at: &u32| self.places[self.presorted.rows[at as usize] as usize];
            last.iter().for_each(|at| end_in((place_of(at) >> ROW_BITS) as usize));
        } else {
            (0..roots).for_each(end_in);
        }
    }
}

vectorized! {
    /// Writes the mask of the rows that are listed. Their table is padded to a power of two.
    fn mask_listed(rows: &[u32], is_listed: &[u8], mask: &mut [u64]) {
        // This changes no row, and spares a bounds check.
        let last = is_listed.len() - 1;
        let is_listed = &is_listed[..=last];
        let word_of = |rows: &[u32]| {
            rows.iter().rfold(0, |word, &row| {
                // Without this the compiler makes vectors by gathers, which are slower.
                std::hint::black_box(());
                2 * word + u64::from(is_listed[row as usize & last])
            })
        };
        let (whole, rest) = rows.as_chunks::<64>();
        for (word, rows) in mask.iter_mut().zip(whole) {
            *word = rows.as_chunks::<8>().0.iter().rfold(0, |word, eight| word << 8 | word_of(eight));
        }
        if let Some(word) = mask.get_mut(whole.len()) {
            *word = word_of(rest);
        }
    }
}
