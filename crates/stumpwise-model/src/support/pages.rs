//! Huge pages for large arrays, where small ones cost both faults and address translation.

/// Asks Linux to back this memory with huge pages, which works best before it is first written.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub fn ask_for_huge_pages<T>(memory: &[T]) {
    #[cfg(target_os = "linux")]
    const PAGE: usize = 4096;
    #[cfg(target_os = "linux")]
    const HUGE_PAGE: usize = 2 << 20;
    #[cfg(target_os = "linux")]
    if size_of_val(memory) >= HUGE_PAGE {
        let skip = memory.as_ptr().cast::<u8>().align_offset(PAGE);
        let start = memory.as_ptr().cast::<u8>().wrapping_add(skip).cast_mut();
        // SAFETY: the range lies inside `memory`, and this advice changes no contents.
        unsafe { libc::madvise(start.cast(), size_of_val(memory) - skip, libc::MADV_HUGEPAGE) };
    }
}

/// `Vec::with_capacity`, but several times quicker to fill with millions of values.
pub fn large_vec<T>(capacity: usize) -> Vec<T> {
    let mut values = Vec::with_capacity(capacity);
    ask_for_huge_pages(values.spare_capacity_mut());
    values
}

/// `values.to_vec()`, in a [`large_vec`].
pub fn large_copy<T: Copy>(values: &[T]) -> Vec<T> {
    let mut copy = large_vec(values.len());
    copy.extend_from_slice(values);
    copy
}
