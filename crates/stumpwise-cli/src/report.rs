//! `stumpwise report`: writes the HTML page of diagnostics. `train` and `tune` use it for `--report`.

use std::path::{Path, PathBuf, absolute};

use anyhow::{Result, bail};
use stumpwise::{Dataset, Finding, Model, ModelDiagnostics, Spelling, Threads};
use stumpwise_io::Loaded;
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
        write(file, &model, &data, validation.as_ref().map(|loaded| &loaded.data), threads)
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

/// Writes the report, and prints its findings.
pub fn write(
    mut file: Output,
    model: &Model,
    loaded: &Loaded,
    validation: Option<&Dataset>,
    threads: Threads,
) -> Result<()> {
    let mut diagnosis = model.diagnose(&loaded.data, validation, threads)?;
    for heavy in &mut diagnosis.weights.heaviest {
        heavy.row = loaded.position_in_file(heavy.row);
    }
    let options = ReportOptions { first_row: 1, spelling: Spelling::Flags };
    file.write(stumpwise_report::report(model, &diagnosis, options)?.as_bytes())?;
    for Finding { title, message, advice, .. } in &diagnosis.findings {
        let advice = advice.in_full(options.spelling);
        output::print_message(format_args!("Finding: {title}. {message} {advice}"));
    }
    file.finish()
}
