//! What a picture shows, whoever draws it.
//!
//! A picture holds values in the data's own units, all finite, and text that is not yet escaped.

use serde::Serialize;

/// A picture of either kind.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Picture {
    /// Lines and points.
    Chart(Chart),
    /// Named bars.
    Bars(Bars),
}

/// Lines and points over two axes.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Chart {
    /// Its heading.
    pub title: String,
    /// How to read it.
    pub note: String,
    /// The horizontal axis.
    pub x: Axis,
    /// The vertical axis.
    pub y: Axis,
    /// What is drawn, back to front.
    pub series: Vec<Series>,
    /// A place on the horizontal axis to mark, and its name.
    pub mark: Option<(f64, String)>,
}

/// An axis of a [`Chart`].
#[derive(Clone, Debug, Default, Serialize)]
pub struct Axis {
    /// Its name.
    pub label: String,
    /// What its numbers are.
    pub unit: AxisUnit,
    /// Where it must start, if the data is not to decide.
    pub low: Option<f64>,
    /// Where it must end.
    pub high: Option<f64>,
}

/// What the numbers on an [`Axis`] are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum AxisUnit {
    /// Any number.
    #[default]
    Number,
    /// Whole numbers.
    Count,
    /// Shares, to be shown as percentages.
    Share,
    /// Seconds since 1970.
    Date,
}

/// One line or set of points.
#[derive(Clone, Debug, Serialize)]
pub struct Series {
    /// Its entry in the legend, or empty for none.
    pub name: String,
    /// How it is drawn.
    pub style: SeriesStyle,
    /// Its colour.
    pub hue: Hue,
    /// Its points, as `(x, y)`.
    pub points: Vec<(f64, f64)>,
}

/// How a [`Series`] is drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SeriesStyle {
    /// A solid line.
    Line,
    /// A thin, dashed line, to compare others with.
    Guide,
    /// A line with a dot at each point.
    Dots,
    /// A faintly filled polygon.
    Shade,
}

/// A colour, whose shade the page's theme decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "the variants are their colours")]
pub enum Hue {
    Blue,
    Orange,
    Green,
    Purple,
    Pink,
    Grey,
}

/// Horizontal bars from zero.
#[derive(Clone, Debug, Serialize)]
pub struct Bars {
    /// Its heading.
    pub title: String,
    /// How to read it.
    pub note: String,
    /// What a bar's length is.
    pub axis: Axis,
    /// The bars, from the top.
    pub bars: Vec<Bar>,
}

/// One of some [`Bars`].
#[derive(Clone, Debug, Serialize)]
pub struct Bar {
    /// Its name.
    pub label: String,
    /// Its length, which may be negative.
    pub value: f64,
    /// That length in words.
    pub text: String,
}

impl Axis {
    pub(crate) fn new(label: impl Into<String>, unit: AxisUnit) -> Self {
        Self { label: label.into(), unit, low: None, high: None }
    }

    /// From 0% to 100%.
    pub(crate) fn of_shares(label: impl Into<String>) -> Self {
        Self::new(label, AxisUnit::Share).between(0.0, 1.0)
    }

    pub(crate) fn starting_at_zero(self) -> Self {
        Self { low: Some(0.0), ..self }
    }

    pub(crate) fn between(self, low: f64, high: f64) -> Self {
        Self { low: Some(low), high: Some(high), ..self }
    }
}

impl Series {
    pub(crate) fn new(
        name: impl Into<String>,
        style: SeriesStyle,
        hue: Hue,
        points: impl IntoIterator<Item = (f64, f64)>,
    ) -> Self {
        let points = points.into_iter().filter(|(x, y)| x.is_finite() && y.is_finite()).collect();
        Self { name: name.into(), style, hue, points }
    }

    /// A grey, dashed line to compare others with.
    pub(crate) fn guide(name: &str, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self::new(name, SeriesStyle::Guide, Hue::Grey, points)
    }
}
