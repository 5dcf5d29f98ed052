//! The ways that numbers, dates and durations are written.

use std::fmt;
use std::sync::LazyLock;

use chrono::format::{Item, Parsed, StrftimeItems, parse_and_remainder};
use chrono::{DateTime, Datelike, FixedOffset, NaiveTime, TimeDelta};
use stumpwise::{Column, Unit};

use crate::{Decimal, ReadOptions};

/// The dates that are recognised unasked.
pub(super) const DATE_FORMATS: [&str; 14] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d/%m/%y",
    "%m/%d/%y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%B %d, %Y",
    "%B %d %Y",
];
/// Two on a clock of 12 hours, and two of 24.
static TIME_FORMATS: LazyLock<[TimeFormat; 4]> =
    LazyLock::new(|| ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"].map(TimeFormat::from));
const MISSING: [&str; 12] =
    ["NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "?", "#N/A", "<NA>", "NaT", "\\N"];
/// Among numbers and dates, these mean a missing value too, in any letter case.
const MISSING_AMONG_NUMBERS: [&str; 5] = ["na", "n/a", "nan", "null", "none"];
const CURRENCIES: [char; 5] = ['$', '€', '£', '¥', '₹'];
const NANOS: i128 = 1_000_000_000;

/// From here on, a float does not hold every whole number.
pub(super) const INEXACT: f64 = (1u64 << 53) as f64;

/// The words for a missing value.
#[derive(Clone)]
pub(super) struct MissingWords {
    given: Vec<String>,
    pub numbers: Vec<f64>,
    usual_too: bool,
}

impl MissingWords {
    pub fn new(options: &ReadOptions) -> Self {
        let (given, numbers) = (options.missing.clone(), options.missing_numbers());
        Self { given, numbers, usual_too: !options.no_default_missing }
    }

    pub fn among_text(&self, cell: &str) -> bool {
        cell.is_empty()
            || self.usual_too && MISSING.contains(&cell)
            || self.given.iter().any(|word| word == cell)
    }

    pub fn among_numbers(&self, cell: &str) -> bool {
        let is_cell = |word: &&str| cell.eq_ignore_ascii_case(word);
        self.among_text(cell) || self.usual_too && MISSING_AMONG_NUMBERS.iter().any(is_cell)
    }
}

/// What a cell says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Value {
    pub number: f64,
    /// The whole number, or the nanoseconds, where `number` may have lost digits of it.
    pub exact: Option<i128>,
}

/// A `strftime` format, parsed once for all cells.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct TimeFormat {
    text: String,
    items: Vec<Item<'static>>,
    has_zone: bool,
    has_time: bool,
}

impl From<&str> for TimeFormat {
    fn from(text: &str) -> Self {
        let has_any = |marks: &[&str]| marks.iter().any(|mark| text.contains(mark));
        Self {
            text: text.into(),
            items: StrftimeItems::new(text).map(Item::to_owned).collect(),
            has_zone: has_any(&["%z", "%:z"]),
            has_time: has_any(&[":", "%H", "%T"]),
        }
    }
}

impl TimeFormat {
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
pub(super) enum Notation {
    /// `None` while nothing has shown the decimal mark. Each cell must then be clear on its own.
    Number(Option<Decimal>),
    /// A date in this format, and perhaps a time and a zone. Without a zone it is UTC.
    Date(TimeFormat),
    /// A time of day or a duration as pandas writes it: `13:05`, `-1 days +23:59:59.5`.
    Duration,
}

impl Notation {
    pub fn parse(&self, cell: &str) -> Option<Value> {
        let time = |nanos: i128| Value {
            number: Column::seconds(nanos, NANOS as u32),
            exact: Some(nanos),
        };
        match self {
            Self::Number(Some(mark)) => number(cell, *mark),
            Self::Number(None) => {
                match (number(cell, Decimal::Point), number(cell, Decimal::Comma)) {
                    (Some(point), Some(comma)) if point != comma && cell.contains(',') => None,
                    (point, comma) => point.or(comma),
                }
            }
            Self::Date(format) => date(cell, format).map(time),
            Self::Duration => duration(cell).map(time),
        }
    }

    pub fn unit(&self) -> Option<Unit> {
        match self {
            Self::Number(_) => None,
            Self::Date(_) => Some(Unit::Date),
            Self::Duration => Some(Unit::Duration),
        }
    }
}

/// A number as programs write it, or with thousands, a currency, a percent sign or brackets.
fn number(cell: &str, mark: Decimal) -> Option<Value> {
    if (mark == Decimal::Point || !cell.contains('.'))
        && let Some(value) = plain(cell.as_bytes())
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
    let (point, group) = if mark == Decimal::Point { ('.', ',') } else { (',', '.') };
    let (whole, fraction) = digits.split_once(point).map_or((digits, None), |(a, b)| (a, Some(b)));
    let groups = whole.split([group, ' ', '\u{a0}', '\u{202f}', '\'', '’']);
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
    // An exponent, where a division would round twice: 12.3% is exactly what 0.123 is.
    text.extend(percent.map_or(&b""[..], |_| b"e-2"));
    plain(&text)
}

fn without_currency(text: &str) -> &str {
    text.trim_matches(CURRENCIES).trim()
}

/// Whether digits are in one piece, or grouped in thousands or in India's lakhs.
fn are_thousands<'a>(mut groups: impl DoubleEndedIterator<Item = &'a str>) -> bool {
    let (Some(first), Some(last)) = (groups.next(), groups.next_back()) else { return true };
    let middle: Vec<usize> = groups.map(str::len).collect();
    (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && last.len() == 3
        && (middle.iter().all(|&length| length == 3)
            || first.len() < 3 && middle.iter().all(|&length| length == 2))
}

fn plain(text: &[u8]) -> Option<Value> {
    let number: f64 = fast_float2::parse(text).ok()?;
    let exact = || str::from_utf8(text).ok()?.parse().ok();
    Some(Value { number, exact: if number.abs() >= INEXACT { exact() } else { None } })
}

/// Nanoseconds since 1970 in UTC.
fn date(cell: &str, format: &TimeFormat) -> Option<i128> {
    let (fields, rest) = format.read(cell)?;
    let moment = if format.has_zone {
        fields.to_datetime().ok().filter(|_| rest.is_empty())?.naive_utc()
    } else if format.has_time {
        fields.to_naive_datetime_with_offset(0).ok().filter(|_| rest.is_empty())?
    } else {
        let day = fields.to_naive_date().ok()?;
        // `%Y` would also take the 3 of the version 1.2.3.
        let day = Some(day).filter(|day| day.year() >= 1000 || cell.starts_with("000"))?;
        let (time, zone) = time_of_day(rest)?;
        day.and_time(time).checked_sub_offset(zone)?
    };
    Some(nanos(moment - DateTime::UNIX_EPOCH.naive_utc()))
}

/// The time at the start of `text`, and the rest of it.
fn clock_time(text: &str) -> Option<(NaiveTime, &str)> {
    let formats = &TIME_FORMATS[if text.contains(['m', 'M']) { 0 } else { 2 }..];
    formats.iter().find_map(|format| {
        let (fields, rest) = format.read(text)?;
        Some((fields.to_naive_time().ok()?, rest))
    })
}

fn time_of_day(text: &str) -> Option<(NaiveTime, FixedOffset)> {
    let utc = FixedOffset::east_opt(0)?;
    if text.is_empty() {
        return Some((NaiveTime::MIN, utc));
    }
    let text = text.strip_prefix(['T', ' '])?;
    let (time, zone) = clock_time(text)?;
    let zone = match zone.trim() {
        "" | "Z" | "UTC" | "GMT" => utc,
        hours if hours.len() == 3 => format!("{hours}:00").parse().ok()?,
        offset => offset.parse().ok()?,
    };
    Some((time, zone))
}

fn duration(cell: &str) -> Option<i128> {
    let (days, clock) = match cell.split_once(" day") {
        Some((days, rest)) => {
            (days.parse::<i32>().ok()?, rest.trim_start_matches(['s', ',', ' ', '+']))
        }
        None => (0, cell),
    };
    let time = match clock {
        "" if !cell.is_empty() => NaiveTime::MIN,
        // The parser would also take the score 2:1.
        _ if clock.len() < 4 => return None,
        _ => clock_time(clock).filter(|(_, rest)| rest.is_empty())?.0,
    };
    Some(i128::from(days) * 86_400 * NANOS + nanos(time - NaiveTime::MIN))
}

fn nanos(span: TimeDelta) -> i128 {
    i128::from(span.num_seconds()) * NANOS + i128::from(span.subsec_nanos())
}
