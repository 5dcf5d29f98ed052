//! The back end for rows in this process's memory.
//!
//! A tall table is cut into a shard for each thread. Within a shard, any spare threads share
//! the features and the nodes.

mod binned;
mod buffer;
mod coder;
mod histogram;
mod inspect;
mod route;
mod row_set;
mod scores;
mod shard;
mod sum;
mod weights;

use std::sync::Arc;

use crate::rows::{Reply, Rows, Sharded, Step, Store};
use crate::{Dataset, Result, Threads};
use shard::Shard;

/// A shard keeps histograms of its own, which pays only with this many rows.
const ROWS_FOR_A_SHARD: usize = 20_000;

/// Rows in this process's memory. A clone shares the table and its bins, and is ready for a fit
/// of its own.
#[derive(Clone)]
pub struct CpuRows<'a> {
    store: Arc<Store<'a>>,
    shards: Sharded<Shard<'a>>,
    threads: Threads,
}

impl<'a> CpuRows<'a> {
    /// Holds a whole data set.
    pub fn new(data: Dataset<'a>, threads: Threads) -> Self {
        Self::part(data, 0, threads)
    }

    /// Holds one part of a data set, after parts with `first_row` rows of positive weight.
    pub fn part(data: Dataset<'a>, first_row: u64, threads: Threads) -> Self {
        Self {
            store: Arc::new(Store::new(data, first_row)),
            shards: Sharded::new(Vec::new(), threads),
            threads,
        }
    }

    fn shard_count(&self) -> usize {
        let table = self.store.data().table();
        let rows_each = ROWS_FOR_A_SHARD.max(64 * table.columns().len());
        (table.rows() / rows_each).clamp(1, self.threads.count())
    }

    fn make_shards(&mut self) {
        let (rows, count) = (self.store.data().table().rows(), self.shard_count());
        let inner = if 2 * count > self.threads.count() { Threads::ONE } else { self.threads };
        let shard = |at: usize| {
            Shard::new(self.store.clone(), rows * at / count..rows * (at + 1) / count, inner)
        };
        self.shards = Sharded::new((0..count).map(shard).collect(), self.threads);
    }
}

impl Rows for CpuRows<'_> {
    fn execute(&mut self, step: &Step) -> Result<Reply> {
        match step {
            Step::Describe { categorical, rows } => {
                let mut summary = self.store.describe(categorical, rows.as_deref())?;
                summary.parts = self.shard_count();
                Ok(Reply { summary: Some(summary.into()), ..Reply::default() })
            }
            Step::Adopt { schema, heaviest } => {
                Arc::make_mut(&mut self.store).adopt(schema, *heaviest)?;
                self.make_shards();
                Ok(Reply::default())
            }
            Step::Fetch { rows, features } => Ok(self.store.fetch(rows, *features)),
            _ => self.shards.execute(step),
        }
    }

    fn fork(&self) -> Option<Box<dyn Rows + '_>> {
        Some(Box::new(self.clone()))
    }

    fn kept_rows(&self) -> Option<&[u32]> {
        self.store.kept_rows()
    }
}
