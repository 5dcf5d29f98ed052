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

mod gather;
mod prune;

use std::cell::RefCell;
use std::ops::Range;
use std::sync::atomic::AtomicU64;

use super::Plan;
use super::cuts::{Cuts, Judge};
use crate::rows::{Entries, Grid, Inquiry, Probe, Wanted, cell_of};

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
    /// The lowest limit of any of its searches, in the order of [`ordered`](crate::math::ordered).
    pub lowest_cost: SharedCost,
}

/// On a cache line of its own, since several threads write it.
#[repr(align(128))]
pub struct SharedCost(AtomicU64);

impl Default for SharedCost {
    fn default() -> Self {
        Self(u64::MAX.into())
    }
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
        let mut search = Self {
            node,
            limit,
            best: None,
            waiting: Vec::with_capacity(16),
            asked: Vec::new(),
            kept_sums: Vec::with_capacity(64),
            firsts: Vec::with_capacity(16),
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
}

/// Whether a cell with this bound could beat the limit, or tie with it and win the tie.
fn is_live(bound: f64, feature: u32, limit: (f64, u32)) -> bool {
    (bound, feature) <= limit
}
