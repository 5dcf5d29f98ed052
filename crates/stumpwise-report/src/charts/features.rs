//! The pictures of what a model does with each feature.

use stumpwise::text::{counted, grouped, percent};
use stumpwise::{Kind, Model, StepFunction, StepFunctions};

use super::short;
use crate::{Axis, Bar, Bars, Chart, Hue, Picture, Series, Style, Unit};

const CLASS_HUES: [Hue; 5] = [Hue::Blue, Hue::Orange, Hue::Green, Hue::Purple, Hue::Pink];
const MOST_CATEGORIES: usize = 9;

/// The positions of the `most` largest of these numbers that are above 0, largest first.
fn largest(values: &[f64], most: usize) -> Vec<usize> {
    let mut positions: Vec<usize> = (0..values.len()).filter(|&at| values[at] > 0.0).collect();
    positions.sort_by(|&a, &b| values[b].total_cmp(&values[a]));
    positions.truncate(most);
    positions
}

fn ranking(model: &Model, values: &[f64], most: usize, text: fn(f64) -> String) -> Vec<Bar> {
    let bar = |feature: usize| Bar {
        label: short(model.schema().feature_name(feature)),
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
        axis: Axis::new("Share of the fall in impurity", Unit::Share),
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
        axis: Axis::new("Splits", Unit::Count),
        bars: ranking(model, &counts, most, |count| grouped(count, 1)),
    }
}

/// The step functions of the `most` features of the highest importance.
pub fn strongest_steps(model: &Model, functions: &StepFunctions, most: usize) -> Vec<Picture> {
    let of = |feature| functions.features.iter().find(|function| function.feature == feature);
    let strongest = largest(&model.feature_importances(), most).into_iter().filter_map(of);
    strongest.map(|function| step_function(model, function)).collect()
}

fn signed(value: f64) -> String {
    format!("{}{}", if value > 0.0 { "+" } else { "" }, grouped(value, 2))
}

/// What one feature adds to the vote: a staircase for numbers, and bars for categories.
pub fn step_function(model: &Model, function: &StepFunction) -> Picture {
    let schema = model.schema();
    let title = short(schema.feature_name(function.feature));
    let effect = match schema.labels() {
        [] => "Added to the prediction".into(),
        [_, second] => format!("Log odds of {}", short(second)),
        _ => "Added to the class's score".into(),
    };
    let axis = Axis::new(effect, Unit::Number);
    match &schema.kinds[function.feature] {
        Kind::Categories(names) => {
            let (bars, note) = category_bars(model, function, names);
            Picture::Bars(Bars { title, note, axis, bars })
        }
        kind => {
            let unit = if *kind == Kind::Date { Unit::Date } else { Unit::Number };
            let x = Axis::new(title.clone(), unit);
            Picture::Chart(Chart { title, y: axis, ..staircases(model, function, x) })
        }
    }
}

fn category_bars(model: &Model, function: &StepFunction, names: &[String]) -> (Vec<Bar>, String) {
    let levels = names.iter().map(short).zip(&function.steps);
    let bar = |(name, values): (String, &Vec<f64>)| {
        let best = (0..values.len()).max_by(|&a, &b| values[a].total_cmp(&values[b])).unwrap_or(0);
        let class = model.schema().labels().get(best).filter(|_| values.len() > 1);
        let label = class.map_or(name.clone(), |class| format!("{name} → {}", short(class)));
        Bar { label, value: values[best], text: signed(values[best]) }
    };
    let mut bars: Vec<_> =
        levels.chain([("(missing)".into(), &function.missing)]).map(bar).collect();
    bars.sort_by(|a, b| b.value.total_cmp(&a.value));
    let left_out = bars.len().saturating_sub(MOST_CATEGORIES);
    if left_out == 0 {
        return (bars, String::new());
    }
    let highest = MOST_CATEGORIES.div_ceil(2);
    bars.drain(highest..highest + left_out);
    (bars, format!("{left_out} more lie between the highest and the lowest."))
}

fn staircases(model: &Model, function: &StepFunction, x: Axis) -> Chart {
    let finite = || function.thresholds.iter().copied().filter(|cut| cut.is_finite());
    let (first, last) = (finite().next().unwrap_or(0.0), finite().next_back().unwrap_or(0.0));
    let room = match x.unit {
        _ if last > first => 0.12 * last - 0.12 * first,
        Unit::Date => 30.0 * 86_400.0,
        _ if first == 0.0 => 1.0,
        _ => first.abs() / 2.0,
    };
    let (low, high) = (first - room, last + room);
    let edges: Vec<f64> = [low]
        .into_iter()
        .chain(function.thresholds.iter().map(|cut| cut.max(low)))
        .chain([high])
        .collect();
    let width = function.missing.len();
    let swing = |score: usize| {
        let values = || function.steps.iter().map(|step| step[score]);
        values().fold(f64::MIN, f64::max) - values().fold(f64::MAX, f64::min)
    };
    let swings: Vec<f64> = (0..width).map(swing).collect();
    let shown = if width == 1 { vec![0] } else { largest(&swings, CLASS_HUES.len()) };
    let mut series = vec![Series::new("", Style::Guide, Hue::Grey, [(low, 0.0), (high, 0.0)])];
    for (&score, hue) in shown.iter().zip(CLASS_HUES) {
        let steps = edges.windows(2).zip(&function.steps);
        let points =
            steps.flat_map(|(ends, step)| [(ends[0], step[score]), (ends[1], step[score])]);
        if width == 1 {
            let outline = points.clone().chain([(high, 0.0), (low, 0.0)]);
            series.push(Series::new("", Style::Shade, hue, outline));
        }
        let name = if width == 1 { String::new() } else { short(&model.schema().labels()[score]) };
        series.push(Series::new(name, Style::Line, hue, points));
    }
    let moved = swings.iter().filter(|&&swing| swing > 0.0).count();
    let note = match function.missing[..] {
        [missing] => format!("A missing value adds {}.", signed(missing)),
        _ if moved > shown.len() => {
            format!("The {} of {moved} classes that it moves most.", shown.len())
        }
        _ => String::new(),
    };
    Chart { note, x: x.between(low, high), series, ..Chart::default() }
}
