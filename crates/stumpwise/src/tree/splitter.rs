//! Finds the best split of each node in a batch.
//!
//! Each feature block of the back end is searched on a thread of its own, and gives each node its
//! best split among those features. Within a block all nodes' searches advance together, so that
//! one [`Refine`] step serves them all. Results are compared in the order of their features, which
//! keeps the rule for ties whatever the blocks and threads are.

use stumpwise_model::{Result, SplitCondition, SplitRule, Threads};

use super::search::{BestSplit, CoarseCells, NodeContext, SharedCost, SplitPoint, SplitSearch};
use super::unseen::UnseenValues;
use crate::backend::{Client, CoarseHistograms, Refine, Step};
use crate::random::mix;

/// Rough times, by which [`Threads::for_work`] decides whether sharing pays: to score one sum of a
/// cell, and to sort and score one listed row. `benchmarks.scaling` measures these and the next.
const NANOSECONDS_PER_SUM: usize = 2;
const NANOSECONDS_PER_LISTED_ROW: usize = 20;

/// A node's features are shared among threads in parts of at least this many.
const MIN_FEATURES_PER_THREAD: usize = 4;

/// A node's best split.
#[derive(Clone, Debug)]
pub struct SplitInfo {
    pub condition: SplitCondition,
    /// The values whose side is yet to be chosen. Until then they go right.
    pub unseen: Option<UnseenValues>,
    /// Whether rounding values to float32 would move a row of the node across the threshold.
    pub needs_f64: bool,
    /// By how much it lowers the weighted impurity, in the units of the objective's weights.
    pub impurity_decrease: f64,
    /// By channel.
    pub left_sums: Vec<u64>,
}

/// Nodes that are searched together.
pub struct NodeBatch<'a> {
    pub nodes: &'a [NodeContext<'a>],
    /// How many features are drawn for each node.
    pub max_features: usize,
}

/// The histograms of a batch's nodes, in the same order.
pub enum BatchHistograms {
    /// The step that will build them.
    ToBuild(Step),
    /// Their coarse cells, from a back end with one feature block.
    Built(Vec<Vec<u64>>),
}

/// The search of one feature block.
struct BlockSearcher<'a> {
    client: Client<'a>,
    /// The step that builds the histograms, until it is sent.
    build: Option<&'a Step>,
    /// The block's part of each node's coarse histogram, once built.
    histograms: Vec<Vec<u64>>,
    /// For each node.
    shared_costs: &'a [SharedCost],
    threads: Threads,
}

/// The best split of each node among its drawn features.
pub fn find_best_splits(
    client: &mut Client,
    batch: &NodeBatch,
    histograms: BatchHistograms,
    threads: Threads,
) -> Result<Vec<Option<SplitInfo>>> {
    let (build, mut built) = match histograms {
        BatchHistograms::ToBuild(step) => (Some(step), Vec::new()),
        BatchHistograms::Built(cells) => (None, cells),
    };
    let all_features = client.features().len();
    let clients = client.split_by_features();
    let block_threads = if clients.len() > 1 { Threads::ONE } else { threads };
    let shared_costs: Vec<_> = batch.nodes.iter().map(|_| SharedCost::default()).collect();
    let searcher = |client| BlockSearcher {
        client,
        build: build.as_ref(),
        histograms: std::mem::take(&mut built),
        shared_costs: &shared_costs,
        threads: block_threads,
    };
    let mut blocks: Vec<_> = clients.into_iter().map(searcher).collect();
    let mut splits = vec![None; batch.nodes.len()];
    for drawn_features in FeatureDraw::sizes(batch.max_features, all_features) {
        let is_last_draw = drawn_features == all_features;
        let unsplit: Vec<usize> = (0..splits.len()).filter(|&at| splits[at].is_none()).collect();
        let by_block = threads.map(&mut blocks, |block| {
            let found = block.search(batch, &unsplit, drawn_features);
            if is_last_draw {
                // Memory is quickest to free on the thread that allocated it.
                block.histograms.clear();
            }
            found.map(Vec::into_iter)
        });
        let mut by_block = by_block.into_iter().collect::<Result<Vec<_>>>()?;
        for &at in &unsplit {
            let best = first_of_the_best(by_block.iter_mut().map(|found| found.next().flatten()));
            splits[at] = best.map(|best| SplitInfo::new(best, &batch.nodes[at]));
        }
        if splits.iter().all(Option::is_some) {
            break;
        }
    }
    Ok(splits)
}

/// The first of the cheapest splits, which come in the order of their features.
fn first_of_the_best(splits: impl Iterator<Item = Option<BestSplit>>) -> Option<BestSplit> {
    splits.flatten().reduce(|best, next| if next.cost < best.cost { next } else { best })
}

impl BlockSearcher<'_> {
    /// The best split of each node at these `positions` in the batch, among those of its drawn
    /// features that lie in this block.
    fn search(
        &mut self,
        batch: &NodeBatch,
        positions: &[usize],
        drawn_features: usize,
    ) -> Result<Vec<Option<BestSplit>>> {
        if batch.nodes.iter().any(|node| node.plan.prunes_on_device()) {
            return self.search_survivors(batch, positions, drawn_features);
        }
        if let Some(build) = self.build.take() {
            let reply = self.client.send_step(build)?;
            self.histograms = CoarseHistograms::try_from(reply)?.0;
        }
        let (features, histograms) = (self.client.features(), &self.histograms);
        let shared_costs = self.shared_costs;
        let sums: usize = positions.iter().map(|&at| histograms[at].len()).sum();
        let threads = self.threads.for_work(NANOSECONDS_PER_SUM * sums);
        // With fewer nodes than threads, each node's features are searched in several parts.
        let usable_threads = threads.count().min(features.len().div_ceil(MIN_FEATURES_PER_THREAD));
        let parts = usable_threads.div_ceil(positions.len().max(1)).max(1);
        let start_of = |part: usize| features.start + features.len() * part / parts;
        let tasks = positions.iter().flat_map(|&at| (0..parts).map(move |part| (at, part)));
        let searches = threads.map(tasks, |(at, part)| {
            let node = &batch.nodes[at];
            let coarse = CoarseCells { sums: &histograms[at], first_feature: features.start };
            let draw = FeatureDraw::new(node, drawn_features);
            let own_features = start_of(part)..start_of(part + 1);
            SplitSearch::new(node, &shared_costs[at], coarse, own_features, |feature| {
                draw.contains(feature)
            })
        });
        let mut searches = searches.into_iter().collect::<Result<Vec<_>>>()?;
        while self.refine(&mut searches)? {}
        let mut found = searches.into_iter().map(SplitSearch::finish);
        Ok(positions.iter().map(|_| first_of_the_best(found.by_ref().take(parts))).collect())
    }

    /// The same on a device that prunes. So little is left for the host that one thread does it.
    fn search_survivors(
        &mut self,
        batch: &NodeBatch,
        positions: &[usize],
        drawn_features: usize,
    ) -> Result<Vec<Option<BestSplit>>> {
        let nodes = || positions.iter().map(|&at| &batch.nodes[at]);
        let draws: Vec<_> = nodes().map(|node| FeatureDraw::new(node, drawn_features)).collect();
        let requests =
            nodes().zip(&draws).map(|(node, draw)| node.prune_request(|at| draw.contains(at)));
        let prune = batch.nodes[0].prune_step(requests.collect());
        let survivors = if let Some(build) = self.build.take() {
            let mut replies = self.client.send_steps(vec![build.clone(), prune.into()])?;
            self.histograms = CoarseHistograms::try_from(replies.remove(0))?.0;
            replies.remove(0).try_into()?
        } else {
            self.client.send(prune)?
        };
        let mut searches = Vec::with_capacity(positions.len());
        for ((&at, draw), runs) in positions.iter().zip(&draws).zip(survivors.0) {
            let node = &batch.nodes[at];
            let features = self.client.features();
            let coarse = CoarseCells { sums: &self.histograms[at], first_feature: features.start };
            // The host has the categories, and all features of a node that the device gave up on.
            let is_left = |feature: usize| {
                draw.contains(feature)
                    && (runs.is_none() || node.binning.features[feature].is_categorical)
            };
            let mut search =
                SplitSearch::new(node, &self.shared_costs[at], coarse, features, is_left)?;
            search.take_survivors(&runs.unwrap_or_default())?;
            searches.push(search);
        }
        while self.refine(&mut searches)? {}
        Ok(searches.into_iter().map(SplitSearch::finish).collect())
    }

    /// Answers the next request of every search in one step, and says whether there was any.
    fn refine(&mut self, searches: &mut [SplitSearch]) -> Result<bool> {
        let (requests, searches): (Vec<_>, Vec<_>) = searches
            .iter_mut()
            .map(|search| (search.next_request(), search))
            .filter(|(request, _)| !request.queries.is_empty())
            .unzip();
        if requests.is_empty() {
            return Ok(false);
        }
        let answers = self.client.send(Refine { requests })?.0;
        let lists = answers.iter().flat_map(|answer| &answer.listed);
        let rows: usize = lists.map(|listed| listed.values.len()).sum();
        let sums: usize = answers.iter().map(|answer| answer.cells.len()).sum();
        let work = NANOSECONDS_PER_LISTED_ROW * rows + NANOSECONDS_PER_SUM * sums;
        let answered = searches.into_iter().zip(answers);
        let take = |(search, answer): (&mut SplitSearch, _)| search.take_answer(answer);
        self.threads.for_work(work).map(answered, take).into_iter().collect::<Result<()>>()?;
        Ok(true)
    }
}

/// The features that are drawn for a node. Each feature gets random bits from the node's key, and
/// those with the lowest bits are drawn. So a larger draw contains a smaller one.
/// Of those, it contains only the ones that the node's interaction constraints allow.
pub struct FeatureDraw<'a> {
    allowed: Option<&'a [u32]>,
    key: u64,
    /// The highest bits of any drawn feature, or `None` if all are drawn.
    highest_bits: Option<u64>,
}

impl<'a> FeatureDraw<'a> {
    /// The numbers of features to draw in turn. As in scikit-learn, more are drawn for a node that
    /// the first cannot split: here twice as many each time.
    pub fn sizes(first: usize, all: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(first), move |&size| (size < all).then(|| all.min(2 * size)))
    }

    pub fn new(node: &'a NodeContext, count: usize) -> Self {
        let (key, features) = (node.key, node.binning.features.len());
        let highest_bits = (count < features).then(|| {
            let mut bits: Vec<_> = (0..features as u64).map(|feature| mix(key, feature)).collect();
            *bits.select_nth_unstable(count - 1).1
        });
        Self { allowed: node.allowed_features.as_deref(), key, highest_bits }
    }

    #[inline]
    pub fn contains(&self, feature: usize) -> bool {
        self.highest_bits.is_none_or(|highest| mix(self.key, feature as u64) <= highest)
            && self.allowed.is_none_or(|allowed| allowed.binary_search(&(feature as u32)).is_ok())
    }
}

impl SplitInfo {
    pub fn new(best: BestSplit, node: &NodeContext) -> Self {
        let mut needs_f64 = false;
        let mut unseen = (!best.has_missing).then_some(UnseenValues::Missing);
        let rule = match best.point {
            SplitPoint::Categories(bins) => {
                // Category k has bin k + 1, and bin 0 holds the missing values.
                let categories = |bins: &[usize]| bins.iter().map(|&bin| bin as u32 - 1).collect();
                unseen = (bins.right[0] != 0)
                    .then(|| UnseenValues::Categories { right: categories(&bins.right) });
                SplitRule::OneOf(categories(&bins.left))
            }
            // All values go left, and only the missing ones go right.
            SplitPoint::Between { next: None, .. } => SplitRule::AtMost(f64::INFINITY),
            SplitPoint::Between { value, next: Some(next) } => {
                // Neighbouring floats and infinities have no number halfway between them.
                let halfway = value / 2.0 + next / 2.0;
                let threshold = if value <= halfway && halfway < next { halfway } else { value };
                needs_f64 =
                    f64::from(value as f32) > threshold || threshold >= f64::from(next as f32);
                // Adding 0 turns -0 into 0.
                SplitRule::AtMost(threshold + 0.0)
            }
        };
        Self {
            unseen,
            condition: SplitCondition {
                feature: best.direction.feature,
                rule,
                missing_left: best.direction.missing_left,
            },
            needs_f64,
            impurity_decrease: (node.evaluator.cost.unsplit_cost - best.cost).max(0.0)
                * node.weight,
            left_sums: best.left_sums,
        }
    }
}
