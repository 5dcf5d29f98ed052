//! Parses a block of CSV rows into a buffer for each requested column.
//!
//! This is the hot loop of reading. Most cells are plain numbers, which the tokenizer parses in the
//! same pass that finds their end. Every row must have exactly one cell for each column.

use stumpwise::text::counted;

use super::column::{ColumnBuffer, ColumnParser};
use super::inference::Conventions;
use super::tokenizer::{Dialect, Tokenizer, count_lines};
use crate::blocks::ParsedBlock;
use crate::header::Header;
use crate::{Error, Result};

/// Everything that parsing a block needs. The threads share it.
pub(super) struct BlockParser {
    pub dialect: Dialect,
    pub header: Header,
    pub conventions: Conventions,
    /// A parser for each request, in order.
    pub columns: Vec<ColumnParser>,
    /// For each column of the file, the requests that read it.
    pub requests_by_position: Vec<Vec<usize>>,
    /// Whether a row such as `,,` is a row whose features are all missing, and not a gap.
    pub keeps_empty_rows: bool,
    /// Whether a blank line is such a row too.
    pub keeps_blank_lines: bool,
    /// Whether lines that start with `# ` are skipped.
    pub has_comments: bool,
}

impl BlockParser {
    pub fn parse(&self, text: &str) -> Result<ParsedBlock<Vec<ColumnBuffer>>> {
        let mut block = ParsedBlock::<Vec<ColumnBuffer>>::default();
        let width = self.requests_by_position.len();
        // A row has a byte for each column, which keeps a block of blank lines from reserving much.
        let max_rows = (count_lines(text.as_bytes()) as usize).min(text.len() / width) + 1;
        for column in &self.columns {
            let mut buffer = ColumnBuffer::default();
            buffer.numbers.reserve(if column.fast_path.is_some() { max_rows } else { 0 });
            block.content.push(buffer);
        }
        let mut tokenizer = Tokenizer::new(text, self.dialect);
        while !tokenizer.is_done() {
            if self.has_comments && tokenizer.skip_comment() {
                continue;
            }
            if self.keeps_blank_lines || !tokenizer.skip_empty_row(!self.keeps_empty_rows) {
                let (start, line) = (tokenizer.offset, tokenizer.line);
                self.parse_row(&mut tokenizer, &mut block.content).map_err(|error| {
                    self.ragged_row_error(&text[start..]).unwrap_or(error).on_line(line)
                })?;
                block.counter.add_row(line);
            }
        }
        block.counter.lines = tokenizer.line;
        Ok(block)
    }

    fn parse_row(&self, tokenizer: &mut Tokenizer, buffers: &mut [ColumnBuffer]) -> Result<()> {
        for (position, requests) in self.requests_by_position.iter().enumerate() {
            let is_read = match requests[..] {
                [only] => self.columns[only].push_plain_number(tokenizer, &mut buffers[only]),
                _ => false,
            };
            if !is_read {
                let in_column =
                    |problem| Error::new(problem).in_column(&self.header.names[position]);
                let cell = tokenizer.cell().map_err(in_column)?;
                for &request in requests {
                    self.columns[request].push(&cell, &mut buffers[request], &self.conventions)?;
                }
            }
            let needs_more_cells = position + 1 < self.requests_by_position.len();
            if tokenizer.finish_cell() != needs_more_cells {
                return Err(Error::new("the row does not have a cell for each column"));
            }
        }
        Ok(())
    }

    /// The error for the row at the start of `text`, if it has the wrong number of cells. That
    /// explains a fault better than a complaint about one cell, which may be in the wrong column.
    fn ragged_row_error(&self, text: &str) -> Option<Error> {
        let names = &self.header.names;
        let found = Tokenizer::new(text, self.dialect).row().ok()?.len();
        if found == names.len() {
            return None;
        }
        let counts = format!(
            "the row has {}, but the table has {}",
            counted(found, "cell", "cells"),
            counted(names.len(), "column", "columns")
        );
        Some(match names.get(found) {
            Some(name) => Error::new(format!("{counts}: it is cut off or ragged before this one"))
                .in_column(name),
            None => Error::new(format!(
                "{counts}: it goes on past this last one. A cell that holds {:?} needs quotes; \
                 --delimiter and --skip-rows say how the table is laid out",
                self.dialect.delimiter as char
            ))
            .in_column(&names[names.len() - 1]),
        })
    }
}
