//! The pictures of a model and of its [`Diagnosis`].

mod features;

pub use features::{counts, importances, step_function, strongest_steps};

use stumpwise::text::counted;
use stumpwise::{Algorithm, Assessment, Curves, Diagnosis, History, Model, Origin, Task};

use crate::{Axis, Chart, Hue, Series, Style, Unit};

/// A user's name or label, cut short if it would swamp the page.
pub(crate) fn short(name: impl ToString) -> String {
    let name = stumpwise::text::printable(&name.to_string()).into_owned();
    match name.char_indices().nth(120) {
        Some((end, _)) => format!("{}…", &name[..end]),
        None => name,
    }
}

pub(crate) fn origin_name(origin: Origin) -> &'static str {
    if origin == Origin::Training { "training" } else { "held-out" }
}

fn origin_hue(origin: Origin) -> Hue {
    if origin == Origin::Training { Hue::Blue } else { Hue::Orange }
}

fn by_round(name: impl Into<String>, style: Style, hue: Hue, values: &[f64]) -> Series {
    let style = if values.len() == 1 && style == Style::Line { Style::Dots } else { style };
    Series::new(name, style, hue, (1..).map(f64::from).zip(values.iter().copied()))
}

fn over_rounds(title: &str, note: impl Into<String>, y: Axis, series: Vec<Series>) -> Chart {
    let x = Axis::new("Round", Unit::Count).starting_at_zero();
    Chart { title: title.into(), note: note.into(), x, y, series, mark: None }
}

/// A line for each set of rows.
fn assessed(diagnosis: &Diagnosis, figure: fn(&Curves) -> &[f64]) -> Vec<Series> {
    let first = diagnosis.assessments[0].origin;
    let line = |(at, rows): (usize, &Assessment)| {
        let (name, hue) = match rows.origin {
            origin if at > 0 && origin == first => ("validation", Hue::Green),
            origin => (origin_name(origin), origin_hue(origin)),
        };
        by_round(name, Style::Line, hue, figure(&rows.curves))
    };
    diagnosis.assessments.iter().enumerate().map(line).collect()
}

/// Training rows cannot tell which round is best.
fn best_round(diagnosis: &Diagnosis) -> Option<(f64, String)> {
    let rows = diagnosis.headline();
    let best = rows.curves.best_round;
    (rows.origin == Origin::HeldOut).then(|| (best as f64, format!("best: round {best}")))
}

/// The ensemble's loss after each round.
pub fn loss(model: &Model, diagnosis: &Diagnosis) -> Chart {
    let name = if model.task() == Task::Regression { "RMSE" } else { "Log loss" };
    let note = "Once the loss on held-out rows stops falling, more rounds only fit noise.";
    let (mut lines, mut mark) = (assessed(diagnosis, |curves| &curves.loss), best_round(diagnosis));
    let root = |&loss: &f64| if model.task() == Task::Regression { loss.sqrt() } else { loss };
    let watched: Vec<f64> = model.validation_loss().iter().map(root).collect();
    let mut line = by_round("validation", Style::Line, Hue::Orange, &watched);
    // The rounds that were rolled back can only continue a curve of the rows that the fit watched.
    let last = model.trees().len() - 1;
    let shown = diagnosis.headline().curves.loss[last];
    let continues = watched.get(last).is_some_and(|loss| (loss - shown).abs() <= 0.05 * shown);
    if mark.is_none() && !watched.is_empty() {
        let best = line.points.iter().min_by(|a, b| a.1.total_cmp(&b.1));
        mark = best.map(|&(round, _)| (round, format!("best: round {round}")));
        lines.push(line);
    } else if continues && watched.len() > model.trees().len() {
        line.points.retain(|point| point.0 >= model.trees().len() as f64);
        lines.push(Series { name: "rolled back".into(), hue: Hue::Grey, ..line });
    }
    Chart { mark, ..over_rounds("Loss by round", note, Axis::new(name, Unit::Number), lines) }
}

/// The ensemble's error after each round.
pub fn error(model: &Model, diagnosis: &Diagnosis) -> Chart {
    let (y, note) = if model.task() == Task::Regression {
        (
            Axis::new("Mean absolute error", Unit::Number),
            "How far off the prediction is, on average.",
        )
    } else {
        (
            Axis::new("Rows wrong", Unit::Share),
            "The share of the rows that the vote so far gets wrong.",
        )
    };
    let chart = over_rounds("Error by round", note, y, assessed(diagnosis, |curves| &curves.error));
    Chart { mark: best_round(diagnosis), ..chart }
}

/// Each tree's own error, and the bound on the ensemble's that follows from them.
pub fn tree_errors(model: &Model, history: &History) -> Chart {
    let mut series = vec![by_round("each tree", Style::Line, Hue::Purple, &history.error)];
    let mut note = "Each tree faces the rows that those before it found hard.".to_owned();
    if let Some(bound) = history.error_bound.as_ref().filter(|bound| bound.iter().any(|&b| b < 1.0))
    {
        series.push(by_round("bound on training error", Style::Line, Hue::Green, bound));
        note += " While trees beat chance, the bound keeps falling.";
    }
    let Some(chance) = model.chance_error() else {
        let note = "The mean size of the gradient that each tree was fitted to.";
        series[0].name.clear();
        return over_rounds(
            "What was left to fit",
            note,
            Axis::new("Gradient", Unit::Number),
            series,
        );
    };
    let ends = [(0.0, chance), (history.round.len() as f64, chance)];
    series.push(Series::new("chance", Style::Guide, Hue::Grey, ends));
    let y = Axis::new("Weighted error", Unit::Share).starting_at_zero();
    over_rounds("Each tree's error", note, y, series)
}

/// Each tree's vote, for the algorithms whose trees have one.
pub fn votes(model: &Model, history: &History) -> Option<Chart> {
    let line = by_round("", Style::Line, Hue::Pink, &history.vote);
    let y = Axis::new("Vote α", Unit::Number).starting_at_zero();
    let note = "The smaller a tree's error, the more say it gets.";
    matches!(model.algorithm(), Algorithm::Samme | Algorithm::R2)
        .then(|| over_rounds("Each tree's vote", note, y, vec![line]))
}

/// The distribution of the margins, or of a regressor's residuals, at a few rounds.
pub fn margins(model: &Model, rows: &Assessment) -> Chart {
    let hues = [origin_hue(rows.origin), Hue::Purple, Hue::Green];
    let is_regression = model.task() == Task::Regression;
    // The few largest residuals would squeeze all the others.
    let skipped = 2 * usize::from(is_regression);
    let line = |(spread, hue): (&stumpwise::Distribution, Hue)| {
        let steps = spread.quantiles.len() - 1;
        let point = |step: usize| (spread.quantiles[step], step as f64 / steps as f64);
        let points = (skipped..=steps - skipped).map(point);
        Series::new(format!("round {}", spread.round), Style::Line, hue, points)
    };
    let mut series: Vec<_> = rows.curves.distributions.iter().rev().zip(hues).map(line).collect();
    series.reverse();
    series.insert(0, Series::new("", Style::Guide, Hue::Grey, [(0.0, 0.0), (0.0, 1.0)]));
    let (title, x, note) = if is_regression {
        ("Residuals", "Target less prediction", "The steeper the curve, the smaller the errors.")
    } else {
        ("Margins", "Margin", "Rows left of zero are wrong. The further right, the surer the vote.")
    };
    Chart {
        title: format!("{title} of the {} rows", origin_name(rows.origin)),
        note: note.into(),
        x: Axis::new(x, Unit::Number),
        y: Axis::new("Rows at or below", Unit::Share).between(0.0, 1.0),
        series,
        mark: None,
    }
}

/// What the model says against what happens.
pub fn reliability(model: &Model, rows: &Assessment) -> Chart {
    let (bins, hue) = (&rows.calibration, origin_hue(rows.origin));
    let share = |label: String| Axis::new(label, Unit::Share).between(0.0, 1.0);
    let (title, band, x, y) = match model.schema().labels() {
        [] => {
            let axis = |label| Axis::new(label, Unit::Number);
            ("Prediction against target", "middle 80%", axis("Prediction"), axis("Mean target"))
        }
        [_, second] => {
            let x = share(format!("Probability of {}", short(second)));
            ("Reliability", "95% interval", x, share("How often that is the label".into()))
        }
        _ => {
            let x = share("Probability of the predicted class".into());
            ("Reliability", "95% interval", x, share("How often it is right".into()))
        }
    };
    let said = || bins.iter().map(|bin| bin.predicted);
    let ends = [x.low.or(said().reduce(f64::min)), x.high.or(said().reduce(f64::max))];
    let lows = bins.iter().map(|bin| (bin.predicted, bin.low));
    let outline = lows.chain(bins.iter().rev().map(|bin| (bin.predicted, bin.high)));
    let means = bins.iter().map(|bin| (bin.predicted, bin.observed));
    let series = vec![
        Series::new(band, Style::Shade, hue, outline),
        Series::new(
            "perfect",
            Style::Guide,
            Hue::Grey,
            ends.into_iter().flatten().map(|at| (at, at)),
        ),
        Series::new(format!("{} rows", origin_name(rows.origin)), Style::Dots, hue, means),
    ];
    let note =
        "Rows are grouped by what the model says. On the diagonal, it can be taken at its word.";
    Chart { title: title.into(), note: note.into(), x, y, series, mark: None }
}

/// How much of the weight the heaviest rows hold.
pub fn concentration(diagnosis: &Diagnosis) -> Chart {
    let points = || diagnosis.weighing.concentration.iter().copied();
    let axis = |label| Axis::new(label, Unit::Share).between(0.0, 1.0);
    let half = points().find(|point| point.1 >= 0.5).unwrap_or((1.0, 1.0)).0;
    Chart {
        title: "Where the weight lies".into(),
        note: "Boosting moves weight to the rows that it finds hard. A steep start means that a \
            few rows steer the last rounds."
            .into(),
        x: axis("Rows, heaviest first"),
        y: axis("Weight that they hold"),
        series: vec![
            Series::new("", Style::Shade, Hue::Purple, points()),
            Series::new("equal weights", Style::Guide, Hue::Grey, [(0.0, 0.0), (1.0, 1.0)]),
            Series::new("after the last round", Style::Line, Hue::Purple, points()),
        ],
        mark: Some((half, format!("{} of rows hold half", stumpwise::text::percent(half)))),
    }
}

/// The effective sample size after each round.
pub fn effective_rows(diagnosis: &Diagnosis) -> Chart {
    let line = by_round("", Style::Line, Hue::Purple, &diagnosis.weighing.effective_rows);
    let rows = counted(diagnosis.assessments[0].rows, "row", "rows");
    let note = format!("The number of equal rows that the {rows} are worth under their weights.");
    let y = Axis::new("Effective rows", Unit::Count).starting_at_zero();
    over_rounds("Effective sample size", note, y, vec![line])
}
