//! Chooses parameters by cross-validation, and fits the best to all rows. The default search fits
//! the best few, its *members*, if their average does better, and makes one model of them.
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
mod refit;
mod scheduler;
mod scoring;
mod selection;
mod trial;

use std::time::{Duration, Instant};

use serde::Serialize;
use stumpwise_model::{Error, Model, Result};

pub use crate::params::Scoring;
pub use candidates::{Settings, grid};
pub use folds::{FoldRows, Folds};

use crate::backend::{Backend, Client};
use crate::diagnostics::Quality;
use crate::params::{Algorithm, Params};
use crate::train::{Fit, Trainer};
use folds::Fold;
use halving::SuccessiveHalving;
use refit::Refit;
use scheduler::ProgressReporter;
use scoring::{FoldScorer, pooled_positive_class};
use selection::Selector;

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
    /// The search then ends with the best that it has, which depends on the speed of the machine.
    /// [`deadline`] makes one of `max_time`.
    pub deadline: Option<Instant>,
    /// Is told of progress about twenty times a second.
    pub observer: Option<&'a mut SearchObserver<'a>>,
}

/// The moment that is `max_time` seconds from now, if there is one.
pub fn deadline(max_time: Option<f64>) -> Result<Option<Instant>> {
    let Some(seconds) = max_time else { return Ok(None) };
    if seconds.is_nan() || seconds <= 0.0 {
        let (expected, value) = ("a number of seconds above 0".into(), seconds.to_string());
        return Err(Error::Parameter { name: "max_time", expected, value });
    }
    Ok(Duration::try_from_secs_f64(seconds).ok().and_then(|time| Instant::now().checked_add(time)))
}

/// The parameters to make the trainer of a search with, given those that decide how the table is
/// read. A back end divides its work by them, and the default candidates grow large trees.
pub fn trainer_params(shared: &Params) -> Params {
    let Params { categorical_features, monotonic_cst, .. } = shared.clone();
    let (algorithm, max_leaf_nodes) = (Some(Algorithm::Gradient), Some(defaults::LEAVES));
    Params { algorithm, max_leaf_nodes, categorical_features, monotonic_cst, ..Params::default() }
}

/// How much a search spends on a table.
#[derive(Clone, Copy)]
struct Effort {
    /// [`Folds::Auto`] cuts the rows into this many folds.
    blocks: usize,
    /// It uses only as many of them as it takes to score this many rows. More would rarely change
    /// the choice, and each costs a fit of every candidate.
    enough_scored_rows: u64,
    /// The most rows that one fold scores.
    max_fold_rows: usize,
    /// The most rounds of a trial with open rounds.
    max_rounds: usize,
    /// Whether what is selected is fitted again, to all rows.
    refits: bool,
}

/// The candidates of a grid may be near neighbours, which take more rows to tell apart.
const OWN_GRID_EFFORT: Effort = Effort {
    blocks: 5,
    enough_scored_rows: 4_000,
    max_fold_rows: 100_000,
    max_rounds: trial::MAX_ROUNDS,
    refits: true,
};

/// On tables of this many rows, deep trees go on gaining a little for minutes on end.
const MANY_ROWS: u64 = 100_000;
const MAX_ROUNDS_ON_MANY_ROWS: usize = 400;

impl Effort {
    fn new(rows: u64, has_own_grid: bool) -> Self {
        match (has_own_grid, rows) {
            (false, _) => defaults::effort(rows),
            (true, MANY_ROWS..) => Self { max_rounds: MAX_ROUNDS_ON_MANY_ROWS, ..OWN_GRID_EFFORT },
            (true, _) => OWN_GRID_EFFORT,
        }
    }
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
    /// The leaves of all folds' models together.
    #[serde(skip)]
    leaves: usize,
    /// That of the out-of-fold scores.
    #[serde(skip)]
    inverse_temperature: f64,
    /// The inverse temperature of the out-of-fold scores times the folds' mean total vote, if every
    /// fold had all these rounds. Fewer rows are easier to fit and give larger votes, so only this
    /// product carries over to the model on all rows.
    #[serde(skip)]
    scaled_inverse_temperature: Option<f64>,
}

/// An outcome's part in the final model.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WeightedSettings {
    /// Its share of the average. The shares sum to 1.
    pub weight: f64,
    /// Its own parameters, with `n_estimators`.
    pub params: Settings,
}

/// The result of a search.
#[derive(Clone, Debug, Serialize)]
pub struct Tuned {
    /// The final model: its only member, or the average of several.
    #[serde(skip)]
    pub fit: Fit,
    /// What it is made of, by falling weight. Only the default search has more than one.
    pub members: Vec<WeightedSettings>,
    /// The mean score of the same members' models of each fold.
    pub score: f64,
    /// How good those are on the rows that they left out.
    pub quality: Quality,
    /// How many rows the final model was not fitted to. It is 0 unless it is a fold's model, as on
    /// a tall table or when the time ran out.
    pub unfitted_rows: u64,
    /// Whether the deadline ended the search or its last fit.
    pub ran_out_of_time: bool,
    /// By candidate, and then by rounds.
    pub outcomes: Vec<Outcome>,
    /// The position of the first outcome with the highest mean score. The default search takes the
    /// smallest of those that are about as good.
    pub best: usize,
    /// What the scores are, unless they came from a [`CustomScorer`].
    pub scoring: Option<Scoring>,
    /// If they are the average precision of one of two classes, its position among the labels.
    pub positive_class: Option<usize>,
}

impl<B: Backend> Trainer<B> {
    /// Cross-validates the candidates, and fits the best to all rows. Without a deadline, the result
    /// is the same for any number of threads.
    pub fn tune(&mut self, search: Search) -> Result<Tuned> {
        let Search { fixed, mut grid, folds, groups, scoring, scorer, deadline, observer } = search;
        if self.backend.needs_callers_thread() {
            return Err(Error::Unsupported("this back end cannot run a search".into()));
        }
        let (shared, task) = (candidates::params_of(&fixed)?, self.schema().task());
        let scoring = scoring.filter(|&scoring| scoring != Scoring::Loss);
        let weighs_classes =
            scoring.is_none() && (shared.class_weight.is_some() || shared.undersample);
        let is_default = grid.is_empty();
        if is_default {
            grid = defaults::candidates(&self.prepared, &fixed)?;
        }
        let mut trials = candidates::trials(&grid, &fixed, task)?;
        let scoring = scoring.unwrap_or_else(|| scoring::usual(task, &trials));
        scoring.check_task(task)?;
        scoring.check_classes(self.schema().labels().len())?;
        let effort = Effort::new(self.prepared.rows, !is_default);
        // The latest rows say the most about what comes next.
        let refits = effort.refits || folds != Folds::Auto || shared.time_ordered;
        let folds = self.make_folds(folds, &shared, groups, effort)?;
        if folds.is_empty() {
            let problem = "cross-validation needs more than one sample or group, and of the same \
                           class if there are classes";
            return Err(Error::Data(problem.into()));
        }

        let scoring = scorer.is_none().then_some(scoring);
        let positive_class = pooled_positive_class(&folds, self.schema().labels().len());
        let fold_scorer = FoldScorer { folds: &folds, scoring, weighs_classes, positive_class };
        let reporter = &mut ProgressReporter::new(observer, deadline);
        let max_rounds = effort.max_rounds;
        let is_cut_short =
            SuccessiveHalving { fold_scorer, scorer, reporter, max_rounds, is_default }
                .run(self, &mut trials)?;
        let mut outcomes = Vec::from_iter(trials.iter().flat_map(|trial| trial.outcomes.clone()));
        outcomes.sort_by_key(|outcome| (outcome.candidate, outcome.rounds));

        let may_average = scoring.is_some() && refit::may_average(&fixed, &shared, task);
        let selector = Selector { fold_scorer, is_default, may_average, threads: self.threads };
        let mut selection = reporter.during(|_| selector.select(trials))??;
        let (fit, unfitted_rows) =
            Refit { trainer: self, reporter, folds: &folds, groups }.run(&mut selection, refits)?;
        let key = |outcome: &Outcome| (outcome.candidate, outcome.rounds);
        let members = selection.members.into_iter();
        Ok(Tuned {
            fit,
            members: members
                .map(|own| WeightedSettings { weight: own.weight, params: own.outcome.params })
                .collect(),
            score: selection.score,
            quality: selection.quality,
            unfitted_rows,
            ran_out_of_time: is_cut_short || (refits && unfitted_rows > 0),
            best: outcomes.partition_point(|outcome| key(outcome) < key(&selection.best)),
            outcomes,
            scoring,
            positive_class: positive_class.filter(|_| scoring == Some(Scoring::AveragePrecision)),
        })
    }

    /// Whether the table can spare any row for the folds of the default search.
    pub fn can_cross_validate(&mut self, shared: &Params, groups: Option<&[u64]>) -> Result<bool> {
        let effort = defaults::effort(self.prepared.rows);
        Ok(!self.make_folds(Folds::Auto, shared, groups, effort)?.is_empty())
    }

    fn make_folds(
        &mut self,
        folds: Folds,
        shared: &Params,
        groups: Option<&[u64]>,
        effort: Effort,
    ) -> Result<Vec<Fold>> {
        folds.make(&mut Client::new(&mut self.backend), self.prepared.rows, shared, groups, effort)
    }
}
