//! The ROC and precision-recall curves, which show a classifier at every threshold.
//!
//! With two classes there is a curve for each set of rows, all of the
//! [positive class](Diagnosis::positive_class). With more there is one for each of the hardest
//! classes, against the rest, on the headline rows.

use stumpwise::text::percent;
use stumpwise::{ClassRanking, Diagnosis, Model};

use crate::names::{CLASS_HUES, origin_name, series_of, shortened};
use crate::{Axis, Chart, Hue, Series, SeriesStyle};

/// A class's curve, with its name in the legend.
struct Curve<'a> {
    name: String,
    hue: Hue,
    ranking: &'a ClassRanking,
}

/// The curves to draw, and with many classes a sentence on whose they are.
fn curves<'a>(model: &Model, diagnosis: &'a Diagnosis) -> Option<(Vec<Curve<'a>>, String)> {
    let (rows, labels) = (diagnosis.headline(), model.schema().labels());
    if rows.classes.is_empty() {
        return None;
    }
    if let Some(class) = diagnosis.positive_class() {
        let curve = |position: usize| {
            let (name, hue) = series_of(diagnosis, position);
            let ranking = diagnosis.assessments[position].ranking_of(class)?;
            Some(Curve { name: name.into(), hue, ranking })
        };
        let curves = (0..diagnosis.assessments.len()).filter_map(curve).collect();
        return Some((curves, String::new()));
    }
    let mut hardest: Vec<_> = rows.classes.iter().collect();
    hardest.sort_by(|a, b| a.average_precision.total_cmp(&b.average_precision));
    let curve = |(ranking, hue): (&'a ClassRanking, Hue)| Curve {
        name: shortened(&labels[ranking.class]),
        hue,
        ranking,
    };
    let curves: Vec<_> = hardest.into_iter().zip(CLASS_HUES).map(curve).collect();
    let which = match rows.classes.len() {
        all if all > curves.len() => format!("The {} hardest of {all} classes, each", curves.len()),
        _ => "Each class".into(),
    };
    Some((curves, format!("{which} against the rest, on the {} rows. ", origin_name(rows.origin))))
}

fn title(name: &str, model: &Model, diagnosis: &Diagnosis) -> String {
    match diagnosis.positive_class() {
        Some(class) => format!("{name} for {}", shortened(&model.schema().labels()[class])),
        None => name.into(),
    }
}

/// The true positive rate against the false positive rate, unless the rows have under two classes.
pub fn roc(model: &Model, diagnosis: &Diagnosis) -> Option<Chart> {
    let (curves, whose) = curves(model, diagnosis)?;
    let mut series = vec![Series::guide("guessing", [(0.0, 0.0), (1.0, 1.0)])];
    for Curve { name, hue, ranking } in curves {
        let points = ranking.curve.iter().map(|point| (point.false_positive_rate, point.recall));
        let name = format!("{name} (AUC {:.3})", ranking.roc_auc);
        series.push(Series::new(
            name,
            SeriesStyle::Line,
            hue,
            [(0.0, 0.0)].into_iter().chain(points),
        ));
    }
    Some(Chart {
        title: title("ROC curve", model, diagnosis),
        note: format!("{whose}The nearer to the top left, the better the rows are ranked."),
        x: Axis::of_shares("False positive rate"),
        y: Axis::of_shares("True positive rate"),
        series,
        mark: None,
    })
}

/// Precision against recall, unless the rows have under two classes.
pub fn precision_recall(model: &Model, diagnosis: &Diagnosis) -> Option<Chart> {
    let (curves, whose) = curves(model, diagnosis)?;
    let mut series = Vec::new();
    let positive =
        diagnosis.positive_class().and_then(|class| diagnosis.headline().ranking_of(class));
    if let Some(&ClassRanking { share, .. }) = positive {
        let name = format!("guessing ({})", percent(share));
        series.push(Series::guide(&name, [(0.0, share), (1.0, share)]));
    }
    for Curve { name, hue, ranking } in curves {
        let name = format!("{name} (AP {:.3})", ranking.average_precision);
        series.push(Series::new(name, SeriesStyle::Line, hue, precision_steps(ranking)));
    }
    Some(Chart {
        title: title("Precision-recall curve", model, diagnosis),
        note: format!(
            "{whose}A lower threshold finds more of the class (recall), and is right less often \
             (precision)."
        ),
        x: Axis::of_shares("Recall"),
        y: Axis::of_shares("Precision"),
        series,
        mark: None,
    })
}

/// A step for each gain in recall, so that the area under them is the average precision. Straight
/// lines between the points would overstate it.
fn precision_steps(ranking: &ClassRanking) -> Vec<(f64, f64)> {
    let (mut corners, mut recall) = (Vec::new(), 0.0);
    for point in &ranking.curve {
        if point.recall > recall {
            corners.extend([(recall, point.precision), (point.recall, point.precision)]);
            recall = point.recall;
        }
    }
    corners
}
