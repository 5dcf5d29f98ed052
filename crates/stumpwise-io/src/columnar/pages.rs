//! Holds what one Parquet page unpacks to within the [`UnpackLimit`].
//!
//! The library allocates the size that a page's header claims, which [`CheckedPages`] checks. With
//! Snappy, Zstandard and raw LZ4 it then unpacks no more than that. With gzip, Brotli and the older
//! LZ4 codec it unpacks whatever the page really holds, which it also measures first.

use std::io::{self, Chain, Cursor, Read};
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::Compression;
use parquet::column::page::Page;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use crate::damage::UnpackLimit;

/// The most that the formats allow a byte to unpack to. Brotli has no such bound to speak of.
const MAX_GZIP_RATIO: u64 = 1032;
const MAX_LZ4_RATIO: u64 = 255;

/// The bytes that the Brotli decoder reads at a time.
const BROTLI_BUFFER_BYTES: usize = 1 << 16;

/// A file that checks the size in each page's header. The library asks for a reader at each header,
/// and so that is where the claim is checked.
pub(super) struct CheckedPages<R> {
    bytes: Arc<R>,
    size: u64,
}

impl<R: ChunkReader> CheckedPages<R> {
    pub fn new(bytes: R) -> Self {
        Self { size: bytes.len(), bytes: Arc::new(bytes) }
    }

    fn limit(&self) -> UnpackLimit {
        UnpackLimit::new(self.size, "save it with smaller pages")
    }

    fn check_page_size(&self, bytes: u64) -> Result<()> {
        let checked = self.limit().add(bytes);
        checked.map_err(|error| ParquetError::General(format!("at one page, {}", error.problem)))
    }

    /// Unpacks each page of a column chunk that could be past the limit, and keeps none of it.
    pub fn check_real_sizes(&self, chunk: &ColumnChunkMetaData) -> Result<()> {
        let (codec, limit) = (chunk.compression(), self.limit().remaining());
        let max_ratio = match codec {
            Compression::BROTLI(_) => u64::MAX,
            Compression::GZIP(_) => MAX_GZIP_RATIO,
            Compression::LZ4 => MAX_LZ4_RATIO,
            _ => return Ok(()),
        };
        let could_pass_limit = |packed: u64| packed.saturating_mul(max_ratio) > limit;
        if !could_pass_limit(chunk.byte_range().1) {
            return Ok(());
        }
        // If the library takes the chunk for uncompressed, it gives the pages as they are stored.
        let stored = chunk.clone().into_builder().set_compression(Compression::UNCOMPRESSED);
        for page in SerializedPageReader::new(self.bytes.clone(), &stored.build()?, 0, None)? {
            let page = page?;
            let packed = packed_part(&page);
            if could_pass_limit(packed.len() as u64) {
                let mut unpacked = unpacker(codec, packed)?.take(limit + 1);
                // Damage is left to the library, which meets it after as many bytes. Most pages of
                // the older LZ4 codec are no frames at all, and it reads those within their claim.
                _ = io::copy(&mut unpacked, &mut io::sink());
                self.check_page_size(limit + 1 - unpacked.limit())?;
            }
        }
        Ok(())
    }
}

/// The compressed bytes of a page. In version 2 of data pages, they follow the levels.
fn packed_part(page: &Page) -> &[u8] {
    match page {
        Page::DataPageV2 { is_compressed: false, .. } => &[],
        Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
            let levels = *def_levels_byte_len as usize + *rep_levels_byte_len as usize;
            buf.get(levels..).unwrap_or_default()
        }
        _ => page.buffer(),
    }
}

fn unpacker<'a>(codec: Compression, packed: &'a [u8]) -> Result<Box<dyn Read + 'a>> {
    Ok(match (codec, packed) {
        // RFC 7932 forbids these first seven bits. The decoder takes them for an extension in which
        // the stream may ask for a window of 1 GiB.
        (Compression::BROTLI(_), [first, ..]) if first & 0x7f == 0x11 => {
            return Err(ParquetError::General("a Brotli page asks for too large a window".into()));
        }
        (Compression::BROTLI(_), _) => {
            Box::new(brotli::Decompressor::new(packed, BROTLI_BUFFER_BYTES))
        }
        (Compression::GZIP(_), _) => Box::new(flate2::read::MultiGzDecoder::new(packed)),
        _ => Box::new(lz4_flex::frame::FrameDecoder::new(packed)),
    })
}

impl<R: ChunkReader> Length for CheckedPages<R> {
    fn len(&self) -> u64 {
        self.size
    }
}

impl<R: ChunkReader> ChunkReader for CheckedPages<R> {
    type T = Chain<Cursor<Vec<u8>>, R::T>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        let mut reader = self.bytes.get_read(start)?;
        let mut head = Vec::new();
        // The page's type takes two bytes, and its size at most six.
        reader.by_ref().take(8).read_to_end(&mut head)?;
        self.check_page_size(claimed_page_bytes(&head).unwrap_or(0))?;
        Ok(Cursor::new(head).chain(reader))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        self.bytes.get_bytes(start, length)
    }
}

/// The second field of a page's header. In Thrift's compact encoding, 0x15 starts the next field if
/// that is an integer, which follows doubled, seven bits to a byte, the lowest first.
fn claimed_page_bytes(header: &[u8]) -> Option<u64> {
    let [0x15, _page_type, 0x15, size @ ..] = header else { return None };
    let last = size.iter().position(|byte| byte & 0x80 == 0)?;
    let doubled =
        size[..=last].iter().rev().fold(0, |high, byte| high << 7 | u64::from(byte & 0x7f));
    Some(doubled / 2)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use parquet::basic::{Encoding, Type};
    use parquet::column::page::{CompressedPage, PageWriter};
    use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
    use parquet::schema::types::{self, ColumnDescriptor};

    use super::*;
    use crate::damage::ALWAYS_UNPACKED_BYTES;

    /// Checks a chunk of one page, which claims to unpack to a single byte.
    fn check_page(codec: Compression, packed: Vec<u8>) -> Result<()> {
        let (buf, encoding) = (packed.into(), Encoding::PLAIN);
        let page = Page::DictionaryPage { buf, num_values: 1, encoding, is_sorted: false };
        let mut file = TrackedWrite::new(Vec::new());
        SerializedPageWriter::new(&mut file).write_page(CompressedPage::new(page, 1))?;
        let file = Bytes::from(file.into_inner()?);
        let leaf = Arc::new(types::Type::primitive_type_builder("a", Type::INT32).build()?);
        let chunk =
            ColumnChunkMetaData::builder(Arc::new(ColumnDescriptor::new(leaf, 0, 0, "a".into())))
                .set_compression(codec)
                .set_total_compressed_size(file.len() as i64);
        CheckedPages::new(file).check_real_sizes(&chunk.build()?)
    }

    // No writer of today makes these two kinds of page, so the tests in Python cannot.
    #[test]
    fn a_page_of_lz4_frames_is_held_to_the_limit() {
        let mut frames = lz4_flex::frame::FrameEncoder::new(Vec::new());
        frames.write_all(&vec![0; ALWAYS_UNPACKED_BYTES as usize + 1]).unwrap();
        let error = check_page(Compression::LZ4, frames.finish().unwrap()).unwrap_err();
        assert!(error.to_string().contains("more than the limit"), "{error}");
        assert!(check_page(Compression::LZ4, vec![7; 1 << 19]).is_ok());
    }

    #[test]
    fn a_brotli_page_cannot_ask_for_a_large_window() {
        let error =
            check_page(Compression::BROTLI(Default::default()), vec![0x11, 30]).unwrap_err();
        assert!(error.to_string().contains("window"), "{error}");
    }
}
