//! What shards tell of their tables, and the schema that follows from it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stumpwise_model::support::column_title;
use stumpwise_model::{Column, Dataset, Error, Kind, Label, Result, Schema, Target, limits};

use super::reply::Merge;
use crate::params::{CategoricalFeatures, ColumnRef};

/// Past this many names in a column, they are counted on a sample of the rows instead.
const COUNTED_NAMES: usize = 1 << 16;

/// In a column of more names than this, a name needs [`MIN_ROWS_AMONG_MANY`] rows to be kept.
const MANY_NAMES: u64 = 32;
const MIN_ROWS_AMONG_MANY: u64 = 10;

/// A column of more names than this, with under two rows for each, looks like ids. A name then
/// needs [`MIN_ROWS_AMONG_IDS`] rows.
const FEW_NAMES: u64 = 8;
const MIN_ROWS_AMONG_IDS: u64 = 3;

/// How many rows hold each name, or `None` past [`COUNTED_NAMES`].
type NameCounts = Option<BTreeMap<String, u64>>;

/// What a table holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableSummary {
    /// The number of rows.
    pub rows: u64,
    /// Each column's kind, or `None` if it has no value to tell by.
    pub kinds: Vec<Option<Kind>>,
    /// Whether each column is sparse.
    pub is_sparse: Vec<bool>,
    /// The largest and the least sample weight above 0.
    pub(crate) heaviest_weight: f64,
    pub(crate) lightest_weight: f64,
    names: Option<Arc<[String]>>,
    categories: BTreeMap<usize, NameCounts>,
    labels: Option<BTreeSet<Label>>,
}

impl TableSummary {
    /// The most rows that are needed to count the names of any column.
    pub(crate) const NAME_SAMPLE: usize = COUNTED_NAMES;

    pub(super) fn of(data: &Dataset, categorical: &CategoricalFeatures) -> Result<Self> {
        let table = data.table();
        let has_value = |column: &Column| (0..table.rows()).any(|row| !column.get(row).is_nan());
        let mut kinds: Vec<_> = table
            .columns()
            .iter()
            .map(|column| has_value(column).then(|| Kind::of(column)))
            .collect();
        if let CategoricalFeatures::Also(columns) = categorical {
            for column in columns {
                kinds[position_of(column, table.names(), table.columns().len())?] =
                    Some(Kind::Categories(Vec::new()));
            }
        }
        let is_categorical = |at: &usize| matches!(kinds[*at], Some(Kind::Categories(_)));
        let count = |at: usize| (at, count_names(&table.columns()[at].to_categories(table.rows())));
        let is_sparse =
            |at| matches!(table.columns()[at], Column::Sparse { .. }) && !is_categorical(&at);
        let weights = || data.weights().unwrap_or(&[1.0]).iter().copied().take(table.rows());
        Ok(Self {
            rows: table.rows() as u64,
            is_sparse: (0..kinds.len()).map(is_sparse).collect(),
            heaviest_weight: weights().fold(0.0, f64::max),
            lightest_weight: weights().fold(f64::MAX, f64::min),
            names: table.names().map(Arc::from),
            categories: (0..kinds.len()).filter(is_categorical).map(count).collect(),
            labels: match data.target() {
                Target::Classes { labels, .. } => Some(labels.iter().cloned().collect()),
                Target::Values(_) => None,
            },
            kinds,
        })
    }

    /// Whether some column had too many names to count.
    pub(crate) fn needs_sample(&self) -> bool {
        self.categories.values().any(Option::is_none)
    }

    /// The schema, with uncounted names taken from the summary of a sample.
    pub(crate) fn schema(&self, sample: Option<&Self>) -> Result<Schema> {
        let kind = |(at, kind): (usize, &Option<Kind>)| match self.categories.get(&at) {
            Some(counts) => {
                let counts = counts.as_ref().or_else(|| sample?.categories.get(&at)?.as_ref());
                Kind::Categories(counts.map(common_names).unwrap_or_default())
            }
            None => kind.clone().unwrap_or(Kind::Number),
        };
        limits::check("classes", self.labels.as_ref().map_or(0, BTreeSet::len), limits::CLASSES)?;
        Ok(Schema {
            names: self.names.as_deref().map(<[String]>::to_vec),
            kinds: self.kinds.iter().enumerate().map(kind).collect(),
            classes: self.labels.as_ref().map(|labels| labels.iter().cloned().collect()),
            ..Schema::default()
        })
    }
}

impl Merge for TableSummary {
    fn merge(&mut self, other: Self) -> Result<()> {
        if (&self.names, &self.is_sparse, self.labels.is_some())
            != (&other.names, &other.is_sparse, other.labels.is_some())
        {
            return Err(Error::Data("the partitions do not have the same columns".into()));
        }
        for (at, (kind, more)) in self.kinds.iter_mut().zip(other.kinds).enumerate() {
            match (&kind, more) {
                (Some(kind), Some(more)) if *kind != more => {
                    let problem = format!(
                        "holds {} in one partition and {} in another",
                        kind.plural(),
                        more.plural()
                    );
                    return Err(Error::Column {
                        column: column_title(self.names.as_deref(), at),
                        problem,
                    });
                }
                (None, more) => *kind = more,
                _ => {}
            }
        }
        for (at, more) in other.categories {
            let counts = self.categories.entry(at).or_insert_with(|| Some(BTreeMap::new()));
            *counts = counts.take().zip(more).map(|(mut counts, more)| {
                more.into_iter()
                    .for_each(|(name, count)| *counts.entry(name).or_default() += count);
                counts
            });
            counts.take_if(|counts| counts.len() > COUNTED_NAMES);
        }
        self.labels.iter_mut().zip(other.labels).for_each(|(labels, more)| labels.extend(more));
        self.rows += other.rows;
        self.heaviest_weight = self.heaviest_weight.max(other.heaviest_weight);
        self.lightest_weight = self.lightest_weight.min(other.lightest_weight);
        Ok(())
    }
}

fn position_of(column: &ColumnRef, names: Option<&[String]>, columns: usize) -> Result<usize> {
    let (position, title) = match column {
        ColumnRef::Position(position) => (Some(*position), position.to_string()),
        ColumnRef::Name(name) => {
            let named = names.and_then(|names| names.iter().position(|known| known == name));
            (named.or_else(|| name.parse().ok()), format!("{name:?}"))
        }
    };
    let problem = "is named in categorical_features, but the table does not have it";
    position
        .filter(|&at| at < columns)
        .ok_or_else(|| Error::Column { column: title, problem: problem.into() })
}

fn count_names(column: &Column) -> NameCounts {
    let Column::Categories { codes, names } = column else { return None };
    let mut counts = vec![0u64; names.len() + 1];
    codes.iter().for_each(|&code| counts[names.len().min(code as usize)] += 1);
    let used = || names.iter().zip(&counts).filter(|(_, count)| **count > 0);
    (used().count() <= COUNTED_NAMES).then(|| {
        let mut by_name = BTreeMap::new();
        used().for_each(|(name, count)| *by_name.entry(name.clone()).or_default() += count);
        by_name
    })
}

/// The names worth a category of their own, sorted. Splits on sets of many rare names would
/// memorise the rows, so those are pooled with the missing values.
fn common_names(counts: &BTreeMap<String, u64>) -> Vec<String> {
    let rows: u64 = counts.values().sum();
    let fewest_rows = match counts.len() as u64 {
        names if names > MANY_NAMES => MIN_ROWS_AMONG_MANY,
        names if names > FEW_NAMES && 2 * names > rows => MIN_ROWS_AMONG_IDS,
        _ => 1,
    };
    let mut common: Vec<_> = counts.iter().filter(|(_, count)| **count >= fewest_rows).collect();
    common.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
    common.truncate(limits::CATEGORIES);
    common.sort();
    common.into_iter().map(|(name, _)| name.clone()).collect()
}
