//! Chooses parameters by cross-validation, and fits the best to all rows.
//!
//! The rows are binned once. Here a *candidate* is one set of parameters. Candidates that differ only in
//! `n_estimators` are one *trial*: one fit for each fold, from which every round count is read. A
//! trial has *open rounds* if the search is to find their number. Such trials get more rounds only
//! while they could still win, as in successive halving.
//!
//! ```
//! use stumpwise::tune::{self, Search};
//! use stumpwise::{CpuBackend, Dataset, Params, Table, Target, Threads, Trainer};
//!
//! let values: Vec<f64> = (0..100).map(f64::from).collect();
//! let target = Target::from_labels(values.iter().map(|value| (30.0..70.0).contains(value)));
//! let data = Dataset::new(Table::from_row_major(&values, 1)?, target)?;
//! let threads = Threads::default();
//! let mut trainer = Trainer::new(CpuBackend::new(data, threads), &Params::default(), threads)?;
//!
//! let grid = tune::grid([("max_depth".into(), vec![1.into(), 2.into()])])?;
//! let tuned = trainer.tune(Search { grid, ..Search::default() })?;
//! assert!(tuned.outcomes[tuned.best].mean_score > -0.2);
//! # Ok::<(), stumpwise::Error>(())
//! ```

mod candidates;
mod defaults;
mod folds;
mod halving;
mod scheduler;
mod scoring;
mod trial;

use std::ops::ControlFlow;

use serde::Serialize;
use stumpwise_model::{Error, Model, Result};

pub use crate::params::Scoring;
pub use candidates::{Settings, grid};
pub use folds::{FoldRows, Folds};

use crate::backend::{Backend, Client};
use crate::boost::Progress;
use crate::params::Params;
use crate::train::{Fit, FitOptions, Trainer, learned_nothing};
use halving::SuccessiveHalving;
use scheduler::ProgressReporter;
use scoring::{FoldScorer, pooled_positive_class};

/// Scores a fold's model on these rows of the caller's data. Higher is better.
pub type CustomScorer<'a> = dyn FnMut(Model, &[u32]) -> Result<f64> + 'a;

/// Is told of a search's progress on the caller's thread. An error abandons the search.
pub type SearchObserver<'a> = dyn FnMut(SearchProgress) -> Result<()> + 'a;

/// What to search, and how. The default suits most tables.
#[derive(Default)]
pub struct Search<'a> {
    /// Parameters that all candidates share.
    pub fixed: Settings,
    /// The candidates, or none for the default ones. The search finds the rounds of any that has
    /// no `n_estimators`.
    pub grid: Vec<Settings>,
    /// How the rows are split.
    pub folds: Folds,
    /// A number for each row of the table. Rows of one number stay in one fold, unless the folds
    /// are given, and together in whatever the last fit holds out.
    pub groups: Option<&'a [u64]>,
    /// The default is log loss under any fixed `class_weight`, or the root of squared error.
    pub scoring: Option<Scoring>,
    /// Replaces `scoring`. It is called on the caller's thread.
    pub scorer: Option<&'a mut CustomScorer<'a>>,
    /// Is told of progress about twenty times a second.
    pub observer: Option<&'a mut SearchObserver<'a>>,
}

/// How far a search has come.
#[derive(Clone, Copy, Debug)]
pub struct SearchProgress<'a> {
    /// What was scored since the last report.
    pub new_outcomes: &'a [Outcome],
    /// The rounds fitted so far, over all candidates and folds.
    pub rounds: usize,
    /// Whether the best candidate is known, and is being fitted to all rows.
    pub is_refitting: bool,
}

/// How one candidate fared with one number of rounds.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Outcome {
    /// The candidate's position in the grid.
    pub candidate: usize,
    /// Its own parameters, with `n_estimators`.
    pub params: Settings,
    /// Its score on each fold. Higher is better.
    pub fold_scores: Vec<f64>,
    /// Their mean.
    pub mean_score: f64,
    /// Their standard deviation.
    pub std_score: f64,
    #[serde(skip)]
    rounds: usize,
    /// The inverse temperature of the out-of-fold scores times the folds' mean total vote, if every
    /// fold had all these rounds. Fewer rows are easier to fit and give larger votes, so only this
    /// product carries over to the model on all rows.
    #[serde(skip)]
    scaled_inverse_temperature: Option<f64>,
}

/// The result of a search.
#[derive(Clone, Debug)]
pub struct Tuned {
    /// The best candidate, fitted to all rows.
    pub fit: Fit,
    /// By candidate, and then by rounds.
    pub outcomes: Vec<Outcome>,
    /// The position of the first outcome with the highest mean score.
    pub best: usize,
    /// What the scores are, unless they came from a [`CustomScorer`].
    pub scoring: Option<Scoring>,
    /// If they are the average precision of one of two classes, its position among the labels.
    pub positive_class: Option<usize>,
}

impl<B: Backend> Trainer<B> {
    /// Cross-validates the candidates, and fits the best to all rows. The result is the same for
    /// any number of threads.
    pub fn tune(&mut self, search: Search) -> Result<Tuned> {
        let Search { fixed, mut grid, folds, groups, scoring, scorer, observer } = search;
        if self.backend.needs_callers_thread() {
            return Err(Error::Unsupported("this back end cannot run a search".into()));
        }
        let (shared, task) = (candidates::params_of(&fixed)?, self.schema().task());
        let scoring = scoring.filter(|&scoring| scoring != Scoring::Loss);
        let weighs_classes =
            scoring.is_none() && (shared.class_weight.is_some() || shared.undersample);
        if grid.is_empty() {
            grid = defaults::candidates(&self.prepared, &fixed)?;
        }
        let mut trials = candidates::trials(&grid, &fixed, task)?;
        let scoring = scoring.unwrap_or_else(|| scoring::usual(task, &trials));
        scoring.check_task(task)?;
        scoring.check_classes(self.schema().labels().len())?;
        let folds =
            folds.make(&mut Client::new(&mut self.backend), self.prepared.rows, &shared, groups)?;
        let scoring = scorer.is_none().then_some(scoring);
        let positive_class = pooled_positive_class(&folds, self.schema().labels().len());
        let fold_scorer = FoldScorer { folds: &folds, scoring, weighs_classes, positive_class };
        let mut reporter = ProgressReporter::new(observer);
        SuccessiveHalving { fold_scorer, scorer, reporter: &mut reporter }
            .run(self, &mut trials)?;

        let mut outcomes: Vec<_> = trials.into_iter().flat_map(|trial| trial.outcomes).collect();
        outcomes.sort_by_key(|outcome| (outcome.candidate, outcome.rounds));
        let best = best_of(&outcomes)?;
        let settings = fixed.into_iter().chain(outcomes[best].params.clone()).collect();
        let (params, outcome) = (candidates::params_of(&settings)?, &outcomes[best]);
        let fit = self.refit(&params, groups, outcome.scaled_inverse_temperature, reporter)?;
        let positive_class = positive_class.filter(|_| scoring == Some(Scoring::AveragePrecision));
        Ok(Tuned { fit, outcomes, best, scoring, positive_class })
    }

    /// Reuses the temperature of the search's folds, so that no calibration folds are fitted,
    /// unless the model ends before the folds' models did.
    fn refit(
        &mut self,
        params: &Params,
        groups: Option<&[u64]>,
        scaled_inverse_temperature: Option<f64>,
        mut reporter: ProgressReporter,
    ) -> Result<Fit> {
        let mut fit = |params: &Params| {
            let mut observer = |progress: Progress| {
                reporter.report_refit(progress.new_rounds.len()).map(ControlFlow::Continue)
            };
            self.fit(
                params,
                FitOptions { groups, observer: Some(&mut observer), ..FitOptions::default() },
            )
        };
        if let Some(scaled_inverse_temperature) = scaled_inverse_temperature {
            let Fit { mut model, warnings } = fit(&trial::uncalibrated(params))?;
            if model.round_count() == params.n_estimators && !learned_nothing(&model) {
                model.set_inverse_temperature(scaled_inverse_temperature / model.total_weight());
                model.training_mut().params = params.to_record();
                return Ok(Fit { model, warnings });
            }
        }
        fit(params)
    }
}

fn best_of(outcomes: &[Outcome]) -> Result<usize> {
    let score = |at: usize| outcomes[at].mean_score;
    let scored = (0..outcomes.len()).filter(|&at| !score(at).is_nan());
    scored.reduce(|best, at| if score(at) > score(best) { at } else { best }).ok_or_else(|| {
        let problem = "no candidate has a score on every fold: a fold may lack a class that \
                       the scoring needs, so use fewer folds or another scoring";
        Error::Data(problem.into())
    })
}
