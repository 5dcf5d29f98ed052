//! Finds the best split of several nodes at once, a wave of probes at a time.

use super::search::{Best, Place, Search, Subject};
use crate::random::mix;
use crate::rows::{Inquiry, Rows, Step};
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

/// A node to search, with its overview and the key of its draw of features.
pub struct Case<'a> {
    pub subject: Subject<'a>,
    pub overview: Vec<u64>,
    pub key: u64,
}

/// The best split of each node among `max_features` drawn features. As in scikit-learn, more
/// are drawn for a node that those cannot split.
pub fn choose(
    rows: &mut dyn Rows,
    cases: &[Case],
    max_features: usize,
    threads: Threads,
) -> Result<Vec<Option<Choice>>> {
    let features = cases.first().map_or(0, |case| case.subject.grid.features.len());
    let mut choices = vec![None; cases.len()];
    let mut drawn = max_features;
    loop {
        let open: Vec<usize> = (0..cases.len()).filter(|&at| choices[at].is_none()).collect();
        let work: usize = open.iter().map(|&at| 2 * cases[at].overview.len()).sum::<usize>()
            * drawn
            / features.max(1);
        let threads_here = threads.for_work(work / 2);
        // A few wide nodes are shared out by feature.
        let parts = threads_here.count().div_ceil(open.len().max(1));
        let tasks = open.iter().flat_map(|&at| (0..parts).map(move |part| (&cases[at], part)));
        let mut searches = threads_here.map(tasks, |(case, part)| {
            let share = drawn * part / parts..drawn * (part + 1) / parts;
            if drawn == features {
                return Search::new(&case.subject, &case.overview, share);
            }
            Search::new(
                &case.subject,
                &case.overview,
                draw_features(case.key, features, drawn)[share].iter().copied(),
            )
        });
        let nodes: Vec<_> = open
            .iter()
            .flat_map(|&at| std::iter::repeat_n(cases[at].subject.histogram.node, parts))
            .collect();
        while next_wave(rows, &mut searches, (&nodes, parts), threads)? {}
        let mut found = searches.into_iter().map(Search::finish);
        for &at in &open {
            let best = found
                .by_ref()
                .take(parts)
                .flatten()
                .reduce(|best, next| if next.0.cost < best.0.cost { next } else { best });
            choices[at] = best.map(|(best, has_missing)| {
                Choice::new(best, has_missing, cases[at].subject.judge.scorer.uncut)
            });
        }
        if drawn == features || choices.iter().all(Option::is_some) {
            return Ok(choices);
        }
        drawn = features.min(2 * drawn);
    }
}

/// Looks into the live cells of all searches, and says whether there were any.
fn next_wave(
    rows: &mut dyn Rows,
    searches: &mut [Search],
    (nodes, parts): (&[u32], usize),
    threads: Threads,
) -> Result<bool> {
    for of_one_node in searches.chunks_mut(parts) {
        let lowest = of_one_node
            .iter()
            .map(|search| search.limit)
            .fold((f64::INFINITY, u32::MAX), |a, b| if b < a { b } else { a });
        of_one_node.iter_mut().for_each(|search| search.limit = lowest);
    }
    let asking = searches
        .iter_mut()
        .zip(nodes)
        .map(|(search, &node)| (Inquiry { node, probes: search.probes() }, search));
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

/// The first `count` features of the order that the key gives them, ascending.
fn draw_features(key: u64, features: usize, count: usize) -> Vec<usize> {
    let mut order: Vec<_> =
        (0..features).map(|feature| (mix(key, feature as u64), feature)).collect();
    order.select_nth_unstable(count - 1);
    let mut drawn: Vec<usize> = order[..count].iter().map(|&(_, feature)| feature).collect();
    drawn.sort_unstable();
    drawn
}

impl Choice {
    fn new(best: Best, has_missing: bool, uncut: f64) -> Self {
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
            saving: (uncut - best.cost).max(0.0),
            left: best.left,
        }
    }
}
