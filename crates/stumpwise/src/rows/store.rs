//! The rows as they were given, and the steps that need nothing more.

use std::ops::Range;

use super::{NO_GROUP, Reply, Start, Summary};
use crate::{CategoricalFeatures, Dataset, Result, Schema, Table, Target};

/// The part of an ascending list of row numbers that falls in `range`, counted from its start.
pub fn rows_within(rows: &[u64], range: Range<u64>) -> impl Iterator<Item = u32> {
    let (from, to) = (
        rows.partition_point(|&row| row < range.start),
        rows.partition_point(|&row| row < range.end),
    );
    rows[from..to].iter().map(move |row| (row - range.start) as u32)
}

/// A back end's table, target and original weights.
#[derive(Clone, Debug)]
pub struct Store<'a> {
    data: Dataset<'a>,
    first_row: u64,
    kept_rows: Option<Vec<u32>>,
}

impl<'a> Store<'a> {
    /// Holds a data set whose first row of positive weight has the number `first_row`.
    pub fn new(mut data: Dataset<'a>, first_row: u64) -> Self {
        let positive = |weights: &[f64]| {
            (0..weights.len() as u32).filter(|&row| weights[row as usize] > 0.0).collect::<Vec<_>>()
        };
        let kept_rows = data.weights().filter(|weights| weights.contains(&0.0)).map(positive);
        if let Some(kept) = &kept_rows {
            data = data.take(kept);
        }
        Self { data, first_row, kept_rows }
    }

    /// The rows of positive weight, which are encoded once a schema is adopted.
    pub fn data(&self) -> &Dataset<'a> {
        &self.data
    }

    /// Their numbers.
    pub fn range(&self) -> Range<u64> {
        self.first_row..self.first_row + self.data.table.rows as u64
    }

    /// See [`Rows::kept_rows`](super::Rows::kept_rows).
    pub fn kept_rows(&self) -> Option<&[u32]> {
        self.kept_rows.as_deref()
    }

    /// Answers [`Step::Describe`](super::Step::Describe).
    pub fn describe(
        &self,
        categorical: &CategoricalFeatures,
        rows: Option<&[u64]>,
    ) -> Result<Summary> {
        match rows {
            Some(rows) => Summary::of(
                &self.data.take(&rows_within(rows, self.range()).collect::<Vec<_>>()),
                categorical,
            ),
            None => Summary::of(&self.data, categorical),
        }
    }

    /// Carries out [`Step::Adopt`](super::Step::Adopt).
    pub fn adopt(&mut self, schema: &Schema, heaviest: f64) -> Result<()> {
        let Dataset { table, target, weights } = &mut self.data;
        *table = schema.encode(std::mem::replace(table, Table::featureless(0)))?;
        // A data set's codes are all valid, so with the schema's own labels nothing would change.
        let is_encoded =
            matches!(target, Target::Classes { labels, .. } if labels == schema.labels());
        if !is_encoded {
            *target =
                schema.encode_target(std::mem::replace(target, Target::Values(Vec::new())))?;
        }
        weights.iter_mut().flatten().for_each(|weight| *weight /= heaviest);
        weights.take_if(|weights| weights.iter().all(|&weight| weight == 1.0));
        Ok(())
    }

    /// Answers [`Step::Fetch`](super::Step::Fetch).
    pub fn fetch(&self, rows: &[u64], features: bool) -> Reply {
        let rows: Vec<u32> = rows_within(rows, self.range()).collect();
        let table =
            if features { self.data.table.take(&rows) } else { Table::featureless(rows.len()) };
        Reply {
            rows: vec![(self.first_row, self.data.take_with(table, &rows))],
            ..Reply::default()
        }
    }

    /// The group of each of some rows, counted from this store's first, in a fit that begins so.
    pub fn groups(&self, start: &Start, rows: Range<usize>) -> Vec<u16> {
        let numbers = self.first_row + rows.start as u64..self.first_row + rows.end as u64;
        let mut groups = match &self.data.target {
            Target::Classes { codes, .. } => {
                codes[rows].iter().map(|&class| start.groups[class as usize]).collect()
            }
            Target::Values(_) => vec![0; rows.len()],
        };
        rows_within(&start.held_out, numbers).for_each(|row| groups[row as usize] = NO_GROUP);
        groups
    }
}
