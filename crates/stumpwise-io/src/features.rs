//! Turns the feature columns of a chunk into a table, for a new model or for a trained one.
//!
//! For a new model, columns without any value are left out. Text stays as it was written, since the
//! core decides what it means.

use stumpwise::{CategoricalFeatures, ColumnRef, Schema, Table};
use stumpwise_model::support::TableEncoder;

use crate::header::Header;
use crate::reader::{Chunk, ReadAs};
use crate::select::Selection;
use crate::{Error, Result};

/// The features of a file that was read whole.
pub(crate) struct Features {
    pub table: Table<'static>,
    /// The names of the columns that are neither features, target nor weights.
    pub left_out: Vec<String>,
    /// The features that `--categorical-features` names, as `table` has them.
    pub categorical: CategoricalFeatures,
}

impl Features {
    /// The features of a new model, from a chunk that holds only the selected feature columns.
    pub fn for_training(chunk: &mut Chunk, header: &Header, selection: &Selection) -> Result<Self> {
        let mut is_used = vec![false; header.names.len()];
        for request in selection.target.iter().chain(&selection.weight) {
            is_used[request.position] = true;
        }
        let (mut columns, mut names, mut categorical) = (Vec::new(), Vec::new(), Vec::new());
        for (request, column) in selection.features.iter().zip(chunk.columns.drain(..)) {
            if !column.has_value(chunk.rows) {
                continue;
            }
            let name = &header.names[request.position];
            is_used[request.position] = true;
            if request.read_as == ReadAs::Categories {
                categorical.push(ColumnRef::Name(name.clone()));
            }
            columns.push(column);
            names.push(name.clone());
        }
        if columns.is_empty() {
            let listing = header.listing();
            return Err(Error::new(format!(
                "no column with values is left as a feature; {listing}"
            )));
        }
        let unused = header.names.iter().zip(is_used).filter(|(_, is_used)| !is_used);
        Ok(Self {
            table: Table::new(chunk.rows, columns)?.with_names(names)?,
            left_out: unused.map(|(name, _)| name.clone()).collect(),
            categorical: categorical_features(categorical),
        })
    }

    /// The features of a new model, from a LibSVM file, whose columns have only positions.
    pub fn for_training_unnamed(chunk: &mut Chunk, categorical: &[String]) -> Result<Self> {
        let column = |text: &String| {
            text.parse().map_or_else(|_| ColumnRef::Name(text.clone()), ColumnRef::Position)
        };
        Ok(Self {
            table: Table::new(chunk.rows, std::mem::take(&mut chunk.columns))?,
            left_out: Vec::new(),
            categorical: categorical_features(categorical.iter().map(column).collect()),
        })
    }
}

fn categorical_features(columns: Vec<ColumnRef>) -> CategoricalFeatures {
    if columns.is_empty() { CategoricalFeatures::Auto } else { CategoricalFeatures::Also(columns) }
}

/// Makes tables of a trained model's features. It is built once for all the chunks of a file.
pub(crate) struct ModelFeatures<'a> {
    schema: &'a Schema,
    encoder: TableEncoder,
}

impl<'a> ModelFeatures<'a> {
    pub fn new(schema: &'a Schema) -> Self {
        Self { schema, encoder: TableEncoder::new(schema) }
    }

    /// The number of features.
    pub fn count(&self) -> usize {
        self.schema.kinds.len()
    }

    /// Takes the table from a chunk that holds only the model's features, in the model's order.
    pub fn table(&self, chunk: &mut Chunk) -> Result<Table<'static>> {
        let table = Table::new(chunk.rows, std::mem::take(&mut chunk.columns))?;
        chunk.warnings.extend(self.encoder.warnings(self.schema, &table));
        Ok(match &self.schema.names {
            Some(names) => table.with_names(names.clone())?,
            None => table,
        })
    }
}
