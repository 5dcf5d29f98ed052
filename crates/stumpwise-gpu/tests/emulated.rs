//! The kernels' source, run on the CPU behind a stand-in for the driver. This checks their logic,
//! their every index and the Rust that drives them, and says nothing of races or speed on a GPU.
#![cfg(target_os = "linux")]

mod emulator;
mod suite;

use std::sync::Arc;

use stumpwise::backend::{
    Backend, Binning, Channels, FeatureBins, GradientSource, HistogramJob, HistogramSpec, Location,
    ReadRows, Reply, RowField, Step, UpdateR2Weights, ValueRun,
};
use stumpwise::conformance::{Case, dataset};
use stumpwise::{FitOptions, Params, Result, Threads, Trainer};
use stumpwise_gpu::GpuBackend;

#[test]
fn every_algorithm_gives_the_cpus_replies() {
    emulator::install();
    suite::check_every_algorithm(2100);
    suite::check_callers_own_parts(500);
}

#[test]
fn unusual_tables_give_the_cpus_replies() {
    emulator::install();
    suite::check_all(suite::unusual_cases(1000));
    suite::check_all([suite::many_categories(1100)]);
}

#[test]
fn sparse_columns_are_refused_by_name() {
    emulator::install();
    let data = dataset(50, 2, false, true).unwrap();
    let error = Trainer::new(suite::on_gpu(&data), &Params::default(), Threads::ONE).err().unwrap();
    assert!(error.to_string().contains("does not take sparse columns"), "{error}");
}

/// Shows each step to `before`, which may change it, and each reply to `after`.
struct Watched<'a, Before, After> {
    backend: GpuBackend<'a>,
    before: Before,
    after: After,
}

impl<Before, After> Backend for Watched<'_, Before, After>
where
    Before: FnMut(&mut Step) + Send,
    After: FnMut(&Reply) + Send,
{
    fn execute(&mut self, step: &Step) -> Result<Reply> {
        let mut step = step.clone();
        (self.before)(&mut step);
        self.backend.execute(&step).inspect(&mut self.after)
    }

    fn location(&self) -> Location {
        self.backend.location()
    }

    fn kept_rows(&self) -> Option<&[u32]> {
        self.backend.kept_rows()
    }
}

/// For each node that was pruned, the number of values that survived, unless the device gave up.
fn survivor_counts(case: &Case) -> Vec<Option<usize>> {
    let mut counts = Vec::new();
    let after = |reply: &Reply| {
        let Reply::Survivors(nodes) = reply else { return };
        let count = |runs: &Option<Vec<_>>| {
            Some(runs.as_ref()?.iter().map(|run: &ValueRun| run.values.len()).sum())
        };
        counts.extend(nodes.0.iter().map(count));
    };
    case.check(Watched { backend: suite::on_gpu(&case.data), before: |_: &mut Step| {}, after })
        .unwrap();
    counts
}

#[test]
fn pruning_leaves_few_values_and_gives_up_when_it_has_no_room() {
    emulator::install();
    for params in [r#""max_depth": 2"#, r#""max_depth": 2, "algorithm": "logit""#] {
        let data = suite::with_columns(20_000, 2, 4, |_, value| value);
        let counts = survivor_counts(&suite::case(data, params));
        let is_few = |count: &Option<usize>| count.is_some_and(|count| (2..40).contains(&count));
        assert!(counts.len() >= 12 && counts.iter().all(is_few), "{counts:?}");
    }
    let counts = survivor_counts(&suite::case(suite::tied_columns(60), r#""max_depth": 8"#));
    assert!(counts.contains(&None), "{counts:?}");
}

/// The device is waited for once for the histograms and survivors of a level, and once for its
/// partition. New weights come with the last partition, but new gradients take a wait of their own.
#[test]
fn a_round_waits_twice_for_each_level() {
    emulator::install();
    let data = suite::with_columns(5000, 2, 4, |_, value| value);
    for (depth, algorithm, waits) in [(1, "SAMME", 2), (3, "SAMME", 6), (6, "logit", 13)] {
        let case = suite::case(
            data.clone(),
            &format!(r#""max_depth": {depth}, "algorithm": "{algorithm}""#),
        );
        let mut trainer = Trainer::new(suite::on_gpu(&data), &case.params, Threads::ONE).unwrap();
        let mut waits_of = |n_estimators| {
            let before = emulator::waits();
            trainer
                .fit(&Params { n_estimators, ..case.params.clone() }, FitOptions::default())
                .unwrap();
            emulator::waits() - before
        };
        // The first fit also uploads the layouts of histograms.
        let [_, two_rounds, three_rounds] = [3, 2, 3].map(&mut waits_of);
        assert_eq!(three_rounds - two_rounds, waits, "{}", case.name);
    }
}

/// Ways to break a step, each as the pattern of the step and a change to it.
macro_rules! faults {
    ($($pattern:pat => $change:expr,)+) => {
        [$((stringify!($change), (|step| if let $pattern = step { $change; }) as fn(&mut Step)),)+]
    };
}

fn change_bins(binning: &mut Arc<Binning>, change: impl Fn(&mut Vec<FeatureBins>)) {
    change(&mut Arc::make_mut(binning).features);
}

fn change_spec(job: &mut HistogramJob, change: impl Fn(&mut HistogramSpec)) {
    let (HistogramJob::Direct(spec) | HistogramJob::Subtract { larger: spec, .. }) = job;
    change(spec);
}

/// The emulator ends the process at any access out of bounds, so a missing check cannot pass.
#[test]
fn a_step_that_reaches_out_of_bounds_is_refused() {
    emulator::install();
    const ROWS: usize = 100;
    const NODE_1: HistogramSpec = HistogramSpec { node: 1, resolution: 4, coarse_resolution: 4 };
    let faults = faults! {
        Step::BinFeatures(step) => change_bins(&mut step.binning, |all| all.truncate(1)),
        Step::BinFeatures(step) => change_bins(&mut step.binning, |all| all[0].edges = vec![0.0; 70_000]),
        Step::SetBinning(step) => change_bins(&mut step.binning, |all| all[0].occupied = Some((2, 3))),
        Step::SetBinning(step) => change_bins(&mut step.binning, |all| all[0].is_rare = true),
        Step::SetBinning(step) => change_bins(&mut step.binning, |all| all[0].edges.clear()),
        Step::StartFit(step) => step.held_out.push(ROWS as u64),
        Step::StartFit(step) => step.active_class_of.truncate(1),
        Step::StartFit(step) => step.active_class_of[0] = 9,
        Step::StartFit(step) => step.channels = Channels::OneVsRest { classes: 1 },
        Step::BuildHistograms(step) => change_spec(&mut step.jobs[0], |spec| spec.node = 99),
        Step::BuildHistograms(step) => change_spec(&mut step.jobs[0], |spec| spec.resolution = 17),
        Step::BuildHistograms(step) => change_spec(&mut step.jobs[0], |spec| spec.coarse_resolution = 16),
        Step::BuildHistograms(step) => step.jobs.extend([step.jobs[0], HistogramJob::Direct(NODE_1)]),
        Step::Refine(step) => step.requests[0].node = 99,
        Step::Refine(step) => step.requests[0].queries[0].feature = 5,
        Step::Refine(step) => step.requests[0].queries[0].last = u16::MAX,
        Step::Refine(step) => step.requests[0].queries[0].first = u16::MAX,
        Step::Refine(step) => step.requests[0].queries[0].shift = Some(40),
        Step::PruneCells(step) => step.requests[0].node = 99,
        Step::PruneCells(step) => step.requests[0].features.push(5),
        Step::PruneCells(step) => step.requests[0].scales.push(1.0),
        Step::PartitionNodes(step) => step.partitions[0].node = 99,
        Step::PartitionNodes(step) => step.partitions[0].left += 1 << 20,
        Step::PartitionNodes(step) => step.partitions[0].condition.feature = 5,
        Step::PartitionNodes(step) => step.partitions.extend_from_within(..),
        Step::SumLeaves(step) => step.leaves.push(u32::MAX),
        Step::MultiplyWeights(step) => step.factors.truncate(1),
        Step::ClipWeights(step) => step.high.clear(),
        Step::SampleRows(step) => step.rates.clear(),
        Step::AddScores(step) => step.values.clear(),
        Step::ComputeGradients(step) => step.class_factors.clear(),
        Step::ComputeGradients(step) => step.source = GradientSource::Given { negative_gradients: vec![], hessians: vec![] },
        Step::ComputeOneVsRestWeights(step) => step.class_factors.clear(),
        Step::MaxAbsError(step) => step.values.clear(),
        own @ Step::MultiplyWeights(_) => *own = UpdateR2Weights { vote: 1.0 }.into(),
        own @ Step::MultiplyWeights(_) => *own = ReadRows { rows: vec![ROWS as u64], field: RowField::Weight }.into(),
    };
    // Between them, these fits send every kind of step that is broken above.
    let cases = [
        (2, r#""max_depth": 2, "criterion": "error", "weight_bounds": [0.5, 2]"#),
        (2, r#""algorithm": "logit", "subsample": 0.8"#),
        (3, r#""algorithm": "real""#),
        (0, r#""algorithm": "R2""#),
    ]
    .map(|(classes, params)| suite::case(dataset(ROWS, classes, false, false).unwrap(), params));
    for (name, fault) in faults {
        let fit = |case: &Case| {
            case.fit(Watched {
                backend: suite::on_gpu(&case.data),
                before: fault,
                after: |_: &Reply| {},
            })
        };
        let error = cases.iter().find_map(|case| fit(case).err()).map(|error| error.to_string());
        assert!(
            error.as_ref().is_some_and(|error| error.starts_with("CUDA: invalid step")),
            "{name}: {error:?}"
        );
    }
}
