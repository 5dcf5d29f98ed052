//! Columns from whole numbers and clock ticks, which a float cannot always tell apart.

use ndarray::Array1;

use super::{Column, Unit};
use crate::{Error, Result};

/// Counts up to this size stay apart as floats, whatever unit they are divided by.
const MAX_ALWAYS_DISTINCT: u128 = 1 << 51;

impl Column<'_> {
    /// A column from integers of any width, where `None` is a missing value. It is one of
    /// [`Column::LargeIntegers`] only if floats might lose some of their digits.
    pub fn from_integers<T: Into<i128>>(
        cells: impl IntoIterator<Item = Option<T>, IntoIter: Clone>,
    ) -> Self {
        let cells = cells.into_iter().map(|cell| cell.map(Into::into));
        let mut floats = Vec::with_capacity(cells.size_hint().0);
        let mut all_fit = true;
        cells.clone().for_each(|cell| {
            all_fit &= cell.is_none_or(Self::fits_float);
            // The conversion from 64 bits is one instruction, and from 128 a library call.
            floats.push(cell.map_or(f64::NAN, |value| value as i64 as f64));
        });
        if all_fit {
            return floats.into();
        }
        Self::LargeIntegers(cells.map(|cell| cell.unwrap_or(Self::MISSING_INTEGER)).collect())
    }

    /// Refuses, with `name` in the message, if two of the integers would become the same float.
    pub fn check_distinct_as_floats(
        name: &str,
        integers: impl Iterator<Item = i128> + Clone,
    ) -> Result<()> {
        let cells = integers.filter(|&value| value != Self::MISSING_INTEGER).map(Some);
        let refuse = |(a, b)| Error::Column {
            column: format!("{name:?}"),
            problem: format!(
                "holds {a} and {b}, which are too large to tell apart as floats: \
                 drop it, declare it categorical, or subtract a constant"
            ),
        };
        to_distinct_floats(cells, Self::integer_to_float).map(drop).map_err(refuse)
    }

    /// Whether the integer is the only one that becomes its float.
    #[inline]
    pub(super) fn fits_float(integer: i128) -> bool {
        integer.unsigned_abs() < 1 << f64::MANTISSA_DIGITS
    }

    /// Not inlined, since it would lengthen [`Column::get`] for every other kind of column.
    #[cold]
    pub(super) fn integer_to_float(integer: i128) -> f64 {
        if integer == Self::MISSING_INTEGER { f64::NAN } else { integer as f64 }
    }

    /// A column of dates or durations from counts of ticks, where `None` is a missing value.
    /// The same time gives the same number whatever the length of a tick.
    ///
    /// Refuses, with `name` in the message, if two times would become the same float.
    pub fn from_ticks(
        name: &str,
        unit: Unit,
        ticks_per_second: u32,
        cells: impl Iterator<Item = Option<i64>> + Clone,
    ) -> Result<Self> {
        let seconds = |ticks| Self::seconds(ticks, ticks_per_second);
        let refuse = |(a, b): (i128, i128)| Error::Column {
            column: format!("{name:?}"),
            problem: format!(
                "holds times {} seconds apart, which is too close to tell apart as floats: \
                 round it to a coarser unit, or subtract a starting time",
                (b - a) as f64 / f64::from(ticks_per_second)
            ),
        };
        Ok(Self::Seconds(unit, to_distinct_floats(cells, seconds).map_err(refuse)?.into()))
    }

    /// The number that [`Column::from_ticks`] gives one time.
    pub fn seconds(ticks: i128, ticks_per_second: u32) -> f64 {
        let per_second = i128::from(ticks_per_second.max(1));
        // The fraction is rounded on its own, so that the result depends only on the ratio.
        let (whole, rest) = ((ticks / per_second) as i64, (ticks % per_second) as i64);
        whole as f64 + rest as f64 / per_second as f64
    }
}

/// Converts each cell with `to_float`, which must never decrease. Fails with two different values
/// that became the same float, if there are any.
fn to_distinct_floats<T: Into<i128>>(
    cells: impl Iterator<Item = Option<T>> + Clone,
    to_float: impl Fn(i128) -> f64,
) -> std::result::Result<Array1<f64>, (i128, i128)> {
    let cells = cells.map(|cell| cell.map(Into::into));
    let mut floats = Vec::with_capacity(cells.size_hint().0);
    let mut any_large = false;
    cells.clone().for_each(|cell| {
        any_large |= cell.is_some_and(|value| value.unsigned_abs() > MAX_ALWAYS_DISTINCT);
        floats.push(cell.map_or(f64::NAN, &to_float));
    });
    if any_large {
        let mut sorted: Vec<i128> = cells.flatten().collect();
        sorted.sort_unstable();
        let merges = |pair: &&[i128]| pair[0] != pair[1] && to_float(pair[0]) == to_float(pair[1]);
        if let Some(pair) = sorted.windows(2).find(merges) {
            return Err((pair[0], pair[1]));
        }
    }
    Ok(floats.into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn date(ticks_per_second: u32, ticks: &[i64]) -> Result<Column<'static>> {
        Column::from_ticks("when", Unit::Date, ticks_per_second, ticks.iter().copied().map(Some))
    }

    #[test]
    fn large_integers_are_refused_by_name_only_if_they_merge() {
        let check = |cells: [i128; 3]| Column::check_distinct_as_floats("id", cells.into_iter());
        check([u64::MAX.into(), 1 << 53, 1 << 53]).unwrap();
        let message = check([(1 << 53) + 1, 5, 1 << 53]).unwrap_err().to_string();
        assert!(message.contains("\"id\" holds 9007199254740992 and 9007199254740993"));
    }

    #[test]
    fn neighbouring_microseconds_stay_apart_and_nanoseconds_are_refused() {
        let now = 1_700_000_000_000_000_000;
        let column = date(1_000_000_000, &[now, now + 1_000]).unwrap();
        assert!(column.get(0) < column.get(1));
        let message = date(1_000_000_000, &[now, now + 1]).unwrap_err().to_string();
        assert!(message.contains("\"when\""));
    }

    proptest! {
        #![proptest_config(crate::samples::seeded_cases(256))]

        #[test]
        fn the_tick_unit_does_not_matter(millis in -9_000_000_000_000i64..9_000_000_000_000) {
            let expected = date(1_000, &[millis]).unwrap();
            prop_assert_eq!(&date(1_000_000, &[millis * 1_000]).unwrap(), &expected);
            prop_assert_eq!(&date(1_000_000_000, &[millis * 1_000_000]).unwrap(), &expected);
        }
    }
}
