//! Reads pandas' periods from Arrow as the dates on which they start, as they are in a frame.
//!
//! pandas stores a period as its *ordinal*, the number of periods since the one that holds
//! 1970-01-01, and names the frequency in the field's metadata.

use arrow_array::Array;
use arrow_array::types::Int64Type;
use arrow_schema::{DataType, Field};
use chrono::{Month, NaiveDate, Weekday};
use stumpwise::{Column, Error, Kind, Result, Unit};

use crate::arrow::ChunkedArray;

const SECONDS_PER_DAY: i64 = 86_400;

/// 1970-01-01 was a Thursday, this many days after a Monday.
const EPOCH_WEEKDAY: i64 = 3;

/// How long a period is, and where it ends.
#[derive(Clone, Copy)]
enum Frequency {
    /// A year, a quarter or a month, in years that end with `last_month`, from 1 to 12.
    Months {
        count: i64,
        last_month: i64,
    },
    Week {
        last_day: Weekday,
    },
    BusinessDay,
    Seconds(i64),
    /// The given number of periods make a second.
    Fraction(u32),
}

impl Frequency {
    /// From the names of pandas 2.2 and later, or those before. A multiple such as `15min` counts
    /// its ordinals in the plain unit.
    fn parse(name: &str) -> Option<Self> {
        let name = name.trim_start_matches(|c: char| c.is_ascii_digit());
        let (unit, end) = name.split_once('-').unwrap_or((name, ""));
        let last_month = || Some(i64::from(end.parse::<Month>().ok()?.number_from_month()));
        Some(match unit {
            "Y" | "A" => Self::Months { count: 12, last_month: last_month()? },
            "Q" => Self::Months { count: 3, last_month: last_month()? },
            "M" => Self::Months { count: 1, last_month: 12 },
            "W" => Self::Week { last_day: end.parse().ok()? },
            "B" => Self::BusinessDay,
            "D" => Self::Seconds(SECONDS_PER_DAY),
            "h" | "H" => Self::Seconds(3_600),
            "min" | "T" => Self::Seconds(60),
            "s" | "S" => Self::Seconds(1),
            "ms" | "L" => Self::Fraction(1_000),
            "us" | "U" => Self::Fraction(1_000_000),
            "ns" | "N" => Self::Fraction(1_000_000_000),
            _ => return None,
        })
    }

    fn ticks_per_second(self) -> u32 {
        if let Self::Fraction(per_second) = self { per_second } else { 1 }
    }

    /// The start of a period in ticks, or `None` if it is out of range.
    fn start(self, ordinal: i64) -> Option<i64> {
        let short_ordinal = || i32::try_from(ordinal).ok().map(i64::from);
        let day = match self {
            Self::Fraction(_) => return Some(ordinal),
            Self::Seconds(length) => return ordinal.checked_mul(length),
            Self::Months { count, last_month } => {
                let month = short_ordinal()? * count + last_month - 12;
                let year = i32::try_from(1970 + month.div_euclid(12)).ok()?;
                let first = NaiveDate::from_ymd_opt(year, month.rem_euclid(12) as u32 + 1, 1)?;
                (first - NaiveDate::default()).num_days()
            }
            Self::Week { last_day } => {
                let first_day = i64::from(last_day.succ().num_days_from_monday());
                7 * (short_ordinal()? - 1) + first_day - EPOCH_WEEKDAY
            }
            Self::BusinessDay => {
                let since_monday = short_ordinal()? + EPOCH_WEEKDAY;
                7 * since_monday.div_euclid(5) + since_monday.rem_euclid(5) - EPOCH_WEEKDAY
            }
        };
        Some(day * SECONDS_PER_DAY)
    }
}

/// Whether a feature of this kind was trained on a column's ordinals, as format 1 was from Arrow.
pub(crate) fn takes_ordinals(kind: &Kind) -> bool {
    match kind {
        Kind::Number => true,
        Kind::Categories(names) => names.iter().all(|name| name.parse::<i64>().is_ok()),
        Kind::Date | Kind::Duration => false,
    }
}

/// The dates of a column of periods, or `None` for any other column.
pub(crate) fn to_dates(field: &Field, arrays: &[&dyn Array]) -> Option<Result<Column<'static>>> {
    let holds_ordinals = arrays.iter().all(|array| *array.data_type() == DataType::Int64);
    if field.extension_type_name() != Some("pandas.period") || !holds_ordinals {
        return None;
    }
    let chunks = ChunkedArray { name: field.name(), arrays: arrays.to_vec() };
    let refuse = |problem: &str| {
        let (column, problem) = (format!("{:?}", field.name()), format!("holds periods {problem}"));
        Some(Err(Error::Column { column, problem }))
    };
    let about: serde_json::Value =
        field.extension_type_metadata().and_then(|text| text.parse().ok()).unwrap_or_default();
    let Some(frequency) = about["freq"].as_str().and_then(Frequency::parse) else {
        return refuse("of an unknown frequency: turn them into dates with to_timestamp");
    };
    let ordinals = chunks.cells::<Int64Type>();
    if ordinals.clone().flatten().any(|ordinal| frequency.start(ordinal).is_none()) {
        return refuse("that are out of range");
    }
    let starts = ordinals.map(|ordinal| frequency.start(ordinal?));
    Some(Column::from_ticks(field.name(), Unit::Date, frequency.ticks_per_second(), starts))
}
