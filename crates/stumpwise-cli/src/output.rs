//! Writes everything that the command prints or saves.
//!
//! A *result* is what a script would capture, and goes to standard output or a file. A *message* is
//! progress, a warning or an error, and goes to standard error. Nothing here panics on a closed
//! pipe, as `println!` would.
//!
//! Names, labels and paths come from files that anyone may have made. Whatever is printed, and
//! whatever goes to a terminal, therefore passes through [`escape_controls`]. Data that goes to a
//! file or a pipe, such as the CSV of predictions, stays exact.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use stumpwise::text::acts_on_terminal;
pub use stumpwise::text::{abbreviated, counted, printable, some_of};
use stumpwise::{Model, ModelEncoding};
use stumpwise_model::support::OutputFile;

use crate::UsageError;
use crate::paths::{is_stdio, is_stdout, would_change};

/// Whoever read the output has closed the pipe.
#[derive(Debug, thiserror::Error)]
#[error("the output was closed")]
pub struct BrokenPipe;

/// A file that is replaced only by [`Output::finish`], or standard output.
pub struct Output {
    path: PathBuf,
    file: Option<OutputFile>,
    is_terminal: bool,
}

impl Output {
    /// Opens `path`, where `-` is standard output. Do so before any long work, to fail early.
    /// It refuses to replace one of the command's `inputs`.
    pub fn create(path: &Path, inputs: &[&Path]) -> Result<Self> {
        if let Some(input) = inputs.iter().find(|input| would_change(path, input)) {
            let name =
                if is_stdio(path) { "standard output".into() } else { path.to_string_lossy() };
            bail!(UsageError(match input.is_dir() {
                true => format!("{name} is inside the input {}", input.display()),
                false => format!("{name} is an input, and would be overwritten"),
            }));
        }
        let file = (!is_stdio(path)).then(|| OutputFile::create(path)).transpose()?;
        let is_terminal =
            file.as_ref().map_or_else(|| io::stdout().is_terminal(), OutputFile::is_terminal);
        Ok(Self { path: path.into(), file, is_terminal })
    }

    /// Writes bytes as they are, unless they go to a terminal.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let escaped =
            self.is_terminal.then(|| escape_controls(&String::from_utf8_lossy(bytes)).into_owned());
        let bytes = escaped.as_ref().map_or(bytes, String::as_bytes);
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
    Output::create(Path::new("-"), &[])?.write(escape_controls(&format!("{result}\n")).as_bytes())
}

/// Writes each character that a terminal would act on as `\u001b` or the like, apart from line
/// ends and tabs. JSON stays valid under this, and keeps its meaning.
pub fn escape_controls(text: &str) -> Cow<'_, str> {
    let needs_escape = |character| acts_on_terminal(character) && !matches!(character, '\n' | '\t');
    if !text.contains(needs_escape) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match needs_escape(character) {
            true => escaped.push_str(&format!("\\u{:04x}", u32::from(character))),
            false => escaped.push(character),
        }
    }
    escaped.into()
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
        let model_is_piped = model.is_some_and(is_stdout);
        if model_is_piped && json {
            bail!(UsageError("--json and --output both need standard output".into()));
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
    _ = writeln!(io::stderr(), "{}", escape_controls(&message.to_string()));
}

/// Writes each warning to standard error.
pub fn warn(warnings: &[String]) {
    warnings.iter().for_each(|warning| print_message(format_args!("warning: {warning}")));
}

/// Rows of cells as lines of text. The first column is aligned left, and the others right.
pub fn format_table(rows: &[Vec<String>]) -> String {
    use console::{Alignment, measure_text_width, pad_str};
    let shown = |cell: &str| printable(&abbreviated(cell)).into_owned();
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let width = |at| {
        let cells = rows.iter().filter_map(|row| row.get(at));
        cells.map(|cell: &String| measure_text_width(&shown(cell))).max().unwrap_or(0)
    };
    let widths: Vec<usize> = (0..columns).map(width).collect();
    let line = |row: &Vec<String>| {
        let padded = |(at, cell): (usize, &String)| {
            let side = if at == 0 { Alignment::Left } else { Alignment::Right };
            pad_str(&shown(cell), widths[at], side, None).into_owned()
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

/// Puts an apostrophe before a cell that a spreadsheet would run as a formula. Numbers such as `-1`
/// and bare signs are harmless, and stay as they are.
pub fn escape_formula(cell: &str) -> Cow<'_, str> {
    let is_number = || cell.trim_end_matches('%').parse().is_ok_and(f64::is_finite);
    let is_harmless = || is_number() || cell.bytes().all(|byte| b"+-".contains(&byte));
    let starts_formula =
        cell.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if starts_formula && !is_harmless() || cell.starts_with(['\t', '\r']) {
        format!("'{cell}").into()
    } else {
        cell.into()
    }
}
