//! The formulas of the split criteria.
//!
//! Each takes both sides of a split, and gives the same result if they are swapped. Each is
//! concave in the sums on the left, which the lower bounds of [`cost`](super::cost) rely on.
//! Weights are shares of the node's weight. There are no branches, so that the loops that call
//! these become vector code.

use stumpwise_model::support::math;

/// The least divisor, which keeps 0/0 at 0. Every real weight is a far larger share of its node's.
pub const TINY: f64 = 1e-150;

/// The smaller of two numbers, neither of which is NaN. Unlike `f64::min` it is one instruction.
#[inline(always)]
pub fn min(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

/// The larger of two numbers, neither of which is NaN.
#[inline(always)]
pub fn max(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

/// The weight of one class on one side of a split, and the weight of all other classes there.
#[derive(Clone, Copy)]
pub struct ClassAndRest {
    pub class: f64,
    pub rest: f64,
}

impl ClassAndRest {
    #[inline(always)]
    fn total(self) -> f64 {
        max(self.class + self.rest, TINY)
    }

    #[inline(always)]
    fn swapped(self) -> Self {
        Self { class: self.rest, rest: self.class }
    }
}

/// One class's term of the weighted Gini impurity: `class * rest / total`, summed over the sides.
/// The two fractions are put over one denominator, because division is the slow step.
#[inline(always)]
pub fn gini(left: ClassAndRest, right: ClassAndRest) -> f64 {
    let (left_total, right_total) = (left.total(), right.total());
    (left.class * left.rest * right_total + right.class * right.rest * left_total)
        / (left_total * right_total)
}

/// The weighted Gini impurity of two classes, whose terms are equal.
#[inline(always)]
pub fn binary_gini(left: ClassAndRest, right: ClassAndRest) -> f64 {
    2.0 * gini(left, right)
}

/// One class's term of the weighted entropy, in bits.
#[inline(always)]
pub fn entropy(left: ClassAndRest, right: ClassAndRest) -> f64 {
    let on_left = left.class * math::ln(left.total() / max(left.class, TINY));
    let on_right = right.class * math::ln(right.total() / max(right.class, TINY));
    (on_left + on_right) * std::f64::consts::LOG2_E
}

/// The weighted entropy of two classes.
#[inline(always)]
pub fn binary_entropy(left: ClassAndRest, right: ClassAndRest) -> f64 {
    entropy(left, right) + entropy(left.swapped(), right.swapped())
}

/// The weight that is misclassified when each side predicts the heavier of two classes.
#[inline(always)]
pub fn binary_error(left: ClassAndRest, right: ClassAndRest) -> f64 {
    min(left.class, left.rest) + min(right.class, right.rest)
}

/// The sums of one output on one side of a split.
#[derive(Clone, Copy)]
pub struct GradientSums {
    pub negative_gradient: f64,
    pub hessian: f64,
}

/// Twice the change in the loss's second-order approximation, when each side takes its Newton
/// step clipped to `max_step`.
///
/// With negative gradient G, Hessian H and step s, one side gives `s * (s * H - 2 * G)`. Unclipped,
/// s is G / H and that is the familiar -G² / H. It is the least over all allowed s of a function
/// that is linear in G and H, and is therefore concave.
#[inline(always)]
pub fn newton_cost(left: GradientSums, right: GradientSums, max_step: f64) -> f64 {
    let (left_hessian, right_hessian) = (max(left.hessian, TINY), max(right.hessian, TINY));
    // One division serves both sides.
    let inverse = 1.0 / (left_hessian * right_hessian);
    let clip = |step: f64| max(min(step, max_step), -max_step);
    let left_step = clip(left.negative_gradient * (right_hessian * inverse));
    let right_step = clip(right.negative_gradient * (left_hessian * inverse));
    left_step * (left_step * left_hessian - 2.0 * left.negative_gradient)
        + right_step * (right_step * right_hessian - 2.0 * right.negative_gradient)
}
