//! Splits a stream of text into blocks, and parses the blocks in parallel.
//!
//! A *block* is a few hundred kilobytes of whole rows. A *group* is the blocks that are parsed
//! before their results are handed on, and it bounds the memory in use. The *sample* is the start
//! of the text, from which the format is detected; looking at it consumes nothing.
//!
//! Results come in the order of the file, whatever the number of threads. A block's parser counts
//! rows and lines from 0, and this module turns them into places in the file.

use std::io::Read;
use std::sync::{Mutex, PoisonError};

use stumpwise::{Threads, limits};

use crate::csv::{Dialect, count_lines, lines};
use crate::error::{LineRun, RowPlaces};
use crate::reader::ReadMode;
use crate::stream::Stream;
use crate::{Error, Result};

/// The longest line of a text file, with any line breaks inside its quotes.
pub const MAX_LINE_BYTES: usize = 128 << 20;

/// Small enough for a block and its parsed columns to stay in a core's cache, as timed by
/// `python -m benchmarks.files`. The fuzzer's inputs are short, and need tiny blocks to have several.
const BLOCK_BYTES: usize = if cfg!(fuzzing) { 64 } else { 256 << 10 };

/// The blocks in a group, for each thread, when a file is read whole. Threads wait for one another
/// at the end of a group, so it should be long. `python -m benchmarks.files` times it.
const GROUP_BLOCKS_WHOLE: usize = 16;

/// The same when a file is streamed, where a group becomes a chunk and so should be small.
const GROUP_BLOCKS_STREAMING: usize = 2;

/// The sample grows past a block until it has this many lines: a header and a few rows.
const MIN_SAMPLE_LINES: u64 = 8;

/// What was parsed from one block.
#[derive(Default)]
pub(crate) struct ParsedBlock<T> {
    pub content: T,
    pub counter: RowCounter,
}

/// Counts rows and lines, and records which line each row is on.
#[derive(Default)]
pub(crate) struct RowCounter {
    pub rows: usize,
    pub lines: u64,
    runs: Vec<LineRun>,
}

impl RowCounter {
    /// Counts a row that starts on `line`.
    #[inline]
    pub fn add_row(&mut self, line: u64) {
        let continues_run = self.runs.last().is_some_and(|run| run.line_of(self.rows) == line);
        if !continues_run {
            self.runs.push(LineRun { first_row: self.rows, first_line: line });
        }
        self.rows += 1;
    }

    /// Adds the rows of a block that starts on `first_line` of the file.
    fn append(&mut self, block: &Self, first_line: u64) {
        self.runs.extend(block.runs.iter().map(|run| LineRun {
            first_row: self.rows + run.first_row,
            first_line: first_line + run.first_line,
        }));
        self.rows += block.rows;
    }

    pub fn into_places(self) -> RowPlaces {
        RowPlaces::Lines(self.runs)
    }
}

/// Why a block could not be parsed.
enum BlockError {
    /// The error's line counts from the block's start, from 0.
    InBlock(Error),
    /// The stream failed. If the error has a line, it is a line of the file.
    InStream(Error),
}

type BlockResult<T> = std::result::Result<T, BlockError>;

impl BlockError {
    /// The error with its place in the file, if the block starts on `first_line`.
    fn at_line(self, first_line: u64) -> Error {
        match self {
            Self::InBlock(error) => error.offset_line(first_line),
            Self::InStream(error) => error,
        }
    }
}

/// The text that is still to be parsed.
pub(crate) struct BlockReader {
    stream: Stream,
    /// Text that was taken from the stream, but is in no block yet. It starts with a row.
    buffer: Vec<u8>,
    stream_has_ended: bool,
    /// The number of the line that `buffer` starts on, from 1.
    line: u64,
    block_bytes: usize,
    /// It tells which line ends are inside quotes, and so cannot end a block.
    pub dialect: Dialect,
    /// Whether the text turned out to end in the middle of a line.
    pub ends_mid_line: bool,
}

impl BlockReader {
    /// `first_line` is the number that messages give the stream's first line.
    pub fn new(stream: Stream, first_line: u64) -> Self {
        Self {
            stream,
            buffer: Vec::new(),
            stream_has_ended: false,
            line: first_line,
            block_bytes: BLOCK_BYTES,
            dialect: Dialect::new(b' ', None),
            ends_mid_line: false,
        }
    }

    /// The number of the next line, from 1.
    pub fn line(&self) -> u64 {
        self.line
    }

    /// Makes blocks at least this long, for a table so wide that a usual block has too few rows.
    pub fn set_min_block_bytes(&mut self, bytes: usize) {
        self.block_bytes = BLOCK_BYTES.max(bytes);
    }

    /// The next whole lines, without moving past them: a block of them, and more if they are few.
    pub fn sample(&mut self) -> Result<&str> {
        let mut length = BLOCK_BYTES;
        self.fill_buffer(length)?;
        while !self.stream_has_ended
            && length < MAX_LINE_BYTES
            && count_lines(&self.buffer) < MIN_SAMPLE_LINES
        {
            length *= 2;
            self.fill_buffer(length)?;
        }
        let end = match self.stream_has_ended {
            true => Some(self.buffer.len()),
            false => Dialect { quote: None, ..self.dialect }.end_of_whole_rows(&self.buffer),
        };
        let end = end.ok_or_else(|| line_too_long().on_line(self.line))?;
        as_text(&self.buffer[..end]).map_err(|error| error.offset_line(self.line))
    }

    /// Moves past the first `bytes` bytes of the sample, which count as so many `lines`.
    pub fn skip(&mut self, bytes: usize, lines: u64) {
        self.line += lines;
        self.buffer.drain(..bytes);
    }

    /// Moves past `count` lines, or to the end of the text.
    pub fn skip_lines(&mut self, mut count: usize) -> Result<()> {
        while count > 0 && !self.sample()?.is_empty() {
            let lengths: Vec<usize> = lines(self.sample()?).take(count).map(str::len).collect();
            count -= lengths.len();
            self.skip(lengths.iter().sum(), lengths.len() as u64);
        }
        Ok(())
    }

    /// The next block, for a format that is rewritten before it is parsed.
    pub fn next_text(&mut self) -> Result<Option<String>> {
        let block = self.next_block().map_err(|error| error.at_line(self.line))?;
        let Some(block) = block else { return Ok(None) };
        let text = as_text(&block).map_err(|error| error.offset_line(self.line))?;
        self.line += count_lines(&block);
        Ok(Some(text.into()))
    }

    /// Parses one chunk's worth of blocks with `parse_block`, and hands each group of results to
    /// `collect`, in order.
    pub fn parse<T: Send>(
        &mut self,
        mode: ReadMode,
        threads: Threads,
        parse_block: impl Fn(&str) -> Result<ParsedBlock<T>> + Sync,
        mut collect: impl FnMut(Vec<T>) -> Result<()>,
    ) -> Result<RowCounter> {
        let blocks_per_thread = match mode {
            ReadMode::Whole => GROUP_BLOCKS_WHOLE,
            ReadMode::Streaming => GROUP_BLOCKS_STREAMING,
        };
        let group_blocks = threads.count() * blocks_per_thread;
        let mut total = RowCounter::default();
        while !self.is_done() && (mode == ReadMode::Whole || total.rows == 0) {
            // Once the stream has ended, the buffer holds the only block that is left.
            let threads = if self.stream_has_ended { Threads::ONE } else { threads };
            let mut contents = Vec::new();
            for block in self.parse_group(group_blocks, threads, &parse_block) {
                let block = block.map_err(|error| error.at_line(self.line))?;
                total.append(&block.counter, self.line);
                self.line += block.counter.lines;
                contents.push(block.content);
            }
            limits::check("rows", total.rows, limits::ROWS)?;
            collect(contents)?;
        }
        Ok(total)
    }

    fn is_done(&self) -> bool {
        self.stream_has_ended && self.buffer.is_empty()
    }

    /// Each thread reads its own next block under a lock, so that reading overlaps with parsing.
    /// Blocks are numbered as they are read, which restores their order afterwards.
    fn parse_group<T: Send>(
        &mut self,
        count: usize,
        threads: Threads,
        parse_block: &(impl Fn(&str) -> Result<ParsedBlock<T>> + Sync),
    ) -> Vec<BlockResult<ParsedBlock<T>>> {
        let shared = Mutex::new((self, 0));
        let parse_next = |_| {
            let (number, block) = {
                let mut guard = shared.lock().unwrap_or_else(PoisonError::into_inner);
                let (reader, blocks_read) = &mut *guard;
                *blocks_read += 1;
                (*blocks_read, reader.next_block().transpose()?)
            };
            let parse = |block: Vec<u8>| as_text(&block).and_then(parse_block);
            Some((number, block.and_then(|block| parse(block).map_err(BlockError::InBlock))))
        };
        let mut group: Vec<_> = threads.map(0..count, parse_next).into_iter().flatten().collect();
        group.sort_by_key(|(number, _)| *number);
        group.into_iter().map(|(_, parsed)| parsed).collect()
    }

    /// The next block, or `None` at the end of the text. An error ends the text.
    fn next_block(&mut self) -> BlockResult<Option<Vec<u8>>> {
        let block = self.take_whole_rows();
        if block.is_err() {
            self.stream_has_ended = true;
            self.buffer = Vec::new();
        }
        block.map(|block| Some(block).filter(|block| !block.is_empty()))
    }

    fn take_whole_rows(&mut self) -> BlockResult<Vec<u8>> {
        let mut length = self.block_bytes;
        loop {
            self.fill_buffer(length).map_err(BlockError::InStream)?;
            if self.stream_has_ended {
                self.ends_mid_line |= !matches!(self.buffer.last(), None | Some(b'\n' | b'\r'));
                return Ok(std::mem::take(&mut self.buffer));
            }
            if let Some(end) = self.dialect.end_of_whole_rows(&self.buffer) {
                let rest = self.buffer.split_off(end);
                return Ok(std::mem::replace(&mut self.buffer, rest));
            }
            if length >= MAX_LINE_BYTES {
                return Err(BlockError::InBlock(line_too_long().on_line(0)));
            }
            length = MAX_LINE_BYTES.min(length * 2);
        }
    }

    /// Reads until the buffer has `length` bytes, or the stream ends.
    fn fill_buffer(&mut self, length: usize) -> Result<()> {
        let wanted = length.saturating_sub(self.buffer.len());
        if !self.stream_has_ended {
            self.buffer.reserve(wanted);
            let found = self.stream.by_ref().take(wanted as u64).read_to_end(&mut self.buffer)?;
            self.stream_has_ended = found < wanted;
        }
        Ok(())
    }
}

fn line_too_long() -> Error {
    Error::new(format!(
        "the line is past the limit of {MAX_LINE_BYTES} bytes, or has a quote that is never closed"
    ))
}

fn as_text(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|error| {
        Error::new("the text is not UTF-8: give its --encoding, such as windows-1252 or gbk")
            .on_line(count_lines(&bytes[..error.valid_up_to()]))
    })
}
