//! Fits the one factor b in `softmax(b * scores)`.

use crate::{Dataset, Model, Scores, Target, math};

/// The scores of some rows whose classes are known.
pub struct Evidence {
    classes: usize,
    /// For each row and present class, how far its score is below the row's highest.
    gaps: Vec<f64>,
    /// For each row, its weight, the gap of its own class, and the mean gap of the others.
    rows: Vec<[f64; 3]>,
}

impl Evidence {
    /// How many wrong labels are imagined among held-out rows, which keeps the factor finite.
    pub const HELD_OUT: f64 = 0.5;
    /// The same among training rows, which are used if they have errors enough, or are too few
    /// to hold any out.
    pub const TRAINING: f64 = 0.02;

    pub fn new(model: &Model) -> Self {
        Self { classes: model.present_classes(), gaps: Vec::new(), rows: Vec::new() }
    }

    /// Adds encoded, weighted rows, with their scores multiplied by `scale`.
    pub fn add(&mut self, model: &Model, scores: &Scores, data: &Dataset, scale: f64) {
        let Target::Classes { codes, .. } = &data.target else { return };
        if model.present_classes() != self.classes {
            return;
        }
        let rows =
            scores.values.rows().into_iter().zip(codes).zip(data.weights().unwrap_or_default());
        for ((row, &class), &weight) in rows.filter(|(_, weight)| **weight > 0.0) {
            let (first, mut own) = (self.gaps.len(), 0.0);
            for (other, score) in model.class_scores(row) {
                self.gaps.push(score);
                own = if other == class as usize { score } else { own };
            }
            let gaps = &mut self.gaps[first..];
            let top = gaps.iter().fold(f64::MIN, |a, &b| a.max(b));
            gaps.iter_mut().for_each(|score| *score = (top - *score) * scale);
            let own = (top - own) * scale;
            self.rows.push([
                weight,
                own,
                (gaps.iter().sum::<f64>() - own) / (self.classes.max(2) - 1) as f64,
            ]);
        }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// The mean log loss under a factor.
    pub fn log_loss(&self, factor: f64) -> f64 {
        let (mut odds, mut loss, mut total) = (vec![0.0; self.gaps.len()], 0.0, f64::MIN_POSITIVE);
        odds_of(&self.gaps, factor, &mut odds);
        for (odds, &[weight, own, _]) in odds.chunks_exact(self.classes).zip(&self.rows) {
            loss += weight * (math::ln(odds.iter().sum()) + factor * own);
            total += weight;
        }
        loss / total
    }

    /// The factor of least log loss, with `doubt` rows' worth of weight given to wrong labels.
    /// The loss is convex in it, so Newton's method within a shrinking bracket finds it.
    pub fn best_factor(&self, doubt: f64, guess: Option<f64>) -> f64 {
        let mean_gap = self.gaps.iter().sum::<f64>() / self.gaps.len() as f64;
        if !mean_gap.is_normal() {
            return 1.0;
        }
        let wrong = doubt / (self.len() as f64 + 1.0);
        let (mut low, mut high) = (1e-3 / mean_gap, 1e3 / mean_gap);
        let mut factor = guess.unwrap_or(1.0 / mean_gap).clamp(low, high);
        let mut odds = vec![0.0; self.gaps.len()];
        for _ in 0..50 {
            odds_of(&self.gaps, factor, &mut odds);
            let (mut slope, mut curvature) = (0.0, 0.0);
            let rows = self.gaps.chunks_exact(self.classes).zip(odds.chunks_exact(self.classes));
            for ((gaps, odds), &[weight, own, others]) in rows.zip(&self.rows) {
                let moments = |[total, first, second]: [f64; 3], (gap, odds): (&f64, &f64)| {
                    [total + odds, first + odds * gap, second + odds * gap * gap]
                };
                let [total, first, second] = gaps.iter().zip(odds).fold([0.0; 3], moments);
                let mean = first / total;
                slope += weight * (own + wrong * (others - own) - mean);
                curvature += weight * (second / total - mean * mean);
            }
            *(if slope > 0.0 { &mut high } else { &mut low }) = factor;
            let newton = factor - slope / curvature;
            let next = if (low..=high).contains(&newton) { newton } else { (low * high).sqrt() };
            if (std::mem::replace(&mut factor, next) / next - 1.0).abs() < 3e-3 {
                break;
            }
        }
        factor
    }
}

vectorized! {
    fn odds_of(gaps: &[f64], factor: f64, odds: &mut [f64]) {
        odds.iter_mut().zip(gaps).for_each(|(odds, gap)| *odds = math::exp((-factor * gap).max(-100.0)));
    }
}
