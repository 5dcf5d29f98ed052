//! Opens a file, a folder or standard input, as bytes.
//!
//! The input may be a pipe, so it is read once, from start to end. Bytes that were looked at to
//! recognise the format are kept, and handed on with the rest. Formats that are read from their
//! end need a [`Seekable`], for which a pipe is taken into memory.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek};
use std::path::{Path, PathBuf};

use bytes::Bytes;

use crate::stream::Stream;
use crate::{Error, Result};

/// A file that has not been read yet.
pub struct Input {
    name: String,
    /// Set for an ordinary file or a folder, which can be opened again.
    path: Option<PathBuf>,
    /// The bytes that [`Input::peek`] has taken from the stream.
    head: Vec<u8>,
    rest: Stream,
}

impl Input {
    /// Opens a file, a folder of Parquet or Feather files, or standard input for `-`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if path == Path::new("-") {
            return Ok(Self::from_reader("standard input", io::stdin()));
        }
        let name = path.display().to_string();
        if path.is_dir() {
            return Ok(Self { path: Some(path.into()), ..Self::from_reader(&name, io::empty()) });
        }
        let file = File::open(path).map_err(|error| Error::from(error).in_file(&name))?;
        Ok(Self { path: path.is_file().then(|| path.into()), ..Self::from_reader(&name, file) })
    }

    /// Any stream of bytes, which messages call `name`.
    pub fn from_reader(name: &str, reader: impl Read + Send + 'static) -> Self {
        Self { name: name.into(), path: None, head: Vec::new(), rest: Box::new(reader) }
    }

    /// What messages call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The path, if the input is a folder.
    pub(crate) fn folder(&self) -> Option<&Path> {
        self.path.as_deref().filter(|path| path.is_dir())
    }

    /// The first `length` bytes or more, unless the file is shorter.
    pub(crate) fn peek(&mut self, length: usize) -> Result<&[u8]> {
        let wanted = length.saturating_sub(self.head.len());
        self.rest.by_ref().take(wanted as u64).read_to_end(&mut self.head)?;
        Ok(&self.head)
    }

    pub(crate) fn into_stream(self) -> Stream {
        Box::new(Cursor::new(self.head).chain(self.rest))
    }

    pub(crate) fn into_seekable(self) -> Result<Seekable> {
        if let Some(path) = self.path {
            return Ok(Seekable::File(path));
        }
        let mut bytes = Vec::new();
        self.into_stream().read_to_end(&mut bytes)?;
        Ok(Seekable::Memory(bytes.into()))
    }
}

pub(crate) trait ReadSeek: Read + Seek + Send {}

impl<T: Read + Seek + Send> ReadSeek for T {}

/// Bytes that can be read in any order, and by several readers at once.
#[derive(Clone)]
pub(crate) enum Seekable {
    File(PathBuf),
    Memory(Bytes),
}

impl Seekable {
    /// A reader with a position of its own.
    pub fn reader(&self) -> Result<Box<dyn ReadSeek>> {
        Ok(match self {
            Self::File(path) => Box::new(BufReader::new(File::open(path)?)),
            Self::Memory(bytes) => Box::new(Cursor::new(bytes.clone())),
        })
    }

    pub fn size(&self) -> Result<u64> {
        Ok(match self {
            Self::File(path) => path.metadata()?.len(),
            Self::Memory(bytes) => bytes.len() as u64,
        })
    }
}
