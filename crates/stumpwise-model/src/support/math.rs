//! `exp` and `ln` that give the same bits on every machine.
//!
//! They use only IEEE additions, multiplications and divisions, never fused, and have no
//! branches, so loops over them vectorise and a GPU can repeat them exactly. Their own loops run
//! over half-open ranges, since the compiler does not unroll a reversed `..=`.

/// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
const LN_2_HIGH: f64 = 0.693_147_180_369_123_8;
const LN_2_LOW: f64 = 1.908_214_929_270_587_7e-10;
/// Adding 1.5 * 2^52 rounds to a whole number, and leaves that number in the low bits.
const ROUNDER: f64 = 6_755_399_441_055_744.0;

/// e to the power `x`, which is first clamped to ±700 so that the result is a normal number.
#[inline(always)]
pub fn exp(x: f64) -> f64 {
    let x = x.clamp(-700.0, 700.0);
    // e^x = 2^twos * e^rest, with `twos` the whole number nearest to x / ln 2.
    let shifted = x * std::f64::consts::LOG2_E + ROUNDER;
    let twos = shifted - ROUNDER;
    let rest = (x - twos * LN_2_HIGH) - twos * LN_2_LOW;
    // Taylor's series to the 13th power is exact to rounding for |rest| <= ln(2) / 2.
    let mut factor = 1.0 / 6_227_020_800.0;
    let mut series = factor;
    for power in (1..14).rev() {
        factor *= f64::from(power);
        series = series * rest + if power <= 2 { 1.0 } else { factor };
    }
    // The low bits of `shifted` hold `twos`. Biased and moved to the exponent, they give 2^twos.
    series * f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52)
}

/// The natural logarithm of a positive, normal `x`.
#[inline(always)]
pub fn ln(x: f64) -> f64 {
    // x = 2^twos * mantissa, with the mantissa between sqrt(1/2) and sqrt(2).
    let offset = x.to_bits().wrapping_sub(std::f64::consts::FRAC_1_SQRT_2.to_bits());
    let twos = f64::from(((offset as i64) >> 52) as i32);
    let mantissa = f64::from_bits(x.to_bits().wrapping_sub(offset & (0xfff << 52)));
    // ln(mantissa) = 2 * atanh(ratio).
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let square = ratio * ratio;
    let mut series = 0.0;
    for term in (1..11).rev() {
        series = (series + 2.0 / f64::from(2 * term + 1)) * square;
    }
    twos * LN_2_HIGH + (2.0 * ratio + (ratio * series + twos * LN_2_LOW))
}

/// An integer that orders as the value does, and is the same for both zeros.
#[inline]
pub fn ordered(value: f64) -> u64 {
    let bits = (value + 0.0).to_bits();
    // Flips the sign bit of a positive number, and every bit of a negative one.
    bits ^ (((bits as i64 >> 63) as u64) | 1 << 63)
}

/// The inverse of [`ordered`].
#[inline]
pub fn unordered(key: u64) -> f64 {
    f64::from_bits(key ^ (((!key as i64 >> 63) as u64) | 1 << 63))
}

#[cfg(test)]
mod tests {
    #[test]
    fn exp_and_ln_agree_with_the_standard_library() {
        for step in -70_000..=70_000 {
            let x = f64::from(step) * 0.009_999_7;
            assert!((super::exp(x) / x.exp() - 1.0).abs() < 5e-16, "exp({x})");
            for y in [x.exp(), 1.0 + x * 1e-9] {
                assert!((super::ln(y) - y.ln()).abs() <= 5e-16 * y.ln().abs(), "ln({y})");
            }
        }
        assert_eq!((super::exp(0.0), super::ln(1.0)), (1.0, 0.0));
    }
}
