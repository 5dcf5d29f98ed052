//! Columns of equal length, with or without names.

use std::collections::HashSet;
use std::sync::Arc;

use ndarray::ArrayView2;
use serde::{Deserialize, Serialize};

use super::Column;
use crate::{Error, Result, limits};

/// The features of some rows. It borrows what it can, so making one copies no values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "UncheckedTable")]
pub struct Table<'a> {
    pub(crate) rows: usize,
    pub(crate) columns: Vec<Column<'a>>,
    pub(crate) names: Option<Arc<[String]>>,
}

#[derive(Deserialize)]
struct UncheckedTable {
    rows: usize,
    columns: Vec<Column<'static>>,
    names: Option<Vec<String>>,
}

impl TryFrom<UncheckedTable> for Table<'_> {
    type Error = Error;

    fn try_from(UncheckedTable { rows, columns, names }: UncheckedTable) -> Result<Self> {
        let table = Self::new(rows, columns)?;
        match names {
            Some(names) => table.with_names(names),
            None => Ok(table),
        }
    }
}

/// How messages refer to a column: by its quoted name, or else by its position.
pub fn column_title(names: Option<&[String]>, position: usize) -> String {
    names.map_or_else(|| position.to_string(), |names| format!("{:?}", names[position]))
}

impl<'a> Table<'a> {
    /// A table of `rows` rows, whose columns are matched to a model's by position.
    pub fn new(rows: usize, columns: Vec<Column<'a>>) -> Result<Self> {
        limits::check("rows", rows, limits::ROWS)?;
        limits::check("columns", columns.len(), limits::COLUMNS)?;
        for (position, column) in columns.iter().enumerate() {
            let refuse = |problem| Err(Error::Column { column: position.to_string(), problem });
            if let Some(found) = column.dense_len().filter(|&found| found != rows) {
                return refuse(format!("has {found} rows, but the table has {rows}"));
            }
            if let Column::Sparse { rows: stored, values } = column {
                let inside = stored.last().is_none_or(|&last| (last as usize) < rows);
                if !inside || stored.len() != values.len() || !stored.is_sorted_by(|a, b| a < b) {
                    return refuse(format!(
                        "needs one value for each of its rows, ascending and below {rows}"
                    ));
                }
            }
        }
        Ok(Self { rows, columns, names: None })
    }

    /// A table over a two-dimensional array of any order or stride.
    pub fn from_f32(array: ArrayView2<'a, f32>) -> Result<Self> {
        let column = |at| Column::F32(array.index_axis_move(ndarray::Axis(1), at).into());
        limits::check("columns", array.ncols(), limits::COLUMNS)?;
        Self::new(array.nrows(), (0..array.ncols()).map(column).collect())
    }

    /// A table over a two-dimensional array of any order or stride.
    pub fn from_f64(array: ArrayView2<'a, f64>) -> Result<Self> {
        let column = |at| Column::F64(array.index_axis_move(ndarray::Axis(1), at).into());
        limits::check("columns", array.ncols(), limits::COLUMNS)?;
        Self::new(array.nrows(), (0..array.ncols()).map(column).collect())
    }

    /// A table over a slice that holds one row after another.
    pub fn from_row_major(values: &'a [f64], columns: usize) -> Result<Self> {
        if columns == 0 || !values.len().is_multiple_of(columns) {
            return Err(Error::Data(format!(
                "{} values do not make rows of {columns} columns",
                values.len()
            )));
        }
        let array = ArrayView2::from_shape((values.len() / columns, columns), values);
        Self::from_f64(array.map_err(|error| Error::Data(error.to_string()))?)
    }

    /// Names the columns, which are then matched to a model's by name.
    pub fn with_names(mut self, names: Vec<String>) -> Result<Self> {
        if names.len() != self.columns.len() {
            return Err(Error::Data(format!(
                "{} names were given for {} columns",
                names.len(),
                self.columns.len()
            )));
        }
        let mut seen = HashSet::new();
        if let Some(name) = names.iter().find(|name| !seen.insert(*name)) {
            return Err(Error::Column {
                column: format!("{name:?}"),
                problem: "appears more than once".into(),
            });
        }
        self.names = Some(names.into());
        Ok(self)
    }

    /// A table of no columns, for a custom learner that holds the features itself.
    pub fn featureless(rows: usize) -> Self {
        Self { rows, columns: Vec::new(), names: None }
    }

    /// The number of rows.
    #[inline]
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The columns.
    #[inline]
    pub fn columns(&self) -> &[Column<'a>] {
        &self.columns
    }

    /// The columns, without their names.
    pub fn into_columns(self) -> Vec<Column<'a>> {
        self.columns
    }

    /// The columns' names, if they have any.
    pub fn names(&self) -> Option<&[String]> {
        self.names.as_deref()
    }

    /// The same table, borrowed.
    pub fn view(&self) -> Table<'_> {
        let columns = self.columns.iter().map(Column::view).collect();
        Table { rows: self.rows, columns, names: self.names.clone() }
    }

    /// The same table, with a copy of whatever it borrowed.
    pub fn into_owned(self) -> Table<'static> {
        let columns = self.columns.into_iter().map(Column::into_owned).collect();
        Table { rows: self.rows, columns, names: self.names }
    }

    /// A copy of the given rows.
    ///
    /// # Panics
    /// If the rows do not strictly ascend, or one is past the end.
    pub fn take<'b>(&self, rows: &[u32]) -> Table<'b> {
        assert!(rows.is_sorted_by(|a, b| a < b), "rows must strictly ascend");
        assert!(
            rows.last().is_none_or(|&last| (last as usize) < self.rows),
            "a row is past the end"
        );
        // For sparse columns: each row's position among those taken plus 1, or 0 if it is not taken.
        let mut positions = Vec::new();
        if self.columns.iter().any(|column| matches!(column, Column::Sparse { .. })) {
            positions.resize(self.rows, 0);
            rows.iter().zip(1..).for_each(|(&row, position)| positions[row as usize] = position);
        }
        let position_of = |row: u32| u32::checked_sub(positions[row as usize], 1);
        let columns = self.columns.iter().map(|column| column.take(rows, position_of)).collect();
        Table { rows: rows.len(), columns, names: self.names.clone() }
    }
}
