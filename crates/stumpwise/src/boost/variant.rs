//! What sets one algorithm apart from another.

use super::by_class::ByClass;
use super::drucker::Drucker;
use super::gradient::Gradient;
use super::one_vs_rest::OneVsRest;
use super::{Panel, Setup};
use crate::rows::{Channels, NodeId, Rows};
use crate::tree::{Objective, Twig};
use crate::{Algorithm, CustomLoss, Model, Output, Result, math};

/// What a round's tree is fitted to.
#[derive(Clone, Debug)]
pub struct Problem {
    pub objective: Objective,
    /// The channels' sums over all training rows.
    pub root: Vec<u64>,
    /// By group, the share of all weight that one unit of a row's weight is.
    pub row_scales: Vec<f64>,
}

/// The round being fitted.
#[derive(Clone, Copy)]
pub struct Round<'a> {
    pub setup: &'a Setup<'a>,
    /// The rounds before it.
    pub model: &'a Model,
    pub rate: f64,
}

/// A weak learner's leaves, and what each says.
pub struct Fitted {
    pub leaves: Vec<Twig>,
    pub outputs: Vec<Output>,
    /// Whether the leaves' sums are over all training rows.
    pub sums_are_whole: bool,
    /// Each leaf's mean squared error, where the variant finds it.
    pub squared_errors: Vec<f64>,
}

impl Fitted {
    pub fn nodes(&self) -> Vec<NodeId> {
        self.leaves.iter().map(|leaf| leaf.node).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Useful,
    /// Kept, and ends the fit.
    Perfect,
    /// Dropped, and ends the fit.
    Useless,
    /// Useless, but kept since a model needs a round.
    LastResort,
}

#[derive(Clone, Copy, Debug)]
pub struct Verdict {
    pub vote: f64,
    pub error: f64,
    pub fate: Fate,
}

pub trait Variant: Send {
    /// The next round's problem.
    fn pose(&mut self, rows: &mut dyn Rows, training: Option<&Panel>) -> Result<Problem>;

    /// What a leaf with these sums says.
    fn output(&self, round: Round, problem: &Problem, sums: &[u64]) -> Output;

    /// The learner's error and vote.
    fn judge(&mut self, rows: &mut dyn Rows, round: Round, fitted: &mut Fitted) -> Result<Verdict>;

    /// Brings the rows up to date with the learner just judged, and returns ln Z.
    fn update(
        &mut self,
        rows: &mut dyn Rows,
        round: Round,
        fitted: &Fitted,
        vote: f64,
    ) -> Result<f64>;

    /// Whether it needs the model's predictions for a sample of the training rows.
    fn follows_training_rows(&self) -> bool {
        false
    }
}

/// The variant that the parameters ask for. It sets the model's base scores.
pub fn begin<'a>(
    rows: &mut dyn Rows,
    setup: &Setup,
    model: &mut Model,
    loss: Option<&'a mut dyn CustomLoss>,
) -> Result<Box<dyn Variant + 'a>> {
    Ok(match setup.channels {
        Channels::Groups { .. } => Box::new(ByClass::new(rows, setup)?),
        Channels::OneVsRest { .. } => Box::new(OneVsRest::new(rows, setup)?),
        Channels::Newton { .. } if setup.job.params.algorithm == Algorithm::R2 => {
            Box::new(Drucker::new(rows, setup)?)
        }
        Channels::Newton { .. } => Box::new(Gradient::new(rows, setup, model, loss)?),
    })
}

/// Outputs smaller than this, before the learning rate, are rounding and not signal.
pub const NO_SIGNAL: f64 = 1e-11;

impl Round<'_> {
    /// The log odds that real or gentle AdaBoost gives a leaf with these shares of all weight.
    pub fn log_odds(&self, against: f64, in_favour: f64, smoothing: f64) -> f64 {
        self.rate
            * match self.setup.job.params.algorithm {
                Algorithm::Real => math::ln((in_favour + smoothing) / (against + smoothing)),
                _ => 2.0 * (in_favour - against) / (in_favour + against),
            }
    }

    /// The output that adds these to a back end's scores: one for each group, or a lone one.
    pub fn output_of(&self, scores: impl Iterator<Item = f64>) -> Output {
        let mut scores: Vec<f64> = scores.collect();
        match scores[..] {
            [_] if self.model.base_scores.len() == 1 => return Output::Values(scores),
            [lead] => scores = vec![-lead / 2.0, lead / 2.0],
            _ => {}
        }
        self.model.output_of(scores.into_iter())
    }

    /// Appends what an output adds to each group's score. Two groups get opposite halves.
    pub fn group_scores(&self, output: &Output, vote: f64, out: &mut Vec<f64>) {
        let classes = self.setup.classes.iter();
        match output {
            Output::Class(chosen) => {
                out.extend(classes.map(|&class| if class == *chosen as usize { vote } else { 0.0 }))
            }
            Output::Values(lead) if lead.len() == 1 => {
                out.extend(classes.map(|&class| lead[0] * (class as f64 - 0.5)))
            }
            Output::Values(values) => out.extend(classes.map(|&class| values[class])),
        }
    }

    /// Whether no leaf says anything, for scores of about this size.
    pub fn says_nothing(&self, fitted: &Fitted, size: f64) -> bool {
        let is_silent = |value: &f64| value.abs() <= NO_SIGNAL * self.rate * size;
        fitted
            .outputs
            .iter()
            .all(|output| matches!(output, Output::Values(values) if values.iter().all(is_silent)))
    }
}
