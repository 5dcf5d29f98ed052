//! The rows as they were given, and the steps that need nothing more.

use std::ops::Range;

use stumpwise_model::{Dataset, Result, Table, Target};

use super::{
    DescribeTable, EncodeTable, FetchRows, FetchedRows, INACTIVE, ShardPiece, StartFit,
    TableSummary,
};

/// The part of an ascending list of row numbers that falls in `range`, counted from its start.
pub fn rows_within(rows: &[u64], range: Range<u64>) -> impl Iterator<Item = u32> {
    let (from, to) = (
        rows.partition_point(|&row| row < range.start),
        rows.partition_point(|&row| row < range.end),
    );
    rows[from..to].iter().map(move |row| (row - range.start) as u32)
}

/// A back end's table, target and sample weights.
#[derive(Clone, Debug)]
pub struct RowStore<'a> {
    data: Dataset<'a>,
    first_row: u64,
    kept_rows: Option<Vec<u32>>,
}

impl<'a> RowStore<'a> {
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

    /// The rows of positive weight, which are encoded after [`EncodeTable`].
    pub fn data(&self) -> &Dataset<'a> {
        &self.data
    }

    /// Their numbers.
    pub fn range(&self) -> Range<u64> {
        self.first_row..self.first_row + self.data.table().rows() as u64
    }

    /// See [`Backend::kept_rows`](super::Backend::kept_rows).
    pub fn kept_rows(&self) -> Option<&[u32]> {
        self.kept_rows.as_deref()
    }

    /// Answers a [`DescribeTable`].
    pub fn describe(&self, step: &DescribeTable) -> Result<TableSummary> {
        match &step.rows {
            Some(rows) => {
                let own: Vec<u32> = rows_within(rows, self.range()).collect();
                TableSummary::of(&self.data.take(&own), &step.categorical)
            }
            None => TableSummary::of(&self.data, &step.categorical),
        }
    }

    /// Carries out an [`EncodeTable`].
    pub fn encode(&mut self, step: &EncodeTable) -> Result<()> {
        let empty = Dataset::new(Table::featureless(0), Target::Values(Vec::new()))?;
        let mut data = std::mem::replace(&mut self.data, empty).encoded(&step.schema)?;
        if data.weights().is_some() {
            data = data.map_weights(|_, weight| weight / step.heaviest_weight);
        }
        self.data = data.without_unit_weights();
        Ok(())
    }

    /// Answers a [`FetchRows`].
    pub fn fetch(&self, step: &FetchRows) -> FetchedRows {
        let rows: Vec<u32> = rows_within(&step.rows, self.range()).collect();
        let table = match step.with_features {
            true => self.data.table().take(&rows),
            false => Table::featureless(rows.len()),
        };
        let content = self.data.take_with(table, &rows);
        FetchedRows(vec![ShardPiece { first_row: self.first_row, content }])
    }

    /// The active class of each of some rows, which are counted from this store's first. A row
    /// that takes no part in the fit gets [`INACTIVE`].
    pub fn active_classes(&self, start: &StartFit, rows: Range<usize>) -> Vec<u16> {
        let numbers = self.first_row + rows.start as u64..self.first_row + rows.end as u64;
        let mut classes = match self.data.target() {
            Target::Classes { codes, .. } => {
                codes[rows].iter().map(|&class| start.active_class_of[class as usize]).collect()
            }
            Target::Values(_) => vec![0; rows.len()],
        };
        rows_within(&start.held_out, numbers).for_each(|row| classes[row as usize] = INACTIVE);
        classes
    }
}
