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

/// Taylor's series from the 13th power down, which is exact to rounding for |x| <= ln(2) / 2.
const EXP_SERIES: [f64; 14] = {
    let (mut factors, mut at) = ([1.0; 14], 1);
    factors[0] = 1.0 / 6_227_020_800.0;
    while at < 12 {
        factors[at] = factors[at - 1] * (14 - at) as f64;
        at += 1;
    }
    factors
};

/// e to the power `x`, which is first clamped to ±700 so that the result is a normal number.
#[inline(always)]
pub fn exp(x: f64) -> f64 {
    exp_of_all([x])[0]
}

/// Replaces each value by its [`exp`]. Each step of the series waits for the last, so this is twice
/// as quick as a loop over single values: it takes several vectors through the steps together.
#[inline(always)]
pub fn exp_each(values: &mut [f64]) {
    let (whole, rest) = values.as_chunks_mut::<16>();
    for some in whole {
        *some = exp_of_all(*some);
        // Without this the compiler makes vectors across the chunks, by slow shuffles.
        std::hint::black_box(());
    }
    rest.iter_mut().for_each(|value| *value = exp(*value));
}

#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "these loops go through several arrays at once")]
fn exp_of_all<const LEN: usize>(values: [f64; LEN]) -> [f64; LEN] {
    let (mut rests, mut powers) = ([0.0; LEN], [0.0; LEN]);
    for at in 0..LEN {
        let x = values[at].clamp(-700.0, 700.0);
        // e^x = 2^twos * e^rest, with `twos` the whole number nearest to x / ln 2.
        let shifted = x * std::f64::consts::LOG2_E + ROUNDER;
        let twos = shifted - ROUNDER;
        rests[at] = (x - twos * LN_2_HIGH) - twos * LN_2_LOW;
        // The low bits of `shifted` hold `twos`. Biased and moved to the exponent, they give 2^twos.
        powers[at] = f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52);
    }
    let mut series = [EXP_SERIES[0]; LEN];
    for factor in &EXP_SERIES[1..] {
        for at in 0..LEN {
            series[at] = series[at] * rests[at] + factor;
        }
    }
    for at in 0..LEN {
        series[at] *= powers[at];
    }
    series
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

/// `value as f64`, in a form that becomes vector code on x86-64, where only AVX-512 converts 64-bit
/// integers. Each half is put in the low bits of a float, and adding the two rounds once.
#[inline(always)]
pub fn to_float(value: i64) -> f64 {
    if !cfg!(target_arch = "x86_64") {
        return value as f64;
    }
    // 2^84 + 2^63, whose lowest bit is worth 2^32, and 2^52, whose lowest bit is worth 1.
    const HIGH: u64 = 0x4530_0000_8000_0000;
    const LOW: u64 = 0x4330_0000_0000_0000;
    let high = f64::from_bits((value as u64 >> 32) ^ HIGH);
    let low = f64::from_bits(value as u64 & 0xffff_ffff | LOW);
    (high - (f64::from_bits(HIGH) + f64::from_bits(LOW))) + low
}

/// `value as u64` for a `value` from 0 to below 2^64, in a form that becomes vector code likewise.
#[inline(always)]
pub fn to_integer(value: f64) -> u64 {
    if !cfg!(target_arch = "x86_64") {
        return value as u64;
    }
    // The mantissa with its leading 1 at the top stands for the exponent 63.
    let (mantissa, shift) = (value.to_bits() << 11 | 1 << 63, 1023 + 63 - (value.to_bits() >> 52));
    if shift < 64 { mantissa >> shift } else { 0 }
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
    fn the_conversions_agree_with_casts() {
        let mixed = (0..5000_i64).map(|at| at.wrapping_mul(0x2545_f491_4f6c_dd1d) >> (at % 64));
        for integer in mixed.chain([i64::MIN, i64::MAX, (1 << 53) + 1, -1]) {
            assert_eq!(super::to_float(integer), integer as f64);
            for float in [1.0, 1e-3, 1e-300].map(|scale| (integer as f64).abs() * scale) {
                assert_eq!(super::to_integer(float), float as u64);
            }
        }
    }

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
