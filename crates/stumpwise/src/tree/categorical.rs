//! The best split of a categorical feature: the subset of its categories that goes left.
//!
//! Each category has a bin and a cell of its own, and missing values count as one more category.
//! Which subsets are tried depends on the node:
//!
//! - With two classes or one output, the best subset is a prefix of the categories sorted by their
//!   class share or Newton step (Breiman and others, 1984), so the prefixes are tried. This is
//!   exact unless a minimum leaf size rules that prefix out.
//! - Otherwise every subset is tried, if there are few categories. This is exact.
//! - With more categories, the prefixes of one such order for each class are tried. This is a
//!   heuristic.
//! - A stump with more classes than its few categories tries each category against the rest. It
//!   can vote for only two classes, and the subset that is purest over all classes then boosts
//!   worse than a single category does.
//! - Under Newton steps, a feature with [many categories](super::many_categories) is smoothed.
//!
//! The limits below change models, unlike those of the [`Plan`](crate::plan::Plan).
//! `benchmarks.accuracy` measures their effect on tables with categories.

use stumpwise_model::Result;
use stumpwise_model::support::{check_interrupt, check_memory};

use super::candidates::SplitCandidates;
use super::cost::PADDING;
use super::evaluator::SplitEvaluator;
use super::many_categories::{best_smoothed_split, noise_to_smooth};

/// Up to this many categories in a node, every subset is tried. That makes 128 candidates, about
/// as many as a numeric feature has.
const MAX_EXHAUSTIVE_CATEGORIES: usize = 8;

/// Up to this many categories, a stump with more classes than that tries each against the rest.
/// With so few, that boosts better than the purest subset does. `python -m benchmarks.files` on the
/// soybean table shows it.
const MAX_ONE_VS_REST_CATEGORIES: usize = 5;

/// The most classes or outputs whose order is tried. Each order costs a pass over all classes, so
/// without a limit the time would grow with their square.
const MAX_ORDERS: usize = 32;

/// Orders are scored together only while their candidates have this many sums, 8 MiB. This limit
/// changes no model.
const MAX_SCORED_SUMS: usize = 1 << 20;

/// The cells of one categorical feature in a node's histogram.
#[derive(Clone, Copy)]
pub struct CategoryCells<'a> {
    /// The bin of the first cell.
    pub first_bin: usize,
    /// The cells, one after another.
    pub sums: &'a [u64],
    /// The number of channels in a cell.
    pub width: usize,
    /// How many categories the feature has in the whole table.
    pub categories_of_feature: usize,
}

impl<'a> CategoryCells<'a> {
    pub fn of_bin(self, bin: usize) -> &'a [u64] {
        &self.sums[(bin - self.first_bin) * self.width..][..self.width]
    }

    /// The bins in which the node has rows, ascending.
    fn present_bins(self) -> Vec<usize> {
        let bins = self.first_bin..self.first_bin + self.sums.len() / self.width;
        bins.filter(|&bin| self.of_bin(bin).iter().any(|&sum| sum > 0)).collect()
    }
}

/// The bins in which a node has rows, divided into two ascending lists.
#[derive(Clone, Debug)]
pub struct BinSubsets {
    pub left: Vec<usize>,
    /// It has the lowest bin, and so the missing values if the node has any.
    pub right: Vec<usize>,
}

/// A split of a categorical feature.
pub struct CategoricalSplit {
    pub cost: f64,
    pub bins: BinSubsets,
    /// By column.
    pub left_sums: Vec<u64>,
}

/// The best valid split that costs at most `max_cost`. This overwrites `candidates`.
pub fn best_categorical_split(
    evaluator: &SplitEvaluator,
    cells: CategoryCells,
    max_cost: f64,
    candidates: &mut SplitCandidates,
) -> Result<Option<CategoricalSplit>> {
    if cells.categories_of_feature > evaluator.max_categories {
        return Ok(None);
    }
    let present = cells.present_bins();
    if present.len() < 2 {
        return Ok(None);
    }
    if let Some(noise) = noise_to_smooth(evaluator, cells) {
        return Ok(best_smoothed_split(evaluator, cells, &present, noise, max_cost));
    }
    let mut best_of = |subsets| best_subset(evaluator, cells, subsets, max_cost, candidates);
    let Some(orders) = orders_to_try(evaluator, cells, &present) else {
        return Ok(best_of(Subsets { present: &present, orders: None }));
    };
    let sums_per_order = orders[0].len() * evaluator.cost.channels.len();
    check_memory::<u64>("the subsets of a feature's categories", &[sums_per_order])?;
    let mut best: Option<CategoricalSplit> = None;
    for orders in orders.chunks(MAX_SCORED_SUMS.div_ceil(sums_per_order)) {
        check_interrupt()?;
        let found = best_of(Subsets { present: &present, orders: Some(orders) });
        best = best.into_iter().chain(found).reduce(|a, b| if b.cost < a.cost { b } else { a });
    }
    Ok(best)
}

/// The first of the cheapest valid splits among some subsets.
fn best_subset(
    evaluator: &SplitEvaluator,
    cells: CategoryCells,
    subsets: Subsets,
    max_cost: f64,
    candidates: &mut SplitCandidates,
) -> Option<CategoricalSplit> {
    let present = subsets.present;
    candidates.reset(evaluator);
    for (column, &channel) in candidates.columns.iter_mut().zip(&evaluator.cost.channels) {
        subsets.push_left_sums(|bin| cells.of_bin(bin)[channel], column);
    }
    candidates.score(evaluator);
    let costs = &candidates.costs;
    let best = (0..costs.len())
        .filter(|&at| costs[at] <= max_cost && candidates.is_valid(evaluator, at))
        .reduce(|best, at| if costs[at] < costs[best] { at } else { best })?;

    let mut chosen = subsets.bins(best);
    chosen.sort_unstable();
    let others = present.iter().copied().filter(|bin| chosen.binary_search(bin).is_err()).collect();
    let chosen_sums = candidates.left_sums(best);
    let (bins, left_sums) = if chosen[0] == present[0] {
        let other_sums =
            evaluator.cost.totals.iter().zip(chosen_sums).map(|(all, part)| all - part);
        (BinSubsets { left: others, right: chosen }, other_sums.collect())
    } else {
        (BinSubsets { left: chosen, right: others }, chosen_sums.collect())
    };
    Some(CategoricalSplit { cost: costs[best], bins, left_sums })
}

/// Equally long lists of bins whose prefixes are tried, or `None` if every subset is.
fn orders_to_try(
    evaluator: &SplitEvaluator,
    cells: CategoryCells,
    present: &[usize],
) -> Option<Vec<Vec<usize>>> {
    let (categories, terms) = (present.len(), evaluator.cost.terms());
    // A minimum leaf size can rule out every prefix while another subset is valid.
    let one_order_is_exact = terms == 1 && evaluator.constraints.are_trivial();
    if categories == 2 {
        None
    } else if evaluator.is_class_stump
        && categories <= MAX_ONE_VS_REST_CATEGORIES
        && terms > categories
    {
        Some(present.iter().map(|&bin| vec![bin]).collect())
    } else if categories <= MAX_EXHAUSTIVE_CATEGORIES && !one_order_is_exact {
        None
    } else {
        Some(sorted_orders(evaluator, cells, present))
    }
}

/// Subsets that are scored together.
#[derive(Clone, Copy)]
struct Subsets<'a> {
    /// The bins in which the node has rows.
    present: &'a [usize],
    /// The subsets are every prefix of each of these lists in turn. Without lists, they are all
    /// subsets that lack the first bin, since a split is the same when mirrored. Bit b of a
    /// candidate's position then says whether it holds `present[b + 1]`.
    orders: Option<&'a [Vec<usize>]>,
}

impl Subsets<'_> {
    /// Appends each subset's sum in one channel, given that of each bin.
    fn push_left_sums(self, sum_of: impl Fn(usize) -> u64, column: &mut Vec<u64>) {
        let Some(orders) = self.orders else {
            column.push(0);
            for &bin in &self.present[1..] {
                for subset in 0..column.len() {
                    column.push(column[subset] + sum_of(bin));
                }
            }
            return;
        };
        // Growing for the padding alone would double the column.
        column.reserve(orders.len() * orders[0].len() + PADDING);
        for order in orders {
            let mut sum = 0;
            column.extend(order.iter().map(|&bin| {
                sum += sum_of(bin);
                sum
            }));
        }
    }

    /// The bins of the subset at this position.
    fn bins(self, candidate: usize) -> Vec<usize> {
        match self.orders {
            None => {
                let is_member = |at: &usize| (candidate >> (at - 1)) & 1 == 1;
                (1..self.present.len()).filter(is_member).map(|at| self.present[at]).collect()
            }
            Some(orders) => {
                let len = orders[0].len();
                orders[candidate / len][..=candidate % len].to_vec()
            }
        }
    }
}

/// The present bins, sorted once for each term of the cost. Past [`MAX_ORDERS`] terms, those of
/// the heaviest classes or the largest steps are taken.
fn sorted_orders(
    evaluator: &SplitEvaluator,
    cells: CategoryCells,
    present: &[usize],
) -> Vec<Vec<usize>> {
    let cost = &evaluator.cost;
    let mut terms: Vec<usize> = (0..cost.terms()).collect();
    if terms.len() > MAX_ORDERS {
        let mut node_sums = Vec::new();
        evaluator.expand_to_channels(cost.totals.iter().copied(), &mut node_sums);
        let key_of = cost.category_sort_keys(&node_sums);
        let size = |term: usize| key_of(term).abs();
        terms.sort_by(|&a, &b| size(b).total_cmp(&size(a)));
        terms.truncate(MAX_ORDERS);
    }
    let keys_of = |&bin: &usize| cost.category_sort_keys(cells.of_bin(bin));
    let keys: Vec<_> = present.iter().map(keys_of).collect();
    let sorted_for = |term: usize| {
        let mut keyed: Vec<_> =
            keys.iter().zip(present).map(|(key_of, &bin)| (key_of(term), bin)).collect();
        keyed.sort_unstable_by(|(a_key, a_bin), (b_key, b_bin)| {
            a_key.total_cmp(b_key).then(a_bin.cmp(b_bin))
        });
        keyed.into_iter().map(|(_, bin)| bin).collect()
    };
    terms.into_iter().map(sorted_for).collect()
}
