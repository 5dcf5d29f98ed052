//! Parses one cell as a number, a date or a duration.
//!
//! A [`CellFormat`] is one way of writing values, which holds for a whole column. Parsing gives the
//! float nearest to what is written, so every format gives the same float for the same value.

use std::fmt;

use chrono::format::{Item, Parsed, StrftimeItems, parse_and_remainder};
use chrono::{DateTime, NaiveDateTime};
use stumpwise::Unit;
use stumpwise_model::support::{nanos_of, parse_duration, parse_time_on, seconds_of};

use crate::DecimalMark;

/// The date formats that are tried without `--date-format`. The first is ISO 8601.
pub(super) const DATE_FORMATS: [&str; 15] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d/%m/%y",
    "%m/%d/%y",
    "%d.%m.%y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%B %d, %Y",
    "%B %d %Y",
];

const CURRENCIES: [char; 5] = ['$', '€', '£', '¥', '₹'];

/// The two-digit years on whose century conventions differ: spreadsheets have long read 30 as 1930,
/// while C and Python read years up to 68 as 2068, and the chrono crate 69 as well.
const AMBIGUOUS_YEARS: std::ops::RangeInclusive<i32> = 30..=69;

/// Below this, a float holds every whole number exactly.
pub(super) const MAX_EXACT_INTEGER: f64 = (1u64 << 53) as f64;

/// A parsed cell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct CellValue {
    pub number: f64,
    /// The integer, or the time in nanoseconds, if `number` may have lost digits of it.
    pub exact: Option<i128>,
    /// Whether it is a date with a two-digit year that may be in either century.
    pub has_ambiguous_year: bool,
}

/// A `strftime` format, parsed once for all cells.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct TimeFormat {
    text: String,
    items: Vec<Item<'static>>,
    has_zone: bool,
    has_time: bool,
    /// The earliest year that two digits can mean, if the user gave it.
    earliest_year: Option<i32>,
}

impl From<&str> for TimeFormat {
    fn from(text: &str) -> Self {
        let has_any = |marks: &[&str]| marks.iter().any(|mark| text.contains(mark));
        Self {
            text: text.into(),
            items: StrftimeItems::new(text).map(Item::to_owned).collect(),
            has_zone: has_any(&["%z", "%:z"]),
            has_time: has_any(&[":", "%H", "%T"]),
            earliest_year: None,
        }
    }
}

impl TimeFormat {
    pub fn with_earliest_year(self, earliest_year: Option<i32>) -> Self {
        Self { earliest_year, ..self }
    }

    /// The fields at the start of `text`, and the rest of it.
    fn read<'a>(&self, text: &'a str) -> Option<(Parsed, &'a str)> {
        let mut fields = Parsed::new();
        let rest = parse_and_remainder(&mut fields, text, self.items.iter()).ok()?;
        Some((fields, rest))
    }
}

impl fmt::Display for TimeFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// How the cells of a column are written.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum CellFormat {
    /// A number with this decimal mark. `None` means that nothing in the file shows the mark, and
    /// then a cell such as `1,234`, which has two readings, does not parse.
    Number(Option<DecimalMark>),
    /// A date in this format, and perhaps a time and a zone. Without a zone it is UTC.
    Date(TimeFormat),
    /// A time of day or a duration as pandas writes it: `13:05`, `-1 days +23:59:59.5`.
    Duration,
}

impl CellValue {
    fn of_nanos(nanos: i128) -> Self {
        let number = seconds_of(nanos);
        Self { number, exact: Some(nanos), has_ambiguous_year: false }
    }
}

impl CellFormat {
    /// The cell's value, or `None` if it does not have this format.
    pub fn parse(&self, cell: &str) -> Option<CellValue> {
        match self {
            Self::Number(Some(mark)) => parse_number(cell, *mark),
            Self::Number(None) => {
                match (
                    parse_number(cell, DecimalMark::Point),
                    parse_number(cell, DecimalMark::Comma),
                ) {
                    (Some(point), Some(comma)) if point != comma && cell.contains(',') => None,
                    (point, comma) => point.or(comma),
                }
            }
            Self::Date(format) => parse_date(cell, format),
            Self::Duration => parse_duration(cell).map(CellValue::of_nanos),
        }
    }

    /// What the values measure, or `None` for plain numbers.
    pub fn unit(&self) -> Option<Unit> {
        match self {
            Self::Number(_) => None,
            Self::Date(_) => Some(Unit::Date),
            Self::Duration => Some(Unit::Duration),
        }
    }
}

/// A number as programs write it, or as a spreadsheet shows it: with thousands separators, a
/// currency, a percent sign, or brackets for a negative amount. It is rewritten in the first form.
fn parse_number(cell: &str, mark: DecimalMark) -> Option<CellValue> {
    if (mark == DecimalMark::Point || !cell.contains('.'))
        && let Some(value) = parse_plain_number(cell.as_bytes())
    {
        return Some(value);
    }
    let bracketed = cell.strip_prefix('(').and_then(|inner| inner.strip_suffix(')'));
    let cell = bracketed.unwrap_or(cell);
    let percent = cell.strip_suffix('%');
    let cell = without_currency(percent.unwrap_or(cell));
    let unsigned = cell.strip_prefix(['-', '−', '+']);
    let is_negative = bracketed.is_some() || cell.starts_with(['-', '−']);
    let digits = without_currency(unsigned.unwrap_or(cell));
    let (point, separator) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
    let (whole, fraction) = digits.split_once(point).map_or((digits, None), |(a, b)| (a, Some(b)));
    let groups = whole.split([separator, ' ', '\u{a0}', '\u{202f}', '\'', '’']);
    let starts_well = digits.starts_with(|c: char| c.is_ascii_digit() || c == point);
    if !starts_well || !are_thousands(groups.clone()) {
        return None;
    }
    let mut text = Vec::with_capacity(cell.len() + 4);
    text.extend(is_negative.then_some(b'-'));
    groups.for_each(|group| text.extend(group.bytes()));
    if let Some(fraction) = fraction {
        text.push(b'.');
        text.extend(fraction.bytes());
    }
    // Dividing by 100 would round a second time. With an exponent, 12.3% is exactly 0.123.
    text.extend(percent.map_or(&b""[..], |_| b"e-2"));
    parse_plain_number(&text)
}

fn without_currency(text: &str) -> &str {
    text.trim_matches(CURRENCIES).trim()
}

/// Whether digits are in one piece, or grouped in thousands or in India's lakhs.
fn are_thousands<'a>(mut groups: impl DoubleEndedIterator<Item = &'a str>) -> bool {
    let (Some(first), Some(last)) = (groups.next(), groups.next_back()) else { return true };
    let middle: Vec<usize> = groups.map(str::len).collect();
    let starts_well = (1..=3).contains(&first.len()) && !first.starts_with('0');
    let in_thousands = middle.iter().all(|&length| length == 3);
    let in_lakhs = first.len() < 3 && middle.iter().all(|&length| length == 2);
    starts_well && last.len() == 3 && (in_thousands || in_lakhs)
}

/// A number as programs write it.
fn parse_plain_number(text: &[u8]) -> Option<CellValue> {
    let number: f64 = fast_float2::parse(text).ok()?;
    let exact = || str::from_utf8(text).ok()?.parse().ok();
    Some(CellValue {
        number,
        exact: if number.abs() >= MAX_EXACT_INTEGER { exact() } else { None },
        has_ambiguous_year: false,
    })
}

/// A date as the time since 1970 in UTC. If `format` has no time, one may follow in the cell.
fn parse_date(cell: &str, format: &TimeFormat) -> Option<CellValue> {
    let (mut fields, rest) = format.read(cell)?;
    // `%Y` would also take the 3 of the version 1.2.3, and the 24 of 1/31/24.
    if fields.year().is_some_and(|year| year < 1000) && !cell.starts_with("000") {
        return None;
    }
    // With points, only the full width of 31.01.24 tells a date from a version.
    if format.text == "%d.%m.%y" && cell.len() - rest.len() < "31.01.24".len() {
        return None;
    }
    let mut has_ambiguous_year = false;
    if let (Some(digits), None) = (fields.year_mod_100(), fields.year_div_100()) {
        match format.earliest_year.map(i64::from) {
            Some(earliest) => {
                let year = earliest + (i64::from(digits) - earliest).rem_euclid(100);
                fields.set_year(year).ok()?;
            }
            None => has_ambiguous_year = AMBIGUOUS_YEARS.contains(&digits),
        }
    }
    let since_epoch = |moment: NaiveDateTime| nanos_of(moment - DateTime::UNIX_EPOCH.naive_utc());
    let nanos = if format.has_zone {
        since_epoch(fields.to_datetime().ok().filter(|_| rest.is_empty())?.naive_utc())
    } else if format.has_time {
        since_epoch(fields.to_naive_datetime_with_offset(0).ok().filter(|_| rest.is_empty())?)
    } else {
        parse_time_on(fields.to_naive_date().ok()?, rest)?
    };
    Some(CellValue { has_ambiguous_year, ..CellValue::of_nanos(nanos) })
}
