//! Answers probes: from a node's histogram where it is fine enough, and otherwise from its rows.
//!
//! The rows of many probes are found first and fetched together, so that cache misses overlap.

use super::batch::{Batch, sum_runs};
use super::find::{Finder, Space};
use super::shard::{Source, State};
use crate::rows::{Channels, Entries, Inquiry, Probe, Reply, cell_of};

/// Found rows are summed once they are this many.
const FOUND: usize = 1 << 10;

/// Space that is kept from step to step. Vectors that grow anew each time end up in another
/// thread's arena of the allocator, and wait for its lock.
#[derive(Default)]
pub struct Scratch {
    pub batch: Batch,
    space: Space,
    /// The probes that need rows, each with its first cell and whether it goes by the index.
    pending: Vec<(Probe, usize, bool)>,
    listed: Vec<u32>,
    found: Found,
}

/// Rows that wait to be added to cells.
#[derive(Default)]
struct Found {
    rows: Vec<u32>,
    /// Where each run of them ends, and its cell.
    runs: Vec<(usize, usize)>,
}

impl Found {
    fn end_run(&mut self, cell: usize) {
        if self.runs.last().map_or(0, |run| run.0) < self.rows.len() {
            self.runs.push((self.rows.len(), cell));
        }
    }

    fn add_to(&mut self, state: &State, batch: &mut Batch, sums: &mut [u64]) {
        batch.reset(1);
        state.gather(&self.rows, batch);
        sum_runs(batch, &self.runs, state.channels, sums);
        self.rows.clear();
        self.runs.clear();
    }
}

impl State {
    pub fn inspect(&self, source: Source, inquiries: &[Inquiry], scratch: &mut Scratch) -> Reply {
        let answers = inquiries.iter().map(|inquiry| self.answer(source, inquiry, scratch));
        let (sums, entries) = answers.map(|(sums, entries)| (sums, vec![entries])).unzip();
        Reply { sums, entries, ..Reply::default() }
    }

    fn answer(
        &self,
        source: Source,
        inquiry: &Inquiry,
        scratch: &mut Scratch,
    ) -> (Vec<u64>, Entries) {
        let Scratch { batch, space, pending, listed, found } = scratch;
        let mut finder = Finder::new(source, self.drawn_rows(inquiry.node), space);
        let mut sums = self.answer_from_histogram(source, inquiry, &finder, pending);
        let mut ends = Vec::with_capacity(pending.len());
        listed.clear();
        for (probe, first_cell, by_index) in &*pending {
            match (probe.shift, by_index) {
                (Some(_), _) => {
                    find_cells(source, &mut finder, (probe, *first_cell, *by_index), found)
                }
                (None, true) => finder.by_index(probe.feature as usize, probe.codes(), listed),
                (None, false) => finder.by_reading(probe, listed),
            }
            ends.extend(probe.shift.is_none().then_some(listed.len()));
            if found.rows.len() >= FOUND {
                found.add_to(self, batch, &mut sums);
            }
        }
        if !found.rows.is_empty() {
            found.add_to(self, batch, &mut sums);
        }
        let features = pending
            .iter()
            .filter(|pending| pending.0.shift.is_none())
            .map(|pending| pending.0.feature);
        (sums, self.entries(source, listed, features, ends, batch))
    }

    /// The cells of all probes, which are empty for those that it leaves `pending`.
    fn answer_from_histogram(
        &self,
        source: Source,
        inquiry: &Inquiry,
        finder: &Finder,
        pending: &mut Vec<(Probe, usize, bool)>,
    ) -> Vec<u64> {
        let (histogram, width) =
            (&self.nodes[inquiry.node as usize].histogram, self.channels.width());
        let mut sums = vec![0; width * inquiry.probes.iter().map(Probe::cells).sum::<usize>()];
        let mut cell = 0;
        pending.clear();
        for probes in inquiry.probes.chunk_by(|a, b| a.feature == b.feature) {
            let (feature, first) = (probes[0].feature as usize, pending.len());
            let slab = source.binned.slab_of[feature] as usize - source.first_slab;
            for probe in probes {
                let cells = &mut sums[cell * width..][..probe.cells() * width];
                if !histogram[slab].answer(source.frame(slab, self.channels), probe, cells) {
                    pending.push((*probe, cell, false));
                }
                cell += probe.cells();
            }
            let own = &mut pending[first..];
            if !own.is_empty()
                && finder.prefers_index(feature, own.iter().map(|pending| &pending.0))
            {
                own.iter_mut().for_each(|pending| pending.2 = true);
            }
        }
        sums
    }

    /// The rows of the listing probes, which are of these features and end at these places.
    fn entries(
        &self,
        source: Source,
        rows: &[u32],
        features: impl Iterator<Item = u32>,
        ends: Vec<usize>,
        batch: &mut Batch,
    ) -> Entries {
        let mut values = Vec::with_capacity(rows.len());
        for (feature, &end) in features.zip(&ends) {
            source.read_values(feature as usize, &rows[values.len()..end], &mut values);
        }
        batch.reset(1);
        self.gather(rows, batch);
        if !matches!(self.channels, Channels::Groups { .. }) {
            self.append_groups(rows, &mut batch.groups);
        }
        Entries { ends, values, groups: batch.groups.clone(), amounts: batch.amounts.clone() }
    }
}

/// Finds the rows of each of a probe's cells, of which the first is `first_cell` of the reply.
fn find_cells(
    source: Source,
    finder: &mut Finder,
    (probe, first_cell, by_index): (&Probe, usize, bool),
    found: &mut Found,
) {
    let (feature, shift) = (probe.feature as usize, probe.shift.unwrap_or(0));
    let lowest = cell_of(probe.first, shift);
    if let Some((codes, stride)) = source.binned.dense_codes(feature).filter(|_| !by_index) {
        let first = found.rows.len();
        finder.by_reading(probe, &mut found.rows);
        let cell = |row: &u32| first_cell + cell_of(codes[*row as usize * stride], shift) - lowest;
        return found.runs.extend((first + 1..).zip(found.rows[first..].iter().map(cell)));
    }
    for cell in lowest..lowest + probe.cells() {
        let first = (cell << shift).saturating_sub((1 << shift) - 1).max(probe.first.into());
        let last = (cell << shift).min(probe.last.into());
        finder.by_index(feature, first..last + 1, &mut found.rows);
        found.end_run(first_cell + cell - lowest);
    }
}
