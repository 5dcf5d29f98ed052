//! The CUDA back end of stumpwise: the CPU's model, byte for byte, from an NVIDIA GPU.
//!
//! The driver is loaded at run time and the kernels are embedded, so this builds anywhere.
//!
//! ```no_run
//! # fn train(data: stumpwise::Dataset) -> stumpwise::Result<()> {
//! use stumpwise::{FitOptions, Params, RunOptions};
//!
//! let (params, run) = (Params::default(), RunOptions { device: "cuda".into(), ..Default::default() });
//! let model = stumpwise_gpu::trainer(data, &params, &run)?.fit(&params, FitOptions::default())?.model;
//! # Ok(()) }
//! ```

mod driver;
mod histograms;
mod probes;
mod queue;
mod rows;
mod state;
mod table;

pub use rows::GpuRows;
use stumpwise::rows::Rows;
use stumpwise::{CpuRows, Dataset, Error, Params, Result, RunOptions, Threads, Trainer};
pub use table::DeviceMatrix;

/// The number of the GPU that [`RunOptions::device`] names, or `None` for the CPU.
pub fn gpu_number(device: &str) -> Result<Option<u32>> {
    let number = device.strip_prefix("cuda:").and_then(|number| number.parse().ok());
    match (device, number) {
        ("cpu", _) => Ok(None),
        ("cuda", _) => Ok(Some(0)),
        (_, Some(number)) => Ok(Some(number)),
        _ => Err(Error::Parameter {
            name: "device",
            expected: "cpu, cuda or cuda:N".into(),
            value: format!("{device:?}"),
        }),
    }
}

/// Bins the rows on the device that `run` names. It never falls back to another.
pub fn trainer<'a>(
    data: Dataset<'a>,
    params: &Params,
    run: &RunOptions,
) -> Result<Trainer<Box<dyn Rows + 'a>>> {
    let threads = Threads::new(run.n_jobs);
    let rows: Box<dyn Rows> = match gpu_number(&run.device)? {
        Some(number) => Box::new(GpuRows::new(data, number, threads)?),
        None => Box::new(CpuRows::new(data, threads)),
    };
    Trainer::new(rows, params, threads)
}
