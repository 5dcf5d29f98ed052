//! What shards tell of their tables, and the schema that follows from it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::data::column_title;
use crate::{
    CategoricalFeatures, Column, ColumnRef, Dataset, Error, Kind, Label, Result, Schema, Target,
    limits,
};

/// Past this many names in a column, they are counted on a sample of the rows instead.
pub(super) const COUNTED_NAMES: usize = 1 << 16;

/// How many rows hold each name, or `None` past [`COUNTED_NAMES`].
type NameCounts = Option<BTreeMap<String, u64>>;

/// What a table holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// The number of rows.
    pub rows: u64,
    /// How many separate histograms are kept for a node. The more there are, the coarser.
    pub parts: usize,
    /// Whether the rows are on a device that sums them far faster than the host can sort them.
    pub on_device: bool,
    /// Whether every step costs a round trip over a network.
    pub is_remote: bool,
    /// Each column's kind, or `None` if it has no value to tell by.
    pub kinds: Vec<Option<Kind>>,
    /// Whether each column is sparse.
    pub sparse: Vec<bool>,
    pub(crate) heaviest: f64,
    pub(crate) lightest: f64,
    names: Option<Arc<[String]>>,
    categories: BTreeMap<usize, NameCounts>,
    labels: Option<BTreeSet<Label>>,
}

impl Summary {
    /// The most rows that are needed to count the names of any column.
    pub(crate) const NAME_SAMPLE: usize = COUNTED_NAMES;

    pub(super) fn of(data: &Dataset, categorical: &CategoricalFeatures) -> Result<Self> {
        let table = &data.table;
        let has_value = |column: &Column| (0..table.rows).any(|row| !column.get(row).is_nan());
        let mut kinds: Vec<_> = table
            .columns
            .iter()
            .map(|column| has_value(column).then(|| Kind::of(column)))
            .collect();
        if let CategoricalFeatures::Also(columns) = categorical {
            for column in columns {
                kinds[position_of(column, table.names(), table.columns.len())?] =
                    Some(Kind::Categories(Vec::new()));
            }
        }
        let is_categorical = |at: &usize| matches!(kinds[*at], Some(Kind::Categories(_)));
        let count = |at: usize| (at, count_names(&table.columns[at].to_categories(table.rows)));
        let is_sparse =
            |at| matches!(table.columns[at], Column::Sparse { .. }) && !is_categorical(&at);
        let weights = || data.weights.as_deref().unwrap_or(&[1.0]).iter().copied().take(table.rows);
        Ok(Self {
            rows: table.rows as u64,
            parts: 1,
            on_device: false,
            is_remote: false,
            sparse: (0..kinds.len()).map(is_sparse).collect(),
            heaviest: weights().fold(0.0, f64::max),
            lightest: weights().fold(f64::MAX, f64::min),
            names: table.names.clone(),
            categories: (0..kinds.len()).filter(is_categorical).map(count).collect(),
            labels: match &data.target {
                Target::Classes { labels, .. } => Some(labels.iter().cloned().collect()),
                Target::Values(_) => None,
            },
            kinds,
        })
    }

    pub(super) fn merge(&mut self, other: Self) -> Result<()> {
        if (&self.names, &self.sparse, self.labels.is_some())
            != (&other.names, &other.sparse, other.labels.is_some())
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
        self.parts += other.parts;
        self.on_device |= other.on_device;
        self.heaviest = self.heaviest.max(other.heaviest);
        self.lightest = self.lightest.min(other.lightest);
        Ok(())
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
        33.. => 10,
        names @ 9.. if 2 * names > rows => 3,
        _ => 1,
    };
    let mut common: Vec<_> = counts.iter().filter(|(_, count)| **count >= fewest_rows).collect();
    common.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
    common.truncate(limits::CATEGORIES);
    common.sort();
    common.into_iter().map(|(name, _)| name.clone()).collect()
}
