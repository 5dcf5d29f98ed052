//! Builds a column of categories from names that arrive in pieces.

use foldhash::HashMap;
use stumpwise::Column;

/// Rows of categories, numbered in the order of their first appearance.
#[derive(Debug, Default)]
pub(crate) struct Categories {
    pub codes: Vec<u32>,
    known: HashMap<String, u32>,
}

impl Categories {
    /// Rows coded by position in `names`, which may repeat. `None` is a missing value.
    pub fn from_coded<'a>(codes: &[u32], names: impl Iterator<Item = Option<&'a str>>) -> Self {
        let mut categories = Self::default();
        categories.extend_coded(codes.iter().map(|&code| code as usize), names);
        categories
    }

    /// The names, by code.
    pub fn names(&self) -> Vec<&str> {
        let mut names = vec![""; self.known.len()];
        self.known.iter().for_each(|(name, &code)| names[code as usize] = name);
        names
    }

    pub fn append(&mut self, other: &Self) {
        let codes = other.codes.iter().map(|&code| code as usize);
        self.extend_coded(codes, other.names().into_iter().map(Some));
    }

    /// The code of a name, which is added if it is new.
    pub fn code_of(&mut self, name: &str) -> u32 {
        self.known.get(name).copied().unwrap_or_else(|| {
            let code = self.known.len() as u32;
            self.known.insert(name.to_owned(), code);
            code
        })
    }

    pub fn push(&mut self, name: Option<&str>) {
        let code = name.map_or(Column::MISSING, |name| self.code_of(name));
        self.codes.push(code);
    }

    /// Adds rows that are coded by position in `names`. A code past its end is a missing value.
    pub fn extend_coded<'a>(
        &mut self,
        codes: impl Iterator<Item = usize>,
        names: impl Iterator<Item = Option<&'a str>>,
    ) {
        let recoded: Vec<u32> =
            names.map(|name| name.map_or(Column::MISSING, |name| self.code_of(name))).collect();
        self.codes.extend(codes.map(|code| *recoded.get(code).unwrap_or(&Column::MISSING)));
    }

    /// Adds the `rows` rows of a column of any kind.
    pub fn extend_column(&mut self, column: &Column, rows: usize) {
        if let Column::Categories { codes, names } = column.to_categories(rows) {
            let codes = codes.iter().map(|&code| code as usize);
            self.extend_coded(codes, names.iter().map(|name| Some(name.as_str())));
        }
    }

    /// Forgets the names that no row has, such as an Arrow dictionary may list.
    pub fn drop_unused(&mut self) {
        let mut is_used = vec![false; self.known.len()];
        let present = self.codes.iter().filter(|&&code| code != Column::MISSING);
        present.for_each(|&code| is_used[code as usize] = true);
        let names = self.names().into_iter().zip(is_used);
        *self = Self::from_coded(&self.codes, names.map(|(name, is_used)| is_used.then_some(name)));
    }

    pub fn into_column<'a>(self) -> Column<'a> {
        let mut names = vec![String::new(); self.known.len()];
        self.known.into_iter().for_each(|(name, code)| names[code as usize] = name);
        Column::Categories { codes: self.codes.into(), names: names.into() }
    }
}
