//! Streams of bytes that are made on demand, such as the text of a sheet or of a zipped file.
//!
//! Only a few pieces of such a stream are in memory at once. An error of its producer reaches the
//! reader, and is never mistaken for the end of the stream.

use std::io::{self, BufWriter, Cursor, Read, Write};
use std::sync::mpsc::{self, SyncSender};
use std::thread;

use crate::{Error, Result};

/// The size of the pieces that a producer thread sends, which makes sending them cheap.
const PIECE_BYTES: usize = 64 << 10;

/// How many pieces a producer thread may be ahead of its reader.
const PIECES_AHEAD: usize = 8;

/// Bytes that are read once, in order.
pub(crate) type Stream = Box<dyn Read + Send>;

/// The stream of the pieces that `next_piece` gives, until it gives `None`.
pub(crate) fn from_pieces(
    next_piece: impl FnMut() -> Result<Option<Vec<u8>>> + Send + 'static,
) -> Stream {
    Box::new(PieceReader { next_piece, piece: Cursor::default(), has_ended: false })
}

/// The stream of what `produce` writes. It runs on a thread of its own, because the zip and Excel
/// libraries lend out readers that cannot be stored. Its writes fail once the stream is dropped.
pub(crate) fn from_producer(
    produce: impl FnOnce(&mut dyn Write) -> Result<()> + Send + 'static,
) -> Result<Stream> {
    let (sender, receiver) = mpsc::sync_channel(PIECES_AHEAD);
    thread::Builder::new().name("stumpwise-unpack".into()).spawn(move || {
        let mut writer = BufWriter::with_capacity(PIECE_BYTES, PieceWriter(sender.clone()));
        let outcome = produce(&mut writer).and_then(|()| Ok(writer.flush()?));
        // If the reader has gone, nobody is left to tell.
        _ = sender.send(outcome.map(|()| None));
    })?;
    Ok(from_pieces(move || receiver.recv().map_err(|_| Error::new("unpacking it failed"))?))
}

struct PieceReader<F> {
    next_piece: F,
    piece: Cursor<Vec<u8>>,
    has_ended: bool,
}

impl<F: FnMut() -> Result<Option<Vec<u8>>>> Read for PieceReader<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.piece.read(buffer)?;
            if count > 0 || buffer.is_empty() || self.has_ended {
                return Ok(count);
            }
            match (self.next_piece)().map_err(io::Error::other)? {
                Some(piece) => self.piece = Cursor::new(piece),
                None => self.has_ended = true,
            }
        }
    }
}

struct PieceWriter(SyncSender<Result<Option<Vec<u8>>>>);

impl Write for PieceWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.send(Ok(Some(bytes.to_vec()))).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
