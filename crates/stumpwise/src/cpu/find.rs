//! Finds a node's drawn rows that have certain codes: in the index of all rows, or else by
//! reading the codes of the node's own.

use std::ops::Range;

use super::binned::read_codes;
use super::buffer::prefetch;
use super::row_set::{RowSet, extend_where, has_bit, set_bit};
use super::shard::Source;
use crate::marks::{Among, append_marked, mark_where};
use crate::rows::Probe;

/// Reading this many codes is quicker than finding out whether the index would be.
const FEW_ROWS: usize = 256;

/// Space that is kept from node to node.
#[derive(Default)]
pub struct Space {
    /// The node's rows, if they are bits and had to be listed.
    rows: Vec<u32>,
    codes: Vec<u16>,
    marks: Vec<u64>,
    /// A bit for each row of a node that is a list, once it is needed. Otherwise all are clear.
    members: Vec<u64>,
}

pub struct Finder<'a> {
    source: Source<'a>,
    node: &'a RowSet,
    space: &'a mut Space,
    /// The feature whose codes were read last.
    read: Option<u32>,
    has_members: bool,
}

impl<'a> Finder<'a> {
    pub fn new(source: Source<'a>, node: &'a RowSet, space: &'a mut Space) -> Self {
        Self { source, node, space, read: None, has_members: false }
    }

    /// Whether the index is the quicker way for some probes of one feature. If so, their first
    /// rows start to load, since each would otherwise be waited for alone.
    pub fn prefers_index<'p>(
        &self,
        feature: usize,
        probes: impl Iterator<Item = &'p Probe>,
    ) -> bool {
        let (source, own) = (self.source, self.node.len());
        if source.binned.dense_codes(feature).is_none() {
            return true;
        } else if own <= FEW_ROWS && 4 * own < source.rows {
            return false;
        }
        let (mut indexed, mut count) = (0, 0);
        for rows in
            probes.inspect(|_| count += 1).flat_map(|probe| source.indexed(feature, probe.codes()))
        {
            rows.chunks(16).take(4).for_each(|line| prefetch(line.as_ptr()));
            indexed += rows.len();
        }
        // In tenths of the time that a row of the index takes. Bits have to be listed first.
        let reading = if matches!(self.node, RowSet::List(_)) { 7 } else { 20 };
        10 * indexed <= own * (reading + count)
    }

    /// Appends the rows that have these codes, by ascending code.
    #[inline]
    pub fn by_index(&mut self, feature: usize, codes: Range<usize>, found: &mut Vec<u32>) {
        for rows in self.source.indexed(feature, codes).into_iter().filter(|rows| !rows.is_empty())
        {
            let words = match self.node {
                all if all.len() == self.source.rows => {
                    found.extend_from_slice(rows);
                    continue;
                }
                RowSet::Bits { words, .. } => words,
                RowSet::List(members) => {
                    if !std::mem::replace(&mut self.has_members, true) {
                        self.space.members.resize(self.source.rows.div_ceil(64), 0);
                        members.iter().for_each(|&row| set_bit(&mut self.space.members, row));
                    }
                    &self.space.members
                }
            };
            extend_where(found, rows, |row| has_bit(words, row));
        }
    }

    /// Appends the rows that have the probe's codes, of a dense feature.
    pub fn by_reading(&mut self, probe: &Probe, found: &mut Vec<u32>) {
        let (feature, Space { rows, codes, marks, .. }) =
            (probe.feature as usize, &mut *self.space);
        let rows = match self.node {
            RowSet::List(rows) => rows,
            RowSet::Bits { words, .. } => {
                if self.read.is_none() {
                    rows.clear();
                    append_marked(rows, Among::From(0), words);
                }
                rows
            }
        };
        if self.read.replace(probe.feature) != Some(probe.feature) {
            read_codes(self.source.binned.dense_codes(feature).unwrap_or_default(), rows, codes);
            marks.resize(rows.len().div_ceil(64), 0);
        }
        mark_codes(codes, probe, self.source.grid.features[feature].implicit, marks);
        append_marked(found, Among::List(rows), marks);
    }
}

impl Drop for Finder<'_> {
    fn drop(&mut self) {
        if let (true, RowSet::List(members)) = (self.has_members, self.node) {
            members.iter().for_each(|&row| self.space.members[row as usize / 64] = 0);
        }
    }
}

impl<'s> Source<'s> {
    /// The rows that have these codes, without those of the implicit one.
    #[inline(always)]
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
    fn mark_codes(codes: &[u16], probe: &Probe, implicit: Option<u16>, marks: &mut [u64]) {
        let (first, spread, implicit) = (probe.first, probe.last - probe.first, implicit.unwrap_or(u16::MAX));
        mark_where(codes, marks, |code| (code.wrapping_sub(first) <= spread) & (code != implicit));
    }
}
