//! The forms in which rows can be predicted.

use super::{Column, Table};
use crate::{Error, Result, limits};

/// A borrowed matrix in compressed sparse row form, as SciPy's `csr_array` is. An entry that is
/// not stored is 0, and entries that are stored twice add up.
///
/// Predicting it takes time for its entries only, however many columns there are.
#[derive(Clone, Copy, Debug)]
pub struct SparseRows<'a> {
    columns: usize,
    starts: &'a [usize],
    features: &'a [u32],
    values: SparseValues<'a>,
}

#[derive(Clone, Copy, Debug)]
enum SparseValues<'a> {
    Single(&'a [f32]),
    Double(&'a [f64]),
}

impl<'a> SparseRows<'a> {
    /// Row `i` has the `features` and `values` from `starts[i]` up to `starts[i + 1]`.
    pub fn from_f64(
        columns: usize,
        starts: &'a [usize],
        features: &'a [u32],
        values: &'a [f64],
    ) -> Result<Self> {
        Self { columns, starts, features, values: SparseValues::Double(values) }
            .checked(values.len())
    }

    /// As [`SparseRows::from_f64`].
    pub fn from_f32(
        columns: usize,
        starts: &'a [usize],
        features: &'a [u32],
        values: &'a [f32],
    ) -> Result<Self> {
        Self { columns, starts, features, values: SparseValues::Single(values) }
            .checked(values.len())
    }

    fn checked(self, values: usize) -> Result<Self> {
        let Self { columns, starts, features, .. } = self;
        limits::check("rows", starts.len().saturating_sub(1), limits::ROWS)?;
        let stored =
            starts.last().filter(|&&end| end <= values).and_then(|&end| features.get(..end));
        let is_inside = |features: &[u32]| {
            features.iter().copied().max().is_none_or(|last| (last as usize) < columns)
        };
        match stored {
            Some(features) if starts.is_sorted() && is_inside(features) => Ok(self),
            _ => Err(Error::Data("the sparse matrix has a damaged indptr or indices".into())),
        }
    }

    /// The number of columns.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// The feature of each of a row's entries, and the entry's position.
    pub(crate) fn row(&self, row: usize) -> impl Iterator<Item = (u32, usize)> {
        let entries = self.starts[row]..self.starts[row + 1];
        self.features[entries.clone()].iter().copied().zip(entries)
    }

    /// The same matrix as a table of sparse columns, with repeated entries added up.
    pub(crate) fn to_table(self) -> Table<'static> {
        let empty = Column::Sparse { rows: Default::default(), values: Default::default() };
        let (row_count, mut columns) = (self.starts.len() - 1, vec![empty; self.columns]);
        for row in 0..row_count {
            for (feature, entry) in self.row(row) {
                let Column::Sparse { rows, values } = &mut columns[feature as usize] else {
                    continue;
                };
                match values.to_mut().last_mut() {
                    Some(sum) if rows.last() == Some(&(row as u32)) => *sum += self.value(entry),
                    _ => {
                        rows.to_mut().push(row as u32);
                        values.to_mut().push(self.value(entry));
                    }
                }
            }
        }
        Table { rows: row_count, columns, names: None }
    }

    pub(crate) fn value(&self, entry: usize) -> f64 {
        match self.values {
            SparseValues::Single(values) => values[entry].into(),
            SparseValues::Double(values) => values[entry],
        }
    }
}

/// Rows to predict. Methods that take them also take a `&Table` or a `&SparseRows`.
#[derive(Clone, Copy, Debug)]
pub enum Features<'a> {
    /// Columns of any kind.
    Table(&'a Table<'a>),
    /// For a model whose features are all numbers.
    SparseRows(&'a SparseRows<'a>),
}

impl Features<'_> {
    /// The number of rows.
    pub fn rows(self) -> usize {
        match self {
            Self::Table(table) => table.rows,
            Self::SparseRows(matrix) => matrix.starts.len() - 1,
        }
    }
}

impl<'a, 't: 'a> From<&'a Table<'t>> for Features<'a> {
    fn from(table: &'a Table<'t>) -> Self {
        Self::Table(table)
    }
}

impl<'a, 't: 'a> From<&'a SparseRows<'t>> for Features<'a> {
    fn from(matrix: &'a SparseRows<'t>) -> Self {
        Self::SparseRows(matrix)
    }
}
