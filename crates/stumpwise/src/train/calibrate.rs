//! Finds rows whose votes tell how far the model's can be trusted.
//!
//! Training rows do, if the model is too small to have memorised them. Otherwise twin fits
//! leave rows out, and the factor that suits their votes on those rows goes to the model.

use super::drive::Driver;
use super::evidence::Evidence;
use super::hold_out::{Candidates, union};
use crate::boost::{Booster, Hooks, Job, Panel, Validation};
use crate::random::Purpose;
use crate::rows::Rows;
use crate::{Dataset, Model, Result};

/// Each split makes the training rows look better by a few units of total log loss. While there
/// are at most this many splits for each unit that is left, the factor is hardly affected.
const SPLITS_FOR_A_UNIT: f64 = 0.7;

/// With fewer training rows than this, a twin is too unlike the model to say anything.
const FEWEST_ROWS: u64 = 16;

/// Twins are added until they hold out this many rows, or are this many.
const ENOUGH_HELD_OUT: f64 = 400.0;
const MOST_TWINS: usize = 4;

/// No more rows than this are considered for holding out.
const MOST_CANDIDATES: usize = 100_000;

/// The number of training rows to score.
pub fn sample_rows(training_rows: u64) -> usize {
    (training_rows as usize / 64).clamp(Panel::SAMPLE, 1 << 15)
}

/// A classifier that is fitted but for its factor.
#[derive(Clone, Copy)]
pub struct Fitted<'a> {
    pub model: &'a Model,
    pub job: Job<'a>,
    pub training_rows: u64,
}

impl Fitted<'_> {
    /// The factor, from validation rows, a sample of the training rows, or twins.
    pub fn factor(
        self,
        rows: &mut dyn Rows,
        (validation, sample): (Option<Validation>, Option<Dataset>),
        hooks: Hooks,
        driver: &mut Driver,
    ) -> Result<f64> {
        if let Some(validation) = validation {
            return Ok(validation.factors[self.model.trees.len() - 1]);
        }
        let (factor, is_trusted) =
            sample.map_or((1.0, false), |sample| self.by_training_rows(&sample));
        if is_trusted || self.training_rows < FEWEST_ROWS || driver.was_stopped {
            return Ok(factor);
        }
        Ok(self.by_twins(rows, hooks, driver)?.unwrap_or(factor))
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

    /// The factor from twin fits, or `None` if they gave nothing to go by.
    fn by_twins(
        self,
        rows: &mut dyn Rows,
        mut hooks: Hooks,
        driver: &mut Driver,
    ) -> Result<Option<f64>> {
        let Self { model, job, training_rows } = self;
        let share = if training_rows as f64 * 0.1 >= ENOUGH_HELD_OUT { 0.1 } else { 0.2 };
        let count = (ENOUGH_HELD_OUT / (share * training_rows as f64)).ceil() as usize;
        let count = count.min(MOST_TWINS);
        let candidates = Candidates::draw(
            rows,
            job.prepared.rows,
            MOST_CANDIDATES,
            job.held_out,
            Purpose::Calibration.key(job.params.seed),
        )?;
        let folds: Vec<_> = (0..count)
            .map(|fold| candidates.fold(share, fold))
            .map(|held| (union(job.held_out, &held), held))
            .collect();
        let params = job.params.with_rounds(model.trees.len());
        let twin = Job { params: &params, warm_start: None, is_twin: true, ..job };

        let mut finished = Vec::new();
        let mut forks: Vec<_> = if hooks.any() || count == 1 {
            Vec::new()
        } else {
            (0..count).map_while(|_| rows.fork()).collect()
        };
        if forks.len() == count {
            let twins = forks
                .iter_mut()
                .zip(&folds)
                .map(|(fork, fold)| start_twin(&mut **fork, twin, fold, Hooks::default()));
            let mut twins = twins.collect::<Result<Vec<_>>>()?;
            driver.run(&mut twins)?;
            finished.extend(twins.into_iter().map(Booster::finish));
        } else {
            drop(forks);
            for fold in &folds {
                let mut twin = start_twin(rows, twin, fold, hooks.reborrow())?;
                driver.run(std::slice::from_mut(&mut twin))?;
                finished.push(twin.finish());
            }
        }
        Ok(factor_of_twins(model, &finished))
    }
}

fn start_twin<'a>(
    rows: &'a mut dyn Rows,
    job: Job<'a>,
    (held_out, own): &'a (Vec<u64>, Vec<u64>),
    hooks: Hooks<'a>,
) -> Result<Booster<'a>> {
    let mut twin = Booster::new(rows, Job { held_out, ..job }, hooks)?;
    twin.validate_on(None, own.clone(), false)?;
    Ok(twin)
}

fn factor_of_twins(model: &Model, twins: &[(Model, Option<Validation>)]) -> Option<f64> {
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
