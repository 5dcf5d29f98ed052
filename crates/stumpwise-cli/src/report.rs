//! `stumpwise report`: writes the HTML page of diagnostics. `train` and `tune` use it for `--report`.

use std::path::{Path, PathBuf, absolute};

use anyhow::{Result, bail};
use stumpwise::tune::Settings;
use stumpwise::{Advice, Dataset, Finding, Model, ModelDiagnostics, Spelling, Threads};
use stumpwise_io::{Loaded, Roles};
use stumpwise_report::ReportOptions;

use crate::UsageError;
use crate::input::{self, ModelAndTable};
use crate::output::{self, Output};

#[derive(clap::Args)]
pub struct Report {
    /// Where to write the HTML page.
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Held-out rows, to show beside the training rows of the main table.
    #[arg(long, value_name = "FILE")]
    validation: Option<PathBuf>,
    #[command(flatten)]
    files: ModelAndTable,
}

impl Report {
    pub fn run(self) -> Result<()> {
        let inputs = [&self.files.paths(), self.validation.as_deref().as_slice()].concat();
        input::check_one_stdin(&inputs)?;
        let file = Output::create(&self.output, &inputs)?;
        let (model, threads) = (self.files.load_model()?, self.files.threads());
        let read = |path| self.files.table.read_with_known_labels(path, model.schema(), threads);
        let data = read(&self.files.data)?;
        let validation = self.validation.as_deref().map(read).transpose()?;
        let was_warm_start = !model.training().earlier_batches.is_empty();
        let refit = RefitFlags { roles: &self.files.table.roles, was_warm_start, chosen: None };
        write(file, &model, &data, validation.as_ref().map(|loaded| &loaded.data), refit, threads)
    }
}

/// Opens the file of a `--report` flag, which is neither the new `model` nor one of the `inputs`.
pub fn create_report_file(
    path: Option<&Path>,
    model: Option<&Path>,
    inputs: &[&Path],
) -> Result<Option<Output>> {
    let Some(path) = path else { return Ok(None) };
    if crate::paths::is_stdout(path) || model.map(absolute).transpose()? == Some(absolute(path)?) {
        bail!(UsageError("--report needs a file of its own".into()));
    }
    Output::create(path, &[model.as_slice(), inputs].concat()).map(Some)
}

/// The flags that bear on a fit, but are not among a finding's settings.
#[derive(Clone, Copy)]
pub struct RefitFlags<'a> {
    pub roles: &'a Roles,
    pub was_warm_start: bool,
    /// The settings that a search chose, which the user's own flags lack.
    pub chosen: Option<&'a Settings>,
}

impl RefitFlags<'_> {
    fn complete(self, advice: &mut Advice, model: &Model) {
        if advice.settings.is_empty() {
            return;
        }
        for (name, value) in self.chosen.into_iter().flatten() {
            advice.settings.entry(name).or_insert_with(|| value.clone());
        }
        // A search that keeps the model of a fold records those rows too.
        let went_by_groups = model.training().rows_before_holdout.is_some()
            && model.params().is_ok_and(|params| params.stops_early());
        if went_by_groups && self.roles.group.is_none() {
            advice.text += " Give --group again, as in the fit.";
        }
        for (flag, column) in [("group", &self.roles.group), ("weight", &self.roles.weight)] {
            advice.settings.extend(column.as_deref().map(|name| (flag.into(), name.into())));
        }
        if self.was_warm_start {
            advice.text += " A new fit inherits no flags, so repeat the earlier model's.";
            advice.settings.insert("warm_start".into(), false.into());
        }
    }
}

/// Writes the report, and prints its findings.
pub fn write(
    mut file: Output,
    model: &Model,
    loaded: &Loaded,
    validation: Option<&Dataset>,
    refit: RefitFlags,
    threads: Threads,
) -> Result<()> {
    let mut diagnosis = model.diagnose(&loaded.data, validation, threads)?;
    for heavy in &mut diagnosis.weights.heaviest {
        heavy.row = loaded.position_in_file(heavy.row);
    }
    diagnosis.findings.iter_mut().for_each(|finding| refit.complete(&mut finding.advice, model));
    let options = ReportOptions { first_row: 1, spelling: Spelling::Flags };
    file.write(stumpwise_report::report(model, &diagnosis, options)?.as_bytes())?;
    for Finding { title, message, advice, .. } in &diagnosis.findings {
        let advice = advice.in_full(options.spelling);
        output::print_message(format_args!("Finding: {title}. {message} {advice}"));
    }
    file.finish()
}
