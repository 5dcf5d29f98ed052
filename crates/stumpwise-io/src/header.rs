//! The names of a file's columns, and how a name that the user gives finds one.
//!
//! Names are distinct and never empty. A name is matched exactly if it can be, and otherwise in
//! its [normalized](normalized_name) form, provided that only one column has that form.

use foldhash::{HashMap, HashSet};
use unicode_normalization::UnicodeNormalization;

use crate::error::quoted;
use crate::{Error, Result};

/// A message lists this many of a wide file's first columns, and then its last.
const MAX_LISTED_COLUMNS: usize = 20;

/// A name without the differences that people do not see or do not mean: letter case, outer
/// spaces, how accents are encoded, and the `# ` that NumPy puts before a header.
pub(crate) fn normalized_name(name: &str) -> String {
    let name = name.trim();
    name.strip_prefix("# ").unwrap_or(name).to_lowercase().nfc().collect()
}

pub(crate) struct Header {
    pub names: Vec<String>,
    /// False if the file has no header, and the names are made from the positions.
    pub has_names: bool,
    /// The columns that are not features unless `--keep` names them: a saved index, and columns
    /// without a name.
    pub index_columns: HashSet<usize>,
    by_name: HashMap<String, usize>,
    /// `None` where several names have the same normalized form.
    by_normalized_name: HashMap<String, Option<usize>>,
}

impl Header {
    pub fn new(mut names: Vec<String>) -> Result<Self> {
        stumpwise::limits::check("columns", names.len(), stumpwise::limits::COLUMNS)?;
        let mut by_name = HashMap::default();
        let mut by_normalized_name = HashMap::default();
        let mut index_columns = HashSet::default();
        for (position, name) in names.iter_mut().enumerate() {
            if name.is_empty() {
                *name = format!("(unnamed {position})");
                index_columns.insert(position);
            }
            // These are what pandas calls an index that has no name.
            if name.starts_with("Unnamed: ") || name.starts_with("__index_level_") {
                index_columns.insert(position);
            }
            if let Some(first) = by_name.insert(name.clone(), position) {
                let problem = format!("the name is repeated, at positions {first} and {position}");
                return Err(Error::new(problem).in_column(name));
            }
            by_normalized_name
                .entry(normalized_name(name))
                .and_modify(|only| *only = None)
                .or_insert(Some(position));
        }
        Ok(Self { names, has_names: true, index_columns, by_name, by_normalized_name })
    }

    /// The header of a file that has none: `x0`, `x1` and so on.
    pub fn numbered(width: usize) -> Result<Self> {
        let names = (0..width).map(|position| format!("x{position}")).collect();
        Ok(Self { has_names: false, ..Self::new(names)? })
    }

    /// The position of the column with this name.
    pub fn position(&self, name: &str) -> Option<usize> {
        let loosely = || *self.by_normalized_name.get(&normalized_name(name))?;
        self.by_name.get(name).copied().or_else(loosely)
    }

    /// The column that a flag's value means: by name, or else by position, from the end if
    /// negative.
    pub fn resolve(&self, flag: &str, column: &str) -> Result<usize> {
        let width = self.names.len();
        let by_position = || match column.parse::<isize>().ok()? {
            from_end @ ..0 => width.checked_add_signed(from_end),
            position => Some(position as usize).filter(|&position| position < width),
        };
        self.position(column).or_else(by_position).ok_or_else(|| {
            Error::new(format!("{flag} names {}, but {}", quoted(column), self.listing()))
        })
    }

    /// A clause for a message, which says what columns there are.
    pub fn listing(&self) -> String {
        if !self.has_names {
            return format!(
                "the file seems to have no header, so its columns are x0 to x{} \
                 (--header or --names changes that)",
                self.names.len().saturating_sub(1)
            );
        }
        let (first, rest) = self.names.split_at(self.names.len().min(MAX_LISTED_COLUMNS));
        let mut listed: Vec<String> = first.iter().map(|name| quoted(name)).collect();
        if rest.len() > 1 {
            listed.push(format!("{} more", rest.len() - 1));
        }
        listed.extend(rest.last().map(|name| quoted(name)));
        format!("the columns are {}", listed.join(", "))
    }
}
