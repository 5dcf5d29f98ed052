//! The names of a file's columns, and how a name given by the user finds one.

use foldhash::{HashMap, HashSet};
use unicode_normalization::UnicodeNormalization;

use crate::error::quoted;
use crate::{Error, Result};

/// A name without what people do not see or do not mean: case, outer spaces, and how accents
/// are encoded.
pub(crate) fn folded(name: &str) -> String {
    name.trim().to_lowercase().nfc().collect()
}

pub(crate) struct Header {
    pub names: Vec<String>,
    /// False if the file has no header, and the names are made up from the positions.
    pub is_given: bool,
    /// The columns that are no features unless asked for: row labels, and those with no name.
    pub row_labels: HashSet<usize>,
    exact: HashMap<String, usize>,
    /// `None` where several names fold to the same.
    loose: HashMap<String, Option<usize>>,
}

impl Header {
    pub fn new(mut names: Vec<String>) -> Result<Self> {
        stumpwise::limits::check("columns", names.len(), stumpwise::limits::COLUMNS)?;
        let (mut exact, mut loose) = (HashMap::default(), HashMap::default());
        let mut row_labels = HashSet::default();
        for (at, name) in names.iter_mut().enumerate() {
            if name.is_empty() {
                *name = format!("(unnamed {at})");
                row_labels.insert(at);
            }
            // What pandas calls an index that has no name.
            if name.starts_with("Unnamed: ") || name.starts_with("__index_level_") {
                row_labels.insert(at);
            }
            if let Some(first) = exact.insert(name.clone(), at) {
                let problem = format!("the name is repeated, at positions {first} and {at}");
                return Err(Error::new(problem).in_column(name));
            }
            loose.entry(folded(name)).and_modify(|only| *only = None).or_insert(Some(at));
        }
        Ok(Self { names, is_given: true, row_labels, exact, loose })
    }

    pub fn by_position(width: usize) -> Result<Self> {
        Ok(Self { is_given: false, ..Self::new((0..width).map(|at| format!("x{at}")).collect())? })
    }

    pub fn named(&self, name: &str) -> Option<usize> {
        self.exact.get(name).copied().or_else(|| *self.loose.get(&folded(name))?)
    }

    /// The column that a flag means: by name, or else by position, from the end if negative.
    pub fn find(&self, flag: &str, column: &str) -> Result<usize> {
        let width = self.names.len();
        let by_position = || match column.parse::<isize>().ok()? {
            back @ ..0 => width.checked_add_signed(back),
            position => Some(position as usize).filter(|&at| at < width),
        };
        self.named(column).or_else(by_position).ok_or_else(|| {
            Error::new(format!("{flag} names {}, but {}", quoted(column), self.listing()))
        })
    }

    /// Says which columns there are.
    pub fn listing(&self) -> String {
        let width = self.names.len();
        if !self.is_given {
            return format!(
                "the file seems to have no header, so its columns are x0 to x{} \
                 (--header or --names changes that)",
                width.saturating_sub(1)
            );
        }
        let shown = self.names.iter().enumerate().filter(|(at, _)| *at < 20 || at + 1 == width);
        let mut shown: Vec<_> = shown.map(|(_, name)| quoted(name)).collect();
        if width > 21 {
            shown.insert(20, format!("{} more", width - 21));
        }
        format!("the columns are {}", shown.join(", "))
    }
}
