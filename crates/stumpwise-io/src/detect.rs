//! Recognises a file's format from its content, and opens the reader for it.
//!
//! The file's name plays no part, since standard input has none. `--input-format` overrides.

use crate::blocks::BlockReader;
use crate::csv::CsvReader;
use crate::libsvm::{self, LibsvmReader};
use crate::parquet::ParquetReader;
use crate::reader::{ColumnReader, Purpose, ReadMode};
use crate::{Format, Input, ReadOptions, Result, Roles};

/// How far into a file that is read whole we look for its first byte that is not ASCII.
const ENCODING_LOOKAHEAD_WHOLE: usize = 16 << 20;

/// The same for a file that is streamed, whose first predictions should not wait long.
const ENCODING_LOOKAHEAD_STREAMING: usize = 1 << 20;

/// Everything that opening a file depends on.
#[derive(Clone, Copy)]
pub(crate) struct ReadContext<'a> {
    /// The user's options, completed by what the model remembers.
    pub options: &'a ReadOptions,
    pub roles: &'a Roles,
    pub purpose: Purpose<'a>,
    pub threads: stumpwise::Threads,
}

impl<'a> ReadContext<'a> {
    /// The names that the header should hold: the model's features, or else the target. They tell
    /// the header apart from titles and from data.
    pub fn expected_names(self) -> Vec<&'a str> {
        let features = self.purpose.schema().and_then(|schema| schema.names.as_deref());
        features.unwrap_or(self.roles.target.as_slice()).iter().map(String::as_str).collect()
    }
}

/// The reader of a file. LibSVM stands apart because it has no header to select columns from.
pub(crate) enum FormatReader {
    Columns(Box<dyn ColumnReader>),
    Libsvm(Box<LibsvmReader>),
}

pub(crate) fn open(input: Input, context: ReadContext) -> Result<FormatReader> {
    let mut input = input.decompressed()?;
    // The fifth byte starts the first page's header, and keeps a CSV column called PAR1 apart.
    let looks_like_parquet = input.peek(5)?.starts_with(b"PAR1\x15");
    let given = context.options.input_format;
    if given.map_or(looks_like_parquet, |format| format == Format::Parquet) {
        return Ok(FormatReader::Columns(Box::new(ParquetReader::open(input, context)?)));
    }
    let lookahead = match context.purpose.mode() {
        ReadMode::Whole => ENCODING_LOOKAHEAD_WHOLE,
        ReadMode::Streaming => ENCODING_LOOKAHEAD_STREAMING,
    };
    let (text, encoding) = input.into_text(context.options.encoding, lookahead)?;
    let mut blocks = BlockReader::new(text);
    let looks_like_libsvm = libsvm::looks_like(blocks.sample()?);
    if given.map_or(looks_like_libsvm, |format| format == Format::Libsvm) {
        return Ok(FormatReader::Libsvm(Box::new(LibsvmReader::open(blocks, context)?)));
    }
    Ok(FormatReader::Columns(Box::new(CsvReader::open(blocks, encoding, context)?)))
}
