//! What a model knows of its columns and classes, and how a table is matched to that.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::table::column_title;
use super::{Column, Label, Table, Target, Task, Unit};
use crate::{Error, Result};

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
            Column::F32(_) | Column::F64(_) | Column::Sparse { .. } => Self::Number,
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
    /// Columns are matched by name if both sides have names, and otherwise by position.
    pub fn encode<'a>(&self, table: Table<'a>) -> Result<Table<'a>> {
        let rows = table.rows;
        let columns = self.select(table)?.into_iter().enumerate();
        let columns = columns.map(|(feature, column)| self.encode_column(feature, column, rows));
        Ok(Table { rows, columns: columns.collect::<Result<_>>()?, names: None })
    }

    /// The target with its classes numbered as the schema numbers them.
    pub fn encode_target(&self, target: Target) -> Result<Target> {
        match (target, &self.classes) {
            (Target::Values(values), None) => Ok(Target::Values(values)),
            (Target::Classes { mut codes, labels }, Some(classes)) => {
                let positions: Vec<_> =
                    labels.iter().map(|label| classes.binary_search(label).ok()).collect();
                for (row, code) in codes.iter_mut().enumerate() {
                    let Some(Some(position)) = positions.get(*code as usize) else {
                        let label =
                            labels.get(*code as usize).map(Label::to_string).unwrap_or_default();
                        let problem = format!(
                            "has the label {label:?}, which is not one of the model's classes"
                        );
                        return Err(Error::Row { row, problem });
                    };
                    *code = *position as u32;
                }
                Ok(Target::Classes { codes, labels: classes.clone() })
            }
            (target, _) => Err(Error::Data(format!(
                "the model is for {}, but the target is for {}",
                self.task(),
                target.task()
            ))),
        }
    }

    /// The columns that are the model's features, in the model's order.
    fn select<'a>(&self, table: Table<'a>) -> Result<Vec<Column<'a>>> {
        match (self.names.as_deref(), table.names.as_deref()) {
            (Some(wanted), Some(given)) if wanted != given => {
                let mut by_name: HashMap<_, _> = given.iter().zip(table.columns).collect();
                let absent = |name| Error::Column {
                    column: format!("{name:?}"),
                    problem: "is needed by the model, but is missing".into(),
                };
                wanted.iter().map(|name| by_name.remove(name).ok_or_else(|| absent(name))).collect()
            }
            _ => self.check_width(table.columns.len()).map(|()| table.columns),
        }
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
            !matches!(kind, Kind::Categories(_)) && *kind == Kind::of(column)
        };
        table.columns.len() == self.kinds.len()
            && self.kinds.iter().zip(&table.columns).all(suits)
            && self.names.as_deref().zip(table.names()).is_none_or(|(own, given)| own == given)
    }

    fn encode_column<'a>(
        &self,
        feature: usize,
        column: Column<'a>,
        rows: usize,
    ) -> Result<Column<'a>> {
        let (expected, found) = (&self.kinds[feature], Kind::of(&column));
        if let Kind::Categories(known) = expected
            && let Column::Categories { codes, names } = column.to_categories(rows)
        {
            let find = |name: &str| known.binary_search_by(|known| known.as_str().cmp(name)).ok();
            let position = |name: &String| {
                let found = find(name).or_else(|| find(boolean_alias(name)?));
                found.map_or(f32::NAN, |at| at as f32)
            };
            let positions: Vec<f32> = names.iter().map(position).collect();
            return Ok(Column::F32(
                codes
                    .iter()
                    .map(|&code| *positions.get(code as usize).unwrap_or(&f32::NAN))
                    .collect(),
            ));
        }
        if let (Kind::Number, Column::Categories { codes, names }) = (expected, &column)
            && are_booleans(names)
        {
            let bit = |&code| names.get(code as usize).map(|name| f32::from(name == "true"));
            return Ok(Column::F32(
                codes.iter().map(|code| bit(code).unwrap_or(f32::NAN)).collect(),
            ));
        }
        // A column with no value in it says nothing about its kind.
        if found == *expected || (0..rows).all(|row| column.get(row).is_nan()) {
            return Ok(column);
        }
        let problem =
            format!("holds {}, but the model was trained on {}", found.plural(), expected.plural());
        Err(Error::Column { column: column_title(self.names.as_deref(), feature), problem })
    }
}

fn are_booleans(names: &[String]) -> bool {
    names.iter().all(|name| name == "false" || name == "true")
}

/// A boolean's other name: a matrix of numbers has 0 and 1 where a frame has booleans.
fn boolean_alias(name: &str) -> Option<&'static str> {
    match name {
        "0" => Some("false"),
        "1" => Some("true"),
        "false" => Some("0"),
        "true" => Some("1"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn booleans_and_bits_stand_for_each_other() {
        let encoded = |kind, column| {
            let schema = Schema { kinds: vec![kind], ..Schema::default() };
            let table = schema.encode(Table::new(2, vec![column]).unwrap()).unwrap();
            [0, 1].map(|row| table.columns[0].get(row))
        };
        let categories = |names: [&str; 2]| Kind::Categories(names.map(String::from).into());
        let booleans = || Column::from_names([Some("true"), Some("false")]);
        assert_eq!(encoded(categories(["false", "true"]), vec![1.0, 0.0].into()), [1.0, 0.0]);
        assert_eq!(encoded(categories(["0", "1"]), booleans()), [1.0, 0.0]);
        assert_eq!(encoded(Kind::Number, booleans()), [1.0, 0.0]);
    }
}
