//! What a back end answers, and how the answers of shards combine.

use serde::{Deserialize, Serialize};

use super::Summary;
use crate::{Column, Dataset, Error, Result, Table, Target};

/// The answer to a [`Step`](super::Step), which says what fields it fills.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// Lists of integers. Shards' lists are added.
    pub sums: Vec<Vec<u64>>,
    /// The largest of some figure over all rows.
    pub largest: Option<f64>,
    /// For each inquiry, each shard's rows.
    pub entries: Vec<Vec<Entries>>,
    /// Each shard's figures, with the number of its first row.
    pub values: Vec<(u64, Vec<f64>)>,
    /// Each shard's rows, with the number of its first row.
    pub rows: Vec<(u64, Dataset<'static>)>,
    /// What the table holds.
    pub summary: Option<Box<Summary>>,
}

/// The rows that an inquiry's probes listed, probe after probe, and otherwise in any order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Entries {
    /// Where each listing probe's rows end.
    pub ends: Vec<usize>,
    /// Each row's value of the feature.
    pub values: Vec<f64>,
    /// Each row's group.
    pub groups: Vec<u16>,
    /// Each row's [amounts](super::Channels::amounts), times its number of draws.
    pub amounts: Vec<u64>,
}

impl From<Vec<Vec<u64>>> for Reply {
    fn from(sums: Vec<Vec<u64>>) -> Self {
        Self { sums, ..Self::default() }
    }
}

impl Reply {
    /// The reply of two shards together.
    pub fn merge(mut self, other: Self) -> Result<Self> {
        for (sums, more) in self.sums.iter_mut().zip(&other.sums) {
            sums.iter_mut().zip(more).for_each(|(sum, more)| *sum = sum.wrapping_add(*more));
        }
        self.largest = self.largest.into_iter().chain(other.largest).reduce(f64::max);
        self.entries.iter_mut().zip(other.entries).for_each(|(parts, more)| parts.extend(more));
        self.values.extend(other.values);
        self.rows.extend(other.rows);
        if let (Some(summary), Some(more)) = (&mut self.summary, other.summary) {
            summary.merge(*more)?;
        }
        Ok(self)
    }

    /// The reply of all shards together.
    pub fn merge_all(replies: impl IntoIterator<Item = Result<Self>>) -> Result<Self> {
        let merged = replies.into_iter().reduce(|all, next| all?.merge(next?));
        merged.unwrap_or_else(|| Err(Error::Data("there are no rows to train on".into())))
    }

    /// The only list of sums.
    pub(crate) fn into_sums(mut self) -> Vec<u64> {
        self.sums.pop().unwrap_or_default()
    }

    /// The figures, in the order of their rows.
    pub(crate) fn into_values(mut self) -> Vec<f64> {
        self.values.sort_by_key(|piece| piece.0);
        self.values.into_iter().flat_map(|piece| piece.1).collect()
    }

    /// The rows, in order.
    pub(crate) fn into_rows(mut self) -> Result<Dataset<'static>> {
        self.rows.sort_by_key(|piece| piece.0);
        let mut pieces: Vec<_> = self.rows.into_iter().map(|piece| piece.1).collect();
        if pieces.iter().any(|piece| piece.table.rows > 0) {
            pieces.retain(|piece| piece.table.rows > 0);
        }
        match pieces.len() {
            0 => Err(Error::Backend("no shard returned rows".into())),
            1 => Ok(pieces.swap_remove(0)),
            _ => Ok(concatenate(&pieces)),
        }
    }
}

/// Joins encoded pieces, of which there is at least one.
fn concatenate(pieces: &[Dataset]) -> Dataset<'static> {
    let mut target = pieces[0].target.clone();
    for piece in &pieces[1..] {
        match (&mut target, &piece.target) {
            (Target::Classes { codes, .. }, Target::Classes { codes: more, .. }) => {
                codes.extend(more)
            }
            (Target::Values(values), Target::Values(more)) => values.extend(more),
            _ => {}
        }
    }
    let weights_of =
        |piece: &Dataset| piece.weights.clone().unwrap_or_else(|| vec![1.0; piece.table.rows]);
    let weights = pieces
        .iter()
        .any(|piece| piece.weights.is_some())
        .then(|| pieces.iter().flat_map(weights_of).collect());
    let columns =
        (0..pieces[0].table.columns.len()).map(|feature| join_column(pieces, feature)).collect();
    let rows = pieces.iter().map(|piece| piece.table.rows).sum();
    Dataset { table: Table { rows, columns, names: None }, target, weights }
}

fn join_column(pieces: &[Dataset], feature: usize) -> Column<'static> {
    let (mut all_rows, mut all_values, mut first) = (Vec::new(), Vec::new(), 0);
    for Dataset { table, .. } in pieces {
        if let Column::Sparse { rows, values } = &table.columns[feature] {
            all_rows.extend(rows.iter().map(|row| row + first));
            all_values.extend(values.iter());
        } else {
            all_rows.extend(first..first + table.rows as u32);
            all_values.extend((0..table.rows).map(|row| table.columns[feature].get(row)));
        }
        first += table.rows as u32;
    }
    match pieces[0].table.columns[feature] {
        Column::Sparse { .. } => {
            Column::Sparse { rows: all_rows.into(), values: all_values.into() }
        }
        _ => all_values.into(),
    }
}
