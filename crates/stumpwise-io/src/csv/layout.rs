//! Finds the dialect, the header and the first row of data in the start of a file.

use std::borrow::Cow;

use csv_nose::{Quote, Sniffer};
use foldhash::{HashMap, HashSet};

use super::notation::{DATE_FORMATS, MissingWords, Notation};
use super::scan::{Dialect, Scanner, lines};
use crate::header::folded;
use crate::{Decimal, Error, ReadOptions, Result};

const USUAL_DELIMITERS: [u8; 4] = *b",;\t|";
const SNIFFED_BYTES: usize = 4 << 10;
const SAMPLED_ROWS: usize = 1_000;
/// The header is looked for in this many rows.
const TOP_ROWS: usize = 50;

/// A row of the sample.
pub(super) struct Row<'a> {
    pub cells: Vec<Cow<'a, str>>,
    /// Where it starts and ends in the text.
    span: std::ops::Range<usize>,
}

pub(super) struct Layout<'a> {
    pub dialect: Dialect,
    /// The names in the header, if there is one.
    pub names: Option<Vec<String>>,
    pub width: usize,
    /// Where the table starts in the text, with its header.
    pub table_start: usize,
    pub data_start: usize,
    /// The first rows of data.
    pub rows: Vec<Row<'a>>,
    /// How many of the expected names the header has.
    recognised: usize,
}

impl<'a> Layout<'a> {
    /// The library's guess at the dialect is taken unless another one does better at giving the
    /// `expected` names, rows of equal length, or cells that are no longer in quotes.
    pub fn find(text: &'a str, options: &ReadOptions, expected: &[&str]) -> Result<Self> {
        let expected: HashSet<String> = expected.iter().map(|name| folded(name)).collect();
        let merit = |layout: &Self| {
            let is_even = layout.rows.iter().all(|row| row.cells.len() == layout.width);
            let mut cells = layout.rows.iter().flat_map(|row| &row.cells);
            let is_bare =
                !cells.any(|cell| cell.len() > 2 && cell.starts_with('\'') && cell.ends_with('\''));
            (layout.recognised, layout.recognised > 0 || layout.width > 1, is_even, is_bare)
        };
        let mut best: Option<Result<Self>> = None;
        for dialect in dialects(text, options) {
            let layout = Self::with_dialect(text, dialect, options, &expected);
            let found = layout.as_ref().ok().map(merit);
            if best.as_ref().is_none_or(|best| found > best.as_ref().ok().map(merit)) {
                best = Some(layout);
            }
            if found == Some((expected.len(), true, true, true)) {
                break;
            }
        }
        best.unwrap_or_else(|| Err(Error::usage("--delimiter and --quote must differ")))
    }

    fn with_dialect(
        text: &'a str,
        dialect: Dialect,
        options: &ReadOptions,
        expected: &HashSet<String>,
    ) -> Result<Self> {
        let mut rows = sample_rows(text, dialect)?;
        let usual = usual_width(&rows);
        let top = &rows[..rows.len().min(if options.skip_rows.is_some() { 1 } else { TOP_ROWS })];
        let is_full = |row: &Row| {
            let filled = row.cells.iter().filter(|cell| !cell.is_empty()).count();
            row.cells.len() == usual && 2 * filled > usual
        };
        let first_full = top.iter().position(is_full).unwrap_or(0);
        let (header, recognised) = match named_row(top, usual, expected) {
            _ if options.no_header || !options.names.is_empty() && !options.header => (None, 0),
            Some((at, recognised)) => (Some(at), recognised),
            None if options.header => (Some(0), 0),
            None => (is_header(&rows[first_full..], options).then_some(first_full), 0),
        };
        let Some(at) = header else {
            let (names, width) = (None, rows[0].cells.len());
            return Ok(Self {
                dialect,
                names,
                width,
                table_start: 0,
                data_start: 0,
                rows,
                recognised,
            });
        };
        let data = rows.split_off(at + 1);
        let mut names: Vec<String> = rows[at].cells.iter().map(|cell| cell.to_string()).collect();
        // Some programs end the header with a delimiter but not the rows, or the other way round.
        let (usual, longer) = (usual_width(&data), names.len());
        let ends_empty =
            |row: &Row| row.cells.iter().skip(usual.min(longer)).all(|cell| cell.is_empty());
        if usual > 0 && ends_empty(&rows[at]) && data.iter().all(ends_empty) {
            names.resize(usual, String::new());
        }
        let (width, span) = (names.len(), rows[at].span.clone());
        let (table_start, data_start) = (span.start, span.end);
        Ok(Self {
            dialect,
            names: Some(names),
            width,
            table_start,
            data_start,
            rows: data,
            recognised,
        })
    }
}

/// The dialects to try, the likeliest first.
fn dialects(text: &str, options: &ReadOptions) -> Vec<Dialect> {
    let whole_lines =
        lines(text).scan(0, |end, line| Some(*end + line.len()).inspect(|&next| *end = next));
    let end = whole_lines.take_while(|&end| end <= SNIFFED_BYTES).last();
    let sample = &text.as_bytes()[..end.unwrap_or(text.len().min(SNIFFED_BYTES))];
    let sniffed = Sniffer::new().sniff_bytes(sample).ok().map(|found| found.dialect);
    // It also proposes such marks as `/`, in a single column of dates.
    let likely = sniffed.as_ref().map(|found| found.delimiter);
    let likely = likely.filter(|mark| USUAL_DELIMITERS.contains(mark) || *mark == b' ');
    let delimiters = match options.delimiter {
        Some(given) => vec![given],
        None => {
            let others = USUAL_DELIMITERS.into_iter().filter(|&mark| Some(mark) != likely);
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

/// The first rows that have anything in them, of which there is at least one.
fn sample_rows(text: &str, dialect: Dialect) -> Result<Vec<Row<'_>>> {
    let (mut scanner, mut rows) = (Scanner::new(text, dialect), Vec::new());
    while !scanner.is_done() && rows.len() < SAMPLED_ROWS {
        let (start, line) = (scanner.at, scanner.line);
        if scanner.skip_empty_row(true) {
            continue;
        }
        match scanner.row() {
            Ok(cells) => rows.push(Row { cells, span: start..scanner.at }),
            Err(problem) if rows.is_empty() => return Err(Error::new(problem).on_line(line)),
            // The sample may end inside quotes. A real fault is met again when the rows are read,
            // and meanwhile counts against this dialect as a row of the wrong length.
            Err(_) => {
                rows.push(Row { cells: Vec::new(), span: start..start });
                break;
            }
        }
    }
    if rows.is_empty() { Err(Error::new("the file is empty")) } else { Ok(rows) }
}

fn usual_width(rows: &[Row]) -> usize {
    let mut counts = HashMap::<usize, usize>::default();
    rows.iter()
        .filter(|row| !row.cells.is_empty())
        .for_each(|row| *counts.entry(row.cells.len()).or_default() += 1);
    counts.into_iter().max_by_key(|&(width, count)| (count, width)).map_or(0, |(width, _)| width)
}

/// The row with the most of the expected names, and how many it has, if that is enough to tell.
fn named_row(top: &[Row], usual: usize, expected: &HashSet<String>) -> Option<(usize, usize)> {
    // A row of data may hold any number, so names that are all numbers have to be all there.
    let needed = match expected.iter().all(|name| name.parse::<f64>().is_ok()) {
        true => expected.len().max(2),
        false => expected.len().div_ceil(2),
    };
    let mut best = None;
    for (at, row) in top.iter().enumerate() {
        let names: HashSet<String> = row.cells.iter().map(|cell| folded(cell)).collect();
        let merit = (names.intersection(expected).count(), row.cells.len().abs_diff(usual) <= 1);
        if merit.0 >= needed && best.is_none_or(|(_, best)| merit > best) {
            best = Some((at, merit));
        }
        if merit == (expected.len(), true) {
            break;
        }
    }
    best.map(|(at, merit)| (at, merit.0))
}

/// Whether the first of `rows` is unlike the others.
fn is_header(rows: &[Row], options: &ReadOptions) -> bool {
    let (first, rest) = (&rows[0].cells, &rows[1..rows.len().min(TOP_ROWS)]);
    let marks = [Decimal::Point, Decimal::Comma].map(|mark| Notation::Number(Some(mark)));
    let date = Notation::Date(options.date_format.as_deref().unwrap_or(DATE_FORMATS[0]).into());
    let is_value =
        |cell: &str| marks.iter().chain([&date]).any(|notation| notation.parse(cell).is_some());
    let missing = MissingWords::new(options);
    let below = |at: usize| {
        let cells = rest.iter().filter_map(move |row| row.cells.get(at));
        cells.filter(|cell| !missing.among_numbers(cell))
    };
    let given = || first.iter().enumerate().filter(|(_, cell)| !missing.among_numbers(cell));
    // pandas numbers the columns of a frame that has no names.
    let counts_up =
        given().count() > 2 && given().zip(0..).all(|((_, cell), n)| cell.parse() == Ok(n));
    let tops_values = |at| below(at).count() > 0 && below(at).all(|cell| is_value(cell));
    let recurs = |at, name: &Cow<str>| below(at).any(|cell| cell == name);
    counts_up
        || given().any(|(at, name)| !is_value(name) && tops_values(at))
        || given().all(|(at, name)| !is_value(name) && !recurs(at, name))
}
