//! The interface between the file formats and the code that builds tables.
//!
//! A [`ColumnReader`] is used in three steps: look at its header, *select* columns with a
//! [`ColumnRequest`] for each, and read [`Chunk`]s of rows until one is empty. A chunk has one
//! column for each request, in the order of the requests.

use stumpwise::text::counted;
use stumpwise::{Column, Kind, Schema, Table, Task, Unit};

use crate::error::RowPlaces;
use crate::header::Header;
use crate::{Error, Result};

/// What a file that is too large for memory is refused for.
pub(crate) const ROWS_SO_FAR: &str = "the rows that have been read so far";

/// Why a file is read.
#[derive(Clone, Copy)]
pub(crate) enum Purpose<'a> {
    /// To train a new model. `categorical` holds the values of `--categorical-features`.
    Training { task: Option<Task>, categorical: &'a [String] },
    /// To compare a model's predictions with the true target.
    Labelled(&'a Schema),
    /// To predict.
    Prediction(&'a Schema),
}

impl<'a> Purpose<'a> {
    /// The schema of the model that the file is read for, if there is one yet.
    pub fn schema(self) -> Option<&'a Schema> {
        match self {
            Self::Training { .. } => None,
            Self::Labelled(schema) | Self::Prediction(schema) => Some(schema),
        }
    }

    pub fn mode(self) -> ReadMode {
        match self {
            Self::Training { .. } | Self::Labelled(_) => ReadMode::Whole,
            Self::Prediction(_) => ReadMode::Streaming,
        }
    }
}

/// How much of a file goes into one chunk.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReadMode {
    /// All of it.
    Whole,
    /// A few megabytes at most, whatever the size of the file.
    Streaming,
}

/// What a column is to be read as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ReadAs {
    /// The type that the file declares, or that its values suggest.
    Inferred,
    /// A target that may be for either task. If it has few distinct numbers, they stay text, so
    /// that labels keep their spelling and all their digits.
    Target,
    Number,
    /// Numbers, where any other text is a missing value.
    NumberOrMissing,
    Time(Unit),
    Categories,
    /// Categories of a trained model. A missing-value marker such as `NA` stays text, because it
    /// may be one of the model's categories.
    ModelCategories,
    /// Text to be copied to the output as it is.
    Id,
    /// The names of groups of rows. They are exact, as ids are, but may be missing.
    Group,
}

impl ReadAs {
    pub fn is_text(self) -> bool {
        matches!(self, Self::Categories | Self::ModelCategories | Self::Id | Self::Group)
    }
}

impl From<&Kind> for ReadAs {
    fn from(kind: &Kind) -> Self {
        match kind {
            Kind::Number => Self::Number,
            Kind::Date => Self::Time(Unit::Date),
            Kind::Duration => Self::Time(Unit::Duration),
            Kind::Categories(_) => Self::ModelCategories,
        }
    }
}

/// A column to read. One column may be requested twice, as a feature and as an id.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ColumnRequest {
    /// Its position in the file's header.
    pub position: usize,
    pub read_as: ReadAs,
}

/// Consecutive rows of a file.
pub(crate) struct Chunk {
    pub rows: usize,
    /// A column for each request, in order.
    pub columns: Vec<Column<'static>>,
    pub places: RowPlaces,
    pub warnings: Vec<String>,
}

impl Chunk {
    /// Leaves out the rows that have no value in `columns[target]`, with a warning.
    pub fn drop_unlabelled(&mut self, target: usize) -> Result<()> {
        let is_labelled = |&row: &u32| !self.columns[target].get(row as usize).is_nan();
        let kept: Vec<u32> = (0..self.rows as u32).filter(is_labelled).collect();
        if kept.is_empty() {
            return Err(Error::new("no row has a target"));
        }
        if kept.len() < self.rows {
            let dropped = counted(self.rows - kept.len(), "row", "rows");
            self.warnings.push(format!("left out {dropped} with no target"));
            let all = Table::new(self.rows, std::mem::take(&mut self.columns))?;
            self.rows = kept.len();
            self.columns = all.take(&kept).into_columns();
            self.places = RowPlaces::Filtered { all: Box::new(self.places.clone()), kept };
        }
        Ok(())
    }
}

/// A file of named or numbered columns, whose header has been read.
pub(crate) trait ColumnReader {
    fn header(&self) -> &Header;

    /// The format and what was detected about it, in a few words.
    fn description(&self) -> String;

    /// Whether the file declares a column to be categories, even if their names are numbers.
    fn is_nominal(&self, _position: usize) -> bool {
        false
    }

    /// Chooses the columns that [`ColumnReader::read`] gives. It is called once.
    fn select(&mut self, requests: &[ColumnRequest]) -> Result<()>;

    /// The next chunk, which has no rows only at the end of the file.
    fn read(&mut self) -> Result<Chunk>;
}
