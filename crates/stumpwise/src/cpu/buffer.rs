//! Zeroed memory that starts on a cache line.

use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, PoisonError};

use crate::pages::ask_for_huge_pages;

const LINE: usize = 64;

/// A slice that starts on a cache line and, if large, asks for huge pages.
pub struct Buffer<T> {
    memory: Vec<T>,
    start: usize,
    len: usize,
}

impl<T: Copy + Default> Buffer<T> {
    pub fn zeroed(len: usize) -> Self {
        let memory = vec![T::default(); len + LINE / size_of::<T>()];
        ask_for_huge_pages(&memory);
        let start = memory.as_ptr().align_offset(LINE).min(memory.len() - len);
        Self { memory, start, len }
    }
}

impl<T: Copy + Default> Default for Buffer<T> {
    fn default() -> Self {
        Self { memory: Vec::new(), start: 0, len: 0 }
    }
}

/// Large buffers that are out of use. The allocator would give their pages back to the system,
/// and fault them in again for the next node.
#[derive(Default)]
pub struct Spares(Mutex<Vec<Buffer<u64>>>);

impl Spares {
    const SMALLEST: usize = 1 << 12;
    /// Once the spares hold this many words, the oldest go.
    const MOST: usize = 1 << 18;

    pub fn zeroed(&self, len: usize) -> Buffer<u64> {
        let Some(mut spare) = self.take(len) else { return Buffer::zeroed(len) };
        spare.fill(0);
        spare
    }

    /// A buffer with any contents.
    pub fn any(&self, len: usize) -> Buffer<u64> {
        self.take(len).unwrap_or_else(|| Buffer::zeroed(len))
    }

    fn take(&self, len: usize) -> Option<Buffer<u64>> {
        let mut spares = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let at = spares.iter().rposition(|spare| spare.len == len)?;
        Some(spares.remove(at))
    }

    pub fn keep(&self, buffer: Buffer<u64>) {
        let mut spares = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if buffer.len >= Self::SMALLEST {
            while spares.len() > 2
                && spares.iter().map(|spare| spare.len).sum::<usize>() > Self::MOST
            {
                spares.remove(0);
            }
            spares.push(buffer);
        }
    }
}

impl<T> Deref for Buffer<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.memory[self.start..self.start + self.len]
    }
}

impl<T> DerefMut for Buffer<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.memory[self.start..self.start + self.len]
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
