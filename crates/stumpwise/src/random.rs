//! Random numbers that are functions of a *key* and an index, with no state. Any thread or back end
//! can so repeat any of them, in any order.

/// Mixes `index` into `key` with SplitMix64's finaliser.
#[inline(always)]
pub fn mix(key: u64, index: u64) -> u64 {
    let mut bits = key.wrapping_add(index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// Random bits as a number in [0, 1).
#[inline(always)]
pub fn uniform(bits: u64) -> f64 {
    (bits >> 11) as f64 / (1u64 << 53) as f64
}

/// What random numbers are for. Each purpose has a key of its own, which follows from its position
/// here. Add new ones at the end, or the same seed would give other models.
#[derive(Clone, Copy)]
pub enum Purpose {
    Sample,
    Validation,
    Calibration,
    Rows,
    Features,
    Learner,
}

impl Purpose {
    pub fn key(self, seed: u64) -> u64 {
        mix(seed, self as u64)
    }
}

/// At most `count` of the numbers below `rows`, ascending: one from each of `count` equal runs.
pub fn sample(rows: u64, count: usize, key: u64) -> Vec<u64> {
    let count = rows.min(count as u64);
    let start = |run: u64| (u128::from(run) * u128::from(rows) / u128::from(count)) as u64;
    (0..count).map(|run| start(run) + mix(key, run) % (start(run + 1) - start(run))).collect()
}
