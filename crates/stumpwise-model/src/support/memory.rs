//! Allocations that may be too large, such as a number for each row and class.
//!
//! Rust aborts the process when an ordinary allocation fails, so these return
//! [`Error::OutOfMemory`] instead. Linux also grants memory that it does not have, and kills the
//! process when that is written to. So there a large allocation is first compared with the memory
//! of the machine or container. It is refused only if it cannot fit beside what this process holds
//! already, whatever other processes do.

use bytemuck::Zeroable;

use super::ask_for_huge_pages;
use crate::{Error, Result};

/// From this size on an allocation is *large*, and writing it takes far longer than asking the
/// system about its memory.
const LARGE_BYTES: usize = 64 << 20;

/// Zeros for an array of this shape, on huge pages. `what` names its contents in the error.
pub fn try_zeroed_vec<T: Zeroable>(what: &'static str, shape: &[usize]) -> Result<Vec<T>> {
    let len = element_count(shape);
    let bytes = len.saturating_mul(size_of::<T>());
    let zeros = fits_beside_process(bytes).then(|| bytemuck::try_zeroed_vec(len).ok()).flatten();
    let zeros: Vec<T> = zeros.ok_or_else(|| Error::out_of_memory(what, bytes))?;
    ask_for_huge_pages(&zeros);
    Ok(zeros)
}

/// Fails if an array of this shape is large and could not be allocated now. It goes before code
/// that allocates that much in the ordinary way, or in several parts.
pub fn check_memory<T>(what: &'static str, shape: &[usize]) -> Result<()> {
    let bytes = element_count(shape).saturating_mul(size_of::<T>());
    if bytes < LARGE_BYTES {
        return Ok(());
    }
    let mut trial = Vec::<u8>::new();
    let fits = fits_beside_process(bytes) && trial.try_reserve_exact(bytes).is_ok();
    // Otherwise the compiler could drop an allocation that is never used.
    std::hint::black_box(&trial);
    if fits { Ok(()) } else { Err(Error::out_of_memory(what, bytes)) }
}

/// Makes room for `more` items in one of the growing arrays that together are `what`. An error
/// gives the size of `arrays` such arrays.
pub fn try_reserve<T>(
    what: &'static str,
    arrays: usize,
    items: &mut Vec<T>,
    more: usize,
) -> Result<()> {
    let bytes = element_count(&[arrays, items.len().saturating_add(more), size_of::<T>()]);
    items.try_reserve(more).map_err(|_| Error::out_of_memory(what, bytes))
}

/// Goes between the steps of work that keeps a little more at each, and has kept `bytes` so far.
/// Once that is large, it fails if there is no room for even the least array that is.
pub fn check_spare_memory(what: &'static str, bytes: usize) -> Result<()> {
    if bytes < LARGE_BYTES {
        return Ok(());
    }
    check_memory::<u8>(what, &[LARGE_BYTES])
        .map_err(|_| Error::out_of_memory(what, bytes.saturating_add(LARGE_BYTES)))
}

fn element_count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &len| count.saturating_mul(len))
}

fn fits_beside_process(bytes: usize) -> bool {
    bytes < LARGE_BYTES || bytes.saturating_add(resident_bytes().unwrap_or(0)) <= memory_capacity()
}

/// The most bytes that this process could hold: the memory of the machine, or of its container if
/// that has less, and the swap space. It is `usize::MAX` on systems other than Linux.
pub fn memory_capacity() -> usize {
    static CAPACITY: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
    *CAPACITY.get_or_init(|| {
        let machine = read_size("/proc/meminfo", "MemTotal:").unwrap_or(usize::MAX);
        // These are the limits of control groups 2 and 1, as a container sees its own.
        let limits = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
        let memory = limits.iter().filter_map(|path| read_size(path, "")).fold(machine, usize::min);
        memory.saturating_add(read_size("/proc/meminfo", "SwapTotal:").unwrap_or(0))
    })
}

/// The memory that this process has written to, without mapped files, which the system can drop.
fn resident_bytes() -> Option<usize> {
    read_size("/proc/self/status", "RssAnon:")
}

/// The bytes on the line of one of Linux's status files that starts with `label`.
fn read_size(path: &str, label: &str) -> Option<usize> {
    let text = cfg!(target_os = "linux").then(|| std::fs::read_to_string(path).ok())??;
    let size = text.lines().find_map(|line| line.strip_prefix(label))?.trim();
    match size.strip_suffix(" kB") {
        Some(kibibytes) => kibibytes.parse::<usize>().ok()?.checked_mul(1024),
        None => size.parse().ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_array_that_cannot_fit_is_an_error_that_names_it() {
        assert_eq!(try_zeroed_vec::<u32>("the counts", &[2, 3]).unwrap(), [0; 6]);
        assert!(check_memory::<u8>("the counts", &[LARGE_BYTES]).is_ok());
        let error = try_zeroed_vec::<f64>("the scores", &[1 << 30, 1 << 25]).unwrap_err();
        let expected = "there is not enough memory for the scores, which would take 288230376.2 GB";
        assert_eq!(error.to_string(), expected);
        assert!(check_memory::<f64>("the scores", &[usize::MAX, 2]).is_err());
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn what_linux_would_grant_but_could_not_hold_is_refused() {
        assert!(memory_capacity() < 1 << 50);
        assert!(try_zeroed_vec::<u8>("the scores", &[memory_capacity()]).is_err());
    }
}
