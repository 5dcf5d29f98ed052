//! Memory for the hot loops: aligned to cache lines, reused from node to node, and prefetched.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use bytemuck::Zeroable;
use stumpwise_model::support::{memory_capacity, try_zeroed_vec};
use stumpwise_model::{Error, Result, limits};

const CACHE_LINE_BYTES: usize = 64;

/// The bytes in all buffers of at least [`MIN_COUNTED_BYTES`]. The system counts a buffer only once
/// it is written to, so without this, shards that start together would each find room for theirs.
static COUNTED_BYTES: AtomicUsize = AtomicUsize::new(0);

/// Smaller buffers come and go too often for threads to share a counter of them.
const MIN_COUNTED_BYTES: usize = 1 << 20;

/// A slice that starts on a cache line and, if large, asks for huge pages.
pub struct AlignedBuffer<T> {
    memory: Vec<T>,
    start: usize,
    len: usize,
}

impl<T: Zeroable> AlignedBuffer<T> {
    /// `what` names its contents, for the error if it does not fit in memory.
    pub fn zeroed(what: &'static str, len: usize) -> Result<Self> {
        let memory: Vec<T> = try_zeroed_vec(what, &[len + CACHE_LINE_BYTES / size_of::<T>()])?;
        let start = memory.as_ptr().align_offset(CACHE_LINE_BYTES).min(memory.len() - len);
        if let Some(bytes) = counted_bytes::<T>(len) {
            let add = |all: usize| Some(all + bytes).filter(|&all| all <= memory_capacity());
            COUNTED_BYTES
                .fetch_update(Relaxed, Relaxed, add)
                .map_err(|_| Error::out_of_memory(what, bytes))?;
        }
        Ok(Self { memory, start, len })
    }
}

fn counted_bytes<T>(len: usize) -> Option<usize> {
    Some(len * size_of::<T>()).filter(|&bytes| bytes >= MIN_COUNTED_BYTES)
}

impl<T> Drop for AlignedBuffer<T> {
    fn drop(&mut self) {
        if let Some(bytes) = counted_bytes::<T>(self.len) {
            COUNTED_BYTES.fetch_sub(bytes, Relaxed);
        }
    }
}

impl<T> Default for AlignedBuffer<T> {
    fn default() -> Self {
        Self { memory: Vec::new(), start: 0, len: 0 }
    }
}

impl<T> Deref for AlignedBuffer<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.memory[self.start..self.start + self.len]
    }
}

impl<T> DerefMut for AlignedBuffer<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.memory[self.start..self.start + self.len]
    }
}

/// Large histogram buffers that are out of use. The allocator would give their pages back to the
/// system, and fault them in again for the next node.
///
/// `benchmarks.grid --groups Columns "Depth and rounds"` measures its limits.
#[derive(Default)]
pub struct BufferPool(Mutex<Vec<AlignedBuffer<u64>>>);

impl BufferPool {
    /// The allocator itself reuses buffers of fewer sums than this, 32 KiB.
    const MIN_SUMS: usize = 1 << 12;
    /// Past this many sums in the pool, 2 MiB, the oldest buffers are freed.
    const MAX_SUMS: usize = 1 << 18;
    /// But this many stay whatever their size, which is enough for a pair of children.
    const MIN_BUFFERS: usize = 2;

    pub fn zeroed(&self, len: usize) -> Result<AlignedBuffer<u64>> {
        let Some(mut buffer) = self.take(len) else { return Self::allocate(len) };
        buffer.fill(0);
        Ok(buffer)
    }

    /// A buffer with any contents, for a caller that overwrites all of it.
    pub fn for_overwriting(&self, len: usize) -> Result<AlignedBuffer<u64>> {
        self.take(len).map_or_else(|| Self::allocate(len), Ok)
    }

    fn allocate(len: usize) -> Result<AlignedBuffer<u64>> {
        // The loop that fills a histogram has offsets of 32 bits.
        limits::check("sums in the histogram of neighbouring features", len, u32::MAX as usize)?;
        AlignedBuffer::zeroed("a node's histogram", len)
    }

    fn take(&self, len: usize) -> Option<AlignedBuffer<u64>> {
        let mut buffers = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let at = buffers.iter().rposition(|buffer| buffer.len == len)?;
        Some(buffers.remove(at))
    }

    pub fn give_back(&self, buffer: AlignedBuffer<u64>) {
        if buffer.len < Self::MIN_SUMS {
            return;
        }
        let mut buffers = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        while buffers.len() > Self::MIN_BUFFERS
            && buffers.iter().map(|buffer| buffer.len).sum::<usize>() > Self::MAX_SUMS
        {
            buffers.remove(0);
        }
        buffers.push(buffer);
    }
}

/// Starts to load the cache line at `address`, which need not be valid.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
}

/// Starts to load up to this many cache lines from the start of a slice.
#[inline(always)]
pub fn prefetch_lines<T>(items: &[T], lines: usize) {
    let by_line = items.chunks(CACHE_LINE_BYTES / size_of::<T>());
    by_line.take(lines).for_each(|line| prefetch(line.as_ptr()));
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn buffers_that_are_not_written_yet_count_against_the_memory() {
        let allocate = || AlignedBuffer::<u8>::zeroed("the scores", memory_capacity() / 5 * 3);
        let both = [allocate(), allocate()];
        assert!(matches!(both[1], Err(Error::OutOfMemory { what: "the scores", .. })));
    }
}
