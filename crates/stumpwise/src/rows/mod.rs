//! The seam between training and the place where the rows are: CPU, GPU or cluster.
//!
//! A back end implements [`Rows`]. It owns everything that has one entry for each row, executes
//! [`Step`]s and decides nothing. Every [`Reply`] is integer sums, a maximum, or rows keyed by
//! their number, so the replies of any sharding combine to the same result in any order.
//!
//! Terms:
//! - Rows are *numbered* across all shards, skipping those of weight 0.
//! - A *group* is a class that takes part in a fit. Regression has one group.
//! - A *code* is the number of a value's bin ([`Grid`]).
//! - A row adds an integer *amount* to each of a few *channels* ([`Channels`]).
//! - A *cell* holds the channels' sums over a node's rows in a run of codes of one feature.

#[cfg(any(test, feature = "conformance"))]
pub mod conformance;
pub(crate) mod formula;
mod grid;
mod log;
mod reply;
mod step;
mod store;
mod summary;

pub use grid::{Feature, Grid, Layout, cell_of};
pub use log::steps_to_replay;
pub use reply::{Entries, Reply};
pub use step::*;
pub use store::{Store, rows_within};
pub use summary::Summary;

use crate::{Dataset, Params, Result, Target, Threads};

/// A back end: some rows, and the arithmetic on them.
pub trait Rows: Send {
    /// Carries out a step. The state after it follows from the steps so far alone.
    fn execute(&mut self, step: &Step) -> Result<Reply>;

    /// Is told, before the first step, what fits to arrange its rows for. No model depends on it.
    fn foresee(&mut self, _params: &Params) {}

    /// Whether [`Rows::execute`] must be called on the thread that began the fit.
    fn needs_callers_thread(&self) -> bool {
        false
    }

    /// Parts that can each be searched on a thread of its own, if it has any.
    fn bands(&mut self) -> Vec<Band<'_>> {
        Vec::new()
    }

    /// The same binned rows with a state of their own, for a fit on these threads beside others.
    fn fork(&self, _threads: Threads) -> Option<Box<dyn Rows + '_>> {
        None
    }

    /// The caller's number of each row, if rows of weight 0 were skipped.
    fn kept_rows(&self) -> Option<&[u32]> {
        None
    }
}

/// A back end for [`Step::Sum`] and [`Step::Inspect`] on some of the features. Its overviews
/// begin with the first of those.
pub struct Band<'a> {
    /// The features. The bands of a back end cover them all, in order.
    pub features: std::ops::Range<usize>,
    /// What answers for them.
    pub rows: &'a mut dyn Rows,
}

impl Rows for Box<dyn Rows + '_> {
    fn bands(&mut self) -> Vec<Band<'_>> {
        (**self).bands()
    }

    fn execute(&mut self, step: &Step) -> Result<Reply> {
        (**self).execute(step)
    }

    fn foresee(&mut self, params: &Params) {
        (**self).foresee(params);
    }

    fn needs_callers_thread(&self) -> bool {
        (**self).needs_callers_thread()
    }

    fn fork(&self, threads: Threads) -> Option<Box<dyn Rows + '_>> {
        (**self).fork(threads)
    }

    fn kept_rows(&self) -> Option<&[u32]> {
        (**self).kept_rows()
    }
}

/// The targets of the rows with these numbers.
pub(crate) fn fetch_targets(rows: &mut dyn Rows, numbers: &[u64]) -> Result<Dataset<'static>> {
    rows.execute(&Step::Fetch { rows: numbers.to_vec(), features: false })?.into_rows()
}

/// Their classes. In regression all are of class 0.
pub(crate) fn fetch_classes(rows: &mut dyn Rows, numbers: &[u64]) -> Result<Vec<u32>> {
    Ok(match fetch_targets(rows, numbers)?.target {
        Target::Classes { codes, .. } => codes,
        Target::Values(values) => vec![0; values.len()],
    })
}

/// Forks for this many fits side by side, if the back end has any, and the threads of each.
pub(crate) fn forks(
    rows: &dyn Rows,
    count: usize,
    threads: Threads,
) -> Option<(Vec<Box<dyn Rows + '_>>, Threads)> {
    let each = if 2 * count > threads.count() { Threads::ONE } else { threads };
    Some(((0..count).map(|_| rows.fork(each)).collect::<Option<_>>()?, each))
}

/// Several back ends in this process, acting as one.
#[derive(Clone)]
pub struct Sharded<R> {
    shards: Vec<R>,
    threads: Threads,
}

impl<R: Rows> Sharded<R> {
    /// Joins shards whose row numbers do not overlap.
    pub fn new(shards: Vec<R>, threads: Threads) -> Self {
        Self { shards, threads }
    }

    /// The shards.
    pub fn shards(&self) -> &[R] {
        &self.shards
    }
}

impl<R: Rows> Rows for Sharded<R> {
    fn execute(&mut self, step: &Step) -> Result<Reply> {
        Reply::merge_all(self.threads.map(&mut self.shards, |shard| shard.execute(step)))
    }
}
