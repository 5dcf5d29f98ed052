//! The best cut of a categorical feature. Missing counts as one more category.
//!
//! With two classes or one output, the best set is a prefix of the categories in order of their
//! class share or step (Breiman and others, 1984). With more, every set is tried if there are
//! few categories, and otherwise the prefixes of one such order for each class.
//!
//! A stump is the exception if its classes outnumber a few categories. It can vote for only two
//! classes, and the set that is purest overall then boosts worse than a single category does.

use super::cuts::{Cuts, Judge};

/// Up to this many categories in a node, trying every set is cheap.
const ALL_SETS: usize = 8;

/// Up to this many categories, a stump with more classes than that takes one against the rest.
const SINGLES: usize = 5;

/// The most classes whose order is tried. The heaviest are taken.
const ORDERS: usize = 32;

/// A set of categories that goes left.
pub struct BestSet {
    pub cost: f64,
    /// Ascending codes, never 0: missing and unseen categories go right.
    pub codes: Vec<usize>,
    /// Its sums in the scorer's channels.
    pub sums: Vec<u64>,
}

/// The best legal set that costs at most `limit`, given the cells from code `first` on.
pub fn best_set(
    judge: &Judge,
    first: usize,
    cells: &[u64],
    limit: f64,
    cuts: &mut Cuts,
) -> Option<BestSet> {
    let width = judge.objective.channels.width();
    let cell = |code: usize| &cells[(code - first) * width..][..width];
    let codes = first..first + cells.len() / width;
    let present: Vec<usize> = codes.filter(|&code| cell(code).iter().any(|&sum| sum > 0)).collect();
    if present.len() < 2 {
        return None;
    }
    cuts.reset(judge.scorer.channels.len());
    // A least leaf size can rule out every prefix while another set is legal.
    let order_suffices =
        judge.scorer.parts() == 1 && judge.least.rows <= 1 && judge.least.weight <= 0.0;
    let tries_singles =
        judge.is_stump && present.len() <= SINGLES && judge.scorer.parts() > present.len();
    let tries_all =
        present.len() == 2 || (present.len() <= ALL_SETS && !order_suffices && !tries_singles);
    let orders = match (tries_all, tries_singles) {
        (true, _) => Vec::new(),
        (_, true) => present.iter().map(|&code| vec![code]).collect(),
        _ => orders(judge, &present, cell),
    };
    for (column, &channel) in cuts.columns.iter_mut().zip(&judge.scorer.channels) {
        if tries_all {
            // Bit b of a cut's position says whether it holds category b + 1.
            column.push(0);
            for &code in &present[1..] {
                (0..column.len()).for_each(|set| column.push(column[set] + cell(code)[channel]));
            }
        }
        for order in &orders {
            column.extend(
                order.iter().scan(0, |sum, &code| Some((*sum += cell(code)[channel], *sum).1)),
            );
        }
    }
    cuts.score(judge);
    let legal = (0..cuts.costs.len())
        .filter(|&cut| cuts.costs[cut] <= limit && cuts.sides_are_leaves(judge, cut, cut));
    let cut =
        legal.reduce(|best, cut| if cuts.costs[cut] < cuts.costs[best] { cut } else { best })?;
    let mut codes = match orders.first().map(Vec::len) {
        Some(len) => orders[cut / len][..=cut % len].to_vec(),
        None => {
            (1..present.len()).filter(|at| cut >> (at - 1) & 1 == 1).map(|at| present[at]).collect()
        }
    };
    codes.sort_unstable();
    let mut sums: Vec<u64> = cuts.sums(cut).collect();
    let others: Vec<u64> =
        sums.iter().zip(&judge.scorer.totals).map(|(left, total)| total - left).collect();
    // The right side takes the missing rows, or if there are none, is the heavier one.
    let is_heavier = || judge.weight(sums.iter().copied()) > judge.weight(others.iter().copied());
    if if present[0] == 0 { codes[0] == 0 } else { is_heavier() } {
        codes = present.iter().copied().filter(|code| codes.binary_search(code).is_err()).collect();
        sums = others;
    }
    Some(BestSet { cost: cuts.costs[cut], codes, sums })
}

fn orders<'a>(
    judge: &Judge,
    present: &[usize],
    cell: impl Fn(usize) -> &'a [u64],
) -> Vec<Vec<usize>> {
    let mut parts: Vec<usize> = (0..judge.scorer.parts()).collect();
    if parts.len() > ORDERS {
        let mut whole = Vec::new();
        judge.widen(judge.scorer.totals.iter().copied(), &mut whole);
        parts.sort_by(|&a, &b| {
            judge.scorer.rank(b, &whole).abs().total_cmp(&judge.scorer.rank(a, &whole).abs())
        });
        parts.truncate(ORDERS);
    }
    let order = |part: usize| {
        let mut ranked: Vec<_> =
            present.iter().map(|&code| (judge.scorer.rank(part, cell(code)), code)).collect();
        ranked.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        ranked.into_iter().map(|(_, code)| code).collect()
    };
    parts.into_iter().map(order).collect()
}
