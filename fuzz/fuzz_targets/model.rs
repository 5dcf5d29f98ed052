//! Any bytes, loaded as a model in either encoding. What is accepted must round-trip through both,
//! predict without a NaN, and be explained without a panic.
//!
//! The folders of `tests/saved_models` have starting files of every format and encoding.

#![no_main]

use libfuzzer_sys::fuzz_target;
use stumpwise::{
    Column, Dataset, Kind, Model, ModelDiagnostics, ModelEncoding, Table, Target, Task, Threads,
    Unit, ndarray,
};

const NUMBERS: [f64; 6] = [f64::NAN, f64::NEG_INFINITY, -1.0, 0.0, 2.5, 1e300];

fn column_of(kind: &Kind) -> Column<'static> {
    let numbers = ndarray::arr1(&NUMBERS).into();
    match kind {
        Kind::Number => Column::F64(numbers),
        Kind::Date => Column::Seconds(Unit::Date, numbers),
        Kind::Duration => Column::Seconds(Unit::Duration, numbers),
        Kind::Categories(names) => Column::from_names((0..NUMBERS.len()).map(|at| names.get(at))),
    }
}

fuzz_target!(|bytes: &[u8]| {
    let Ok(model) = Model::from_bytes(bytes) else { return };
    for encoding in [ModelEncoding::Json, ModelEncoding::Binary] {
        assert_eq!(Model::from_bytes(&model.to_bytes(encoding).unwrap()).unwrap(), model);
    }
    if model.has_custom_learner() {
        return;
    }
    let columns = model.schema().kinds.iter().map(column_of).collect();
    let table = Table::new(NUMBERS.len(), columns).unwrap();
    let scores = model.scores(&table, Threads::ONE).unwrap();
    assert!(scores.values.iter().all(|score| score.is_finite()));
    if model.task() == Task::Classification {
        assert!(model.probabilities(&scores).iter().all(|share| (0.0..=1.0).contains(share)));
        model.predict(&table).unwrap();
    }
    assert!(model.feature_importances().iter().all(|share| share.is_finite()));
    let mut staged = model.staged(table.view(), Threads::ONE).unwrap();
    while staged.advance(&model).is_some() {}
    explain(&model, table.view());
});

/// Any of these may refuse the model, but none may panic.
fn explain(model: &Model, table: Table) {
    model.rules(usize::MAX);
    _ = model.shap_values(&table, Threads::ONE);
    let target = match model.schema().labels() {
        [] => Target::Values((0..table.rows()).map(|row| row as f64).collect()),
        labels => Target::from_labels(labels.iter().cycle().take(table.rows()).cloned()),
    };
    _ = model.diagnose(&Dataset::new(table, target).unwrap(), None, Threads::ONE);
}
