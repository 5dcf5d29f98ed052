//! Reads CSV and other delimited text, as people really save it.
//!
//! The first rows, the *sample*, give the file's [layout] and the [type](inference) of most
//! columns. The text is then [parsed](parser) in blocks, in parallel, and the blocks' cells are
//! joined into [columns](mod@column). A cell with two readings is refused, and never guessed at.
//!
//! Sheets and ARFF files come here too, as CSV text that is made of them while it is read.

mod aligned;
mod cell_format;
mod column;
mod inference;
mod layout;
mod parser;
mod tokenizer;

use stumpwise::{Column, Threads, Unit};
use stumpwise_model::support::check_spare_memory;

use crate::blocks::BlockReader;
use crate::categories::CategoryBuilder;
use crate::detect::ReadContext;
use crate::error::{RowPlaces, quoted};
use crate::header::Header;
use crate::reader::{Chunk, ColumnReader, ColumnRequest, ROWS_SO_FAR, ReadAs, ReadMode};
use crate::{DecimalMark, Error, ReadOptions, Result};
use column::{ColumnBuffer, ColumnParser, ParsedColumn};
use inference::{Conventions, ValueCount};
use layout::{Layout, SampleRow, candidate_dialects, sample_rows};
use parser::BlockParser;
pub(crate) use tokenizer::{Dialect, can_be_delimiter, count_lines, lines, quote_cell};

/// A block has at least this many bytes for each column. Every block makes a buffer for every
/// column, which would cost more than parsing it if it had only a row or two.
const BLOCK_BYTES_PER_COLUMN: usize = 64;

/// The most that blocks grow for that reason, since many are in memory at once.
const MAX_WIDE_BLOCK_BYTES: usize = 16 << 20;

/// The type that a file declares for a column.
#[derive(Clone, PartialEq)]
pub(crate) enum DeclaredType {
    Number,
    Categories,
    /// Dates in this `strftime` format, or else in ISO 8601.
    Date(Option<String>),
}

impl DeclaredType {
    /// What a column is read as, where the request leaves that open.
    fn refine(&self, read_as: ReadAs) -> ReadAs {
        match (read_as, self) {
            (ReadAs::Inferred, Self::Number) => ReadAs::Number,
            (ReadAs::Inferred | ReadAs::Target, Self::Categories) => ReadAs::Categories,
            (ReadAs::Inferred, Self::Date(_)) => ReadAs::Time(Unit::Date),
            _ => read_as,
        }
    }
}

/// Where the text comes from.
enum Origin {
    /// It is the user's file.
    Text,
    Sheet,
    /// It is the rows of an ARFF file, whose columns have these types.
    Arff(Vec<DeclaredType>),
}

pub(crate) struct CsvReader {
    blocks: BlockReader,
    parser: BlockParser,
    origin: Origin,
    /// The first rows of data. They are kept until the columns are selected.
    sample: Vec<Vec<String>>,
    /// The format's name, and what is unusual about this file.
    description: Vec<String>,
    mode: ReadMode,
    threads: Threads,
}

/// What the start of a text shows.
struct TableStart {
    dialect: Dialect,
    header: Header,
    sample: Vec<Vec<String>>,
    has_comments: bool,
    /// Where the header is. The rows of data follow it.
    header_span: layout::Span,
    /// What is unusual, for the description.
    remarks: Vec<String>,
}

impl TableStart {
    /// `first_line` is the line that the sample starts on, and `unit` what the file calls a line.
    fn new(layout: Layout, first_line: u64, unit: &str, options: &ReadOptions) -> Result<Self> {
        let header_line = first_line + layout.header_span.lines.start;
        let header = header_of(&layout, options).map_err(|error| error.on_line(header_line))?;
        let remarks = [
            (!header.has_names).then(|| "no header".into()),
            (header_line > first_line).then(|| format!("header on {unit} {header_line}")),
            layout.has_row_names.then(|| "row names".into()),
        ];
        Ok(Self {
            dialect: layout.dialect,
            header,
            sample: whole_rows(layout.rows, layout.width),
            has_comments: layout.has_comments,
            header_span: layout.header_span,
            remarks: remarks.into_iter().flatten().collect(),
        })
    }
}

/// The cells of the rows that have `width` of them.
fn whole_rows(rows: Vec<SampleRow>, width: usize) -> Vec<Vec<String>> {
    let whole = rows.into_iter().filter(|row| row.cells.len() == width);
    whole.map(|row| row.cells.into_iter().map(String::from).collect()).collect()
}

impl CsvReader {
    /// Opens a user's text file, and detects its layout.
    pub fn open(mut blocks: BlockReader, context: ReadContext) -> Result<Self> {
        let options = context.options;
        if options.delimiter.iter().chain(&options.quote).any(|&byte| !can_be_delimiter(byte)) {
            return Err(Error::usage(
                "a delimiter or quote must be ASCII, and no part of a number",
            ));
        }
        blocks.skip_lines(options.skip_rows.unwrap_or(0))?;
        let first_line = blocks.line();
        let text = blocks.sample()?;
        check_is_text(text)?;
        let expected = context.expected_names();
        let dialects = candidate_dialects(text, options);
        let layout = Layout::detect(text, &dialects, options, &expected);
        let aligned = aligned::detect(text, layout.as_ref().ok(), context);
        let layout = match aligned {
            None => layout,
            Some(dialect) => {
                blocks = aligned::with_single_spaces(blocks, dialect);
                Layout::detect(blocks.sample()?, &[dialect], options, &expected)
            }
        };
        let layout = layout.map_err(|error| error.offset_line(first_line))?;
        let format = match layout.dialect.delimiter {
            _ if aligned.is_some() => "columns lined up with spaces".into(),
            b',' => "CSV".into(),
            other => format!("CSV, {:?} between cells", other as char),
        };
        let start = TableStart::new(layout, first_line, "line", options)?;
        Ok(Self::new(blocks, start, Origin::Text, format, context))
    }

    /// Opens the text of a sheet, whose dialect is known but whose header is not.
    pub fn open_sheet(mut blocks: BlockReader, title: &str, context: ReadContext) -> Result<Self> {
        let (options, first_line) = (context.options, blocks.line());
        let expected = context.expected_names();
        let start = Layout::detect(blocks.sample()?, &[Dialect::GENERATED], options, &expected)
            .map_err(|error| error.offset_line(first_line))
            .and_then(|layout| TableStart::new(layout, first_line, "row", options))
            .map_err(Error::in_sheet)?;
        Ok(Self::new(blocks, start, Origin::Sheet, format!("Excel, {title}"), context))
    }

    /// Opens the rows of an ARFF file, whose header has been read.
    pub fn open_arff(
        mut blocks: BlockReader,
        header: Header,
        types: Vec<DeclaredType>,
        context: ReadContext,
    ) -> Result<Self> {
        // A sample without a whole row settles nothing, and is no fault.
        let rows = sample_rows(blocks.sample()?, Dialect::GENERATED).unwrap_or_default();
        let start = TableStart {
            dialect: Dialect::GENERATED,
            sample: whole_rows(rows, header.names.len()),
            header,
            has_comments: false,
            header_span: layout::Span::default(),
            remarks: Vec::new(),
        };
        let mut options = ReadOptions { no_default_missing: true, ..context.options.clone() };
        options.missing.push("?".into());
        options.decimal = Some(DecimalMark::Point);
        let context = ReadContext { options: &options, ..context };
        Ok(Self::new(blocks, start, Origin::Arff(types), "ARFF".into(), context))
    }

    fn new(
        mut blocks: BlockReader,
        start: TableStart,
        origin: Origin,
        format: String,
        context: ReadContext,
    ) -> Self {
        let TableStart { dialect, header, sample, has_comments, header_span, remarks } = start;
        let width = header.names.len();
        blocks.skip(header_span.bytes.end, header_span.lines.end);
        blocks.dialect = dialect;
        blocks.set_min_block_bytes(MAX_WIDE_BLOCK_BYTES.min(width * BLOCK_BYTES_PER_COLUMN));
        let parser = BlockParser {
            dialect,
            header,
            conventions: Conventions::new(context.options, dialect.delimiter),
            columns: Vec::new(),
            requests_by_position: vec![Vec::new(); width],
            keeps_empty_rows: false,
            keeps_blank_lines: false,
            has_comments,
        };
        let description = [format].into_iter().chain(remarks).collect();
        let (mode, threads) = (context.purpose.mode(), context.threads);
        Self { blocks, parser, origin, sample, description, mode, threads }
    }

    /// Refuses a file that was cut off in its last cell, which would add a class or a category.
    ///
    /// A last line without a line end may be whole or cut off. It is taken as cut off if it ends in
    /// text that no other row has, and that is the start of a category that other rows do have.
    fn check_last_cell(&self, chunk: &Chunk) -> Result<()> {
        if self.blocks.ends_mid_line
            && self.mode == ReadMode::Whole
            && let Some(requests) = self.parser.requests_by_position.last()
            && let Some(&request) = requests.first()
            && let Column::Categories { codes, names } = &chunk.columns[request]
            && let Some((code, earlier)) = codes.split_last()
            && let Some(cell) = names.get(*code as usize)
            && !earlier.contains(code)
            // Where names seldom repeat, or are numbers, a new one is no surprise.
            && 2 * names.len() <= codes.len()
            && cell.parse::<f64>().is_err()
            && let Some(whole) = names.iter().find(|name| *name != cell && name.starts_with(cell))
        {
            let (cell, whole) = (quoted(cell), quoted(whole));
            let problem = format!(
                "the file seems cut off, as it ends in {cell} and not {whole}; \
                 if it is whole, end the line"
            );
            let name = &self.parser.columns[request].name;
            return Err(Error::new(problem).at(chunk.places.of(earlier.len())).in_column(name));
        }
        Ok(())
    }
}

/// Makes a column of cells that are text but come from no CSV file, as if they did.
pub(crate) fn parse_cells(
    name: &str,
    cells: &CategoryBuilder,
    read_as: ReadAs,
    options: &ReadOptions,
    places: &RowPlaces,
) -> Result<ParsedColumn> {
    let conventions = Conventions::new(options, b',');
    let parser = ColumnParser::with_format(name, read_as, None, &conventions);
    parser.finish_text(cells, &conventions, places)
}

/// Refuses a text that starts with many NUL bytes. It is binary, or UTF-16 without a byte-order
/// mark, in which every other byte of ASCII text is NUL.
fn check_is_text(text: &str) -> Result<()> {
    const CHECKED_BYTES: usize = 64;
    let nul_bytes = text.bytes().take(CHECKED_BYTES).filter(|&byte| byte == 0).count();
    if nul_bytes > CHECKED_BYTES / 8 {
        return Err(Error::new(
            "this is not text, unless it needs --encoding utf-16le or utf-16be",
        ));
    }
    Ok(())
}

fn header_of(layout: &Layout, options: &ReadOptions) -> Result<Header> {
    match (&options.names[..], &layout.names) {
        ([], None) => Header::numbered(layout.width),
        ([], Some(names)) => Header::new(names.clone()),
        (given, _) if given.len() == layout.width => Header::new(given.to_vec()),
        (given, _) => Err(Error::new(format!(
            "--names gives {} names for {} columns",
            given.len(),
            layout.width
        ))),
    }
}

impl ColumnReader for CsvReader {
    fn header(&self) -> &Header {
        &self.parser.header
    }

    fn description(&self) -> String {
        let mut parts = self.description.clone();
        if self.parser.conventions.decimal_mark == Some(DecimalMark::Comma) {
            parts.push("decimal commas".into());
        }
        parts.join(", ")
    }

    fn is_nominal(&self, position: usize) -> bool {
        matches!(&self.origin, Origin::Arff(types) if types[position] == DeclaredType::Categories)
    }

    fn select(&mut self, requests: &[ColumnRequest]) -> Result<()> {
        let (sample, parser) = (std::mem::take(&mut self.sample), &mut self.parser);
        let sample_of = |request: &ColumnRequest| -> Vec<ValueCount> {
            sample.iter().map(|row| ValueCount { text: &row[request.position], count: 1 }).collect()
        };
        // In text that we made, numbers have a decimal point whatever the cells of text look like.
        if matches!(self.origin, Origin::Text) {
            let may_be_numbers = requests.iter().filter(|request| !request.read_as.is_text());
            parser.conventions.infer_decimal_mark(may_be_numbers.map(sample_of));
        }
        let column_parser = |request: &ColumnRequest| {
            let name = &parser.header.names[request.position];
            let (mut read_as, conventions) = (request.read_as, &parser.conventions);
            if let Origin::Arff(types) = &self.origin {
                read_as = types[request.position].refine(read_as);
                if let DeclaredType::Date(Some(format)) = &types[request.position]
                    && read_as == ReadAs::Time(Unit::Date)
                    && conventions.date_format.is_none()
                {
                    let format = Some(conventions.dates_like(format));
                    return ColumnParser::with_format(name, read_as, format, conventions);
                }
            }
            ColumnParser::new(name, read_as, &sample_of(request), conventions)
        };
        let threads = self.threads.for_work(sample.len() * requests.len());
        parser.columns = threads.map(requests, column_parser);
        for (index, request) in requests.iter().enumerate() {
            parser.requests_by_position[request.position].push(index);
        }
        // If the file has only features, `,,` may be a row to predict, and dropping it would shift
        // the later predictions. Any other column, such as an id, would have a value in a real row.
        let is_feature = |&index: &usize| requests[index].read_as != ReadAs::Id;
        let has_only_features =
            parser.requests_by_position.iter().all(|indexes| indexes.iter().any(is_feature));
        parser.keeps_empty_rows = self.mode == ReadMode::Streaming && has_only_features;
        // With one column, a blank line is how Polars writes a missing value.
        parser.keeps_blank_lines = parser.keeps_empty_rows
            && parser.requests_by_position.len() == 1
            && !matches!(self.origin, Origin::Arff(_));
        Ok(())
    }

    fn read(&mut self) -> Result<Chunk> {
        let (parser, threads) = (&self.parser, self.threads);
        let mut buffers: Vec<_> = parser.columns.iter().map(|_| ColumnBuffer::default()).collect();
        let columns = buffers.len();
        let collect = |blocks: Vec<Vec<ColumnBuffer>>| {
            let append = |(index, buffer): (usize, &mut ColumnBuffer)| {
                blocks.iter().try_for_each(|block| buffer.append(&block[index], columns))
            };
            let threads = if blocks.len() > 1 { threads } else { Threads::ONE };
            threads
                .map(buffers.iter_mut().enumerate(), append)
                .into_iter()
                .collect::<Result<()>>()?;
            let held = buffers.iter().map(|own| 8 * own.numbers.len() + 4 * own.text.codes.len());
            Ok(check_spare_memory(ROWS_SO_FAR, held.sum())?)
        };
        let counter = self.blocks.parse(self.mode, threads, |text| parser.parse(text), collect);
        let is_sheet = matches!(self.origin, Origin::Sheet);
        let counter = counter.map_err(|error| if is_sheet { error.in_sheet() } else { error })?;
        let (rows, mut places) = (counter.rows, counter.into_places());
        if is_sheet {
            places = RowPlaces::Sheet(Box::new(places));
        }
        let finish = |(column, buffer): (&ColumnParser, ColumnBuffer)| {
            column.finish(buffer, &parser.conventions, &places)
        };
        let finished = threads.for_work(rows).map(parser.columns.iter().zip(buffers), finish);
        let mut chunk = Chunk { rows, columns: Vec::new(), places, warnings: Vec::new() };
        for parsed in finished {
            let parsed = parsed?;
            chunk.columns.push(parsed.column);
            chunk.warnings.extend(parsed.warning);
        }
        self.check_last_cell(&chunk)?;
        Ok(chunk)
    }
}
