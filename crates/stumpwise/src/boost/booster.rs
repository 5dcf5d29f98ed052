//! The one boosting loop.
//!
//! In each round the algorithm's [`Strategy`] says what to fit, rows are sampled, a weak learner is
//! fitted, and the strategy evaluates it and updates the rows. A warm start takes its old trees
//! through the same last two steps, which rebuilds the weights and scores that they left.

use stumpwise_model::{Error, Model, Result, StopReason, Threads, Tree};

use super::algorithm::{Round, RoundStatus, Strategy, StrategyStart};
use super::sampler::Sampler;
use super::stopping::{self, Validation};
use super::weak_learner::{LearnerInput, WeakLearner};
use super::{
    EvalSet, FitContext, FitSpec, Hooks, Monitor, ValidationRows, batches, domain, initial_scores,
};
use crate::backend::{Backend, Client};

/// How many samples a round may try before the fit gives up. Even if half of all samples
/// are useless, a fit then ends by chance in under one round of ten million.
const MAX_ATTEMPTS: u64 = 25;

/// A fit in progress.
pub struct Booster<'a> {
    client: Client<'a>,
    pub context: FitContext<'a>,
    strategy: Box<dyn Strategy + 'a>,
    learner: WeakLearner<'a>,
    sampler: Sampler,
    validation: Option<Validation>,
    monitor: Option<&'a mut dyn Monitor>,
    /// Whether a warm start has found that its rows are not those of the last old rounds.
    has_other_rows: bool,
    pub model: Model,
    /// Why the fit has ended, once it has.
    pub stop_reason: Option<StopReason>,
}

/// A fit whose rounds have ended. Its probabilities are not calibrated yet.
pub struct FinishedFit {
    pub model: Model,
    pub validation: Option<Validation>,
    pub training_rows: u64,
    /// Whether it is a warm start's earlier model as it came, because the fit ended before all the
    /// old rounds were replayed.
    pub is_unchanged: bool,
    /// What a row of each class of the schema counts for.
    pub class_factors: Vec<f64>,
}

impl<'a> Booster<'a> {
    pub fn new(
        backend: &'a mut dyn Backend,
        mut spec: FitSpec<'a>,
        hooks: Hooks<'a>,
    ) -> Result<Self> {
        let mut client = Client::new(backend);
        if !spec.shares_steps(&mut client) && !spec.shares_subtrees() {
            spec.threads = Threads::ONE;
        }
        let context = FitContext::start(&mut client, spec)?;
        domain::check(&mut client, &context)?;
        let mut model = context.model_without_trees();
        let strategy = spec.params.algorithm.start(StrategyStart {
            client: &mut client,
            context: &context,
            model: &mut model,
            custom_loss: hooks.loss,
            has_custom_learner: hooks.learner.is_some(),
        })?;
        let learner = WeakLearner::new(hooks.learner, &mut client, &context)?;
        let sampler = Sampler::new(&mut client, &context, learner.needs_resample())?;
        let mut validation_rows = match spec.validation {
            ValidationRows::None | ValidationRows::HeldOut([]) => None,
            ValidationRows::Given(data) => Some(EvalSet::of_dataset(data, &context, &model)?),
            ValidationRows::HeldOut(rows) => {
                Some(EvalSet::fetch(&mut client, &context, &model, rows.to_vec())?)
            }
        };
        if let Some(init) = hooks.init {
            initial_scores::start_from(
                init,
                &mut client,
                &context,
                &model,
                validation_rows.as_mut(),
            )?;
        }
        let validation =
            validation_rows.map(|rows| Validation::new(rows, !spec.is_calibration_fold));
        let monitor = hooks.monitor.filter(|_| !spec.is_calibration_fold);
        let stop_reason = (model.present_classes() == 1).then_some(StopReason::PerfectFit);
        Ok(Self {
            client,
            context,
            strategy,
            learner,
            sampler,
            validation,
            monitor,
            has_other_rows: false,
            model,
            stop_reason,
        })
    }

    /// Fits or replays the next round, and notes it if that ends the fit.
    pub fn run_round(&mut self) -> Result<()> {
        let (spec, index) = (self.context.spec, self.model.round_count());
        let mut reason = match spec.warm_start.and_then(|earlier| earlier.rounds().nth(index)) {
            Some(trees) => self.replay_round(trees)?,
            None => self.fit_round(stopping::learning_rate(spec.params, index))?,
        };
        let rounds = self.model.round_count();
        if let Some(validation) = self.validation.as_mut().filter(|_| rounds > index) {
            validation.record_loss(spec.params, &mut self.model, &mut *self.strategy)?;
        }
        // Nothing may end a warm start, or take it back, before it has all its old rounds.
        if rounds < spec.old_rounds() {
            return Ok(());
        } else if index < spec.old_rounds() {
            self.validation.iter_mut().for_each(Validation::keep_rounds_so_far);
        } else if let Some(monitor) = self.monitor.as_mut().filter(|_| rounds > index) {
            let loss = self.validation.as_ref().and_then(|own| own.losses.last().copied());
            let asks_to_stop = monitor.after_round(&self.model, loss)?.is_break();
            reason = reason.or(asks_to_stop.then_some(StopReason::Monitor));
        }
        self.stop_reason = reason
            .or_else(|| stopping::reason_to_stop(spec.params, rounds, self.validation.as_ref()));
        Ok(())
    }

    fn fit_round(&mut self, rate: f64) -> Result<Option<StopReason>> {
        let (index, mut reason) = (self.model.round_count(), None);
        while reason.is_none() && self.model.round_count() == index {
            reason = self.fit_tree(rate)?;
        }
        if self.model.round_count() > index {
            self.strategy.finish_round(&mut self.client, &self.context, &mut self.model)?;
        }
        Ok(reason)
    }

    /// The trees of one round make the same attempts, and so get the same sample.
    fn fit_tree(&mut self, rate: f64) -> Result<Option<StopReason>> {
        let (client, index) = (&mut self.client, self.model.round_count());
        let target = self.strategy.prepare_round(client)?;
        let mut had_enough_rows = false;
        for attempt in 0..MAX_ATTEMPTS {
            let Some(sample) = self.sampler.sample(client, &target, index, attempt)? else {
                continue;
            };
            had_enough_rows = true;
            let round = Round { context: &self.context, model: &self.model, rate };
            let input = LearnerInput { round, target: &target, sample, strategy: &*self.strategy };
            let mut fitted = self.learner.fit(client, input)?;
            let mut outcome = self.strategy.evaluate(client, round, &mut fitted.leaves)?;
            match outcome.status {
                RoundStatus::Useless if self.sampler.is_worth_retrying(attempt) => {
                    fitted.count_leaves(client)?;
                    continue;
                }
                RoundStatus::Useless => break,
                RoundStatus::Diverged => return Ok(Some(StopReason::Diverged)),
                RoundStatus::Perfect => {
                    outcome.vote += self.strategy.extra_vote_if_perfect(client, round)?;
                }
                RoundStatus::Useful | RoundStatus::UselessButFirst => {}
            }
            let log_normalizer =
                self.strategy.update_rows(client, round, &fitted.leaves, outcome.vote)?;
            fitted.count_leaves(client)?;
            let tree = Tree { log_normalizer, ..fitted.into_tree(round, &target, &outcome) };
            return Ok(self.keep(tree, outcome.status));
        }
        if index == 0 && !had_enough_rows && !self.context.spec.is_calibration_fold {
            let problem = "the draw for a round keeps leaving too few rows: raise subsample";
            return Err(Error::Data(problem.into()));
        }
        Ok(Some(StopReason::NoBetterThanChance))
    }

    /// On other data an old tree may be useless or perfect, but it stays in the model. Only the
    /// last one can end the fit again, as it did before.
    fn replay_round(&mut self, trees: &[Tree]) -> Result<Option<StopReason>> {
        let is_last = self.context.spec.old_rounds() == self.model.round_count() + 1;
        if is_last {
            // Its status may depend on what it would have been fitted to.
            self.strategy.prepare_round(&mut self.client)?;
        }
        let mut reason = None;
        for tree in trees {
            let round = Round { context: &self.context, model: &self.model, rate: tree.rate };
            let mut leaves = self.learner.recall(&mut self.client, round, tree)?;
            self.has_other_rows |= (self.context.spec.warm_start).is_some_and(|earlier| {
                batches::shows_other_rows(earlier, round.index(), tree, &leaves.stats)
            });
            let status = self.strategy.evaluate(&mut self.client, round, &mut leaves)?.status;
            let status = if is_last { status } else { RoundStatus::Useful };
            let log_normalizer =
                self.strategy.update_rows(&mut self.client, round, &leaves, tree.vote)?;
            reason = self.keep(Tree { log_normalizer, ..tree.clone() }, status);
        }
        Ok(reason)
    }

    /// Adds a tree to the model, and gives the reason if it ends the fit.
    fn keep(&mut self, tree: Tree, status: RoundStatus) -> Option<StopReason> {
        let custom_values = self.learner.custom_values();
        self.strategy.observe_tree(&self.model, &tree, custom_values);
        if let Some(validation) = &mut self.validation {
            validation.rows.add_tree(&self.model, &tree, custom_values);
        }
        self.model.push_tree(tree);
        match status {
            RoundStatus::Perfect => Some(StopReason::PerfectFit),
            RoundStatus::UselessButFirst => Some(StopReason::NoBetterThanChance),
            RoundStatus::Useful | RoundStatus::Useless | RoundStatus::Diverged => None,
        }
    }

    /// Ends the fit, and drops the rounds after the best one where that applies.
    pub fn finish(mut self) -> FinishedFit {
        let spec = self.context.spec;
        // A failure may have left a round without some of its trees.
        self.model.truncate(self.model.round_count());
        let unreplayed = spec.warm_start.filter(|_| self.model.round_count() < spec.old_rounds());
        match unreplayed {
            Some(earlier) => (self.model, self.validation) = (earlier.clone(), None),
            None => {
                let stop_reason =
                    self.roll_back(self.stop_reason.unwrap_or(StopReason::Interrupted));
                let losses = self.validation.iter().flat_map(|own| own.losses.clone()).collect();
                let record = self.model.training_mut();
                (record.stop_reason, record.validation_loss) = (stop_reason, losses);
                if let Some(earlier) = spec.warm_start {
                    batches::carry_over(&mut self.model, earlier, self.has_other_rows);
                }
            }
        }
        if self.stop_reason.is_none() {
            self.model.training_mut().stop_reason = StopReason::Interrupted;
        }
        FinishedFit {
            model: self.model,
            validation: self.validation,
            training_rows: self.context.training_rows(),
            is_unchanged: unreplayed.is_some(),
            class_factors: self.context.factor_of_each_class(),
        }
    }

    /// Goes back to the best round, and gives the reason that is then true of the model.
    fn roll_back(&mut self, reason: StopReason) -> StopReason {
        use StopReason::{
            EarlyStopping, Interrupted, NoBetterThanChance, PerfectFit, TrainingLossRose,
        };
        let spec = self.context.spec;
        let validation = self.validation.as_ref().filter(|_| spec.params.early_stopping);
        let best = match validation {
            Some(validation) => Some(validation.best_round + 1),
            None => self.strategy.rounds_to_keep(&self.context, &self.model),
        };
        let kept = best.map(|best| best.max(spec.old_rounds()));
        let Some(kept) = kept.filter(|&kept| kept < self.model.round_count()) else {
            return reason;
        };
        self.model.truncate(kept);
        match (validation, reason) {
            // These speak of the last tree, which is gone. The others still say why the fit ended.
            (Some(_), PerfectFit | NoBetterThanChance) => EarlyStopping,
            (Some(_), _) | (None, Interrupted) => reason,
            (None, _) => TrainingLossRose,
        }
    }
}
