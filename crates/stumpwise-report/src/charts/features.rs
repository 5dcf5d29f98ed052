//! The pictures of what a model does with each feature.

use stumpwise::text::{counted, grouped, percent};
use stumpwise::{Kind, Link, Model, StepFunction, StepFunctions};

use crate::names::{CLASS_HUES, shortened};
use crate::{Axis, AxisUnit, Bar, Bars, Chart, Hue, Picture, Series, SeriesStyle};

/// The most bars of a feature's categories, which are then as tall as a chart.
const MAX_CATEGORIES: usize = 9;
/// The first and the last step are drawn this share of the thresholds' range wide.
const OUTER_STEP_SHARE: f64 = 0.12;
/// Their width around a single date.
const SECONDS_IN_MONTH: f64 = 30.0 * 86_400.0;

/// The positions of the `most` largest of these numbers that are above 0, largest first.
fn largest(values: &[f64], most: usize) -> Vec<usize> {
    let mut positions: Vec<usize> = (0..values.len()).filter(|&at| values[at] > 0.0).collect();
    positions.sort_by(|&a, &b| values[b].total_cmp(&values[a]));
    positions.truncate(most);
    positions
}

fn ranking(model: &Model, values: &[f64], most: usize, text: fn(f64) -> String) -> Vec<Bar> {
    let bar = |feature: usize| Bar {
        label: shortened(model.schema().feature_name(feature)),
        value: values[feature],
        text: text(values[feature]),
    };
    largest(values, most).into_iter().map(bar).collect()
}

/// The `most` features with the largest share of the fall in impurity.
pub fn importances(model: &Model, most: usize) -> Bars {
    Bars {
        title: "Importance".into(),
        note: "Each feature's share of the fall in impurity.".into(),
        axis: Axis::new("Share of the fall in impurity", AxisUnit::Share),
        bars: ranking(model, &model.feature_importances(), most, percent),
    }
}

/// The `most` features that the most splits test.
pub fn counts(model: &Model, most: usize) -> Bars {
    let counts: Vec<f64> = model.feature_counts().iter().map(|&count| count as f64).collect();
    let used = counts.iter().filter(|&&count| count > 0.0).count();
    Bars {
        title: "Times chosen".into(),
        note: format!(
            "The splits test {used} of the {}.",
            counted(counts.len(), "feature", "features")
        ),
        axis: Axis::new("Splits", AxisUnit::Count),
        bars: ranking(model, &counts, most, |count| grouped(count, 1)),
    }
}

/// The step functions of the `most` features of the highest importance.
pub fn strongest_steps(model: &Model, functions: &StepFunctions, most: usize) -> Vec<Picture> {
    strongest_steps_towards(model, functions, most, 1)
}

/// The same, as the log odds of the `positive` one of two classes.
pub(crate) fn strongest_steps_towards(
    model: &Model,
    functions: &StepFunctions,
    most: usize,
    positive: usize,
) -> Vec<Picture> {
    let of = |feature| functions.features.iter().find(|function| function.feature == feature);
    let strongest = largest(&model.feature_importances(), most).into_iter().filter_map(of);
    strongest.map(|function| step_function_towards(model, function, positive)).collect()
}

fn signed(value: f64) -> String {
    format!("{}{}", if value > 0.0 { "+" } else { "" }, grouped(value, 2))
}

/// What one feature adds to the vote: a staircase for numbers, and bars for categories.
pub fn step_function(model: &Model, function: &StepFunction) -> Picture {
    step_function_towards(model, function, 1)
}

fn step_function_towards(model: &Model, function: &StepFunction, positive: usize) -> Picture {
    // The score of two classes is the log odds of the second.
    let function = &mut function.clone();
    if positive == 0 {
        let scores = function.steps.iter_mut().flatten().chain(&mut function.missing);
        scores.for_each(|score| *score = -*score);
    }
    let schema = model.schema();
    let title = shortened(schema.feature_name(function.feature));
    let effect = match schema.labels() {
        [] if model.link() == Link::Log => "Added to the prediction's logarithm".into(),
        [] => "Added to the prediction".into(),
        labels @ [_, _] => format!("Log odds of {}", shortened(&labels[positive])),
        _ => "Added to the class's score".into(),
    };
    let axis = Axis::new(effect, AxisUnit::Number);
    match &schema.kinds[function.feature] {
        Kind::Categories(names) => {
            let (bars, note) = category_bars(model, function, names);
            Picture::Bars(Bars { title, note, axis, bars })
        }
        kind => {
            let unit = if *kind == Kind::Date { AxisUnit::Date } else { AxisUnit::Number };
            let x = Axis::new(title.clone(), unit);
            Picture::Chart(Chart { title, y: axis, ..staircases(model, function, x) })
        }
    }
}

/// A bar for each category, highest first, and a note on any that are left out.
fn category_bars(model: &Model, function: &StepFunction, names: &[String]) -> (Vec<Bar>, String) {
    // With a score for each class, a bar shows the class that the category favours most.
    let bar = |(name, scores): (String, &Vec<f64>)| {
        let best = (0..scores.len()).max_by(|&a, &b| scores[a].total_cmp(&scores[b])).unwrap_or(0);
        let label = match scores.len() {
            1 => name,
            _ => format!("{name} → {}", shortened(&model.schema().labels()[best])),
        };
        Bar { label, value: scores[best], text: signed(scores[best]) }
    };
    let categories = names.iter().map(shortened).zip(&function.steps);
    let mut bars: Vec<_> =
        categories.chain([("(missing)".into(), &function.missing)]).map(bar).collect();
    bars.sort_by(|a, b| b.value.total_cmp(&a.value));
    let left_out = bars.len().saturating_sub(MAX_CATEGORIES);
    if left_out == 0 {
        return (bars, String::new());
    }
    let highest = MAX_CATEGORIES.div_ceil(2);
    bars.drain(highest..highest + left_out);
    (bars, format!("{left_out} more lie between the highest and the lowest."))
}

/// Where the steps begin and end. The outer two go on for ever, so they get a width to be seen by.
fn step_edges(function: &StepFunction, unit: AxisUnit) -> Vec<f64> {
    let finite = || function.thresholds.iter().copied().filter(|threshold| threshold.is_finite());
    let (first, last) = (finite().next().unwrap_or(0.0), finite().next_back().unwrap_or(0.0));
    let outer_width = match unit {
        _ if last > first => OUTER_STEP_SHARE * last - OUTER_STEP_SHARE * first,
        AxisUnit::Date => SECONDS_IN_MONTH,
        _ if first == 0.0 => 1.0,
        _ => first.abs() / 2.0,
    };
    let (low, high) = (first - outer_width, last + outer_width);
    let inner = function.thresholds.iter().map(|threshold| threshold.max(low));
    [low].into_iter().chain(inner).chain([high]).collect()
}

/// A line of steps for the only score, or for each of the classes that the feature moves most.
fn staircases(model: &Model, function: &StepFunction, x: Axis) -> Chart {
    let edges = step_edges(function, x.unit);
    let (low, high) = (edges[0], edges[edges.len() - 1]);
    let staircase = |score: usize| {
        let steps = edges.windows(2).zip(&function.steps);
        steps.flat_map(move |(ends, step)| [(ends[0], step[score]), (ends[1], step[score])])
    };
    let mut series = vec![Series::guide("", [(low, 0.0), (high, 0.0)])];
    let mut note = String::new();
    if let [missing] = function.missing[..] {
        let outline = staircase(0).chain([(high, 0.0), (low, 0.0)]);
        series.push(Series::new("", SeriesStyle::Shade, Hue::Blue, outline));
        series.push(Series::new("", SeriesStyle::Line, Hue::Blue, staircase(0)));
        note = format!("A missing value adds {}.", signed(missing));
    } else {
        let range_of = |class: usize| {
            let scores = || function.steps.iter().map(|step| step[class]);
            scores().fold(f64::MIN, f64::max) - scores().fold(f64::MAX, f64::min)
        };
        let ranges: Vec<f64> = (0..function.missing.len()).map(range_of).collect();
        let shown = largest(&ranges, CLASS_HUES.len());
        for (&class, hue) in shown.iter().zip(CLASS_HUES) {
            let name = shortened(&model.schema().labels()[class]);
            series.push(Series::new(name, SeriesStyle::Line, hue, staircase(class)));
        }
        let moved = ranges.iter().filter(|&&range| range > 0.0).count();
        if moved > shown.len() {
            note = format!("The {} of {moved} classes that it moves most.", shown.len());
        }
    }
    Chart { note, x: x.between(low, high), series, ..Chart::default() }
}
