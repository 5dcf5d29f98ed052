//! Serializes a long list of 64-bit numbers as one run of bytes, for `#[serde(with)]`.
//!
//! Nearly all that a cluster sends is such lists, and a format that looks at each number takes
//! several times as long. Many cells of a small node are empty, so zeros are left out: each eight
//! numbers become a byte with a bit for each that is not 0, followed by those, little-endian.

use bytemuck::Pod;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::ByteBuf;

#[derive(Serialize, Deserialize)]
struct Packed {
    len: usize,
    bytes: ByteBuf,
}

impl Packed {
    fn new<T: Pod>(numbers: &[T]) -> Self {
        let words: &[u64] = bytemuck::cast_slice(numbers);
        let (mut bytes, mut end) = (vec![0; 8 * words.len() + words.len().div_ceil(8)], 0);
        for group in words.chunks(8) {
            let (mask_at, mut mask) = (end, 0);
            end += 1;
            // A zero is written too and then overwritten, which saves a branch.
            for (bit, word) in group.iter().enumerate() {
                bytes[end..end + 8].copy_from_slice(&word.to_le_bytes());
                mask |= u8::from(*word != 0) << bit;
                end += 8 * usize::from(*word != 0);
            }
            bytes[mask_at] = mask;
        }
        bytes.truncate(end);
        Self { len: words.len(), bytes: bytes.into() }
    }

    /// `None` if the bytes do not hold exactly `len` numbers.
    fn unpack<T: Pod>(&self) -> Option<Vec<T>> {
        let mut rest = &self.bytes[..];
        let mut numbers = (self.len / 8 <= rest.len()).then(|| vec![T::zeroed(); self.len])?;
        for group in bytemuck::cast_slice_mut::<T, u64>(&mut numbers).chunks_mut(8) {
            let mut mask = *rest.split_off_first()?;
            while mask != 0 {
                let word;
                (word, rest) = rest.split_first_chunk()?;
                *group.get_mut(mask.trailing_zeros() as usize)? = u64::from_le_bytes(*word);
                mask &= mask - 1;
            }
        }
        rest.is_empty().then_some(numbers)
    }
}

const DAMAGED: &str = "a list of numbers is damaged";

pub fn serialize<T: Pod, S: Serializer>(numbers: &[T], out: S) -> Result<S::Ok, S::Error> {
    Packed::new(numbers).serialize(out)
}

pub fn deserialize<'de, T: Pod, D: Deserializer<'de>>(input: D) -> Result<Vec<T>, D::Error> {
    Packed::deserialize(input)?.unpack().ok_or_else(|| D::Error::custom(DAMAGED))
}

/// The same for a list of lists.
pub mod each {
    use super::*;

    pub fn serialize<S: Serializer>(lists: &[Vec<u64>], out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(lists.iter().map(|list| Packed::new(list)))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Vec<u64>>, D::Error> {
        let lists = Vec::<Packed>::deserialize(input)?;
        lists.iter().map(|list| list.unpack().ok_or_else(|| D::Error::custom(DAMAGED))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::mix;

    #[test]
    fn numbers_come_back_whole_and_damaged_bytes_do_not() {
        for len in 0..40 {
            let number = |at| if mix(len, at).is_multiple_of(3) { 0 } else { mix(!len, at) };
            let numbers: Vec<u64> = (0..len).map(number).collect();
            let mut packed = Packed::new(&numbers);
            assert_eq!(packed.unpack(), Some(numbers));
            packed.bytes.push(1);
            assert_eq!(packed.unpack::<u64>(), None);
        }
        assert_eq!(Packed::new(&[0u64; 64]).bytes.len(), 8);
        assert_eq!(Packed { len: usize::MAX, bytes: ByteBuf::new() }.unpack::<u64>(), None);
    }
}
