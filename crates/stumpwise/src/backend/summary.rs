//! What shards tell of their tables, and the schema that follows from it.
//!
//! A shard only counts. Everything is decided from the merged summary, so a table gives the same
//! schema and the same warnings however its rows are divided.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stumpwise_model::support::{CategoryCounts, ColumnNames, LabelCounts, column_title};
use stumpwise_model::{Column, Dataset, Error, Kind, Result, Schema, Table, limits};

use super::reply::Merge;
use crate::params::CategoricalFeatures;

/// A shard checks all its own large integers, and passes on this many to be checked against the
/// other shards'. It bounds a summary at about a megabyte for each such column.
const SHARED_LARGE_INTEGERS: usize = 1 << 16;

/// What `pandas.read_csv` calls an index that `to_csv` wrote.
const INDEX_FROM_CSV: &str = "Unnamed: 0";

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
    /// Whether sample weights were given, equal or not.
    pub(crate) has_weights: bool,
    names: Option<Arc<[String]>>,
    categories: BTreeMap<usize, CategoryCounts>,
    /// For each column of numbers that has integers past 2^53, the least of its values.
    large_integers: BTreeMap<usize, BTreeSet<i128>>,
    labels: Option<LabelCounts>,
}

/// The schema of a new model, and what the user should hear about the table.
pub(crate) struct ChosenSchema {
    pub schema: Schema,
    pub warnings: Vec<String>,
}

impl TableSummary {
    /// The most rows that are needed to count the names of any column.
    pub(crate) const NAME_SAMPLE: usize = CategoryCounts::MAX_NAMES;

    pub(super) fn of(data: &Dataset, categorical: &CategoricalFeatures) -> Result<Self> {
        let (table, rows) = (data.table(), data.table().rows());
        let weights = || data.weights().unwrap_or(&[1.0]).iter().copied().take(rows);
        let mut summary = Self {
            rows: rows as u64,
            kinds: Vec::with_capacity(table.columns().len()),
            is_sparse: Vec::with_capacity(table.columns().len()),
            heaviest_weight: weights().fold(0.0, f64::max),
            lightest_weight: weights().fold(f64::MAX, f64::min),
            has_weights: data.weights().is_some(),
            names: table.names().map(Arc::from),
            categories: BTreeMap::new(),
            large_integers: BTreeMap::new(),
            labels: LabelCounts::of(data.target()),
        };
        let declared = declared_positions(categorical, table)?;
        for (at, column) in table.columns().iter().enumerate() {
            summary.add_column(column, declared.contains(&at))?;
        }
        Ok(summary)
    }

    fn add_column(&mut self, column: &Column, is_declared: bool) -> Result<()> {
        let (at, rows) = (self.kinds.len(), self.rows as usize);
        let kind = match is_declared {
            true => Some(Kind::Categories(Vec::new())),
            false => column.has_value(rows).then(|| Kind::of(column)),
        };
        if let Some(Kind::Categories(_)) = kind {
            self.categories.insert(at, CategoryCounts::of(column, rows, is_declared));
        } else if let Column::LargeIntegers(values) = column {
            let mut sorted = values.to_vec();
            sorted.sort_unstable();
            sorted.dedup();
            Column::check_distinct_as_floats(&self.name(at), sorted.iter().copied())?;
            self.large_integers
                .insert(at, sorted.into_iter().take(SHARED_LARGE_INTEGERS).collect());
        }
        self.is_sparse.push(matches!(column, Column::Sparse { .. }) && !is_declared);
        self.kinds.push(kind);
        Ok(())
    }

    /// Whether some column had too many names to count.
    pub(crate) fn needs_sample(&self) -> bool {
        self.categories.values().any(CategoryCounts::needs_sample)
    }

    /// The schema, with uncounted names taken from the summary of a sample.
    pub(crate) fn schema(&self, sample: Option<&Self>) -> Result<ChosenSchema> {
        for (&at, values) in &self.large_integers {
            Column::check_distinct_as_floats(&self.name(at), values.iter().copied())?;
        }
        let classes = self.labels.as_ref().map(LabelCounts::classes);
        limits::check("classes", classes.as_ref().map_or(0, Vec::len), limits::CLASSES)?;
        let mut kinds: Vec<_> =
            self.kinds.iter().map(|kind| kind.clone().unwrap_or(Kind::Number)).collect();
        let mut warnings = self.label_warnings();
        for (&at, counts) in &self.categories {
            let choice = counts.choose(sample.and_then(|sample| sample.categories.get(&at)));
            kinds[at] = choice.kind;
            warnings.extend(choice.problem.map(|text| format!("Column {} {text}", self.title(at))));
        }
        let names = self.names.as_deref().map(<[String]>::to_vec);
        if names.iter().flatten().any(|name| name == INDEX_FROM_CSV) {
            warnings.push(format!(
                "Column {INDEX_FROM_CSV:?} looks like a saved index, whose row numbers can give \
                 the label away. Drop it, or read the file with index_col=0."
            ));
        }
        Ok(ChosenSchema { schema: Schema { names, kinds, classes, ..Schema::default() }, warnings })
    }

    /// A warning for each label that looks like a slip.
    pub(crate) fn label_warnings(&self) -> Vec<String> {
        self.labels.as_ref().map(LabelCounts::warnings).unwrap_or_default()
    }

    fn name(&self, at: usize) -> String {
        self.names.as_ref().map_or_else(|| at.to_string(), |names| names[at].clone())
    }

    fn title(&self, at: usize) -> String {
        column_title(self.names.as_deref(), at)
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
            match self.categories.entry(at) {
                Entry::Occupied(counts) => counts.into_mut().merge(more),
                Entry::Vacant(place) => _ = place.insert(more),
            }
        }
        for (at, more) in other.large_integers {
            let values = self.large_integers.entry(at).or_default();
            *values = values.union(&more).copied().take(SHARED_LARGE_INTEGERS).collect();
        }
        self.labels.iter_mut().zip(other.labels).for_each(|(labels, more)| labels.merge(more));
        self.rows += other.rows;
        self.has_weights |= other.has_weights;
        self.heaviest_weight = self.heaviest_weight.max(other.heaviest_weight);
        self.lightest_weight = self.lightest_weight.min(other.lightest_weight);
        Ok(())
    }
}

/// The columns that `categorical_features` names.
fn declared_positions(categorical: &CategoricalFeatures, table: &Table) -> Result<BTreeSet<usize>> {
    let CategoricalFeatures::Also(columns) = categorical else { return Ok(BTreeSet::new()) };
    let names = ColumnNames::new(table.names().unwrap_or_default());
    let width = table.columns().len();
    columns.iter().map(|column| column.position(&names, width, "categorical_features")).collect()
}
