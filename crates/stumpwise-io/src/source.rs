//! What the file formats have in common.

use stumpwise::text::counted;
use stumpwise::{Column, Kind, Schema, Table, Task, Unit};

use crate::error::Places;
use crate::header::Header;
use crate::{Error, Result};

/// Why a file is read.
#[derive(Clone, Copy)]
pub(crate) enum Purpose<'a> {
    /// To train a new model.
    Training { task: Option<Task>, categorical: &'a [String] },
    /// To compare a model's predictions with the truth.
    Labelled(&'a Schema),
    /// To predict.
    Prediction(&'a Schema),
}

impl<'a> Purpose<'a> {
    pub fn schema(self) -> Option<&'a Schema> {
        match self {
            Self::Training { .. } => None,
            Self::Labelled(schema) | Self::Prediction(schema) => Some(schema),
        }
    }

    pub fn amount(self) -> Amount {
        if let Self::Prediction(_) = self { Amount::Batch } else { Amount::All }
    }
}

/// How much to read at once.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Amount {
    All,
    /// A few megabytes at most, whatever the size of the file.
    Batch,
}

/// What a column is to be read as, in a format that does not say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Want {
    /// Whatever it turns out to hold.
    Any,
    /// A target of either task. A few distinct numbers stay as they are written.
    Label,
    Number,
    /// Numbers, with all other text missing.
    NumberOrMissing,
    Time(Unit),
    Categories,
    /// Categories that a model knows. A word for a missing value is kept, as it may be one.
    Known,
    /// An id, which is text as it is.
    Id,
}

impl Want {
    pub fn is_text(self) -> bool {
        matches!(self, Self::Categories | Self::Known | Self::Id)
    }
}

impl From<&Kind> for Want {
    fn from(kind: &Kind) -> Self {
        match kind {
            Kind::Number => Self::Number,
            Kind::Date => Self::Time(Unit::Date),
            Kind::Duration => Self::Time(Unit::Duration),
            Kind::Categories(_) => Self::Known,
        }
    }
}

/// A column to read, by its position in the file.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    pub position: usize,
    pub want: Want,
}

/// Some rows of a file.
pub(crate) struct Rows {
    pub count: usize,
    /// A column for each request, in order.
    pub columns: Vec<Column<'static>>,
    pub places: Places,
    pub warnings: Vec<String>,
}

impl Rows {
    /// Leaves out the rows that have no value in the `target`-th column, and says so.
    pub fn drop_unlabelled(&mut self, target: usize) -> Result<()> {
        let is_labelled = |&row: &u32| !self.columns[target].get(row as usize).is_nan();
        let kept: Vec<u32> = (0..self.count as u32).filter(is_labelled).collect();
        if kept.is_empty() {
            return Err(Error::new("no row has a target"));
        }
        if kept.len() < self.count {
            let dropped = counted(self.count - kept.len(), "row", "rows");
            self.warnings.push(format!("left out {dropped} with no target"));
            let all = Table::new(self.count, std::mem::take(&mut self.columns))?;
            (self.count, self.columns) = (kept.len(), all.take(&kept).into_columns());
            self.places = Places::Kept(Box::new(self.places.clone()), kept);
        }
        Ok(())
    }
}

/// A file of columns, whose header has been read.
pub(crate) trait Source {
    fn header(&self) -> &Header;

    /// The format and whatever was guessed about it, in a few words.
    fn description(&self) -> String;

    /// Chooses what [`Source::read`] gives. It is called once.
    fn select(&mut self, requests: &[Request]) -> Result<()>;

    /// The next rows, which are none only at the end.
    fn read(&mut self) -> Result<Rows>;
}
