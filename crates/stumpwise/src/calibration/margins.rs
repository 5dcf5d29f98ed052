//! How far apart a model's scores are on some rows, and how often they are wrong.

use stumpwise_model::{Dataset, Model, Scores};

/// Weighted means over some rows. A row's *margin* is its own class's score less the highest of the
/// others'.
#[derive(Clone, Copy)]
pub struct MarginSummary {
    pub mean_size: f64,
    /// The share of the rows whose margin is not positive.
    pub error: f64,
}

impl MarginSummary {
    /// For encoded, weighted rows. Those of a class that the model cannot predict are left out.
    pub fn of(model: &Model, scores: &Scores, data: &Dataset) -> Self {
        let (mut size, mut wrong, mut total) = (0.0, 0.0, f64::MIN_POSITIVE);
        let rows = scores.values.rows().into_iter().zip(data.target().codes());
        for ((row, &class), &weight) in rows.zip(data.weights().unwrap_or_default()) {
            let (mut own, mut highest_other) = (f64::NAN, f64::NAN);
            for (other, score) in model.class_scores(row) {
                match other == class as usize {
                    true => own = score,
                    false => highest_other = highest_other.max(score),
                }
            }
            let margin = own - highest_other;
            if margin.is_finite() {
                size += weight * margin.abs();
                wrong += if margin > 0.0 { 0.0 } else { weight };
                total += weight;
            }
        }
        Self { mean_size: size / total, error: wrong / total }
    }
}
