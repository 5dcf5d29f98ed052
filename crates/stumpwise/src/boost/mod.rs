//! The one boosting loop.
//!
//! Each round the [`Variant`] poses a problem, rows are drawn, a weak learner is fitted, and the
//! variant judges it and updates the rows. A warm start takes its old trees through the same
//! last two steps.

mod by_class;
mod class_weights;
mod draw;
mod drucker;
mod gradient;
mod one_vs_rest;
mod panel;
mod setup;
mod stopping;
mod variant;
mod weak;

pub use panel::Panel;
pub use setup::{Job, Setup, class_factors};
pub use stopping::Validation;

use crate::rows::Rows;
use crate::{
    Algorithm, CustomLoss, Dataset, Error, Learner, Model, Result, StopReason, Threads, Tree,
};
use draw::Sampler;
use variant::{Fate, Fitted, Round, Variant, Verdict};
use weak::Weak;

/// How often a round is drawn again before the fit gives up.
const ATTEMPTS: u64 = 25;

/// The caller's own parts of a fit.
#[derive(Default)]
pub struct Hooks<'a> {
    pub loss: Option<&'a mut dyn CustomLoss>,
    pub learner: Option<&'a mut dyn Learner>,
}

impl Hooks<'_> {
    pub fn reborrow(&mut self) -> Hooks<'_> {
        Hooks {
            loss: self.loss.as_mut().map(|loss| &mut **loss as _),
            learner: self.learner.as_mut().map(|learner| &mut **learner as _),
        }
    }

    pub fn any(&self) -> bool {
        self.loss.is_some() || self.learner.is_some()
    }
}

/// A fit in progress.
pub struct Booster<'a> {
    rows: &'a mut dyn Rows,
    pub setup: Setup<'a>,
    variant: Box<dyn Variant + 'a>,
    weak: Weak<'a>,
    sampler: Sampler,
    /// Training rows whose votes are followed, for the algorithms that need some.
    training: Option<Panel>,
    training_loss: Vec<f64>,
    pub validation: Option<Validation>,
    pub model: Model,
    pub stopped: Option<StopReason>,
}

impl<'a> Booster<'a> {
    pub fn new(rows: &'a mut dyn Rows, mut job: Job<'a>, hooks: Hooks<'a>) -> Result<Self> {
        // A table that its back end finds too small to share out is too small for the search too.
        if job.prepared.plan.is_in_one_part() && rows.bands().len() == 1 {
            job.threads = Threads::ONE;
        }
        let (setup, mut model) = Setup::start(rows, job)?;
        let is_outside = hooks.learner.is_some();
        let variant = variant::begin(rows, &setup, &mut model, hooks.loss)?;
        let weak = Weak::new(hooks.learner, rows, &setup)?;
        let training = match is_outside && job.params.algorithm == Algorithm::Samme {
            true => Some(Panel::fetch(rows, &setup, &model, setup.sample(usize::MAX))?),
            false if variant.follows_training_rows() => {
                Some(Panel::fetch(rows, &setup, &model, setup.sample(Panel::SAMPLE))?)
            }
            false => None,
        };
        let sampler = Sampler::new(rows, &setup, weak.needs_resample())?;
        let stopped = (model.present_classes() == 1).then_some(StopReason::PerfectFit);
        Ok(Self {
            rows,
            setup,
            variant,
            weak,
            sampler,
            training,
            training_loss: Vec::new(),
            validation: None,
            model,
            stopped,
        })
    }

    /// Follows the votes on the caller's validation rows, or else on these held-out rows if
    /// there are any. `is_watched` asks for the loss after every round too.
    pub fn validate_on(
        &mut self,
        given: Option<&Dataset>,
        held_out: Vec<u64>,
        is_watched: bool,
    ) -> Result<()> {
        let panel = match given {
            Some(data) => Panel::of(data, &self.setup, &self.model)?,
            None if held_out.is_empty() => return Ok(()),
            None => Panel::fetch(self.rows, &self.setup, &self.model, held_out)?,
        };
        self.validation = Some(Validation::new(panel, is_watched));
        Ok(())
    }

    /// About this many training rows, encoded and with their starting weights.
    pub fn training_sample(&mut self, count: usize) -> Result<Dataset<'static>> {
        panel::fetch(self.rows, &self.setup, self.setup.sample(count))
    }

    /// Fits or replays the next round, and notes it if that ends the fit.
    pub fn step(&mut self) -> Result<()> {
        let (params, number) = (self.setup.job.params, self.model.trees.len());
        self.stopped = match self.setup.job.warm_start.and_then(|warm| warm.trees.get(number)) {
            Some(tree) => self.replay(tree)?,
            None => self.fit_round(stopping::rate(params, number))?,
        };
        self.stopped = self.stopped.or_else(|| {
            stopping::after_round(params, self.model.trees.len(), self.validation.as_ref())
        });
        Ok(())
    }

    fn fit_round(&mut self, rate: f64) -> Result<Option<StopReason>> {
        let number = self.model.trees.len();
        let problem = self.variant.pose(self.rows, self.training.as_ref())?;
        let mut drew_rows = false;
        for attempt in 0..ATTEMPTS {
            let Some(drawn) = self.sampler.draw(self.rows, &problem, number, attempt)? else {
                continue;
            };
            drew_rows = true;
            let round = Round { setup: &self.setup, model: &self.model, rate };
            let (sketch, mut fitted) =
                self.weak.fit(self.rows, round, (&problem, drawn), &*self.variant)?;
            let mut verdict = self.variant.judge(self.rows, round, &mut fitted)?;
            match verdict.fate {
                Fate::Useless if self.sampler.could_do_better(attempt) => continue,
                Fate::Useless => break,
                Fate::Perfect if self.model.algorithm() == Algorithm::Samme && number > 0 => {
                    verdict.vote +=
                        panel::largest_deficit(self.rows, round, self.training.as_ref())?;
                }
                _ => {}
            }
            let tree = sketch.into_tree(round, &problem, &fitted, &verdict);
            return self.keep(tree, &fitted, &verdict);
        }
        if number == 0 && !drew_rows && !self.setup.job.is_twin {
            return Err(Error::Data(
                "the draw for a round keeps leaving too few rows: raise subsample".into(),
            ));
        }
        Ok(Some(StopReason::NoBetterThanChance))
    }

    fn replay(&mut self, tree: &Tree) -> Result<Option<StopReason>> {
        // Only the last old tree can end the fit again, for which it needs its problem posed.
        // On other data an old tree may be useless or perfect, but it stays in the model.
        let is_last = self
            .setup
            .job
            .warm_start
            .is_some_and(|warm| warm.trees.len() == self.model.trees.len() + 1);
        if is_last {
            self.variant.pose(self.rows, self.training.as_ref())?;
        }
        let round = Round { setup: &self.setup, model: &self.model, rate: tree.rate };
        let mut fitted = self.weak.recall(self.rows, round, tree)?;
        let verdict = self.variant.judge(self.rows, round, &mut fitted)?;
        let fate =
            if is_last && verdict.fate != Fate::Useless { verdict.fate } else { Fate::Useful };
        self.keep(tree.clone(), &fitted, &Verdict { fate, ..verdict })
    }

    fn keep(
        &mut self,
        mut tree: Tree,
        fitted: &Fitted,
        verdict: &Verdict,
    ) -> Result<Option<StopReason>> {
        let round = Round { setup: &self.setup, model: &self.model, rate: tree.rate };
        tree.log_normalizer = self.variant.update(self.rows, round, fitted, tree.vote)?;
        // R2's own trees can be asked again at the end, for far less than a running median costs.
        let is_followed = self.model.algorithm() != Algorithm::R2 || tree.nodes.is_empty();
        if let Some(panel) = self.training.as_mut().filter(|_| is_followed) {
            panel.add(&self.model, &tree, self.weak.last_outputs());
            let is_r2 = self.model.algorithm() == Algorithm::R2;
            self.training_loss.extend(is_r2.then(|| panel.squared_error(panel.scores())));
        }
        if let Some(validation) = &mut self.validation {
            validation.add(&self.model, &tree, self.weak.last_outputs());
        }
        self.model.trees.push(tree);
        Ok(match verdict.fate {
            Fate::Perfect => Some(StopReason::PerfectFit),
            Fate::LastResort => Some(StopReason::NoBetterThanChance),
            Fate::Useful | Fate::Useless => None,
        })
    }

    /// The model, rolled back to its best round where that applies, with its validation rows.
    pub fn finish(mut self) -> (Model, Option<Validation>) {
        self.model.stop_reason = self.stopped.unwrap_or(StopReason::Interrupted);
        let panel = self.training.as_ref().filter(|_| self.model.algorithm() == Algorithm::R2);
        let training_loss = panel.map(|panel| {
            let (mut shorter, threads) = (self.model.clone(), self.setup.job.threads);
            let followed = &self.training_loss;
            move |rounds: usize| {
                shorter.trees.truncate(rounds);
                let asked =
                    || panel.squared_error(&shorter.scores_of_encoded(&panel.data.table, threads));
                followed.get(rounds - 1).copied().unwrap_or_else(asked)
            }
        });
        stopping::roll_back(&mut self.model, self.validation.as_ref(), training_loss);
        (self.model, self.validation)
    }
}
