//! Makes the column that a request asks for from a file's Arrow arrays.
//!
//! The parts of a folder may give one column different types, such as integers in one and floats
//! in another, or no type where all is missing. Each run of one type is converted, and then joined.

use arrow_array::{Array, ArrayRef};
use arrow_schema::Field;
use stumpwise::Column;
use stumpwise::ndarray::Array1;
use stumpwise_model::support::MissingMarkers;

use super::ids;
use crate::arrow::ChunkedArray;
use crate::categories::CategoryBuilder;
use crate::damage::decode;
use crate::reader::ReadAs;
use crate::{Error, ReadOptions, Result, period};

/// A converted run of arrays of one type.
struct Run<'a> {
    column: Column<'a>,
    rows: usize,
}

pub(super) fn to_column(
    field: &Field,
    arrays: &[ArrayRef],
    read_as: ReadAs,
    options: &ReadOptions,
) -> Result<Column<'static>> {
    // The arrays of a damaged file may break what Arrow's accessors assume.
    let convert = || Ok::<_, Error>(to_column_unguarded(field, arrays, read_as, options));
    decode("file", convert)?
}

fn to_column_unguarded(
    field: &Field,
    arrays: &[ArrayRef],
    read_as: ReadAs,
    options: &ReadOptions,
) -> Result<Column<'static>> {
    let name = field.name();
    if matches!(read_as, ReadAs::Id | ReadAs::Group) {
        return ids::to_text(arrays).map_err(|error| error.in_column(name));
    }
    let runs = arrays.chunk_by(|a, b| a.data_type() == b.data_type());
    let mut runs: Vec<Run> =
        runs.map(|run| convert_run(field, run, read_as)).collect::<Result<_>>()?;
    let column = match runs.len() {
        1 => runs.remove(0).column.into_owned(),
        _ => join(name, &runs).map_err(|error| error.in_column(name))?,
    };
    // These formats have nulls of their own, so only the markers that the user named count.
    let rows = arrays.iter().map(|array| array.len()).sum();
    Ok(MissingMarkers::new(&options.missing, false).apply(column, rows))
}

fn convert_run<'a>(field: &Field, arrays: &'a [ArrayRef], read_as: ReadAs) -> Result<Run<'a>> {
    let data_type = arrays[0].data_type();
    let rows = arrays.iter().map(|array| array.len()).sum();
    let chunks =
        ChunkedArray { name: field.name(), arrays: arrays.iter().map(AsRef::as_ref).collect() };
    if let Some(dates) = period::to_dates(field, &chunks.arrays) {
        return Ok(Run { column: dates?, rows });
    }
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
fn join(name: &str, runs: &[Run]) -> Result<Column<'static>> {
    let has_values = |run: &&Run| run.column.has_value(run.rows);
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
    let large = columns.iter().flat_map(|column| match column {
        Column::LargeIntegers(integers) => &integers[..],
        _ => &[],
    });
    Column::check_distinct_as_floats(name, large.copied())?;
    let mut values = Vec::new();
    for run in runs {
        values.extend(crate::target::values(&run.column, run.rows).map_err(|_| disagreement())?);
    }
    Ok(match unit {
        Some(unit) => Column::Seconds(unit, Array1::from(values).into()),
        None => values.into(),
    })
}
