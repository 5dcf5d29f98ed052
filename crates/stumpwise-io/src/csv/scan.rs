//! Splits text into cells.
//!
//! The rules are RFC 4180's, with any line end and with spaces allowed around quotes. The scanner
//! is our own so that a number can be parsed in the same pass that finds its end, and so that a
//! quote which is never closed is an error, not one long cell.

use std::borrow::Cow;

use crate::Decimal;

/// How cells are set apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Dialect {
    pub delimiter: u8,
    pub quote: Option<u8>,
}

/// Whether a character can be a delimiter or a quote.
pub(crate) fn can_be_mark(byte: u8) -> bool {
    byte.is_ascii() && !byte.is_ascii_alphanumeric() && !b"\r\n.+-".contains(&byte)
}

fn is_line_end(byte: u8) -> bool {
    byte == b'\n' || byte == b'\r'
}

/// The number of line ends, of which CR LF is one.
pub(crate) fn count_lines(bytes: &[u8]) -> u64 {
    let ends = memchr::memchr2_iter(b'\n', b'\r', bytes);
    ends.filter(|&at| !bytes[at..].starts_with(b"\r\n")).count() as u64
}

/// The lines of a text, each with its line end.
pub(crate) fn lines(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let end = memchr::memchr2(b'\n', b'\r', text.as_bytes());
        let end = end.map(|at| at + 1 + usize::from(text[at..].starts_with("\r\n")));
        let line;
        (line, text) = text.split_at(end.unwrap_or(text.len()));
        Some(line).filter(|line| !line.is_empty())
    })
}

/// The position of the quote that closes the one at `open`. Two in a row stand for one.
fn closing_quote(bytes: &[u8], open: usize) -> Option<usize> {
    let mut from = open + 1;
    loop {
        let at = from + memchr::memchr(bytes[open], &bytes[from..])?;
        if bytes.get(at + 1) != Some(&bytes[open]) {
            return Some(at);
        }
        from = at + 2;
    }
}

impl Dialect {
    fn ends_cell(self, byte: u8) -> bool {
        byte == self.delimiter || is_line_end(byte)
    }

    fn is_padding(self, byte: u8) -> bool {
        byte != self.delimiter && (byte == b' ' || byte == b'\t')
    }

    /// The length of the rows that are sure to be whole, in text that starts with a row.
    pub fn cut(self, bytes: &[u8]) -> Option<usize> {
        // A CR at the very end may be half of a line end.
        let bytes = bytes.strip_suffix(b"\r").unwrap_or(bytes);
        let (mut from, mut cut) = (0, None);
        loop {
            let quote = self.quote.and_then(|quote| memchr::memchr(quote, &bytes[from..]));
            let plain = &bytes[from..quote.map_or(bytes.len(), |at| from + at)];
            cut = plain.iter().rposition(|&byte| is_line_end(byte)).map(|at| from + at + 1).or(cut);
            let Some(open) = quote.map(|at| from + at) else { return cut };
            let before = bytes[..open].iter().rfind(|&&byte| !self.is_padding(byte));
            let opens = before.is_none_or(|&byte| self.ends_cell(byte));
            let Some(close) = (if opens { closing_quote(bytes, open) } else { Some(open) }) else {
                return cut;
            };
            from = close + 1;
        }
    }
}

/// A position in a text of whole rows.
pub(crate) struct Scanner<'a> {
    text: &'a str,
    dialect: Dialect,
    /// The bytes passed.
    pub at: usize,
    /// The line ends passed.
    pub line: u64,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str, dialect: Dialect) -> Self {
        Self { text, dialect, at: 0, line: 0 }
    }

    #[inline]
    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    pub fn is_done(&self) -> bool {
        self.at == self.text.len()
    }

    /// Moves past the next line if it is blank, or if `bare_too` and it has only empty cells.
    #[inline]
    pub fn skip_empty_row(&mut self, bare_too: bool) -> bool {
        let (rest, Dialect { delimiter, quote }) = (self.rest(), self.dialect);
        let mut length = 0;
        loop {
            length += match rest[length..] {
                [] | [b'\r' | b'\n', ..] => break,
                [byte, ..] if self.dialect.is_padding(byte) || bare_too && byte == delimiter => 1,
                [open, close, ..] if bare_too && Some(open) == quote && close == open => 2,
                _ => return false,
            };
        }
        self.at += length;
        self.has_more_cells();
        true
    }

    /// Moves past the next cell if it is only a number, below `limit` in size, and its quotes.
    #[inline]
    pub fn plain_number(&mut self, mark: Decimal, limit: f64) -> Option<f64> {
        let rest = self.rest();
        let quotes =
            usize::from(rest.first().is_some_and(|&byte| Some(byte) == self.dialect.quote));
        let (value, length): (f64, _) = match mark {
            Decimal::Point => fast_float2::parse_partial(&rest[quotes..]).ok()?,
            Decimal::Comma if self.dialect.delimiter == b',' && quotes == 0 => return None,
            Decimal::Comma => {
                let swapped = rest[quotes..].first_chunk::<32>()?.map(|byte| match byte {
                    b',' => b'.',
                    b'.' => b',',
                    other => other,
                });
                fast_float2::parse_partial(swapped).ok()?
            }
        };
        let end = length + 2 * quotes;
        let is_closed = quotes == 0 || rest.get(end - 1) == rest.first();
        let is_all = is_closed && rest.get(end).is_none_or(|&byte| self.dialect.ends_cell(byte));
        (is_all && value.abs() < limit).then(|| {
            self.at += end;
            value
        })
    }

    /// Moves past the next cell, and gives its text without quotes and outer spaces.
    #[inline]
    pub fn cell(&mut self) -> Result<Cow<'a, str>, &'static str> {
        let (start, rest) = (self.at, self.rest());
        let padding = rest.iter().take_while(|&&byte| self.dialect.is_padding(byte)).count();
        if self.dialect.quote.is_some() && rest.get(padding).copied() == self.dialect.quote {
            return self.quoted_cell(start + padding);
        }
        self.move_to_cell_end();
        Ok(trimmed(&self.text[start..self.at]).into())
    }

    fn quoted_cell(&mut self, open: usize) -> Result<Cow<'a, str>, &'static str> {
        let close = closing_quote(self.text.as_bytes(), open).ok_or(
            "a quote is never closed: the file is cut off, \
             or its quotes are only text (--no-quote)",
        )?;
        let (quote, inner) = (&self.text[open..=open], &self.text[open + 1..close]);
        let line_ends = count_lines(inner.as_bytes());
        self.at = close + 1;
        self.move_to_cell_end();
        if !trimmed(&self.text[close + 1..self.at]).is_empty() {
            // A cell such as `"Big" Joe` is text. Across lines, it would swallow rows.
            return match line_ends {
                0 => Ok(trimmed(&self.text[open..self.at]).into()),
                _ => Err("a quote is not closed where its cell ends; \
                     if quotes are only text, give --no-quote"),
            };
        }
        self.line += line_ends;
        let inner = trimmed(inner);
        Ok(if inner.contains(quote) {
            inner.replace(&quote.repeat(2), quote).into()
        } else {
            inner.into()
        })
    }

    #[inline]
    fn move_to_cell_end(&mut self) {
        self.at += self.rest().iter().take_while(|&&byte| !self.dialect.ends_cell(byte)).count();
    }

    /// After a cell, moves past its delimiter or the end of its row, and tells which it was.
    #[inline]
    pub fn has_more_cells(&mut self) -> bool {
        let (length, more) = match *self.rest() {
            [byte, ..] if byte == self.dialect.delimiter => (1, true),
            [] => return false,
            [b'\r', b'\n', ..] => (2, false),
            _ => (1, false),
        };
        self.at += length;
        self.line += u64::from(!more);
        more
    }

    /// Moves past the rest of the row, and gives its cells.
    pub fn row(&mut self) -> Result<Vec<Cow<'a, str>>, &'static str> {
        let mut cells = vec![self.cell()?];
        while self.has_more_cells() {
            // The limit is reported by whoever counts the cells; this only bounds the memory.
            let cell = self.cell()?;
            if cells.len() <= stumpwise::limits::COLUMNS {
                cells.push(cell);
            }
        }
        Ok(cells)
    }
}

#[inline]
fn trimmed(cell: &str) -> &str {
    cell.trim_matches(|c: char| c.is_whitespace() || c == '\0')
}
