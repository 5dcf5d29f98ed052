//! Tells when two spellings of a category or label mean the same: `7.0` and `7`, `TRUE` and
//! `true`. A number with leading zeros is an identifier, so `007` is never `7`.
//!
//! The *canonical* spelling of a name is the one that a typed column gives it in Python or Arrow.

use foldhash::{HashMap, HashSet};
use stumpwise::{Column, Label};
use unicode_normalization::UnicodeNormalization;

use crate::categories::CategoryBuilder;

/// The number that a name stands for, if it is written as programs write numbers.
pub(crate) fn parse_number(name: &str) -> Option<Label> {
    let digits = name.trim_start_matches(['+', '-']).as_bytes();
    if let [b'0', b'0'..=b'9', ..] = digits {
        return None;
    }
    if digits.iter().all(u8::is_ascii_digit) {
        return name.parse().map(Label::Int).or(name.parse().map(Label::Unsigned)).ok();
    }
    name.parse().ok().filter(|value: &f64| value.is_finite()).map(|value| Label::Float(value + 0.0))
}

/// What all of a column's names have in common.
#[derive(Clone, Copy, PartialEq)]
enum NameType {
    Booleans,
    Numbers,
    Text,
}

impl NameType {
    fn of(names: &[String]) -> Self {
        let is_boolean =
            |name: &String| ["true", "false"].iter().any(|word| name.eq_ignore_ascii_case(word));
        if names.iter().all(is_boolean) {
            Self::Booleans
        } else if names.iter().all(|name| parse_number(name).is_some()) {
            Self::Numbers
        } else {
            Self::Text
        }
    }

    /// The canonical spelling of a name in a column of this type.
    fn canonical(self, name: &str) -> String {
        let name = name.trim();
        match (self, parse_number(name)) {
            (Self::Booleans, Some(Label::Int(0) | Label::Float(0.0))) => "false".into(),
            (Self::Booleans, Some(Label::Int(1) | Label::Float(1.0))) => "true".into(),
            (Self::Booleans, _) => name.to_ascii_lowercase(),
            (Self::Numbers, Some(value)) => value.to_string(),
            _ => name.nfc().collect(),
        }
    }
}

/// A column of booleans or numbers with each category in its canonical spelling, so that the model
/// suits the same table from any source.
pub(crate) fn with_canonical_names(column: Column<'static>) -> Column<'static> {
    let Column::Categories { codes, names } = &column else { return column };
    let name_type = NameType::of(names);
    if name_type == NameType::Text {
        return column;
    }
    let canonical: Vec<String> = names.iter().map(|name| name_type.canonical(name)).collect();
    // 1.1 and 1.10 may be two versions, but 1 and 1.0 are one category.
    let mut seen = HashSet::default();
    if canonical.iter().any(|name| !seen.insert(name) && name.contains('.')) {
        return column;
    }
    CategoryBuilder::from_codes(codes, canonical.iter().map(|name| Some(name.as_str())))
        .into_column()
}

/// The names that a model knows, to be found by any spelling.
pub(crate) struct CategoryLookup {
    name_type: NameType,
    exact: HashMap<String, usize>,
    canonical: HashMap<String, usize>,
}

impl CategoryLookup {
    pub fn new(names: &[String]) -> Self {
        let name_type = NameType::of(names);
        let canonical = names.iter().map(|name| name_type.canonical(name)).zip(0..).collect();
        Self { name_type, exact: names.iter().cloned().zip(0..).collect(), canonical }
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.exact
            .get(name)
            .or_else(|| self.canonical.get(&self.name_type.canonical(name)))
            .copied()
    }
}
