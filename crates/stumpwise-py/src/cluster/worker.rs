//! A worker's end: some blocks of rows that answer steps as one.

use std::sync::Mutex;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use stumpwise::backend::{Backend, Reply, Step, steps_to_replay};
use stumpwise::{CpuBackend, Error, Threads};

use super::fingerprint::fingerprint;
use super::{decode, encode};
use crate::borrowed::{Borrowed, extend};
use crate::dataset::PyDataset;
use crate::errors::Result;

/// The blocks that one actor holds.
#[pyclass(name = "Shard", module = "stumpwise._engine")]
pub struct PyShard {
    /// Never locked: the mutex is there because Python's classes must be `Sync`.
    blocks: Borrowed<Mutex<Vec<CpuBackend<'static>>>>,
    threads: Threads,
    /// A checksum of each block as it was given.
    #[pyo3(get)]
    fingerprints: Vec<u64>,
}

#[pymethods]
impl PyShard {
    /// Takes each block with the number of rows of positive weight before it.
    #[new]
    fn new(py: Python, blocks: Vec<(Py<PyDataset>, u64)>, n_jobs: i64) -> Self {
        crate::allocator::keep_replies();
        let threads = Threads::new(Some(n_jobs));
        // Cutting blocks up further costs histograms, so it is done only to employ the threads.
        let within = if blocks.len() < threads.count() { threads } else { Threads::ONE };
        let open = |(data, first_row): &(Py<PyDataset>, u64)| {
            // SAFETY: the frozen data sets become the owner.
            let data = unsafe { extend(data.get()) }.dataset();
            (CpuBackend::part(data.view(), *first_row, within), fingerprint(data))
        };
        let (backends, fingerprints) = py.detach(|| threads.map(&blocks, open)).into_iter().unzip();
        Self { blocks: Borrowed::new(Mutex::new(backends), blocks), threads, fingerprints }
    }

    /// Carries out some steps, and gives their replies.
    fn execute(&mut self, py: Python, steps: PyBackedBytes) -> Result<Vec<u8>> {
        Ok(py.detach(|| {
            let steps: Vec<Step> = decode(&steps)?;
            encode(
                &steps
                    .iter()
                    .map(|step| self.answer(step))
                    .collect::<stumpwise::Result<Vec<_>>>()?,
            )
        })?)
    }

    /// Catches up with the shards that carried out these steps.
    fn replay(&mut self, py: Python, log: Vec<PyBackedBytes>) -> Result<()> {
        Ok(py.detach(|| {
            let messages = log.iter().map(|steps| decode(steps));
            let log: Vec<Step> = messages.collect::<stumpwise::Result<Vec<Vec<Step>>>>()?.concat();
            steps_to_replay(&log).into_iter().try_for_each(|step| self.answer(step).map(drop))
        })?)
    }
}

impl PyShard {
    /// Replies are merged as they come, since a worker may hold hundreds of blocks.
    fn answer(&mut self, step: &Step) -> stumpwise::Result<Reply> {
        let merged: Mutex<Option<Reply>> = Mutex::new(None);
        let threads = self.threads;
        let answer = |block: &mut dyn Backend| {
            let reply = block.execute(step)?;
            let mut all = merged.lock().expect("merging does not panic");
            *all = Some(match all.take() {
                Some(all) => all.merge(reply)?,
                None => reply,
            });
            Ok(())
        };
        let outcomes = self.blocks.with_mut(|blocks| {
            threads.map(blocks.get_mut().expect("it is never locked"), |block| answer(block))
        });
        outcomes.into_iter().collect::<stumpwise::Result<()>>()?;
        let merged = merged.into_inner().ok().flatten();
        merged.ok_or_else(|| Error::Backend("a worker was given no rows".into()))
    }
}
