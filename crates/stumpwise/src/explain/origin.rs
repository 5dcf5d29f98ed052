//! Tells a model's training rows from others.

use serde::Serialize;

use super::labelled::Labelled;
use crate::model::blocks::Router;
use crate::{Model, Result};

/// Enough trees to tell one set of rows from any other.
const TREES_COMPARED: usize = 32;

/// Whether a model was trained on some rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// They are its training rows: they fill its leaves exactly as those did.
    Training,
    /// They are not its training set. Whether some of them were in it cannot be told.
    HeldOut,
}

impl Origin {
    pub(super) fn of(model: &Model, rows: &Labelled) -> Result<Self> {
        let trees = &model.trees[..model.trees.len().min(TREES_COMPARED)];
        let starts = model.starting_weights(rows)?;
        let empty = |tree: &crate::Tree| vec![(0, 0.0); tree.leaves().count()];
        let mut found: Vec<Vec<(u64, f64)>> = trees.iter().map(empty).collect();
        let router = Router::new(&model.schema, trees, &rows.encoded);
        router.route(0..starts.len(), |block, round, leaves| {
            for (&leaf, &start) in leaves.iter().zip(&starts[block]) {
                let (count, cover) = &mut found[round][leaf as usize];
                (*count, *cover) = (*count + u64::from(start > 0.0), *cover + start);
            }
        });
        let pairs = || trees.iter().flat_map(|tree| tree.leaves()).zip(found.iter().flatten());
        // Counts do not depend on being given the weights again, but only hold without draws.
        let is_training = if model.draws_rows() {
            pairs().all(|(leaf, found)| (leaf.cover - found.1).abs() < 1e-9)
        } else {
            pairs().all(|(leaf, found)| leaf.rows == found.0)
        };
        Ok(if is_training { Self::Training } else { Self::HeldOut })
    }
}

impl Model {
    fn draws_rows(&self) -> bool {
        let params = &self.params;
        self.algorithm() == crate::Algorithm::R2
            || params.subsample < 1.0
            || params.undersample
            || params.weight_trimming > 0.0
    }
}
