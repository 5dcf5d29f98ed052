//! Finds a model's category by any of its spellings.
//!
//! A name that the model has letter for letter always wins. Models of format 1 stored names as they
//! were written, so one may have both `a` and ` a`, and those stay two categories.

use std::sync::OnceLock;

use foldhash::HashMap;

use super::Column;
use super::missing::MissingMarkers;
use super::spelling::{canonical, canonical_number};
use super::time::{parse_duration, parse_iso_date, seconds_of};

/// The categories of one feature, to be found by any spelling.
#[derive(Debug, Default)]
pub struct CategoryLookup {
    /// Built at the first name that is not found as it is written.
    aliases: OnceLock<Aliases>,
}

#[derive(Debug)]
struct Aliases {
    /// The canonical spellings of the names that are not stored in them.
    by_spelling: HashMap<String, usize>,
    /// What each name stands for, ascending. Empty unless all are numbers or times, because among
    /// other text `1.1` and `1.10` are more likely two versions.
    by_value: Vec<Value>,
    /// Whether every name is a float as it prints, and so may stand for the integers around it.
    are_floats: bool,
}

#[derive(Debug)]
struct Value {
    number: f64,
    position: usize,
}

impl CategoryLookup {
    /// The position of a name among `known`, which is sorted and the same in every call.
    pub fn position(&self, known: &[String], name: &str) -> Option<usize> {
        if let Some(position) = exact_position(known, name) {
            return Some(position);
        }
        let (aliases, respelled) = (self.aliases(known), canonical(name));
        let find = |spelling: &str| {
            let stored = (spelling != name).then(|| exact_position(known, spelling)).flatten();
            stored.or_else(|| aliases.by_spelling.get(spelling).copied())
        };
        find(&respelled)
            .or_else(|| find(boolean_alias(&respelled)?))
            .or_else(|| aliases.position_by_value(&respelled))
    }

    /// The position of a value in a column of numbers or times.
    pub(super) fn position_of_number(
        &self,
        known: &[String],
        column: &Column,
        value: f64,
    ) -> Option<usize> {
        // The model may know the value to more digits than the column holds.
        let round =
            |number| if let Column::F32(_) = column { f64::from(number as f32) } else { number };
        self.position(known, &column.category_name(value))
            .or_else(|| self.aliases(known).only_position(value, round))
    }

    fn aliases(&self, known: &[String]) -> &Aliases {
        // Built outside the lock, which a fork could otherwise leave held for good.
        self.aliases.get().unwrap_or_else(|| {
            let aliases = Aliases::new(known);
            self.aliases.get_or_init(|| aliases)
        })
    }
}

impl Aliases {
    fn new(known: &[String]) -> Self {
        let mut by_spelling = HashMap::default();
        let mut by_value = Some(Vec::new());
        for (position, name) in known.iter().enumerate() {
            let respelled = canonical(name);
            if let Some(values) = &mut by_value
                && !MissingMarkers::DEFAULT.is_missing_number(&respelled)
            {
                match number_of(&respelled) {
                    Some(number) => values.push(Value { number, position }),
                    None => by_value = None,
                }
            }
            if respelled != name.as_str() {
                by_spelling.entry(respelled.into_owned()).or_insert(position);
            }
        }
        let mut by_value = by_value.unwrap_or_default();
        by_value.sort_by(|left, right| left.number.total_cmp(&right.number));
        let are_floats =
            by_value.iter().all(|value| value.number.to_string() == known[value.position]);
        Self { by_spelling, by_value, are_floats }
    }

    fn position_by_value(&self, name: &str) -> Option<usize> {
        if self.by_value.is_empty() {
            return None;
        }
        let number = number_of(name)?;
        let has_lost_digits = name.parse::<i128>().is_ok_and(|whole| !Column::fits_float(whole));
        if has_lost_digits && !self.are_floats {
            return None;
        }
        self.only_position(number, |number| number)
    }

    /// The category whose number rounds to `value`, if there is just one.
    fn only_position(&self, value: f64, round: impl Fn(f64) -> f64) -> Option<usize> {
        let first = self.by_value.partition_point(|known| round(known.number) < value);
        let mut equal =
            self.by_value[first..].iter().take_while(|known| round(known.number) == value);
        equal.next().filter(|_| equal.next().is_none()).map(|known| known.position)
    }
}

fn exact_position(known: &[String], name: &str) -> Option<usize> {
    known.binary_search_by(|known| known.as_str().cmp(name)).ok()
}

/// The number, or the time in seconds, that a canonical name stands for.
fn number_of(name: &str) -> Option<f64> {
    let time = || parse_iso_date(name).or_else(|| parse_duration(name)).map(seconds_of);
    canonical_number(name).and_then(|number| number.parse().ok()).or_else(time)
}

/// A boolean's other name: a matrix of numbers has 0 and 1 where a frame has booleans.
fn boolean_alias(name: &str) -> Option<&'static str> {
    match name {
        "0" => Some("false"),
        "1" => Some("true"),
        "false" => Some("0"),
        "true" => Some("1"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found<'a>(known: &[&'a str], name: &str) -> Option<&'a str> {
        let names: Vec<String> = known.iter().map(|&name| name.into()).collect();
        assert!(names.is_sorted());
        CategoryLookup::default().position(&names, name).map(|position| known[position])
    }

    #[test]
    fn a_name_as_it_was_written_wins_over_its_other_spellings() {
        let known = [" a", "1", "1.0", "True", "a", "true"];
        assert_eq!(known.map(|name| found(&known, name)), known.map(Some));
        assert_eq!(found(&known, "a "), Some("a"));
    }

    #[test]
    fn names_that_format_1_stored_are_found_by_todays_spelling() {
        for (stored, name) in [
            (" Köln", "Ko\u{308}ln"),
            ("2024-03-01 00:00:00", "2024-03-01"),
            ("1709251200", "2024-03-01"),
            ("1 days 00:00:00", "86400"),
            ("0.10000000149011612", "0.1"),
            ("1152921504606847000", "1152921504606846976"),
            ("b'x'", "x"),
            ("True", "1.0"),
        ] {
            assert_eq!(found(&[stored], name), Some(stored));
        }
    }

    #[test]
    fn other_values_are_not_found() {
        assert_eq!(found(&["7"], "007"), None);
        assert_eq!(found(&["1.1", "beta"], "1.10"), None);
        assert_eq!(found(&["Oslo"], "oslo"), None);
        assert_eq!(found(&["7000000000000000001"], "7000000000000000002"), None);
    }
}
