//! The candidates of the default search.
//!
//! They are few and unlike one another: near neighbours would add time, and luck to the choice.
//! They run from additive models, through shallow trees for noisy tables, to deep random trees
//! that do what a forest does.

use serde_json::{Value, json};

use super::candidates::{self, Settings};
use crate::Algorithm::{Gentle, Gradient, Real, Samme};
use crate::train::Prepared;
use crate::{Params, Result, Task};

/// From this many rows on, steps are longer and trees deeper.
const LARGE: u64 = 30_000;

/// The default candidates, without what `fixed` settles, and without those that it rules out.
pub fn candidates(prepared: &Prepared, fixed: &Settings) -> Result<Vec<Settings>> {
    let task = prepared.schema.task();
    let (mut grid, mut refusal, usual) = (Vec::new(), None, json!(Params::default()));
    for recipe in recipes(task, prepared.rows) {
        let mut own = if let Value::Object(settings) = recipe { settings } else { continue };
        own.retain(|name, value| !fixed.contains_key(name) && usual[name] != *value);
        match candidates::combined(&own, fixed, task) {
            Ok(_) if grid.contains(&own) => {}
            Ok(_) => grid.push(own),
            Err(error) => refusal = refusal.or(Some(error)),
        }
    }
    refusal.filter(|_| grid.is_empty()).map_or(Ok(grid), Err)
}

/// Each row is an algorithm, a depth, a rate, the fewest rows in a leaf, the features for a
/// split, and the share of the rows for a tree.
fn recipes(task: Task, rows: u64) -> Vec<Value> {
    let (all, half, sqrt) = (Value::Null, json!(0.5), json!("sqrt"));
    let is_large = rows >= LARGE;
    let leaf = (rows / 40).clamp(1, 20);
    // This bounds the leaves of the deepest trees, and with them time and memory.
    let least = (rows / 10_000).max(2);
    let (slow, deep) = if is_large { (0.1, 9) } else { (0.05, 6) };
    let recipes = match task {
        Task::Classification => vec![
            (Gentle, 1, 0.3, 1, &all, 1.0),
            (Real, 3, 0.3, 1, &sqrt, 1.0),
            (Gradient, 4, 2.0 * slow, leaf.min(5), &all, 1.0),
            (Gradient, deep, slow, leaf, &half, 0.8),
            (Gentle, 12, 0.1, least, &sqrt, 0.7),
            (Samme, 14, 0.5, least, &sqrt, 0.8),
        ],
        Task::Regression => vec![
            (Gradient, 2, 2.0 * slow, leaf, &half, 0.6),
            (Gradient, 4, 2.0 * slow, leaf.min(5), &all, 0.8),
            (Gradient, deep, slow, leaf, &half, 0.8),
            (Gradient, 12, 0.05, least.max(leaf.min(5)), &half, 0.6),
        ],
    };
    let affordable = recipes.into_iter().filter(|recipe| !(is_large && recipe.0 == Samme));
    let named = affordable.map(|(algorithm, depth, rate, leaf, features, share)| {
        json!({
            "algorithm": algorithm,
            "max_depth": depth,
            "learning_rate": rate,
            "min_samples_leaf": leaf,
            "max_features": features,
            "subsample": share,
        })
    });
    named.collect()
}
