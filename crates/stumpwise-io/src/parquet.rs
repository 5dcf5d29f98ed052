//! Parquet files.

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

use crate::arrow::Chunks;
use crate::categories::Categories;
use crate::error::Places;
use crate::header::Header;
use crate::source::{Amount, Request, Rows, Source, Want};
use crate::{Error, Input, ReadOptions, Result};

/// The cells in a batch, unless that leaves it very few rows.
const BATCH_CELLS: usize = 1 << 19;

/// Parquet is read from its end, so a pipe has to be taken into memory.
enum Stored {
    File(PathBuf),
    Memory(Bytes),
}

pub(crate) struct Parquet {
    stored: Stored,
    metadata: ArrowReaderMetadata,
    header: Header,
    options: ReadOptions,
    amount: Amount,
    threads: Threads,
    /// Some of the requests for each thread, and a reader of their columns.
    shares: Vec<Share>,
    rows_read: u64,
}

struct Share {
    requests: Vec<Request>,
    /// The positions in the file of the columns that `reader` gives, ascending.
    positions: Vec<usize>,
    reader: ParquetRecordBatchReader,
}

impl Parquet {
    pub fn open(
        input: Input,
        options: &ReadOptions,
        amount: Amount,
        threads: Threads,
    ) -> Result<Self> {
        let stored = match input.path.clone() {
            Some(path) => Stored::File(path),
            None => {
                let mut bytes = Vec::new();
                input.into_bytes().read_to_end(&mut bytes)?;
                Stored::Memory(bytes.into())
            }
        };
        let usual = ArrowReaderOptions::new();
        let metadata = match &stored {
            Stored::File(path) => {
                let file = File::open(path)?;
                guarded(|| ArrowReaderMetadata::load(&file, usual))?
            }
            Stored::Memory(bytes) => guarded(|| ArrowReaderMetadata::load(bytes, usual))?,
        };
        let fields = metadata.schema().fields().iter();
        let mut header = Header::new(fields.map(|field| field.name().clone()).collect())?;
        for name in pandas_index(&metadata).unwrap_or_default() {
            header.row_labels.extend(header.named(&name));
        }
        Ok(Self {
            stored,
            metadata,
            header,
            options: options.clone(),
            amount,
            threads,
            shares: Vec::new(),
            rows_read: 0,
        })
    }

    fn share(&self, requests: &[Request], batch_rows: usize) -> Result<Share> {
        let mut positions: Vec<usize> = requests.iter().map(|request| request.position).collect();
        positions.sort_unstable();
        positions.dedup();
        // Handles on one file share their offset, so each reader opens its own.
        let reader = match &self.stored {
            Stored::File(path) => self.reader(File::open(path)?, &positions, batch_rows),
            Stored::Memory(bytes) => self.reader(bytes.clone(), &positions, batch_rows),
        }?;
        Ok(Share { requests: requests.to_vec(), positions, reader })
    }

    fn reader(
        &self,
        bytes: impl ChunkReader + 'static,
        positions: &[usize],
        batch_rows: usize,
    ) -> Result<ParquetRecordBatchReader> {
        guarded(|| {
            let mask = ProjectionMask::roots(self.metadata.parquet_schema(), positions.to_vec());
            ParquetRecordBatchReaderBuilder::new_with_metadata(bytes, self.metadata.clone())
                .with_projection(mask)
                .with_batch_size(batch_rows)
                .build()
        })
    }
}

impl Source for Parquet {
    fn header(&self) -> &Header {
        &self.header
    }

    fn description(&self) -> String {
        "Parquet".into()
    }

    fn select(&mut self, requests: &[Request]) -> Result<()> {
        if self.amount == Amount::All {
            let rows = self.metadata.metadata().file_metadata().num_rows();
            limits::check("rows", rows.try_into().unwrap_or(0), limits::ROWS)?;
        }
        let batch_rows = (BATCH_CELLS / requests.len().max(1)).max(256);
        let shares = requests.chunks(requests.len().div_ceil(self.threads.count()).max(1));
        self.shares = shares.map(|share| self.share(share, batch_rows)).collect::<Result<_>>()?;
        Ok(())
    }

    fn read(&mut self) -> Result<Rows> {
        let read = |share: &mut Share| share.read(&self.metadata, &self.options, self.amount);
        let (mut counts, mut columns) = (Vec::new(), Vec::new());
        for share in self.threads.map(&mut self.shares, read) {
            let (count, share) = share?;
            counts.push(count);
            columns.extend(share);
        }
        counts.dedup();
        let [count] = counts[..] else { return Err(damaged("its columns differ in length")) };
        let places = Places::RowsAfter(self.rows_read);
        self.rows_read += count as u64;
        Ok(Rows { count, columns, places, warnings: Vec::new() })
    }
}

impl Share {
    fn read(
        &mut self,
        metadata: &ArrowReaderMetadata,
        options: &ReadOptions,
        amount: Amount,
    ) -> Result<(usize, Vec<Column<'static>>)> {
        let most = if amount == Amount::All { usize::MAX } else { 1 };
        let batches: Vec<RecordBatch> = guarded(|| self.reader.by_ref().take(most).collect())?;
        let rows = batches.iter().map(RecordBatch::num_rows).sum();
        let convert = |request: &Request| {
            let field = metadata.schema().field(request.position);
            let at = self.positions.partition_point(|&position| position < request.position);
            let arrays = batches.iter().map(|batch| batch.column(at).as_ref()).collect();
            let chunks = Chunks { name: field.name(), arrays };
            let mut column = column(&chunks, field.data_type(), request.want, rows)?.into_owned();
            if request.want != Want::Id && !options.missing.is_empty() {
                mark_missing(&mut column, options);
            }
            Ok(column)
        };
        let columns =
            guarded(|| Ok::<Result<_>, Error>(self.requests.iter().map(convert).collect()));
        Ok((rows, columns??))
    }
}

/// Parquet has nulls of its own, so only the values that the user named count as missing.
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
            *column = Categories::from_coded(codes, names).into_column();
        }
        Column::Seconds(..) | Column::Sparse { .. } => {}
    }
}

fn column<'a>(
    chunks: &Chunks<'a, '_>,
    data_type: &DataType,
    want: Want,
    rows: usize,
) -> Result<Column<'a>> {
    let is_date =
        matches!(data_type, DataType::Date32 | DataType::Date64 | DataType::Timestamp(..));
    let column = match want {
        Want::Label if data_type.is_integer() => chunks.categories(),
        Want::Categories | Want::Known => chunks.categories(),
        Want::Id if !is_date => chunks.categories(),
        _ => chunks.column(data_type),
    }?;
    Ok(match (want, &column) {
        (Want::Id, Column::Seconds(Unit::Date, seconds)) => {
            Column::from_names(seconds.iter().map(|&seconds| date_text(seconds)))
        }
        (Want::NumberOrMissing, Column::Categories { codes, names }) => {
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
fn guarded<T, E: std::fmt::Display>(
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
