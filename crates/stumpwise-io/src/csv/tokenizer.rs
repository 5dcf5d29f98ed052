//! Splits text into cells.
//!
//! The rules are RFC 4180's, with any line end and with spaces allowed around quotes. The tokenizer
//! is our own so that a number can be parsed in the same pass that finds its end, and so that a
//! quote which is never closed is an error, not one long cell.
//!
//! *Padding* is spaces and tabs around a cell that are not the delimiter. A quote opens a quoted
//! cell only at the start of a cell, after any padding. Anywhere else it is text.

use std::borrow::Cow;

use crate::DecimalMark;

/// The longest number with a decimal comma that the fast path reads. A float needs 24 bytes.
const MAX_PLAIN_NUMBER_BYTES: usize = 32;

/// The characters that separate and quote cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Dialect {
    pub delimiter: u8,
    pub quote: Option<u8>,
    /// Whether `\"` in a quoted cell stands for a quote, as R's `write.table` has it.
    pub has_escaped_quotes: bool,
    /// Whether a line break inside quotes counts as a line. It does not in text that we made of
    /// another format, whose own line numbers must hold.
    pub counts_quoted_lines: bool,
}

/// Whether a character can be a delimiter or a quote.
pub(crate) fn can_be_delimiter(byte: u8) -> bool {
    byte.is_ascii() && !byte.is_ascii_alphanumeric() && !b"\r\n.+-".contains(&byte)
}

fn is_line_end(byte: u8) -> bool {
    byte == b'\n' || byte == b'\r'
}

/// Whether a text starts with a comment as NumPy writes it. `#N/A` and `#12` are cells.
#[inline]
pub(super) fn is_comment(text: &str) -> bool {
    matches!(text.as_bytes(), [b'#'] | [b'#', b' ' | b'\r' | b'\n', ..])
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

/// Appends `text` as a quoted cell of [`Dialect::GENERATED`].
pub(crate) fn quote_cell(text: &str, out: &mut String) {
    out.push('"');
    out.push_str(&if text.contains('"') {
        text.replace('"', "\"\"").into()
    } else {
        Cow::from(text)
    });
    out.push('"');
}

impl Dialect {
    /// The dialect of the text that we make of a sheet or an ARFF file.
    pub const GENERATED: Self = Self { counts_quoted_lines: false, ..Self::new(b',', Some(b'"')) };

    pub const fn new(delimiter: u8, quote: Option<u8>) -> Self {
        Self { delimiter, quote, has_escaped_quotes: delimiter == b' ', counts_quoted_lines: true }
    }

    /// The position of the quote that closes the one at `open`. Two in a row stand for one.
    pub fn closing_quote(self, bytes: &[u8], open: usize) -> Option<usize> {
        let mut from = open + 1;
        loop {
            let at = from + memchr::memchr(bytes[open], &bytes[from..])?;
            if self.has_escaped_quotes && bytes[at - 1] == b'\\' {
                from = at + 1;
            } else if bytes.get(at + 1) == Some(&bytes[open]) {
                from = at + 2;
            } else {
                return Some(at);
            }
        }
    }

    fn ends_cell(self, byte: u8) -> bool {
        byte == self.delimiter || is_line_end(byte)
    }

    fn is_padding(self, byte: u8) -> bool {
        byte != self.delimiter && (byte == b' ' || byte == b'\t')
    }

    /// The position after the last line end that is outside quotes, in text that starts with a
    /// row. It jumps from quote to quote, which is far faster than splitting the cells.
    pub fn end_of_whole_rows(self, bytes: &[u8]) -> Option<usize> {
        // A CR at the very end may be half of a line end.
        let bytes = bytes.strip_suffix(b"\r").unwrap_or(bytes);
        let mut from = 0;
        let mut end = None;
        loop {
            let next_quote = self.quote.and_then(|quote| memchr::memchr(quote, &bytes[from..]));
            let next_quote = next_quote.map(|distance| from + distance);
            let unquoted = &bytes[from..next_quote.unwrap_or(bytes.len())];
            if let Some(last_line_end) = unquoted.iter().rposition(|&byte| is_line_end(byte)) {
                end = Some(from + last_line_end + 1);
            }
            let Some(quote) = next_quote else { return end };
            let before = bytes[..quote].iter().rfind(|&&byte| !self.is_padding(byte));
            let opens_cell = before.is_none_or(|&byte| self.ends_cell(byte));
            let close = if opens_cell { self.closing_quote(bytes, quote) } else { Some(quote) };
            let Some(close) = close else { return end };
            from = close + 1;
        }
    }
}

/// Reads cells one after another from a text of whole rows.
pub(crate) struct Tokenizer<'a> {
    text: &'a str,
    dialect: Dialect,
    /// How many bytes have been read.
    pub offset: usize,
    /// How many line ends have been read.
    pub line: u64,
}

impl<'a> Tokenizer<'a> {
    pub fn new(text: &'a str, dialect: Dialect) -> Self {
        Self { text, dialect, offset: 0, line: 0 }
    }

    #[inline]
    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.offset..]
    }

    pub fn is_done(&self) -> bool {
        self.offset == self.text.len()
    }

    /// Moves past the next line if it is blank, and returns whether it was. With
    /// `also_empty_cells`, a line such as `,,""` counts as blank too.
    #[inline]
    pub fn skip_empty_row(&mut self, also_empty_cells: bool) -> bool {
        let (rest, Dialect { delimiter, quote, .. }) = (self.rest(), self.dialect);
        let mut length = 0;
        loop {
            length += match rest[length..] {
                [] | [b'\r' | b'\n', ..] => break,
                [byte, ..]
                    if self.dialect.is_padding(byte) || also_empty_cells && byte == delimiter =>
                {
                    1
                }
                [open, close, ..] if also_empty_cells && Some(open) == quote && close == open => 2,
                _ => return false,
            };
        }
        self.offset += length;
        self.finish_cell();
        true
    }

    /// Moves past the next line if it is a comment, and returns whether it was.
    #[inline]
    pub fn skip_comment(&mut self) -> bool {
        let rest = &self.text[self.offset..];
        if !is_comment(rest) {
            return false;
        }
        self.offset += lines(rest).next().map_or(0, str::len);
        self.line += 1;
        true
    }

    /// The fast path: moves past the next cell if it holds only a number, perhaps in quotes, whose
    /// magnitude is below `limit`. Otherwise it stays where it is.
    #[inline]
    pub fn plain_number(&mut self, mark: DecimalMark, limit: f64) -> Option<f64> {
        let rest = self.rest();
        let quote_bytes =
            usize::from(rest.first().is_some_and(|&byte| Some(byte) == self.dialect.quote));
        let (value, length): (f64, _) = match mark {
            DecimalMark::Point => fast_float2::parse_partial(&rest[quote_bytes..]).ok()?,
            DecimalMark::Comma if self.dialect.delimiter == b',' && quote_bytes == 0 => {
                return None;
            }
            DecimalMark::Comma => {
                // The float parser knows only points. Swapping the marks also makes it stop at a
                // point, which groups thousands here and so needs the slow path.
                let swapped =
                    rest[quote_bytes..].first_chunk::<MAX_PLAIN_NUMBER_BYTES>()?.map(|byte| {
                        match byte {
                            b',' => b'.',
                            b'.' => b',',
                            other => other,
                        }
                    });
                fast_float2::parse_partial(swapped).ok()?
            }
        };
        let end = length + 2 * quote_bytes;
        let is_closed = quote_bytes == 0 || rest.get(end - 1) == rest.first();
        let fills_cell =
            is_closed && rest.get(end).is_none_or(|&byte| self.dialect.ends_cell(byte));
        (fills_cell && value.abs() < limit).then(|| {
            self.offset += end;
            value
        })
    }

    /// Moves past the next cell, and gives its text without quotes and outer spaces.
    #[inline]
    pub fn cell(&mut self) -> Result<Cow<'a, str>, &'static str> {
        let (start, rest) = (self.offset, self.rest());
        let padding = rest.iter().take_while(|&&byte| self.dialect.is_padding(byte)).count();
        if self.dialect.quote.is_some() && rest.get(padding).copied() == self.dialect.quote {
            return self.quoted_cell(start + padding);
        }
        self.move_to_cell_end();
        Ok(trimmed(&self.text[start..self.offset]).into())
    }

    fn quoted_cell(&mut self, open: usize) -> Result<Cow<'a, str>, &'static str> {
        let close = self.dialect.closing_quote(self.text.as_bytes(), open).ok_or(
            "a quote is never closed: the file is cut off, \
             or its quotes are only text (--no-quote)",
        )?;
        let (quote, inner) = (&self.text[open..=open], &self.text[open + 1..close]);
        let line_ends = count_lines(inner.as_bytes());
        self.offset = close + 1;
        self.move_to_cell_end();
        if !trimmed(&self.text[close + 1..self.offset]).is_empty() {
            // A cell such as `"Big" Joe` is text. Across lines, it would swallow rows.
            return match line_ends {
                0 => Ok(trimmed(&self.text[open..self.offset]).into()),
                _ => Err("a quote is not closed where its cell ends; \
                     if quotes are only text, give --no-quote"),
            };
        }
        if self.dialect.counts_quoted_lines {
            self.line += line_ends;
        }
        let inner = trimmed(inner);
        if !inner.contains(quote) {
            return Ok(inner.into());
        }
        let doubled = quote.repeat(2);
        Ok(match self.dialect.has_escaped_quotes {
            true => inner.replace(&format!("\\{quote}"), &doubled).replace(&doubled, quote).into(),
            false => inner.replace(&doubled, quote).into(),
        })
    }

    #[inline]
    fn move_to_cell_end(&mut self) {
        self.offset +=
            self.rest().iter().take_while(|&&byte| !self.dialect.ends_cell(byte)).count();
    }

    /// After a cell, moves past its delimiter or its line end. Returns whether the row has more cells.
    #[inline]
    pub fn finish_cell(&mut self) -> bool {
        let (length, more) = match *self.rest() {
            [byte, ..] if byte == self.dialect.delimiter => (1, true),
            [] => return false,
            [b'\r', b'\n', ..] => (2, false),
            _ => (1, false),
        };
        self.offset += length;
        self.line += u64::from(!more);
        more
    }

    /// Moves past the rest of the row, and gives its cells.
    pub fn row(&mut self) -> Result<Vec<Cow<'a, str>>, &'static str> {
        let mut cells = vec![self.cell()?];
        while self.finish_cell() {
            // The limit is reported by whoever counts the cells; this only bounds the memory.
            let cell = self.cell()?;
            if cells.len() <= stumpwise::limits::COLUMNS {
                cells.push(cell);
            }
        }
        Ok(cells)
    }
}

/// A cell without its outer whitespace, or the NUL bytes that some programs pad with.
#[inline]
fn trimmed(cell: &str) -> &str {
    cell.trim_matches(|c: char| c.is_whitespace() || c == '\0')
}
