//! The host's half of the rows' weights.
//!
//! A row's share of all weight is its weight in the back end times its class's *scale*, which only
//! the host knows. A round multiplies all weights of a leaf and class by one factor. The factor
//! that most of a class's weight gets goes into the class's scale, so the back end has to touch only
//! the other rows, and can carry the root's histogram over to the next round. Going by rows would
//! touch a few less, but they are counted only once the reweighting is on its way.
//!
//! # Invariants
//!
//! Between calls, each class's total in the back end is in [`TOTAL_RANGE`], and the totals times
//! the scales sum to 1.

use std::ops::Range;

use stumpwise_model::Result;
use stumpwise_model::support::math;

use super::FitContext;
use crate::backend::{Client, ClipWeights, MultiplyWeights, NodeId, ROOT, WeightTotals};
use crate::params::WeightBounds;

/// From 2^53 up, rounding each weight to a whole number loses no more than a float would. Below
/// 2^61, a total is far from overflow.
const TOTAL_RANGE: Range<f64> = (1u64 << 53) as f64..(1u64 << 61) as f64;

/// A total that leaves that range is brought back to its middle.
const TOTAL_MIDDLE: f64 = (1u64 << 57) as f64;

/// Keeps the product of two classes' weights a normal number.
const MIN_SCALE: f64 = 1e-120;

/// Each pass can raise a total by 2^57 over the number of rows, so this many are always enough.
const MAX_RESCALING_PASSES: usize = 64;

/// Before clipping, a class is scaled down if the lower bound could raise its total to over ten
/// times [`TOTAL_MIDDLE`], which is near the top of the range.
const MIN_HEADROOM: f64 = 0.1;

/// No factor on a class's weights is smaller than this, so that it has a logarithm.
const MIN_RESCALING: f64 = 1e-300;

/// What a round does to a leaf's rows of one class.
#[derive(Clone, Copy)]
pub struct LeafClassUpdate {
    /// The sum of their quantized weights, which is 0 only if there are none.
    pub weight: u64,
    /// The logarithm of the factor on their weights.
    pub log_factor: f64,
}

pub struct RowWeights {
    /// The back end's sum of quantized weights, by active class.
    pub totals: Vec<u64>,
    pub scales: Vec<f64>,
    /// The scales without the floor of [`MIN_SCALE`].
    log_scales: Vec<f64>,
    /// By class, the logarithm of the share of all weight that a sample weight of 1 began with.
    log_starting_shares: Vec<f64>,
    bounds: Option<WeightBounds>,
}

impl RowWeights {
    pub fn new(client: &mut Client, context: &FitContext) -> Result<Self> {
        let log_scales: Vec<f64> = context.class_factors.iter().copied().map(math::ln).collect();
        let log_unit_share = math::ln(context.weight_unit / context.starting_weight());
        let mut weights = Self {
            totals: context.cover_by_class.clone(),
            scales: Vec::new(),
            log_starting_shares: log_scales.iter().map(|scale| scale + log_unit_share).collect(),
            log_scales,
            bounds: context.spec.params.weight_bounds,
        };
        weights.normalize(client)?;
        Ok(weights)
    }

    /// Applies the updates, which are by leaf and then by class, and returns the logarithm of the
    /// normalizer: the factor by which they changed the total weight.
    pub fn multiply(
        &mut self,
        client: &mut Client,
        leaves: Vec<NodeId>,
        updates: &[LeafClassUpdate],
    ) -> Result<f64> {
        let classes = self.totals.len();
        let mut factors = vec![1.0; updates.len()];
        // The positions of one class's updates that have any rows, by falling factor.
        let mut order = Vec::new();
        for class in 0..classes {
            order.clear();
            order.extend(
                (class..updates.len()).step_by(classes).filter(|&at| updates[at].weight > 0),
            );
            order.sort_by(|&a, &b| updates[b].log_factor.total_cmp(&updates[a].log_factor));
            let Some(into_scale) = log_factor_for_scale(updates, &order) else { continue };
            for same in runs_of_one_factor(updates, &order) {
                let factor = math::exp(updates[same[0]].log_factor - into_scale);
                same.iter().for_each(|&at| factors[at] = factor);
            }
            self.log_scales[class] += into_scale;
        }
        let totals = client.send(MultiplyWeights { leaves, factors })?;
        self.renormalize(client, totals)
    }

    /// Takes in the totals after the back end has changed its weights, applies `weight_bounds`, and
    /// returns the logarithm of the normalizer.
    pub fn renormalize(&mut self, client: &mut Client, totals: WeightTotals) -> Result<f64> {
        self.totals = totals.0;
        let log_normalizer = self.normalize(client)?;
        if let Some(bounds) = self.bounds {
            self.clip(client, bounds)?;
        }
        Ok(log_normalizer)
    }

    fn clip(&mut self, client: &mut Client, WeightBounds(low, high): WeightBounds) -> Result<()> {
        // The lower bound may raise a class to `low` of all weight, which its total must have
        // room for.
        let to_make_room = |log_scale: &f64| {
            let headroom = TOTAL_MIDDLE * math::exp(*log_scale) / low;
            if headroom < MIN_HEADROOM { headroom.max(MIN_RESCALING) } else { 1.0 }
        };
        self.rescale(client, self.log_scales.iter().map(to_make_room).collect())?;

        let starts = self.log_starting_shares.iter().zip(&self.log_scales);
        let starts = starts.map(|(share, scale)| math::exp(share - scale));
        let (low, high) = starts.map(|start| (low * start, (high * start).min(f64::MAX))).unzip();
        self.totals = client.send(ClipWeights { low, high })?.0;
        self.normalize(client).map(drop)
    }

    /// Restores the invariants, and returns the logarithm of what the shares summed to before.
    fn normalize(&mut self, client: &mut Client) -> Result<f64> {
        let to_middle = |&total: &u64| match TOTAL_RANGE.contains(&(total as f64)) {
            true => 1.0,
            false => TOTAL_MIDDLE / total.max(1) as f64,
        };
        // Weights below 1 are summed as 1, so a small total overstates them, and one pass may not
        // raise it enough.
        for _ in 0..MAX_RESCALING_PASSES {
            if !self.rescale(client, self.totals.iter().map(to_middle).collect())? {
                break;
            }
        }
        let largest = self.log_scales.iter().fold(f64::MIN, |a, &b| a.max(b));
        let weight = |(scale, &total): (&f64, &u64)| math::exp(scale - largest) * total as f64;
        let weights = self.log_scales.iter().zip(&self.totals).map(weight);
        let log_total = largest + math::ln(weights.sum());
        self.log_scales.iter_mut().for_each(|scale| *scale -= log_total);
        self.scales =
            self.log_scales.iter().map(|&scale| math::exp(scale).max(MIN_SCALE)).collect();
        Ok(log_total)
    }

    /// Moves these factors from the scales to the back end, and says whether any was not 1.
    fn rescale(&mut self, client: &mut Client, factors: Vec<f64>) -> Result<bool> {
        if factors.iter().all(|&factor| factor == 1.0) {
            return Ok(false);
        }
        for (scale, &factor) in self.log_scales.iter_mut().zip(&factors) {
            *scale -= math::ln(factor);
        }
        self.totals = client.send(MultiplyWeights { leaves: vec![ROOT], factors })?.0;
        Ok(true)
    }
}

fn runs_of_one_factor<'a>(
    updates: &'a [LeafClassUpdate],
    order: &'a [usize],
) -> impl Iterator<Item = &'a [usize]> {
    order.chunk_by(|&a, &b| updates[a].log_factor == updates[b].log_factor)
}

/// The logarithm of the factor that goes into a class's scale: that of most of its weight, unless the
/// class's total in the back end would then leave its range. `None` if the class has no rows.
fn log_factor_for_scale(updates: &[LeafClassUpdate], order: &[usize]) -> Option<f64> {
    let weight = |same: &&[usize]| same.iter().map(|&at| updates[at].weight).sum::<u64>();
    let commonest = updates[runs_of_one_factor(updates, order).max_by_key(weight)?[0]].log_factor;
    let largest = updates[order[0]].log_factor;
    let new_weight =
        |same: &[usize]| weight(&same) as f64 * math::exp(updates[same[0]].log_factor - largest);
    let log_total = largest + math::ln(runs_of_one_factor(updates, order).map(new_weight).sum());
    let stays_in_range = TOTAL_RANGE.contains(&math::exp(log_total - commonest));
    Some(if stays_in_range { commonest } else { log_total - math::ln(TOTAL_MIDDLE) })
}
