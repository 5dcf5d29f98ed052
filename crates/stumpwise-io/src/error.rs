//! What is wrong with a file, and where.

use std::fmt;

/// The result of reading a file.
pub type Result<T> = std::result::Result<T, Error>;

/// A place in a file, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// A line of a text file.
    Line(u64),
    /// A row of a Parquet file.
    Row(u64),
}

/// Why a file could not be read.
#[derive(Debug, thiserror::Error)]
pub struct Error {
    /// The file's name.
    pub file: String,
    /// Where in the file, if the fault has a place.
    pub place: Option<Place>,
    /// The column's name, if the fault is in one.
    pub column: Option<String>,
    /// The cause, and the flag that settles it if there is one.
    pub problem: String,
    /// Whether the options are at fault, and not the file.
    pub is_usage: bool,
}

impl Error {
    pub(crate) fn new(problem: impl ToString) -> Self {
        let problem = problem.to_string();
        Self { file: String::new(), place: None, column: None, problem, is_usage: false }
    }

    pub(crate) fn usage(problem: impl ToString) -> Self {
        Self { is_usage: true, ..Self::new(problem) }
    }

    pub(crate) fn at(self, place: Place) -> Self {
        Self { place: Some(place), ..self }
    }

    pub(crate) fn on_line(self, line: u64) -> Self {
        self.at(Place::Line(line))
    }

    /// Places an error whose line was counted from 0 in a text that starts on `first_line`.
    pub(crate) fn below(self, first_line: u64) -> Self {
        match self.place {
            Some(Place::Line(line)) => self.on_line(first_line + line),
            _ => self,
        }
    }

    pub(crate) fn in_column(self, name: &str) -> Self {
        Self { column: Some(name.into()), ..self }
    }

    pub(crate) fn in_file(self, name: &str) -> Self {
        Self { file: name.into(), ..self }
    }
}

impl From<stumpwise::Error> for Error {
    fn from(error: stumpwise::Error) -> Self {
        Self::new(error)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            std::io::ErrorKind::UnexpectedEof => {
                Self::new(format!("the file is cut off ({error})"))
            }
            _ => Self::new(error),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(line) => write!(f, "line {line}"),
            Self::Row(row) => write!(f, "row {row}"),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        if let Some(place) = self.place {
            write!(f, ", {place}")?;
        }
        if let Some(column) = &self.column {
            write!(f, ", column {}", quoted(column))?;
        }
        write!(f, ": {}", self.problem)
    }
}

/// Text from a file, fit for a message: short, in quotes, and with control characters escaped.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// Where each row of a batch came from.
#[derive(Clone, Debug)]
pub(crate) enum Places {
    /// Pairs of a row and its line, for each row that is not on the line after the one before.
    Lines(Vec<(usize, u64)>),
    /// The rows follow this many others.
    RowsAfter(u64),
    /// Only these rows were kept.
    Kept(Box<Places>, Vec<u32>),
}

impl Places {
    pub fn of(&self, row: usize) -> Place {
        match self {
            Self::Lines(starts) => {
                let start = starts[..starts.partition_point(|start| start.0 <= row)].last();
                Place::Line(start.map_or(1, |&(first, line)| line + (row - first) as u64))
            }
            Self::RowsAfter(earlier) => Place::Row(earlier + row as u64 + 1),
            Self::Kept(all, kept) => all.of(kept[row] as usize),
        }
    }
}
