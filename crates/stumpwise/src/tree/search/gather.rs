//! Turns cells and listed rows into strips of cuts.

use super::{Between, Scan, Scratch, Search, Span, Strip};
use crate::math::{ordered, unordered};
use crate::rows::{Channels, Entries, Probe};

/// Rare features are looked through a word of marks at a time.
const BLOCK: usize = 64;

impl Search<'_> {
    /// Adds those of the rare features, from `first` on, whose stored rows weigh enough to matter.
    pub(super) fn push_rare(
        &mut self,
        scratch: &mut Scratch,
        first: usize,
        totals: &[u64],
        is_drawn: impl Fn(usize) -> bool,
    ) {
        let node = self.node;
        let (width, is_rare) = (node.judge.objective.channels.width(), &node.grid.rare()[first..]);
        let mut harmless = scratch.cuts.harmless_sums(&node.judge, self.limit.0);
        self.begin(scratch);
        for (block, cells) in totals.chunks(BLOCK * width).enumerate() {
            let mut marks = mark_above(cells, &harmless, &is_rare[block * BLOCK..]);
            while marks != 0 {
                let at = block * BLOCK + marks.trailing_zeros() as usize;
                marks &= marks - 1;
                if is_drawn(first + at) {
                    self.push_stored(scratch, (first + at) as u32, &totals[at * width..][..width]);
                }
            }
            if scratch.cuts.len() >= 256 {
                self.flush(scratch);
                harmless = scratch.cuts.harmless_sums(&node.judge, self.limit.0);
                self.begin(scratch);
            }
        }
        self.flush(scratch);
    }

    pub(super) fn begin(&self, scratch: &mut Scratch) {
        scratch.cuts.reset(self.node.judge.scorer.channels.len());
        scratch.strips.clear();
        scratch.values.clear();
        scratch.features.clear();
    }

    /// The feature's implicit code, if the span holds it.
    pub(super) fn implicit_within(&self, span: &Span) -> Option<u16> {
        let zero = self.node.grid.features[span.scan.feature as usize].implicit;
        zero.filter(|zero| (span.probe.first..=span.probe.last).contains(zero))
    }

    /// Adds to one of a span's cells whatever they lack of the span's sums.
    pub(super) fn add_implicit(&self, span: &Span, cells: &mut [u64], at: usize) {
        let (scorer, width) = (&self.node.judge.scorer, self.node.judge.objective.channels.width());
        for (column, &channel) in scorer.channels.iter().enumerate() {
            let kept = |kept: usize| {
                self.kept_sums[kept + scorer.channels.len() + column]
                    - self.kept_sums[kept + column]
            };
            let stored: u64 = cells.iter().skip(channel).step_by(width).sum();
            cells[at * width + channel] += span.sums.map_or(scorer.totals[column], kept) - stored;
        }
    }

    #[inline]
    pub(super) fn push_stored(&self, scratch: &mut Scratch, feature: u32, cell: &[u64]) {
        if cell.iter().all(|&sum| sum == 0) {
            return;
        }
        let start = scratch.cuts.len();
        for (column, &channel) in
            scratch.cuts.columns.iter_mut().zip(&self.node.judge.scorer.channels)
        {
            column.extend([0, cell[channel]]);
        }
        match scratch.strips.last_mut() {
            Some(Strip { between: Between::Stored(_), cuts, .. }) => cuts.end += 2,
            _ => {
                let (scan, between) = (
                    Scan { feature, missing_left: false },
                    Between::Stored(scratch.features.len()),
                );
                scratch.strips.push(Strip { scan, cuts: start..start + 2, between });
            }
        }
        scratch.features.push(feature);
    }

    /// Adds all cells of a feature: twice if it has missing values, once for each side.
    pub(super) fn push_feature(&mut self, scratch: &mut Scratch, mut probe: Probe, cells: &[u64]) {
        let judge = &self.node.judge;
        let (missing, cells) =
            cells.split_at(if probe.first == 0 { judge.objective.channels.width() } else { 0 });
        probe.first = probe.first.max(1);
        let feature = probe.feature;
        self.push_cells(
            scratch,
            Scan { feature, missing_left: false },
            probe,
            std::iter::repeat(0),
            cells,
        );
        if missing.iter().any(|&sum| sum > 0) {
            let before = judge.scorer.channels.iter().map(|&channel| missing[channel]);
            self.push_cells(scratch, Scan { feature, missing_left: true }, probe, before, cells);
            self.with_missing.push(feature);
        }
    }

    pub(super) fn push_cells(
        &self,
        scratch: &mut Scratch,
        scan: Scan,
        probe: Probe,
        before: impl Iterator<Item = u64>,
        cells: &[u64],
    ) {
        let start = scratch.cuts.len();
        scratch.cuts.push_run(&self.node.judge, before, cells);
        let between = Between::Cells {
            first: probe.first,
            last: probe.last,
            shift: probe.shift.unwrap_or(0),
        };
        scratch.strips.push(Strip { scan, cuts: start..scratch.cuts.len(), between });
    }

    /// Sorts the rows that a span's probe listed, and adds them as atoms.
    pub(super) fn push_rows(
        &self,
        scratch: &mut Scratch,
        span: &Span,
        entries: &[Entries],
        list: usize,
    ) {
        let Scratch { cuts, strips, values, listed, cells, .. } = scratch;
        let channels = self.node.judge.objective.channels;
        let (width, first_value) = (channels.width(), values.len());
        const IMPLICIT: u32 = u32::MAX;
        listed.clear();
        let bins = &self.node.grid.features[span.scan.feature as usize];
        let implicit = self.implicit_within(span).and_then(|code| bins.only_value(code));
        listed.extend(implicit.map(|value| (ordered(value), IMPLICIT, 0)));
        for (part, entries) in entries.iter().enumerate() {
            let own =
                list.checked_sub(1).map_or(0, |before| entries.ends[before])..entries.ends[list];
            listed.extend(own.map(|at| (ordered(entries.values[at]), part as u32, at as u32)));
        }
        listed.sort_unstable_by_key(|entry| entry.0);
        cells.clear();
        cells.resize(listed.len() * width, 0);
        let (mut atoms, mut last_key, mut zeros) = (0, None, None);
        for &(key, part, at) in listed.iter() {
            if last_key.replace(key) != Some(key) {
                atoms += 1;
                values.push(unordered(key));
            }
            let (cell, at) = (&mut cells[(atoms - 1) * width..][..width], at as usize);
            match (entries.get(part as usize), channels) {
                (None, _) => zeros = Some(atoms - 1),
                (Some(entries), Channels::Groups { groups, counted }) => {
                    cell[usize::from(entries.groups[at])] += entries.amounts[at];
                    cell[if counted { groups } else { 0 }] += u64::from(counted);
                }
                (Some(entries), _) => cell
                    .iter_mut()
                    .zip(&entries.amounts[at * width..])
                    .for_each(|(sum, more)| *sum += more),
            }
        }
        cells.truncate(atoms * width);
        if let Some(at) = zeros {
            self.add_implicit(span, cells, at);
            if cells[at * width..][..width].iter().all(|&sum| sum == 0) {
                cells.drain(at * width..(at + 1) * width);
                values.remove(first_value + at);
            }
        }
        let start = cuts.len();
        cuts.push_run(
            &self.node.judge,
            self.kept_sums[span.sums.unwrap_or(0)..].iter().copied(),
            cells,
        );
        strips.push(Strip {
            scan: span.scan,
            cuts: start..cuts.len(),
            between: Between::Atoms(first_value),
        });
    }
}

vectorized! {
    /// A bit for each of up to [`BLOCK`] cells that counts and has a sum above its channel's in `most`.
    fn mark_above(cells: &[u64], most: &[u64], counts: &[bool]) -> u64 {
        let mut marks = 0;
        if let (&[first, second], Ok(cells), Some(counts)) = (most, <&[[u64; 2]; BLOCK]>::try_from(cells.as_chunks().0), counts.first_chunk::<BLOCK>()) {
            for at in 0..BLOCK {
                marks |= u64::from(((cells[at][0] > first) | (cells[at][1] > second)) & counts[at]) << at;
            }
            return marks;
        }
        for (at, cell) in cells.chunks_exact(most.len()).enumerate() {
            marks |= u64::from(counts[at] && cell.iter().zip(most).any(|(sum, most)| sum > most)) << at;
        }
        marks
    }
}
