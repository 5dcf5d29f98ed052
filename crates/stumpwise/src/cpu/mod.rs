//! The back end for rows in this process's memory.
//!
//! Threads share a table by rows, by features or both ([`division`]). So a [`CpuBackend`] is a list
//! of feature blocks, each block is a list of shards, and each [`Shard`] carries out steps on one
//! thread. The terms of [`backend`](crate::backend) apply, and these:
//!
//! - A *feature group* is up to 32 neighbouring dense features, or a run of sparse ones, whose bins
//!   are stored row by row and summed together ([`binned`]).
//! - The *bin index* lists a feature's rows by bin. It finds the few rows that a query or a split is
//!   about, without a pass over the node.
//! - A *batch* is some rows with their contributions, gathered so that each feature group can add
//!   them in turn ([`batch`]).
//! - Inside a shard, a *row* is counted from the shard's first.
//!
//! | Steps | Modules |
//! |---|---|
//! | Binning | [`binned`], [`bin_mapper`] |
//! | Building histograms | [`build`], [`histogram`], [`dense`], [`gather`] |
//! | Refining | [`refine`], [`find`] |
//! | Partitioning | [`partition`], [`split_rows`], [`row_set`] |
//! | Lending rows to the host | [`local`] |
//! | Weights and samples | [`weights`], [`sample`] |
//! | Scores | [`scores`], [`gradients`], [`losses`], [`line_search`], [`residuals`], [`r2`] |
//! | All | [`shard`] hands each step to its module, and [`state`] holds what a fit knows of each row |
//!
//! # Invariants
//!
//! - The table and its bins never change once they are made, and all blocks and forks share them.
//! - Every feature block gets every step, so all have the same weights, scores and nodes.
//! - A step may stop halfway, for lack of memory or on an interrupt. That ends the fit, and the next
//!   one starts from nothing but the bins.

mod batch;
mod bin_mapper;
mod binned;
mod buffer;
mod build;
mod dense;
mod division;
mod feature_block;
mod find;
mod gather;
mod gradients;
mod histogram;
mod line_search;
mod local;
mod losses;
mod partition;
mod r2;
mod refine;
mod residuals;
mod row_set;
mod sample;
mod scores;
mod shard;
mod split_rows;
mod state;
#[cfg(test)]
pub(crate) mod tests;
mod weights;

use std::sync::Arc;

use stumpwise_model::{Dataset, Result, Threads};

use crate::backend::{
    Backend, Binning, Done, FeatureBlock, ListedRows, LocalRows, Refine, RefineRequest, Reply,
    RowStore, ShardCount, Step, Workload, out_of_order,
};
use binned::BinnedRows;
use division::Division;
use feature_block::CpuFeatureBlock;
use shard::Shard;

/// Up to this many rows are partitioned in less time than it takes to hand a step to another core.
/// `benchmarks.scaling` measures it, in the small tables of two threads against one.
const MAX_ROWS_PARTITIONED_ALONE: usize = 16_000;

/// Rows in this process's memory. A clone shares the table and its bins, and is ready for a fit
/// of its own.
#[derive(Clone)]
pub struct CpuBackend<'a> {
    store: Arc<RowStore<'a>>,
    /// Empty until the rows are binned.
    blocks: Vec<CpuFeatureBlock<'a>>,
    division: Division,
    threads: Threads,
}

impl<'a> CpuBackend<'a> {
    /// Holds a whole data set.
    pub fn new(data: Dataset<'a>, threads: Threads) -> Self {
        Self::part(data, 0, threads)
    }

    /// Holds one part of a data set, after parts with `first_row` rows of positive weight.
    pub fn part(data: Dataset<'a>, first_row: u64, threads: Threads) -> Self {
        let workload = Workload::usual(data.target().task());
        let store = Arc::new(RowStore::new(data, first_row));
        let division = Division::new(store.data(), workload, threads);
        Self { store, blocks: Vec::new(), division, threads }
    }

    /// Bins every shard once, and gives each feature block a copy of it that shares those bins.
    fn bin(&mut self, binning: &Binning) -> Result<Reply> {
        let table = self.store.data().table();
        BinnedRows::check_memory(table)?;
        let block_features = self.division.feature_ranges(table);
        let shards = self.threads.map(self.division.row_ranges(table), |rows| {
            Shard::new(self.store.clone(), rows, binning, &block_features, self.threads)
        });
        let shards = shards.into_iter().collect::<Result<Vec<_>>>()?;
        let block = |features| CpuFeatureBlock::new(features, &shards, self.threads);
        self.blocks = block_features.into_iter().map(block).collect();
        Reply::merge_all(shards.iter().map(|shard| Ok(shard.occupancy().into())))
    }

    /// Whether the first block should partition now, on this thread, and the others with their next
    /// step. Each block can owe only one.
    fn can_defer_partition(&self) -> bool {
        self.blocks.len() > 1
            && self.store.data().table().rows() <= MAX_ROWS_PARTITIONED_ALONE
            && self.blocks.iter().all(|block| block.deferred.is_none())
    }

    /// Sends a step to every feature block, and joins their replies.
    fn execute_on_blocks(&mut self, step: &Step) -> Result<Reply> {
        let execute = |block: &mut CpuFeatureBlock| match step {
            Step::Refine(refine) => block.execute(&queries_of_block(refine, block).into()),
            _ => block.execute(step),
        };
        let replies = self.threads.map(&mut self.blocks, execute).into_iter();
        let joined = replies.reduce(|all, next| Ok(join_replies(all?, next?)));
        joined.unwrap_or_else(|| Err(out_of_order()))
    }
}

/// The same requests, with only the queries on a block's features.
fn queries_of_block(refine: &Refine, block: &CpuFeatureBlock) -> Refine {
    let own_part = |request: &RefineRequest| {
        let queries = request.queries.iter().copied();
        let own = queries.filter(|query| block.features.contains(&(query.feature as usize)));
        RefineRequest { node: request.node, queries: own.collect() }
    };
    Refine { requests: refine.requests.iter().map(own_part).collect() }
}

/// Appends the next feature block's cells and rows to those of the blocks before it. To every other
/// step all blocks give the same reply.
fn join_replies(mut all: Reply, next: Reply) -> Reply {
    match (&mut all, next) {
        (Reply::CoarseHistograms(all), Reply::CoarseHistograms(next)) => {
            all.0.iter_mut().zip(next.0).for_each(|(cells, more)| cells.extend(more));
        }
        (Reply::Refinements(all), Reply::Refinements(next)) => {
            for (answer, more) in all.0.iter_mut().zip(next.0) {
                answer.cells.extend(more.cells);
                answer.listed.iter_mut().zip(more.listed).for_each(|(own, more)| append(own, more));
            }
        }
        _ => {}
    }
    all
}

fn append(listed: &mut ListedRows, more: ListedRows) {
    listed.ends.extend(more.ends.iter().map(|end| end + listed.values.len()));
    listed.values.extend(more.values);
    listed.classes.extend(more.classes);
    listed.contributions.extend(more.contributions);
}

impl Backend for CpuBackend<'_> {
    fn execute(&mut self, step: &Step) -> Result<Reply> {
        match step {
            Step::DescribeTable(step) => Ok(self.store.describe(step)?.into()),
            Step::CountShards(_) => Ok(ShardCount(self.division.shards).into()),
            Step::EncodeTable(step) => {
                Arc::make_mut(&mut self.store).encode(step)?;
                Ok(Done.into())
            }
            Step::FetchRows(step) => Ok(self.store.fetch(step).into()),
            Step::BinFeatures(step) => self.bin(&step.binning),
            Step::PartitionNodes(_) if self.can_defer_partition() => {
                self.blocks[1..].iter_mut().for_each(|block| block.deferred = Some(step.clone()));
                self.blocks[0].execute(step)
            }
            _ => self.execute_on_blocks(step),
        }
    }

    fn expect_workload(&mut self, workload: Workload) {
        self.division = Division::new(self.store.data(), workload, self.threads);
    }

    fn feature_blocks(&mut self) -> Vec<FeatureBlock<'_>> {
        let blocks = self.blocks.iter_mut();
        blocks
            .map(|block| FeatureBlock { features: block.features.clone(), backend: block })
            .collect()
    }

    fn local_rows(&mut self) -> Option<&mut dyn LocalRows> {
        Some(self)
    }

    fn fork(&self, threads: Threads) -> Option<Box<dyn Backend + '_>> {
        if threads.count() > 1 {
            return Some(Box::new(self.clone()));
        }
        // On one thread, several blocks would only repeat each other's work on the rows.
        let all_features = 0..self.blocks.last()?.features.end;
        let block = CpuFeatureBlock::new(all_features, self.blocks[0].shards.shards(), threads);
        Some(Box::new(Self { store: self.store.clone(), blocks: vec![block], threads, ..*self }))
    }

    fn kept_rows(&self) -> Option<&[u32]> {
        self.store.kept_rows()
    }
}
