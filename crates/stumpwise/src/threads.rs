//! The thread pools that we own. Rayon's global pool is never used: it hangs after a fork.

use std::sync::{Arc, Mutex};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// Work of fewer nanoseconds than this ends before another thread could help with it.
const WORTH_SHARING: usize = 15_000;

/// How many threads a call may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Threads(usize);

impl Threads {
    /// The caller's thread alone.
    pub const ONE: Self = Self(1);

    /// Follows scikit-learn's `n_jobs`: -1 is every core and -2 all but one. `None` is every
    /// core, or `OMP_NUM_THREADS` where set, which is how joblib limits its workers.
    pub fn new(n_jobs: Option<i64>) -> Self {
        static CORES: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
        let cores =
            *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from));
        let from_environment = || std::env::var("OMP_NUM_THREADS").ok()?.parse().ok();
        let count = match n_jobs.or_else(from_environment).unwrap_or(-1) {
            spare @ ..0 => cores as i64 + 1 + spare,
            count => count,
        };
        // Threads beyond the cores only wait for one another.
        Self(count.clamp(1, cores as i64) as usize)
    }

    /// The number of threads.
    pub fn count(self) -> usize {
        self.0
    }

    /// These threads if work of about `nanoseconds` gains from them, and otherwise one.
    pub fn for_work(self, nanoseconds: usize) -> Self {
        if nanoseconds < WORTH_SHARING { Self::ONE } else { self }
    }

    /// Applies `work` to every item, and keeps their order.
    pub fn map<T: Send, R: Send>(
        self,
        items: impl IntoIterator<Item = T>,
        work: impl Fn(T) -> R + Send + Sync,
    ) -> Vec<R> {
        if self.0 == 1 {
            return items.into_iter().map(work).collect();
        }
        let items: Vec<T> = items.into_iter().collect();
        match self.pool() {
            Some(pool) if items.len() > 1 => {
                pool.install(|| items.into_par_iter().map(work).collect())
            }
            _ => items.into_iter().map(work).collect(),
        }
    }

    /// Runs `work` inside the pool, where [`Threads::map`] costs far less than from outside.
    pub fn enter<R: Send>(self, work: impl FnOnce() -> R + Send) -> R {
        match self.pool() {
            Some(pool) => pool.install(work),
            None => work(),
        }
    }

    /// The shared pool of this size, or `None` if the work has to stay on this thread.
    fn pool(self) -> Option<Arc<ThreadPool>> {
        // A forked child inherits pools without their threads, so pools are filed by process.
        static POOLS: Mutex<Vec<(u32, Threads, Arc<ThreadPool>)>> = Mutex::new(Vec::new());
        if self.0 == 1 {
            return None;
        }
        // Never wait: the lock may belong to a thread that a fork left behind.
        let mut pools = (0..64).find_map(|_| POOLS.try_lock().ok())?;
        let process = std::process::id();
        if let Some((.., pool)) = pools.iter().find(|pool| (pool.0, pool.1) == (process, self)) {
            return Some(pool.clone());
        }
        let builder = ThreadPoolBuilder::new().num_threads(self.0);
        let pool = Arc::new(builder.thread_name(|i| format!("stumpwise-{i}")).build().ok()?);
        pools.push((process, self, pool.clone()));
        Some(pool)
    }
}

impl Default for Threads {
    fn default() -> Self {
        Self::new(None)
    }
}
