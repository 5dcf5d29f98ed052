//! The search for one node's best cut among some features: branch and bound over runs of codes.
//!
//! The cuts between cells are scored. A cell whose bound reaches the lowest cost seen is *live*,
//! and is looked into: as finer cells, or as its rows in order. The search ends when every live
//! cell has been taken apart into *atoms*, which each hold a single value.
//!
//! Only a cut after an atom can be chosen, so the choice does not depend on the bins. The cells
//! on both sides of the best cut have it as a corner, so both are live, and their atoms give the
//! two values that the threshold lies between.
//!
//! Equal costs go to the lowest feature, then to missing values on the right, then to the
//! lowest threshold.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::Plan;
use super::categories::best_set;
use super::cuts::{Cuts, Judge, first_above, first_lowest};
use crate::math::{ordered, unordered};
use crate::rows::{Channels, Entries, Grid, Inquiry, Probe, Wanted, cell_of};

/// Cuts are scored once about this many sums have gathered, while those are still in the cache.
const GATHERED_SUMS: usize = 8192;

/// The most cells that one wave looks into, lowest bound first. It bounds the size of a reply.
const WAVE: usize = 1024;

/// The best cut so far.
#[derive(Clone, Debug)]
pub struct Best {
    pub cost: f64,
    pub feature: u32,
    pub missing_left: bool,
    pub place: Place,
    /// The sums on its left, in all channels.
    pub left: Vec<u64>,
}

#[derive(Clone, Debug)]
pub enum Place {
    /// After `value`, and before the node's next value if it has one.
    After { value: f64, next: Option<f64> },
    /// These codes go left.
    Set(Vec<usize>),
}

/// A feature, and where its missing values go.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
struct Scan {
    feature: u32,
    missing_left: bool,
}

/// A live cell.
#[derive(Clone, Copy, Debug)]
struct Span {
    scan: Scan,
    probe: Probe,
    bound: f64,
    /// Where the sums of the cuts before and after it are kept. `None` for a whole feature.
    sums: Option<usize>,
}

/// Neighbouring cuts in the list that belong together.
struct Strip {
    scan: Scan,
    cuts: Range<usize>,
    between: Between,
}

/// What lies between the cuts of a strip.
enum Between {
    /// The cells of this probe.
    Cells { first: u16, last: u16, shift: u8 },
    /// Atoms, whose values begin here in the list of values.
    Atoms(usize),
    /// Between every other pair, the stored rows of a sparse feature. Any cut of the feature has
    /// a side without its zeros, and costs the same mirrored. The features begin here.
    Stored(usize),
}

/// Space that a thread reuses from search to search.
#[derive(Default)]
struct Scratch {
    cuts: Cuts,
    strips: Vec<Strip>,
    values: Vec<f64>,
    features: Vec<u32>,
    listed: Vec<(u64, u32, u32)>,
    cells: Vec<u64>,
}

thread_local!(static SCRATCH: RefCell<Scratch> = RefCell::default());

/// The node that is searched.
pub struct Subject<'a> {
    pub judge: Judge<'a>,
    pub grid: &'a Grid,
    pub plan: Plan,
    pub histogram: Wanted,
    pub rows: u64,
    pub weight: f64,
    /// The key of its draw of features.
    pub key: u64,
    /// The lowest limit of any of its searches, in the order of [`ordered`].
    pub lowest_cost: AtomicU64,
}

pub struct Search<'a> {
    node: &'a Subject<'a>,
    /// The lowest cost of any legal cut seen, and the lowest feature that has it.
    limit: (f64, u32),
    best: Option<Best>,
    waiting: Vec<Span>,
    asked: Vec<Span>,
    kept_sums: Vec<u64>,
    /// The first value of each run of atoms seen.
    firsts: Vec<(u32, f64)>,
    /// The features in which the node has missing values.
    with_missing: Vec<u32>,
}

impl<'a> Search<'a> {
    /// Begins with the node's overview from feature `first` on. Only the drawn ones among
    /// `features` count.
    pub fn new(
        node: &'a Subject,
        (overview, first): (&[u64], usize),
        features: Range<usize>,
        is_drawn: impl Fn(usize) -> bool,
    ) -> Self {
        let limit = (node.judge.scorer.highest_useful_cost(), u32::MAX);
        // Small vectors that grow can end up in another thread's arena of the allocator.
        let (waiting, asked) = (Vec::with_capacity(128), Vec::new());
        let mut search = Self {
            node,
            limit,
            best: None,
            waiting,
            asked,
            kept_sums: Vec::with_capacity(512),
            firsts: Vec::with_capacity(128),
            with_missing: Vec::new(),
        };
        let (layout, width) =
            (node.grid.overview(node.histogram.overview), node.judge.objective.channels.width());
        let at = |feature: usize| (layout.starts[feature] - layout.starts[first]) * width;
        let cells = |feature: usize| &overview[at(feature)..at(feature + 1)];
        SCRATCH.with_borrow_mut(|scratch| {
            for &feature in
                node.grid.categorical(features.clone()).iter().filter(|&&feature| is_drawn(feature))
            {
                search.try_sets(feature, cells(feature), &mut scratch.cuts);
            }
            search.begin(scratch);
            for &feature in
                node.grid.ordered(features.clone()).iter().filter(|&&feature| is_drawn(feature))
            {
                let bins = &node.grid.features[feature];
                if bins.sparse {
                    search.push_stored(scratch, feature as u32, cells(feature));
                } else if let Some((first, last)) = bins.stored {
                    let probe = Probe {
                        feature: feature as u32,
                        first,
                        last,
                        shift: Some(layout.shifts[feature]),
                    };
                    search.push_feature(scratch, probe, cells(feature));
                }
                search.flush_if_full(scratch);
            }
            search.flush(scratch);
            for run in node.grid.sparse_runs(features) {
                search.push_rare(
                    scratch,
                    run.start,
                    &overview[at(run.start)..at(run.end)],
                    &is_drawn,
                );
            }
        });
        search
    }

    /// Adds those of the rare features, from `first` on, whose stored rows weigh enough to matter.
    fn push_rare(
        &mut self,
        scratch: &mut Scratch,
        first: usize,
        totals: &[u64],
        is_drawn: impl Fn(usize) -> bool,
    ) {
        let (node, mut next) = (self.node, 0);
        let width = node.judge.objective.channels.width();
        let mut harmless = scratch.cuts.harmless_sums(&node.judge, self.limit.0);
        self.begin(scratch);
        while let Some(found) = first_above(&totals[next * width..], &harmless) {
            let (at, feature) = (next + found, first + next + found);
            next = at + 1;
            if node.grid.features[feature].is_rare && is_drawn(feature) {
                self.push_stored(scratch, feature as u32, &totals[at * width..][..width]);
            }
            if scratch.cuts.len() >= 256 {
                self.flush(scratch);
                harmless = scratch.cuts.harmless_sums(&node.judge, self.limit.0);
                self.begin(scratch);
            }
        }
        self.flush(scratch);
    }

    /// What to look into next: nothing, once the search is over.
    pub fn inquiry(&mut self) -> Inquiry {
        self.share_limit();
        let limit = self.limit;
        self.waiting.retain(|span| is_live(span.bound, span.scan.feature, limit));
        if self.waiting.len() > WAVE {
            self.waiting.select_nth_unstable_by(WAVE, |a, b| a.bound.total_cmp(&b.bound));
        }
        self.asked = self.waiting.drain(..self.waiting.len().min(WAVE)).collect();
        self.asked.sort_unstable_by_key(|span| span.scan.feature);
        Inquiry {
            node: self.node.histogram.node,
            probes: self.asked.iter().map(|span| span.probe).collect(),
        }
    }

    /// Takes in the answers to the last probes.
    pub fn absorb(&mut self, mut cells: &mut [u64], entries: &[Entries]) {
        let width = self.node.judge.objective.channels.width();
        let mut lists = 0..;
        SCRATCH.with_borrow_mut(|scratch| {
            self.begin(scratch);
            for span in std::mem::take(&mut self.asked) {
                let own;
                (own, cells) = std::mem::take(&mut cells).split_at_mut(span.probe.cells() * width);
                match (span.probe.shift, span.sums) {
                    (Some(shift), kept) => {
                        if let Some(zero) = self.implicit_within(&span) {
                            let at = cell_of(zero, shift) - cell_of(span.probe.first, shift);
                            self.add_implicit(&span, own, at);
                        }
                        match kept {
                            Some(kept) => self.push_cells(
                                scratch,
                                span.scan,
                                span.probe,
                                self.kept_sums[kept..].iter().copied(),
                                own,
                            ),
                            None => self.push_feature(scratch, span.probe, own),
                        }
                    }
                    (None, _) => {
                        self.push_rows(scratch, &span, entries, lists.next().unwrap_or_default())
                    }
                }
                self.flush_if_full(scratch);
            }
            self.flush(scratch);
        });
    }

    /// The best cut, and whether the node has missing values in its feature.
    pub fn finish(self) -> Option<(Best, bool)> {
        let mut best = self.best?;
        if let Place::After { value, next: next @ None } = &mut best.place {
            let later =
                self.firsts.iter().filter(|first| first.0 == best.feature && first.1 > *value);
            *next = later.map(|first| first.1).reduce(f64::min);
        }
        let has_missing = self.with_missing.contains(&best.feature);
        Some((best, has_missing))
    }

    fn try_sets(&mut self, feature: usize, cells: &[u64], cuts: &mut Cuts) {
        let first = self.node.grid.features[feature].cells(0).start;
        if let Some(set) = best_set(&self.node.judge, first, cells, self.limit.0, cuts)
            .filter(|set| set.cost < self.limit.0)
        {
            let mut left = Vec::new();
            self.node.judge.widen(set.sums.into_iter(), &mut left);
            self.limit = (set.cost, feature as u32);
            self.best = Some(Best {
                cost: set.cost,
                feature: feature as u32,
                missing_left: false,
                place: Place::Set(set.codes),
                left,
            });
        }
    }

    fn begin(&self, scratch: &mut Scratch) {
        scratch.cuts.reset(self.node.judge.scorer.channels.len());
        scratch.strips.clear();
        scratch.values.clear();
        scratch.features.clear();
    }

    /// The feature's implicit code, if the span holds it.
    fn implicit_within(&self, span: &Span) -> Option<u16> {
        let zero = self.node.grid.features[span.scan.feature as usize].implicit;
        zero.filter(|zero| (span.probe.first..=span.probe.last).contains(zero))
    }

    /// Adds to one of a span's cells whatever they lack of the span's sums.
    fn add_implicit(&self, span: &Span, cells: &mut [u64], at: usize) {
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
    fn push_stored(&self, scratch: &mut Scratch, feature: u32, cell: &[u64]) {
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
    fn push_feature(&mut self, scratch: &mut Scratch, mut probe: Probe, cells: &[u64]) {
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

    fn push_cells(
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
    fn push_rows(&self, scratch: &mut Scratch, span: &Span, entries: &[Entries], list: usize) {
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

    #[inline]
    fn flush_if_full(&mut self, scratch: &mut Scratch) {
        if scratch.cuts.len() >= (GATHERED_SUMS / scratch.cuts.columns.len()).max(256) {
            self.flush(scratch);
        }
    }

    /// Scores the gathered cuts, lowers the limit, and keeps what is still live.
    fn flush(&mut self, scratch: &mut Scratch) {
        if scratch.strips.is_empty() {
            return;
        }
        scratch.cuts.score(&self.node.judge);
        scratch.strips.iter().for_each(|strip| self.lower_limit(scratch, strip));
        self.share_limit();
        scratch.cuts.mark_live(self.limit.0);
        for strip in &scratch.strips {
            let inner = strip.cuts.start..strip.cuts.end - 1;
            match strip.between {
                Between::Atoms(first) => self.offer_atoms(
                    &scratch.cuts,
                    strip.scan,
                    inner.start,
                    &scratch.values[first..][..inner.len()],
                ),
                Between::Cells { first, last, shift } => {
                    self.keep_cells(&scratch.cuts, inner, strip.scan, (first, last, shift))
                }
                Between::Stored(first) => {
                    let live = scratch
                        .cuts
                        .live_runs(inner.clone())
                        .flatten()
                        .map(|cut| (cut, cut - inner.start));
                    for (cut, at) in live.filter(|(_, at)| at % 2 == 0) {
                        self.keep_sparse_feature(
                            &scratch.cuts,
                            cut,
                            scratch.features[first + at / 2],
                        );
                    }
                }
            }
        }
        self.begin(scratch);
    }

    /// Trades limits with the node's other searches. When they arrive changes only the time taken.
    fn share_limit(&mut self) {
        let lowest = unordered(self.node.lowest_cost.fetch_min(ordered(self.limit.0), Relaxed));
        if lowest < self.limit.0 {
            self.limit = (lowest, u32::MAX);
        }
    }

    fn lower_limit(&mut self, scratch: &Scratch, strip: &Strip) {
        let cuts = &scratch.cuts;
        let costs = &cuts.costs[strip.cuts.clone()];
        let Some((at, lowest)) = first_lowest(costs, self.limit.0) else { return };
        // If the lowest cut is legal, as it mostly is, no other is looked at.
        for (cut, &cost) in
            [(strip.cuts.start + at, &lowest)].into_iter().chain(strip.cuts.clone().zip(costs))
        {
            if (lowest, strip.scan.feature) >= self.limit {
                return;
            } else if cost > self.limit.0 {
                continue;
            }
            let mut feature = strip.scan.feature;
            if let Between::Stored(first) = strip.between {
                feature = scratch.features[first + (cut - strip.cuts.start) / 2];
                // Zeros against the rest is a cut only if all the rest lie above them.
                let bins = &self.node.grid.features[feature as usize];
                if bins.stored.map(|stored| stored.0) < bins.implicit {
                    continue;
                }
            }
            if (cost, feature) < self.limit && cuts.sides_are_leaves(&self.node.judge, cut, cut) {
                self.limit = (cost, feature);
            }
        }
    }

    fn may_hold_best(&self, cuts: &Cuts, cut: usize, feature: u32) -> bool {
        is_live(cuts.bounds[cut], feature, self.limit)
            && cuts.has_rows_after(cut)
            && cuts.sides_are_leaves(&self.node.judge, cut + 1, cut)
    }

    fn keep_sparse_feature(&mut self, cuts: &Cuts, cut: usize, feature: u32) {
        let bins = &self.node.grid.features[feature as usize];
        if let (Some((first, last)), Some(zero), true) =
            (bins.stored, bins.implicit, self.may_hold_best(cuts, cut, feature))
        {
            let probe = Probe {
                feature,
                first: first.min(zero),
                last: last.max(zero),
                shift: Some(bins.shift(self.node.histogram.overview)),
            };
            self.waiting.push(Span {
                scan: Scan { feature, missing_left: false },
                probe,
                bound: cuts.bounds[cut],
                sums: None,
            });
        }
    }

    /// Keeps the live cells after these cuts. Neighbours that the node's histogram can take
    /// apart are asked for together.
    fn keep_cells(
        &mut self,
        cuts: &Cuts,
        after: Range<usize>,
        scan: Scan,
        (first, last, shift): (u16, u16, u8),
    ) {
        let held =
            self.node.grid.layout(self.node.histogram.resolution).shifts[scan.feature as usize];
        let first_cell = cell_of(first, shift);
        let codes = |from: usize, to: usize| {
            let [from, to] = [from, to].map(|cut| (first_cell + cut - after.start) << shift);
            ((from + 1 - (1 << shift)).max(first.into()) as u16, to.min(last.into()) as u16)
        };
        for Range { start: from, end } in cuts.live_runs(after.clone()) {
            if shift <= held {
                (from..end).for_each(|cut| self.keep_cell(cuts, cut, scan, codes(cut, cut), shift));
            } else if cuts.sides_are_leaves(&self.node.judge, end, from) {
                let ((first, last), shift) =
                    (codes(from, end - 1), Some(self.node.plan.finer(shift).max(held)));
                let bound =
                    cuts.bounds[from..end].iter().fold(f64::MAX, |a, &b| if b < a { b } else { a });
                self.keep_span(
                    cuts,
                    from..end,
                    scan,
                    Probe { feature: scan.feature, first, last, shift },
                    bound,
                );
            }
        }
    }

    fn keep_span(
        &mut self,
        cuts: &Cuts,
        between: Range<usize>,
        scan: Scan,
        probe: Probe,
        bound: f64,
    ) {
        self.waiting.push(Span { scan, probe, bound, sums: Some(self.kept_sums.len()) });
        self.kept_sums.extend(cuts.sums(between.start));
        self.kept_sums.extend(cuts.sums(between.end));
    }

    fn keep_cell(
        &mut self,
        cuts: &Cuts,
        cut: usize,
        scan: Scan,
        (first, last): (u16, u16),
        shift: u8,
    ) {
        if !self.may_hold_best(cuts, cut, scan.feature) {
            return;
        }
        let (node, feature) = (self.node, scan.feature);
        let bins = &node.grid.features[feature as usize];
        if let Some(value) = bins.only_value(first).filter(|_| first == last) {
            return self.offer_atoms(cuts, scan, cut, &[value]);
        }
        let weight = node
            .judge
            .weight(cuts.sums(cut + 1).zip(cuts.sums(cut)).map(|(after, before)| after - before));
        let share = (weight / node.weight).max(f64::from(last - first) / bins.codes() as f64);
        let shift = (first < last && node.plan.is_worth_summing(share * node.rows as f64))
            .then(|| node.plan.finer(shift));
        self.keep_span(
            cuts,
            cut..cut + 1,
            scan,
            Probe { feature, first, last, shift },
            cuts.bounds[cut],
        );
    }

    /// Considers the cut after each of these atoms, which follow the cut `before`.
    fn offer_atoms(&mut self, cuts: &Cuts, scan: Scan, before: usize, values: &[f64]) {
        self.firsts.extend(values.first().map(|&value| (scan.feature, value)));
        for (at, (&value, &cost)) in values.iter().zip(&cuts.costs[before + 1..]).enumerate() {
            let cut = before + 1 + at;
            if cost > self.limit.0 || !cuts.sides_are_leaves(&self.node.judge, cut, cut) {
                continue;
            }
            let rank = |best: &Best| {
                let value = if let Place::After { value, .. } = best.place { value } else { 0.0 };
                (best.cost, best.feature, best.missing_left, value)
            };
            if self
                .best
                .as_ref()
                .is_none_or(|best| (cost, scan.feature, scan.missing_left, value) < rank(best))
            {
                let mut left = self.best.take().map(|best| best.left).unwrap_or_default();
                self.node.judge.widen(cuts.sums(cut), &mut left);
                let place = Place::After { value, next: values.get(at + 1).copied() };
                self.best = Some(Best {
                    cost,
                    feature: scan.feature,
                    missing_left: scan.missing_left,
                    place,
                    left,
                });
            }
        }
    }
}

/// Whether a cell with this bound could beat the limit, or tie with it and win the tie.
fn is_live(bound: f64, feature: u32, limit: (f64, u32)) -> bool {
    (bound, feature) <= limit
}
