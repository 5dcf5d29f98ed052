//! The thread pools, one for each size and process.
//!
//! Rayon's global pool is never used, because it hangs after a fork.
//!
//! The parallel steps of a boosting round are often shorter than it takes to wake a sleeping
//! thread, and rayon's threads go to sleep almost at once. So after a step, threads *linger*: they
//! poll for work for a moment before they sleep. Between polls they offer their core to other
//! programs. A thread whose offer is taken stays away for a while, since on a machine that has no
//! core to spare, sharing work out only adds to it.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::interrupt;

/// How long a thread polls for more work before it sleeps: longer than the serial part between two
/// steps of a small fit. `benchmarks/scaling.py` shows the effect, in its fits on all threads.
const LINGER: Duration = Duration::from_micros(200);
/// A thread that gets its core back only after this long has lost it to another program.
const MIN_TIME_AWAY: Duration = Duration::from_millis(1);
/// It then sleeps for this long. `benchmarks/scaling.py` shows the effect, in its crowded fits.
const PAUSE_WHEN_CROWDED: Duration = Duration::from_millis(20);
/// With more items than this for each thread, taking them one by one would keep the threads
/// waiting for the queue, so they are taken in batches.
const MAX_SINGLE_ITEMS_PER_THREAD: usize = 64;
/// Enough batches for each thread that uneven ones even out.
const BATCHES_PER_THREAD: usize = 16;
/// How often the list of pools is tried before the work stays on the caller's thread. Waiting for
/// it could hang, since its lock may belong to a thread that a fork left behind.
const LOCK_ATTEMPTS: usize = 1_000;
/// Rayon hears that the last helper is done a moment after we do. Spinning this often spares it
/// the system call of going to sleep.
const SPINS_AFTER_LAST_HELPER: usize = 16;

/// Applies `work` to every item on `threads` threads, and keeps their order.
pub(super) fn map<T: Send, R: Send>(
    threads: usize,
    items: Vec<T>,
    work: impl Fn(T) -> R + Send + Sync,
) -> Vec<R> {
    let Some(pool) = (items.len() > 1).then(|| Pool::of_size(threads)).flatten() else {
        return items.into_iter().map(work).collect();
    };
    if items.len() <= MAX_SINGLE_ITEMS_PER_THREAD * threads {
        return pool.run(|| pool.share(items, work));
    }
    let batch_size = items.len() / (BATCHES_PER_THREAD * threads);
    let (mut items, mut batches) = (items.into_iter(), Vec::new());
    while items.len() > 0 {
        batches.push(items.by_ref().take(batch_size).collect::<Vec<T>>());
    }
    let work_on_batch = |batch: Vec<T>| batch.into_iter().map(&work).collect::<Vec<R>>();
    pool.run(|| pool.share(batches, work_on_batch)).into_iter().flatten().collect()
}

/// Runs `work` on a thread of the pool of this size.
pub(super) fn enter<R: Send>(threads: usize, work: impl FnOnce() -> R + Send) -> R {
    match Pool::of_size(threads) {
        Some(pool) => pool.run(work),
        None => work(),
    }
}

/// A rayon pool whose threads linger.
struct Pool {
    threads: ThreadPool,
    /// The process that started it. A forked child inherits pools without their threads.
    process: u32,
    /// How many of its threads linger, or have been asked to.
    lingering: AtomicUsize,
}

thread_local! {
    /// The pool that this thread belongs to, once it has looked that up.
    static OWN_POOL: Cell<Option<&'static Pool>> = const { Cell::new(None) };
    /// Whether this thread is inside [`Pool::share`], and so has no time to linger.
    static IS_SHARING: Cell<bool> = const { Cell::new(false) };
    static IS_LINGERING: Cell<bool> = const { Cell::new(false) };
}

impl Pool {
    /// This process's pool of that size, or `None` if the work has to stay on this thread.
    fn of_size(size: usize) -> Option<&'static Self> {
        static POOLS: Mutex<Vec<&Pool>> = Mutex::new(Vec::new());
        let has_size = |pool: &&Pool| pool.threads.current_num_threads() == size;
        if let Some(pool) = OWN_POOL.get().filter(has_size) {
            return Some(pool);
        }
        let mut pools = (0..LOCK_ATTEMPTS).find_map(|_| POOLS.try_lock().ok())?;
        let process = std::process::id();
        let pool = match pools.iter().copied().filter(has_size).find(|pool| pool.process == process)
        {
            Some(pool) => pool,
            None => {
                let builder = ThreadPoolBuilder::new().num_threads(size);
                let threads = builder.thread_name(|at| format!("stumpwise-{at}")).build().ok()?;
                let pool = Self { threads, process, lingering: AtomicUsize::new(0) };
                let pool: &'static Self = Box::leak(Box::new(pool));
                pools.push(pool);
                pool
            }
        };
        let is_own = pool.threads.current_thread_index().is_some();
        OWN_POOL.set(is_own.then_some(pool));
        Some(pool)
    }

    /// Runs `work` on one of its threads, and waits for that. A caller that has a check for
    /// interrupts goes on running it meanwhile.
    fn run<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        if self.threads.current_thread_index().is_some() {
            return work();
        }
        let flag = interrupt::current_flag();
        let work = || interrupt::with_flag(flag, work);
        if !interrupt::has_check() {
            return self.threads.install(work);
        }
        let (sender, receiver) = mpsc::sync_channel(1);
        let result = self.threads.in_place_scope(|scope| {
            scope.spawn(move |_| drop(sender.send(work())));
            loop {
                match receiver.recv_timeout(interrupt::CHECK_INTERVAL) {
                    Err(RecvTimeoutError::Timeout) => interrupt::run_check_if_due(),
                    received => break received.ok(),
                }
            }
        });
        result.expect("only a panic sends no result, and the scope passes that on")
    }

    /// Shares the items out from a thread of the pool, which takes the first itself. With
    /// two items, each then mostly runs on the same core in every round, and finds its data cached.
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
                let (flag, run, busy) = (interrupt::current_flag(), &run, &busy);
                scope.spawn(move |_| {
                    interrupt::with_flag(flag, || run(None));
                    busy.fetch_sub(1, Relaxed);
                });
            }
            run(first);
            help_while(|| busy.load(Relaxed) > 0);
            (0..SPINS_AFTER_LAST_HELPER).for_each(|_| std::hint::spin_loop());
        });
        IS_SHARING.set(was_sharing);
        drop(queue);
        results.into_iter().filter_map(|result| result.into_inner().ok()?).collect()
    }

    /// Asks threads to linger until this many do.
    fn keep_awake(&'static self, helpers: usize) {
        // This thread may have been lingering when it took on the work that it now shares.
        self.stop_lingering();
        let one_more = |count| (count < helpers).then_some(count + 1);
        while self.lingering.fetch_update(Relaxed, Relaxed, one_more).is_ok() {
            self.threads.spawn(|| {
                if IS_SHARING.get() || IS_LINGERING.replace(true) {
                    self.lingering.fetch_sub(1, Relaxed);
                } else {
                    if help_while(|| IS_LINGERING.get()) >= MIN_TIME_AWAY {
                        std::thread::sleep(PAUSE_WHEN_CROWDED);
                    }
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

/// Takes on the pool's work without sleeping, until there has been none for a moment. Returns how
/// long the thread was last without work.
fn help_while(condition: impl Fn() -> bool) -> Duration {
    let (mut last_work, mut idle) = (Instant::now(), Duration::ZERO);
    while condition() && idle < LINGER {
        match rayon::yield_now() {
            Some(rayon::Yield::Executed) => last_work = Instant::now(),
            _ => std::thread::yield_now(),
        }
        idle = last_work.elapsed();
    }
    idle
}
