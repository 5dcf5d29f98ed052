//! Sorts the rows once by every feature, for growing subtrees by sorted scans.
//!
//! A feature's rows are kept as up to three *runs*. If one value is common, its rows are left out,
//! and the rows below it and those above it are a run each. Both begin at the end that is far from
//! that value, so that one side of any split is a prefix of a run. Missing values are the third.

use stumpwise_model::support::math::ordered;
use stumpwise_model::support::{check_interrupt, check_memory};
use stumpwise_model::{Column, Result, Table, Threads};

use crate::backend::Binning;
use crate::plan::ROWS_PER_COMMON_ROW;

/// The rough time to sort one value, by which [`Threads::for_work`] decides.
const NANOSECONDS_PER_VALUE: usize = 15;

/// Which of a feature's rows a run holds, and in what order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunKind {
    /// Those below the common value, or all with a value if none is common.
    Ascending,
    /// Those above the common value.
    Descending,
    /// Those without a value of a numeric feature.
    Missing,
    /// All rows by ascending category, after those without one.
    Categories,
}

/// Some rows in the order of one feature. It is never empty.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub feature: u32,
    pub kind: RunKind,
    /// Whether any two of the table's rows in it have the same value.
    pub has_ties: bool,
    /// Where its entries lie in the list that it belongs to.
    pub start: u32,
    pub end: u32,
}

impl Run {
    #[inline(always)]
    pub fn of<T>(self, entries: &[T]) -> &[T] {
        &entries[self.start as usize..self.end as usize]
    }
}

/// The rows of a table in the order of every feature.
pub struct PresortedTable {
    /// By ascending feature, and within a feature in the order of [`RunKind`].
    pub runs: Vec<Run>,
    /// The row numbers of all runs.
    pub rows: Vec<u32>,
    /// For each of those, how many distinct values come before its own in its run.
    pub ranks: Vec<u32>,
    /// For each feature, the value whose rows are left out. It means nothing if none are.
    pub common_values: Vec<f64>,
    /// For each row, the number of its entries.
    pub entries_of_row: Vec<u32>,
    pub most_entries_of_row: usize,
}

impl PresortedTable {
    pub fn new(table: &Table, binning: &Binning, threads: Threads) -> Result<Self> {
        let (rows, columns) = (table.rows(), table.columns());
        let stored = |column: &Column| match column {
            Column::Sparse { rows, .. } => rows.len(),
            _ => rows,
        };
        let values: usize = columns.iter().map(stored).sum();
        check_memory::<u32>("the sorted rows of all features", &[4, values])?;
        let sort = |feature: usize| {
            check_interrupt()?;
            Ok(SortedFeature::new(
                &columns[feature],
                rows,
                binning.features[feature].is_categorical,
            ))
        };
        let features = threads.for_work(NANOSECONDS_PER_VALUE * values).map(0..columns.len(), sort);

        let mut sorted = Self {
            runs: Vec::new(),
            rows: Vec::with_capacity(values),
            ranks: Vec::with_capacity(values),
            common_values: Vec::with_capacity(columns.len()),
            entries_of_row: vec![0; rows],
            most_entries_of_row: 0,
        };
        for (own, feature) in features.into_iter().zip(0..) {
            let own: Result<SortedFeature> = own;
            sorted.push(feature, own?);
        }
        sorted.rows.iter().for_each(|&row| sorted.entries_of_row[row as usize] += 1);
        sorted.most_entries_of_row =
            sorted.entries_of_row.iter().max().map_or(0, |&most| most as usize);
        Ok(sorted)
    }

    fn push(&mut self, feature: u32, sorted: SortedFeature) {
        self.common_values.push(sorted.common_value);
        let start = self.rows.len() as u32;
        let placed =
            |run: &Run| Run { feature, start: start + run.start, end: start + run.end, ..*run };
        self.runs.extend(sorted.runs.iter().map(placed));
        self.rows.extend(sorted.rows);
        self.ranks.extend(sorted.ranks);
    }
}

/// One feature's part of a [`PresortedTable`].
#[derive(Default)]
struct SortedFeature {
    runs: Vec<Run>,
    rows: Vec<u32>,
    ranks: Vec<u32>,
    common_value: f64,
}

/// A row, and its value as an integer that sorts the same.
#[derive(Clone, Copy)]
struct KeyedRow {
    key: u64,
    row: u32,
}

impl SortedFeature {
    /// Missing values get this key, which no number has.
    const MISSING: u64 = 0;

    fn new(column: &Column, rows: usize, is_categorical: bool) -> Self {
        let keyed = |row: u32, value: f64| KeyedRow {
            key: if value.is_nan() { Self::MISSING } else { ordered(value) },
            row,
        };
        let mut all: Vec<KeyedRow> = match column {
            Column::Sparse { rows, values } if !is_categorical => {
                rows.iter().zip(&values[..]).map(|(&row, &value)| keyed(row, value)).collect()
            }
            _ => (0..rows).map(|row| keyed(row as u32, column.get(row))).collect(),
        };
        all.sort_unstable_by_key(|row| row.key);
        let mut sorted = Self::default();
        if is_categorical {
            sorted.push(RunKind::Categories, all.iter());
            return sorted;
        }
        let (missing, present) = all.split_at(all.partition_point(|row| row.key == Self::MISSING));
        let common = match column {
            Column::Sparse { .. } => Some(ordered(0.0)),
            _ => {
                let longest = present.chunk_by(|a, b| a.key == b.key).max_by_key(|same| same.len());
                longest.filter(|same| ROWS_PER_COMMON_ROW * same.len() > rows).map(|same| {
                    sorted.common_value = column.get(same[0].row as usize);
                    same[0].key
                })
            }
        };
        let common = common.unwrap_or(u64::MAX);
        let below = &present[..present.partition_point(|row| row.key < common)];
        let above = &present[present.partition_point(|row| row.key <= common)..];
        sorted.push(RunKind::Ascending, below.iter());
        sorted.push(RunKind::Descending, above.iter().rev());
        sorted.push(RunKind::Missing, missing.iter());
        sorted
    }

    fn push<'a>(&mut self, kind: RunKind, rows: impl Iterator<Item = &'a KeyedRow> + Clone) {
        let Some(first) = rows.clone().next() else { return };
        let (start, mut last_key, mut rank) = (self.rows.len() as u32, first.key, 0);
        self.rows.extend(rows.clone().map(|row| row.row));
        self.ranks.extend(rows.map(|row| {
            rank += u32::from(std::mem::replace(&mut last_key, row.key) != row.key);
            rank
        }));
        let end = self.rows.len() as u32;
        self.runs.push(Run { feature: 0, kind, has_ties: rank + 1 < end - start, start, end });
    }
}
