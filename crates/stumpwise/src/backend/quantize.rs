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

/// A row's three contributions to one output of [`Channels::Gradients`](super::Channels).
#[inline(always)]
pub fn quantize_derivatives(weight: f64, negative_gradient: f64, hessian: f64) -> [u64; 3] {
    let weighted = weight * negative_gradient;
    [quantize_weight(weight * hessian), round(weighted), round(-weighted)]
}

/// The nearest whole number to a value of either sign, in two's complement.
#[inline(always)]
pub fn round_signed(value: f64) -> u64 {
    round(value).wrapping_sub(round(-value))
}
