//! Arrays on a GPU, which Python describes by the CUDA array interface.

use numpy::PyReadwriteArray1;
use pyo3::prelude::*;
use stumpwise::{Dataset, Device, Error, RunOptions, Threads};
use stumpwise_gpu::{DeviceMatrix, GpuBackend};

use crate::errors::Result;

/// A `stumpwise._device.DeviceFeatures`. Python holds the array for as long as the call lasts.
#[derive(FromPyObject)]
pub struct DeviceFeatures {
    address: u64,
    shape: [usize; 2],
    strides: [i64; 2],
    is_double: bool,
}

/// What opens the GPU back end for a [`Trainer`](stumpwise::Trainer). If `features` are given, the
/// data set has only the target and the weights.
pub fn gpu_opener<'a>(
    features: Option<DeviceFeatures>,
    run: &RunOptions,
) -> stumpwise::Result<impl FnOnce(Dataset<'a>, u32, Threads) -> stumpwise::Result<GpuBackend<'a>>>
{
    if features.is_some() && run.device()? == Device::Cpu {
        let problem = "X is on a GPU: set device=\"cuda\", or copy it to the host";
        return Err(Error::Data(problem.into()));
    }
    Ok(move |data, gpu, threads| match features {
        Some(DeviceFeatures { address, shape, strides, is_double }) => {
            let matrix = DeviceMatrix { address, shape, strides, is_double };
            // SAFETY: the trainer does not outlast the call, for which Python holds the array.
            unsafe { GpuBackend::on_device(matrix, data, gpu, threads) }
        }
        None => GpuBackend::new(data, gpu, threads),
    })
}

/// Fills `out` with the bytes of GPU memory that begin at `address`.
#[pyfunction]
pub fn copy_from_device(py: Python, address: u64, mut out: PyReadwriteArray1<u8>) -> Result<()> {
    let out = out.as_slice_mut().map_err(PyErr::from)?;
    // SAFETY: Python holds the array that these bytes belong to.
    Ok(py.detach(|| unsafe { stumpwise_gpu::copy_to_host(address, out) })?)
}
