//! Answers probes: from a node's histogram where it is fine enough, and otherwise from its rows.

use super::histogram::Batch;
use super::row_set::{RowSet, extend_where, has_bit};
use super::shard::{Source, State};
use crate::rows::{Entries, Inquiry, NodeId, Probe, Reply, cell_of};

/// Space that one inquiry's probes share.
#[derive(Default)]
struct Scratch {
    found: Vec<u32>,
    batch: Batch,
    /// The node's rows and their codes in one feature, if reading those is the cheaper way.
    rows: Vec<u32>,
    codes: Vec<u16>,
}

impl State {
    pub fn inspect(&self, source: Source, inquiries: &[Inquiry]) -> Reply {
        let probes: usize = inquiries.iter().map(|inquiry| inquiry.probes.len()).sum();
        let answers = source
            .threads
            .for_work(300 * probes)
            .map(inquiries, |inquiry| self.answer(source, inquiry));
        let (sums, entries) =
            answers.into_iter().map(|(sums, entries)| (sums, vec![entries])).unzip();
        Reply { sums, entries, ..Reply::default() }
    }

    fn answer(&self, source: Source, inquiry: &Inquiry) -> (Vec<u64>, Entries) {
        let width = self.channels.width();
        let histogram = &self.nodes[inquiry.node as usize].histogram;
        let mut sums = vec![0; width * inquiry.probes.iter().map(Probe::cells).sum::<usize>()];
        let (mut entries, mut scratch, mut rest) =
            (Entries::default(), Scratch::default(), &mut sums[..]);
        for probes in inquiry.probes.chunk_by(|a, b| a.feature == b.feature) {
            let feature = probes[0].feature as usize;
            let slab = source.binned.slab_of[feature] as usize;
            scratch.codes.clear();
            for probe in probes {
                let cells;
                (cells, rest) = rest.split_at_mut(probe.cells() * width);
                if histogram[slab].answer(source.frame(slab, self.channels), probe, cells) {
                    continue;
                }
                match probe.shift {
                    Some(shift) => self.sum_rows(
                        source,
                        inquiry.node,
                        (probe, probes.len()),
                        shift,
                        cells,
                        &mut scratch,
                    ),
                    None => {
                        self.find(source, inquiry.node, probe, probes.len(), &mut scratch);
                        let batch = &scratch.batch;
                        entries
                            .values
                            .extend(batch.rows.iter().map(|&row| source.value(feature, row)));
                        entries.groups.extend(&batch.groups);
                        entries.amounts.extend(&batch.amounts);
                        entries.ends.push(entries.values.len());
                    }
                }
            }
        }
        (sums, entries)
    }

    fn sum_rows(
        &self,
        source: Source,
        node: NodeId,
        (probe, siblings): (&Probe, usize),
        shift: u8,
        cells: &mut [u64],
        scratch: &mut Scratch,
    ) {
        let (feature, width) = (probe.feature as usize, self.channels.width());
        let first_cell = cell_of(probe.first, shift);
        if let Some((codes, stride)) = source
            .binned
            .dense_codes(feature)
            .filter(|_| self.reads_codes(source, node, probe, siblings))
        {
            self.find(source, node, probe, siblings, scratch);
            for (at, &row) in scratch.batch.rows.iter().enumerate() {
                let cell = cell_of(codes[row as usize * stride], shift) - first_cell;
                scratch.batch.add_to(at, self.channels, &mut cells[cell * width..][..width]);
            }
            return;
        }
        for (at, cell) in (first_cell..).zip(cells.chunks_exact_mut(width)) {
            let first = (at << shift).saturating_sub((1 << shift) - 1).max(probe.first.into());
            let last = (at << shift).min(probe.last.into());
            self.find_in_index(node, source.binned.rows(feature, first..last + 1), scratch);
            scratch.batch.add_all_to(self.channels, cell);
        }
    }

    /// Whether to go through the node's rows, as opposed to all rows that have the probe's codes.
    fn reads_codes(&self, source: Source, node: NodeId, probe: &Probe, siblings: usize) -> bool {
        let indexed = source
            .binned
            .rows(probe.feature as usize, probe.first.into()..usize::from(probe.last) + 1);
        indexed.len() * siblings > self.nodes[node as usize].rows.len() * (2 + siblings / 4)
    }

    /// Fills the scratch batch with the node's rows that have the probe's codes.
    fn find(
        &self,
        source: Source,
        node: NodeId,
        probe: &Probe,
        siblings: usize,
        scratch: &mut Scratch,
    ) {
        let feature = probe.feature as usize;
        let Some((codes, stride)) = source
            .binned
            .dense_codes(feature)
            .filter(|_| self.reads_codes(source, node, probe, siblings))
        else {
            return self.find_in_index(
                node,
                source.binned.rows(feature, probe.first.into()..usize::from(probe.last) + 1),
                scratch,
            );
        };
        if scratch.rows.is_empty() {
            self.nodes[node as usize]
                .rows
                .for_each_run(|rows| scratch.rows.extend_from_slice(rows));
        }
        if scratch.codes.is_empty() {
            scratch.codes.extend(scratch.rows.iter().map(|&row| codes[row as usize * stride]));
        }
        scratch.found.clear();
        rows_with_codes(&scratch.rows, &scratch.codes, probe, &mut scratch.found);
        scratch.batch.clear();
        self.gather(&scratch.found, &mut scratch.batch);
    }

    fn find_in_index(&self, node: NodeId, indexed: &[u32], scratch: &mut Scratch) {
        scratch.found.clear();
        scratch.batch.clear();
        match &self.nodes[node as usize].rows {
            all if all.len() == self.groups.len() => {
                return self.gather(indexed, &mut scratch.batch);
            }
            RowSet::Bits { words, .. } => {
                extend_where(&mut scratch.found, indexed, |_, row| has_bit(words, row))
            }
            RowSet::List(_) => extend_where(&mut scratch.found, indexed, |_, row| {
                self.listed_in[row as usize] == node
            }),
        }
        self.gather(&scratch.found, &mut scratch.batch);
    }
}

vectorized! {
    fn rows_with_codes(rows: &[u32], codes: &[u16], probe: &Probe, found: &mut Vec<u32>) {
        let (first, spread) = (probe.first, probe.last - probe.first);
        for (rows, codes) in rows.chunks(64).zip(codes.chunks(64)) {
            let inside = |(at, code): (usize, &u16)| u64::from(code.wrapping_sub(first) <= spread) << at;
            let mut hits = codes.iter().enumerate().map(inside).fold(0, |all, bit| all | bit);
            while hits != 0 {
                found.push(rows[hits.trailing_zeros() as usize]);
                hits &= hits - 1;
            }
        }
    }
}
