//! The `stumpwise` command line, as a library so that the Python wheel can hold it too.
//!
//! Each subcommand is a module with a struct of its flags and a `run` method. They read through
//! `input` and write through `output`, and leave all modelling to the `stumpwise` crate. The whole
//! public interface is [`run`].

mod evaluate;
mod export;
mod input;
mod inspect;
mod output;
mod paths;
mod predict;
mod progress;
mod quality;
mod report;
mod scorecard;
mod search;
mod train;
mod tune;

use std::ffi::OsString;
use std::io::{self, Write};

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser};
use clap_complete::Shell;
use stumpwise::text::acts_on_terminal;

/// Fast, exact AdaBoost for tables in CSV, Excel, Parquet and other files.
///
/// Results go to standard output, and progress and warnings to standard error. A file called -
/// is standard input or output. The exit status is 1 for bad data and 2 for bad usage.
#[derive(Parser)]
#[command(name = "stumpwise", bin_name = "stumpwise", version)]
enum Command {
    /// Fit a model to a table, and save it. Unless you give settings, it chooses them itself.
    Train(Box<train::Train>),
    /// Cross-validate the default candidates or a grid of your own, and list their scores.
    Tune(Box<tune::Tune>),
    /// Write a model's prediction for each row of a table.
    Predict(predict::Predict),
    /// Compare a model's predictions with the truth.
    Evaluate(evaluate::Evaluate),
    /// Show what a model holds.
    Inspect(inspect::Inspect),
    /// Write an HTML page on how a model fares on a table.
    Report(report::Report),
    /// Write a model in another program's format.
    Export(export::Export),
    /// Write a script that completes commands and flags in a shell.
    Completions {
        /// The shell that will load it.
        shell: Shell,
    },
}

/// A mistake in the command line that clap cannot detect. Its exit status is 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct UsageError(String);

/// Runs a command line, whose first word is the program's name, and gives the exit status:
/// 0 for success, 1 for bad data and 2 for bad usage.
pub fn run(args: impl IntoIterator<Item = OsString>) -> u8 {
    let args: Vec<OsString> = args.into_iter().collect();
    let has_controls = args.iter().any(|arg| arg.to_string_lossy().contains(acts_on_terminal));
    let parsed = Command::command()
        .try_get_matches_from(args)
        .and_then(|matches| Ok((Command::from_arg_matches(&matches)?, matches)));
    let status = match parsed {
        Ok((command, matches)) => command.run(&matches).map_or_else(print_error, |()| 0),
        Err(usage) => {
            // clap repeats an argument as it is, and a file's name may hold anything.
            if has_controls && usage.use_stderr() {
                output::print_message(usage.to_string().trim_end());
            } else {
                _ = usage.print();
            }
            usage.exit_code() as u8
        }
    };
    // Inside Python, nothing else flushes Rust's buffer.
    _ = io::stdout().flush();
    status
}

impl Command {
    fn run(self, matches: &ArgMatches) -> anyhow::Result<()> {
        let flags = matches.subcommand().map_or(matches, |(_, flags)| flags);
        match self {
            Self::Train(command) => command.run(flags),
            Self::Tune(command) => command.run(flags),
            Self::Predict(command) => command.run(),
            Self::Evaluate(command) => command.run(),
            Self::Inspect(command) => command.run(),
            Self::Report(command) => command.run(),
            Self::Export(command) => command.run(),
            Self::Completions { shell } => {
                // Written straight to a closed pipe, it would panic.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "stumpwise", &mut script);
                output::print(String::from_utf8(script)?.trim_end())
            }
        }
    }
}

/// Prints an error, and gives its exit status.
fn print_error(error: anyhow::Error) -> u8 {
    use stumpwise::Error::{Conflict, Parameter};
    // A reader such as `head` has had all that it wants.
    if error.is::<output::BrokenPipe>() {
        return 0;
    }
    output::print_message(format_args!("error: {error}"));
    let is_usage = error.is::<UsageError>()
        || matches!(error.downcast_ref(), Some(Parameter { .. } | Conflict { .. }))
        || matches!(error.downcast_ref(), Some(stumpwise_io::Error { is_usage: true, .. }));
    if is_usage { 2 } else { 1 }
}

/// Runs the manual's Rust as a test.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct Manual;
