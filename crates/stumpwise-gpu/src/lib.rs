//! The CUDA back end of stumpwise: the CPU's model, byte for byte, from an NVIDIA GPU.
//!
//! The driver is loaded at run time and the kernels are embedded, so this builds anywhere.
//!
//! ```no_run
//! # fn train(data: stumpwise::Dataset) -> stumpwise::Result<()> {
//! use stumpwise::{FitOptions, Params, Threads, Trainer};
//! use stumpwise_gpu::GpuBackend;
//!
//! let (params, threads) = (Params::default(), Threads::default());
//! let mut trainer = Trainer::new(GpuBackend::new(data, 0, threads)?, &params, threads)?;
//! let model = trainer.fit(&params, FitOptions::default())?.model;
//! # Ok(()) }
//! ```
//!
//! The terms are those of [`stumpwise::backend`]. The *device* is the GPU, and a *kernel* is a
//! function that runs on it. The constants that tune the kernels are reasoned from how GPUs work,
//! and not measured. `python -m benchmarks.gpu` is the benchmark by which to set them.
//!
//! # Safety on the device
//!
//! Kernels do not check their indices, so three rules keep safe callers within bounds:
//!
//! - Device memory is named only by typed slices, which come from allocations and never from an
//!   address. The exceptions, [`GpuBackend::on_device`] and [`copy_to_host`], are `unsafe`.
//! - Every row, node, feature, bin and length in a step is checked before anything is launched.
//! - Launching is `unsafe`, and each launch says which of those checks it relies on.

mod backend;
mod cuda;
mod fit;
mod kernels;
mod table;
mod validate;

pub use backend::GpuBackend;
pub use cuda::copy_to_host;
pub use table::DeviceMatrix;
