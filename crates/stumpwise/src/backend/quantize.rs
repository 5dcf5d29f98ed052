//! Turns a row's weight and derivatives into the integers that histograms sum.
//!
//! Integers add to the same sum in any order, which floats do not. The GPU kernels repeat these
//! functions operation for operation.

use stumpwise_model::support::math;

/// No weight falls below this, so none becomes subnormal and every one can grow again.
pub const MIN_WEIGHT: f64 = 1e-280;

/// The nearest whole number to `value`, kept between 0 and 9e18. NaN gives 0.
#[inline(always)]
pub fn round(value: f64) -> u64 {
    let positive = if value > 0.0 { value + 0.5 } else { 0.0 };
    math::to_integer(if positive < 9e18 { positive } else { 9e18 })
}

/// What a weight adds to sums. It is at least 1, so a sum of 0 always means that there is no row.
#[inline(always)]
pub fn quantize_weight(weight: f64) -> u64 {
    round(if weight > 1.0 { weight } else { 1.0 })
}

/// [`round`] as a float, for a value that is not NaN.
#[inline(always)]
fn whole(value: f64) -> f64 {
    // Adding this rounds to the nearest whole number, and from here on every float is one.
    const ROUNDER: f64 = (1u64 << 52) as f64;
    let raised = value + 0.5;
    let nearest = (raised + ROUNDER) - ROUNDER;
    let below = if nearest > raised { nearest - 1.0 } else { nearest };
    let large = if raised < 9e18 { raised } else { 9e18 };
    if raised < ROUNDER { below } else { large }
}

/// [`quantize_weight`] as a float.
#[inline(always)]
pub fn whole_weight(weight: f64) -> f64 {
    whole(if weight > 1.0 { weight } else { 1.0 })
}

/// [`round_signed`] as a float.
#[inline(always)]
pub fn whole_signed(value: f64) -> f64 {
    whole(if value.abs() > 0.0 { value.abs() } else { 0.0 }).copysign(value)
}

/// The nearest whole number to a value of either sign, in two's complement.
#[inline(always)]
pub fn round_signed(value: f64) -> u64 {
    round(value).wrapping_sub(round(-value))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases(2000))]

        #[test]
        fn floats_are_rounded_as_integers_are(size in 0..1u64 << 53, exponent in -56..14i32, is_negative: bool) {
            let value = size as f64 * 2f64.powi(exponent) * if is_negative { -1.0 } else { 1.0 };
            for value in [value, value.trunc() + 0.5, f64::NAN, f64::INFINITY] {
                prop_assert_eq!(whole_weight(value) as u64, quantize_weight(value));
                prop_assert_eq!(whole_signed(value) as i64 as u64, round_signed(value));
            }
        }
    }
}
