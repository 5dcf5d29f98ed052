//! The one spelling under which a model stores a category, whatever wrote the table.
//!
//! The *canonical* spelling of a name is the one that a typed column gives it:
//!
//! | Written | Canonical |
//! |---|---|
//! | Outer spaces, decomposed accents | Trimmed, in Unicode's form NFC |
//! | `True`, `TRUE` | `true` |
//! | `7.0` | `7` |
//! | `2024-03-01T00:00:00Z` | `2024-03-01` |
//! | `(0.0, 1.0]`, an interval of pandas | `(0, 1]` |
//! | `b'caf\xc3\xa9'`, bytes as Python prints them | `café` |
//! | Only in a column of numbers: `2.50`, `+25e-1` | `2.5` |
//!
//! Letter case is otherwise kept. A number with leading zeros is an identifier, so `007` is never
//! `7`. A canonical name is its own canonical spelling.

use std::borrow::Cow;

use unicode_normalization::{UnicodeNormalization, is_nfc};

use super::time::{date_name, parse_iso_date};

/// Text in Unicode's composed form, NFC.
pub(super) fn composed(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || is_nfc(text) { text.into() } else { text.nfc().collect() }
}

/// A cell's text without outer spaces, and decoded if it is bytes as Python prints them.
pub(super) fn plain_text(name: &str) -> Cow<'_, str> {
    let name = name.trim();
    python_bytes(name).map_or(name.into(), |text| text.trim().to_owned().into())
}

/// The canonical spelling of a name in any column.
pub(super) fn canonical(name: &str) -> Cow<'_, str> {
    let name = name.trim();
    let respelled = match name.bytes().next() {
        Some(b't' | b'T') if name.eq_ignore_ascii_case("true") => Some("true".into()),
        Some(b'f' | b'F') if name.eq_ignore_ascii_case("false") => Some("false".into()),
        Some(b'0'..=b'9' | b'-') => whole_number(name)
            .map(Cow::from)
            .or_else(|| date_name(parse_iso_date(name)?).map(Cow::from)),
        Some(b'(' | b'[') => interval(name).map(Cow::from),
        Some(b'b') => python_bytes(name).map(|text| canonical(&text).into_owned().into()),
        _ => None,
    };
    respelled.unwrap_or_else(|| composed(name))
}

/// The canonical spelling of a name in a column of numbers, or `None` if it is no number.
pub(super) fn canonical_number(name: &str) -> Option<Cow<'_, str>> {
    let name = name.strip_prefix('+').unwrap_or(name);
    if let Some(digits) = whole_number(name) {
        return Some(digits.into());
    }
    let is_padded = has_leading_zero(name.trim_start_matches('-'));
    let value = name.parse().ok().filter(|value: &f64| value.is_finite() && !is_padded)? + 0.0;
    // A float32 that was widened prints as 0.10000000149011612, where its own column says 0.1.
    let is_single = f64::from(value as f32) == value && value.fract() != 0.0;
    Some(if is_single { (value as f32).to_string() } else { value.to_string() }.into())
}

/// A whole number without the zeros after its point. No digit is lost, however many there are.
fn whole_number(name: &str) -> Option<&str> {
    let (whole, fraction) = name.split_once('.').unwrap_or((name, "0"));
    let digits = whole.strip_prefix('-').unwrap_or(whole);
    let is_whole = !digits.is_empty()
        && digits.bytes().all(|byte| byte.is_ascii_digit())
        && !has_leading_zero(digits)
        && !fraction.is_empty()
        && fraction.bytes().all(|byte| byte == b'0');
    is_whole.then_some(if digits == "0" { digits } else { whole })
}

/// Whether a number is padded, as `007` is.
pub fn has_leading_zero(digits: &str) -> bool {
    matches!(digits.as_bytes(), [b'0', b'0'..=b'9', ..])
}

/// pandas turns the whole ends of intervals into floats when a column has a gap.
fn interval(name: &str) -> Option<String> {
    let inner = name.strip_prefix(['(', '['])?.strip_suffix([')', ']'])?;
    let (low, high) = inner.split_once(", ")?;
    let [low, high] = [low, high].map(|end| whole_number(end).unwrap_or(end));
    let (open, close) = (&name[..1], &name[name.len() - 1..]);
    name.is_ascii().then(|| format!("{open}{low}, {high}{close}"))
}

/// The UTF-8 text in a `repr` of Python's bytes, which is how pandas writes them to CSV.
fn python_bytes(name: &str) -> Option<String> {
    let quoted = name.strip_prefix('b')?;
    let between = |quote| quoted.strip_prefix(quote)?.strip_suffix(quote);
    let mut rest = between('\'').or_else(|| between('"'))?.bytes();
    let mut bytes = Vec::new();
    while let Some(byte) = rest.next() {
        let escaped = if byte == b'\\' { Some(rest.next()?) } else { None };
        bytes.push(match escaped {
            None => byte,
            Some(b'n') => b'\n',
            Some(b'r') => b'\r',
            Some(b't') => b'\t',
            Some(b'x') => {
                u8::from_str_radix(str::from_utf8(&[rest.next()?, rest.next()?]).ok()?, 16).ok()?
            }
            Some(other) => other,
        });
    }
    // Bytes within bytes are left as they are, so that the work stays linear.
    let is_nested = |text: &String| matches!(text.trim().as_bytes(), [b'b', b'\'' | b'"', ..]);
    String::from_utf8(bytes).ok().filter(|text| !is_nested(text))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn spellings_of_one_value_meet() {
        for (written, expected) in [
            (" Zu\u{308}rich\t", "Zürich"),
            ("TRUE", "true"),
            ("-7.00", "-7"),
            ("-0.0", "0"),
            ("70000000000000000001.0", "70000000000000000001"),
            ("2024-03-01T01:00:00+01:00", "2024-03-01"),
            ("(-9.0, 0.5]", "(-9, 0.5]"),
            (r"b'caf\xc3\xa9 '", "café"),
        ] {
            assert_eq!(canonical(written), expected);
        }
        for written in ["+0.10", "1e-1", "0.10000000149011612"] {
            assert_eq!(canonical_number(written).unwrap(), "0.1");
        }
    }

    #[test]
    fn names_that_may_differ_in_earnest_are_kept() {
        for name in ["007", "007.0", "1.10", "1e3", "Up", "7.", "2024-13-01", r"b'\xff'", "b'"] {
            assert_eq!(canonical(name), name);
        }
        assert_eq!(["007", "inf", "1,5", ""].map(canonical_number), [None, None, None, None]);
    }

    proptest! {
        #![proptest_config(crate::samples::seeded_cases(2_000))]

        #[test]
        fn a_canonical_name_is_its_own_spelling(
            name in r"[ +-]?[0-9]{0,9}(\.[0-9]{0,9})?(e-?[0-9])?|[b'(\[\] ,.01e\u{301}\\x]{0,9}",
        ) {
            let once = canonical(&name);
            prop_assert_eq!(&canonical(&once), &once);
            if let Some(number) = canonical_number(&once) {
                prop_assert_eq!(&canonical(&number), &number);
                prop_assert_eq!(&canonical_number(&number).unwrap(), &number);
            }
        }
    }
}
