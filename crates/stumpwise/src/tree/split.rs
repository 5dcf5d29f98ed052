//! Finds the best split of several nodes at once, a wave of probes at a time.

use super::search::{Best, Place, Search, Subject};
use crate::random::mix;
use crate::rows::{Band, Rows, Step};
use crate::{Result, Rule, Test, Threads};

/// A node's best split.
#[derive(Clone, Debug)]
pub struct Choice {
    pub test: Test,
    /// Whether no row of the node had a say in where missing values go.
    pub missing_is_open: bool,
    /// Whether rounding values to float32 would move a row of the node across the threshold.
    pub needs_f64: bool,
    /// How much lower its cost is than the whole node's.
    pub saving: f64,
    /// The left child's sums.
    pub left: Vec<u64>,
}

/// The nodes to search, and the step that gives their overviews.
pub struct Batch<'a> {
    pub subjects: &'a [Subject<'a>],
    pub sum: Step,
    pub max_features: usize,
}

/// What one band of features has to offer a node.
type Offer = Option<(Best, bool)>;

/// The best split of each node among `max_features` drawn features. As in scikit-learn, more
/// are drawn for a node that those cannot split.
pub fn choose(rows: &mut dyn Rows, batch: &Batch, threads: Threads) -> Result<Vec<Option<Choice>>> {
    let subjects = batch.subjects;
    let features = subjects.first().map_or(0, |subject| subject.grid.features.len());
    let bands = if rows.bands().len() > 1 {
        rows.bands()
    } else {
        vec![Band { features: 0..features, rows }]
    };
    let inner_threads = if bands.len() > 1 { Threads::ONE } else { threads };
    let mut bands: Vec<_> = bands.into_iter().map(|band| (band, Vec::new())).collect();
    let mut choices = vec![None; subjects.len()];
    let mut drawn = batch.max_features;
    loop {
        let open: Vec<usize> = (0..subjects.len()).filter(|&at| choices[at].is_none()).collect();
        let offers = threads.map(&mut bands, |(band, overviews)| {
            if overviews.is_empty() {
                *overviews = band.rows.execute(&batch.sum)?.sums;
            }
            let cases: Vec<_> =
                open.iter().map(|&at| (&subjects[at], &overviews[at][..])).collect();
            let offers = search_band(band, &cases, drawn, inner_threads);
            if drawn == features {
                overviews.clear();
            }
            offers
        });
        let mut offers = offers
            .into_iter()
            .map(|offers| offers.map(Vec::into_iter))
            .collect::<Result<Vec<_>>>()?;
        for &at in &open {
            let best = cheapest(offers.iter_mut().map(|offers| offers.next().flatten()));
            choices[at] =
                best.map(|(best, has_missing)| Choice::new(best, has_missing, &subjects[at]));
        }
        if drawn == features || choices.iter().all(Option::is_some) {
            return Ok(choices);
        }
        drawn = features.min(2 * drawn);
    }
}

/// The first of the cheapest offers, which come in the order of their features.
fn cheapest(offers: impl Iterator<Item = Offer>) -> Offer {
    offers.flatten().reduce(|best, next| if next.0.cost < best.0.cost { next } else { best })
}

/// Searches nodes, each with its overview, among those of `drawn` features that lie in a band.
fn search_band(
    band: &mut Band,
    cases: &[(&Subject, &[u64])],
    drawn: usize,
    threads: Threads,
) -> Result<Vec<Offer>> {
    let (own, first) = (band.features.clone(), band.features.start);
    let sharing = threads.for_work(2 * cases.iter().map(|case| case.1.len()).sum::<usize>());
    // A few wide nodes are shared out by feature.
    let parts = sharing.count().min(own.len().div_ceil(4)).div_ceil(cases.len().max(1)).max(1);
    let tasks = cases.iter().flat_map(|case| (0..parts).map(move |part| (case, part)));
    let mut searches = sharing.map(tasks, |(&(subject, overview), part)| {
        let border = |part: usize| first + own.len() * part / parts;
        let (share, features) = (border(part)..border(part + 1), subject.grid.features.len());
        let last_drawn =
            if drawn < features { last_drawn(subject.key, features, drawn) } else { u64::MAX };
        Search::new(subject, (overview, first), share, |feature| {
            last_drawn == u64::MAX || mix(subject.key, feature as u64) <= last_drawn
        })
    });
    while next_wave(band.rows, &mut searches, threads)? {}
    let mut found = searches.into_iter().map(Search::finish);
    Ok(cases.iter().map(|_| cheapest(found.by_ref().take(parts))).collect())
}

/// Looks into the live cells of all searches, and says whether there were any.
fn next_wave(rows: &mut dyn Rows, searches: &mut [Search], threads: Threads) -> Result<bool> {
    let asking = searches.iter_mut().map(|search| (search.inquiry(), search));
    let (inquiries, searches): (Vec<_>, Vec<_>) =
        asking.filter(|(inquiry, _)| !inquiry.probes.is_empty()).unzip();
    if inquiries.is_empty() {
        return Ok(false);
    }
    let reply = rows.execute(&Step::Inspect(inquiries))?;
    let listed: usize = reply.entries.iter().flatten().map(|entries| entries.values.len()).sum();
    let work = 20 * listed + 2 * reply.sums.iter().map(Vec::len).sum::<usize>();
    let answers = searches.into_iter().zip(reply.sums).zip(reply.entries);
    threads
        .for_work(work)
        .map(answers, |((search, mut cells), entries)| search.absorb(&mut cells, &entries));
    Ok(true)
}

/// The features are drawn in the order of their random bits. These are the bits of the last.
fn last_drawn(key: u64, features: usize, count: usize) -> u64 {
    let mut bits: Vec<_> = (0..features as u64).map(|feature| mix(key, feature)).collect();
    *bits.select_nth_unstable(count - 1).1
}

impl Choice {
    fn new(best: Best, has_missing: bool, node: &Subject) -> Self {
        let (rule, needs_f64) = match best.place {
            Place::Set(codes) => {
                (Rule::OneOf(codes.iter().map(|&code| code as u32 - 1).collect()), false)
            }
            Place::After { next: None, .. } => (Rule::AtMost(f64::INFINITY), false),
            Place::After { value, next: Some(next) } => {
                // Neighbouring floats and infinities have no number halfway between them.
                let halfway = value / 2.0 + next / 2.0;
                let threshold = if value <= halfway && halfway < next { halfway } else { value };
                let survives =
                    f64::from(value as f32) <= threshold && threshold < f64::from(next as f32);
                (Rule::AtMost(threshold + 0.0), !survives)
            }
        };
        Self {
            missing_is_open: !has_missing && matches!(rule, Rule::AtMost(_)),
            test: Test { feature: best.feature, left: rule, missing_left: best.missing_left },
            needs_f64,
            saving: (node.judge.scorer.uncut - best.cost).max(0.0) * node.weight,
            left: best.left,
        }
    }
}
