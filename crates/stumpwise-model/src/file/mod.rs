//! The model file, which `docs/model-file.md` describes for users.
//!
//! # Terms
//!
//! - **Format**: the structure of the file, known by its `format_version`. Only the newest is
//!   written, and every earlier one is read.
//! - **Encoding**: how that structure becomes bytes, as JSON or as MessagePack.
//!
//! # Invariants
//!
//! - Saving and loading give back the same model, bit for bit, in either encoding.
//! - A model is [validated](crate::validate) before it is written and after it is read.
//! - Reading takes time and memory in proportion to the bytes given, whatever lengths they declare.

mod columns;
pub(crate) mod floats;
mod format_1;
mod format_2;
mod integers;
mod packed;
#[cfg(feature = "files")]
mod paths;
mod read_trees;
#[cfg(test)]
mod tests;

use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::Value;

use crate::support::large_vec;
use crate::validate::Checked;
use crate::{Error, Model, Result, limits};
use format_1::Format1;
use format_2::Format2;

/// The deepest nesting of a binary file. It is within serde_json's limit of 127, so that whatever
/// metadata is read from one encoding can be read again from the other.
const DEEPEST_NESTING: usize = 127;

/// Room for most binary files, so that they are not moved as they grow.
const USUAL_BYTES_PER_NODE: usize = 40;

/// How a model becomes bytes. Both encodings hold the same structure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModelEncoding {
    /// JSON, which any tool reads.
    Json,
    /// MessagePack with columns as byte strings, which is smaller and quicker.
    Binary,
}

impl ModelEncoding {
    /// Binary for a path that ends in `.bin`, in any case, and otherwise JSON.
    pub fn for_path(path: impl AsRef<Path>) -> Self {
        let path = path.as_ref().as_os_str().as_encoded_bytes();
        let is_binary = path.last_chunk::<4>().is_some_and(|end| end.eq_ignore_ascii_case(b".bin"));
        if is_binary { Self::Binary } else { Self::Json }
    }

    /// A MessagePack map begins with one of these bytes, and no JSON text does.
    fn of_content(bytes: &[u8]) -> Self {
        match bytes.first() {
            Some(0x80..=0x8f | 0xde | 0xdf) => Self::Binary,
            _ => Self::Json,
        }
    }
}

impl Model {
    /// The version of the model file that this release writes.
    pub const FORMAT_VERSION: u32 = 2;

    /// The bytes of the model file. Unlike saving to a path, this takes a model with a custom
    /// learner, for a caller who stores that learner too.
    pub fn to_bytes(&self, encoding: ModelEncoding) -> Result<Vec<u8>> {
        let file = self.to_file()?;
        let bytes = match encoding {
            ModelEncoding::Binary => {
                let nodes: usize = self.trees.iter().map(|tree| tree.nodes.len()).sum();
                let mut bytes = large_vec(USUAL_BYTES_PER_NODE * nodes);
                rmp_serde::encode::write_named(&mut bytes, &file).map_err(invalid)?;
                bytes
            }
            ModelEncoding::Json => {
                let mut text = serde_json::to_vec(&file).map_err(invalid)?;
                text.push(b'\n');
                text
            }
        };
        check_size(bytes.len())?;
        Ok(bytes)
    }

    /// Reads the bytes of a model file of any format, in either encoding, and checks all of it.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        check_size(bytes.len())?;
        match ModelEncoding::of_content(bytes) {
            ModelEncoding::Binary => read(&Source::Binary(bytes)),
            ModelEncoding::Json => Self::from_json(bytes),
        }
    }

    /// [`Model::to_bytes`] as JSON.
    pub fn to_json(&self) -> Result<Vec<u8>> {
        self.to_bytes(ModelEncoding::Json)
    }

    /// [`Model::from_bytes`] for JSON alone.
    pub fn from_json(bytes: &[u8]) -> Result<Self> {
        check_size(bytes.len())?;
        // An editor on Windows may have added a byte-order mark.
        read(&Source::Json(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)))
    }

    fn to_file(&self) -> Result<Format2> {
        Format2::of(self).map_err(Error::InvalidModel)
    }
}

/// Writes the structure of the model file.
impl Serialize for Model {
    fn serialize<S: Serializer>(&self, out: S) -> std::result::Result<S::Ok, S::Error> {
        self.to_file().map_err(ser::Error::custom)?.serialize(out)
    }
}

/// Checks all of the model, as [`Model::from_bytes`] does.
impl<'de> Deserialize<'de> for Model {
    fn deserialize<D: Deserializer<'de>>(input: D) -> std::result::Result<Self, D::Error> {
        let model = if input.is_human_readable() {
            // Telling the formats apart takes a second look, which a deserializer does not allow.
            read(&Source::Parsed(Value::deserialize(input)?))
        } else {
            let file = Format2::deserialize(input)?;
            match file.format_version {
                2 => file.into_model().map_err(Error::InvalidModel),
                other => Err(unknown_version(other)),
            }
        };
        model.map_err(de::Error::custom)
    }
}

/// A whole file, which can be parsed more than once.
enum Source<'a> {
    Json(&'a [u8]),
    Binary(&'a [u8]),
    Parsed(Value),
}

impl Source<'_> {
    fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        match self {
            Self::Json(bytes) => serde_json::from_slice(bytes).map_err(invalid),
            Self::Binary(bytes) => parse_binary(bytes),
            Self::Parsed(value) => T::deserialize(value).map_err(invalid),
        }
    }
}

fn parse_binary<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    use rmp_serde::decode::Error::{InvalidDataRead, InvalidMarkerRead};

    // This reader borrows from the slice, so a length that lies makes it allocate nothing.
    let mut input = rmp_serde::Deserializer::from_read_ref(bytes);
    input.set_max_depth(DEEPEST_NESTING);
    let parsed = T::deserialize(&mut input).map_err(|error| match error {
        InvalidMarkerRead(_) | InvalidDataRead(_) => invalid("the binary file is cut short"),
        other => invalid(other),
    })?;
    match de::IgnoredAny::deserialize(&mut input) {
        Err(InvalidMarkerRead(_)) => Ok(parsed),
        _ => Err(invalid("the binary file goes on after the end of the model")),
    }
}

/// The one field that every format has.
#[derive(Deserialize)]
struct Versioned {
    format_version: u64,
}

/// The newest format is tried first, so that the usual file is parsed only once.
fn read(source: &Source) -> Result<Model> {
    let as_newest = source.parse::<Format2>();
    let version = match &as_newest {
        Ok(file) => file.format_version,
        // Another format may differ in anything, so its number is the better explanation.
        Err(_) => source.parse::<Versioned>()?.format_version,
    };
    match version {
        1 => validated(source.parse::<Format1>()?.into_model()),
        2 => {
            as_newest.map_err(with_hint_of_newer_release)?.into_model().map_err(Error::InvalidModel)
        }
        other => Err(unknown_version(other)),
    }
}

fn validated(model: Checked<Model>) -> Result<Model> {
    model.and_then(|model| model.validate().map(|()| model)).map_err(Error::InvalidModel)
}

/// Later releases may add fields and variants to format 2, which serde reports in these words.
fn with_hint_of_newer_release(error: Error) -> Error {
    match error {
        Error::InvalidModel(problem) if problem.starts_with("unknown ") => {
            invalid(format_args!("{problem}: it may need a newer stumpwise"))
        }
        other => other,
    }
}

fn unknown_version(found: u64) -> Error {
    let newest = Model::FORMAT_VERSION;
    if found < newest.into() {
        return invalid(format_args!("format_version {found} cannot be read from these bytes"));
    }
    invalid(format_args!(
        "its format_version is {found}, but this release reads up to {newest}: \
         it needs a newer stumpwise"
    ))
}

fn invalid(problem: impl ToString) -> Error {
    Error::InvalidModel(problem.to_string())
}

fn check_size(bytes: usize) -> Result<()> {
    limits::check("bytes in a model file", bytes, limits::MODEL_BYTES)
}
