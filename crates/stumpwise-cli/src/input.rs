//! Reads the models and tables that commands take, and holds the flags that they share for it.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use stumpwise::{Column, Error, Label, Model, Params, Schema, Target, Task, Threads, Unit, limits};
use stumpwise_io::{Input, Loaded, ReadOptions, Roles, Training, read_labelled, read_training};
use stumpwise_model::support::{LabelCounts, class_weights};

use crate::UsageError;
use crate::output::{self, abbreviated, counted, some_of};
use crate::paths::is_stdio;

/// With fewer different numbers than this, nothing tells counts from the codes of classes.
const MIN_COUNT_VALUES: usize = 4;

/// Reads a model file, or standard input for `-`.
pub fn load_model(path: &Path) -> Result<Model> {
    let loaded = if is_stdio(path) {
        let mut bytes = Vec::new();
        io::stdin().take(limits::MODEL_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        Model::from_bytes(&bytes)
    } else {
        Model::load(path)
    };
    loaded.map_err(|error| match error {
        Error::Io { .. } => error.into(),
        other => anyhow!("{}: {other}", path.display()),
    })
}

/// The position of the model's class that a flag names.
pub fn class_named(model: &Model, flag: &str, name: &str) -> Result<usize> {
    model.require(Task::Classification)?;
    let labels = model.schema().labels();
    labels.iter().position(|label| label.to_string() == name).ok_or_else(|| {
        let known = some_of(labels.iter());
        UsageError(format!("{flag} is {name:?}, but the model's classes are {known}")).into()
    })
}

/// Refuses to take more than one file from standard input.
pub fn check_one_stdin(paths: &[&Path]) -> Result<()> {
    if paths.iter().filter(|path| is_stdio(path)).count() > 1 {
        bail!(UsageError("only one file can be read from standard input".into()));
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
    /// Reads a table to train on, and prints what it held. The categorical features in `params`
    /// are rewritten to refer to the table's columns, since the file may have had more.
    pub fn read_training(
        &self,
        path: &Path,
        task: Option<Task>,
        params: &mut Params,
        threads: Threads,
    ) -> Result<Loaded> {
        let task = task_allowed_by(task, params)?;
        let training = Training { task, categorical: params.categorical_features.clone() };
        let mut loaded =
            read_training(Input::open(path)?, &self.read, &self.roles, &training, threads)?;
        params.categorical_features = loaded.categorical.clone();
        print_summary(&loaded, task.is_none());
        loaded.warnings.extend(task.is_none().then(|| counts_warning(&loaded)).flatten());
        output::warn(&loaded.warnings);
        Ok(loaded)
    }

    /// Reads a table with a model's features and target. It may have labels that the model lacks.
    pub fn read_labelled(&self, path: &Path, schema: &Schema, threads: Threads) -> Result<Loaded> {
        let loaded = read_labelled(Input::open(path)?, &self.read, &self.roles, schema, threads)?;
        output::warn(&loaded.warnings);
        Ok(loaded)
    }

    /// [`TableFlags::read_labelled`], but a label that the model lacks is an error.
    pub fn read_with_known_labels(
        &self,
        path: &Path,
        schema: &Schema,
        threads: Threads,
    ) -> Result<Loaded> {
        let loaded = self.read_labelled(path, schema, threads)?;
        schema.encode_target(loaded.data.target().clone()).map_err(|error| loaded.locate(error))?;
        Ok(loaded)
    }
}

/// The arguments of a command that takes a model to a table.
#[derive(clap::Args)]
pub struct ModelAndTable {
    /// The model file.
    pub model: PathBuf,
    /// The table: CSV, Excel, Parquet, Feather, ARFF or LibSVM, or a folder of Parquet parts.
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
        check_one_stdin(&self.paths())?;
        load_model(&self.model)
    }
}

/// The task that was asked for, or else the only one that the parameters allow, if any. This
/// finds bad parameters before a large file is read.
fn task_allowed_by(asked: Option<Task>, params: &Params) -> Result<Option<Task>> {
    if let Some(task) = asked {
        params.validate(task)?;
        return Ok(asked);
    }
    match [Task::Classification, Task::Regression].map(|task| params.validate(task)) {
        [Ok(()), Ok(())] => Ok(None),
        [Ok(()), Err(_)] => Ok(Some(Task::Classification)),
        [Err(_), Ok(())] => Ok(Some(Task::Regression)),
        [Err(_), Err(error)] if params.only_task() == Some(Task::Regression) => Err(error.into()),
        [Err(error), Err(_)] => Err(error.into()),
    }
}

/// A warning if the classes look like counts: whole numbers from 0 or 1, of which the lower half has
/// most rows and the highest is rare.
fn counts_warning(loaded: &Loaded) -> Option<String> {
    let Target::Classes { codes, labels } = loaded.data.target() else { return None };
    let rows_by_class = class_weights(codes, None, labels.len());
    let number =
        |(label, rows): (&Label, f64)| Some((label.to_string().parse::<f64>().ok()?, rows));
    let mut classes: Vec<_> =
        labels.iter().zip(rows_by_class).map(number).collect::<Option<_>>()?;
    classes.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (&(lowest, _), &(highest, rows_of_highest)) = (classes.first()?, classes.last()?);
    let (all_rows, count) = (codes.len() as f64, classes.len());
    let in_lower_half: f64 = classes[..count / 2].iter().map(|(_, rows)| rows).sum();
    let looks_like_counts = count >= MIN_COUNT_VALUES
        && (0.0..=1.0).contains(&lowest)
        && 2.0 * in_lower_half > all_rows
        && 2.0 * rows_of_highest * (count as f64) < all_rows;
    looks_like_counts.then(|| {
        format!(
            "The target looks like counts, from {lowest} to {highest}, but each of its {count} \
             values is taken as a class. To predict it as a number, add --task regression, or \
             --algorithm gbm --loss poisson. --task classification silences this."
        )
    })
}

/// Prints two lines on what was read: the features, and the task.
pub fn print_summary(loaded: &Loaded, task_is_inferred: bool) {
    output::print_message(describe_features(loaded));
    output::print_message(describe_task(loaded, task_is_inferred));
}

fn describe_features(loaded: &Loaded) -> String {
    let table = loaded.data.table();
    let type_of = |column: &Column| match column {
        Column::F32(_) | Column::F64(_) | Column::LargeIntegers(_) => "numeric",
        Column::Sparse { .. } => "sparse",
        Column::Categories { .. } => "categorical",
        Column::Seconds(Unit::Date, _) => "date",
        Column::Seconds(Unit::Duration, _) => "duration",
    };
    let counts_by_type =
        ["numeric", "sparse", "categorical", "date", "duration"].into_iter().filter_map(|name| {
            let count = table.columns().iter().filter(|column| type_of(column) == name).count();
            (count > 0).then(|| counted(count, name, name))
        });
    let left_out = match &loaded.left_out[..] {
        [] => String::new(),
        names => format!("; left out {}", some_of(names.iter())),
    };
    format!(
        "Read {} ({}) with {}: {}{left_out}.",
        counted(table.rows(), "row", "rows"),
        loaded.description,
        counted(table.columns().len(), "feature", "features"),
        counts_by_type.collect::<Vec<_>>().join(", "),
    )
}

fn describe_task(loaded: &Loaded, task_is_inferred: bool) -> String {
    let name = loaded
        .target
        .as_ref()
        .map_or("the label".into(), |name| format!("{:?}", abbreviated(name)));
    let (task, other_task) = match LabelCounts::of(loaded.data.target()) {
        None => (format!("regression of {name}"), Some(Task::Classification)),
        Some(counts) => {
            let labels = counts.classes();
            let classes = counted(labels.len(), "class", "classes");
            let are_numbers = labels.iter().all(|label| label.to_string().parse::<f64>().is_ok());
            // Naming them shows up a misspelt label, which would be a class of its own.
            let sorted = some_of(labels.iter());
            (
                format!("classification of {name} into {classes}: {sorted}"),
                are_numbers.then_some(Task::Regression),
            )
        }
    };
    match other_task.filter(|_| task_is_inferred) {
        Some(other_task) => format!("Task: {task} (--task {other_task} overrides)."),
        None => format!("Task: {task}."),
    }
}
