//! A queue of copies and kernels, and the memory that their arguments and results pass through.
//!
//! Work is queued in *batches*, and the host waits only when it needs a result. Small arguments
//! gather in a page-locked *staging buffer* and go up in one copy before the next launch. Results
//! come down into another. Both are emptied when a batch ends, and so is all *scratch* memory.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::{NoUninit, Pod};
use cudarc::driver::{result, sys};
use stumpwise::Result;

use super::driver::{Gpu, check, failure};
use super::memory::{Buffer, Pinned, Pool, Slice};

/// The size of each staging buffer. Page-locking is slow, and what does not fit takes a way that
/// costs a wait of its own.
const STAGING_BYTES: usize = 4 << 20;

/// Up to this size, zeros go up with the arguments, which saves a call to the driver.
const MAX_STAGED_ZEROS: usize = 16 << 10;

/// The alignment of the kernels' widest reads.
const STAGING_ALIGNMENT: usize = 16;

/// A kernel that takes one argument, of type `A`.
pub struct Kernel<A> {
    pub name: &'static str,
    pub argument: PhantomData<A>,
}

/// The blocks of a launch, the threads in each, and its dynamic shared memory.
#[derive(Clone, Copy)]
pub struct Grid {
    pub blocks: usize,
    pub threads: usize,
    pub shared_bytes: usize,
}

/// An array on its way to the host, for [`Stream::receive`] in the same batch.
#[derive(Clone)]
pub enum Download<T> {
    /// These bytes of the staging buffer will hold it.
    Staged(Range<usize>),
    Arrived(Vec<T>),
}

pub struct Stream {
    pub gpu: &'static Gpu,
    handle: sys::CUstream,
    /// Whether anything was queued since the last wait.
    is_busy: bool,
    uploads: Pinned,
    /// The copy of `uploads` on the device.
    uploaded: Buffer<u8>,
    /// The bytes of `uploads` that are filled and not yet sent.
    unsent: Range<usize>,
    downloads: Pinned,
    download_bytes: usize,
    scratch: Vec<Buffer<u8>>,
    pool: Arc<Pool>,
}

// SAFETY: a stream may be used from any thread, and `&mut self` keeps it to one at a time.
unsafe impl Send for Stream {}

impl Stream {
    pub fn new(gpu: &'static Gpu) -> Result<Self> {
        let pool = Pool::new(gpu);
        let kind = result::stream::StreamKind::NonBlocking;
        Ok(Self {
            gpu,
            is_busy: false,
            uploads: Pinned::new(gpu, STAGING_BYTES)?,
            uploaded: pool.allocate(STAGING_BYTES)?,
            unsent: 0..0,
            downloads: Pinned::new(gpu, STAGING_BYTES)?,
            download_bytes: 0,
            scratch: Vec::new(),
            pool,
            handle: check(result::stream::create(kind), "making a stream")?,
        })
    }

    /// An array with any contents.
    pub fn allocate<T>(&self, len: usize) -> Result<Buffer<T>> {
        self.pool.allocate(len)
    }

    /// A lasting copy on the device.
    pub fn upload<T: NoUninit>(&mut self, values: &[T]) -> Result<Buffer<T>> {
        let buffer = self.allocate(values.len())?;
        self.copy_in(buffer.slice(), values).map(|()| buffer)
    }

    /// An array with any contents, until the batch ends.
    pub fn scratch<T>(&mut self, len: usize) -> Result<Slice<T>> {
        // With few different sizes, the pool mostly has one to hand.
        let bytes = len.saturating_mul(size_of::<T>()).checked_next_power_of_two();
        let buffer = self.scratch.push_mut(self.pool.allocate(bytes.unwrap_or(usize::MAX))?);
        Ok(buffer.slice().cast().range(0..len))
    }

    /// An array of zeros, until the batch ends.
    pub fn zeros<T>(&mut self, len: usize) -> Result<Slice<T>> {
        if let Some(zeros) = [0u8; MAX_STAGED_ZEROS].get(..len.saturating_mul(size_of::<T>())) {
            return Ok(self.stage(zeros)?.cast());
        }
        let slice = self.scratch(len)?;
        self.fill_zero(slice).map(|()| slice)
    }

    /// A copy on the device, until the batch ends.
    pub fn stage<T: NoUninit>(&mut self, values: &[T]) -> Result<Slice<T>> {
        let start = self.unsent.end.next_multiple_of(STAGING_ALIGNMENT);
        let place = start..start + size_of_val(values);
        if place.end > STAGING_BYTES {
            let slice = self.scratch(values.len())?;
            return self.copy_in(slice, values).map(|()| slice);
        }
        self.uploads.bytes()[place.clone()].copy_from_slice(bytemuck::cast_slice(values));
        self.unsent.end = place.end;
        Ok(self.uploaded.slice().range(place).cast())
    }

    /// The address of a slice that work is about to be queued on.
    fn target<T>(&mut self, slice: Slice<T>) -> Result<u64> {
        self.is_busy = true;
        let address = self.pool.holds(slice).then_some(slice.address());
        address.ok_or_else(|| failure("an array belongs to another stream"))
    }

    pub fn fill_zero<T>(&mut self, slice: Slice<T>) -> Result<()> {
        if slice.len() == 0 {
            return Ok(());
        }
        // SAFETY: `target` has checked that these bytes are ours.
        let queued =
            unsafe { result::memset_d8_async(self.target(slice)?, 0, slice.bytes(), self.handle) };
        check(queued, "clearing memory")
    }

    fn copy_in<T: NoUninit>(&mut self, to: Slice<T>, values: &[T]) -> Result<()> {
        // SAFETY: the values are borrowed until the wait is over.
        unsafe { self.start_copy_in(to, values) }.and(self.wait())
    }

    /// Queues a copy to the device.
    ///
    /// # Safety
    /// `values` must stay allocated and unchanged until the next wait.
    pub unsafe fn start_copy_in<T: NoUninit>(&mut self, to: Slice<T>, values: &[T]) -> Result<()> {
        if values.is_empty() {
            return Ok(());
        }
        let address = self.target(to.range(0..values.len()))?;
        // SAFETY: `target` has checked the one end, and the caller vouches for the other.
        check(
            unsafe { result::memcpy_htod_async(address, values, self.handle) },
            "copying to the GPU",
        )
    }

    fn send_staged(&mut self) -> Result<()> {
        let unsent = self.unsent.clone();
        self.unsent.start = unsent.end;
        let values: *const [u8] = &self.uploads.bytes()[unsent.clone()];
        // SAFETY: bytes that were sent are not written again until a batch has ended, with a wait.
        unsafe { self.start_copy_in(self.uploaded.slice().range(unsent), &*values) }
    }

    /// Queues a kernel. A grid without blocks does nothing.
    ///
    /// # Safety
    /// Every slice in `argument`, or reached from it, must be of a living buffer of this stream or
    /// of this batch's scratch memory. Every index that the kernel makes must be within its slice.
    pub unsafe fn launch<A>(&mut self, kernel: Kernel<A>, grid: Grid, argument: &A) -> Result<()> {
        if grid.blocks == 0 {
            return Ok(());
        }
        self.send_staged()?;
        self.is_busy = true;
        // The driver refuses a count that is too large.
        let blocks = u32::try_from(grid.blocks).unwrap_or(u32::MAX);
        // SAFETY: the driver copies the argument, whose layout arguments.cuh asserts.
        let launched = unsafe {
            result::launch_kernel(
                self.gpu.kernel(kernel.name)?,
                (blocks, 1, 1),
                (grid.threads as u32, 1, 1),
                grid.shared_bytes as u32,
                self.handle,
                &mut [std::ptr::from_ref(argument).cast_mut().cast()],
            )
        };
        launched.or_else(|error| check(Err(error), &format!("launching {}", kernel.name)))
    }

    /// Queues a copy of what a slice holds once the work so far is done.
    pub fn download<T: Pod>(&mut self, slice: Slice<T>) -> Result<Download<T>> {
        if slice.len() == 0 {
            return Ok(Download::Arrived(Vec::new()));
        }
        self.send_staged()?;
        let (address, handle) = (self.target(slice)?, self.handle);
        let start = self.download_bytes.next_multiple_of(STAGING_ALIGNMENT);
        let place = start..start + slice.bytes();
        if let Some(bytes) = self.downloads.bytes().get_mut(place.clone()) {
            self.download_bytes = place.end;
            // SAFETY: both ends have this length, and `receive` waits before it reads.
            let queued = unsafe { result::memcpy_dtoh_async(bytes, address, handle) };
            return check(queued, "copying from the GPU").map(|()| Download::Staged(place));
        }
        let mut values = vec![T::zeroed(); slice.len()];
        // SAFETY: both ends have this length, and the copy is waited for.
        let queued = unsafe { result::memcpy_dtoh_async(&mut values, address, handle) };
        check(queued, "copying from the GPU").and(self.wait()).map(|()| Download::Arrived(values))
    }

    /// Waits for a download.
    pub fn receive<'a, T: Pod>(&'a mut self, download: &'a Download<T>) -> Result<&'a [T]> {
        match download {
            Download::Staged(place) => {
                self.wait()?;
                Ok(bytemuck::cast_slice(&self.downloads.bytes()[place.clone()]))
            }
            Download::Arrived(values) => Ok(values),
        }
    }

    /// Waits for all work, and copies a slice to the host.
    pub fn read<T: Pod>(&mut self, slice: Slice<T>) -> Result<Vec<T>> {
        match self.download(slice)? {
            Download::Arrived(values) => Ok(values),
            staged => Ok(self.receive(&staged)?.to_vec()),
        }
    }

    pub fn wait(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.is_busy) {
            return Ok(());
        }
        // SAFETY: the stream is ours.
        check(unsafe { result::stream::synchronize(self.handle) }, "running the kernels")
    }

    /// Waits for the batch, and takes back what lasted for it.
    pub fn end_batch(&mut self) -> Result<()> {
        let outcome = self.wait();
        (self.unsent, self.download_bytes) = (0..0, 0);
        self.scratch.clear();
        outcome
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if let Ok(_context) = self.gpu.enter() {
            let _ = self.wait();
            // SAFETY: the stream is ours, and is not used again.
            let _ = unsafe { result::stream::destroy(self.handle) };
        }
    }
}
