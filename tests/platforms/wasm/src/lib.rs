//! Predicts from a model file and the text of a table, both of which JavaScript passes in.

use stumpwise_model::{Column, Model, Table, Task};

/// Memory for JavaScript to write into. It is never freed.
#[unsafe(no_mangle)]
pub extern "C" fn allocate(bytes: usize) -> *mut u8 {
    vec![0; bytes].leak().as_mut_ptr()
}

/// The probabilities or values of all rows. The table is CSV with a header and without quotes.
///
/// # Safety
/// Each pointer must come from [`allocate`], for the length beside it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn predict(
    model: *const u8,
    model_length: usize,
    table: *const u8,
    table_length: usize,
) -> *const f64 {
    // SAFETY: the caller promises that both are whole allocations, and those are never freed.
    let [model, table] = [(model, model_length), (table, table_length)]
        .map(|(start, length)| unsafe { std::slice::from_raw_parts(start, length) });
    let model = Model::from_bytes(model).expect("a model file");
    let lines = str::from_utf8(table).expect("text").lines();
    let lines: Vec<Vec<&str>> = lines.map(|line| line.split(',').collect()).collect();
    let (names, rows) = lines.split_first().expect("a header");
    let column = |at: usize| Column::from_names(rows.iter().map(|row| Some(row[at])));
    let table = Table::new(rows.len(), (0..names.len()).map(column).collect())
        .and_then(|table| table.with_names(names.iter().map(|&name| name.into()).collect()))
        .expect("a table");
    let numbers = match model.task() {
        Task::Classification => model.predict_proba(&table).map(|rows| rows.into_iter().collect()),
        Task::Regression => model.predict_values(&table),
    };
    numbers.expect("predictions").leak().as_ptr()
}
