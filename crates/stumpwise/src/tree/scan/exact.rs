//! Finds a node's best split among the candidates that the [`Screen`] cannot rule out.
//!
//! Every feature is screened first. The one with the highest bound is then searched, starting with
//! its most promising candidate, which mostly gives the best split at once. Other candidates are
//! summed and scored only if their bound reaches the best gain so far.

use stumpwise_model::{Column, Result};

use super::lists::{NodeLists, SubtreeRows, differ, row_of};
use super::screen::{FeatureBounds, Screen};
use crate::backend::Channels;
use crate::prepare::presort::{Run, RunKind};
use crate::tree::candidates::SplitCandidates;
use crate::tree::categorical::{CategoryCells, best_categorical_split};
use crate::tree::ordered::best_ordered_split;
use crate::tree::search::{BestSplit, FeatureDirection, NodeContext, SplitPoint};
use crate::tree::splitter::{FeatureDraw, SplitInfo};

/// Searches the nodes of one subtree at a time. It is memory that a thread reuses.
#[derive(Default)]
pub struct Scanner {
    screen: Screen,
    /// Of the feature that was screened last, and of the one with the highest bound.
    bounds: FeatureBounds,
    best_bounds: FeatureBounds,
    /// For each feature that was screened, the position of its first run and its highest bound.
    screened: Vec<(u32, f32)>,
    scratch: ExactScratch,
}

/// All sums are by channel.
#[derive(Default)]
struct ExactScratch {
    /// Over the node, over a feature's missing values, over a prefix of a run, and on a split's left.
    totals: Vec<u64>,
    missing: Vec<u64>,
    prefix: Vec<u64>,
    left: Vec<u64>,
    /// For each distinct value of a run, the number of entries up to its last.
    ends: Vec<u32>,
    /// The sums of each category that the node has, and the first row of each.
    cells: Vec<u64>,
    category_rows: Vec<usize>,
    candidates: SplitCandidates,
}

impl Scanner {
    /// Takes in the rows of a subtree, whose root this is.
    pub fn start_subtree(&mut self, subtree: SubtreeRows, root: &NodeContext) {
        self.screen.start_subtree(subtree, root);
    }

    /// A node's best split among its drawn features.
    pub fn find_best_split(
        &mut self,
        subtree: SubtreeRows,
        node: &NodeContext,
        lists: &NodeLists,
        max_features: usize,
    ) -> Result<Option<SplitInfo>> {
        let evaluator = &node.evaluator;
        evaluator
            .expand_to_channels(evaluator.cost.totals.iter().copied(), &mut self.scratch.totals);
        self.screen.start_node(subtree, node, lists, &self.scratch.totals);
        for drawn_features in FeatureDraw::sizes(max_features, node.binning.features.len()) {
            let draw = FeatureDraw::new(node, drawn_features);
            if let Some(best) = self.search(subtree, node, lists, &draw)? {
                return Ok(Some(SplitInfo::new(best, node)));
            }
        }
        Ok(None)
    }

    fn search(
        &mut self,
        subtree: SubtreeRows,
        node: &NodeContext,
        lists: &NodeLists,
        draw: &FeatureDraw,
    ) -> Result<Option<BestSplit>> {
        let Self { screen, bounds, best_bounds, screened, scratch } = self;
        let (mut first_run, mut best_runs, mut highest) = (0, None, f32::MIN);
        screened.clear();
        for runs in lists.features() {
            if draw.contains(runs[0].feature as usize) {
                // The feature that leads is searched first, from the bounds that the screen writes.
                let quick =
                    screen.bound_of_one_value(runs, &lists.entries).filter(|&own| own <= highest);
                if quick.is_none() {
                    screen.bound(runs, &lists.entries, false, bounds);
                    screen.rule_out_wrong_way(node, runs, bounds);
                }
                let own = quick.unwrap_or(bounds.highest);
                screened.push((first_run, own));
                if own > highest {
                    (best_runs, highest) = (Some(runs), own);
                    std::mem::swap(bounds, best_bounds);
                }
            }
            first_run += runs.len() as u32;
        }
        let Some(best_runs) = best_runs else { return Ok(None) };

        let max_cost = node.evaluator.cost.max_useful_cost();
        let mut search =
            ExactSearch { subtree, node, lists, scratch, max_cost, min_bound: 0.0, best: None };
        search.lower_cost_to_beat(screen, max_cost);
        search.try_feature(screen, best_runs, best_bounds)?;
        for &(first_run, highest) in &*screened {
            if highest < search.min_bound {
                continue;
            }
            let runs = &lists.runs[first_run as usize..];
            let feature = runs[0].feature;
            if feature != best_runs[0].feature && !search.cannot_be_beaten_by(feature) {
                let runs = &runs[..runs.iter().take_while(|run| run.feature == feature).count()];
                bounds.highest = highest;
                if runs[0].kind != RunKind::Categories {
                    screen.bound(runs, &lists.entries, true, bounds);
                    screen.rule_out_wrong_way(node, runs, bounds);
                }
                search.try_feature(screen, runs, bounds)?;
            }
        }
        Ok(search.best)
    }
}

/// The exact part of one node's search.
struct ExactSearch<'a> {
    subtree: SubtreeRows<'a>,
    node: &'a NodeContext<'a>,
    lists: &'a NodeLists,
    scratch: &'a mut ExactScratch,
    /// The cost to beat or equal, and the bound that a candidate needs for that.
    max_cost: f64,
    min_bound: f32,
    best: Option<BestSplit>,
}

/// A numeric feature of a node.
struct NumericFeature<'a> {
    feature: u32,
    /// Its monotonic direction.
    direction: i8,
    column: &'a Column<'a>,
    ascending: &'a [u32],
    descending: &'a [u32],
    has_missing: bool,
    /// Its common value, if the node has rows of it.
    common_value: Option<f64>,
}

/// The candidates that have a prefix of one run on one side.
struct PrefixCandidates<'a> {
    entries: &'a [u32],
    is_descending: bool,
    /// Whether the missing values are on the side of the prefix.
    with_missing: bool,
    bounds: &'a [f32],
}

impl ExactSearch<'_> {
    fn lower_cost_to_beat(&mut self, screen: &Screen, cost: f64) {
        self.max_cost = cost;
        self.min_bound = self.bound_to_reach(screen, cost);
    }

    /// No candidate with a lower bound than this has a cost as low.
    fn bound_to_reach(&self, screen: &Screen, cost: f64) -> f32 {
        screen.bound_of_gain(self.node.evaluator.cost.least_gain_to_reach(cost))
    }

    /// The cost of the split whose left sums were written last, under this monotonic direction.
    #[inline]
    fn cost_at_hand(&self, direction: i8) -> f64 {
        self.node.evaluator.cost.of_directed_split(&self.scratch.left, direction)
    }

    /// No impurity is below 0, so a perfect split of a lower feature ends the search. In a tiny
    /// node most features have one.
    fn cannot_be_beaten_by(&self, feature: u32) -> bool {
        let is_unbeatable = |best: &BestSplit| {
            best.direction.feature < feature
                && self.node.evaluator.cost.is_lowest_possible(best.cost)
        };
        self.best.as_ref().is_some_and(is_unbeatable)
    }

    fn try_feature(&mut self, screen: &Screen, runs: &[Run], bounds: &FeatureBounds) -> Result<()> {
        if bounds.highest < self.min_bound {
            return Ok(());
        }
        match runs[0].kind {
            RunKind::Categories => return self.try_categories(screen, runs[0]),
            _ => self.try_numbers(screen, runs, bounds),
        }
        Ok(())
    }

    fn try_numbers(&mut self, screen: &Screen, runs: &[Run], bounds: &FeatureBounds) {
        let (lists, subtree, feature) = (self.lists, self.subtree, runs[0].feature);
        let entries_of = |kind| {
            runs.iter().find(|run| run.kind == kind).map_or(&[][..], |run| run.of(&lists.entries))
        };
        let [ascending, descending, missing] =
            [RunKind::Ascending, RunKind::Descending, RunKind::Missing].map(entries_of);
        let has_common_rows = ascending.len() + descending.len() + missing.len() < lists.sampled;
        let own = NumericFeature {
            feature,
            direction: self.node.constraints.direction(feature),
            column: &subtree.table.columns()[feature as usize],
            ascending,
            descending,
            has_missing: !missing.is_empty(),
            common_value: has_common_rows
                .then(|| subtree.presorted.common_values[feature as usize]),
        };
        self.scratch.missing.clear();
        self.scratch.missing.resize(self.scratch.totals.len(), 0);
        add_rows::<true>(subtree, missing, &mut self.scratch.missing);

        let mut gains = &bounds.gains[..];
        for with_missing in [false, true].into_iter().take(1 + usize::from(own.has_missing)) {
            if with_missing {
                if gains[0] >= self.min_bound {
                    self.try_missing_alone(screen, &own);
                }
                gains = &gains[1..];
            }
            for (entries, is_descending) in [(ascending, false), (descending, true)] {
                let own_bounds;
                (own_bounds, gains) = gains.split_at(bounds.distinct[usize::from(is_descending)]);
                let candidates =
                    PrefixCandidates { entries, is_descending, with_missing, bounds: own_bounds };
                self.try_prefixes(screen, &own, &candidates, bounds.highest);
            }
        }
    }

    /// Tries the candidate with the feature's `highest` bound first, if it is among these.
    fn try_prefixes(
        &mut self,
        screen: &Screen,
        feature: &NumericFeature,
        candidates: &PrefixCandidates,
        highest: f32,
    ) {
        let PrefixCandidates { entries, bounds, .. } = *candidates;
        let Some(first) = next_at_least(bounds, 0, self.min_bound) else { return };
        let has_ties = bounds.len() < entries.len();
        if has_ties {
            write_ends(entries, &mut self.scratch.ends);
        }
        self.scratch.prefix.clear();
        self.scratch.prefix.resize(self.scratch.totals.len(), 0);
        let mut summed = 0;
        let mut try_one = |search: &mut Self, at: usize| {
            let end = if has_ties { search.scratch.ends[at] as usize } else { at + 1 };
            search.move_prefix(feature, entries, std::mem::replace(&mut summed, end), end);
            search.try_prefix(screen, feature, candidates, end);
            debug_assert!(
                bounds[at] >= search.bound_to_reach(screen, search.cost_at_hand(feature.direction)),
                "a candidate gains more than its bound"
            );
        };
        let most_promising = next_at_least(bounds, first, highest);
        if let Some(at) = most_promising {
            try_one(self, at);
        }
        let mut from = first;
        while let Some(at) = next_at_least(bounds, from, self.min_bound) {
            if Some(at) != most_promising {
                try_one(self, at);
            }
            from = at + 1;
        }
    }

    /// Changes the sums of the prefix from those of `from` entries to those of `to`, starting from
    /// the nearest sums that are known.
    fn move_prefix(
        &mut self,
        feature: &NumericFeature,
        entries: &[u32],
        mut from: usize,
        to: usize,
    ) {
        let ExactScratch { totals, missing, prefix, .. } = self.scratch;
        let has_all_values = feature.common_value.is_none()
            && entries.len() == feature.ascending.len() + feature.descending.len();
        if to < from.abs_diff(to) {
            prefix.fill(0);
            from = 0;
        }
        if has_all_values && entries.len() - to < from.abs_diff(to) {
            (0..prefix.len())
                .for_each(|channel| prefix[channel] = totals[channel] - missing[channel]);
            from = entries.len();
        }
        match from < to {
            true => add_rows::<true>(self.subtree, &entries[from..to], prefix),
            false => add_rows::<false>(self.subtree, &entries[to..from], prefix),
        }
    }

    /// Tries the split after the first `end` entries, whose sums are the prefix.
    fn try_prefix(
        &mut self,
        screen: &Screen,
        feature: &NumericFeature,
        candidates: &PrefixCandidates,
        end: usize,
    ) {
        let PrefixCandidates { entries, is_descending, with_missing, .. } = *candidates;
        let ExactScratch { totals, missing, prefix, left, .. } = self.scratch;
        left.clear();
        left.extend((0..totals.len()).map(|channel| {
            let side = prefix[channel] + if with_missing { missing[channel] } else { 0 };
            if is_descending { totals[channel] - side } else { side }
        }));
        let Some(cost) = self.cost_if_good(feature.direction) else { return };
        let value_of = |&entry: &u32| self.subtree.value(feature.column, row_of(entry));
        let other_run = if is_descending { feature.ascending } else { feature.descending };
        let inside = value_of(&entries[end - 1]);
        let outside = entries.get(end).map(value_of).or(feature.common_value);
        let outside = outside.or_else(|| other_run.last().map(value_of));
        let missing_left = feature.has_missing && with_missing != is_descending;
        match (is_descending, outside) {
            (false, next) => self.offer(screen, feature, cost, missing_left, inside, next),
            (true, Some(value)) => {
                self.offer(screen, feature, cost, missing_left, value, Some(inside))
            }
            // Only missing values would go left, and that split is always given as its mirror image.
            (true, None) => {}
        }
    }

    /// Tries the split that sends all values left, and the missing ones right.
    fn try_missing_alone(&mut self, screen: &Screen, feature: &NumericFeature) {
        let ExactScratch { totals, missing, left, .. } = self.scratch;
        left.clear();
        left.extend(totals.iter().zip(missing).map(|(all, missing)| all - *missing));
        let Some(cost) = self.cost_if_good(0) else { return };
        let value_of = |&entry: &u32| self.subtree.value(feature.column, row_of(entry));
        let highest = feature.descending.first().map(value_of).or(feature.common_value);
        if let Some(value) = highest.or_else(|| feature.ascending.last().map(value_of)) {
            self.offer(screen, feature, cost, false, value, None);
        }
    }

    /// [`Self::cost_at_hand`], if the split is valid and may be the best.
    #[inline]
    fn cost_if_good(&self, direction: i8) -> Option<f64> {
        let cost = self.cost_at_hand(direction);
        (cost <= self.max_cost && self.node.evaluator.is_valid_split(&self.scratch.left))
            .then_some(cost)
    }

    /// Takes that split as the best, unless it loses a tie.
    fn offer(
        &mut self,
        screen: &Screen,
        own: &NumericFeature,
        cost: f64,
        missing_left: bool,
        value: f64,
        next: Option<f64>,
    ) {
        let direction = FeatureDirection { feature: own.feature, missing_left };
        if self.best.as_ref().is_none_or(|best| best.loses_to(cost, direction, value)) {
            let mut left_sums = self.best.take().map(|best| best.left_sums).unwrap_or_default();
            left_sums.clone_from(&self.scratch.left);
            let (point, has_missing) = (SplitPoint::Between { value, next }, own.has_missing);
            self.best = Some(BestSplit { cost, direction, point, left_sums, has_missing });
            self.lower_cost_to_beat(screen, cost);
        }
    }

    /// Sums the categories that the node has, and searches their subsets.
    fn try_categories(&mut self, screen: &Screen, run: Run) -> Result<()> {
        let (evaluator, subtree) = (&self.node.evaluator, self.subtree);
        let ExactScratch { cells, category_rows, candidates, ends, .. } = self.scratch;
        let (entries, width) = (run.of(&self.lists.entries), evaluator.width());
        write_ends(entries, ends);
        cells.clear();
        cells.resize(ends.len() * width, 0);
        category_rows.clear();
        let mut start = 0;
        for (&end, cell) in ends.iter().zip(cells.chunks_exact_mut(width)) {
            add_rows::<true>(subtree, &entries[start..end as usize], cell);
            category_rows.push(row_of(entries[start]));
            start = end as usize;
        }
        let column = &subtree.table.columns()[run.feature as usize];
        let bins = &self.node.binning.features[run.feature as usize];
        let bin_at = |position| bins.bin_of(subtree.value(column, category_rows[position])).into();
        let order = self.node.constraints.order(run.feature);
        let split = if let Some(order) = order {
            let cells = (0..ends.len()).map(bin_at).zip(cells.chunks_exact(width));
            best_ordered_split(evaluator, order, cells, self.max_cost)
        } else {
            // The cells are in the order of their bins, so their positions can stand for those.
            let categories_of_feature = bins.edges.len();
            let cells = CategoryCells { first_bin: 0, sums: cells, width, categories_of_feature };
            best_categorical_split(evaluator, cells, self.max_cost, candidates)?
        };
        let Some(mut split) = split else { return Ok(()) };
        let wins_tie = self.best.as_ref().is_some_and(|best| run.feature < best.direction.feature);
        if split.cost < self.max_cost || wins_tie {
            if order.is_none() {
                let positions = split.bins.left.iter_mut().chain(&mut split.bins.right);
                positions.for_each(|position| *position = bin_at(*position));
            }
            self.lower_cost_to_beat(screen, split.cost);
            self.best = Some(BestSplit::of_categories(evaluator, run.feature, split));
        }
        Ok(())
    }
}

/// The first position, from `from` on, whose bound is at least `least`.
#[inline]
fn next_at_least(bounds: &[f32], from: usize, least: f32) -> Option<usize> {
    // Tests of sixteen at a time become vector code.
    let holds_one =
        |some: &[f32; 16]| some.iter().fold(false, |any, &bound| any | (bound >= least));
    let chunks = bounds[from..].as_chunks::<16>().0;
    let from = from + 16 * chunks.iter().position(holds_one).unwrap_or(chunks.len());
    Some(from + bounds[from..].iter().position(|&bound| bound >= least)?)
}

/// Writes, for each distinct value of a run, the number of entries up to its last.
fn write_ends(entries: &[u32], ends: &mut Vec<u32>) {
    ends.resize(entries.len(), 0);
    let (mut position, mut before) = (0, entries[0]);
    for (&entry, end) in entries.iter().zip(1..) {
        position += usize::from(differ(entry, before));
        (ends[position], before) = (end, entry);
    }
    ends.truncate(position + 1);
}

/// Adds the rows of some entries to sums by channel, or if not `ADDS` takes them out.
#[inline]
fn add_rows<const ADDS: bool>(subtree: SubtreeRows, entries: &[u32], sums: &mut [u64]) {
    let change = |sum: &mut u64, by: u64| if ADDS { *sum += by } else { *sum -= by };
    let (rows, contributions) =
        (entries.iter().map(|&entry| row_of(entry)), &subtree.rows.contributions);
    // The two common cases are summed in registers, since additions to memory wait for each other.
    match subtree.channels {
        Channels::ClassWeights { classes, counted } => {
            let class_of = |row: usize| subtree.rows.classes[row];
            if classes == 2 {
                let (both, second) = rows.fold((0, 0), |(both, second), row| {
                    let weight = contributions[row];
                    (both + weight, second + weight * u64::from(class_of(row)))
                });
                change(&mut sums[0], both - second);
                change(&mut sums[1], second);
            } else {
                rows.for_each(|row| {
                    change(&mut sums[usize::from(class_of(row))], contributions[row])
                });
            }
            if counted {
                change(&mut sums[classes], entries.len() as u64);
            }
        }
        Channels::Gradients { outputs: 1 } => {
            let (by_row, mut total) = (contributions.as_chunks::<4>().0, [0; 4]);
            rows.for_each(|row| total = std::array::from_fn(|at| total[at] + by_row[row][at]));
            sums.iter_mut().zip(total).for_each(|(sum, by)| change(sum, by));
        }
        _ => {
            let width = sums.len();
            for row in rows {
                let own = &contributions[row * width..][..width];
                sums.iter_mut().zip(own).for_each(|(sum, &by)| change(sum, by));
            }
        }
    }
}
