//! `stumpwise tune`: searches for parameters by cross-validation, and saves the best model.
//!
//! A *candidate* is one setting of the parameters. It has an *outcome* for each number of rounds at
//! which it was scored, and its outcomes are next to one another in the search's results.

use std::path::PathBuf;

use anyhow::Result;
use clap::ArgMatches;
use serde_json::{Value, json};
use stumpwise::tune::{self, Folds, Outcome, Search, Tuned};
use stumpwise::{Label, Params, RunOptions, Task, Threads, Trainer};
use stumpwise_gpu::GpuBackend;

use crate::input::TableFlags;
use crate::output::{self, Output, ResultPrinter, counted, printable};
use crate::report::RefitFlags;
use crate::search::{self, TimeLimit, as_flags};
use crate::{progress, report};

/// The summary lists no more candidates than this, so that it fits a screen.
const MAX_LISTED_CANDIDATES: usize = 20;

#[derive(clap::Args)]
pub struct Tune {
    /// The table: CSV, Excel, Parquet, Feather, ARFF or LibSVM, or a folder of Parquet parts.
    data: PathBuf,
    /// Where to save the best model: in binary if the name ends in .bin.
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The default goes by the target: text and a few whole numbers are classes.
    #[arg(long)]
    task: Option<Task>,
    /// Values to try for a parameter, in place of the default search. Give it once for each
    /// parameter. Unless n_estimators is given, the search finds the rounds.
    #[arg(long, value_name = "NAME=VALUE,...", value_parser = parse_grid_entry)]
    grid: Vec<(String, Vec<Value>)>,
    /// The number of folds. The default is 5, of which large tables use only the first few.
    #[arg(long, value_name = "FOLDS")]
    cv: Option<usize>,
    #[command(flatten)]
    limit: TimeLimit,
    /// Also write an HTML report on the best model.
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Write the results as JSON, with every score of every candidate.
    #[arg(long)]
    json: bool,
    #[command(flatten, next_help_heading = "Parameters (those given hold for every candidate)")]
    params: Params,
    #[command(flatten, next_help_heading = "Running")]
    run: RunOptions,
    #[command(flatten)]
    table: TableFlags,
}

/// Parses `--grid NAME=VALUE,...`. Each value is JSON, or else a bare word.
fn parse_grid_entry(text: &str) -> Result<(String, Vec<Value>), String> {
    let (name, values) = text.split_once('=').ok_or("expected NAME=VALUE,...")?;
    let value = |text: &str| text.parse().unwrap_or_else(|_| text.trim().into());
    // A value such as [0.1,10] has commas of its own.
    let values = serde_json::from_str(&format!("[{values}]"))
        .unwrap_or_else(|_| values.split(',').map(value).collect());
    Ok((name.trim().replace('-', "_"), values))
}

impl Tune {
    pub fn run(mut self, flags: &ArgMatches) -> Result<()> {
        let deadline = self.limit.start()?;
        let results = ResultPrinter::new(self.output.as_deref(), self.json)?;
        let create = |path| Output::create(path, &[&self.data]);
        let file = self.output.as_deref().map(create).transpose()?;
        let report_file = report::create_report_file(
            self.report.as_deref(),
            self.output.as_deref(),
            &[&self.data],
        )?;
        let grid = if self.grid.is_empty() { Vec::new() } else { tune::grid(self.grid.clone())? };
        let (threads, task) = (Threads::new(self.run.n_jobs), self.params.scoring.task());
        // Only the candidates' parameters are complete, and the search checks those.
        let categorical_features = self.params.categorical_features.clone();
        let monotonic_cst = self.params.monotonic_cst.clone();
        let mut shared = Params { categorical_features, monotonic_cst, ..Params::default() };
        let loaded =
            self.table.read_training(&self.data, self.task.or(task), &mut shared, threads)?;
        self.params.categorical_features = shared.categorical_features.clone();
        let mut tuned = {
            let mut observer = progress::of_search(self.run.verbose > 0);
            if grid.is_empty() {
                shared = tune::trainer_params(&shared);
            }
            let search = Search {
                grid,
                folds: self.cv.map_or(Folds::Auto, Folds::Count),
                deadline,
                observer: Some(&mut observer),
                ..search::with_flags(&self.params, flags, &loaded)?
            };
            Trainer::on_device(loaded.data.view(), &shared, &self.run, None, GpuBackend::new)?
                .tune(search)?
        };
        output::warn(&tuned.fit.warnings);
        tuned.fit.model.describe_target(loaded.target.clone(), None);
        tuned.fit.model.describe_reading(loaded.reading.clone());
        if let Some(file) = file {
            file.finish_with_model(&tuned.fit.model)?;
        }
        if let Some(report_file) = report_file {
            let chosen = Some(&tuned.members[0].params);
            let refit = RefitFlags { roles: &self.table.roles, was_warm_start: false, chosen };
            report::write(report_file, &tuned.fit.model, &loaded, None, refit, threads)?;
        }
        if self.json {
            return results.print(as_json(&tuned, loaded.warnings));
        }
        results.print(self.summary(&tuned))
    }

    /// Each candidate at its best rounds, the best first.
    fn summary(&self, tuned: &Tuned) -> String {
        let Tuned { outcomes, best, scoring, .. } = tuned;
        let best_first = |a: &&Outcome, b: &&Outcome| b.mean_score.total_cmp(&a.mean_score);
        let chosen = &outcomes[*best];
        let candidates = outcomes.chunk_by(|a, b| a.candidate == b.candidate);
        let others = candidates.filter(|own| own[0].candidate != chosen.candidate);
        let mut ranked: Vec<_> = others.filter_map(|own| own.iter().min_by(best_first)).collect();
        ranked.sort_by(best_first);
        ranked.insert(0, chosen);
        let mut score = scoring.map_or("score".into(), |scoring| scoring.to_string());
        score.extend(positive_class(tuned).map(|label| format!(" for {label}")));
        // The flags come last, since they are often wider than a terminal.
        let (mut scores, mut flags) = (vec![vec![score, "std".into()]], vec!["candidate".into()]);
        for outcome in ranked.iter().take(MAX_LISTED_CANDIDATES) {
            scores.push([outcome.mean_score, outcome.std_score].map(output::format_number).into());
            flags.push(as_flags(&outcome.params));
        }
        let line = |(scores, flags): (&str, String)| format!("{scores}  {}\n", printable(&flags));
        let mut lines = vec![
            output::format_table(&scores).lines().zip(flags).map(line).collect(),
            format!(
                "The first is the best of {} on {}.",
                counted(ranked.len(), "candidate", "candidates"),
                counted(outcomes[*best].fold_scores.len(), "fold", "folds"),
            ),
        ];
        if tuned.members.len() > 1 {
            let score = output::format_number(tuned.score);
            lines.push(format!("The model is this average, which scores {score}:"));
            lines.extend(search::describe_members(tuned));
        }
        lines.push(match &self.output {
            Some(path) if tuned.unfitted_rows > 0 => format!("Saved it to {}.", path.display()),
            Some(path) => format!("Saved it to {}, fitted to all rows.", path.display()),
            None => "Add --output FILE to save it.".into(),
        });
        lines.extend(search::describe_shortcuts(tuned));
        lines.join("\n")
    }
}

fn positive_class(tuned: &Tuned) -> Option<&Label> {
    tuned.positive_class.map(|class| &tuned.fit.model.schema().labels()[class])
}

fn as_json(tuned: &Tuned, reading: Vec<String>) -> Value {
    let Tuned { fit, outcomes, best, scoring, .. } = tuned;
    json!({
        "task": fit.model.task(),
        "scoring": scoring,
        "positive_class": positive_class(tuned),
        "best_params": outcomes[*best].params,
        "best_score": outcomes[*best].mean_score,
        "members": tuned.members,
        "score": tuned.score,
        "ran_out_of_time": tuned.ran_out_of_time,
        "results": outcomes,
        "warnings": ([reading, fit.warnings.clone()].concat()),
    })
}
