//! Detects the layout of a CSV file from its sample: the dialect, the header, and where the data
//! starts.
//!
//! Each plausible dialect is tried, and the one with the best [`Score`] wins. The header is the
//! row, among the first 50, that has the *expected names*: the target's, or those of the model's
//! features. If none has them, it is the first full row, provided that it is unlike the rows below.
//! Rows above the header are titles, and are skipped.

use std::borrow::Cow;
use std::ops::Range;

use csv_nose::{Quote, Sniffer};
use foldhash::{HashMap, HashSet};

use super::cell_format::{CellFormat, DATE_FORMATS, MissingMarkers};
use super::tokenizer::{Dialect, Tokenizer, lines};
use crate::header::normalized_name;
use crate::{DecimalMark, Error, ReadOptions, Result};

/// The delimiters that are always tried.
const COMMON_DELIMITERS: [u8; 4] = *b",;\t|";

/// The sniffer sees only this much. It parses its input in many dialects, and its answer only
/// decides which of ours is tried first.
const SNIFFED_BYTES: usize = 4 << 10;

/// The most rows in the sample. They settle the layout and the format of most columns.
const SAMPLED_ROWS: usize = 1_000;

/// The header is looked for in this many rows, which leaves room for a long block of titles.
const HEADER_SEARCH_ROWS: usize = 50;

/// A row of the sample.
pub(super) struct SampleRow<'a> {
    pub cells: Vec<Cow<'a, str>>,
    /// Where it starts and ends in the text.
    span: Range<usize>,
}

pub(super) struct Layout<'a> {
    pub dialect: Dialect,
    /// The names in the header, if there is one.
    pub names: Option<Vec<String>>,
    /// The number of columns.
    pub width: usize,
    /// Where the header starts and ends in the text. The data follows it.
    pub header_span: Range<usize>,
    /// The first rows of data.
    pub rows: Vec<SampleRow<'a>>,
    /// How many of the expected names the header has.
    names_found: usize,
}

/// How well a dialect suits the sample. Scores are compared field by field, in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Score {
    names_found: usize,
    /// A wrong delimiter gives one column, so a single column must prove itself by its name.
    is_table: bool,
    /// Whether all rows have as many cells as the header.
    is_rectangular: bool,
    /// False if some cell is still in apostrophes, which were then probably its quotes.
    is_unquoted: bool,
}

/// The row that is the header.
struct HeaderRow {
    /// Its position among the sample's rows.
    position: usize,
    names_found: usize,
}

impl<'a> Layout<'a> {
    /// The layout with the best score. Of equal ones, the likelier dialect wins.
    pub fn detect(text: &'a str, options: &ReadOptions, expected: &[&str]) -> Result<Self> {
        let expected: HashSet<String> = expected.iter().map(|name| normalized_name(name)).collect();
        let perfect = Score {
            names_found: expected.len(),
            is_table: true,
            is_rectangular: true,
            is_unquoted: true,
        };
        let score_of = |layout: &Result<Self>| layout.as_ref().ok().map(Self::score);
        let mut best: Option<Result<Self>> = None;
        for dialect in candidate_dialects(text, options) {
            let layout = Self::with_dialect(text, dialect, options, &expected);
            let score = score_of(&layout);
            if best.as_ref().is_none_or(|best| score > score_of(best)) {
                best = Some(layout);
            }
            if score == Some(perfect) {
                break;
            }
        }
        best.unwrap_or_else(|| Err(Error::usage("--delimiter and --quote must differ")))
    }

    fn score(&self) -> Score {
        let is_in_apostrophes =
            |cell: &Cow<str>| cell.len() > 2 && cell.starts_with('\'') && cell.ends_with('\'');
        Score {
            names_found: self.names_found,
            is_table: self.names_found > 0 || self.width > 1,
            is_rectangular: self.rows.iter().all(|row| row.cells.len() == self.width),
            is_unquoted: !self.rows.iter().flat_map(|row| &row.cells).any(is_in_apostrophes),
        }
    }

    fn with_dialect(
        text: &'a str,
        dialect: Dialect,
        options: &ReadOptions,
        expected: &HashSet<String>,
    ) -> Result<Self> {
        let mut rows = sample_rows(text, dialect)?;
        let Some(HeaderRow { position, names_found }) = find_header(&rows, options, expected)
        else {
            let width = rows[0].cells.len();
            return Ok(Self {
                dialect,
                names: None,
                width,
                header_span: 0..0,
                rows,
                names_found: 0,
            });
        };
        let data = rows.split_off(position + 1);
        let header = &rows[position];
        let names = header_names(header, &data);
        Ok(Self {
            dialect,
            width: names.len(),
            names: Some(names),
            header_span: header.span.clone(),
            rows: data,
            names_found,
        })
    }
}

/// The dialects to try, the likeliest first.
fn candidate_dialects(text: &str, options: &ReadOptions) -> Vec<Dialect> {
    let sniffed = Sniffer::new().sniff_bytes(sniffer_input(text)).ok().map(|found| found.dialect);
    // The sniffer also proposes such delimiters as `/`, for a single column of dates.
    let likely = sniffed.as_ref().map(|found| found.delimiter);
    let likely = likely.filter(|byte| COMMON_DELIMITERS.contains(byte) || *byte == b' ');
    let delimiters = match options.delimiter {
        Some(given) => vec![given],
        None => {
            let others = COMMON_DELIMITERS.into_iter().filter(|&byte| Some(byte) != likely);
            likely.into_iter().chain(others).collect()
        }
    };
    // Apostrophes are far more often text than quotes, so they come second even if sniffed.
    let quotes = match (options.no_quote, options.quote, sniffed.map(|found| found.quote)) {
        (true, ..) => vec![None],
        (_, Some(given), _) => vec![Some(given)],
        (.., Some(Quote::Some(b'\''))) => vec![Some(b'"'), Some(b'\'')],
        _ => vec![Some(b'"')],
    };
    let with_quotes = |delimiter| quotes.iter().map(move |&quote| Dialect { delimiter, quote });
    let all = delimiters.into_iter().flat_map(with_quotes);
    all.filter(|dialect| Some(dialect.delimiter) != dialect.quote).collect()
}

/// The whole lines within [`SNIFFED_BYTES`], or the start of a first line that is longer.
fn sniffer_input(text: &str) -> &[u8] {
    let mut end = 0;
    for line in lines(text) {
        if end + line.len() > SNIFFED_BYTES {
            break;
        }
        end += line.len();
    }
    &text.as_bytes()[..if end > 0 { end } else { text.len().min(SNIFFED_BYTES) }]
}

/// The first rows that are not empty, of which there is at least one.
fn sample_rows(text: &str, dialect: Dialect) -> Result<Vec<SampleRow<'_>>> {
    let mut tokenizer = Tokenizer::new(text, dialect);
    let mut rows = Vec::new();
    while !tokenizer.is_done() && rows.len() < SAMPLED_ROWS {
        let (start, line) = (tokenizer.offset, tokenizer.line);
        if tokenizer.skip_empty_row(true) {
            continue;
        }
        match tokenizer.row() {
            Ok(cells) => rows.push(SampleRow { cells, span: start..tokenizer.offset }),
            Err(problem) if rows.is_empty() => return Err(Error::new(problem).on_line(line)),
            // The sample may end inside quotes. A real fault is met again when the rows are read,
            // and meanwhile counts against this dialect as a row of the wrong length.
            Err(_) => {
                rows.push(SampleRow { cells: Vec::new(), span: start..start });
                break;
            }
        }
    }
    if rows.is_empty() { Err(Error::new("the file is empty")) } else { Ok(rows) }
}

/// The commonest number of cells in a row, and the larger one of a tie.
fn commonest_width(rows: &[SampleRow]) -> usize {
    let mut counts = HashMap::<usize, usize>::default();
    for row in rows.iter().filter(|row| !row.cells.is_empty()) {
        *counts.entry(row.cells.len()).or_default() += 1;
    }
    counts.into_iter().max_by_key(|&(width, count)| (count, width)).map_or(0, |(width, _)| width)
}

/// The header, or `None` if the first row is data.
fn find_header(
    rows: &[SampleRow],
    options: &ReadOptions,
    expected: &HashSet<String>,
) -> Option<HeaderRow> {
    if options.no_header || (!options.names.is_empty() && !options.header) {
        return None;
    }
    let width = commonest_width(rows);
    let searched = if options.skip_rows.is_some() { 1 } else { HEADER_SEARCH_ROWS };
    let top = &rows[..rows.len().min(searched)];
    if let Some(header) = row_with_expected_names(top, width, expected) {
        return Some(header);
    }
    if options.header {
        return Some(HeaderRow { position: 0, names_found: 0 });
    }
    // A spreadsheet pads a title with empty cells to the table's width.
    let is_full = |row: &SampleRow| {
        let filled = row.cells.iter().filter(|cell| !cell.is_empty()).count();
        row.cells.len() == width && 2 * filled > width
    };
    let position = top.iter().position(is_full).unwrap_or(0);
    starts_with_header(&rows[position..], options).then_some(HeaderRow { position, names_found: 0 })
}

/// The row with the most of the expected names, if it has at least half. Of equal ones, the first
/// that has about the table's `width` wins.
fn row_with_expected_names(
    rows: &[SampleRow],
    width: usize,
    expected: &HashSet<String>,
) -> Option<HeaderRow> {
    // A row of data may hold any number, so names that are all numbers must all be there.
    let needed = match expected.iter().all(|name| name.parse::<f64>().is_ok()) {
        true => expected.len().max(2),
        false => expected.len().div_ceil(2),
    };
    let mut best: Option<(HeaderRow, bool)> = None;
    for (position, row) in rows.iter().enumerate() {
        let names: HashSet<String> = row.cells.iter().map(|cell| normalized_name(cell)).collect();
        let names_found = names.intersection(expected).count();
        let has_width = row.cells.len().abs_diff(width) <= 1;
        let is_better = best.as_ref().is_none_or(|(best, best_has_width)| {
            (names_found, has_width) > (best.names_found, *best_has_width)
        });
        if names_found >= needed && is_better {
            best = Some((HeaderRow { position, names_found }, has_width));
        }
        if names_found == expected.len() && has_width {
            break;
        }
    }
    best.map(|(header, _)| header)
}

/// Whether the first of `rows` is unlike the others, and so is a header.
fn starts_with_header(rows: &[SampleRow], options: &ReadOptions) -> bool {
    let (first, rest) = (&rows[0].cells, &rows[1..rows.len().min(HEADER_SEARCH_ROWS)]);
    let formats = [
        CellFormat::Number(Some(DecimalMark::Point)),
        CellFormat::Number(Some(DecimalMark::Comma)),
        CellFormat::Date(options.date_format.as_deref().unwrap_or(DATE_FORMATS[0]).into()),
    ];
    let is_value = |cell: &str| formats.iter().any(|format| format.parse(cell).is_some());
    let missing = MissingMarkers::new(options);
    let cells_below = |column: usize| {
        let cells = rest.iter().filter_map(move |row| row.cells.get(column));
        cells.filter(|cell| !missing.is_missing_number(cell))
    };
    let names = || first.iter().enumerate().filter(|(_, cell)| !missing.is_missing_number(cell));
    // pandas calls the columns of a frame without names 0, 1, 2 and so on.
    let counts_from_zero =
        names().count() > 2 && names().zip(0..).all(|((_, name), n)| name.parse() == Ok(n));
    let is_text_above_values = |(column, name): (usize, &Cow<str>)| {
        !is_value(name)
            && cells_below(column).count() > 0
            && cells_below(column).all(|cell| is_value(cell))
    };
    let is_text_seen_once = |(column, name): (usize, &Cow<str>)| {
        !is_value(name) && cells_below(column).all(|cell| cell != name)
    };
    counts_from_zero || names().any(is_text_above_values) || names().all(is_text_seen_once)
}

/// The header's names. Some programs end the header with a delimiter but not the rows, or the other
/// way round, and then the names are cut or padded to the width of the rows.
fn header_names(header: &SampleRow, data: &[SampleRow]) -> Vec<String> {
    let mut names: Vec<String> = header.cells.iter().map(|cell| cell.to_string()).collect();
    let width = commonest_width(data);
    let shared_width = width.min(names.len());
    let ends_empty =
        |row: &SampleRow| row.cells.iter().skip(shared_width).all(|cell| cell.is_empty());
    if width > 0 && ends_empty(header) && data.iter().all(ends_empty) {
        names.resize(width, String::new());
    }
    names
}
