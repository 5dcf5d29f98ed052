//! How many threads a call may use, and a parallel map over them.
//!
//! No result depends on the number of threads: [`Threads::map`] keeps the order of its items.
//! Without the feature `threads`, everything runs on the caller's thread.

#[cfg(feature = "threads")]
mod pool;

/// Work of fewer nanoseconds than this gains less from another core than it costs to move the
/// data there. `benchmarks/scaling.py` shows the effect, in its fits on one thread and on all.
const MIN_NANOSECONDS_INSIDE_POOL: usize = 30_000;

/// The same from outside the pool, whose threads have to be woken first.
const MIN_NANOSECONDS_OUTSIDE_POOL: usize = 150_000;

/// How many threads a call may use: at least one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Threads(usize);

impl Threads {
    /// The caller's thread alone.
    pub const ONE: Self = Self(1);

    /// Follows scikit-learn's `n_jobs`: -1 is every core and -2 all but one. `None` is every
    /// core, or `OMP_NUM_THREADS` where set, which is how joblib limits its workers.
    pub fn new(n_jobs: Option<i64>) -> Self {
        if !cfg!(feature = "threads") {
            return Self::ONE;
        }
        static CORES: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
        let cores =
            *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from));
        let from_environment = || std::env::var("OMP_NUM_THREADS").ok()?.parse().ok();
        let count = match n_jobs.or_else(from_environment).unwrap_or(-1) {
            negative @ ..0 => cores as i64 + 1 + negative,
            count => count,
        };
        // Threads beyond the cores only wait for one another.
        Self(count.clamp(1, cores as i64) as usize)
    }

    /// This many threads, or one for 0, even if there are fewer cores. Tests use it to divide work
    /// as a larger machine would.
    pub fn exactly(count: usize) -> Self {
        Self(count.max(1))
    }

    /// The number of threads.
    #[inline]
    pub fn count(self) -> usize {
        self.0
    }

    /// These threads if work of about `nanoseconds` gains from them, and otherwise one.
    pub fn for_work(self, nanoseconds: usize) -> Self {
        let least = match is_inside_pool() {
            true => MIN_NANOSECONDS_INSIDE_POOL,
            false => MIN_NANOSECONDS_OUTSIDE_POOL,
        };
        if nanoseconds < least { Self::ONE } else { self }
    }

    /// Applies `work` to every item, and keeps their order.
    pub fn map<T: Send, R: Send>(
        self,
        items: impl IntoIterator<Item = T>,
        work: impl Fn(T) -> R + Send + Sync,
    ) -> Vec<R> {
        #[cfg(feature = "threads")]
        if self.0 > 1 {
            return pool::map(self.0, items.into_iter().collect(), work);
        }
        items.into_iter().map(work).collect()
    }

    /// Runs `work` inside the pool, where [`Threads::map`] costs far less than from outside.
    pub fn enter<R: Send>(self, work: impl FnOnce() -> R + Send) -> R {
        #[cfg(feature = "threads")]
        if self.0 > 1 {
            return pool::enter(self.0, work);
        }
        work()
    }
}

impl Default for Threads {
    fn default() -> Self {
        Self::new(None)
    }
}

fn is_inside_pool() -> bool {
    #[cfg(feature = "threads")]
    return rayon::current_thread_index().is_some();
    #[cfg(not(feature = "threads"))]
    false
}

#[cfg(test)]
mod tests {
    use super::Threads;

    #[test]
    fn map_keeps_the_order_for_any_number_of_threads_and_items() {
        for threads in [1, 2, 3, 16].map(Threads::exactly) {
            for items in [0, 1, 2, 5, 3_000] {
                let nested = |item| threads.map(0..3, |part| 3 * item + part);
                let expected: Vec<usize> = (0..3 * items).collect();
                assert_eq!(threads.map(0..items, nested).concat(), expected);
                assert_eq!(threads.enter(|| threads.map(0..3 * items, |item| item)), expected);
            }
        }
    }
}
