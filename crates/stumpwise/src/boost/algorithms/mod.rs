//! The boosting algorithms, one in each file. Nothing else in this crate matches on their names.

mod gbm;
mod gentle;
mod gradient;
mod r2;
mod real;
mod samme;
mod samme_r;

use stumpwise_model::Task;

use super::algorithm::{BoostingAlgorithm, LossChoice};
use crate::params::{Algorithm, Params};

/// The algorithm of a task whose parameters name none. Both are scikit-learn's.
pub fn default_for(task: Task) -> Algorithm {
    match task {
        Task::Classification => Algorithm::Samme,
        Task::Regression => Algorithm::R2,
    }
}

/// The parameters that suit an algorithm.
pub fn defaults(algorithm: Algorithm) -> Params {
    match algorithm {
        Algorithm::Gbm => gbm::defaults(),
        Algorithm::Gradient | Algorithm::Logit => gradient::defaults(),
        _ => Params::default(),
    }
}

/// The losses that an algorithm takes for a task, with its default first. There are none if it is
/// for the other task.
pub fn loss_choices(algorithm: Algorithm, task: Task) -> Vec<LossChoice> {
    let classifier = |algorithm: &'static dyn BoostingAlgorithm| match task {
        Task::Classification => vec![LossChoice { loss: None, algorithm }],
        Task::Regression => Vec::new(),
    };
    match algorithm {
        Algorithm::Samme => classifier(&samme::Samme),
        Algorithm::SammeR => classifier(&samme_r::SammeR),
        Algorithm::Real => classifier(&real::REAL),
        Algorithm::Gentle => classifier(&gentle::GENTLE),
        Algorithm::Gradient => gradient::loss_choices(task),
        Algorithm::Gbm => gbm::loss_choices(task),
        Algorithm::Logit => gradient::logit_choices(task),
        Algorithm::R2 => r2::loss_choices(task),
    }
}
