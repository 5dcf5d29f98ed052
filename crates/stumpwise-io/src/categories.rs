//! Builds a categorical column from names that arrive in pieces.
//!
//! As in a pandas `Categorical`, each row holds a *code*, which is the position of its category
//! among the *names*. The names are distinct, and a missing value has the code
//! [`Column::MISSING`].

use foldhash::HashMap;
use stumpwise::Column;

/// A categorical column that grows. Categories get their codes in order of first appearance.
#[derive(Debug, Default)]
pub(crate) struct CategoryBuilder {
    pub codes: Vec<u32>,
    code_by_name: HashMap<String, u32>,
}

impl CategoryBuilder {
    /// Rows coded by position in `names`, which may repeat. `None` is a missing value.
    pub fn from_codes<'a>(codes: &[u32], names: impl Iterator<Item = Option<&'a str>>) -> Self {
        let mut categories = Self::default();
        categories.extend_from_codes(codes.iter().map(|&code| code as usize), names);
        categories
    }

    /// The names, by code.
    pub fn names(&self) -> Vec<&str> {
        let mut names = vec![""; self.code_by_name.len()];
        self.code_by_name.iter().for_each(|(name, &code)| names[code as usize] = name);
        names
    }

    /// Adds the rows of another builder, whose codes may differ.
    pub fn append(&mut self, other: &Self) {
        let codes = other.codes.iter().map(|&code| code as usize);
        self.extend_from_codes(codes, other.names().into_iter().map(Some));
    }

    /// The code of a name, which is added if it is new.
    pub fn code_of(&mut self, name: &str) -> u32 {
        self.code_by_name.get(name).copied().unwrap_or_else(|| {
            let code = self.code_by_name.len() as u32;
            self.code_by_name.insert(name.to_owned(), code);
            code
        })
    }

    /// Adds a row. `None` is a missing value.
    pub fn push(&mut self, name: Option<&str>) {
        let code = name.map_or(Column::MISSING, |name| self.code_of(name));
        self.codes.push(code);
    }

    /// Adds rows that are coded by position in `names`. A code past its end is a missing value.
    pub fn extend_from_codes<'a>(
        &mut self,
        codes: impl Iterator<Item = usize>,
        names: impl Iterator<Item = Option<&'a str>>,
    ) {
        let recoded: Vec<u32> =
            names.map(|name| name.map_or(Column::MISSING, |name| self.code_of(name))).collect();
        self.codes.extend(codes.map(|code| *recoded.get(code).unwrap_or(&Column::MISSING)));
    }

    /// Adds the `rows` rows of a column of any kind.
    pub fn extend_from_column(&mut self, column: &Column, rows: usize) {
        if let Column::Categories { codes, names } = column.to_categories(rows) {
            let codes = codes.iter().map(|&code| code as usize);
            self.extend_from_codes(codes, names.iter().map(|name| Some(name.as_str())));
        }
    }

    /// Forgets the names that no row has, such as an Arrow dictionary may list.
    pub fn drop_unused(&mut self) {
        let mut is_used = vec![false; self.code_by_name.len()];
        let present = self.codes.iter().filter(|&&code| code != Column::MISSING);
        present.for_each(|&code| is_used[code as usize] = true);
        let names = self.names().into_iter().zip(is_used);
        *self = Self::from_codes(&self.codes, names.map(|(name, is_used)| is_used.then_some(name)));
    }

    pub fn into_column<'a>(self) -> Column<'a> {
        let mut names = vec![String::new(); self.code_by_name.len()];
        self.code_by_name.into_iter().for_each(|(name, code)| names[code as usize] = name);
        Column::Categories { codes: self.codes.into(), names: names.into() }
    }
}
