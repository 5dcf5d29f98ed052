//! Tells a model's training rows from others.

use serde::Serialize;

use super::labelled::Labelled;
use crate::model::blocks::{Router, Width, leaves_by_number};
use crate::train::early_stopping_rows;
use crate::{Algorithm, Column, Model, Result, Table};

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
        let mut weights = rows.weights.clone();
        for (weight, &class) in weights.iter_mut().zip(rows.codes()) {
            *weight *= f64::from(model.class_shares[class as usize] > 0.0);
        }
        let leaves: Vec<_> = trees.iter().map(leaves_by_number).collect();
        let mut found: Vec<_> = leaves.iter().map(|leaves| vec![(0, 0.0); leaves.len()]).collect();
        let encoded = (&rows.encoded).into();
        let router = Router::new(&model.schema, trees, Width::of(encoded));
        router.route(encoded, 0..weights.len(), |block, round, leaves| {
            for (&leaf, &weight) in leaves.iter().zip(&weights[block]) {
                let (count, cover): &mut (u64, f64) = &mut found[round][leaf as usize];
                (*count, *cover) = (*count + u64::from(weight > 0.0), *cover + weight);
            }
        });
        let total: f64 = weights.iter().sum();
        let pairs = leaves.iter().flatten().zip(found.iter().flatten());
        let mut pairs = pairs.filter_map(|(leaf, found)| Some((leaf.as_ref()?, found)));
        let params = model.params.check(model.task())?;
        // Counts do not depend on being given the weights again, but only hold without draws.
        let is_training = if params.draws_rows() || params.algorithm == Algorithm::R2 {
            pairs.all(|(leaf, found)| (leaf.cover - found.1 / total).abs() < 1e-9)
        } else {
            pairs.all(|(leaf, found)| leaf.rows == found.0)
        };
        Ok(if is_training { Self::Training } else { Self::HeldOut })
    }
}

/// If `rows` are those that a fit with early stopping was given, takes out those that it held out.
pub(super) fn split_validation<'a>(
    model: &Model,
    rows: &mut Labelled,
) -> Result<Option<Labelled<'a>>> {
    if !model.params.early_stopping {
        return Ok(None);
    }
    let (params, present) = (model.params.check(model.task())?, rows.present());
    let class_of = |at: usize| rows.codes().get(present[at] as usize).copied().unwrap_or(0);
    let held = early_stopping_rows(&params, present.len(), class_of);
    let held: Vec<u32> = held.into_iter().map(|at| present[at as usize]).collect();
    let (part, all) = (rows.take(&held), rows.weights.clone());
    held.iter().for_each(|&row| rows.weights[row as usize] = 0.0);
    if held.is_empty() || Origin::of(model, rows)? != Origin::Training {
        rows.weights = all;
        return Ok(None);
    }
    let weights = part.weights.unwrap_or_default();
    let columns = part.table.columns.into_iter().map(Column::into_owned).collect();
    let encoded = Table { rows: held.len(), columns, names: None };
    Ok(Some(Labelled { encoded, target: part.target, weights, unit: rows.unit }))
}
