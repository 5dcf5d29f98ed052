//! Decodes a Feather file, which is Arrow's IPC file format.
//!
//! The file's *footer* has the schema, and the place of each *message*: a dictionary or a record
//! batch. One message is in memory at a time, with the dictionaries. The library's own file reader
//! allocates whatever sizes the file claims, so this module checks them and uses only its decoder.

use std::io::SeekFrom;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_buffer::{Buffer, MutableBuffer};
use arrow_ipc::reader::{FileDecoder, read_footer_length};
use arrow_ipc::{Block, MetadataVersion};
use arrow_schema::{Schema, SchemaRef};

use super::{ArrowFile, RecordBatches};
use crate::Result;
use crate::damage::{UnpackLimit, damaged, decode};
use crate::input::{ReadSeek, Seekable};

const KIND: &str = "Feather file";

/// The file ends with the footer's length in four bytes, and `ARROW1`.
const TRAILER_BYTES: usize = 10;

pub(super) struct FeatherFile {
    bytes: Seekable,
    schema: SchemaRef,
    version: MetadataVersion,
    dictionaries: Vec<Block>,
    record_batches: Vec<Block>,
}

impl FeatherFile {
    pub fn open(bytes: &Seekable) -> Result<Self> {
        let mut file = MessageReader::new(bytes)?;
        let trailer_start = file.size as i64 - TRAILER_BYTES as i64;
        let mut trailer = [0; TRAILER_BYTES];
        trailer.copy_from_slice(&file.read_range(trailer_start, TRAILER_BYTES as i64)?);
        let length = decode(KIND, || read_footer_length(trailer))? as i64;
        let footer = file.read_range(trailer_start - length, length)?;
        let footer = decode(KIND, || arrow_ipc::root_as_footer(&footer))?;
        let schema = footer.schema().ok_or_else(|| damaged(KIND, "it has no schema"))?;
        if !schema.endianness().equals_to_target_endianness() {
            return Err(damaged(KIND, "it has another byte order than this machine"));
        }
        Ok(Self {
            bytes: bytes.clone(),
            schema: Arc::new(decode(KIND, || arrow_ipc::convert::try_fb_to_schema(schema))?),
            version: footer.version(),
            dictionaries: footer.dictionaries().into_iter().flatten().copied().collect(),
            record_batches: footer.recordBatches().into_iter().flatten().copied().collect(),
        })
    }
}

impl ArrowFile for FeatherFile {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn rows(&self) -> Option<usize> {
        None
    }

    fn reads_columns_apart(&self) -> bool {
        false
    }

    fn batches(&self, positions: &[usize], batch_rows: usize) -> Result<RecordBatches> {
        let mut file = MessageReader::new(&self.bytes)?;
        let mut decoder =
            FileDecoder::new(self.schema.clone(), self.version).with_projection(positions.to_vec());
        for block in &self.dictionaries {
            let message = file.read_message(block)?;
            decode(KIND, || decoder.read_dictionary(block, &message))?;
        }
        let mut blocks = self.record_batches.clone().into_iter();
        // The rows of the last message that have not been handed on.
        let mut rest: Option<RecordBatch> = None;
        let mut next_batch = move || loop {
            if let Some(batch) = rest.take().filter(|batch| batch.num_rows() > 0) {
                let rows = batch.num_rows().min(batch_rows);
                rest = Some(batch.slice(rows, batch.num_rows() - rows));
                return Ok(Some(batch.slice(0, rows)));
            }
            let Some(block) = blocks.next() else { return Ok(None) };
            let message = file.read_message(&block)?;
            let batch = decode(KIND, || decoder.read_record_batch(&block, &message))?;
            rest = Some(batch.ok_or_else(|| damaged(KIND, "a record batch is missing"))?);
        };
        Ok(Box::new(std::iter::from_fn(move || next_batch().transpose())))
    }
}

/// Reads ranges of the file, and holds what they unpack to within the limit.
struct MessageReader {
    reader: Box<dyn ReadSeek>,
    size: u64,
    limit: UnpackLimit,
}

impl MessageReader {
    fn new(bytes: &Seekable) -> Result<Self> {
        let size = bytes.size()?;
        let limit = UnpackLimit::new(size, "save it uncompressed, or as Parquet");
        Ok(Self { reader: bytes.reader()?, size, limit })
    }

    fn read_range(&mut self, start: i64, length: i64) -> Result<Buffer> {
        if start < 0 || length < 0 || start as u64 + length as u64 > self.size {
            return Err(damaged(KIND, "it points past its own end"));
        }
        let mut bytes = decode(KIND, || MutableBuffer::try_from_len_zeroed(length as usize))?;
        self.reader.seek(SeekFrom::Start(start as u64))?;
        self.reader.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }

    fn read_message(&mut self, block: &Block) -> Result<Buffer> {
        let length = block.bodyLength().saturating_add(block.metaDataLength().into());
        let message = self.read_range(block.offset(), length)?;
        let unpacked = unpacked_bytes(block, &message);
        self.limit.add(unpacked.ok_or_else(|| damaged(KIND, "a message is malformed"))?)?;
        Ok(message)
    }
}

/// The bytes that a message claims to unpack to, and at least one for each cell, since a column of
/// nulls has no bytes at all.
fn unpacked_bytes(block: &Block, bytes: &[u8]) -> Option<u64> {
    let (metadata, body) = bytes.split_at_checked(block.metaDataLength().try_into().ok()?)?;
    // The metadata follows its length, which newer files put after a marker.
    let metadata = metadata.strip_prefix(&[0xff; 4]).unwrap_or(metadata).get(4..)?;
    let message = arrow_ipc::root_as_message(metadata).ok()?;
    let dictionary = || message.header_as_dictionary_batch()?.data();
    let batch = message.header_as_record_batch().or_else(dictionary)?;
    let mut cells = u64::try_from(batch.length()).ok()?;
    for column in batch.nodes()? {
        cells = cells.saturating_add(column.length().try_into().ok()?);
    }
    let mut unpacked = bytes.len() as u64;
    if batch.compression().is_some() {
        for buffer in batch.buffers()?.iter().filter(|buffer| buffer.length() > 0) {
            // A compressed buffer starts with its unpacked length, or -1 if it is stored as it is.
            let prefix = body.get(usize::try_from(buffer.offset()).ok()?..)?.first_chunk()?;
            unpacked = unpacked.saturating_add(i64::from_le_bytes(*prefix).max(0) as u64);
        }
    }
    Some(unpacked.max(cells))
}
