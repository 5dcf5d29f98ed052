// The arithmetic on one row. It repeats, operation for operation, `math` of the model crate,
// and the core's backend/quantize.rs, backend/sampling.rs, random.rs and loss/. The reasons are
// given there.

constexpr f64 MIN_WEIGHT = 1e-280;

DEVICE f64 exact_exp(f64 x) {
    // Adding 1.5 * 2^52 rounds to a whole number, and leaves that number in the low bits.
    const f64 rounder = 6755399441055744.0;
    x = fmin(fmax(x, -700.0), 700.0);
    const f64 shifted = x * 1.4426950408889634 + rounder;
    const f64 twos = shifted - rounder;
    const f64 rest = (x - twos * 0.6931471803691238) - twos * 1.9082149292705877e-10;
    // Taylor's series to the 13th power, by Horner's rule.
    f64 factor = 1.0 / 6227020800.0;
    f64 series = factor;
    UNROLLED
    for (int power = 13; power >= 1; power--) {
        factor *= power;
        series = series * rest + (power <= 2 ? 1.0 : factor);
    }
    return series * __longlong_as_double(((u64)__double_as_longlong(shifted) + 1023) << 52);
}

DEVICE f64 exact_ln(f64 x) {
    const u64 bits = __double_as_longlong(x);
    const u64 offset = bits - (u64)__double_as_longlong(0.7071067811865476);
    const f64 twos = (int)((i64)offset >> 52);
    const f64 mantissa = __longlong_as_double(bits - (offset & 0xfffull << 52));
    const f64 ratio = (mantissa - 1.0) / (mantissa + 1.0);
    const f64 square = ratio * ratio;
    f64 series = 0.0;
    UNROLLED
    for (int term = 10; term >= 1; term--) series = (series + 2.0 / (2 * term + 1)) * square;
    return twos * 0.6931471803691238 +
           (2.0 * ratio + (ratio * series + twos * 1.9082149292705877e-10));
}

DEVICE u64 round_to_integer(f64 value) { return value > 0.0 ? (u64)fmin(value + 0.5, 9e18) : 0; }

DEVICE u64 quantize_weight(f64 weight) { return round_to_integer(weight > 1.0 ? weight : 1.0); }

// The whole part of a position, kept below `count`. NaN gives 0.
DEVICE u32 bucket_at(f64 position, u32 count) {
    return position > 0.0 ? (u32)fmin(position, count - 1.0) : 0;
}

struct Derivatives {
    f64 negative_gradient;
    f64 hessian;
};

DEVICE void quantize_derivatives(f64 weight, Derivatives derivatives, u64* contributions) {
    const f64 weighted = weight * derivatives.negative_gradient;
    contributions[0] = quantize_weight(weight * derivatives.hessian);
    contributions[1] = round_to_integer(weighted);
    contributions[2] = round_to_integer(-weighted);
}

DEVICE Derivatives log_loss(f64 probability, bool is_true_class) {
    return {(is_true_class ? 1.0 : 0.0) - probability, probability * (1.0 - probability)};
}

DEVICE Derivatives squared_error(f64 residual, f64 scale) { return {residual / scale, 1.0}; }

DEVICE Derivatives huber(f64 residual, f64 delta) {
    const f64 hessian = fabs(residual) > delta ? delta / fabs(residual) : 1.0;
    return {hessian * residual / delta, hessian};
}

struct RowLoss {
    f64 loss;
    Derivatives derivatives;
};

// The gradient is with respect to the margin.
DEVICE RowLoss loss_of_margin(LossKind kind, f64 margin) {
    if (kind == LossKind::Exponential) {
        const f64 loss = exact_exp(-margin);
        return {loss, {loss, loss}};
    }
    const f64 odds = exact_exp(-fabs(margin));
    const f64 likely = 1.0 / (1.0 + odds), unlikely = odds * likely;
    const f64 loss = 2.0 * (exact_ln(1.0 + odds) + (margin < 0.0 ? -margin : 0.0));
    return {loss, {margin < 0.0 ? likely : unlikely, likely * unlikely}};
}

DEVICE f64 log_of_target(f64 target) { return exact_ln(fmax(target, 2.2250738585072014e-308)); }

DEVICE RowLoss tweedie(f64 target, f64 score, f64 power) {
    if (power == 1.0) {
        const f64 mean = exact_exp(score);
        const f64 deviance = 2.0 * (target * (log_of_target(target) - score) - (target - mean));
        return {deviance, {target - mean, mean}};
    }
    if (power == 2.0) {
        const f64 ratio = target * exact_exp(-score);
        return {2.0 * ((ratio - 1.0) - log_of_target(ratio)), {ratio - 1.0, ratio}};
    }
    const f64 above_1 = power - 1.0, below_2 = 2.0 - power;
    const f64 factor = 2.0 / (above_1 * below_2);
    const f64 observed = target * exact_exp(-above_1 * score);
    const f64 expected = exact_exp(below_2 * score);
    const f64 at_best = target * exact_exp(-above_1 * log_of_target(target));
    const f64 deviance = factor * (below_2 * observed + above_1 * expected - at_best);
    return {deviance, {observed - expected, above_1 * observed + below_2 * expected}};
}

DEVICE RowLoss loss_of_target(LossKind kind, f64 target, f64 score, f64 parameter) {
    const f64 residual = target - score;
    switch (kind) {
    case LossKind::Huber: {
        const f64 clipped = fmin(fmax(residual, -parameter), parameter);
        const f64 hessian = huber(residual, parameter).hessian;
        return {clipped * (residual - 0.5 * clipped), {clipped, hessian}};
    }
    case LossKind::AbsoluteError:
    case LossKind::Quantile: {
        const f64 factor = kind == LossKind::Quantile ? 1.0 : 2.0;
        const f64 slope = factor * (target >= score ? parameter : parameter - 1.0);
        return {slope * residual, {slope, 0.0}};
    }
    case LossKind::Tweedie: return tweedie(target, score, parameter);
    default: return {residual * residual, {residual, 1.0}};
    }
}

DEVICE f64 r2_loss(R2LossKind loss, f64 relative_error) {
    switch (loss) {
    case R2LossKind::Square: return relative_error * relative_error;
    case R2LossKind::Exponential: return 1.0 - exact_exp(-relative_error);
    default: return relative_error;
    }
}

// SplitMix64.
DEVICE u64 mix(u64 key, u64 index) {
    u64 bits = key + (index + 1) * 0x9e3779b97f4a7c15ull;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ull;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebull;
    return bits ^ bits >> 31;
}

DEVICE f64 uniform(u64 bits) { return (f64)(bits >> 11) / 9007199254740992.0; }

DEVICE u32 poisson(f64 mean, u64 bits) {
    if (mean > 64.0) {
        u64 quarters = 0;
        for (int quarter = 0; quarter < 4; quarter++) quarters += bits >> 16 * quarter & 0xffff;
        const f64 normal = ((f64)quarters / 65535.0 - 2.0) * sqrt(3.0);
        return (u32)round_to_integer(mean + sqrt(mean) * normal);
    }
    f64 rest = uniform(bits), chance = exact_exp(-mean);
    u32 count = 0;
    while (rest >= chance && count < 255) {
        rest -= chance;
        count += 1;
        chance *= mean / count;
    }
    return count;
}
