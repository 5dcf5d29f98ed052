//! The candidates of the default search.
//!
//! They are few and unlike one another: near neighbours would add time, and luck to the choice.
//! They run from additive models, through shallow trees for noisy tables, to deep random trees
//! that do what a forest does. `python -m benchmarks.accuracy` sets every value here.

use serde_json::{Value, json};
use stumpwise_model::{Result, Task};

use super::candidates::{self, Settings};
use crate::params::Algorithm::{self, Gentle, Gradient, Real, Samme};
use crate::params::Params;
use crate::prepare::PreparedData;

/// From this many rows on, the learning rate is higher and trees are deeper.
const LARGE_TABLE_ROWS: u64 = 30_000;

/// The default candidates, without what `fixed` settles, and without those that it rules out.
pub fn candidates(prepared: &PreparedData, fixed: &Settings) -> Result<Vec<Settings>> {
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

fn recipes(task: Task, rows: u64) -> Vec<Value> {
    let is_large = rows >= LARGE_TABLE_ROWS;
    let (rate, depth) = if is_large { (0.1, 9) } else { (0.05, 6) };
    // Leaves that average out noise: a 40th of the rows, up to 20, or up to 5.
    let large_leaf = (rows / 40).clamp(1, 20);
    let small_leaf = large_leaf.min(5);
    // This bounds the leaves of the deepest trees, and with them time and memory.
    let deep_leaf = (rows / 10_000).max(2);
    let (half, sqrt) = (|| json!(0.5), || json!("sqrt"));
    let mut recipes = match task {
        Task::Classification => vec![
            Recipe::new(Gentle, 1, 0.3),
            Recipe::new(Real, 3, 0.3).features(sqrt()),
            Recipe::new(Gradient, 4, 2.0 * rate).leaf(small_leaf),
            Recipe::new(Gradient, depth, rate).leaf(large_leaf).features(half()).subsample(0.8),
            Recipe::new(Gentle, 12, 0.1).leaf(deep_leaf).features(sqrt()).subsample(0.7),
        ],
        Task::Regression => vec![
            Recipe::new(Gradient, 2, 2.0 * rate).leaf(large_leaf).features(half()).subsample(0.6),
            Recipe::new(Gradient, 4, 2.0 * rate).leaf(small_leaf).subsample(0.8),
            Recipe::new(Gradient, depth, rate).leaf(large_leaf).features(half()).subsample(0.8),
            Recipe::new(Gradient, 12, 0.05)
                .leaf(deep_leaf.max(small_leaf))
                .features(half())
                .subsample(0.6),
        ],
    };
    // The deepest trees take too long on a large table.
    if task == Task::Classification && !is_large {
        recipes.push(Recipe::new(Samme, 14, 0.5).leaf(deep_leaf).features(sqrt()).subsample(0.8));
    }
    recipes.iter().map(|recipe| json!(recipe)).collect()
}

/// The parameters in which the default candidates differ.
#[derive(serde::Serialize)]
struct Recipe {
    algorithm: Algorithm,
    max_depth: usize,
    learning_rate: f64,
    min_samples_leaf: u64,
    max_features: Value,
    subsample: f64,
}

impl Recipe {
    fn new(algorithm: Algorithm, max_depth: usize, learning_rate: f64) -> Self {
        let max_features = Value::Null;
        Self {
            algorithm,
            max_depth,
            learning_rate,
            min_samples_leaf: 1,
            max_features,
            subsample: 1.0,
        }
    }

    fn leaf(self, min_samples_leaf: u64) -> Self {
        Self { min_samples_leaf, ..self }
    }

    fn features(self, max_features: Value) -> Self {
        Self { max_features, ..self }
    }

    fn subsample(self, subsample: f64) -> Self {
        Self { subsample, ..self }
    }
}
