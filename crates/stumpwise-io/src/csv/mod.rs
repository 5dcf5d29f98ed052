//! Reads CSV and other delimited text, as people really save it.
//!
//! The first rows, the *sample*, give the file's [layout] and the [type](inference) of most
//! columns. The text is then [parsed](parser) in blocks, in parallel, and the blocks' cells are
//! joined into [columns](mod@column). A cell with two readings is refused, and never guessed at.

mod cell_format;
mod column;
mod inference;
mod layout;
mod parser;
mod tokenizer;

use encoding_rs::{Encoding, UTF_8};
use stumpwise::{Column, Threads};

use crate::blocks::BlockReader;
use crate::detect::ReadContext;
use crate::error::quoted;
use crate::header::Header;
use crate::reader::{Chunk, ColumnReader, ColumnRequest, ReadAs, ReadMode};
use crate::{DecimalMark, Error, ReadOptions, Result};
use column::{ColumnBuffer, ColumnParser};
use inference::{Conventions, ValueCount};
use layout::Layout;
use parser::BlockParser;
pub(crate) use tokenizer::{Dialect, can_be_delimiter, count_lines, lines};

/// A block has at least this many bytes for each column. Every block makes a buffer for every
/// column, which would cost more than parsing it if it had only a row or two.
const BLOCK_BYTES_PER_COLUMN: usize = 64;

/// The most that blocks grow for that reason, since many are in memory at once.
const MAX_WIDE_BLOCK_BYTES: usize = 16 << 20;

pub(crate) struct CsvReader {
    blocks: BlockReader,
    parser: BlockParser,
    /// The first rows of data. They are kept until the columns are selected.
    sample: Vec<Vec<String>>,
    /// The format's name, and what is unusual about this file.
    description: Vec<String>,
    mode: ReadMode,
    threads: Threads,
}

impl CsvReader {
    pub fn open(
        mut blocks: BlockReader,
        encoding: &'static Encoding,
        context: ReadContext,
    ) -> Result<Self> {
        let ReadContext { options, purpose, threads, .. } = context;
        if options.delimiter.iter().chain(&options.quote).any(|&byte| !can_be_delimiter(byte)) {
            return Err(Error::usage(
                "a delimiter or quote must be ASCII, and no part of a number",
            ));
        }
        blocks.skip_lines(options.skip_rows.unwrap_or(0))?;
        let first_line = blocks.line();
        let text = blocks.sample()?;
        check_is_text(text)?;
        let layout = Layout::detect(text, options, &context.expected_names())
            .map_err(|error| error.offset_line(first_line))?;
        let header_line = first_line + count_lines(&text.as_bytes()[..layout.header_span.start]);
        let header = header_of(&layout, options).map_err(|error| error.on_line(header_line))?;
        let Layout { dialect, width, header_span, rows, .. } = layout;
        let whole_rows = rows.into_iter().filter(|row| row.cells.len() == width);
        let sample =
            whole_rows.map(|row| row.cells.into_iter().map(String::from).collect()).collect();
        blocks.skip_bytes(header_span.end);
        blocks.dialect = dialect;
        blocks.set_min_block_bytes(MAX_WIDE_BLOCK_BYTES.min(width * BLOCK_BYTES_PER_COLUMN));
        let description = [
            Some("CSV".into()),
            (dialect.delimiter != b',')
                .then(|| format!("{:?} between cells", dialect.delimiter as char)),
            (encoding != UTF_8).then(|| encoding.name().into()),
            (!header.has_names).then(|| "no header".into()),
            (header_line > first_line).then(|| format!("header on line {header_line}")),
        ];
        let parser = BlockParser {
            dialect,
            header,
            conventions: Conventions::new(options, dialect.delimiter),
            columns: Vec::new(),
            requests_by_position: vec![Vec::new(); width],
            keeps_empty_rows: false,
        };
        let description = description.into_iter().flatten().collect();
        Ok(Self { blocks, parser, sample, description, mode: purpose.mode(), threads })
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

    fn select(&mut self, requests: &[ColumnRequest]) -> Result<()> {
        let (sample, parser) = (std::mem::take(&mut self.sample), &mut self.parser);
        let sample_of = |request: &ColumnRequest| -> Vec<ValueCount> {
            sample.iter().map(|row| ValueCount { text: &row[request.position], count: 1 }).collect()
        };
        let may_be_numbers = requests.iter().filter(|request| !request.read_as.is_text());
        parser.conventions.infer_decimal_mark(may_be_numbers.map(sample_of));
        let column_parser = |request: &ColumnRequest| {
            let name = &parser.header.names[request.position];
            ColumnParser::new(name, request.read_as, &sample_of(request), &parser.conventions)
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
        Ok(())
    }

    fn read(&mut self) -> Result<Chunk> {
        let (parser, threads) = (&self.parser, self.threads);
        let mut buffers: Vec<_> = parser.columns.iter().map(|_| ColumnBuffer::default()).collect();
        let collect = |blocks: Vec<Vec<ColumnBuffer>>| {
            let append = |(index, buffer): (usize, &mut ColumnBuffer)| {
                blocks.iter().for_each(|block| buffer.append(&block[index]));
            };
            let threads = if blocks.len() > 1 { threads } else { Threads::ONE };
            threads.map(buffers.iter_mut().enumerate(), append);
        };
        let counter = self.blocks.parse(self.mode, threads, |text| parser.parse(text), collect)?;
        let (rows, places) = (counter.rows, counter.into_places());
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
