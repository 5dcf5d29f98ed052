//! The `stumpwise` command line, as a library so that the Python wheel can hold it too.

use std::ffi::OsString;
use std::io::{self, Write};

use clap::Parser;

/// Fast, exact AdaBoost for tables.
#[derive(Parser)]
#[command(name = "stumpwise", bin_name = "stumpwise", version, arg_required_else_help = true)]
struct Cli {}

/// Runs a command line, whose first word is the program's name, and gives the exit status:
/// 0 for success, 1 for bad data and 2 for bad usage.
pub fn run(args: impl IntoIterator<Item = OsString>) -> u8 {
    let status = match Cli::try_parse_from(args) {
        Ok(Cli {}) => 0,
        Err(usage) => {
            _ = usage.print();
            usage.exit_code() as u8
        }
    };
    // Inside Python, nothing else flushes Rust's buffer.
    _ = io::stdout().flush();
    status
}
