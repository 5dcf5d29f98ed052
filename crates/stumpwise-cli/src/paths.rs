//! Tells whether two paths, or a path and a standard stream, are the same file.
//!
//! A file has many names: links, `/dev/stdin`, and `-` when the shell has redirected a stream. They
//! are compared by the file that they lead to, so that no name lets an output destroy an input.

use std::io;
use std::path::Path;

use same_file::Handle;

/// Whether a path is `-`, which stands for standard input or output.
pub fn is_stdio(path: &Path) -> bool {
    path == Path::new("-")
}

/// Whether writing to `path` would mix with what is printed on standard output.
pub fn is_stdout(path: &Path) -> bool {
    let is_discarded = || is_stream(Path::new("/dev/null"), Handle::stdout());
    is_stdio(path) || (is_stream(path, Handle::stdout()) && !is_discarded())
}

/// Whether writing `output` would change `input`, which may be a folder of parts.
pub fn would_change(output: &Path, input: &Path) -> bool {
    // Pipes and terminals hold no data, and one terminal is often both standard streams.
    match (is_stdio(output), is_stdio(input)) {
        (true, true) => match (Handle::stdout(), Handle::stdin()) {
            (Ok(stdout), Ok(stdin)) => {
                stdout == stdin && stdin.as_file().metadata().is_ok_and(|about| about.is_file())
            }
            _ => false,
        },
        (true, false) => input.is_file() && is_stream(input, Handle::stdout()),
        (false, true) => output.is_file() && is_stream(output, Handle::stdin()),
        (false, false) if input.is_dir() => is_part_of(output, input),
        (false, false) => {
            let is_same = || same_file::is_same_file(output, input).unwrap_or(false);
            output.is_file() && input.is_file() && is_same()
        }
    }
}

/// Whether a file, which need not exist, is in `folder` or below it.
fn is_part_of(file: &Path, folder: &Path) -> bool {
    let resolve_parent = || std::path::absolute(file).ok()?.parent()?.canonicalize().ok();
    let resolved = file.canonicalize().ok().or_else(resolve_parent);
    resolved.zip(folder.canonicalize().ok()).is_some_and(|(file, folder)| file.starts_with(folder))
}

/// Opening `path` could block if it is a named pipe, so only its metadata is read.
#[cfg(unix)]
fn is_stream(path: &Path, stream: io::Result<Handle>) -> bool {
    use std::os::unix::fs::MetadataExt;
    let (Ok(file), Ok(stream)) = (path.metadata(), stream) else { return false };
    (file.dev(), file.ino()) == (stream.dev(), stream.ino())
}

#[cfg(not(unix))]
fn is_stream(path: &Path, stream: io::Result<Handle>) -> bool {
    let Ok(stream) = stream else { return false };
    path.is_file() && Handle::from_path(path).is_ok_and(|file| file == stream)
}
