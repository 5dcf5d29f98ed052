//! The top of the report: a few words on the model, and its headline metrics as tiles.
//!
//! With a rare class the ranking metrics come first, since accuracy is then high for any model.

use stumpwise::text::{counted, grouped, percent};
use stumpwise::{
    Assessment, ClassMetrics, Diagnosis, Metrics, Model, ModelDiagnostics, Result, ValueMetrics,
};

use crate::names::{origin_name, shortened};

/// A headline metric.
pub(crate) struct Tile {
    pub name: String,
    pub value: String,
    /// What it is on the other rows, if any were given.
    pub on_other_rows: Option<String>,
    /// What a model that knows nothing would score.
    pub baseline: Option<String>,
}

impl Tile {
    fn new(name: impl Into<String>, value: String) -> Self {
        Self { name: name.into(), value, on_other_rows: None, baseline: None }
    }

    fn against(self, baseline: String) -> Self {
        Self { baseline: Some(baseline), ..self }
    }
}

pub(crate) fn tiles(model: &Model, diagnosis: &Diagnosis) -> Vec<Tile> {
    let headline = diagnosis.headline();
    let mut tiles = tiles_of(model, diagnosis, headline);
    if let Some(other) = diagnosis.assessments.iter().find(|rows| !std::ptr::eq(*rows, headline)) {
        let whose =
            if other.origin == headline.origin { "the other" } else { origin_name(other.origin) };
        let others = tiles_of(model, diagnosis, other);
        for tile in &mut tiles {
            let same = others.iter().find(|other| other.name == tile.name);
            tile.on_other_rows = same.map(|other| format!("{} on {whose} rows", other.value));
        }
    }
    tiles
}

fn tiles_of(model: &Model, diagnosis: &Diagnosis, rows: &Assessment) -> Vec<Tile> {
    match &rows.metrics {
        Metrics::Classes(metrics) => {
            let mut tiles = vec![
                Tile::new("Accuracy", percent(metrics.accuracy))
                    .against(format!("{} for the commonest class", percent(rows.baseline))),
                Tile::new("Balanced accuracy", percent(metrics.balanced_accuracy)),
                Tile::new("Log loss", grouped(metrics.log_loss, 3)),
            ];
            let position = if rows.has_rare_class() { 0 } else { tiles.len() };
            tiles.splice(position..position, ranking_tiles(model, diagnosis, rows, metrics));
            if let Some((cost, others)) = metrics.mean_cost.zip(rows.cost_baselines.as_ref()) {
                let constant = format!("{} for the cheapest class", grouped(others.of_constant, 3));
                tiles.insert(0, Tile::new("Mean cost", grouped(cost, 3)).against(constant));
            }
            tiles
        }
        // A quantile is not meant to be near the mean, so the usual metrics would mislead.
        Metrics::Values(ValueMetrics {
            coverage: Some(coverage),
            pinball_loss: Some(loss),
            ..
        }) => vec![
            Tile::new("Rows at or below the prediction", percent(*coverage)),
            Tile::new("Pinball loss", grouped(*loss, 3)),
        ],
        Metrics::Values(metrics) => [
            Tile::new("R²", format!("{:.3}", metrics.r2)),
            Tile::new("RMSE", grouped(metrics.rmse, 3))
                .against(format!("{} for the mean alone", grouped(rows.baseline, 3))),
            Tile::new("Mean absolute error", grouped(metrics.mae, 3)),
        ]
        .into_iter()
        .chain(metrics.deviance.map(|own| Tile::new("Deviance", grouped(own, 3))))
        .collect(),
    }
}

fn ranking_tiles(
    model: &Model,
    diagnosis: &Diagnosis,
    rows: &Assessment,
    metrics: &ClassMetrics,
) -> Vec<Tile> {
    let tile = |name: &str, value: f64, guessing: f64| {
        Tile::new(name, format!("{value:.3}"))
            .against(format!("{} for guessing", grouped(guessing, 2)))
    };
    if let Some(ranking) = diagnosis.positive_class().and_then(|class| rows.ranking_of(class)) {
        let label = shortened(&model.schema().labels()[ranking.class]);
        return vec![
            tile(
                &format!("Average precision for {label}"),
                ranking.average_precision,
                ranking.share,
            ),
            tile("ROC AUC", ranking.roc_auc, 0.5),
            tile("KS statistic", ranking.ks, 0.0),
        ];
    }
    let mean_share = 1.0 / rows.classes.len() as f64;
    let means = [
        (metrics.ranking.average_precision)
            .map(|value| tile("Average precision (macro)", value, mean_share)),
        metrics.ranking.roc_auc.map(|value| tile("ROC AUC (macro)", value, 0.5)),
    ];
    means.into_iter().flatten().collect()
}

/// A few words each on the model's algorithm, size and data.
pub(crate) fn facts(model: &Model) -> Result<Vec<String>> {
    let leaves = model.trees().iter().map(|tree| tree.leaves().count()).max().unwrap_or(0);
    let rounds = model.round_count();
    let size = match leaves {
        // The rounds of a custom learner have no nodes.
        0 => counted(rounds, "round", "rounds"),
        1 | 2 => counted(rounds, "stump", "stumps"),
        _ => format!("{} of up to {leaves} leaves", counted(rounds, "tree", "trees")),
    };
    let (features, classes) = (model.schema().kinds.len(), model.schema().labels().len());
    let kind = match model.training().members.len() {
        0 => model.algorithm()?.to_string(),
        members => format!("the average of {members} fits"),
    };
    let mut facts = vec![kind, size];
    facts.extend((features > 0).then(|| counted(features, "feature", "features")));
    facts.extend((classes > 0).then(|| counted(classes, "class", "classes")));
    Ok(facts)
}
