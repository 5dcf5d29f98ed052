//! Several back ends in this process that act as one.

use stumpwise_model::{Result, Threads};

use super::{Backend, Location, Reply, Step, Workload};

/// Sends each step to all its shards, and merges their replies.
///
/// The shards are parts of one table, so only whoever cut it up knows where their rows were in it.
/// [`ShardedBackend::with_kept_rows`] passes that on.
#[derive(Clone)]
pub struct ShardedBackend<B> {
    shards: Vec<B>,
    threads: Threads,
    kept_rows: Option<Vec<u32>>,
}

impl<B: Backend> ShardedBackend<B> {
    /// Joins shards whose row numbers do not overlap.
    pub fn new(shards: Vec<B>, threads: Threads) -> Self {
        Self { shards, threads, kept_rows: None }
    }

    /// Sets what [`Backend::kept_rows`] gives, for a table with rows of sample weight 0.
    pub fn with_kept_rows(self, kept_rows: Option<Vec<u32>>) -> Self {
        Self { kept_rows, ..self }
    }

    /// The shards.
    pub fn shards(&self) -> &[B] {
        &self.shards
    }

    /// The same, to be changed.
    pub fn shards_mut(&mut self) -> &mut [B] {
        &mut self.shards
    }
}

impl<B: Backend> Backend for ShardedBackend<B> {
    fn execute(&mut self, step: &Step) -> Result<Reply> {
        let mut replies = self.threads.map(&mut self.shards, |shard| shard.execute(step));
        // These replies are large, so the threads merge them pair by pair.
        while replies.len() > 2 && matches!(step, Step::BuildHistograms(_) | Step::Refine(_)) {
            let mut rest = replies.into_iter();
            let pairs = std::iter::from_fn(|| Some((rest.next()?, rest.next())));
            replies = self
                .threads
                .map(pairs, |(first, second)| Reply::merge_all([first].into_iter().chain(second)));
        }
        Reply::merge_all(replies)
    }

    fn location(&self) -> Location {
        self.shards.first().map_or(Location::Host, Backend::location)
    }

    fn expect_workload(&mut self, workload: Workload) {
        self.shards.iter_mut().for_each(|shard| shard.expect_workload(workload));
    }

    fn kept_rows(&self) -> Option<&[u32]> {
        self.kept_rows.as_deref()
    }
}
