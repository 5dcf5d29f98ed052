//! The candidates of the default search, and how much it spends on a table of each size.
//!
//! They are few and unlike one another: near neighbours would add time and luck to the choice, and
//! nothing to an average. They run from shallow trees for noisy tables to deep random trees that do
//! what a forest does. `python -m benchmarks.accuracy` sets every value here.

use serde_json::{Value, json};
use stumpwise_model::support::MANY_CATEGORIES;
use stumpwise_model::{Kind, Result, Task};

use super::candidates::{self, Settings};
use super::{Effort, OWN_GRID_EFFORT};
use crate::params::Algorithm::{self, Gentle, Gradient, R2, Real, Samme};
use crate::params::Params;
use crate::prepare::PreparedData;

/// From this many rows on, steps are larger and fewer.
const LARGE_TABLE_ROWS: u64 = 5_000;

/// From this many on they are larger still, and each tree sees a smaller share of the rows. A tenth
/// of the rows is then enough to score by, and adds too little to be worth a second fit.
const TALL_TABLE_ROWS: u64 = 100_000;

/// The leaves of the candidate that grows best split first.
pub const LEAVES: usize = 64;

pub fn effort(rows: u64) -> Effort {
    let effort = Effort { enough_scored_rows: 1_200, ..OWN_GRID_EFFORT };
    match rows {
        ..LARGE_TABLE_ROWS => Effort { max_rounds: 560, ..effort },
        LARGE_TABLE_ROWS..TALL_TABLE_ROWS => Effort { max_rounds: 400, ..effort },
        TALL_TABLE_ROWS.. => {
            Effort { max_rounds: 400, blocks: 10, max_fold_rows: 50_000, refits: false, ..effort }
        }
    }
}

/// The default candidates, without what `fixed` settles, and without those that it rules out.
pub fn candidates(prepared: &PreparedData, fixed: &Settings) -> Result<Vec<Settings>> {
    let task = prepared.schema.task();
    let (mut refusal, usual) = (None, json!(Params::default()));
    for recipes in [recipes(prepared), classic_recipes(task)] {
        let mut grid = Vec::new();
        for recipe in recipes {
            let Value::Object(mut own) = json!(recipe) else { continue };
            own.retain(|name, value| !fixed.contains_key(name) && usual[name] != *value);
            match candidates::combined(&own, fixed, task) {
                Ok(_) if grid.contains(&own) => {}
                Ok(_) => grid.push(own),
                Err(error) => refusal = refusal.or(Some(error)),
            }
        }
        if !grid.is_empty() {
            return Ok(grid);
        }
    }
    refusal.map_or(Ok(Vec::new()), Err)
}

/// The best all-rounder comes first, since `max_time` may leave time for no other.
fn recipes(prepared: &PreparedData) -> Vec<Recipe> {
    let rows = prepared.rows;
    let [leafwise_rate, rate, deep_rate] = match rows {
        ..LARGE_TABLE_ROWS => [0.06, 0.1, 0.05],
        LARGE_TABLE_ROWS..TALL_TABLE_ROWS => [0.1, 0.15, 0.08],
        TALL_TABLE_ROWS.. => [0.15, 0.2, 0.1],
    };
    let is_tall = rows >= TALL_TABLE_ROWS;
    // This bounds the leaves of the deepest trees, and with them time and the model's size.
    let deep_leaf = (rows / 5_000).max(1);
    let leaf = |most: u64| (rows / 15).clamp(1, most).max(deep_leaf.min(100));
    let leafwise = Recipe::new(Gradient, None, leafwise_rate).leaf(leaf(10)).features(0.4);
    let greedy = Recipe::new(Gradient, 5, rate).leaf(leaf(5));
    let mut recipes = match is_tall {
        false => vec![leafwise.leaves(LEAVES).subsample(0.8), greedy.subsample(0.9)],
        true => vec![leafwise.leaves(2 * LEAVES).subsample(0.5), greedy.subsample(0.5)],
    };

    // Only `gradient` smooths the splits of such a feature, which AdaBoost would memorise.
    let is_many =
        |kind: &Kind| matches!(kind, Kind::Categories(all) if all.len() > MANY_CATEGORIES);
    let max_categories = prepared.schema.kinds.iter().any(is_many).then_some(MANY_CATEGORIES);
    let adaboost =
        |algorithm, depth, rate| Recipe { max_categories, ..Recipe::new(algorithm, depth, rate) };
    let (deep, shallow) = match prepared.schema.task() {
        Task::Regression => (
            Recipe::new(Gradient, 14, deep_rate)
                .leaf(deep_leaf.max(leaf(3)))
                .features(0.3)
                .subsample(0.5),
            Recipe::new(Gradient, 2, rate).leaf(leaf(20)).features(0.5).subsample(0.6),
        ),
        Task::Classification => (
            adaboost(Gentle, 12, 0.1).leaf(deep_leaf).features(0.15).subsample(0.3),
            adaboost(Real, 3, 0.3).features("sqrt"),
        ),
    };
    recipes.extend((!is_tall).then_some(deep).into_iter().chain([shallow]));
    recipes
}

/// For parameters that only scikit-learn's algorithms take, such as `calibration=sklearn`.
fn classic_recipes(task: Task) -> Vec<Recipe> {
    let algorithm = if task == Task::Classification { Samme } else { R2 };
    let deep = Recipe::new(algorithm, 12, 0.5).leaf(2).features("sqrt");
    vec![Recipe::new(algorithm, 4, 0.5), Recipe::new(algorithm, 1, 0.5), deep]
}

/// The parameters in which the default candidates differ.
#[derive(serde::Serialize)]
struct Recipe {
    algorithm: Algorithm,
    max_depth: Option<usize>,
    max_leaf_nodes: Option<usize>,
    learning_rate: f64,
    min_samples_leaf: u64,
    max_features: Value,
    max_categories: Option<usize>,
    subsample: f64,
}

impl Recipe {
    fn new(algorithm: Algorithm, max_depth: impl Into<Option<usize>>, learning_rate: f64) -> Self {
        Self {
            algorithm,
            max_depth: max_depth.into(),
            max_leaf_nodes: None,
            learning_rate,
            min_samples_leaf: 1,
            max_features: Value::Null,
            max_categories: None,
            subsample: 1.0,
        }
    }

    fn leaves(self, most: usize) -> Self {
        Self { max_leaf_nodes: Some(most), ..self }
    }

    fn leaf(self, min_samples_leaf: u64) -> Self {
        Self { min_samples_leaf, ..self }
    }

    fn features(self, max_features: impl Into<Value>) -> Self {
        Self { max_features: max_features.into(), ..self }
    }

    fn subsample(self, subsample: f64) -> Self {
        Self { subsample, ..self }
    }
}
