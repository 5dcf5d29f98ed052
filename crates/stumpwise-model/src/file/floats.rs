//! A column of `f64`, in whichever of five exact forms is short.
//!
//! - **Plain**: a list in JSON, and a string of little-endian bytes in the binary encoding.
//! - **Base64**: `{"base64": text}` of those same bytes, which is half as long as a JSON list. It is
//!   kept for the leaves' values and the gains of many classes, so that the rest can be read by eye.
//! - **Packed**: `{"packed": ...}` of their bit patterns, in the binary encoding in place of base64.
//! - **Dictionary**: `{"dictionary": plain, "codes": whole numbers}`, if the values repeat.
//! - **Corrections**: `{"ulps": whole numbers}`, if the reader can estimate each value from other
//!   columns. Each number is the distance from the estimate in units in the last place, which is
//!   the difference of their bit patterns. It is zigzag-coded: 0, -1, 1, -2 become 0, 1, 2, 3.
//!
//! Every form gives back the same bits. Each takes at least a byte of the file for each value, or a
//! bit where whole numbers are packed, so a small file cannot stand for a huge model.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, SeqAccess, Unexpected, Visitor};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::integers::Integers;
use super::packed::Packed;
use crate::support::large_vec;
use crate::validate::Checked;

/// The largest correction. Up to here it takes at most half the room of a plain value.
const MAX_CORRECTION: u64 = u32::MAX as u64;
/// A packed value still takes a byte.
const MIN_PACKED_BITS: u32 = 8;
/// The most entries of a dictionary, so that a code takes two bytes.
const MAX_DICTIONARY_ENTRIES: usize = 1 << 16;
/// A dictionary is given up once its entries outnumber two thirds of the values so far by this
/// many. Hashing every value of a column without repeats would take longer than the rest of
/// saving. `benchmarks/model_file.py` measures the size and the time.
const DICTIONARY_TRIAL: usize = 512;

/// A column as it is read or written.
#[derive(Debug)]
pub(super) enum Floats {
    Plain(PlainFloats),
    /// The binary encoding writes this as a plain column.
    Base64(PlainFloats),
    /// JSON writes this as base64, and the binary encoding packs it if that is shorter.
    Packed(PlainFloats),
    /// Every code is a position in the dictionary.
    Dictionary {
        dictionary: PlainFloats,
        codes: Integers,
    },
    Corrections(Integers),
}

/// Values as their little-endian bytes, which the binary encoding stores unchanged.
#[derive(Debug, Default)]
pub(super) struct PlainFloats(Vec<[u8; 8]>);

impl Default for Floats {
    fn default() -> Self {
        Self::Plain(PlainFloats::default())
    }
}

impl Floats {
    /// An empty column with room for this many values.
    pub fn with_capacity(len: usize) -> Self {
        Self::Plain(PlainFloats(large_vec(len)))
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Plain(values) | Self::Base64(values) | Self::Packed(values) => values.0.len(),
            Self::Dictionary { codes, .. } => codes.len(),
            Self::Corrections(corrections) => corrections.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Refuses corrections, for a column that has no estimates.
    pub fn require_whole_values(&self, name: &str) -> Checked {
        match self {
            Self::Corrections(_) => Err(format!("{name} cannot be given as ulps")),
            _ => Ok(()),
        }
    }

    /// The value at a position below [`Floats::len`], in a column that has no estimates.
    #[inline]
    pub fn get(&self, position: usize) -> f64 {
        self.get_near(position, 0.0)
    }

    /// The value at a position below [`Floats::len`], given the estimate that the writer had.
    #[inline]
    pub fn get_near(&self, position: usize, estimate: f64) -> f64 {
        match self {
            Self::Plain(values) | Self::Base64(values) | Self::Packed(values) => {
                f64::from_le_bytes(values.0[position])
            }
            Self::Dictionary { dictionary, codes } => {
                f64::from_le_bytes(dictionary.0[codes.get(position) as usize])
            }
            Self::Corrections(corrections) => corrected(estimate, corrections.get(position)),
        }
    }

    /// Appends to a column that is being written, and so is still plain.
    #[inline]
    pub fn push(&mut self, value: f64) {
        match self {
            Self::Plain(values) => values.0.push(value.to_le_bytes()),
            _ => unreachable!("columns are compressed after their last value"),
        }
    }

    /// Has the binary encoding pack a column of corrections.
    pub fn pack_corrections(&mut self) {
        if let Self::Corrections(corrections) = self {
            corrections.is_worth_packing = true;
        }
    }

    /// Switches a plain column to a dictionary, if that is shorter.
    pub fn compress(&mut self) {
        if let Self::Plain(values) = self
            && let Some(compressed) = values.as_dictionary()
        {
            *self = compressed;
        }
    }

    /// Switches a plain column to another form, such as [`Floats::Base64`].
    pub fn use_form(&mut self, form: fn(PlainFloats) -> Self) {
        if let Self::Plain(values) = self {
            *self = form(std::mem::take(values));
        }
    }
}

impl PlainFloats {
    fn from_bytes<E: de::Error>(bytes: &[u8]) -> Result<Self, E> {
        match bytes.as_chunks() {
            (values, []) => Ok(Self(values.to_vec())),
            _ => Err(E::custom("a column of numbers ends within a number")),
        }
    }

    fn as_dictionary(&self) -> Option<Floats> {
        // The first rounds' rows have few distinct weights, so their values repeat even where the
        // later ones do not. Trying the end first saves hashing them in vain.
        if let Some(end) = self.0.last_chunk::<{ 8 * DICTIONARY_TRIAL }>() {
            Self::dictionary_of(end)?;
        }
        Self::dictionary_of(&self.0)
    }

    fn dictionary_of(values: &[[u8; 8]]) -> Option<Floats> {
        let mut code_of = foldhash::HashMap::default();
        let (mut dictionary, mut codes) = (Vec::new(), Integers::default());
        for (seen, &value) in values.iter().enumerate() {
            let code = *code_of.entry(u64::from_le_bytes(value)).or_insert_with(|| {
                dictionary.push(value);
                dictionary.len() as u32 - 1
            });
            if dictionary.len() > MAX_DICTIONARY_ENTRIES.min(seen / 3 * 2 + DICTIONARY_TRIAL) {
                return None;
            }
            codes.push(code.into());
        }
        // In the binary encoding: the entries, two bytes for a code, and about 32 for the keys.
        let is_shorter = 8 * dictionary.len() + 2 * codes.len() + 32 < 8 * values.len();
        is_shorter.then_some(Floats::Dictionary { dictionary: Self(dictionary), codes })
    }
}

/// A column that is being written, whose values the reader will have estimates of.
#[derive(Default)]
pub(super) struct EstimatedFloats {
    values: Floats,
    /// It stops growing at the first estimate that is too far off.
    corrections: Integers,
    has_poor_estimate: bool,
}

impl EstimatedFloats {
    pub fn with_capacity(len: usize) -> Self {
        Self { values: Floats::with_capacity(len), ..Self::default() }
    }

    #[inline]
    pub fn push(&mut self, value: f64, estimate: f64) {
        self.values.push(value);
        let correction = correction(estimate, value);
        self.has_poor_estimate |= correction > MAX_CORRECTION;
        if !self.has_poor_estimate {
            self.corrections.push(correction);
        }
    }

    /// The column in its shortest form.
    pub fn finish(mut self) -> Floats {
        if self.has_poor_estimate {
            self.values.compress();
            return self.values;
        }
        Floats::Corrections(self.corrections)
    }
}

#[inline]
fn correction(estimate: f64, value: f64) -> u64 {
    let ulps = value.to_bits().wrapping_sub(estimate.to_bits()).cast_signed();
    ((ulps << 1) ^ (ulps >> 63)).cast_unsigned()
}

/// The inverse of [`correction`].
#[inline]
fn corrected(estimate: f64, correction: u64) -> f64 {
    let ulps = (correction >> 1) ^ (correction & 1).wrapping_neg();
    f64::from_bits(estimate.to_bits().wrapping_add(ulps))
}

impl Serialize for Floats {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Base64(values) | Self::Packed(values) if out.is_human_readable() => {
                out.collect_map([("base64", BASE64.encode(values.0.as_flattened()))])
            }
            Self::Plain(values) | Self::Base64(values) => values.serialize(out),
            Self::Packed(values) => {
                let patterns = values.0.iter().map(|&bytes| u64::from_le_bytes(bytes));
                match Packed::of(patterns, MIN_PACKED_BITS, u64::BITS) {
                    Some(packed) => out.collect_map([("packed", packed)]),
                    None => values.serialize(out),
                }
            }
            Self::Dictionary { dictionary, codes } => {
                let mut map = out.serialize_map(Some(2))?;
                map.serialize_entry("dictionary", dictionary)?;
                map.serialize_entry("codes", codes)?;
                map.end()
            }
            Self::Corrections(corrections) => out.collect_map([("ulps", corrections)]),
        }
    }
}

impl Serialize for PlainFloats {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        if out.is_human_readable() {
            out.collect_seq(self.0.iter().map(|&bytes| JsonFloat(f64::from_le_bytes(bytes))))
        } else {
            out.serialize_bytes(self.0.as_flattened())
        }
    }
}

impl<'de> Deserialize<'de> for Floats {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(FloatsVisitor)
    }
}

/// The keys of the forms that are maps.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CompressedFloats {
    base64: Option<String>,
    dictionary: Option<Floats>,
    codes: Option<Integers>,
    ulps: Option<Integers>,
    packed: Option<Packed>,
}

struct FloatsVisitor;

impl<'de> Visitor<'de> for FloatsVisitor {
    type Value = Floats;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a column of numbers")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Floats, A::Error> {
        let mut column = Floats::default();
        while let Some(JsonFloat(value)) = list.next_element()? {
            column.push(value);
        }
        Ok(column)
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Floats, E> {
        PlainFloats::from_bytes(bytes).map(Floats::Plain)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Floats, A::Error> {
        let CompressedFloats { base64, dictionary, codes, ulps, packed } =
            CompressedFloats::deserialize(MapAccessDeserializer::new(map))?;
        match (base64, dictionary, codes, ulps, packed) {
            (None, None, None, None, Some(packed)) => {
                let values = packed.unpack(MIN_PACKED_BITS)?.map(u64::to_le_bytes);
                Ok(Floats::Plain(PlainFloats(values.collect())))
            }
            (Some(text), None, None, None, None) => {
                let is_damaged =
                    |error| de::Error::custom(format!("a column is not base64: {error}"));
                PlainFloats::from_bytes(&BASE64.decode(text).map_err(is_damaged)?)
                    .map(Floats::Plain)
            }
            (None, None, None, Some(corrections), None) => Ok(Floats::Corrections(corrections)),
            (None, Some(Floats::Plain(dictionary)), Some(codes), None, None) => {
                if codes.iter().any(|code| code >= dictionary.0.len() as u64) {
                    return Err(de::Error::custom("a code is past the end of its dictionary"));
                }
                Ok(Floats::Dictionary { dictionary, codes })
            }
            _ => Err(de::Error::custom("a column needs base64, ulps, or a dictionary and codes")),
        }
    }
}

/// JSON has no infinities or NaN, so they are written as `"inf"`, `"-inf"` and `null`.
pub(crate) struct JsonFloat(pub f64);

impl Serialize for JsonFloat {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            value if value.is_nan() => out.serialize_unit(),
            value if value.is_infinite() => out.collect_str(&value),
            value => out.serialize_f64(value),
        }
    }
}

impl<'de> Deserialize<'de> for JsonFloat {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(JsonFloatVisitor).map(Self)
    }
}

struct JsonFloatVisitor;

impl Visitor<'_> for JsonFloatVisitor {
    type Value = f64;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a number, \"inf\" or \"-inf\"")
    }

    fn visit_f64<E>(self, value: f64) -> Result<f64, E> {
        Ok(value)
    }

    fn visit_u64<E>(self, value: u64) -> Result<f64, E> {
        Ok(value as f64)
    }

    fn visit_i64<E>(self, value: i64) -> Result<f64, E> {
        Ok(value as f64)
    }

    fn visit_unit<E>(self) -> Result<f64, E> {
        Ok(f64::NAN)
    }

    fn visit_str<E: de::Error>(self, word: &str) -> Result<f64, E> {
        match word {
            "inf" => Ok(f64::INFINITY),
            "-inf" => Ok(f64::NEG_INFINITY),
            _ => Err(E::invalid_value(Unexpected::Str(word), &self)),
        }
    }
}
