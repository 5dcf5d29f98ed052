//! What a caller can plug into a fit.

use std::ops::ControlFlow;

use ndarray::{Array2, ArrayView2, ArrayViewMut2};
use stumpwise_model::{Error, Model, Predictions, Result, TrainingLoss, Tree};

/// How far a fit has come.
#[derive(Clone, Copy, Debug)]
pub struct Progress<'a> {
    /// The trees of the rounds fitted since the last report. Empty while the data is prepared or
    /// the probabilities are calibrated.
    pub new_rounds: &'a [Tree],
    /// How many trees a round has.
    pub trees_per_round: usize,
    /// The losses of all rounds so far, if the algorithm measures them.
    pub training_loss: &'a TrainingLoss,
    /// The rounds fitted so far, with those.
    pub done: usize,
    /// The most rounds that the fit may take.
    pub total: usize,
}

impl Progress<'_> {
    /// The number, from 1, and the trees of each new round.
    pub fn numbered_rounds(&self) -> impl Iterator<Item = (usize, &[Tree])> {
        let rounds = self.new_rounds.chunks(self.trees_per_round.max(1));
        (self.done.saturating_sub(rounds.len()) + 1..).zip(rounds)
    }
}

/// Watches a fit from the caller's thread, about twenty times a second or once a round,
/// whichever is rarer.
pub trait Observer {
    /// `Break` ends the fit and keeps the rounds so far. An error abandons it.
    fn observe(&mut self, progress: Progress) -> Result<ControlFlow<()>>;
}

impl<F: FnMut(Progress) -> Result<ControlFlow<()>>> Observer for F {
    fn observe(&mut self, progress: Progress) -> Result<ControlFlow<()>> {
        self(progress)
    }
}

/// Is called on the caller's thread after each new round, and may end the fit there.
///
/// Unlike an [`Observer`], it sees every round and the whole model, so its decision does not depend
/// on the speed of the machine, and a fit that it ends is calibrated as usual.
pub trait Monitor: Send {
    /// `model` has the rounds so far, uncalibrated. `validation_loss` is that of the last, if the
    /// fit has validation rows.
    fn after_round(
        &mut self,
        model: &Model,
        validation_loss: Option<f64>,
    ) -> Result<ControlFlow<()>>;
}

/// A loss of the caller's own, for [`Algorithm::Gradient`](crate::Algorithm::Gradient).
/// It is called on the caller's thread.
pub trait CustomLoss: Send {
    /// Writes the loss's first and second derivatives with respect to each score.
    ///
    /// `targets` holds each row's target value, or its class's position among the model's classes. The
    /// arrays have a row for each target, and one column, or one for each class if there are more
    /// than two. Row weights are applied afterwards.
    ///
    /// It is also called to find the base scores, and on any validation rows.
    fn derivatives(
        &mut self,
        targets: &[f64],
        scores: ArrayView2<f64>,
        gradients: ArrayViewMut2<f64>,
        hessians: ArrayViewMut2<f64>,
    ) -> Result<()>;
}

/// The rows that one round of a [`Learner`] is fitted to, numbered as in the caller's data.
#[derive(Clone, Copy, Debug)]
pub struct TrainingSample<'a> {
    /// The rows, ascending. A resample repeats some of them.
    pub rows: &'a [u32],
    /// A weight for each, with mean 1, or `None` for a resample.
    pub weights: Option<&'a [f64]>,
    /// A seed for the learner's own random draws.
    pub seed: u64,
    /// The round of the model that this will be, in place of any earlier try at it. `None` in
    /// the fits that only calibrate probabilities, whose learners need not be kept.
    pub round: Option<usize>,
}

/// A weak learner of the caller's own, in place of the built-in trees, for SAMME, SAMME.R and
/// R2. It holds the features itself, and is called on the caller's thread.
pub trait Learner: Send {
    /// Whether it can be fitted with weights. If not, it gets resamples drawn by weight.
    fn takes_weights(&self) -> bool;

    /// Fits a new learner, and predicts every row of the training data and then every row of
    /// the validation data that the caller gave.
    fn fit(&mut self, sample: TrainingSample) -> Result<Predictions>;

    /// For a warm start: the same predictions, by the learner of a round that is already fitted.
    fn recall(&mut self, _round: usize) -> Result<Predictions> {
        Err(Error::conflict("warm_start", "this learner", "it does not recall its earlier rounds"))
    }
}

/// An estimator of the caller's own, from whose predictions [gbm](crate::Algorithm::Gbm) starts.
/// It holds the features itself, and is called once, on the caller's thread.
pub trait InitialEstimator: Send {
    /// Fits it to these rows of the caller's data, unless a warm start keeps it as it is. Then it
    /// predicts every row of the training data, and every row of the validation data that the caller
    /// gave: one number, or a probability for each class.
    fn fit(&mut self, rows: &[u32]) -> Result<Array2<f64>>;
}

/// The caller's own parts of a fit.
#[derive(Default)]
pub struct Hooks<'a> {
    pub loss: Option<&'a mut dyn CustomLoss>,
    pub learner: Option<&'a mut dyn Learner>,
    pub monitor: Option<&'a mut dyn Monitor>,
    pub init: Option<&'a mut dyn InitialEstimator>,
}

impl Hooks<'_> {
    /// The same hooks for a shorter time, so that they can serve several fits in turn.
    pub fn reborrow(&mut self) -> Hooks<'_> {
        Hooks {
            loss: self.loss.as_mut().map(|loss| &mut **loss as _),
            learner: self.learner.as_mut().map(|learner| &mut **learner as _),
            monitor: self.monitor.as_mut().map(|monitor| &mut **monitor as _),
            init: self.init.as_mut().map(|init| &mut **init as _),
        }
    }

    /// Whether there is any. A fit with hooks has to stay on the caller's thread.
    pub fn any(&self) -> bool {
        self.loss.is_some()
            || self.learner.is_some()
            || self.monitor.is_some()
            || self.init.is_some()
    }
}
