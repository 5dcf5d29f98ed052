//! Where a fit runs.

use anyhow::{Result, bail};
use stumpwise::{CpuRows, Dataset, Params, RunOptions, Threads, Trainer};

use crate::Usage;

/// Bins the rows on the device that `run` names.
pub fn trainer<'a>(
    data: Dataset<'a>,
    params: &Params,
    run: &RunOptions,
) -> Result<Trainer<CpuRows<'a>>> {
    if run.device != "cpu" {
        bail!(Usage(format!("--device must be cpu, but is {:?}", run.device)));
    }
    let threads = Threads::new(run.n_jobs);
    Ok(Trainer::new(CpuRows::new(data, threads), params, threads)?)
}
