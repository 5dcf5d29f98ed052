//! The model file.

mod format_1;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::support::write_file;
use crate::{Error, Model, Result, limits};
use format_1::Format1;

/// Checks all of the model, as [`Model::from_json`] does.
impl<'de> Deserialize<'de> for Model {
    fn deserialize<D: Deserializer<'de>>(input: D) -> std::result::Result<Self, D::Error> {
        Model::checked(Format1::deserialize(input)?).map_err(de::Error::custom)
    }
}

impl Serialize for Model {
    fn serialize<S: Serializer>(&self, out: S) -> std::result::Result<S::Ok, S::Error> {
        let Model { schema, class_shares, base_scores, trees, training, .. } = self.clone();
        let file = Format1 {
            format_version: 1,
            params: training.params,
            schema,
            class_shares,
            base_scores,
            probability_factor: self.inverse_temperature(),
            stop_reason: training.stop_reason,
            validation_loss: training.validation_loss,
            trees,
        };
        file.serialize(out)
    }
}

/// The one field that every version of the file has.
#[derive(Deserialize)]
struct Versioned {
    format_version: u64,
}

impl Model {
    /// The version of the model file that this release writes.
    pub const FORMAT_VERSION: u32 = 1;

    /// The bytes of the model file. Unlike [`Model::save`], it takes a model with an outside
    /// learner, for a caller who stores that learner too.
    pub fn to_json(&self) -> Result<Vec<u8>> {
        // Never write what could not be read back.
        self.validate()?;
        let mut bytes = serde_json::to_vec(self).map_err(invalid)?;
        bytes.push(b'\n');
        check_size(bytes.len())?;
        Ok(bytes)
    }

    /// Reads the bytes of a model file, and checks all of it.
    pub fn from_json(bytes: &[u8]) -> Result<Self> {
        check_size(bytes.len())?;
        // An editor on Windows may have added a byte-order mark.
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let mut json = serde_json::Deserializer::from_slice(bytes);
        let model = Format1::deserialize(&mut json).and_then(|model| json.end().map(|()| model));
        let model = model.or_else(|error| {
            // Another version may differ in anything, so its number is the better explanation.
            if let Ok(Versioned { format_version }) = serde_json::from_slice(bytes) {
                check_version(format_version)?;
            }
            Err(invalid(error))
        })?;
        Self::checked(model)
    }

    fn checked(file: Format1) -> Result<Self> {
        check_version(file.format_version)?;
        let model = file.migrate()?;
        model.validate().map(|()| model)
    }

    /// Writes the model file. If that fails, a file already at `path` stays as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        if self.has_custom_learner() {
            return Err(Error::Unsupported(
                "a model file cannot hold the outside estimator that this model predicts with; \
                 in Python, use pickle"
                    .into(),
            ));
        }
        write_file(path, &self.to_json()?)
    }

    /// Reads a model file, and checks all of it.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let failed = |source| Error::Io { path: path.into(), source };
        let file = File::open(path).map_err(failed)?;
        check_size(file.metadata().map_err(failed)?.len().try_into().unwrap_or(usize::MAX))?;
        let mut bytes = Vec::new();
        // A pipe has no size to check beforehand.
        file.take(limits::MODEL_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(failed)?;
        let model = Self::from_json(&bytes)?;
        if model.has_custom_learner() {
            return Err(invalid("a tree has no nodes"));
        }
        Ok(model)
    }
}

fn invalid(problem: impl ToString) -> Error {
    Error::InvalidModel(problem.to_string())
}

fn check_size(bytes: usize) -> Result<()> {
    limits::check("bytes in a model file", bytes, limits::MODEL_BYTES)
}

fn check_version(found: u64) -> Result<()> {
    let known = Model::FORMAT_VERSION.into();
    match found.cmp(&known) {
        std::cmp::Ordering::Equal => Ok(()),
        std::cmp::Ordering::Less => {
            Err(invalid(format_args!("there is no format_version {found}")))
        }
        std::cmp::Ordering::Greater => Err(invalid(format_args!(
            "its format_version is {found}, but this release reads {known}: \
             it needs a newer stumpwise"
        ))),
    }
}
