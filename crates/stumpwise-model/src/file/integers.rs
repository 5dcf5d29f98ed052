//! A column of whole numbers.
//!
//! In JSON it is a list. In the binary encoding it is a map with one entry, such as
//! `{"u16": bytes}`, whose little-endian numbers have the narrowest type that holds them all, or
//! `{"packed": ...}` for a [`Packed`] column.

use std::fmt;

use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::packed::Packed;

/// The type in which a column stores its numbers. The discriminant is its size in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum IntegerType {
    #[default]
    U8 = 1,
    U16 = 2,
    U32 = 4,
    U64 = 8,
}

impl IntegerType {
    #[inline]
    fn narrowest_for(value: u64) -> Self {
        match value {
            0..=0xff => Self::U8,
            0x100..=0xffff => Self::U16,
            0x1_0000..=0xffff_ffff => Self::U32,
            _ => Self::U64,
        }
    }

    #[inline]
    fn size(self) -> usize {
        self as usize
    }
}

/// Numbers that are kept as the binary encoding stores them. `bytes` holds a whole number of them.
#[derive(Debug, Default)]
pub(super) struct Integers {
    integer_type: IntegerType,
    bytes: Vec<u8>,
    /// Whether the binary encoding should pack them, if that is shorter.
    pub is_worth_packing: bool,
}

impl Integers {
    pub fn len(&self) -> usize {
        self.bytes.len() / self.integer_type.size()
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Appends a number, and widens the column if the number does not fit.
    #[inline]
    pub fn push(&mut self, value: u64) {
        let needed = IntegerType::narrowest_for(value);
        if needed.size() > self.integer_type.size() {
            self.widen(needed);
        }
        // An arm for each type gives each copy a constant length, which avoids a library call.
        match self.integer_type {
            IntegerType::U8 => self.bytes.push(value as u8),
            IntegerType::U16 => self.bytes.extend((value as u16).to_le_bytes()),
            IntegerType::U32 => self.bytes.extend((value as u32).to_le_bytes()),
            IntegerType::U64 => self.bytes.extend(value.to_le_bytes()),
        }
    }

    #[cold]
    fn widen(&mut self, integer_type: IntegerType) {
        let narrow = std::mem::replace(self, Self { integer_type, ..Self::default() });
        narrow.iter().for_each(|value| self.push(value));
    }

    /// The number at a position below [`Integers::len`].
    #[inline]
    pub fn get(&self, position: usize) -> u64 {
        match self.integer_type {
            IntegerType::U8 => self.bytes[position].into(),
            IntegerType::U16 => u16::from_le_bytes(self.bytes.as_chunks().0[position]).into(),
            IntegerType::U32 => u32::from_le_bytes(self.bytes.as_chunks().0[position]).into(),
            IntegerType::U64 => u64::from_le_bytes(self.bytes.as_chunks().0[position]),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> + Clone {
        (0..self.len()).map(|position| self.get(position))
    }

    /// The sum of a column of counts. One that overflows is larger than any column is long.
    pub fn total(&self) -> usize {
        self.iter().fold(0, u64::saturating_add).try_into().unwrap_or(usize::MAX)
    }

    /// Empties a column that holds only zeros, which a file may leave out.
    pub fn clear_if_all_zero(&mut self) {
        if self.bytes.iter().all(|&byte| byte == 0) {
            self.bytes.clear();
        }
    }

    /// As [`Integers::get`], for a column that may have been left out.
    #[inline]
    pub fn get_or_zero(&self, position: usize) -> u64 {
        if self.is_empty() { 0 } else { self.get(position) }
    }
}

impl Serialize for Integers {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        if out.is_human_readable() {
            return out.collect_seq(self.iter());
        }
        let plain_bits = 8 * self.integer_type.size() as u32;
        if self.is_worth_packing
            && let Some(packed) = Packed::of(self.iter(), 1, plain_bits)
        {
            return out.collect_map([("packed", packed)]);
        }
        let mut map = out.serialize_map(Some(1))?;
        map.serialize_entry(&self.integer_type, serde_bytes::Bytes::new(&self.bytes))?;
        map.end()
    }
}

impl<'de> Deserialize<'de> for Integers {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(IntegersVisitor)
    }
}

/// The key of a column that is a map.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Form {
    U8,
    U16,
    U32,
    U64,
    Packed,
}

struct IntegersVisitor;

impl<'de> Visitor<'de> for IntegersVisitor {
    type Value = Integers;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a column of whole numbers")
    }

    /// The length that a list declares is never trusted: memory grows with what is really there.
    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Integers, A::Error> {
        let mut column = Integers::default();
        while let Some(value) = list.next_element()? {
            column.push(value);
        }
        Ok(column)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Integers, A::Error> {
        let integer_type =
            match map.next_key()?.ok_or_else(|| de::Error::invalid_length(0, &self))? {
                Form::U8 => IntegerType::U8,
                Form::U16 => IntegerType::U16,
                Form::U32 => IntegerType::U32,
                Form::U64 => IntegerType::U64,
                Form::Packed => {
                    let mut column = Integers::default();
                    map.next_value::<Packed>()?.unpack(1)?.for_each(|value| column.push(value));
                    return Ok(column);
                }
            };
        let bytes: serde_bytes::ByteBuf = map.next_value()?;
        if !bytes.len().is_multiple_of(integer_type.size()) {
            return Err(de::Error::custom("a column of whole numbers ends within a number"));
        }
        Ok(Integers { integer_type, bytes: bytes.into_vec(), is_worth_packing: false })
    }
}
