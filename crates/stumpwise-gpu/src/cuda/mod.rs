//! A typed layer over the CUDA driver. It knows nothing of boosting.

mod driver;
mod memory;
mod stream;

pub use driver::{Gpu, check, copy_to_host, failure, owner_of};
pub use memory::{Buffer, Pinned, Slice};
pub use stream::{Download, Grid, Kernel, Stream};
