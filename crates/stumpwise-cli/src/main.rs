//! The `stumpwise` program.

fn main() -> std::process::ExitCode {
    stumpwise_cli::run(std::env::args_os()).into()
}
