//! The one way from a table to a model's features, for training and for every later table.
//!
//! The columns are [found](super::names) by name or position. Each then becomes the numbers that
//! the trees compare: a category its [position](super::lookup), text for a feature of numbers or
//! times the value that it spells, and a [marker](super::missing) a missing value.
//!
//! What a cell becomes never depends on the other rows, so a table may be encoded in any pieces.

use std::collections::BTreeMap;

use super::column::NumberCodes;
use super::lookup::CategoryLookup;
use super::missing::MissingMarkers;
use super::names::ColumnNames;
use super::spelling::{canonical, plain_text};
use super::table::column_title;
use super::time::seconds_of;
use super::{Column, Kind, Schema, Table, Unit};
use crate::text::quoted;
use crate::{Error, Result};

/// In fewer rows than this, it may be chance that no category is known.
const ROWS_TO_EXPECT_A_CATEGORY: usize = 20;

/// A feature with no more categories than this has probably seen nearly all that there are, so two
/// new ones are a sign of a wrong column even in a few rows.
const FEW_CATEGORIES: usize = 8;

/// What is worked out once to encode any number of tables by one schema.
#[derive(Debug)]
pub struct TableEncoder {
    /// By the position of each categorical feature.
    lookups: BTreeMap<usize, CategoryLookup>,
    markers: MissingMarkers,
}

impl TableEncoder {
    /// An encoder for `schema`, which every call must be given again.
    pub fn new(schema: &Schema) -> Self {
        let is_categorical =
            |&feature: &usize| matches!(schema.kinds[feature], Kind::Categories(_));
        let categorical = (0..schema.kinds.len()).filter(is_categorical);
        Self {
            lookups: categorical.map(|feature| (feature, CategoryLookup::default())).collect(),
            markers: schema.reading.missing_markers(),
        }
    }

    /// See [`Schema::encode`].
    pub(crate) fn encode<'a>(&self, schema: &Schema, table: Table<'a>) -> Result<Table<'a>> {
        let rows = table.rows;
        let columns = match positions_by_name(schema, &table)? {
            None => table.columns,
            Some(positions) => {
                let mut given: Vec<_> = table.columns.into_iter().map(Some).collect();
                positions.into_iter().filter_map(|position| given[position].take()).collect()
            }
        };
        let encode = |(feature, column): (usize, Column<'a>)| match &schema.kinds[feature] {
            Kind::Categories(known) => Ok(self.encode_categories(feature, known, &column, rows)),
            kind => {
                let title = || column_title(schema.names.as_deref(), feature);
                Ok(self.markers.apply(self.encode_values(kind, column, rows, title)?, rows))
            }
        };
        let columns = columns.into_iter().enumerate().map(encode).collect::<Result<_>>()?;
        Ok(Table { rows, columns, names: None })
    }

    /// A warning for each column in which the schema knows no category. There is none for a table
    /// that cannot be encoded.
    pub fn warnings(&self, schema: &Schema, table: &Table) -> Vec<String> {
        if self.lookups.is_empty() || table.rows < 2 {
            return Vec::new();
        }
        let Ok(positions) = positions_by_name(schema, table) else { return Vec::new() };
        let warning = |&feature: &usize| {
            let Kind::Categories(known) = &schema.kinds[feature] else { return None };
            let column = &table.columns[positions.as_ref().map_or(feature, |all| all[feature])];
            self.is_foreign(feature, known, column, table.rows).then(|| {
                format!(
                    "Column {} has none of the model's categories, such as {}, so it counts as \
                     missing.",
                    column_title(schema.names.as_deref(), feature),
                    quoted(&known[0])
                )
            })
        };
        self.lookups.keys().filter_map(warning).collect()
    }

    fn encode_categories<'a>(
        &self,
        feature: usize,
        known: &[String],
        column: &Column,
        rows: usize,
    ) -> Column<'a> {
        let lookup = &self.lookups[&feature];
        let by_code = |codes: &[u32], positions: &mut dyn Iterator<Item = Option<usize>>| {
            let positions: Vec<f32> =
                positions.map(|found| found.map_or(f32::NAN, |at| at as f32)).collect();
            let position = |&code: &u32| *positions.get(code as usize).unwrap_or(&f32::NAN);
            Column::F32(codes.iter().map(position).collect())
        };
        match column {
            _ if known.is_empty() => vec![f32::NAN; rows].into(),
            Column::Categories { codes, names } => {
                by_code(codes, &mut names.iter().map(|name| lookup.position(known, name)))
            }
            Column::LargeIntegers(_) => {
                self.encode_categories(feature, known, &column.to_categories(rows), rows)
            }
            _ => {
                let NumberCodes { codes, values } = column.number_codes(rows);
                let position = |value| lookup.position_of_number(known, column, value);
                by_code(&codes, &mut values.into_iter().map(position))
            }
        }
    }

    /// The column for a feature of numbers or times.
    fn encode_values<'a>(
        &self,
        kind: &Kind,
        column: Column<'a>,
        rows: usize,
        title: impl Fn() -> String,
    ) -> Result<Column<'a>> {
        let found = Kind::of(&column);
        let mismatch = |detail: String| Error::Column {
            column: title(),
            problem: format!(
                "holds {}, but the model was trained on {}{detail}",
                found.plural(),
                kind.plural()
            ),
        };
        match &column {
            Column::Categories { codes, names } => {
                let refuse = |text| mismatch(format!(", and {} is not one", quoted(text)));
                self.parse_text(kind, codes, names).map_err(refuse)
            }
            Column::LargeIntegers(_) if *kind == Kind::Number => {
                Ok(Column::F64((0..rows).map(|row| column.get(row)).collect()))
            }
            _ if found == *kind => Ok(column),
            // A column with no value in it says nothing about its kind.
            _ if !column.has_value(rows) => Ok(vec![f32::NAN; rows].into()),
            _ => Err(mismatch(String::new())),
        }
    }

    /// Text as the numbers or times that it spells, or else the first text that spells none.
    fn parse_text<'a, 'n>(
        &self,
        kind: &Kind,
        codes: &[u32],
        names: &'n [String],
    ) -> std::result::Result<Column<'a>, &'n str> {
        let unit = match kind {
            Kind::Date => Some(Unit::Date),
            Kind::Duration => Some(Unit::Duration),
            _ => None,
        };
        let parse = |name: &String| match (&*plain_text(name), unit) {
            (text, _) if self.markers.is_missing_number(text) => Some(f64::NAN),
            (text, Some(unit)) => unit.parse(text).map(seconds_of),
            (text, None) => match &*canonical(text) {
                "false" => Some(0.0),
                "true" => Some(1.0),
                _ => text.parse().ok(),
            },
        };
        let by_code: Vec<Option<f64>> = names.iter().map(parse).collect();
        let value = |&code: &u32| match by_code.get(code as usize) {
            Some(parsed) => parsed.ok_or(names[code as usize].as_str()),
            None => Ok(f64::NAN),
        };
        let values: Vec<f64> = codes.iter().map(value).collect::<std::result::Result<_, _>>()?;
        let is_single = |value: &f64| value.is_nan() || f64::from(*value as f32) == *value;
        Ok(match unit {
            Some(unit) => Column::Seconds(unit, ndarray::Array1::from(values).into()),
            // Booleans then leave a table of float32 as quick to predict as it was.
            None if by_code.iter().flatten().all(is_single) => {
                Column::F32(values.iter().map(|&value| value as f32).collect())
            }
            None => values.into(),
        })
    }

    /// Whether none of the column's values is known, and they are too many for that to be chance.
    fn is_foreign(&self, feature: usize, known: &[String], column: &Column, rows: usize) -> bool {
        let lookup = &self.lookups[&feature];
        // Nearly always the first row settles it, and the others need not be looked at.
        let first = match column {
            Column::Categories { codes, names } => {
                names.get(codes[0] as usize).and_then(|name| lookup.position(known, name))
            }
            Column::LargeIntegers(values) => lookup.position(known, &values[0].to_string()),
            _ => lookup.position_of_number(known, column, column.get(0)),
        };
        if known.is_empty()
            || first.is_some()
            || self.encode_categories(feature, known, column, rows).has_value(rows)
        {
            return false;
        }
        let Column::Categories { codes, names } = column.to_categories(rows) else { return false };
        let is_value = |name: &&String| {
            !self.markers.is_missing_text(name.trim()) && !self.markers.is_given(name)
        };
        let values = codes.iter().filter_map(|&code| names.get(code as usize)).filter(is_value);
        let values: Vec<&String> = values.take(ROWS_TO_EXPECT_A_CATEGORY).collect();
        let are_several = values.iter().any(|name| *name != values[0]);
        values.len() == ROWS_TO_EXPECT_A_CATEGORY || are_several && known.len() <= FEW_CATEGORIES
    }
}

/// The position of each feature's column, or `None` if the table has just the features, in order.
fn positions_by_name(schema: &Schema, table: &Table) -> Result<Option<Vec<usize>>> {
    match (schema.names.as_deref(), table.names()) {
        (Some(wanted), Some(given)) if wanted != given => {
            ColumnNames::new(given).positions(wanted).map(Some)
        }
        _ => schema.check_width(table.columns.len()).map(|()| None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Reading;

    fn categories(names: &[&str]) -> Kind {
        Kind::Categories(names.iter().map(|&name| name.into()).collect())
    }

    fn text(cells: [&str; 2]) -> Column<'static> {
        Column::from_names(cells.map(Some))
    }

    /// Two rows as they print, by a model that remembers the markers `-999` and `1900-01-01`.
    fn encoded(kind: Kind, column: Column) -> Result<String> {
        let missing = vec!["-999".into(), "1900-01-01".into()];
        let reading = Reading { missing, ..Reading::default() };
        let schema = Schema { kinds: vec![kind], reading, ..Schema::default() };
        let table = schema.encode(Table::new(2, vec![column])?)?;
        Ok(format!("{} {}", table.columns[0].get(0), table.columns[0].get(1)))
    }

    #[test]
    fn every_kind_of_column_meets_every_kind_of_feature_that_it_can_spell() {
        let ids = [7_000_000_000_000_000_002_i64, 7_000_000_000_000_000_003];
        let day = |seconds: [f64; 2]| Column::Seconds(Unit::Date, seconds.into_iter().collect());
        for (kind, column, expected) in [
            (categories(&["false", "true"]), vec![1.0, 0.0].into(), "1 0"),
            (categories(&["0", "1"]), text(["True", "false"]), "1 0"),
            (categories(&["0.14285714285714285"]), vec![1f32 / 7.0, 0.1].into(), "0 NaN"),
            (categories(&["1970-01-02 00:00:00"]), day([86_400.0, 0.0]), "0 NaN"),
            (categories(&["7000000000000000002"]), Column::from_integers(ids.map(Some)), "0 NaN"),
            (Kind::Number, text(["true", "false"]), "1 0"),
            (Kind::Number, text([" 0.1", " ?"]), "0.1 NaN"),
            (Kind::Number, text(["-999.0", "1"]), "NaN 1"),
            (Kind::Number, vec![-999f32, 1.0].into(), "NaN 1"),
            (Kind::Date, text(["1970-01-02", "NaT"]), "86400 NaN"),
            (Kind::Date, day([-2_208_988_800.0, -999.0]), "NaN -999"),
            (Kind::Duration, text(["00:01", "1 days"]), "60 86400"),
        ] {
            assert_eq!(encoded(kind, column).unwrap(), expected);
        }
        let message = encoded(Kind::Date, text(["1970-01-02", "soon"])).unwrap_err().to_string();
        assert!(message.ends_with("trained on dates, and \"soon\" is not one"), "{message}");
    }

    #[test]
    fn only_a_column_that_is_foreign_as_a_whole_gets_a_warning() {
        let schema = Schema { kinds: vec![categories(&["a", "b"])], ..Schema::default() };
        let warns = |cells: &[&str]| {
            let column = Column::from_names(cells.iter().map(Some));
            let table = Table::new(cells.len(), vec![column]).unwrap();
            !TableEncoder::new(&schema).warnings(&schema, &table).is_empty()
        };
        assert!(warns(&["x", "y"]) && warns(&["x"; 20]));
        assert!(!warns(&["x"]) && !warns(&["x"; 19]) && !warns(&["?"; 50]));
        assert!(!warns(&[&["x"; 50][..], &[" b"]].concat()));
    }
}
