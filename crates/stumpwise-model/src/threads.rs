//! The thread pools that we own. Rayon's global pool is never used: it hangs after a fork.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};

/// How long a thread waits for more work before it sleeps.
const LINGER: Duration = Duration::from_micros(200);

/// Work of fewer nanoseconds than this gains less than it costs to move to a distant core.
const WORTH_SHARING: usize = 30_000;

/// The same from outside the pool, whose threads have to be woken first.
const WORTH_WAKING: usize = 150_000;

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
        let least = rayon::current_thread_index().map_or(WORTH_WAKING, |_| WORTH_SHARING);
        if nanoseconds < least { Self::ONE } else { self }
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
        match (items.len() > 1).then(|| self.pool()).flatten() {
            // Taking many small items one by one would keep the threads waiting for the queue.
            Some(pool) if items.len() > 64 * self.0 => {
                let (each, mut items) = (items.len() / (16 * self.0), items.into_iter().peekable());
                let runs = std::iter::from_fn(|| {
                    items.peek().is_some().then(|| items.by_ref().take(each).collect::<Vec<T>>())
                })
                .collect();
                let of_run = |run: Vec<T>| run.into_iter().map(&work).collect::<Vec<R>>();
                pool.threads.install(|| pool.share(runs, of_run)).into_iter().flatten().collect()
            }
            Some(pool) => pool.threads.install(|| pool.share(items, work)),
            None => items.into_iter().map(work).collect(),
        }
    }

    /// Runs `work` inside the pool, where [`Threads::map`] costs far less than from outside.
    pub fn enter<R: Send>(self, work: impl FnOnce() -> R + Send) -> R {
        match self.pool() {
            Some(pool) => pool.threads.install(work),
            None => work(),
        }
    }

    /// The shared pool of this size, or `None` if the work has to stay on this thread.
    fn pool(self) -> Option<&'static Pool> {
        // A forked child inherits pools without their threads, so pools are filed by process.
        static POOLS: Mutex<Vec<(u32, &Pool)>> = Mutex::new(Vec::new());
        thread_local!(static OWN: Cell<Option<&'static Pool>> = const { Cell::new(None) });
        let is_this = |pool: &&Pool| pool.threads.current_num_threads() == self.0;
        if self.0 == 1 {
            return None;
        } else if let Some(pool) = OWN.get().filter(is_this) {
            return Some(pool);
        }
        // Never wait: the lock may belong to a thread that a fork left behind.
        let mut pools = (0..1000).find_map(|_| POOLS.try_lock().ok())?;
        let process = std::process::id();
        if !pools.iter().any(|(owner, pool)| *owner == process && is_this(pool)) {
            let builder = ThreadPoolBuilder::new()
                .num_threads(self.0)
                .thread_name(|at| format!("stumpwise-{at}"));
            pools.push((
                process,
                Box::leak(Box::new(Pool {
                    threads: builder.build().ok()?,
                    lingering: AtomicUsize::new(0),
                })),
            ));
        }
        let pool = pools
            .iter()
            .filter(|(owner, _)| *owner == process)
            .map(|(_, pool)| *pool)
            .find(is_this)?;
        OWN.set(pool.threads.current_thread_index().map(|_| pool));
        Some(pool)
    }
}

/// A rayon pool whose threads stay awake between the steps of a round, which are often shorter
/// than it takes to wake one.
struct Pool {
    threads: ThreadPool,
    lingering: AtomicUsize,
}

thread_local! {
    static IS_SHARING: Cell<bool> = const { Cell::new(false) };
    static IS_LINGERING: Cell<bool> = const { Cell::new(false) };
}

impl Pool {
    /// Shares the items out from a thread of the pool, which takes the first itself. Two items
    /// thus mostly meet the same two caches in every round.
    fn share<T: Send, R: Send>(
        &'static self,
        items: Vec<T>,
        work: impl Fn(T) -> R + Sync,
    ) -> Vec<R> {
        let helpers = items.len().min(self.threads.current_num_threads()) - 1;
        let results: Vec<Mutex<Option<R>>> = items.iter().map(|_| Mutex::new(None)).collect();
        let queue = Mutex::new(items.into_iter().zip(&results));
        let next = || queue.lock().ok()?.next();
        let run = |first: Option<_>| {
            for (item, result) in first.into_iter().chain(std::iter::from_fn(next)) {
                let done = work(item);
                *result.lock().unwrap_or_else(PoisonError::into_inner) = Some(done);
            }
        };
        let (first, busy) = (next(), AtomicUsize::new(helpers));
        let was_sharing = IS_SHARING.replace(true);
        self.keep_awake(helpers);
        self.threads.in_place_scope(|scope| {
            for _ in 0..helpers {
                scope.spawn(|_| {
                    run(None);
                    busy.fetch_sub(1, Relaxed);
                });
            }
            run(first);
            help_while(|| busy.load(Relaxed) > 0);
            // The scope hears of the last helper a moment later, and would make a system call.
            (0..16).for_each(|_| std::hint::spin_loop());
        });
        IS_SHARING.set(was_sharing);
        drop(queue);
        results.into_iter().filter_map(|result| result.into_inner().ok()?).collect()
    }

    /// Has this many other threads linger.
    fn keep_awake(&'static self, helpers: usize) {
        // This thread may have been lingering when it took on the work that it now shares.
        self.stop_lingering();
        let one_more = |count| (count < helpers).then_some(count + 1);
        while self.lingering.fetch_update(Relaxed, Relaxed, one_more).is_ok() {
            self.threads.spawn(|| {
                if IS_SHARING.get() || IS_LINGERING.replace(true) {
                    self.lingering.fetch_sub(1, Relaxed);
                } else {
                    help_while(|| IS_LINGERING.get());
                    self.stop_lingering();
                }
            });
        }
    }

    fn stop_lingering(&self) {
        if IS_LINGERING.replace(false) {
            self.lingering.fetch_sub(1, Relaxed);
        }
    }
}

/// Takes on the pool's work without sleeping, until there has been none for a moment.
fn help_while(condition: impl Fn() -> bool) {
    let mut last_work = Instant::now();
    while condition() && last_work.elapsed() < LINGER {
        match rayon::yield_now() {
            Some(rayon::Yield::Executed) => last_work = Instant::now(),
            _ => std::hint::spin_loop(),
        }
    }
}

impl Default for Threads {
    fn default() -> Self {
        Self::new(None)
    }
}
