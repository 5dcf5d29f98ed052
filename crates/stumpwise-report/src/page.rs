//! The report and the notebook summary. Their templates escape every name and label.

use askama::Template;
use stumpwise::{Diagnosis, Error, Finding, Model, Origin, Result, Task, text};

use crate::tables::{self, Confusion, Heavy, Tile};
use crate::{Bar, Picture, charts, svg};

#[derive(Template)]
#[template(path = "report.html")]
struct Report<'a> {
    title: String,
    facts: Vec<String>,
    origin: Origin,
    rows: String,
    tiles: [Tile; 3],
    findings: &'a [Finding],
    /// Each of these holds figures that [`svg::draw`] has escaped.
    learning: Vec<String>,
    features: Vec<String>,
    steps: Vec<String>,
    trust: Vec<String>,
    weights: Vec<String>,
    confusion: Option<Confusion>,
    /// Whose weights those are.
    weighed: Origin,
    heavy_rows: Vec<Heavy>,
    first_row: usize,
    target_heading: &'static str,
    settings: Vec<String>,
    stop_reason: String,
    rules: Vec<String>,
}

#[derive(Template)]
#[template(path = "summary.html")]
struct Summary {
    facts: Vec<String>,
    stop_reason: String,
    bars: Vec<Bar>,
}

fn failed(error: askama::Error) -> Error {
    Error::Unsupported(format!("the page could not be written: {error}"))
}

fn draw_all(pictures: impl IntoIterator<Item = Picture>) -> Result<Vec<String>> {
    pictures.into_iter().map(|picture| svg::draw(&picture).map_err(failed)).collect()
}

/// A self-contained HTML page on a model and its diagnosis. It has no scripts and loads nothing.
///
/// `first_row` is the number by which the reader knows the first row of the data: 0 or 1.
pub fn report(model: &Model, diagnosis: &Diagnosis, first_row: usize) -> Result<String> {
    let (rows, history) = (diagnosis.headline(), &diagnosis.history);
    let is_regression = model.task() == Task::Regression;
    let whose = charts::origin_name(rows.origin);
    let kind = if is_regression { "regressor" } else { "classifier" };
    let target = model.schema().target.as_ref();
    let learning = [
        charts::loss(model, diagnosis),
        charts::error(model, diagnosis),
        charts::tree_errors(model, history),
    ];
    let features = [charts::importances(model, 10), charts::counts(model, 10)];
    let steps = model.step_functions().map(|steps| charts::strongest_steps(model, &steps, 6));
    let weights = [charts::concentration(diagnosis), charts::effective_rows(diagnosis)];
    let page = Report {
        title: target.map_or(format!("AdaBoost {kind}"), |name| {
            format!("Predicting {}", charts::short(name))
        }),
        facts: tables::facts(model),
        origin: rows.origin,
        rows: text::counted(rows.rows, &format!("{whose} row"), &format!("{whose} rows")),
        tiles: tables::tiles(model, diagnosis),
        findings: &diagnosis.findings,
        learning: draw_all(
            learning.into_iter().chain(charts::votes(model, history)).map(Picture::Chart),
        )?,
        features: draw_all(features.map(Picture::Bars))?,
        steps: draw_all(steps.unwrap_or_default())?,
        trust: draw_all(
            [charts::reliability(model, rows), charts::margins(model, rows)].map(Picture::Chart),
        )?,
        weights: draw_all(weights.map(Picture::Chart))?,
        confusion: tables::confusion(model, rows),
        weighed: diagnosis.assessments[0].origin,
        heavy_rows: tables::heavy_rows(model, diagnosis, first_row),
        first_row,
        target_heading: if is_regression { "Target" } else { "Label" },
        settings: text::settings(model.params()).iter().map(charts::short).collect(),
        stop_reason: model.stop_reason().to_string(),
        rules: model.rules(5).lines().take(80).map(charts::short).collect(),
    };
    page.render().map_err(failed)
}

/// A few lines of HTML on a model, for a notebook.
pub fn summary(model: &Model) -> Result<String> {
    let (facts, bars) = (tables::facts(model), charts::importances(model, 5).bars);
    Summary { facts, stop_reason: model.stop_reason().to_string(), bars }.render().map_err(failed)
}
