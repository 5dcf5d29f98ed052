//! Joins data sets end to end, such as the samples that the shards of a cluster return.

use super::{Column, Dataset, Table, Target};

impl Dataset<'_> {
    /// The rows of all pieces, in order. Each must be [encoded](Dataset::encoded) by one schema.
    ///
    /// # Panics
    /// If there is no piece, or the pieces do not suit each other, or together are past a limit.
    pub fn concatenate(pieces: &[Dataset]) -> Dataset<'static> {
        let mut target = pieces[0].target.clone();
        for piece in &pieces[1..] {
            assert_eq!(piece.target.task(), target.task(), "the pieces differ in their task");
            match &mut target {
                Target::Classes { codes, .. } => codes.extend(piece.target.codes()),
                Target::Values(values) => values.extend(piece.target.values()),
            }
        }
        let weights_of =
            |piece: &Dataset| piece.weights.clone().unwrap_or_else(|| vec![1.0; piece.table.rows]);
        let any_has_weights = pieces.iter().any(|piece| piece.weights.is_some());
        let weights = any_has_weights.then(|| pieces.iter().flat_map(weights_of).collect());
        let features = 0..pieces[0].table.columns.len();
        let columns = features.map(|feature| join_column(pieces, feature)).collect();
        let rows = pieces.iter().map(|piece| piece.table.rows).sum();
        let joined = Table::new(rows, columns).and_then(|table| Dataset::new(table, target));
        Dataset { weights, ..joined.expect("the pieces are encoded by one schema") }
    }
}

/// One feature of all pieces. It is sparse if the first piece's is.
fn join_column(pieces: &[Dataset], feature: usize) -> Column<'static> {
    if !matches!(pieces[0].table.columns[feature], Column::Sparse { .. }) {
        let mut joined = Vec::new();
        for Dataset { table, .. } in pieces {
            let first_row = joined.len();
            joined.resize(first_row + table.rows, 0.0);
            table.columns[feature].read(0, &mut joined[first_row..]);
        }
        return joined.into();
    }
    let (mut all_rows, mut all_values, mut first_row) = (Vec::new(), Vec::new(), 0);
    for Dataset { table, .. } in pieces {
        if let Column::Sparse { rows, values } = &table.columns[feature] {
            all_rows.extend(rows.iter().map(|row| row + first_row));
            all_values.extend(values.iter());
        } else {
            all_rows.extend(first_row..first_row + table.rows as u32);
            all_values.extend((0..table.rows).map(|row| table.columns[feature].get(row)));
        }
        first_row += table.rows as u32;
    }
    Column::Sparse { rows: all_rows.into(), values: all_values.into() }
}
