//! What a model knows of its columns and classes.

use serde::{Deserialize, Serialize};

use super::encode::TableEncoder;
use super::lookup::CategoryLookup;
use super::spelling::canonical;
use super::{Column, Label, Table, Task, Unit, column_title};
use crate::{Error, Result, limits};

/// What a feature holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Numbers.
    Number,
    /// Seconds since 1970-01-01 00:00 UTC.
    Date,
    /// Seconds.
    Duration,
    /// These categories, sorted. Any other counts as missing.
    Categories(Vec<String>),
}

impl Kind {
    /// The kind of a column, without its categories.
    pub fn of(column: &Column) -> Self {
        match column {
            Column::F32(_) | Column::F64(_) | Column::LargeIntegers(_) | Column::Sparse { .. } => {
                Self::Number
            }
            Column::Seconds(Unit::Date, _) => Self::Date,
            Column::Seconds(Unit::Duration, _) => Self::Duration,
            Column::Categories { .. } => Self::Categories(Vec::new()),
        }
    }

    /// The kind in a word, for messages.
    pub fn plural(&self) -> &'static str {
        match self {
            Self::Number => "numbers",
            Self::Date => "dates",
            Self::Duration => "durations",
            Self::Categories(_) => "categories",
        }
    }
}

/// The features and the target of a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schema {
    /// The features' names, if the training table had any.
    pub names: Option<Vec<String>>,
    /// What each feature holds.
    pub kinds: Vec<Kind>,
    /// The classes, sorted, or `None` for regression.
    pub classes: Option<Vec<Label>>,
    /// The name of the target's column, where known.
    pub target: Option<String>,
    /// The NumPy type in which Python returns labels, where their JSON type does not tell.
    pub label_type: Option<String>,
    /// How the training file was read, if there was one.
    #[serde(default, skip_serializing_if = "Reading::is_empty")]
    pub reading: Reading,
}

/// The options with which the training file was read. A later file does not show them by itself,
/// and would be misread without them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Reading {
    /// The index of a LibSVM file's first feature.
    pub first_index: Option<u32>,
    /// The ways of writing a missing value that the user named, such as `-999`.
    pub missing: Vec<String>,
    /// The WHATWG name of the text's encoding, if the user named one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
    /// The earliest year that a year of two digits may stand for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub earliest_year: Option<i32>,
}

impl Reading {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Schema {
    /// Whether the target is a class or a number.
    pub fn task(&self) -> Task {
        if self.classes.is_some() { Task::Classification } else { Task::Regression }
    }

    /// The classes, of which regression has none.
    pub fn labels(&self) -> &[Label] {
        self.classes.as_deref().unwrap_or_default()
    }

    /// The number of scores of a row: one for regression or up to two classes, and otherwise one
    /// for each class.
    pub fn score_count(&self) -> usize {
        let classes = self.labels().len();
        if classes > 2 { classes } else { 1 }
    }

    /// A feature's name, or `x0`, `x1` and so on for a table without names.
    pub fn feature_name(&self, feature: usize) -> String {
        self.names.as_ref().map_or_else(|| format!("x{feature}"), |names| names[feature].clone())
    }

    /// The table as the trees see it: the model's features in the model's order, all as numbers,
    /// with each category replaced by its position in the schema.
    ///
    /// Columns are matched by name if both sides have names, and otherwise by position. Categories
    /// are found in any spelling, text is parsed for a feature of numbers or times, and the markers
    /// in [`Reading::missing`] become missing values.
    pub fn encode<'a>(&self, table: Table<'a>) -> Result<Table<'a>> {
        TableEncoder::new(self).encode(self, table)
    }

    /// An error about one of its features.
    pub fn column_error(&self, feature: usize, problem: String) -> Error {
        Error::Column { column: column_title(self.names.as_deref(), feature), problem }
    }

    /// Gives a categorical feature those of these categories that it lacks in any spelling.
    pub fn include_categories(&mut self, feature: usize, names: &[String]) -> Result<()> {
        let Kind::Categories(known) = &mut self.kinds[feature] else { return Ok(()) };
        let lookup = CategoryLookup::default();
        let new = names.iter().filter(|name| lookup.position(known, name).is_none());
        let new: Vec<_> = new.map(|name| canonical(name).into_owned()).collect();
        known.extend(new);
        known.sort();
        known.dedup();
        limits::check("categories", known.len(), limits::CATEGORIES)
    }

    pub(crate) fn check_width(&self, found: usize) -> Result<()> {
        let expected = self.kinds.len();
        if found != expected {
            return Err(Error::Data(format!(
                "X has {found} features, but stumpwise is expecting {expected} features as input"
            )));
        }
        Ok(())
    }

    /// Whether [`Schema::encode`] would leave the table's columns as they are.
    pub(crate) fn is_encoded(&self, table: &Table) -> bool {
        let suits = |(kind, column): (&Kind, &Column)| {
            !matches!(column, Column::Categories { .. } | Column::LargeIntegers(_))
                && *kind == Kind::of(column)
        };
        self.reading.missing.is_empty()
            && table.columns.len() == self.kinds.len()
            && self.kinds.iter().zip(&table.columns).all(suits)
            && self.names.as_deref().zip(table.names()).is_none_or(|(own, given)| own == given)
    }
}
