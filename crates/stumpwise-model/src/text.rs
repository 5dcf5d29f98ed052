//! Numbers, dates and names, written for people. Rules, findings, reports and the command all use
//! these, so that a figure reads the same everywhere.

use std::borrow::Cow;
use std::fmt::Display;

use crate::Kind;

/// A number to `digits` significant digits, or to the nearest whole number if that is finer.
pub fn number(value: f64, digits: usize) -> String {
    if value == 0.0 || !value.is_finite() {
        return (value + 0.0).to_string();
    }
    let power = value.abs().log10().floor() as i32;
    if !(-5..15).contains(&power) {
        let rounded = format!("{value:.*e}", digits.saturating_sub(1));
        return format!("{:e}", rounded.parse().unwrap_or(value));
    }
    let rounded = format!("{value:.*}", (digits as i32 - 1 - power).max(0) as usize);
    rounded.parse().unwrap_or(value).to_string()
}

/// As [`number`], with commas between thousands.
pub fn grouped(value: f64, digits: usize) -> String {
    let mut text = number(value, digits);
    let start = usize::from(value < 0.0);
    let mut end = text.find(['.', 'e', 'i', 'N']).unwrap_or(text.len());
    while end > start + 3 {
        end -= 3;
        text.insert(end, ',');
    }
    text
}

/// A count with its noun: `1 row`, `32,561 rows`.
pub fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{} {}", grouped(count as f64, 1), if count == 1 { one } else { many })
}

/// A user's text, fit for a message: short, in quotes, and with control characters escaped.
pub fn quoted(text: &str) -> String {
    const MAX_CHARACTERS: usize = 60;
    match text.char_indices().nth(MAX_CHARACTERS) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// A share as a percentage, which reads 0% or 100% only if it is.
pub fn percent(share: f64) -> String {
    let from_an_end = 100.0 * share.min(1.0 - share);
    let decimals = match from_an_end {
        ..1e-9 => 0,
        ..0.1 => 1 - from_an_end.log10().floor() as i32,
        _ => 1,
    };
    format!("{:.*}%", decimals as usize, 100.0 * share)
}

/// A value of a feature that is not categorical: a number, a date in UTC, or seconds.
pub fn value(kind: &Kind, value: f64, digits: usize) -> String {
    let date = chrono::DateTime::from_timestamp(value.floor() as i64, 0);
    match (kind, date) {
        (Kind::Date, Some(date)) if value % 86_400.0 == 0.0 => date.date_naive().to_string(),
        (Kind::Date, Some(date)) => date.naive_utc().to_string(),
        (Kind::Duration, _) => format!("{} s", number(value, digits)),
        _ => number(value, digits),
    }
}

/// Whether a terminal would act on a character, and not only show it: a control character, a
/// Unicode line break, or one that reorders the text around it.
pub fn acts_on_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A user's name or label, with nothing in it that a terminal would act on.
pub fn printable(text: &str) -> Cow<'_, str> {
    if text.contains(acts_on_terminal) {
        text.escape_debug().to_string().into()
    } else {
        text.into()
    }
}

/// A user's name or label, without its middle if it is longer than a line. Both ends stay, because
/// long names often differ only at one of them.
pub fn abbreviated(text: &str) -> Cow<'_, str> {
    const CHARS_AT_EACH_END: usize = 40;
    let starts = || text.char_indices().map(|(start, _)| start);
    match (starts().nth(CHARS_AT_EACH_END), starts().nth_back(CHARS_AT_EACH_END - 1)) {
        (Some(head_end), Some(tail_start)) if head_end + "…".len() < tail_start => {
            format!("{}…{}", &text[..head_end], &text[tail_start..]).into()
        }
        _ => text.into(),
    }
}

/// The first few names, and how many more there are.
pub fn some_of(names: impl ExactSizeIterator<Item = impl Display>) -> String {
    const SHOWN: usize = 8;
    let more = names.len().saturating_sub(SHOWN);
    let shown: Vec<_> =
        names.take(SHOWN).map(|name| abbreviated(&name.to_string()).into_owned()).collect();
    let shown = printable(&shown.join(", ")).into_owned();
    if more > 0 { format!("{shown} and {more} more") } else { shown }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_read_as_people_write_them() {
        let numbers = [0.055_500_000_7, -1234.56, 1.7e9, 2.50001e-9, 1e300, -0.0, f64::INFINITY];
        let expected = ["0.0555", "-1,235", "1,700,000,000", "2.5e-9", "1e300", "0", "inf"];
        assert_eq!(numbers.map(|value| grouped(value, 3)), expected);
        let expected = ["0%", "0.0012%", "86.4%", "99.9980%", "100%"];
        assert_eq!([0.0, 1.2e-5, 0.8642, 0.999_98, 1.0].map(percent), expected);
        assert_eq!(
            [counted(1, "row", "rows"), counted(1200, "class", "classes")],
            ["1 row", "1,200 classes"]
        );
        assert_eq!(value(&Kind::Date, 1.7e9, 3), "2023-11-14 22:13:20");
        assert_eq!(value(&Kind::Date, -86_400.0, 3), "1969-12-31");
        assert_eq!(printable("a\u{1b}[2J\né"), "a\\u{1b}[2J\\né");
        assert_eq!(printable("a\u{202e}b"), "a\\u{202e}b");
        assert_eq!(abbreviated(&"é".repeat(80)), "é".repeat(80));
        assert_eq!(abbreviated(&"é".repeat(999)), format!("{0}…{0}", "é".repeat(40)));
    }
}
