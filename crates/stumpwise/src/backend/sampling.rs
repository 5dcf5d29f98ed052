//! How many times a row counts in a sample, as a function of its random bits.
//!
//! Each row decides alone, so shards need not agree on anything but the key. The GPU kernels
//! repeat these functions operation for operation.

use stumpwise_model::support::math;

use super::quantize::round;
pub use crate::random::{mix, uniform};

/// Above this mean a Poisson number is close to normal, and inversion would take too many steps.
const NORMAL_FROM_MEAN: f64 = 64.0;

/// Far beyond any count of such a mean. It ends the loop if rounding leaves some of the uniform
/// number unspent.
const MAX_INVERSION_STEPS: u32 = 255;

/// A Poisson number with this mean, from random bits.
#[inline(always)]
pub fn poisson(mean: f64, bits: u64) -> u32 {
    if mean > NORMAL_FROM_MEAN {
        // The sum of four uniform numbers is close enough to normal here.
        let quarters: u64 = (0..4).map(|quarter| (bits >> (16 * quarter)) & 0xffff).sum();
        let normal = (quarters as f64 / 65535.0 - 2.0) * 3f64.sqrt();
        return round(mean + mean.sqrt() * normal) as u32;
    }
    // Inversion: the chances of 0, 1, 2 and so on are taken from a uniform number until it is spent.
    let mut rest = uniform(bits);
    let mut chance = math::exp(-mean);
    let mut count = 0;
    while rest >= chance && count < MAX_INVERSION_STEPS {
        rest -= chance;
        count += 1;
        chance *= mean / f64::from(count);
    }
    count
}

/// With the usual mean of 1, fewer than one row in a thousand is sampled this many times.
pub const SMALL_POISSON_LIMIT: u32 = 6;

/// [`poisson`] without branches, or [`SMALL_POISSON_LIMIT`] where that would take more steps.
#[inline(always)]
pub fn small_poisson(mean: f64, bits: u64) -> u32 {
    let (mut rest, mut chance, mut count) = (uniform(bits), math::exp(-mean), 0);
    for step in 1..SMALL_POISSON_LIMIT + 1 {
        // Once below the chance, the rest turns negative and stays so.
        count += u32::from(rest >= chance);
        rest -= chance;
        chance *= mean / f64::from(step);
    }
    if mean > NORMAL_FROM_MEAN { SMALL_POISSON_LIMIT } else { count }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn poisson_numbers_have_their_mean_and_variance_by_either_route() {
        for mean in [0.0, 0.2, 1.0, 5.0, 60.0, 300.0] {
            let draw = |row| {
                let bits = mix(7, row);
                let (count, small) = (poisson(mean, bits), small_poisson(mean, bits));
                assert_eq!(
                    small,
                    if mean > NORMAL_FROM_MEAN {
                        SMALL_POISSON_LIMIT
                    } else {
                        count.min(SMALL_POISSON_LIMIT)
                    }
                );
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
