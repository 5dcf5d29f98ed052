//! The words and numbers that stand for a missing value, which pandas calls `na_values`.
//!
//! The *default* markers hold in every text file, and wherever text is read as numbers or times.
//! The *given* markers are those that the user named. A model remembers them, and they then hold
//! for every table, by whatever way it comes.

use super::time::seconds_of;
use super::{Column, Reading, Unit, spelling};

/// The usual ways of writing a missing value, in R, pandas, Excel, SQL and the UCI repository.
const DEFAULT_MARKERS: [&str; 12] =
    ["NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "?", "#N/A", "<NA>", "NaT", "\\N"];

/// Among numbers and times, these are missing values too, in any letter case. Among text, `None`
/// and `Na` may be categories.
const DEFAULT_MARKERS_AMONG_NUMBERS: [&str; 5] = ["na", "n/a", "nan", "null", "none"];

/// The texts and numbers that stand for a missing value.
#[derive(Clone, Debug)]
pub struct MissingMarkers {
    given: Vec<String>,
    /// The given markers that are numbers. They match in any spelling, so `-999` is `-999.0`.
    pub numbers: Vec<f64>,
    uses_defaults: bool,
}

impl MissingMarkers {
    /// The default markers alone.
    pub(super) const DEFAULT: Self =
        Self { given: Vec::new(), numbers: Vec::new(), uses_defaults: true };

    /// The given markers, with or without the default ones.
    pub fn new(given: &[String], uses_defaults: bool) -> Self {
        let numbers = given.iter().filter_map(|marker| marker.parse().ok()).collect();
        Self { given: given.to_vec(), numbers, uses_defaults }
    }

    /// Whether a cell is missing in a column of text.
    pub fn is_missing_text(&self, cell: &str) -> bool {
        cell.is_empty()
            || self.uses_defaults && DEFAULT_MARKERS.contains(&cell)
            || self.given.iter().any(|marker| marker == cell)
    }

    /// Whether a cell is missing in a column of numbers or times.
    pub fn is_missing_number(&self, cell: &str) -> bool {
        let is_cell = |marker: &&str| cell.eq_ignore_ascii_case(marker);
        self.is_missing_text(cell)
            || self.uses_defaults && DEFAULT_MARKERS_AMONG_NUMBERS.iter().any(is_cell)
    }

    /// The column with a missing value wherever it has a given marker. It is copied only then.
    pub fn apply<'a>(&self, mut column: Column<'a>, rows: usize) -> Column<'a> {
        if self.given.is_empty() {
            return column;
        }
        if matches!(column, Column::Sparse { .. }) && self.numbers.contains(&0.0) {
            let mut dense = vec![0.0; rows];
            column.read(0, &mut dense);
            column = dense.into();
        }
        match &mut column {
            Column::F32(values) => {
                let markers: Vec<f32> = self.numbers.iter().map(|&number| number as f32).collect();
                if values.iter().any(|value| markers.contains(value)) {
                    *values = values.mapv(|value| or_nan(value, &markers)).into();
                }
            }
            Column::F64(values) if values.iter().any(|value| self.numbers.contains(value)) => {
                *values = values.mapv(|value| or_nan(value, &self.numbers)).into();
            }
            Column::Seconds(unit, values) => {
                let markers = self.times(*unit);
                if values.iter().any(|value| markers.contains(value)) {
                    *values = values.mapv(|value| or_nan(value, &markers)).into();
                }
            }
            Column::Sparse { values, .. } if values.iter().any(|v| self.numbers.contains(v)) => {
                *values = values.iter().map(|&value| or_nan(value, &self.numbers)).collect();
            }
            Column::LargeIntegers(values) => {
                let markers: Vec<i128> =
                    self.given.iter().filter_map(|marker| marker.parse().ok()).collect();
                let marked = values.to_mut().iter_mut().filter(|value| markers.contains(value));
                marked.for_each(|value| *value = Column::MISSING_INTEGER);
            }
            Column::Categories { codes, names } => {
                let is_marker: Vec<bool> = names.iter().map(|name| self.is_given(name)).collect();
                if is_marker.contains(&true) {
                    let kept = codes.iter().map(|&code| match is_marker.get(code as usize) {
                        Some(false) => code,
                        _ => Column::MISSING,
                    });
                    *codes = kept.collect();
                }
            }
            Column::F64(_) | Column::Sparse { .. } => {}
        }
        column
    }

    /// Whether a category's name is one of the given markers, in any spelling.
    pub(crate) fn is_given(&self, name: &str) -> bool {
        let is_name = |marker: &String| spelling::canonical(marker) == spelling::canonical(name);
        self.given.iter().any(is_name)
    }

    /// The given markers that are dates or durations, in seconds.
    pub fn times(&self, unit: Unit) -> Vec<f64> {
        self.given.iter().filter_map(|marker| unit.parse(marker)).map(seconds_of).collect()
    }
}

fn or_nan<T: PartialEq + From<f32>>(value: T, markers: &[T]) -> T {
    if markers.contains(&value) { f32::NAN.into() } else { value }
}

impl Reading {
    /// The markers that hold for every table of a model that was trained on this file.
    pub fn missing_markers(&self) -> MissingMarkers {
        let mut markers = MissingMarkers::new(&self.missing, true);
        // A LibSVM file leaves most zeros out, and those were not missing in training.
        if self.first_index.is_some() {
            markers.numbers.retain(|&number| number != 0.0);
        }
        markers
    }
}
