//! Judges a fitted model: metrics, learning curves, row weights, and findings with advice.
//!
//! A fit computes none of this, and a model stores no rows. Everything follows from the trees and
//! from the rows that the caller gives, through the methods of [`ModelDiagnostics`].
//!
//! # Terms
//!
//! - **Origin**: whether some rows are the model's training set, or held out of it.
//! - **Assessment**: the metrics and curves of one set of rows. The *headline* assessment is the
//!   one on held-out rows, if there is one.
//! - **Boosted weight**: the weight that boosting gives a row after some round.
//! - **Rare class**: one with under a quarter of an even share of the rows' weight.
//! - **Suspect**: a heavy row that the model still gets wrong, whose label is worth checking.
//! - **Finding**: something that stands out in the assessments, with advice.
//!
//! # Invariants
//!
//! - A row of weight 0 is absent, and only the ratios of the weights matter.
//! - No result depends on the number of threads.
//! - Nothing here asks for an algorithm by name. What differs between algorithms is asked of the
//!   checked parameters, or of the way in which the model combines its trees.

mod classes;
mod curves;
mod diagnosis;
mod findings;
mod history;
mod margins;
mod origin;
mod own_loss;
mod quality;
mod quantiles;
mod reliability;
mod rows;
mod settings;
mod surface;
mod weights;

use stumpwise_model::{Dataset, Metrics, Model, Result, Target, Task, Threads, Work};

pub use classes::ClassRanking;
pub use curves::{Curves, Distribution};
pub use diagnosis::{Assessment, CostBaselines, Diagnosis};
pub use findings::{Advice, Finding, FindingKind, Spelling};
pub use history::History;
pub use origin::Origin;
pub use own_loss::OwnLoss;
pub(crate) use quality::ScoredPart;
pub use quality::{BesideGuessing, Quality};
pub use reliability::CalibrationBin;
pub use settings::{describe_member, describe_params};
pub use surface::DecisionSurface;
pub use weights::{BoostedWeights, HeavyRow};

use crate::boost::CheckedParams;
use crate::params::{Algorithm, Params, value_metrics};

/// The methods of a [`Model`] that need to know how it was trained.
///
/// They fail if the model's training parameters cannot be read, as when a later release wrote
/// them. Such a model still predicts.
pub trait ModelDiagnostics {
    /// The parameters that the model was fitted with.
    fn params(&self) -> Result<Params>;

    /// The variant of boosting that fitted it.
    fn algorithm(&self) -> Result<Algorithm>;

    /// The values of each round that need no rows. [`diagnose`](Self::diagnose) has those that do.
    fn history(&self) -> Result<History>;

    /// The weighted error of a tree that has learned nothing, if the algorithm has such an error.
    fn chance_error(&self) -> Result<Option<f64>>;

    /// [`Model::evaluate`], with the metrics of a regressor's own loss, such as its deviance.
    fn evaluate_with_loss(&self, data: &Dataset, threads: Threads) -> Result<Metrics>;

    /// How good the model is beside guessing: on `validation`, or else on the rows that early
    /// stopping held out of `data`, or else on `data`.
    fn quality(
        &self,
        data: &Dataset,
        validation: Option<&Dataset>,
        threads: Threads,
    ) -> Result<Quality>;

    /// Assesses the model on `data`, which may be its training rows or others, and on
    /// `validation`. Without the latter, the rows that early stopping held out of `data` are used.
    fn diagnose<'w>(
        &self,
        data: &Dataset,
        validation: Option<&Dataset>,
        work: impl Into<Work<'w>>,
    ) -> Result<Diagnosis>;

    /// For each row, its class's score less the best other's, over the largest lead that the
    /// trees could give: y·H/Σα for SAMME. It is from -1 to 1, and positive if the row is right.
    fn margins<'w>(&self, data: &Dataset, work: impl Into<Work<'w>>) -> Result<Vec<f64>>;

    /// The weight that each row would hold after the last round, had these been the training
    /// rows. The weights sum to 1. The heaviest rows are often outliers or wrongly labelled.
    ///
    /// Gradient losses other than the exponential do not reweight rows, so there a row's share
    /// goes by its residual, or by the probability given to the wrong classes.
    fn boosted_weights<'w>(&self, data: &Dataset, work: impl Into<Work<'w>>) -> Result<Vec<f64>>;

    /// Scores a grid over two features that hold numbers, to draw the decision boundary.
    fn decision_surface<'w>(
        &self,
        data: &Dataset,
        features: [usize; 2],
        work: impl Into<Work<'w>>,
    ) -> Result<DecisionSurface>;
}

impl ModelDiagnostics for Model {
    fn params(&self) -> Result<Params> {
        Params::of(self)
    }

    fn algorithm(&self) -> Result<Algorithm> {
        Ok(Params::of(self)?.algorithm_for(self.task()))
    }

    fn history(&self) -> Result<History> {
        Ok(History::new(self, &CheckedParams::of(self)?))
    }

    fn chance_error(&self) -> Result<Option<f64>> {
        Ok(history::chance_error(self, &CheckedParams::of(self)?))
    }

    fn evaluate_with_loss(&self, data: &Dataset, threads: Threads) -> Result<Metrics> {
        let (Task::Regression, Target::Values(targets)) = (self.task(), data.target()) else {
            return self.evaluate(data, threads);
        };
        let scores = self.scores(data.table(), threads)?;
        value_metrics(self, &scores, targets, data.weights()).map(Metrics::Values)
    }

    fn quality(
        &self,
        data: &Dataset,
        validation: Option<&Dataset>,
        threads: Threads,
    ) -> Result<Quality> {
        Quality::of(self, data, validation, threads)
    }

    fn diagnose<'w>(
        &self,
        data: &Dataset,
        validation: Option<&Dataset>,
        work: impl Into<Work<'w>>,
    ) -> Result<Diagnosis> {
        Diagnosis::new(self, data, validation, work.into())
    }

    fn margins<'w>(&self, data: &Dataset, work: impl Into<Work<'w>>) -> Result<Vec<f64>> {
        margins::of_rows(self, data, work.into())
    }

    fn boosted_weights<'w>(&self, data: &Dataset, work: impl Into<Work<'w>>) -> Result<Vec<f64>> {
        weights::after_last_round(self, data, work.into())
    }

    fn decision_surface<'w>(
        &self,
        data: &Dataset,
        features: [usize; 2],
        work: impl Into<Work<'w>>,
    ) -> Result<DecisionSurface> {
        DecisionSurface::new(self, data, features, work.into())
    }
}
