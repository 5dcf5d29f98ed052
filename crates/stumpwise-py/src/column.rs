//! One column of a frame.

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use stumpwise::{Column, Unit};

use crate::borrowed::{Borrowed, cells_of};
use crate::errors::Result;

/// NumPy's "not a time".
const NOT_A_TIME: i64 = i64::MIN;

/// The values of one feature.
#[pyclass(name = "Column", module = "stumpwise._engine", frozen)]
pub struct PyColumn(pub Borrowed<Column<'static>>);

impl PyColumn {
    /// The column, for as long as this object is borrowed.
    pub fn column(&self) -> Column<'_> {
        self.0.get().view()
    }

    fn owning(column: Column<'static>) -> Self {
        Self(Borrowed::new(column, ()))
    }
}

#[pymethods]
impl PyColumn {
    /// Borrows an array of float32 or float64.
    #[staticmethod]
    fn floats(values: Bound<PyAny>) -> Result<Self> {
        // SAFETY: the array becomes the owner.
        let column = unsafe {
            match values.cast::<PyArray1<f32>>() {
                Ok(singles) => Column::F32(cells_of(singles)?.into()),
                Err(_) => Column::F64(cells_of(values.cast().map_err(PyErr::from)?)?.into()),
            }
        };
        Ok(Self(Borrowed::new(column, values.unbind())))
    }

    /// Whole numbers that a float may not hold, with `None` for a missing value.
    #[staticmethod]
    fn integers(cells: Vec<Option<i128>>) -> Self {
        Self::owning(Column::from_integers(cells.iter().copied()))
    }

    /// Dates or durations, from counts of ticks.
    #[staticmethod]
    fn times(
        name: &str,
        ticks: PyReadonlyArray1<i64>,
        per_second: u32,
        dates: bool,
    ) -> Result<Self> {
        let unit = if dates { Unit::Date } else { Unit::Duration };
        let ticks = ticks.as_array();
        let cells = ticks.iter().map(|&tick| (tick != NOT_A_TIME).then_some(tick));
        Ok(Self::owning(Column::from_ticks(name, unit, per_second, cells)?))
    }

    /// Categories, from each row's position in `names`. A position outside them is a missing
    /// value, and so is a name that is `None`. Equal names are one category.
    #[staticmethod]
    fn categories(positions: PyReadonlyArray1<u32>, names: Vec<Option<String>>) -> Self {
        let mut column = Column::from_names(names);
        if let Column::Categories { codes, .. } = &mut column {
            let code_at = |&at: &u32| codes.get(at as usize).copied().unwrap_or(Column::MISSING);
            *codes = positions.as_array().iter().map(code_at).collect();
        }
        Self::owning(column)
    }

    /// Categories, from each row's name.
    #[staticmethod]
    fn names(cells: Vec<Option<String>>) -> Self {
        Self::owning(Column::from_names(cells))
    }

    /// Numbers that are zero outside the given rows.
    #[staticmethod]
    fn sparse(rows: PyReadonlyArray1<u32>, values: PyReadonlyArray1<f64>) -> Self {
        let (rows, values) = (rows.as_array().to_vec(), values.as_array().to_vec());
        Self::owning(Column::Sparse { rows: rows.into(), values: values.into() })
    }
}

/// Refuses a column in which two of these whole numbers would become the same float.
#[pyfunction]
pub fn check_distinct_as_floats(name: &str, integers: Vec<i128>) -> Result<()> {
    Ok(Column::check_distinct_as_floats(name, integers.iter().copied())?)
}
