//! Which of a table's columns are read, and how a name finds its column.
//!
//! A name is matched exactly if it can be, and otherwise in its [normalized](normalized_name) form,
//! provided that only one column has that form.

use std::sync::OnceLock;

use foldhash::{HashMap, HashSet};

use super::spelling::composed;
use crate::{Error, Result};

/// A name without the differences that people do not see or do not mean: letter case, outer
/// spaces, how accents are encoded, and the `# ` that NumPy puts before a header.
pub fn normalized_name(name: &str) -> String {
    let name = name.trim();
    composed(&name.strip_prefix("# ").unwrap_or(name).to_lowercase()).into_owned()
}

/// The names of a table's columns, to be found by any spelling.
#[derive(Debug)]
pub struct ColumnNames {
    /// In both maps, `None` is a name that several columns have.
    exact: HashMap<String, Option<usize>>,
    /// Built at the first name that is not found as it is written.
    normalized: OnceLock<HashMap<String, Option<usize>>>,
}

impl ColumnNames {
    /// Indexes the names.
    pub fn new(names: &[String]) -> Self {
        Self {
            exact: index(names.iter().cloned().zip((0..).map(Some))),
            normalized: OnceLock::new(),
        }
    }

    /// The position of the one column that has this name.
    pub fn position(&self, name: &str) -> Option<usize> {
        let normalize =
            || index(self.exact.iter().map(|(name, &position)| (normalized_name(name), position)));
        let loosely = || self.normalized.get_or_init(normalize).get(&normalized_name(name));
        *self.exact.get(name).or_else(loosely)?
    }

    /// The position of each of a model's features. No two may be the same column.
    pub fn positions(&self, features: &[String]) -> Result<Vec<usize>> {
        let mut taken = HashSet::default();
        let find = |name: &String| {
            let problem = match self.position(name).or_else(|| self.numbered_position(name)) {
                Some(position) if taken.insert(position) => return Ok(position),
                Some(_) => {
                    "and another feature differ only in spelling, and the table has just one"
                }
                None if self.exact.contains_key(name) => "appears more than once",
                None => "is needed by the model, but is missing",
            };
            Err(Error::Column { column: format!("{name:?}"), problem: problem.into() })
        };
        features.iter().map(find).collect()
    }

    /// In a file without a header, the column that the command calls `x3` is `3` to pandas.
    fn numbered_position(&self, name: &str) -> Option<usize> {
        let number = name.strip_prefix('x').filter(|number| number.parse::<usize>().is_ok())?;
        *self.exact.get(number)?
    }
}

fn index(names: impl Iterator<Item = (String, Option<usize>)>) -> HashMap<String, Option<usize>> {
    let mut positions = HashMap::default();
    positions.reserve(names.size_hint().0);
    for (name, position) in names {
        positions.entry(name).and_modify(|only| *only = None).or_insert(position);
    }
    positions
}

/// The columns that hold the index of a saved frame, ascending. An index often numbers rows that
/// were sorted by their label, so as a feature it would give the label away.
///
/// `pandas_metadata` is the entry `pandas` of an Arrow schema, which lists an index that has a name.
pub fn saved_index_columns(names: &[String], pandas_metadata: Option<&str>) -> Vec<usize> {
    let about: serde_json::Value =
        pandas_metadata.and_then(|text| text.parse().ok()).unwrap_or_default();
    let listed = about["index_columns"].as_array().into_iter().flatten();
    let listed: HashSet<&str> = listed.filter_map(|name| name.as_str()).collect();
    let is_index = |name: &str| {
        name.starts_with("__index_level_") || name == "__null_dask_index__" || listed.contains(name)
    };
    (0..names.len()).filter(|&position| is_index(&names[position])).collect()
}

/// The positions of the columns that are read from a frame: a model's named `features` in its
/// order, or else all but a [saved index](saved_index_columns).
pub fn columns_to_read(
    names: &[String],
    features: Option<&[String]>,
    pandas_metadata: Option<&str>,
) -> Result<Vec<usize>> {
    match features {
        Some(features) if features == names => Ok((0..names.len()).collect()),
        Some(features) => ColumnNames::new(names).positions(features),
        None => {
            let index = saved_index_columns(names, pandas_metadata);
            Ok((0..names.len()).filter(|position| index.binary_search(position).is_err()).collect())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn strings(names: &[&str]) -> Vec<String> {
        names.iter().map(|&name| name.into()).collect()
    }

    #[test]
    fn a_feature_finds_one_column_or_says_why_not() {
        let names = strings(&["a", "A", " Cafe\u{301}", "3", "twice", "twice"]);
        let find = |features: &[&str]| columns_to_read(&names, Some(&strings(features)), None);
        assert_eq!(find(&["x3", "café", "A", "a"]).unwrap(), [3, 2, 1, 0]);
        for (features, cause) in [
            (&["a "][..], "is missing"),
            (&["twice"], "more than once"),
            (&["café", "CAFÉ"], "only in spelling"),
        ] {
            let message = find(features).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }

    #[test]
    fn a_saved_index_is_read_only_for_a_model_that_has_it() {
        let names = strings(&["__null_dask_index__", "a", "row", "__index_level_1__"]);
        let about = Some(r#"{"index_columns": ["row", {"kind": "range"}]}"#);
        assert_eq!(columns_to_read(&names, None, about).unwrap(), [1]);
        assert_eq!(columns_to_read(&names, None, Some("damaged")).unwrap(), [1, 2]);
        assert_eq!(columns_to_read(&names, Some(&names[1..3]), about).unwrap(), [1, 2]);
    }
}
