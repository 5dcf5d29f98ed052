//! Writes files so that a failure leaves what was there before.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;

use crate::{Error, Result};

/// Links followed before a path counts as a loop, as on Linux.
const MAX_LINKS: usize = 40;

/// Replaces the file at `path` with `bytes`, as [`OutputFile`] does.
pub fn write_file(path: impl AsRef<Path>, bytes: &[u8]) -> Result<()> {
    let mut file = OutputFile::create(path)?;
    file.write_all(bytes).map_err(|source| Error::Io { path: file.path.clone(), source })?;
    file.commit()
}

/// A file that takes the place of the old one only on [`OutputFile::commit`], in one step.
///
/// Symbolic links are written through. Pipes and devices are written directly. Writes are not
/// buffered.
#[derive(Debug)]
pub struct OutputFile {
    path: PathBuf,
    destination: Destination,
}

#[derive(Debug)]
enum Destination {
    Replacement(AtomicWriteFile),
    Direct(File),
}

impl OutputFile {
    /// Starts the file, or fails if `path` cannot be written.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref().to_owned();
        match Destination::open(&path) {
            Ok(destination) => Ok(Self { path, destination }),
            Err(source) => Err(Error::Io { path, source }),
        }
    }

    /// Puts the file in place.
    pub fn commit(self) -> Result<()> {
        match self.destination {
            Destination::Replacement(file) => file.commit(),
            Destination::Direct(mut file) => file.flush(),
        }
        .map_err(|source| Error::Io { path: self.path, source })
    }

    /// Whether what is written goes to a terminal, as with `/dev/tty`.
    pub fn is_terminal(&self) -> bool {
        matches!(&self.destination, Destination::Direct(file) if file.is_terminal())
    }

    fn file(&mut self) -> &mut File {
        match &mut self.destination {
            Destination::Replacement(file) => file,
            Destination::Direct(file) => file,
        }
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file().flush()
    }
}

impl Destination {
    fn open(path: &Path) -> io::Result<Self> {
        // Opening an existing file also refuses folders, and files that are write-protected.
        let existing = match File::options().append(true).open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            opened => Some(opened?),
        };
        let mut target = path.to_owned();
        for _ in 0..MAX_LINKS {
            match fs::read_link(&target) {
                Ok(next) if !is_descriptor(&target) => target = target.with_file_name(next),
                _ => break,
            }
        }
        match existing {
            Some(file) if is_descriptor(&target) || !file.metadata()?.is_file() => {
                Ok(Self::Direct(file))
            }
            _ => AtomicWriteFile::open(target).map(Self::Replacement),
        }
    }
}

/// Whether a path names an open file descriptor, as `/dev/fd/1` does. That may lead to an ordinary
/// file, which its owner holds open, and so must not be replaced. The folder is resolved first,
/// because a path such as `/proc/self/cwd/model.json` only passes through `/proc`.
fn is_descriptor(path: &Path) -> bool {
    let folder = std::path::absolute(path).ok().and_then(|path| path.parent()?.canonicalize().ok());
    folder.is_some_and(|folder| folder.starts_with("/dev/fd") || folder.starts_with("/proc"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unfinished_file_leaves_the_old_one_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("model.json");
        write_file(&path, b"old").unwrap();
        OutputFile::create(&path).unwrap().write_all(b"new").unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
        assert!(write_file(&folder, b"new").is_err());
    }

    #[cfg(unix)]
    #[test]
    fn links_are_written_through_even_if_they_dangle() {
        let folder = tempfile::tempdir().unwrap();
        let link = folder.path().join("latest");
        std::os::unix::fs::symlink("real", &link).unwrap();
        for bytes in [b"one", b"two"] {
            write_file(&link, bytes).unwrap();
            assert!(link.is_symlink());
            assert_eq!(fs::read(folder.path().join("real")).unwrap(), bytes);
        }
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_file_that_is_reached_through_proc_is_replaced_and_a_descriptor_is_not() {
        use std::os::fd::AsRawFd;
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("model.json");
        let open_folder = File::open(&folder).unwrap();
        write_file(&path, b"old").unwrap();
        for route in [
            format!("/proc/self/root{}", path.display()),
            format!("/dev/fd/{}/model.json", open_folder.as_raw_fd()),
        ] {
            write_file(route, b"new").unwrap();
            assert_eq!(fs::read(&path).unwrap(), b"new");
        }
        let log = File::options().append(true).open(&path).unwrap();
        write_file(format!("/dev/fd/{}", log.as_raw_fd()), b" and more").unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"new and more");
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn pipes_are_written_directly() {
        use std::os::fd::AsRawFd;
        let (reader, writer) = io::pipe().unwrap();
        write_file(format!("/dev/fd/{}", writer.as_raw_fd()), b"piped").unwrap();
        drop(writer);
        assert_eq!(io::read_to_string(reader).unwrap(), "piped");
    }
}
