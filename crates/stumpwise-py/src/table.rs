//! Tables over NumPy's, SciPy's and Arrow's memory.

use std::sync::Arc;

use arrow_array::ffi_stream::RecordBatchStreamReader;
use arrow_array::{RecordBatch, RecordBatchReader};
use numpy::{PyArray2, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use stumpwise::{Column, Table, Threads, limits};
use stumpwise_io::features_from_batches;
use stumpwise_model::support;

use crate::borrowed::{Borrowed, cells_of, extend};
use crate::column::PyColumn;
use crate::errors::{Result, value_error};
use crate::model::PyModel;

/// The features of some rows.
#[pyclass(name = "Table", module = "stumpwise._engine", frozen)]
pub struct PyTable(pub Borrowed<Table<'static>>);

impl PyTable {
    /// The table, for as long as this object is borrowed.
    pub fn table(&self) -> &Table<'_> {
        self.0.get()
    }
}

fn named(table: Table, names: Option<Vec<String>>) -> stumpwise::Result<Table> {
    match names {
        Some(names) => table.with_names(names),
        None => Ok(table),
    }
}

#[pymethods]
impl PyTable {
    /// Borrows a matrix of float32 or float64, of any order or stride.
    #[staticmethod]
    #[pyo3(signature = (matrix, names=None))]
    fn from_matrix(matrix: Bound<PyAny>, names: Option<Vec<String>>) -> Result<Self> {
        // SAFETY: the array becomes the owner.
        let table = unsafe {
            match matrix.cast::<PyArray2<f32>>() {
                Ok(singles) => Table::from_f32(cells_of(singles)?),
                Err(_) => Table::from_f64(cells_of(matrix.cast().map_err(PyErr::from)?)?),
            }
        };
        Ok(Self(Borrowed::new(named(table?, names)?, matrix.unbind())))
    }

    /// Borrows columns.
    #[staticmethod]
    #[pyo3(signature = (rows, columns, names=None))]
    fn from_columns(
        rows: usize,
        columns: Vec<Py<PyColumn>>,
        names: Option<Vec<String>>,
    ) -> Result<Self> {
        // SAFETY: the frozen columns become the owner.
        let views = columns.iter().map(|column| unsafe { extend(column.get()) }.column());
        let table = named(Table::new(rows, views.collect())?, names)?;
        Ok(Self(Borrowed::new(table, columns)))
    }

    /// Copies the three arrays of a compressed sparse column matrix.
    #[staticmethod]
    fn from_sparse(
        rows: usize,
        starts: PyReadonlyArray1<usize>,
        stored_rows: PyReadonlyArray1<u32>,
        values: PyReadonlyArray1<f64>,
    ) -> Result<Self> {
        let starts = starts.as_slice().map_err(PyErr::from)?;
        limits::check("columns", starts.len().saturating_sub(1), limits::COLUMNS)?;
        // The core trusts row numbers once it has checked them, so Python must not reach them.
        let owner = (stored_rows.as_array().to_vec(), values.as_array().to_vec());
        // SAFETY: the vectors become the owner, and moving them leaves their cells in place.
        let (stored_rows, values) = unsafe { (extend(&owner.0[..]), extend(&owner.1[..])) };
        let column = |ends: &[usize]| {
            let rows = stored_rows.get(ends[0]..ends[1])?.into();
            Some(Column::Sparse { rows, values: values.get(ends[0]..ends[1])?.into() })
        };
        let columns = starts.windows(2).map(column).collect::<Option<_>>();
        let columns =
            columns.ok_or_else(|| value_error("the sparse matrix has a damaged indptr"))?;
        Ok(Self(Borrowed::new(Table::new(rows, columns)?, owner)))
    }

    /// Reads the columns of an Arrow C stream that [`columns_to_read`] chooses. Periods stay the
    /// numbers that Arrow stores if the `model` was trained on those.
    #[staticmethod]
    #[pyo3(signature = (stream, features, n_jobs, model=None))]
    fn from_arrow(
        stream: Bound<PyCapsule>,
        features: Option<Vec<String>>,
        n_jobs: Option<i64>,
        model: Option<&PyModel>,
    ) -> Result<Self> {
        let pointer = stream.pointer_checked(Some(c"arrow_array_stream"))?;
        // SAFETY: the capsule's name vouches for its type, and this marks the stream as moved.
        let reader = unsafe { RecordBatchStreamReader::from_raw(pointer.as_ptr().cast()) };
        let reader = reader.map_err(value_error)?;
        let schema = reader.schema();
        let names: Vec<String> = schema.fields().iter().map(|field| field.name().clone()).collect();
        let metadata = schema.metadata().get("pandas").map(String::as_str);
        let kept = support::columns_to_read(&names, features.as_deref(), metadata)?;
        let schema = schema.project(&kept).map_err(value_error)?;
        let kinds = model.map_or(&[][..], |model| &model.0.schema().kinds);
        stream.py().detach(|| {
            let batches = reader.map(|batch| batch?.project(&kept));
            let batches: Arc<[RecordBatch]> =
                batches.collect::<std::result::Result<_, _>>().map_err(value_error)?;
            // SAFETY: the batches become the owner.
            let borrowed = unsafe { extend(&batches[..]) };
            let table = features_from_batches(&schema, borrowed, kinds, Threads::new(n_jobs))?;
            Ok(Self(Borrowed::new(table, batches)))
        })
    }

    /// What the user should hear before trusting the model's predictions for it.
    fn warnings(&self, model: &PyModel) -> Vec<String> {
        model.0.table_warnings(self.table())
    }

    /// The numbers of rows and of columns.
    #[getter]
    fn shape(&self) -> (usize, usize) {
        (self.table().rows(), self.table().columns().len())
    }

    /// The columns, each of which keeps the table alive.
    fn columns(this: Bound<Self>) -> Vec<PyColumn> {
        // SAFETY: the frozen table becomes each column's owner.
        let columns = unsafe { extend(this.get()) }.table().columns().iter();
        columns
            .map(|column| PyColumn(Borrowed::new(column.view(), this.clone().unbind())))
            .collect()
    }
}

/// The positions of a model's named `features` among a frame's columns, or else of all columns but
/// a saved index.
#[pyfunction]
#[pyo3(signature = (names, features, pandas_metadata=None))]
pub fn columns_to_read(
    names: Vec<String>,
    features: Option<Vec<String>>,
    pandas_metadata: Option<&str>,
) -> Result<Vec<usize>> {
    Ok(support::columns_to_read(&names, features.as_deref(), pandas_metadata)?)
}
