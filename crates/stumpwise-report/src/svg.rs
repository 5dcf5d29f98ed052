//! Lays pictures out for the page.
//!
//! Places are percentages of the plot, so a chart stretches to any width while its text and
//! lines keep their size.

use askama::Template;
use stumpwise::{Kind, text};

use crate::{Axis, Bars, Chart, Picture, Series, Style, Unit};

/// A longer line is thinned to the lowest and highest point in each of this many runs.
const MOST_RUNS: usize = 400;

#[derive(Template)]
#[template(path = "chart.html")]
struct ChartView<'a> {
    chart: &'a Chart,
    x_ticks: Vec<(f64, String)>,
    y_ticks: Vec<(f64, String)>,
    /// The room for the vertical axis's labels, in letters.
    gutter: usize,
    shapes: Vec<Shape<'a>>,
    mark: Option<(f64, &'a str)>,
}

struct Shape<'a> {
    name: &'a str,
    /// Its style and hue, as CSS classes.
    classes: String,
    path: String,
    /// Each dot's place and figures.
    dots: Vec<(f64, f64, String)>,
}

#[derive(Template)]
#[template(path = "bars.html")]
struct BarsView<'a> {
    bars: &'a Bars,
    /// Each bar's left end and length.
    spans: Vec<(f64, f64)>,
}

/// A picture as an HTML figure, with all its text escaped.
pub(crate) fn draw(picture: &Picture) -> askama::Result<String> {
    match picture {
        Picture::Chart(chart) => lay_out_chart(chart).render(),
        Picture::Bars(bars) => {
            let values = || bars.bars.iter().map(|bar| bar.value);
            let scale =
                Scale { low: values().fold(0.0, f64::min), high: values().fold(1e-300, f64::max) };
            let span = |value: f64| {
                let (start, end) = (scale.place(value.min(0.0)), scale.place(value.max(0.0)));
                (start, hundredths(end - start))
            };
            BarsView { bars, spans: values().map(span).collect() }.render()
        }
    }
}

fn lay_out_chart(chart: &Chart) -> ChartView<'_> {
    let points = || chart.series.iter().flat_map(|series| &series.points);
    let x = Scale::fit(&chart.x, points().map(|point| point.0), 0.0);
    let y = Scale::fit(&chart.y, points().map(|point| point.1), 0.06);
    let shape = |series| shape_of(series, chart, x, y);
    let y_ticks = y.ticks(chart.y.unit);
    ChartView {
        chart,
        x_ticks: x.ticks(chart.x.unit),
        gutter: y_ticks.iter().map(|tick| tick.1.chars().count()).max().unwrap_or(0).max(4),
        y_ticks: y_ticks.into_iter().map(|(at, label)| (hundredths(100.0 - at), label)).collect(),
        shapes: chart.series.iter().map(shape).collect(),
        mark: chart.mark.as_ref().map(|(at, label)| (x.place(*at), label.as_str())),
    }
}

fn shape_of<'a>(series: &'a Series, chart: &Chart, x: Scale, y: Scale) -> Shape<'a> {
    let place = |point: (f64, f64)| (x.place(point.0), hundredths(100.0 - y.place(point.1)));
    let corners = thinned(&series.points).into_iter().map(place).map(|(x, y)| format!("{x},{y}"));
    let dot = |&point: &(f64, f64)| {
        let figures = [(&chart.x, point.0), (&chart.y, point.1)].map(|(axis, value)| {
            let is_share = axis.unit == Unit::Share;
            format!(
                "{}: {}",
                axis.label,
                if is_share { text::percent(value) } else { text::grouped(value, 3) }
            )
        });
        (place(point).0, place(point).1, figures.join("\n"))
    };
    let dotted = if series.style == Style::Dots { &series.points[..] } else { &[] };

    Shape {
        name: &series.name,
        classes: format!("{:?} {:?}", series.style, series.hue).to_lowercase(),
        path: corners.collect::<Vec<_>>().join(" "),
        dots: dotted.iter().map(dot).collect(),
    }
}

fn thinned(points: &[(f64, f64)]) -> Vec<(f64, f64)> {
    if points.len() <= 4 * MOST_RUNS {
        return points.to_vec();
    }
    let corners = |run: &[(f64, f64)]| {
        let by_height = |a: &usize, b: &usize| run[*a].1.total_cmp(&run[*b].1);
        let (lowest, highest) =
            ((0..run.len()).min_by(by_height), (0..run.len()).max_by(by_height));
        let mut kept = [lowest.unwrap_or(0), highest.unwrap_or(0), run.len() - 1];
        kept.sort_unstable();
        kept.map(|at| run[at])
    };
    let runs = points.chunks(points.len().div_ceil(MOST_RUNS));
    points[..1].iter().copied().chain(runs.flat_map(corners)).collect()
}

fn hundredths(percentage: f64) -> f64 {
    (percentage * 100.0).round() / 100.0 + 0.0
}

/// The values at the two ends of an axis.
#[derive(Clone, Copy)]
struct Scale {
    low: f64,
    high: f64,
}

impl Scale {
    /// Covers the values, with `room` to spare at each end that the axis leaves open.
    fn fit(axis: &Axis, values: impl Iterator<Item = f64> + Clone, room: f64) -> Self {
        let low = axis.low.or(values.clone().reduce(f64::min)).unwrap_or(0.0);
        let high = axis.high.or(values.reduce(f64::max)).unwrap_or(1.0);
        let spare = match high - low {
            span if span > 1e-12 * high.abs() => room * span,
            _ if high == 0.0 => 1.0,
            _ => high.abs() / 10.0,
        };
        let (floor, ceiling) =
            if axis.unit == Unit::Share { (0.0, 1.0) } else { (f64::MIN, f64::MAX) };
        let (low, high) = ((low - spare).max(floor), (high + spare).min(ceiling));
        Self { low: axis.low.unwrap_or(low), high: axis.high.unwrap_or(high) }
    }

    fn place(self, value: f64) -> f64 {
        let share = (value / 2.0 - self.low / 2.0) / (self.high / 2.0 - self.low / 2.0);
        hundredths(if share.is_nan() { 50.0 } else { 100.0 * share.clamp(0.0, 1.0) })
    }

    /// Round values with their places: as many as a phone has room for.
    fn ticks(self, unit: Unit) -> Vec<(f64, String)> {
        let lots = [5.5, 2.9, 1.5].map(|most| self.spaced(unit, most));
        let fits = |ticks: &&Vec<(f64, String)>| {
            ticks.iter().map(|tick| tick.1.len() + 1).sum::<usize>() <= 38
        };
        lots.iter().find(fits).unwrap_or(&lots[2]).clone()
    }

    fn spaced(self, unit: Unit, most_gaps: f64) -> Vec<(f64, String)> {
        let least = self.high / most_gaps - self.low / most_gaps;
        let base = if unit == Unit::Date && least > 86_400.0 { 86_400.0 } else { 1.0 };
        let power = base * 10f64.powf((least / base).log10().floor());
        let step =
            [1.0, 2.0, 5.0].map(|digit| digit * power).into_iter().find(|&step| step >= least);
        let step = step.unwrap_or(10.0 * power).max(if unit == Unit::Count { 1.0 } else { 0.0 });
        let first = (self.low / step - 1e-9).ceil();
        let values = (0..7).map(|at| (first + f64::from(at)) * step);
        let size = self.low.abs().max(self.high.abs());
        let digits = ((size / step).log10().ceil() as usize + 1).min(17);
        let label = |value: f64| match unit {
            Unit::Share => format!("{}%", text::number(100.0 * value, digits)),
            Unit::Date => text::value(&Kind::Date, value, digits),
            _ if value != 0.0 && step >= 1e5 && (1e6..1e12).contains(&size) => {
                format!("{}M", text::grouped(value / 1e6, digits))
            }
            _ if value != 0.0 && step >= 1e3 && size < 1e12 => {
                format!("{}k", text::grouped(value / 1e3, digits))
            }
            _ => text::number(value, digits),
        };
        let inside = values.take_while(|&value| value <= self.high + 1e-9 * step);
        inside.map(|value| (self.place(value), label(value))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(low: f64, high: f64, unit: Unit) -> String {
        let ticks = Scale { low, high }.ticks(unit).into_iter().map(|tick| tick.1);
        ticks.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn ticks_are_round_and_distinct() {
        assert_eq!(labels(0.0, 1.0, Unit::Share), "0% 20% 40% 60% 80% 100%");
        assert_eq!(labels(0.0, 2.0, Unit::Count), "0 1 2");
        assert_eq!(labels(-0.31, 0.42, Unit::Number), "-0.2 0 0.2 0.4");
        assert_eq!(labels(0.0, 480_000.0, Unit::Number), "0 100k 200k 300k 400k");
        assert_eq!(labels(1.7e9, 1.7e9 + 3.0, Unit::Number), "1700000000 1700000002");
    }

    #[test]
    fn thinning_keeps_the_ends_and_the_peaks() {
        let height = |at| if at == 54_321 { 9.0 } else { 1.0 };
        let points: Vec<_> = (0..100_000).map(|at| (f64::from(at), height(at))).collect();
        let kept = thinned(&points);
        assert!(kept.len() <= 4 * MOST_RUNS);
        assert!(
            [points[0], points[54_321], points[99_999]].iter().all(|point| kept.contains(point))
        );
    }
}
