//! The charts whose horizontal axis is the round, counted from 1.

use stumpwise::{Assessment, Combination, Curves, Diagnosis, History, Model, Origin, Task};

use crate::names::series_of;
use crate::{Axis, AxisUnit, Chart, Hue, Series, SeriesStyle};

/// Two losses this close, as a share, are taken to be of the same rows. They need not be equal,
/// since a fit and a diagnosis sample and calibrate in their own ways.
const SAME_LOSS: f64 = 0.05;

/// A line through a value for each round, or a dot if there is only one.
pub(super) fn by_round(name: impl Into<String>, hue: Hue, values: &[f64]) -> Series {
    let style = if values.len() == 1 { SeriesStyle::Dots } else { SeriesStyle::Line };
    Series::new(name, style, hue, (1..).map(f64::from).zip(values.iter().copied()))
}

pub(super) fn over_rounds(
    title: &str,
    note: impl Into<String>,
    y: Axis,
    series: Vec<Series>,
) -> Chart {
    let x = Axis::new("Round", AxisUnit::Count).starting_at_zero();
    Chart { title: title.into(), note: note.into(), x, y, series, mark: None }
}

/// A line for each set of rows.
fn line_for_each_assessment(diagnosis: &Diagnosis, curve: fn(&Curves) -> &[f64]) -> Vec<Series> {
    let line = |(position, rows): (usize, &Assessment)| {
        let (name, hue) = series_of(diagnosis, position);
        by_round(name, hue, curve(&rows.curves))
    };
    diagnosis.assessments.iter().enumerate().map(line).collect()
}

fn mark_as_best(round: f64) -> (f64, String) {
    (round, format!("best: round {round}"))
}

fn mark_lowest(line: &Series) -> Option<(f64, String)> {
    let lowest = line.points.iter().min_by(|a, b| a.1.total_cmp(&b.1));
    lowest.map(|&(round, _)| mark_as_best(round))
}

/// Training rows cannot tell which round is best.
fn best_round_mark(diagnosis: &Diagnosis) -> Option<(f64, String)> {
    let rows = diagnosis.headline();
    (rows.origin == Origin::HeldOut).then(|| mark_as_best(rows.curves.best_round as f64))
}

/// The ensemble's loss after each round.
pub fn loss(model: &Model, diagnosis: &Diagnosis) -> Chart {
    let is_root = model.task() == Task::Regression && diagnosis.headline().own_loss.is_none();
    let mut series = line_for_each_assessment(diagnosis, |curves| &curves.loss);
    let mut mark = best_round_mark(diagnosis);

    // The fit recorded the loss on its validation rows, the RMSE without its root. Any other metric
    // has a chart of its own.
    let recorded: Vec<f64> = (model.validation_loss().iter())
        .filter(|_| diagnosis.history.validation_metric.is_none())
        .map(|&loss| if is_root { loss.sqrt() } else { loss })
        .collect();
    let mut recorded_line = by_round("validation", Hue::Orange, &recorded);
    let rounds = model.round_count();
    if mark.is_none() && !recorded.is_empty() {
        mark = mark_lowest(&recorded_line);
        series.push(recorded_line);
    } else if recorded.len() > rounds {
        // The rounds that were rolled back can only continue a curve of the same rows.
        let final_loss = diagnosis.headline().curves.loss[rounds - 1];
        if (recorded[rounds - 1] - final_loss).abs() <= SAME_LOSS * final_loss {
            recorded_line.points.retain(|&(round, _)| round >= rounds as f64);
            series.push(Series { name: "rolled back".into(), hue: Hue::Grey, ..recorded_line });
        }
    }
    let (initial, rest) = diagnosis.loss_name().split_at(1);
    let y = Axis::new(initial.to_uppercase() + rest, AxisUnit::Number);
    let note = "Once the loss on held-out rows stops falling, more rounds only fit noise.";
    Chart { mark, ..over_rounds("Loss by round", note, y, series) }
}

/// What the fit measured on its validation rows, if that is not the loss that [`loss`] shows.
pub fn validation_metric(model: &Model, history: &History) -> Option<Chart> {
    let name =
        history.validation_metric.as_ref().filter(|_| !model.validation_loss().is_empty())?;
    let line = by_round("", Hue::Orange, model.validation_loss());
    let (mark, y) = (mark_lowest(&line), Axis::new(name, AxisUnit::Number));
    let note = "On the validation rows of the fit, with any rounds that were rolled back.";
    Some(Chart { mark, ..over_rounds("What the fit watched", note, y, vec![line]) })
}

/// The ensemble's error after each round.
pub fn error(model: &Model, diagnosis: &Diagnosis) -> Chart {
    let (y, note) = match model.task() {
        Task::Regression => (
            Axis::new("Mean absolute error", AxisUnit::Number),
            "How far off the prediction is, on average.",
        ),
        Task::Classification if diagnosis.headline().has_rare_class() => (
            Axis::new("Rows wrong", AxisUnit::Share).starting_at_zero(),
            "The share of the rows that the vote so far gets wrong. A rare class barely moves it, \
             so go by the loss.",
        ),
        Task::Classification => (
            Axis::new("Rows wrong", AxisUnit::Share),
            "The share of the rows that the vote so far gets wrong.",
        ),
    };
    let series = line_for_each_assessment(diagnosis, |curves| &curves.error);
    Chart { mark: best_round_mark(diagnosis), ..over_rounds("Error by round", note, y, series) }
}

/// Each tree's own error, and the bound on the ensemble's that follows from them.
pub fn tree_errors(history: &History) -> Chart {
    let Some(chance) = history.chance_error else {
        let note = "The mean size of the gradient that each tree was fitted to.";
        let line = by_round("", Hue::Purple, &history.error);
        let y = Axis::new("Gradient", AxisUnit::Number);
        return over_rounds("What was left to fit", note, y, vec![line]);
    };
    let mut series = vec![by_round("each tree", Hue::Purple, &history.error)];
    let mut note = "Each tree faces the rows that those before it found hard.".to_owned();
    // A bound of 1 says nothing.
    let bounds = history.error_bound.as_deref().unwrap_or_default();
    if bounds.iter().any(|&bound| bound < 1.0) {
        series.push(by_round("bound on training error", Hue::Green, bounds));
        note += " While trees beat chance, the bound keeps falling.";
    }
    series.push(Series::guide("chance", [(0.0, chance), (history.round.len() as f64, chance)]));
    let y = Axis::new("Weighted error", AxisUnit::Share).starting_at_zero();
    over_rounds("Each tree's error", note, y, series)
}

/// Each tree's vote, for the models whose trees have one.
pub fn votes(model: &Model, history: &History) -> Option<Chart> {
    let line = by_round("", Hue::Pink, &history.vote);
    let y = Axis::new("Vote α", AxisUnit::Number).starting_at_zero();
    let note = "The smaller a tree's error, the more say it gets.";
    matches!(model.combination(), Combination::WeightedVote | Combination::WeightedMedian)
        .then(|| over_rounds("Each tree's vote", note, y, vec![line]))
}
