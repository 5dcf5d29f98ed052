//! `stumpwise train`: fits a model to a table, and saves it.
//!
//! It runs the default search, unless a flag settles what the search would choose. Then it makes a
//! *single fit*.
//!
//! The output files are created before the table is read, so that a bad path fails at once. They
//! replace older files only when they are complete.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, bail};
use clap::ArgMatches;
use clap::parser::ValueSource;
use serde_json::{Value, json};
use stumpwise::tune::{self, Search, Settings, Tuned};
use stumpwise::{
    Fit, FitOptions, Metrics, Model, ModelDiagnostics, Params, Quality, RunOptions, Schema,
    Scoring, Task, Threads, Trainer,
};
use stumpwise_gpu::GpuBackend;
use stumpwise_io::Loaded;

use crate::input::{self, TableFlags};
use crate::output::{self, Output, ResultPrinter, counted};
use crate::progress::{self, RoundProgress};
use crate::quality::{self, HeldOutBy};
use crate::report::RefitFlags;
use crate::search::{self, TimeLimit};
use crate::{UsageError, evaluate, report};

/// Any of these asks for a single fit. All other parameters hold for every candidate of the search.
const SINGLE_FIT_PARAMS: [&str; 20] = [
    "warm_start",
    "algorithm",
    "loss",
    "init",
    "n_estimators",
    "learning_rate",
    "learning_rate_decay",
    "early_stopping",
    "validation_fraction",
    "n_iter_no_change",
    "tol",
    "early_stopping_ratio",
    "max_depth",
    "max_leaf_nodes",
    "criterion",
    "min_samples_split",
    "min_samples_leaf",
    "min_weight_fraction_leaf",
    "min_impurity_decrease",
    "max_features",
];

/// With fewer rows than this, the folds would choose by luck alone.
const MIN_ROWS_TO_SEARCH: usize = 20;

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
    /// A table to judge the model on. A single fit also stops early and is calibrated by it.
    #[arg(long, value_name = "FILE")]
    validation: Option<PathBuf>,
    /// A model to add rounds to, up to --n-estimators in all. Its parameters are the defaults.
    #[arg(long, value_name = "MODEL")]
    warm_start: Option<PathBuf>,
    #[command(flatten)]
    limit: TimeLimit,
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

/// A model, and how it came about.
enum Trained {
    SingleFit(Box<Fit>),
    Search(Box<Tuned>),
}

impl Trained {
    fn fit(&mut self) -> &mut Fit {
        match self {
            Self::SingleFit(fit) => fit,
            Self::Search(tuned) => &mut tuned.fit,
        }
    }

    fn model(&self) -> &Model {
        match self {
            Self::SingleFit(fit) => &fit.model,
            Self::Search(tuned) => &tuned.fit.model,
        }
    }

    fn search(&self) -> Option<&Tuned> {
        if let Self::Search(tuned) = self { Some(tuned) } else { None }
    }
}

impl Train {
    pub fn run(mut self, flags: &ArgMatches) -> Result<()> {
        let (deadline, single_fit_flags) = (self.limit.start()?, Self::single_fit_flags(flags));
        if let (Some(flag), Some(_)) = (single_fit_flags.first(), self.limit.max_time) {
            bail!(UsageError(format!(
                "--max-time limits the search, but {flag} asks for a single fit: leave one out, \
                 or use stumpwise tune"
            )));
        }
        let results = ResultPrinter::new(Some(&self.output), self.json)?;
        let tables: Vec<&Path> =
            self.validation.as_deref().into_iter().chain([&*self.data]).collect();
        let inputs = [&tables, self.warm_start.as_deref().as_slice()].concat();
        input::check_one_stdin(&inputs)?;
        let file = Output::create(&self.output, &tables)?;
        let report_file =
            report::create_report_file(self.report.as_deref(), Some(&self.output), &inputs)?;
        let warm_start = self.warm_start.as_deref().map(input::load_model).transpose()?;
        let (loaded, mut trained, validation);
        if single_fit_flags.is_empty() {
            loaded = self.read_for_search()?;
            (trained, validation) = self.search(&loaded, flags, deadline)?;
        } else {
            loaded = self.read(warm_start.as_ref(), flags)?;
            (trained, validation) = self.fit(&loaded, warm_start.as_ref())?;
        }
        let Fit { model, warnings } = trained.fit();
        let label_type = warm_start.as_ref().and_then(|model| model.schema().label_type.clone());
        model.describe_target(loaded.target.clone(), label_type);
        model.describe_reading(loaded.reading.clone());
        output::warn(warnings);
        let (warnings, model) = ([&loaded.warnings[..], warnings].concat(), trained.model());
        file.finish_with_model(model)?;

        let threads = Threads::new(self.run.n_jobs);
        let validation = validation.as_ref().map(|loaded| &loaded.data);
        if let Some(report_file) = report_file {
            let chosen = trained.search().map(|tuned| &tuned.members[0].params);
            let refit = RefitFlags {
                roles: &self.table.roles,
                was_warm_start: warm_start.is_some(),
                chosen,
            };
            report::write(report_file, model, &loaded, validation, refit, threads)?;
        }
        let metrics = validation.map(|data| model.evaluate_with_loss(data, threads)).transpose()?;
        let (quality, held_out_by) = match (trained.search(), validation) {
            (Some(tuned), None) => (tuned.quality.clone(), HeldOutBy::Search),
            (_, None) => (model.quality(&loaded.data, None, threads)?, HeldOutBy::EarlyStopping),
            _ => (model.quality(&loaded.data, validation, threads)?, HeldOutBy::ValidationFile),
        };
        if self.json {
            return results.print(as_json(&trained, &loaded, metrics, &quality, &warnings)?);
        }
        let mut lines = self.summary(&trained, metrics)?;
        lines.push(quality::describe(&quality, held_out_by));
        lines.extend(quality::advice(&quality, &single_fit_flags));
        results.print(lines.join("\n"))
    }

    /// The flags that rule out a search, as they are typed.
    fn single_fit_flags(flags: &ArgMatches) -> Vec<String> {
        let is_given = |name: &&str| flags.value_source(name) == Some(ValueSource::CommandLine);
        let given = SINGLE_FIT_PARAMS.into_iter().filter(is_given);
        given.map(|name| format!("--{}", name.replace('_', "-"))).collect()
    }

    fn read_for_search(&mut self) -> Result<Loaded> {
        // A search goes by the scoring with no early stopping, which a single fit would refuse.
        let scoring = std::mem::replace(&mut self.params.scoring, Scoring::Loss);
        let (task, threads) = (self.task.or(scoring.task()), Threads::new(self.run.n_jobs));
        let loaded = self.table.read_training(&self.data, task, &mut self.params, threads);
        self.params.scoring = scoring;
        loaded
    }

    /// The result of the default search, or of a single fit if the table is too small for one, and
    /// the validation file if there is one.
    fn search(
        &mut self,
        loaded: &Loaded,
        flags: &ArgMatches,
        deadline: Option<Instant>,
    ) -> Result<(Trained, Option<Loaded>)> {
        let (data, params) = (&loaded.data, tune::trainer_params(&self.params));
        let mut trainer =
            Trainer::on_device(data.view(), &params, &self.run, None, GpuBackend::new)?;
        let has_weight = |row: &usize| data.weights().is_none_or(|weights| weights[*row] > 0.0);
        if (0..data.table().rows()).filter(has_weight).nth(MIN_ROWS_TO_SEARCH - 1).is_none()
            || !trainer.can_cross_validate(&self.params, loaded.groups.as_deref())?
        {
            drop(trainer);
            output::print_message(
                "Too few rows or groups to choose settings by, so the defaults serve.",
            );
            self.params.scoring = Scoring::Loss;
            return self.fit(loaded, None);
        }
        let validation = self.read_validation(trainer.schema(), loaded)?;
        let mut observer = progress::of_search(self.run.verbose > 0);
        let search = search::with_flags(&self.params, flags, loaded)?;
        let tuned = trainer.tune(Search { deadline, observer: Some(&mut observer), ..search })?;
        Ok((Trained::Search(tuned.into()), validation))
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

    fn read_validation(&self, schema: &Schema, training: &Loaded) -> Result<Option<Loaded>> {
        let Some(path) = &self.validation else { return Ok(None) };
        let mut schema = schema.clone();
        (schema.target, schema.reading) = (training.target.clone(), training.reading.clone());
        self.table.read_with_known_labels(path, &schema, Threads::new(self.run.n_jobs)).map(Some)
    }

    /// A single fit, and the validation file if there is one.
    fn fit(
        &self,
        loaded: &Loaded,
        warm_start: Option<&Model>,
    ) -> Result<(Trained, Option<Loaded>)> {
        let mut trainer = Trainer::for_plain_fit(
            &loaded.data,
            &self.params,
            &self.run,
            warm_start.map(Model::schema),
            GpuBackend::new,
        )?;
        let validation = self.read_validation(trainer.schema(), loaded)?;
        let mut bar = RoundProgress::new(self.run.verbose > 0);
        let fit = {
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
        Ok((Trained::SingleFit(fit.into()), validation))
    }

    /// The lines on what was saved.
    fn summary(&self, trained: &Trained, validation: Option<Metrics>) -> Result<Vec<String>> {
        let (model, path) = (trained.model(), self.output.display());
        let rounds = counted(model.round_count(), "round", "rounds");
        let mut lines = vec![match trained.search().map(|tuned| tuned.members.len()) {
            None => {
                let (algorithm, reason) = (model.algorithm()?, model.stop_reason());
                format!("Saved {rounds} of {algorithm} to {path}: {reason}.")
            }
            Some(1) => format!("Saved {rounds} to {path}, with the settings that did best:"),
            Some(_) => format!("Saved {rounds} to {path}, the average of the fits that did best:"),
        }];
        if let Some(tuned) = trained.search() {
            lines.extend(search::describe_members(tuned));
            lines.extend(search::describe_shortcuts(tuned));
        }
        lines.extend(validation.map(|metrics| {
            let values: Vec<_> =
                evaluate::named_metrics(&metrics).iter().map(|pair| pair.join(" ")).collect();
            format!("Validation: {}.", values.join(", "))
        }));
        Ok(lines)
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
    trained: &Trained,
    loaded: &Loaded,
    validation: Option<Metrics>,
    quality: &Quality,
    warnings: &[String],
) -> Result<Value> {
    let (model, search) = (trained.model(), trained.search());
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
        "quality": quality,
        "members": search.map(|tuned| &tuned.members),
        "ran_out_of_time": search.is_some_and(|tuned| tuned.ran_out_of_time),
        "warnings": warnings,
    }))
}
