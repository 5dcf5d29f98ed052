//! `stumpwise predict`: writes a model's prediction for each row of a table, as CSV or JSON lines.
//!
//! Rows are read, predicted and written one batch at a time, in the order of the file, so memory
//! does not grow with the file.

use std::borrow::Cow;
use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Result, bail};
use serde_json::{Map, Value, json};
use stumpwise::ndarray::{Array1, Array2, Axis};
use stumpwise::{Column, Label, Model, Reason, Table, Task, Threads};
use stumpwise_io::{Batch, Batches, Input};

use crate::UsageError;
use crate::input::{self, ModelAndTable};
use crate::output::{self, Output, escape_formula};

/// The most scores held at once: 8 MiB. A batch is predicted in parts if it has many classes.
const MAX_SCORES: usize = 1 << 20;

/// About how long it takes to format one row, which decides whether threads are worth waking.
const NANOSECONDS_PER_ROW: usize = 20;

#[derive(clap::Args)]
pub struct Predict {
    /// Where to write the predictions.
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
    /// Add each class's probability.
    #[arg(long)]
    proba: bool,
    /// Add up to this many features that push each row most towards the second class, or the
    /// predicted one of more, with their log odds.
    #[arg(long, value_name = "COUNT")]
    reasons: Option<NonZeroUsize>,
    /// The class that the reasons are for, in place of that one.
    #[arg(long, value_name = "LABEL", requires = "reasons", allow_negative_numbers = true)]
    towards: Option<String>,
    /// Write a JSON object on each line, in place of CSV.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    files: ModelAndTable,
}

impl Predict {
    pub fn run(self) -> Result<()> {
        let (model, threads) = (self.files.load_model()?, self.files.threads());
        if self.proba && model.task() == Task::Regression {
            bail!(UsageError("--proba needs classes, but the model is for regression".into()));
        }
        let mut out = Output::create(&self.output, &self.files.paths())?;
        let (input, flags) = (Input::open(&self.files.data)?, &self.files.table);
        let batches = Batches::open(input, &flags.read, &flags.roles, model.schema(), threads)?;
        let writer = PredictionWriter::new(&model, &batches.id_names(), &self, threads)?;
        // The header waits for the first rows, so that a file which is refused prints nothing.
        let mut header = if self.json { Vec::new() } else { writer.header()? };
        let mut warned = HashSet::new();
        for batch in batches {
            let mut batch = batch?;
            batch.warnings.retain(|warning| warned.insert(warning.clone()));
            output::warn(&batch.warnings);
            writer.write(&batch, |text| {
                out.write(&std::mem::take(&mut header))?;
                out.write(text)
            })?;
        }
        out.write(&header)?;
        out.finish()
    }
}

/// The predictions for consecutive rows of a batch.
struct Predictions<'a> {
    /// Empty for regression.
    classes: Vec<u32>,
    /// A regressor's predictions, the probabilities if they were asked for, or no columns.
    numbers: Array2<f64>,
    /// Empty unless they were asked for.
    reasons: Vec<Vec<Reason>>,
    ids: &'a [Column<'static>],
    /// The row of `ids` that the predictions start at.
    first: usize,
}

impl Predictions<'_> {
    fn ids_of(&self, row: usize) -> impl Iterator<Item = Option<&str>> {
        self.ids.iter().map(move |id| {
            let Column::Categories { codes, names } = id else { return None };
            names.get(codes[self.first + row] as usize).map(String::as_str)
        })
    }
}

/// Turns rows into lines of output.
struct PredictionWriter<'a> {
    model: &'a Model,
    id_names: Vec<String>,
    /// The classes as CSV cells.
    labels: Vec<String>,
    proba: bool,
    /// The most reasons of a row, and the class that they are for.
    reasons: usize,
    towards: Option<usize>,
    json: bool,
    threads: Threads,
}

impl<'a> PredictionWriter<'a> {
    fn new(model: &'a Model, id_names: &[&str], flags: &Predict, threads: Threads) -> Result<Self> {
        let reasons = flags.reasons.map_or(0, NonZeroUsize::get).min(model.schema().kinds.len());
        let own_names = match flags.json && reasons > 0 {
            true => vec!["reasons".into()],
            false => reason_columns(model, reasons),
        };
        let is_taken = |id: &&&str| **id == "prediction" || own_names.iter().any(|own| own == **id);
        if let Some(id) = id_names.iter().find(is_taken) {
            bail!(UsageError(format!("an --id column cannot be called {id:?}, as the output is")));
        }
        let towards = flags.towards.as_ref().map(|own| input::class_named(model, "--towards", own));
        let towards = towards.transpose()?;
        let cell = |label: &Label| match label {
            Label::Float(value) => ryu::Buffer::new().format(*value).into(),
            other => escape_formula(&other.to_string()).into_owned(),
        };
        let labels = model.schema().labels().iter().map(cell).collect();
        let id_names = id_names.iter().map(|&name| name.into()).collect();
        Ok(Self {
            model,
            id_names,
            labels,
            proba: flags.proba,
            reasons,
            towards,
            json: flags.json,
            threads,
        })
    }

    fn header(&self) -> Result<Vec<u8>> {
        let ids = self.id_names.iter().map(|name| escape_formula(name));
        let classes = self.labels.iter().filter(|_| self.proba).map(Cow::from);
        let mut csv = csv::Writer::from_writer(Vec::new());
        let names = ids.chain(["prediction".into()]).chain(classes).map(Cow::into_owned);
        csv.write_record(names.chain(reason_columns(self.model, self.reasons)))?;
        Ok(csv.into_inner()?)
    }

    fn write(&self, batch: &Batch, mut emit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let (rows, step) = (batch.table.rows(), MAX_SCORES / self.labels.len().max(1));
        for first in (0..rows).step_by(step) {
            let count = step.min(rows - first);
            let taken = (count < rows).then(|| {
                batch.table.take(&Vec::from_iter((first..first + count).map(|row| row as u32)))
            });
            let table = taken.as_ref().unwrap_or(&batch.table);
            let (classes, numbers) = self.predict(table)?;
            let reasons = match self.reasons {
                0 => Vec::new(),
                top => self.model.reasons(table, top, self.towards, self.threads)?,
            };
            let predictions = Predictions { classes, numbers, reasons, ids: &batch.ids, first };
            let rows_per_thread = count.div_ceil(self.threads.count());
            let ranges = (0..count)
                .step_by(rows_per_thread)
                .map(|start| start..count.min(start + rows_per_thread));
            let lines = |rows: Range<usize>| match self.json {
                true => self.json_lines(&predictions, rows),
                false => self.csv_lines(&predictions, rows),
            };
            let texts = self.threads.for_work(count * NANOSECONDS_PER_ROW).map(ranges, lines);
            texts.into_iter().try_for_each(|text| emit(&text?))?;
        }
        Ok(())
    }

    /// Gives [`Predictions::classes`] and [`Predictions::numbers`].
    fn predict(&self, table: &Table) -> Result<(Vec<u32>, Array2<f64>)> {
        let model = self.model;
        Ok(if model.task() == Task::Regression {
            let values = Array1::from(model.predict_values_with(table, self.threads)?);
            (Vec::new(), values.insert_axis(Axis(1)))
        } else if self.proba {
            let scores = model.scores(table, self.threads)?;
            (model.classes(&scores), model.probabilities(&scores))
        } else {
            (model.predict_classes(table, self.threads)?, Array2::zeros((table.rows(), 0)))
        })
    }

    fn csv_lines(&self, predictions: &Predictions, rows: Range<usize>) -> Result<Vec<u8>> {
        let (mut csv, mut digits) = (csv::Writer::from_writer(Vec::new()), ryu::Buffer::new());
        for row in rows {
            for id in predictions.ids_of(row) {
                csv.write_field(&*escape_formula(id.unwrap_or_default()))?;
            }
            if let Some(&class) = predictions.classes.get(row) {
                csv.write_field(&self.labels[class as usize])?;
            }
            for &number in predictions.numbers.row(row) {
                csv.write_field(digits.format(number))?;
            }
            for place in 0..self.reasons {
                let reason = predictions.reasons[row].get(place);
                let name = reason.map(|own| self.model.schema().feature_name(own.feature));
                csv.write_field(&*escape_formula(&name.unwrap_or_default()))?;
                csv.write_field(reason.map_or("", |own| digits.format(own.value)))?;
            }
            csv.write_record(None::<&str>)?;
        }
        Ok(csv.into_inner()?)
    }

    fn json_lines(&self, predictions: &Predictions, rows: Range<usize>) -> Result<Vec<u8>> {
        let (labels, mut text) = (self.model.schema().labels(), Vec::new());
        for row in rows {
            let values = predictions.ids_of(row).map(Value::from);
            let mut line: Map<String, Value> = self.id_names.iter().cloned().zip(values).collect();
            let numbers = predictions.numbers.row(row);
            let class = predictions.classes.get(row).map(|&class| json!(labels[class as usize]));
            line.insert("prediction".into(), class.unwrap_or_else(|| json!(numbers[0])));
            if self.proba {
                let by_class = labels.iter().map(Label::to_string).zip(numbers.iter().copied());
                line.insert("probabilities".into(), by_class.collect());
            }
            if let Some(reasons) = predictions.reasons.get(row) {
                let named = |own: &Reason| {
                    json!([self.model.schema().feature_name(own.feature), own.value])
                };
                line.insert("reasons".into(), reasons.iter().map(named).collect());
            }
            text.extend(output::escape_controls(&serde_json::to_string(&line)?).as_bytes());
            text.push(b'\n');
        }
        Ok(text)
    }
}

/// The names of the CSV columns for this many reasons.
fn reason_columns(model: &Model, reasons: usize) -> Vec<String> {
    let value = if model.task() == Task::Regression { "effect" } else { "log_odds" };
    (1..=reasons).flat_map(|at| [format!("reason_{at}"), format!("{value}_{at}")]).collect()
}
