//! Reads Parquet files.
//!
//! The requested columns are divided into one *column group* for each thread. Every group has its
//! own decoder, and all of them advance by the same number of rows.

use std::cell::Cell;
use std::fs::File;
use std::io::Read;
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::sync::Once;

use arrow_array::RecordBatch;
use arrow_schema::DataType;
use bytes::Bytes;
use chrono::DateTime;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder,
};
use parquet::file::reader::ChunkReader;
use stumpwise::{Column, Threads, Unit, limits};

use crate::arrow::ChunkedArray;
use crate::categories::CategoryBuilder;
use crate::detect::ReadContext;
use crate::error::RowPlaces;
use crate::header::Header;
use crate::reader::{Chunk, ColumnReader, ColumnRequest, ReadAs, ReadMode};
use crate::{Error, Input, ReadOptions, Result};

/// The cells in a record batch: 4 MiB of floats, which bounds the memory of streaming.
const BATCH_CELLS: usize = 1 << 19;

/// The fewest rows in a record batch. Each batch has a cost for every column, which would
/// dominate in a very wide table.
const MIN_BATCH_ROWS: usize = 256;

/// Parquet is read from its end, so a pipe has to be taken into memory.
enum Seekable {
    File(PathBuf),
    Memory(Bytes),
}

pub(crate) struct ParquetReader {
    bytes: Seekable,
    metadata: ArrowReaderMetadata,
    header: Header,
    options: ReadOptions,
    mode: ReadMode,
    threads: Threads,
    groups: Vec<ColumnGroup>,
    rows_read: u64,
}

struct ColumnGroup {
    requests: Vec<ColumnRequest>,
    /// The positions in the file of the columns that `reader` gives, ascending.
    positions: Vec<usize>,
    reader: ParquetRecordBatchReader,
}

impl ParquetReader {
    pub fn open(input: Input, context: ReadContext) -> Result<Self> {
        let ReadContext { options, purpose, threads, .. } = context;
        let bytes = match input.path.clone() {
            Some(path) => Seekable::File(path),
            None => {
                let mut bytes = Vec::new();
                input.into_bytes().read_to_end(&mut bytes)?;
                Seekable::Memory(bytes.into())
            }
        };
        let usual = ArrowReaderOptions::new();
        let metadata = match &bytes {
            Seekable::File(path) => {
                let file = File::open(path)?;
                catch_panics(|| ArrowReaderMetadata::load(&file, usual))?
            }
            Seekable::Memory(bytes) => catch_panics(|| ArrowReaderMetadata::load(bytes, usual))?,
        };
        let fields = metadata.schema().fields().iter();
        let mut header = Header::new(fields.map(|field| field.name().clone()).collect())?;
        for name in pandas_index(&metadata).unwrap_or_default() {
            header.index_columns.extend(header.position(&name));
        }
        Ok(Self {
            bytes,
            metadata,
            header,
            options: options.clone(),
            mode: purpose.mode(),
            threads,
            groups: Vec::new(),
            rows_read: 0,
        })
    }

    fn group(&self, requests: &[ColumnRequest], batch_rows: usize) -> Result<ColumnGroup> {
        let mut positions: Vec<usize> = requests.iter().map(|request| request.position).collect();
        positions.sort_unstable();
        positions.dedup();
        // Handles on one file group their offset, so each reader opens its own.
        let reader = match &self.bytes {
            Seekable::File(path) => self.reader(File::open(path)?, &positions, batch_rows),
            Seekable::Memory(bytes) => self.reader(bytes.clone(), &positions, batch_rows),
        }?;
        Ok(ColumnGroup { requests: requests.to_vec(), positions, reader })
    }

    fn reader(
        &self,
        bytes: impl ChunkReader + 'static,
        positions: &[usize],
        batch_rows: usize,
    ) -> Result<ParquetRecordBatchReader> {
        catch_panics(|| {
            let mask = ProjectionMask::roots(self.metadata.parquet_schema(), positions.to_vec());
            ParquetRecordBatchReaderBuilder::new_with_metadata(bytes, self.metadata.clone())
                .with_projection(mask)
                .with_batch_size(batch_rows)
                .build()
        })
    }
}

impl ColumnReader for ParquetReader {
    fn header(&self) -> &Header {
        &self.header
    }

    fn description(&self) -> String {
        "Parquet".into()
    }

    fn select(&mut self, requests: &[ColumnRequest]) -> Result<()> {
        if self.mode == ReadMode::Whole {
            let rows = self.metadata.metadata().file_metadata().num_rows();
            limits::check("rows", rows.try_into().unwrap_or(0), limits::ROWS)?;
        }
        let batch_rows = (BATCH_CELLS / requests.len().max(1)).max(MIN_BATCH_ROWS);
        let groups = requests.chunks(requests.len().div_ceil(self.threads.count()).max(1));
        self.groups = groups.map(|group| self.group(group, batch_rows)).collect::<Result<_>>()?;
        Ok(())
    }

    fn read(&mut self) -> Result<Chunk> {
        let read = |group: &mut ColumnGroup| group.read(&self.metadata, &self.options, self.mode);
        let (mut row_counts, mut columns) = (Vec::new(), Vec::new());
        for group in self.threads.map(&mut self.groups, read) {
            let (rows, group) = group?;
            row_counts.push(rows);
            columns.extend(group);
        }
        row_counts.dedup();
        let [rows] = row_counts[..] else { return Err(damaged("its columns differ in length")) };
        let places = RowPlaces::RowsAfter(self.rows_read);
        self.rows_read += rows as u64;
        Ok(Chunk { rows, columns, places, warnings: Vec::new() })
    }
}

impl ColumnGroup {
    fn read(
        &mut self,
        metadata: &ArrowReaderMetadata,
        options: &ReadOptions,
        mode: ReadMode,
    ) -> Result<(usize, Vec<Column<'static>>)> {
        let max_batches = if mode == ReadMode::Whole { usize::MAX } else { 1 };
        let batches: Vec<RecordBatch> =
            catch_panics(|| self.reader.by_ref().take(max_batches).collect())?;
        let rows = batches.iter().map(RecordBatch::num_rows).sum();
        let convert = |request: &ColumnRequest| {
            let field = metadata.schema().field(request.position);
            let at = self.positions.partition_point(|&position| position < request.position);
            let arrays = batches.iter().map(|batch| batch.column(at).as_ref()).collect();
            let chunks = ChunkedArray { name: field.name(), arrays };
            let mut column =
                column(&chunks, field.data_type(), request.read_as, rows)?.into_owned();
            if request.read_as != ReadAs::Id && !options.missing.is_empty() {
                mark_missing(&mut column, options);
            }
            Ok(column)
        };
        let columns =
            catch_panics(|| Ok::<Result<_>, Error>(self.requests.iter().map(convert).collect()));
        Ok((rows, columns??))
    }
}

/// Parquet has nulls of its own, so only the values that the user named rows as missing.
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

fn column<'a>(
    chunks: &ChunkedArray<'a, '_>,
    data_type: &DataType,
    read_as: ReadAs,
    rows: usize,
) -> Result<Column<'a>> {
    let is_date =
        matches!(data_type, DataType::Date32 | DataType::Date64 | DataType::Timestamp(..));
    let column = match read_as {
        ReadAs::Target if data_type.is_integer() => chunks.categories(),
        ReadAs::Categories | ReadAs::ModelCategories => chunks.categories(),
        ReadAs::Id if !is_date => chunks.categories(),
        _ => chunks.column(data_type),
    }?;
    Ok(match (read_as, &column) {
        (ReadAs::Id, Column::Seconds(Unit::Date, seconds)) => {
            Column::from_names(seconds.iter().map(|&seconds| date_text(seconds)))
        }
        (ReadAs::NumberOrMissing, Column::Categories { codes, names }) => {
            let number = |row: usize| names.get(codes[row] as usize)?.trim().parse().ok();
            (0..rows).map(|row| number(row).unwrap_or(f64::NAN)).collect::<Vec<f64>>().into()
        }
        _ => column,
    })
}

fn date_text(seconds: f64) -> Option<String> {
    let micros = Some((seconds * 1e6).round()).filter(|micros| micros.is_finite())?;
    let time = DateTime::from_timestamp_micros(micros as i64)?.naive_utc().to_string();
    Some(time.trim_end_matches(" 00:00:00").into())
}

/// The columns that were the index of the pandas frame that was saved.
fn pandas_index(metadata: &ArrowReaderMetadata) -> Option<Vec<String>> {
    let about: serde_json::Value = metadata.schema().metadata().get("pandas")?.parse().ok()?;
    let columns = about["index_columns"].as_array()?.iter();
    Some(columns.filter_map(|name| name.as_str().map(String::from)).collect())
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::new(format!("the Parquet file is damaged, cut off or of an unsupported kind ({cause})"))
}

/// Runs the Parquet decoder, which panics on some damaged files, and makes that a quiet error.
fn catch_panics<T, E: std::fmt::Display>(
    decode: impl FnOnce() -> std::result::Result<T, E>,
) -> Result<T> {
    thread_local!(static IS_DECODING: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_DECODING.get() {
                report(panic);
            }
        }));
    });
    IS_DECODING.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(decode));
    IS_DECODING.set(false);
    outcome.map_err(|_| damaged("its pages do not decode"))?.map_err(damaged)
}
