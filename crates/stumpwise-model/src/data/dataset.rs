//! A table with what is to be predicted from it.

use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Schema, Table};
use crate::support::large_copy;
use crate::{Error, Result, limits};

/// Whether a model predicts classes or numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Task {
    /// Predict one of several classes.
    Classification,
    /// Predict a number.
    Regression,
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Regression { "regression" } else { "classification" })
    }
}

/// The name of a class, with its type. Labels order as NumPy's do, and 1 equals 1.0.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
#[allow(missing_docs, reason = "the variants are their types")]
pub enum Label {
    Bool(bool),
    Int(i64),
    /// A whole number too large for `Int`.
    Unsigned(u64),
    Float(f64),
    Text(String),
}

/// A number in a form that compares exactly, whether it was a float or a 64-bit integer.
struct ExactNumber {
    nearest_float: f64,
    /// What an integer beyond 2^53 has more than that float.
    remainder: i128,
}

impl Label {
    /// `None` for text.
    fn as_number(&self) -> Option<ExactNumber> {
        let integer = match *self {
            Self::Bool(value) => i128::from(value),
            Self::Int(value) => value.into(),
            Self::Unsigned(value) => value.into(),
            // Adding 0.0 turns -0.0 into 0.0.
            Self::Float(value) => {
                return Some(ExactNumber { nearest_float: value + 0.0, remainder: 0 });
            }
            Self::Text(_) => return None,
        };
        let nearest_float = integer as f64;
        Some(ExactNumber { nearest_float, remainder: integer - nearest_float as i128 })
    }

    /// Whether it is not NaN or infinite.
    fn is_usable(&self) -> bool {
        !matches!(self, Self::Float(value) if !value.is_finite())
    }
}

impl Ord for Label {
    fn cmp(&self, other: &Self) -> Ordering {
        if let (Self::Text(left), Self::Text(right)) = (self, other) {
            return left.cmp(right);
        }
        match (self.as_number(), other.as_number()) {
            (Some(left), Some(right)) => {
                let by_float = left.nearest_float.total_cmp(&right.nearest_float);
                by_float.then(left.remainder.cmp(&right.remainder))
            }
            // Numbers come before text.
            (Some(_), None) => Ordering::Less,
            (None, _) => Ordering::Greater,
        }
    }
}

impl PartialOrd for Label {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Label {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Label {}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::Unsigned(value) => value.fmt(f),
            Self::Float(value) => value.fmt(f),
            Self::Text(value) => value.fmt(f),
        }
    }
}

macro_rules! label_from {
    ($($from:ty => $variant:ident),+) => {$(
        impl From<$from> for Label {
            fn from(value: $from) -> Self {
                Self::$variant(value.into())
            }
        }
    )+};
}
label_from!(bool => Bool, u8 => Int, i32 => Int, u32 => Int, i64 => Int, f64 => Float, &str => Text, String => Text);

/// What is to be predicted, row by row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Target {
    /// A class for each row.
    Classes {
        /// Each row's position in `labels`. Any code past its end is a missing label.
        codes: Vec<u32>,
        /// The distinct labels, in any order.
        labels: Vec<Label>,
    },
    /// A number for each row.
    Values(Vec<f64>),
}

impl Target {
    /// Classes, from each row's label.
    pub fn from_labels(cells: impl IntoIterator<Item = impl Into<Label>>) -> Self {
        let mut labels = Vec::new();
        let mut known = std::collections::BTreeMap::new();
        let code_of = |label: Label| {
            *known.entry(label).or_insert_with_key(|label| {
                labels.push(label.clone());
                labels.len() as u32 - 1
            })
        };
        let codes = cells.into_iter().map(Into::into).map(code_of).collect();
        Self::Classes { codes, labels }
    }

    /// The task that this target sets.
    pub fn task(&self) -> Task {
        match self {
            Self::Classes { .. } => Task::Classification,
            Self::Values(_) => Task::Regression,
        }
    }

    /// Each row's position in the labels. Empty for regression.
    #[inline]
    pub fn codes(&self) -> &[u32] {
        match self {
            Self::Classes { codes, .. } => codes,
            Self::Values(_) => &[],
        }
    }

    /// Each row's number. Empty for classification.
    #[inline]
    pub fn values(&self) -> &[f64] {
        match self {
            Self::Classes { .. } => &[],
            Self::Values(values) => values,
        }
    }

    fn check(&self, rows: usize) -> Result<()> {
        let (found, bad_row) = match self {
            Self::Classes { codes, labels } => {
                limits::check("classes", labels.len(), limits::CLASSES)?;
                let usable: Vec<bool> = labels.iter().map(Label::is_usable).collect();
                // The largest code is found with vector instructions, so the usual case is quick.
                let largest_code = codes.iter().fold(0, |largest, &code| largest.max(code));
                let all_are_good = !usable.contains(&false) && largest_code < labels.len() as u32;
                let is_bad = |&code: &u32| usable.get(code as usize) != Some(&true);
                (codes.len(), if all_are_good { None } else { codes.iter().position(is_bad) })
            }
            Self::Values(values) => {
                (values.len(), values.iter().position(|value| !value.is_finite()))
            }
        };
        if found != rows {
            return Err(Error::Data(format!(
                "the table has {rows} rows, but the target has {found}"
            )));
        }
        let problem = "has a target that is missing (NaN) or infinite";
        bad_row.map_or(Ok(()), |row| Err(Error::Row { row, problem: problem.into() }))
    }
}

/// Rows to train on or to evaluate with: a table, a target and, optionally, weights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "UncheckedDataset")]
pub struct Dataset<'a> {
    pub(crate) table: Table<'a>,
    pub(crate) target: Target,
    pub(crate) weights: Option<Vec<f64>>,
}

#[derive(Deserialize)]
struct UncheckedDataset {
    table: Table<'static>,
    target: Target,
    weights: Option<Vec<f64>>,
}

impl TryFrom<UncheckedDataset> for Dataset<'_> {
    type Error = Error;

    fn try_from(UncheckedDataset { table, target, weights }: UncheckedDataset) -> Result<Self> {
        let data = Self::new(table, target)?;
        match weights {
            Some(weights) => data.with_weights(weights),
            None => Ok(data),
        }
    }
}

impl<'a> Dataset<'a> {
    /// Checks that every row has a usable target.
    pub fn new(table: Table<'a>, target: Target) -> Result<Self> {
        target.check(table.rows())?;
        Ok(Self { table, target, weights: None })
    }

    /// Weighs the rows. Only the ratios matter, and a row of weight 0 counts as absent.
    pub fn with_weights(mut self, weights: Vec<f64>) -> Result<Self> {
        let (rows, found) = (self.table.rows(), weights.len());
        if found != rows {
            return Err(Error::Data(format!(
                "the table has {rows} rows, but sample_weight has {found}"
            )));
        }
        if let Some(row) = weights.iter().position(|weight| !(weight.is_finite() && *weight >= 0.0))
        {
            let problem = format!(
                "has sample_weight {}, but weights must be finite and not negative",
                weights[row]
            );
            return Err(Error::Row { row, problem });
        }
        self.weights = Some(weights);
        Ok(self)
    }

    /// The features.
    #[inline]
    pub fn table(&self) -> &Table<'a> {
        &self.table
    }

    /// What is to be predicted.
    #[inline]
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// The rows' weights, if they were given any.
    #[inline]
    pub fn weights(&self) -> Option<&[f64]> {
        self.weights.as_deref()
    }

    /// The table, the target and the weights.
    pub fn into_parts(self) -> (Table<'a>, Target, Option<Vec<f64>>) {
        (self.table, self.target, self.weights)
    }

    /// The same rows, with a copy of whatever the table borrowed.
    pub fn into_owned(self) -> Dataset<'static> {
        Dataset { table: self.table.into_owned(), target: self.target, weights: self.weights }
    }

    /// The same rows after [`Schema::encode`] and [`Schema::encode_target`].
    pub fn encoded(self, schema: &Schema) -> Result<Self> {
        let table = schema.encode(self.table)?;
        let target = match &self.target {
            Target::Classes { labels, .. } if schema.classes.as_ref() == Some(labels) => {
                self.target
            }
            _ => schema.encode_target(self.target)?,
        };
        Ok(Self { table, target, weights: self.weights })
    }

    /// Replaces each weight by `change(row, weight)`, which should be finite and not negative.
    /// Rows that had no weights start from 1.
    pub fn map_weights(mut self, change: impl Fn(usize, f64) -> f64) -> Self {
        let weights = self.weights.get_or_insert_with(|| vec![1.0; self.table.rows]);
        for (row, weight) in weights.iter_mut().enumerate() {
            *weight = change(row, *weight);
        }
        self
    }

    /// Drops the weights if all of them are 1, which means the same as having none.
    pub fn without_unit_weights(mut self) -> Self {
        self.weights.take_if(|weights| weights.iter().all(|&weight| weight == 1.0));
        self
    }

    /// The same rows, with the table borrowed.
    pub fn view(&self) -> Dataset<'_> {
        let target = match &self.target {
            Target::Classes { codes, labels } => {
                Target::Classes { codes: large_copy(codes), labels: labels.clone() }
            }
            Target::Values(values) => Target::Values(large_copy(values)),
        };
        Dataset { table: self.table.view(), target, weights: self.weights().map(large_copy) }
    }

    /// A copy of the given rows, as in [`Table::take`].
    pub fn take<'b>(&self, rows: &[u32]) -> Dataset<'b> {
        self.take_with(self.table.take(rows), rows)
    }

    /// The given rows' targets and weights, with another table.
    ///
    /// # Panics
    /// If the table does not have one row for each of `rows`, or one of those is past the end.
    pub fn take_with<'b>(&self, table: Table<'b>, rows: &[u32]) -> Dataset<'b> {
        assert_eq!(table.rows, rows.len(), "the table needs one row for each row taken");
        fn pick<T: Copy>(values: &[T], rows: &[u32]) -> Vec<T> {
            rows.iter().map(|&row| values[row as usize]).collect()
        }
        let target = match &self.target {
            Target::Classes { codes, labels } => {
                Target::Classes { codes: pick(codes, rows), labels: labels.clone() }
            }
            Target::Values(values) => Target::Values(pick(values, rows)),
        };
        let weights = self.weights.as_ref().map(|weights| pick(weights, rows));
        Dataset { table, target, weights }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Column;

    #[test]
    fn deserializing_checks_what_the_constructors_check() {
        let column = Column::Sparse { rows: vec![1].into(), values: vec![2.0].into() };
        let table = Table::new(2, vec![column]).unwrap().with_names(vec!["a".into()]).unwrap();
        let data = Dataset::new(table, Target::from_labels([5, 6])).unwrap();
        let data = data.with_weights(vec![1.0, 2.0]).unwrap();
        let written = serde_json::to_value(&data).unwrap();
        assert_eq!(serde_json::from_value::<Dataset>(written.clone()).unwrap(), data);
        for (pointer, value, cause) in [
            ("/table/columns/0/Sparse/rows/0", json!(2), "below 2"),
            ("/table/names", json!([]), "0 names"),
            ("/target/Classes/codes/1", json!(2), "row 1"),
            ("/weights", json!([1.0]), "sample_weight has 1"),
        ] {
            let mut damaged = written.clone();
            *damaged.pointer_mut(pointer).unwrap() = value;
            let message = serde_json::from_value::<Dataset>(damaged).unwrap_err().to_string();
            assert!(message.contains(cause), "{pointer}: {message}");
        }
    }
}
