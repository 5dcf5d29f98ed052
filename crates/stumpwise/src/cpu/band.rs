//! Some features' histograms, with a copy of the rows' state.

use std::ops::Range;

use super::shard::Shard;
use crate::rows::{Reply, Rows, Sharded, Step};
use crate::{Result, Threads};

#[derive(Clone)]
#[repr(align(128))]
pub struct CpuBand<'a> {
    pub features: Range<usize>,
    pub shards: Sharded<Shard<'a>>,
    /// A step whose reply another band gave. It is carried out just before the next one, on that
    /// step's thread.
    pub postponed: Option<Step>,
}

impl<'a> CpuBand<'a> {
    pub fn new(features: Range<usize>, shards: &[Shard<'a>], threads: Threads) -> Self {
        let shards = shards.iter().map(|shard| shard.for_band(&features)).collect();
        Self { features, shards: Sharded::new(shards, threads), postponed: None }
    }
}

impl Rows for CpuBand<'_> {
    fn execute(&mut self, step: &Step) -> Result<Reply> {
        // A new fit makes it needless, and a clone has no state to apply it to.
        if let Some(earlier) = self.postponed.take().filter(|_| !matches!(step, Step::Start(_))) {
            self.shards.execute(&earlier)?;
        }
        self.shards.execute(step)
    }
}
