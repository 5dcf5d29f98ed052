//! Features that the caller has on the device already.

use cudarc::driver::result;
use stumpwise::{Error, Result};

use crate::cuda::{Gpu, check, failure, owner_of};
use crate::kernels::DeviceColumn;

/// A two-dimensional array of floats in GPU memory.
#[derive(Clone, Copy, Debug)]
pub struct DeviceMatrix {
    /// The address of its first value.
    pub address: u64,
    /// Its numbers of rows and columns.
    pub shape: [usize; 2],
    /// The bytes from one row to the next, and from one column to the next.
    pub strides: [i64; 2],
    /// Whether it holds float64, as opposed to float32.
    pub is_double: bool,
}

impl DeviceMatrix {
    /// Refuses an array that this GPU cannot read, and waits for whatever is writing it.
    pub(super) fn check_on(&self, gpu: &Gpu) -> Result<()> {
        let size = if self.is_double { 8 } else { 4 };
        let offsets = [self.address as i64, self.strides[0], self.strides[1]];
        if offsets.iter().any(|bytes| bytes % size != 0) {
            return Err(Error::Data("the array on the GPU is not aligned for its type".into()));
        }
        let owner = owner_of(self.address)?;
        if owner != gpu.number {
            return Err(failure(format_args!(
                "the array is on GPU {owner}, so device must be cuda:{owner}"
            )));
        }
        check(result::ctx::synchronize(), "waiting for the array")
    }

    /// Its columns, which have no edges yet.
    pub(super) fn columns(&self) -> Vec<DeviceColumn> {
        let column = |feature: usize| DeviceColumn {
            address: self.address.wrapping_add_signed(feature as i64 * self.strides[1]),
            stride: self.strides[0],
            first_edge: 0,
            edge_count: 0,
            is_double: self.is_double.into(),
        };
        (0..self.shape[1]).map(column).collect()
    }
}
