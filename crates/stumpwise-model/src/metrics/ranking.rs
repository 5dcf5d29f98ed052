//! How well scores rank the rows of one class above the others, whatever the threshold.
//!
//! The rows of the class are *positive* and all others *negative*. At a threshold, the rows whose
//! scores are at least that high are predicted positive. Rows with equal scores always go
//! together, so nothing depends on their order. Every count is a sum of weights.

use ndarray::ArrayView2;
use serde::Serialize;

use super::{Weights, unit_of};
use crate::support::check_memory;
use crate::{Label, Result, Work};

/// Roughly what it takes to sort a row, which decides whether threads are worth waking.
const SORT_NANOSECONDS: usize = 30;

/// A class is rare if it has less than this part of an even share: under 12.5% of two classes.
const RARE_PART_OF_EVEN_SHARE: f64 = 0.25;

/// For each class, from its weight in some rows, whether it occurs and is rare.
pub fn rare_classes(weights: &[f64]) -> Vec<bool> {
    let present = weights.iter().filter(|&&weight| weight > 0.0).count();
    let limit = RARE_PART_OF_EVEN_SHARE * weights.iter().sum::<f64>() / present as f64;
    weights.iter().map(|&weight| weight > 0.0 && weight < limit).collect()
}

/// Each class's weight in some rows, in any unit. Rows of a later class than these are left out.
pub fn class_weights(truth: &[u32], weights: Option<&[f64]>, classes: usize) -> Vec<f64> {
    let (mut totals, unit) = (vec![0.0; classes], weights.map_or(1.0, unit_of));
    for (row, &class) in truth.iter().enumerate() {
        if let Some(total) = totals.get_mut(class as usize) {
            *total += weights.map_or(1.0, |weights| weights[row] / unit);
        }
    }
    totals
}

/// Of two classes with these weights, the one that is sought: the first if it is rare, and otherwise
/// the second. Every metric, chart and scoring takes it as the positive one.
pub fn positive_class(weights: &[f64]) -> Option<usize> {
    (weights.len() == 2).then(|| usize::from(!rare_classes(weights)[0]))
}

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
        check_memory::<(ScoredRow, OperatingPoint)>("the ranking of all rows", &[2, truth.len()])?;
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
/// Of two classes, the positive one is the first if that is rare, and otherwise the second. With
/// more, each class that occurs is ranked against the rest, and the plain mean is taken:
/// scikit-learn's `average="macro"`. All are `None` if the rows are of one class.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct RankingMetrics {
    /// The area under the ROC curve. Guessing scores 0.5.
    pub roc_auc: Option<f64>,
    /// The area under the precision-recall curve. Guessing scores the class's share.
    pub average_precision: Option<f64>,
    /// The Kolmogorov-Smirnov statistic, for two classes only. Guessing scores 0.
    pub ks: Option<f64>,
    /// Of two classes, the one that `average_precision` is for. The others are the same for both.
    pub positive_class: Option<Label>,
}

impl RankingMetrics {
    /// Ranks the rows by each column of `probabilities`. `labels` names the columns, and `truth` has
    /// their positions.
    pub fn new<'w>(
        labels: &[Label],
        truth: &[u32],
        probabilities: ArrayView2<f64>,
        weights: Option<&[f64]>,
        work: impl Into<Work<'w>>,
    ) -> Result<Self> {
        Weights::new(weights, &[truth.len()])?;
        let positive = positive_class(&class_weights(truth, weights, probabilities.ncols()));
        let metrics = Self::for_class(positive, truth, probabilities, weights, work)?;
        Ok(metrics.naming(positive.and_then(|class| labels.get(class))))
    }

    /// The same for a `positive` class that is chosen already, or without one for all classes.
    pub fn for_class<'w>(
        positive: Option<usize>,
        truth: &[u32],
        probabilities: ArrayView2<f64>,
        weights: Option<&[f64]>,
        work: impl Into<Work<'w>>,
    ) -> Result<Self> {
        let of_class = |class: usize| -> Result<_> {
            let scores = probabilities.column(class).into_iter().copied();
            let ranking = Ranking::new(truth, class as u32, scores, weights)?;
            Ok(ranking.as_ref().map(Self::of).unwrap_or_default())
        };
        if let Some(class) = positive {
            return of_class(class);
        }
        let classes = probabilities.ncols();
        let work = work.into().for_work(SORT_NANOSECONDS * truth.len() * classes);
        let by_class = work.map(0..classes, of_class)?.into_iter().collect::<Result<Vec<_>>>()?;
        Ok(Self::mean(&by_class))
    }

    /// Those of one class.
    pub fn of(ranking: &Ranking) -> Self {
        Self {
            roc_auc: Some(ranking.roc_auc()),
            average_precision: Some(ranking.average_precision()),
            ks: Some(ranking.ks()),
            positive_class: None,
        }
    }

    /// Those of more than two classes, from those of each.
    pub fn mean(by_class: &[Self]) -> Self {
        let mean = |metric: fn(&Self) -> Option<f64>| {
            let values: Vec<f64> = by_class.iter().filter_map(metric).collect();
            (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
        };
        Self {
            roc_auc: mean(|class| class.roc_auc),
            average_precision: mean(|class| class.average_precision),
            ..Self::default()
        }
    }

    /// Names the positive class, unless the rows could not be ranked.
    pub fn naming(self, positive: Option<&Label>) -> Self {
        Self { positive_class: self.average_precision.and(positive.cloned()), ..self }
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
