//! Saves to a path and loads from one. This needs the feature `files`.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::{ModelEncoding, check_size, invalid};
use crate::support::{large_vec, write_file};
use crate::{Error, Model, Result, limits};

impl Model {
    /// Writes the model file, in the [encoding that the path asks for](ModelEncoding::for_path).
    /// If that fails, a file already at `path` stays as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        if self.has_custom_learner() {
            return Err(Error::Unsupported(
                "a model file cannot hold the custom estimator that this model predicts with; \
                 in Python, use pickle"
                    .into(),
            ));
        }
        write_file(&path, &self.to_bytes(ModelEncoding::for_path(&path))?)
    }

    /// Reads a model file of any format, in either encoding, and checks all of it.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let failed = |source| Error::Io { path: path.into(), source };
        let file = File::open(path).map_err(failed)?;
        let size = file.metadata().map_err(failed)?.len().try_into().unwrap_or(usize::MAX);
        check_size(size)?;
        let mut bytes = large_vec(size);
        // A pipe has no size to check beforehand.
        file.take(limits::MODEL_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(failed)?;
        let model = Self::from_bytes(&bytes)?;
        if model.has_custom_learner() {
            return Err(invalid("a tree has no nodes"));
        }
        Ok(model)
    }
}
