//! `stumpwise train`: fits a model to a table, and saves it.
//!
//! The output files are created before the table is read, so that a bad path fails at once. They
//! replace older files only when they are complete.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::ArgMatches;
use clap::parser::ValueSource;
use serde_json::{Value, json};
use stumpwise::tune::Settings;
use stumpwise::{
    Fit, FitOptions, Metrics, Model, ModelDiagnostics, Params, RunOptions, Task, Threads, Trainer,
};
use stumpwise_gpu::GpuBackend;
use stumpwise_io::Loaded;

use crate::input::{self, TableFlags};
use crate::output::{self, Output, ResultPrinter, counted};
use crate::progress::RoundProgress;
use crate::report::RefitFlags;
use crate::{UsageError, evaluate, report};

#[derive(clap::Args)]
pub struct Train {
    /// The table: CSV, Excel, Parquet, Feather, ARFF or LibSVM, or a folder of Parquet parts.
    data: PathBuf,
    /// Where to save the model: in binary if the name ends in .bin, and otherwise as JSON.
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The default goes by the target: text and a few whole numbers are classes.
    #[arg(long)]
    task: Option<Task>,
    /// A table for early stopping and calibration, in place of rows held out of training.
    #[arg(long, value_name = "FILE")]
    validation: Option<PathBuf>,
    /// A model to add rounds to, up to --n-estimators in all. Its parameters are the defaults.
    #[arg(long, value_name = "MODEL")]
    warm_start: Option<PathBuf>,
    /// Also write an HTML report on the model.
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Write the results as JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    table: TableFlags,
    #[command(flatten, next_help_heading = "Parameters")]
    params: Params,
    #[command(flatten, next_help_heading = "Running")]
    run: RunOptions,
}

impl Train {
    pub fn run(mut self, flags: &ArgMatches) -> Result<()> {
        let results = ResultPrinter::new(Some(&self.output), self.json)?;
        let tables: Vec<&Path> =
            self.validation.as_deref().into_iter().chain([&*self.data]).collect();
        let inputs = [&tables, self.warm_start.as_deref().as_slice()].concat();
        input::check_one_stdin(&inputs)?;
        let file = Output::create(&self.output, &tables)?;
        let report_file =
            report::create_report_file(self.report.as_deref(), Some(&self.output), &inputs)?;
        let warm_start = self.warm_start.as_deref().map(input::load_model).transpose()?;
        let loaded = self.read(warm_start.as_ref(), flags)?;
        let (Fit { model, warnings }, validation) = self.fit(&loaded, warm_start.as_ref())?;
        output::warn(&warnings);
        file.finish_with_model(&model)?;
        let threads = Threads::new(self.run.n_jobs);
        let validation = validation.map(|loaded| loaded.data);
        if let Some(report_file) = report_file {
            let refit =
                RefitFlags { roles: &self.table.roles, was_warm_start: warm_start.is_some() };
            report::write(report_file, &model, &loaded, validation.as_ref(), refit, threads)?;
        }
        let validation =
            validation.map(|data| model.evaluate_with_loss(&data, threads)).transpose()?;
        if self.json {
            let warnings = [loaded.warnings.clone(), warnings].concat();
            return results.print(as_json(&model, &loaded, validation, &warnings)?);
        }
        results.print(self.summary(&model, validation))
    }

    fn read(&mut self, warm_start: Option<&Model>, flags: &ArgMatches) -> Result<Loaded> {
        let threads = Threads::new(self.run.n_jobs);
        let Some(warm_start) = warm_start else {
            if let Some(algorithm) = self.params.algorithm {
                let mut usual = Params::for_algorithm(algorithm);
                usual.max_depth = usual.max_depth.filter(|_| self.params.max_leaf_nodes.is_none());
                self.params = overridden(&usual, &self.params, flags)?;
            }
            return self.table.read_training(&self.data, self.task, &mut self.params, threads);
        };
        if let Some(task) = self.task.filter(|&task| task != warm_start.task()) {
            bail!(UsageError(format!(
                "--task is {task}, but --warm-start is for {}",
                warm_start.task()
            )));
        }
        self.params = overridden(&warm_start.params()?, &self.params, flags)?;
        self.params.validate(warm_start.task())?;
        let loaded = self.table.read_with_known_labels(&self.data, warm_start.schema(), threads)?;
        // A file that is read for a model may lack the column, as a validation file may.
        if let (Some(column), None) = (&self.table.roles.group, &loaded.groups) {
            bail!("{}: there is no column {column:?} for --group", self.data.display());
        }
        input::print_summary(&loaded, false);
        Ok(loaded)
    }

    /// The fit, and the validation file if there is one.
    fn fit(&self, loaded: &Loaded, warm_start: Option<&Model>) -> Result<(Fit, Option<Loaded>)> {
        let threads = Threads::new(self.run.n_jobs);
        let mut trainer = Trainer::for_plain_fit(
            &loaded.data,
            &self.params,
            &self.run,
            warm_start.map(Model::schema),
            GpuBackend::new,
        )?;
        let mut schema = trainer.schema().clone();
        (schema.target, schema.reading) = (loaded.target.clone(), loaded.reading.clone());
        let validation = self.validation.as_deref();
        let validation =
            validation.map(|path| self.table.read_with_known_labels(path, &schema, threads));
        let validation = validation.transpose()?;
        let mut bar = RoundProgress::new(self.run.verbose > 0);
        let mut fit = {
            let validation = validation.as_ref().map(|loaded| loaded.data.view());
            let options = FitOptions {
                validation: validation.as_ref(),
                warm_start,
                groups: loaded.groups.as_deref(),
                observer: Some(&mut bar),
                ..FitOptions::default()
            };
            trainer.fit(&self.params, options)?
        };
        let label_type = warm_start.and_then(|model| model.schema().label_type.clone());
        fit.model.describe_target(schema.target, label_type);
        fit.model.describe_reading(schema.reading);
        Ok((fit, validation))
    }

    fn summary(&self, model: &Model, validation: Option<Metrics>) -> String {
        let mut lines = vec![format!(
            "Saved {} of {} to {}: {}.",
            counted(model.round_count(), "round", "rounds"),
            self.params.algorithm_for(model.task()),
            self.output.display(),
            model.stop_reason()
        )];
        lines.extend(validation.map(|metrics| {
            let values: Vec<_> =
                evaluate::named_metrics(&metrics).iter().map(|pair| pair.join(" ")).collect();
            format!("Validation: {}.", values.join(", "))
        }));
        lines.join("\n")
    }
}

/// The parameters that the command line names.
pub fn params_given_as_flags(params: &Params, flags: &ArgMatches) -> Result<Settings> {
    let mut given: Settings = serde_json::from_value(serde_json::to_value(params)?)?;
    given.retain(|name, _| flags.value_source(name) == Some(ValueSource::CommandLine));
    Ok(given)
}

/// An algorithm's defaults or the `--warm-start` model's parameters, but for those given as flags.
fn overridden(usual: &Params, given: &Params, flags: &ArgMatches) -> Result<Params> {
    let mut merged = serde_json::to_value(usual)?;
    for (name, value) in params_given_as_flags(given, flags)? {
        merged[name] = value;
    }
    serde_json::from_value(merged)
        .map_err(|error| UsageError(format!("a parameter is not finite: {error}")).into())
}

fn as_json(
    model: &Model,
    loaded: &Loaded,
    validation: Option<Metrics>,
    warnings: &[String],
) -> Result<Value> {
    Ok(json!({
        "task": model.task(),
        "target": loaded.target,
        "rows": loaded.data.table().rows(),
        "features": model.schema().kinds.len(),
        "left_out": loaded.left_out,
        "classes": model.schema().classes,
        "algorithm": model.algorithm()?,
        "rounds": model.round_count(),
        "stop_reason": model.stop_reason(),
        "validation": validation,
        "warnings": warnings,
    }))
}
