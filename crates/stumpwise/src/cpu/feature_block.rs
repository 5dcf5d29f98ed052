//! The histograms of a run of features, with a copy of every row's state.

use std::ops::Range;

use stumpwise_model::{Result, Threads};

use super::shard::Shard;
use crate::backend::{Backend, Reply, ShardedBackend, Step};

/// Each is written by a thread of its own, so none shares a cache line with another.
#[derive(Clone)]
#[repr(align(128))]
pub struct CpuFeatureBlock<'a> {
    pub features: Range<usize>,
    pub shards: ShardedBackend<Shard<'a>>,
    /// A step whose reply another block gave. It is carried out just before the next one, on that
    /// step's thread.
    pub deferred: Option<Step>,
}

impl<'a> CpuFeatureBlock<'a> {
    /// A block that shares the bins of these shards. No feature group may straddle its borders.
    pub fn new(features: Range<usize>, shards: &[Shard<'a>], threads: Threads) -> Self {
        let shards = shards.iter().map(|shard| shard.for_features(&features)).collect();
        Self { features, shards: ShardedBackend::new(shards, threads), deferred: None }
    }

    /// Carries out the deferred step, if there is one.
    pub fn catch_up(&mut self) -> Result<()> {
        self.deferred.take().map_or(Ok(()), |step| self.shards.execute(&step).map(drop))
    }
}

impl Backend for CpuFeatureBlock<'_> {
    fn execute(&mut self, step: &Step) -> Result<Reply> {
        // A new fit makes the deferred step needless, and a clone has no state to apply it to.
        self.deferred.take_if(|_| matches!(step, Step::StartFit(_)));
        self.catch_up()?;
        self.shards.execute(step)
    }
}
