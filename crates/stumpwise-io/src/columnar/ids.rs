//! Writes the values of an `--id` column as text, exactly.
//!
//! An id is copied to the predictions so that they can be joined to the table again. It therefore
//! never passes through a float: decimals keep all their digits, and times their nanoseconds.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, downcast_integer};
use arrow_schema::{DataType, TimeUnit};
use chrono::DateTime;
use stumpwise::Column;

use crate::categories::CategoryBuilder;
use crate::{Error, Result};

/// Gives the text of a row that is not null.
type Formatter<'a> = Box<dyn Fn(usize) -> String + 'a>;

/// The ids as a column of categories.
pub(super) fn to_text(arrays: &[ArrayRef]) -> Result<Column<'static>> {
    let mut ids = CategoryBuilder::default();
    for array in arrays {
        let (text, nulls) = (formatter(array)?, array.logical_nulls());
        for row in 0..array.len() {
            let is_present = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
            ids.push(is_present.then(|| text(row)).as_deref());
        }
    }
    Ok(ids.into_column())
}

fn formatter(array: &dyn Array) -> Result<Formatter<'_>> {
    use {DataType::*, TimeUnit::*};
    macro_rules! numbers {
        ($type:ty) => {
            Box::new(|row| array.as_primitive::<$type>().value(row).to_string())
        };
    }
    Ok(match array.data_type() {
        Null => Box::new(|_| String::new()),
        Boolean => Box::new(|row| array.as_boolean().value(row).to_string()),
        Float16 => numbers!(Float16Type),
        Float32 => numbers!(Float32Type),
        Float64 => numbers!(Float64Type),
        Decimal32(..) => decimals::<Decimal32Type>(array),
        Decimal64(..) => decimals::<Decimal64Type>(array),
        Decimal128(..) => decimals::<Decimal128Type>(array),
        Decimal256(..) => decimals::<Decimal256Type>(array),
        Utf8 => Box::new(|row| array.as_string::<i32>().value(row).into()),
        LargeUtf8 => Box::new(|row| array.as_string::<i64>().value(row).into()),
        Utf8View => Box::new(|row| array.as_string_view().value(row).into()),
        Binary => Box::new(|row| bytes_text(array.as_binary::<i32>().value(row))),
        LargeBinary => Box::new(|row| bytes_text(array.as_binary::<i64>().value(row))),
        BinaryView => Box::new(|row| bytes_text(array.as_binary_view().value(row))),
        FixedSizeBinary(16) => Box::new(|row| uuid(array.as_fixed_size_binary().value(row))),
        FixedSizeBinary(_) => Box::new(|row| bytes_text(array.as_fixed_size_binary().value(row))),
        Date32 => times::<Date32Type>(array, 86_400 * NANOS_PER_SECOND, date),
        Date64 => times::<Date64Type>(array, nanos_in(Millisecond), date),
        Timestamp(Second, _) => times::<TimestampSecondType>(array, nanos_in(Second), date),
        Timestamp(Millisecond, _) => {
            times::<TimestampMillisecondType>(array, nanos_in(Millisecond), date)
        }
        Timestamp(Microsecond, _) => {
            times::<TimestampMicrosecondType>(array, nanos_in(Microsecond), date)
        }
        Timestamp(Nanosecond, _) => times::<TimestampNanosecondType>(array, 1, date),
        Duration(Second) => times::<DurationSecondType>(array, nanos_in(Second), seconds),
        Duration(Millisecond) => {
            times::<DurationMillisecondType>(array, nanos_in(Millisecond), seconds)
        }
        Duration(Microsecond) => {
            times::<DurationMicrosecondType>(array, nanos_in(Microsecond), seconds)
        }
        Duration(Nanosecond) => times::<DurationNanosecondType>(array, 1, seconds),
        Time32(Second) => times::<Time32SecondType>(array, nanos_in(Second), seconds),
        Time32(Millisecond) => {
            times::<Time32MillisecondType>(array, nanos_in(Millisecond), seconds)
        }
        Time64(Microsecond) => {
            times::<Time64MicrosecondType>(array, nanos_in(Microsecond), seconds)
        }
        Time64(Nanosecond) => times::<Time64NanosecondType>(array, 1, seconds),
        Dictionary(..) => {
            let dictionary = array.as_any_dictionary();
            let value_text = formatter(dictionary.values())?;
            // Without values every row is null, and there are no keys to normalize.
            let is_empty = dictionary.values().is_empty();
            let keys = if is_empty { Vec::new() } else { dictionary.normalized_keys() };
            Box::new(move |row| value_text(keys[row]))
        }
        other => downcast_integer! {
            other => (numbers),
            _ => return Err(Error::new(format!("its type, {other}, cannot be written as an id"))),
        },
    })
}

const NANOS_PER_SECOND: i128 = 1_000_000_000;

fn nanos_in(unit: TimeUnit) -> i128 {
    NANOS_PER_SECOND / i128::from(crate::arrow::ticks_per_second(unit))
}

fn decimals<T: DecimalType>(array: &dyn Array) -> Formatter<'_> {
    Box::new(|row| array.as_primitive::<T>().value_as_string(row))
}

fn times<T: ArrowPrimitiveType<Native: Into<i128>>>(
    array: &dyn Array,
    nanos_per_tick: i128,
    text_of_nanos: fn(i128) -> String,
) -> Formatter<'_> {
    Box::new(move |row| text_of_nanos(array.as_primitive::<T>().value(row).into() * nanos_per_tick))
}

/// A date in UTC, with its time unless that is midnight. Past the calendar's range it is seconds.
fn date(nanos: i128) -> String {
    let whole = i64::try_from(nanos.div_euclid(NANOS_PER_SECOND)).ok();
    let fraction = nanos.rem_euclid(NANOS_PER_SECOND) as u32;
    match whole.and_then(|whole| DateTime::from_timestamp(whole, fraction)) {
        Some(time) => time.naive_utc().to_string().trim_end_matches(" 00:00:00").into(),
        None => seconds(nanos),
    }
}

fn seconds(nanos: i128) -> String {
    let sign = if nanos < 0 { "-" } else { "" };
    let (whole, fraction) = (nanos.abs() / NANOS_PER_SECOND, nanos.abs() % NANOS_PER_SECOND);
    format!("{sign}{whole}.{fraction:09}").trim_end_matches('0').trim_end_matches('.').into()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn uuid(bytes: &[u8]) -> String {
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|range| hex(&bytes[range])).join("-")
}

/// Bytes as the text that they hold, or else in hexadecimal.
fn bytes_text(bytes: &[u8]) -> String {
    match str::from_utf8(bytes) {
        Ok(text) if !text.contains(char::is_control) => text.into(),
        _ => hex(bytes),
    }
}
