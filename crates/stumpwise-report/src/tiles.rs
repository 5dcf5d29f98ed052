//! The top of the report: a few words on the model, and its headline metrics as tiles.

use stumpwise::text::{counted, grouped, percent};
use stumpwise::{Assessment, Diagnosis, Metrics, Model, ModelDiagnostics, Result, Task};

use crate::names::origin_name;

/// A headline metric.
pub(crate) struct Tile {
    pub name: &'static str,
    pub value: String,
    /// What to compare it with.
    pub comparisons: Vec<String>,
}

fn tiles_of(rows: &Assessment) -> [Tile; 3] {
    let tile = |name, value| Tile { name, value, comparisons: Vec::new() };
    match &rows.metrics {
        Metrics::Classes(metrics) => [
            tile("Accuracy", percent(metrics.accuracy)),
            tile("Balanced accuracy", percent(metrics.balanced_accuracy)),
            tile("Log loss", grouped(metrics.log_loss, 3)),
        ],
        Metrics::Values(metrics) => [
            tile("R²", format!("{:.3}", metrics.r2)),
            tile("RMSE", grouped(metrics.rmse, 3)),
            tile("Mean absolute error", grouped(metrics.mae, 3)),
        ],
    }
}

pub(crate) fn tiles(model: &Model, diagnosis: &Diagnosis) -> [Tile; 3] {
    let headline = diagnosis.headline();
    let mut tiles = tiles_of(headline);
    for other in diagnosis.assessments.iter().filter(|other| !std::ptr::eq(*other, headline)) {
        let whose =
            if other.origin == headline.origin { "the other" } else { origin_name(other.origin) };
        for (tile, beside) in tiles.iter_mut().zip(tiles_of(other)) {
            tile.comparisons.push(format!("{} on {whose} rows", beside.value));
        }
    }
    let baseline = headline.baseline;
    match model.task() {
        Task::Regression => {
            tiles[1].comparisons.push(format!("{} for the mean alone", grouped(baseline, 3)))
        }
        Task::Classification => {
            tiles[0].comparisons.push(format!("{} for the commonest class", percent(baseline)))
        }
    }
    tiles
}

/// A few words each on the model's algorithm, size and data.
pub(crate) fn facts(model: &Model) -> Result<Vec<String>> {
    let leaves = model.trees().iter().map(|tree| tree.leaves().count()).max().unwrap_or(0);
    let rounds = model.trees().len();
    let size = match leaves {
        // The rounds of a custom learner have no nodes.
        0 => counted(rounds, "round", "rounds"),
        1 | 2 => counted(rounds, "stump", "stumps"),
        _ => format!("{} of up to {leaves} leaves", counted(rounds, "tree", "trees")),
    };
    let (features, classes) = (model.schema().kinds.len(), model.schema().labels().len());
    let mut facts = vec![model.algorithm()?.to_string(), size];
    facts.extend((features > 0).then(|| counted(features, "feature", "features")));
    facts.extend((classes > 0).then(|| counted(classes, "class", "classes")));
    Ok(facts)
}
