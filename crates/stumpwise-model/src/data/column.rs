//! One column of a table, borrowed or owned.

use std::borrow::Cow;

use foldhash::HashMap;
use ndarray::{Array1, ArrayBase, CowRepr, Ix1, s};
use serde::{Deserialize, Serialize};

use super::time::date_name_of_seconds;

/// An `ndarray::CowArray`, spelled out so that its lifetime can shrink.
type NumberArray<'a, T> = ArrayBase<CowRepr<'a, T>, Ix1, T>;

/// What the seconds in a [`Column::Seconds`] measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unit {
    /// Time since 1970-01-01 00:00 UTC.
    Date,
    /// A length of time, or the time of day.
    Duration,
}

/// The values of one feature. NaN is a missing number.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Column<'a> {
    /// Numbers with any stride.
    F32(NumberArray<'a, f32>),
    /// Numbers with any stride.
    F64(NumberArray<'a, f64>),
    /// Whole numbers of which some are past 2^53, with [`Column::MISSING_INTEGER`] for a missing
    /// value. They keep every digit until it is known whether they are numbers or ids.
    LargeIntegers(Cow<'a, [i128]>),
    /// Dates or durations.
    Seconds(Unit, NumberArray<'a, f64>),
    /// Text or categories. Booleans are named `false` and `true`.
    Categories {
        /// Each row's position in `names`. Any code past its end is a missing value.
        codes: Cow<'a, [u32]>,
        /// The names, in any order.
        names: Cow<'a, [String]>,
    },
    /// Numbers that are mostly zero.
    Sparse {
        /// The rows that have a value, strictly ascending.
        rows: Cow<'a, [u32]>,
        /// Their values.
        values: Cow<'a, [f64]>,
    },
}

/// The distinct values of a column of numbers or times.
pub(super) struct NumberCodes {
    /// Each row's position in `values`, or [`Column::MISSING`].
    pub codes: Vec<u32>,
    pub values: Vec<f64>,
}

impl From<Vec<f32>> for Column<'_> {
    fn from(values: Vec<f32>) -> Self {
        Self::F32(Array1::from(values).into())
    }
}

impl From<Vec<f64>> for Column<'_> {
    fn from(values: Vec<f64>) -> Self {
        Self::F64(Array1::from(values).into())
    }
}

impl Column<'_> {
    /// The usual code of a missing category.
    pub const MISSING: u32 = u32::MAX;

    /// A missing value in [`Column::LargeIntegers`].
    pub const MISSING_INTEGER: i128 = i128::MIN;

    /// A column of categories, from each row's name.
    pub fn from_names<S: AsRef<str>>(cells: impl IntoIterator<Item = Option<S>>) -> Self {
        let mut names = Vec::new();
        let mut known = HashMap::default();
        let mut code_of = |name: S| {
            let name = name.as_ref();
            known.get(name).copied().unwrap_or_else(|| {
                known.insert(name.to_owned(), names.len() as u32);
                names.push(name.to_owned());
                names.len() as u32 - 1
            })
        };
        let codes =
            cells.into_iter().map(|cell| cell.map_or(Self::MISSING, &mut code_of)).collect();
        Self::Categories { codes, names: names.into() }
    }

    /// The same column, borrowed.
    pub fn view(&self) -> Column<'_> {
        match self {
            Self::F32(values) => Column::F32(values.view().into()),
            Self::F64(values) => Column::F64(values.view().into()),
            Self::LargeIntegers(values) => Column::LargeIntegers(values[..].into()),
            Self::Seconds(unit, values) => Column::Seconds(*unit, values.view().into()),
            Self::Categories { codes, names } => {
                Column::Categories { codes: codes[..].into(), names: names[..].into() }
            }
            Self::Sparse { rows, values } => {
                Column::Sparse { rows: rows[..].into(), values: values[..].into() }
            }
        }
    }

    /// The same column, with a copy of whatever it borrowed.
    pub fn into_owned<'b>(self) -> Column<'b> {
        match self {
            Self::F32(values) => Column::F32(values.into_owned().into()),
            Self::F64(values) => Column::F64(values.into_owned().into()),
            Self::LargeIntegers(values) => Column::LargeIntegers(values.into_owned().into()),
            Self::Seconds(unit, values) => Column::Seconds(unit, values.into_owned().into()),
            Self::Categories { codes, names } => Column::Categories {
                codes: codes.into_owned().into(),
                names: names.into_owned().into(),
            },
            Self::Sparse { rows, values } => Column::Sparse {
                rows: rows.into_owned().into(),
                values: values.into_owned().into(),
            },
        }
    }

    /// The number of rows, which a sparse column does not know.
    pub(super) fn dense_len(&self) -> Option<usize> {
        match self {
            Self::F32(values) => Some(values.len()),
            Self::F64(values) | Self::Seconds(_, values) => Some(values.len()),
            Self::LargeIntegers(values) => Some(values.len()),
            Self::Categories { codes, .. } => Some(codes.len()),
            Self::Sparse { .. } => None,
        }
    }

    /// A row's number, or its category's code. A missing value is NaN.
    #[inline]
    pub fn get(&self, row: usize) -> f64 {
        match self {
            Self::F32(values) => values[row].into(),
            Self::F64(values) | Self::Seconds(_, values) => values[row],
            Self::LargeIntegers(values) => Self::integer_to_float(values[row]),
            Self::Categories { codes, names } if (codes[row] as usize) < names.len() => {
                codes[row].into()
            }
            Self::Categories { .. } => f64::NAN,
            Self::Sparse { rows, values } => {
                rows.binary_search(&(row as u32)).map_or(0.0, |at| values[at])
            }
        }
    }

    /// Whether any of its `rows` rows is not missing.
    pub fn has_value(&self, rows: usize) -> bool {
        (0..rows).any(|row| !self.get(row).is_nan())
    }

    /// Fills `out` as [`Column::get`] would, from row `first` on.
    pub fn read(&self, first: usize, out: &mut [f64]) {
        let end = first + out.len();
        let mut target = ndarray::aview_mut1(out);
        match self {
            Self::F32(values) => target
                .zip_mut_with(&values.slice(s![first..end]), |out, &value| *out = value.into()),
            Self::F64(values) | Self::Seconds(_, values) => {
                target.assign(&values.slice(s![first..end]))
            }
            Self::Categories { .. } | Self::LargeIntegers(_) => {
                (first..end).zip(out).for_each(|(row, out)| *out = self.get(row))
            }
            Self::Sparse { rows, values } => {
                out.fill(0.0);
                let from = rows.partition_point(|&row| (row as usize) < first);
                let stored = rows[from..].iter().zip(&values[from..]);
                for (&row, &value) in stored.take_while(|(row, _)| (**row as usize) < end) {
                    out[row as usize - first] = value;
                }
            }
        }
    }

    /// A copy of the given rows, which strictly ascend. `position_of` finds a row among them.
    pub(super) fn take<'b>(
        &self,
        taken: &[u32],
        position_of: impl Fn(u32) -> Option<u32>,
    ) -> Column<'b> {
        let at = || taken.iter().map(|&row| row as usize);
        match self {
            Self::F32(values) => Column::F32(at().map(|row| values[row]).collect()),
            Self::F64(values) => Column::F64(at().map(|row| values[row]).collect()),
            Self::LargeIntegers(values) => {
                Column::LargeIntegers(at().map(|row| values[row]).collect())
            }
            Self::Seconds(unit, values) => {
                Column::Seconds(*unit, at().map(|row| values[row]).collect())
            }
            // A column of identifiers may have far more names than the rows taken could use.
            Self::Categories { codes, names } if names.len() > taken.len() => {
                Column::from_names(at().map(|row| names.get(codes[row] as usize)))
            }
            Self::Categories { codes, names } => Column::Categories {
                codes: at().map(|row| codes[row]).collect(),
                names: names.to_vec().into(),
            },
            Self::Sparse { rows, values } => {
                let mut kept = rows
                    .iter()
                    .zip(values.iter())
                    .filter_map(|(&row, &value)| Some((position_of(row)?, value)))
                    .peekable();
                // Most columns of a wide table keep nothing, and then allocate nothing.
                let room = if kept.peek().is_some() { rows.len().min(taken.len()) } else { 0 };
                let (mut rows, mut values) = (Vec::with_capacity(room), Vec::with_capacity(room));
                for (row, value) in kept {
                    rows.push(row);
                    values.push(value);
                }
                Column::Sparse { rows: rows.into(), values: values.into() }
            }
        }
    }

    /// The column as categories. A number is named as it prints, so 7 and 7.0 are both `7`, and a
    /// date in ISO form.
    pub fn to_categories(&self, rows: usize) -> Column<'_> {
        match self {
            Self::Categories { .. } => self.view(),
            Self::LargeIntegers(values) => {
                let name =
                    |&value: &i128| (value != Self::MISSING_INTEGER).then(|| value.to_string());
                Column::from_names(values.iter().map(name))
            }
            _ => {
                let NumberCodes { codes, values } = self.number_codes(rows);
                let names = values.into_iter().map(|value| self.category_name(value)).collect();
                Column::Categories { codes: codes.into(), names }
            }
        }
    }

    /// Numbers the distinct values of [`Column::get`] in the order of their first rows.
    pub(super) fn number_codes(&self, rows: usize) -> NumberCodes {
        let mut values = Vec::new();
        let mut known = HashMap::default();
        // Adding 0.0 turns -0.0 into 0.0, so that both are one category.
        let code_of = |row| match self.get(row) + 0.0 {
            value if value.is_nan() => Self::MISSING,
            value => *known.entry(value.to_bits()).or_insert_with(|| {
                values.push(value);
                values.len() as u32 - 1
            }),
        };
        NumberCodes { codes: (0..rows).map(code_of).collect(), values }
    }

    /// The name of one of its numbers or times as a category.
    pub(super) fn category_name(&self, value: f64) -> String {
        match self {
            Self::F32(_) => (value as f32).to_string(),
            Self::Seconds(Unit::Date, _) => {
                date_name_of_seconds(value).unwrap_or_else(|| value.to_string())
            }
            _ => value.to_string(),
        }
    }
}
