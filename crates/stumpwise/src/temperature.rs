//! Temperature scaling (Guo and others, 2017): fits the one number b in `softmax(b * scores)`.
//!
//! b is the *inverse temperature*. It changes how sure the probabilities are, and never which class
//! is predicted. A row's *gap* for a class is how far that class's score is below the row's highest.

use stumpwise_model::Result;
use stumpwise_model::support::math;
use stumpwise_model::support::{check_interrupt, check_memory};
use stumpwise_model::{Dataset, Model, Scores, vectorized};

/// b is sought where the mean gap times b lies between these. Beyond them, all
/// probabilities are as good as equal, or as good as 0 and 1.
const MIN_SCALED_GAP: f64 = 1e-3;
const MAX_SCALED_GAP: f64 = 1e3;

/// The search ends once a step changes b by less than this share, which moves the loss by far less.
const TOLERANCE: f64 = 3e-3;
const MAX_ITERATIONS: usize = 50;

/// Odds below e to this power count as that. They could not change a sum that holds a 1.
const MIN_LOG_ODDS: f64 = -100.0;

/// The scores of some rows whose classes are known.
pub struct TemperatureScaler {
    classes: usize,
    /// For each row, the gap of each class that can be predicted.
    gaps: Vec<f64>,
    rows: Vec<ScaledRow>,
}

struct ScaledRow {
    weight: f64,
    /// The gap of the row's own class, and the mean gap of the others.
    own_gap: f64,
    other_gap: f64,
}

impl TemperatureScaler {
    /// Label smoothing for held-out rows: how many rows' worth of weight is moved to the wrong
    /// classes. Without any, rows that are all predicted right would drive b to infinity.
    /// `python -m benchmarks.calibration` sets both values.
    pub const HELD_OUT_SMOOTHING: f64 = 0.5;
    /// The same for training rows. They are used only if they have many errors, or are too few to
    /// hold any out, so little is needed.
    pub const TRAINING_SMOOTHING: f64 = 0.02;

    pub fn new(model: &Model) -> Self {
        Self { classes: model.present_classes(), gaps: Vec::new(), rows: Vec::new() }
    }

    /// Fails if there is too little memory for this many rows: for their scores, their odds, and
    /// their gaps, whose list may grow to twice its length.
    pub fn check_memory(model: &Model, rows: usize) -> Result<()> {
        check_memory::<f64>(
            "the scores of the held-out rows",
            &[4, rows, model.base_scores().len()],
        )
    }

    /// Adds encoded, weighted rows, with their scores multiplied by `scale`. It ignores those of a
    /// model that predicts another number of classes.
    pub fn add(&mut self, model: &Model, scores: &Scores, data: &Dataset, scale: f64) {
        if model.present_classes() != self.classes {
            return;
        }
        let (classes, weights) = (data.target().codes(), data.weights().unwrap_or_default());
        let rows = scores.values.rows().into_iter().zip(classes).zip(weights);
        for ((row, &class), &weight) in rows.filter(|(_, weight)| **weight > 0.0) {
            let (first, mut own_score) = (self.gaps.len(), 0.0);
            for (other, score) in model.class_scores(row) {
                self.gaps.push(score);
                own_score = if other == class as usize { score } else { own_score };
            }
            let gaps = &mut self.gaps[first..];
            let highest = gaps.iter().fold(f64::MIN, |a, &b| a.max(b));
            gaps.iter_mut().for_each(|score| *score = (highest - *score) * scale);
            let own_gap = (highest - own_score) * scale;
            let other_gap = (gaps.iter().sum::<f64>() - own_gap) / (self.classes.max(2) - 1) as f64;
            self.rows.push(ScaledRow { weight, own_gap, other_gap });
        }
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The mean log loss at an inverse temperature.
    pub fn log_loss(&self, inverse_temperature: f64) -> f64 {
        let (mut odds, mut loss, mut total) = (vec![0.0; self.gaps.len()], 0.0, f64::MIN_POSITIVE);
        write_odds(&self.gaps, inverse_temperature, &mut odds);
        for (odds, row) in odds.chunks_exact(self.classes).zip(&self.rows) {
            loss += row.weight * (math::ln(odds.iter().sum()) + inverse_temperature * row.own_gap);
            total += row.weight;
        }
        loss / total
    }

    /// The inverse temperature of least log loss, with `smoothing` rows' worth of label smoothing.
    /// The loss is convex in it, so Newton's method within a shrinking bracket finds it.
    pub fn fit(&self, smoothing: f64, guess: Option<f64>) -> f64 {
        let mean_gap = self.gaps.iter().sum::<f64>() / self.gaps.len() as f64;
        if !mean_gap.is_normal() {
            return 1.0;
        }
        let smoothed_share = smoothing / (self.rows.len() as f64 + 1.0);
        let (mut low, mut high) = (MIN_SCALED_GAP / mean_gap, MAX_SCALED_GAP / mean_gap);
        let mut current = guess.unwrap_or(1.0 / mean_gap).clamp(low, high);
        let mut odds = vec![0.0; self.gaps.len()];
        // An interrupted fit has no use for the result.
        for _ in (0..MAX_ITERATIONS).take_while(|_| check_interrupt().is_ok()) {
            write_odds(&self.gaps, current, &mut odds);
            let (slope, curvature) = self.derivatives(&odds, smoothed_share);
            if slope > 0.0 {
                high = current;
            } else {
                low = current;
            }
            let newton = current - slope / curvature;
            let next = if (low..=high).contains(&newton) { newton } else { (low * high).sqrt() };
            let change = (current / next - 1.0).abs();
            current = next;
            if change < TOLERANCE {
                break;
            }
        }
        current
    }

    /// The first and second derivatives of the total loss. A row's first is the gap of its smoothed
    /// label less its expected gap, and its second is the variance of its gap.
    fn derivatives(&self, odds: &[f64], smoothed_share: f64) -> (f64, f64) {
        let (mut slope, mut curvature) = (0.0, 0.0);
        let by_row = self.gaps.chunks_exact(self.classes).zip(odds.chunks_exact(self.classes));
        for ((gaps, odds), row) in by_row.zip(&self.rows) {
            let (mut total, mut first_moment, mut second_moment) = (0.0, 0.0, 0.0);
            for (gap, odds) in gaps.iter().zip(odds) {
                total += odds;
                first_moment += odds * gap;
                second_moment += odds * gap * gap;
            }
            let expected_gap = first_moment / total;
            let label_gap = row.own_gap + smoothed_share * (row.other_gap - row.own_gap);
            slope += row.weight * (label_gap - expected_gap);
            curvature += row.weight * (second_moment / total - expected_gap * expected_gap);
        }
        (slope, curvature)
    }
}

vectorized! {
    /// Writes each class's odds against the row's likeliest class.
    fn write_odds(gaps: &[f64], inverse_temperature: f64, odds: &mut [f64]) {
        for (odds, gap) in odds.iter_mut().zip(gaps) {
            *odds = math::exp((-inverse_temperature * gap).max(MIN_LOG_ODDS));
        }
    }
}
