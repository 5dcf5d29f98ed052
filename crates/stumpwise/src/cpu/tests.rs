//! Runs the conformance suite under divisions, thread counts and plans that this machine would
//! never choose for itself.

use stumpwise_model::{Column, Dataset, Result, Table, Threads};

use super::{CpuBackend, Division};
use crate::backend::{Backend, FeatureBlock, LocalRows, Location, Reply, Step, Workload};
use crate::conformance::{Case, cases, dataset};
use crate::params::Params;
use crate::random::mix;
use crate::train::{FitOptions, Trainer};

/// The CPU back end with a division that no workload changes, and a location that it only claims.
pub struct ForcedBackend<'a> {
    backend: CpuBackend<'a>,
    location: Location,
    /// Whether the host may grow nodes from their rows, by scans or rounded sums.
    pub lends_rows: bool,
}

impl<'a> ForcedBackend<'a> {
    /// One shard on one thread, which is searched by the plan for this location.
    pub fn at(data: Dataset<'a>, location: Location) -> Self {
        Self { backend: CpuBackend::new(data, Threads::ONE), location, lends_rows: false }
    }

    fn divided(data: Dataset<'a>, division: Division, threads: Threads) -> Self {
        let backend = CpuBackend { division, ..CpuBackend::new(data, threads) };
        Self { backend, location: Location::Host, lends_rows: true }
    }
}

impl Backend for ForcedBackend<'_> {
    fn execute(&mut self, step: &Step) -> Result<Reply> {
        self.backend.execute(step)
    }

    fn location(&self) -> Location {
        self.location
    }

    fn feature_blocks(&mut self) -> Vec<FeatureBlock<'_>> {
        self.backend.feature_blocks()
    }

    fn local_rows(&mut self) -> Option<&mut dyn LocalRows> {
        self.backend.local_rows().filter(|_| self.lends_rows)
    }

    fn fork(&self, threads: Threads) -> Option<Box<dyn Backend + '_>> {
        self.backend.fork(threads)
    }

    fn kept_rows(&self) -> Option<&[u32]> {
        self.backend.kept_rows()
    }
}

/// A column in which a quarter of the rows, chosen by the key, have another row's value.
fn with_noise(column: &Column, rows: usize, key: u64) -> Column<'static> {
    let sources = (0..rows).map(|row| match mix(key, row as u64) as usize {
        bits if bits % 4 == 0 => bits / 4 % rows,
        _ => row,
    });
    match column {
        Column::Categories { codes, names } => {
            Column::from_names(sources.map(|row| names.get(codes[row] as usize).cloned()))
        }
        Column::Sparse { .. } => {
            let values = (0..).zip(sources.map(|row| column.get(row)));
            let (rows, values): (Vec<u32>, Vec<f64>) =
                values.filter(|(_, value)| *value != 0.0).unzip();
            Column::Sparse { rows: rows.into(), values: values.into() }
        }
        _ => sources.map(|row| column.get(row)).collect::<Vec<_>>().into(),
    }
}

/// The case with fewer rounds, and with noisy copies of its six columns, so that any feature block
/// may hold the best split. The last copy equals the first, so that blocks tie too.
fn widened(case: Case, copies: u64, rounds: usize) -> Case {
    let (table, target, weights) = case.data.into_parts();
    let keys = (0..copies).map(|copy| if copy + 1 == copies { 0 } else { copy });
    let rows = table.rows();
    let copy = |key| table.columns().iter().map(move |column| with_noise(column, rows, key));
    let mut data =
        Dataset::new(Table::new(rows, keys.flat_map(copy).collect()).unwrap(), target).unwrap();
    if let Some(weights) = weights {
        data = data.with_weights(weights).unwrap();
    }
    Case { data, params: Params { n_estimators: rounds, ..case.params }, ..case }
}

/// Fits without the suite's comparison of replies, which hides a back end's feature blocks and
/// forks, and requires the model of one thread.
fn assert_same_model(case: &Case, backend: impl Backend, threads: Threads) {
    fn model_file(case: &Case, backend: impl Backend, threads: Threads) -> Vec<u8> {
        let mut trainer = Trainer::new(backend, &case.params, threads).unwrap();
        trainer.fit(&case.params, FitOptions::default()).unwrap().model.to_json().unwrap()
    }
    let expected = model_file(case, CpuBackend::new(case.data.view(), Threads::ONE), Threads::ONE);
    assert!(model_file(case, backend, threads) == expected, "{}: the models differ", case.name);
}

/// Checks each division of (shards, feature blocks) on a share of the cases, and all cases on some.
fn check_divisions(divisions: [(usize, usize); 4]) {
    for (at, case) in cases(400, true).unwrap().into_iter().enumerate() {
        let (shards, feature_blocks) = divisions[at % divisions.len()];
        let division = Division { shards, feature_blocks };
        // Enough features for every block to get some.
        let case = widened(case, (feature_blocks as u64).div_ceil(4).max(3), 3);
        let blocks = division.feature_ranges(case.data.table()).len();
        assert_eq!(blocks, feature_blocks, "{division:?}");
        // The suite compares replies, which do not depend on who runs the parts.
        case.check(ForcedBackend::divided(case.data.view(), division, Threads::ONE)).unwrap();
        let threads = Threads::exactly(3);
        assert_same_model(
            &case,
            ForcedBackend::divided(case.data.view(), division, threads),
            threads,
        );
    }
}

#[test]
fn any_number_of_shards_conforms() {
    check_divisions([(3, 1), (4, 1), (16, 1), (64, 1)]);
}

#[test]
fn any_number_of_feature_blocks_conforms() {
    check_divisions([(1, 3), (1, 4), (1, 16), (1, 64)]);
}

#[test]
fn shards_and_feature_blocks_together_conform() {
    check_divisions([(3, 4), (4, 3), (16, 4), (4, 16)]);
}

#[test]
fn many_threads_give_the_same_model() {
    let divisions = [(4, 1), (2, 2), (4, 4), (1, 16), (64, 1), (8, 8)];
    for (case, (shards, feature_blocks)) in
        cases(400, true).unwrap().into_iter().step_by(4).zip(divisions)
    {
        let (case, threads) = (widened(case, 4, 2), Threads::exactly(shards * feature_blocks));
        let division = Division { shards, feature_blocks };
        assert_same_model(
            &case,
            ForcedBackend::divided(case.data.view(), division, threads),
            threads,
        );
    }
}

#[test]
fn threads_divide_large_tables_and_give_the_same_model() {
    let check = |rows, copies, name: &str, workload, (shards, feature_blocks)| {
        let case = cases(rows, true).unwrap().into_iter().find(|case| case.name.contains(name));
        let (case, threads) = (widened(case.unwrap(), copies, 3), Threads::exactly(4));
        let mut backend = CpuBackend::new(case.data.view(), threads);
        backend.expect_workload(workload);
        assert_eq!(backend.division, Division { shards, feature_blocks }, "{}", case.name);
        assert_same_model(&case, backend, threads);
    };
    let workload = |touches_every_row, max_leaves| Workload { touches_every_row, max_leaves };
    check(80_000, 1, r#""max_depth": 1"#, workload(false, 2.0), (4, 1));
    check(20_000, 4, r#""max_depth": 1"#, workload(false, 2.0), (1, 4));
    check(14_000, 4, "entropy", workload(false, 8.0), (1, 2));
    check(36_000, 2, "logit", workload(true, 8.0), (2, 2));
}

#[test]
fn one_block_shares_a_wide_node_among_threads() {
    for case in cases(3000, true).unwrap().into_iter().step_by(9) {
        let (case, threads) = (widened(case, 100, 4), Threads::exactly(4));
        // With a single shard too, the fit would stay on one thread.
        let division = Division { shards: 2, feature_blocks: 1 };
        assert_same_model(
            &case,
            ForcedBackend::divided(case.data.view(), division, threads),
            threads,
        );
    }
}

#[test]
fn deep_trees_are_the_same_from_rounded_sums_on_many_threads() {
    for case in cases(6000, true).unwrap() {
        let case = widened(case, 2, 3);
        let case = Case { params: Params { max_depth: Some(7), ..case.params }, ..case };
        // This back end lends no rows, so all its nodes get exact histograms.
        assert_same_model(&case, ForcedBackend::at(case.data.view(), Location::Host), Threads::ONE);
        let threads = Threads::exactly(4);
        assert_same_model(&case, CpuBackend::new(case.data.view(), threads), threads);
    }
}

#[test]
fn dense_columns_of_mostly_zeros_give_the_model_of_sparse_ones() {
    let rows = 6000;
    let (table, target, _) = dataset(rows, 5, false, false).unwrap().into_parts();
    // Each column has values of both signs in a twelfth of the rows, and zeros in between.
    let in_twelfth = |part: u32| {
        let uniform = &table.columns()[0];
        let value = move |row| uniform.get(row as usize) * 12.0 - f64::from(part) - 0.5;
        (0..rows as u32).map(move |row| if value(row).abs() < 0.5 { value(row) } else { 0.0 })
    };
    let dense = |part| Column::from(in_twelfth(part).collect::<Vec<_>>());
    let sparse = |part| {
        let stored = (0..).zip(in_twelfth(part)).filter(|(_, value)| *value != 0.0);
        let (rows, values): (Vec<u32>, Vec<f64>) = stored.unzip();
        Column::Sparse { rows: rows.into(), values: values.into() }
    };
    let columns = [(0..12).map(dense).collect(), (0..12).map(sparse).collect::<Vec<_>>()];
    let tables = columns.map(|own| Dataset::new(Table::new(rows, own).unwrap(), target.clone()));
    for algorithm in ["logit", "real"] {
        let json = format!(r#"{{"algorithm": "{algorithm}", "n_estimators": 4, "max_depth": 3}}"#);
        let params: Params = serde_json::from_str(&json).unwrap();
        let [of_dense, of_sparse] = tables.each_ref().map(|data| {
            let backend = ForcedBackend::at(data.as_ref().unwrap().view(), Location::Host);
            let mut trainer = Trainer::new(backend, &params, Threads::ONE).unwrap();
            trainer.fit(&params, FitOptions::default()).unwrap().model
        });
        assert!(of_dense.trees() == of_sparse.trees(), "{algorithm}");
    }
}

#[test]
fn the_plans_for_a_device_and_a_cluster_conform() {
    for (at, case) in cases(20_000, true).unwrap().into_iter().enumerate() {
        let case = widened(case, 1, 2);
        let location = [Location::Device, Location::Cluster][at % 2];
        assert_same_model(&case, ForcedBackend::at(case.data.view(), location), Threads::ONE);
    }
    for location in [Location::Device, Location::Cluster] {
        for case in cases(400, true).unwrap() {
            let case = widened(case, 1, 3);
            case.check(ForcedBackend::at(case.data.view(), location)).unwrap();
        }
    }
}
