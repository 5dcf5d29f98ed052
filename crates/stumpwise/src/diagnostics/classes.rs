//! How a classifier does on each class of some rows, and which classes are rare.
//!
//! Accuracy says little about a rare class: at 1 row in 100, never predicting it is 99% right. The
//! ROC and precision-recall curves show what every threshold on its probability would find.

use ndarray::ArrayView2;
use stumpwise_model::support::{Ranking, class_weights, positive_class, rare_classes};
use stumpwise_model::{Label, OperatingPoint, RankingMetrics, Result, Work};

use super::rows::EncodedRows;

/// A curve keeps a point once it has moved this far, which is about a pixel of a chart.
const CURVE_RESOLUTION: f64 = 0.0025;

/// How well a model's probability of one class ranks that class's rows above the others.
#[derive(Clone, Debug, PartialEq)]
pub struct ClassRanking {
    /// The class's position in [`Schema::labels`](stumpwise_model::Schema::labels).
    pub class: usize,
    /// Its share of the rows' weight.
    pub share: f64,
    /// Whether that is under a quarter of an even share.
    pub is_rare: bool,
    /// The area under its ROC curve.
    pub roc_auc: f64,
    /// The area under its precision-recall curve.
    pub average_precision: f64,
    /// The Kolmogorov-Smirnov statistic.
    pub ks: f64,
    /// The threshold with the best F1 score, which is the harmonic mean of precision and recall.
    pub best_f1: OperatingPoint,
    /// Enough thresholds to draw both curves, from the highest.
    pub curve: Vec<OperatingPoint>,
}

/// Each class's share of the weight of some rows.
pub(super) fn class_shares(rows: &EncodedRows, classes: usize) -> Vec<f64> {
    let totals = class_weights(rows.target.codes(), Some(&rows.weights), classes);
    let total: f64 = totals.iter().sum();
    totals.iter().map(|weight| weight / total).collect()
}

/// The classes that occur in the rows, unless only one does, each with its metrics.
pub(super) fn rankings(
    rows: &EncodedRows,
    probabilities: ArrayView2<f64>,
    work: Work,
) -> Result<Vec<ClassRanking>> {
    let shares = class_shares(rows, probabilities.ncols());
    let is_rare = rare_classes(&shares);
    let rank = |class: usize| -> Result<_> {
        let scores = probabilities.column(class).into_iter().copied();
        let ranking = Ranking::new(rows.target.codes(), class as u32, scores, Some(&rows.weights))?;
        Ok(ranking.map(|ranking| ClassRanking {
            class,
            share: shares[class],
            is_rare: is_rare[class],
            roc_auc: ranking.roc_auc(),
            average_precision: ranking.average_precision(),
            ks: ranking.ks(),
            best_f1: best_f1(ranking.points()),
            curve: thinned(ranking.points()),
        }))
    };
    work.map(0..shares.len(), rank)?.into_iter().filter_map(Result::transpose).collect()
}

/// Of two classes, the positive one, from the rankings of those that occur.
pub(super) fn positive_of(rankings: &[ClassRanking], classes: usize) -> Option<usize> {
    let mut shares = vec![0.0; classes];
    rankings.iter().for_each(|ranking| shares[ranking.class] = ranking.share);
    positive_class(&shares)
}

/// The metrics of a classifier with these labels, from the rankings of those that occur.
pub(super) fn ranking_metrics(rankings: &[ClassRanking], labels: &[Label]) -> RankingMetrics {
    let metrics_of = |ranking: &ClassRanking| RankingMetrics {
        roc_auc: Some(ranking.roc_auc),
        average_precision: Some(ranking.average_precision),
        ks: Some(ranking.ks),
        positive_class: Some(labels[ranking.class].clone()),
    };
    match positive_of(rankings, labels.len()) {
        Some(class) => rankings.get(class).map(metrics_of).unwrap_or_default(),
        None => RankingMetrics::mean(&rankings.iter().map(metrics_of).collect::<Vec<_>>()),
    }
}

fn best_f1(points: &[OperatingPoint]) -> OperatingPoint {
    // The least sum of the inverses is the greatest harmonic mean.
    let inverse = |point: &OperatingPoint| 1.0 / point.precision + 1.0 / point.recall;
    points.iter().copied().min_by(|a, b| inverse(a).total_cmp(&inverse(b))).unwrap_or_default()
}

/// The first point, the last, and those that are a visible step from the one kept before.
fn thinned(points: &[OperatingPoint]) -> Vec<OperatingPoint> {
    let mut kept: Vec<OperatingPoint> = Vec::new();
    for (position, point) in points.iter().enumerate() {
        let has_moved = kept.last().is_none_or(|last| {
            point.recall - last.recall + point.false_positive_rate - last.false_positive_rate
                >= CURVE_RESOLUTION
        });
        if has_moved || position + 1 == points.len() {
            kept.push(*point);
        }
    }
    kept
}
