//! Makes the column that a request asks for from a file's Arrow arrays.
//!
//! The parts of a folder may give one column different types, such as integers in one and floats
//! in another, or no type where all is missing. Each run of one type is converted, and then joined.

use arrow_array::{Array, ArrayRef};
use arrow_schema::Schema;
use stumpwise::Column;
use stumpwise::ndarray::Array1;

use super::ids;
use crate::arrow::ChunkedArray;
use crate::categories::CategoryBuilder;
use crate::damage::decode;
use crate::reader::ReadAs;
use crate::{Error, ReadOptions, Result};

/// A converted run of arrays of one type.
struct Run<'a> {
    column: Column<'a>,
    rows: usize,
}

pub(super) fn to_column(
    name: &str,
    arrays: &[ArrayRef],
    read_as: ReadAs,
    options: &ReadOptions,
) -> Result<Column<'static>> {
    // The arrays of a damaged file may break what Arrow's accessors assume.
    let convert = || Ok::<_, Error>(to_column_unguarded(name, arrays, read_as, options));
    decode("file", convert)?
}

fn to_column_unguarded(
    name: &str,
    arrays: &[ArrayRef],
    read_as: ReadAs,
    options: &ReadOptions,
) -> Result<Column<'static>> {
    if matches!(read_as, ReadAs::Id | ReadAs::Group) {
        return ids::to_text(arrays).map_err(|error| error.in_column(name));
    }
    let runs = arrays.chunk_by(|a, b| a.data_type() == b.data_type());
    let mut runs: Vec<Run> =
        runs.map(|run| convert_run(name, run, read_as)).collect::<Result<_>>()?;
    let mut column = match runs.len() {
        1 => runs.remove(0).column.into_owned(),
        _ => join(&runs).map_err(|error| error.in_column(name))?,
    };
    if !options.missing.is_empty() {
        mark_missing(&mut column, options);
    }
    Ok(column)
}

fn convert_run<'a>(name: &str, arrays: &'a [ArrayRef], read_as: ReadAs) -> Result<Run<'a>> {
    let data_type = arrays[0].data_type();
    let rows = arrays.iter().map(|array| array.len()).sum();
    let chunks = ChunkedArray { name, arrays: arrays.iter().map(AsRef::as_ref).collect() };
    let column = match read_as {
        // As categories, labels keep all their digits.
        ReadAs::Target if data_type.is_integer() => chunks.categories(),
        ReadAs::Categories | ReadAs::ModelCategories => chunks.categories(),
        _ => chunks.column(data_type),
    }?;
    let column = match (read_as, &column) {
        (ReadAs::NumberOrMissing, Column::Categories { codes, names }) => {
            let number = |row: usize| names.get(codes[row] as usize)?.trim().parse().ok();
            (0..rows).map(|row| number(row).unwrap_or(f64::NAN)).collect::<Vec<f64>>().into()
        }
        _ => column,
    };
    Ok(Run { column, rows })
}

/// One column of several runs, which must be all numbers, all times or all categories. A run
/// without any value suits each of those, and so do categories that are numbers among numbers.
fn join(runs: &[Run]) -> Result<Column<'static>> {
    let has_values = |run: &&Run| (0..run.rows).any(|row| !run.column.get(row).is_nan());
    let columns: Vec<&Column> = runs.iter().filter(has_values).map(|run| &run.column).collect();
    if columns.iter().all(|column| matches!(column, Column::Categories { .. })) {
        let mut joined = CategoryBuilder::default();
        runs.iter().for_each(|run| joined.extend_from_column(&run.column, run.rows));
        return Ok(joined.into_column());
    }
    let unit_of = |column: &Column| match column {
        Column::Seconds(unit, _) => Some(*unit),
        _ => None,
    };
    let disagreement = || Error::new("the parts have types for it that cannot be joined");
    let unit = unit_of(columns[0]);
    if columns.iter().any(|column| unit_of(column) != unit) {
        return Err(disagreement());
    }
    let mut values = Vec::new();
    for run in runs {
        values.extend(crate::target::values(&run.column, run.rows).map_err(|_| disagreement())?);
    }
    Ok(match unit {
        Some(unit) => Column::Seconds(unit, Array1::from(values).into()),
        None => values.into(),
    })
}

/// These formats have nulls of their own, so only the markers that the user named count as missing.
fn mark_missing(column: &mut Column, options: &ReadOptions) {
    let numbers = options.missing_numbers();
    match column {
        Column::F32(values) => {
            let numbers: Vec<f32> = numbers.iter().map(|&number| number as f32).collect();
            values.mapv_inplace(|value| if numbers.contains(&value) { f32::NAN } else { value });
        }
        Column::F64(values) => {
            values.mapv_inplace(|value| if numbers.contains(&value) { f64::NAN } else { value });
        }
        Column::Categories { codes, names } => {
            let names =
                names.iter().map(|name| (!options.missing.contains(name)).then_some(&**name));
            *column = CategoryBuilder::from_codes(codes, names).into_column();
        }
        Column::Seconds(..) | Column::Sparse { .. } => {}
    }
}

/// The columns that were the index of the pandas frame that was saved.
pub(super) fn index_columns(schema: &Schema) -> Vec<String> {
    let pandas = schema.metadata().get("pandas").and_then(|json| json.parse().ok());
    let pandas: serde_json::Value = pandas.unwrap_or_default();
    let columns = pandas["index_columns"].as_array().into_iter().flatten();
    columns.filter_map(|name| name.as_str().map(String::from)).collect()
}
