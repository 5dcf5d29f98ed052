//! The flags and steps by which commands read models and tables.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use stumpwise::{Column, Error, Model, Params, Schema, Target, Task, Threads, Unit, limits};
use stumpwise_io::{Input, Loaded, ReadOptions, Roles, Training, read_labelled, read_training};

use crate::Usage;
use crate::output::{self, counted, some_of};

/// Reads a model file, or standard input for `-`.
pub fn model(path: &Path) -> Result<Model> {
    let loaded = if output::is_standard(path) {
        let mut bytes = Vec::new();
        io::stdin().take(limits::MODEL_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        Model::from_json(&bytes)
    } else {
        Model::load(path)
    };
    loaded.map_err(|error| match error {
        Error::Io { .. } => error.into(),
        other => anyhow!("{}: {other}", path.display()),
    })
}

/// Refuses to take more than one file from standard input.
pub fn check_one_standard(paths: &[&Path]) -> Result<()> {
    if paths.iter().filter(|path| output::is_standard(path)).count() > 1 {
        bail!(Usage("only one file can be read from standard input".into()));
    }
    Ok(())
}

/// How the columns of a table are used, and how its file is read.
#[derive(clap::Args)]
pub struct TableFlags {
    #[command(flatten)]
    pub roles: Roles,
    #[command(flatten)]
    pub read: ReadOptions,
}

impl TableFlags {
    /// Reads a table to train on, says what it held, and brings `params` in line with its columns.
    pub fn training(
        &self,
        path: &Path,
        task: Option<Task>,
        params: &mut Params,
        threads: Threads,
    ) -> Result<Loaded> {
        let task = possible_task(task, params)?;
        let training = Training { task, categorical: params.categorical_features.clone() };
        let loaded =
            read_training(Input::open(path)?, &self.read, &self.roles, &training, threads)?;
        params.categorical_features = loaded.categorical.clone();
        describe(&loaded, task.is_none());
        output::warn(&loaded.warnings);
        Ok(loaded)
    }

    /// Reads a table with a model's features and target. It may have labels that the model lacks.
    pub fn labelled(&self, path: &Path, schema: &Schema, threads: Threads) -> Result<Loaded> {
        let loaded = read_labelled(Input::open(path)?, &self.read, &self.roles, schema, threads)?;
        output::warn(&loaded.warnings);
        Ok(loaded)
    }

    /// [`TableFlags::labelled`], but a label that the model lacks is an error.
    pub fn with_known_labels(
        &self,
        path: &Path,
        schema: &Schema,
        threads: Threads,
    ) -> Result<Loaded> {
        let loaded = self.labelled(path, schema, threads)?;
        schema.encode_target(loaded.data.target().clone()).map_err(|error| loaded.locate(error))?;
        Ok(loaded)
    }
}

/// The arguments of a command that takes a model to a table.
#[derive(clap::Args)]
pub struct ModelAndTable {
    /// The model file.
    pub model: PathBuf,
    /// The table: CSV, Parquet or LibSVM, plain or gzipped.
    pub data: PathBuf,
    /// The most threads to use; -1 is every core. The default is every core, or OMP_NUM_THREADS.
    #[arg(long, allow_negative_numbers = true)]
    n_jobs: Option<i64>,
    #[command(flatten)]
    pub table: TableFlags,
}

impl ModelAndTable {
    pub fn paths(&self) -> [&Path; 2] {
        [&self.model, &self.data]
    }

    pub fn threads(&self) -> Threads {
        Threads::new(self.n_jobs)
    }

    pub fn load_model(&self) -> Result<Model> {
        check_one_standard(&self.paths())?;
        model(&self.model)
    }
}

/// The task that was asked for, or else the only one that the parameters allow, if any. This
/// finds bad parameters before a large file is read.
fn possible_task(asked: Option<Task>, params: &Params) -> Result<Option<Task>> {
    if let Some(task) = asked {
        params.validate(task)?;
        return Ok(asked);
    }
    match [Task::Classification, Task::Regression].map(|task| params.validate(task)) {
        [Ok(()), Ok(())] => Ok(None),
        [Ok(()), Err(_)] => Ok(Some(Task::Classification)),
        [Err(_), Ok(())] => Ok(Some(Task::Regression)),
        [Err(_), Err(error)] if params.algorithm == Some(stumpwise::Algorithm::R2) => {
            Err(error.into())
        }
        [Err(error), Err(_)] => Err(error.into()),
    }
}

/// Says in two lines what was read.
pub fn describe(loaded: &Loaded, task_is_guessed: bool) {
    let table = loaded.data.table();
    let kind = |column: &Column| match column {
        Column::F32(_) | Column::F64(_) => "numeric",
        Column::Sparse { .. } => "sparse",
        Column::Categories { .. } => "categorical",
        Column::Seconds(Unit::Date, _) => "date",
        Column::Seconds(Unit::Duration, _) => "duration",
    };
    let kinds =
        ["numeric", "sparse", "categorical", "date", "duration"].into_iter().filter_map(|name| {
            let count = table.columns().iter().filter(|column| kind(column) == name).count();
            (count > 0).then(|| counted(count, name, name))
        });
    let left_out = match &loaded.left_out[..] {
        [] => String::new(),
        names => format!("; left out {}", some_of(names.iter())),
    };
    output::say(format_args!(
        "Read {} ({}) with {}: {}{left_out}.",
        counted(table.rows(), "row", "rows"),
        loaded.description,
        counted(table.columns().len(), "feature", "features"),
        kinds.collect::<Vec<_>>().join(", "),
    ));
    let name = loaded.target.as_ref().map_or("the label".into(), |name| format!("{name:?}"));
    let (task, other) = match loaded.data.target() {
        Target::Values(_) => (format!("regression of {name}"), Some(Task::Classification)),
        Target::Classes { labels, .. } => {
            let classes = counted(labels.len(), "class", "classes");
            let are_numbers = labels.iter().all(|label| label.to_string().parse::<f64>().is_ok());
            // Naming them shows up a misspelt label, which would be a class of its own.
            let sorted = some_of(BTreeSet::from_iter(labels).into_iter());
            (
                format!("classification of {name} into {classes}: {sorted}"),
                are_numbers.then_some(Task::Regression),
            )
        }
    };
    let hint =
        other.filter(|_| task_is_guessed).map(|other| format!(" (--task {other} overrides)"));
    output::say(format_args!("Task: {task}{}.", hint.unwrap_or_default()));
}
