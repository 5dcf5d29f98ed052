// The arithmetic on one row: rows/formula.rs, math.rs and random.rs of the core, operation for
// operation. It is compiled without fused multiply-add, and so rounds as they do.

constexpr double LIGHTEST = 1e-280;

DEVICE double exact_exp(double x) {
    const double rounder = 6755399441055744.0;
    x = fmin(fmax(x, -700.0), 700.0);
    double shifted = x * 1.4426950408889634 + rounder;
    double twos = shifted - rounder;
    double rest = (x - twos * 0.6931471803691238) - twos * 1.9082149292705877e-10;
    double factor = 1.0 / 6227020800.0;
    double series = factor;
#pragma unroll
    for (int power = 13; power >= 1; power--) {
        factor *= power;
        series = series * rest + (power <= 2 ? 1.0 : factor);
    }
    return series * __longlong_as_double(((u64)__double_as_longlong(shifted) + 1023) << 52);
}

DEVICE u64 round_amount(double amount) { return amount > 0.0 ? (u64)fmin(amount + 0.5, 9e18) : 0; }

DEVICE u64 image(double weight) { return round_amount(weight > 1.0 ? weight : 1.0); }

DEVICE void newton(double weight, double direction, double hessian, u64* amounts) {
    amounts[0] = image(weight * hessian);
    amounts[1] = round_amount(weight * direction);
    amounts[2] = round_amount(-(weight * direction));
}

DEVICE void log_loss(double weight, double probability, bool is_true, u64* amounts) {
    newton(weight, (is_true ? 1.0 : 0.0) - probability, probability * (1.0 - probability), amounts);
}

DEVICE void huber(double weight, double residual, double delta, double scale, u64* amounts) {
    double curvature = fabs(residual) > delta ? delta / fabs(residual) : 1.0;
    newton(weight, curvature * residual / scale, curvature, amounts);
}

enum DruckerLoss : u64 { LINEAR, SQUARE, EXPONENTIAL };

DEVICE double drucker_loss(DruckerLoss loss, double share) {
    return loss == SQUARE ? share * share : loss == EXPONENTIAL ? 1.0 - exact_exp(-share) : share;
}

DEVICE u64 mix(u64 key, u64 index) {
    u64 bits = key + (index + 1) * 0x9e3779b97f4a7c15ull;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ull;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebull;
    return bits ^ bits >> 31;
}

DEVICE double uniform(u64 bits) { return (double)(bits >> 11) / 9007199254740992.0; }

DEVICE u32 poisson(double mean, u64 bits) {
    if (mean > 64.0) {
        u64 quarters = 0;
        for (int quarter = 0; quarter < 4; quarter++) quarters += bits >> 16 * quarter & 0xffff;
        double normal = ((double)quarters / 65535.0 - 2.0) * sqrt(3.0);
        return (u32)round_amount(mean + sqrt(mean) * normal);
    }
    double rest = uniform(bits), chance = exact_exp(-mean);
    u32 count = 0;
    while (rest >= chance && count < 255) {
        rest -= chance;
        count += 1;
        chance *= mean / count;
    }
    return count;
}

// Calls `add` with each channel that a drawn row adds to, and the amount.
template <class Add> DEVICE void each_amount(const Shard& s, u64 row, Add add) {
    if (!s.amounts) {
        add(s.groups[row], image(s.weights[row]));
        if (s.width > s.group_count) add(s.group_count, 1);
        return;
    }
    u64 times = times_of(s, row);
    for (u64 channel = 0; channel < s.width; channel++) {
        u64 amount = s.amounts[row * s.width + channel];
        if (amount) add(channel, amount * times);
    }
}
