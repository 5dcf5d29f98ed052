//! Chooses among the scored trials: the best outcome, and the members of an average.
//!
//! The default search prefers the smaller of two models that are about as good. It then tries
//! averages of its trials on their out-of-fold scores, by forward selection with replacement
//! (Caruana and others, 2004). That starts from equal parts of all trials within noise of the best,
//! since on few rows a choice among those would be luck. `python -m benchmarks.accuracy` sets the values here.

use stumpwise_model::{Error, Result, Scores, Threads};

use super::Outcome;
use super::scoring::{FoldScorer, Judgement};
use super::trial::Trial;
use crate::diagnostics::Quality;
use crate::train::learned_nothing;

/// A larger model must cut the loss, or the distance from a perfect score, by this share. So must
/// each further member of an average.
const MIN_GAIN_OF_SIZE: f64 = 0.001;

/// An average is made of equal parts, of which a member may have several. Forward selection adds up
/// to this many.
const MAX_ADDED_PARTS: usize = 2;

/// A trial at the rounds of one of its outcomes.
pub struct Finalist {
    /// Its folds' models have just those rounds.
    pub trial: Trial,
    pub outcome: Outcome,
    /// Its share of the final model.
    pub weight: f64,
    /// By fold, its scores of the rows that the fold left out.
    scores: Vec<Scores>,
}

/// What the final model is to be made of.
pub struct Selection {
    /// The best single outcome.
    pub best: Outcome,
    /// By falling weight.
    pub members: Vec<Finalist>,
    /// Of the average, or of the only member.
    pub inverse_temperature: f64,
    pub score: f64,
    pub quality: Quality,
}

pub struct Selector<'a> {
    pub fold_scorer: FoldScorer<'a>,
    /// Whether the trials are the default candidates.
    pub is_default: bool,
    /// Whether the scoring and the fixed parameters allow an average.
    pub may_average: bool,
    pub threads: Threads,
}

impl Selector<'_> {
    /// Takes the trials that still have their models, among which is the one of the highest score.
    pub fn select(&self, trials: Vec<Trial>) -> Result<Selection> {
        let mut finalists = Vec::new();
        for trial in trials.into_iter().filter(|trial| !trial.models.is_empty()) {
            if let Some(best) = self.best_of(trial.outcomes.iter()) {
                finalists.push(self.finalist(trial.outcomes[best].clone(), trial)?);
            }
        }
        let best = self.best_of(finalists.iter().map(|own| &own.outcome)).ok_or_else(|| {
            let problem = "no candidate has a score on every fold: a fold may lack a class that \
                           the scoring needs, so use fewer folds or another scoring";
            Error::Data(problem.into())
        })?;
        finalists.swap(0, best);
        let best = finalists[0].outcome.clone();
        let can_average = |own: &Finalist| {
            own.trial.models.iter().all(|model| model.can_be_averaged() && !learned_nothing(model))
        };
        let mut judgement = None;
        if self.is_default && self.may_average && can_average(&finalists[0]) {
            finalists.retain(can_average);
            judgement = self.weigh(&mut finalists)?;
        }
        let scores = match judgement {
            Some(_) => average_scores(&finalists),
            None => std::mem::take(&mut finalists[0].scores),
        };
        let (inverse_temperature, score) = match &judgement {
            Some(average) => (average.inverse_temperature, average.mean_score()),
            None => (best.inverse_temperature, best.mean_score),
        };
        let quality =
            self.fold_scorer.quality(&mut finalists[0].trial, &scores, inverse_temperature)?;
        finalists.truncate(if judgement.is_some() { finalists.len() } else { 1 });
        finalists.retain(|own| own.weight > 0.0);
        finalists.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        Ok(Selection { best, members: finalists, inverse_temperature, score, quality })
    }

    /// The position of the best outcome that has a score.
    fn best_of<'o>(&self, outcomes: impl Iterator<Item = &'o Outcome>) -> Option<usize> {
        let mut scored = Vec::from_iter(outcomes.enumerate());
        scored.retain(|(_, outcome)| !outcome.mean_score.is_nan());
        let (top, outcome) =
            *scored.iter().reduce(|best, next| if next.1.beats(best.1) { next } else { best })?;
        if !self.is_default {
            return Some(top);
        }
        let least = outcome.mean_score - self.tolerance(outcome.mean_score);
        let as_good = scored.iter().filter(|(at, own)| *at == top || own.mean_score >= least);
        as_good.min_by_key(|(_, own)| own.leaves).map(|&(at, _)| at)
    }

    fn tolerance(&self, score: f64) -> f64 {
        MIN_GAIN_OF_SIZE * self.fold_scorer.distance_from_perfect(score)
    }

    fn finalist(&self, outcome: Outcome, mut trial: Trial) -> Result<Finalist> {
        trial.models.iter_mut().for_each(|model| model.truncate(outcome.rounds));
        let by_fold = trial.models.iter().zip(self.fold_scorer.folds);
        let scores =
            by_fold.map(|(model, fold)| model.scores_of_encoded(fold.data.table(), self.threads));
        Ok(Finalist { scores: scores.collect::<Result<_>>()?, trial, outcome, weight: 1.0 })
    }

    /// Gives the finalists their weights in the best average, and judges it, if any is better than
    /// the first finalist alone.
    fn weigh(&self, finalists: &mut [Finalist]) -> Result<Option<Judgement>> {
        let alone = finalists[0].outcome.mean_score;
        let least = alone - self.fold_scorer.noise(alone);
        let is_near = |own: &Finalist| usize::from(own.outcome.mean_score >= least);
        let parts = std::iter::once(1).chain(finalists[1..].iter().map(is_near)).collect();
        let mut tried = vec![self.judge_average(finalists, parts)?];
        for _ in 0..MAX_ADDED_PARTS {
            let with_one_more = |added: usize| {
                let mut parts = tried[tried.len() - 1].parts.clone();
                parts[added] += 1;
                parts
            };
            let options = Vec::from_iter((0..finalists.len()).map(with_one_more));
            let options = options.into_iter().map(|parts| self.judge_average(finalists, parts));
            tried.extend(Average::best_of(options.collect::<Result<_>>()?));
        }
        tried.retain(|own| own.merit > alone && own.parts[1..].iter().any(|&part| part > 0));
        let best = Average::best_of(tried);
        set_weights(finalists, best.as_ref().map_or(&[1], |best| &best.parts));
        Ok(best.map(|best| best.judgement))
    }

    fn judge_average(&self, finalists: &mut [Finalist], parts: Vec<usize>) -> Result<Average> {
        let further_members = set_weights(finalists, &parts) - 1;
        let scores = average_scores(finalists);
        let judgement = self.fold_scorer.judge(&mut finalists[0].trial, &scores)?;
        let price = self.tolerance(finalists[0].outcome.mean_score) * further_members as f64;
        Ok(Average { parts, merit: judgement.mean_score() - price, judgement })
    }
}

/// An average that was tried.
struct Average {
    /// By finalist.
    parts: Vec<usize>,
    judgement: Judgement,
    /// Its mean score, less a price for each member after the first.
    merit: f64,
}

impl Average {
    /// The first of the highest merit.
    fn best_of(all: Vec<Self>) -> Option<Self> {
        all.into_iter().reduce(|best, next| if next.merit > best.merit { next } else { best })
    }
}

/// Gives the number of finalists that have any part.
fn set_weights(finalists: &mut [Finalist], parts: &[usize]) -> usize {
    let total: usize = parts.iter().sum();
    finalists
        .iter_mut()
        .zip(parts)
        .for_each(|(own, &part)| own.weight = part as f64 / total as f64);
    parts.iter().filter(|&&part| part > 0).count()
}

/// By fold, the scores that their [average](stumpwise_model::Model::average) would give.
fn average_scores(finalists: &[Finalist]) -> Vec<Scores> {
    let mut sums = finalists[0].scores.clone();
    sums.iter_mut().for_each(|sum| sum.values.fill(0.0));
    for own in finalists.iter().filter(|own| own.weight > 0.0) {
        let factor = own.weight * own.outcome.inverse_temperature;
        let by_fold = sums.iter_mut().zip(&own.scores);
        by_fold.for_each(|(sum, scores)| sum.values.scaled_add(factor, &scores.values));
    }
    sums
}
