//! How well scores rank the rows of one class above the others, whatever the threshold.
//!
//! The rows of the class are *positive* and all others *negative*. At a threshold, the rows whose
//! scores are at least that high are predicted positive. Rows with equal scores always go
//! together, so nothing depends on their order. Every count is a sum of weights.

use ndarray::ArrayView2;
use serde::Serialize;

use super::Weights;
use crate::{Result, Work};

/// Roughly what it takes to sort a row, which decides whether threads are worth waking.
const SORT_NANOSECONDS: usize = 30;

/// What one threshold makes of the rows.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct OperatingPoint {
    /// The lowest score that is predicted positive.
    pub threshold: f64,
    /// The share of the positives that are predicted positive: the true positive rate.
    pub recall: f64,
    /// The share of the negatives that are predicted positive.
    pub false_positive_rate: f64,
    /// The share of the rows predicted positive that are positive.
    pub precision: f64,
}

/// One class against the rest, at every threshold.
#[derive(Clone, Debug)]
pub struct Ranking {
    points: Vec<OperatingPoint>,
}

struct ScoredRow {
    score: f64,
    /// The row's weight if it is positive, and minus its weight if not, which keeps the rows
    /// small for the sort.
    signed_weight: f64,
}

impl Ranking {
    /// Ranks the rows by `scores`, with those of `class` as the positives. It is `None` unless
    /// both positives and negatives have some weight.
    pub fn new(
        truth: &[u32],
        class: u32,
        scores: impl ExactSizeIterator<Item = f64>,
        weights: Option<&[f64]>,
    ) -> Result<Option<Self>> {
        let weights = Weights::new(weights, &[truth.len(), scores.len()])?;
        let scored = |(row, score): (usize, f64)| {
            let sign = if truth[row] == class { 1.0 } else { -1.0 };
            ScoredRow { score, signed_weight: sign * weights.of(row) }
        };
        let mut rows: Vec<_> =
            scores.enumerate().map(scored).filter(|row| row.signed_weight != 0.0).collect();
        rows.sort_unstable_by(|a, b| b.score.total_cmp(&a.score));

        // The rates are running weights until the totals are known.
        let (mut positives, mut negatives, mut points) = (0.0, 0.0, Vec::new());
        for tied in rows.chunk_by(|a, b| a.score == b.score) {
            for row in tied {
                positives += row.signed_weight.max(0.0);
                negatives -= row.signed_weight.min(0.0);
            }
            points.push(OperatingPoint {
                threshold: tied[0].score,
                recall: positives,
                false_positive_rate: negatives,
                precision: positives / (positives + negatives),
            });
        }
        for point in &mut points {
            point.recall /= positives;
            point.false_positive_rate /= negatives;
        }
        Ok((positives > 0.0 && negatives > 0.0).then_some(Self { points }))
    }

    /// A point for each distinct score, from the highest. At the last, both rates are 1.
    pub fn points(&self) -> &[OperatingPoint] {
        &self.points
    }

    /// The area under the ROC curve: the chance that a positive outranks a negative, with a tie
    /// as half.
    pub fn roc_auc(&self) -> f64 {
        self.sum_over_steps(|before, after| {
            let width = after.false_positive_rate - before.false_positive_rate;
            width * (before.recall + after.recall) / 2.0
        })
    }

    /// The mean, over the positives, of the precision at each one's score.
    pub fn average_precision(&self) -> f64 {
        self.sum_over_steps(|before, after| (after.recall - before.recall) * after.precision)
    }

    /// The Kolmogorov-Smirnov statistic: the widest gap between the distributions of the
    /// positives' and the negatives' scores.
    pub fn ks(&self) -> f64 {
        let gaps = self.points.iter().map(|point| (point.recall - point.false_positive_rate).abs());
        gaps.fold(0.0, f64::max)
    }

    /// Sums an area over the steps from each point to the next, beginning with no row predicted
    /// positive. Rounding cannot take it above 1.
    fn sum_over_steps(&self, area: impl Fn(&OperatingPoint, &OperatingPoint) -> f64) -> f64 {
        let start = OperatingPoint::default();
        let steps = [&start].into_iter().chain(&self.points).zip(&self.points);
        steps.map(|(before, after)| area(before, after)).sum::<f64>().min(1.0)
    }
}

/// How well a classifier's probabilities rank some rows.
///
/// With two classes, the second is the positive one. With more, each class that occurs is ranked
/// against the rest, and the plain mean is taken: scikit-learn's `average="macro"`. All are `None`
/// if the rows are of one class.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct RankingMetrics {
    /// The area under the ROC curve. Guessing scores 0.5.
    pub roc_auc: Option<f64>,
    /// The area under the precision-recall curve. Guessing scores the class's share.
    pub average_precision: Option<f64>,
    /// The Kolmogorov-Smirnov statistic, for two classes only. Guessing scores 0.
    pub ks: Option<f64>,
}

impl RankingMetrics {
    /// Ranks the rows by each column of `probabilities`, which `truth` has the positions of.
    pub fn new<'w>(
        truth: &[u32],
        probabilities: ArrayView2<f64>,
        weights: Option<&[f64]>,
        work: impl Into<Work<'w>>,
    ) -> Result<Self> {
        let classes = probabilities.ncols();
        let work = work.into().for_work(SORT_NANOSECONDS * truth.len() * classes);
        let of_class = |class: usize| -> Result<_> {
            if (class, classes) == (0, 2) {
                return Ok(Self::default());
            }
            let scores = probabilities.column(class).into_iter().copied();
            let ranking = Ranking::new(truth, class as u32, scores, weights)?;
            Ok(ranking.as_ref().map(Self::of).unwrap_or_default())
        };
        let by_class = work.map(0..classes, of_class)?.into_iter().collect::<Result<Vec<_>>>()?;
        Ok(Self::of_classes(&by_class))
    }

    /// Those of one class.
    pub fn of(ranking: &Ranking) -> Self {
        Self {
            roc_auc: Some(ranking.roc_auc()),
            average_precision: Some(ranking.average_precision()),
            ks: Some(ranking.ks()),
        }
    }

    /// Those of a classifier, from those of each of its classes in order.
    pub fn of_classes(by_class: &[Self]) -> Self {
        if let [_, positive] = *by_class {
            return positive;
        }
        let mean = |metric: fn(&Self) -> Option<f64>| {
            let values: Vec<f64> = by_class.iter().filter_map(metric).collect();
            (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
        };
        Self {
            roc_auc: mean(|class| class.roc_auc),
            average_precision: mean(|class| class.average_precision),
            ks: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tied_rows_go_together_and_weights_count_as_repeats() {
        let (truth, scores) = ([1, 0, 1, 0, 1], [0.9, 0.5, 0.5, 0.1, 0.0]);
        let weights = [1.0, 1.0, 2.0, 3.0, 0.0];
        let ranking = Ranking::new(&truth, 1, scores.into_iter(), Some(&weights)).unwrap().unwrap();
        // Of the 3 × 4 pairs, 2 are tied and the other 10 in order.
        assert!((ranking.roc_auc() - 11.0 / 12.0).abs() < 1e-15);
        assert!((ranking.average_precision() - (1.0 + 2.0 * 0.75) / 3.0).abs() < 1e-15);
        assert_eq!(ranking.ks(), 0.75);
        assert!(Ranking::new(&truth, 2, scores.into_iter(), None).unwrap().is_none());
    }
}
