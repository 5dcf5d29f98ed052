//! Guards against binary files that are damaged, or made to exhaust memory.
//!
//! A small compressed file can claim, or really hold, gigabytes. Zip archives, workbooks, Feather
//! files and Parquet pages are therefore held to an [`UnpackLimit`], which is checked before the
//! bytes are unpacked. The libraries that decode them run under [`decode`].

use std::cell::Cell;
use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use crate::{Error, Result};

/// Any file may unpack to this many bytes, since a table of this size fits any machine.
pub(crate) const ALWAYS_UNPACKED_BYTES: u64 = if cfg!(fuzzing) { 1 << 20 } else { 64 << 20 };

/// Past that, a file may unpack to this many times its size. Deflate reaches about 1,000 only on
/// one pattern repeated throughout, which no real table is.
const MAX_COMPRESSION_RATIO: u64 = 200;

/// Counts the bytes that a file unpacks to.
pub(crate) struct UnpackLimit {
    limit: u64,
    used: u64,
    /// What the user can do with a real table that is past the limit.
    advice: &'static str,
}

impl UnpackLimit {
    pub fn new(file_bytes: u64, advice: &'static str) -> Self {
        let limit = file_bytes.saturating_mul(MAX_COMPRESSION_RATIO).max(ALWAYS_UNPACKED_BYTES);
        Self { limit, used: 0, advice }
    }

    pub fn remaining(&self) -> u64 {
        self.limit.saturating_sub(self.used)
    }

    pub fn add(&mut self, bytes: u64) -> Result<()> {
        self.used = self.used.saturating_add(bytes);
        if self.used > self.limit {
            return Err(Error::new(format!(
                "it unpacks to more than the limit of {} bytes for a file of its size; \
                 if it is a real table, {}",
                self.limit, self.advice
            )));
        }
        Ok(())
    }
}

/// The error for a file that a library could not decode. `kind` is such as `Parquet file`.
pub(crate) fn damaged(kind: &str, cause: impl Display) -> Error {
    Error::new(format!("the {kind} is damaged, cut off or of an unsupported kind ({cause})"))
}

/// Runs a library's decoder. Those panic on some damaged files, and this makes that a quiet error.
pub(crate) fn decode<T, E: Display>(
    kind: &str,
    decoder: impl FnOnce() -> std::result::Result<T, E>,
) -> Result<T> {
    thread_local!(static IS_DECODING: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_DECODING.get() {
                report(panic);
            }
        }));
    });
    let was_decoding = IS_DECODING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(decoder));
    IS_DECODING.set(was_decoding);
    match outcome {
        Ok(decoded) => decoded.map_err(|cause| damaged(kind, cause)),
        Err(_) => Err(damaged(kind, "its content does not decode")),
    }
}
