//! Converts Arrow arrays into the columns of a table.
//!
//! Python's Polars and PyArrow tables and the command's Parquet files all pass through here. A
//! value becomes the same float as its text would in a CSV file.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{AnyDictionaryArray, Array, RecordBatch, StringViewArray, downcast_integer};
use arrow_schema::{DataType, Schema, TimeUnit};
use foldhash::HashMap;
use stumpwise::ndarray::{Array1, CowArray, Ix1, aview1};
use stumpwise::{Column, Error, Kind, Result, Table, Threads, Unit, limits};

use crate::categories::CategoryBuilder;
use crate::period;

/// A string longer than this is looked up by its view, and so is hashed once however many rows
/// share it. For a shorter one, hashing the text costs no more than that.
const MAX_HASHED_STRING_BYTES: usize = 128;

/// A table over `batches`, which borrows float columns that are in one piece and have no nulls.
///
/// Integers, floats and decimals become numbers. Strings, binary that is UTF-8, booleans and
/// dictionaries become categories. Dates, timestamps, pandas' periods, times and durations become
/// seconds. Any other type is refused by the column's name.
pub fn table_from_batches<'a>(
    schema: &Schema,
    batches: &'a [RecordBatch],
    threads: Threads,
) -> Result<Table<'a>> {
    features_from_batches(schema, batches, &[], threads)
}

/// [`table_from_batches`] for a model whose features have these `kinds`, in the batches' order.
/// If it was trained on the numbers by which Arrow stores periods, as format 1 was, it gets those.
pub fn features_from_batches<'a>(
    schema: &Schema,
    batches: &'a [RecordBatch],
    kinds: &[Kind],
    threads: Threads,
) -> Result<Table<'a>> {
    let fields = schema.fields();
    let rows = batches.iter().map(RecordBatch::num_rows).sum();
    limits::check("rows", rows, limits::ROWS)?;
    let types = || fields.iter().map(|field| field.data_type());
    if !batches.iter().all(|batch| batch.columns().iter().map(Array::data_type).eq(types())) {
        return Err(Error::Data("the Arrow batches do not all have the same columns".into()));
    }
    let convert = |at: usize| {
        let arrays: Vec<_> = batches.iter().map(|batch| batch.column(at).as_ref()).collect();
        if let Some(dates) = period::to_dates(&fields[at], &arrays)
            && !kinds.get(at).is_some_and(period::takes_ordinals)
        {
            return dates;
        }
        ChunkedArray { name: fields[at].name(), arrays }.column(fields[at].data_type())
    };
    let columns = threads.for_work(rows * fields.len()).map(0..fields.len(), convert);
    Table::new(rows, columns.into_iter().collect::<Result<_>>()?)?
        .with_names(fields.iter().map(|field| field.name().clone()).collect())
}

/// The arrays that make up one column, all of one type.
pub(crate) struct ChunkedArray<'a, 'n> {
    pub name: &'n str,
    pub arrays: Vec<&'a dyn Array>,
}

impl<'a> ChunkedArray<'a, '_> {
    /// The column as numbers, times or categories, whichever its type calls for.
    pub fn column(&self, data_type: &DataType) -> Result<Column<'a>> {
        use {DataType::*, TimeUnit::*};
        macro_rules! integers {
            ($type:ty) => {
                Ok(Column::from_integers(self.cells::<$type>()))
            };
        }
        match data_type {
            Null => Ok(vec![f32::NAN; self.rows()].into()),
            Float16 => {
                let cells = self.cells::<Float16Type>();
                Ok(Column::F32(cells.map(|cell| cell.map_or(f32::NAN, f32::from)).collect()))
            }
            Float32 => Ok(Column::F32(self.floats::<Float32Type>(f32::NAN))),
            Float64 => Ok(Column::F64(self.floats::<Float64Type>(f64::NAN))),
            Decimal32(_, scale) => self.decimals(self.cells::<Decimal32Type>(), *scale),
            Decimal64(_, scale) => self.decimals(self.cells::<Decimal64Type>(), *scale),
            Decimal128(_, scale) => self.decimals(self.cells::<Decimal128Type>(), *scale),
            Decimal256(_, scale) => self.wide_decimals(*scale),
            Boolean | Utf8 | LargeUtf8 | Utf8View | Dictionary(..) => self.categories(),
            Binary | LargeBinary | BinaryView => self.categories(),
            Date32 => {
                let days = self.cells::<Date32Type>();
                let seconds = days.map(|days| Some(i64::from(days?) * 86_400));
                Column::from_ticks(self.name, Unit::Date, 1, seconds)
            }
            Date64 => self.times::<Date64Type>(),
            Timestamp(Second, _) => self.times::<TimestampSecondType>(),
            Timestamp(Millisecond, _) => self.times::<TimestampMillisecondType>(),
            Timestamp(Microsecond, _) => self.times::<TimestampMicrosecondType>(),
            Timestamp(Nanosecond, _) => self.times::<TimestampNanosecondType>(),
            Duration(Second) => self.times::<DurationSecondType>(),
            Duration(Millisecond) => self.times::<DurationMillisecondType>(),
            Duration(Microsecond) => self.times::<DurationMicrosecondType>(),
            Duration(Nanosecond) => self.times::<DurationNanosecondType>(),
            Time32(Second) => self.times::<Time32SecondType>(),
            Time32(Millisecond) => self.times::<Time32MillisecondType>(),
            Time64(Microsecond) => self.times::<Time64MicrosecondType>(),
            Time64(Nanosecond) => self.times::<Time64NanosecondType>(),
            _ => downcast_integer! {
                data_type => (integers),
                _ => Err(self.refuse(format!(
                    "has the type {data_type}, which is not a number, a category or a time"
                ))),
            },
        }
    }

    /// The column as categories, whatever its type. Integers are named exactly.
    pub fn categories(&self) -> Result<Column<'a>> {
        let mut out = CategoryBuilder::default();
        out.codes.reserve(self.rows());
        self.arrays.iter().try_for_each(|array| self.add_categories(*array, &mut out))?;
        Ok(out.into_column())
    }

    fn add_categories(&self, array: &dyn Array, out: &mut CategoryBuilder) -> Result<()> {
        macro_rules! integers {
            ($type:ty) => {
                for cell in array.as_primitive::<$type>() {
                    out.push(cell.map(|value| value.to_string()).as_deref())
                }
            };
        }
        match array.data_type() {
            DataType::Utf8 => array.as_string::<i32>().iter().for_each(|cell| out.push(cell)),
            DataType::LargeUtf8 => array.as_string::<i64>().iter().for_each(|cell| out.push(cell)),
            DataType::Utf8View => add_string_views(array.as_string_view(), out),
            DataType::Binary => self.add_bytes(array.as_binary::<i32>(), out)?,
            DataType::LargeBinary => self.add_bytes(array.as_binary::<i64>(), out)?,
            DataType::BinaryView => {
                let text = array.as_binary_view().clone().to_string_view();
                self.add_categories(&text.map_err(|_| self.refuse_bytes())?, out)?;
            }
            DataType::Boolean => {
                let cells = array.as_boolean().iter();
                let codes = cells.map(|cell| cell.map_or(usize::MAX, usize::from));
                out.extend_from_codes(codes, [Some("false"), Some("true")].into_iter());
            }
            DataType::Decimal128(_, 0) => integers!(Decimal128Type),
            DataType::Dictionary(..) => self.add_dictionary(array.as_any_dictionary(), out)?,
            other => downcast_integer! {
                other => (integers),
                _ => out.extend_from_column(&self.single_chunk(array).column(other)?, array.len()),
            },
        }
        Ok(())
    }

    fn add_bytes<'b>(
        &self,
        cells: impl IntoIterator<Item = Option<&'b [u8]>>,
        out: &mut CategoryBuilder,
    ) -> Result<()> {
        for cell in cells {
            out.push(cell.map(str::from_utf8).transpose().map_err(|_| self.refuse_bytes())?);
        }
        Ok(())
    }

    fn refuse_bytes(&self) -> Error {
        self.refuse("holds bytes that are not UTF-8 text".into())
    }

    fn add_dictionary(
        &self,
        array: &dyn AnyDictionaryArray,
        out: &mut CategoryBuilder,
    ) -> Result<()> {
        if array.values().is_empty() {
            out.codes.resize(out.codes.len() + array.len(), Column::MISSING);
        } else if let Column::Categories { codes, names } =
            self.single_chunk(array.values()).categories()?
        {
            let keys = array.normalized_keys().into_iter().enumerate();
            let keys = keys.map(|(row, key)| if array.is_null(row) { usize::MAX } else { key });
            let name = |code: &u32| names.get(*code as usize).map(String::as_str);
            out.extend_from_codes(keys, codes.iter().map(name));
        }
        Ok(())
    }

    fn single_chunk<'b>(&self, array: &'b dyn Array) -> ChunkedArray<'b, '_> {
        ChunkedArray { name: self.name, arrays: vec![array] }
    }

    fn rows(&self) -> usize {
        self.arrays.iter().map(|array| array.len()).sum()
    }

    pub fn cells<T: ArrowPrimitiveType>(&self) -> impl Iterator<Item = Option<T::Native>> + Clone {
        self.arrays.iter().flat_map(|array| array.as_primitive::<T>())
    }

    fn floats<T: ArrowPrimitiveType>(&self, missing: T::Native) -> CowArray<'a, T::Native, Ix1> {
        if let [array] = self.arrays[..]
            && array.null_count() == 0
        {
            return aview1(array.as_primitive::<T>().values()).into();
        }
        let mut values = Vec::with_capacity(self.rows());
        for array in self.arrays.iter().map(|array| array.as_primitive::<T>()) {
            let first = values.len();
            values.extend_from_slice(array.values());
            if let Some(nulls) = array.nulls() {
                (!nulls.inner()).set_indices().for_each(|row| values[first + row] = missing);
            }
        }
        Array1::from(values).into()
    }

    fn times<T: ArrowPrimitiveType<Native: Into<i64>>>(&self) -> Result<Column<'a>> {
        use DataType::*;
        let (unit, tick) = match T::DATA_TYPE {
            Timestamp(tick, _) => (Unit::Date, tick),
            Duration(tick) | Time32(tick) | Time64(tick) => (Unit::Duration, tick),
            _ => (Unit::Date, TimeUnit::Millisecond),
        };
        let ticks = self.cells::<T>().map(|cell| cell.map(Into::into));
        Column::from_ticks(self.name, unit, ticks_per_second(tick), ticks)
    }

    /// Each decimal becomes the float that its text would be read as.
    fn decimals<T: Into<i128>>(
        &self,
        cells: impl Iterator<Item = Option<T>> + Clone,
        scale: i8,
    ) -> Result<Column<'a>> {
        if scale == 0 {
            return Ok(Column::from_integers(cells));
        }
        // 10^22 is the largest power of ten that a float holds exactly.
        let divisor = (0..=22).contains(&scale).then(|| 10i128.pow(scale as u32) as f64);
        let nearest = |digits: i128| match divisor {
            // Both operands are exact, so the one rounding is the right one.
            Some(divisor) if digits.unsigned_abs() < 1 << 53 => digits as i64 as f64 / divisor,
            _ => format!("{digits}e{}", -i32::from(scale)).parse().unwrap_or(f64::NAN),
        };
        Ok(Column::F64(cells.map(|cell| cell.map_or(f64::NAN, |d| nearest(d.into()))).collect()))
    }

    fn wide_decimals(&self, scale: i8) -> Result<Column<'a>> {
        let cells = self.cells::<Decimal256Type>();
        if cells.clone().flatten().all(|digits| digits.to_i128().is_some()) {
            return self.decimals(cells.map(|cell| cell?.to_i128()), scale);
        }
        if scale == 0 {
            return Err(self.refuse("holds whole numbers of over 38 digits".into()));
        }
        let nearest = |digits| format!("{digits}e{}", -i32::from(scale)).parse().ok();
        Ok(Column::F64(cells.map(|cell| cell.and_then(nearest).unwrap_or(f64::NAN)).collect()))
    }

    fn refuse(&self, problem: String) -> Error {
        Error::Column { column: format!("{:?}", self.name), problem }
    }
}

pub(crate) fn ticks_per_second(unit: TimeUnit) -> u32 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    }
}

/// Rows that come from one entry of a Parquet dictionary have the same view.
fn add_string_views(array: &StringViewArray, out: &mut CategoryBuilder) {
    let mut code_by_view = HashMap::default();
    for (cell, view) in array.iter().zip(array.views().iter()) {
        match cell {
            Some(name) if name.len() > MAX_HASHED_STRING_BYTES => {
                let code = *code_by_view.entry(*view).or_insert_with(|| out.code_of(name));
                out.codes.push(code);
            }
            _ => out.push(cell),
        }
    }
}
