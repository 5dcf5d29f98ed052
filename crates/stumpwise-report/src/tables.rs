//! The report's tables, as text: the confusion matrix, the heaviest rows and the scorecard.

use stumpwise::text::{counted, grouped, percent};
use stumpwise::{
    Assessment, Diagnosis, HeavyRow, Label, Metrics, Model, ScorecardLine, ScorecardScale, Task,
};

use crate::names::{shortened, shortened_to};

/// The matrix of more classes than this is too wide for the page.
const MAX_CLASSES_IN_MATRIX: usize = 30;
/// In its place, this many of the commonest mistakes are listed.
const MISTAKES_LISTED: usize = 20;
/// The tint of a cell that holds all of its class, in percent. Text is hard to read on more.
const FULL_TINT: f64 = 62.0;

/// A longer scorecard is folded away until the reader opens it.
const SCORECARD_LINES_UNFOLDED: usize = 80;
/// The most lines of a scorecard in a page, and the most characters of a bin's list of categories.
const SCORECARD_LINES_LISTED: usize = 1_000;
const LONGEST_BIN: usize = 1_000;

/// The rows of one true class that are predicted as one class.
pub(crate) struct ConfusionCell {
    pub weight: String,
    /// Its share of its true class.
    pub share: String,
    /// How strongly it is tinted, in percent.
    pub tint: u8,
    pub is_right: bool,
}

/// A true class, with a cell for each predicted class.
pub(crate) struct ConfusionRow {
    pub label: String,
    pub cells: Vec<ConfusionCell>,
}

/// A cell off the diagonal, with its classes.
pub(crate) struct Mistake {
    pub truth: String,
    pub predicted: String,
    pub cell: ConfusionCell,
}

/// Which classes are taken for which.
pub(crate) enum Confusion {
    Matrix(Vec<ConfusionRow>),
    Mistakes(Vec<Mistake>),
}

pub(crate) fn confusion(model: &Model, rows: &Assessment) -> Option<Confusion> {
    let Metrics::Classes(metrics) = &rows.metrics else { return None };
    let (weights, labels) = (&metrics.confusion, model.schema().labels());
    let cell = |truth: usize, predicted: usize| {
        let weight = weights[truth][predicted];
        let share = if weight > 0.0 { weight / weights[truth].iter().sum::<f64>() } else { 0.0 };
        ConfusionCell {
            weight: grouped(weight, 3),
            share: percent(share),
            // The root makes small mistakes visible beside a strong diagonal.
            tint: (FULL_TINT * share.sqrt()) as u8,
            is_right: truth == predicted,
        }
    };
    let classes = || 0..labels.len();
    if labels.len() <= MAX_CLASSES_IN_MATRIX {
        let row = |truth: usize| ConfusionRow {
            label: shortened(&labels[truth]),
            cells: classes().map(|predicted| cell(truth, predicted)).collect(),
        };
        return Some(Confusion::Matrix(classes().map(row).collect()));
    }
    let weight_of = |&(truth, predicted): &(usize, usize)| weights[truth][predicted];
    let mut pairs: Vec<_> = classes()
        .flat_map(|truth| classes().map(move |predicted| (truth, predicted)))
        .filter(|pair @ (truth, predicted)| truth != predicted && weight_of(pair) > 0.0)
        .collect();
    pairs.sort_by(|a, b| weight_of(b).total_cmp(&weight_of(a)));
    let mistake = |&(truth, predicted): &(usize, usize)| Mistake {
        truth: shortened(&labels[truth]),
        predicted: shortened(&labels[predicted]),
        cell: cell(truth, predicted),
    };
    Some(Confusion::Mistakes(pairs.iter().take(MISTAKES_LISTED).map(mistake).collect()))
}

/// A line of the table of the heaviest rows.
pub(crate) struct HeavyRowView {
    pub number: usize,
    pub weight: String,
    pub growth: String,
    pub target: String,
    pub prediction: String,
    pub is_wrong: bool,
}

pub(crate) fn heavy_rows(
    model: &Model,
    diagnosis: &Diagnosis,
    first_row: usize,
) -> Vec<HeavyRowView> {
    let is_regression = model.task() == Task::Regression;
    let show = |label: &Label| match label {
        Label::Float(value) if is_regression => grouped(*value, 4),
        label => shortened(label),
    };
    let describe = |row: &HeavyRow| HeavyRowView {
        number: first_row + row.row,
        weight: format!("{}%", grouped(100.0 * row.weight, 2)),
        growth: grouped(row.growth, 2),
        target: show(&row.target),
        prediction: show(&row.prediction),
        is_wrong: !is_regression && row.target != row.prediction,
    };
    diagnosis.weights.heaviest.iter().map(describe).collect()
}

/// The model's scorecard on the default scale.
pub(crate) struct ScorecardView {
    pub legend: String,
    pub summary: String,
    pub is_unfolded: bool,
    pub features: Vec<FeatureLines>,
}

pub(crate) struct FeatureLines {
    pub name: String,
    /// Each bin with its points.
    pub lines: Vec<(String, i64)>,
}

pub(crate) fn scorecard(model: &Model) -> Option<ScorecardView> {
    let card = model.scorecard(ScorecardScale::default()).ok()?;
    let (all, listed) = (card.lines.len(), card.lines.len().min(SCORECARD_LINES_LISTED));
    let feature = |lines: &[ScorecardLine]| FeatureLines {
        name: shortened(&lines[0].feature),
        lines: lines.iter().map(|own| (shortened_to(&own.bin, LONGEST_BIN), own.points)).collect(),
    };
    let start = if listed < all {
        format!("The first {} of its", grouped(listed as f64, 1))
    } else {
        "Its".into()
    };
    Some(ScorecardView {
        summary: format!("{start} {}", counted(all, "line", "lines")),
        is_unfolded: all <= SCORECARD_LINES_UNFOLDED,
        features: card.lines[..listed]
            .chunk_by(|a, b| a.feature == b.feature)
            .map(feature)
            .collect(),
        legend: card.legend,
    })
}
