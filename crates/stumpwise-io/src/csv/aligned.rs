//! Reads tables whose columns are lined up with runs of spaces or tabs.
//!
//! Such text is rewritten with a single space between cells, line for line, and is then parsed like
//! any CSV. A cell cannot be empty, and needs quotes if it holds a space.

use super::layout::{Layout, SampleRow};
use super::tokenizer::Dialect;
use crate::blocks::BlockReader;
use crate::detect::ReadContext;
use crate::stream;

/// The dialect of the rewritten text, if the sample is better read as aligned columns than with
/// `delimited`, its best layout with a single delimiter.
pub(super) fn detect(
    sample: &str,
    delimited: Option<&Layout>,
    context: ReadContext,
) -> Option<Dialect> {
    let options = context.options;
    let quote = (!options.no_quote).then(|| options.quote.unwrap_or(b'"'));
    let dialect = Dialect::new(b' ', quote);
    if options.whitespace {
        return Some(dialect);
    }
    let delimited = delimited.filter(|_| options.delimiter.is_none())?;
    // For a model of one feature, a file of one column is whole, even if its cells have spaces.
    let needs_one_column = context.purpose.schema().is_some_and(|schema| schema.kinds.len() == 1);
    let is_whole = delimited.width == 1 && needs_one_column;
    if is_whole || !sample.contains([' ', '\t']) {
        return None;
    }
    let rewritten = single_spaces(sample, dialect);
    let aligned =
        Layout::detect(&rewritten, &[dialect], options, &context.expected_names()).ok()?;
    let (score, rival) = (aligned.score(), delimited.score());
    let is_better = match delimited.dialect.delimiter {
        b' ' | b'\t' => score > rival || (score == rival && is_padded(delimited)),
        _ if delimited.width == 1 => score > rival,
        // A comma between cells is no accident, so a fault in such a file must be reported.
        _ => score.names_found > rival.names_found,
    };
    // One column may be lined up too, but then has nothing to gain.
    (is_better && aligned.width > 1).then_some(dialect)
}

/// Whether a layout has taken runs of spaces for empty cells, or for parts of cells.
fn is_padded(layout: &Layout) -> bool {
    let has_empty_cell_in_every_gap = |row: &SampleRow| {
        let empty = row.cells.iter().filter(|cell| cell.is_empty()).count();
        empty > 0 && 2 * empty + 1 >= row.cells.len()
    };
    layout.rows.iter().all(has_empty_cell_in_every_gap)
        || layout.rows.iter().flat_map(|row| &row.cells).any(|cell| cell.contains("  "))
}

/// The rest of a text, rewritten as it is read.
pub(super) fn with_single_spaces(mut blocks: BlockReader, dialect: Dialect) -> BlockReader {
    let first_line = blocks.line();
    blocks.dialect = dialect;
    let text = stream::from_pieces(move || {
        Ok(blocks.next_text()?.map(|text| single_spaces(&text, dialect).into_bytes()))
    });
    BlockReader::new(text, first_line)
}

/// Whole rows with one space between their cells, and none at their ends.
fn single_spaces(text: &str, dialect: Dialect) -> String {
    let mut out = String::with_capacity(text.len());
    let mut rest = text;
    let mut starts_line = true;
    loop {
        rest = rest.trim_start_matches([' ', '\t']);
        let Some(&first) = rest.as_bytes().first() else { return out };
        if first == b'\n' || first == b'\r' {
            // A line of spaces between a CR and an LF must not fuse them into one line end.
            let length = if rest.starts_with("\r\n") { 2 } else { 1 };
            out.push_str(if length == 2 { "\r\n" } else { "\n" });
            rest = &rest[length..];
            starts_line = true;
            continue;
        }
        // An unclosed quote takes the rest, and the parser reports it.
        let quoted_bytes = match Some(first) == dialect.quote {
            true => dialect.closing_quote(rest.as_bytes(), 0).unwrap_or(rest.len()),
            false => 0,
        };
        let tail = rest[quoted_bytes..].find([' ', '\t', '\n', '\r']);
        let cell;
        (cell, rest) = rest.split_at(tail.map_or(rest.len(), |length| quoted_bytes + length));
        if !starts_line {
            out.push(' ');
        }
        out.push_str(cell);
        starts_line = false;
    }
}
