//! On a cluster, steps travel together. That must save round trips and leave the model as it is.

use stumpwise::backend::sampling::{mix, uniform};
use stumpwise::backend::{Backend, Location, Reply, Step};
use stumpwise::{
    Column, CpuBackend, Dataset, FitOptions, Params, Result, Table, Target, Threads, Trainer,
};

/// Rows that claim to be on a cluster, and note the steps of each round trip of the rounds.
struct Far<'a> {
    backend: CpuBackend<'a>,
    trips: &'a mut Vec<String>,
}

impl Backend for Far<'_> {
    fn execute(&mut self, step: &Step) -> Result<Reply> {
        Ok(self.execute_batch(std::slice::from_ref(step))?.remove(0))
    }

    fn execute_batch(&mut self, steps: &[Step]) -> Result<Vec<Reply>> {
        if steps.iter().any(Step::is_in_round) {
            self.trips.push(steps.iter().map(Step::name).collect::<Vec<_>>().join(" "));
        }
        self.backend.execute_batch(steps)
    }

    fn location(&self) -> Location {
        Location::Cluster
    }
}

fn noisy_classes(rows: usize, classes: u32) -> Dataset<'static> {
    let draws = |key| (0..rows as u64).map(move |row| uniform(mix(key, row)));
    let columns: Vec<Column> = (0..4).map(|key| draws(key).collect::<Vec<_>>().into()).collect();
    let label = |row| {
        let signal: f64 = (0..6).map(|key| uniform(mix(key, row))).sum();
        (((signal - 2.0) / 2.0 * f64::from(classes)) as u32).min(classes - 1)
    };
    let target = Target::from_labels((0..rows as u64).map(label));
    Dataset::new(Table::new(rows, columns).unwrap(), target).unwrap()
}

/// The round trips of a fit of five rounds, whose model must be that of a local fit.
fn trips_of(classes: u32, params: &str) -> Vec<String> {
    let json = format!(r#"{{"n_estimators": 5, "calibration": "none", {params}}}"#);
    let params: Params = serde_json::from_str(&json).unwrap();
    let (data, mut trips) = (noisy_classes(20_000, classes), Vec::new());
    let far = Far { backend: CpuBackend::new(data.view(), Threads::ONE), trips: &mut trips };
    let mut trainer = Trainer::new(far, &params, Threads::ONE).unwrap();
    let model = trainer.fit(&params, FitOptions::default()).unwrap().model;
    drop(trainer);
    assert!(model == stumpwise::fit(data, &params).unwrap(), "{json}");
    trips
}

#[test]
fn only_the_first_histogram_of_a_fit_takes_a_trip_of_its_own() {
    for (classes, params, root_trip) in [
        (2, r#""max_depth": 1"#, "PartitionNodes MultiplyWeights"),
        (3, r#""max_depth": 12, "min_samples_split": 40, "max_features": 2"#, "MultiplyWeights"),
        (2, r#""max_leaf_nodes": 6, "weight_bounds": [0.5, 2]"#, "ClipWeights"),
        (2, r#""max_depth": 3, "subsample": 0.5"#, "SampleRows"),
        (3, r#""max_depth": 3, "algorithm": "real""#, "ComputeOneVsRestWeights"),
        (2, r#""max_depth": 6, "algorithm": "logit""#, "ComputeGradients"),
    ] {
        let trips = trips_of(classes, params);
        let alone = trips.iter().filter(|trip| *trip == "BuildHistograms");
        assert_eq!(alone.count(), 1, "{params}: {trips:?}");
        let ending = format!("{root_trip} BuildHistograms");
        let together = trips.iter().filter(|trip| trip.ends_with(&ending));
        assert!(together.count() >= 4, "{params}: {trips:?}");
    }
}

#[test]
fn no_partition_takes_a_trip_of_its_own() {
    for params in [
        r#""max_depth": 3"#,
        r#""max_depth": 2, "algorithm": "real", "subsample": 0.5"#,
        r#""max_depth": 2, "algorithm": "gbm""#,
        r#""max_leaf_nodes": 5, "algorithm": "logit""#,
    ] {
        let trips = trips_of(2, params);
        assert!(trips.iter().any(|trip| trip.starts_with("PartitionNodes ")), "{params}");
        assert!(!trips.iter().any(|trip| trip == "PartitionNodes"), "{params}: {trips:?}");
    }
}

#[test]
fn a_level_takes_at_most_two_refinements() {
    for params in [r#""max_depth": 3"#, r#""max_depth": 6, "algorithm": "logit""#] {
        let trips = trips_of(2, params);
        let mut runs = trips.chunk_by(|a, b| a == b).filter(|run| run[0] == "Refine");
        assert!(runs.all(|run| run.len() <= 2), "{params}: {trips:?}");
    }
}
