//! Answers probes: from a node's histogram where it is fine enough, and otherwise from its rows.

use std::ops::Range;

use super::batch::Batch;
use super::row_set::{RowSet, extend_where, has_bit, set_bit};
use super::shard::{Source, State};
use crate::rows::{Entries, Inquiry, NodeId, Probe, Reply, cell_of};

/// Space that is kept from step to step. Vectors that grow anew each time end up in another
/// thread's arena of the allocator, and wait for its lock.
#[derive(Default)]
pub struct Scratch {
    pub batch: Batch,
    listed: Batch,
    values: Vec<f64>,
    found: Vec<u32>,
    ends: Vec<usize>,
    /// The node's rows and their codes in one feature, if reading those is the cheaper way.
    rows: Vec<u32>,
    codes: Vec<u16>,
    /// A bit for each row of a node that is a list, once it is needed. Otherwise all are clear.
    members: Vec<u64>,
    has_members: bool,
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
        let width = self.channels.width();
        let histogram = &self.nodes[inquiry.node as usize].histogram;
        let mut sums = vec![0; width * inquiry.probes.iter().map(Probe::cells).sum::<usize>()];
        let (mut ends, mut rest) = (Vec::with_capacity(inquiry.probes.len()), &mut sums[..]);
        scratch.listed.clear();
        scratch.values.clear();
        scratch.rows.clear();
        for probes in inquiry.probes.chunk_by(|a, b| a.feature == b.feature) {
            let feature = probes[0].feature as usize;
            let slab = source.binned.slab_of[feature] as usize - source.first_slab;
            scratch.codes.clear();
            for probe in probes.iter().filter(|probe| probe.shift.is_some()) {
                let cells;
                (cells, rest) = rest.split_at_mut(probe.cells() * width);
                if !histogram[slab].answer(source.frame(slab, self.channels), probe, cells) {
                    self.sum_rows(source, inquiry.node, (probe, probes.len()), cells, scratch);
                }
            }
            // All of a feature's lists are read at once, so that their cache misses overlap.
            scratch.found.clear();
            for probe in probes.iter().filter(|probe| probe.shift.is_none()) {
                self.find(source, inquiry.node, probe, probes.len(), scratch);
                ends.push(scratch.values.len() + scratch.found.len());
            }
            source.read_values(feature, &scratch.found, &mut scratch.values);
            self.gather(&scratch.found, &mut scratch.listed);
        }
        if let (true, RowSet::List(members)) =
            (std::mem::take(&mut scratch.has_members), &self.nodes[inquiry.node as usize].rows)
        {
            members.iter().for_each(|&row| scratch.members[row as usize / 64] = 0);
        }
        let Scratch { listed, values, .. } = scratch;
        (
            sums,
            Entries {
                ends,
                values: values.clone(),
                groups: listed.groups.clone(),
                amounts: listed.amounts.clone(),
            },
        )
    }

    fn sum_rows(
        &self,
        source: Source,
        node: NodeId,
        (probe, siblings): (&Probe, usize),
        cells: &mut [u64],
        scratch: &mut Scratch,
    ) {
        let (feature, width) = (probe.feature as usize, self.channels.width());
        let shift = probe.shift.unwrap_or(0);
        let first_cell = cell_of(probe.first, shift);
        if let Some((codes, stride)) = source
            .binned
            .dense_codes(feature)
            .filter(|_| self.reads_codes(source, node, probe, siblings))
        {
            scratch.found.clear();
            scratch.batch.reset(1);
            self.find(source, node, probe, siblings, scratch);
            self.gather(&scratch.found, &mut scratch.batch);
            for (at, &row) in scratch.batch.rows.iter().enumerate() {
                let cell = cell_of(codes[row as usize * stride], shift) - first_cell;
                scratch.batch.add_to(at, self.channels, &mut cells[cell * width..][..width]);
            }
            return;
        }
        scratch.found.clear();
        scratch.ends.clear();
        for cell in first_cell..first_cell + probe.cells() {
            let first = (cell << shift).saturating_sub((1 << shift) - 1).max(probe.first.into());
            let last = (cell << shift).min(probe.last.into());
            for rows in source.indexed(feature, first..last + 1) {
                self.keep_members(node, rows, scratch);
            }
            scratch.ends.push(scratch.found.len());
        }
        scratch.batch.reset(1);
        self.gather(&scratch.found, &mut scratch.batch);
        let mut start = 0;
        for (&end, cell) in scratch.ends.iter().zip(cells.chunks_exact_mut(width)) {
            scratch.batch.add_run_to(std::mem::replace(&mut start, end)..end, self.channels, cell);
        }
    }

    /// Whether to go through the node's rows, as opposed to all rows that have the probe's codes.
    fn reads_codes(&self, source: Source, node: NodeId, probe: &Probe, siblings: usize) -> bool {
        let indexed =
            source.indexed(probe.feature as usize, probe.first.into()..usize::from(probe.last) + 1);
        indexed.iter().map(|rows| rows.len()).sum::<usize>() * siblings
            > self.nodes[node as usize].rows.len() * (2 + siblings / 4)
    }

    /// Appends to `scratch.found` the node's drawn rows that have the probe's codes.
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
            let indexed = source.indexed(feature, probe.first.into()..usize::from(probe.last) + 1);
            return indexed.into_iter().for_each(|rows| self.keep_members(node, rows, scratch));
        };
        if scratch.rows.is_empty() {
            self.nodes[node as usize]
                .rows
                .for_each_run(|rows| self.keep_drawn(rows, &mut scratch.rows));
        }
        if scratch.codes.is_empty() {
            scratch.codes.extend(scratch.rows.iter().map(|&row| codes[row as usize * stride]));
        }
        rows_with_codes(
            &scratch.rows,
            &scratch.codes,
            probe,
            source.grid.features[feature].implicit,
            &mut scratch.found,
        );
    }

    /// Appends to `scratch.found` those of the rows that are in the node and are drawn.
    #[inline]
    fn keep_members(&self, node: NodeId, rows: &[u32], scratch: &mut Scratch) {
        let words = match &self.nodes[node as usize].rows {
            _ if rows.is_empty() => return,
            all if all.len() == self.groups.len() => {
                return self.keep_drawn(rows, &mut scratch.found);
            }
            RowSet::Bits { words, .. } => words,
            RowSet::List(members) => {
                if !std::mem::replace(&mut scratch.has_members, true) {
                    scratch.members.resize(self.groups.len().div_ceil(64), 0);
                    members.iter().for_each(|&row| set_bit(&mut scratch.members, row));
                }
                &scratch.members
            }
        };
        extend_where(&mut scratch.found, rows, |_, row| {
            has_bit(words, row) & (self.times.get(row as usize) != Some(&0))
        });
    }
}

impl<'s> Source<'s> {
    /// The rows that have these codes, without those of the implicit one.
    #[inline]
    fn indexed(&self, feature: usize, codes: Range<usize>) -> [&'s [u32]; 2] {
        match self.grid.features[feature]
            .implicit
            .map(usize::from)
            .filter(|code| codes.contains(code))
        {
            Some(code) => [codes.start..code, code + 1..codes.end]
                .map(|codes| self.binned.rows(feature, codes)),
            None => [self.binned.rows(feature, codes), &[]],
        }
    }
}

vectorized! {
    fn rows_with_codes(rows: &[u32], codes: &[u16], probe: &Probe, implicit: Option<u16>, found: &mut Vec<u32>) {
        let (first, spread, implicit) = (probe.first, probe.last - probe.first, implicit.unwrap_or(u16::MAX));
        for (rows, codes) in rows.chunks(64).zip(codes.chunks(64)) {
            let inside = |(at, code): (usize, &u16)| u64::from((code.wrapping_sub(first) <= spread) & (*code != implicit)) << at;
            let mut hits = codes.iter().enumerate().map(inside).fold(0, |all, bit| all | bit);
            while hits != 0 {
                found.push(rows[hits.trailing_zeros() as usize]);
                hits &= hits - 1;
            }
        }
    }
}
