//! The kernels in `kernels/`, as Rust sees them: their arguments, and the grids to run them on.

mod arguments;
mod mirror;

pub use arguments::*;

use crate::cuda::{Gpu, Grid};

/// The blocks that a pass over the rows gives each processor. Several rounds of blocks even out
/// their ends, and each block costs clearing and adding up its own sums.
const BLOCKS_PER_PROCESSOR: usize = 12;

/// Threads that run in step.
pub const WARP_SIZE: usize = 32;

/// Exactly this many blocks of the usual size.
pub fn grid_of(blocks: usize) -> Grid {
    Grid { blocks, threads: THREADS as usize, shared_bytes: 0 }
}

/// A grid for a kernel that shares this many items out among however many threads it gets.
pub fn grid_for(gpu: &Gpu, items: usize) -> Grid {
    grid_of(items.div_ceil(THREADS as usize).min(BLOCKS_PER_PROCESSOR * gpu.processors))
}
