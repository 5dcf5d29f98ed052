//! Leaves the empty columns of a very wide sparse table out of a fit.
//!
//! Hashed features may number millions, of which a few occur. The *narrow* table has only those, in
//! their order. An empty column has no split and ties go to the first feature, so the narrow table
//! gives the same trees as the *wide* one, once their features are numbered back.

use std::sync::Arc;

use super::{Column, Dataset, Kind, Schema, Table};
use crate::{Model, Node, Result};

/// With fewer empty columns than this, they cost a fit under a few dozen megabytes.
const MANY_EMPTY_COLUMNS: usize = 1 << 16;

/// The columns of a sparse table that have an entry.
#[derive(Debug)]
pub struct UsedColumns {
    /// Their positions in the wide table, ascending.
    positions: Vec<u32>,
    /// The wide table's features, with the classes of [`UsedColumns::with_classes_of`].
    wide: Schema,
}

impl UsedColumns {
    /// `None` unless the table is all sparse, has no names, and has many empty columns.
    pub fn of(table: &Table) -> Option<Self> {
        let width = table.columns.len();
        if table.names.is_some() || width < MANY_EMPTY_COLUMNS {
            return None;
        }
        let mut positions = Vec::new();
        for (position, column) in (0..).zip(&table.columns) {
            let Column::Sparse { rows, .. } = column else { return None };
            positions.extend((!rows.is_empty()).then_some(position));
        }
        let wide = || Schema { kinds: vec![Kind::Number; width], ..Schema::default() };
        (!positions.is_empty() && width - positions.len() >= MANY_EMPTY_COLUMNS)
            .then(|| Self { positions, wide: wide() })
    }

    /// Completes the wide schema from the narrow table's.
    pub fn with_classes_of(mut self, narrow: &Schema) -> Arc<Self> {
        self.wide.classes.clone_from(&narrow.classes);
        Arc::new(self)
    }

    /// The schema of the wide table.
    pub fn wide_schema(&self) -> &Schema {
        &self.wide
    }

    /// These columns of rows that have the wide table's width.
    pub fn narrow<'a>(&self, data: &'a Dataset) -> Result<Dataset<'a>> {
        self.wide.check_width(data.table.columns.len())?;
        let columns = self.positions.iter().map(|&at| data.table.columns[at as usize].view());
        let table = Table { rows: data.table.rows, columns: columns.collect(), names: None };
        Ok(Dataset { table, target: data.target.clone(), weights: data.weights.clone() })
    }

    /// Makes a model of the narrow table one of the wide table.
    pub fn widen(&self, model: &mut Model) {
        for node in model.trees.iter_mut().flat_map(|tree| &mut tree.nodes) {
            if let Node::Split(split) = node {
                split.condition.feature = self.positions[split.condition.feature as usize];
            }
        }
        model.schema.kinds.clone_from(&self.wide.kinds);
        model.cache = Default::default();
    }
}
