//! Finds rows whose votes tell how far the model's can be trusted.
//!
//! Training rows do, if the model is too small to have memorised them. Otherwise twin fits
//! leave rows out, and the factor that suits their votes on those rows goes to the model.

use super::drive::Driver;
use super::evidence::Evidence;
use super::hold_out::{Candidates, union};
use crate::boost::{Booster, Hooks, Job, Panel, Validation};
use crate::random::Purpose;
use crate::rows::{Rows, forks};
use crate::{Dataset, Model, Result};

/// Each split makes the training rows look better by a few units of total log loss. While there
/// are at most this many splits for each unit that is left, the factor is hardly affected.
const SPLITS_FOR_A_UNIT: f64 = 0.7;

/// With fewer training rows than this, a twin is too unlike the model to say anything.
const FEWEST_ROWS: u64 = 16;

/// Twins are added until they hold out this many rows, or are this many.
const ENOUGH_HELD_OUT: f64 = 400.0;
const MOST_TWINS: usize = 3;

/// Twins start beside the model if they would be needed at this log loss, which most fits beat.
const USUAL_LOG_LOSS: f64 = 0.35;

/// No more rows than this are considered for holding out.
const MOST_CANDIDATES: usize = 100_000;

/// The number of training rows to score.
pub fn sample_rows(training_rows: u64) -> usize {
    (training_rows as usize / 64).clamp(Panel::SAMPLE, 1 << 15)
}

/// A twin that has ended, with its votes on the rows that it held out.
pub type Twin = (Model, Option<Validation>);

/// For each twin, all rows that it leaves out, and those of them that the model trains on.
pub struct Folds(Vec<(Vec<u64>, Vec<u64>)>);

impl Folds {
    pub fn draw(rows: &mut dyn Rows, job: Job) -> Result<Self> {
        let available = job.prepared.rows as f64 - job.held_out.len() as f64;
        let share = if available * 0.1 >= ENOUGH_HELD_OUT { 0.1 } else { 0.2 };
        let count = ((ENOUGH_HELD_OUT / (share * available)).ceil() as usize).min(MOST_TWINS);
        let key = Purpose::Calibration.key(job.params.seed);
        let candidates =
            Candidates::draw(rows, job.prepared.rows, MOST_CANDIDATES, job.held_out, key)?;
        let held = (0..count).map(|fold| candidates.fold(share, fold));
        Ok(Self(held.map(|held| (union(job.held_out, &held), held)).collect()))
    }

    /// The folds, if twins are likely to be needed. Its nodes are then small, and threads gain
    /// more from a fit each than from sharing one.
    pub fn if_likely(rows: &mut dyn Rows, job: Job) -> Result<Option<Self>> {
        let (params, all) = (job.params, job.prepared.rows);
        let is_likely = params.n_estimators as f64 * (params.most_leaves() - 1.0)
            > SPLITS_FOR_A_UNIT * USUAL_LOG_LOSS * all as f64;
        let is_worth_it = is_likely && all >= FEWEST_ROWS && job.threads.count() > 1;
        is_worth_it.then(|| Self::draw(rows, job)).transpose()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Starts the twin of a fold, with the parameters of `job`.
    pub fn start<'a>(
        &'a self,
        fold: usize,
        rows: &'a mut dyn Rows,
        job: Job<'a>,
        hooks: Hooks<'a>,
    ) -> Result<Booster<'a>> {
        let (held_out, own) = &self.0[fold];
        let mut twin =
            Booster::new(rows, Job { held_out, warm_start: None, is_twin: true, ..job }, hooks)?;
        twin.validate_on(None, own.clone(), false)?;
        Ok(twin)
    }
}

/// A classifier that is fitted but for its factor.
#[derive(Clone, Copy)]
pub struct Fitted<'a> {
    pub model: &'a Model,
    pub job: Job<'a>,
    pub training_rows: u64,
}

/// What a fit leaves to calibrate by.
#[derive(Default)]
pub struct Material {
    pub validation: Option<Validation>,
    pub training_sample: Option<Dataset<'static>>,
    /// Twins that were fitted beside the model, for all of `n_estimators`.
    pub twins: Vec<Twin>,
}

impl Fitted<'_> {
    /// The factor, from validation rows, a sample of the training rows, or twins.
    pub fn factor(
        self,
        rows: &mut dyn Rows,
        material: Material,
        hooks: Hooks,
        driver: &mut Driver,
    ) -> Result<f64> {
        let Material { validation, training_sample, mut twins } = material;
        if let Some(validation) = validation {
            return Ok(validation.factors[self.model.trees.len() - 1]);
        }
        let (factor, is_trusted) =
            training_sample.map_or((1.0, false), |sample| self.by_training_rows(&sample));
        if is_trusted || self.training_rows < FEWEST_ROWS || driver.was_stopped {
            return Ok(factor);
        }
        if twins.is_empty() || self.model.trees.len() < self.job.params.n_estimators {
            twins = self.fit_twins(rows, hooks, driver)?;
        }
        Ok(factor_of_twins(self.model, &twins).unwrap_or(factor))
    }

    /// The factor from a sample of the training rows, and whether it can be trusted.
    fn by_training_rows(self, sample: &Dataset) -> (f64, bool) {
        let mut evidence = Evidence::new(self.model);
        evidence.add(
            self.model,
            &self.model.scores_of_encoded(&sample.table, self.job.threads),
            sample,
            1.0,
        );
        let factor = evidence.best_factor(Evidence::TRAINING, None);
        let splits: usize = self.model.trees.iter().map(|tree| tree.nodes.len() / 2).sum();
        (
            factor,
            splits as f64
                <= SPLITS_FOR_A_UNIT * evidence.log_loss(factor) * self.training_rows as f64,
        )
    }

    /// Fits twins of as many rounds as the model has.
    fn fit_twins(
        self,
        rows: &mut dyn Rows,
        mut hooks: Hooks,
        driver: &mut Driver,
    ) -> Result<Vec<Twin>> {
        let folds = Folds::draw(rows, self.job)?;
        let params = self.job.params.with_rounds(self.model.trees.len());
        let job = Job { params: &params, ..self.job };
        if folds.len() > 1
            && !hooks.any()
            && let Some((mut forks, threads)) = forks(rows, folds.len(), job.threads)
        {
            let start = forks.iter_mut().enumerate().map(|(fold, fork)| {
                folds.start(fold, &mut **fork, Job { threads, ..job }, Hooks::default())
            });
            let mut twins = start.collect::<Result<Vec<_>>>()?;
            driver.run(&mut twins)?;
            return Ok(twins.into_iter().map(Booster::finish).collect());
        }
        let fit_twin = |fold| {
            let mut twin = folds.start(fold, rows, job, hooks.reborrow())?;
            driver.run(std::slice::from_mut(&mut twin))?;
            Ok(twin.finish())
        };
        (0..folds.len()).map(fit_twin).collect()
    }
}

fn factor_of_twins(model: &Model, twins: &[Twin]) -> Option<f64> {
    // One that met a perfect tree long before the model did is a far weaker model.
    let is_alike = |twin: &Model| 2 * twin.trees.len() >= model.trees.len();
    let has_alike = twins.iter().any(|(twin, _)| is_alike(twin));
    let mut evidence = Evidence::new(model);
    for (twin, validation) in twins {
        if let Some(Validation { panel, .. }) = validation
            && !twin.trees.is_empty()
            && is_alike(twin) == has_alike
        {
            // Fewer rows are easier to fit, so only a twin's shares of the vote carry over.
            let scale = model.total_weight() / panel.scores().total_weight;
            evidence.add(twin, panel.scores(), &panel.data, scale);
        }
    }
    (evidence.len() > 0).then(|| evidence.best_factor(Evidence::HELD_OUT, None))
}
