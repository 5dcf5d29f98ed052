//! Any bytes, read for training. What is accepted must stream to the same number of rows.

#![no_main]

use std::io::Cursor;

use libfuzzer_sys::fuzz_target;
use stumpwise::{Column, Kind, Schema, Threads, Unit};
use stumpwise_io::{Batches, Input, ReadOptions, Roles, Training, read_training};

fn kind_of(column: &Column) -> Kind {
    match column {
        Column::Categories { names, .. } => Kind::Categories(names.to_vec()),
        Column::Seconds(Unit::Date, _) => Kind::Date,
        Column::Seconds(Unit::Duration, _) => Kind::Duration,
        _ => Kind::Number,
    }
}

fuzz_target!(|bytes: &[u8]| {
    let input = || Input::from_reader("fuzz", Cursor::new(bytes.to_vec()));
    let options = ReadOptions::default();
    let target = if bytes.len().is_multiple_of(2) { "label" } else { "-1" };
    let roles = Roles { target: Some(target.into()), ..Roles::default() };
    let Ok(loaded) = read_training(input(), &options, &roles, &Training::default(), Threads::ONE)
    else {
        return;
    };
    let table = loaded.data.table();
    let schema = Schema {
        names: table.names().map(<[_]>::to_vec),
        kinds: table.columns().iter().map(kind_of).collect(),
        reading: loaded.reading.clone(),
        ..Schema::default()
    };
    let rows: Result<usize, _> = Batches::open(input(), &options, &roles, &schema, Threads::ONE)
        .and_then(|batches| batches.map(|batch| Ok(batch?.table.rows())).sum());
    // In other files the header is found by the names expected, which differ between the two.
    if loaded.reading.first_index.is_some() || loaded.description == "Parquet" {
        assert!(rows.is_err() || rows.is_ok_and(|rows| rows == table.rows()));
    }
});
