//! The charts of how far a model's predictions for one set of rows can be trusted.

use stumpwise::{Assessment, Diagnosis, Distribution, Model, Task};

use crate::names::{origin_hue, origin_name, shortened};
use crate::{Axis, AxisUnit, Chart, Hue, Series, SeriesStyle};

/// The quantiles left off each end of the residuals, whose extremes would squeeze all the others.
const RESIDUAL_QUANTILES_TRIMMED: usize = 2;
/// The axes of a rare class reach this many times its highest bin, so that it is not on the edge.
const ROOM_ABOVE_BINS: f64 = 1.1;

/// The distribution of the margins, or of a regressor's residuals, at a few rounds.
pub fn margins(model: &Model, rows: &Assessment) -> Chart {
    let is_regression = model.task() == Task::Regression;
    let trimmed = if is_regression { RESIDUAL_QUANTILES_TRIMMED } else { 0 };
    let line = |(distribution, hue): (&Distribution, Hue)| {
        let steps = distribution.quantiles.len() - 1;
        let points = (trimmed..=steps - trimmed)
            .map(|step| (distribution.quantiles[step], step as f64 / steps as f64));
        Series::new(format!("round {}", distribution.round), SeriesStyle::Line, hue, points)
    };
    // The last round has the rows' own colour, however many rounds are shown before it.
    let hues = [origin_hue(rows.origin), Hue::Purple, Hue::Green];
    let mut series: Vec<_> = rows.curves.distributions.iter().rev().zip(hues).map(line).collect();
    series.push(Series::guide("", [(0.0, 0.0), (0.0, 1.0)]));
    series.reverse();
    let (title, x, note) = if is_regression {
        ("Residuals", "Target less prediction", "The steeper the curve, the smaller the errors.")
    } else {
        ("Margins", "Margin", "Rows left of zero are wrong. The further right, the surer the vote.")
    };
    Chart {
        title: format!("{title} of the {} rows", origin_name(rows.origin)),
        note: note.into(),
        x: Axis::new(x, AxisUnit::Number),
        y: Axis::of_shares("Rows at or below"),
        series,
        mark: None,
    }
}

/// What the model predicts against what happens.
pub fn reliability(model: &Model, diagnosis: &Diagnosis) -> Chart {
    let (rows, labels) = (diagnosis.headline(), model.schema().labels());
    let (x, y) = match diagnosis.positive_class() {
        _ if labels.is_empty() => {
            (Axis::new("Prediction", AxisUnit::Number), Axis::new("Mean target", AxisUnit::Number))
        }
        Some(class) => {
            // The probabilities of a rare class would huddle in a corner of the whole square.
            let tops = rows.calibration.iter().map(|bin| bin.predicted.max(bin.high));
            let highest = if rows.has_rare_class() { tops.fold(0.0, f64::max) } else { 1.0 };
            let axis = |label: String| {
                Axis::new(label, AxisUnit::Share).between(0.0, (ROOM_ABOVE_BINS * highest).min(1.0))
            };
            let x = axis(format!("Probability of {}", shortened(&labels[class])));
            (x, axis("How often that is the label".into()))
        }
        None => (
            Axis::of_shares("Probability of the predicted class"),
            Axis::of_shares("How often it is right"),
        ),
    };
    let (title, band_name) = match model.task() {
        Task::Regression => ("Prediction against target", "middle 80%"),
        Task::Classification => ("Reliability", "95% interval"),
    };
    let (bins, hue) = (&rows.calibration, origin_hue(rows.origin));
    let predicted = || bins.iter().map(|bin| bin.predicted);
    let ends = [x.low.or(predicted().reduce(f64::min)), x.high.or(predicted().reduce(f64::max))];
    let lower_edge = bins.iter().map(|bin| (bin.predicted, bin.low));
    let upper_edge = bins.iter().rev().map(|bin| (bin.predicted, bin.high));
    let means = bins.iter().map(|bin| (bin.predicted, bin.observed));
    let series = vec![
        Series::new(band_name, SeriesStyle::Shade, hue, lower_edge.chain(upper_edge)),
        Series::guide("perfect", ends.into_iter().flatten().map(|end| (end, end))),
        Series::new(format!("{} rows", origin_name(rows.origin)), SeriesStyle::Dots, hue, means),
    ];
    let note =
        "Rows are grouped by what the model says. On the diagonal, it can be taken at its word.";
    Chart { title: title.into(), note: note.into(), x, y, series, mark: None }
}
