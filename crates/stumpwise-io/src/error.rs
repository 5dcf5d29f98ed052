//! The error of reading a file: its cause, and the file, line and column where it is.
//!
//! An error starts with only its cause, and each caller adds the part of the place that it knows.
//! The public functions add the file's name last. Text from the file enters a message only
//! through [`quoted`].

use std::fmt;

pub(crate) use stumpwise::text::quoted;

/// The result of reading a file.
pub type Result<T> = std::result::Result<T, Error>;

/// A place in a file, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// A line of a text file.
    Line(u64),
    /// A row of a sheet, or of a Parquet or Feather file.
    Row(u64),
}

impl Place {
    fn in_sheet(self) -> Self {
        let (Self::Line(number) | Self::Row(number)) = self;
        Self::Row(number)
    }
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

    /// Turns a line that was counted from 0 within a piece of the text into a line of the file.
    /// The piece starts on `first_line`.
    pub(crate) fn offset_line(self, first_line: u64) -> Self {
        match self.place {
            Some(Place::Line(line)) => self.on_line(first_line + line),
            _ => self,
        }
    }

    pub(crate) fn in_column(self, name: &str) -> Self {
        Self { column: Some(name.into()), ..self }
    }

    /// Names the file, unless the error has a name already, which is then the more exact one.
    pub(crate) fn in_file(self, name: &str) -> Self {
        if self.file.is_empty() { Self { file: name.into(), ..self } } else { self }
    }

    /// For the text that was made of a sheet, whose lines are the sheet's rows.
    pub(crate) fn in_sheet(self) -> Self {
        Self { place: self.place.map(Place::in_sheet), ..self }
    }
}

impl From<stumpwise::Error> for Error {
    fn from(error: stumpwise::Error) -> Self {
        Self::new(error)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        // A stream that we make ourselves passes its own errors through `Read`.
        let error = match error.downcast::<Self>() {
            Ok(own) => return own,
            Err(error) => error,
        };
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

/// Where in the file each row of a chunk came from, so that a later error can name the place.
#[derive(Clone, Debug)]
pub(crate) enum RowPlaces {
    /// Rows of a text file, as runs in ascending order.
    Lines(Vec<LineRun>),
    /// Rows of a sheet, as the lines of the text that was made of it.
    Sheet(Box<RowPlaces>),
    /// Rows of a file without lines, which follow this many earlier rows.
    RowsAfter(u64),
    /// Only the rows `kept` remain of `all`.
    Filtered { all: Box<RowPlaces>, kept: Vec<u32> },
}

/// The start of a run of rows that are on consecutive lines. A blank line or a cell of several
/// lines starts a new run, so most files have only one for each block.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LineRun {
    pub first_row: usize,
    pub first_line: u64,
}

impl LineRun {
    /// The line that `row` is on, if it belongs to this run.
    #[inline]
    pub fn line_of(self, row: usize) -> u64 {
        self.first_line + (row - self.first_row) as u64
    }
}

impl RowPlaces {
    pub fn of(&self, row: usize) -> Place {
        match self {
            Self::Lines(runs) => {
                let started = runs.partition_point(|run| run.first_row <= row);
                Place::Line(runs[..started].last().map_or(1, |run| run.line_of(row)))
            }
            Self::Sheet(lines) => lines.of(row).in_sheet(),
            Self::RowsAfter(earlier) => Place::Row(earlier + row as u64 + 1),
            Self::Filtered { all, kept } => all.of(kept[row] as usize),
        }
    }
}
