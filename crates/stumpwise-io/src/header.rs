//! The names of a file's columns, and how a name that the user gives finds one.
//!
//! Names are distinct and never empty.

use foldhash::{HashMap, HashSet};
use stumpwise_model::support::{ColumnNames, saved_index_columns};

use crate::error::quoted;
use crate::{Error, Result};

/// A message lists this many of a wide file's first columns, and then its last.
const MAX_LISTED_COLUMNS: usize = 20;

pub(crate) struct Header {
    pub names: Vec<String>,
    /// False if the file has no header, and the names are made from the positions.
    pub has_names: bool,
    /// The columns that are not features unless `--keep` names them: a saved index, and columns
    /// without a name.
    pub index_columns: HashSet<usize>,
    lookup: ColumnNames,
}

impl Header {
    pub fn new(mut names: Vec<String>) -> Result<Self> {
        stumpwise::limits::check("columns", names.len(), stumpwise::limits::COLUMNS)?;
        let mut by_name = HashMap::default();
        let mut index_columns = HashSet::from_iter(saved_index_columns(&names, None));
        for (position, name) in names.iter_mut().enumerate() {
            if name.is_empty() {
                *name = format!("(unnamed {position})");
                index_columns.insert(position);
            }
            // This is what pandas calls a column of a CSV file that has no name.
            if name.starts_with("Unnamed: ") {
                index_columns.insert(position);
            }
            if let Some(first) = by_name.insert(name.clone(), position) {
                let problem = format!("the name is repeated, at positions {first} and {position}");
                return Err(Error::new(problem).in_column(name));
            }
        }
        Ok(Self { lookup: ColumnNames::new(&names), names, has_names: true, index_columns })
    }

    /// The header of a file that has none: `x0`, `x1` and so on.
    pub fn numbered(width: usize) -> Result<Self> {
        let names = (0..width).map(|position| format!("x{position}")).collect();
        Ok(Self { has_names: false, ..Self::new(names)? })
    }

    /// The position of the column with this name.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.lookup.position(name)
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
