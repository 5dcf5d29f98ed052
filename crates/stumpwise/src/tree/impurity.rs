//! The formulas of the criteria. Each takes both sides of a cut, and is the same if they swap.

use crate::math;

/// Keeps 0/0 at 0. Every real weight is far larger, as a share of its node's.
pub const TINY: f64 = 1e-150;

/// The smaller of two numbers, neither of which is NaN, in one instruction.
#[inline(always)]
pub fn min(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

#[inline(always)]
pub fn max(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

/// The weights of a class and of the rest on one side.
pub type Pair = (f64, f64);

/// A class's part of the Gini impurity. Both sides share one division, which is the slow step.
#[inline(always)]
pub fn gini(left: Pair, right: Pair) -> f64 {
    let (on_left, on_right) = (max(left.0 + left.1, TINY), max(right.0 + right.1, TINY));
    (left.0 * left.1 * on_right + right.0 * right.1 * on_left) / (on_left * on_right)
}

#[inline(always)]
pub fn gini_of_both(left: Pair, right: Pair) -> f64 {
    2.0 * gini(left, right)
}

/// A class's part of the entropy.
#[inline(always)]
pub fn entropy(left: Pair, right: Pair) -> f64 {
    let on_left = left.0 * math::ln(max(left.0 + left.1, TINY) / max(left.0, TINY));
    let on_right = right.0 * math::ln(max(right.0 + right.1, TINY) / max(right.0, TINY));
    (on_left + on_right) * std::f64::consts::LOG2_E
}

#[inline(always)]
pub fn entropy_of_both(left: Pair, right: Pair) -> f64 {
    entropy(left, right) + entropy((left.1, left.0), (right.1, right.0))
}

#[inline(always)]
pub fn minority(left: Pair, right: Pair) -> f64 {
    min(left.0, left.1) + min(right.0, right.1)
}

/// Minus the fall in the loss from the best step within the limit on each side: a minimum of
/// linear functions of the sums, and so concave.
#[inline(always)]
pub fn steps_cost(directions: (f64, f64), hessians: (f64, f64), largest: f64) -> f64 {
    let hessians = (max(hessians.0, TINY), max(hessians.1, TINY));
    let inverse = 1.0 / (hessians.0 * hessians.1);
    let left = max(min(directions.0 * (hessians.1 * inverse), largest), -largest);
    let right = max(min(directions.1 * (hessians.0 * inverse), largest), -largest);
    left * (left * hessians.0 - 2.0 * directions.0)
        + right * (right * hessians.1 - 2.0 * directions.1)
}
