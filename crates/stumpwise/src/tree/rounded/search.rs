//! Finds a node's best split among those that its bounds cannot rule out.
//!
//! 1. In a histogram, the border with the highest estimate is summed exactly, and sets the cost to beat.
//! 2. The features whose highest bound reaches that are taken in turn, the highest first.
//! 3. Of such a feature's splits, those whose own bound reaches the cost to beat are summed exactly,
//!    beginning with the most promising.

use stumpwise_model::Result;

use super::bounds::{Lanes, NodeBounds};
use super::categories::{CategoryScratch, bound_subsets};
use super::cells::{CellBounds, bound_cells, estimated_cell};
use super::finder::{NodeFeature, RowFinder};
use super::histogram::RoundedHistogram;
use super::listing::{Candidate, FeatureCells, Listing};
use super::pairwise::{PairwiseBounds, bound_pairwise};
use super::prefix::PrefixSums;
use super::rounding::{ROWS, TermChunk};
use super::rows::TreeRows;
use crate::prepare::byte_bins::{GroupKind, LANES, Segment};
use crate::tree::search::{BestSplit, FeatureDirection, NodeContext, SplitPoint};
use crate::tree::splitter::{FeatureDraw, SplitInfo};

/// Searches one node at a time. It is memory that a thread reuses.
#[derive(Default)]
pub struct Searcher {
    pub bounds: NodeBounds,
    pub pairwise: PairwiseBounds,
    pub finder: RowFinder,
    pub chunk: TermChunk,
    /// The rows of unpruned cells that it has listed, until the caller takes the number.
    pub listed_rows: u64,
    cells: CellBounds,
    unpruned: Vec<UnprunedFeature>,
    listing: Listing,
    prefix: PrefixSums,
    categories: CategoryScratch,
    /// The left sums of the split at hand, by channel, and its rows if the node is tiny.
    left: Vec<u64>,
    left_rows: Vec<u32>,
}

/// A node to search.
#[derive(Clone, Copy)]
pub struct SearchedNode<'a> {
    pub context: &'a NodeContext<'a>,
    /// Its sampled rows, and their sums by channel.
    pub rows: &'a [u32],
    pub sums: &'a [u64],
    /// Without one it is bounded [pairwise](super::pairwise).
    pub histogram: Option<&'a RoundedHistogram<'a>>,
}

/// A node's best split.
pub struct FoundSplit {
    pub info: SplitInfo,
    /// For a numeric feature, two cuts that its threshold lies between and none of the node's rows do.
    pub cuts_around: (u32, u32),
}

/// A feature whose highest bound may reach the cost to beat.
#[derive(Clone, Copy)]
struct UnprunedFeature {
    highest: f32,
    feature: u32,
    /// Its segment and its lane. A categorical feature has none.
    place: Option<(u32, u8)>,
}

/// Where a split has the node's rows that lack its feature.
#[derive(Clone, Copy, PartialEq, Eq)]
enum MissingValues {
    None,
    WithOthers,
    Alone,
}

impl MissingValues {
    fn new(has_missing: bool, is_after_last_value: bool) -> Self {
        match (has_missing, is_after_last_value) {
            (false, _) => Self::None,
            (true, false) => Self::WithOthers,
            (true, true) => Self::Alone,
        }
    }
}

/// The search of one node among some features.
struct NodeSearch<'a> {
    tree: &'a TreeRows<'a>,
    node: SearchedNode<'a>,
    segments: &'a [Segment],
    memory: &'a mut Searcher,
    /// The cost to beat or equal, and the bound that a split needs for that.
    max_cost: f64,
    min_bound: f32,
    /// Until the search ends, a numeric split has its cut in place of its value.
    best: Option<BestSplit>,
    /// In a tiny node, a bit for each row on the left of that, or 0 if it is not a numeric split.
    best_rows: u64,
}

impl Searcher {
    /// A node's best split among its drawn features. Its bounds must be started.
    pub fn find_best_split(
        &mut self,
        tree: &TreeRows,
        node: SearchedNode,
        max_features: usize,
    ) -> Result<Option<FoundSplit>> {
        match node.histogram {
            Some(histogram) => bound_cells(&self.bounds, histogram, &mut self.cells),
            None => bound_pairwise(tree, &self.bounds, node.rows, &mut self.pairwise),
        }
        self.finder.start_node();
        self.prefix.start_node();
        let segments = &node.histogram.map_or(&tree.ranked.layouts[0], |own| own.layout).segments;
        let mut search = NodeSearch {
            tree,
            node,
            segments,
            memory: self,
            max_cost: 0.0,
            min_bound: 0.0,
            best: None,
            best_rows: 0,
        };
        search.lower_cost_to_beat(node.context.evaluator.cost.max_useful_cost());
        for drawn_features in FeatureDraw::sizes(max_features, tree.ranked.features.len()) {
            search.try_features(&FeatureDraw::new(node.context, drawn_features))?;
            if let Some(best) = search.best.take() {
                return Ok(Some(search.finish(best)));
            }
        }
        Ok(None)
    }
}

impl<'a> NodeSearch<'a> {
    fn lower_cost_to_beat(&mut self, cost: f64) {
        (self.max_cost, self.min_bound) = (cost, self.bound_to_reach(cost));
    }

    /// No split with a lower bound than this has a cost as low.
    fn bound_to_reach(&self, cost: f64) -> f32 {
        self.memory.bounds.bound_of_gain(self.node.context.evaluator.cost.least_gain_to_reach(cost))
    }

    fn feature(&self, feature: u32) -> NodeFeature<'a> {
        NodeFeature {
            feature,
            ranked: &self.tree.ranked.features[feature as usize],
            rows: self.node.rows,
        }
    }

    fn cells(
        &self,
        histogram: &'a RoundedHistogram<'a>,
        segment: usize,
        lane: usize,
    ) -> FeatureCells<'a> {
        let segment = self.segments[segment];
        let group = &self.tree.ranked.groups[segment.group];
        let rises = self.node.context.value_rises_with(group.features[lane]);
        FeatureCells { histogram, segment, group, lane, rises }
    }

    /// Each segment's highest bounds.
    fn highest(&self) -> &[Lanes] {
        if self.node.histogram.is_some() {
            &self.memory.cells.highest
        } else {
            &self.memory.pairwise.highest
        }
    }

    /// The segment and lane of the highest of these scores, among the drawn numeric features that are
    /// not pruned and that `suits` accepts.
    fn most_promising(
        &self,
        scores: &[Lanes],
        draw: &FeatureDraw,
        suits: impl Fn(usize, usize) -> bool,
    ) -> Option<(usize, usize)> {
        let (mut best, mut best_score) = (None, -1.0);
        for (at, ((segment, scores), highest)) in
            self.segments.iter().zip(scores).zip(self.highest()).enumerate()
        {
            let group = &self.tree.ranked.groups[segment.group];
            for (lane, &feature) in group.features.iter().take(LANES).enumerate() {
                if scores[lane] > best_score
                    && highest[lane] >= self.min_bound
                    && group.kind != GroupKind::Categories
                    && draw.contains(feature as usize)
                    && suits(at, lane)
                {
                    (best, best_score) = (Some((at, lane)), scores[lane]);
                }
            }
        }
        best
    }

    fn try_features(&mut self, draw: &FeatureDraw) -> Result<()> {
        let first = self.try_most_promising(draw);
        let mut unpruned = std::mem::take(&mut self.memory.unpruned);
        unpruned.clear();
        let mut ratios = Vec::new();
        for (at, (segment, highest)) in self.segments.iter().zip(self.highest()).enumerate() {
            let group = &self.tree.ranked.groups[segment.group];
            for (lane, (&feature, &highest)) in group.features.iter().zip(highest).enumerate() {
                if highest >= self.min_bound
                    && Some((at, lane)) != first
                    && draw.contains(feature as usize)
                {
                    let place =
                        (group.kind != GroupKind::Categories).then_some((at as u32, lane as u8));
                    let highest = match self.node.histogram {
                        Some(histogram) if place.is_none() => highest.min(bound_subsets(
                            &self.memory.bounds,
                            self.cells(histogram, at, lane),
                            &mut ratios,
                        )),
                        _ => highest,
                    };
                    unpruned.push(UnprunedFeature { highest, feature, place });
                }
            }
        }
        let ungrouped = self.tree.ranked.ungrouped.iter().filter(|&&at| draw.contains(at as usize));
        unpruned.extend(ungrouped.map(|&feature| UnprunedFeature {
            highest: f32::INFINITY,
            feature,
            place: None,
        }));
        if self.node.histogram.is_some() {
            unpruned.sort_unstable_by_key(|own| std::cmp::Reverse(own.highest.to_bits()));
        }
        for &UnprunedFeature { highest, feature, place } in &unpruned {
            if highest < self.min_bound || self.cannot_be_beaten_by(feature) {
                continue;
            }
            match place {
                Some((segment, lane)) => self.try_numbers(segment as usize, lane.into()),
                None => self.try_categories(feature)?,
            }
        }
        self.memory.unpruned = unpruned;
        Ok(())
    }

    /// Searches the numeric feature that looks best, and returns its segment and lane.
    fn try_most_promising(&mut self, draw: &FeatureDraw) -> Option<(usize, usize)> {
        let Some(histogram) = self.node.histogram else {
            let (segment, lane) = self.most_promising(self.highest(), draw, |_, _| true)?;
            self.try_numbers(segment, lane);
            return Some((segment, lane));
        };
        let estimates = &self.memory.cells.highest_estimates;
        let border = |segment: usize, lane: usize| {
            (self.cells(histogram, segment, lane), estimated_cell(estimates[segment][lane]) + 1)
        };
        // A border that goes against a monotonic constraint would set no cost to beat.
        let (segment, lane) = self.most_promising(estimates, draw, |segment, lane| {
            let (cells, end) = border(segment, lane);
            !cells.border_goes_against(&self.memory.bounds, end)
        })?;
        let (cells, end) = border(segment, lane);
        let direction = FeatureDirection {
            feature: cells.group.features[lane],
            missing_left: cells.segment.missing_left,
        };
        self.try_cut(
            direction,
            Candidate {
                cut: cells.cut(end),
                left_rows: cells.before(end, 0, ROWS),
                bound: f32::INFINITY,
            },
        );
        self.try_numbers(segment, lane);
        Some((segment, lane))
    }

    /// No impurity is below 0, so a perfect split of a lower feature ends the search. In a tiny
    /// node most features have one.
    fn cannot_be_beaten_by(&self, feature: u32) -> bool {
        let is_unbeatable = |best: &BestSplit| {
            best.direction.feature < feature
                && self.node.context.evaluator.cost.is_lowest_possible(best.cost)
        };
        self.best.as_ref().is_some_and(is_unbeatable)
    }

    fn try_numbers(&mut self, segment: usize, lane: usize) {
        let Segment { group, missing_left, .. } = self.segments[segment];
        let direction = FeatureDirection {
            feature: self.tree.ranked.groups[group].features[lane],
            missing_left,
        };
        match self.node.histogram {
            Some(histogram) => self.try_cells(self.cells(histogram, segment, lane), direction),
            None => self.try_rows(segment, lane % LANES, direction),
        }
    }

    /// Tries the splits in those cells of a numeric feature that are not pruned.
    fn try_cells(&mut self, cells: FeatureCells, direction: FeatureDirection) {
        // Without missing values, these are the splits of the next segment again.
        if direction.missing_left && cells.before(1, 0, ROWS) == 0 {
            return;
        }
        let of = self.feature(direction.feature);
        let Searcher {
            bounds,
            finder,
            chunk,
            cells: CellBounds { bounds: of_cells, .. },
            listing,
            ..
        } = &mut *self.memory;
        listing.list(bounds, cells, of, of_cells, self.min_bound, finder);
        listing.bound(self.tree, bounds, cells, chunk);
        listing.select(bounds, cells, of, of_cells, self.min_bound);
        let candidates = std::mem::take(&mut listing.candidates);
        self.memory.listed_rows += self.memory.listing.rows.len() as u64;
        let first = candidates.iter().max_by_key(|own| own.bound.to_bits());
        let others = candidates.iter().filter(|own| Some(own.cut) != first.map(|first| first.cut));
        for &candidate in first.into_iter().chain(others) {
            if candidate.bound >= self.min_bound {
                self.try_cut(direction, candidate);
            }
        }
        self.memory.listing.candidates = candidates;
    }

    fn try_cut(&mut self, direction: FeatureDirection, candidate: Candidate) {
        let of = self.feature(direction.feature);
        let Searcher { finder, prefix, left, .. } = &mut *self.memory;
        prefix.move_to(self.tree, of, self.node.sums, finder, (candidate.cut, candidate.left_rows));
        left.clone_from(&prefix.present);
        if direction.missing_left {
            left.iter_mut().zip(&prefix.missing).for_each(|(sum, more)| *sum += more);
        }
        let has_missing = prefix.missing.iter().any(|&sum| sum > 0);
        let by_channel = prefix.present.iter().zip(&prefix.missing).zip(self.node.sums);
        let is_last =
            by_channel.into_iter().all(|((present, missing), &all)| present + missing == all);
        self.offer(direction, candidate, MissingValues::new(has_missing, is_last));
    }

    /// Tries the splits after those rows of a tiny node that are not pruned.
    fn try_rows(&mut self, segment: usize, lane: usize, direction: FeatureDirection) {
        let (rows, missing) =
            (self.node.rows, self.feature(direction.feature).ranked.missing as i32);
        let (all_rows, highest) = (u64::MAX >> (64 - rows.len()), self.highest()[segment][lane]);
        let (_, bounds) = self.memory.pairwise.of_segment(segment, rows.len());
        let at_least = |least: f32| {
            bounds.iter().rfold(0u64, |bits, own| 2 * bits + u64::from(own[lane] >= least))
        };
        let (mut unpruned, mut at) =
            (at_least(self.min_bound), at_least(highest).trailing_zeros() as usize);
        while unpruned != 0 {
            let (ranks, bounds) = self.memory.pairwise.of_segment(segment, rows.len());
            let (cut, bound) = (ranks[at].0[lane], bounds[at][lane]);
            unpruned &= !(1 << at);
            at = unpruned.trailing_zeros() as usize;
            if bound < self.min_bound {
                continue;
            }
            let left_rows =
                ranks.iter().rfold(0u64, |bits, own| 2 * bits + u64::from(own.0[lane] <= cut));
            // Many features divide a few rows alike, at the same cost, and only the first can win.
            let is_like_best =
                left_rows == self.best_rows || left_rows == all_rows & !self.best_rows;
            if is_like_best && self.best.as_ref().is_some_and(|best| best.direction <= direction) {
                continue;
            }
            let has_missing = missing > 0
                && ranks.iter().any(|own| own.0[lane] <= missing || own.0[lane] == i32::MAX);
            let is_last = has_missing
                && ranks.iter().all(|own| own.0[lane] <= cut || own.0[lane] == i32::MAX);
            let Searcher { left, left_rows: summed, .. } = &mut *self.memory;
            let sums_left = 2 * left_rows.count_ones() as usize <= rows.len();
            let mut side = if sums_left { left_rows } else { all_rows & !left_rows };
            summed.clear();
            while side != 0 {
                summed.push(rows[side.trailing_zeros() as usize]);
                side &= side - 1;
            }
            left.clear();
            left.resize(self.node.sums.len(), 0);
            self.tree.add(summed, left);
            if !sums_left {
                left.iter_mut().zip(self.node.sums).for_each(|(own, all)| *own = all - *own);
            }
            if self.offer(
                direction,
                Candidate { cut: cut as u32, left_rows: 0, bound },
                MissingValues::new(has_missing, is_last),
            ) {
                self.best_rows = left_rows;
            }
        }
    }

    /// Scores the split whose left sums are at hand, and says whether it is now the best.
    fn offer(
        &mut self,
        direction: FeatureDirection,
        Candidate { cut, bound, .. }: Candidate,
        missing: MissingValues,
    ) -> bool {
        let (left, evaluator) = (&self.memory.left, &self.node.context.evaluator);
        if !evaluator.is_valid_split(left) {
            return false;
        }
        // Missing values have no place in a feature's order, so parting them from the rest is free.
        let way = if missing == MissingValues::Alone {
            0
        } else {
            self.node.context.constraints.direction(direction.feature)
        };
        let cost = evaluator.cost.of_directed_split(left, way);
        debug_assert!(bound >= self.bound_to_reach(cost), "a split gains more than its bound");
        let wins = cost <= self.max_cost
            && self.best.as_ref().is_none_or(|best| best.loses_to(cost, direction, cut.into()));
        if wins {
            let mut left_sums = self.best.take().map(|best| best.left_sums).unwrap_or_default();
            left_sums.clone_from(left);
            let point = SplitPoint::Between { value: cut.into(), next: None };
            let has_missing = missing != MissingValues::None;
            self.best = Some(BestSplit { cost, direction, point, left_sums, has_missing });
            self.lower_cost_to_beat(cost);
        }
        wins
    }

    fn try_categories(&mut self, feature: u32) -> Result<()> {
        let (of, evaluator) = (self.feature(feature), &self.node.context.evaluator);
        let Searcher { finder, categories, .. } = &mut *self.memory;
        let found =
            categories.best_split(self.tree, self.node.context, of, finder, self.max_cost)?;
        let wins_tie = self.best.as_ref().is_some_and(|best| feature < best.direction.feature);
        if let Some(split) = found.filter(|split| split.cost < self.max_cost || wins_tie) {
            self.lower_cost_to_beat(split.cost);
            (self.best, self.best_rows) =
                (Some(BestSplit::of_categories(evaluator, feature, split)), 0);
        }
        Ok(())
    }

    /// Gives the best split the values on both sides of its cut.
    fn finish(&mut self, mut best: BestSplit) -> FoundSplit {
        let mut cuts_around = (0, 0);
        if let SplitPoint::Between { value, next } = &mut best.point {
            let of = self.feature(best.direction.feature);
            let column = &self.tree.table.columns()[of.feature as usize];
            let value_of = |rank: u32| column.get(of.ranked.rows[rank as usize - 1] as usize);
            let (before, after) = self.memory.finder.ranks_around(of, *value as u32);
            (*value, *next) = (value_of(before), after.map(value_of));
            cuts_around = (before, after.map_or(of.ranked.rows.len() as u32, |rank| rank - 1));
        }
        FoundSplit { info: SplitInfo::new(best, self.node.context), cuts_around }
    }
}
