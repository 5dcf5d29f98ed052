//! The fits of one set of parameters to every fold, and their scores.

use stumpwise_model::{Model, StopReason};

use super::Outcome;
use super::candidates::{ROUNDS, Settings};
use crate::params::{Calibration, Params};

/// The round counts that are scored where the grid names none: about 1.4 times apart.
const SCORED_ROUNDS: [usize; 16] =
    [5, 10, 15, 25, 35, 50, 70, 100, 140, 200, 280, 400, 560, 800, 1100, 1600];

pub const MAX_ROUNDS: usize = SCORED_ROUNDS[SCORED_ROUNDS.len() - 1];

/// A candidate that a trial serves.
pub struct TrialCandidate {
    pub candidate: usize,
    pub settings: Settings,
    /// `None` if the search is to find them.
    pub rounds: Option<usize>,
}

#[derive(Default)]
pub struct Trial {
    /// Their `n_estimators` means nothing.
    pub params: Params,
    /// One whose rounds are open, or any number with rounds of their own.
    pub candidates: Vec<TrialCandidate>,
    /// One for each fold, while the trial may yet go on or be selected.
    pub models: Vec<Model>,
    /// Those of its fit to the first fold.
    pub warnings: Vec<String>,
    /// By rounds.
    pub outcomes: Vec<Outcome>,
}

/// The same trees, without calibration.
pub fn uncalibrated(params: &Params) -> Params {
    let calibration = match params.calibration {
        Calibration::Auto => Calibration::None,
        other => other,
    };
    Params { calibration, ..params.clone() }
}

impl Trial {
    pub fn new(params: Params, entry: TrialCandidate) -> Self {
        let (models, warnings, outcomes) = Default::default();
        Self { params, candidates: vec![entry], models, warnings, outcomes }
    }

    pub fn has_open_rounds(&self) -> bool {
        self.candidates[0].rounds.is_none()
    }

    /// The rounds to fit, in a stage that gives trials with open rounds this many.
    pub fn rounds(&self, stage: usize) -> usize {
        self.candidates.iter().filter_map(|entry| entry.rounds).max().unwrap_or(stage)
    }

    /// The outcomes that this stage adds, by rounds and as yet without scores.
    pub fn unscored(&self, stage: usize) -> Vec<Outcome> {
        let done = self.outcomes.last().map_or(0, |outcome| outcome.rounds);
        let fitted = self.models.iter().map(|model| model.round_count()).max().unwrap_or(0);
        // Past the first count that includes every round that was fitted, nothing changes.
        let last =
            SCORED_ROUNDS.into_iter().find(|&count| count >= fitted).unwrap_or(stage).min(stage);
        let counts = SCORED_ROUNDS.into_iter().filter(|&count| done < count && count <= last);
        let mut outcomes: Vec<_> = match self.has_open_rounds() {
            true => counts.map(|count| self.candidates[0].outcome(count)).collect(),
            false => self.candidates.iter().filter_map(|at| Some(at.outcome(at.rounds?))).collect(),
        };
        outcomes.sort_by_key(|outcome| outcome.rounds);
        // If the time ran out, the first outcome that some fold did not reach gets fewer rounds.
        let cut_short =
            self.models.iter().filter(|own| own.stop_reason() == StopReason::Interrupted);
        let reached = cut_short.map(Model::round_count).min().unwrap_or(usize::MAX);
        let unreached = outcomes.split_off(outcomes.partition_point(|own| own.rounds <= reached));
        if let Some(mut next) = unreached.into_iter().next()
            && reached > outcomes.last().map_or(done, |outcome| outcome.rounds)
        {
            next.rounds = reached;
            next.params.insert(ROUNDS.into(), reached.into());
            outcomes.push(next);
        }
        outcomes
    }

    /// Whether more rounds would change any fold's model.
    pub fn can_go_on(&self) -> bool {
        self.has_open_rounds() && self.models.iter().any(can_go_on)
    }

    /// Its highest mean score, and by how much its last outcome raised that.
    pub fn best_and_last_gain(&self) -> (f64, f64) {
        let best_of = |outcomes: &[Outcome]| {
            outcomes.iter().map(|outcome| outcome.mean_score).fold(f64::NEG_INFINITY, f64::max)
        };
        let best = best_of(&self.outcomes);
        (best, best - best_of(&self.outcomes[..self.outcomes.len().saturating_sub(1)]))
    }
}

pub fn can_go_on(model: &Model) -> bool {
    model.stop_reason() == StopReason::NEstimators
}

impl TrialCandidate {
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
            leaves: 0,
            inverse_temperature: 1.0,
            scaled_inverse_temperature: None,
        }
    }
}

impl Outcome {
    /// Whether it has a higher mean score, or an equal one and comes first in the results.
    pub(super) fn beats(&self, other: &Self) -> bool {
        let comes_first = (self.candidate, self.rounds) < (other.candidate, other.rounds);
        self.mean_score > other.mean_score || (self.mean_score == other.mean_score && comes_first)
    }

    pub(super) fn set_scores(&mut self, scores: Vec<f64>) {
        let mean = |figure: &dyn Fn(f64) -> f64| {
            scores.iter().map(|&score| figure(score)).sum::<f64>() / scores.len() as f64
        };
        self.mean_score = mean(&|score| score);
        self.std_score = mean(&|score| (score - self.mean_score).powi(2)).sqrt();
        self.fold_scores = scores;
    }
}
