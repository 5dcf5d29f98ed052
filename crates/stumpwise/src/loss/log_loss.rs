//! Log loss: logistic for two classes, and multinomial for more.

use stumpwise_model::support::math;
use stumpwise_model::{Link, vectorized};

use super::{
    BaseScore, BlockColumn, BoundedLoss, Derivatives, DifferentiableLoss, LOSS_BLOCK_ROWS,
    LineSearch, LossBlock, LossSettings, ResidualSizes,
};

/// The largest step in log odds. Friedman, Hastie and Tibshirani (2000) advise 2 to 4.
const MAX_LOG_ODDS_STEP: f64 = 4.0;

pub struct LogLoss;

impl DifferentiableLoss for LogLoss {
    fn link(&self) -> Link {
        Link::Softmax { inverse_temperature: 1.0 }
    }

    fn base_score(&self, _: LossSettings) -> BaseScore {
        BaseScore::LogOdds
    }

    fn evaluate(&self, rows: &mut LossBlock, losses: &mut BlockColumn, _: f64) {
        if rows.scores.len() == 1 {
            return evaluate_logistic(rows, losses);
        }
        let own_scores = std::array::from_fn(|row| {
            rows.scores.get(usize::from(rows.classes[row])).map_or(0.0, |scores| scores[row])
        });
        let mut normalizers = Normalizers::default();
        multinomial(rows, &mut normalizers);
        multinomial_losses(&own_scores, &normalizers, losses);
    }

    fn line_search(&self, _: f64) -> LineSearch {
        LineSearch::NEWTON_STEP
    }

    fn max_step(&self, _: ResidualSizes) -> Option<f64> {
        Some(MAX_LOG_ODDS_STEP)
    }

    fn bounded(&self) -> Option<&dyn BoundedLoss> {
        Some(self)
    }
}

impl BoundedLoss for LogLoss {
    /// A gradient is a difference of two probabilities.
    fn gradient_scale(&self, _: ResidualSizes) -> f64 {
        1.0
    }

    fn derivatives(&self, rows: &mut LossBlock, _: f64) {
        if rows.scores.len() == 1 {
            logistic(rows)
        } else {
            multinomial(rows, &mut Normalizers::default())
        }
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
        scores.iter_mut().for_each(|score| *score = -*score);
        math::exp_each(scores);
        for row in 0..LOSS_BLOCK_ROWS {
            let probability = 1.0 / (1.0 + scores[row]);
            (scores[row], hessians[row]) = derivatives(probability, classes[row] == 1);
        }
    }
}

vectorized! {
    /// With two classes the loss is the deviance, which is twice the log loss.
    fn evaluate_logistic(rows: &mut LossBlock, losses: &mut BlockColumn) {
        // The odds of the less likely class keep their digits however small they are. Each series
        // has a loop of its own, since the processor overlaps the rows only of a short one.
        let mut odds = [0.0; LOSS_BLOCK_ROWS];
        for (odds, score) in odds.iter_mut().zip(&rows.scores[0]) {
            *odds = -score.abs();
        }
        math::exp_each(&mut odds);
        let mut logarithms = [0.0; LOSS_BLOCK_ROWS];
        for (logarithm, odds) in logarithms.iter_mut().zip(&odds) {
            *logarithm = math::ln(1.0 + odds);
        }
        rows.map_margins(losses, #[inline(always)] |row, margin| {
            let likely = 1.0 / (1.0 + odds[row]);
            let unlikely = odds[row] * likely;
            let (wrong, deficit) = if margin < 0.0 { (likely, -margin) } else { (unlikely, 0.0) };
            let loss = 2.0 * (logarithms[row] + deficit);
            (loss, Derivatives { negative_gradient: wrong, hessian: likely * unlikely })
        });
    }
}

/// Each row's largest score, and the sum of the exponentials of its scores less that one.
struct Normalizers {
    largest: BlockColumn,
    totals: BlockColumn,
}

impl Default for Normalizers {
    fn default() -> Self {
        Self { largest: [f64::MIN; LOSS_BLOCK_ROWS], totals: [0.0; LOSS_BLOCK_ROWS] }
    }
}

vectorized! {
    fn multinomial_losses(own_scores: &BlockColumn, of: &Normalizers, losses: &mut BlockColumn) {
        for row in 0..LOSS_BLOCK_ROWS {
            losses[row] = math::ln(of.totals[row]) + (of.largest[row] - own_scores[row]);
        }
    }
}

vectorized! {
    /// A softmax over the outputs, with each row's largest score taken out so that none overflows.
    fn multinomial(rows: &mut LossBlock, normalizers: &mut Normalizers) {
        let (classes, Normalizers { largest, totals }) = (rows.classes, normalizers);
        for scores in rows.scores.iter() {
            for row in 0..LOSS_BLOCK_ROWS {
                largest[row] = largest[row].max(scores[row]);
            }
        }
        for scores in rows.scores.iter_mut() {
            for row in 0..LOSS_BLOCK_ROWS {
                scores[row] -= largest[row];
            }
            math::exp_each(scores);
            for row in 0..LOSS_BLOCK_ROWS {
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
