//! Numbers with as few bits each as their range needs, for long columns of the binary encoding.
//!
//! Each number is stored as its distance from the least, and these follow each other without gaps,
//! lowest bit first. Floats are packed by their bit patterns. Positive ones of similar size share
//! their highest bits, which saves about a byte of the eight.

use serde::{Deserialize, Serialize, de};
use serde_bytes::ByteBuf;

/// A shorter column would gain little beside the keys, and is easier to read as it is.
const MIN_PACKED_LEN: usize = 1024;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Packed {
    count: u64,
    least: u64,
    bits: u32,
    bytes: ByteBuf,
}

impl Packed {
    /// The numbers packed, if there are many and their range needs under `plain_bits` for each.
    /// Each takes at least `min_bits`.
    pub fn of(
        numbers: impl Iterator<Item = u64> + Clone,
        min_bits: u32,
        plain_bits: u32,
    ) -> Option<Self> {
        let (mut count, mut least, mut most) = (0, u64::MAX, 0);
        for number in numbers.clone() {
            (count, least, most) = (count + 1, least.min(number), most.max(number));
        }
        let bits = (u64::BITS - most.saturating_sub(least).leading_zeros()).max(min_bits);
        if count < MIN_PACKED_LEN || bits >= plain_bits {
            return None;
        }
        let mut bytes = Vec::with_capacity((count * bits as usize).div_ceil(8));
        // The bits that have not been written yet, and how many they are.
        let (mut waiting, mut filled) = (0u128, 0);
        for number in numbers {
            waiting |= u128::from(number - least) << filled;
            filled += bits;
            if filled >= u64::BITS {
                bytes.extend((waiting as u64).to_le_bytes());
                (waiting, filled) = (waiting >> u64::BITS, filled - u64::BITS);
            }
        }
        bytes.extend(&waiting.to_le_bytes()[..filled.div_ceil(8) as usize]);
        Some(Self { count: count as u64, least, bits, bytes: bytes.into() })
    }

    /// The numbers, unless they have under `min_bits` each, or the bytes are not as many as they need.
    pub fn unpack<E: de::Error>(self, min_bits: u32) -> Result<impl Iterator<Item = u64>, E> {
        let Self { count, least, bits, bytes } = self;
        let len = count.checked_mul(bits.into()).map(|all| all.div_ceil(8));
        if !(min_bits..u64::BITS).contains(&bits) || len != Some(bytes.len() as u64) {
            return Err(E::custom("a packed column's count and bits do not suit its bytes"));
        }
        // The last numbers are read from a whole word too.
        let (mut bytes, mask) = (bytes.into_vec(), (1 << bits) - 1);
        bytes.extend([0; size_of::<u128>()]);
        Ok((0..count as usize).map(move |position| {
            let start = position * bits as usize;
            let word = bytes[start / 8..].first_chunk().copied().unwrap_or_default();
            least.wrapping_add((u128::from_le_bytes(word) >> (start % 8)) as u64 & mask)
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_every_width_come_back() {
        for (bits, count) in (1..u64::BITS).zip(MIN_PACKED_LEN as u64..) {
            let most = (1 << bits) - 1;
            let scattered = (0..count).map(|at| at.wrapping_mul(0x9e37_79b9_7f4a_7c15) & most);
            let numbers: Vec<u64> = scattered.chain([most]).map(|number| number + 5).collect();
            let packed = Packed::of(numbers.iter().copied(), 1, u64::BITS).unwrap();
            assert_eq!(packed.bits, bits);
            assert!(packed.unpack::<de::value::Error>(1).unwrap().eq(numbers));
        }
    }

    #[test]
    fn a_count_that_the_bytes_do_not_hold_is_refused() {
        for (count, bits) in [(u64::MAX, 0), (u64::MAX, 8), (1, 8), (0, 64), (0, 7)] {
            let packed = Packed { count, least: 0, bits, bytes: ByteBuf::new() };
            assert!(packed.unpack::<de::value::Error>(8).is_err());
        }
    }
}
