//! The fits of one set of parameters to every fold, and their scores.

use super::Outcome;
use super::candidates::{ROUNDS, Settings};
use crate::{Calibration, Model, Params, StopReason};

/// The round counts that are scored where the grid names none.
const LADDER: [usize; 16] =
    [5, 10, 15, 25, 35, 50, 70, 100, 140, 200, 280, 400, 560, 800, 1100, 1600];

/// A candidate that a trial serves.
pub struct Entry {
    pub candidate: usize,
    pub settings: Settings,
    /// `None` if the search is to find them.
    pub rounds: Option<usize>,
}

pub struct Trial {
    /// Their `n_estimators` means nothing.
    pub params: Params,
    /// One whose rounds are open, or any number with rounds of their own.
    pub entries: Vec<Entry>,
    /// One for each fold, while the trial may yet go on.
    pub models: Vec<Model>,
    /// By rounds.
    pub outcomes: Vec<Outcome>,
}

/// The same trees, without the twin fits.
pub fn uncalibrated(params: &Params) -> Params {
    let calibration = match params.calibration {
        Calibration::Auto => Calibration::None,
        other => other,
    };
    Params { calibration, ..params.clone() }
}

impl Trial {
    pub fn new(params: Params, entry: Entry) -> Self {
        Self { params, entries: vec![entry], models: Vec::new(), outcomes: Vec::new() }
    }

    pub fn is_open(&self) -> bool {
        self.entries[0].rounds.is_none()
    }

    /// The rounds to fit, in a stage of the race that gives open trials this many.
    pub fn rounds(&self, stage: usize) -> usize {
        self.entries.iter().filter_map(|entry| entry.rounds).max().unwrap_or(stage)
    }

    /// The outcomes that this stage adds, by rounds and as yet without scores.
    pub fn unscored(&self, stage: usize) -> Vec<Outcome> {
        let done = self.outcomes.last().map_or(0, |outcome| outcome.rounds);
        let fitted = self.models.iter().map(|model| model.trees.len()).max().unwrap_or(0);
        // Past the first rung that holds every round that was fitted, nothing changes.
        let last = LADDER.into_iter().find(|&rung| rung >= fitted).unwrap_or(stage).min(stage);
        let rungs = LADDER.into_iter().filter(|&rung| done < rung && rung <= last);
        let mut outcomes: Vec<_> = match self.is_open() {
            true => rungs.map(|rung| self.entries[0].outcome(rung)).collect(),
            false => self.entries.iter().filter_map(|at| Some(at.outcome(at.rounds?))).collect(),
        };
        outcomes.sort_by_key(|outcome| outcome.rounds);
        outcomes
    }

    /// Whether more rounds would change any fold's model.
    pub fn can_go_on(&self) -> bool {
        self.is_open() && self.models.iter().any(can_go_on)
    }

    /// Its highest mean score with up to this many rounds.
    pub fn best_within(&self, rounds: usize) -> f64 {
        let within = self.outcomes.iter().filter(|outcome| outcome.rounds <= rounds);
        within.map(|outcome| outcome.mean_score).fold(f64::NEG_INFINITY, f64::max)
    }
}

pub fn can_go_on(model: &Model) -> bool {
    model.stop_reason == StopReason::NEstimators
}

impl Entry {
    fn outcome(&self, rounds: usize) -> Outcome {
        let mut params = self.settings.clone();
        params.insert(ROUNDS.into(), rounds.into());
        Outcome {
            candidate: self.candidate,
            params,
            fold_scores: Vec::new(),
            mean_score: f64::NAN,
            std_score: f64::NAN,
            rounds,
            factor: None,
        }
    }
}

impl Outcome {
    pub(super) fn set_scores(&mut self, scores: Vec<f64>) {
        let mean = |figure: &dyn Fn(f64) -> f64| {
            scores.iter().map(|&score| figure(score)).sum::<f64>() / scores.len() as f64
        };
        self.mean_score = mean(&|score| score);
        self.std_score = mean(&|score| (score - self.mean_score).powi(2)).sqrt();
        self.fold_scores = scores;
    }
}
