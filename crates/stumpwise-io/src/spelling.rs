//! Tells when two spellings of a category or label mean the same: `7.0` and `7`, `TRUE` and
//! `true`. A number with leading zeros is a code, so `007` is never `7`.

use foldhash::{HashMap, HashSet};
use stumpwise::{Column, Label};
use unicode_normalization::UnicodeNormalization;

use crate::categories::Categories;

/// The number that a name stands for, if it is written as programs write numbers.
pub(crate) fn number(name: &str) -> Option<Label> {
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
enum Family {
    Booleans,
    Numbers,
    Words,
}

impl Family {
    fn of(names: &[String]) -> Self {
        let is_boolean =
            |name: &String| ["true", "false"].iter().any(|word| name.eq_ignore_ascii_case(word));
        if names.iter().all(is_boolean) {
            Self::Booleans
        } else if names.iter().all(|name| number(name).is_some()) {
            Self::Numbers
        } else {
            Self::Words
        }
    }

    /// The spelling that Python and Arrow columns give.
    fn plain(self, name: &str) -> String {
        let name = name.trim();
        match (self, number(name)) {
            (Self::Booleans, Some(Label::Int(0) | Label::Float(0.0))) => "false".into(),
            (Self::Booleans, Some(Label::Int(1) | Label::Float(1.0))) => "true".into(),
            (Self::Booleans, _) => name.to_ascii_lowercase(),
            (Self::Numbers, Some(value)) => value.to_string(),
            _ => name.nfc().collect(),
        }
    }
}

/// A column of booleans or numbers with each category in its plain spelling, so that the model
/// suits the same table from any source.
pub(crate) fn in_plain_spelling(column: Column<'static>) -> Column<'static> {
    let Column::Categories { codes, names } = &column else { return column };
    let family = Family::of(names);
    if family == Family::Words {
        return column;
    }
    let plain: Vec<String> = names.iter().map(|name| family.plain(name)).collect();
    // 1.1 and 1.10 may be two versions, but 1 and 1.0 are one code.
    let mut seen = HashSet::default();
    if plain.iter().any(|name| !seen.insert(name) && name.contains('.')) {
        return column;
    }
    Categories::from_coded(codes, plain.iter().map(|name| Some(name.as_str()))).into_column()
}

/// The names that a model knows, to be found by any spelling.
pub(crate) struct Known {
    family: Family,
    exact: HashMap<String, usize>,
    plain: HashMap<String, usize>,
}

impl Known {
    pub fn new(names: &[String]) -> Self {
        let family = Family::of(names);
        let plain = names.iter().map(|name| family.plain(name)).zip(0..).collect();
        Self { family, exact: names.iter().cloned().zip(0..).collect(), plain }
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.exact.get(name).or_else(|| self.plain.get(&self.family.plain(name))).copied()
    }
}
