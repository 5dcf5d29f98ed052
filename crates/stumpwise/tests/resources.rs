//! What a fit does with time and memory: it stops when interrupted, and a stump's memory grows no
//! faster than rows times classes.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::time::Duration;

use stumpwise::backend::{Backend, Reply, Step};
use stumpwise::{
    Column, CpuBackend, Dataset, Error, FitOptions, Params, Result, Table, Target, Threads,
    Trainer, interruptible,
};

thread_local! {
    /// The bytes that this thread holds, and the most that it has held.
    static HELD_BYTES: Cell<isize> = const { Cell::new(0) };
    static PEAK_BYTES: Cell<isize> = const { Cell::new(0) };
}

struct CountingAllocator;

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HELD_BYTES.set(HELD_BYTES.get() + layout.size() as isize);
        PEAK_BYTES.set(PEAK_BYTES.get().max(HELD_BYTES.get()));
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        HELD_BYTES.set(HELD_BYTES.get() - layout.size() as isize);
        // SAFETY: as above.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

/// Features that say nothing of the class, so that next to no cell is pruned.
fn noise(rows: usize, classes: usize, numbers: u64, categories: Option<u64>) -> Dataset<'static> {
    let bits = |key| (0..rows as u64).map(move |row| stumpwise::backend::sampling::mix(key, row));
    let number = |key| bits(key).map(|bits| bits as f64).collect::<Vec<_>>().into();
    let names = |count| Column::from_names(bits(99).map(|bits| Some(format!("c{}", bits % count))));
    let columns = (0..numbers).map(number).chain(categories.map(names)).collect();
    let target = Target::from_labels((0..rows).map(|row| (row % classes) as u32));
    Dataset::new(Table::new(rows, columns).unwrap(), target).unwrap()
}

fn params(settings: &str) -> Params {
    serde_json::from_str(&format!(r#"{{"calibration": "none", {settings}}}"#)).unwrap()
}

#[test]
fn a_stump_takes_less_memory_than_a_number_for_each_row_and_class() {
    let (rows, classes) = (3000, 3000);
    for data in [noise(rows, classes, 8, None), noise(rows, classes, 0, Some(150))] {
        // A thread of its own has no scratch memory from an earlier fit.
        let peak = std::thread::spawn(move || {
            let (params, backend) =
                (params(r#""n_estimators": 1"#), CpuBackend::new(data, Threads::ONE));
            let mut trainer = Trainer::new(backend, &params, Threads::ONE).unwrap();
            trainer.fit(&params, FitOptions::default()).unwrap();
            PEAK_BYTES.get() as usize
        });
        let per_row_and_class = peak.join().unwrap() as f64 / (rows * classes) as f64;
        assert!(per_row_and_class < 8.0, "{per_row_and_class} bytes");
    }
}

/// Waits for the caller's check to be due before the first step of one kind, and notes whether the
/// back end then stopped inside that step.
struct SlowStep<'a> {
    backend: CpuBackend<'a>,
    name: &'static str,
    was_stopped: &'a mut bool,
}

thread_local!(static IS_INTERRUPTED: Cell<bool> = const { Cell::new(false) });

impl Backend for SlowStep<'_> {
    fn execute(&mut self, step: &Step) -> Result<Reply> {
        if step.name() != self.name || *self.was_stopped {
            return self.backend.execute(step);
        }
        IS_INTERRUPTED.set(true);
        std::thread::sleep(Duration::from_millis(60));
        let reply = self.backend.execute(step);
        *self.was_stopped = matches!(reply, Err(Error::Interrupted));
        assert!(*self.was_stopped, "{} went on to its end", self.name);
        reply
    }
}

#[test]
fn every_long_step_stops_inside_and_leaves_the_rows_ready_for_another_fit() {
    let (many, two) = (noise(6000, 64, 2, None), noise(20_000, 2, 2, None));
    let logit = params(r#""algorithm": "logit", "n_estimators": 1, "subsample": 0.9"#);
    let samme = params(r#""n_estimators": 2"#);
    let steps = [
        "BinFeatures",
        "ComputeGradients",
        "SampleRows",
        "BuildHistograms",
        "SumLeaves",
        "AddScores",
    ];
    let cases = steps.map(|name| (name, &logit, &many));
    for (name, params, data) in cases.into_iter().chain([("MultiplyWeights", &samme, &two)]) {
        let (mut was_stopped, mut trainer) = (false, None);
        let backend = CpuBackend::new(data.view(), Threads::ONE);
        let backend = SlowStep { backend, name, was_stopped: &mut was_stopped };
        let check = || if IS_INTERRUPTED.take() { Err(Error::Data("stop".into())) } else { Ok(()) };
        let outcome = interruptible(check, || {
            let trainer = trainer.insert(Trainer::new(backend, params, Threads::ONE)?);
            trainer.fit(params, FitOptions::default())
        });
        assert_eq!(outcome.unwrap_err().to_string(), "stop", "{name}");
        if let Some(mut trainer) = trainer {
            let model = trainer.fit(params, FitOptions::default()).unwrap().model;
            assert!(model == stumpwise::fit(data.view(), params).unwrap(), "{name}");
        }
        assert!(was_stopped, "{name}");
    }
}
