//! Log loss: logistic for two classes, and multinomial for more.

use stumpwise_model::support::math;
use stumpwise_model::{Task, vectorized};

use super::{BaseScore, DifferentiableLoss, LOSS_BLOCK_ROWS, LossBlock, ResidualSizes};

/// The largest step in log odds. Friedman, Hastie and Tibshirani (2000) advise 2 to 4.
const MAX_LOG_ODDS_STEP: f64 = 4.0;

pub struct LogLoss;

impl DifferentiableLoss for LogLoss {
    fn task(&self) -> Task {
        Task::Classification
    }

    fn base_score(&self) -> BaseScore {
        BaseScore::LogOdds
    }

    /// A gradient is a difference of two probabilities.
    fn gradient_scale(&self, _: ResidualSizes) -> f64 {
        1.0
    }

    fn derivatives(&self, rows: &mut LossBlock, _: f64) {
        if rows.scores.len() == 1 { logistic(rows) } else { multinomial(rows) }
    }

    fn max_step(&self, _: ResidualSizes) -> f64 {
        MAX_LOG_ODDS_STEP
    }
}

/// The negative gradient and the Hessian for a class that is given this probability.
#[inline(always)]
fn derivatives(probability: f64, is_true_class: bool) -> (f64, f64) {
    (f64::from(u8::from(is_true_class)) - probability, probability * (1.0 - probability))
}

vectorized! {
    /// The only score is the log odds of active class 1.
    fn logistic(rows: &mut LossBlock) {
        let (classes, scores, hessians) = (rows.classes, &mut rows.scores[0], &mut rows.hessians[0]);
        for row in 0..LOSS_BLOCK_ROWS {
            let probability = 1.0 / (1.0 + math::exp(-scores[row]));
            (scores[row], hessians[row]) = derivatives(probability, classes[row] == 1);
        }
    }
}

vectorized! {
    /// A softmax over the outputs, with each row's largest score taken out so that none overflows.
    fn multinomial(rows: &mut LossBlock) {
        let classes = rows.classes;
        let mut largest = [f64::MIN; LOSS_BLOCK_ROWS];
        for scores in rows.scores.iter() {
            for row in 0..LOSS_BLOCK_ROWS {
                largest[row] = largest[row].max(scores[row]);
            }
        }
        let mut totals = [0.0; LOSS_BLOCK_ROWS];
        for scores in rows.scores.iter_mut() {
            for row in 0..LOSS_BLOCK_ROWS {
                scores[row] = math::exp(scores[row] - largest[row]);
                totals[row] += scores[row];
            }
        }
        for output in 0..rows.scores.len() {
            let (odds, hessians) = (&mut rows.scores[output], &mut rows.hessians[output]);
            for row in 0..LOSS_BLOCK_ROWS {
                let is_true_class = classes[row] == output as u16;
                (odds[row], hessians[row]) = derivatives(odds[row] / totals[row], is_true_class);
            }
        }
    }
}
