//! Lists the parts of a table that is stored as a folder, as Spark, Dask, Polars and PyArrow write.
//!
//! A subfolder called `key=value` is a *Hive partition*: it gives every row below it that value in
//! the column `key`. Names that start with `_` or `.` are the writers' bookkeeping, and are skipped.
//! Any other file must be a part, so that no rows are ever left out in silence.

use std::fs;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use percent_encoding::percent_decode_str;

use super::{ColumnarFormat, Part};
use crate::detect::SIGNATURE_BYTES;
use crate::input::Seekable;
use crate::{Error, Input, Result};

/// What Hive and its followers call the partition of missing values.
const MISSING_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

/// The subfolders that mark a table whose log says which parts count. Its other parts are deleted
/// or outdated rows.
const TABLE_LOGS: [(&str, &str); 2] = [("_delta_log", "Delta Lake"), (".hoodie", "Hudi")];

/// The parts in the order of their paths, of which there is at least one.
pub(super) fn list_parts(root: &Path) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    let mut visited = HashSet::default();
    // Paths within the root that are still to be looked at, the next one last.
    let mut pending = vec![PathBuf::new()];
    while let Some(relative) = pending.pop() {
        let path = root.join(&relative);
        if !path.is_dir() {
            parts.extend(part_at(root, &relative)?);
        } else if visited.insert(fs::canonicalize(&path)?) {
            pending.extend(entries_of(&path)?.iter().rev().map(|name| relative.join(name)));
        } else {
            return Err(Error::new(format!("{relative:?} links to a folder that is read already")));
        }
    }
    if parts.is_empty() {
        return Err(Error::new("the folder holds no Parquet or Feather file"));
    }
    Ok(parts)
}

/// The names in a folder that may hold rows, in natural order.
fn entries_of(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if let Some((_, format)) = TABLE_LOGS.iter().find(|(log, _)| *log == name) {
            return Err(Error::new(format!(
                "this is a {format} table, whose folder also holds deleted rows: \
                 export it to plain Parquet"
            )));
        }
        let is_partition = name.contains('=') && entry.path().is_dir();
        if !name.starts_with('.') && (is_partition || !name.starts_with('_')) {
            names.push(PathBuf::from(entry.file_name()));
        }
    }
    names.sort_by_cached_key(|name| (natural_key(&name.to_string_lossy()), name.clone()));
    Ok(names)
}

/// A key by which `part.2` sorts before `part.10`, so that rows keep the order they were saved in.
fn natural_key(name: &str) -> Vec<u8> {
    let mut key = Vec::new();
    for run in name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        if run[0].is_ascii_digit() {
            // Twenty digits hold any 64-bit number.
            key.extend(std::iter::repeat_n(b'0', 20_usize.saturating_sub(run.len())));
        }
        key.extend(run);
    }
    key
}

/// The part in a file, or `None` if the file is an empty marker.
fn part_at(root: &Path, relative: &Path) -> Result<Option<Part>> {
    let path = root.join(relative);
    let name = relative.display().to_string();
    // Opening a named pipe would wait for ever.
    let head = match path.is_file() {
        true => Input::open(&path)?.peek(SIGNATURE_BYTES)?.to_vec(),
        false => return Err(Error::new(format!("{name:?} is not an ordinary file"))),
    };
    // A part without rows may start with its footer, and a cut-off one with anything.
    let by_extension = match relative.extension().and_then(|extension| extension.to_str()) {
        Some("parquet") => Some(ColumnarFormat::Parquet),
        Some("feather" | "arrow") => Some(ColumnarFormat::Feather),
        _ => None,
    };
    let format = match ColumnarFormat::of(&head).or(by_extension) {
        Some(format) => format,
        None if head.is_empty() => return Ok(None),
        None => {
            return Err(Error::new(format!(
                "a folder must hold only Parquet or Feather files, and {name:?} is neither"
            )));
        }
    };
    let folders = relative.parent().into_iter().flat_map(Path::iter);
    let partition = folders.filter_map(|folder| partition_of(&folder.to_string_lossy())).collect();
    Ok(Some(Part { bytes: Seekable::File(path), format, name: Some(name), partition }))
}

/// The column and value that a folder's name gives, if it is a Hive partition.
fn partition_of(folder: &str) -> Option<(String, String)> {
    let (key, value) = folder.split_once('=')?;
    let value = if value == MISSING_PARTITION { "" } else { value };
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    Some((decoded(key), decoded(value)))
}
