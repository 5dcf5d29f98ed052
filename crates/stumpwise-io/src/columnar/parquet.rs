//! Decodes a Parquet file. The library verifies the checksum of each page that has one.
//!
//! A column's *declared* type is the Arrow type that it was written with. Some are *decoded* as
//! another type, which holds the same values with less memory or over a wider range.

use std::fs::File;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampSecondType;
use arrow_schema::{DataType, Field, Schema, TimeUnit};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type as PhysicalType;
use parquet::errors::ParquetError;
use parquet::file::reader::ChunkReader;

use super::pages::CheckedPages;
use super::{ArrowFile, BATCH_CELLS, RecordBatches};
use crate::Result;
use crate::damage::decode;
use crate::input::Seekable;

const KIND: &str = "Parquet file";

/// The seconds from 1970 that nanoseconds reach in 64 bits: the years 1678 to 2261.
const MAX_NANOSECOND_SECONDS: u64 = i64::MAX as u64 / 1_000_000_000 - 1;

pub(super) struct ParquetFile {
    bytes: Seekable,
    declared: ArrowReaderMetadata,
    decoded: ArrowReaderMetadata,
}

impl ParquetFile {
    pub fn open(bytes: &Seekable) -> Result<Self> {
        let options = ArrowReaderOptions::new();
        let declared = match bytes {
            Seekable::File(path) => {
                let file = File::open(path)?;
                decode(KIND, || ArrowReaderMetadata::load(&file, options))?
            }
            Seekable::Memory(bytes) => decode(KIND, || ArrowReaderMetadata::load(bytes, options))?,
        };
        let decoded = with_types(&declared, |_, declared| decoded_type(declared))?;
        Ok(Self { bytes: bytes.clone(), declared, decoded })
    }

    fn decoder(
        &self,
        metadata: &ArrowReaderMetadata,
        positions: &[usize],
        batch_rows: usize,
    ) -> Result<RecordBatches> {
        // Handles on one file share their offset, so each decoder opens its own.
        let mut reader = match &self.bytes {
            Seekable::File(path) => {
                let file = File::open(path)?;
                decode(KIND, || build_reader(file, metadata, positions, batch_rows))
            }
            Seekable::Memory(bytes) => {
                decode(KIND, || build_reader(bytes.clone(), metadata, positions, batch_rows))
            }
        }?;
        Ok(Box::new(std::iter::from_fn(move || {
            decode(KIND, || reader.next().transpose()).transpose()
        })))
    }

    /// Whether a column holds INT96 timestamps, as Spark and Hive write them, of which some are
    /// too far away for nanoseconds. Those would wrap around, and 9999-12-31 is common.
    fn has_far_int96_dates(&self, position: usize) -> Result<bool> {
        let stored = &self.decoded.parquet_schema().root_schema().get_fields()[position];
        let is_int96 = stored.is_primitive() && stored.get_physical_type() == PhysicalType::INT96;
        let data_type = self.decoded.schema().field(position).data_type();
        if !is_int96 || !matches!(data_type, DataType::Timestamp(TimeUnit::Nanosecond, _)) {
            return Ok(false);
        }
        let in_seconds = with_time_unit(&self.decoded, &[position], TimeUnit::Second)?;
        for batch in self.decoder(&in_seconds, &[position], BATCH_CELLS)? {
            let batch = batch?;
            let mut seconds =
                batch.column(0).as_primitive::<TimestampSecondType>().iter().flatten();
            if seconds.any(|seconds| seconds.unsigned_abs() > MAX_NANOSECOND_SECONDS) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl ArrowFile for ParquetFile {
    fn schema(&self) -> &Schema {
        self.declared.schema()
    }

    fn rows(&self) -> Option<usize> {
        self.declared.metadata().file_metadata().num_rows().try_into().ok()
    }

    fn reads_columns_apart(&self) -> bool {
        true
    }

    fn batches(&self, positions: &[usize], batch_rows: usize) -> Result<RecordBatches> {
        let mut far_dates = Vec::new();
        for &position in positions {
            if self.has_far_int96_dates(position)? {
                far_dates.push(position);
            }
        }
        if far_dates.is_empty() {
            return self.decoder(&self.decoded, positions, batch_rows);
        }
        let metadata = with_time_unit(&self.decoded, &far_dates, TimeUnit::Microsecond)?;
        self.decoder(&metadata, positions, batch_rows)
    }
}

/// Strings are decoded as views, which point into a page's dictionary and do not copy a value for
/// each row. Arrow dictionaries are avoided: the library cannot make one of booleans, and spells
/// one out wherever a batch spans two row groups.
fn decoded_type(declared: &DataType) -> DataType {
    match declared {
        DataType::Dictionary(_, values) => decoded_type(values),
        DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
        DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
        other => other.clone(),
    }
}

fn with_time_unit(
    metadata: &ArrowReaderMetadata,
    positions: &[usize],
    unit: TimeUnit,
) -> Result<ArrowReaderMetadata> {
    with_types(metadata, |position, data_type| match positions.contains(&position) {
        true => DataType::Timestamp(unit, None),
        false => data_type.clone(),
    })
}

/// The metadata with the type that `new_type` gives for each column's position and present type.
fn with_types(
    metadata: &ArrowReaderMetadata,
    new_type: impl Fn(usize, &DataType) -> DataType,
) -> Result<ArrowReaderMetadata> {
    let fields = metadata.schema().fields().iter().enumerate();
    let fields = fields.map(|(position, field)| {
        Field::clone(field).with_data_type(new_type(position, field.data_type()))
    });
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let options = ArrowReaderOptions::new().with_schema(schema);
    decode(KIND, || ArrowReaderMetadata::try_new(metadata.metadata().clone(), options))
}

fn build_reader(
    bytes: impl ChunkReader + 'static,
    metadata: &ArrowReaderMetadata,
    positions: &[usize],
    batch_rows: usize,
) -> std::result::Result<ParquetRecordBatchReader, ParquetError> {
    let pages = CheckedPages::new(bytes);
    let mask = ProjectionMask::roots(metadata.parquet_schema(), positions.to_vec());
    for row_group in metadata.metadata().row_groups() {
        let chunks = row_group.columns().iter().enumerate();
        let mut wanted = chunks.filter(|&(leaf, _)| mask.leaf_included(leaf));
        wanted.try_for_each(|(_, chunk)| pages.check_real_sizes(chunk))?;
    }
    ParquetRecordBatchReaderBuilder::new_with_metadata(pages, metadata.clone())
        .with_projection(mask)
        .with_batch_size(batch_rows)
        .build()
}
