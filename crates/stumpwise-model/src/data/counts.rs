//! Decides what a column of text or categories becomes in a new model.
//!
//! Each part of a table counts its own names as they are written, the counts are added up, and only
//! then is anything decided. So the decision does not depend on how the rows were divided.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::missing::MissingMarkers;
use super::spelling::{canonical, canonical_number, plain_text};
use super::time::parse_iso_date;
use super::{Column, Kind};
use crate::limits;
use crate::text::{counted, percent, quoted};

/// In a column of more names than this, a name needs `MIN_ROWS_AMONG_MANY` rows to be kept. If
/// more than this are kept, gradient boosting smooths the splits on them.
pub const MANY_CATEGORIES: usize = 32;
const MIN_ROWS_AMONG_MANY: u64 = 10;

/// A column of more names than this, with under two rows for each, looks like ids. A name then
/// needs [`MIN_ROWS_AMONG_IDS`] rows.
const FEW_NAMES: u64 = 8;
const MIN_ROWS_AMONG_IDS: u64 = 3;

/// The user is told of a column if the names that are kept have less than this share of its values.
/// Free text has a few stock phrases, so a share of 0 would miss it.
const MIN_USEFUL_SHARE: f64 = 0.1;

/// Whether all of a column's text is ISO dates. For several parts, the greatest answer holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Dates {
    /// There are only missing values and their markers.
    Unknown,
    All,
    NotAll,
}

/// How many rows of a column hold each name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CategoryCounts {
    /// `None` past [`CategoryCounts::MAX_NAMES`].
    rows_by_name: Option<BTreeMap<String, u64>>,
    dates: Dates,
}

/// What a column becomes, and what the user should hear about it.
#[derive(Debug)]
pub struct FeatureChoice {
    /// Dates, or the categories that are kept.
    pub kind: Kind,
    /// The rest of a sentence that starts with the column's name.
    pub problem: Option<String>,
}

impl CategoryCounts {
    /// Past this many names in a column, they are counted on a sample of as many rows instead.
    pub const MAX_NAMES: usize = 1 << 16;

    /// Counts a column of any kind. One that the user declared categorical never becomes dates.
    pub fn of(column: &Column, rows: usize, is_declared: bool) -> Self {
        let Column::Categories { codes, names } = column.to_categories(rows) else {
            unreachable!("to_categories gives categories")
        };
        let mut counts = vec![0u64; names.len() + 1];
        codes.iter().for_each(|&code| counts[names.len().min(code as usize)] += 1);
        let used = || names.iter().zip(&counts).filter(|(_, count)| **count > 0);
        let rows_by_name = (used().count() <= Self::MAX_NAMES).then(|| {
            let mut by_name = BTreeMap::new();
            used().for_each(|(name, count)| *by_name.entry(name.clone()).or_default() += count);
            by_name
        });
        let texts = used().map(|(name, _)| plain_text(name));
        let mut texts = texts.filter(|text| !is_marker(text)).peekable();
        let dates = match texts.peek().is_some() {
            false if !is_declared => Dates::Unknown,
            true if !is_declared && texts.all(|text| is_date(&text)) => Dates::All,
            _ => Dates::NotAll,
        };
        Self { rows_by_name, dates }
    }

    /// Adds the counts of other rows of the same column.
    pub fn merge(&mut self, other: Self) {
        self.dates = self.dates.max(other.dates);
        self.rows_by_name =
            self.rows_by_name.take().zip(other.rows_by_name).map(|(mut all, more)| {
                more.into_iter().for_each(|(name, count)| *all.entry(name).or_default() += count);
                all
            });
        self.rows_by_name.take_if(|all| all.len() > Self::MAX_NAMES);
    }

    /// Whether the column had too many names to count, and they are needed.
    pub fn needs_sample(&self) -> bool {
        self.rows_by_name.is_none() && self.dates != Dates::All
    }

    /// The feature, with uncounted names taken from the counts of a sample.
    pub fn choose(&self, sample: Option<&Self>) -> FeatureChoice {
        if self.dates == Dates::All {
            return FeatureChoice { kind: Kind::Date, problem: None };
        }
        let written = self.rows_by_name.as_ref().or_else(|| sample?.rows_by_name.as_ref());
        let counts = written.map(by_canonical_name).unwrap_or_default();
        let kept = common_names(&counts);
        let problem = stray_among_dates(&counts).or_else(|| too_rare(&counts, &kept));
        FeatureChoice { kind: Kind::Categories(kept), problem }
    }
}

type Counts<'a> = BTreeMap<Cow<'a, str>, u64>;

fn is_marker(text: &str) -> bool {
    MissingMarkers::DEFAULT.is_missing_number(text)
}

fn is_date(text: &str) -> bool {
    parse_iso_date(text).is_some()
}

/// The counts with the spellings of one name added up. Blank text is a missing value, since a CSV
/// file cannot tell the two apart.
fn by_canonical_name(written: &BTreeMap<String, u64>) -> Counts<'_> {
    // Few names change, so this sort is one pass, where inserting each into a map is not.
    let mut respelled: Vec<_> =
        written.iter().map(|(name, &rows)| (canonical(name), rows)).collect();
    respelled.sort();
    respelled.dedup_by(|(name, rows), (kept_name, kept_rows)| {
        *kept_rows += if name == kept_name { *rows } else { 0 };
        name == kept_name
    });
    let mut counts = Counts::from_iter(respelled);
    counts.remove("");
    as_numbers(&counts).unwrap_or(counts)
}

/// The counts of a column of numbers, under their canonical spellings.
fn as_numbers<'a>(counts: &Counts) -> Option<Counts<'a>> {
    let mut numbers = Counts::new();
    for (name, &count) in counts {
        let number = canonical_number(name).or_else(|| is_marker(name).then(|| name.clone()))?;
        // If both 1.1 and 1.10 occur, they are versions and not numbers.
        if number.contains('.') && numbers.contains_key(&*number) {
            return None;
        }
        *numbers.entry(number.into_owned().into()).or_default() += count;
    }
    Some(numbers)
}

/// The names worth a category of their own, sorted. Splits on sets of many rare names would
/// memorise the rows, so those are pooled with the missing values.
fn common_names(counts: &Counts) -> Vec<String> {
    let rows: u64 = counts.values().sum();
    let fewest_rows = match counts.len() as u64 {
        names if names > MANY_CATEGORIES as u64 => MIN_ROWS_AMONG_MANY,
        names if names > FEW_NAMES && 2 * names > rows => MIN_ROWS_AMONG_IDS,
        _ => 1,
    };
    let mut common: Vec<_> = counts.iter().filter(|(_, count)| **count >= fewest_rows).collect();
    common.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
    common.truncate(limits::CATEGORIES);
    common.sort();
    common.into_iter().map(|(name, _)| name.to_string()).collect()
}

/// Says so if a word has kept a column of many dates from being ordered.
fn stray_among_dates(counts: &Counts) -> Option<String> {
    let dates = counts.keys().filter(|name| is_date(name)).count();
    let stray = counts.keys().find(|name| !is_date(name) && !is_marker(name))?;
    (dates > MANY_CATEGORIES && 2 * dates > counts.len()).then(|| {
        format!(
            "holds dates, but also text such as {}, so it is taken as categories, \
             which have no order. Make that text a missing value.",
            quoted(stray)
        )
    })
}

/// Says so if nearly all of a column was pooled with the missing values.
fn too_rare(counts: &Counts, kept: &[String]) -> Option<String> {
    let rows: u64 = counts.values().sum();
    let kept_rows: u64 = kept.iter().map(|name| counts[name.as_str()]).sum();
    ((kept_rows as f64) < MIN_USEFUL_SHARE * rows as f64).then(|| {
        format!(
            "looks like free text or ids, with {} in {}. Training cannot use such rare values, \
             so {} of it counts as missing. Drop it, or turn it into numbers or fewer categories.",
            counted(counts.len(), "value", "different values"),
            counted(rows as usize, "row", "rows"),
            percent(1.0 - kept_rows as f64 / rows as f64)
        )
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn counts(cells: &[impl AsRef<str>]) -> CategoryCounts {
        CategoryCounts::of(&Column::from_names(cells.iter().map(Some)), cells.len(), false)
    }

    fn kept(cells: &[&str]) -> String {
        match counts(cells).choose(None).kind {
            Kind::Categories(names) => names.join("|"),
            other => other.plural().into(),
        }
    }

    #[test]
    fn a_column_is_stored_in_one_spelling() {
        assert_eq!(kept(&[" a", "a ", "A", "", " ", "TRUE", "1.0", "1"]), "1|A|a|true");
        assert_eq!(kept(&["7.0", "+7", "2.50", "?"]), "2.5|7|?");
        assert_eq!(kept(&["1.1", "1.10"]), "1.1|1.10");
        assert_eq!(kept(&["007", "7", "07"]), "007|07|7");
        assert_eq!(kept(&["2024-01-31", " ?", "2024-02-01 10:00"]), "dates");
        assert_eq!(kept(&["2024-01-31", "never"]), "2024-01-31|never");
    }

    #[test]
    fn the_user_hears_of_text_that_was_lost() {
        let problem = |cells: Vec<String>| counts(&cells).choose(None).problem.unwrap_or_default();
        let ids =
            |rows: usize, names: usize| (0..rows).map(|row| format!("n{}", row % names)).collect();
        assert!(problem(ids(100, 100)).contains("100 different values in 100 rows"));
        assert_eq!(problem(ids(1_000, 100)), "");
        let years = (1900..2000).map(|year| format!("{year}-01-01"));
        assert!(problem(years.chain(["never".into()]).collect()).contains("\"never\""));
    }

    proptest! {
        #![proptest_config(crate::samples::seeded_cases(500))]

        #[test]
        fn parts_reach_the_decision_of_the_whole(
            cells in prop::collection::vec(r" ?(1|1\.0|1\.10?|2024-01-0[12]|\?|x|)", 0..6),
            border in 0..6_usize,
        ) {
            let (first, second) = cells.split_at(border.min(cells.len()));
            let mut joined = counts(first);
            joined.merge(counts(second));
            prop_assert_eq!(joined, counts(&cells));
        }
    }
}
