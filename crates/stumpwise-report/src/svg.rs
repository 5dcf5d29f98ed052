//! Lays pictures out for the page, as inline SVG and CSS bars.
//!
//! Positions are percentages of the plot, from its left and from its top, so a chart stretches to
//! any width while its text and lines keep their size. The templates escape all text.

use askama::Template;
use stumpwise::text;

use crate::axis::{AxisRange, Tick, hundredths};
use crate::{Axis, AxisUnit, Bars, Chart, Picture, Series, SeriesStyle};

/// A long line is thinned to three points in each of this many runs, which is about one run for
/// each pixel of a chart's width.
const MAX_RUNS: usize = 400;
/// The share of the values' span that is left free above and below them.
const VERTICAL_PADDING: f64 = 0.06;
/// The least room for the vertical axis's labels, in characters, so that neighbouring charts align.
const MIN_GUTTER: usize = 4;

#[derive(Template)]
#[template(path = "chart.html")]
struct ChartView<'a> {
    chart: &'a Chart,
    x_ticks: Vec<Tick>,
    y_ticks: Vec<Tick>,
    /// The room for the vertical axis's labels, in characters.
    gutter: usize,
    series: Vec<SeriesView<'a>>,
    mark: Option<Tick>,
}

struct SeriesView<'a> {
    name: &'a str,
    /// Its style and hue, as CSS classes.
    classes: String,
    /// Its corners, as a polyline's `points`.
    path: String,
    dots: Vec<DotView>,
}

struct DotView {
    x: f64,
    y: f64,
    tooltip: String,
}

#[derive(Template)]
#[template(path = "bars.html")]
struct BarsView<'a> {
    bars: &'a Bars,
    extents: Vec<BarExtent>,
}

struct BarExtent {
    left: f64,
    width: f64,
}

/// A picture as an HTML figure, with all its text escaped.
pub(crate) fn draw(picture: &Picture) -> askama::Result<String> {
    match picture {
        Picture::Chart(chart) => lay_out_chart(chart).render(),
        Picture::Bars(bars) => lay_out_bars(bars).render(),
    }
}

fn lay_out_bars(bars: &Bars) -> BarsView<'_> {
    let values = || bars.bars.iter().map(|bar| bar.value);
    // The range holds zero, and is not empty even if every bar is.
    let range =
        AxisRange { low: values().fold(0.0, f64::min), high: values().fold(1e-300, f64::max) };
    let extent = |value: f64| {
        let (left, right) = (range.position(value.min(0.0)), range.position(value.max(0.0)));
        BarExtent { left, width: hundredths(right - left) }
    };
    BarsView { bars, extents: values().map(extent).collect() }
}

fn lay_out_chart(chart: &Chart) -> ChartView<'_> {
    let points = || chart.series.iter().flat_map(|series| &series.points);
    let x = AxisRange::covering(&chart.x, points().map(|&(x, _)| x), 0.0);
    let y = AxisRange::covering(&chart.y, points().map(|&(_, y)| y), VERTICAL_PADDING);
    let mut y_ticks = y.ticks(chart.y.unit);
    y_ticks.iter_mut().for_each(|tick| tick.position = from_the_top(tick.position));
    let label_lengths = y_ticks.iter().map(|tick| tick.label.chars().count());
    ChartView {
        chart,
        x_ticks: x.ticks(chart.x.unit),
        gutter: label_lengths.fold(MIN_GUTTER, usize::max),
        y_ticks,
        series: chart.series.iter().map(|series| lay_out_series(series, chart, x, y)).collect(),
        mark: (chart.mark.clone())
            .map(|(value, label)| Tick { position: x.position(value), label }),
    }
}

fn from_the_top(position: f64) -> f64 {
    hundredths(100.0 - position)
}

fn lay_out_series<'a>(
    series: &'a Series,
    chart: &Chart,
    x_range: AxisRange,
    y_range: AxisRange,
) -> SeriesView<'a> {
    let across = |x: f64| x_range.position(x);
    let down = |y: f64| from_the_top(y_range.position(y));
    let corners: Vec<String> = (thinned(&series.points).into_iter())
        .map(|(x, y)| format!("{},{}", across(x), down(y)))
        .collect();
    let dot = |&(x, y): &(f64, f64)| DotView {
        x: across(x),
        y: down(y),
        tooltip: format!("{}\n{}", named_value(&chart.x, x), named_value(&chart.y, y)),
    };
    let dotted = if series.style == SeriesStyle::Dots { &series.points[..] } else { &[] };
    SeriesView {
        name: &series.name,
        classes: format!("{:?} {:?}", series.style, series.hue).to_lowercase(),
        path: corners.join(" "),
        dots: dotted.iter().map(dot).collect(),
    }
}

fn named_value(axis: &Axis, value: f64) -> String {
    let is_share = axis.unit == AxisUnit::Share;
    let value = if is_share { text::percent(value) } else { text::grouped(value, 3) };
    format!("{}: {value}", axis.label)
}

/// The first point, and the lowest, the highest and the last of each run, so that no peak is lost.
fn thinned(points: &[(f64, f64)]) -> Vec<(f64, f64)> {
    if points.len() <= 4 * MAX_RUNS {
        return points.to_vec();
    }
    let corners = |run: &[(f64, f64)]| {
        let by_height = |a: &usize, b: &usize| run[*a].1.total_cmp(&run[*b].1);
        let lowest = (0..run.len()).min_by(by_height).unwrap_or(0);
        let highest = (0..run.len()).max_by(by_height).unwrap_or(0);
        let mut kept = [lowest, highest, run.len() - 1];
        kept.sort_unstable();
        kept.map(|at| run[at])
    };
    let runs = points.chunks(points.len().div_ceil(MAX_RUNS));
    points[..1].iter().copied().chain(runs.flat_map(corners)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinning_keeps_the_ends_and_the_peaks() {
        let height = |at| if at == 54_321 { 9.0 } else { 1.0 };
        let points: Vec<_> = (0..100_000).map(|at| (f64::from(at), height(at))).collect();
        let kept = thinned(&points);
        assert!(kept.len() <= 4 * MAX_RUNS);
        assert!(
            [points[0], points[54_321], points[99_999]].iter().all(|point| kept.contains(point))
        );
    }
}
