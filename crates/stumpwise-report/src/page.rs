//! The report and the notebook summary. Their templates escape every name and label.

use askama::Template;
use stumpwise::{
    Algorithm, Diagnosis, Error, Finding, Member, Model, ModelDiagnostics, Origin, Result,
    Spelling, Task, describe_member, describe_params, text,
};

use crate::names::{origin_name, shortened};
use crate::tables::{self, Confusion, HeavyRowView, ScorecardView};
use crate::tiles::{self, Tile};
use crate::{Bar, Picture, charts, svg};

/// The features in each of the report's rankings, which are then as tall as a chart.
const FEATURES_RANKED: usize = 10;
/// The features whose step functions are drawn: three rows of two.
const STEP_FUNCTIONS_DRAWN: usize = 6;
/// The rounds whose rules are quoted, to give an idea of them all.
const ROUNDS_QUOTED: usize = 5;
/// The most lines of those rules, since one deep tree has thousands.
const RULE_LINES_QUOTED: usize = 80;
/// The features in a notebook's summary, which must stay a few lines long.
const FEATURES_IN_SUMMARY: usize = 5;

/// How the reader of a report knows the rows and types the parameters. The default suits Python.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReportOptions {
    /// The number of the first row of the data: 0 or 1.
    pub first_row: usize,
    /// How the settings in the findings' advice are written.
    pub spelling: Spelling,
}

#[derive(Template)]
#[template(path = "report.html")]
struct ReportPage<'a> {
    title: String,
    facts: Vec<String>,
    origin: Origin,
    rows: String,
    tiles: Vec<Tile>,
    spelling: Spelling,
    /// Whether the ranking charts come before the others.
    has_rare_class: bool,
    findings: &'a [Finding],
    /// Each of these holds HTML figures that [`svg::draw`] has escaped.
    learning: Vec<String>,
    ranking: Vec<String>,
    features: Vec<String>,
    steps: Vec<String>,
    trust: Vec<String>,
    weights: Vec<String>,
    scorecard: Option<ScorecardView>,
    confusion: Option<Confusion>,
    has_costs: bool,
    /// Whose weights those are.
    weights_origin: Origin,
    heavy_rows: Vec<HeavyRowView>,
    first_row: usize,
    target_heading: &'static str,
    settings: Vec<String>,
    /// For an average, each member's share and settings.
    members: Vec<(String, Vec<String>)>,
    stop_reason: String,
    rules: Vec<String>,
    legend_of_rules: &'a str,
}

#[derive(Template)]
#[template(path = "summary.html")]
struct NotebookSummary {
    facts: Vec<String>,
    stop_reason: String,
    bars: Vec<Bar>,
}

fn template_error(error: askama::Error) -> Error {
    Error::Unsupported(format!("the page could not be written: {error}"))
}

fn draw_all(pictures: impl IntoIterator<Item = Picture>) -> Result<Vec<String>> {
    pictures.into_iter().map(|picture| svg::draw(&picture).map_err(template_error)).collect()
}

/// A self-contained HTML page on a model and its diagnosis. It has no scripts and loads nothing.
pub fn report(model: &Model, diagnosis: &Diagnosis, options: ReportOptions) -> Result<String> {
    let (rows, history) = (diagnosis.headline(), &diagnosis.history);
    let ReportOptions { first_row, spelling } = options;
    let is_regression = model.task() == Task::Regression;
    let whose = origin_name(rows.origin);
    let kind = if is_regression { "regressor" } else { "classifier" };
    let target = model.schema().target.as_ref();
    let learning = [
        Some(charts::loss(model, diagnosis)),
        charts::validation_metric(model, history),
        Some(charts::error(model, diagnosis)),
        Some(charts::tree_errors(history)),
        charts::votes(model, history),
    ];
    let ranking = [charts::precision_recall(model, diagnosis), charts::roc(model, diagnosis)];
    let features =
        [charts::importances(model, FEATURES_RANKED), charts::counts(model, FEATURES_RANKED)];
    let positive = diagnosis.positive_class().unwrap_or(1);
    let steps = model.step_functions().map(|steps| {
        charts::strongest_steps_towards(model, &steps, STEP_FUNCTIONS_DRAWN, positive)
    });
    let weights = [charts::concentration(diagnosis), charts::effective_rows(diagnosis)];
    let family =
        if model.algorithm()? == Algorithm::Gbm { "Gradient boosting" } else { "AdaBoost" };
    let rules = model.rules(ROUNDS_QUOTED);
    let (rules, legend_of_rules) = rules.trim_end().rsplit_once('\n').unwrap_or_default();
    let page = ReportPage {
        title: target
            .map_or(format!("{family} {kind}"), |name| format!("Predicting {}", shortened(name))),
        facts: tiles::facts(model)?,
        origin: rows.origin,
        rows: text::counted(rows.rows, &format!("{whose} row"), &format!("{whose} rows")),
        tiles: tiles::tiles(model, diagnosis),
        spelling,
        has_rare_class: rows.has_rare_class(),
        findings: &diagnosis.findings,
        learning: draw_all(learning.into_iter().flatten().map(Picture::Chart))?,
        ranking: draw_all(ranking.into_iter().flatten().map(Picture::Chart))?,
        features: draw_all(features.map(Picture::Bars))?,
        steps: draw_all(steps.unwrap_or_default())?,
        trust: draw_all(
            [charts::reliability(model, diagnosis), charts::margins(model, rows)]
                .map(Picture::Chart),
        )?,
        weights: draw_all(weights.map(Picture::Chart))?,
        scorecard: tables::scorecard(model),
        confusion: tables::confusion(model, rows),
        has_costs: model.cost_matrix().is_some(),
        weights_origin: diagnosis.assessments[0].origin,
        heavy_rows: tables::heavy_rows(model, diagnosis, first_row),
        first_row,
        target_heading: if is_regression { "Target" } else { "Label" },
        settings: describe_params(&model.params()?).iter().map(shortened).collect(),
        members: model.training().members.iter().map(share_and_settings).collect(),
        stop_reason: model.stop_reason().to_string(),
        rules: rules.lines().take(RULE_LINES_QUOTED).map(shortened).collect(),
        legend_of_rules,
    };
    page.render().map_err(template_error)
}

fn share_and_settings(member: &Member) -> (String, Vec<String>) {
    let (share, settings) = describe_member(member);
    (share, settings.iter().map(shortened).collect())
}

/// A few lines of HTML on a model, for a notebook.
pub fn summary(model: &Model) -> Result<String> {
    let (facts, bars) =
        (tiles::facts(model)?, charts::importances(model, FEATURES_IN_SUMMARY).bars);
    NotebookSummary { facts, stop_reason: model.stop_reason().to_string(), bars }
        .render()
        .map_err(template_error)
}
