//! Half the squared residual.

use stumpwise_model::{Task, vectorized};

use super::{BaseScore, Derivatives, DifferentiableLoss, LossBlock, ResidualSizes};

pub struct SquaredError;

impl DifferentiableLoss for SquaredError {
    fn task(&self) -> Task {
        Task::Regression
    }

    fn base_score(&self) -> BaseScore {
        BaseScore::Mean
    }

    fn gradient_scale(&self, residuals: ResidualSizes) -> f64 {
        residuals.largest.max(f64::MIN_POSITIVE)
    }

    fn derivatives(&self, rows: &mut LossBlock, scale: f64) {
        derivatives(rows, scale);
    }
}

vectorized! {
    fn derivatives(rows: &mut LossBlock, scale: f64) {
        rows.map_residuals(|residual| Derivatives {
            negative_gradient: residual / scale,
            hessian: 1.0,
        });
    }
}
