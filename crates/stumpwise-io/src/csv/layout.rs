//! Detects the layout of a CSV file from its sample: the dialect, the header, and where the data
//! starts.
//!
//! Each plausible dialect is tried, and the one with the best [`Score`] wins. The header is the
//! row, among the first 50, that has the *expected names*: the target's, or those of the model's
//! features. If none has them, it is the first full row, provided that it is unlike the rows below.
//! Rows above the header are titles, and are skipped.
//!
//! Two writers have habits of their own. R's `write.table` puts *row names* in a first column that
//! the header leaves out. `numpy.savetxt` writes its header and footer as *comments*, after `# `.

use std::borrow::Cow;
use std::ops::Range;

use csv_nose::{Quote, Sniffer};
use foldhash::{HashMap, HashSet};
use stumpwise_model::support::normalized_name;

use super::cell_format::{CellFormat, DATE_FORMATS};
use super::tokenizer::{Dialect, Tokenizer, is_comment, lines};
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
    span: Span,
}

/// Where a row starts and ends in the sample.
#[derive(Clone, Default)]
pub(super) struct Span {
    pub bytes: Range<usize>,
    /// Counted from 0.
    pub lines: Range<u64>,
}

pub(super) struct Layout<'a> {
    pub dialect: Dialect,
    /// The names in the header, if there is one.
    pub names: Option<Vec<String>>,
    /// The number of columns.
    pub width: usize,
    /// Where the header starts and ends in the text. The data follows it.
    pub header_span: Span,
    /// The first rows of data.
    pub rows: Vec<SampleRow<'a>>,
    pub has_row_names: bool,
    pub has_comments: bool,
    /// How many of the expected names the header has.
    names_found: usize,
}

/// How well a dialect suits the sample. Scores are compared field by field, in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Score {
    pub names_found: usize,
    /// A wrong delimiter gives one column, so a single column must prove itself by its name.
    is_table: bool,
    /// Whether all rows have as many cells as the header.
    pub is_rectangular: bool,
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
    pub fn detect(
        text: &'a str,
        dialects: &[Dialect],
        options: &ReadOptions,
        expected: &[&str],
    ) -> Result<Self> {
        let expected: HashSet<String> = expected.iter().map(|name| normalized_name(name)).collect();
        let perfect = Score {
            names_found: expected.len(),
            is_table: true,
            is_rectangular: true,
            is_unquoted: true,
        };
        let score_of = |layout: &Result<Self>| layout.as_ref().ok().map(Self::score);
        let mut best: Option<Result<Self>> = None;
        for &dialect in dialects {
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

    pub fn score(&self) -> Score {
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
        let has_comments = keep_only_commented_header(text, &mut rows, options);
        let header = find_header(&rows, options, expected)
            .or_else(|| header_above_row_names(text, dialect, &rows, options));
        let mut layout = Self {
            dialect,
            names: None,
            width: rows[0].cells.len(),
            header_span: Span::default(),
            rows,
            has_row_names: false,
            has_comments,
            names_found: 0,
        };
        if let Some(HeaderRow { position, names_found }) = header {
            let data = layout.rows.split_off(position + 1);
            let header = &layout.rows[position];
            let mut names = header_names(header, &data);
            if has_row_names(text, dialect, names.len(), &data) {
                names.insert(0, String::new());
                layout.has_row_names = true;
                layout.dialect.has_escaped_quotes = true;
            }
            layout.width = names.len();
            layout.names = Some(names);
            layout.header_span = header.span.clone();
            layout.rows = data;
            layout.names_found = names_found;
        }
        Ok(layout)
    }
}

/// The dialects to try, the likeliest first.
pub(super) fn candidate_dialects(text: &str, options: &ReadOptions) -> Vec<Dialect> {
    let sniffed = Sniffer::new().sniff_bytes(sniffer_input(text)).ok().map(|found| found.dialect);
    // The sniffer also proposes such delimiters as `/`, for a single column of dates.
    let likely = sniffed.as_ref().map(|found| found.delimiter);
    let likely = likely.filter(|byte| COMMON_DELIMITERS.contains(byte) || *byte == b' ');
    let delimiters = match options.delimiter {
        _ if options.whitespace => vec![b' '],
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
    let with_quotes = |delimiter| quotes.iter().map(move |&quote| Dialect::new(delimiter, quote));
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
pub(super) fn sample_rows(text: &str, dialect: Dialect) -> Result<Vec<SampleRow<'_>>> {
    let mut tokenizer = Tokenizer::new(text, dialect);
    let mut rows = Vec::new();
    while !tokenizer.is_done() && rows.len() < SAMPLED_ROWS {
        let (start, line) = (tokenizer.offset, tokenizer.line);
        if tokenizer.skip_empty_row(true) {
            continue;
        }
        match tokenizer.row() {
            Ok(cells) => {
                let span = Span { bytes: start..tokenizer.offset, lines: line..tokenizer.line };
                rows.push(SampleRow { cells, span });
            }
            Err(problem) if rows.is_empty() => return Err(Error::new(problem).on_line(line)),
            // The sample may end inside quotes. A real fault is met again when the rows are read,
            // and meanwhile counts against this dialect as a row of the wrong length.
            Err(_) => {
                rows.push(SampleRow { cells: Vec::new(), span: Span::default() });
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
    if !may_have_header(options) {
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
    let missing = options.missing_markers();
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

/// Whether `data` starts with a column of row names that a header of `name_count` names leaves out.
///
/// A row may also be too long because a cell holds the delimiter, so there must be more evidence:
/// the first cells are distinct and are no measurements, and they are in quotes or the delimiter is
/// white space, as R writes them.
fn has_row_names(text: &str, dialect: Dialect, name_count: usize, data: &[SampleRow]) -> bool {
    // A row without cells is one that the end of the sample cut through.
    let rows = || data.iter().filter(|row| !row.cells.is_empty());
    if rows().next().is_none() || rows().any(|row| row.cells.len() != name_count + 1) {
        return false;
    }
    let starts_with_quote =
        |row: &SampleRow| text.as_bytes().get(row.span.bytes.start).copied() == dialect.quote;
    // Under one name, two words on each line are more likely one column of text.
    let is_spaced = name_count > 1 && matches!(dialect.delimiter, b' ' | b'\t');
    let iso_date = CellFormat::Date(DATE_FORMATS[0].into());
    let is_date_and_time = |pair: &[Cow<str>]| iso_date.parse(&pair.join(" ")).is_some();
    let splits_a_date =
        || dialect.delimiter == b' ' && data[0].cells.windows(2).any(is_date_and_time);
    let is_fraction = |cell: &str| cell.parse::<f64>().is_ok_and(|number| number.fract() != 0.0);
    let mut seen = HashSet::default();
    rows().all(|row| seen.insert(&row.cells[0]))
        && (rows().all(starts_with_quote)
            || (is_spaced && !splits_a_date() && !rows().any(|row| is_fraction(&row.cells[0]))))
}

/// The first row, if it is a header that was overlooked because row names make it too short.
fn header_above_row_names(
    text: &str,
    dialect: Dialect,
    rows: &[SampleRow],
    options: &ReadOptions,
) -> Option<HeaderRow> {
    let names = &rows[0].cells;
    let is_header = may_have_header(options)
        && !names.iter().any(|name| is_number(name))
        && has_row_names(text, dialect, names.len(), &rows[1..]);
    is_header.then_some(HeaderRow { position: 0, names_found: 0 })
}

fn may_have_header(options: &ReadOptions) -> bool {
    !options.no_header && (options.names.is_empty() || options.header)
}

fn is_number(cell: &str) -> bool {
    cell.parse::<f64>().is_ok()
}

/// Returns whether the table holds only numbers, so that a line which starts with `# ` can only be
/// a comment. If so, the comments are removed from `rows`, but for one directly above the numbers
/// that has a name for each column, which stays as the header.
fn keep_only_commented_header(
    text: &str,
    rows: &mut Vec<SampleRow>,
    options: &ReadOptions,
) -> bool {
    let is_commented = |row: &SampleRow| is_comment(&text[row.span.bytes.clone()]);
    let missing = options.missing_markers();
    let is_numeric = |row: &SampleRow| {
        row.cells.iter().all(|cell| is_number(cell) || missing.is_missing_number(cell))
    };
    let Some(first) = rows.iter().position(|row| !is_commented(row)) else { return false };
    if !rows[first + 1..].iter().all(|row| is_commented(row) || is_numeric(row)) {
        return false;
    }
    let mut kept_line = None;
    if !is_numeric(&rows[first]) {
        // The first row is an ordinary header, unless it is the only one and so may be data.
        if rows[first + 1..].iter().all(is_commented) {
            return false;
        }
    } else if first > 0 && may_have_header(options) {
        let width = rows[first].cells.len();
        let header = &mut rows[first - 1];
        remove_comment_mark(&mut header.cells, width);
        if header.cells.len() == width && !header.cells.iter().all(|name| is_number(name)) {
            kept_line = Some(header.span.lines.start);
        }
    }
    rows.retain(|row| !is_commented(row) || Some(row.span.lines.start) == kept_line);
    true
}

fn remove_comment_mark(names: &mut Vec<Cow<str>>, width: usize) {
    if names[0] == "#" && names.len() == width + 1 {
        names.remove(0);
    } else if let Some(name) = names[0].strip_prefix("# ") {
        // In `# of rooms,sale price`, the mark is a part of the name.
        let is_one_word = |name: &str| !name.contains([' ', '#']);
        if is_one_word(name) && names[1..].iter().all(|name| is_one_word(name)) {
            names[0] = name.to_owned().into();
        }
    }
}
