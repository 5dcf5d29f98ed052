//! Dates and durations that are held as text.
//!
//! Only the forms that have one reading are here: ISO 8601 dates, and durations as pandas writes
//! them. Every result is in nanoseconds, for dates since 1970 in UTC.

use std::sync::LazyLock;

use chrono::format::{Item, Parsed, StrftimeItems, parse_and_remainder};
use chrono::{DateTime, FixedOffset, NaiveDate, NaiveTime, TimeDelta};

use super::{Column, Unit};

const NANOS_PER_SECOND: i128 = 1_000_000_000;

/// The formats of a time of day: two for the 12-hour clock, and then two for the 24-hour clock.
static CLOCK_FORMATS: LazyLock<[Vec<Item>; 4]> = LazyLock::new(|| {
    ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"]
        .map(|format| StrftimeItems::new(format).collect())
});

impl Unit {
    /// An ISO date or a duration, in nanoseconds.
    pub(super) fn parse(self, text: &str) -> Option<i128> {
        match self {
            Self::Date => parse_iso_date(text),
            Self::Duration => parse_duration(text),
        }
    }
}

/// The number that a column holds for so many nanoseconds.
pub fn seconds_of(nanos: i128) -> f64 {
    Column::seconds(nanos, NANOS_PER_SECOND as u32)
}

/// A date such as `2024-01-31`, perhaps with a time and an offset.
pub(super) fn parse_iso_date(text: &str) -> Option<i128> {
    let (year, rest) = (text.get(..4)?, text.get(4..)?.strip_prefix('-')?);
    let (month, rest) = rest.split_once('-')?;
    let (day, rest) = rest.split_at(rest.find(['T', ' ']).unwrap_or(rest.len()));
    let number = |digits: &str, longest: usize| {
        let is_plain = digits.len() <= longest && digits.bytes().all(|byte| byte.is_ascii_digit());
        digits.parse::<u32>().ok().filter(|_| is_plain)
    };
    let day = NaiveDate::from_ymd_opt(number(year, 4)? as i32, number(month, 2)?, number(day, 2)?)?;
    parse_time_on(day, rest)
}

/// The moment on `day` that the rest of a cell gives: nothing, or a time and perhaps an offset.
pub fn parse_time_on(day: NaiveDate, rest: &str) -> Option<i128> {
    let mut moment = day.and_time(NaiveTime::MIN);
    if !rest.is_empty() {
        let (time, zone) = parse_clock_time(rest.strip_prefix(['T', ' '])?)?;
        let zone = match zone.trim() {
            "" | "Z" | "UTC" | "GMT" => FixedOffset::east_opt(0)?,
            hours if hours.len() == 3 => format!("{hours}:00").parse().ok()?,
            offset => offset.parse().ok()?,
        };
        moment = day.and_time(time).checked_sub_offset(zone)?;
    }
    Some(nanos_of(moment - DateTime::UNIX_EPOCH.naive_utc()))
}

/// A time of day or a duration: `13:05`, `1:05 PM`, `-1 days +23:59:59.5`.
pub fn parse_duration(text: &str) -> Option<i128> {
    let (days, clock) = match text.split_once(" day") {
        Some((days, rest)) => {
            (days.parse::<i32>().ok()?, rest.trim_start_matches(['s', ',', ' ', '+']))
        }
        None => (0, text),
    };
    let time = match clock {
        "" if !text.is_empty() => NaiveTime::MIN,
        // The parser would also take the score 2:1.
        _ if clock.len() < 4 => return None,
        _ => parse_clock_time(clock).filter(|(_, rest)| rest.is_empty())?.0,
    };
    Some(i128::from(days) * 86_400 * NANOS_PER_SECOND + nanos_of(time - NaiveTime::MIN))
}

/// The time at the start of `text`, and the rest of it.
fn parse_clock_time(text: &str) -> Option<(NaiveTime, &str)> {
    // Without the M of AM or PM, the formats of the 12-hour clock need not be tried.
    let formats = if text.contains(['m', 'M']) { &CLOCK_FORMATS[..] } else { &CLOCK_FORMATS[2..] };
    formats.iter().find_map(|format| {
        let mut fields = Parsed::new();
        let rest = parse_and_remainder(&mut fields, text, format.iter()).ok()?;
        Some((fields.to_naive_time().ok()?, rest))
    })
}

/// A span of time in nanoseconds.
pub fn nanos_of(span: TimeDelta) -> i128 {
    i128::from(span.num_seconds()) * NANOS_PER_SECOND + i128::from(span.subsec_nanos())
}

/// A date in ISO form and UTC, without its time if that is midnight.
pub(super) fn date_name(nanos: i128) -> Option<String> {
    let seconds = nanos.div_euclid(NANOS_PER_SECOND).try_into().ok()?;
    let fraction = nanos.rem_euclid(NANOS_PER_SECOND) as u32;
    let moment = DateTime::from_timestamp(seconds, fraction)?.naive_utc();
    Some(match moment.time() {
        NaiveTime::MIN => moment.date().to_string(),
        _ => moment.to_string(),
    })
}

/// [`date_name`] of a column's number, which is good to a microsecond.
pub(super) fn date_name_of_seconds(seconds: f64) -> Option<String> {
    let micros = (seconds.fract() * 1e6).round() as i128;
    date_name(i128::from(seconds as i64) * NANOS_PER_SECOND + micros * 1_000)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn iso_dates_are_read_and_their_look_alikes_are_not() {
        let seconds = |text| parse_iso_date(text).map(seconds_of);
        assert_eq!(seconds("1970-01-02"), Some(86_400.0));
        assert_eq!(seconds("1970-1-1T02:00:00.5+01:00"), Some(3_600.5));
        for text in ["2024-02-30", "2024-03", "2024-03-01-7", "12-03-2024", "2024-+3-01", "123é-1"]
        {
            assert_eq!(seconds(text), None, "{text}");
        }
    }

    #[test]
    fn a_date_is_named_alike_from_text_and_from_seconds() {
        for text in ["1969-12-31 23:59:59.250", "2024-03-01", "2024-03-01 10:20:30.000001"] {
            let nanos = parse_iso_date(text).unwrap();
            assert_eq!(date_name(nanos).unwrap(), text);
            assert_eq!(date_name_of_seconds(seconds_of(nanos)).unwrap(), text);
        }
    }
}
