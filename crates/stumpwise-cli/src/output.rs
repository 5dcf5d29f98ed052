//! Writes everything that the command prints or saves.
//!
//! A *result* is what a script would capture, and goes to standard output or a file. A *message* is
//! progress, a warning or an error, and goes to standard error. Nothing here panics on a closed
//! pipe, as `println!` would.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
pub use stumpwise::text::{counted, printable, some_of};
use stumpwise::{Model, ModelEncoding};
use stumpwise_model::support::OutputFile;

use crate::UsageError;

/// Whoever read the output has closed the pipe.
#[derive(Debug, thiserror::Error)]
#[error("the output was closed")]
pub struct BrokenPipe;

/// A file that is replaced only by [`Output::finish`], or standard output.
pub struct Output {
    path: PathBuf,
    file: Option<OutputFile>,
}

/// Whether a path is `-`, which stands for standard input or output.
pub fn is_stdio(path: &Path) -> bool {
    path == Path::new("-")
}

impl Output {
    /// Opens `path`, where `-` is standard output. Do so before any long work, to fail early.
    /// It refuses to replace one of the command's `inputs`.
    pub fn create(path: &Path, inputs: &[&Path]) -> Result<Self> {
        let same = |input: &&Path| same_file::is_same_file(input, path).unwrap_or(false);
        if path.is_file() && inputs.iter().filter(|input| input.is_file()).any(same) {
            bail!(UsageError(format!("{} is an input, and would be overwritten", path.display())));
        }
        let file = (!is_stdio(path)).then(|| OutputFile::create(path)).transpose()?;
        Ok(Self { path: path.into(), file })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let written = match &mut self.file {
            Some(file) => file.write_all(bytes),
            None => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
        };
        written.map_err(|error| match (error.kind(), &self.file) {
            (io::ErrorKind::BrokenPipe, _) => BrokenPipe.into(),
            (_, None) => anyhow!("standard output: {error}"),
            (_, Some(_)) => anyhow!("{}: {error}", self.path.display()),
        })
    }

    /// Writes a model in the encoding that the path asks for, and puts the file in place.
    pub fn finish_with_model(mut self, model: &Model) -> Result<()> {
        self.write(&model.to_bytes(ModelEncoding::for_path(&self.path))?)?;
        self.finish()
    }

    pub fn finish(self) -> Result<()> {
        Ok(self.file.map_or(Ok(()), OutputFile::commit)?)
    }
}

/// Writes a result, and a line end, to standard output.
pub fn print(result: impl Display) -> Result<()> {
    Output { path: "-".into(), file: None }.write(format!("{result}\n").as_bytes())
}

/// Prints the results of a command that saves a model. They go to standard error if the model
/// takes standard output.
#[derive(Clone, Copy)]
pub struct ResultPrinter {
    model_is_piped: bool,
}

impl ResultPrinter {
    /// Refuses `json` if the model takes standard output.
    pub fn new(model: Option<&Path>, json: bool) -> Result<Self> {
        let model_is_piped = model.is_some_and(is_stdio);
        if model_is_piped && json {
            bail!(UsageError("--json and --output - both need standard output".into()));
        }
        Ok(Self { model_is_piped })
    }

    pub fn print(self, results: impl Display) -> Result<()> {
        if self.model_is_piped {
            print_message(results);
            return Ok(());
        }
        print(results)
    }
}

/// Writes a line to standard error.
pub fn print_message(message: impl Display) {
    _ = writeln!(io::stderr(), "{message}");
}

/// Writes each warning to standard error.
pub fn warn(warnings: &[String]) {
    warnings.iter().for_each(|warning| print_message(format_args!("warning: {warning}")));
}

/// Rows of cells as lines of text. The first column is aligned left, and the others right.
pub fn format_table(rows: &[Vec<String>]) -> String {
    use console::{Alignment, measure_text_width, pad_str};
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let width = |at| {
        let cells = rows.iter().filter_map(|row| row.get(at));
        cells.map(|cell: &String| measure_text_width(&printable(cell))).max().unwrap_or(0)
    };
    let widths: Vec<usize> = (0..columns).map(width).collect();
    let line = |row: &Vec<String>| {
        let padded = |(at, cell): (usize, &String)| {
            let side = if at == 0 { Alignment::Left } else { Alignment::Right };
            pad_str(&printable(cell), widths[at], side, None).into_owned()
        };
        row.iter().enumerate().map(padded).collect::<Vec<_>>().join("  ")
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// A number to four decimals, or in scientific notation where those would hide it.
pub fn format_number(value: f64) -> String {
    if value == 0.0 || (1e-3..1e9).contains(&value.abs()) {
        format!("{value:.4}")
    } else {
        format!("{value:.3e}")
    }
}
