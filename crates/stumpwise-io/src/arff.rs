//! Reads Weka's ARFF files, by rewriting their rows as CSV for the CSV reader.
//!
//! The header declares each *attribute*, which is a column: numeric, *nominal* (one of a list of
//! categories), a string or a date. The declared types hold, so nothing is inferred, and only `?`
//! is a missing value. A *sparse* row, `{1 x, 4 y}`, lists only the values that are not the
//! default, which is 0 or an attribute's first category.
//!
//! A line of the file gives one line of CSV, so messages have the file's line numbers.

use std::borrow::Cow;

use foldhash::HashSet;
use stumpwise::limits;
use stumpwise::text::counted;

use crate::blocks::BlockReader;
use crate::csv::{CsvReader, DeclaredType, lines, quote_cell};
use crate::damage::ALWAYS_UNPACKED_BYTES;
use crate::detect::ReadContext;
use crate::error::quoted;
use crate::header::Header;
use crate::{Error, Result, stream};

/// Sparse rows are read as dense ones, which may take this many times their bytes. A table that is
/// sparser still would waste memory, and belongs in a LibSVM file.
const MAX_SPARSE_EXPANSION: u64 = 20;

/// The patterns of Java's `SimpleDateFormat`, longest first, and their `strftime` equivalents.
const DATE_PATTERNS: [(&str, &str); 20] = [
    ("yyyy", "%Y"),
    ("yy", "%y"),
    ("MMMM", "%B"),
    ("MMM", "%b"),
    ("MM", "%m"),
    ("M", "%m"),
    ("dd", "%d"),
    ("d", "%d"),
    ("HH", "%H"),
    ("H", "%H"),
    ("hh", "%I"),
    ("h", "%I"),
    ("mm", "%M"),
    ("ss", "%S"),
    ("SSS", "%3f"),
    ("EEE", "%a"),
    ("XXX", "%:z"),
    ("Z", "%z"),
    ("a", "%p"),
    ("%", "%%"),
];

/// Whether the first line that is no comment starts an ARFF header.
pub(crate) fn looks_like(sample: &str) -> bool {
    let mut lines = lines(sample).map(str::trim);
    let first = lines.find(|line| !line.is_empty() && !line.starts_with('%'));
    let keyword = first.and_then(|line| line.split_whitespace().next());
    keyword.is_some_and(|keyword| keyword.eq_ignore_ascii_case("@relation"))
}

pub(crate) fn open(mut blocks: BlockReader, context: ReadContext) -> Result<CsvReader> {
    let attributes = read_header(&mut blocks)?;
    let header = Header::new(attributes.iter().map(|attribute| attribute.name.clone()).collect())?;
    let types = attributes.iter().map(|attribute| attribute.declared_type.clone()).collect();
    let first_line = blocks.line();
    let mut rewriter =
        RowRewriter { attributes, line: first_line, bytes_read: 0, bytes_written: 0 };
    let csv = stream::from_pieces(move || {
        let Some(text) = blocks.next_text()? else { return Ok(None) };
        Ok(Some(rewriter.rewrite(&text)?.into_bytes()))
    });
    CsvReader::open_arff(BlockReader::new(csv, first_line), header, types, context)
}

struct Attribute {
    name: String,
    declared_type: DeclaredType,
    /// The categories of a nominal attribute.
    categories: Option<HashSet<String>>,
    /// The value of a sparse row that leaves it out, as a cell of CSV.
    default: String,
}

#[derive(PartialEq)]
enum Token<'a> {
    /// A name or value, without its quotes and escapes.
    Word(Cow<'a, str>),
    OpenBrace,
    CloseBrace,
}

/// Splits a line at spaces and commas, as Weka does, up to any comment.
fn tokenize(line: &str) -> Result<Vec<Token<'_>>> {
    let is_separator = |c: char| c == ',' || c.is_ascii_whitespace();
    let mut tokens = Vec::new();
    let mut rest = line;
    loop {
        rest = rest.trim_start_matches(is_separator);
        let (token, length) = match rest.chars().next() {
            None | Some('%') => return Ok(tokens),
            Some('{') => (Token::OpenBrace, 1),
            Some('}') => (Token::CloseBrace, 1),
            Some(quote @ ('\'' | '"')) => quoted_word(rest, quote)?,
            Some(_) => {
                let end = rest.find(|c| is_separator(c) || "{}%".contains(c));
                let word = &rest[..end.unwrap_or(rest.len())];
                (Token::Word(word.into()), word.len())
            }
        };
        tokens.push(token);
        limits::check("values on a line", tokens.len(), limits::COLUMNS)?;
        rest = &rest[length..];
    }
}

/// The word in the quotes that `text` starts with, and its length in `text`.
fn quoted_word(text: &str, quote: char) -> Result<(Token<'static>, usize)> {
    let mut word = String::new();
    let mut characters = text.char_indices().skip(1);
    while let Some((offset, character)) = characters.next() {
        match character {
            _ if character == quote => return Ok((Token::Word(word.into()), offset + 1)),
            '\\' => word.extend(characters.next().map(|(_, escaped)| match escaped {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                other => other,
            })),
            _ => word.push(character),
        }
    }
    Err(Error::new("a quote is never closed"))
}

/// Reads up to and including the line `@data`.
fn read_header(blocks: &mut BlockReader) -> Result<Vec<Attribute>> {
    let mut attributes = Vec::new();
    loop {
        let first_line = blocks.line();
        let text = blocks.sample()?;
        if text.is_empty() {
            return Err(Error::new("the file is cut off or is not ARFF: it has no line @data"));
        }
        let (mut bytes, mut line_count, mut is_done) = (0, 0, false);
        for line in lines(text) {
            is_done = read_header_line(line, &mut attributes)
                .map_err(|error| error.on_line(first_line + line_count))?;
            bytes += line.len();
            line_count += 1;
            if is_done {
                break;
            }
        }
        blocks.skip(bytes, line_count);
        if is_done {
            return Ok(attributes);
        }
    }
}

/// Returns whether the line ends the header.
fn read_header_line(line: &str, attributes: &mut Vec<Attribute>) -> Result<bool> {
    // The relation's name is not used, and often has stray quotes.
    if looks_like(line) {
        return Ok(false);
    }
    match &tokenize(line)?[..] {
        [] => Ok(false),
        [Token::Word(keyword)] if keyword.eq_ignore_ascii_case("@data") => {
            if attributes.is_empty() {
                return Err(Error::new("no @attribute comes before @data"));
            }
            Ok(true)
        }
        [Token::Word(keyword), Token::Word(name), declaration @ ..]
            if keyword.eq_ignore_ascii_case("@attribute") =>
        {
            let attribute = Attribute::new(name.trim(), declaration);
            attributes.push(attribute.map_err(|error| error.in_column(name))?);
            limits::check("columns", attributes.len(), limits::COLUMNS)?;
            Ok(false)
        }
        _ => Err(Error::new(format!("expected @attribute or @data, not {}", quoted(line.trim())))),
    }
}

impl Attribute {
    fn new(name: &str, declaration: &[Token]) -> Result<Self> {
        let plain = |declared_type, default: &str| Self {
            name: name.into(),
            declared_type,
            categories: None,
            default: default.into(),
        };
        match declaration {
            [Token::OpenBrace, categories @ .., Token::CloseBrace] => {
                let categories = words(categories)?;
                let mut default = String::new();
                quote_cell(categories.first().unwrap_or(&"?"), &mut default);
                Ok(Self {
                    categories: Some(categories.iter().map(|name| name.trim().into()).collect()),
                    ..plain(DeclaredType::Categories, &default)
                })
            }
            // Some files put a range after `integer` or `real`, which Weka ignores too.
            [Token::Word(kind), rest @ ..] => match (kind.to_ascii_lowercase().as_str(), rest) {
                ("numeric" | "real" | "integer", _) => Ok(plain(DeclaredType::Number, "0")),
                ("string", []) => Ok(plain(DeclaredType::Categories, "?")),
                ("date", []) => Ok(plain(DeclaredType::Date(None), "?")),
                ("date", pattern) => {
                    let format = strftime_format(&words(pattern)?.join(" "));
                    Ok(plain(DeclaredType::Date(Some(format)), "?"))
                }
                _ => Err(Error::new(format!(
                    "its type is {}, and not numeric, string, date or a list in braces",
                    quoted(kind)
                ))),
            },
            _ => Err(Error::new("it has no type, or its list of categories is not closed")),
        }
    }

    fn write_value(&self, value: &str, out: &mut String) -> Result<()> {
        let is_undeclared = |categories: &HashSet<String>| !categories.contains(value.trim());
        if value != "?" && self.categories.as_ref().is_some_and(is_undeclared) {
            let problem = format!("{} is not one of the categories in the header", quoted(value));
            return Err(Error::new(problem).in_column(&self.name));
        }
        // An empty value alone on its line would look like a blank line.
        quote_cell(if value.trim().is_empty() { "?" } else { value }, out);
        Ok(())
    }
}

/// The text of tokens that must all be words.
fn words<'a>(tokens: &'a [Token]) -> Result<Vec<&'a str>> {
    let word = |token: &'a Token| match token {
        Token::Word(word) => Ok(&**word),
        _ => Err(Error::new("a brace is out of place, or is never closed")),
    };
    tokens.iter().map(word).collect()
}

/// Translates a Java date pattern, in which text between apostrophes stands for itself.
fn strftime_format(pattern: &str) -> String {
    let mut format = String::new();
    for (index, mut rest) in pattern.split('\'').enumerate() {
        if index % 2 == 1 {
            format.push_str(&rest.replace('%', "%%"));
            continue;
        }
        while let Some(first) = rest.chars().next() {
            let found = DATE_PATTERNS.iter().find(|(java, _)| rest.starts_with(java));
            let literal = &rest[..first.len_utf8()];
            let (java, strftime) = found.copied().unwrap_or((literal, literal));
            format.push_str(strftime);
            rest = &rest[java.len()..];
        }
    }
    format
}

/// Rewrites the lines after `@data` as CSV.
struct RowRewriter {
    attributes: Vec<Attribute>,
    /// The number of the next line.
    line: u64,
    bytes_read: u64,
    bytes_written: u64,
}

impl RowRewriter {
    fn rewrite(&mut self, text: &str) -> Result<String> {
        let mut csv = String::with_capacity(2 * text.len());
        for line in lines(text) {
            let start = csv.len();
            self.write_row(line, &mut csv).map_err(|error| error.on_line(self.line))?;
            csv.push('\n');
            self.bytes_read += line.len() as u64;
            self.bytes_written += (csv.len() - start) as u64;
            let limit = ALWAYS_UNPACKED_BYTES.max(self.bytes_read * MAX_SPARSE_EXPANSION);
            if self.bytes_written > limit {
                return Err(Error::new(format!(
                    "written out in full, its sparse rows pass the limit of \
                     {MAX_SPARSE_EXPANSION} times their size: save it as LibSVM"
                )));
            }
            self.line += 1;
        }
        Ok(csv)
    }

    fn write_row(&self, line: &str, out: &mut String) -> Result<()> {
        match &tokenize(line)?[..] {
            [] => Ok(()),
            [_, .., Token::OpenBrace, Token::Word(_), Token::CloseBrace] => Err(Error::new(
                "a row's weight in braces is not read: make it an attribute, for --weight",
            )),
            [Token::OpenBrace, entries @ .., Token::CloseBrace] => {
                self.write_sparse_row(&words(entries)?, out)
            }
            values => self.write_dense_row(&words(values)?, out),
        }
    }

    fn write_dense_row(&self, values: &[&str], out: &mut String) -> Result<()> {
        if values.len() != self.attributes.len() {
            return Err(Error::new(format!(
                "the row has {}, but the header has {}; a value with a space needs quotes",
                counted(values.len(), "value", "values"),
                counted(self.attributes.len(), "attribute", "attributes")
            )));
        }
        for (attribute, value) in self.attributes.iter().zip(values) {
            attribute.write_value(value, out)?;
            out.push(',');
        }
        out.pop();
        Ok(())
    }

    /// `entries` has an index and then a value for each attribute that is not at its default.
    fn write_sparse_row(&self, mut entries: &[&str], out: &mut String) -> Result<()> {
        let index_of = |entries: &[&str]| entries.first()?.parse::<usize>().ok();
        let mut next_index = index_of(entries);
        for (index, attribute) in self.attributes.iter().enumerate() {
            match entries {
                [_, value, rest @ ..] if next_index == Some(index) => {
                    attribute.write_value(value, out)?;
                    entries = rest;
                    next_index = index_of(entries);
                }
                _ => out.push_str(&attribute.default),
            }
            out.push(',');
        }
        out.pop();
        match entries.first() {
            None => Ok(()),
            Some(word) => Err(Error::new(format!(
                "a sparse row needs ascending indexes below {}, each with a value, but has {}",
                self.attributes.len(),
                quoted(word)
            ))),
        }
    }
}
