//! Typed device memory, and page-locked host memory.
//!
//! A [`Pool`] holds all device memory of one back end, and gives none back to the driver until it
//! is dropped, since the driver takes longer to allocate than most steps take. A [`Buffer`] owns a
//! piece of a pool, and a [`Slice`] is a view of one.
//!
//! All work on a pool goes through one stream, in order. So a buffer may be dropped while queued
//! work still uses it: whatever gets its memory next runs later.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytemuck::NoUninit;
use cudarc::driver::sys::CUresult;
use cudarc::driver::{DriverError, result};
use stumpwise::Result;

use super::driver::{Gpu, check, failure};

/// What the driver aligns its own allocations to. Kernels need 16.
const ALIGNMENT: usize = 256;

/// Small buffers are carved from allocations of this size.
const CHUNK_BYTES: usize = 32 << 20;

/// A buffer above this size gets an allocation of its own, so that little of a chunk is wasted.
const MAX_CARVED_BYTES: usize = CHUNK_BYTES / 4;

/// A view of an array on the device, laid out as the kernels' `Slice<T>`.
#[repr(C)]
pub struct Slice<T> {
    address: u64,
    len: u64,
    entries: PhantomData<T>,
}

impl<T> Clone for Slice<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Slice<T> {}

impl<T> Default for Slice<T> {
    fn default() -> Self {
        Self { address: 0, len: 0, entries: PhantomData }
    }
}

// SAFETY: it is two integers of one size, with no padding.
unsafe impl<T: 'static> NoUninit for Slice<T> {}

impl<T> Slice<T> {
    pub fn len(self) -> usize {
        self.len as usize
    }

    pub fn bytes(self) -> usize {
        self.len() * size_of::<T>()
    }

    pub fn address(self) -> u64 {
        self.address
    }

    /// # Panics
    /// If the range is out of bounds.
    pub fn range(self, Range { start, end }: Range<usize>) -> Self {
        assert!(start <= end && end <= self.len(), "a range is outside its device array");
        let address = self.address + (start * size_of::<T>()) as u64;
        Self { address, len: (end - start) as u64, ..self }
    }

    /// Splits off the first `len` entries.
    pub fn take(&mut self, len: usize) -> Self {
        let first = self.range(0..len);
        *self = self.range(len..self.len());
        first
    }

    /// The same bytes as entries of another type.
    pub(super) fn cast<U>(self) -> Slice<U> {
        assert!(self.address.is_multiple_of(align_of::<U>() as u64), "an array is not aligned");
        let len = (self.bytes() / size_of::<U>()) as u64;
        Slice { address: self.address, len, entries: PhantomData }
    }
}

/// An array on the device, whose memory goes back to its pool on drop.
pub struct Buffer<T> {
    slice: Slice<T>,
    /// All the memory that it was given.
    memory: Slice<u8>,
    pool: Arc<Pool>,
}

impl<T> Buffer<T> {
    pub fn slice(&self) -> Slice<T> {
        self.slice
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        self.pool.contents().free.entry(self.memory.len()).or_default().push(self.memory);
    }
}

pub(super) struct Pool {
    gpu: &'static Gpu,
    contents: Mutex<PoolContents>,
}

#[derive(Default)]
struct PoolContents {
    allocations: Vec<Slice<u8>>,
    /// The unused end of the last chunk.
    uncarved: Slice<u8>,
    /// The memory of dropped buffers, by size.
    free: HashMap<usize, Vec<Slice<u8>>>,
}

impl Pool {
    pub fn new(gpu: &'static Gpu) -> Arc<Self> {
        Arc::new(Self { gpu, contents: Mutex::default() })
    }

    fn contents(&self) -> MutexGuard<'_, PoolContents> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A buffer with any contents.
    pub fn allocate<T>(self: &Arc<Self>, len: usize) -> Result<Buffer<T>> {
        let bytes = len.checked_mul(size_of::<T>());
        let bytes = bytes.and_then(|bytes| bytes.max(1).checked_next_multiple_of(ALIGNMENT));
        let memory = self.find_memory(bytes.ok_or_else(|| failure("out of memory"))?)?;
        Ok(Buffer { slice: memory.cast().range(0..len), memory, pool: Arc::clone(self) })
    }

    fn find_memory(&self, bytes: usize) -> Result<Slice<u8>> {
        let mut contents = self.contents();
        if let Some(memory) = contents.free.get_mut(&bytes).and_then(Vec::pop) {
            return Ok(memory);
        }
        if bytes > MAX_CARVED_BYTES {
            return Ok(*contents.allocations.push_mut(self.ask_driver(bytes)?));
        }
        if bytes > contents.uncarved.len() {
            contents.uncarved = *contents.allocations.push_mut(self.ask_driver(CHUNK_BYTES)?);
        }
        Ok(contents.uncarved.take(bytes))
    }

    fn ask_driver(&self, bytes: usize) -> Result<Slice<u8>> {
        // SAFETY: only kernels and copies touch the memory.
        match unsafe { result::malloc_sync(bytes) } {
            Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => {
                let (free, total) = check(result::mem_get_info(), "asking about memory")?;
                let [needed, free, total] =
                    [bytes, free, total].map(|bytes| bytes.div_ceil(1 << 20));
                Err(failure(format_args!(
                    "out of memory: {needed} MiB more are needed, and GPU {} has {free} of {total} MiB free",
                    self.gpu.number
                )))
            }
            outcome => {
                let address = check(outcome, "allocating memory")?;
                Ok(Slice { address, len: bytes as u64, entries: PhantomData })
            }
        }
    }

    /// Whether a slice lies in this pool's memory, and not in that of one which may be gone.
    pub fn holds<T>(&self, slice: Slice<T>) -> bool {
        let end = slice.address + slice.bytes() as u64;
        let covers = |own: &Slice<u8>| own.address <= slice.address && end <= own.address + own.len;
        self.contents().allocations.iter().any(covers)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let Ok(_context) = self.gpu.enter() else { return };
        for allocation in &self.contents().allocations {
            // SAFETY: the address is ours. The stream shares the pool, and waits before it lets go.
            let _ = unsafe { result::free_sync(allocation.address) };
        }
    }
}

/// Host memory that the GPU can copy to and from while the host goes on.
pub struct Pinned {
    gpu: &'static Gpu,
    first: *mut u8,
    len: usize,
}

// SAFETY: it owns its memory.
unsafe impl Send for Pinned {}

impl Pinned {
    /// Its contents are arbitrary, and it is aligned for any number type.
    pub fn new(gpu: &'static Gpu, len: usize) -> Result<Self> {
        // SAFETY: the driver maps whole pages, and any bits are a valid byte.
        let first = check(unsafe { result::malloc_host(len.max(1), 0) }, "allocating host memory")?;
        Ok(Self { gpu, first: first.cast(), len })
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the allocation has this length, and lives as long as `self`.
        unsafe { std::slice::from_raw_parts_mut(self.first, self.len) }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        if let Ok(_context) = self.gpu.enter() {
            // SAFETY: the memory is ours, and whoever queued a copy with it has waited for that.
            let _ = unsafe { result::free_host(self.first.cast()) };
        }
    }
}
