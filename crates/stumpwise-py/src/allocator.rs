//! Small blocks come from mimalloc, whose threads do not wait for one another. Large ones come
//! from the system, so that a fit's peak memory stays low.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use mimalloc::MiMalloc;

const ALWAYS_SMALL: usize = 1 << 12;

/// Blocks from this size up go to the system.
static LARGE: AtomicUsize = AtomicUsize::new(ALWAYS_SMALL);

/// Takes replies from mimalloc too. A Dask worker has the system give pages back at once, so
/// from there they would be faulted in again for every step.
pub fn keep_replies() {
    LARGE.store(3 << 20, Relaxed);
}

struct BySize;

#[global_allocator]
static ALLOCATOR: BySize = BySize;

fn for_size(size: usize) -> &'static dyn GlobalAlloc {
    if size < LARGE.load(Relaxed) { &MiMalloc } else { &System }
}

fn is_mimallocs(block: *mut u8, size: usize) -> bool {
    // SAFETY: the question may be asked of any address.
    size < ALWAYS_SMALL || unsafe { mimalloc::sys::mi_any_heap_contains(block.cast()) }
}

// SAFETY: every block goes back to the allocator that it came from.
unsafe impl GlobalAlloc for BySize {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe { for_size(layout.size()).alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { for_size(layout.size()).alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe {
            if is_mimallocs(block, layout.size()) {
                MiMalloc.dealloc(block, layout)
            } else {
                System.dealloc(block, layout)
            }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above, and a block that changes allocator is copied before it is freed.
        unsafe {
            match (is_mimallocs(block, layout.size()), size < LARGE.load(Relaxed)) {
                (true, true) => MiMalloc.realloc(block, layout, size),
                (false, false) => System.realloc(block, layout, size),
                _ => {
                    let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
                    if !moved.is_null() {
                        moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                        self.dealloc(block, layout);
                    }
                    moved
                }
            }
        }
    }
}
