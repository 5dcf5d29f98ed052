//! Recognises a file's format from its content, and opens the reader for it.
//!
//! The file's name plays no part, since standard input has none. `--input-format` overrides.
//! Compression is undone first: gzip, and then zip, each at most once.

use flate2::read::MultiGzDecoder;

use crate::archive::Archive;
use crate::blocks::BlockReader;
use crate::columnar::{ColumnarFormat, ColumnarReader};
use crate::csv::CsvReader;
use crate::encoding::{self, TextEncoding};
use crate::libsvm::{self, LibsvmReader};
use crate::reader::{ColumnReader, Purpose};
use crate::{Error, Format, Input, ReadOptions, Result, Roles, arff, excel};

/// How many bytes are enough to recognise a binary format.
pub(crate) const SIGNATURE_BYTES: usize = 8;

const GZIP_SIGNATURE: &[u8] = b"\x1f\x8b";

/// The start of a zip archive, and of an empty one.
const ZIP_SIGNATURES: [&[u8]; 2] = [b"PK\x03\x04", b"PK\x05\x06"];

/// The first bytes of files that people mistake for tables we can read, and what to say of them.
const UNSUPPORTED_FORMATS: [(&[u8], &str); 8] = [
    (b"\xd0\xcf\x11\xe0", "an .xls workbook, or one with a password: save it as .xlsx without one"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd: decompress it first"),
    (b"\xfd7zXZ", "compressed with xz: decompress it first"),
    (b"BZh91AY", "compressed with bzip2: decompress it first"),
    (GZIP_SIGNATURE, "compressed twice: decompress it first"),
    (b"FEA1\0", "a Feather file of version 1: save it as version 2"),
    (b"\xff\xff\xff\xff", "an Arrow stream: save it as a Feather file"),
    (b"{\"", "JSON: save it as CSV or Parquet"),
];

/// A member that marks a zip archive as a kind of spreadsheet that we do not read.
const UNSUPPORTED_WORKBOOKS: [(&str, &str); 2] =
    [("xl/workbook.bin", "an .xlsb workbook"), ("META-INF/manifest.xml", "an OpenDocument file")];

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

/// A file whose format is known.
pub(crate) struct DetectedFile {
    /// What messages call it, with the sheet or the zipped file that is read.
    pub name: String,
    pub reader: FormatReader,
    pub encoding: TextEncoding,
}

impl DetectedFile {
    /// A file of a binary format, whose text is always Unicode.
    fn binary(name: &str, reader: impl ColumnReader + 'static) -> Self {
        let reader = FormatReader::Columns(Box::new(reader));
        Self { name: name.into(), reader, encoding: TextEncoding::unicode() }
    }
}

/// Opens any input. An error has its name.
pub(crate) fn open(mut input: Input, context: ReadContext) -> Result<DetectedFile> {
    let name = input.name().to_owned();
    let open = || {
        if let Some(folder) = input.folder() {
            return Ok(DetectedFile::binary(&name, ColumnarReader::open_folder(folder, context)?));
        }
        if input.peek(SIGNATURE_BYTES)?.starts_with(GZIP_SIGNATURE) {
            input = Input::from_reader(&name, MultiGzDecoder::new(input.into_stream()));
        }
        open_file(input, context, false)
    };
    open().map_err(|error| error.in_file(&name))
}

fn open_file(mut input: Input, context: ReadContext, is_zipped: bool) -> Result<DetectedFile> {
    let name = input.name().to_owned();
    let head = input.peek(SIGNATURE_BYTES)?;
    if let Some((_, what)) = UNSUPPORTED_FORMATS.iter().find(|(start, _)| head.starts_with(start)) {
        return Err(Error::new(format!("this is {what}")));
    }
    if ZIP_SIGNATURES.iter().any(|signature| head.starts_with(signature)) {
        return open_zip(input, context, is_zipped);
    }
    let columnar = match context.options.input_format {
        None => ColumnarFormat::of(head),
        Some(Format::Parquet) => Some(ColumnarFormat::Parquet),
        Some(Format::Feather) => Some(ColumnarFormat::Feather),
        Some(Format::Excel) => return Err(Error::new("this is not an .xlsx workbook")),
        Some(Format::Csv | Format::Libsvm | Format::Arff) => None,
    };
    match columnar {
        Some(format) => {
            let reader = ColumnarReader::open_file(input.into_seekable()?, format, context)?;
            Ok(DetectedFile::binary(&name, reader))
        }
        None => open_text(input, context),
    }
}

/// Opens a workbook, or the one file in a zip archive.
fn open_zip(input: Input, context: ReadContext, is_zipped: bool) -> Result<DetectedFile> {
    let name = input.name().to_owned();
    let bytes = input.into_seekable()?;
    let archive = Archive::open(&bytes)?;
    if excel::is_workbook(&archive) {
        let sheet = excel::open(&bytes, archive, context.options)?;
        let name = format!("{name} ({})", sheet.title);
        let reader = CsvReader::open_sheet(sheet.text, &sheet.title, context);
        return Ok(DetectedFile::binary(&name, reader.map_err(|error| error.in_file(&name))?));
    }
    if let Some((_, what)) = UNSUPPORTED_WORKBOOKS.iter().find(|(mark, _)| archive.has_member(mark))
    {
        return Err(Error::new(format!("this is {what}: save it as .xlsx or CSV")));
    }
    if is_zipped {
        return Err(Error::new("this is a zip archive inside another: unzip it first"));
    }
    let member = archive.into_only_member(&name)?;
    let name = member.name().to_owned();
    open_file(member, context, true).map_err(|error| error.in_file(&name))
}

fn open_text(input: Input, context: ReadContext) -> Result<DetectedFile> {
    let name = input.name().to_owned();
    let (text, encoding) = encoding::decode(input, context)?;
    let mut blocks = BlockReader::new(text, 1);
    let sample = blocks.sample()?;
    let format = match context.options.input_format {
        Some(given) => given,
        None if arff::looks_like(sample) => Format::Arff,
        None if libsvm::looks_like(sample) => Format::Libsvm,
        None => Format::Csv,
    };
    let reader = match format {
        Format::Libsvm => FormatReader::Libsvm(Box::new(LibsvmReader::open(blocks, context)?)),
        Format::Arff => FormatReader::Columns(Box::new(arff::open(blocks, context)?)),
        _ => FormatReader::Columns(Box::new(CsvReader::open(blocks, context)?)),
    };
    Ok(DetectedFile { name, reader, encoding })
}
