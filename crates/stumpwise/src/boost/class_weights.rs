//! The host's half of the row weights.
//!
//! A row's share of all weight is its weight in the back end times its group's scale. A round
//! multiplies all weights of a leaf and group by one factor, so the scale takes on the factor
//! of the group's most rows, and the back end touches only the others.

use super::Setup;
use crate::rows::{NodeId, ROOT, Rows, Step};
use crate::{Result, WeightBounds, math};

/// A group's total stays in this range: precise enough, and far from overflow.
const TOTALS: std::ops::Range<f64> = (1u64 << 53) as f64..(1u64 << 61) as f64;

/// A total that leaves the range is brought back to this.
const MIDDLE: f64 = (1u64 << 57) as f64;

/// Keeps the product of two groups' weights a normal number.
const LEAST_SCALE: f64 = 1e-120;

/// A leaf's rows of one group.
#[derive(Clone, Copy)]
pub struct Block {
    pub rows: u64,
    pub sum: u64,
    /// The logarithm of the factor on their weights.
    pub exponent: f64,
}

pub struct ClassWeights {
    /// The back end's sums by group.
    pub totals: Vec<u64>,
    pub scales: Vec<f64>,
    log_scales: Vec<f64>,
    /// By group, the logarithm of the share of all weight that a row of weight 1 began with.
    log_starts: Vec<f64>,
    bounds: Option<WeightBounds>,
}

impl ClassWeights {
    pub fn new(rows: &mut dyn Rows, setup: &Setup) -> Result<Self> {
        let log_scales: Vec<f64> = setup.factors.iter().map(|&factor| math::ln(factor)).collect();
        let log_starts = log_scales
            .iter()
            .map(|scale| scale + math::ln(setup.unit / setup.starting_weight()))
            .collect();
        let bounds = setup.job.params.weight_bounds;
        let mut weights = Self {
            totals: setup.covers.clone(),
            scales: Vec::new(),
            log_scales,
            log_starts,
            bounds,
        };
        weights.normalize(rows)?;
        Ok(weights)
    }

    /// Multiplies the weights of each leaf's blocks, and returns ln Z.
    pub fn multiply(
        &mut self,
        rows: &mut dyn Rows,
        leaves: Vec<NodeId>,
        blocks: &[Block],
    ) -> Result<f64> {
        let groups = self.totals.len();
        let mut factors = vec![1.0; blocks.len()];
        let mut held = Vec::new();
        for group in 0..groups {
            held.clear();
            held.extend((group..blocks.len()).step_by(groups).filter(|&at| blocks[at].rows > 0));
            held.sort_by(|&a, &b| blocks[b].exponent.total_cmp(&blocks[a].exponent));
            let Some(top) = held.first().map(|&at| blocks[at].exponent) else { continue };
            let alike = held.chunk_by(|&a, &b| blocks[a].exponent == blocks[b].exponent);
            let commonest = alike
                .clone()
                .max_by_key(|alike| alike.iter().map(|&at| blocks[at].rows).sum::<u64>());
            let mut absorbed = commonest.map_or(top, |alike| blocks[alike[0]].exponent);
            let weight = |alike: &[usize]| {
                alike.iter().map(|&at| blocks[at].sum as f64).sum::<f64>()
                    * math::exp(blocks[alike[0]].exponent - top)
            };
            let log_total = top + math::ln(alike.clone().map(weight).sum());
            if !TOTALS.contains(&math::exp(log_total - absorbed)) {
                absorbed = log_total - math::ln(MIDDLE);
            }
            for alike in alike {
                let factor = math::exp(blocks[alike[0]].exponent - absorbed);
                alike.iter().for_each(|&at| factors[at] = factor);
            }
            self.log_scales[group] += absorbed;
        }
        let totals = rows.execute(&Step::Reweight { leaves, factors })?.into_sums();
        self.settle(rows, totals)
    }

    /// Takes in the totals after an update, applies the bounds, and returns ln Z.
    pub fn settle(&mut self, rows: &mut dyn Rows, totals: Vec<u64>) -> Result<f64> {
        self.totals = totals;
        let log_normalizer = self.normalize(rows)?;
        if let Some(WeightBounds(low, high)) = self.bounds {
            // The low bound gives a group at most `low` of all weight, for which it needs room.
            let room = |group: usize| (MIDDLE * math::exp(self.log_scales[group]) / low).min(1.0);
            self.rescale(
                rows,
                (0..self.totals.len())
                    .map(|group| if room(group) < 0.1 { room(group).max(1e-300) } else { 1.0 })
                    .collect(),
            )?;
            let units = self
                .log_starts
                .iter()
                .zip(&self.log_scales)
                .map(|(start, scale)| math::exp(start - scale));
            let (low, high) = units.map(|unit| (low * unit, (high * unit).min(f64::MAX))).unzip();
            self.totals = rows.execute(&Step::Clip { low, high })?.into_sums();
            self.normalize(rows)?;
        }
        Ok(log_normalizer)
    }

    /// Brings every total into range and all shares to a sum of 1. Returns the logarithm of
    /// what they summed to.
    fn normalize(&mut self, rows: &mut dyn Rows) -> Result<f64> {
        // A total that is mostly rounded-up rows overstates them, so this may take a few passes.
        let to_middle = |total: &u64| {
            if TOTALS.contains(&(*total as f64)) { 1.0 } else { MIDDLE / (*total).max(1) as f64 }
        };
        for _ in 0..64 {
            if !self.rescale(rows, self.totals.iter().map(to_middle).collect())? {
                break;
            }
        }
        let top = self.log_scales.iter().fold(f64::MIN, |a, &b| a.max(b));
        let weight = |(scale, &total): (&f64, &u64)| math::exp(scale - top) * total as f64;
        let log_total = top + math::ln(self.log_scales.iter().zip(&self.totals).map(weight).sum());
        self.log_scales.iter_mut().for_each(|scale| *scale -= log_total);
        self.scales =
            self.log_scales.iter().map(|&scale| math::exp(scale).max(LEAST_SCALE)).collect();
        Ok(log_total)
    }

    /// Moves these factors from the scales to the back end, and says whether any was not 1.
    fn rescale(&mut self, rows: &mut dyn Rows, factors: Vec<f64>) -> Result<bool> {
        if factors.iter().all(|&factor| factor == 1.0) {
            return Ok(false);
        }
        self.log_scales
            .iter_mut()
            .zip(&factors)
            .for_each(|(scale, &factor)| *scale -= math::ln(factor));
        self.totals = rows.execute(&Step::Reweight { leaves: vec![ROOT], factors })?.into_sums();
        Ok(true)
    }
}
