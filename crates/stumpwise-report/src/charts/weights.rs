//! The charts of the weights that boosting gives to the rows.

use stumpwise::Diagnosis;
use stumpwise::text::{counted, percent};

use super::rounds::{by_round, over_rounds};
use crate::{Axis, AxisUnit, Chart, Hue, Series, SeriesStyle};

/// How much of the weight the heaviest rows hold.
pub fn concentration(diagnosis: &Diagnosis) -> Chart {
    let points = || diagnosis.weights.concentration.iter().copied();
    let rows_with_half = points().find(|&(_, weight)| weight >= 0.5).map_or(1.0, |(rows, _)| rows);
    Chart {
        title: "Where the weight lies".into(),
        note: "Boosting moves weight to the rows that it finds hard. A steep start means that a \
            few rows steer the last rounds."
            .into(),
        x: Axis::of_shares("Rows, heaviest first"),
        y: Axis::of_shares("Weight that they hold"),
        series: vec![
            Series::new("", SeriesStyle::Shade, Hue::Purple, points()),
            Series::guide("equal weights", [(0.0, 0.0), (1.0, 1.0)]),
            Series::new("after the last round", SeriesStyle::Line, Hue::Purple, points()),
        ],
        mark: Some((rows_with_half, format!("{} of rows hold half", percent(rows_with_half)))),
    }
}

/// The effective sample size after each round.
pub fn effective_rows(diagnosis: &Diagnosis) -> Chart {
    let line = by_round("", Hue::Purple, &diagnosis.weights.effective_rows);
    let rows = counted(diagnosis.assessments[0].rows, "row", "rows");
    let note = format!("The number of equal rows that the {rows} are worth under their weights.");
    let y = Axis::new("Effective rows", AxisUnit::Count).starting_at_zero();
    over_rounds("Effective sample size", note, y, vec![line])
}
