//! Fewer rows a round: subsampling, undersampling, weight trimming and resampling by weight.

use super::Setup;
use super::variant::Problem;
use crate::random::{Purpose, mix};
use crate::rows::{Channels, Draw, Figure, NO_GROUP, Rows, Step};
use crate::{Algorithm, Result};

/// The rows whose weights set the threshold for trimming.
const TRIMMING_SAMPLE: usize = 1 << 13;

/// The root's sums over the rows that a round is fitted to.
pub struct Drawn {
    pub sums: Vec<u64>,
    pub is_everything: bool,
}

pub struct Sampler {
    key: u64,
    /// By group, the chance to be drawn. `None` if all rows always are.
    chances: Option<Vec<f64>>,
    by_weight: bool,
    redraws_useless_rounds: bool,
    training_rows: f64,
    trimming: f64,
    /// The sample for trimming, and its rows' groups.
    sample: (Vec<u64>, Vec<u16>),
}

impl Sampler {
    pub fn new(rows: &mut dyn Rows, setup: &Setup, learner_needs_resample: bool) -> Result<Self> {
        let params = setup.job.params;
        let by_weight = learner_needs_resample || params.algorithm == Algorithm::R2;
        let fewest = setup.group_rows().iter().min().map_or(0.0, |&rows| rows as f64);
        let chance = |&rows: &u64| {
            params.subsample * if params.undersample { fewest / rows as f64 } else { 1.0 }
        };
        let mut sample = (Vec::new(), Vec::new());
        if params.weight_trimming > 0.0 {
            sample.0 = setup.sample(TRIMMING_SAMPLE);
            sample.1 = setup.groups_of(rows, &sample.0)?;
        }
        Ok(Self {
            key: Purpose::Rows.key(params.seed),
            chances: (by_weight || params.draws_rows())
                .then(|| setup.group_rows().iter().map(chance).collect()),
            by_weight,
            redraws_useless_rounds: params.subsample < 1.0
                || params.undersample
                || (learner_needs_resample && params.algorithm != Algorithm::R2),
            training_rows: setup.training_rows() as f64,
            trimming: params.weight_trimming,
            sample,
        })
    }

    /// Whether another draw might give a better learner than this attempt's useless one.
    pub fn could_do_better(&self, attempt: u64) -> bool {
        self.redraws_useless_rounds || (self.trimming > 0.0 && attempt == 0)
    }

    /// Draws a round's rows, or gives `None` if too few came up. Only the first attempt trims.
    pub fn draw(
        &self,
        rows: &mut dyn Rows,
        problem: &Problem,
        round: usize,
        attempt: u64,
    ) -> Result<Option<Drawn>> {
        let Some(chances) = &self.chances else {
            return Ok(Some(Drawn { sums: problem.root.clone(), is_everything: true }));
        };
        let lightest = if self.trimming > 0.0 && attempt == 0 {
            self.trimming_threshold(rows, problem)?
        } else {
            0.0
        };
        let rate = |(chance, scale): (&f64, &f64)| {
            if self.by_weight { chance * scale * self.training_rows } else { *chance }
        };
        let draw = Draw {
            key: mix(mix(self.key, round as u64), attempt),
            rates: chances.iter().zip(&problem.row_scales).map(rate).collect(),
            by_weight: self.by_weight,
            lightest: problem
                .row_scales
                .iter()
                .map(|scale| if lightest > 0.0 { lightest / scale } else { 0.0 })
                .collect(),
        };
        let sums = rows.execute(&Step::Draw(draw))?.into_sums();
        let is_enough = match problem.objective.channels {
            Channels::Groups { groups, .. } => {
                sums[..groups].iter().filter(|&&sum| sum > 0).count() >= 2
            }
            _ => sums.last() > Some(&0),
        };
        Ok(is_enough.then_some(Drawn { sums, is_everything: false }))
    }

    /// A share of all weight such that the rows lighter than it hold at most `trimming` together.
    fn trimming_threshold(&self, rows: &mut dyn Rows, problem: &Problem) -> Result<f64> {
        let weights = rows
            .execute(&Step::Read { rows: self.sample.0.clone(), figure: Figure::Weight })?
            .into_values();
        let training = weights.iter().zip(&self.sample.1).filter(|(_, group)| **group != NO_GROUP);
        let mut shares: Vec<f64> = training
            .map(|(weight, &group)| weight * problem.row_scales[usize::from(group)])
            .collect();
        shares.sort_unstable_by(f64::total_cmp);
        let mut allowance = self.trimming * shares.len() as f64 / self.training_rows;
        let first_kept = shares.iter().find(|&&share| {
            allowance -= share;
            allowance < 0.0
        });
        // Rows of that very weight stay, whatever rounding does to it.
        Ok(first_kept.or(shares.last()).map_or(0.0, |share| share * (1.0 - 1e-9)))
    }
}
