//! A stream of copies and kernels, and the memory that their arguments and results pass through.

use std::collections::HashMap;

use bytemuck::Pod;
use cudarc::driver::{result, sys};
use stumpwise::Result;

use crate::driver::{Address, Gpu, Memory, Pinned, check};

/// The words in each of the two pinned buffers. Larger lists take a slower way.
const MAIL: usize = 1 << 19;

/// Small allocations are carved from blocks of this many words.
const BLOCK: usize = 1 << 22;

pub const THREADS: usize = 256;

/// The blocks of a launch, the threads in each, and its dynamic shared memory.
#[derive(Clone, Copy)]
pub struct Shape {
    pub blocks: (usize, usize),
    pub threads: usize,
    pub shared_bytes: usize,
}

impl Shape {
    pub fn blocks(across: usize, down: usize) -> Self {
        Self { blocks: (across, down), threads: THREADS, shared_bytes: 0 }
    }
}

pub struct Queue {
    pub gpu: &'static Gpu,
    stream: sys::CUstream,
    /// Arguments are gathered here, and go to `posted` in one copy before the next launch.
    outbox: Pinned,
    posted: Address,
    sent: usize,
    filled: usize,
    /// Whether the GPU may still be reading the outbox.
    is_sending: bool,
    inbox: Pinned,
    /// All that was allocated, the unused end of the last block, and what came back, by size.
    memory: Vec<Memory>,
    uncarved: (Address, usize),
    free: HashMap<usize, Vec<Address>>,
    /// What lasts only until the step ends.
    temporary: Vec<(Address, usize)>,
}

// SAFETY: a stream may be used from any thread, and `&mut self` keeps it to one at a time.
unsafe impl Send for Queue {}

impl Queue {
    pub fn new(gpu: &'static Gpu) -> Result<Self> {
        let (outbox, inbox) = (Pinned::new(gpu, MAIL)?, Pinned::new(gpu, MAIL)?);
        let stream = check(
            result::stream::create(result::stream::StreamKind::NonBlocking),
            "making a stream",
        )?;
        let (memory, free, temporary) = Default::default();
        let mut queue = Self {
            gpu,
            stream,
            outbox,
            posted: 0,
            sent: 0,
            filled: 0,
            is_sending: false,
            inbox,
            memory,
            uncarved: (0, 0),
            free,
            temporary,
        };
        queue.posted = queue.allocate(MAIL)?;
        Ok(queue)
    }

    /// Memory for this many words, with any contents, until it is released or the queue dropped.
    pub fn allocate(&mut self, words: usize) -> Result<Address> {
        let words = words.max(1).next_multiple_of(32);
        if let Some(address) = self.free.get_mut(&words).and_then(Vec::pop) {
            return Ok(address);
        }
        if words > self.uncarved.1 {
            let size = if words > BLOCK / 4 { words } else { BLOCK };
            let address = self.memory.push_mut(Memory::new(self.gpu, 8 * size)?).address;
            if size == words {
                return Ok(address);
            }
            self.uncarved = (address, size);
        }
        let (address, left) = self.uncarved;
        self.uncarved = (address + 8 * words as u64, left - words);
        Ok(address)
    }

    /// Work that is already queued may still use the memory: whatever reuses it comes later.
    pub fn release(&mut self, address: Address, words: usize) {
        self.free.entry(words.max(1).next_multiple_of(32)).or_default().push(address);
    }

    /// Memory until the step ends.
    pub fn temporary(&mut self, words: usize) -> Result<Address> {
        let words = words.next_power_of_two();
        let address = self.allocate(words)?;
        self.temporary.push((address, words));
        Ok(address)
    }

    /// Zeroed memory until the step ends.
    pub fn zeros(&mut self, words: usize) -> Result<Address> {
        if words <= 256 {
            return self.post(&[0u64; 256][..words]);
        }
        let address = self.temporary(words)?;
        self.fill_zero(address, words).map(|()| address)
    }

    pub fn fill_zero(&mut self, address: Address, words: usize) -> Result<()> {
        // SAFETY: callers name memory of this queue.
        check(
            unsafe { result::memset_d8_async(address, 0, 8 * words, self.stream) },
            "clearing memory",
        )
    }

    /// A copy on the device, until the step ends.
    pub fn post<T: Pod>(&mut self, values: &[T]) -> Result<Address> {
        let (bytes, start) = (bytemuck::cast_slice::<T, u8>(values), self.filled);
        let words = bytes.len().div_ceil(8);
        if start + words > MAIL {
            let address = self.temporary(words)?;
            return self.copy_in(address, values).map(|()| address);
        }
        bytemuck::cast_slice_mut(&mut self.outbox.words()[start..])[..bytes.len()]
            .copy_from_slice(bytes);
        self.filled += words;
        Ok(self.posted + 8 * start as u64)
    }

    /// A lasting copy on the device.
    pub fn upload<T: Pod>(&mut self, values: &[T]) -> Result<Address> {
        let address = self.allocate(size_of_val(values).div_ceil(8))?;
        self.copy_in(address, values).map(|()| address)
    }

    /// Pinned values must stay as they are until the next wait. The driver takes a copy of others.
    pub fn copy_in<T: Pod>(&self, address: Address, values: &[T]) -> Result<()> {
        // SAFETY: callers name enough memory of this queue.
        check(
            unsafe { result::memcpy_htod_async(address, values, self.stream) },
            "copying to the GPU",
        )
    }

    fn send(&mut self) -> Result<()> {
        let (from, to, stream) = (self.sent, self.filled, self.stream);
        self.sent = to;
        if from == to {
            return Ok(());
        }
        self.is_sending = true;
        // SAFETY: `posted` is as long as the outbox, whose sent words stay until the next wait.
        let copied = unsafe {
            result::memcpy_htod_async(
                self.posted + 8 * from as u64,
                &self.outbox.words()[from..to],
                stream,
            )
        };
        check(copied, "copying to the GPU")
    }

    /// A shape whose threads go through this many items between them.
    pub fn covering(&self, items: usize) -> Shape {
        Shape::blocks(items.div_ceil(THREADS).clamp(1, 8 * self.gpu.processors), 1)
    }

    /// Queues a kernel. Each argument is given as its words.
    pub fn launch(&mut self, name: &str, shape: Shape, arguments: &[&[u64]]) -> Result<()> {
        if shape.blocks.0 == 0 {
            return Ok(());
        }
        self.send()?;
        let mut pointers: Vec<_> =
            arguments.iter().map(|words| words.as_ptr().cast_mut().cast()).collect();
        let (blocks, threads) =
            ((shape.blocks.0 as u32, shape.blocks.1 as u32, 1), (shape.threads as u32, 1, 1));
        // SAFETY: this crate passes each kernel the words of its parameters, and addresses of
        // this queue with room for what it reads and writes. The conformance suite checks each.
        let launched = unsafe {
            result::launch_kernel(
                self.gpu.kernel(name)?,
                blocks,
                threads,
                shape.shared_bytes as u32,
                self.stream,
                &mut pointers,
            )
        };
        launched.or_else(|error| check(Err(error), &format!("launching the kernel {name}")))
    }

    pub fn wait(&mut self) -> Result<()> {
        self.is_sending = false;
        // SAFETY: the stream is ours.
        check(unsafe { result::stream::synchronize(self.stream) }, "running the kernels")
    }

    /// Waits for all work, and shows `read` these words a piece at a time.
    pub fn read(
        &mut self,
        address: Address,
        words: usize,
        mut read: impl FnMut(&[u64]),
    ) -> Result<()> {
        self.send()?;
        for first in (0..words).step_by(MAIL) {
            let (len, stream) = (MAIL.min(words - first), self.stream);
            // SAFETY: callers name enough memory of this queue, and the copy is waited for.
            let copied = unsafe {
                result::memcpy_dtoh_async(
                    &mut self.inbox.words()[..len],
                    address + 8 * first as u64,
                    stream,
                )
            };
            check(copied, "copying from the GPU")?;
            self.wait()?;
            read(&self.inbox.words()[..len]);
        }
        Ok(())
    }

    /// Waits for all work, and returns consecutive lists of these lengths.
    pub fn download_lists(&mut self, address: Address, lengths: &[usize]) -> Result<Vec<Vec<u64>>> {
        let mut lists: Vec<Vec<u64>> = lengths.iter().map(|&len| Vec::with_capacity(len)).collect();
        let mut next = 0;
        self.read(address, lengths.iter().sum(), |mut piece| {
            while !piece.is_empty() {
                let own;
                (own, piece) = piece.split_at(piece.len().min(lengths[next] - lists[next].len()));
                lists[next].extend_from_slice(own);
                next += usize::from(lists[next].len() == lengths[next]);
            }
        })?;
        Ok(lists)
    }

    /// Takes back what lasted for a step.
    pub fn end_step(&mut self) {
        if !self.is_sending {
            (self.sent, self.filled) = (0, 0);
        }
        while let Some((address, words)) = self.temporary.pop() {
            self.release(address, words);
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if let Ok(_current) = self.gpu.enter() {
            let _ = self.wait();
            // SAFETY: the stream is ours, and is not used again.
            let _ = unsafe { result::stream::destroy(self.stream) };
        }
    }
}
