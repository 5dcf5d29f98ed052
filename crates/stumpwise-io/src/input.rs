//! Opens a file or standard input, and undoes its compression and text encoding.
//!
//! The input may be a pipe, so it is read once, from start to end. Bytes that were looked at to
//! recognise the format are kept, and handed on with the rest.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use crate::{Error, Result};

/// How much text the encoding detector sees, from the first byte that is not ASCII. The detector
/// is far slower than the parser, so it does not get the whole file.
const ENCODING_SAMPLE_BYTES: usize = 16 << 10;

/// The first bytes of files that people mistake for tables we can read.
const UNSUPPORTED_FORMATS: [(&[u8], &str); 7] = [
    (b"PK\x03\x04", "an Excel workbook or a zip archive"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd"),
    (b"\xfd7zXZ", "compressed with xz"),
    (b"BZh91AY", "compressed with bzip2"),
    (b"ARROW1\0", "an Arrow or Feather file"),
    (b"{\"", "JSON"),
];

/// Bytes that are read once, in order.
pub(crate) type Stream = Box<dyn Read + Send>;

/// A file that has not been read yet.
pub struct Input {
    name: String,
    /// Set if the same bytes can be had again by opening this.
    pub(crate) path: Option<PathBuf>,
    /// The bytes that [`Input::peek`] has taken from the stream.
    head: Vec<u8>,
    rest: Stream,
}

impl Input {
    /// Opens a file, or standard input for `-`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if path == Path::new("-") {
            return Ok(Self::from_reader("standard input", io::stdin()));
        }
        let name = path.display().to_string();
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

    /// The first `length` bytes or more, unless the file is shorter.
    pub(crate) fn peek(&mut self, length: usize) -> Result<&[u8]> {
        let wanted = length.saturating_sub(self.head.len());
        self.rest.by_ref().take(wanted as u64).read_to_end(&mut self.head)?;
        Ok(&self.head)
    }

    /// The input without its gzip compression, if it has any. Formats that we do not read are
    /// refused here, by name.
    pub(crate) fn decompressed(mut self) -> Result<Self> {
        if self.peek(2)?.starts_with(b"\x1f\x8b") {
            let name = self.name.clone();
            self = Self::from_reader(&name, MultiGzDecoder::new(self.into_bytes()));
        }
        let head = self.peek(8)?;
        match UNSUPPORTED_FORMATS.iter().find(|(magic, _)| head.starts_with(magic)) {
            Some((_, what)) => Err(Error::new(format!(
                "this is {what}, but stumpwise reads CSV, Parquet and LibSVM, plain or gzipped"
            ))),
            None => Ok(self),
        }
    }

    pub(crate) fn into_bytes(self) -> Stream {
        Box::new(Cursor::new(self.head).chain(self.rest))
    }

    /// The text as UTF-8, and the encoding that its first `lookahead` bytes seem to have.
    /// Text that is UTF-8 already is passed on unchecked.
    pub(crate) fn into_text(
        mut self,
        given: Option<&'static Encoding>,
        lookahead: usize,
    ) -> Result<(Stream, &'static Encoding)> {
        let head = self.peek(lookahead)?;
        let sample_end = Encoding::ascii_valid_up_to(head) + ENCODING_SAMPLE_BYTES;
        let sample = &head[..head.len().min(sample_end)];
        let encoding = Encoding::for_bom(head).map(|bom| bom.0).or(given).unwrap_or_else(|| {
            let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
            detector.feed(sample, false);
            detector.guess(None, Utf8Detection::Allow)
        });
        let text = DecodeReaderBytesBuilder::new()
            .encoding(Some(encoding).filter(|&encoding| encoding != UTF_8))
            .utf8_passthru(true)
            .strip_bom(true)
            .build(self.into_bytes());
        Ok((Box::new(text), encoding))
    }
}
