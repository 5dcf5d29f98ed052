//! Cuts text into blocks of whole rows, and parses those side by side.

use std::io::Read;
use std::sync::{Mutex, PoisonError};

use stumpwise::{Threads, limits};

use crate::csv::{Dialect, count_lines, lines};
use crate::error::Places;
use crate::input::Stream;
use crate::source::Amount;
use crate::{Error, Result};

/// The longest line of a text file, with any line breaks inside its quotes.
pub const LINE_BYTES: usize = 128 << 20;

/// Small enough for a block and its parsed columns to stay in a core's cache.
pub(crate) const BLOCK_BYTES: usize = if cfg!(fuzzing) { 64 } else { 256 << 10 };

/// What was parsed from a block. Rows and lines count from the block's start, from 0.
#[derive(Default)]
pub(crate) struct Parsed<T> {
    pub content: T,
    pub tally: Tally,
}

/// Counts rows, and keeps track of the lines that they are on.
#[derive(Default)]
pub(crate) struct Tally {
    pub rows: usize,
    pub lines: u64,
    starts: Vec<(usize, u64)>,
}

impl Tally {
    #[inline]
    pub fn add_row(&mut self, line: u64) {
        let follows = |&(row, start): &(usize, u64)| start + (self.rows - row) as u64 == line;
        if !self.starts.last().is_some_and(follows) {
            self.starts.push((self.rows, line));
        }
        self.rows += 1;
    }

    pub fn into_places(self) -> Places {
        Places::Lines(self.starts)
    }
}

/// The text that is still to be parsed.
pub(crate) struct Blocks {
    stream: Stream,
    pending: Vec<u8>,
    ended: bool,
    /// The number of the line that the next block starts on.
    line: u64,
    pub dialect: Dialect,
    pub block_bytes: usize,
    /// Whether the text turned out to end in the middle of a line.
    pub ends_mid_line: bool,
}

impl Blocks {
    pub fn new(stream: Stream) -> Self {
        Self {
            stream,
            pending: Vec::new(),
            ended: false,
            line: 1,
            dialect: Dialect { delimiter: b' ', quote: None },
            block_bytes: BLOCK_BYTES,
            ends_mid_line: false,
        }
    }

    pub fn line(&self) -> u64 {
        self.line
    }

    /// The next whole lines, without moving past them: a block of them, and more if they are few.
    pub fn sample(&mut self) -> Result<&str> {
        let mut length = BLOCK_BYTES;
        self.fill(length)?;
        while !self.ended && length < LINE_BYTES && count_lines(&self.pending) < 8 {
            length *= 2;
            self.fill(length)?;
        }
        let unquoted = Dialect { quote: None, ..self.dialect };
        let end = if self.ended { Some(self.pending.len()) } else { unquoted.cut(&self.pending) };
        let end = end.ok_or_else(|| too_long().on_line(self.line))?;
        as_text(&self.pending[..end]).map_err(|error| error.below(self.line))
    }

    /// Moves past the first `bytes` bytes of the sample.
    pub fn skip(&mut self, bytes: usize) {
        self.line += count_lines(&self.pending[..bytes]);
        self.pending.drain(..bytes);
    }

    pub fn skip_lines(&mut self, mut count: usize) -> Result<()> {
        while count > 0 && !self.sample()?.is_empty() {
            let lengths: Vec<usize> = lines(self.sample()?).take(count).map(str::len).collect();
            count -= lengths.len();
            self.skip(lengths.iter().sum());
        }
        Ok(())
    }

    /// Parses blocks until `amount` is reached, and hands them to `keep` in order, some at a time.
    pub fn parse<T: Send>(
        &mut self,
        amount: Amount,
        threads: Threads,
        parse: impl Fn(&str) -> Result<Parsed<T>> + Sync,
        mut keep: impl FnMut(Vec<T>),
    ) -> Result<Tally> {
        let mut total = Tally::default();
        let wave = threads.count() * if amount == Amount::All { 16 } else { 2 };
        while !(self.ended && self.pending.is_empty()) && (amount == Amount::All || total.rows == 0)
        {
            let threads = if self.ended { Threads::ONE } else { threads };
            let mut contents = Vec::new();
            for parsed in self.parse_wave(wave, threads, &parse) {
                let Parsed { content, tally } = parsed.map_err(|error| error.below(self.line))?;
                let starts = tally.starts.iter();
                total.starts.extend(starts.map(|(row, line)| (total.rows + row, self.line + line)));
                total.rows += tally.rows;
                self.line += tally.lines;
                contents.push(content);
            }
            limits::check("rows", total.rows, limits::ROWS)?;
            keep(contents);
        }
        Ok(total)
    }

    /// Each thread reads its own next block, so that reading overlaps with parsing.
    fn parse_wave<T: Send>(
        &mut self,
        count: usize,
        threads: Threads,
        parse: &(impl Fn(&str) -> Result<Parsed<T>> + Sync),
    ) -> Vec<Result<Parsed<T>>> {
        let shared = Mutex::new((self, 0));
        let parse_next = |_| {
            let (block, turn) = {
                let (blocks, turn) = &mut *shared.lock().unwrap_or_else(PoisonError::into_inner);
                *turn += 1;
                (blocks.next_block().transpose()?, *turn)
            };
            Some((turn, block.and_then(|block| parse(as_text(&block)?))))
        };
        let mut wave: Vec<_> = threads.map(0..count, parse_next).into_iter().flatten().collect();
        wave.sort_by_key(|(turn, _)| *turn);
        wave.into_iter().map(|(_, parsed)| parsed).collect()
    }

    fn next_block(&mut self) -> Result<Option<Vec<u8>>> {
        let block = self.cut_block();
        if block.is_err() {
            (self.ended, self.pending) = (true, Vec::new());
        }
        block.map(|block| Some(block).filter(|block| !block.is_empty()))
    }

    fn cut_block(&mut self) -> Result<Vec<u8>> {
        let mut length = self.block_bytes;
        loop {
            self.fill(length)?;
            if self.ended {
                self.ends_mid_line |= !matches!(self.pending.last(), None | Some(b'\n' | b'\r'));
                return Ok(std::mem::take(&mut self.pending));
            }
            if let Some(end) = self.dialect.cut(&self.pending) {
                let rest = self.pending.split_off(end);
                return Ok(std::mem::replace(&mut self.pending, rest));
            }
            if length >= LINE_BYTES {
                return Err(too_long().on_line(0));
            }
            length = LINE_BYTES.min(length * 2);
        }
    }

    fn fill(&mut self, length: usize) -> Result<()> {
        let wanted = length.saturating_sub(self.pending.len());
        if !self.ended {
            self.pending.reserve(wanted);
            let found = self.stream.by_ref().take(wanted as u64).read_to_end(&mut self.pending)?;
            self.ended = found < wanted;
        }
        Ok(())
    }
}

fn too_long() -> Error {
    Error::new(format!(
        "the line is past the limit of {LINE_BYTES} bytes, or has a quote that is never closed"
    ))
}

fn as_text(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|error| {
        Error::new("the text is not UTF-8: give its --encoding, such as windows-1252 or gbk")
            .on_line(count_lines(&bytes[..error.valid_up_to()]))
    })
}
