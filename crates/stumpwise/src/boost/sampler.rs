//! Chooses the rows that a round is fitted to: subsampling, undersampling, weight trimming and
//! resampling by weight.
//!
//! A round may make several *attempts*, each with a fresh sample, if one leaves too few rows or
//! gives a useless learner.

use stumpwise_model::Result;

use super::FitContext;
use super::algorithm::RoundTarget;
use crate::backend::{
    Channels, Client, INACTIVE, NodeId, ReadRows, RowField, SampleRows, Step, SumLeaves,
};
use crate::random::{Purpose, mix};

/// The threshold for trimming is a quantile of this many rows' weights, which is right to about a
/// percent of the rows.
const TRIMMING_SAMPLE_ROWS: usize = 1 << 13;

/// The threshold is lowered by this share, so that rows of that very weight stay whatever rounding
/// does to it.
const TRIMMING_TOLERANCE: f64 = 1e-9;

/// The rows that a round is fitted to.
pub struct RowSample {
    pub root_sums: Vec<u64>,
    pub has_all_rows: bool,
}

/// Some rows' numbers, and the active class of each.
#[derive(Default)]
pub struct ClassifiedRows {
    pub numbers: Vec<u64>,
    pub classes: Vec<u16>,
}

impl ClassifiedRows {
    /// About this many training rows.
    pub fn sample(client: &mut Client, context: &FitContext, count: usize) -> Result<Self> {
        let numbers = context.spec.sample_training_rows(count);
        let active = |&class: &u32| context.active_class_of[class as usize];
        Ok(Self { classes: client.fetch_classes(&numbers)?.iter().map(active).collect(), numbers })
    }
}

pub struct Sampler {
    key: u64,
    /// By active class, a row's chance to be sampled. `None` if all rows always are.
    chances: Option<Vec<f64>>,
    by_weight: bool,
    retries_useless_rounds: bool,
    training_rows: f64,
    /// The share of the weight that trimming may leave out, and the rows that set its threshold.
    trimmed_share: f64,
    trimming_rows: ClassifiedRows,
}

impl Sampler {
    /// `learner_needs_resample` is for a custom learner that takes no weights.
    pub fn new(
        client: &mut Client,
        context: &FitContext,
        learner_needs_resample: bool,
    ) -> Result<Self> {
        let params = context.spec.params;
        let by_weight = learner_needs_resample || params.resamples_by_weight();
        let chance = |kept: &f64| params.subsample * kept;
        let trimming_rows = match params.weight_trimming > 0.0 {
            true => ClassifiedRows::sample(client, context, TRIMMING_SAMPLE_ROWS)?,
            false => ClassifiedRows::default(),
        };
        Ok(Self {
            key: Purpose::Rows.key(params.seed),
            chances: (by_weight || params.samples_rows())
                .then(|| context.undersampling_chances().iter().map(chance).collect()),
            by_weight,
            // R2, which always resamples, is defined to stop at its first useless tree.
            retries_useless_rounds: params.subsample < 1.0
                || params.undersample
                || (learner_needs_resample && !params.resamples_by_weight()),
            training_rows: context.training_rows() as f64,
            trimmed_share: params.weight_trimming,
            trimming_rows,
        })
    }

    /// Whether another sample might give a better learner than this attempt's useless one.
    pub fn is_worth_retrying(&self, attempt: u64) -> bool {
        self.retries_useless_rounds || self.trims(attempt)
    }

    /// The trimmed rows may be why a learner was useless, so only the first attempt trims.
    fn trims(&self, attempt: u64) -> bool {
        self.trimmed_share > 0.0 && attempt == 0
    }

    /// Samples a round's rows, or gives `None` if too few came up.
    pub fn sample(
        &self,
        client: &mut Client,
        target: &RoundTarget,
        round: usize,
        attempt: u64,
    ) -> Result<Option<RowSample>> {
        let Some(chances) = &self.chances else {
            return Ok(Some(RowSample { root_sums: target.root_sums.clone(), has_all_rows: true }));
        };
        if let Some(step) = target.contribution_step.as_ref().filter(|_| attempt > 0) {
            // The attempt before may have changed the contributions, in `expected_leaf_sums`.
            client.send_step(step)?;
        }
        let min_share =
            if self.trims(attempt) { self.trimming_threshold(client, target)? } else { 0.0 };
        let min_weight = |scale: &f64| if min_share > 0.0 { min_share / scale } else { 0.0 };
        let rate = |(chance, scale): (&f64, &f64)| {
            if self.by_weight { chance * scale * self.training_rows } else { *chance }
        };
        let step = SampleRows {
            key: mix(mix(self.key, round as u64), attempt),
            rates: chances.iter().zip(&target.weight_scales).map(rate).collect(),
            by_weight: self.by_weight,
            min_weights: target.weight_scales.iter().map(min_weight).collect(),
        };
        let root_sums = client.send(step)?.0;
        let is_enough = match target.objective.channels {
            Channels::ClassWeights { classes, .. } => {
                root_sums[..classes].iter().filter(|&&sum| sum > 0).count() >= 2
            }
            _ => root_sums.last().is_some_and(|&rows| rows > 0),
        };
        Ok(is_enough.then_some(RowSample { root_sums, has_all_rows: false }))
    }

    /// A share of all weight such that the rows lighter than it hold at most `trimmed_share`
    /// together.
    fn trimming_threshold(&self, client: &mut Client, target: &RoundTarget) -> Result<f64> {
        let ClassifiedRows { numbers, classes } = &self.trimming_rows;
        let read = ReadRows { rows: numbers.clone(), field: RowField::Weight };
        let weights = client.send(read)?.into_values();
        let active = weights.iter().zip(classes).filter(|(_, class)| **class != INACTIVE);
        let share =
            |(weight, &class): (&f64, &u16)| weight * target.weight_scales[usize::from(class)];
        let mut shares: Vec<f64> = active.map(share).collect();
        shares.sort_unstable_by(f64::total_cmp);
        let mut allowance = self.trimmed_share * shares.len() as f64 / self.training_rows;
        let first_kept = shares.iter().find(|&&share| {
            allowance -= share;
            allowance < 0.0
        });
        Ok(first_kept.or(shares.last()).map_or(0.0, |share| share * (1.0 - TRIMMING_TOLERANCE)))
    }
}

/// The leaves' sums over all rows, with each row counted by its chance under `undersample`. That is
/// what a sample has on average, without the noise of its few rows.
pub fn expected_leaf_sums(
    client: &mut Client,
    context: &FitContext,
    target: &RoundTarget,
    leaves: Vec<NodeId>,
) -> Result<Vec<u64>> {
    let chances = context.undersampling_chances();
    let Some(mut step) = target.contribution_step.clone() else {
        // Each class has a channel of its own. A class that has rows keeps a sum above 0.
        let sums = client.send(SumLeaves { leaves })?.0.into_iter().zip(chances.iter().cycle());
        return Ok(sums.map(|(sum, chance)| (sum as f64 * chance).ceil() as u64).collect());
    };
    // Here a channel mixes the classes, so the rows have to work their contributions out again.
    let factors = match &mut step {
        Step::ComputeGradients(step) => &mut step.class_factors,
        Step::ComputeOneVsRestWeights(step) => &mut step.class_factors,
        other => unreachable!("{} gives no contributions", other.name()),
    };
    factors.iter_mut().zip(chances).for_each(|(factor, chance)| *factor *= chance);
    client.send_step(&step)?;
    Ok(client.send(SumLeaves { leaves })?.0)
}
