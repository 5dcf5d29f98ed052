//! The model file.

use std::path::Path;

use super::Model;
use crate::{Error, Result};

impl Model {
    /// The bytes of the model file.
    pub fn to_json(&self) -> Result<Vec<u8>> {
        serde_json::to_vec(self).map_err(|error| Error::InvalidModel(error.to_string()))
    }

    /// Reads the bytes of a model file.
    pub fn from_json(bytes: &[u8]) -> Result<Self> {
        serde_json::from_slice(bytes).map_err(|error| Error::InvalidModel(error.to_string()))
    }

    /// Writes the model file.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        crate::write_file(path, &self.to_json()?)
    }

    /// Reads a model file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::from_json(
            &std::fs::read(path).map_err(|source| Error::Io { path: path.into(), source })?,
        )
    }
}
