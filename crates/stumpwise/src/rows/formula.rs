//! The arithmetic on one row. The GPU kernels repeat it operation for operation.

use crate::{Loss, math, random};

/// No weight falls below this, so none becomes subnormal and every one can come back.
pub const LIGHTEST: f64 = 1e-280;

/// The nearest whole number to `amount`, within 0 and 2^63.
#[inline(always)]
pub fn round(amount: f64) -> u64 {
    let positive = if amount > 0.0 { amount + 0.5 } else { 0.0 };
    // SAFETY: NaN fails the comparison above, so this is within the range of i64.
    unsafe { (if positive < 9e18 { positive } else { 9e18 }).to_int_unchecked::<i64>() as u64 }
}

/// What a weight adds to sums: at least one unit, so that no row is ever invisible.
#[inline(always)]
pub fn image(weight: f64) -> u64 {
    round(if weight > 1.0 { weight } else { 1.0 })
}

/// The three amounts of one output of [`Channels::Newton`](super::Channels::Newton).
#[inline(always)]
pub fn newton(weight: f64, direction: f64, hessian: f64) -> [u64; 3] {
    [image(weight * hessian), round(weight * direction), round(-(weight * direction))]
}

/// The direction and Hessian of log loss, for the probability given to a class.
#[inline(always)]
pub fn log_loss(probability: f64, is_true: bool) -> (f64, f64) {
    (f64::from(u8::from(is_true)) - probability, probability * (1.0 - probability))
}

#[inline(always)]
pub fn sigmoid(score: f64) -> f64 {
    1.0 / (1.0 + math::exp(-score))
}

/// The direction and curvature of the parabola that touches Huber's loss from above.
#[inline(always)]
pub fn huber(residual: f64, delta: f64, scale: f64) -> (f64, f64) {
    let curvature = if residual.abs() > delta { delta / residual.abs() } else { 1.0 };
    (curvature * residual / scale, curvature)
}

/// R2's loss, for a row's error over the largest error.
#[inline(always)]
pub fn drucker_loss(loss: Loss, share: f64) -> f64 {
    match loss {
        Loss::Square => share * share,
        Loss::Exponential => 1.0 - math::exp(-share),
        _ => share,
    }
}

/// A Poisson number with this mean, from random bits.
#[inline(always)]
pub fn poisson(mean: f64, bits: u64) -> u32 {
    if mean > 64.0 {
        // The sum of four uniform numbers is close enough to normal here.
        let quarters: u64 = (0..4).map(|quarter| (bits >> (16 * quarter)) & 0xffff).sum();
        let normal = (quarters as f64 / 65535.0 - 2.0) * 3f64.sqrt();
        return round(mean + mean.sqrt() * normal) as u32;
    }
    let mut rest = random::uniform(bits);
    let mut chance = math::exp(-mean);
    let mut count = 0;
    while rest >= chance && count < 255 {
        rest -= chance;
        count += 1;
        chance *= mean / f64::from(count);
    }
    count
}

pub const SMALL_COUNTS: u32 = 6;

/// [`poisson`] without branches, or [`SMALL_COUNTS`] where that would take more steps.
#[inline(always)]
pub fn small_poisson(mean: f64, bits: u64) -> u32 {
    let (mut rest, mut chance, mut count) = (random::uniform(bits), math::exp(-mean), 0);
    for step in 1..SMALL_COUNTS + 1 {
        // Once below the chance, the rest turns negative and stays so.
        count += u32::from(rest >= chance);
        rest -= chance;
        chance *= mean / f64::from(step);
    }
    if mean > 64.0 { SMALL_COUNTS } else { count }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn poisson_numbers_have_their_mean_and_variance_by_either_route() {
        for mean in [0.0, 0.2, 1.0, 5.0, 60.0, 300.0] {
            let draw = |row| {
                let bits = random::mix(7, row);
                let (count, small) = (poisson(mean, bits), small_poisson(mean, bits));
                assert_eq!(small, if mean > 64.0 { SMALL_COUNTS } else { count.min(SMALL_COUNTS) });
                f64::from(count) - mean
            };
            let (bias, variance) = (0..100_000)
                .map(draw)
                .fold((0.0, 0.0), |sums, off| (sums.0 + off / 1e5, sums.1 + off * off / 1e5));
            assert!(
                bias.abs() <= 0.015 * mean.sqrt() && (variance - mean).abs() <= 0.03 * mean,
                "{mean}"
            );
        }
    }
}
