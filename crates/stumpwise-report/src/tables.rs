//! The report's figures and tables, as text.

use stumpwise::text::{counted, grouped, percent};
use stumpwise::{Assessment, Diagnosis, HeavyRow, Label, Metrics, Model, Task};

use crate::charts::{origin_name, short};

/// With more classes than this, only the commonest mistakes are listed.
const MOST_CLASSES: usize = 30;

/// A headline figure.
pub(crate) struct Tile {
    pub name: &'static str,
    pub value: String,
    /// What to compare it with.
    pub beside: Vec<String>,
}

fn figures(rows: &Assessment) -> [(&'static str, String); 3] {
    match &rows.metrics {
        Metrics::Classes(metrics) => [
            ("Accuracy", percent(metrics.accuracy)),
            ("Balanced accuracy", percent(metrics.balanced_accuracy)),
            ("Log loss", grouped(metrics.log_loss, 3)),
        ],
        Metrics::Values(metrics) => [
            ("R²", format!("{:.3}", metrics.r2)),
            ("RMSE", grouped(metrics.rmse, 3)),
            ("Mean absolute error", grouped(metrics.mae, 3)),
        ],
    }
}

pub(crate) fn tiles(model: &Model, diagnosis: &Diagnosis) -> [Tile; 3] {
    let main = diagnosis.headline();
    let mut tiles = figures(main).map(|(name, value)| Tile { name, value, beside: Vec::new() });
    for other in diagnosis.assessments.iter().filter(|other| !std::ptr::eq(*other, main)) {
        let whose =
            if other.origin == main.origin { "the other" } else { origin_name(other.origin) };
        for (tile, (_, value)) in tiles.iter_mut().zip(figures(other)) {
            tile.beside.push(format!("{value} on {whose} rows"));
        }
    }
    match model.task() {
        Task::Regression => {
            tiles[1].beside.push(format!("{} for the mean alone", grouped(main.baseline, 3)))
        }
        Task::Classification => {
            tiles[0].beside.push(format!("{} for the commonest class", percent(main.baseline)))
        }
    }
    tiles
}

/// A few words each on the model's algorithm, size and data.
pub(crate) fn facts(model: &Model) -> Vec<String> {
    let leaves = model.trees().iter().map(|tree| tree.leaves().count()).max().unwrap_or(0);
    let rounds = model.trees().len();
    let size = match leaves {
        0 => counted(rounds, "round", "rounds"),
        1 | 2 => counted(rounds, "stump", "stumps"),
        _ => format!("{} of up to {leaves} leaves", counted(rounds, "tree", "trees")),
    };
    let (features, classes) = (model.schema().kinds.len(), model.schema().labels().len());
    let mut facts = vec![model.algorithm().to_string(), size];
    facts.extend((features > 0).then(|| counted(features, "feature", "features")));
    facts.extend((classes > 0).then(|| counted(classes, "class", "classes")));
    facts
}

/// A cell of a confusion matrix.
pub(crate) struct Cell {
    pub weight: String,
    /// Its share of its true class.
    pub share: String,
    /// How strongly it is tinted, from 0 to 100.
    pub tint: u8,
    pub is_right: bool,
}

/// Which classes are taken for which.
pub(crate) enum Confusion {
    /// For each true class, its name and a cell for each predicted class.
    Matrix(Vec<(String, Vec<Cell>)>),
    /// The true class, the predicted one, and their cell.
    Mistakes(Vec<(String, String, Cell)>),
}

pub(crate) fn confusion(model: &Model, rows: &Assessment) -> Option<Confusion> {
    let Metrics::Classes(metrics) = &rows.metrics else { return None };
    let (cells, labels) = (&metrics.confusion, model.schema().labels());
    let cell = |truth: usize, said: usize| {
        let weight = cells[truth][said];
        let share = if weight > 0.0 { weight / cells[truth].iter().sum::<f64>() } else { 0.0 };
        // The root makes small mistakes visible beside a strong diagonal.
        let tint = (62.0 * share.sqrt()) as u8;
        Cell { weight: grouped(weight, 3), share: percent(share), tint, is_right: truth == said }
    };
    let classes = || 0..labels.len();
    if labels.len() <= MOST_CLASSES {
        let row = |truth: usize| {
            (short(&labels[truth]), classes().map(|said| cell(truth, said)).collect())
        };
        return Some(Confusion::Matrix(classes().map(row).collect()));
    }
    let pairs = classes().flat_map(|truth| classes().map(move |said| (truth, said)));
    let mut mistakes: Vec<_> =
        pairs.filter(|&(truth, said)| truth != said && cells[truth][said] > 0.0).collect();
    mistakes.sort_by(|a, b| cells[b.0][b.1].total_cmp(&cells[a.0][a.1]));
    let row = |&(truth, said): &(usize, usize)| {
        (short(&labels[truth]), short(&labels[said]), cell(truth, said))
    };
    Some(Confusion::Mistakes(mistakes.iter().take(20).map(row).collect()))
}

/// A row of the table of heavy rows.
pub(crate) struct Heavy {
    pub number: usize,
    pub weight: String,
    pub growth: String,
    pub target: String,
    pub prediction: String,
    pub is_wrong: bool,
}

pub(crate) fn heavy_rows(model: &Model, diagnosis: &Diagnosis, first_row: usize) -> Vec<Heavy> {
    let is_regression = model.task() == Task::Regression;
    let show = |label: &Label| match label {
        Label::Float(value) if is_regression => grouped(*value, 4),
        label => short(label),
    };
    let describe = |row: &HeavyRow| Heavy {
        number: first_row + row.row,
        weight: format!("{}%", grouped(100.0 * row.weight, 2)),
        growth: grouped(row.growth, 2),
        target: show(&row.target),
        prediction: show(&row.prediction),
        is_wrong: !is_regression && row.target != row.prediction,
    };
    diagnosis.weighing.heaviest.iter().map(describe).collect()
}
