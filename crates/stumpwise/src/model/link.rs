//! From summed votes to labels, decision values and probabilities.

use ndarray::{Array2, ArrayView1, ArrayViewMut1, Zip};

use super::{Model, Tree};
use crate::{Algorithm, Calibration, math};

/// What some rounds of a model say about some rows.
#[derive(Clone, Debug, PartialEq)]
pub struct Scores {
    /// A row for each row and a column for each of [`Model::base_scores`]: log odds before
    /// calibration, or a regressor's prediction.
    pub values: Array2<f64>,
    /// The sum of [`Model::round_weight`] over those rounds.
    pub total_weight: f64,
}

impl Model {
    /// What a round counts for when scikit-learn averages the rounds.
    pub fn round_weight(&self, tree: &Tree) -> f64 {
        if self.algorithm() == Algorithm::SammeR { tree.rate } else { tree.vote }
    }

    /// The number of classes that had any weight in training.
    pub fn present_classes(&self) -> usize {
        self.class_shares.iter().filter(|&&share| share > 0.0).count()
    }

    /// The scale and offset that turn scores into scikit-learn's `decision_function`.
    pub fn decision_map(&self, total_weight: f64) -> (f64, f64) {
        let rivals = self.present_classes().max(2) as f64 - 1.0;
        match self.algorithm() {
            Algorithm::Samme if self.base_scores.len() == 1 => (2.0 / total_weight, 0.0),
            Algorithm::Samme => ((rivals + 1.0) / rivals / total_weight, -1.0 / rivals),
            Algorithm::SammeR => (rivals / total_weight, 0.0),
            _ => (1.0, 0.0),
        }
    }

    /// The factor on the scores inside the softmax, under the model's calibration.
    pub fn softmax_factor(&self, total_weight: f64) -> f64 {
        match self.params.calibration {
            Calibration::Sklearn => {
                self.decision_map(total_weight).0 / (self.present_classes().max(2) as f64 - 1.0)
            }
            Calibration::Auto | Calibration::None => self.probability_factor,
        }
    }

    /// scikit-learn's `decision_function`, in the shape of the scores.
    pub fn decisions(&self, scores: &Scores) -> Array2<f64> {
        let (scale, offset) = self.decision_map(scores.total_weight);
        scores.values.mapv(|score| score * scale + offset)
    }

    /// Each row's class, as a position in [`Schema::labels`](crate::Schema::labels). A tie goes
    /// to the first.
    pub fn classes(&self, scores: &Scores) -> Vec<u32> {
        scores.values.rows().into_iter().map(|row| self.best_class(row) as u32).collect()
    }

    /// Each row's probability of each class.
    pub fn probabilities(&self, scores: &Scores) -> Array2<f64> {
        let factor = self.softmax_factor(scores.total_weight);
        let mut out = Array2::zeros((scores.values.nrows(), self.class_shares.len()));
        Zip::from(scores.values.rows())
            .and(out.rows_mut())
            .for_each(|row, out| self.softmax(row, factor, out));
        out
    }

    /// The scores of the classes that can be predicted. A lone score is class 1's lead.
    pub(crate) fn class_scores(&self, row: ArrayView1<f64>) -> impl Iterator<Item = (usize, f64)> {
        let present = (0..self.class_shares.len()).filter(|&class| self.class_shares[class] > 0.0);
        present.map(move |class| {
            (class, if row.len() == 1 { row[0] * class as f64 } else { row[class] })
        })
    }

    fn best_class(&self, row: ArrayView1<f64>) -> usize {
        let best =
            self.class_scores(row).reduce(|best, next| if next.1 > best.1 { next } else { best });
        best.map_or(0, |(class, _)| class)
    }

    fn softmax(&self, row: ArrayView1<f64>, factor: f64, mut out: ArrayViewMut1<f64>) {
        let top = self.class_scores(row).fold(f64::MIN, |top, (_, score)| top.max(score));
        for (class, score) in self.class_scores(row) {
            out[class] = math::exp(factor * (score - top));
        }
        out /= out.sum();
    }
}
