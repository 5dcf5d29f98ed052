//! Reading files, through the public interface.

mod archives;
mod arff;
mod arrow;
mod encodings;
mod excel;
mod faults;
mod folders;
mod for_a_model;
mod libsvm;
mod properties;
mod saved_files;
mod spaced;
mod values;

use std::collections::BTreeSet;
use std::io::Cursor;

use stumpwise::{Column, Kind, Schema, Table, Target, Threads, Unit};
use stumpwise_io::{
    Batch, Batches, Input, Loaded, ReadOptions, Result, Roles, Training, read_training,
};

/// Everything that a file is read with. By default, the target is `label`.
#[derive(Clone)]
struct Setup {
    options: ReadOptions,
    roles: Roles,
    training: Training,
    threads: Threads,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            options: ReadOptions::default(),
            roles: Roles { target: Some("label".into()), ..Roles::default() },
            training: Training::default(),
            threads: Threads::default(),
        }
    }
}

impl Setup {
    fn with(change: impl FnOnce(&mut Self)) -> Self {
        let mut setup = Self::default();
        change(&mut setup);
        setup
    }

    fn read(&self, bytes: impl AsRef<[u8]>) -> Result<Loaded> {
        read_training(input(bytes), &self.options, &self.roles, &self.training, self.threads)
    }

    fn refusal(&self, bytes: impl AsRef<[u8]>) -> String {
        self.read(bytes).unwrap_err().to_string()
    }

    fn stream(&self, bytes: impl AsRef<[u8]>, schema: &Schema) -> Result<Vec<Batch>> {
        let roles = Roles { target: None, ..self.roles.clone() };
        Batches::open(input(bytes), &self.options, &roles, schema, self.threads)?.collect()
    }
}

fn input(bytes: impl AsRef<[u8]>) -> Input {
    Input::from_reader("data", Cursor::new(bytes.as_ref().to_vec()))
}

fn read(bytes: impl AsRef<[u8]>) -> Loaded {
    Setup::default().read(bytes).unwrap()
}

fn refusal(bytes: impl AsRef<[u8]>) -> String {
    Setup::default().refusal(bytes)
}

#[track_caller]
fn assert_mentions(message: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| message.contains(part)), "{message:?} lacks some of {parts:?}");
}

/// A column's cells, spelled so as to show their kind: `1.5`, `'red'`, `@86400`, `+60`, or `_`.
fn cells(column: &Column, rows: usize) -> Vec<String> {
    let cell = |row| match (column, column.get(row)) {
        (_, value) if value.is_nan() => "_".into(),
        (Column::Categories { names, .. }, code) => format!("'{}'", names[code as usize]),
        (Column::Seconds(Unit::Date, _), seconds) => format!("@{seconds}"),
        (Column::Seconds(Unit::Duration, _), seconds) => format!("+{seconds}"),
        (_, value) => value.to_string(),
    };
    (0..rows).map(cell).collect()
}

/// Each column's cells, with spaces between.
fn columns(table: &Table) -> Vec<String> {
    table.columns().iter().map(|column| cells(column, table.rows()).join(" ")).collect()
}

/// Each row's target, as its type prints it.
fn targets(loaded: &Loaded) -> String {
    let cells: Vec<String> = match loaded.data.target() {
        Target::Values(values) => values.iter().map(f64::to_string).collect(),
        Target::Classes { codes, labels } => {
            codes.iter().map(|&code| format!("{:?}", labels[code as usize])).collect()
        }
    };
    cells.join(" ")
}

/// All that a model could depend on.
fn content(loaded: &Loaded) -> (Option<&[String]>, Vec<String>, String) {
    (loaded.data.table().names(), columns(loaded.data.table()), targets(loaded))
}

/// The schema of a model that is trained on a file, but for its classes.
fn schema_of(loaded: &Loaded) -> Schema {
    let table = loaded.data.table();
    let kind = |column: &Column| match column {
        Column::Categories { names, .. } => {
            Kind::Categories(names.iter().cloned().collect::<BTreeSet<_>>().into_iter().collect())
        }
        other => Kind::of(other),
    };
    Schema {
        names: table.names().map(<[_]>::to_vec),
        kinds: table.columns().iter().map(kind).collect(),
        reading: loaded.reading.clone(),
        ..Schema::default()
    }
}

fn strings(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.into()).collect()
}

fn schema(features: &[(&str, Kind)]) -> Schema {
    Schema {
        names: Some(features.iter().map(|feature| feature.0.into()).collect()),
        kinds: features.iter().map(|feature| feature.1.clone()).collect(),
        ..Schema::default()
    }
}
